from collections.abc import Callable
from typing import Any, overload

from torch.utils.data.datapipes.datapipe import IterDataPipe, _Columns
from typing_extensions import TypeVar

__all__ = ["FilterIterDataPipe"]

_T_co = TypeVar("_T_co", covariant=True, default=Any)

class FilterIterDataPipe(IterDataPipe[_T_co]):
    """The class behind `IterDataPipe.filter`."""

    datapipe: IterDataPipe[_T_co]
    filter_fn: Callable[..., bool]
    input_col: _Columns | None
    @overload
    def __init__(
        self,
        datapipe: IterDataPipe[_T_co],
        filter_fn: Callable[[_T_co], bool],
        input_col: None = None,
    ) -> None: ...
    @overload
    def __init__(
        self,
        datapipe: IterDataPipe[_T_co],
        filter_fn: Callable[..., bool],
        input_col: _Columns | None,
    ) -> None: ...
