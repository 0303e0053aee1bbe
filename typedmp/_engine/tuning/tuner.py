"""Chooses the number of workers and how far to read ahead. It reads no clock and keeps no state."""

import math
from dataclasses import dataclass, replace

SPARE = 1.15
"""Workers are kept this far above the bare need, so that they catch up after a delay."""

SURPLUS_SECONDS = 4.0
"""How long there must be too many workers, or too much read ahead, before any is given up."""

SHORT_SECONDS = 0.005
QUICK_DEPTH = 16
"""Where batches and steps are that short, each worker holds this many tasks. They go out several
to a message, so that most steps pay for none."""

LEAST_READ_AHEAD = 4
MOST_READ_AHEAD = 128
"""The sampler is always read this many batches ahead. Tuning chooses how many are being loaded."""

_LEAD_SECONDS = 0.25
_MOST_LEAD_BYTES = 64 << 20
"""Where the loop waits for workers that each hold their own shards, one may get this far ahead of
the others. In step, all would go at the pace of whichever is the slowest at the moment."""

FEWEST_TO_DEAL_TO = 4
"""With fewer workers than this, none can be spared to finish split batches."""
_MOST_SPLIT = 16
_SECONDS_TO_PASS_ON_A_BYTE = 2e-9
"""A split batch's samples travel through the training process."""


@dataclass(frozen=True)
class Budget:
    """What one loader may use."""

    cores: float
    memory: int
    most_workers: int


@dataclass(frozen=True, kw_only=True)
class Measurements:
    """The last few seconds of a run. Times are for one batch."""

    now: float
    batch_seconds: float
    """From a worker's start on it until it is sent."""
    cpu_seconds: float
    blocked_seconds: float
    """The part of `batch_seconds` in which the worker wanted no core, as when it waits for I/O."""
    slowest_seconds: float
    unevenness: float
    """The standard deviation of `batch_seconds`, over its mean."""
    loop_seconds: float | None
    """The training loop's own time between two batches. None before its first step."""
    ready_workers: int
    batch_bytes: int = 0
    worker_bytes: int = 0
    """The private memory of one worker."""
    any_worker: bool = True
    """False if each batch can be loaded only by the worker that holds its shard."""


@dataclass(frozen=True)
class Decision:
    """What the pool should be, and what the next decision needs to know of this one."""

    workers: int
    read_ahead: int
    depth: int = 1
    """Tasks that a worker holds at once."""
    reason: str = "starting"
    split: int = 1
    """How many of an epoch's first batches to share among the workers."""
    surplus_since: float | None = None
    surplus_peak: tuple[int, int] = (0, 0)
    """The most workers and read-ahead that were wanted since then."""


def first_decision(budget: Budget) -> Decision:
    return Decision(min(2, math.ceil(budget.cores), budget.most_workers), LEAST_READ_AHEAD)


def decide(measured: Measurements, last: Decision, budget: Budget) -> Decision:
    sized = _size(measured, last, budget)
    return replace(sized, split=_batches_to_split(measured, sized.workers))


def _batches_to_split(measured: Measurements, workers: int) -> int:
    """Enough to keep the loop going until the first whole batch is done."""
    whole, step = measured.batch_seconds, measured.loop_seconds
    passing_on = measured.batch_bytes * _SECONDS_TO_PASS_ON_A_BYTE
    if whole < SHORT_SECONDS or passing_on > whole / 4:
        return 0
    if step is None or workers < FEWEST_TO_DEAL_TO:
        return 1
    shared = whole / (workers - 1) + passing_on
    return 1 if shared >= step else min(math.ceil(whole / (step - shared)), _MOST_SPLIT)


