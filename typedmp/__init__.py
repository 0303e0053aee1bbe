"""A typed, fast replacement for PyTorch's data loader."""

import typing as _typing

from typedmp._importing import collector_paused as _collector_paused
from typedmp._importing import is_stubs_command as _is_stubs_command

# A lint job must not wait for torch. Every other program gets these now and not on first use,
# because Lightning records a loader's arguments only if its class exists before the hook is called.
if _typing.TYPE_CHECKING or not _is_stubs_command():
    with _collector_paused():
        from typedmp._data import (
            BatchSampler,
            BudgetBatchSampler,
            ChainDataset,
            ConcatDataset,
            Dataset,
            DistributedSampler,
            IterableDataset,
            Jagged,
            LargeRandomSampler,
            LargeWeightedSampler,
            Pad,
            RandomSampler,
            Sampler,
            SequentialSampler,
            SharedList,
            StackDataset,
            Subset,
            SubsetRandomSampler,
            TensorDataset,
            WeightedRandomSampler,
            cached,
            collate_as,
            default_collate,
            default_convert,
            get_worker_info,
            random_split,
        )
        from typedmp._devices import to_device
        from typedmp._engine import LoaderStats
        from typedmp._errors import LoaderWarning, StateError, WorkerDied, WorkerTimeout
        from typedmp._loader import Batches, DataLoader, LoaderIterator, LoaderOptions, Progress
        from typedmp._random import rng

__version__ = "0.3.0"

__all__ = [
    "BatchSampler",
    "Batches",
    "BudgetBatchSampler",
    "ChainDataset",
    "ConcatDataset",
    "DataLoader",
    "Dataset",
    "DistributedSampler",
    "IterableDataset",
    "Jagged",
    "LargeRandomSampler",
    "LargeWeightedSampler",
    "LoaderIterator",
    "LoaderOptions",
    "LoaderStats",
    "LoaderWarning",
    "Pad",
    "Progress",
    "RandomSampler",
    "Sampler",
    "SequentialSampler",
    "SharedList",
    "StackDataset",
    "StateError",
    "Subset",
    "SubsetRandomSampler",
    "TensorDataset",
    "WeightedRandomSampler",
    "WorkerDied",
    "WorkerTimeout",
    "cached",
    "collate_as",
    "default_collate",
    "default_convert",
    "get_worker_info",
    "random_split",
    "rng",
    "to_device",
]
