"""Starts one epoch: plans it, draws its seeds when torch's loader would, and finds it workers."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from typedmp._devices import make_transfer
from typedmp._engine import (
    MOST_READ_AHEAD,
    Epoch,
    InlineWorkers,
    Loss,
    Meter,
    Monitor,
    Postbox,
    ProcessExecutor,
    RayExecutor,
    Rules,
    Tally,
    ThreadExecutor,
    WorkerPool,
    find_budget,
)
from typedmp._loader import epoch_numbers
from typedmp._loader.checkpoint import draws, reseeding, restoring
from typedmp._loader.checkpoint.draws import Generators
from typedmp._loader.checkpoint.position import Position, SavedTable
from typedmp._loader.checkpoint.putting_back import Held
from typedmp._loader.checks.epochs_agree import EpochsAgree
from typedmp._loader.checks.ranks_agree import compare_starts
from typedmp._loader.checks.replay import ReplayDiffers
from typedmp._loader.checks.reviewer import EpochReviewer, Warner
from typedmp._loader.fetchers.event_loop import EventLoop
from typedmp._loader.options import Options
from typedmp._loader.plan import EpochPlan, plan
from typedmp._loader.sources.base import Source
from typedmp._loader.sources.kinds import source_class
from typedmp._loader.tables import entries, reshuffles
from typedmp._loader.workers.changes import Change, ChangeSender
from typedmp._loader.workers.workload import LoaderWorkload
from typedmp._loader.workers.wrappers import count_loader
from typedmp._random import mix
from typedmp._torch.loader import draw_seed, is_torch_iter_pipe


@dataclass(frozen=True)
class Start:
    """Where an epoch is to start, and how that came about."""

    position: Position = field(default_factory=Position)
    loaded: bool = False
    """Whether the position is from a state, so that samplers and datasets have to be put there."""
    peers: Sequence[Position] = ()
    """The other ranks' positions that came with it."""
    chosen: bool = False
    """Whether the epoch's number was set, and is not just the next."""
    announced: bool = False
    """Whether `set_epoch` has been called with it, which running workers have not heard."""
    skip: int = 0
    """How many batches to leave out, unloaded."""
    strict: bool = True
    """Whether a loaded position that turns out not to fit is an error."""
    changed_orders: Sequence[set[str]] = ()
    """What its samplers and datasets had in another order when a running epoch was loaded."""
    at_load: reseeding.AtLoad | None = None
    """The position's generators as they were when it was loaded."""
    attributes: Mapping[str, Held] = field(default_factory=dict[str, Held])
    """Stand-ins for the streams' attributes as loading the position has left them."""
    suspects: Sequence[str] = ()
    """For `batch_at`: variables of the user's code that may have had other values then."""


class StartedEpoch(NamedTuple):
    """An epoch, with what a checkpoint needs to know of its start."""

    start: Start
    source: Source
    epoch: Epoch
    set_epochs: tuple[int | None, ...]
    tables: dict[str, SavedTable]
    orders: tuple[reshuffles.Orders, ...]
    seeding: reseeding.Seeding


@dataclass
class KeptWorkers:
    """Workers that stay from one epoch to the next. They end when this is dropped."""

    pool: WorkerPool
    base_seed: int | None
    started_with: tuple[object, ...]
    """What they were given at their start, and cannot be told later."""
    sender: ChangeSender | None


class Equipment:
    """What a loader lends to each of its epochs."""

    def __init__(self) -> None:
        self.meter, self.warner, self.event_loop = Meter(), Warner(), EventLoop()
        self.earlier_loaders: int | None = None
        self.postbox: Postbox | None = None
        self.epochs_agree: EpochsAgree | None = None
        self._monitor: tuple[object, Monitor] | None = None

    def monitor(self, options: Options) -> Monitor:
        """What tuning knows so far. An epoch's workers start from what the last one learnt."""
        limits = options.max_cores, options.max_memory, options.on_cluster
        if self._monitor is None or self._monitor[0] != limits:
            self._monitor = limits, Monitor(find_budget(*limits), self.meter)
        return self._monitor[1]


