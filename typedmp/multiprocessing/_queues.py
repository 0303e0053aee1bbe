"""Queues that share the tensors put on them."""

import multiprocessing
import multiprocessing.context
import os
import time
from multiprocessing.context import BaseContext
from multiprocessing.synchronize import Lock
from queue import Empty, Full
from typing import Any, Generic

from typing_extensions import TypeVar

from typedmp._ipc import cpython
from typedmp.multiprocessing._connection import Connection, Pipe, pack, read, write
from typedmp.multiprocessing._queue_writer import QueueWriter
from typedmp.multiprocessing._wire import Incoming

# Any: without a type argument, a queue is as unchecked as the standard library's.
T = TypeVar("T", default=Any)


class _Ends(Generic[T]):
    """A one-way pipe, with a lock for its readers and one for its writers."""

    # The standard library's Pool and executors use these four attributes by name.
    def __init__(self, ctx: BaseContext) -> None:
        self._reader: Connection[T, T]
        self._writer: Connection[T, T]
        self._reader, self._writer = Pipe[T, T](duplex=False)
        self._rlock: Lock = ctx.Lock()
        self._wlock: Lock = ctx.Lock()
        self._for_forks = ctx.get_start_method() == "fork"

    def empty(self) -> bool:
        """Whether there is nothing to get at this moment."""
        return not self._reader.poll()

    def __getstate__(self) -> dict[str, object]:
        multiprocessing.context.assert_spawning(self)
        if self._for_forks:  # some releases of Python would let the other process crash
            raise RuntimeError(
                "this queue was made for forked processes, and the process being started is not "
                f'one: make it with get_context("spawn").{type(self).__name__}()'
            )
        local = ("_queue_writers", "__orig_class__")  # the item type may not be picklable
        return {name: value for name, value in vars(self).items() if name not in local}

    def _receive(self, timeout: float | None) -> Incoming:
        deadline = None if timeout is None else time.monotonic() + timeout

        def left() -> float | None:
            return None if deadline is None else max(deadline - time.monotonic(), 0)

        # Wait without the lock, so that a reader killed while idle does not take it along.
        while self._reader.poll(left()) and self._rlock.acquire(True, left()):
            try:
                if self._reader.poll():
                    return read(self._reader)
            finally:
                self._rlock.release()
        raise Empty


class SimpleQueue(_Ends[T]):
    """A pipe with locks: `put` writes at once, and blocks while the pipe is full.

    Args:
        ctx: The context of the processes that will use it. By default, the program's.

    Example:
        >>> import typedmp.multiprocessing as mp
        >>> numbers = mp.SimpleQueue[int]()
        >>> numbers.put(1)
        >>> numbers.get()
        1
    """

    def __init__(self, *, ctx: BaseContext | None = None) -> None:
        super().__init__(ctx or multiprocessing.get_context())

    def put(self, obj: T) -> None:
        """Send `obj`, sharing its tensors."""
        message = pack(self._writer, obj)
        with self._wlock:
            write(self._writer, message)

    def get(self) -> T:
        """Wait for the next item."""
        item: T = self._receive(None).load()
        return item

    def close(self) -> None:
        """Close the queue in this process."""
        self._reader.close()
        self._writer.close()


