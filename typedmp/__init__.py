"""A typed, fast replacement for PyTorch's data loader."""

from typedmp._importing import collector_paused as _collector_paused

with _collector_paused():
    from typedmp._data import (
        BatchSampler,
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
    from typedmp._loader import Batches, DataLoader, LoaderIterator, LoaderOptions
    from typedmp._random import rng

__version__ = "0.2.0"

__all__ = [
    "BatchSampler",
    "Batches",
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
