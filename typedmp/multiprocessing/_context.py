"""Contexts: one start method, with this package's queues, pipes, processes and pools."""

import functools
import multiprocessing
from collections.abc import Callable, Iterable
from multiprocessing.context import BaseContext
from typing import TYPE_CHECKING, Literal, Self, TypeAlias

from typedmp.multiprocessing import _connection, _pool, _process, _queues
from typedmp.multiprocessing._connection import A, B
from typedmp.multiprocessing._queues import T

StartMethod: TypeAlias = Literal["spawn", "fork", "forkserver"]
"""How a process is started."""


class _Bound(functools.partial[object]):
    """A queue class with its context filled in, which still takes a type argument."""

    def __getitem__(self, item_type: object) -> Self:
        return self


class Context(BaseContext):
    """A standard context for one start method. Get one from `get_context`."""

    if TYPE_CHECKING:
        # The ignores: the standard context has methods here, which take no type argument.
        class Queue(_queues.Queue[T]):  # type: ignore[override]  # pyright: ignore[reportIncompatibleMethodOverride]
            """A `Queue` for this context's processes."""

        class SimpleQueue(_queues.SimpleQueue[T]):  # type: ignore[override]  # pyright: ignore[reportIncompatibleMethodOverride]
            """A `SimpleQueue` for this context's processes."""

        class JoinableQueue(_queues.JoinableQueue[T]):  # type: ignore[override]  # pyright: ignore[reportIncompatibleMethodOverride]
            """A `JoinableQueue` for this context's processes."""

        class Pipe(_connection.Pipe[A, B]):  # type: ignore[override]  # pyright: ignore[reportIncompatibleMethodOverride]
            """A `Pipe` for this context's processes."""

    def __init__(self, method: StartMethod) -> None:
        self._name: StartMethod = method
        self.Process: type[_process.Process] = _process.PROCESSES[method]
        vars(self).update(
            Queue=_Bound(_queues.Queue, ctx=self),
            SimpleQueue=_Bound(_queues.SimpleQueue, ctx=self),
            JoinableQueue=_Bound(_queues.JoinableQueue, ctx=self),
            Pipe=_connection.Pipe,
        )

    def Pool(
        self,
        processes: int | None = None,
        initializer: Callable[..., object] | None = None,
        initargs: Iterable[object] = (),
        maxtasksperchild: int | None = None,
    ) -> _pool.Pool:
        """A pool whose workers start by this context's method."""
        return _pool.Pool(processes, initializer, initargs, maxtasksperchild, self)

    def __reduce__(self) -> tuple[Callable[[StartMethod], "Context"], tuple[StartMethod]]:
        return get_context, (self._name,)


def get_context(method: StartMethod | None = None) -> Context:
    """The context for a start method, or for the program's default one."""
    return _context(multiprocessing.get_context(method).get_start_method())


_context: Callable[[str], Context] = functools.cache(Context)
