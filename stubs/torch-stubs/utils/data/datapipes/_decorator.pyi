from collections.abc import Callable, Iterable, Iterator
from types import TracebackType
from typing import Any, ParamSpec, TypeVar

from torch.utils.data.datapipes.datapipe import IterDataPipe, MapDataPipe

_P = ParamSpec("_P")
_T = TypeVar("_T")
_SelfT = TypeVar("_SelfT")
_PipeClassT = TypeVar("_PipeClassT", bound=type[IterDataPipe[Any] | MapDataPipe[Any]])

_determinism: bool
_runtime_validation_enabled: bool

class functional_datapipe:
    """Class decorator: make `pipe.name(...)` build this class. To checkers that call is `Any`."""

    name: str
    enable_df_api_tracing: bool
    def __init__(self, name: str, enable_df_api_tracing: bool = False) -> None: ...
    def __call__(self, cls: _PipeClassT) -> _PipeClassT: ...

class non_deterministic:
    """Class decorator: refuse to build this pipe under `guaranteed_datapipes_determinism`."""

    cls: type[IterDataPipe[Any]] | None
    deterministic_fn: Callable[..., bool]
    def __init__(self, arg: type[IterDataPipe[Any]] | Callable[..., bool]) -> None: ...
    # It builds the pipe if `arg` was its class, and otherwise decorates that class.
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...
    def deterministic_wrapper_fn(self, *args: Any, **kwargs: Any) -> IterDataPipe[Any]: ...

class guaranteed_datapipes_determinism:
    prev: bool
    def __init__(self) -> None: ...
    def __enter__(self) -> None: ...
    def __exit__(
        self,
        exc_type: type[BaseException] | None,
        exc_value: BaseException | None,
        traceback: TracebackType | None,
    ) -> None: ...

class runtime_validation_disabled:
    prev: bool
    def __init__(self) -> None: ...
    def __enter__(self) -> None: ...
    def __exit__(
        self,
        exc_type: type[BaseException] | None,
        exc_value: BaseException | None,
        traceback: TracebackType | None,
    ) -> None: ...

def argument_validation(f: Callable[_P, _T]) -> Callable[_P, _T]: ...
def runtime_validation(f: Callable[[_SelfT], Iterable[_T]]) -> Callable[[_SelfT], Iterator[_T]]: ...
