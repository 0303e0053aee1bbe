"""A map, filter, shuffle, batch chain: typedmp's pipes, torch's DataPipes and plain generators.

    python -m benchmarks.pipes [--items 1000000] [--rounds 3]

All three shuffle through the same buffer and give the same batches, which is checked. Times are
the best of the rounds, which take turns. Memory is the peak that `tracemalloc` sees in a pass.
"""

import argparse
import random
import time
import tracemalloc
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

from torch.utils.data.datapipes.iter import IterableWrapper as TorchWrapper

from typedmp.pipes import IterableWrapper

BUFFER, BATCH, SEED = 10_000, 32, 0
Chain = Callable[[int], Iterable[list[int]]]


def triple(number: int) -> int:
    return number * 3


def keep(number: int) -> bool:
    return number % 4 != 0


def ours(items: int) -> Iterable[list[int]]:
    pipe = IterableWrapper(range(items)).map(triple).filter(keep)
    return pipe.shuffle(buffer_size=BUFFER, seed=SEED).batch(BATCH)


def torchs(items: int) -> Iterable[list[int]]:
    source: Any = TorchWrapper(range(items))  # Any: torch's pipes lose their types
    shuffled = source.map(triple).filter(keep).shuffle(buffer_size=BUFFER).set_seed(SEED)
    batches: Iterable[list[int]] = shuffled.batch(BATCH)
    return batches


def generators(items: int) -> Iterator[list[int]]:
    def shuffled(source: Iterator[int]) -> Iterator[int]:
        draw, buffer = random.Random(SEED).randrange, list(islice(source, BUFFER))
        for item in source:
            slot = draw(BUFFER)
            yield buffer[slot]
            buffer[slot] = item
        while buffer:
            yield buffer.pop(draw(len(buffer)))

    mapped = (triple(number) for number in range(items))
    source = shuffled(number for number in mapped if keep(number))
    while batch := list(islice(source, BATCH)):
        yield batch


def seconds(chain: Chain, items: int) -> float:
    began = time.perf_counter()
    deque(chain(items), maxlen=0)
    return time.perf_counter() - began


def peak_kib(items: int) -> float:
    tracemalloc.start()
    try:
        deque(ours(items), maxlen=0)
        return tracemalloc.get_traced_memory()[1] / 1024
    finally:
        tracemalloc.stop()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    items: int = arguments.items
    chains: dict[str, Chain] = {"typedmp": ours, "torch": torchs, "generators": generators}
    expected = list(generators(3 * BUFFER))
    if any(list(iter(chain(3 * BUFFER))) != expected for chain in chains.values()):
        raise SystemExit("the chains give different batches")

    best = dict.fromkeys(chains, float("inf"))
    longer = float("inf")
    for _ in range(arguments.rounds):
        longer = min(longer, seconds(ours, 10 * items))
        for name, chain in chains.items():
            best[name] = min(best[name], seconds(chain, items))
    for name, taken in best.items():
        print(f"{name:<12}{taken:7.3f} s for {items:,} items")
    print(f"{best['torch'] / best['typedmp']:.1f} times as fast as torch (target: at least 3)")
    print(f"{best['typedmp'] / best['generators']:.2f} times the generators' time (target: 2)")
    print(f"ten times the items take {longer / best['typedmp']:.1f} times as long")
    small, large = peak_kib(items // 10), peak_kib(items)
    print(f"peak memory: {small:.0f} KiB for {items // 10:,} items, {large:.0f} KiB for {items:,}")


if __name__ == "__main__":
    main()
