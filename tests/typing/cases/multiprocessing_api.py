"""Queues and pipes know their items, and processes check their arguments."""

from multiprocessing.connection import wait
from multiprocessing.context import BaseContext
from typing import assert_type

import torch
from torch import Tensor

import typedmp.multiprocessing as mp
from typedmp.multiprocessing import reductions


def idle(rank: int) -> None: ...


def scale(rank: int, weights: Tensor, by: float) -> float:
    return float(weights.sum()) * by


def repeat(text: str, times: int) -> str:
    return text * times


def test_queues_know_their_items() -> None:
    queue = mp.Queue[tuple[int, Tensor]]()
    queue.put((1, torch.ones(1)))
    assert_type(queue.get(), tuple[int, Tensor])
    simple: mp.SimpleQueue[str] = mp.SimpleQueue()
    simple.put("a")
    assert assert_type(simple.get(), str) == "a"
    joinable = mp.JoinableQueue[int](maxsize=1)
    joinable.put(1)
    assert assert_type(joinable.get(timeout=60), int) == 1


def test_a_context_makes_typed_queues() -> None:
    context = mp.get_context("spawn")
    standard: BaseContext = context
    assert standard.get_start_method() == "spawn"
    simple = mp.SimpleQueue[int](ctx=context)
    simple.put(1)
    assert assert_type(simple.get(), int) == 1
    annotated: mp.Queue[str] = context.Queue(4)
    assert annotated.empty()
    assert_type(context.Queue[int](4), mp.Queue[int])
    assert_type(context.JoinableQueue[Tensor](), mp.JoinableQueue[Tensor])
    assert_type(context.SimpleQueue[tuple[int, Tensor]](), mp.SimpleQueue[tuple[int, Tensor]])
    optional: mp.Queue[int | None] = context.Queue[int | None]()
    assert optional.empty()


def test_a_start_method_that_was_asked_for_can_be_passed_on() -> None:
    assert_type(mp.get_context(mp.get_all_start_methods()[0]), mp.Context)
    assert_type(mp.get_context(mp.get_start_method(allow_none=True)), mp.Context)
    assert_type(mp.get_context(mp.get_start_method()), mp.Context)


def test_the_standard_exceptions_can_be_caught() -> None:
    try:
        raise mp.TimeoutError("late")
    except mp.ProcessError as error:
        caught: Exception = error
    assert isinstance(caught, mp.TimeoutError)


def test_each_end_of_a_pipe_has_its_own_types() -> None:
    asking, answering = mp.Pipe[str, int]()
    assert_type(asking, mp.Connection[str, int])
    asking.send("size")
    assert wait([answering], 60)
    answering.send(len(assert_type(answering.recv(), str)))
    assert assert_type(asking.recv(), int) == 4
    reader, writer = mp.Pipe[Tensor](duplex=False)
    writer.send(torch.ones(1))
    assert_type(reader.recv(), Tensor)


def test_a_process_takes_what_its_target_takes() -> None:
    processes = [
        mp.Process(target=repeat, args=("a", 2)),
        mp.Process(target=repeat, args=["a", 2]),
        mp.Process(target=repeat, kwargs={"text": "a", "times": 2}),
        mp.get_context("spawn").Process(target=print, daemon=True),
    ]
    assert not any(process.is_alive() for process in processes)


def test_reducers_name_their_partners() -> None:
    rebuild, arguments = reductions.reduce_tensor(torch.ones(1))
    assert_type(rebuild(*arguments), Tensor)
    assert_type(mp.get_sharing_strategy(), mp.SharingStrategy)


def starts_processes(weights: Tensor, wait_for_them: bool) -> None:
    """Only checked: tests/multiprocessing runs these calls."""
    assert_type(mp.spawn(idle, nprocs=2), None)
    assert_type(mp.spawn(scale, (weights, 0.5), 2), None)
    assert_type(mp.spawn(scale, args=(weights, 0.5), join=False), mp.ProcessContext)
    assert_type(mp.spawn(idle, join=wait_for_them), mp.ProcessContext | None)
    assert_type(mp.launch(scale, 2)(weights, by=3.0), list[float])
    with mp.Pool(2) as pool:
        assert_type(pool.map(len, ["a"]), list[int])
        assert_type(pool.apply(repeat, ("a", 2)), str)
        assert_type(pool.apply_async(repeat, ("a", 2)).get(), str)
        assert_type(pool.apply(repeat, ["a", 2]), str)
        assert_type(pool.apply(repeat, ("a",), {"times": 2}), str)
        assert_type(pool.apply_async(repeat, args=["a", 2]).get(), str)
        assert_type(pool.apply_async(repeat, ("a",), {"times": 2}, print).get(), str)
        assert_type(pool.apply_async(repeat, args=("a",), kwds={"times": 2}).get(), str)
        assert_type(pool.starmap(repeat, [("a", 2)]), list[str])


def tune(rank: int, steps: int, verbose: bool = True, rate: float = 0.1) -> None: ...


def default_values_and_any_start_method(method: str) -> None:
    mp.get_context(method)
    mp.set_start_method(method)
    mp.spawn(tune, args=(2,), nprocs=2)
    mp.spawn(tune, args=(2, False), nprocs=2, join=True)
    mp.start_processes(tune, (2, False, 0.5), 2, False, start_method=method)
