"""`fork`, `demux` and `unzip`: several pipes from one reading of their source.

Branches that run together shard a reader, which queues each item for those that have not taken it.
A branch that begins too late for that gets a reader of its own, with the same shuffle seed.
One of `demux` then checks that it is sent the items that had been queued for it.
"""

import copy as copying
import threading
import zlib
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from operator import itemgetter
from typing import Any, Self

from typedmp.pipes._graph.core import (
    Counting,
    Has,
    Items,
    Mark,
    Node,
    Place,
    Scope,
    Shard,
    Skipped,
    State,
    StepCursor,
    TrackedInput,
    with_noted_items,
    with_shared_draws,
    without_skipped,
)

_Entry = tuple[Any, Mark, int]
"""An item, a mark before it, and the position after it."""


class Fork:
    """What the branches have in common. With `routed`, items come as `(branch, item)`."""

    def __init__(
        self,
        name: str,
        source: Node,
        count: int,
        buffer_size: int,
        *,
        routed: bool = False,
        copy: Callable[[Any], Any] | None = None,
    ) -> None:
        self.name = name
        self.source = source
        self.count = count
        self.buffer_size = buffer_size
        self.routed = routed
        self.copy = copy
        self.path = zlib.crc32("".join(source.lines()).encode(errors="replace"))
        self.readers: dict[Hashable, _Reader] = {}
        """For branches that are iterated directly, each by a loop of its own."""

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "readers": {}}


class Branch(Node):
    """One of a fork's pipes."""

    reads_ahead = looks_at_items = rereads = True

    def __init__(self, label: str, fork: Fork, index: int) -> None:
        super().__init__(label, fork.source)
        self.fork = fork
        self._index = index

    def copy(self, inputs: Sequence[Node], copies: dict[Any, Any], **changes: object) -> Self:
        if self.fork not in copies:
            copies[self.fork] = copying.copy(self.fork)
            copies[self.fork].source = inputs[0]
        return super().copy(inputs, copies, fork=copies[self.fork], **changes)

    def count(self, counting: Counting) -> int | None:
        return None if self.fork.routed else counting.of(self.source)

    def divides(self, shard: Shard) -> bool:
        return not (self.fork.routed and shard.exact)

    def run(self, at: StepCursor, saved: State) -> Items:
        reader, index, copy = self._join(at, saved), self._index, self.fork.copy
        at.background = reader.source
        place = Place(saved)
        at.snapshot = place.save
        try:
            if saved is None:
                self._check_partners(at, reader)
            while entry := reader.take(index):
                item, place.mark, place.position = entry
                yield item if copy is None or item.__class__ is Skipped else copy(item)
        finally:
            at.background = None
            reader.leave(index)

    def _check_partners(self, at: StepCursor, reader: "_Reader") -> None:
        """Refuse to be paired with another reading, in which functions may draw other numbers."""
        if self.fork.routed or Has.CALLBACK not in self.has or at.scope.context.reseed:
            return
        cursor = at
        while (user := cursor.reader) is not None:
            if isinstance(user.node, Branch) and user.is_resumed:
                return  # Branches that resume at different places each read what comes before.
            if user.node.pairs_inputs:
                key = self.fork, at.scope.lap
                other_input, other = user.readings.setdefault(key, (cursor, reader))
                if other_input is not cursor and other is not reader:
                    raise ValueError(
                        f"{user.node.label} pairs branches of {self.fork.name} that each read "
                        "their source, so its functions may draw other random numbers for each. "
                        "Raise buffer_size if one branch reads far ahead, put the sharding marker "
                        "before the branches part, or give the loader a seed."
                    )
            cursor = user

    def _join(self, at: StepCursor, place: State) -> "_Reader":
        fork, index, context = self.fork, self._index, at.scope.context
        scope = replace(at.scope, path=fork.path)
        readers = context.readers if context.managed else fork.readers
        key = (id(fork), at.shard, context.shard, scope.seed if scope.fixed else None)
        with context.lock:
            reader = readers.get(key)
            served: set[int] = set()
            expected: list[int] = []
            if reader is not None and reader.scope.lap == scope.lap:
                if reader.join(index, Place(place).position, scope.slack):
                    return reader
                if index not in reader.served:
                    scope, served = replace(scope, seed=reader.scope.seed), reader.served
                    expected = [] if place else reader.missed.get(index, [])
            reader = readers[key] = _Reader(fork, scope, at, place, served, index)
            reader.expected.extend(expected)
            return reader


