"""Times several loaders on one job, turn by turn, and checks that they deliver the same batches."""

import statistics
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice
from typing import TypeAlias, TypeVar

from typedmp._cli.bench.batches import digest, touch
from typedmp._cli.bench.timing import take_turns, timed_run

K = TypeVar("K")
Build: TypeAlias = Callable[[], Iterable[object]]

_BATCHES_CHECKED_IN_FULL = 6


class WrongBatches(Exception):
    """A loader's time does not count, because it delivered something else."""


def race(
    contenders: Mapping[K, Build], rounds: int, least_seconds: float = 0
) -> dict[K, list[float]]:
    """Return each contender's seconds in each round. The first one's batches are the reference.

    The warm-up compares the first batches in full, and each round a value from every page of all.
    Those that are quick go on taking turns until each has had `least_seconds` of the round, and get
    their mean. One short pass would measure only how fast the machine was at that moment.
    """
    first_batches = {
        name: timed_run(build, digest, lambda count, _: count == _BATCHES_CHECKED_IN_FULL).readings
        for name, build in contenders.items()
    }
    for name, digests in first_batches.items():
        require_same(name, digests, next(iter(first_batches.values())))

    seconds: dict[K, list[float]] = {name: [] for name in contenders}
    expected: list[float] = []
    turns = take_turns(contenders, rounds)
    for _ in range(rounds):
        passes: dict[K, list[float]] = {name: [] for name in contenders}
        waiting = deque(islice(turns, len(contenders)))
        while waiting:
            name, build = waiting.popleft()
            done = timed_run(build, touch)
            expected = expected or done.readings
            require_same(name, done.readings, expected)
            passes[name].append(done.seconds)
            if sum(passes[name]) < least_seconds:
                waiting.append((name, build))
        for name, times in passes.items():
            seconds[name].append(statistics.mean(times))
    return seconds


def require_same(name: object, readings: Sequence[object], expected: Sequence[object]) -> None:
    if not readings or None in readings or readings != expected:
        raise WrongBatches(f"{name} did not deliver the same batches as the reference")


def ratios(numerators: Iterable[float], denominators: Iterable[float]) -> list[float]:
    """Round by round, so that a slow spell of the machine cancels out."""
    return [above / below for above, below in zip(numerators, denominators, strict=True)]


def median_ratio(numerators: Iterable[float], denominators: Iterable[float]) -> float:
    return statistics.median(ratios(numerators, denominators))
