from collections.abc import Callable
from typing import Any, overload

from torch.utils.data.datapipes.datapipe import MapDataPipe
from typing_extensions import TypeVar

__all__ = ["MapperMapDataPipe", "default_fn"]

_T = TypeVar("_T")
_T_co = TypeVar("_T_co", covariant=True, default=Any)

def default_fn(data: _T) -> _T: ...

class MapperMapDataPipe(MapDataPipe[_T_co]):
    """The class behind `MapDataPipe.map`."""

    datapipe: MapDataPipe[Any]
    fn: Callable[..., Any]
    @overload
    def __init__(self, datapipe: MapDataPipe[_T], fn: Callable[[_T], _T_co]) -> None: ...
    @overload
    def __init__(self, datapipe: MapDataPipe[_T_co]) -> None: ...
    def __len__(self) -> int: ...