def start_epoch(
    options: Options,
    start: Start,
    equipment: Equipment,
    last: StartedEpoch | None,
    kept: KeptWorkers | None,
) -> tuple[StartedEpoch, KeptWorkers | None]:
    kind = source_class(options)
    position = kind.deal(options, start.position, start.peers)
    source = kind(options, plan(options, position))
    generators = all_generators(source)
    if start.loaded:
        seeded = restoring.resume(
            source, position, generators, start.at_load, start.changed_orders, start.announced
        )
        # Should this epoch be dropped unread, it begins again from what the loop has seeded.
        settled = replace(start.position, generators=position.generators | draws.save(seeded))
        start = replace(start, position=settled)
    elif last is not None:
        source.follow(last.source, last.epoch)
    set_epochs = epoch_numbers.read(options)
    if start.loaded and position.running and len(position.set_epochs) == len(set_epochs):
        set_epochs = position.set_epochs  # A sampler that counts has just done so, in its replay.
    tables = position.tables or entries.describe(source.indexed_data())
    orders = reshuffles.orders_of(options) if set_epochs else ()
    seeding = reseeding.at_start(generators, position, last and last.seeding, loaded=start.loaded)
    kept, changes = _bring_up_to_date(kept, source, start)
    planned = _with_drawn_seeds(source, position, kept)
    if options.kind == "map" and options.placement == "process" and planned.seed is None:
        # A loader that is built anew for each epoch must not reseed kept generators alike.
        if equipment.earlier_loaders is None:
            equipment.earlier_loaders = count_loader(options.dataset)
        planned = replace(planned, earlier_loaders=equipment.earlier_loaders)
    losses: dict[str, Loss] = dict.fromkeys(start.suspects, "earlier epoch")
    losses |= source.changed.losses
    source.begin(replace(planned, losses=losses), changes)
    if source.dispatcher is not None:
        source.changed.watch_dispatcher()
    if last is None and source.ranks.can_talk:
        compare_starts(source.ranks, source.first_items())
        equipment.postbox = source.ranks.postbox()
        equipment.epochs_agree = EpochsAgree(equipment.postbox)
    equipment.postbox = equipment.postbox and equipment.postbox.for_next_epoch()
    if equipment.epochs_agree is not None:
        equipment.epochs_agree.begin(position.epoch, is_announced=start.announced)
    for _ in range(start.skip):
        source.next_task(0)
    transfer = make_transfer(
        pin_memory=source.pins_memory,
        pin_memory_device=options.pin_memory_device,
        device=options.device,
    )
    workers = _make_workers(source, equipment) if kept is None else kept.pool
    epoch = Epoch(
        source,
        workers,
        _rules(source),
        EpochReviewer(source, equipment.warner, equipment.postbox, equipment.epochs_agree),
        equipment.meter,
        transfer,
        keep_workers=options.keeps_workers,
        tally=Tally(
            position.steps + start.skip,
            position.samples + start.skip * source.plan.batch_size,
            position.skipped,
        ),
    )
    # Before the sampler is read, since that may change the dataset too.
    is_new = kept is None and options.keeps_workers
    sender = ChangeSender(options.dataset) if is_new and options.placement == "process" else None
    epoch.start()
    may_refuse = losses or (position.running and options.kind != "map")
    if start.loaded and not start.strict and may_refuse:
        _await_replays(epoch)
    if is_new and isinstance(workers, WorkerPool):
        kept = KeptWorkers(workers, source.plan.base_seed, _given_at_start(source), sender)
    if position.running:
        if options.placement == "inline" and options.kind != "map":
            draws.load(generators, position.generators)  # a replay has just drawn from them
        epoch_numbers.put_back(options, position.later_set_epochs)
    if start.at_load is not None:  # Reading ahead has drawn from them, which is no seeding.
        start = replace(
            start, at_load=start.at_load._replace(digests=reseeding.digests(generators))
        )
    if source.step_watch is not None:
        source.step_watch.step_begins()
    return StartedEpoch(start, source, epoch, set_epochs, tables, orders, seeding), kept


def all_generators(source: Source) -> Generators:
    """Those that the order of later epochs depends on."""
    own = source.options.generator
    return {**source.generators(), **({} if own is None else {"loader": own})}


def _await_replays(epoch: Epoch) -> None:
    """Find out now whether a worker refuses, since another epoch can then still be started."""
    try:
        for reply in epoch.scheduler.first_replies(epoch.workers) if epoch.workers else ():
            if isinstance(reply.error, ReplayDiffers):
                raise reply.error
    except BaseException:
        epoch.close(workers_too=True)
        raise


def _given_at_start(source: Source) -> tuple[object, ...]:
    options, planned = source.options, source.plan
    functions = id(options.dataset), options.collate_fn, options.worker_init_fn
    how = options.num_workers, options.automatic, options.placement, options.multiprocessing_context
    budget = options.max_cores, options.max_memory, options.concurrency > 1
    where = options.on_cluster, dict(options.ray_options or {})
    return *functions, *how, *where, *budget, planned.seed, planned.shards, planned.sampler_rank


