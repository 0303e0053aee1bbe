"""typedmp's pipes: each shard is a cursor, which can be opened anywhere from a small state."""

import functools
import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from typedmp._engine import (
    Cursor,
    Dispatcher,
    LoadablePipe,
    Lockstep,
    Notice,
    OnSample,
    PipeEpoch,
    Ranks,
    Remarks,
    RunnerPlace,
    SimpleRunner,
    warn,
)
from typedmp._loader.checkpoint.format import Position, SavedShard, Signature
from typedmp._loader.checkpoint.shards import ShardState
from typedmp._loader.options import Options
from typedmp._loader.sources.base import (
    PIPE,
    EpochFacts,
    LoaderEpoch,
    LoaderReply,
    LoaderRunner,
    Replica,
    Review,
    WorkerIdentity,
)
from typedmp._loader.sources.streaming import Batcher, StreamSettings, StreamSource, StreamWork
from typedmp._loader.workers.relay import Change
from typedmp._random import mix, reseed
from typedmp._torch.loader import draw_seed

_AUTOMATIC_SHARDS = 8
"""Under `num_workers="auto"`. Each shard has buffers of its own, and a short last batch."""

_RANK_KEYS = 1024
"""A split pipe's state has keys for this many ranks, so that any number up to it finds them all."""


def is_pipe(dataset: object) -> bool:
    return hasattr(type(dataset), "__typedmp_stream__")


class _Pipe(Protocol):
    """What `is_pipe` accepts."""

    def __typedmp_stream__(self) -> LoadablePipe: ...


def loadable(pipe: _Pipe) -> LoadablePipe:
    return pipe.__typedmp_stream__()


class Home(NamedTuple):
    """Which part of the data a shard is. It stays the same when another rank takes it over."""

    rank: int
    ranks: int
    shard: int
    shards: int


