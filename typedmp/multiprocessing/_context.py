"""Contexts: one start method, with this package's queues, pipes, processes and pools."""

import functools
import multiprocessing
from collections.abc import Callable, Iterable
from multiprocessing.context import BaseContext
from typing import Any

from typedmp.multiprocessing import _connection, _pool, _process
from typedmp.multiprocessing._connection import Connection
from typedmp.multiprocessing._makers import JoinableQueueMaker, QueueMaker, SimpleQueueMaker
from typedmp.multiprocessing._standard import StartMethod


class Context(BaseContext):
    """A standard context for one start method. Get one from `get_context`.

    A queue takes its item type as in `context.Queue[int]()`, or from an annotation.

    Args:
        method: The start method.

    Example:
        >>> import typedmp.multiprocessing as mp
        >>> context = mp.get_context("spawn")
        >>> context.Queue[int]().empty()
        True
    """

    def __init__(self, method: StartMethod) -> None:
        self._name: StartMethod = method
        self.Process: type[_process.Process] = _process.PROCESSES[method]

    # The ignores: these queues have the standard ones' methods, but are not their subclasses.
    # Any: without a type argument, a queue is as unchecked as the standard library's.
    @property
    def Queue(self) -> QueueMaker[Any]:  # type: ignore[override]  # pyright: ignore[reportIncompatibleMethodOverride]
        """`Queue[T](maxsize=0)` makes a queue for this context's processes."""
        return QueueMaker(self)

    @property
    def JoinableQueue(self) -> JoinableQueueMaker[Any]:  # type: ignore[override]  # pyright: ignore[reportIncompatibleMethodOverride]
        """`JoinableQueue[T](maxsize=0)` makes a joinable queue for this context's processes."""
        return JoinableQueueMaker(self)

    @property
    def SimpleQueue(self) -> SimpleQueueMaker[Any]:  # type: ignore[override]  # pyright: ignore[reportIncompatibleMethodOverride]
        """`SimpleQueue[T]()` makes a simple queue for this context's processes."""
        return SimpleQueueMaker(self)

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


def get_context(method: str | None = None) -> Context:
    """The context for a start method, or for the program's default one.

    Args:
        method: `"spawn"`, `"fork"` or `"forkserver"`.

    Raises:
        ValueError: If this platform has no such method.

    Example:
        >>> import typedmp.multiprocessing as mp
        >>> mp.get_context("spawn").get_start_method()
        'spawn'
    """
    return _context(multiprocessing.get_context(method).get_start_method())


_context: Callable[[str], Context] = functools.cache(Context)
