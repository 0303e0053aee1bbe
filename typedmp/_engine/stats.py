"""Where a loader's time goes."""

import copy
import dataclasses
import math
import time
from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TypedDict, TypeVar, Unpack

from typedmp._engine.advice import advice
from typedmp._engine.contracts import Reply
from typedmp._engine.trace import TraceFile

K = TypeVar("K")

_RECENT_SECONDS = 5
_TUNING_NOTES = 20


@dataclass(frozen=True, kw_only=True)
class LoaderSetup:
    """The loader's settings that its advice depends on."""

    concurrency: int = 1
    """The loader's `concurrency`."""
    worker_method: str = "multiprocessing"
    """The loader's `worker_method`."""
    persistent_workers: bool = False
    """Whether workers stay between epochs."""
    automatic: bool = False
    """Whether `num_workers` is `"auto"`."""
    useful_workers: int | None = None
    """For a pipe, the most workers that get any data, if that is known."""
    cores: float = 1.0
    """The cores that this loader may use."""
    prefetch: int = 0
    """How many batches are read ahead for each worker."""
    idle_cores: float = math.inf
    """How many of the machine's cores have had nothing to do in the last few seconds."""


@dataclass(frozen=True, kw_only=True)
class LoaderStats:
    """A loader's totals since it was made. `str()` names the bottleneck and what to change.

    Example:
        >>> import typedmp
        >>> loader = typedmp.DataLoader(range(10), batch_size=4)
        >>> batches = list(loader)
        >>> loader.stats().batches, loader.stats().samples
        (3, 10)
    """

    batches: int
    """Batches delivered."""
    samples: int
    """Samples in those batches."""
    skipped: int
    """Samples dropped under `skip_errors`."""
    restarts: int
    """Workers replaced under `worker_restarts`."""
    wait_seconds: float
    """Time that the training loop spent inside `next()`."""
    consume_seconds: float
    """Time that the training loop spent between calls of `next()`."""
    fetch_seconds: float
    """Time in the dataset, summed over workers."""
    collate_seconds: float
    """Time in `collate_fn`, summed over workers."""
    send_seconds: float
    """Time spent packing batches for the training process, summed over workers."""
    shared_memory_bytes: int
    """The shared memory that the running workers hold now."""
    workers: int
    """The loader's `num_workers` or, under `"auto"`, the number that tuning has chosen."""
    cpu_seconds: float = 0.0
    """Processor time of loading, summed over workers. The rest of their time was waiting."""
    core_wait_seconds: float = 0.0
    """Time in which workers could have run but had no core. Only Linux reports it."""
    startup_seconds: float = 0.0
    """The part of `wait_seconds` that was spent on each epoch's first batch."""
    epochs: int = 0
    """Epochs that have delivered a batch."""
    worker_shares: tuple[float, ...] = ()
    """For each worker, the share of the time in which it was loading."""
    step_seconds: Mapping[str, float] = field(default_factory=dict[str, float])
    """For a pipe, each step's own time, summed over workers. It is estimated from samples."""
    tuning: tuple[str, ...] = ()
    """The latest choices of `num_workers="auto"`, oldest first, each with its reason."""
    recent: "LoaderStats | None" = None
    """The same figures for about the last five seconds of loading. None inside `recent` itself."""
    _setup: LoaderSetup = field(default=LoaderSetup(), repr=False)

    def metrics(self) -> dict[str, float]:
        """The numbers as a flat dictionary, for TensorBoard or any other logger.

        The keys are the fields' names, with `wait_share` for the share of the time that the loop
        waited, and `recent/`, `worker_shares/` and `step_seconds/` before the nested ones.
        """
        flat: dict[str, float] = {k: v for k, v in vars(self).items() if type(v) in (int, float)}
        flat["wait_share"] = self.wait_seconds / ((self.wait_seconds + self.consume_seconds) or 1)
        nested: dict[str, Iterable[tuple[object, float]]] = {
            "worker_shares": enumerate(self.worker_shares),
            "step_seconds": self.step_seconds.items(),
            "recent": self.recent.metrics().items() if self.recent else (),
        }
        return flat | {f"{group}/{k}": v for group, items in nested.items() for k, v in items}

    def __str__(self) -> str:
        if not self.batches:
            return "no batches yet"
        waiting = self.metrics()["wait_share"]
        return f"{self.batches} batches, waiting {waiting:.0%} of the time; {advice(self)}"