class PipeSource(StreamSource):
    """A pipe, split over ranks and over each rank's shards."""

    kind = "pipe"
    has_cursors = True

    def __init__(self, options: Options, facts: EpochFacts) -> None:
        super().__init__(options, facts)
        self.movable = options.automatic and loadable(options.dataset).reopens_cheaply()
        self._homes: Sequence[Home] | None = None
        """Set if the shards were saved by another number of ranks."""
        self._known: Sequence[Position] = ()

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
    def length(cls, options: Options, shards: int | None) -> int:
        """Each shard makes its own batches, and so has its own short last one."""
        ranks, pipe = options.data_ranks(), loadable(options.dataset)
        shards, size = shards or cls._default_shards(options), options.batch_size or 1
        rounded = math.floor if options.drop_last else math.ceil

        def batches(rank: int) -> int:
            epoch = PipeEpoch(0, shards, rank, ranks.size, options.pipe_shuffle)
            return sum(rounded(items / size) for items in pipe.shard_lengths(epoch))

        shortest = options.uneven == "drop" or pipe.stops_with_shortest_rank()
        if not ranks.can_talk or (options.uneven == "keep" and not shortest):
            return batches(ranks.rank)
        return (min if shortest else max)(map(batches, range(ranks.size)))

    @classmethod
    def keeps_workers_of(cls, options: Options) -> bool:
        is_all_ours = options.automatic and loadable(options.dataset).reopens_cheaply()
        return super().keeps_workers_of(options) or is_all_ours

    @classmethod
    def useful_workers(cls, options: Options) -> int | None:
        shards = loadable(options.dataset).useful_shards()
        return None if shards is None else max(math.ceil(shards / options.data_ranks().size), 1)

    @classmethod
    def pins_memory(cls, options: Options) -> bool:
        return options.pin_memory or loadable(options.dataset).pins_memory()

    @classmethod
    def rank_keys(cls, options: Options) -> range:
        if not options.distributed:
            return super().rank_keys(options)
        ranks = options.data_ranks()
        return range(ranks.rank, math.ceil(ranks.size / _RANK_KEYS) * _RANK_KEYS, ranks.size)

    @classmethod
    def check_other_ranks(cls, options: Options, known: Sequence[Position]) -> bool:
        if not options.distributed:
            return False
        ranks, saved_by = options.data_ranks(), known[0]["ranks"]
        needed = range(ranks.rank, saved_by, ranks.size) if ranks.can_talk else range(saved_by)
        if not set(needed) <= {position["rank"] for position in known}:
            return False
        # Each rank reaches the same answer from any one shard, so none has to ask the others.
        home, _ = next(iter(_with_homes(known[0])))
        source = cls(options, EpochFacts(known[0]["epoch"], options.seed, shared_seed=0))
        return home.ranks * (1 if source._has_dispatcher(home) else home.shards) >= ranks.size

    @classmethod
    def _default_shards(cls, options: Options) -> int:
        if not options.automatic:
            return options.num_workers or 1
        most = _AUTOMATIC_SHARDS  # for ranks, which must agree even if their machines differ
        if not options.distributed:
            can_grow = loadable(options.dataset).reopens_cheaply()
            most = max(most if can_grow else 1, options.num_workers)
        return min(most, cls.useful_workers(options) or most)

    def restore(self, saved: Position, known: Sequence[Position]) -> None:
        self._known = known

    def draw_pipe_seed(self, *, again: bool) -> None:
        if not again:
            key = self.facts.order_key
            self.pipe_seed = draw_seed(self.options.generator) if key is None else key

    def shard_count(self, pinned: int | None) -> int:
        return pinned or self._default_shards(self.options)

    def identities(self) -> Sequence[WorkerIdentity]:
        return [WorkerIdentity(home.shard, home.shards) for home in self._all_homes()]

    def load_shards(self, saved: Position) -> list[ShardState] | None:
        shards = saved["shards"]
        if shards is None:
            return None
        if saved["running"] and self.options.distributed and saved["ranks"] != self.ranks.size:
            dealt = self._deal()
            self._homes, shards = [home for home, _ in dealt], [shard for _, shard in dealt]
            self.first_shard = 0
        elif any(each and each["home"] for each in shards):
            self._homes = [Home(*each["home"]) for each in shards if each and each["home"]]
        return [ShardState.load(each, trust_own=False) for each in shards]

    def _deal(self) -> list[tuple[Home, SavedShard | None]]:
        """This rank's part of the shards that another number of ranks has saved."""
        ranks, saved_by = self.ranks, self._known[0]["ranks"]
        everyone = itertools.chain.from_iterable(ranks.gather(self._known))
        by_rank = {position["rank"]: position for position in everyone}
        shards = [each for rank in range(saved_by) for each in _with_homes(by_rank[rank])]
        lots = [[each] for each in shards]
        if self._has_dispatcher(shards[0][0]):
            shards.sort(key=lambda each: each[0])
            lots = [list(lot) for _, lot in itertools.groupby(shards, lambda each: each[0].rank)]
        if len(lots) % ranks.size and self.options.uneven != "keep":
            warn(
                f"The {len(lots)} saved parts of this pipe do not divide among {ranks.size} ranks,"
                f" so for the rest of this epoch uneven={self.options.uneven!r} will"
                f" {'repeat' if self.options.uneven == 'pad' else 'drop'} many batches."
            )
        return [each for lot in lots[ranks.rank :: ranks.size] for each in lot]

    def plan(self, changes: Sequence[Change]) -> None:
        options, homes = self.options, self._all_homes()
        if self.ranks.size > 1 and not self.ranks.can_talk and options.uneven != "keep":
            warn(
                "Ranks that are given as (rank, size) cannot talk to each other, so they may get"
                " different numbers of batches from a pipe. Pass a process group as distributed=,"
                ' or uneven="keep" if that is fine.'
            )
        self.settings = PipeSettings(
            key=self.samples_key(),
            seeded=self.facts.seed is not None,
            batched=options.batched,
            changes=changes,
            snapshot_every=options.snapshot_every_n_steps,
            batch_size=options.batch_size or 1,
            drop_last=options.drop_last,
            shards=[(self._epoch_of(home), home.shard) for home in homes],
        )
        firsts = {home.rank: home for home in homes}
        made = {rank: self._dispatcher_of(home) for rank, home in firsts.items()}
        if dispatchers := {rank: each for rank, each in made.items() if each is not None}:
            self.dispatcher = _Dispatchers(dispatchers, homes)

    def agreement(self) -> Review | None:
        if loadable(self.options.dataset).stops_with_shortest_rank():
            ranks = self.ranks if self.options.distributed else Ranks.current()
            return Lockstep(ranks, over_gloo=True).stop_together if ranks.can_talk else None
        return self.lockstep(over_gloo=True)

    def capture(self, position: Position, epoch: LoaderEpoch[StreamWork] | None) -> None:
        super().capture(position, epoch)
        if position["running"]:
            position["rank_bound"] |= bool(self.options.distributed)
        if self._homes is not None and position["running"] and position["shards"]:
            shards = [each or ShardState().save() for each in position["shards"]]
            homed = zip(shards, self._homes, strict=True)
            position["shards"] = [{**shard, "home": list(home)} for shard, home in homed]

    def left_over(self, epoch: LoaderEpoch[StreamWork]) -> Sequence[ShardState]:
        return [ShardState()] * len(self.states) if self._homes is None else ()

    def add_dataset_state(
        self, position: Position, states: Sequence[ShardState]
    ) -> Sequence[ShardState]:
        return states  # the cursors hold the states of a pipe's own steps

    def _all_homes(self) -> Sequence[Home]:
        ranks, count = self.ranks, len(self.states)
        return self._homes or [Home(ranks.rank, ranks.size, n, count) for n in range(count)]

    def _epoch_of(self, home: Home) -> PipeEpoch:
        options, seeded = self.options, self.facts.seed is not None
        return PipeEpoch(
            seed=(self.pipe_seed or 0) >> 1,
            shards=home.shards,
            rank=home.rank,
            ranks=home.ranks,
            shuffle=options.pipe_shuffle,
            reseed=functools.partial(_reseed_at, mix(self.samples_key(), PIPE)) if seeded else None,
            retries=options.retries,
            skips_errors=options.skip_errors > 0,
            skip_limit=options.skip_errors,
        )

    def _has_dispatcher(self, home: Home) -> bool:
        """One feeds all the shards of its first rank, so those have to stay together."""
        if (dispatcher := self._dispatcher_of(home)) is not None:
            dispatcher.close()
        return dispatcher is not None

    def _dispatcher_of(self, home: Home) -> Dispatcher | None:
        return loadable(self.options.dataset).dispatcher(self._epoch_of(home))


