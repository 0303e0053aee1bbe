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
from typing import TypeAlias

from typedmp._engine.host import Host
from typedmp._engine.links import direct_links
from typedmp._engine.plan import Body, Plan, Reply, Task
from typedmp._engine.streams import DispatcherLink
from typedmp._errors import WorkerTimeout
from typedmp._ipc import GRACE_SECONDS
from typedmp._transport import Recycler, use_arena

_Order: TypeAlias = tuple[int, Callable[[], None]]


class _Bell:
    """Wakes the consumer. Unlike a Condition, it has no lock that Ctrl-C could leave held."""

    def __init__(self) -> None:
        self._rings: queue.SimpleQueue[bool] = queue.SimpleQueue()

    def ring(self) -> None:
        if self._rings.empty():
            self._rings.put(True)

    def wait(self, timeout: float | None) -> bool:
        try:
            return self._rings.get(timeout=timeout)
        except queue.Empty:
            return False


class ThreadExecutor:
    reads_ahead = True
    shared_bytes = 0

    def __init__(self, body: Body, workers: int) -> None:
        self._owner = os.getpid()
        self._plan: Plan | None = None
        self._bell = _Bell()
        self._waiting = False
        self._workers: list[_Worker] = []
        self._stop = Finalize(self, _stop, (self._workers, self._bell), exitpriority=0)
        try:
            for number in range(workers):
                self._workers.append(_Worker(Host(body), number, self._bell))
        except BaseException:
            self.close()
            raise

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
        worker = self._worker_of(task)
        idle = worker.done == worker.ordered  # read first: a reply is there before its count
        if task.reply is not None:
            return
        if idle and self._plan is not None:
            self.close()
            raise RuntimeError("an interrupt kept a task from its worker")
        self._await_progress(worker)

    def collect(self) -> None:
        pass

    def pause(self) -> None:
        for worker in self._workers:
            worker.order(worker.host.pause)
        for worker in self._workers:
            while worker.done < worker.ordered and self._plan is not None and self.usable:
                self._await_progress(worker)

    def resume(self) -> None:
        for worker in self._workers:
            worker.order(worker.host.resume)

    def end(self) -> None:
        self._plan = None
        if self._waiting:
            return self.close()  # that wakes the waiting thread, which must not read on
        for worker in self._workers:
            worker.abandoned = worker.ordered
            worker.order(worker.host.end)
        return None

    def close(self) -> None:
        self._plan = None
        self._stop()

    def _worker_of(self, task: Task) -> "_Worker":
        return self._workers[task.lane % len(self._workers)]

    def _await_progress(self, worker: "_Worker") -> None:
        self._waiting = True
        try:
            plan = self._plan
            if plan is None or not self.usable or self._bell.wait(plan.timeout or None):
                return
        finally:
            self._waiting = False
        frame = sys._current_frames().get(worker.thread.ident or 0)  # pyright: ignore[reportPrivateUsage]  # documented, despite its name
        stack = "".join(traceback.format_stack(frame)) if frame else "unknown"
        del frame
        task = worker.in_hand
        loading = "" if task is None else f" while loading {plan.feed.describe(task.work)}"
        raise WorkerTimeout(
            f"DataLoader timed out after {plan.timeout} seconds, waiting for"
            f" {worker.thread.name}{loading}. Its stack:\n{stack}"
        )


class _Worker:
    def __init__(self, host: Host, number: int, bell: _Bell) -> None:
        self.host = host
        self.in_hand: Task | None = None
        self.ordered = self.done = self.abandoned = 0
        """Orders are numbered. Those up to `abandoned` are passed over."""
        self.orders: queue.SimpleQueue[_Order | None] = queue.SimpleQueue()
        self._bell = bell
        self.thread = threading.Thread(target=self._work, name=f"typedmp-worker-{number}")
        self.thread.daemon = True
        self.thread.start()

    def order(self, step: Callable[[], None]) -> None:
        self.ordered += 1
        self.orders.put((self.ordered, step))

    def begin(
        self,
        epoch: object,
        states: Mapping[int, object],
        resumed: int,
        link_for: Callable[[int], DispatcherLink],
    ) -> None:
        try:
            self.host.begin(epoch, states, resumed, link_for)
        except BaseException as error:
            self.host.fail(states, error)

    def answer(self, task: Task) -> None:
        self.in_hand = task
        try:
            task.reply = self.host.run(task.lane, task.work)
        except BaseException as error:
            task.reply = Reply("failed", error=error)
        self.in_hand = None

    def _work(self) -> None:
        use_arena(Recycler().reserve)
        while order := self.orders.get():
            try:
                if order[0] > self.abandoned:
                    order[1]()
            except Exception:
                traceback.print_exc()  # a source failed to close or pause, and nobody is asking
            self.done = order[0]
            del order
            self._bell.ring()
        self.host.end()


def _stop(workers: Sequence[_Worker], bell: _Bell) -> None:
    """A thread cannot be killed, so a stuck one is left to end when its call returns."""
    for worker in workers:
        worker.abandoned = sys.maxsize
        worker.orders.put(None)
    bell.ring()
    deadline = time.monotonic() + GRACE_SECONDS
    for worker in workers:
        if worker.thread is not threading.current_thread():
            worker.thread.join(max(0, deadline - time.monotonic()))
