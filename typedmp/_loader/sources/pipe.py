"""typedmp's pipes: each shard is a cursor, which can be opened anywhere from a small state."""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

from typedmp._engine import Dispatcher, Epoch, Lockstep, PipeEpoch, Ranks, warn
from typedmp._loader.checkpoint.format import Signature
from typedmp._loader.checkpoint.position import Position, SavedShard
from typedmp._loader.checkpoint.shards import ShardState
from typedmp._loader.fetchers.pipe import pipe_epoch
from typedmp._loader.options import Options, loadable
from typedmp._loader.plan import EpochPlan, Shard, shards_of
from typedmp._loader.sources.base import Review
from typedmp._loader.sources.stream import StreamSource
from typedmp._loader.workers.changes import Change
from typedmp._torch.loader import draw_seed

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
        """Each shard makes its own batches, and so has its own short last one."""
        ranks, pipe = options.data_ranks(), loadable(options.dataset)
        shards, size = len(shards_of(options, position)), options.batch_size or 1
        rounded = math.floor if options.drop_last else math.ceil

        def batches(rank: int) -> int:
            epoch = PipeEpoch(0, shards, rank, ranks.size, options.pipe_shuffle)
            return sum(rounded(items / size) for items in pipe.shard_lengths(epoch))

        shortest = options.uneven == "drop" or pipe.stops_with_shortest_rank()
        if not ranks.can_talk or (options.uneven == "keep" and not shortest):
            return batches(ranks.rank)
        return (min if shortest else max)(map(batches, range(ranks.size)))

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
        return shard.ranks * (1 if _has_dispatcher(options, shard) else shard.of) >= ranks.size

    @classmethod
    def deal(cls, options: Options, position: Position, known: Sequence[Position]) -> Position:
        ranks = options.data_ranks()
        if not (position.running and options.distributed and position.ranks != ranks.size):
            return position
        by_rank = {each.rank: each for each in itertools.chain(*ranks.gather(known))}
        shards = [each for rank in range(position.ranks) for each in _in_turn(by_rank[rank])]
        lots = [[each] for each in shards]
        if _has_dispatcher(options, shards[0][0]):  # it feeds all the shards of one saved rank
            shards.sort(key=lambda each: each[0])
            lots = [list(lot) for _, lot in itertools.groupby(shards, lambda each: each[0].rank)]
        if len(lots) % ranks.size and options.uneven != "keep":
            warn(
                f"The {len(lots)} saved parts of this pipe do not divide among {ranks.size} ranks,"
                f" so for the rest of this epoch uneven={options.uneven!r} will"
                f" {'repeat' if options.uneven == 'pad' else 'drop'} many batches."
            )
        ours = itertools.chain(*lots[ranks.rank :: ranks.size])
        return replace(position, shards=tuple(_with_home(*each) for each in ours), next_shard=0)

    def restore(self, saved: Position) -> None:
        super().restore(saved)
        self._was_dealt = saved.was_dealt

    def draw_pipe_seed(self) -> int:
        key = self.plan.order_key
        return draw_seed(self.options.generator) if key is None else key

    def begin(self, plan: EpochPlan, changes: Sequence[Change]) -> None:
        super().begin(plan, changes)
        if self.ranks.size > 1 and not self.ranks.can_talk and self.options.uneven != "keep":
            warn(
                "Ranks that are given as (rank, size) cannot talk to each other, so they may get"
                " different numbers of batches from a pipe. Pass a process group as distributed=,"
                ' or uneven="keep" if that is fine.'
            )
        if self.options.num_workers and (useful := self._pipe.useful_shards()) is not None:
            self.useful_workers = max(math.ceil(useful / self.ranks.size), 1)
        epochs = {shard.rank: pipe_epoch(plan, shard) for shard in plan.shards}
        made = {rank: self._pipe.dispatcher(epoch) for rank, epoch in epochs.items()}
        if dispatchers := {rank: each for rank, each in made.items() if each is not None}:
            self.dispatcher = _Dispatchers(dispatchers, plan.shards)

    def agreement(self) -> Review | None:
        if self._pipe.stops_with_shortest_rank():
            ranks = self.ranks if self.options.distributed else Ranks.current()
            return Lockstep(ranks, over_gloo=True).stop_together if ranks.can_talk else None
        return self.lockstep(over_gloo=True)

    def capture(self, position: Position, epoch: Epoch | None) -> Position:
        position = super().capture(position, epoch)
        if not position.running:
            return position
        shards = position.shards
        if self._was_dealt:
            shards = tuple(map(_with_home, self.plan.shards, shards or ()))
        rank_bound = position.rank_bound or bool(self.options.distributed)
        return replace(position, shards=shards, rank_bound=rank_bound)

    def left_over(self, epoch: Epoch) -> Sequence[ShardState]:
        return () if self._was_dealt else [ShardState()] * len(self.states)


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


def _has_dispatcher(options: Options, shard: Shard) -> bool:
    epoch = PipeEpoch(0, shard.of, shard.rank, shard.ranks, options.pipe_shuffle)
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
