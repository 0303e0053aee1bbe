from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, Self, TypeAlias, TypeVar, overload

from torch import Tensor
from torch.utils.data._utils.collate import _Number, _Opaque
from torch.utils.data.datapipes._hook_iterator import _SnapshotState
from torch.utils.data.datapipes._typing import _DataPipeMeta, _IterDataPipeMeta
from torch.utils.data.dataset import Dataset, IterableDataset
from typing_extensions import deprecated

__all__ = ["DFIterDataPipe", "DataChunk", "IterDataPipe", "MapDataPipe"]

_T = TypeVar("_T")
_T_co = TypeVar("_T_co", covariant=True)
_U = TypeVar("_U")
_V = TypeVar("_V")
_K = TypeVar("_K", bound=Hashable)

# Positions or keys within an element.
_Columns: TypeAlias = int | str | list[Any] | tuple[Any, ...]
_Copy: TypeAlias = Literal["shallow", "deep"] | None
_Hook: TypeAlias = Callable[[Any], Any] | None

HAS_DILL: bool
UNTRACABLE_DATAFRAME_PIPES: list[str]
dill: Any

class DataChunk(list[_T]):
    """The list in which `batch` and `groupby` deliver elements."""

    items: list[_T]
    def __init__(self, items: Iterable[_T]) -> None: ...
    def as_str(self, indent: str = "") -> str: ...
    def raw_iterator(self) -> Iterator[_T]: ...

