"""A typed, fast replacement for PyTorch's data loader."""

from typedmp._importing import collector_paused as _collector_paused

with _collector_paused():
    from typedmp._data.collate import default_collate, default_convert
    from typedmp._data.collate_as import collate_as
    from typedmp._data.datasets import (
        ChainDataset,
        ConcatDataset,
        Dataset,
        IterableDataset,
        StackDataset,
        Subset,
        TensorDataset,
        random_split,
    )
    from typedmp._data.samplers import (
        BatchSampler,
        DistributedSampler,
        RandomSampler,
        Sampler,
        SequentialSampler,
        SubsetRandomSampler,
        WeightedRandomSampler,
    )
    from typedmp._data.variable import Jagged, Pad
    from typedmp._data.worker_info import get_worker_info
    from typedmp._engine.iterator import LoaderIterator
    from typedmp._engine.stats import LoaderStats
    from typedmp._errors import LoaderWarning, StateError, WorkerDied, WorkerTimeout
    from typedmp._loader.loader import DataLoader
    from typedmp._random import rng

__all__ = [
    "BatchSampler",
    "ChainDataset",
    "ConcatDataset",
    "DataLoader",
    "Dataset",
    "DistributedSampler",
    "IterableDataset",
    "Jagged",
    "LoaderIterator",
    "LoaderStats",
    "LoaderWarning",
    "Pad",
    "RandomSampler",
    "Sampler",
    "SequentialSampler",
    "StackDataset",
    "StateError",
    "Subset",
    "SubsetRandomSampler",
    "TensorDataset",
    "WeightedRandomSampler",
    "WorkerDied",
    "WorkerTimeout",
    "collate_as",
    "default_collate",
    "default_convert",
    "get_worker_info",
    "random_split",
    "rng",
]
