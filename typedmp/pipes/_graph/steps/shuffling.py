"""Steps that change the order of items, by the seed of the epoch."""

import base64
import operator
import random
import struct
from functools import partial
from itertools import islice, repeat
from typing import Any

from typedmp._random import mix
from typedmp.pipes._graph.core import (
    Counting,
    Has,
    Items,
    Node,
    Shard,
    Skipped,
    State,
    StepCursor,
    data_has_changed,
    skip,
)
from typedmp.pipes._graph.steps.elementwise import Same

DEFAULT_BUFFER = 10_000
_SAVE_DRAWS_EVERY = 1 << 18
"""A resume repeats about this many draws at most. The generator's state is 3 kB of text."""
_WORDS = struct.Struct("<625I")


def seed_of(at: StepCursor, own: int | None, *, same_in_all_shards: bool = False) -> int:
    """The seed for a cursor. A pipe's first shuffle takes it unchanged, as torch's does."""
    scope, index = at.scope, 0 if same_in_all_shards else at.part.index
    if own is not None:
        return mix(own, scope.lap, index) if scope.lap or index else own
    if scope.path or scope.lap or index or any(Has.SEED in node.has for node in at.node.inputs):
        return mix(scope.seed, at.site, index)
    return scope.seed


class Shuffle(Node):
    """torch's buffered shuffle, draw for draw.

    The state is `[position, the input's state there, items given]`, at a position no later than
    the oldest item in the buffer. Shuffling again from there fills every slot as it was. Far into
    an epoch it also has `[draws made, the generator's state then]`.
    """

    carries_skipped = rereads = True

    def __init__(self, label: str, source: Node, size: int, seed: int | None) -> None:
        super().__init__(label, source, has=Has.SEED if seed is None else Has.NOTHING)
        self._size = size
        self._seed = seed

    def count(self, counting: Counting) -> int | None:
        return counting.of(self.source)

    def at_most(self, enough: int) -> int | None:
        return self.source.at_most(enough)

    def divides(self, shard: Shard) -> bool:
        # A cheap input is shuffled whole, so that a shard gets other items in each epoch.
        return not shard.exact and Has.WORK in self.has

    def run(self, at: StepCursor, saved: State) -> Items:
        return self._shuffled(at, saved) if at.scope.shuffle else self._unchanged(at, saved)

    def _unchanged(self, at: StepCursor, saved: State) -> Items:
        source = at.open(self.source, saved)
        at.snapshot = source.state
        yield from source.items

    def _shuffled(self, at: StepCursor, saved: State) -> Items:
        draws: list[Any]
        position, start, delivered, *draws = saved or (0, None, 0)
        size, source = self._size, at.open(self.source, start)
        generator = random.Random(seed_of(at, self._seed))
        # What `randrange(size)` draws, without a Python call for each item.
        bits = map(generator.getrandbits, repeat(size.bit_length()))
        slots = filter(partial(operator.gt, size), bits)
        given = max(position - size, 0)
        drawn = draws[0] if draws else 0
        if draws:
            generator.setstate((3, _WORDS.unpack(base64.b64decode(draws[1])), None))
        skip(slots, given - drawn)
        oldest = (position, start, draws)
        at.snapshot = lambda: [oldest[0], oldest[1], max(given, delivered), *oldest[2]]

        source.rereading = delivered > given
        buffer: list[Any] = [None] * size if position else list(islice(source.items, size))
        marks = [oldest] * len(buffer)
        stride = max(size, 32)
        while len(buffer) == size:
            if given - drawn >= _SAVE_DRAWS_EVERY:
                drawn = given
                draws = [drawn, base64.b64encode(_WORDS.pack(*generator.getstate()[1])).decode()]
            mark, before = (size + given, source.state(), draws), given
            for item, slot in zip(islice(source.items, stride), slots, strict=False):
                chosen = buffer[slot]
                buffer[slot] = item
                marks[slot] = mark
                given += 1
                if given > delivered:
                    yield chosen
                elif given == delivered:
                    source.rereading = False
            if given - before < stride:
                break
            oldest = min(marks, key=operator.itemgetter(0))
        while buffer:
            chosen = buffer.pop(generator.randrange(len(buffer)))
            given += 1
            if given > delivered:
                yield chosen
        if given < delivered:
            raise data_has_changed()


class InBatchShuffle(Same):
    """Shuffles the items inside each batch, by the batch's position."""

    def __init__(self, label: str, source: Node, seed: int | None) -> None:
        super().__init__(label, source, has=Has.SEED if seed is None else Has.NOTHING)
        self._seed = seed

    def run(self, at: StepCursor, saved: State) -> Items:
        taken, start = saved or (0, None)
        source = at.open(self.source, start)
        at.snapshot = lambda: [taken, source.state()]
        seed = seed_of(at, self._seed, same_in_all_shards=True)
        for batch in source.items:
            if batch.__class__ is not Skipped:
                batch = list(batch)
                if at.scope.shuffle:
                    random.Random(mix(seed, at.part.position(taken))).shuffle(batch)
            taken += 1
            yield batch
