"""Loads the batches of one shard of a pipe, from its cursor."""

import contextlib
import dataclasses
import functools
import itertools
import pickle
import time
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from typedmp._engine import BeforeSample, Fetcher, Notice, PipeEpoch, Remarks, Reply, ShardPlace
from typedmp._ipc import dumps
from typedmp._loader.checkpoint.shards import ShardState
from typedmp._loader.fetchers.batching import Batcher
from typedmp._loader.options import loadable
from typedmp._loader.plan import PIPE, EpochPlan
from typedmp._loader.workers.replica import Orders, Replica
from typedmp._random import mix, reseed


class Gathered(NamedTuple):
    """A task to make a batch of samples that several shards had left over."""

    samples: Sequence[object]
    key: int
    """What `collate_fn` draws from."""


class Padding(NamedTuple):
    """A task to give the shard's first samples again."""

    size: int


PipeWork: TypeAlias = int | Gathered | Padding
"""A number asks for the shard's next batch, of that size."""


class _Pickled(NamedTuple):
    """A sample on its way between two workers, which the training process need not open."""

    data: bytes


def pipe_epoch(plan: EpochPlan, index: int) -> tuple[PipeEpoch, int]:
    """The plan as a pipe is told of it for one of this rank's shards, and that shard's number."""
    options, key, shard = plan.options, mix(plan.samples_key, PIPE), plan.shards[index]
    first_key = mix(dataclasses.replace(plan, number=0).samples_key, PIPE)
    is_tied = plan.split_rule == 1  # to the rank that it began on
    epoch = PipeEpoch(
        seed=(plan.pipe_seed or 0) >> 1,
        shards=shard.of if is_tied else len(plan.shards),
        rank=shard.rank if is_tied else plan.ranks.rank,
        ranks=shard.ranks if is_tied else plan.ranks.size,
        shuffle=plan.pipe_shuffle,
        reseed=None if plan.seed is None else functools.partial(reseed, key),
        first_reseed=None if plan.seed is None else functools.partial(reseed, first_key),
        retries=options.retries,
        skips_errors=options.skip_errors > 0,
        skip_limit=options.skip_errors,
        snapshot_every=options.snapshot_every_n_steps or 100,
        numbers=() if is_tied else [each.overall for each in plan.shards],
        total_shards=shard.of * shard.ranks,
        warns_of_idle_shards=not plan.automatic,
        has_new_workers=plan.has_new_workers,
        split_rule=plan.split_rule,
        losses=plan.losses,
        survey=plan.pipe_survey,
    )
    return epoch, shard.number if is_tied else index


class PipeFetcher(Fetcher):
    """Opens a cursor at the shard's state, and gives the cursor's state with each batch.

    Where a rank has several shards, the samples that do not fill a shard's last batch are handed
    to the training process, and the shard's state stays before them.
    """

    def __init__(self, replica: Replica, orders: Orders, place: ShardPlace) -> None:
        plan, shard = orders.plan, orders.plan.shards[place.shard]
        self._state: ShardState = place.state
        replica.reseed_after_resume(plan, place)
        replica.catch_up(orders, place)
        numbers = (shard.rank, shard.number) if plan.split_rule == 1 else (0, shard.overall)
        self._batcher = Batcher(replica, plan, mix(plan.samples_key, *numbers), self._state.batches)
        self._batcher.seed(-1)
        pipe = loadable(replica.dataset)
        self._open = functools.partial(pipe.open, *pipe_epoch(plan, place.shard), place.link)
        self._cursor = self._open(self._state.cursor, self._state.decisions)
        self._batcher.items = iter(self._cursor)
        self._pickles = replica.placement not in ("inline", "thread")
        self._leftovers: Sequence[object] | None = None
        has_others = len(plan.shards) > 1 and plan.split_rule > 1
        if has_others or self._state.leftovers_given is not None:
            self._batcher.keeps_leftovers = self._keep_leftovers

    def fetch(self, work: PipeWork, before_sample: BeforeSample | None, /) -> Reply:
        if not isinstance(work, int):
            return self._last_batch(work)
        if (before := self._state).leftovers is not None:
            return Reply("end", started=time.perf_counter())
        reply = self._batcher.next(work, before_sample)
        skipped, warnings, step_seconds, results = self._cursor.report()
        if self._leftovers:
            given = before.leftovers_given or 0
            rest, cursor = self._leftovers[given:], self._cursor.last_state()
            self._state = before._replace(cursor=cursor, leftovers=rest, leftovers_given=given)
        else:
            batches = before.batches + (reply.outcome != "end")
            cursor, decisions = self._cursor.state(), self._cursor.decisions()
            self._state = ShardState(batches, cursor=cursor, decisions=decisions)
        reply.state = self._state
        if before.leftovers_given is not None:
            skipped = ()  # They were counted before the state was saved.
        if skipped or warnings or step_seconds or results:
            notices = [Notice("warning", text) for text in warnings]
            notices += [Notice("results", "", results)] if results else ()
            notices += reply.remarks.notices if reply.remarks else ()
            reply.remarks = Remarks(skipped, notices, step_seconds)
        return reply

    def pause(self) -> None:
        self._cursor.pause()

    def resume(self) -> None:
        self._cursor.resume()

    def close(self, patience: float, /) -> None:
        self._cursor.close()

    def _keep_leftovers(self, samples: list[object]) -> bool:
        try:
            self._leftovers = [_Pickled(dumps(each)) if self._pickles else each for each in samples]
        except Exception:  # Only what `collate_fn` makes of them has to pickle.
            return False
        return True

    def _last_batch(self, work: Gathered | Padding) -> Reply:
        started = time.perf_counter()
        try:
            if isinstance(work, Padding):
                with contextlib.closing(self._open(None, ())) as cursor:
                    samples = list(itertools.islice(itertools.cycle(cursor), work.size))
                reply = self._batcher.collate(samples, started, key=0)
            else:
                samples = [
                    pickle.loads(each.data) if isinstance(each, _Pickled) else each
                    for each in work.samples
                ]
                reply = self._batcher.collate(samples, started, work.key)
        except Exception as error:
            reply = Reply("failed", started=started, error=error)
        reply.state = ShardState()  # The source's `merge` knows what has changed.
        return reply
