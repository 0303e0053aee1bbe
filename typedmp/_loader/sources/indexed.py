"""Map-style datasets: each task is one batch's indices, from this rank's share of the sampler."""

import contextlib
import math
from collections.abc import Sequence, Sized
from dataclasses import dataclass, replace
from typing import cast

from typedmp._data import FIRST_ITEMS, BudgetBatchSampler, digest
from typedmp._engine import Epoch, Task
from typedmp._loader import epoch_numbers
from typedmp._loader.checkpoint import own_state
from typedmp._loader.checkpoint.draws import KEPT, FirstDraws, Generators, GeneratorStates
from typedmp._loader.checkpoint.format import Signature
from typedmp._loader.checkpoint.frozen import Frozen
from typedmp._loader.checkpoint.position import Position, SavedOrder
from typedmp._loader.checkpoint.shards import ShardState
from typedmp._loader.checks import selection
from typedmp._loader.checks.replay import ReplayDiffers
from typedmp._loader.checks.trials import check_sampler_keeps_nothing, forgets_its_draws
from typedmp._loader.fetchers.gather import Rows, TensorGather
from typedmp._loader.fetchers.samples import IndexWork, name_indices
from typedmp._loader.options import Options
from typedmp._loader.plan import EpochPlan, saved_by_this_rank
from typedmp._loader.seeds import is_distributed
from typedmp._loader.sources.base import Review, Source, cannot_split, length_or_none
from typedmp._loader.sources.sampling import Order, Reading, generators_of, is_fixed, is_foreign
from typedmp._loader.sources.saved_order import resume_by_replay, resume_from_snapshot, save_order
from typedmp._loader.sources.steps import Steps
from typedmp._loader.workers.changes import Change
from typedmp._random import (
    GLOBALS,
    borrowed_globals,
    kept_generators,
    owns_globals,
    remember_states,
)
from typedmp._torch.loader import is_torch_pipe, loads_in_bulk

_POSITIONS_PER_BATCH = 1 << 32
"""A batch sampler's batches vary in length, so each gets a range of positions of its own."""


@dataclass(slots=True, eq=False)
class _Step(Task):
    """A task, with the part of the sampler's output that all ranks' tasks of its step come from."""

    start: int = 0
    units: Sequence[object] = ()


def _length_of_sampler(sampler: object, dataset: object) -> int | None:
    """Some make their batches to count them, and saving a state must not use up their draws."""
    if not is_foreign(sampler):
        return length_or_none(sampler)
    put_back = remember_states(kept_generators(sampler, "", dataset))
    try:
        with borrowed_globals() if owns_globals() else contextlib.nullcontext():
            return length_or_none(sampler)
    finally:
        put_back()


