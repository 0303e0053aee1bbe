"""What a pool does by itself under `num_workers="auto"`."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Generic

from typedmp._engine.assignment import Assignment, WorkerRecord
from typedmp._engine.bundling import BUNDLE
from typedmp._engine.contracts import B, E, Notice, Remarks, Reply, S, Source, Task, W
from typedmp._engine.executors.protocol import Executor
from typedmp._engine.tuning.monitor import Monitor
from typedmp._engine.tuning.tuner import SHORT_SECONDS

_DECISION_SECONDS = 0.05
_MEMORY_SECONDS = 5.0
"""Reading a worker's private memory takes milliseconds, so it is done rarely."""
_COMPARISON_SECONDS = 10.0
_STARTS_AT_ONCE = 4
"""A fork holds up the training process, so the workers that are running get work in between."""


class Autopilot(Generic[E, W, S, B]):
    """Resizes the pool, splits an epoch's first batch, and reads into the next epoch."""

    def __init__(
        self, assignment: Assignment[E, W, S, B], executor: Executor[E, W, S, B], monitor: Monitor
    ) -> None:
        self.paused = False
        self.dataset_is_unchanged: Callable[[], bool] = lambda: True
        self.room = 0
        """How many batches of the next epoch may be in hand."""
        self._assignment, self._executor, self._monitor = assignment, executor, monitor
        self._source: Source[E, W, S, B] | None = None
        self._upcoming: Iterator[Task[W, S, B]] = iter(())
        self._early: deque[Task[W, S, B]] = deque()
        """Tasks of the next epoch that were started before it asked for them."""
        self._unclaimed: deque[Task[W, S, B]] = deque()
        """The same once that epoch has begun."""
        self._compared_after, self._next_comparison = 0, 0.0
        self._is_first = False
        self._first_batch: _SplitTask[W, S, B] | None = None
        self._next_decision = self._next_memory_reading = self._next_visit = 0.0

    def begin(self, source: Source[E, W, S, B]) -> None:
        self._source, self._upcoming = source, source.upcoming()
        self._unclaimed, self._early = self._early, deque()
        self._compared_after, self._next_comparison = self._monitor.delivered, 0.0
        self._is_first, self.paused, self.room, self._next_visit = True, False, 0, 0

    def end(self) -> Sequence[Task[W, S, B]]:
        """Returns the tasks that are still wanted."""
        self._first_batch, self._unclaimed, self._upcoming = None, deque(), iter(())
        return self._early

    def forget_next_epoch(self) -> None:
        self._withdraw(self._early)

    def submit(self, task: Task[W, S, B]) -> Task[W, S, B]:
        is_first, self._is_first = self._is_first, False
        if self._unclaimed:
            early = self._unclaimed.popleft()
            if early.work == task.work and not _went_wrong(early.reply):
                return early
            self._withdraw([early] if early.work == task.work else [early, *self._unclaimed])
        source = self._source
        if is_first and source is not None and (parts := source.split(task.work)):
            self._first_batch = _SplitTask(task, [Task[W, S, B](task.shard, w) for w in parts])
            self._assignment.queue += self._first_batch.parts
        else:
            self._assignment.submit(task)
        if self.is_due():
            self._hand_out()
        return task

    def is_due(self) -> bool:
        """Whether to spend time on the workers now, although no batch is missing."""
        return time.perf_counter() >= self._next_visit

    def answered(self, task: Task[W, S, B], reply: Reply[S, B]) -> None:
        split, now = self._first_batch, time.perf_counter()
        if split is not None and task in split.parts:
            done = [part.reply for part in split.parts if part.reply is not None]
            self._monitor.guess(done, len(split.parts), now)
            self._next_decision = now  # until now, little or nothing was known
            if reply.outcome != "batch" or len(done) == len(split.parts):
                self._finish_first_batch(split)
        elif split is None or task is not split.task:
            if reply.outcome == "batch":
                self._monitor.record(reply, now)
        else:
            remarks = reply.remarks or Remarks()
            if split.notices:
                reply.remarks = remarks._replace(notices=[*split.notices, *remarks.notices])
            self._first_batch = None  # most of its work was done elsewhere, so it measures nothing

    def longest_sleep(self, timeout: float | None) -> float:
        until_decision = max(self._next_decision - time.perf_counter(), 0.001)
        return until_decision if timeout is None else min(timeout, until_decision)

    def measure_memory(self) -> None:
        """This changes no task or message, so an interrupt here is harmless."""
        if (now := time.perf_counter()) >= self._next_memory_reading:
            ready = [each for each in self._assignment.active() if each.ready and not each.dead]
            if ready:
                self._next_memory_reading = now + _MEMORY_SECONDS
                self._monitor.worker_bytes = self._executor.private_bytes(ready[0].number)

    def steer(self) -> int:
        """Hand out work and, every so often, decide anew. Returns how far to read ahead."""
        now = time.perf_counter()
        if self.paused:
            self._next_decision = now + _DECISION_SECONDS
            return self._monitor.decision.read_ahead
        while len(self._early) < self.room and (task := next(self._upcoming, None)) is not None:
            self._early.append(task)
            self._assignment.submit(task)
        self._hand_out()
        if now >= self._next_decision:
            self._next_decision = now + _DECISION_SECONDS
            self._decide(now)
            self._hand_out()
        in_bundles = self._assignment.depth == BUNDLE and self._source and self._source.any_worker
        self._next_visit = now + 2 * SHORT_SECONDS if in_bundles else 0
        return self._monitor.decision.read_ahead

    def can_do_without(self, worker: WorkerRecord[W, S, B]) -> bool:
        """Whether a dead worker has lost nothing of this epoch."""
        lost = any(task not in self._early for task in worker.tasks.values())
        return worker.dead and worker.ready and not (lost or self._assignment.holds_shards(worker))

    def do_without(self, worker: WorkerRecord[W, S, B]) -> None:
        if worker.tasks:  # what killed it is for the next epoch to meet and report
            self._upcoming = iter(())
            self._withdraw(list(self._early))
        self._assignment.remove_worker(worker)
        if not self._assignment.active():
            self._assignment.add_worker()

    def _hand_out(self) -> None:
        if self._assignment.queue:
            self._executor.bundle(BUNDLE)
            self._assignment.hand_out()
            self._executor.bundle(1)
            self._executor.flush()

    def _withdraw(self, tasks: Sequence[Task[W, S, B]]) -> None:
        unwanted = set(tasks)
        self._early = deque(task for task in self._early if task not in unwanted)
        self._unclaimed = deque(task for task in self._unclaimed if task not in unwanted)
        self._assignment.withdraw_where(unwanted.__contains__)

    def _finish_first_batch(self, split: "_SplitTask[W, S, B]") -> None:
        replies = [part.reply for part in split.parts if part.reply is not None]
        self._withdraw(split.parts)
        split.parts = []
        split.notices = [n for reply in replies if reply.remarks for n in reply.remarks.notices]
        if self._source is not None:
            results = [reply.batch() for reply in replies if reply.batch is not None]
            split.task.work = self._source.join(split.task.work, results)
        self._assignment.queue.appendleft(split.task)

    def _decide(self, now: float) -> None:
        assignment, monitor = self._assignment, self._monitor
        ready = [each for each in assignment.active() if each.ready and not each.dead]
        longest = max((now - each.busy_since for each in ready if each.tasks), default=0)
        monitor.update(now, len(ready), longest)
        assignment.depth = monitor.decision.depth
        assignment.relieve(now - max(4 * monitor.usual_seconds, _DECISION_SECONDS))
        source = self._source
        if source is not None and (source.any_worker or source.movable):
            most = monitor.budget.most_workers if source.any_worker else len(source.states)
            self._resize(min(monitor.decision.workers, most), now)

    def _may_grow(self, now: float) -> bool:
        """A new worker copies the dataset as it is now, which must be as the others have it."""
        delivered = self._monitor.delivered
        if delivered != self._compared_after and now >= self._next_comparison:
            if self.dataset_is_unchanged():
                self._compared_after = delivered  # only the training loop could change it
            else:
                self._next_comparison = now + _COMPARISON_SECONDS
                self._monitor.note("no more workers for now: the loop has changed the dataset")
        return delivered == self._compared_after

    def _resize(self, wanted: int, now: float) -> None:
        assignment = self._assignment
        living = sorted(number for number, each in assignment.workers.items() if not each.dead)
        for place, number in enumerate(living):
            assignment.workers[number].retiring = place >= wanted
        if len(assignment.workers) < wanted and self._may_grow(now):
            for _ in range(min(wanted - len(assignment.workers), _STARTS_AT_ONCE)):
                assignment.add_worker()
            self._next_decision = now
        assignment.spread_shards()
        for worker in list(assignment.workers.values()):
            if worker.retiring and not worker.tasks and not assignment.holds_shards(worker):
                assignment.remove_worker(worker)


class _SplitTask(Generic[W, S, B]):
    """A task that is held back until several workers have done its parts."""

    def __init__(self, task: Task[W, S, B], parts: list[Task[W, S, B]]) -> None:
        self.task, self.parts = task, parts
        self.notices: list[Notice] = []
        """The parts', which go on with the whole task's reply."""


def _went_wrong(reply: Reply[S, B] | None) -> bool:
    """An early attempt that failed does not count: the data may not have been there yet."""
    if reply is None:
        return False
    return reply.outcome != "batch" or bool(reply.remarks and reply.remarks.skipped)
