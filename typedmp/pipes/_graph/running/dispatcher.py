"""The dispatcher: it reads a part of a pipe once, in the training process, and deals it out."""

import contextlib
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any, cast

from typedmp._engine import CursorReport, PipeEpoch
from typedmp._random import borrowed_globals
from typedmp.pipes._graph.core import (
    Mark,
    Node,
    Place,
    Scope,
    Shard,
    ShardContext,
    ShardReporter,
    State,
    StepCursor,
    TrackedInput,
    picklable,
)
from typedmp.pipes._graph.running.requests import Dealt, NodeRun, dispatchable_nodes
from typedmp.pipes._graph.steps.markers import Dispatch

_BUFFER = 10_000
"""How far a shard may fall behind, where no `sharding_round_robin_dispatch` says."""
_CHUNK = 256
_SECONDS = 0.002
"""An answer ends at `_CHUNK` items or after this long, so that a slow source is not waited for."""


class PipeDispatcher:
    """The loader's `Dispatcher`. It has a dealer for each run of a node that shards ask for."""

    def __init__(self, root: Node, epoch: PipeEpoch) -> None:
        self._nodes = dispatchable_nodes(root)
        self._epoch = epoch
        self._reporter = ShardReporter(root, epoch.skip_limit)
        self._context = ShardContext(
            Shard(epoch.rank, epoch.ranks),
            managed=True,
            reseed=epoch.reseed,
            retries=epoch.retries,
            skips_errors=epoch.skips_errors,
            is_first=epoch.rank == 0,
            reporter=self._reporter,
        )
        self._dealers: dict[NodeRun, _Dealer] = {}
        self._latest: dict[tuple[int, ...], NodeRun] = {}
        self._paused = self._closed = False
        self._serving = threading.Lock()

    def serve(self, shard: int, request: object, /) -> object:
        try:
            with self._serving:
                if self._closed:
                    raise RuntimeError("the epoch has ended")
                return self._serve(shard, *cast(tuple[NodeRun, State], request))  # from a shard
        finally:
            if self._closed:
                self.close()

    def _serve(self, shard: int, run: NodeRun, start: State) -> Dealt:
        before = self._latest.get((shard, run.node, run.path, run.block), run)
        self._latest[shard, run.node, run.path, run.block] = run
        if before != run and self._dealers[before].leave(shard):  # `cycle` has gone round
            self._dealers.pop(before).close()
        if run not in self._dealers:
            self._dealers[run] = self._dealer(run)
        seeds = self._epoch.reseed and threading.current_thread() is threading.main_thread()
        try:
            with borrowed_globals() if seeds else contextlib.nullcontext():
                items, mark, positions = self._dealers[run].serve(shard, start)
            return Dealt(items, mark, positions, self._take_report(is_last=not items))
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

    def _dealer(self, run: NodeRun) -> "_Dealer":
        node = self._nodes[run.node]
        node, size = (
            (node.source, node.buffer_size) if isinstance(node, Dispatch) else (node, _BUFFER)
        )
        scope = Scope(self._context, run.seed, run.shuffle, run.path, run.lap, run.paired)
        of_rank = self._context.shard.exactly(run.block)
        open_source = partial(StepCursor, node, scope, of_rank)
        return _Dealer(open_source, self._epoch.shards, run.block, size + run.block - 1)


class _ShardQueue:
    """The items that wait for one shard."""

    def __init__(self) -> None:
        self.entries: deque[tuple[Any, Mark, int]] = deque()
        self.complete_from = sys.maxsize
        """No item of this shard's at or after this index has been served or dropped."""
        self.wanted_from = 0
        self.started = self.overflowed = self.left = False


class _Dealer:
    """Reads one source, and queues each item for the shard whose turn it is."""

    def __init__(
        self, open_source: Callable[[State], StepCursor], shards: int, block: int, limit: int
    ) -> None:
        self.tracked: TrackedInput | None = None
        self._open_source = open_source
        self._queues = [_ShardQueue() for _ in range(shards)]
        self._block = block
        self._limit = limit
        self._error: Exception | None = None

    def serve(self, shard: int, start: State) -> tuple[list[Any], Mark, list[int]]:
        waiting = self._queues[shard]
        if start is not None:
            self._start(shard, Place(start))
        if waiting.overflowed:
            raise BufferError(
                f"sharding_round_robin_dispatch: worker {shard} fell more than {self._limit} items "
                "behind the others. Raise buffer_size, or filter before the dispatch."
            )
        self._fill(waiting)
        entries = [waiting.entries.popleft() for _ in range(min(len(waiting.entries), _CHUNK))]
        if not entries:
            if self._error is not None:
                raise self._error
            return [], (0, None), []
        waiting.complete_from = entries[-1][2]
        return [each[0] for each in entries], entries[0][1], [each[2] for each in entries]

    def leave(self, shard: int) -> bool:
        """Note that a shard will not ask again, and tell whether it was the last."""
        self._queues[shard].left = True
        return all(waiting.left for waiting in self._queues)

    def close(self) -> None:
        if self.tracked is not None:
            self.tracked.source.close()

    def _start(self, shard: int, place: Place) -> None:
        waiting, own = self._queues[shard], Shard(shard, len(self._queues), self._block)
        first = own.position(own.among(place.position))
        if first < waiting.complete_from:
            waiting.started = False
            self._rewind(*place.mark)
        while waiting.entries and waiting.entries[0][2] <= first:
            waiting.entries.popleft()
        waiting.complete_from, waiting.wanted_from = first, max(waiting.wanted_from, first)
        waiting.started, waiting.overflowed = True, False

    def _rewind(self, position: int, state: State) -> None:
        if self.tracked is not None and position > self.tracked.position:
            position, state = self.tracked.mark  # Never jump past what other shards need.
        self.close()
        self.tracked = TrackedInput(self._open_source(state), [position, state, position])
        self._error = None
        for waiting in self._queues:
            if not waiting.started:
                waiting.entries.clear()
                waiting.complete_from = waiting.wanted_from = position

    def _fill(self, waiting: _ShardQueue) -> None:
        tracked, queues = self.tracked, self._queues
        if tracked is None or waiting.entries:
            return
        deadline = time.perf_counter() + _SECONDS
        try:
            for item in tracked.items:
                after = tracked.position
                receiver = queues[(after - 1) // self._block % len(queues)]
                if after > receiver.wanted_from:
                    receiver.entries.append((item, tracked.mark, after))
                    receiver.wanted_from = after
                    if len(receiver.entries) > self._limit + _CHUNK:
                        # Only an error if it asks again: it may have ended, as after `header`.
                        receiver.entries.clear()
                        receiver.complete_from = receiver.wanted_from = sys.maxsize
                        receiver.overflowed = True
                if waiting.entries and (
                    len(waiting.entries) == _CHUNK or time.perf_counter() > deadline
                ):
                    return
        except Exception as error:
            self._error = error  # Each shard meets it after the items that came before.
        except BaseException as interrupt:
            self._error = RuntimeError(f"the dispatched source was stopped by {interrupt!r}")
            raise
