"""What stands between a user's data and the loader: datasets, samplers and collation."""

from typedmp._data.budget_sampler import BudgetBatchSampler
from typedmp._data.collation.default import default_collate, default_convert
from typedmp._data.collation.mismatch import name_samples
from typedmp._data.collation.stacking import stack_tensors
from typedmp._data.comparing import differ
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
from typedmp._data.declared.planner import collate_as
from typedmp._data.declared.variable import Jagged, Pad, to_tensor
from typedmp._data.digests import FIRST_ITEMS, digest
from typedmp._data.large_samplers import ComputedSampler, LargeRandomSampler, LargeWeightedSampler
from typedmp._data.memory.cached import CachedDataset, MappedDataset, cached
from typedmp._data.memory.shared_list import SharedList
from typedmp._data.samplers import (
    BatchSampler,
    DistributedSampler,
    RandomSampler,
    Sampler,
    SequentialSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
)
from typedmp._data.shapes import Declared, DeclaredMap, Indexed, Keyed, SizedIndexed, Stream
from typedmp._data.sharded_streams import (
    OwnShards,
    is_hugging_face,
    is_known_stream,
    own_shards,
    state_loses_samples,
)
from typedmp._data.worker_info import get_worker_info

__all__ = [
    "FIRST_ITEMS",
    "BatchSampler",
    "BudgetBatchSampler",
    "CachedDataset",
    "ChainDataset",
    "ComputedSampler",
    "ConcatDataset",
    "Dataset",
    "Declared",
    "DeclaredMap",
    "DistributedSampler",
    "Indexed",
    "IterableDataset",
    "Jagged",
    "Keyed",
    "LargeRandomSampler",
    "LargeWeightedSampler",
    "MappedDataset",
    "OwnShards",
    "Pad",
    "RandomSampler",
    "Sampler",
    "SequentialSampler",
    "SharedList",
    "SizedIndexed",
    "StackDataset",
    "Stream",
    "Subset",
    "SubsetRandomSampler",
    "TensorDataset",
    "WeightedRandomSampler",
    "cached",
    "collate_as",
    "default_collate",
    "default_convert",
    "differ",
    "digest",
    "get_worker_info",
    "is_hugging_face",
    "is_known_stream",
    "name_samples",
    "own_shards",
    "random_split",
    "stack_tensors",
    "state_loses_samples",
    "to_tensor",
]
