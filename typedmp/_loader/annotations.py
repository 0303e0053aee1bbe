"""Names for annotating functions that take a loader, or options for one."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from multiprocessing.context import BaseContext
from typing import Any, Literal, Protocol, TypeAlias, TypedDict

import torch
from torch.distributed import ProcessGroup
from torch.distributed.device_mesh import DeviceMesh
from typing_extensions import TypeVar

# Any: a bare `Batches` says nothing of its batches.
B_co = TypeVar("B_co", covariant=True, default=Any)


class Batches(Protocol[B_co]):
    """`Batches[B]` is whatever has a length and yields `B`: any loader, torch's too, or a list.

    To call a loader's own methods, such as `set_epoch`, annotate with `DataLoader[Any, B]`.

    Example:
        >>> from torch import Tensor
        >>> from typedmp import Batches, DataLoader
        >>> def total(batches: Batches[Tensor]) -> int:
        ...     return sum(int(batch.sum()) for batch in batches)
        >>> total(DataLoader(range(4), batch_size=2))
        6
    """

    def __iter__(self) -> Iterator[B_co]:
        """Start an epoch."""
        ...

    def __len__(self) -> int:
        """The number of batches in an epoch."""
        ...


class HasProcessGroup(Protocol):
    """A `typedmp.distributed.Group`, which this folder may not import."""

    def __typedmp_process_group__(self) -> ProcessGroup | None: ...


Distributed: TypeAlias = bool | ProcessGroup | DeviceMesh | HasProcessGroup | tuple[int, int] | None


class LoaderOptions(TypedDict, total=False):
    """Keyword arguments for `DataLoader`, which keep the type of a batch through `**options`.

    The keys are the loader's parameters, and all are optional. `dataset`, `collate_fn` and
    `batch_size=None` decide the type of a batch, so they are passed directly.

    Example:
        >>> from typedmp import DataLoader, LoaderOptions
        >>> options: LoaderOptions = {"batch_size": 2, "drop_last": True}
        >>> list(DataLoader(range(5), **options))
        [tensor([0, 1]), tensor([2, 3])]
    """

    batch_size: int
    # BEGIN options, written by tools/loader_stub.py
    # fmt: off
    shuffle: bool | None
    sampler: Iterable[object] | None
    batch_sampler: Iterable[Iterable[object]] | None
    num_workers: int | Literal["auto"]
    pin_memory: bool
    drop_last: bool
    timeout: float
    worker_init_fn: Callable[[int], object] | None
    multiprocessing_context: BaseContext | str | None
    generator: torch.Generator | None
    prefetch_factor: int | None
    persistent_workers: bool
    pin_memory_device: str
    in_order: bool
    seed: int | None
    skip_errors: int
    worker_restarts: int
    worker_method: Literal["multiprocessing", "thread", "ray"]
    ray_options: Mapping[str, object] | None
    device: torch.device | str | None
    distributed: Distributed
    uneven: Literal["pad", "drop", "keep"]
    shards: int | None
    concurrency: int
    retries: int
    snapshot_every_n_steps: int | None
    max_cores: float | None
    max_memory: int | None
    trace: str | os.PathLike[str] | None
    strict_resume: bool
    # fmt: on
    # END


class AddedKeywords(TypedDict, total=False):
    """The options that torch's loader lacks, for where a framework supplies the rest."""

    # BEGIN added, written by tools/loader_stub.py
    # fmt: off
    seed: int | None
    skip_errors: int
    worker_restarts: int
    worker_method: Literal["multiprocessing", "thread", "ray"]
    ray_options: Mapping[str, object] | None
    device: torch.device | str | None
    uneven: Literal["pad", "drop", "keep"]
    shards: int | None
    concurrency: int
    retries: int
    snapshot_every_n_steps: int | None
    max_cores: float | None
    max_memory: int | None
    trace: str | os.PathLike[str] | None
    strict_resume: bool
    # fmt: on
    # END