def _bring_up_to_date(
    kept: KeptWorkers | None, source: Source, start: Start
) -> tuple[KeptWorkers | None, Sequence[Change]]:
    """The workers, if they can serve this epoch too, and what they have to be told."""
    if kept is None:
        return None, ()
    fits = kept.pool.usable and kept.started_with == _given_at_start(source)
    if fits and not start.loaded and source.options.keeps_workers:
        announced = start.position.epoch if start.announced else None
        sets_up = source.options.worker_init_fn is not None
        changes = () if kept.sender is None else kept.sender.changes(announced, sets_up=sets_up)
        if changes is not None:
            return kept, changes
    kept.pool.close()
    return None, ()


def _with_drawn_seeds(source: Source, position: Position, kept: KeptWorkers | None) -> EpochPlan:
    """Make the draws that torch's loader makes, in its order and between its calls of `iter`."""
    options, planned = source.options, source.plan
    base_seed = planned.base_seed if kept is None else kept.base_seed
    if position.running and base_seed is not None:
        return planned
    pipe_seed, starts_workers = (
        source.draw_pipe_seed(),
        base_seed is None and options.num_workers > 0,
    )
    source.open_sampler(keep=not starts_workers)
    if base_seed is None:
        base_seed = draw_seed(options.generator)
        if source.ranks.size > 1:
            base_seed = mix(base_seed, source.ranks.rank) >> 2  # ranks are often seeded alike
    elif options.kind == "pipe" and planned.seed is None and kept is not None:
        draw_seed(options.generator)  # so that `torch.manual_seed` repeats an epoch on kept workers
    if starts_workers:
        source.open_sampler(keep=True)
        if is_torch_iter_pipe(options.dataset):
            draw_seed(options.generator)  # torch draws a second seed for its pipes, and drops it
    return replace(planned, base_seed=base_seed, pipe_seed=pipe_seed)


def _make_workers(source: Source, equipment: Equipment) -> InlineWorkers | WorkerPool:
    options, shards = source.options, len(source.states)
    count = most = min(options.num_workers, shards)
    if monitor := equipment.monitor(options) if source.can_be_tuned else None:
        most = monitor.budget.most_workers if source.plan.any_worker else shards
        count = min(monitor.decision.workers, most)
    if options.on_cluster:
        return _make_actors(source, equipment, monitor)
    acts_as_workers = source.plan.shards[0].of > 1 or options.stands_in_for_workers
    shares = shards > (1 if monitor else max(count, 1)) or (
        not count and (acts_as_workers or options.shards is not None)
    )
    workload = LoaderWorkload(options, equipment.event_loop, most_workers=most, shares=shares)
    if options.placement == "inline":
        return InlineWorkers(workload, concurrent=options.concurrency > 1)
    if options.placement == "thread":
        return WorkerPool(ThreadExecutor(workload), count, equipment.meter)
    executor = ProcessExecutor(workload, options.multiprocessing_context)
    return WorkerPool(executor, count, equipment.meter, monitor)


def _make_actors(source: Source, equipment: Equipment, monitor: Monitor | None) -> WorkerPool:
    options, shards = source.options, len(source.states)
    most = MOST_READ_AHEAD if source.plan.any_worker else shards
    asked = most if options.automatic else options.num_workers
    count = min(monitor.decision.workers if monitor else asked, most)
    shares = shards > (1 if options.automatic else count)
    workload = LoaderWorkload(options, equipment.event_loop, most_workers=most, shares=shares)
    executor = RayExecutor(
        workload,
        options.ray_options or {},
        max_cores=options.max_cores,
        has_timeout=options.timeout > 0,
    )
    count = executor.placement.plan_for(count, at_most=options.automatic, tuned=monitor is not None)
    return WorkerPool(executor, count, equipment.meter, monitor)


def _rules(source: Source) -> Rules:
    options, prefetch = source.options, source.prefetch()
    if source.can_be_tuned:
        prefetch = math.ceil(MOST_READ_AHEAD / len(source.states))
    return Rules(
        prefetch=prefetch,
        in_order=options.in_order,
        timeout=options.timeout,
        restarts=options.worker_restarts,
        skip_errors=options.skip_errors,
        concurrent=options.concurrency > 1,
        first_task_alone=options.placement == "thread" and options.seed is not None,
        any_worker=source.plan.any_worker,
        repeatable=options.kind == "map",
        may_go_on=options.kind != "pipe",
        first_shard=source.plan.first_shard,
    )
