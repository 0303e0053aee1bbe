"""Steps that draw random numbers from the seed of the pass."""

import operator
import random
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice, repeat
from typing import Any

from typedmp._random import mix
from typedmp.pipes._graph.core import Cursor, Has, Items, Node, State, skip
from typedmp.pipes._graph.shares import WHOLE, Share

DEFAULT_BUFFER = 10_000


def seed_of(at: Cursor, own: int | None, *, same_in_all_lanes: bool = False) -> int:
    """The seed for a cursor. A pipe's first shuffle takes it unchanged, as torch's does."""
    scope, index = at.scope, 0 if same_in_all_lanes else at.part.index
    if own is not None:
        return mix(own, scope.lap, index) if scope.lap or index else own
    if scope.path or scope.lap or index or any(Has.SEED in node.has for node in at.node.inputs):
        return mix(scope.seed, at.site, index)
    return scope.seed


class Shuffle(Node):
    """torch's buffered shuffle, draw for draw.

    The state is `[position, the input's state there, items given]`, at a position no later than
    the oldest item in the buffer. Shuffling again from there fills every slot as it was.
    """

    def __init__(self, label: str, source: Node, size: int, seed: int | None) -> None:
        super().__init__(label, source, has=Has.SEED if seed is None else Has.NOTHING)
        self._size = size
        self._seed = seed

    def length(self) -> int | None:
        return self.source.length()

    def fewer_than(self, count: int) -> bool:
        return self.source.fewer_than(count)

    def divides(self, share: Share) -> bool:
        # A cheap input is shuffled whole, so that a lane gets other items in each epoch.
        return not share.exact and Has.WORK in self.has

    def run(self, at: Cursor, saved: State) -> Items:
        return self._shuffled(at, saved) if at.scope.shuffle else self._unchanged(at, saved)

    def _unchanged(self, at: Cursor, saved: State) -> Items:
        source = at.open(self.source, saved)
        at.snapshot = source.state
        yield from source.items

    def _shuffled(self, at: Cursor, saved: State) -> Items:
        position, start, delivered = saved or (0, None, 0)
        size, source = self._size, at.open(self.source, start)
        generator = random.Random(seed_of(at, self._seed))
        # What `randrange(size)` draws, without a Python call for each item.
        bits = map(generator.getrandbits, repeat(size.bit_length()))
        slots = filter(partial(operator.gt, size), bits)
        given = max(position - size, 0)
        skip(slots, given)
        oldest = (position, start)
        at.snapshot = lambda: [*oldest, max(given, delivered)]

        buffer: list[Any] = [None] * size if position else list(islice(source.items, size))
        marks = [oldest] * len(buffer)
        stride = max(size, 32)
        while len(buffer) == size:
            mark, before = (size + given, source.state()), given
            for item, slot in zip(islice(source.items, stride), slots, strict=False):
                chosen = buffer[slot]
                buffer[slot] = item
                marks[slot] = mark
                given += 1
                if given > delivered:
                    yield chosen
            if given - before < stride:
                break
            oldest = min(marks, key=operator.itemgetter(0))
        while buffer:
            chosen = buffer.pop(generator.randrange(len(buffer)))
            given += 1
            if given > delivered:
                yield chosen
        skip(iter(()), max(delivered - given, 0))


class _Uniform:
    """Numbers in [0, 1) that can start from any count."""

    _BLOCK = 4096

    def __init__(self, seed: int, drawn: int) -> None:
        self.drawn = drawn
        self._seed = seed

    def __iter__(self) -> Iterator[float]:
        while True:
            block, used = divmod(self.drawn, self._BLOCK)
            draw = random.Random(mix(self._seed, block)).random
            for index in range(self._BLOCK):
                number = draw()
                if index >= used:
                    self.drawn += 1
                    yield number


def _choose(weights: Sequence[float], number: float) -> int:
    """The index on which `number`, in [0, 1), falls. A weight of zero is never chosen."""
    point, last = number * sum(weights), 0
    for index, weight in enumerate(weights):
        if weight:
            point, last = point - weight, index
            if point < 0:
                break
    return last


class WeightedMix(Node):
    starts_chain = True

    def __init__(
        self, label: str, inputs: Sequence[Node], weights: Sequence[float], seed: int | None
    ) -> None:
        super().__init__(label, *inputs, has=Has.SEED if seed is None else Has.NOTHING)
        self._weights = weights
        self._seed = seed

    def length(self) -> int | None:
        return total_length(self.inputs)

    def divides(self, share: Share) -> bool:
        return not share.exact and Has.WORK in self.has

    def run(self, at: Cursor, saved: State) -> Items:
        drawn, live, starts = saved or (0, self._weights, [None] * len(self.inputs))
        weights = list(live)
        sources = [
            at.open(node, start, scope=at.scope.into(index))
            for index, (node, start) in enumerate(zip(self.inputs, starts, strict=True))
        ]
        numbers = _Uniform(seed_of(at, self._seed), drawn)
        at.snapshot = lambda: [numbers.drawn, weights[:], [each.state() for each in sources]]
        for number in numbers:
            if not any(weights):
                return
            index = _choose(weights, number)
            for item in sources[index].items:
                yield item
                break
            else:
                weights[index] = 0.0


def total_length(nodes: Sequence[Node]) -> int | None:
    lengths = [length for node in nodes if (length := node.length()) is not None]
    return sum(lengths) if len(lengths) == len(nodes) else None


class Split(Node):
    """One part of `random_split`. Each part reads the whole input, and draws the same lots."""

    def __init__(
        self, label: str, source: Node, sizes: Sequence[int], target: int, seed: int
    ) -> None:
        super().__init__(label, source)
        self._sizes = sizes
        self._target = target
        self._seed = seed

    def length(self) -> int:
        return self._sizes[self._target]

    def run(self, at: Cursor, saved: State) -> Items:
        remaining, start = saved or (self._sizes, None)
        left, total = list(remaining), sum(self._sizes)
        # A shuffle that changed with the pass would move items from one part to another.
        source = at.open(self.source, start, WHOLE, at.scope.frozen(self._seed))
        at.snapshot = lambda: [left[:], source.state()]
        numbers = iter(_Uniform(self._seed, total - sum(left)))
        for item in source.items:
            if not any(left):
                raise ValueError(f"random_split expected {total} items, and the pipe has more")
            part = _choose(left, next(numbers))
            left[part] -= 1
            if part == self._target:
                yield item
        if any(left):
            found = total - sum(left)
            raise ValueError(f"random_split expected {total} items, and the pipe has {found}")


def apportion(total: int, weights: Sequence[float]) -> list[int]:
    """Whole numbers in proportion to `weights` that add up to `total`."""
    exact = [total * weight / sum(weights) for weight in weights]
    sizes = [int(size) for size in exact]
    by_remainder = sorted(range(len(sizes)), key=lambda index: sizes[index] - exact[index])
    for index in by_remainder[: total - sum(sizes)]:
        sizes[index] += 1
    return sizes