class Queue(_Ends[T]):
    """A queue of `T` between processes, of at most `maxsize` items if that is positive.

    `put` pickles in the caller, so an item that cannot be sent raises there, and later changes to
    an item's containers are not seen. Changes to its tensors' elements are: they are shared.

    Args:
        maxsize: The most items that may wait in it, or 0 for no limit.
        ctx: The context of the processes that will use it. By default, the program's.

    Example:
        >>> import torch
        >>> import typedmp.multiprocessing as mp
        >>> tensors = mp.Queue[torch.Tensor]()
        >>> tensors.put(torch.ones(2))
        >>> tensors.get()
        tensor([1., 1.])
    """

    def __init__(self, maxsize: int = 0, *, ctx: BaseContext | None = None) -> None:
        ctx = ctx or multiprocessing.get_context()
        super().__init__(ctx)
        self._maxsize: int = maxsize if maxsize > 0 else cpython.largest_semaphore_value()
        self._places = ctx.BoundedSemaphore(self._maxsize)

    def put(self, obj: T, block: bool = True, timeout: float | None = None) -> None:
        """Send `obj`, sharing its tensors. Raises `queue.Full` if no place comes free in time."""
        self._check_open()
        if not self._places.acquire(block, timeout):
            raise Full
        try:
            message = pack(self._writer, obj)
        except BaseException:
            self._places.release()
            raise
        self._count_item()
        self._queue_writer().write_soon(message)

    def get(self, block: bool = True, timeout: float | None = None) -> T:
        """The next item. Raises `queue.Empty` if none comes in time."""
        self._check_open()
        message = self._receive(timeout if block else 0)
        self._places.release()
        item: T = message.load()
        return item

    def put_nowait(self, obj: T) -> None:
        """`put` without waiting for a place."""
        self.put(obj, False)

    def get_nowait(self) -> T:
        """`get` without waiting for an item."""
        return self.get(False)

    def qsize(self) -> int:
        """About how many items are waiting. Raises NotImplementedError on macOS."""
        return self._maxsize - self._places.get_value()

    def full(self) -> bool:
        """Whether `put` would have to wait at this moment."""
        return cpython.is_zero(self._places)

    def close(self) -> None:
        """Close the queue in this process. Items already put are still delivered."""
        self._reader.close()
        self._queue_writer().close()

    def join_thread(self) -> None:
        """After `close`, wait until every item put by this process has been written."""
        if not self._reader.closed:
            raise ValueError("close the queue before calling join_thread()")
        self._queue_writer().flush()

    def cancel_join_thread(self) -> None:
        """Let this process exit without waiting to write its items, which may then be lost."""
        self._queue_writer().flush_at_exit = False

    def _count_item(self) -> None:
        pass

    def _check_open(self) -> None:
        if self._reader.closed:
            raise ValueError(f"Queue {self!r} is closed")

    def _queue_writer(self) -> QueueWriter:
        # One for each process. setdefault, because two threads may ask at once.
        writers: dict[int, QueueWriter] = vars(self).setdefault("_queue_writers", {})
        pid = os.getpid()
        return writers.get(pid) or writers.setdefault(pid, QueueWriter(self._writer, self._wlock))


class JoinableQueue(Queue[T]):
    """A `Queue` whose `join` waits until every item has been got and marked as done.

    Args:
        maxsize: The most items that may wait in it, or 0 for no limit.
        ctx: The context of the processes that will use it. By default, the program's.

    Example:
        >>> import typedmp.multiprocessing as mp
        >>> jobs = mp.JoinableQueue[int]()
        >>> jobs.put(1)
        >>> jobs.get()
        1
        >>> jobs.task_done()
        >>> jobs.join()
    """

    def __init__(self, maxsize: int = 0, *, ctx: BaseContext | None = None) -> None:
        ctx = ctx or multiprocessing.get_context()
        super().__init__(maxsize, ctx=ctx)
        self._unfinished = ctx.Semaphore(0)
        self._finished = ctx.Condition()

    def task_done(self) -> None:
        """Mark one item that was got as done."""
        with self._finished:
            if not self._unfinished.acquire(False):
                raise ValueError("task_done() called too many times")
            if self._is_finished():
                self._finished.notify_all()

    def join(self) -> None:
        """Wait until `task_done` has been called for every item."""
        with self._finished:
            if not self._is_finished():
                self._finished.wait()

    def _count_item(self) -> None:
        with self._finished:
            self._unfinished.release()

    def _is_finished(self) -> bool:
        return cpython.is_zero(self._unfinished)