class IterDataPipe(IterableDataset[_T_co], metaclass=_IterDataPipeMeta):
    """A stream with chainable steps. Starting a new iterator invalidates the one before."""

    functions: dict[str, Callable[..., Any]]
    getstate_hook: _Hook
    reduce_ex_hook: _Hook
    repr_hook: _Hook
    str_hook: _Hook
    _fast_forward_iterator: Iterator[Any] | None
    _number_of_samples_yielded: int
    _snapshot_state: _SnapshotState
    _valid_iterator_id: int | None

    def __iter__(self) -> Iterator[_T_co]: ...
    def reset(self) -> None: ...
    # Steps that a program registers with `functional_datapipe` arrive here, and so do typos.
    def __getattr__(self, attribute_name: str, /) -> Any: ...
    def __getstate__(self) -> Any: ...
    @classmethod
    def register_function(cls, function_name: str, function: Callable[..., Any]) -> None: ...
    @classmethod
    def register_datapipe_as_function(
        cls,
        function_name: str,
        cls_to_register: Callable[..., Any],
        enable_df_api_tracing: bool = False,
    ) -> None: ...
    @classmethod
    def set_getstate_hook(cls, hook_fn: _Hook) -> None: ...
    @classmethod
    def set_reduce_ex_hook(cls, hook_fn: _Hook) -> None: ...
    @overload
    def map(
        self, fn: Callable[[_T_co], _U], input_col: None = None, output_col: None = None
    ) -> IterDataPipe[_U]:
        """Apply `fn` to each element, or to its fields at `input_col`."""
    @overload
    def map(
        self, fn: Callable[..., object], input_col: _Columns, output_col: _Columns | None = None
    ) -> IterDataPipe[Any]: ...
    @overload
    def filter(
        self, filter_fn: Callable[[_T_co], bool], input_col: None = None
    ) -> IterDataPipe[_T_co]:
        """Keep the elements for which `filter_fn` is True. A result that is not a bool raises."""
    @overload
    def filter(
        self, filter_fn: Callable[..., bool], input_col: _Columns
    ) -> IterDataPipe[_T_co]: ...
    @overload
    def shuffle(
        self, *, buffer_size: int = 10000, unbatch_level: Literal[0] = 0
    ) -> IterDataPipe[_T_co]:
        """Mix the elements through a buffer."""
    @overload
    def shuffle(self, *, buffer_size: int = 10000, unbatch_level: int) -> IterDataPipe[Any]: ...
    def sharding_filter(self, sharding_group_filter: int | None = None) -> IterDataPipe[_T_co]:
        """Keep only this worker's and rank's share of the elements."""
    def batch(
        self: IterDataPipe[_T],
        batch_size: int,
        drop_last: bool = False,
        wrapper_class: type[DataChunk[Any]] = ...,
    ) -> IterDataPipe[DataChunk[_T]]:
        """Gather the elements into lists of `batch_size`."""
    @overload
    def unbatch(self: IterDataPipe[list[_U]], unbatch_level: Literal[1] = 1) -> IterDataPipe[_U]:
        """Flatten `unbatch_level` levels of lists, or all of them if it is -1."""
    @overload
    def unbatch(self, unbatch_level: int) -> IterDataPipe[Any]: ...
    @overload
    def groupby(
        self: IterDataPipe[_T],
        group_key_fn: Callable[[_T], Hashable],
        *,
        keep_key: Literal[False] = False,
        buffer_size: int = 10000,
        group_size: int | None = None,
        guaranteed_group_size: int | None = None,
        drop_remaining: bool = False,
    ) -> IterDataPipe[DataChunk[_T]]:
        """Gather the elements that have the same key, as far as the buffer reaches."""
    @overload
    def groupby(
        self: IterDataPipe[_T],
        group_key_fn: Callable[[_T], _K],
        *,
        keep_key: Literal[True],
        buffer_size: int = 10000,
        group_size: int | None = None,
        guaranteed_group_size: int | None = None,
        drop_remaining: bool = False,
    ) -> IterDataPipe[tuple[_K, DataChunk[_T]]]: ...
    @overload
    def groupby(
        self,
        group_key_fn: Callable[[_T_co], Hashable],
        *,
        keep_key: bool,
        buffer_size: int = 10000,
        group_size: int | None = None,
        guaranteed_group_size: int | None = None,
        drop_remaining: bool = False,
    ) -> IterDataPipe[Any]: ...
    @overload
    def collate(
        self, conversion: Callable[[_T_co], _U], collate_fn: None = None
    ) -> IterDataPipe[_U]:
        """Turn each list of samples into a batch, by default with `default_collate`."""
    @overload
    def collate(self, *, collate_fn: Callable[[_T_co], _U]) -> IterDataPipe[_U]: ...
    @overload
    def collate(self: IterDataPipe[Sequence[_Opaque]]) -> IterDataPipe[Any]: ...
    @overload
    def collate(self: IterDataPipe[Sequence[_Number]]) -> IterDataPipe[Tensor]: ...
    @overload
    def collate(
        self,
        conversion: Callable[[_T_co], object] | Mapping[Any, Callable[..., object]] | None = ...,
        collate_fn: Callable[[_T_co], object] | None = None,
    ) -> IterDataPipe[Any]: ...
    def concat(self, *datapipes: IterDataPipe[_U]) -> IterDataPipe[_T_co | _U]:
        """Run through this pipe, then each of the others."""
    def mux(self, *datapipes: Iterable[_U]) -> IterDataPipe[_T_co | _U]:
        """Take one element from each pipe in turn, until one of them ends."""
    @overload
    def zip(self, second: IterDataPipe[_U], /) -> IterDataPipe[tuple[_T_co, _U]]:
        """Make tuples of one element from each pipe, until one of them ends."""
    @overload
    def zip(
        self, second: IterDataPipe[_U], third: IterDataPipe[_V], /
    ) -> IterDataPipe[tuple[_T_co, _U, _V]]: ...
    @overload
    def zip(self, *datapipes: IterDataPipe[Any]) -> IterDataPipe[tuple[Any, ...]]: ...
    @overload
    def fork(self, num_instances: Literal[1], buffer_size: int = 1000, copy: _Copy = None) -> Self:
        """Make several pipes that each yield every element. For one, return this pipe, unlisted."""
    @overload
    def fork(
        self: IterDataPipe[_T], num_instances: int, buffer_size: int = 1000, copy: _Copy = None
    ) -> list[IterDataPipe[_T]]: ...
    def demux(
        self: IterDataPipe[_T],
        num_instances: int,
        classifier_fn: Callable[[_T], int | None],
        drop_none: bool = False,
        buffer_size: int = 1000,
    ) -> list[IterDataPipe[_T]]:
        """Send each element to the pipe whose number `classifier_fn` returns."""
    def list_files(
        self: IterDataPipe[str],
        masks: str | list[str] = "",
        *,
        recursive: bool = False,
        abspath: bool = False,
        non_deterministic: bool = False,
        length: int = -1,
    ) -> IterDataPipe[str]:
        """Yield the paths of the files in each folder."""
    # The stream is a StreamWrapper, which stands in for a file only through `__getattr__`, and what
    # it reads is str or bytes by `mode`. Neither has a static type that correct code would pass.
    def open_files(
        self: IterDataPipe[str], mode: str = "r", encoding: str | None = None, length: int = -1
    ) -> IterDataPipe[tuple[str, Any]]:
        """Yield each path with its open file."""
    def read_from_stream(
        self: IterDataPipe[tuple[str, Any]], chunk: int | None = None
    ) -> IterDataPipe[tuple[str, Any]]:
        """Yield each path with its file's contents, whole or in chunks."""
    @deprecated("Decode with `map`.")
    def routed_decode(
        self: IterDataPipe[tuple[str, Any]],
        *handlers: Callable[..., object],
        key_fn: Callable[[str], object] = ...,
    ) -> IterDataPipe[tuple[str, Any]]:
        """Decode each stream with the first of `handlers` that knows its file's extension."""