def _size(measured: Measurements, last: Decision, budget: Budget) -> Decision:
    """Grow at once when the loop would wait, and shrink only after a lasting surplus."""
    computes = measured.cpu_seconds >= measured.blocked_seconds
    need, wanted = _demand(measured, computes)
    limit, limited_by = _limit(measured, computes, budget)
    workers = min(max(wanted, first_decision(budget).workers), limit)
    depth = _depth(measured, computes)
    ahead, most_ahead = _read_ahead(measured, workers, depth, budget)
    reason = _reason(measured, limited_by if wanted > limit else None)

    if workers > last.workers and need > last.workers:
        # Beyond the cores, grow in steps: more workers may make each of them wait longer.
        step = max(math.ceil(budget.cores), 4 * measured.ready_workers, last.workers)
        return Decision(min(workers, step), max(ahead, last.read_ahead), depth, reason)
    if last.workers * measured.worker_bytes > budget.memory and last.workers > workers:
        return Decision(workers, ahead, depth, reason)

    kept = replace(last, read_ahead=min(max(ahead, last.read_ahead), most_ahead), depth=depth)
    fewer = workers < last.workers * 0.7 or last.workers > limit * (1 if computes else 1.3)
    if not fewer and ahead > kept.read_ahead / 4:
        return replace(kept, surplus_since=None, surplus_peak=(0, 0))
    since = measured.now if last.surplus_since is None else last.surplus_since
    peak = max(workers, last.surplus_peak[0]), max(ahead, last.surplus_peak[1])
    if measured.now - since < max(SURPLUS_SECONDS, 4 * measured.slowest_seconds):
        return replace(kept, surplus_since=since, surplus_peak=peak)
    return Decision(min(peak[0], last.workers), min(2 * peak[1], kept.read_ahead), depth, reason)


def _demand(measured: Measurements, computes: bool) -> tuple[float, int]:
    """The workers that would barely keep up with the loop, and those that would with ease."""
    step = measured.loop_seconds
    if step is None:  # Start some while the first batch loads. Most loops will need them.
        slow = measured.batch_seconds > 0.02
        return (math.inf, 16 if not computes else 1 << 20) if slow else (0.0, 1)
    # Work is handed out only inside next(), so a worker with one task then idles for up to a step.
    idle = 0 if _depth(measured, computes) > 1 else 1
    need = measured.batch_seconds / max(step, 1e-5) + idle
    for_bursts = math.sqrt(need) * min(measured.unevenness, 2)
    return need * 1.05 + for_bursts / 2, max(1, math.ceil(need * SPARE + for_bursts))


def _limit(measured: Measurements, computes: bool, budget: Budget) -> tuple[int, str]:
    """The most workers that the budget allows, and which part of it says so."""
    by_cores = math.ceil(budget.cores)
    if not computes:
        active = measured.cpu_seconds / (measured.cpu_seconds + measured.blocked_seconds)
        by_cores = max(by_cores, math.floor(budget.cores / max(active, 1e-3)))
    by_memory = budget.memory // max(measured.worker_bytes + 2 * measured.batch_bytes, 1)
    return min(
        (by_cores, f"the budget of {budget.cores:g} cores"),
        (max(by_memory, 1), f"the budget of {budget.memory >> 20:,} MiB"),
        (budget.most_workers, f"the limit of {budget.most_workers} workers"),
    )


def _depth(measured: Measurements, computes: bool) -> int:
    """A second task keeps a worker busy through a step. Where workers are cheap, add those."""
    step = measured.loop_seconds
    if step is not None and max(step, measured.batch_seconds) < SHORT_SECONDS:
        return QUICK_DEPTH
    return 2 if step is not None and (computes or measured.batch_seconds < step) else 1


def _read_ahead(
    measured: Measurements, workers: int, depth: int, budget: Budget
) -> tuple[int, int]:
    """Enough batches to go on while the slowest loads, and the most that memory allows."""
    pace = max(measured.loop_seconds or 0, measured.batch_seconds / workers, 1e-3)
    to_cover = 0 if measured.loop_seconds is None else 2 * measured.slowest_seconds
    wanted = max(math.ceil(to_cover / pace), max(depth, 2) * workers, LEAST_READ_AHEAD)
    if not measured.any_worker and pace > (measured.loop_seconds or math.inf):
        affordable = _MOST_LEAD_BYTES // max(measured.batch_bytes, 1)
        wanted = max(wanted, min(math.ceil(_LEAD_SECONDS / pace), affordable))
    room = budget.memory - workers * measured.worker_bytes
    most = max(min(room // max(measured.batch_bytes, 1), MOST_READ_AHEAD), workers)
    return min(wanted, most), most


def _reason(measured: Measurements, limited_by: str | None) -> str:
    busy = measured.cpu_seconds / (measured.cpu_seconds + measured.blocked_seconds or 1)
    reason = f"a batch takes {measured.batch_seconds * 1000:.3g} ms, {busy:.0%} of it computing"
    if measured.loop_seconds is not None:
        reason += f", and a step {measured.loop_seconds * 1000:.3g} ms"
    return reason if limited_by is None else f"{reason}; held to {limited_by}"
