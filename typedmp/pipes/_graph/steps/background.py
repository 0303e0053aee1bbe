"""Steps that run on threads."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

from typedmp.pipes._graph.core import (
    Has,
    Items,
    Mark,
    Node,
    Place,
    State,
    StepCursor,
    TrackedInput,
    guarded,
)
from typedmp.pipes._graph.core.kept_draws import PooledCalls
from typedmp.pipes._graph.core.shared_draws import keeps_other_threads_waiting
from typedmp.pipes._graph.steps.elementwise import Same

_GRACE = 1.0
"""Seconds that closing waits for a thread. One that is stuck in a call ends when that returns."""


def _join(threads: Iterable[threading.Thread]) -> None:
    deadline = time.monotonic() + _GRACE
    for thread in threads:
        if thread is not threading.current_thread():
            thread.join(max(deadline - time.monotonic(), 0))


class Prefetch(Same):
    """Reads its input on a thread."""

    reads_ahead = rereads = True

    def __init__(self, source: Node, size: int) -> None:
        super().__init__(f"prefetch({size})", source)
        self._size = size

    def run(self, at: StepCursor, saved: State) -> Items:
        tracked = TrackedInput.open(at, saved)
        # Threads share the global generators, so draws that must repeat stay on this one.
        must_repeat = at.scope.context.reseed or at.scope.repeated or keeps_other_threads_waiting()
        if Has.CALLBACK in self.has and must_repeat:
            at.snapshot = tracked.save
            yield from tracked.items
            return
        place = Place(saved)
        at.snapshot = place.save
        at.hand_over(tracked.source)
        at.background = ahead = _ReadAhead(tracked, self._size)
        try:
            while entry := ahead.take():
                item, place.mark = entry
                place.position += 1
                yield item
        finally:
            ahead.close()


class _ReadAhead:
    """The thread of a `Prefetch`, and the items that it has ready."""

    def __init__(self, tracked: TrackedInput, size: int) -> None:
        self._trail = tracked
        self._size = size
        self._ready: deque[tuple[Any, Mark]] = deque()
        self._changed = threading.Condition()
        self._paused = self._reading = self._awaited = self._ended = self._closed = False
        self._error: BaseException | None = None
        self._thread = threading.Thread(target=self._work, name="typedmp-prefetch", daemon=True)
        self._thread.start()

    def take(self) -> tuple[Any, Mark] | None:
        with self._changed:
            while not self._ready and not self._ended:
                self._awaited = True
                self._changed.notify_all()
                self._changed.wait()
            self._awaited = False
            if self._ready:
                self._changed.notify_all()
                return self._ready.popleft()
        if self._error is None:
            return None
        try:
            raise self._error
        finally:
            self._error = None

    def pause(self) -> None:
        with self._changed:
            self._paused = True
            self._changed.wait_for(lambda: not self._reading)
        self._trail.source.pause()

    def resume(self) -> None:
        self._trail.source.resume()
        with self._changed:
            self._paused = False
            self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._ready.clear()
            self._changed.notify_all()
        _join([self._thread])

    def _has_work(self) -> bool:
        # While paused it still serves a waiting thread, which could otherwise never pause.
        if self._paused:
            return self._closed or (self._awaited and not self._ready)
        return self._closed or len(self._ready) < self._size

    def _work(self) -> None:
        try:
            try:
                while self._read_one():
                    pass
            finally:
                self._trail.source.close()
        except BaseException as error:
            self._error = error
        with self._changed:
            self._ended, self._reading = True, False
            self._changed.notify_all()

    def _read_one(self) -> bool:
        with self._changed:
            self._changed.wait_for(self._has_work)
            if self._closed:
                return False
            self._reading = True
        for item in self._trail.items:
            with self._changed:
                self._ready.append((item, self._trail.mark))
                self._reading = False
                self._changed.notify_all()
            return True
        return False


class ThreadMap(Same):
    """Calls a function on a pool of threads, and gives the results in order."""

    reads_ahead = rereads = True

    def __init__(
        self, label: str, source: Node, fn: Callable[[Any], object], tasks: int, workers: int | None
    ) -> None:
        super().__init__(label, source, has=Has.USER_CODE)
        self._fn = fn
        self._tasks = tasks
        self._workers = workers

    def run(self, at: StepCursor, saved: State) -> Items:
        tracked = TrackedInput.open(at, saved)
        place = Place(saved)
        at.snapshot = place.save
        reseed, site, part = at.scope.context.reseed, at.site, at.part

        calls = PooledCalls(at, self._fn)
        fn = guarded(at, calls.call, draws=True, on_threads=True)

        def call(item: object, taken: int) -> object:
            if reseed:
                reseed(site, part.position(taken))
            return fn(item)

        threads: list[threading.Thread] = []
        pool = ThreadPoolExecutor(
            self._workers, "typedmp-map", lambda: threads.append(threading.current_thread())
        )
        at.background = pending = _Pending()
        failure: Exception | None = None
        try:
            while True:
                try:
                    for item in tracked.items:
                        pending.append(
                            (calls.submit(pool, call, item, tracked.position - 1), tracked.mark)
                        )
                        if len(pending) == self._tasks:
                            break
                except Exception as error:
                    failure = error  # It is due after the items that came before it.
                if not pending:
                    break
                result = pending[0][0].result()
                place.mark = pending.popleft()[1]
                place.position += 1
                yield result
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            pending.clear()
            _join(threads)
        if failure is not None:
            raise failure


class _Pending(deque[tuple[Future[object], Mark]]):
    """The calls under way, each with a mark before its item."""

    def pause(self) -> None:
        wait([future for future, _ in list(self)])

    def resume(self) -> None:
        pass
