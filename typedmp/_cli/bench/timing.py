"""One timed pass over a loader, and a fair order for several."""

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
class Pass(Generic[T]):
    """What was read from each batch, and times since just before the loader was built."""

    readings: list[T]
    first_batch_seconds: float
    last_batch_seconds: float
    seconds: float
    """Includes the workers' shutdown."""
    cut_short: bool


def run_pass(
    build: Callable[[], Iterable[object]],
    read: Callable[[object], T],
    enough: Callable[[int, float], bool] | None = None,
) -> Pass[T]:
    """Build a loader and read it, from the same seed every time.

    After each batch, `enough` gets the number of batches and the seconds since the first.
    """
    reset_seeds()
    gc.collect()
    readings: list[T] = []
    cut_short = False
    start = first = last = time.perf_counter()
    for batch in build():
        readings.append(read(batch))
        last = time.perf_counter()
        if len(readings) == 1:
            first = last
        if enough is not None and enough(len(readings), last - first):
            cut_short = True
            break
    return Pass(readings, first - start, last - start, time.perf_counter() - start, cut_short)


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