class _Reader:
    """One reading of a fork's source, with a queue for each branch."""

    def __init__(
        self, fork: Fork, scope: Scope, at: StepCursor, place: State, served: set[int], first: int
    ) -> None:
        node, start = fork.source, TrackedInput.start(place)
        if fork.routed:
            node = without_skipped(with_noted_items(at, node, start, itemgetter(0)), scope)
        if at.shard.count == 1 and not node.marked:
            node = with_shared_draws(node, scope)
        self.scope = scope
        self.source = StepCursor(node, scope, at.shard, start, at)
        self.served = served | {first}
        """The branches that have had the order that this seed gives."""
        self.missed: dict[int, list[int]] = {}
        """For each branch that did not begin in time, the positions that were queued for it."""
        self.expected = deque[int]()
        """The positions that an earlier reading sent to the first branch."""
        self._first = first
        self._trail = TrackedInput(self.source, place)
        self._start = self._trail.position
        self._name, self._routed, self._limit = fork.name, fork.routed, fork.buffer_size
        self._slack = scope.slack
        self._queues = {index: deque[_Entry]() for index in range(fork.count)}
        self._active = {first}
        self._ended = False
        self._error: Exception | None = None
        self._reading, self._members = threading.Lock(), threading.RLock()

    def join(self, index: int, position: int, slack: int) -> bool:
        """Let a branch in, if everything that it needs has been kept."""
        with self._members:
            if (
                index not in self._queues
                or index in self._active
                or not self._start <= position <= self._trail.position
                or not (self._active or (self._ended and index not in self.served))
            ):
                return False
            queue = self._queues[index]
            while queue and queue[0][2] <= position:
                queue.popleft()
            self._active.add(index)
            self.served.add(index)
            self._slack = max(self._slack, slack)
            return True

    def take(self, index: int) -> _Entry | None:
        queue = self._queues[index]
        while not queue:
            with self._reading:
                if queue:
                    break
                if self._error is not None:
                    raise self._error
                if self._ended:
                    return None
                try:
                    self._read_one()
                except Exception as error:
                    self._error = error
                    raise
        return queue.popleft()

    def leave(self, index: int) -> None:
        with self._members:
            self._active.discard(index)
            del self._queues[index]
            if self._active:
                return
            if not self._ended:
                self._queues.clear()
            self._error = None
        self.source.close()

    def _read_one(self) -> None:
        tracked = self._trail
        for item in tracked.items:
            if self.expected:
                self._check_route(item[0])
            with self._members:
                for index in (item[0],) if self._routed else list(self._queues):
                    if (queue := self._queues.get(index)) is None:
                        continue
                    if self._limit < 0 or len(queue) < self._limit + self._slack or not queue:
                        queue.append(
                            (item[1] if self._routed else item, tracked.mark, tracked.position)
                        )
                    elif index not in self._active:
                        del self._queues[index]
                        if self._routed and not self._start:
                            self.missed[index] = [entry[2] for entry in queue]
                    else:
                        raise BufferError(
                            f"{self._name}: branch {index} has fallen more than {self._limit} "
                            "items behind. Read the branches in step, or raise buffer_size."
                        )
            return
        self._ended = True

    def _check_route(self, index: int) -> None:
        is_due = self._trail.position == self.expected[0]
        if is_due != (index == self._first):
            raise BufferError(
                f"demux: branch {self._first} began more than {self._limit} items late, and a "
                "second reading sorts the items differently, so some could be lost or repeated. "
                "Raise buffer_size, or use random_split for a random split."
            )
        if is_due:
            self.expected.popleft()


def forks_of(root: Node) -> set[Fork]:
    return {node.fork for node in root.walk() if isinstance(node, Branch)}
