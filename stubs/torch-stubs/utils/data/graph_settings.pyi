from typing import TypeVar, overload

from torch import Generator
from torch.utils.data.datapipes.datapipe import IterDataPipe, MapDataPipe
from torch.utils.data.datapipes.iter.sharding import SHARDING_PRIORITIES
from torch.utils.data.graph import DataPipe as DataPipe, DataPipeGraph as DataPipeGraph
from typing_extensions import deprecated

__all__ = [
    "apply_random_seed",
    "apply_sharding",
    "apply_shuffle_seed",
    "apply_shuffle_settings",
    "get_all_graph_pipes",
]

_T = TypeVar("_T")
_PipeT = TypeVar("_PipeT", bound=DataPipe)

def get_all_graph_pipes(graph: DataPipeGraph) -> list[DataPipe]: ...
def apply_sharding(
    datapipe: _PipeT,
    num_of_instances: int,
    instance_id: int,
    sharding_group: SHARDING_PRIORITIES = ...,
) -> _PipeT:
    """Tell the graph's `sharding_filter` which share to keep."""

def apply_random_seed(datapipe: _PipeT, rng: Generator) -> _PipeT:
    """Give each shuffler in the graph a seed drawn from `rng`."""

@overload
def apply_shuffle_settings(
    datapipe: IterDataPipe[_T], shuffle: bool | None = None
) -> IterDataPipe[_T]:
    """Turn the graph's shufflers on or off. If there is none to turn on, one is added."""

@overload
def apply_shuffle_settings(
    datapipe: MapDataPipe[_T], shuffle: bool | None = None
) -> MapDataPipe[_T] | IterDataPipe[_T]: ...
@deprecated("Use `apply_random_seed`.")
def apply_shuffle_seed(datapipe: _PipeT, rng: Generator) -> _PipeT: ...
def _get_all_graph_pipes_helper(graph: DataPipeGraph, id_cache: set[int]) -> list[DataPipe]: ...
def _is_random_datapipe(datapipe: DataPipe) -> bool: ...
def _is_sharding_datapipe(datapipe: DataPipe) -> bool: ...
def _is_shuffle_datapipe(datapipe: DataPipe) -> bool: ...