@dataclass(slots=True)
class Totals:
    """The running sums behind `LoaderStats`."""

    batches: int = 0
    samples: int = 0
    skipped: int = 0
    restarts: int = 0
    epochs: int = 0
    steps: int = 0
    """How many stretches `consume_seconds` is the sum of."""
    wait_seconds: float = 0.0
    startup_seconds: float = 0.0
    consume_seconds: float = 0.0
    fetch_seconds: float = 0.0
    collate_seconds: float = 0.0
    send_seconds: float = 0.0
    cpu_seconds: float = 0.0
    core_wait_seconds: float = 0.0
    worker_seconds: dict[int, float] = field(default_factory=dict[int, float])
    step_seconds: dict[str, float] = field(default_factory=dict[str, float])


_SUMS = {each.name for each in dataclasses.fields(Totals)} - {
    "steps",
    "worker_seconds",
    "step_seconds",
}
"""The totals that `LoaderStats` shows as they are."""


class LoaderFacts(TypedDict):
    """The fields of `LoaderStats` that are not sums."""

    shared_memory_bytes: int
    workers: int
    _setup: LoaderSetup


class Meter:
    """Adds up one loader's times, over all its epochs."""

    def __init__(self) -> None:
        self.totals: Totals = Totals()
        self.tuning: deque[str] = deque(maxlen=_TUNING_NOTES)
        self.trace: TraceFile | None = None
        self._earlier = deque([Totals()], maxlen=_RECENT_SECONDS + 1)
        """The totals as they were at each of the last few seconds."""
        self._idle: deque[tuple[float, float]] = deque(maxlen=_RECENT_SECONDS + 1)
        """Each of those moments, and for how long the machine's cores had been idle by then."""
        self._next_copy = 0.0
        self._starting = False

    def loaded(self, reply: Reply) -> None:
        totals = self.totals
        totals.fetch_seconds += reply.fetch_seconds
        totals.collate_seconds += reply.collate_seconds
        totals.send_seconds += reply.send_seconds
        totals.cpu_seconds += reply.cpu_seconds
        totals.core_wait_seconds += reply.core_wait_seconds
        busy, seconds = totals.worker_seconds, reply.fetch_seconds + reply.collate_seconds
        busy[reply.worker] = busy.get(reply.worker, 0.0) + seconds + reply.send_seconds
        if self.trace is not None:
            self.trace.add_reply(reply)

    def timed_steps(self, seconds: Mapping[str, float]) -> None:
        for step, more in seconds.items():
            self.totals.step_seconds[step] = self.totals.step_seconds.get(step, 0.0) + more

    def delivered(self, samples: int, first: bool) -> None:
        self.totals.batches += 1
        self.totals.samples += samples
        self._starting = first

    def waited(self, last_delivery: float, asked_at: float) -> float:
        """Count a call of `next()` that ends now, and the step before it. Returns the time."""
        totals, now = self.totals, time.perf_counter()
        totals.wait_seconds += now - asked_at
        if last_delivery:
            totals.consume_seconds += asked_at - last_delivery
            totals.steps += 1
        if self._starting:
            totals.startup_seconds += now - asked_at
            totals.epochs += 1
            self._starting = False
        if self.trace is not None:
            self.trace.add_wait(last_delivery, asked_at, now)
        if now >= self._next_copy:
            if self._next_copy:
                self._earlier.append(copy.deepcopy(totals))
                self._idle.append((now, _idle_seconds()))
            self._next_copy = now + 1
        return now

    def idle_cores(self) -> float:
        """The mean over the last few seconds of loading. Infinite until two have passed."""
        if len(self._idle) < 2:
            return math.inf
        (began, before), (ended, after) = self._idle[0], self._idle[-1]
        return (after - before) / (ended - began)

    def flush(self) -> None:
        if self.trace is not None:
            self.trace.flush()

    def stats(self, **facts: Unpack[LoaderFacts]) -> LoaderStats:
        recent = self._since(self._earlier[0], facts)
        return dataclasses.replace(self._since(Totals(), facts), recent=recent)

    def _since(self, then: Totals, facts: LoaderFacts) -> LoaderStats:
        now = self.totals
        sums = {name: getattr(now, name) - getattr(then, name) for name in _SUMS}
        elapsed = (sums["wait_seconds"] + sums["consume_seconds"]) or 1
        busy = _difference(now.worker_seconds, then.worker_seconds)
        return LoaderStats(
            **sums,
            **facts,
            worker_shares=tuple(min(busy.get(n, 0) / elapsed, 1) for n in range(facts["workers"])),
            step_seconds=_difference(now.step_seconds, then.step_seconds),
            tuning=tuple(self.tuning),
        )


def _idle_seconds() -> float:
    import psutil  # every worker would otherwise import it

    times = psutil.cpu_times()
    return times.idle + getattr(times, "iowait", 0.0)


def _difference(now: dict[K, float], then: dict[K, float]) -> dict[K, float]:
    return {key: seconds - then.get(key, 0) for key, seconds in now.copy().items()}
