from enum import IntEnum
from typing import Any

from torch.utils.data.datapipes.datapipe import IterDataPipe
from typing_extensions import TypeVar

__all__ = ["SHARDING_PRIORITIES", "ShardingFilterIterDataPipe"]

_T_co = TypeVar("_T_co", covariant=True, default=Any)

class SHARDING_PRIORITIES(IntEnum):
    DEFAULT = 1
    DISTRIBUTED = 2
    MULTIPROCESSING = 3

class _ShardingIterDataPipe(IterDataPipe[_T_co]):
    def apply_sharding(
        self, num_of_instances: int, instance_id: int, sharding_group: SHARDING_PRIORITIES
    ) -> None: ...

class ShardingFilterIterDataPipe(_ShardingIterDataPipe[_T_co]):
    """The class behind `IterDataPipe.sharding_filter`."""

    source_datapipe: IterDataPipe[_T_co]
    sharding_group_filter: int | None
    groups: dict[int, tuple[int, int]]
    num_of_instances: int
    instance_id: int
    def __init__(
        self, source_datapipe: IterDataPipe[_T_co], sharding_group_filter: int | None = None
    ) -> None: ...
    def apply_sharding(
        self, num_of_instances: int, instance_id: int, sharding_group: SHARDING_PRIORITIES = ...
    ) -> None: ...
    def __len__(self) -> int: ...
