from typing import Any

from torch.utils.data.datapipes.datapipe import DataChunk, MapDataPipe
from typing_extensions import TypeVar

__all__ = ["BatcherMapDataPipe"]

_Element = TypeVar("_Element", default=Any)

class BatcherMapDataPipe(MapDataPipe[DataChunk[_Element]]):
    """The class behind `MapDataPipe.batch`."""

    datapipe: MapDataPipe[_Element]
    batch_size: int
    drop_last: bool
    wrapper_class: type[DataChunk[Any]]
    def __init__(
        self,
        datapipe: MapDataPipe[_Element],
        batch_size: int,
        drop_last: bool = False,
        wrapper_class: type[DataChunk[Any]] = ...,
    ) -> None: ...
    def __len__(self) -> int: ...
