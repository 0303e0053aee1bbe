"""The dispatcher: the part of a pipe that runs once for each rank, in the training process."""

import contextlib
import threading
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, cast

from typedmp._engine import CursorReport, Decided, PipeEpoch, Plain
from typedmp._random import borrowed_globals, mix
from typedmp.pipes._graph.core import (
    WHOLE,
    Has,
    Mark,
    Place,
    Scope,
    Shard,
    ShardContext,
    ShardReporter,
    State,
    StepCursor,
    picklable,
)
from typedmp.pipes._graph.core.decisions import Ledger
from typedmp.pipes._graph.planning import Plan
from typedmp.pipes._graph.running.dealer import Deal, Dealer
from typedmp.pipes._graph.running.requests import Dealt, NodeRun, Question, dealt_places
from typedmp.pipes._graph.steps.markers import Dispatch

_BUFFER = 10_000
"""How many items may wait in memory for a shard, where no `sharding_round_robin_dispatch` says."""


class PipeDispatcher:
    """The loader's `Dispatcher`. It has a dealer for each run of a node that shards ask for.

    Each rank's dealers read all of their source, so that a place in it means the same to all.
    """

    def __init__(
        self, plan: Plan, epoch: PipeEpoch, states: Sequence[Plain], decisions: Sequence[Decided]
    ) -> None:
        self._nodes = plan.root.walk()
        self._epoch = epoch
        self._reporter = ShardReporter(plan.root, epoch.skip_limit)
        self._context = ShardContext(
            Shard(epoch.rank, epoch.ranks) if epoch.split_rule == 1 else WHOLE,
            managed=True,
            reseed=epoch.reseed,
            first_reseed=epoch.first_reseed,
            retries=epoch.retries,
            skips_errors=epoch.skips_errors,
            is_first=epoch.rank == 0,
            resumable=epoch.split_rule > 1,
            snapshot_every=epoch.snapshot_every,
            planned=plan.copies,
            losses=epoch.losses,
            ledger=Ledger(
                self._nodes if epoch.split_rule > 1 else (), decisions, in_dispatcher=True
            ),
            reporter=self._reporter,
        )
        self._saved_places: dict[int, list[Place]] = defaultdict(list)
        self._starts: dict[int, dict[str, int]] = defaultdict(dict)
        for state in states:
            for name, place, starts in dealt_places(state):
                self._saved_places[name].append(place)
                self._starts[name].update(starts)
        self._dealers: dict[NodeRun, Dealer] = {}
        self._latest: dict[tuple[int, ...], NodeRun] = {}
        self._memos: dict[int, dict[Any, Any]] = defaultdict(dict)
        self._paused = self._closed = False
        self._serving = threading.Lock()

    def serve(self, shard: int, request: object, /) -> object:
        try:
            with self._serving:
                if self._closed:
                    raise RuntimeError("the epoch has ended")
                if isinstance(request, Question):
                    node = self._nodes[request.node]
                    return node.answer(self._memos[request.node], *request.question)
                return self._serve(shard, *cast(tuple[NodeRun, State], request))  # from a shard
        finally:
            if self._closed:
                self.close()

    def _serve(self, shard: int, run: NodeRun, start: State) -> Dealt:
        cursor = shard, run.node, run.path, run.block, run.reading
        before, self._latest[cursor] = self._latest.get(cursor, run), run
        if before != run and before in self._dealers and self._dealers[before].leave(shard):
            self._dealers.pop(before).close()  # `cycle` has gone round.
        if run not in self._dealers:
            self._dealers[run] = self._dealer(run)
        seeds = self._epoch.reseed and threading.current_thread() is threading.main_thread()
        try:
            with borrowed_globals() if seeds else contextlib.nullcontext():
                entries = self._dealers[run].serve(shard, start)
            return Dealt(
                entries,
                dict(self._starts.get(run.name, {})),
                self._take_report(is_last=not entries),
                self._context.ledger.save(),
            )
        finally:
            if self._paused:  # Serving may have started a prefetch thread.
                self.pause()

    def pause(self) -> None:
        self._paused = True
        for cursor in self._cursors():
            cursor.pause()

    def resume(self) -> None:
        self._paused = False
        for cursor in self._cursors():
            cursor.resume()

    def close(self) -> None:
        self._closed = True
        if not self._serving.acquire(blocking=False):
            return  # The thread that is being served calls this again.
        with contextlib.ExitStack() as stack:
            stack.callback(self._serving.release)
            while self._dealers:
                stack.callback(self._dealers.popitem()[1].close)

    def _take_report(self, *, is_last: bool) -> CursorReport:
        report = self._reporter.take(is_last=is_last)
        return report._replace(skipped=[(name, picklable(error)) for name, error in report.skipped])

    def _cursors(self) -> list[StepCursor]:
        return [dealer.tracked.source for dealer in list(self._dealers.values()) if dealer.tracked]

    def _dealer(self, run: NodeRun) -> Dealer:
        epoch, asked = self._epoch, self._nodes[run.node]
        node, size = asked, _BUFFER
        if is_marker := isinstance(asked, Dispatch):
            node, size = asked.source, asked.buffer_size
        count, shards = epoch.all_shards, [epoch.number_of(each) for each in range(epoch.shards)]
        if epoch.split_rule == 1:  # The ranks have split the source, and the shards split a part.
            count, shards = epoch.shards, list(range(epoch.shards))
        parts = [(shard + run.turn) % count for shard in shards]
        deal = Deal(parts, count, run.block, run.lots_key, size + run.block - 1, not is_marker)
        is_repeated = len(parts) < count
        context = replace(self._context, starts=None if run.lap else self._starts[run.name])
        scope = Scope(context, run.seed, run.shuffle, run.path, run.lap, run.paired)
        scope = replace(scope, slack=int(is_repeated))
        may_differ = Has.CALLBACK in node.has and epoch.reseed is None
        shares_draws = may_differ and (is_repeated or asked.is_dealt)
        return Dealer(
            partial(StepCursor, node, scope, self._context.shard.exactly(run.block)),
            deal,
            mix(run.seed, run.path, run.lap, node.height) if shares_draws else None,
            self._earliest_mark(run),
        )

    def _earliest_mark(self, run: NodeRun) -> Mark | None:
        if not (places := self._saved_places.pop(run.name, None)):
            return None
        mark = min((place.mark for place in places), key=lambda each: each[0])
        # Early in the epoch, a shard that has no place has yet to begin.
        return (0, None) if len(places) < self._epoch.shards and mark[0] < _BUFFER else mark
