"""Running one function in several processes."""

import operator
from collections.abc import Callable, Iterable
from typing import Concatenate, Literal, ParamSpec, TypeVar, TypeVarTuple, cast, overload

from typedmp.multiprocessing import _ranks
from typedmp.multiprocessing._ranks import Job, ProcessContext
from typedmp.multiprocessing._standard import StartMethod

P = ParamSpec("P")
T = TypeVar("T")
Ts = TypeVarTuple("Ts")


@overload
def spawn(
    fn: Callable[[int], object],
    args: tuple[()] = (),
    nprocs: int = 1,
    join: Literal[True] = True,
    daemon: bool = False,
    start_method: StartMethod = "spawn",
) -> None: ...
@overload
def spawn(
    fn: Callable[[int], object],
    args: tuple[()] = (),
    nprocs: int = 1,
    *,
    join: Literal[False],
    daemon: bool = False,
    start_method: StartMethod = "spawn",
) -> ProcessContext: ...
@overload
def spawn(
    fn: Callable[[int, *Ts], object],
    args: tuple[*Ts],
    nprocs: int = 1,
    join: Literal[True] = True,
    daemon: bool = False,
    start_method: StartMethod = "spawn",
) -> None: ...
@overload
def spawn(
    fn: Callable[[int, *Ts], object],
    args: tuple[*Ts],
    nprocs: int = 1,
    *,
    join: Literal[False],
    daemon: bool = False,
    start_method: StartMethod = "spawn",
) -> ProcessContext: ...
@overload
def spawn(
    fn: Callable[[int], object],
    args: tuple[()] = (),
    nprocs: int = 1,
    join: bool = True,
    daemon: bool = False,
    start_method: StartMethod = "spawn",
) -> ProcessContext | None: ...
@overload
def spawn(
    fn: Callable[[int, *Ts], object],
    args: tuple[*Ts],
    nprocs: int = 1,
    join: bool = True,
    daemon: bool = False,
    start_method: StartMethod = "spawn",
) -> ProcessContext | None: ...
def spawn(
    fn: Callable[..., object],
    args: Iterable[object] = (),
    nprocs: int = 1,
    join: bool = True,
    daemon: bool = False,
    start_method: StartMethod = "spawn",
) -> ProcessContext | None:
    """Call `fn(rank, *args)` in each of `nprocs` processes, which share the tensors in `args`.

    If one fails, the others are ended and its own exception is raised here. With `join=False`,
    returns at once with a context to join. The processes end if this one dies.
    """
    _check(fn, nprocs)
    if not isinstance(args, tuple | list):
        raise TypeError(f"args must be a tuple, as in args=(value,), not {type(args).__name__}")
    job = Job(fn, tuple(args), {}, returns=False)
    group = _ranks.start(job, nprocs, daemon=daemon, start_method=start_method)
    if not join:
        return group
    _ranks.finish(group)
    return None


def launch(
    fn: Callable[Concatenate[int, P], T], nprocs: int, *, start_method: StartMethod = "spawn"
) -> Callable[P, list[T]]:
    """A function that calls `fn(rank, ...)` in `nprocs` processes and returns each one's result.

    Failures are handled as in `spawn`. A device tensor in a result is copied through host memory,
    because the process that owned it has exited.
    """
    _check(fn, nprocs)

    def run(*args: P.args, **kwargs: P.kwargs) -> list[T]:
        job = Job(fn, args, kwargs, returns=True)
        group = _ranks.start(job, nprocs, daemon=False, start_method=start_method)
        _ranks.finish(group)
        return cast(list[T], _ranks.results(group))  # they are what `fn` returned

    return run


def _check(fn: object, nprocs: int) -> None:
    if not callable(fn):
        raise TypeError(f"fn must be a function that takes the rank, not {type(fn).__name__}")
    if operator.index(nprocs) < 1:
        raise ValueError(f"nprocs must be at least 1, not {nprocs}")
