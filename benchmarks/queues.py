"""Tensors per second through a queue, beside torch's: `python -m benchmarks.queues`.

A producer process makes a new tensor for each item. The consumer reads a value from every page of
it and drops it. The two libraries take turns, and each rate is the median of the rounds.
"""

import argparse
import importlib
import multiprocessing
import statistics
import time
from collections.abc import Callable
from multiprocessing.synchronize import Event
from typing import Any, Protocol

import torch
from torch import Tensor

import typedmp.multiprocessing as mp

CASES = {"4 KiB": (4 << 10, 3000), "16 MiB": (16 << 20, 60)}
WARM_UP = 5
DEPTH = 8
PAGE = 4096


class Channel(Protocol):
    def put(self, obj: Tensor) -> None: ...
    def get(self) -> Tensor: ...


def produce(channel: Channel, size: int, count: int, done: Event) -> None:
    torch.set_num_threads(1)
    for number in range(count):
        channel.put(torch.full((size,), number % 251, dtype=torch.uint8))
    done.wait()  # torch's items cannot be read once their sender has exited


def rate(make_queue: Callable[[int], Channel], size: int, count: int) -> float:
    channel, done = make_queue(DEPTH), multiprocessing.Event()
    producer = multiprocessing.Process(target=produce, args=(channel, size, WARM_UP + count, done))
    producer.start()
    start = 0.0
    try:
        for number in range(WARM_UP + count):
            if number == WARM_UP:
                start = time.perf_counter()
            if int(channel.get()[::PAGE].min()) != number % 251:
                raise AssertionError(f"item {number} arrived with the wrong values")
        return count / (time.perf_counter() - start)
    except BaseException:
        producer.kill()
        raise
    finally:
        done.set()
        producer.join()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds: int = parser.parse_args().rounds
    torch.set_num_threads(1)
    # Any: torch's module has types only where typedmp's stubs are installed.
    theirs: Any = importlib.import_module("torch.multiprocessing")
    print(f"{'tensor':8}{'torch /s':>10}{'typedmp /s':>12}{'ratio':>8}")
    for name, (size, count) in CASES.items():
        pairs = [
            (rate(theirs.Queue, size, count), rate(mp.Queue[Tensor], size, count))
            for _ in range(rounds)
        ]
        base, ours = (statistics.median(rates) for rates in zip(*pairs, strict=True))
        print(f"{name:8}{base:10,.0f}{ours:12,.0f}{ours / base:8.1f}")


if __name__ == "__main__":
    main()
