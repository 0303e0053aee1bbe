"""One timed run of a loader, and a fair order for several."""

import gc
import os
import random
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
import torch

K = TypeVar("K")
T = TypeVar("T")


@dataclass(frozen=True)
class Run(Generic[T]):
    """What was read from each batch, and times since just before the loader was built."""

    readings: list[T]
    arrivals: list[float]
    seconds: float
    """Includes the workers' shutdown."""
    cut_short: bool

    def seconds_per_batch(self, workers: int, skip: int = 1) -> float:
        """The pace after start-up.

        Batches come in waves of one a worker, so only whole waves count, after the first `skip`.
        """
        wave = max(workers, 1)
        ends = self.arrivals[skip * wave - 1 :: wave]
        if len(ends) < 2:
            return self.arrivals[-1] / len(self.arrivals)
        return (ends[-1] - ends[0]) / (len(ends) - 1) / wave


def timed_run(
    build: Callable[[], Iterable[object]],
    read: Callable[[object], T],
    enough: Callable[[int, float], bool] | None = None,
) -> Run[T]:
    """Build a loader and read it, from the same seed every time.

    After each batch, `enough` gets the number of batches and the seconds since the first.
    """
    reset_seeds()
    gc.collect()
    readings: list[T] = []
    arrivals: list[float] = []
    cut_short = False
    start = time.perf_counter()
    for batch in build():
        readings.append(read(batch))
        arrivals.append(time.perf_counter() - start)
        if enough is not None and enough(len(readings), arrivals[-1] - arrivals[0]):
            cut_short = True
            break
    return Run(readings, arrivals, time.perf_counter() - start, cut_short)


def take_turns(contenders: Mapping[K, T], rounds: int) -> Iterator[tuple[K, T]]:
    """Yield every contender once a round. Another goes first each time."""
    order = list(contenders.items())
    for _ in range(rounds):
        yield from order
        order = order[1:] + order[:1]


def reset_seeds() -> None:
    random.seed(0)
    np.random.seed(0)
    torch.default_generator.manual_seed(0)


def usable_cores() -> int:
    affinity: Callable[[int], set[int]] | None = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1
