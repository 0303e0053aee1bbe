from typing import Any, TypeAlias

from torch.utils.data.datapipes.datapipe import IterDataPipe, MapDataPipe
from typing_extensions import deprecated

__all__ = ["traverse", "traverse_dps"]

DataPipe: TypeAlias = IterDataPipe[Any] | MapDataPipe[Any]
DataPipeGraph: TypeAlias = dict[int, tuple[DataPipe, DataPipeGraph]]

def traverse_dps(datapipe: DataPipe) -> DataPipeGraph:
    """Map `id(datapipe)` to the pipe and the graph of the pipes that it reads from."""

@deprecated("Use `traverse_dps`.")
def traverse(datapipe: DataPipe, only_datapipe: bool | None = None) -> DataPipeGraph: ...
def _list_connected_datapipes(
    scan_obj: DataPipe, only_datapipe: bool, cache: set[int]
) -> list[DataPipe]: ...
def _stub_unpickler() -> str: ...
def _traverse_helper(datapipe: DataPipe, only_datapipe: bool, cache: set[int]) -> DataPipeGraph: ...
