"""Steps that read several inputs, or one input several times."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from typedmp._random import mix
from typedmp.pipes._graph.caching import Cache
from typedmp.pipes._graph.core import Cursor, Has, Items, Node, State, Trail
from typedmp.pipes._graph.dispatching import Dispatch, dispatch_nodes
from typedmp.pipes._graph.forking import Branch, Fork, forks_of
from typedmp.pipes._graph.grouping import Batch
from typedmp.pipes._graph.shares import WHOLE, Share
from typedmp.pipes._graph.shuffling import total_length


class Concat(Node):
    def length(self) -> int | None:
        return total_length(self.inputs)

    def divides(self, share: Share) -> bool:
        return not share.exact

    def run(self, at: Cursor, saved: State) -> Items:
        index, start = saved or (0, None)
        at.snapshot = lambda: [index, source.state()]
        while True:
            source = at.open(self.inputs[index], start, scope=at.scope.into(index))
            yield from source.items
            at.release(source)
            if index + 1 == len(self.inputs):
                return
            index, start = index + 1, None


class Zip(Node):
    aligned = True

    def __init__(self, label: str, *inputs: Node) -> None:
        super().__init__(label, *inputs)
        for fork in _forks_read_apart(self, Dispatch):
            if Has.SEED in fork.source.has and dispatch_nodes(fork.source):
                raise ValueError(
                    f"one branch of {fork.name} is dispatched a second time and another is not, so "
                    "their items would be paired wrongly. Keep only the first dispatch."
                )
        for fork in _forks_read_apart(self, Cache):
            if Has.SEED in fork.source.has:
                raise ValueError(
                    f"a cached branch of {fork.name} keeps one order while another is shuffled "
                    "anew, so their items would be paired wrongly. Shuffle after joining them."
                )

    def length(self) -> int | None:
        lengths = [length for node in self.inputs if (length := node.length()) is not None]
        return min(lengths) if len(lengths) == len(self.inputs) else None

    def divides(self, share: Share) -> bool:
        # Branches with different shares read their source apart, and would pair different draws.
        readings = {each for node in self.inputs for each in _readings(node, share.exactly())}
        return len(readings) == len({fork for fork, _ in readings})

    def run(self, at: Cursor, saved: State) -> Items:
        starts: Sequence[State] = saved or [None] * len(self.inputs)
        sources = [
            at.open(node, start, at.share.exactly(), at.scope.into(index))
            for index, (node, start) in enumerate(zip(self.inputs, starts, strict=True))
        ]
        at.snapshot = lambda: [source.state() for source in sources]
        yield from zip(*sources, strict=False)
        for source in sources:
            at.release(source)


def _readings(node: Node, share: Share) -> Iterator[tuple[Fork, Share]]:
    """Each fork that may draw random numbers, with what an exact share of `node` asks of it."""
    if share.count > 1 and not node.divides(share):
        share = WHOLE
    if not isinstance(node, Branch):
        for source in node.inputs:
            yield from _readings(source, share.exactly(node.size if isinstance(node, Batch) else 1))
    elif Has.CALLBACK in node.has:
        yield node.fork, share


def _forks_read_apart(root: Node, step: type[Node]) -> set[Fork]:
    """The forks that `root` reads both through such a step and around it."""
    through = [forks_of(node) for node in root.walk() if isinstance(node, step)]
    around = root.walk(lambda node: not isinstance(node, step))
    return {node.fork for node in around if isinstance(node, Branch)} & set[Fork]().union(*through)


class Cycle(Node):
    def __init__(self, source: Node, count: int | None) -> None:
        super().__init__(f"cycle({'' if count is None else count})", source)
        self._count = count
        # Tells nested cycles apart. Those on branches of one fork must agree, to stay in step.
        nested = sum(isinstance(node, Cycle) for node in source.walk())
        self._level = -nested if forks_of(source) else self.height

    def length(self) -> int | None:
        length = None if self._count is None else self.source.length()
        return None if length is None or self._count is None else length * self._count

    def divides(self, share: Share) -> bool:
        return not share.exact and Has.WORK in self.has

    def run(self, at: Cursor, saved: State) -> Items:
        lap, start = saved or (0, None)
        empty_laps = -1 if saved else 0
        # Shares take turns, or the items of a small one would come round more often than others.
        while lap != self._count and (self._count is not None or empty_laps < at.share.count):
            scope = replace(at.scope, lap=mix(at.scope.lap, self._level, lap)) if lap else at.scope
            source = at.open(self.source, start, at.share.loosely(turn=lap), scope)
            at.snapshot = partial(_in_lap, lap, source)
            for item in source.items:
                empty_laps = -1
                yield item
            at.release(source)
            lap, empty_laps, start = lap + 1, empty_laps + 1, None


def _in_lap(lap: int, source: Cursor) -> State:
    return [lap, source.state()]


class Join(Node):
    """`zip_with_iter`. The state says which items of the second input are waiting."""

    def __init__(
        self,
        label: str,
        source: Node,
        reference: Node,
        keys: tuple[Callable[[Any], Hashable], Callable[[Any], Hashable]],
        merge: Callable[[Hashable, Any, Any], object],
        buffer_size: int | None,
    ) -> None:
        super().__init__(label, source, reference, has=Has.USER_CODE)
        self._keys = keys
        self._merge = merge
        self._buffer_size = buffer_size

    def length(self) -> int | None:
        return self.source.length()

    def _remedy(self, at: Cursor) -> str:
        if self.marked and at.part.count > 1:
            return "Other workers' partners wait here too: move the sharding marker after the zip."
        return "Raise buffer_size, or sort both."

    def run(self, at: Cursor, saved: State) -> Items:
        start, place, resumed_at, waited = saved or (None, None, 0, ())
        key_of, reference_key_of = self._keys
        source = at.open_seeded(self.source, start)
        scope = at.scope.into(1)
        if not self.source.marked:  # The partner of an item may be in any lane's share.
            scope = scope.unsplit()
        trail = Trail(at.adopt(Cursor(self.inputs[1], scope, WHOLE, Trail.start(place))), place)
        waiting: dict[Hashable, tuple[Any, int, State]] = {}
        still_waiting: set[int] = set(waited)

        def snapshot() -> State:
            oldest = next(iter(waiting.values()))[2] if waiting else trail.place()
            return [source.state(), oldest, trail.position, [each[1] for each in waiting.values()]]

        def read_one(wanted: Hashable) -> None:
            for item in trail.items:
                if trail.position > resumed_at or trail.position in still_waiting:
                    if (key := reference_key_of(item)) in waiting:
                        raise ValueError(f"zip_with_iter: the second pipe has key {key!r} twice")
                    waiting[key] = item, trail.position, trail.place(back=1)
                return
            raise BufferError(f"zip_with_iter: the second pipe has no item with key {wanted!r}")

        for item in source.items:
            key = key_of(item)
            while trail.position < resumed_at or key not in waiting:
                if self._buffer_size is not None and len(waiting) > self._buffer_size:
                    raise BufferError(
                        f"zip_with_iter: key {key!r} is not among the next {self._buffer_size} "
                        f"unmatched items of the second pipe. {self._remedy(at)}"
                    )
                read_one(key)
            at.snapshot = snapshot
            yield self._merge(key, item, waiting.pop(key)[0])
