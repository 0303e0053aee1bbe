"""The calls that have been made on a pool, and what their callers wait on.

The results are instances of the standard pool's classes, but use nothing of their insides.
"""

import multiprocessing
import multiprocessing.pool
import queue
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

# Any, throughout this file: the tasks' results, whose types `Pool` tracks.

if TYPE_CHECKING:
    _IMapIterator = multiprocessing.pool.IMapIterator[Any]
else:  # It is generic only to checkers.
    _IMapIterator = multiprocessing.pool.IMapIterator

Outcome: TypeAlias = tuple[bool, Any]
"""Whether a task succeeded, and its result or its error."""
Callback: TypeAlias = Callable[[Any], object] | None


class Task(NamedTuple):
    """One function call for a worker: all of an `apply`, or one chunk of a `map`."""

    function: Callable[..., object]
    args: Iterable[object]
    kwargs: Mapping[str, object]


class Call:
    """What the pool's threads see of a call."""

    finished = 0
    expected: int | None = None
    """How many tasks it has, once that is known."""

    def add(self, place: int, outcome: Outcome) -> None:
        raise NotImplementedError

    def complete(self) -> None:
        """Every task has its outcome."""
        raise NotImplementedError

    def abort(self, error: BaseException) -> None:
        raise NotImplementedError


class Result(Call, multiprocessing.pool.MapResult[Any]):
    """What `apply_async` and `map_async` return."""

    def __init__(self, is_map: bool, callback: Callback, error_callback: Callback) -> None:
        self._is_map, self._callbacks = is_map, (error_callback, callback)
        self._outcomes: dict[int, Outcome] = {}
        self._outcome: Outcome = False, None
        self._done = threading.Event()

    def add(self, place: int, outcome: Outcome) -> None:
        self._outcomes[place] = outcome

    def complete(self) -> None:
        """The first failure to arrive is that of the whole call."""
        outcomes, self._outcomes = self._outcomes, {}
        outcome = next((each for each in outcomes.values() if not each[0]), None)
        if outcome is None and self._is_map:
            outcome = True, [item for place in sorted(outcomes) for item in outcomes[place][1]]
        self._outcome = succeeded, value = outcome or outcomes[0]
        try:
            if callback := self._callbacks[succeeded]:
                callback(value)
        except BaseException as error:
            self._outcome = False, error
        self._done.set()

    def abort(self, error: BaseException) -> None:
        self._outcome = False, error
        self._done.set()

    def ready(self) -> bool:
        return self._done.is_set()

    def successful(self) -> bool:
        if not self.ready():
            raise ValueError(f"{self!r} not ready")
        return self._outcome[0]

    def wait(self, timeout: float | None = None) -> None:
        self._done.wait(timeout)

    def get(self, timeout: float | None = None) -> Any:
        if not self._done.wait(timeout):
            raise multiprocessing.TimeoutError
        succeeded, value = self._outcome
        if not succeeded:
            raise value
        return value


class Results(Call, _IMapIterator):
    """What `imap` and `imap_unordered` return."""

    def __init__(self, in_order: bool) -> None:
        self._in_order, self._next_place = in_order, 0
        self._early: dict[int, Outcome] = {}
        self._ready = deque[Outcome]()
        self._has_ended = False
        self._changed = threading.Condition()

    def add(self, place: int, outcome: Outcome) -> None:
        with self._changed:
            self._early[place if self._in_order else self._next_place] = outcome
            while not self._has_ended and (due := self._early.pop(self._next_place, None)):
                self._ready += [(True, item) for item in due[1]] if due[0] else [due]
                self._next_place += 1
            self._changed.notify_all()

    def complete(self) -> None:
        with self._changed:
            self._has_ended = True
            self._changed.notify_all()

    def abort(self, error: BaseException) -> None:
        with self._changed:
            self._ready.append((False, error))
            self.complete()

    def next(self, timeout: float | None = None) -> Any:
        with self._changed:
            if not self._changed.wait_for(lambda: self._ready or self._has_ended, timeout):
                raise multiprocessing.TimeoutError
            if not self._ready:
                raise StopIteration
            succeeded, value = self._ready.popleft()
        if not succeeded:
            raise value
        return value

    __next__ = next


class Calls:
    """A pool's unfinished calls, and their tasks in the order in which workers take them."""

    def __init__(self) -> None:
        self.is_open = True
        self._submitted = queue.SimpleQueue[tuple[Call, Iterable[Task]] | None]()
        self._owners: dict[Call, object] = {}
        """The pool of each unfinished call, which lives for as long as the call does."""
        self._lock = threading.RLock()
        """Callbacks run one at a time, as in the standard pool."""

    def submit(self, call: Call, tasks: Iterable[Task], pool: object) -> None:
        if not self.is_open:
            raise ValueError("Pool not running")
        self._owners[call] = pool
        if isinstance(tasks, list):
            call.expected = len(tasks)
        self._submitted.put((call, tasks))

    def close(self) -> None:
        """Refuse new calls, and have `tasks` end after those already made."""
        self.is_open = False
        self._submitted.put(None)

    def tasks(self) -> Iterator[tuple[Call, int, Task]]:
        """Each task with its call and its place there, waiting for more until the pool closes."""
        while submitted := self._submitted.get():
            yield from self._tasks_of(*submitted)
            del submitted  # an idle pool would keep its tensors

    def _tasks_of(self, call: Call, tasks: Iterable[Task]) -> Iterator[tuple[Call, int, Task]]:
        count = 0
        try:
            for task in tasks:
                yield call, count, task
                count += 1
        except Exception as error:  # from the iterable of an imap
            self.finish(call, count, (False, error))
            count += 1
        if not (count and call.expected):
            with self._lock:
                call.expected = count
                self._complete_if_due(call)

    def finish(self, call: Call, place: int, outcome: Outcome) -> None:
        """Record what came of a task, and run any callback."""
        with self._lock:
            call.add(place, outcome)
            call.finished += 1
            self._complete_if_due(call)

    def _complete_if_due(self, call: Call) -> None:
        if call.finished == call.expected and (pool := self._owners.pop(call, None)) is not None:
            call.complete()
            del pool  # only now, since dropping the pool ends it

    def fail_all(self, error: BaseException) -> None:
        """End `tasks`, and have each unfinished call raise `error`, without its callbacks."""
        self.close()
        for call in list(self._owners):
            if self._owners.pop(call, None) is not None:
                call.abort(error)
