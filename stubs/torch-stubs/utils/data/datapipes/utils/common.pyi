from collections.abc import Callable, Iterable, Iterator
from typing import Any, ClassVar

from torch.utils.data.datapipes.datapipe import _Columns

__all__ = [
    "StreamWrapper",
    "get_file_binaries_from_pathnames",
    "get_file_pathnames_from_root",
    "match_masks",
    "validate_input_col",
    "validate_pathname_binary_tuple",
]

DILL_AVAILABLE: bool
_iter_deprecated_functional_names: dict[str, dict[str, Any]]
_map_deprecated_functional_names: dict[str, dict[str, Any]]

class StreamWrapper:
    """A file that closes when it is dropped. Other attributes are `file_obj`'s."""

    session_streams: ClassVar[dict[StreamWrapper, int]]
    debug_unclosed_streams: ClassVar[bool]
    file_obj: Any
    parent_stream: StreamWrapper | None
    name: str | None
    closed: bool
    child_counter: int
    close_on_last_child: bool
    def __init__(
        self, file_obj: object, parent_stream: StreamWrapper | None = None, name: str | None = None
    ) -> None: ...
    @classmethod
    def close_streams(cls, v: object, depth: int = 0) -> None: ...
    def close(self, *args: Any, **kwargs: Any) -> None: ...
    def autoclose(self) -> None: ...
    def __getattr__(self, name: str, /) -> Any: ...
    def __iter__(self) -> Iterator[Any]: ...
    def __next__(self) -> Any: ...
    def __setstate__(self, obj: object) -> None: ...
    def __del__(self) -> None: ...

def get_file_binaries_from_pathnames(
    pathnames: Iterable[str], mode: str, encoding: str | None = None
) -> Iterator[tuple[str, StreamWrapper]]: ...
def get_file_pathnames_from_root(
    root: str,
    masks: str | list[str],
    recursive: bool = False,
    abspath: bool = False,
    non_deterministic: bool = False,
) -> Iterator[str]: ...
def match_masks(name: str, masks: str | list[str]) -> bool: ...
def validate_input_col(fn: Callable[..., object], input_col: _Columns | None) -> None: ...
def validate_pathname_binary_tuple(data: tuple[str, object]) -> None: ...
def _check_unpickable_fn(fn: Callable[..., object]) -> None: ...
def _is_local_fn(fn: Callable[..., object]) -> bool: ...
def _deprecation_warning(
    old_class_name: str,
    *,
    deprecation_version: str,
    removal_version: str,
    old_functional_name: str = "",
    old_argument_name: str = "",
    new_class_name: str = "",
    new_functional_name: str = "",
    new_argument_name: str = "",
    deprecate_functional_name_only: bool = False,
) -> None: ...
