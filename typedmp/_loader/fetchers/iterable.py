"""Loads the batches of one copy of an `IterableDataset`."""

import contextlib
import itertools
from collections.abc import Callable

from typedmp._data import FIRST_ITEMS
from typedmp._engine import BeforeSample, Fetcher, Reply, ShardPlace
from typedmp._loader.checkpoint import draws, own_state
from typedmp._loader.checkpoint.draws import FirstDraws
from typedmp._loader.checkpoint.shards import ShardState
from typedmp._loader.checks import replay
from typedmp._loader.checks.duplicates import FirstSamples
from typedmp._loader.fetchers.batching import Batcher
from typedmp._loader.plan import EpochPlan
from typedmp._loader.workers.replica import Orders, Replica
from typedmp._random import GLOBALS, borrowed_globals, mix
from typedmp._torch import loader as stock


def open_iterable(replica: Replica, orders: Orders, place: ShardPlace) -> Fetcher:
    plan, forget = orders.plan, None
    state: ShardState = place.state
    if not state.from_earlier_epoch:
        if state.own is not None:  # without one it replays from the start, with the same draws
            replica.reseed_after_resume(plan, place)
    elif plan.resume_key or place.reopened:  # or else this copy has been through that epoch itself
        # The training process's generators have been restored already, and have moved on.
        with borrowed_globals() if replica.placement == "inline" else contextlib.nullcontext():
            if state.own is not None:
                IterableFetcher(replica, plan, place.shard, state._replace(start=())).close(0)
            if state.current is not None:
                forget = own_state.bring_to(replica.dataset, state.current, iterated=True)
    replica.catch_up(orders, place)
    start = ShardState() if state.from_earlier_epoch else state
    return IterableFetcher(replica, plan, place.shard, start, forget)


class IterableFetcher(Fetcher):
    """Resumes from the dataset's own state, and replays the batches that came after that.

    A state from after the dataset's end is no place to resume at, since by then one dataset has
    started over and another has not.
    """

    def __init__(
        self,
        replica: Replica,
        plan: EpochPlan,
        shard: int,
        state: ShardState,
        forget_loaded_state: Callable[[], None] | None = None,
    ) -> None:
        dataset = self._dataset = replica.dataset
        key, count = mix(plan.samples_key, 0, shard), state.batches - state.behind
        batcher = self._batcher = Batcher(replica, plan, key, count, replays=not count)
        self._generators: draws.Generators = GLOBALS if plan.seed is None else {}
        self._draws = FirstDraws(self._generators, state.first_draws[:2])
        self._skips_snapshots = plan.options.snapshot_every_n_steps != 1
        self._start: list[int | None] = []
        self._snapshots: own_state.Snapshots | None = None
        self._forget = forget_loaded_state
        self._behind = 0
        self._first = self._has_no_snapshot = state.own is None
        if plan.pipe_seed is not None:
            stock.seed_torch_pipe(dataset, plan.pipe_seed)
        batcher.seed(-1)
        with self._draws.step():
            if state.own is None:
                self._items = iter(dataset)
            else:
                self._items, self._forget = own_state.reopen(dataset, state.own)
        batcher.items = self._items
        if state.own is None:  # not through `iter`, which some iterators take as "start over"
            batcher.items = map(self._note, map(next, itertools.repeat(self._items)))
        if state.behind:
            self._replay(state, plan.batch_size)
        if own_state.keeps_state(dataset) or own_state.keeps_state(self._items):
            self._snapshots = own_state.Snapshots(plan.options.snapshot_every_n_steps)
        if len(plan.shards) > 1 and not state.batches:
            batcher.first_samples = FirstSamples()

    def fetch(self, size: int, before_sample: BeforeSample | None, /) -> Reply:
        batcher, snapshots, own, at_the_end = self._batcher, self._snapshots, None, None
        drawn = self._first
        reply = self._next(size, before_sample)
        first_draws = self._draws.record if drawn else ()  # the source's `merge` keeps earlier ones
        if batcher.ended:
            self._forget_loaded_state()
            if snapshots is not None and self._has_no_snapshot:
                # It ended in its first batch, so only this says what the next epoch starts from.
                at_the_end = snapshots.take(self._dataset, None, now=True)
        elif snapshots is not None and reply.error is None:
            own = snapshots.take(self._dataset, self._items)
        if own is not None:
            self._behind, self._has_no_snapshot = 0, False
            if self._skips_snapshots:  # a replay from here must draw the same numbers
                first_draws = [*[*self._draws.record, {}][:2], draws.save(self._generators)]
        reply.state = ShardState(
            batcher.count,
            self._behind,
            own,
            first_draws=first_draws,
            ended=batcher.ended,
            current=at_the_end,
            start=tuple(self._start),
            failure=snapshots.failure if snapshots else None,
        )
        return reply

    def current_state(self) -> ShardState | None:
        batcher = self._batcher
        if self._snapshots is None or batcher.ended or not batcher.count:
            return None
        own = own_state.snapshot(self._dataset, self._items)
        return None if own is None else ShardState(batcher.count, 0, own, None, self._draws.record)

    def close(self, patience: float, /) -> None:
        # Dropped and not closed, since a dataset may hand out one generator for every epoch.
        self._batcher.items = self._items = iter(())
        self._forget_loaded_state()

    def _note(self, sample: object) -> object:
        replay.add_digests(self._start, [sample])
        if len(self._start) == FIRST_ITEMS:
            self._batcher.items = self._items
        return sample

    def _replay(self, state: ShardState, size: int) -> None:
        """Load batches and drop them. Any error in them was reported the first time."""
        for at_the_snapshot in state.first_draws[2:] if state.own is not None else ():
            draws.load(self._generators, at_the_snapshot)
        if state.own is None:
            self._next(size, None)
        before = draws.save(self._generators)
        while self._behind < state.behind:
            self._next(size, None)
            if len(self._start) == FIRST_ITEMS:  # a refusal need not wait for the rest
                replay.check_start(self._dataset, state.start, self._start)
        if state.own is None:
            replay.check_start(self._dataset, state.start, self._start)
        if state.ended:  # whatever it has drawn this time, nothing of it is left
            while not self._batcher.ended and self._batcher.next(size, None).error is None:
                self._batcher.count = state.batches
        elif state.last_draws is not None:
            replay.check_draws(self._dataset, self._generators, before, state.last_draws)

    def _next(self, size: int, before_sample: BeforeSample | None) -> Reply:
        self._behind += 1
        first, self._first = self._first, False
        with self._draws.step() if first else contextlib.nullcontext():
            return self._batcher.next(size, before_sample)

    def _forget_loaded_state(self) -> None:
        forget, self._forget = self._forget, None
        if forget is not None:
            forget()
