"""`sharding_round_robin_dispatch`: the consumer reads the source once and deals it to the lanes."""

import contextlib
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple, cast

from typedmp._engine.streams import DispatcherLink, PipeEpoch
from typedmp._random import borrowed_globals
from typedmp.pipes._graph.core import Cursor, Has, Items, Lane, Node, Scope, State, Trail
from typedmp.pipes._graph.elementwise import Same
from typedmp.pipes._graph.shares import Share

_CHUNK = 256
_SECONDS = 0.002
"""An answer ends at `_CHUNK` items or after this long, so that a slow source is not waited for."""


class Dispatch(Same):
    """Where there is no dispatcher, it does what a sharding filter does."""

    aligned = True

    def __init__(self, source: Node, buffer_size: int) -> None:
        super().__init__("sharding_round_robin_dispatch()", source, has=Has.MARKER)
        self.buffer_size = buffer_size

    def run(self, at: Cursor, saved: State) -> Items:
        mailbox = at.scope.lane.mailbox
        dealt = None if mailbox is None else mailbox.receive(at, saved)
        return dealt or super().run(at, saved)


def dispatch_nodes(root: Node) -> list[Dispatch]:
    return [node for node in root.walk() if isinstance(node, Dispatch)]


class _Use(NamedTuple):
    """One run of a dispatch node: which node, and the scope that its source has."""

    node: int
    path: int
    lap: int
    seed: int
    shuffle: bool


class _Answer(NamedTuple):
    items: list[Any]
    mark: tuple[int, State]
    positions: list[int]


class LaneMailbox:
    def __init__(self, root: Node, link: DispatcherLink) -> None:
        self._numbers: dict[Node, int] = {node: n for n, node in enumerate(dispatch_nodes(root))}
        self._link = link
        self._lock = threading.Lock()
        self._expected: deque[list[_Answer | Exception]] = deque()

    def receive(self, at: Cursor, saved: State) -> Items | None:
        if at.node not in self._numbers:
            return None
        scope = at.scope
        use = _Use(self._numbers[at.node], scope.path, scope.lap, scope.seed, scope.shuffle)
        return self._items(at, use, saved)

    def _items(self, at: Cursor, use: _Use, saved: State) -> Items:
        mark, position = (saved[:2], saved[2]) if saved else ((0, None), 0)
        at.snapshot = lambda: [*mark, position]
        slot = self._ask(use, at.state())
        while (answer := self._wait(slot)).items:
            slot = self._ask(use, None)
            for item, after in zip(answer.items, answer.positions, strict=True):
                mark, position = answer.mark, after
                yield item

    def _ask(self, use: _Use, start: State) -> list[_Answer | Exception]:
        slot: list[_Answer | Exception] = []
        with self._lock:
            self._expected.append(slot)
            self._link.request((use, start))
        return slot

    def _wait(self, slot: list[_Answer | Exception]) -> _Answer:
        with self._lock:
            while not slot:
                due = self._expected.popleft()
                try:
                    due.append(cast(_Answer, self._link.answer()))  # `serve` made it
                except Exception as error:
                    due.append(error)
        if isinstance(answer := slot.pop(), Exception):
            raise answer
        return answer


class PipeDispatcher:
    def __init__(self, root: Node, run: PipeEpoch) -> None:
        self._nodes = dispatch_nodes(root)
        self._run = run
        self._lane = Lane(Share(run.rank, run.ranks), managed=True, reseed=run.reseed)
        self._dealers: dict[_Use, _Dealer] = {}
        self._latest: dict[tuple[int, int, int], _Use] = {}
        self._paused = self._closed = False
        self._serving = threading.Lock()

    def serve(self, lane: int, request: object, /) -> object:
        try:
            with self._serving:
                if self._closed:
                    raise RuntimeError("the epoch has ended")
                return self._serve(lane, *cast(tuple[_Use, State], request))  # from `LaneMailbox`
        finally:
            if self._closed:
                self.close()

    def _serve(self, lane: int, use: _Use, start: State) -> _Answer:
        before = self._latest.get((lane, use.node, use.path), use)
        self._latest[lane, use.node, use.path] = use
        if before != use and self._dealers[before].leave(lane):  # `cycle` has gone round
            self._dealers.pop(before).close()
        if use not in self._dealers:
            self._dealers[use] = self._dealer(use)
        seeds = self._run.reseed and threading.current_thread() is threading.main_thread()
        try:
            with borrowed_globals() if seeds else contextlib.nullcontext():
                return self._dealers[use].serve(lane, start)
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

    def _cursors(self) -> list[Cursor]:
        return [dealer.trail.source for dealer in list(self._dealers.values()) if dealer.trail]

    def _dealer(self, use: _Use) -> "_Dealer":
        node = self._nodes[use.node]
        scope = Scope(self._lane, use.seed, use.shuffle, use.path, use.lap)
        return _Dealer(
            lambda state: Cursor(node.source, scope, self._lane.share, state),
            self._run.shards,
            node.buffer_size,
        )


