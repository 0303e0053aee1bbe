from collections.abc import Callable
from logging import Logger
from multiprocessing.process import BaseProcess
from typing import Any, Final, Literal, TypeVar, TypeVarTuple, overload

from typing_extensions import deprecated

__all__ = [
    "ProcessContext",
    "ProcessException",
    "ProcessExitedException",
    "ProcessRaisedException",
    "SpawnContext",
    "spawn",
    "start_processes",
]

_Ts = TypeVarTuple("_Ts")
_A = TypeVar("_A")
_B = TypeVar("_B")
_C = TypeVar("_C")
_D = TypeVar("_D")
_E = TypeVar("_E")
_F = TypeVar("_F")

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

def _wrap(
    fn: Callable[[int, *_Ts], object], i: int, args: tuple[*_Ts], error_file: str
) -> None: ...

# The first six overloads check `args` against `fn`, and tell the result from `join`. The next six
# serve ty and pyrefly, which fit `*_Ts` to only one way of calling a function that has defaults.
# The last takes a list, which has no type for each position.
# fmt: off
@overload
def spawn(
    fn: Callable[[int], object], args: tuple[()] = (),
    nprocs: int = 1, join: Literal[True] = True, daemon: bool = False, start_method: str = "spawn",
) -> None:
    """Run `fn(index, *args)` in `nprocs` new interpreters, whatever `start_method` says."""
@overload
def spawn(
    fn: Callable[[int], object], args: tuple[()] = (),
    nprocs: int = 1, *, join: Literal[False], daemon: bool = False, start_method: str = "spawn",
) -> ProcessContext: ...
@overload
def spawn(
    fn: Callable[[int], object], args: tuple[()] = (),
    nprocs: int = 1, join: bool = True, daemon: bool = False, start_method: str = "spawn",
) -> ProcessContext | None: ...
@overload
def spawn(
    fn: Callable[[int, *_Ts], object], args: tuple[*_Ts],
    nprocs: int = 1, join: Literal[True] = True, daemon: bool = False, start_method: str = "spawn",
) -> None:
    """Run `fn(index, *args)` in `nprocs` new interpreters, whatever `start_method` says."""
@overload
def spawn(
    fn: Callable[[int, *_Ts], object], args: tuple[*_Ts],
    nprocs: int = 1, *, join: Literal[False], daemon: bool = False, start_method: str = "spawn",
) -> ProcessContext: ...
@overload
def spawn(
    fn: Callable[[int, *_Ts], object], args: tuple[*_Ts],
    nprocs: int = 1, join: bool = True, daemon: bool = False, start_method: str = "spawn",
) -> ProcessContext | None: ...
@overload
def spawn(
    fn: Callable[[int, _A], object], args: tuple[_A],
    nprocs: int = 1, join: bool = True, daemon: bool = False, start_method: str = "spawn",
) -> Any: ...
@overload
def spawn(
    fn: Callable[[int, _A, _B], object], args: tuple[_A, _B],
    nprocs: int = 1, join: bool = True, daemon: bool = False, start_method: str = "spawn",
) -> Any: ...
@overload
def spawn(
    fn: Callable[[int, _A, _B, _C], object], args: tuple[_A, _B, _C],
    nprocs: int = 1, join: bool = True, daemon: bool = False, start_method: str = "spawn",
) -> Any: ...
@overload
def spawn(
    fn: Callable[[int, _A, _B, _C, _D], object], args: tuple[_A, _B, _C, _D],
    nprocs: int = 1, join: bool = True, daemon: bool = False, start_method: str = "spawn",
) -> Any: ...
@overload
def spawn(
    fn: Callable[[int, _A, _B, _C, _D, _E], object], args: tuple[_A, _B, _C, _D, _E],
    nprocs: int = 1, join: bool = True, daemon: bool = False, start_method: str = "spawn",
) -> Any: ...
@overload
def spawn(
    fn: Callable[[int, _A, _B, _C, _D, _E, _F], object], args: tuple[_A, _B, _C, _D, _E, _F],
    nprocs: int = 1, join: bool = True, daemon: bool = False, start_method: str = "spawn",
) -> Any: ...
@overload
def spawn(
    fn: Callable[..., object], args: list[Any],
    nprocs: int = 1, join: bool = True, daemon: bool = False, start_method: str = "spawn",
) -> Any: ...

@overload
def start_processes(
    fn: Callable[[int], object], args: tuple[()] = (),
    nprocs: int = 1, join: Literal[True] = True, daemon: bool = False, start_method: str = "spawn",
) -> None:
    """Run `fn(index, *args)` in `nprocs` processes, started by `start_method`."""
@overload
def start_processes(
    fn: Callable[[int], object], args: tuple[()] = (),
    nprocs: int = 1, *, join: Literal[False], daemon: bool = False, start_method: str = "spawn",
) -> ProcessContext: ...
@overload
def start_processes(
    fn: Callable[[int], object], args: tuple[()] = (),
    nprocs: int = 1, join: bool = True, daemon: bool = False, start_method: str = "spawn",
) -> ProcessContext | None: ...
@overload
def start_processes(
    fn: Callable[[int, *_Ts], object], args: tuple[*_Ts],
    nprocs: int = 1, join: Literal[True] = True, daemon: bool = False, start_method: str = "spawn",
) -> None:
    """Run `fn(index, *args)` in `nprocs` processes, started by `start_method`."""
@overload
def start_processes(
    fn: Callable[[int, *_Ts], object], args: tuple[*_Ts],
    nprocs: int = 1, *, join: Literal[False], daemon: bool = False, start_method: str = "spawn",
) -> ProcessContext: ...
@overload
def start_processes(
    fn: Callable[[int, *_Ts], object], args: tuple[*_Ts],
    nprocs: int = 1, join: bool = True, daemon: bool = False, start_method: str = "spawn",
) -> ProcessContext | None: ...
@overload
def start_processes(
    fn: Callable[[int, _A], object], args: tuple[_A],
    nprocs: int = 1, join: bool = True, daemon: bool = False, start_method: str = "spawn",
) -> Any: ...
@overload
def start_processes(
    fn: Callable[[int, _A, _B], object], args: tuple[_A, _B],
    nprocs: int = 1, join: bool = True, daemon: bool = False, start_method: str = "spawn",
) -> Any: ...
@overload
def start_processes(
    fn: Callable[[int, _A, _B, _C], object], args: tuple[_A, _B, _C],
    nprocs: int = 1, join: bool = True, daemon: bool = False, start_method: str = "spawn",
) -> Any: ...
@overload
def start_processes(
    fn: Callable[[int, _A, _B, _C, _D], object], args: tuple[_A, _B, _C, _D],
    nprocs: int = 1, join: bool = True, daemon: bool = False, start_method: str = "spawn",
) -> Any: ...
@overload
def start_processes(
    fn: Callable[[int, _A, _B, _C, _D, _E], object], args: tuple[_A, _B, _C, _D, _E],
    nprocs: int = 1, join: bool = True, daemon: bool = False, start_method: str = "spawn",
) -> Any: ...
@overload
def start_processes(
    fn: Callable[[int, _A, _B, _C, _D, _E, _F], object], args: tuple[_A, _B, _C, _D, _E, _F],
    nprocs: int = 1, join: bool = True, daemon: bool = False, start_method: str = "spawn",
) -> Any: ...
@overload
def start_processes(
    fn: Callable[..., object], args: list[Any],
    nprocs: int = 1, join: bool = True, daemon: bool = False, start_method: str = "spawn",
) -> Any: ...
# fmt: on
