"""Loads the batches of one copy of an `IterableDataset`."""

import contextlib
from collections.abc import Callable

from typedmp._engine import BeforeSample, Fetcher, Reply, ShardPlace
from typedmp._loader.checkpoint import own_state
from typedmp._loader.checkpoint.draws import FirstDraws
from typedmp._loader.checkpoint.shards import ShardState
from typedmp._loader.checks.duplicates import FirstSamples
from typedmp._loader.fetchers.batching import Batcher
from typedmp._loader.plan import EpochPlan
from typedmp._loader.workers.replica import Orders, Replica
from typedmp._random import GLOBALS, mix
from typedmp._torch import loader as stock


def open_iterable(replica: Replica, orders: Orders, place: ShardPlace) -> Fetcher:
    plan, forget = orders.plan, None
    state: ShardState = place.state
    if not state.from_earlier_epoch:
        if state.own is not None:  # without one it replays from the start, with the same draws
            replica.reseed_after_resume(plan, place)
    elif plan.resume_key or place.reopened:  # or else this copy has been through that epoch itself
        if state.own is not None:
            IterableFetcher(replica, plan, place.shard, state).close(0)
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
        batcher = self._batcher = Batcher(replica, plan, key, count)
        self._draws = FirstDraws(GLOBALS if plan.seed is None else {}, state.first_draws)
        self._snapshots: own_state.Snapshots | None = None
        self._forget = forget_loaded_state
        self._behind = 0
        self._first = self._has_no_snapshot = state.own is None
        if plan.pipe_seed is not None:
            stock.seed_torch_pipe(dataset, plan.pipe_seed)
        batcher.seed(-1)
        with self._draws.step():
            if state.own is None:
                batcher.items = iter(dataset)
            else:
                batcher.items, self._forget = own_state.reopen(dataset, state.own)
        for _ in range(state.behind):
            self._next(plan.batch_size, None)  # replayed and dropped: any error was reported before
        if own_state.keeps_state(dataset) or own_state.keeps_state(batcher.items):
            self._snapshots = own_state.Snapshots(plan.options.snapshot_every_n_steps)
        if len(plan.shards) > 1 and not state.batches:
            batcher.first_samples = FirstSamples()

    def fetch(self, size: int, before_sample: BeforeSample | None, /) -> Reply:
        batcher, first, own, at_the_end = self._batcher, self._first, None, None
        reply = self._next(size, before_sample)
        if batcher.ended:
            self._forget_loaded_state()
            if self._snapshots is not None and self._has_no_snapshot:
                # It ended in its first batch, so only this says what the next epoch starts from.
                at_the_end = own_state.snapshot(self._dataset)
        elif self._snapshots is not None and reply.error is None:
            own = self._snapshots.take(self._dataset, batcher.items)
        if own is not None:
            self._behind, self._has_no_snapshot = 0, False
        draws = self._draws.record if first else ()  # the source's `merge` keeps the earlier ones
        state = ShardState(batcher.count, self._behind, own, None, draws, batcher.ended)
        reply.state = state if at_the_end is None else state._replace(current=at_the_end)
        return reply

    def current_state(self) -> ShardState | None:
        batcher = self._batcher
        if self._snapshots is None or batcher.ended or not batcher.count:
            return None
        own = own_state.snapshot(self._dataset, batcher.items)
        return None if own is None else ShardState(batcher.count, 0, own, None, self._draws.record)

    def close(self, patience: float, /) -> None:
        # Dropped and not closed, since a dataset may hand out one generator for every epoch.
        self._batcher.items = iter(())
        self._forget_loaded_state()

    def _next(self, size: int, before_sample: BeforeSample | None) -> Reply:
        self._behind += 1
        first, self._first = self._first, False
        with self._draws.step() if first else contextlib.nullcontext():
            return self._batcher.next(size, before_sample)

    def _forget_loaded_state(self) -> None:
        forget, self._forget = self._forget, None
        if forget is not None:
            forget()