class _Hand:
    """The items that wait for one lane."""

    def __init__(self) -> None:
        self.queue: deque[tuple[Any, tuple[int, State], int]] = deque()
        self.complete_from = sys.maxsize
        """No item of this lane's at or after this index has been served or dropped."""
        self.wanted_from = 0
        self.started = self.overflowed = self.left = False


class _Dealer:
    def __init__(self, open_source: Callable[[State], Cursor], lanes: int, limit: int) -> None:
        self.trail: Trail | None = None
        self._open_source = open_source
        self._hands = [_Hand() for _ in range(lanes)]
        self._limit = limit
        self._error: Exception | None = None

    def serve(self, lane: int, start: State) -> _Answer:
        hand = self._hands[lane]
        if start is not None:
            self._start(lane, start)
        if hand.overflowed:
            raise BufferError(
                f"sharding_round_robin_dispatch: worker {lane} fell more than {self._limit} items "
                "behind the others. Raise buffer_size, or filter before the dispatch."
            )
        self._fill(hand)
        entries = [hand.queue.popleft() for _ in range(min(len(hand.queue), _CHUNK))]
        if not entries:
            if self._error is not None:
                raise self._error
            return _Answer([], (0, None), [])
        hand.complete_from = entries[-1][2]
        return _Answer([each[0] for each in entries], entries[0][1], [each[2] for each in entries])

    def leave(self, lane: int) -> bool:
        """Note that a lane will not ask again, and tell whether it was the last."""
        self._hands[lane].left = True
        return all(hand.left for hand in self._hands)

    def close(self) -> None:
        if self.trail is not None:
            self.trail.source.close()

    def _start(self, lane: int, place: State) -> None:
        hand = self._hands[lane]
        first = place[2] + (lane - place[2]) % len(self._hands)
        if first < hand.complete_from:
            hand.started = False
            self._rewind(place[0], place[1])
        while hand.queue and hand.queue[0][2] <= first:
            hand.queue.popleft()
        hand.complete_from, hand.wanted_from = first, max(hand.wanted_from, first)
        hand.started, hand.overflowed = True, False

    def _rewind(self, position: int, state: State) -> None:
        if self.trail is not None and position > self.trail.position:
            position, state = self.trail.mark  # Never jump past what other lanes need.
        self.close()
        self.trail = Trail(self._open_source(state), [position, state, position])
        self._error = None
        for hand in self._hands:
            if not hand.started:
                hand.queue.clear()
                hand.complete_from = hand.wanted_from = position

    def _fill(self, hand: _Hand) -> None:
        trail, hands = self.trail, self._hands
        if trail is None or hand.queue:
            return
        deadline = time.perf_counter() + _SECONDS
        try:
            for item in trail.items:
                after = trail.position
                owner = hands[(after - 1) % len(hands)]
                if after > owner.wanted_from:
                    owner.queue.append((item, trail.mark, after))
                    owner.wanted_from = after
                    if len(owner.queue) > self._limit + _CHUNK:
                        # Only an error if it asks again: it may have ended, as after `header`.
                        owner.queue.clear()
                        owner.complete_from = owner.wanted_from = sys.maxsize
                        owner.overflowed = True
                if hand.queue and (len(hand.queue) == _CHUNK or time.perf_counter() > deadline):
                    return
        except Exception as error:
            self._error = error  # Each lane meets it after the items that came before.
        except BaseException as interrupt:
            self._error = RuntimeError(f"the dispatched source was stopped by {interrupt!r}")
            raise
