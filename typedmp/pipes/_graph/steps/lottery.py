"""Choosing the source of a mixture's next item, by weights that may change as it goes."""

import heapq
import math
import random
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import Any, TypeAlias

from typedmp._random import mix
from typedmp.pipes._graph.core import Shard

Weight: TypeAlias = float | Callable[[int], float]

_WEIGHED_FOR_EACH_ITEM = 16
"""With more sources than this, weights that are functions are not called before every item."""


class Uniform:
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


def weight_at(weight: Weight, count: int) -> float:
    if not callable(weight):
        return weight
    found: Any = weight(count)
    if not (hasattr(found, "__float__") and 0 <= float(found) < math.inf):
        raise ValueError(
            f"a weight must be a finite number that is not negative, but "
            f"{getattr(weight, '__name__', weight)}({count}) is {found!r}"
        )
    return float(found)


class Lottery:
    """Draws each source with a probability in proportion to its weight.

    `choose` says which source is next, and is followed by `took` or `end`.
    """

    def __init__(self, weights: Sequence[Weight], seed: int, part: Shard, saved: Any) -> None:
        """A `saved` state may have fewer sources: the others are new."""
        saved = saved or {}
        self._weights, self._part = weights, part
        self._numbers = Uniform(seed, saved.get("drawn", 0))
        self._next_number = iter(self._numbers).__next__
        self._number: float | None = None
        self._given: int = saved.get("given", 0)
        self._ended: list[int] = saved.get("ended", [])
        self._weighed: list[int] = saved.get("weighed", [0, self.count])
        """The number of items and the count at which the weights were last worked out."""
        self._stride = 0
        if any(map(callable, weights)):
            self._stride = 1 if len(weights) <= _WEIGHED_FOR_EACH_ITEM else len(weights) // 4
        before: list[float] = saved.get("weights", [])
        self._now = before + [0.0] * (len(weights) - len(before))
        self._arrange()
        self.has_changed = self._weigh(*self._weighed) and bool(before)
        """Whether the weights differ from those that were saved."""

    @property
    def given(self) -> int:
        """How many items this shard has given."""
        return self._given

    @property
    def count(self) -> int:
        """How much all shards have given, if each has come as far as this one."""
        return self._part.position(self._given)

    @property
    def is_waiting(self) -> bool:
        """Whether a source that has not ended has a weight that could still rise."""
        changing = {source for source, weight in enumerate(self._weights) if callable(weight)}
        return not changing.issubset(self._ended)

    def save(self) -> dict[str, Any]:
        return {
            "drawn": self._numbers.drawn - (self._number is not None),
            "given": self._given,
            "ended": self._ended,
            "weighed": self._weighed,
            "weights": self._now,
        }

    def choose(self) -> int | None:
        """None if every source has ended or has no weight."""
        if not self._stride:
            return self._next()
        if self._given < self._weighed[0] + self._stride:
            source = self._next()
            if source is not None and weight_at(self._weights[source], self.count):
                return source
        self._weigh(self._given, self.count)
        return self._next()

    def took(self, source: int, size: float) -> None:
        self._given += 1
        self._number = None

    def end(self, source: int) -> None:
        self._ended, self._number = [*self._ended, source], None
        self._change([*self._now[:source], 0.0, *self._now[source + 1 :]])

    def _weigh(self, given: int, count: int) -> bool:
        ended = set(self._ended)
        weights = [
            0.0 if source in ended else weight_at(weight, count)
            for source, weight in enumerate(self._weights)
        ]
        self._weighed = [given, count]
        if differs := weights != self._now:
            self._change(weights)
        return differs

    def _change(self, weights: list[float]) -> None:
        self._now = weights
        self._arrange()

    def _arrange(self) -> None:
        self._totals = list(accumulate(self._now))
        self._last = self._totals.index(self._totals[-1])

    def _next(self) -> int | None:
        if not (total := self._totals[-1]):
            return None
        if self._number is None:
            self._number = self._next_number()
        return bisect_right(self._totals, self._number * total, 0, self._last)


class SizedLottery(Lottery):
    """Keeps each source's share of the items' total size in proportion to its weight.

    This is fair queuing. Each source is due at a time on a clock, the earliest goes next, and an
    item puts its source back by its size over its weight. Unlike lots, that keeps the shares to
    within an item or two, however the sizes vary.
    """

    def __init__(self, weights: Sequence[Weight], seed: int, part: Shard, saved: Any) -> None:
        self._amount: float = saved["amount"] if saved else 0
        self._measured: int = saved["measured"] if saved else 0
        """How many items have had a size above 0."""
        self._clock: float = saved["clock"] if saved else 0.0
        before: list[float | None] = saved["due"] if saved else []
        self._due = before + [None] * (len(weights) - len(before))
        """While a source has no weight, the size by which it is ahead. None before its start."""
        super().__init__(weights, seed, part, saved)

    @property
    def count(self) -> int:
        return int(self._amount * self._part.count)

    def save(self) -> dict[str, Any]:
        sizes = {"amount": self._amount, "measured": self._measured}
        return super().save() | sizes | {"clock": self._clock, "due": self._due[:]}

    def took(self, source: int, size: float) -> None:
        super().took(source, size)
        self._amount += size
        self._measured += size > 0
        if self._queue:
            self._clock = self._queue[0][0]
            # A source of nothing but empty items would otherwise keep its turn for ever.
            size = size or self._amount / self._measured / 100
            self._due[source] = due = self._clock + size / self._now[source]
            heapq.heapreplace(self._queue, (due, source))
        elif size:
            self._due[source] = size / self._now[source]
            self._change(self._now)

    def _change(self, weights: list[float]) -> None:
        for source, (due, old, new) in enumerate(zip(self._due, self._now, weights, strict=True)):
            if due is not None:
                ahead = (due - self._clock) * old if old else due
            elif new and self._amount:
                # A random start, or every source would give one item before any gave two.
                ahead = -math.log1p(-self._next_number()) * self._amount / self._measured
            else:
                continue
            self._due[source] = ahead / new if new else ahead
        self._clock = 0.0
        super()._change(weights)

    def _arrange(self) -> None:
        super()._arrange()
        waiting = enumerate(zip(self._due, self._now, strict=True))
        self._queue = [(due, n) for n, (due, weight) in waiting if weight and due is not None]
        heapq.heapify(self._queue)

    def _next(self) -> int | None:
        # Until an item has had a size, there is no scale for the clock.
        return self._queue[0][1] if self._queue else super()._next()
