from collections.abc import Callable, Hashable
from typing import Any, Literal, overload

from torch.utils.data.datapipes.datapipe import DataChunk, IterDataPipe
from typing_extensions import TypeVar

__all__ = ["BatcherIterDataPipe", "GrouperIterDataPipe", "UnBatcherIterDataPipe"]

_T = TypeVar("_T")
_K = TypeVar("_K", bound=Hashable)
_Element = TypeVar("_Element", default=Any)
_T_co = TypeVar("_T_co", covariant=True, default=Any)

class BatcherIterDataPipe(IterDataPipe[DataChunk[_Element]]):
    """The class behind `IterDataPipe.batch`."""

    datapipe: IterDataPipe[_Element]
    batch_size: int
    drop_last: bool
    wrapper_class: type[DataChunk[Any]]
    def __init__(
        self,
        datapipe: IterDataPipe[_Element],
        batch_size: int,
        drop_last: bool = False,
        wrapper_class: type[DataChunk[Any]] = ...,
    ) -> None: ...
    def __len__(self) -> int: ...

class UnBatcherIterDataPipe(IterDataPipe[_T_co]):
    """The class behind `IterDataPipe.unbatch`."""

    datapipe: IterDataPipe[Any]
    unbatch_level: int
    @overload
    def __init__(
        self: UnBatcherIterDataPipe[_T],
        datapipe: IterDataPipe[list[_T]],
        unbatch_level: Literal[1] = 1,
    ) -> None: ...
    @overload
    def __init__(self, datapipe: IterDataPipe[Any], unbatch_level: int = 1) -> None: ...

class GrouperIterDataPipe(IterDataPipe[_T_co]):
    """The class behind `IterDataPipe.groupby`."""

    datapipe: IterDataPipe[Any]
    group_key_fn: Callable[[Any], Hashable]
    keep_key: bool
    max_buffer_size: int
    group_size: int | None
    guaranteed_group_size: int | None
    drop_remaining: bool
    @overload
    def __init__(
        self: GrouperIterDataPipe[DataChunk[_T]],
        datapipe: IterDataPipe[_T],
        group_key_fn: Callable[[_T], Hashable],
        *,
        keep_key: Literal[False] = False,
        buffer_size: int = 10000,
        group_size: int | None = None,
        guaranteed_group_size: int | None = None,
        drop_remaining: bool = False,
    ) -> None: ...
    @overload
    def __init__(
        self: GrouperIterDataPipe[tuple[_K, DataChunk[_T]]],
        datapipe: IterDataPipe[_T],
        group_key_fn: Callable[[_T], _K],
        *,
        keep_key: Literal[True],
        buffer_size: int = 10000,
        group_size: int | None = None,
        guaranteed_group_size: int | None = None,
        drop_remaining: bool = False,
    ) -> None: ...
    @overload
    def __init__(
        self,
        datapipe: IterDataPipe[_T],
        group_key_fn: Callable[[_T], Hashable],
        *,
        keep_key: bool = False,
        buffer_size: int = 10000,
        group_size: int | None = None,
        guaranteed_group_size: int | None = None,
        drop_remaining: bool = False,
    ) -> None: ...
    def __setstate__(self, state: Any) -> None: ...
    def __del__(self) -> None: ...
