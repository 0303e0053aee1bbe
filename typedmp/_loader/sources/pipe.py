"""typedmp's pipes: each shard is a cursor, which can be opened anywhere from a small state."""

import contextlib
import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from typedmp._engine import Dispatcher, Epoch, Lockstep, PipeEpoch, Ranks, Reply, SavedCursor, Task
from typedmp._errors import StateError
from typedmp._loader.checkpoint.format import Signature
from typedmp._loader.checkpoint.holdings import remembered_by_functions
from typedmp._loader.checkpoint.own_state import keeps_state
from typedmp._loader.checkpoint.position import Position, SavedShard
from typedmp._loader.checkpoint.shards import ShardState
from typedmp._loader.checks.selection import digest_of_names, other_selection
from typedmp._loader.fetchers.pipe import Gathered, Padding, PipeWork, pipe_epoch
from typedmp._loader.options import Options, loadable
from typedmp._loader.plan import EpochPlan, Shard, saved_by_this_rank, shards_of
from typedmp._loader.sources.base import Review
from typedmp._loader.sources.leftovers import gathering_tasks, with_gathered_samples
from typedmp._loader.sources.stream import StreamSource
from typedmp._loader.workers.changes import Change
from typedmp._random import mix
from typedmp._torch.loader import draw_seed

_FILES_HAVE_CHANGED = "the pipe's files have changed in number or name since this state was saved"
_RANK_KEYS = 1024
"""A split pipe's state has keys for this many ranks, so that any number up to it finds them all."""


