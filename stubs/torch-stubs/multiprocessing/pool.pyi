import multiprocessing.pool
from typing import Any

def clean_worker(*args: Any, **kwargs: Any) -> None: ...

class Pool(multiprocessing.pool.Pool):
    """The standard pool on torch's queues. `torch.multiprocessing.Pool` is not this class."""

    def _setup_queues(self) -> None: ...
    def _repopulate_pool(self) -> None: ...
