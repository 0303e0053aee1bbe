from collections.abc import Callable, Mapping
from typing import Any, overload

from torch.utils.data.datapipes.datapipe import DataChunk, IterDataPipe, _Columns
from typing_extensions import TypeVar

__all__ = ["CollatorIterDataPipe", "MapperIterDataPipe"]

_T = TypeVar("_T")
_T_co = TypeVar("_T_co", covariant=True, default=Any)

class MapperIterDataPipe(IterDataPipe[_T_co]):
    """The class behind `IterDataPipe.map`."""

    datapipe: IterDataPipe[Any]
    fn: Callable[..., Any]
    input_col: _Columns | None
    output_col: int | str | None
    @overload
    def __init__(
        self,
        datapipe: IterDataPipe[_T],
        fn: Callable[[_T], _T_co],
        input_col: None = None,
        output_col: None = None,
    ) -> None: ...
    @overload
    def __init__(
        self,
        datapipe: IterDataPipe[Any],
        fn: Callable[..., object],
        input_col: _Columns | None,
        output_col: _Columns | None = None,
    ) -> None: ...
    def __len__(self) -> int: ...
    def _apply_fn(self, data: Any) -> Any: ...

class CollatorIterDataPipe(MapperIterDataPipe[_T_co]):
    """The class behind `IterDataPipe.collate`."""

    @overload
    def __init__(
        self, datapipe: IterDataPipe[_T], conversion: Callable[[_T], _T_co], collate_fn: None = None
    ) -> None: ...
    @overload
    def __init__(
        self, datapipe: IterDataPipe[_T], *, collate_fn: Callable[[_T], _T_co]
    ) -> None: ...
    @overload
    def __init__(
        self,
        datapipe: IterDataPipe[_T],
        conversion: Callable[[_T], object] | Mapping[Any, Callable[..., object]] | None = ...,
        collate_fn: Callable[[_T], object] | None = None,
    ) -> None: ...

def _collate_helper(
    conversion: Mapping[Any, Callable[..., object]], item: DataChunk[Any]
) -> Any: ...
