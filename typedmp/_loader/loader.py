"""The public `DataLoader`. `LoaderCore` does the work, and loader.pyi gives the types."""

from typing import Any, Generic, Self

import torch.utils.data
from typing_extensions import TypeVar

from typedmp._loader.core import LoaderCore
from typedmp._loader.from_torch import from_torch

S_co = TypeVar("S_co", covariant=True, default=Any)
B_co = TypeVar("B_co", covariant=True, default=Any)
D_co = TypeVar("D_co", covariant=True, default=Any)


class DataLoader(LoaderCore[S_co, B_co], Generic[S_co, B_co, D_co]):
    """Iterate over a dataset in batches: `DataLoader[Sample, Batch]`.

    It takes the arguments of `torch.utils.data.DataLoader`, is an instance of it, and with the
    same seed yields the same batches.

    The type of a batch is what `collate_fn` returns. Without one it follows the sample: tensors,
    arrays and numbers give `Tensor`, a tuple of them `list[Tensor]`, and a dict of them
    `dict[str, Tensor]`. Pass `collate_fn=collate_as(Batch)` for a type of your own.

    Args:
        dataset: Anything with `__getitem__` and `__len__`, an `IterableDataset` or a pipe.
        batch_size: Samples in a batch. With None, samples are yielded one by one.
        shuffle: Draw a new order in every epoch.
        sampler: The indices to load, instead of `shuffle`.
        batch_sampler: The indices of each batch, instead of `batch_size`, `shuffle`, `sampler`
            and `drop_last`.
        num_workers: How many workers load ahead. With 0, the caller's thread loads. With "auto",
            the loader adds and retires worker processes as it runs, and draws as with `seed`.
        collate_fn: Makes a batch from a list of samples, or with `batch_size=None` from one.
        pin_memory: Put tensors in page-locked memory, if there is an accelerator.
        drop_last: Leave out a last batch that is short.
        timeout: Seconds to wait for a worker's batch before `WorkerTimeout`; 0 for no limit.
        worker_init_fn: Called in each worker with its id, after seeding and before loading.
        multiprocessing_context: "fork", "spawn", "forkserver" or a context.
        generator: The source of the shuffled order and of the workers' seeds.
        prefetch_factor: Batches that each worker loads ahead; 2 by default.
        persistent_workers: Keep the workers between epochs.
        pin_memory_device: Deprecated by torch, and accepted for compatibility.
        in_order: With False, yield batches as they become ready.
        seed: Makes the order and the random draws a function of this seed and the position.
        skip_errors: How many samples that raise may be skipped.
        worker_restarts: How many workers that die may be replaced.
        worker_method: Whether workers are processes, threads, or actors on the Ray cluster that
            the program has joined or that `RAY_ADDRESS` names.
        ray_options: The resources and placement of each actor, as for Ray's `options()`. By
            default, one CPU.
        device: Move each batch's tensors to this device.
        distributed: Give each rank its own share of the data. True means the default process
            group. It also takes a group, a one-dimensional `DeviceMesh` or `(rank, size)`.
            False says that every rank is to get the same data and draws.
        uneven: With `distributed`, what to do when the shares differ in length.
        shards: Into how many parts a pipe or an `IterableDataset` is split, over all ranks. With
            `seed`, the batches are then the same on any workers and ranks. By default there is
            one for each worker.
        concurrency: How many samples each worker loads at once: on threads, or on an event loop
            if `__getitem__` is `async`.
        retries: How many more times a sample that raises is tried, before `skip_errors` applies.
        snapshot_every_n_steps: A worker calls its dataset's `state_dict` once in this many
            batches, or with None in 100. A resume replays the batches since.
        max_cores: Under "auto", the cores to use. By default, this rank's share of the machine's.
        max_memory: Under "auto", the bytes that workers and their batches may take. By default,
            this rank's share of half the free memory.
        trace: A file to write a timeline of the workers to, which Perfetto opens.
        strict_resume: With False, a loaded state that does not fit gives a warning and not an
            error, and the loader goes on from the next epoch.

    Raises:
        ValueError: If an option has a bad value, or does not go with another or with the dataset.
        TypeError: If an option has the wrong type.

    Example:
        >>> import typedmp
        >>> list(typedmp.DataLoader(range(5), batch_size=2))
        [tensor([0, 1]), tensor([2, 3]), tensor([4])]
    """

    @classmethod
    def from_torch(cls, loader: torch.utils.data.DataLoader[S_co], **options: object) -> Self:
        """Rebuild a loader that torch or a library has made, so that it runs on this one's engine.

        Args:
            loader: An instance of torch's `DataLoader`, or of a subclass that only chooses its
                arguments, as those of PyTorch Geometric and MONAI do.
            **options: Arguments to add or to replace. One also replaces those that it excludes, as
                `seed` does `generator` and `shuffle` does `sampler`.

        Raises:
            TypeError: If the loader iterates in a way of its own, which would be lost.

        Example:
            >>> import torch, typedmp
            >>> theirs = torch.utils.data.DataLoader(range(4), batch_size=2)
            >>> list(typedmp.DataLoader.from_torch(theirs, skip_errors=1))
            [tensor([0, 1]), tensor([2, 3])]
        """
        return from_torch(cls, loader, **options)
