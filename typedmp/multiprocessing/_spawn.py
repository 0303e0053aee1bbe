"""Running one function in several processes."""

import operator
from collections.abc import Callable, Iterable
from typing import Concatenate, ParamSpec, TypeVar, cast

from typedmp.multiprocessing import _ranks
from typedmp.multiprocessing._ranks import Job, ProcessContext

P = ParamSpec("P")
T = TypeVar("T")


# _spawn.pyi has the overloads that check `args` against `fn`.
def spawn(
    fn: Callable[..., object],
    args: Iterable[object] = (),
    nprocs: int = 1,
    join: bool = True,
    daemon: bool = False,
    start_method: str = "spawn",
) -> ProcessContext | None:
    """Call `fn(rank, *args)` in each of `nprocs` processes, which share the tensors in `args`.

    If one fails, the others are ended and its own exception is raised here. With `join=False`,
    returns at once with a context to join. The processes end if this one dies.

    Args:
        fn: The function. Its first argument is the rank, from 0 to `nprocs - 1`.
        args: Its further arguments.
        nprocs: How many processes.
        join: Whether to wait for them.
        daemon: Whether they are daemonic, and so cannot start processes of their own.
        start_method: How the processes start: `"spawn"`, `"fork"` or `"forkserver"`.

    Raises:
        ProcessExitedException: If a process exits or is killed. One that raises has its own
            exception raised here.
        TypeError: If `fn` is not callable.
        ValueError: If `nprocs` is below 1.

    Example:
        >>> import torch
        >>> import typedmp.multiprocessing as mp
        >>> def mark(rank, marks):
        ...     marks[rank] = rank + 1
        >>> marks = torch.zeros(2).share_memory_()
        >>> mp.spawn(mark, (marks,), nprocs=2, start_method="fork")
        >>> marks
        tensor([1., 2.])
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
    fn: Callable[Concatenate[int, P], T], nprocs: int, *, start_method: str = "spawn"
) -> Callable[P, list[T]]:
    """A function that calls `fn(rank, ...)` in `nprocs` processes and returns each one's result.

    Failures are handled as in `spawn`. A device tensor in a result is copied through host memory,
    because the process that owned it has exited.

    Args:
        fn: The function. Its first argument is the rank, from 0 to `nprocs - 1`.
        nprocs: How many processes.
        start_method: How the processes start: `"spawn"`, `"fork"` or `"forkserver"`.

    Raises:
        ProcessExitedException: If a process exits or is killed. One that raises has its own
            exception raised here.
        TypeError: If `fn` is not callable.
        ValueError: If `nprocs` is below 1.

    Example:
        >>> import typedmp.multiprocessing as mp
        >>> mp.launch(pow, 3, start_method="fork")(2)
        [0, 1, 4]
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