class MapDataPipe(Dataset[_T_co], metaclass=_DataPipeMeta):
    """A map-style dataset with chainable steps."""

    functions: dict[str, Callable[..., Any]]
    getstate_hook: _Hook
    reduce_ex_hook: _Hook
    repr_hook: _Hook
    str_hook: _Hook

    def __getattr__(self, attribute_name: str, /) -> Any: ...
    def __getstate__(self) -> Any: ...
    @classmethod
    def register_function(cls, function_name: str, function: Callable[..., Any]) -> None: ...
    @classmethod
    def register_datapipe_as_function(
        cls, function_name: str, cls_to_register: Callable[..., Any]
    ) -> None: ...
    @classmethod
    def set_getstate_hook(cls, hook_fn: _Hook) -> None: ...
    @classmethod
    def set_reduce_ex_hook(cls, hook_fn: _Hook) -> None: ...
    @overload
    def map(self, fn: Callable[[_T_co], _U]) -> MapDataPipe[_U]:
        """Apply `fn` to each element as it is looked up."""
    @overload
    def map(self) -> MapDataPipe[_T_co]: ...
    def batch(
        self: MapDataPipe[_T],
        batch_size: int,
        drop_last: bool = False,
        wrapper_class: type[DataChunk[Any]] = ...,
    ) -> MapDataPipe[DataChunk[_T]]:
        """Gather the elements into lists of `batch_size`."""
    def concat(self, *datapipes: MapDataPipe[_U]) -> MapDataPipe[_T_co | _U]:
        """Put the pipes end to end."""
    def shuffle(self, *, indices: list[Any] | None = None) -> IterDataPipe[_T_co]:
        """Stream the elements in a random order. The result cannot be indexed."""
    @overload
    def zip(self, second: MapDataPipe[_U], /) -> MapDataPipe[tuple[_T_co, _U]]:
        """Make tuples of the elements at the same index."""
    @overload
    def zip(
        self, second: MapDataPipe[_U], third: MapDataPipe[_V], /
    ) -> MapDataPipe[tuple[_T_co, _U, _V]]: ...
    @overload
    def zip(self, *datapipes: MapDataPipe[Any]) -> MapDataPipe[tuple[Any, ...]]: ...

class DFIterDataPipe(IterDataPipe[Any]):
    def _is_dfpipe(self) -> bool: ...

class _DataPipeSerializationWrapper:
    _datapipe: Any
    def __init__(self, datapipe: IterDataPipe[Any] | MapDataPipe[Any]) -> None: ...
    def __getstate__(self) -> tuple[bytes, bool]: ...
    def __setstate__(self, state: tuple[bytes, bool]) -> None: ...
    def __len__(self) -> int: ...

class _IterDataPipeSerializationWrapper(_DataPipeSerializationWrapper, IterDataPipe[Any]):
    def __init__(self, datapipe: IterDataPipe[Any]) -> None: ...
    def __iter__(self) -> Self: ...
    def __next__(self) -> Any: ...

class _MapDataPipeSerializationWrapper(_DataPipeSerializationWrapper, MapDataPipe[Any]): ...
