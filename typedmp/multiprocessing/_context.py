"""Contexts: one start method, with this package's queues, pipes, processes and pools."""

import functools
import multiprocessing
from collections.abc import Callable, Iterable
from multiprocessing.context import BaseContext
from typing import Any, Literal, TypeAlias

from typedmp.multiprocessing import _connection, _pool, _process, _queues
from typedmp.multiprocessing._connection import Connection
from typedmp.multiprocessing._queues import T

StartMethod: TypeAlias = Literal["spawn", "fork", "forkserver"]
"""How a process is started."""


class Context(BaseContext):
    """A standard context for one start method. Get one from `get_context`.

    A queue takes its item type from an annotation: `results: Queue[int] = context.Queue()`.
    """

    def __init__(self, method: StartMethod) -> None:
        self._name: StartMethod = method
        self.Process: type[_process.Process] = _process.PROCESSES[method]

    # The ignores: these queues have the standard ones' methods, but are not their subclasses.
    def Queue(self, maxsize: int = 0) -> _queues.Queue[T]:  # type: ignore[override]  # pyright: ignore[reportIncompatibleMethodOverride]
        """A queue for this context's processes."""
        return _queues.Queue(maxsize, ctx=self)

    def JoinableQueue(self, maxsize: int = 0) -> _queues.JoinableQueue[T]:  # type: ignore[override]  # pyright: ignore[reportIncompatibleMethodOverride]
        """A joinable queue for this context's processes."""
        return _queues.JoinableQueue(maxsize, ctx=self)

    def SimpleQueue(self) -> _queues.SimpleQueue[T]:  # type: ignore[override]  # pyright: ignore[reportIncompatibleMethodOverride]
        """A simple queue for this context's processes."""
        return _queues.SimpleQueue(ctx=self)

    def Pipe(self, duplex: bool = True) -> tuple[Connection, Connection]:
        """Two connected ends of any item type. `Pipe[T]` serves every start method too."""
        return _connection.Pipe[Any, Any](duplex)  # Any: as unchecked as the standard method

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
