"""Steps that draw lots: which pipe the next item comes from, or which part it goes to."""

import random
from collections.abc import Iterator, Sequence

from typedmp._random import mix
from typedmp.pipes._graph.core import (
    WHOLE,
    Counting,
    Has,
    Items,
    Node,
    Shard,
    State,
    StepCursor,
)
from typedmp.pipes._graph.steps.shuffling import seed_of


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
    """`SampleMultiplexer`. Each shard draws by the weights from its own part of each input."""

    carries_skipped = True
    starts_chain = True
    in_whole_files: frozenset[int] = frozenset()
    """The inputs whose files are dealt out whole, although there may be too few for all shards."""

    def __init__(
        self, label: str, inputs: Sequence[Node], weights: Sequence[float], seed: int | None
    ) -> None:
        super().__init__(label, *inputs, has=Has.SEED if seed is None else Has.NOTHING)
        self._weights = weights
        self._seed = seed

    def count(self, counting: Counting) -> int | None:
        return counting.of_all(sum)

    def divides(self, shard: Shard) -> bool:
        return not shard.exact and Has.WORK in self.has

    def run(self, at: StepCursor, saved: State) -> Items:
        drawn, live, starts = saved or (0, self._weights, [None] * len(self.inputs))
        weights = list(live)
        sources = [
            at.open(node, start, scope=at.scope.into(index))
            for index, (node, start) in enumerate(zip(self.inputs, starts, strict=True))
        ]
        numbers = _Uniform(seed_of(at, self._seed), drawn)
        at.snapshot = lambda: [numbers.drawn, weights[:], [each.state() for each in sources]]
        begun = {index for index, start in enumerate(starts) if start is not None}
        for number in numbers:
            if not any(weights):
                return
            index = _choose(weights, number)
            for item in sources[index].items:
                begun.add(index)
                yield item
                break
            else:
                weights[index] = 0.0
                if index not in begun and index in self.in_whole_files and at.part.count > 1:
                    raise self._lost_weight(at, index)

    def _lost_weight(self, at: StepCursor, index: int) -> ValueError:
        return ValueError(
            f"SampleMultiplexer cannot keep its weights: pipe {index + 1} of "
            f"{len(self.inputs)} ({self.inputs[index].lines()[0]}) has nothing for some of "
            f"the {at.part.count} shards. Give it more files, or put its sharding marker after the "
            "steps that read and group its records."
        )


class Split(Node):
    """One part of `random_split`. Each part reads the whole input, and draws the same lots."""

    carries_skipped = True

    def __init__(
        self, label: str, source: Node, sizes: Sequence[int], target: int, seed: int
    ) -> None:
        super().__init__(label, source)
        self._sizes = sizes
        self._target = target
        self._seed = seed

    def never_ends(self) -> bool:
        return False

    def count(self, counting: Counting) -> int:
        return self._sizes[self._target]

    def run(self, at: StepCursor, saved: State) -> Items:
        remaining, start = saved or (self._sizes, None)
        left, total = list(remaining), sum(self._sizes)
        # A shuffle that changed with the epoch would move items from one part to another.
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
