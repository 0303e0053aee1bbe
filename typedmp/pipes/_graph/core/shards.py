"""Which of a step's items belong to which shard."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, repeat

from typedmp._random import mix


@dataclass(frozen=True)
class Shard:
    """Part `index` of `count`.

    An exact shard is every `count`th run of `block` items. Any partition will do for one that is
    not exact, so it can be taken earlier: by file rather than by record, say.
    """

    index: int = 0
    count: int = 1
    block: int = 1
    exact: bool = True
    ranks: int = field(default=1, compare=False)
    """In the shard that a loader opens: among how many ranks a dispatch splits its source."""
    lots: int | None = None
    """In an exact shard: the key of the lots that say which run of each round it gets instead."""

    def position(self, taken: int) -> int:
        """Where the item that follows `taken` items of this shard stands in the whole."""
        runs, rest = divmod(taken, self.block)
        index = self.index if self.lots is None else self.drawn(self.lots, runs, self.count)
        return (runs * self.count + index) * self.block + rest

    def among(self, total: int) -> int:
        """How many of the first `total` items are in this shard."""
        rounds, rest = divmod(total, self.block * self.count)
        ahead = self.position(rounds * self.block) - (total - rest)
        return rounds * self.block + min(max(rest - ahead, 0), self.block)

    def mask(self, position: int) -> Iterator[bool]:
        """For each item from `position` on, whether it is in this shard."""

        def runs() -> Iterator[Iterator[bool]]:
            taken, at = self.among(position), position
            while True:
                start, size = self.position(taken), self.block - taken % self.block
                yield repeat(False, start - at)
                yield repeat(True, size)
                taken, at = taken + size, start + size
                while self.lots is None:  # The rest is regular, and quicker so.
                    yield repeat(False, self.block * (self.count - 1))
                    yield repeat(True, self.block)

        return chain.from_iterable(runs())

    def drawn(self, key: int, round_number: int, size: int) -> int:
        """Which item of a round of `size` is this shard's, when a lot says who takes the first."""
        return (self.index + mix(key, round_number)) % size

    def exactly(self, group: int = 1) -> "Shard":
        """The exact shard of a stream in which `group` items make one of ours."""
        if self.count == 1:
            return WHOLE
        return Shard(self.index, self.count, self.block * group, lots=self.lots)

    def loosely(self, turn: int = 0) -> "Shard":
        """Any shard of the same size, `turn` places further round."""
        if self.count == 1:
            return WHOLE
        return Shard((self.index + turn) % self.count, self.count, exact=False)


WHOLE = Shard()
