"""Runs lanes on threads of the consumer's process."""

import functools
import os
import queue
import sys
import threading
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from multiprocessing.util import Finalize

from typedmp._engine.host import Host
from typedmp._engine.links import direct_links
from typedmp._engine.lifeline import GRACE_SECONDS
from typedmp._engine.plan import Body, Plan, Reply, Task
from typedmp._engine.streams import Link
from typedmp._errors import WorkerTimeout


class ThreadExecutor:
    reads_ahead = True
    shared_bytes = 0

    def __init__(self, body: Body, workers: int) -> None:
        self._owner = os.getpid()
        self._plan: Plan | None = None
        self._progress = threading.Condition()
        self._seen = 0
        self._workers = [_Worker(Host(body), n, self._progress) for n in range(workers)]
        self._stop = Finalize(self, _stop, (self._workers, self._progress), exitpriority=0)

    @property
    def usable(self) -> bool:
        return self._stop.still_active() and os.getpid() == self._owner

    def begin(self, plan: Plan, /) -> None:
        self._plan = plan
        link_for = direct_links(plan.dispatcher)
        states = list(enumerate(plan.lane_states))
        for number, worker in enumerate(self._workers):
            own = dict(states[number :: len(self._workers)])
            worker.order(functools.partial(worker.begin, plan.epoch, own, plan.resumed, link_for))

    def submit(self, task: Task, /) -> None:
        worker = self._worker_of(task)
        worker.order(functools.partial(worker.answer, task))

    def wait(self, task: Task, /) -> None:
        with self._progress:
            if task.reply is None and self._done() == self._seen:
                self._await_progress(self._worker_of(task))
            self._seen = self._done()

    def collect(self) -> None:
        pass

    def lane_states(self) -> Sequence[object] | None:
        return None

    def pause(self) -> None:
        for worker in self._workers:
            worker.order(worker.host.pause)
        with self._progress:
            for worker in self._workers:
                while worker.done < worker.ordered and self.usable:
                    self._await_progress(worker)

    def resume(self) -> None:
        for worker in self._workers:
            worker.order(worker.host.resume)

    def end(self) -> None:
        self._plan = None
        for worker in self._workers:
            worker.abandoned = worker.ordered
            worker.order(worker.host.end)

    def close(self) -> None:
        self._plan = None
        self._stop()

    def _worker_of(self, task: Task) -> "_Worker":
        return self._workers[task.lane % len(self._workers)]

    def _done(self) -> int:
        return sum(worker.done for worker in self._workers)

    def _await_progress(self, worker: "_Worker") -> None:
        timeout = self._plan.timeout if self._plan else 0
        if self.usable and not self._progress.wait(timeout or None):
            frame = sys._current_frames().get(worker.thread.ident or 0)  # pyright: ignore[reportPrivateUsage]  # documented, despite its name
            raise WorkerTimeout(
                f"DataLoader timed out after {timeout} seconds, waiting for {worker.thread.name}."
                f" Its stack:\n{''.join(traceback.format_stack(frame)) if frame else 'unknown'}"
            )


class _Worker:
    def __init__(self, host: Host, number: int, progress: threading.Condition) -> None:
        self.host = host
        self.ordered = self.done = self.abandoned = 0
        self.orders: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._progress = progress
        self.thread = threading.Thread(target=self._work, name=f"typedmp-worker-{number}")
        self.thread.daemon = True
        self.thread.start()

    def order(self, step: Callable[[], None]) -> None:
        self.ordered += 1
        self.orders.put(step)

    def begin(
        self,
        epoch: object,
        states: Mapping[int, object],
        resumed: int,
        link_for: Callable[[int], Link],
    ) -> None:
        try:
            self.host.begin(epoch, states, resumed, link_for)
        except BaseException as error:
            self.host.fail(states, error)

    def answer(self, task: Task) -> None:
        try:
            task.reply = self.host.run_ahead(task.lane, task.work)
        except BaseException as error:
            task.reply = Reply("failed", error=error)

    def _work(self) -> None:
        while step := self.orders.get():
            try:
                if self.done >= self.abandoned:
                    step()
            except Exception:
                traceback.print_exc()  # a source failed to close or pause, and nobody is asking
            del step
            with self._progress:
                self.done += 1
                self._progress.notify_all()
        self.host.end()


def _stop(workers: Sequence[_Worker], progress: threading.Condition) -> None:
    """A thread cannot be killed, so a stuck one is left to end when its call returns."""
    for worker in workers:
        worker.abandoned = worker.ordered
        worker.orders.put(None)
    with progress:
        progress.notify_all()
    deadline = time.monotonic() + GRACE_SECONDS
    for worker in workers:
        if worker.thread is not threading.current_thread():
            worker.thread.join(max(0, deadline - time.monotonic()))
