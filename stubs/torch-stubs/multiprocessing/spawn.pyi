# Some checkers have a branch of their own below.
# mypy: disable-error-code="no-redef"
from collections.abc import Callable
from logging import Logger
from multiprocessing.process import BaseProcess
from typing import (
    Any,
    Final,
    Generic,
    Literal,
    Never,
    Protocol,
    TypeAlias,
    TypeVar,
    TypeVarTuple,
    overload,
    type_check_only,
)

from typing_extensions import TypeAliasType, deprecated

__all__ = [
    "ProcessContext",
    "ProcessException",
    "ProcessExitedException",
    "ProcessRaisedException",
    "SpawnContext",
    "spawn",
    "start_processes",
]

_T_co = TypeVar("_T_co", covariant=True)
_T = TypeVarTuple("_T")
_A = TypeVar("_A")
_B = TypeVar("_B")
_C = TypeVar("_C")

# mypy takes the first name for true, and pyrefly the second. ty goes by their values, and pyright
# takes the last declaration of a name, in whichever branch it stands.
MYPY: Final = False
TYPE_CHECKING_WITH_PYREFLY: Final = False

# ty and pyrefly fit `*_T` to only one way of calling a function that has default values. For
# them, such a function has an overload of its own, which checks the types of the first three
# `args` and not their number.
if MYPY and not TYPE_CHECKING_WITH_PYREFLY:
    @type_check_only
    class _Takes(Generic[*_T]): ...

elif TYPE_CHECKING_WITH_PYREFLY or not MYPY:
    @type_check_only
    class _Takes(Protocol[*_T]):
        @overload
        def __call__(self, rank: int, /, *args: *_T) -> object: ...
        @overload
        def __call__(self, rank: int, /, *args: *tuple[*_T, Never]) -> object: ...

else:
    @type_check_only
    class _Takes(Generic[*_T]): ...

# No value fits with `Never`. mypy erases that to find the overload that it reports against.
@type_check_only
class _Unknown(Protocol[_T_co]):
    @property  # type: ignore[misc]  # only read here
    def __class__(self) -> type[_T_co]: ...  # type: ignore[override]  # pyright: ignore[reportIncompatibleMethodOverride]  # the point of it

_N: TypeAlias = Never
_Defaults = TypeAliasType(
    "_Defaults",
    _Takes[()]
    | _Takes[_A]
    | _Takes[_A, _B]
    | _Takes[_A, _B, _C]
    | _Takes[_A, _B, _C, _N]
    | _Takes[_A, _B, _C, _N, _N]
    | _Takes[_A, _B, _C, _N, _N, _N]
    | _Takes[_A, _B, _C, _N, _N, _N, _N]
    | _Takes[_A, _B, _C, _N, _N, _N, _N, _N]
    | _Takes[_A, _B, _C, _N, _N, _N, _N, _N, _N]
    | _Takes[_A, _B, _C, _N, _N, _N, _N, _N, _N, _N]
    | _Takes[_A, _B, _C, _N, _N, _N, _N, _N, _N, _N, _N]
    | _Takes[_A, _B, _C, _N, _N, _N, _N, _N, _N, _N, _N, _N],
    type_params=(_A, _B, _C),
)
_Args = TypeAliasType(
    "_Args",
    tuple[_A] | tuple[_A, _B] | tuple[_A, _B, _C, *tuple[object, ...]],
    type_params=(_A, _B, _C),
)

ENV_VAR_PARALLEL_START: Final = "TORCH_MP_PARALLEL_START"
log: Logger

class ProcessException(Exception):
    """One of the started processes failed."""

    __slots__ = ["error_index", "error_pid"]
    msg: str
    error_index: int
    error_pid: int
    pid: int  # What torch 2.9 sets in place of `error_pid`.
    def __init__(self, msg: str, error_index: int, error_pid: int) -> None: ...

class ProcessRaisedException(ProcessException):
    """The function raised. `msg` holds its traceback as text."""

class ProcessExitedException(ProcessException):
    """The process was killed, or exited with a status other than zero."""

    __slots__ = ["exit_code"]
    exit_code: int
    signal_name: str | None
    def __init__(
        self,
        msg: str,
        error_index: int,
        error_pid: int,
        exit_code: int,
        signal_name: str | None = None,
    ) -> None: ...

class ProcessContext:
    """The processes that were started with `join=False`."""

    processes: list[BaseProcess]
    error_files: list[str]
    sentinels: dict[int, int]
    def __init__(self, processes: list[BaseProcess], error_files: list[str]) -> None: ...
    def pids(self) -> list[int]: ...
    def join(self, timeout: float | None = None, grace_period: float | None = None) -> bool:
        """Wait until one ends, and return whether all have. A failure ends the rest and raises."""
    def _join_procs_with_timeout(self, timeout: float) -> None: ...

