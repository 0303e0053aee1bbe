from typing_extensions import deprecated

@deprecated("It does nothing: DataLoader shards pipes by itself.")
def worker_init_fn(worker_id: int) -> None: ...
