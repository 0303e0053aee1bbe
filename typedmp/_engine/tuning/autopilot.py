"""What a pool does by itself under `num_workers="auto"`. None of it can change a batch."""

import time
from dataclasses import replace

from typedmp._engine.assignment import Assignment
from typedmp._engine.contracts import Reply, Rules, Source, Task
from typedmp._engine.tuning.monitor import Monitor
from typedmp._engine.tuning.splitting import Splitter
from typedmp._engine.tuning.tuner import MOST_READ_AHEAD, QUICK_DEPTH, SHORT_SECONDS
from typedmp._engine.workers.executor import Executor, OnCluster

_DECISION_SECONDS = 0.05
_MEMORY_SECONDS = 5.0
"""Reading a worker's private memory takes milliseconds, so it is done rarely."""
_STARTS_AT_ONCE = 4
"""A start holds up the training process, so the workers that are running get work in between."""


class Autopilot:
    """Hands out tasks, and resizes the pool as the tuner decides."""

    def __init__(self, assignment: Assignment, executor: Executor, monitor: Monitor) -> None:
        self.paused = False
        self._assignment, self._executor, self._monitor = assignment, executor, monitor
        self._cluster = executor if isinstance(executor, OnCluster) else None
        self._splitter: Splitter | None = None
        self._most_workers = 1
        self._next_decision = self._next_visit = 0.0

    def begin(self, source: Source, rules: Rules) -> None:
        monitor = self._monitor
        monitor.any_worker = rules.any_worker
        self._most_workers = MOST_READ_AHEAD if rules.any_worker else len(source.states)
        self._assignment.depth = monitor.decision.depth
        batches = monitor.decision.split if rules.any_worker else 0
        self._splitter = Splitter(self._assignment, source, batches, deals=monitor.has_measured)
        self.paused, self._next_visit = False, 0

    def submit(self, task: Task) -> None:
        if self._splitter is None or not self._splitter.split(task):
            self._assignment.submit(task)
        if self.is_due():
            self.hand_out()

    def hand_out(self) -> None:
        self._assignment.hand_out(but_not=self._splitter.kept_free if self._splitter else None)

    def is_due(self) -> bool:
        """Whether to spend time on the workers now, although no batch is missing."""
        return time.perf_counter() >= self._next_visit

    def answered(self, task: Task, reply: Reply) -> None:
        splitter, monitor, now = self._splitter, self._monitor, time.perf_counter()
        assert splitter is not None
        if (split := splitter.split_of(task)) is None:
            splitter.add_parts_to(task, reply)
            if reply.outcome == "batch":
                monitor.record(reply, now)
            return
        if not monitor.has_measured:
            monitor.guess(split.replies(), split.pieces, now)
            self._next_decision = now
        if reply.outcome != "batch" or not monitor.decision.split:
            splitter.give_up(split)
        splitter.finish_if_done(split)

    def longest_sleep(self, timeout: float | None) -> float:
        until_decision = max(self._next_decision - time.perf_counter(), 0.001)
        return until_decision if timeout is None else min(timeout, until_decision)

    def measure_memory(self) -> None:
        """This changes no task or message, so an interrupt here is harmless."""
        if (now := time.perf_counter()) >= self._monitor.memory_read_at + _MEMORY_SECONDS:
            ready = [each for each in self._assignment.active() if each.ready and not each.dead]
            if ready:
                self._monitor.memory_read_at = now
                self._monitor.worker_bytes = self._executor.private_bytes(ready[0].number)

    def steer(self) -> int:
        """Hand out work and, every so often, decide anew. Returns how many tasks to take on."""
        now = time.perf_counter()
        if self.paused:
            self._next_decision = now + _DECISION_SECONDS
            return self._monitor.decision.read_ahead
        self.hand_out()
        if now >= self._next_decision:
            self._next_decision = now + _DECISION_SECONDS
            self._decide(now)
            self.hand_out()
        is_quick = self._monitor.any_worker and self._assignment.depth == QUICK_DEPTH
        self._next_visit = now + 2 * SHORT_SECONDS if is_quick else 0
        return self._monitor.decision.read_ahead

    def _decide(self, now: float) -> None:
        assignment, monitor = self._assignment, self._monitor
        ready = [each for each in assignment.active() if each.ready and not each.dead]
        longest = max((now - each.busy_since for each in ready if each.tasks), default=0)
        if self._cluster is not None:
            room = min(self._cluster.room(), MOST_READ_AHEAD)
            monitor.budget = replace(monitor.budget, cores=room, most_workers=room)
        monitor.update(now, len(ready), longest)
        assignment.depth = monitor.decision.depth
        assignment.relieve(now - max(4 * monitor.usual_seconds, _DECISION_SECONDS))
        wanted = min(monitor.decision.workers, self._most_workers, monitor.budget.most_workers)
        living = [each for each in assignment.workers.values() if not each.dead]
        for place, worker in enumerate(sorted(living, key=lambda w: (not w.ready, w.number))):
            worker.retiring = place >= wanted
        for _ in range(min(wanted - len(assignment.workers), _STARTS_AT_ONCE)):
            assignment.add_worker()
            self._next_decision = now
        assignment.spread_shards()
        for worker in list(assignment.workers.values()):
            if worker.retiring:
                assignment.remove_if_idle(worker)
