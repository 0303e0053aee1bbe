"""The event loop on which an `async def __getitem__` runs."""

import contextlib
import os
import threading
from collections.abc import Awaitable, Coroutine
from concurrent.futures import Future
from typing import TYPE_CHECKING, TypeVar

from typedmp._ipc import GRACE_SECONDS, Finalizer

if TYPE_CHECKING:
    import asyncio

T = TypeVar("T")


class EventLoop:
    """A loop on a thread of its own, started at its first use in each process.

    It lasts from one epoch to the next, since a dataset's HTTP session is tied to its loop.
    """

    def __init__(self) -> None:
        self._running: dict[int, tuple[asyncio.AbstractEventLoop, Finalizer]] = {}
        self._locks: dict[int, threading.Lock] = {}
        """Both by process id: a forked copy has no thread, and its lock may be held for good."""

    def __reduce__(self) -> tuple[object, ...]:
        return EventLoop, ()

    def run(self, awaitable: Awaitable[T]) -> T:
        """Wait for the result. It sees this thread's context, and so this thread's `rng()`."""
        future = self._submit(_awaited(awaitable))
        try:
            return future.result()
        finally:
            future.cancel()  # if it is the wait that has been interrupted

    def _submit(self, coroutine: Coroutine[object, object, T]) -> Future[T]:
        import asyncio  # slow to import, and only an async dataset needs it

        pid = os.getpid()
        with self._locks.setdefault(pid, threading.Lock()):
            if pid not in self._running:
                loop = asyncio.new_event_loop()
                thread = threading.Thread(target=_run, args=(loop,), name="typedmp-async")
                thread.daemon = True
                thread.start()
                self._running[pid] = loop, Finalizer(self, _stop, loop, thread)
            return asyncio.run_coroutine_threadsafe(coroutine, self._running[pid][0])

    def close(self) -> None:
        if (running := self._running.pop(os.getpid(), None)) is not None:
            running[1]()


async def _awaited(awaitable: Awaitable[T]) -> T:
    return await awaitable


def _run(loop: "asyncio.AbstractEventLoop") -> None:
    import asyncio

    with asyncio.Runner(loop_factory=lambda: loop):  # which cancels what is left, and closes it
        while True:
            # asyncio lets these out of the loop. The task has them too, and tells who waits for it.
            with contextlib.suppress(SystemExit, KeyboardInterrupt):
                return loop.run_forever()


def _stop(loop: "asyncio.AbstractEventLoop", thread: threading.Thread) -> None:
    loop.call_soon_threadsafe(loop.stop)
    if thread is not threading.current_thread():
        thread.join(GRACE_SECONDS)