class PipeSource(StreamSource):
    """A pipe, split over ranks and over each rank's shards."""

    def __init__(self, options: Options, plan: EpochPlan) -> None:
        super().__init__(options, plan)
        self._pipe = loadable(options.dataset)
        self.can_be_tuned = options.automatic and self._pipe.reopens_cheaply()
        self.pins_memory |= self._pipe.pins_memory()
        self._was_dealt = False
        self._has_names = self._pipe.has_names()
        self.keeps_its_streams = not self._has_names
        self._files_digest: int | None = None
        self._selection_digest = None if self._has_names else digest_of_names(self._pipe.lists())
        self._epoch = PipeEpoch(0)
        self._agreed_batches: int | None = None
        """How many batches each rank gives, where ranks that cannot talk have to work that out."""

    @classmethod
    def check(cls, options: Options) -> None:
        super().check(options)
        if options.placement == "thread":
            loadable(options.dataset).check_threads()

    @classmethod
    def describe_data(cls, options: Options) -> Signature:
        return {
            "pipe": loadable(options.dataset).fingerprint(),
            "shuffle": options.pipe_shuffle,
            "batch size": options.batch_size,
            "drop_last": bool(options.drop_last),
        }

    @classmethod
    def length(cls, options: Options, position: Position) -> int:
        ranks, shards = options.data_ranks(), len(shards_of(options, position))
        is_synced = ranks.can_talk and loadable(options.dataset).stops_with_shortest_rank()
        if options.uneven == "keep" and not is_synced:
            return _batches(options, shards, ranks.rank)
        counts = [_batches(options, shards, rank) for rank in range(ranks.size)]
        pads = options.uneven == "pad" and not is_synced
        if is_synced or not ranks.can_talk:
            return max(counts) if pads else min(counts)
        return (sum(counts) + pads * (ranks.size - 1)) // ranks.size

    @classmethod
    def has_random_order(cls, options: Options) -> bool:
        return loadable(options.dataset).draws_from_seed(options.pipe_shuffle)

    @classmethod
    def changed_data(cls, options: Options, position: Position) -> str | None:
        if not (position.running and position.shards):
            return None
        pipe = loadable(options.dataset)
        shard, _ = next(iter(_in_turn(position)))
        epoch = PipeEpoch(0, shard.of * shard.ranks, retries=options.retries)
        if pipe.has_names():
            saved = [
                SavedCursor(home.overall, each.cursor, bool(each.leftovers_given))
                for home, each in _in_turn(position)
                if each is not None
            ]
            epoch = replace(epoch, shuffle=options.pipe_shuffle, split_rule=position.split_rule)
            return pipe.changed_sources(epoch, saved)
        is_same = position.files_digest is None or position.files_digest == pipe.files_digest(epoch)
        return None if is_same else _FILES_HAVE_CHANGED

    @classmethod
    def rank_keys(cls, options: Options) -> range:
        if not options.distributed:
            return super().rank_keys(options)
        ranks = options.data_ranks()
        return range(ranks.rank, math.ceil(ranks.size / _RANK_KEYS) * _RANK_KEYS, ranks.size)

    @classmethod
    def can_deal(cls, options: Options, known: Sequence[Position]) -> bool:
        if not options.distributed:
            return False
        ranks, saved_by = options.data_ranks(), known[0].ranks
        needed = range(ranks.rank, saved_by, ranks.size) if ranks.can_talk else range(saved_by)
        if not set(needed) <= {position.rank for position in known}:
            return False
        # Each rank reaches the same answer from any one shard, so none has to ask the others.
        shard, _ = next(iter(_in_turn(known[0])))
        return shard.ranks * (1 if _is_tied(options, known[0], shard) else shard.of) >= ranks.size

    @classmethod
    def deal(cls, options: Options, position: Position, known: Sequence[Position]) -> Position:
        ranks = options.data_ranks()
        if not (position.running and options.distributed and position.ranks != ranks.size):
            return position
        by_rank = {each.rank: each for each in itertools.chain(*ranks.gather(known))}
        # In the order in which their batches were due, so that the sequence goes on.
        turns = itertools.zip_longest(*(_in_turn(by_rank[rank]) for rank in range(position.ranks)))
        shards: list[tuple[Shard, SavedShard | None]] = [*filter(None, itertools.chain(*turns))]
        lots = [[each] for each in shards]
        if _is_tied(options, position, shards[0][0]):
            shards.sort(key=lambda each: each[0])
            lots = [list(lot) for _, lot in itertools.groupby(shards, lambda each: each[0].rank)]
        ours = itertools.chain(*lots[ranks.rank :: ranks.size])
        return replace(position, shards=tuple(itertools.starmap(_with_home, ours)), next_shard=0)

    def streams(self) -> Sequence[object]:
        return self._pipe.wrapped()

    def remembered(self) -> dict[str, object]:
        return remembered_by_functions(self._pipe)

    def restore(self, saved: Position) -> None:
        super().restore(saved)
        self._was_dealt = saved.was_dealt
        self._files_digest = saved.files_digest if saved.running else None
        is_ours = bool(self.options.distributed) or saved_by_this_rank(self.options, saved)
        is_checked = is_ours and not self._has_names
        differs = saved.selection_digest not in (None, self._selection_digest)
        if is_checked and differs and self.has_more_after(saved):
            raise other_selection()

    def indexed_data(self) -> Sequence[object]:
        streams = (each for each in self.streams() if not keeps_state(each))
        return [] if self._has_names else [*self._pipe.lists(), *self._pipe.map_pipes(), *streams]

    def has_more_after(self, saved: Position) -> bool:
        try:
            return saved.running and saved.steps < self.length(self.options, saved)
        except TypeError:  # it has no length
            return True

    def draw_pipe_seed(self) -> int:
        key = self.plan.order_key
        if self.ranks.size > 1 and not self.ranks.can_talk and self.plan.options.seed is None:
            # Each rank may have drawn its own, and all have to split the pipe alike.
            key = key if self.has_random_order(self.options) else mix(0, self.plan.number)
        return draw_seed(self.options.generator) if key is None else key

    def begin(self, plan: EpochPlan, changes: Sequence[Change]) -> None:
        self._check_marker()
        self._agreed_batches = self._batches_without_talking()
        self._epoch = self._pipe.begin(pipe_epoch(plan, 0)[0])
        if self._files_digest not in (None, self._epoch.files_digest):
            raise StateError(_FILES_HAVE_CHANGED)
        if self._has_names and plan.is_under_way:
            is_counted = self._agreed_batches is not None
            saved = [
                SavedCursor(shard.overall, each.cursor, is_counted or bool(each.leftovers_given))
                for shard, each in zip(plan.shards, self.states, strict=True)
            ]
            if problem := self._pipe.changed_sources(self._epoch, saved):
                raise StateError(problem)
        super().begin(plan := replace(plan, pipe_survey=self._epoch.survey), changes)
        if self.options.num_workers and (useful := self._pipe.useful_shards()) is not None:
            self.useful_workers = max(math.ceil(useful / self.ranks.size), 1)
        if plan.split_rule > 1:
            cursors = [state.cursor for state in self.states]
            decisions = [each for state in self.states for each in state.decisions]
            self.dispatcher = self._pipe.dispatcher(self._epoch, cursors, decisions)
            return
        epochs = {shard.rank: pipe_epoch(plan, at)[0] for at, shard in enumerate(plan.shards)}
        made = {rank: self._pipe.dispatcher(epoch) for rank, epoch in epochs.items()}
        if dispatchers := {rank: each for rank, each in made.items() if each is not None}:
            self.dispatcher = _Dispatchers(dispatchers, plan.shards)

    def first_items(self) -> Sequence[tuple[str, int | None]]:
        return () if self.plan.is_under_way else self._pipe.first_items(self._epoch)

    def agreement(self) -> Review | None:
        if self._pipe.stops_with_shortest_rank():
            ranks = self.ranks if self.options.distributed else Ranks.current()
            if ranks.can_talk:
                return Lockstep(ranks, over_gloo=True).stop_together
        if self._agreed_batches is not None:
            return self._stop_after(self._agreed_batches - sum(s.batches for s in self.states))
        return self.lockstep(over_gloo=True, shares=True)

    def last_tasks(self, states: Sequence[ShardState], /) -> Sequence[Task]:
        tasks = gathering_tasks(self.plan, states)
        missing = (self._agreed_batches or 0) - sum(each.batches for each in states) - len(tasks)
        having = (at for at, each in enumerate(states) if each.batches or each.leftovers)
        if (shard := next(having, -1)) < 0 < missing:
            raise ValueError(
                f"rank {self.ranks.rank} gets no item of this pipe, so it has nothing to pad with."
                ' Pass a process group as distributed=, or uneven="keep".'
            )
        return [*tasks, *(Task(shard, Padding(self.plan.batch_size)) for _ in range(missing))]

    def merge(self, before: ShardState, work: PipeWork, update: ShardState, /) -> ShardState:
        if isinstance(work, int):
            return update
        gathered = before.gathered + (len(work.samples) if isinstance(work, Gathered) else 0)
        return before._replace(batches=before.batches + 1, gathered=gathered)

    def real_samples(self, task: Task) -> slice:
        return slice(0 if isinstance(task.work, Padding) else None)

    def states_now(self, epoch: Epoch) -> Sequence[ShardState]:
        return with_gathered_samples(super().states_now(epoch))

    def items_given(self, epoch: Epoch) -> dict[str, int]:
        states = epoch.scheduler.undelivered().states if self._has_names else ()
        return self._pipe.items_given(state.cursor for state in states)

    def capture(self, position: Position, epoch: Epoch | None) -> Position:
        position = super().capture(position, epoch)
        if not position.running:
            return position
        shards = position.shards
        if self._was_dealt:
            shards = tuple(map(_with_home, self.plan.shards, shards or ()))
        rank_bound = position.rank_bound or bool(self.options.distributed)
        split_rule, files = self.plan.split_rule, self._epoch.files_digest
        return replace(
            position,
            shards=shards,
            rank_bound=rank_bound,
            split_rule=split_rule,
            files_digest=files,
            selection_digest=self._selection_digest,
        )

    def left_over(self, epoch: Epoch) -> Sequence[ShardState]:
        return () if self._was_dealt else [ShardState()] * len(self.states)

    def _check_marker(self) -> None:
        options, world = self.options, Ranks.current()
        is_undecided = options.distributed is None and options.host_rank is None
        if is_undecided and world.size > 1 and self._pipe.has_marker():
            raise ValueError(
                f"this pipe has a sharding marker, by which torch's loader would split it among the"
                f" {world.size} ranks. Pass distributed=True for that, or distributed=False to have"
                " every rank read all of it."
            )

    def _batches_without_talking(self) -> int | None:
        options, ranks = self.options, self.ranks
        if ranks.size == 1 or ranks.can_talk or options.uneven == "keep" or self._pipe.is_endless():
            return None
        if self.plan.split_rule == 1:
            return None  # 0.2.0 began this epoch, and counted its batches in another way.
        with contextlib.suppress(TypeError):  # It has no length.
            if not self._was_dealt:
                return self.length(
                    options, Position(running=True, shards=(None,) * len(self.states))
                )
        raise ValueError(
            "Ranks that are given as (rank, size) cannot talk to each other, so"
            f" uneven={options.uneven!r} needs a pipe that has a length, on the ranks that began"
            ' its epoch. Pass a process group as distributed=, or uneven="keep".'
        )

    def _stop_after(self, batches: int) -> Review:
        steps = itertools.count()

        def review(reply: Reply, _: Callable[[], Reply]) -> Reply:
            if next(steps) < batches or reply.outcome == "end":
                return reply
            if self.options.uneven == "drop":
                return Reply("end")
            error = ValueError(
                f"rank {self.ranks.rank} has more batches than the pipe's stated length gives it,"
                " so the ranks cannot end together. Pass a process group as distributed=."
            )
            return Reply("refused", error=error)

        return review


