"""The public `DataLoader`. `LoaderCore` does the work, and loader.pyi gives the types."""

from typing import Any, Generic

from typing_extensions import TypeVar

from typedmp._loader.core import LoaderCore

S_co = TypeVar("S_co", covariant=True, default=Any)
B_co = TypeVar("B_co", covariant=True, default=Any)


class DataLoader(LoaderCore[S_co, B_co], Generic[S_co, B_co]):
    """Iterate over a dataset in batches: `DataLoader[Sample, Batch]`.

    It takes the arguments of `torch.utils.data.DataLoader`, is an instance of it, and with the
    same seed yields the same batches.

    The type of a batch is what `collate_fn` returns. Without one it follows the sample: tensors,
    arrays and numbers give `Tensor`, a tuple of them `list[Tensor]`, and a mapping of them
    `Mapping[str, Tensor]`. Pass `collate_fn=collate_as(Batch)` for a type of your own.

    Args:
        dataset: Anything with `__getitem__` and `__len__`, an `IterableDataset` or a pipe.
        batch_size: Samples in a batch. With None, samples are yielded one by one.
        shuffle: Draw a new order on every pass.
        sampler: The indices to load, instead of `shuffle`.
        batch_sampler: The indices of each batch, instead of `batch_size`, `shuffle`, `sampler`
            and `drop_last`.
        num_workers: How many workers load ahead. With 0, the caller's thread loads.
        collate_fn: Makes a batch from a list of samples, or with `batch_size=None` from one.
        pin_memory: Put tensors in page-locked memory, if there is an accelerator.
        drop_last: Leave out a last batch that is short.
        timeout: Seconds to wait for a worker's batch before `WorkerTimeout`; 0 for no limit.
        worker_init_fn: Called in each worker with its id, after seeding and before loading.
        multiprocessing_context: "fork", "spawn", "forkserver" or a context.
        generator: The source of the shuffled order and of the workers' seeds.
        prefetch_factor: Batches that each worker loads ahead; 2 by default.
        persistent_workers: Keep the workers between passes.
        pin_memory_device: Deprecated by torch, and accepted for compatibility.
        in_order: With False, yield batches as they become ready.
        seed: Makes the order and the random draws a function of this seed and the position.
        skip_errors: How many samples that raise may be skipped.
        worker_restarts: How many workers that die may be replaced.
        worker_method: Whether workers are processes or threads.
        device: Move each batch's tensors to this device.
        distributed: Give each rank of the default process group its own share of the data.
        uneven: With `distributed`, what to do when the shares differ in length.
    """
