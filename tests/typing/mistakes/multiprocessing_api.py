"""Mistakes with queues, pipes and processes that every checker must reject."""

from torch import Tensor

import typedmp.multiprocessing as mp


def train(rank: int, weights: Tensor, steps: int) -> float:
    return 0.0


def tune(rank: int, steps: int, verbose: bool = True) -> None: ...


def takes_no_rank(weights: Tensor) -> None: ...


def repeat(text: str, times: int) -> str:
    return text * times


def channels(queue: mp.Queue[Tensor], end: mp.Connection[str, int]) -> str:
    queue.put("done")  # error
    queue.put(None)  # error
    mp.SimpleQueue[int]().put("a")  # error
    mp.get_context("spawn").Queue[int]().put("a")  # error
    end.send(1)  # error
    return end.recv()  # error


def spawning(weights: Tensor) -> None:
    mp.spawn(train, (10, weights))  # error
    mp.spawn(train, (weights,))  # error
    mp.spawn(train, nprocs=2)  # error
    mp.spawn(takes_no_rank, (weights,))  # error
    mp.spawn(tune, ("10",))  # error
    mp.spawn(tune, (10, True, 0.1))  # error, but not on ty or pyrefly
    mp.spawn(train, (weights, 10), nproc=2)  # error
    mp.spawn(train, (weights, 10)).join()  # error


def launching(weights: Tensor) -> float:
    mp.launch(train, 2)(weights, steps="10")  # error
    mp.launch(train, 2)(weights, step=10, steps=10)  # error
    return mp.launch(train, 2)(weights, 10)  # error


def processes(pool: mp.Pool) -> None:
    mp.Process(target=repeat, args=(2, "a"))  # error
    mp.Process(target=repeat)  # error
    pool.apply(repeat, ("a",))  # error
    pool.starmap(repeat, [(1, 2)])  # error


def misspellings() -> None:
    mp.set_sharing_strategy("filesystem")  # error
