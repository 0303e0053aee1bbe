"""The standard pool's record of its calls, for a pool that runs the tasks in its own way."""

import contextlib
import multiprocessing.pool
import queue
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from multiprocessing.process import BaseProcess
from typing import NamedTuple

from typedmp._ipc.cpython.names import Private


class PoolTask(NamedTuple):
    """One function call for a worker: all of an `apply`, or one chunk of a `map`."""

    call: int
    place: int
    function: Callable[..., object]
    args: Iterable[object]
    kwargs: Mapping[str, object]


class PoolCalls:
    """What the standard pool's `map`, `imap` and `apply_async` write to."""

    def __init__(self, pool: multiprocessing.pool.Pool) -> None:
        vars(pool)["_state"] = "INIT"  # its `__del__` reads this, also if it never starts
        self._submitted = queue.SimpleQueue[Private]()
        self._results: dict[int, Private] = {}
        self._lock = threading.RLock()
        """Callbacks run one at a time, as in the standard pool."""

    def serve(self, pool: multiprocessing.pool.Pool, processes: list[BaseProcess]) -> None:
        """Take the place of the standard pool's constructor."""
        vars(pool).update(_taskqueue=self._submitted, _cache=self._results, _pool=processes)
        vars(pool).update(_processes=len(processes), _state="RUN")

    def close(self, pool: multiprocessing.pool.Pool) -> None:
        """Have the pool refuse new calls, and `tasks` end after those already made."""
        vars(pool)["_state"] = "CLOSE"
        self._submitted.put(None)

    @staticmethod
    def is_open(pool: multiprocessing.pool.Pool) -> bool:
        return vars(pool).get("_state") == "RUN"

    def tasks(self) -> Iterator[PoolTask]:
        """Each task in turn, waiting for more until the pool is closed."""
        for tasks, set_length in iter(self._submitted.get, None):
            count = 0
            for task in tasks:
                count += 1
                yield PoolTask(*task)
            if set_length is not None:
                with self._lock, contextlib.suppress(KeyError):  # it has failed as a whole
                    set_length(count)
            tasks = task = set_length = None  # an idle pool would keep their tensors

    def finish(self, task: PoolTask, outcome: tuple[bool, object]) -> None:
        """Record whether a task succeeded, with its result or error, and run any callback."""
        with self._lock:
            if (result := self._results.get(task.call)) is not None:
                try:
                    result._set(task.place, outcome)
                except BaseException as error:  # from a callback
                    self._fail(task.call, error)

    def fail_all(self, error: BaseException) -> None:
        """End `tasks`, and have each unfinished call raise `error`, without its callbacks."""
        self._submitted.put(None)
        for call in list(self._results):
            self._fail(call, error)

    def _fail(self, call: int, error: BaseException) -> None:
        result: Private = self._results.pop(call, None)
        if hasattr(result, "_items"):  # an imap
            with result._cond:
                result._items.append((False, error))
                result._length = result._index
                result._cond.notify_all()
        elif result is not None and not result.ready():
            result._success, result._value, result._pool = False, error, None
            result._event.set()