def _with_homes(position: Position) -> Iterable[tuple[Home, SavedShard | None]]:
    """One rank's saved shards, from the one whose turn it was."""
    shards = position["shards"] or []
    for step in range(len(shards)):
        number = (position["next_shard"] + step) % len(shards)
        shard = shards[number]
        own = position["rank"], position["ranks"], number, len(shards)
        yield Home(*((shard and shard["home"]) or own)), shard


def _reseed_at(key: int, site: int, position: int) -> None:
    reseed(mix(key, site, position))


class _Dispatchers:
    """Passes each shard's requests to the dispatcher of the rank that it first belonged to."""

    def __init__(self, by_rank: dict[int, Dispatcher], homes: Sequence[Home]) -> None:
        self._by_rank, self._homes = by_rank, homes

    def serve(self, shard: int, request: object, /) -> object:
        home = self._homes[shard]
        return self._by_rank[home.rank].serve(home.shard, request)

    def pause(self) -> None:
        for dispatcher in self._by_rank.values():
            dispatcher.pause()

    def resume(self) -> None:
        for dispatcher in self._by_rank.values():
            dispatcher.resume()

    def close(self) -> None:
        for dispatcher in self._by_rank.values():
            dispatcher.close()


@dataclass(frozen=True, kw_only=True)
class PipeSettings(StreamSettings):
    """How to load a pipe."""

    shards: Sequence[tuple[PipeEpoch, int]]
    """For each of this rank's shards, its epoch and its number in that."""

    def open(
        self, replica: Replica, shard: int, state: ShardState, place: RunnerPlace
    ) -> LoaderRunner[StreamWork]:
        replica.reseed_after_resume(shard, place.resume_key)
        replica.apply(self.changes)
        epoch, number = self.shards[shard]
        batcher = Batcher(replica, self, mix(self.key, epoch.rank, number), state.batches)
        batcher.seed(-1)
        cursor = loadable(replica.dataset).open(epoch, number, place.link, state.cursor)
        batcher.items = iter(cursor)
        return PipeRunner(cursor, batcher)


class PipeRunner(SimpleRunner[StreamWork, ShardState]):
    """Loads batches from one cursor."""

    def __init__(self, cursor: Cursor, batcher: Batcher) -> None:
        self._cursor, self._batcher = cursor, batcher

    def run(self, work: StreamWork, on_sample: OnSample | None, /) -> LoaderReply:
        reply = self._batcher.next(work.size)
        reply.state = ShardState(self._batcher.count, cursor=self._cursor.state())
        skipped, warnings, step_seconds = self._cursor.report()
        if skipped or warnings or step_seconds:
            notices = [Notice("warning", text) for text in warnings]
            notices += reply.remarks.notices if reply.remarks else ()
            reply.remarks = Remarks(skipped, notices, step_seconds)
        return reply

    def pause(self) -> None:
        self._cursor.pause()

    def resume(self) -> None:
        self._cursor.resume()

    def close(self) -> None:
        self._cursor.close()
