"""`random_split`, which draws lots for the part that each item goes to."""

from collections.abc import Sequence

from typedmp.pipes._graph.core import WHOLE, Counting, Items, Node, State, StepCursor
from typedmp.pipes._graph.steps.lottery import Uniform


def _choose(weights: Sequence[float], number: float) -> int:
    """The index on which `number`, in [0, 1), falls. A weight of zero is never chosen."""
    point, last = number * sum(weights), 0
    for index, weight in enumerate(weights):
        if weight:
            point, last = point - weight, index
            if point < 0:
                break
    return last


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
        numbers = iter(Uniform(self._seed, total - sum(left)))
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
