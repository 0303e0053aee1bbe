"""Map-style datasets: each task is one batch's indices, from this rank's share of the sampler."""

import contextlib
import copy
import dataclasses
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence, Sized
from dataclasses import dataclass
from typing import Self, cast

from torch.utils.data import BatchSampler, DistributedSampler, get_worker_info

from typedmp._engine import Ranks, RunnerPlace, Task
from typedmp._loader.checkpoint import own_state
from typedmp._loader.checkpoint.draws import FirstDraws, Generators
from typedmp._loader.checkpoint.format import Position, Signature
from typedmp._loader.checkpoint.shards import ShardState
from typedmp._loader.checks.replay import warn_of_replay
from typedmp._loader.options import Options, Uneven
from typedmp._loader.sources.base import (
    EpochFacts,
    LoaderEpoch,
    LoaderRunner,
    LoaderSource,
    LoaderTask,
    Replica,
    Review,
    WorkerIdentity,
    current_state,
    length_or_none,
)
from typedmp._loader.sources.concurrent import ConcurrentRunner, is_async
from typedmp._loader.sources.direct import DirectBatches
from typedmp._loader.sources.fetching import (
    FetchSettings,
    IndexRunner,
    IndexWork,
    fetches_in_bulk,
    name_indices,
)
from typedmp._loader.sources.sampling import Grouping, Order, Progress, generators_of, is_foreign
from typedmp._loader.sources.saved_order import resume_by_replay, resume_from_snapshot, save_order
from typedmp._loader.workers.relay import Change
from typedmp._torch.loader import is_stock, is_torch_pipe

_POSITIONS_PER_BATCH = 1 << 32
"""A batch sampler's batches vary in length, so each gets a range of positions of its own."""

_MOST_PARTS = 31
"""Of an epoch's first batch, under `num_workers="auto"`."""


@dataclass(frozen=True)
class Steps:
    """How a sampler's units are cut into steps, and each step is dealt out to the ranks."""

    sampler: Iterable[object]
    grouper: BatchSampler | None
    """torch's `BatchSampler` around `sampler`, if there is one."""
    grouping: Grouping
    ranks: Ranks
    uneven: Uneven

    @classmethod
    def of(cls, options: Options, ranks: Ranks) -> Self:
        outer = options.index_sampler
        is_plain = options.batched and is_stock(outer, BatchSampler, "__iter__")
        if not (is_plain and isinstance(outer, BatchSampler)):
            return cls(outer, None, "none", ranks, options.uneven)
        grouping: Grouping = "drop last" if outer.drop_last else "keep last"
        return cls(outer.sampler, outer, grouping, ranks, options.uneven)

    @property
    def size(self) -> int:
        """Units in one rank's step. The training loop may change a BatchSampler's."""
        return 1 if self.grouper is None else int(self.grouper.batch_size)

    def share(self, units: int, size: int) -> int:
        """How many of a last step's units this rank loads."""
        each, over = divmod(units, self.ranks.size)
        extra = {"pad": over > 0, "drop": False, "keep": self.ranks.rank < over}[self.uneven]
        return 0 if self.grouping == "drop last" and each + extra < size else each + extra

    def count(self) -> int:
        whole, rest = divmod(len(cast("Sized", self.sampler)), self.size * self.ranks.size)
        return whole + bool(self.share(rest, self.size))


@dataclass(slots=True, eq=False)
class _Step(Task[IndexWork, ShardState, object]):
    """A task, with the part of the sampler's output that all ranks' tasks of its step come from."""

    start: int = 0
    units: Sequence[object] = ()


@dataclass(frozen=True, kw_only=True)
class IndexSettings(FetchSettings):
    """Chooses and opens the runner for a map-style dataset."""

    def open(
        self, replica: Replica, shard: int, state: ShardState, place: RunnerPlace
    ) -> LoaderRunner[IndexWork]:
        replica.reseed_after_resume(shard, place.resume_key)  # first: a dataset may load generators
        if self.concurrency > 1 or is_async(replica.dataset):
            runner: IndexRunner = ConcurrentRunner(replica, self)
        else:
            runner = IndexRunner(replica, self)
        # Otherwise this copy has been through that epoch itself.
        if place.resume_key or not state.from_earlier_epoch:
            runner.go_to(state)
        replica.apply(self.changes)
        return runner