class IndexedSource(Source):
    """Anything with `__getitem__`. A shard is a worker's copy of the dataset."""

    def __init__(self, options: Options, plan: EpochPlan) -> None:
        super().__init__(options, plan)
        self.tracks_shards = own_state.keeps_state(options.dataset)
        self._steps = Steps.of(options)
        keyed = plan.order_key is not None
        self._generators = generators_of(
            self._steps.sampler, options.samplers(), options.dataset, keyed=keyed
        )
        self._retired_sampler: Frozen | None = None
        self._key = self._size = 0
        self._selection_digest: int | None = None
        self._start_over(FirstDraws(self._generators), resuming=False)

    def _start_over(self, draws: FirstDraws, *, resuming: bool) -> None:
        options, steps = self.options, self._steps
        holds_units = resuming or options.num_workers > 0 or options.concurrency > 1
        copies = steps.grouper is None and (holds_units or self.ranks.size > 1)
        order = Order(steps.sampler, steps.grouping, draws, self.plan.order_key, copies=copies)
        self._order, self._reading = order, Reading(order, self.ranks.size)

    @classmethod
    def check(cls, options: Options) -> None:
        on_threads = options.concurrency > 1 or options.placement == "thread"
        stateful = on_threads and own_state.has_state_now(options.dataset)
        if options.distributed and is_torch_pipe(options.dataset):
            raise cannot_split(options)
        if options.distributed and any(map(is_distributed, options.samplers())):
            raise ValueError(
                "distributed=True with a DistributedSampler would split the data twice: use one."
                " Under Lightning, pass Trainer(use_distributed_sampler=False)."
            )
        if stateful and options.concurrency > 1:
            raise ValueError(
                "concurrency cannot be used with a dataset that has a state_dict, since all samples"
                " in flight would change that one state"
            )
        options.refuse_on_threads(
            {
                "torch's DataPipes, which are sharded in place": is_torch_pipe(options.dataset),
                "a dataset with a state_dict, since all threads would change that one state": (
                    stateful
                ),
            }
        )

    @classmethod
    def describe_data(cls, options: Options) -> Signature:
        declared = options.sampler if options.batch_sampler is None else options.batch_sampler
        steps = Steps.of(options, declared)
        grouped = steps.grouper is not None
        described: Signature = {
            "dataset length": length_or_none(options.dataset),
            "batch size": steps.size if grouped else options.batch_size,
            "drop_last": steps.grouping == "drop last" if grouped else bool(options.drop_last),
            "sampler": type(steps.sampler).__name__,
            "sampler length": _length_of_sampler(steps.sampler, options.dataset),
        }
        if isinstance(steps.sampler, BudgetBatchSampler):
            described["checksum of lengths and budget"] = steps.sampler.checksum
        return described

    @classmethod
    def length(cls, options: Options, position: Position) -> int:
        if options.data_ranks().size > 1:
            return Steps.of(options).count()
        return len(cast("Sized", options.index_sampler))  # or else it raises, as in torch

    @classmethod
    def has_random_order(cls, options: Options) -> bool:
        return not is_fixed(Steps.of(options).sampler)

    @classmethod
    def rank_keys(cls, options: Options) -> range:
        alike = options.in_order and not own_state.keeps_state(options.dataset)
        return range(0) if options.distributed and alike else super().rank_keys(options)

    def open_sampler(self, *, keep: bool) -> None:
        if self._steps.grouper is None:  # a BatchSampler waits for its first batch
            self._order.open() if keep else self._order.open_and_drop()

    def begin(self, plan: EpochPlan, changes: Sequence[Change]) -> None:
        super().begin(plan, changes)
        self._key, self._selection_digest = plan.samples_key, self._digest_of_selection()

    def first_items(self) -> Sequence[tuple[str, int | None]]:
        if self.plan.is_under_way:
            return ()
        first = self._reading.read(max(self._steps.size * self.ranks.size, FIRST_ITEMS))
        self._reading.add_to_backlog(first)
        return [
            (f"The sampler, a {type(self._steps.sampler).__name__},", digest(list(first))),
            ("The dataset, a Subset,", selection.digest_of_subsets(self.options.dataset)),
            ("The dataset", selection.digest_of_rows(self.options.dataset)),
        ]

    def _digest_of_selection(self) -> int | None:
        """Not of a dataset that has a state, which may restore its indices later, in a worker."""
        dataset = None if self.tracks_shards else self.options.dataset
        names = selection.digest_of_names(selection.under_wrappers(dataset))
        sampler = selection.digest_of_sampler(self._steps.sampler)
        return digest([selection.digest_of_subsets(dataset), names, sampler])

    def prefetch(self) -> int:
        """With `concurrency`, enough batches to fill it, and one more that is being delivered."""
        options = self.options
        if options.concurrency == 1:
            return super().prefetch()
        size = self._steps.size
        if self._steps.grouper is None and options.batched:
            size = getattr(options.index_sampler, "batch_size", 1)
        batches = math.ceil(options.concurrency / (size if type(size) is int and size else 1))
        return max(super().prefetch(), batches + 1)

    def agreement(self) -> Review | None:
        return self.lockstep(over_gloo=False) if self.options.skip_errors else None

    def next_task(self, shard: int, /) -> Task | None:
        steps, reading, ranks = self._steps, self._reading, self.ranks.size
        if not self._order.is_open:
            self.late_set_epochs = epoch_numbers.read(self.options)
        if not self._size or steps.grouping == "keep last":  # as torch's BatchSampler reads it
            self._size = steps.size
        units, width = reading.next_step(self._size * ranks)
        start, count = reading.place, len(units)
        share = width // ranks if count == width else steps.share(count, self._size)
        if not share:
            reading.backlog = list(units)  # a state holds them, for a resume with smaller batches
            return None
        reading.place += count
        mine = units if ranks == 1 else steps.deal(units, share, reading.head)
        position = start + self.ranks.rank
        if steps.grouper is not None:
            work = IndexWork(self._key, position, ranks, mine)
        else:
            scale = _POSITIONS_PER_BATCH if self.options.batched else 1
            work = IndexWork(self._key, position * scale, 1, mine[0])
        return _Step(shard, work, None, False, start, units)

    def task_at(self, place: int, shard: int) -> Task | None:
        """The step that starts after that many units, in an epoch that has not been read."""
        self._order.open(self._steps.size)
        self._reading.skip_to(place)
        return self.next_task(shard) if self._order.taken == place else None

    def start_of_order(self) -> list[int | None]:
        return self._order.start

    def step_of(self, task: Task) -> int | None:
        if self.options.in_order or not isinstance(task, _Step):
            return None
        return task.start // (self._size * self.ranks.size)

    def real_samples(self, task: Task) -> slice:
        units, ranks = task.units if isinstance(task, _Step) else (), self.ranks
        if not (real := len(range(ranks.rank, len(units), ranks.size))):
            return slice(0)
        is_padded = self._steps.grouper is not None and len(task.work.indices) > real
        return slice(-1 if is_padded else None)

    def describe(self, work: IndexWork, /) -> str:
        return name_indices(work.indices if self.options.batched else [work.indices])

    def merge(self, before: ShardState, work: IndexWork, update: ShardState, /) -> ShardState:
        if update.own is not None or not update.behind:
            return update
        redo = before.redo if before.redo is not None and update.behind > 1 else []
        indices = list(work.indices) if isinstance(work.indices, Rows) else work.indices
        redo[update.behind - 1 :] = [(work.key, work.position, work.stride, indices)]
        return update._replace(own=before.own, redo=redo)

    def split(self, work: IndexWork, most: int, /) -> Sequence[IndexWork]:
        """All samples but the last, whose random draws `collate_fn` goes on from."""
        options = self.options
        is_a_list = self._steps.grouper is not None or work.indices.__class__ is list
        if not (options.batched and is_a_list) or options.concurrency > 1 or self.plan.seed is None:
            return ()
        if loads_in_bulk(options.dataset) or TensorGather.of(options.dataset) is not None:
            return ()
        indices = list(cast("Sequence[object]", work.indices))[:-1]  # checked just above
        size = math.ceil(len(indices) / most)
        return [
            work.part(start, indices[start : start + size])._replace(is_part=True)
            for start in (range(0, len(indices), size) if len(indices) > 1 else ())
        ]

    def join(self, work: IndexWork, results: Sequence[object], /) -> IndexWork:
        parts = cast("Sequence[dict[int, object]]", results)  # what a fetcher gives for a part
        return work._replace(loaded={at: each for part in parts for at, each in part.items()})

    def generators(self) -> Generators:
        return self._order.draws.depends_on()

    def capture(self, position: Position, epoch: Epoch | None) -> Position:
        position = super().capture(position, epoch)
        order, running, saved, sampler = self._order, position.running, None, None
        if epoch is not None and (running or order.met_end):
            pending = epoch.scheduler.undelivered().tasks if running else []
            runs = [(task.start, task.units) for task in pending if isinstance(task, _Step)]
            saved = save_order(self._reading, runs)
        if not (running and order.is_open) or order.met_end:
            iterated = order.met_end or position.after_a_reading
            frozen = self._retired_sampler or Frozen(self._steps.sampler)
            sampler = frozen.save(iterated=iterated)
        has_own = any(each and each.own for each in position.shards or ())
        # A sampler with `set_epoch` promises that its order follows from that number.
        draws_for_itself = any(name.startswith(KEPT) for name in position.generators) and not (
            hasattr(self._steps.sampler, "set_epoch") or self.options.distributed
        )
        return replace(
            position,
            order=saved if saved and (running or saved.own) else None,
            sampler=sampler,
            selection_digest=self._selection_digest if running else None,
            rank_bound=position.rank_bound or (running and has_own) or draws_for_itself,
        )

    def retire(self, epoch: Epoch) -> None:
        self._retired_sampler = Frozen(self._steps.sampler)
        self._order.retire(is_over=epoch.workers is None)

    def states_now(self, epoch: Epoch) -> Sequence[ShardState]:
        tasks, states, _ = epoch.scheduler.undelivered()
        if self.options.num_workers or len(states) > 1 or tasks or epoch.is_rewound:
            return states
        if not states[0].batches:
            return [ShardState()]  # `capture` takes the dataset's state as it is now
        return [ShardState(states[0].batches, own=own_state.snapshot(self.options.dataset))]

    def restore(self, saved: Position) -> None:
        super().restore(saved)
        order, sampler = saved.order, self._steps.sampler
        if self.options.placement == "inline" and len(self.states) == 1 and self.states[0].current:
            # Now, since it may set a generator that the epoch's order is about to be drawn from.
            own_state.restore(self.options.dataset, self.states[0].current)
            self.states = [ShardState()]
        # Under `distributed=` all ranks read one order, so any rank's snapshot of it will do.
        saved_here = saved_by_this_rank(self.options, saved)
        same_order = saved_here or bool(self.options.distributed)
        has_rest = same_order and self.has_more_after(saved)
        if has_rest and saved.selection_digest not in (None, self._digest_of_selection()):
            raise selection.other_selection()
        if not same_order:
            self._generators = {k: v for k, v in self._generators.items() if KEPT not in k}
        snapshot = order.own if order else None
        if snapshot and not (saved_here or (same_order and not snapshot.one_rank)):
            snapshot = None
        current = saved.sampler if same_order else None
        if order is not None and (saved.running or snapshot):
            self._start_over(FirstDraws(self._generators, order.first_draws), resuming=True)
            if snapshot:
                resume_from_snapshot(self._reading, order, snapshot)
            else:
                is_checked = same_order and is_foreign(sampler)
                self._replay(order, saved.generators if is_checked else None)
        if current is not None:
            self.bring_to(sampler, current)
        if not saved.running:
            self._start_over(FirstDraws(self._generators), resuming=False)
        is_known = snapshot or current or (order and order.start and same_order)
        is_told = any(hasattr(each, "set_epoch") for each in self.options.samplers())
        carries_over = saved.follows_an_epoch and not is_told
        if is_foreign(sampler) and carries_over and not is_known:
            check_sampler_keeps_nothing(sampler, self.options.dataset)

    def has_more_after(self, saved: Position) -> bool:
        return bool(saved.running and saved.order and not self._steps.is_at_its_end(saved.order))

    def _replay(self, order: SavedOrder, last_draws: GeneratorStates | None) -> None:
        try:
            resume_by_replay(self._reading, order, self._steps.size, last_draws)
        except ReplayDiffers:
            # One that draws each index anew, as with replacement, needs only the generators.
            draws_globally = any(name in GLOBALS for step in order.first_draws for name in step)
            sampler, dataset = self._steps.sampler, self.options.dataset
            if not (draws_globally and forgets_its_draws(sampler, dataset, order.origin)):
                raise
