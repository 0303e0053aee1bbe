"""Loads the batches of one shard of a pipe, from its cursor."""

import functools

from typedmp._engine import BeforeSample, Fetcher, Notice, PipeEpoch, Remarks, Reply, ShardPlace
from typedmp._loader.checkpoint.shards import ShardState
from typedmp._loader.fetchers.batching import Batcher
from typedmp._loader.options import loadable
from typedmp._loader.plan import PIPE, EpochPlan, Shard
from typedmp._loader.workers.replica import Orders, Replica
from typedmp._random import mix, reseed


def pipe_epoch(plan: EpochPlan, shard: Shard) -> PipeEpoch:
    """The plan, as a pipe is told of it."""
    options, key = plan.options, mix(plan.samples_key, PIPE)
    return PipeEpoch(
        seed=(plan.pipe_seed or 0) >> 1,
        shards=shard.of,
        rank=shard.rank,
        ranks=shard.ranks,
        shuffle=plan.pipe_shuffle,
        reseed=None if plan.seed is None else functools.partial(_reseed_at, key),
        retries=options.retries,
        skips_errors=options.skip_errors > 0,
        skip_limit=options.skip_errors,
    )


def _reseed_at(key: int, site: int, position: int) -> None:
    reseed(mix(key, site, position))


class PipeFetcher(Fetcher):
    """Opens a cursor at the shard's state, and gives the cursor's state with each batch."""

    def __init__(self, replica: Replica, orders: Orders, place: ShardPlace) -> None:
        plan, shard = orders.plan, orders.plan.shards[place.shard]
        state: ShardState = place.state
        replica.reseed_after_resume(plan, place)
        replica.catch_up(orders, place)
        key = mix(plan.samples_key, shard.rank, shard.number)
        self._batcher = Batcher(replica, plan, key, state.batches)
        self._batcher.seed(-1)
        pipe, epoch = loadable(replica.dataset), pipe_epoch(plan, shard)
        self._cursor = pipe.open(epoch, shard.number, place.link, state.cursor)
        self._batcher.items = iter(self._cursor)

    def fetch(self, size: int, before_sample: BeforeSample | None, /) -> Reply:
        reply = self._batcher.next(size, before_sample)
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

    def close(self, patience: float, /) -> None:
        self._cursor.close()
