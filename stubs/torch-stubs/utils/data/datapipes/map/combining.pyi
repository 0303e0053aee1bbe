from typing import Any, overload

from torch.utils.data.datapipes.datapipe import MapDataPipe
from typing_extensions import TypeVar

__all__ = ["ConcaterMapDataPipe", "ZipperMapDataPipe"]

_T = TypeVar("_T")
_U = TypeVar("_U")
_V = TypeVar("_V")
_T_co = TypeVar("_T_co", covariant=True, default=Any)

class ConcaterMapDataPipe(MapDataPipe[_T_co]):
    """The class behind `MapDataPipe.concat`."""

    datapipes: tuple[MapDataPipe[_T_co], ...]
    def __init__(self, *datapipes: MapDataPipe[_T_co]) -> None: ...
    def __len__(self) -> int: ...

class ZipperMapDataPipe(MapDataPipe[_T_co]):
    """The class behind `MapDataPipe.zip`. Its type argument is the whole tuple."""

    datapipes: tuple[MapDataPipe[Any], ...]
    @overload
    def __init__(
        self: ZipperMapDataPipe[tuple[_T, _U]], a: MapDataPipe[_T], b: MapDataPipe[_U], /
    ) -> None: ...
    @overload
    def __init__(
        self: ZipperMapDataPipe[tuple[_T, _U, _V]],
        a: MapDataPipe[_T],
        b: MapDataPipe[_U],
        c: MapDataPipe[_V],
        /,
    ) -> None: ...
    @overload
    def __init__(self, *datapipes: MapDataPipe[Any]) -> None: ...
    def __len__(self) -> int: ...
