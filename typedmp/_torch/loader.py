"""What the loader needs of torch's own, which has no public name or no types."""

import contextlib
import inspect
import sys
from collections.abc import Generator, Iterable
from typing import Any, cast

import numpy as np
import torch
from torch.utils.data import Subset, graph_settings
from torch.utils.data.dataloader import (
    _BaseDataLoaderIter,  # pyright: ignore[reportPrivateUsage]  # Lightning tests for this class
)

# Any: none of these is declared to the checkers.
_torch: Any = torch
_worker: Any = _torch.utils.data._utils.worker
_profiler: Any = _torch.autograd.profiler
_graph: Any = graph_settings

TorchIterator = _BaseDataLoaderIter


def is_profiling() -> bool:
    return bool(_profiler._is_profiler_enabled)


def is_stock(value: object, kind: type, *methods: str) -> bool:
    """Whether `value` is exactly of this class of torch's, and nobody has patched these methods."""
    if type(value) is not kind:
        return False
    home = vars(sys.modules[kind.__module__])
    return all(
        name not in vars(value) and getattr(getattr(kind, name, None), "__globals__", None) is home
        for name in methods
    )


def under_subsets(dataset: object) -> tuple[object, list[Subset[object]]]:
    """The dataset at the bottom of any plain Subsets, and those, outermost first."""
    subsets: list[Subset[object]] = []
    while is_stock(dataset, Subset, "__getitem__", "__getitems__"):
        subsets.append(cast("Subset[object]", dataset))  # checked just above
        dataset = subsets[-1].dataset
    return dataset, subsets


def loads_in_bulk(dataset: object) -> bool:
    """Whether to load a batch through `__getitems__`.

    A Subset always has that method, so what counts is the dataset beneath it. And a wrapper that
    only forwards the name would have its own `__getitem__` passed over.
    """
    innermost = under_subsets(dataset)[0]
    if not getattr(innermost, "__getitems__", None):
        return False
    is_its_own = inspect.getattr_static(innermost, "__getitems__", None) is not None
    return is_its_own or not hasattr(type(innermost), "__getitem__")


def draw_seed(generator: torch.Generator | None) -> int:
    """The draw that torch's loader makes for its base seed."""
    return int(torch.empty((), dtype=torch.int64).random_(generator=generator).item())


def seed_torch(seed: int, *, devices: bool) -> None:
    # Seeding devices reads the call stack's source files, so spare a build that has none.
    if devices and _torch.accelerator.current_accelerator() is not None:
        _torch.manual_seed(seed)
    else:
        torch.default_generator.manual_seed(seed)


def numpy_worker_seed(base_seed: int, worker: int) -> list[int]:
    """What torch's workers seed NumPy with."""
    entropy = [worker, base_seed & 0xFFFF_FFFF, base_seed >> 32, 0]
    return [int(word) for word in np.random.SeedSequence(entropy).generate_state(4)]


def make_worker_info(worker: int, workers: int, seed: int, dataset: object) -> object:
    return _worker.WorkerInfo(id=worker, num_workers=workers, seed=seed, dataset=dataset)


def set_worker_info(info: object) -> object:
    """Set what `get_worker_info()` answers in this process, and return its last answer."""
    before, _worker._worker_info = _worker._worker_info, info
    return before


@contextlib.contextmanager
def worker_info_as(info: object) -> Generator[None]:
    before = set_worker_info(info)
    try:
        yield
    finally:
        set_worker_info(before)


def is_torch_pipe(dataset: object) -> bool:
    return isinstance(dataset, _torch.utils.data.IterDataPipe | _torch.utils.data.MapDataPipe)


def is_torch_iter_pipe(dataset: object) -> bool:
    return isinstance(dataset, _torch.utils.data.IterDataPipe)


def seed_torch_pipe(pipe: object, seed: int) -> None:
    _graph.apply_random_seed(pipe, torch.Generator().manual_seed(seed))


def shard_torch_pipe(pipe: object, shards: int, shard: int) -> None:
    _graph.apply_sharding(pipe, shards, shard)


def reported_length(loader: Any) -> int | None:  # Any: torch's loader
    """What an iterable dataset said when `len(loader)` asked it."""
    length: int | None = loader._IterableDataset_len_called
    return length


def index_sampler_of(loader: Any) -> tuple[Iterable[object], bool]:  # Any: torch's loader
    """What gives its batches' indices, and whether it collates. Subclasses override both."""
    return loader._index_sampler, bool(loader._auto_collation)


def is_stock_collate(collate_fn: object) -> bool:
    return collate_fn is _torch.utils.data.default_collate
