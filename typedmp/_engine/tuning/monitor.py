"""Collects the measurements that the tuner decides from, and keeps its last decision."""

import math
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from typedmp._engine.contracts import Reply
from typedmp._engine.stats import Meter
from typedmp._engine.tuning.tuner import Budget, Decision, Measurements, decide, first_decision

_WINDOW_SECONDS = 2.0
_LEAST_BATCHES = 4
_MOST_BATCHES = 256


class _Loaded(NamedTuple):
    """The cost of one batch."""

    finished: float
    seconds: float
    cpu_seconds: float
    blocked_seconds: float
    nbytes: int


class Monitor:
    """Lasts as long as the loader, so that new workers start from what is already known."""

    def __init__(self, budget: Budget, meter: Meter) -> None:
        self.budget = budget
        self.decision: Decision = first_decision(budget)
        self.worker_bytes = 0
        self.any_worker = True
        self.memory_read_at: float = -math.inf
        self.usual_seconds: float = math.inf
        """The median time of a batch."""
        self._meter = meter
        self._loaded: deque[_Loaded] = deque(maxlen=_MOST_BATCHES)
        self._guess: _Loaded | None = None
        self._steps: deque[tuple[float, int, float]] = deque([(0.0, 0, 0.0)])
        """At each decision: the time, and the number and total length of the steps so far."""

    @property
    def has_measured(self) -> bool:
        """Whether a whole batch has been loaded, in this epoch or an earlier one."""
        return bool(self._loaded)

    def record(self, reply: Reply, now: float) -> None:
        self._loaded.append(_cost(reply, now))

    def guess(self, parts: Sequence[Reply], parts_in_a_batch: int, now: float) -> None:
        """Until a whole batch has been loaded, go by the parts of one that have been.

        The least processor time counts, since a new worker's first sample takes many times more.
        """
        costs = [_cost(reply, now) for reply in parts]
        cpu = min(each.cpu_seconds for each in costs) * parts_in_a_batch
        blocked = sorted(each.blocked_seconds for each in costs)[len(costs) // 2] * parts_in_a_batch
        nbytes = costs[0].nbytes * parts_in_a_batch
        self._guess = _Loaded(now, cpu + blocked, cpu, blocked, nbytes)

    def update(self, now: float, ready_workers: int, longest_in_hand: float) -> None:
        """Decide again. `longest_in_hand` is how long the slowest unfinished batch has taken."""
        loaded = self._loaded or deque([self._guess] if self._guess else [])
        if not loaded:
            return
        # A slow batch must stay in view for long enough that the next one like it is expected.
        slowest = max(each.seconds for each in loaded)
        oldest = loaded[-1].finished - max(_WINDOW_SECONDS, 4 * slowest)
        while len(loaded) > _LEAST_BATCHES and loaded[0].finished < oldest:
            loaded.popleft()
        _, seconds, cpu, blocked, nbytes = zip(*loaded, strict=True)
        count = len(seconds)
        mean = sum(seconds) / count or 1e-9
        self.usual_seconds = sorted(seconds)[count // 2]
        measured = Measurements(
            now=now,
            batch_seconds=mean,
            cpu_seconds=sum(cpu) / count,
            blocked_seconds=sum(blocked) / count,
            slowest_seconds=max(slowest, longest_in_hand),
            unevenness=math.dist(seconds, [mean] * count) / math.sqrt(count) / mean,
            loop_seconds=self._loop_seconds(now),
            ready_workers=ready_workers,
            batch_bytes=max(nbytes),
            worker_bytes=self.worker_bytes,
            any_worker=self.any_worker,
        )
        last, new = self.decision, decide(measured, self.decision, self.budget)
        self.decision = new
        if new.workers != last.workers or not self._meter.tuning:
            why = new.reason if new.workers != last.workers else "the first choice"
            self._meter.tuning.append(f"{new.workers} workers, {new.read_ahead} ahead: {why}")

    def _loop_seconds(self, now: float) -> float | None:
        totals, steps = self._meter.totals, self._steps
        if totals.steps > steps[-1][1]:
            steps.append((now, totals.steps, totals.consume_seconds))
        _, count, seconds = steps[-1]
        while (
            len(steps) > 2
            and now - steps[1][0] > _WINDOW_SECONDS
            and count - steps[1][1] >= 4 * _LEAST_BATCHES
        ):
            steps.popleft()
        return (seconds - steps[0][2]) / (count - steps[0][1]) if count else None


def _cost(reply: Reply, now: float) -> _Loaded:
    blocked = max(reply.seconds - reply.cpu_seconds - reply.core_wait_seconds, 0)
    return _Loaded(now, reply.seconds, reply.cpu_seconds, blocked, reply.nbytes)
