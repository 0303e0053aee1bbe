"""Steps that index their data, and so start anywhere without reading what comes before."""

import random
from collections.abc import Callable, Sequence, Sized
from itertools import compress
from operator import length_hint
from typing import Any

from typedmp.pipes._graph.core import (
    Counting,
    Has,
    Items,
    Node,
    Shard,
    State,
    StepCursor,
)
from typedmp.pipes._graph.steps.copying import IMMUTABLE, copy_if_possible
from typedmp.pipes._graph.steps.shuffling import seed_of


class IndexedItems(Node):
    """The items of a list, an array or anything else that is read by index."""

    def __init__(self, label: str, data: Any, *, deepcopy: bool) -> None:
        super().__init__(label)
        self.data = data
        self._deepcopy = deepcopy and not isinstance(data, range | str | bytes)
        self.is_free = not self._deepcopy and isinstance(data, range | list | tuple)

    def count(self, counting: Counting) -> int:
        return counting.shard.among(len(self.data))

    def divides(self, shard: Shard) -> bool:
        return True

    def run(self, at: StepCursor, saved: State) -> Items:
        return _take(at, saved, lambda: self.data, deepcopy=self._deepcopy)


class Indices(Node):
    """The indices of a map-style pipe, in order or shuffled as torch shuffles them."""

    def __init__(
        self,
        label: str,
        sized: Sized,
        keys: Callable[[], Sequence[Any]],
        *,
        shuffled: bool,
        seed: int | None = None,
    ) -> None:
        super().__init__(label, has=Has.SEED if shuffled and seed is None else Has.NOTHING)
        self.sized = sized
        self._keys = keys
        self.shuffled = shuffled
        self._seed = seed

    def count(self, counting: Counting) -> int:
        return counting.shard.among(len(self.sized))

    def divides(self, shard: Shard) -> bool:
        return True

    def keys(self) -> Sequence[Any]:
        return self._keys()

    def run(self, at: StepCursor, saved: State) -> Items:
        def order() -> Sequence[Any]:
            keys = self._keys()
            if not (self.shuffled and at.scope.shuffle):
                return keys
            generator = random.Random(seed_of(at, self._seed, same_in_all_shards=True))
            return generator.sample(keys, len(keys))[::-1]

        return _take(at, saved, order, deepcopy=False)


def _take(at: StepCursor, saved: State, load: Callable[[], Any], *, deepcopy: bool) -> Items:
    shard, data = at.shard, load()
    taken: int = saved or 0
    at.snapshot = lambda: taken
    first = shard.position(taken)
    is_regular = shard.block == 1 and shard.lots is None
    indices: Any = range(first, len(data), shard.count if is_regular else 1)
    if not is_regular:
        indices = compress(indices, shard.mask(first))
    if (key := at.lots_key) is not None:
        # The last round may be short. Its lots are among the same shards, so lengths stay.
        size, total = shard.count, len(data)
        rounds = range(taken, shard.among(total))
        indices = (n * size + shard.drawn(key, n, min(size, total - n * size)) for n in rounds)
    if isinstance(data, range) and isinstance(indices, range):
        numbers = iter(data[first :: shard.count])
        at.snapshot = lambda: shard.among(len(data)) - length_hint(numbers)
        yield from numbers
        return
    for item in map(data.__getitem__, indices):
        taken += 1
        yield copy_if_possible(item) if deepcopy and item.__class__ not in IMMUTABLE else item