@deprecated("Use ProcessContext.")
class SpawnContext(ProcessContext): ...

def _wrap(fn: Callable[[int, *_T], object], i: int, args: tuple[*_T], error_file: str) -> None: ...

# ty prints every overload when none fits, so they are few. `**unknown` makes mypy and pyright
# name a misspelt keyword. `Any` is the result where an overload does not follow `join`.
# fmt: off
@overload
def spawn(fn: Callable[[int, *_T], object], args: tuple[*_T], nprocs: int = 1,
    join: Literal[True] = True, daemon: bool = ..., start_method: str = ...,
) -> None: ...
@overload
def spawn(
    fn: Callable[[int], object], args: tuple[()] = (), nprocs: int = 1, join: Literal[True] = True,
    daemon: bool = ..., start_method: str = ...,
) -> None:
    """Run `fn(index, *args)` in `nprocs` new interpreters, whatever `start_method` says."""
@overload
def spawn(
    fn: Callable[[int, *_T], object], args: tuple[*_T] = ..., nprocs: int = 1, *,
    join: Literal[False], daemon: bool = ..., start_method: str = ...,
) -> ProcessContext:
    """Run `fn(index, *args)` in `nprocs` new interpreters, whatever `start_method` says."""
if MYPY or TYPE_CHECKING_WITH_PYREFLY:  # the others try True and False in turn
    @overload
    def spawn(
        fn: Callable[[int], object], args: tuple[()] = (), nprocs: int = 1,
        join: bool = True, daemon: bool = ..., start_method: str = ...,
    ) -> ProcessContext | None:
        """Run `fn(index, *args)` in `nprocs` new interpreters, whatever `start_method` says."""
@overload
def spawn(
    fn: Callable[[int, *_T], object], args: tuple[*_T], nprocs: int = 1, join: bool = True,
    daemon: bool = ..., start_method: str = ..., **unknown: _Unknown[Never],
) -> ProcessContext | None:
    """Run `fn(index, *args)` in `nprocs` new interpreters, whatever `start_method` says."""
@overload
def spawn(
    fn: _Defaults[_A, _B, _C], args: _Args[_A, _B, _C], nprocs: int = 1, join: bool = True,
    daemon: bool = ..., start_method: str = ...,
) -> Any:
    """Run `fn(index, *args)` in `nprocs` new interpreters, whatever `start_method` says."""
@overload
def spawn(fn: Callable[..., object], args: list[Any], *a: Any, **k: Any) -> Any:
    """Run `fn(index, *args)` in `nprocs` new interpreters, whatever `start_method` says."""

@overload
def start_processes(fn: Callable[[int, *_T], object], args: tuple[*_T], nprocs: int = 1,
    join: Literal[True] = True, daemon: bool = ..., start_method: str = ...,
) -> None: ...
@overload
def start_processes(
    fn: Callable[[int], object], args: tuple[()] = (), nprocs: int = 1, join: Literal[True] = True,
    daemon: bool = ..., start_method: str = ...,
) -> None:
    """Run `fn(index, *args)` in `nprocs` processes, started by `start_method`."""
@overload
def start_processes(
    fn: Callable[[int, *_T], object], args: tuple[*_T] = ..., nprocs: int = 1, *,
    join: Literal[False], daemon: bool = ..., start_method: str = ...,
) -> ProcessContext:
    """Run `fn(index, *args)` in `nprocs` processes, started by `start_method`."""
if MYPY or TYPE_CHECKING_WITH_PYREFLY:  # the others try True and False in turn
    @overload
    def start_processes(
        fn: Callable[[int], object], args: tuple[()] = (), nprocs: int = 1,
        join: bool = True, daemon: bool = ..., start_method: str = ...,
    ) -> ProcessContext | None:
        """Run `fn(index, *args)` in `nprocs` processes, started by `start_method`."""
@overload
def start_processes(
    fn: Callable[[int, *_T], object], args: tuple[*_T], nprocs: int = 1, join: bool = True,
    daemon: bool = ..., start_method: str = ..., **unknown: _Unknown[Never],
) -> ProcessContext | None:
    """Run `fn(index, *args)` in `nprocs` processes, started by `start_method`."""
@overload
def start_processes(
    fn: _Defaults[_A, _B, _C], args: _Args[_A, _B, _C], nprocs: int = 1, join: bool = True,
    daemon: bool = ..., start_method: str = ...,
) -> Any:
    """Run `fn(index, *args)` in `nprocs` processes, started by `start_method`."""
@overload
def start_processes(fn: Callable[..., object], args: list[Any], *a: Any, **k: Any) -> Any:
    """Run `fn(index, *args)` in `nprocs` processes, started by `start_method`."""
# fmt: on