def _batches(options: Options, shards: int, rank: int) -> int:
    """How many batches a rank makes of its own shards."""
    epoch = PipeEpoch(0, shards, rank, options.data_ranks().size, options.pipe_shuffle)
    items, size = sum(loadable(options.dataset).shard_lengths(epoch)), options.batch_size or 1
    return items // size if options.drop_last else -(-items // size)


def _in_turn(position: Position) -> Iterable[tuple[Shard, SavedShard | None]]:
    """One rank's saved shards, from the one whose turn it was."""
    shards = position.shards or ()
    for step in range(len(shards)):
        number = (position.next_shard + step) % len(shards)
        saved = shards[number]
        own = position.rank, position.ranks, number, len(shards)
        yield Shard(*((saved and saved.home) or own)), saved


def _with_home(shard: Shard, saved: SavedShard | None) -> SavedShard:
    return replace(saved or SavedShard(), home=shard)


def _is_tied(options: Options, position: Position, shard: Shard) -> bool:
    """Whether one dispatcher feeds all the shards of a saved rank, as it did in 0.2.0."""
    if position.split_rule > 1:
        return False
    epoch = PipeEpoch(0, shard.of, shard.rank, shard.ranks, options.pipe_shuffle, split_rule=1)
    return has_dispatcher(options, epoch)


def has_dispatcher(options: Options, epoch: PipeEpoch) -> bool:
    """Whether the training process reads a part of the pipe, and deals its items out."""
    if (dispatcher := loadable(options.dataset).dispatcher(epoch)) is not None:
        dispatcher.close()
    return dispatcher is not None


class _Dispatchers:
    """Passes each shard's requests to the dispatcher of the rank that it first belonged to."""

    def __init__(self, by_rank: dict[int, Dispatcher], shards: Sequence[Shard]) -> None:
        self._by_rank, self._shards = by_rank, shards

    def serve(self, shard: int, request: object, /) -> object:
        home = self._shards[shard]
        return self._by_rank[home.rank].serve(home.number, request)

    def pause(self) -> None:
        for dispatcher in self._by_rank.values():
            dispatcher.pause()

    def resume(self) -> None:
        for dispatcher in self._by_rank.values():
            dispatcher.resume()

    def close(self) -> None:
        for dispatcher in self._by_rank.values():
            dispatcher.close()