class IndexedSource(LoaderSource[IndexWork]):
    """Anything with `__getitem__`. A shard is a worker's copy of the dataset."""

    kind = "map"
    can_resize_batches = True

    def __init__(self, options: Options, facts: EpochFacts) -> None:
        super().__init__(options, facts)
        self.repeatable = True
        self.tracks_shards = own_state.keeps_state(options.dataset)
        self.any_worker = options.automatic and not self.tracks_shards
        self._steps = Steps.of(options, self.ranks)
        keyed = facts.order_key is not None
        self._generators = generators_of(self._steps.sampler, options.samplers(), keyed=keyed)
        self._key = self._size = 0
        self._start_over(FirstDraws(self._generators), resuming=False)

    def _start_over(self, draws: FirstDraws, *, resuming: bool) -> None:
        options, steps = self.options, self._steps
        holds_units = resuming or options.num_workers > 0 or options.concurrency > 1
        copies = steps.grouper is None and (holds_units or self.ranks.size > 1)
        self._order = Order(
            steps.sampler, steps.grouping, draws, self.facts.order_key, copies=copies
        )
        self._progress = Progress(self._order, self.ranks.size)

    @classmethod
    def check(cls, options: Options) -> None:
        stateful = own_state.keeps_state(options.dataset)
        if options.distributed and is_torch_pipe(options.dataset):
            raise cls.cannot_split(options)
        if options.distributed and any(
            isinstance(sampler, DistributedSampler) for sampler in options.samplers()
        ):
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
        steps = Steps.of(dataclasses.replace(options, index_sampler=declared), Ranks())
        grouped = steps.grouper is not None
        return {
            "dataset length": length_or_none(options.dataset),
            "batch size": steps.size if grouped else options.batch_size,
            "drop_last": steps.grouping == "drop last" if grouped else bool(options.drop_last),
            "sampler": type(steps.sampler).__name__,
            "sampler length": length_or_none(steps.sampler),
        }

    @classmethod
    def length(cls, options: Options, shards: int | None) -> int:
        if (ranks := options.data_ranks()).size > 1:
            return Steps.of(options, ranks).count()
        return len(cast("Sized", options.index_sampler))  # or else it raises, as in torch

    @classmethod
    def keeps_workers_of(cls, options: Options) -> bool:
        stateless = not own_state.keeps_state(options.dataset)
        return super().keeps_workers_of(options) or (options.automatic and stateless)

    @classmethod
    def rank_keys(cls, options: Options) -> range:
        alike = options.in_order and not own_state.keeps_state(options.dataset)
        return range(0) if options.distributed and alike else super().rank_keys(options)

    def open_sampler(self, *, keep: bool) -> None:
        if self._steps.grouper is None:  # a BatchSampler waits for its first batch
            self._order.open() if keep else self._order.open_and_drop()

    def shard_count(self, pinned: int | None) -> int:
        return 1 if self.any_worker else super().shard_count(pinned)

    def identities(self) -> Sequence[WorkerIdentity]:
        return () if self.any_worker else super().identities()

    def plan(self, changes: Sequence[Change]) -> None:
        options, self._key = self.options, self.samples_key()
        self.settings = IndexSettings(
            key=self._key,
            seeded=self.facts.seed is not None,
            batched=options.batched,
            changes=changes,
            snapshot_every=options.snapshot_every_n_steps,
            skips_errors=options.skip_errors > 0,
            retries=options.retries,
            concurrency=options.concurrency,
        )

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

    def may_read_further(self) -> bool:
        # The loop may draw from a sampler's generator too, refill a list, or resize the batches.
        sampler, size = self._steps.sampler, self._steps.size
        is_known = not is_foreign(sampler) and sampler.__class__ is not list
        is_drawn = self.facts.order_key is not None or getattr(sampler, "generator", None) is None
        is_steady = self._steps.grouper is None or size == self.options.batch_size
        return is_known and is_drawn and is_steady and not self.tracks_shards

    def agreement(self) -> Review | None:
        return self.lockstep(over_gloo=False) if self.options.skip_errors else None

    def next_task(self, shard: int, /) -> LoaderTask[IndexWork] | None:
        steps, ranks, progress = self._steps, self.ranks, self._progress
        if not self._size or steps.grouping == "keep last":  # as torch's BatchSampler reads it
            self._size = steps.size
        width = self._size * ranks.size
        if progress.backlog or progress.delivered:
            units, width = progress.take_from_backlog(width)
        else:
            units = progress.read(width)
        start, mine, count = progress.place, units, len(units)
        share = width // ranks.size if count == width else steps.share(count, self._size)
        if not share:
            progress.backlog = list(units)  # a state holds them, for a resume with smaller batches
            return None
        progress.place += count
        if ranks.size > 1:
            padded = itertools.chain(units, itertools.cycle(progress.head))
            mine = list(itertools.islice(padded, ranks.rank, share * ranks.size, ranks.size))
        position, saving = start + ranks.rank, self.tracks_shards and self.facts.is_saving()
        if steps.grouper is not None:
            work = IndexWork(self._key, position, ranks.size, mine, saving)
        else:
            scale = _POSITIONS_PER_BATCH if self.options.batched else 1
            work = IndexWork(self._key, position * scale, 1, mine[0], saving)
        return _Step(shard, work, None, 1, start, units)

    def direct(self) -> DirectBatches | None:
        options, steps = self.options, self._steps
        # Another sampler would see that it is asked once more after the last batch.
        if steps.grouper is None or is_foreign(steps.sampler):
            return None
        is_plain = self.facts.seed is None and not (options.skip_errors or options.retries)
        is_alone = self.ranks.size == len(self.states) == 1 and get_worker_info() is None
        if not (is_plain and is_alone) or self.tracks_shards or is_async(options.dataset):
            return None
        return DirectBatches(options, self._progress, steps.grouper, self._size, self._key)

    def describe(self, work: IndexWork, /) -> str:
        return name_indices(work.indices if self.options.batched else [work.indices])

    def merge(self, before: ShardState, work: IndexWork, update: ShardState, /) -> ShardState:
        if update.own is not None or not update.behind:
            return update
        redo = before.redo if before.redo is not None and update.behind > 1 else []
        redo[update.behind - 1 :] = [tuple(work[:4])]
        return update._replace(own=before.own, redo=redo)

    def split(self, work: IndexWork, /) -> Sequence[IndexWork]:
        """All samples but the last, whose random draws `collate_fn` goes on from."""
        options = self.options
        can_split = self.any_worker and options.batched and options.concurrency == 1
        if not can_split or fetches_in_bulk(options.dataset) or self.facts.seed is None:
            return ()
        if self._steps.grouper is None and work.indices.__class__ is not list:
            return ()
        indices = list(cast("Sequence[object]", work.indices))[:-1]  # checked just above
        size = math.ceil(len(indices) / _MOST_PARTS)
        return [
            work._replace(
                position=work.position + start * work.stride,
                indices=indices[start : start + size],
                is_part=True,
            )
            for start in (range(0, len(indices), size) if len(indices) > 1 else ())
        ]

    def join(self, work: IndexWork, results: Sequence[object], /) -> IndexWork:
        parts = cast("Sequence[dict[int, object]]", results)  # what a part's runner returns
        return work._replace(loaded={at: each for part in parts for at, each in part.items()})

    def upcoming(self) -> Iterator[LoaderTask[IndexWork]]:
        sampler = self._steps.sampler
        unknown = is_foreign(sampler) or type(sampler) in (list, tuple)  # a loop may refill those
        if unknown or not self.any_worker or self.facts.seed is None:
            return
        with contextlib.suppress(Exception):  # the epoch itself will raise it
            facts = dataclasses.replace(self.facts, number=self.facts.number + 1)
            following = IndexedSource(self.options, facts)
            if is_stock(sampler, DistributedSampler):
                following._order.sampler = guess = copy.copy(sampler)
                vars(guess)["epoch"] += 1
            following.plan(())
            yield from iter(lambda: following.next_task(0), None)

    def order_generators(self) -> Generators:
        return self._order.draws.depends_on()

    def capture(self, position: Position, epoch: LoaderEpoch[IndexWork] | None) -> None:
        super().capture(position, epoch)
        order, running = self._order, position["running"]
        if epoch is not None and (running or order.met_end):
            pending = epoch.scheduler.undelivered() if running else []
            runs = [(task.start, task.units) for task in pending if isinstance(task, _Step)]
            saved = save_order(self._progress, runs)
            position["order"] = saved if running or saved["own"] else None
        if not (running and order.is_open) or order.met_end:
            iterated = order.met_end or position["epoch"] > 0
            position["sampler"] = current_state(self._steps.sampler, iterated=iterated)
        if self.tracks_shards:
            position["rank_bound"] |= running
            self._note_lost_states(position)

    def states_now(self, epoch: LoaderEpoch[IndexWork]) -> Sequence[ShardState]:
        states = epoch.scheduler.states()
        if self.options.num_workers or len(states) > 1 or epoch.scheduler.undelivered():
            return states
        return [ShardState(states[0].batches, own=own_state.snapshot(self.options.dataset))]

    def _note_lost_states(self, position: Position) -> None:
        if any(each and each["batches"] and not each["own"] for each in position["shards"] or ()):
            position["inexact"].append(
                f"{type(self.options.dataset).__name__} has no usable state_dict: it raised, or"
                " gave more than plain data. So the dataset's own state is not restored."
            )

    def restore(self, saved: Position, known: Sequence[Position]) -> None:
        super().restore(saved, known)
        order, sampler = saved["order"], self._steps.sampler
        # Under `distributed=` all ranks read one order, so any rank's snapshot of it will do.
        saved_here = self.saved_by_this_rank(saved)
        same_order = saved_here or bool(self.options.distributed)
        snapshot = order and order["own"]
        if snapshot and not (saved_here or (same_order and not snapshot["one_rank"])):
            snapshot = None
        current = saved["sampler"] if same_order else None
        if order is not None and (saved["running"] or snapshot):
            self._start_over(FirstDraws(self._generators, order["first_draws"]), resuming=True)
            if snapshot:
                resume_from_snapshot(self._progress, order, snapshot)
            else:
                resume_by_replay(self._progress, order, self._steps.size)
        if current is not None:
            self.bring_to(sampler, current)
        if not saved["running"]:
            self._start_over(FirstDraws(self._generators), resuming=False)
        begun = order is not None and saved["running"] and order["origin"] > 0
        # A sampler with `set_epoch` promises that its order follows from that number.
        carries_over = saved["follows_an_epoch"] and not hasattr(sampler, "set_epoch")
        if is_foreign(sampler) and not (snapshot or current) and (begun or carries_over):
            warn_of_replay(sampler, begun=begun)
