"""The sentence that `str(stats)` ends with: what holds training up, and what to change.

`python -m benchmarks.advice` follows the remedies, and measures what they gain.
"""

# `LoaderStats._setup` is kept for this module, and from users.
# pyright: reportPrivateUsage=false

import math
import statistics
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from typedmp._engine.stats import LoaderStats

# Below this share of the run, waiting is not worth a change.
_TOLERATED_WAIT = 0.1
# A worker, or the budget of cores, that is in use for this share of the time has no room left.
_FULL = 0.75
# Handing a batch from a worker to the training process costs about this much.
_HANDOVER_SECONDS = 0.0005
_FEWEST_RECENT_BATCHES = 16
# Workers that "auto" has only just added look idle.
_SECONDS_TO_TUNE = 8
_MOST_WORKERS, _MOST_CONCURRENCY, _MOST_PREFETCH = 64, 256, 32
_REMEDIES = {
    "fetch": "make the dataset cheaper",
    "collate": "use smaller dtypes or a cheaper collate_fn",
    "send": "return a few large tensors, not many objects",
}


def advice(stats: "LoaderStats") -> str:
    """One line. It goes by the last few seconds, where those hold enough batches."""
    recent = stats.recent
    now = recent if recent and recent.batches >= _FEWEST_RECENT_BATCHES else stats
    # Such threads slow the training step too, so the loop may hardly wait.
    if _threads_take_turns(now) and not _cores_are_full(now):
        found = f"the bottleneck is computing in {_costliest_stage(now)}"
        return f"{found}, on threads that take turns: leave out worker_method, to use processes"
    if now.wait_seconds <= _TOLERATED_WAIT * _elapsed(now):
        return "the bottleneck is the training step: nothing to change in the loader"
    if stats._setup.automatic and _elapsed(stats) < _SECONDS_TO_TUNE:
        return "the bottleneck is not known while tuning starts: look again in a few seconds"
    if stats.workers and now.startup_seconds > now.wait_seconds / 2:
        return _for_slow_starts(stats)
    if now.workers and now._setup.concurrency == 1 and _is_cheaper_without_workers(now):
        found = "the bottleneck is handing over batches that are cheaper to make"
        return f"{found}: set num_workers=0, or {_REMEDIES['send']}"
    if _cores_are_full(now):
        return f"the bottleneck is the processor, whose cores are all in use: {_less_work(now)}"
    if (
        now._setup.useful_workers is not None
        and now.workers >= now._setup.useful_workers > 0
        and _any_full(now)
    ):
        shards = (
            "one shard" if now._setup.useful_workers == 1 else f"{now._setup.useful_workers} shards"
        )
        return (
            f"the bottleneck is a pipe of {shards}, which no more workers can share:"
            f" split the data into more shards, or {_less_work(now)}"
        )
    if now.workers and now.worker_shares and statistics.fmean(now.worker_shares) < _FULL:
        return _for_idle_workers(now)
    return _for_computing(now) if _computes(now) else _for_waiting(now)


def _for_slow_starts(stats: "LoaderStats") -> str:
    found = "the bottleneck is the wait for each epoch's first batch"
    each_start = stats.startup_seconds / max(stats.epochs, 1)
    starting_workers = each_start - _loading(stats) / max(stats.batches, 1)
    is_slow_to_start = stats._setup.automatic or starting_workers > each_start / 2
    if not stats._setup.persistent_workers and is_slow_to_start:
        remedy = "set persistent_workers=True"
    elif stats._setup.automatic:
        return f"{found}: use longer epochs"
    else:
        remedy = 'set num_workers="auto", which shares the first batches among the workers'
    return f"{found}: {remedy}" if stats.epochs > 1 else f"{found}: if epochs are short, {remedy}"


def _for_idle_workers(now: "LoaderStats") -> str:
    """The training process waits although the workers have time to spare."""
    if now._setup.automatic:
        return "the bottleneck is loading, as far as tuning can take it: see stats.tuning for why"
    if _loading(now) < _HANDOVER_SECONDS * now.batches:
        return "the bottleneck is handing over many small batches: try num_workers=0"
    found = "the bottleneck is a few slow batches, which hold up those behind them"
    if now._setup.prefetch >= _MOST_PREFETCH:
        return f"{found}: make the slowest samples faster"
    deeper = min(4 * max(now._setup.prefetch, 2), _MOST_PREFETCH)
    return f'{found}: raise prefetch_factor to {deeper}, or set num_workers="auto"'


