"""Random generators that are the same in every shard, for work that every shard repeats.

Workers are seeded apart. If each ran a random filter and then kept every nth survivor, some items
would come twice and others never.
"""

import contextlib
import os
import threading
import time
from collections.abc import Generator, Iterator
from typing import TypeVar

from typedmp._random import PrivateGenerators, SampleRng, borrowed_globals, current_rng, reseed
from typedmp._torch.pipes import in_worker_process

T = TypeVar("T")

_locks: dict[int, threading.RLock] = {}
"""One for each process id, since a forked child could inherit a lock that is held."""


class _Thread(threading.local):
    has_globals = False


_thread = _Thread()


def may_use_globals() -> bool:
    """False on a thread of the training process, whose loop is drawing from them meanwhile."""
    return threading.current_thread() is threading.main_thread() or in_worker_process()


def keeps_other_threads_waiting() -> bool:
    """Whether this thread has the globals swapped, and another that wants them would wait."""
    return _thread.has_globals and in_worker_process()


@contextlib.contextmanager
def _globals_held() -> Generator[None]:
    with _locks.setdefault(os.getpid(), threading.RLock()):
        before, _thread.has_globals = _thread.has_globals, True
        try:
            yield
        finally:
            _thread.has_globals = before


@contextlib.contextmanager
def keyed_globals(seed: int) -> Generator[None]:
    """The draws that a new `SharedDraws(seed)` gives in its first read."""
    with _globals_held(), borrowed_globals():
        reseed(seed)
        current_rng.set(SampleRng((seed,), []))
        yield


class SharedDraws:
    """States for `random`, `numpy.random`, `torch` and `rng()`, swapped in for each read."""

    CHUNK = 256
    """A swap costs as much as a hundred cheap items, so up to this many are read in one."""
    _SECONDS = 0.002

    def __init__(self, seed: int) -> None:
        self._globals = PrivateGenerators(seed)
        self._rng = SampleRng((seed,), [])

    @property
    def used(self) -> bool:
        """Whether anything has drawn from them yet."""
        return self._globals.used or bool(self._rng.made)

    def chunks(self, items: Iterator[T]) -> Generator[list[T], None, None]:
        """`items` in short runs. An error is raised after the items that came before it."""
        while True:
            chunk: list[T] = []
            try:
                with self.swapped_in():
                    deadline = time.perf_counter() + self._SECONDS
                    for item in items:
                        chunk.append(item)
                        if len(chunk) == self.CHUNK or time.perf_counter() > deadline:
                            break
            except Exception:
                yield chunk
                raise
            if not chunk:
                return
            yield chunk

    @contextlib.contextmanager
    def swapped_in(self) -> Generator[None]:
        with contextlib.ExitStack() as stack:
            if may_use_globals():
                stack.enter_context(_globals_held())
                stack.enter_context(self._globals.use())
            stack.callback(current_rng.reset, current_rng.set(self._rng))
            yield
