"""Starts one epoch: draws its seeds when torch's loader would, and finds workers for it."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from typedmp._devices import make_transfer
from typedmp._engine import (
    Epoch,
    InlineWorkers,
    ProcessExecutor,
    Ranks,
    Rules,
    ThreadExecutor,
    WorkerPool,
    Workers,
    warn,
)
from typedmp._loader import epoch_numbers
from typedmp._loader.checkpoint import draws
from typedmp._loader.checkpoint.format import Position
from typedmp._loader.checkpoint.shards import ShardState
from typedmp._loader.checks.reviewer import EpochReviewer
from typedmp._loader.options import Options
from typedmp._loader.sources.base import WORKERS, EpochFacts, EpochSettings, LoaderEpoch
from typedmp._loader.sources.kinds import AnySource, source_class
from typedmp._loader.workers.relay import Change, DatasetWatch
from typedmp._loader.workers.workload import LoaderWorkload
from typedmp._random import mix
from typedmp._torch.loader import draw_seed

if TYPE_CHECKING:
    from typedmp._loader.state import LoaderState

# Any: each kind of dataset has work of its own type.
AnyEpoch: TypeAlias = LoaderEpoch[Any]
AnyPool: TypeAlias = WorkerPool[EpochSettings[Any], Any, ShardState, object]
_AnyWorkers: TypeAlias = Workers[EpochSettings[Any], Any, ShardState, object]


@dataclass
class KeptWorkers:
    """Workers that stay from one epoch to the next. They end when this is dropped."""

    pool: AnyPool
    base_seed: int
    started_with: tuple[object, ...]
    """What they were given at their start, and cannot be told later."""
    watch: DatasetWatch | None


class StartedEpoch(NamedTuple):
    """An epoch, with what a checkpoint needs to know of its start."""

    source: AnySource
    epoch: AnyEpoch
    set_epochs: list[int | None]
    loaded: tuple[Position, Sequence[Position]] | None
    """What it was resumed from."""


def start_epoch(
    options: Options, facts: EpochFacts, state: "LoaderState", kept: KeptWorkers | None
) -> tuple[StartedEpoch, KeptWorkers | None]:
    source = source_class(options)(options, facts)
    saved = state.loaded[0] if state.loaded else None
    running = saved if saved is not None and saved["running"] else None
    generators = source.generators()
    if state.loaded is not None:
        _restore(source, *state.loaded, state.announced)
        draws.load(generators, state.loaded[0]["generators"])
    set_epochs = epoch_numbers.read(options)
    _find_shards(source, saved, state)
    kept, changes = _bring_up_to_date(kept, source, state)
    _draw_seeds(source, kept.base_seed if kept else _saved_base_seed(source, saved), running)
    source.plan(changes)
    source.skip_batches(state.skip)
    transfer = make_transfer(
        pin_memory=source.pins_memory(options),
        pin_memory_device=options.pin_memory_device,
        device=options.device,
    )
    workers = _make_workers(source, state) if kept is None else kept.pool
    epoch = Epoch(
        source,
        workers,
        _rules(source),
        EpochReviewer(source, state.warner),
        state.meter,
        transfer,
        keep_workers=source.keeps_workers,
        skipped=running["skipped"] if running else 0,
    )
    epoch.start()
    if kept is None and source.keeps_workers and isinstance(workers, WorkerPool):
        kept = KeptWorkers(workers, source.base_seed, _given_at_start(source), _watch(options))
        if kept.watch is not None:
            workers.grow_only_while(kept.watch.is_unchanged)
    if running is not None:
        if options.placement == "inline" and not source.repeatable:
            draws.load(generators, running["generators"])  # a replay has just drawn from them
        epoch_numbers.put_back(options, running["later_set_epochs"])
    return StartedEpoch(source, epoch, set_epochs, state.loaded), kept


def _restore(
    source: AnySource, saved: Position, known: Sequence[Position], announced: int | None
) -> None:
    options = source.options
    for text in saved["inexact"]:
        warn(text)
    if saved["running"]:
        epoch_numbers.put_back(options, saved["set_epochs"])
        source.restore(saved, known)
        return
    # A sampler's own state may hold its epoch, which the loop may have set since the load.
    pairs = itertools.zip_longest(epoch_numbers.read(options), saved["set_epochs"], fillvalue=0)
    set_since = [now if now != then else None for now, then in pairs]
    source.restore(saved, known)
    epoch_numbers.put_back(options, set_since)
    if announced is not None and (saved["sampler"] or saved["dataset"] or saved["order"]):
        epoch_numbers.tell(epoch_numbers.listeners(options), announced)


def _find_shards(source: AnySource, saved: Position | None, state: "LoaderState") -> None:
    count, last = source.shard_count(state.shards), state.last
    states: Sequence[ShardState] | None = None
    if saved is not None:
        source.first_shard = saved["next_shard"] if saved["shards"] else 0
        states = source.load_shards(saved) if source.tracks_shards else None
        done = [shard["batches"] for shard in saved["shards"] or () if shard]
        origin = saved["order"]["origin"] if saved["order"] else 0
        source.resume_key = mix(saved["epoch"], origin, *done) or 1
    elif last is not None and last.source.tracks_shards:
        states = last.source.left_over(last.epoch)
        states = states if len(states) == count else None
    source.states = states or [ShardState()] * count


def _given_at_start(source: AnySource) -> tuple[object, ...]:
    options = source.options
    functions = options.collate_fn, options.worker_init_fn
    how = options.num_workers, options.automatic, options.placement, options.multiprocessing_context
    budget = options.max_cores, options.max_memory
    return *functions, *how, *budget, source.facts.seed, source.identities()


def _bring_up_to_date(
    kept: KeptWorkers | None, source: AnySource, state: "LoaderState"
) -> tuple[KeptWorkers | None, Sequence[Change]]:
    """The workers, if they can serve this epoch too, and what they have to be told."""
    if kept is None:
        return None, ()
    fits = kept.pool.usable and kept.started_with == _given_at_start(source)
    if fits and state.loaded is None and source.keeps_workers:
        if kept.watch is None:
            return kept, ()
        if state.last is not None and state.last.source.workers_changed_dataset:
            state.meter.tuning.append(
                "new workers: they change their datasets. persistent_workers=True would keep them"
            )
        elif (changes := kept.watch.changes(state.announced)) is not None:
            if not kept.watch.is_as_before:
                kept.pool.forget_next_epoch()
            return kept, changes
        elif source.options.automatic:
            state.meter.tuning.append(
                "new workers: the dataset has changed, or is large to compare"
            )
    kept.pool.close()
    return None, ()


def _saved_base_seed(source: AnySource, saved: Position | None) -> int | None:
    if saved is None or saved["base_seed"] is None:
        return None
    if source.saved_by_this_rank(saved) or source.facts.seed is not None:
        return saved["base_seed"]
    return (
        mix(saved["base_seed"], source.options.checkpoint_rank().rank) >> 2
    )  # or all ranks draw alike


def _draw_seeds(source: AnySource, base_seed: int | None, running: Position | None) -> None:
    """`base_seed` is given if the workers are running, or were when a state was saved."""
    options, facts = source.options, source.facts
    if running is not None and base_seed is not None:
        source.base_seed, source.pipe_seed = base_seed, running["pipe_seed"]
        return
    source.draw_pipe_seed(again=False)
    if facts.seed is not None:
        base_seed = mix(facts.seed, WORKERS, 0 if options.persistent_workers else facts.number) >> 2
    starts_workers = base_seed is None and options.num_workers > 0
    source.open_sampler(keep=not starts_workers)
    if base_seed is None:
        base_seed = draw_seed(options.generator)
        if source.ranks != Ranks():
            base_seed = mix(base_seed, source.ranks.rank) >> 2  # ranks are often seeded alike
    if starts_workers:
        source.open_sampler(keep=True)
        source.draw_pipe_seed(again=True)
    source.base_seed = base_seed


def _make_workers(source: AnySource, state: "LoaderState") -> _AnyWorkers:
    options, monitor = source.options, state.monitor(source.options)
    count = most = min(options.num_workers, len(source.states))
    if monitor is not None and source.any_worker:
        count, most = monitor.decision.workers, monitor.budget.most_workers
    elif monitor is not None and source.movable:
        count = min(monitor.decision.workers, len(source.states))
    workload = LoaderWorkload(source, count, most, state.event_loop)
    if options.placement == "inline":
        seeded, concurrent = source.facts.seed is not None, options.concurrency > 1
        return InlineWorkers(workload, state.warner.once, seeded=seeded, concurrent=concurrent)
    if options.placement == "thread":
        return WorkerPool(ThreadExecutor(workload), count, state.meter)
    executor = ProcessExecutor(workload, options.multiprocessing_context)
    return WorkerPool(executor, count, state.meter, monitor)


def _watch(options: Options) -> DatasetWatch | None:
    """Made after the workers, whose start may move the dataset's tensors to shared memory."""
    if options.placement == "thread":
        return None
    return DatasetWatch(
        options.dataset,
        (options.collate_fn, options.worker_init_fn),
        persistent=options.persistent_workers,
        automatic=options.automatic,
    )


def _rules(source: AnySource) -> Rules:
    options = source.options
    return Rules(
        prefetch=source.prefetch(),
        in_order=options.in_order,
        timeout=options.timeout,
        restarts=options.worker_restarts,
        skip_errors=options.skip_errors,
        concurrent=options.concurrency > 1,
        may_bundle=source.may_read_further if _may_bundle(source) else None,
    )


def _may_bundle(source: AnySource) -> bool:
    options = source.options
    # A worker that stays would draw for the extra batches of an epoch that is left early.
    keeps_draws = source.keeps_workers and source.facts.seed is None
    # Timeouts and restarts have to know which batch a worker is on.
    watched = options.timeout > 0 or options.worker_restarts > 0
    return (
        options.default_prefetch and options.placement == "process" and not (keeps_draws or watched)
    )