def _for_computing(now: "LoaderStats") -> str:
    found = f"the bottleneck is computing in {_costliest_stage(now)}"
    workers = min(_enough_workers(now), math.floor(now._setup.cores))
    worth_a_worker = now.workers or _loading(now) > 2 * _HANDOVER_SECONDS * now.batches
    if workers > now.workers and worth_a_worker and not now._setup.automatic:
        return f"{found}: raise num_workers to {workers}, or {_less_work(now)}"
    return f"{found}: {_less_work(now)}"


def _for_waiting(now: "LoaderStats") -> str:
    found = "the bottleneck is waiting inside the dataset, as for a disk or a network"
    if now._setup.concurrency > 1:
        more = min(math.ceil(now._setup.concurrency * _shortfall(now)), _MOST_CONCURRENCY)
        if more > now._setup.concurrency:
            return f"{found}: raise concurrency to {more}"
    if not now._setup.automatic and (workers := _enough_workers(now)) > now.workers:
        return f"{found}: raise num_workers to {workers}"
    return f"{found}: read faster storage, or set concurrency if the dataset is thread-safe"


def _less_work(now: "LoaderStats") -> str:
    stage = _costliest_stage(now)
    if stage == "fetch" and now.step_seconds:
        step = max(now.step_seconds, key=now.step_seconds.__getitem__)
        return f"speed up the pipe's slowest step, {step}"
    return _REMEDIES[stage]


def _costliest_stage(now: "LoaderStats") -> str:
    seconds = {"fetch": now.fetch_seconds, "collate": now.collate_seconds, "send": now.send_seconds}
    return max(seconds, key=seconds.__getitem__)


def _is_cheaper_without_workers(now: "LoaderStats") -> bool:
    """The training process would spend less time on making a batch than it waits for one."""
    return now.fetch_seconds + now.collate_seconds < _FULL * (
        now.wait_seconds - now.startup_seconds
    )


def _cores_are_full(now: "LoaderStats") -> bool:
    """Whether by loading itself, or by the training step or other programs."""
    crowded_out = now.core_wait_seconds > (1 - _FULL) * _loading(now)
    is_busy = now._setup.idle_cores < 1 - _FULL
    return crowded_out or is_busy or now.cpu_seconds >= _FULL * now._setup.cores * _elapsed(now)


def _computes(now: "LoaderStats") -> bool:
    """Whether loading needs the processor for most of its time."""
    if now._setup.worker_method == "thread" and now.workers:
        return now.cpu_seconds >= _FULL * _elapsed(now)
    if now._setup.concurrency > 1:  # the threads of one process share its interpreter
        return now.cpu_seconds >= _FULL * _elapsed(now) * max(now.workers, 1)
    return now.cpu_seconds >= _loading(now) / 2


def _threads_take_turns(now: "LoaderStats") -> bool:
    """Whether several threads load at once, and the GIL holds them to one core between them."""
    on_threads = now._setup.worker_method == "thread" and now.workers > 1
    on_one_core = _computes(now) and now.cpu_seconds < 1.2 * _elapsed(now)
    return on_threads and on_one_core and _loading(now) > 1.2 * now.cpu_seconds


def _enough_workers(now: "LoaderStats") -> int:
    needed = now.workers * _shortfall(now) if now.workers else max(_shortfall(now) - 1, 1)
    return min(math.ceil(needed), now._setup.useful_workers or _MOST_WORKERS, _MOST_WORKERS)


def _shortfall(now: "LoaderStats") -> float:
    """How many times faster loading must be to keep up, with a margin for uneven batches."""
    return 1.2 * _elapsed(now) / max(now.consume_seconds, _elapsed(now) / _MOST_WORKERS)


def _any_full(now: "LoaderStats") -> bool:
    return max(now.worker_shares, default=0) >= _FULL


def _elapsed(now: "LoaderStats") -> float:
    return now.wait_seconds + now.consume_seconds


def _loading(now: "LoaderStats") -> float:
    return now.fetch_seconds + now.collate_seconds + now.send_seconds
