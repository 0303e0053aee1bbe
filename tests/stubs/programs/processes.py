"""torch.multiprocessing and torch.cuda.nccl."""

from collections.abc import Callable
from typing import Any, Literal, assert_type

import torch
import torch.multiprocessing as mp
from torch import Tensor
from torch.cuda import nccl
from torch.distributed import ReduceOp
from torch.multiprocessing.pool import Pool
from torch.multiprocessing.queue import Queue
from torch.multiprocessing.reductions import StorageWeakRef, reduce_tensor
from torch.multiprocessing.spawn import ProcessContext, spawn


def train(rank: int, name: str, epochs: int) -> None: ...


def tune(rank: int, name: str, epochs: int = 1, rate: float = 0.1) -> None: ...


def greet(rank: int) -> None: ...


def test_sharing() -> None:
    strategy = mp.get_sharing_strategy()
    assert_type(strategy, Literal["file_descriptor", "file_system"])
    mp.set_sharing_strategy(strategy)
    tensor = torch.zeros(1)
    rebuild, arguments = reduce_tensor(tensor)
    assert_type(rebuild(*arguments), Tensor)
    assert_type(StorageWeakRef(tensor.untyped_storage()).expired(), bool)


def test_no_processes() -> None:
    context = mp.spawn(train, ("a", 1), nprocs=0, join=False)
    assert_type(context, ProcessContext)
    assert_type(context.join(), bool)
    assert_type(context.pids(), list[int])
    assert_type(mp.spawn(greet, nprocs=0), None)


def starting(join: bool, method: str, function: Callable[..., None], args: tuple[Any, ...]) -> None:
    spawn(train, args=("a", 2), nprocs=2, join=True)
    mp.spawn(train, ["a", 2])
    mp.spawn(function, args)
    mp.spawn(tune, ("a", 2))
    mp.spawn(train, args)
    torch.multiprocessing.spawn(greet, args=())
    assert_type(mp.start_processes(greet, join=join, start_method=method), ProcessContext | None)
    try:
        mp.start_processes(tune, ("a",), 2, start_method="fork")
    except mp.ProcessExitedException as error:
        assert_type(error.signal_name, str | None)


def standard_names(queue: "Queue[Tensor]", standard: "mp.Queue[int]", pool: Pool) -> None:
    assert_type(queue.get(), Tensor)
    assert_type(standard.get(), int)
    assert_type(pool.map(len, ["a"]), list[int])
    mp.get_context("spawn").Process(target=greet, args=(0,)).start()
    mp.set_start_method("spawn", force=True)
    assert_type(mp.reductions.reduce_tensor(queue.get())[0](), Tensor)


def collectives(tensors: list[Tensor], stream: torch.cuda.Stream) -> None:
    assert_type(nccl.is_available(tensors), bool)
    assert_type(nccl.version() >= (2, 10), bool)
    communicator = nccl.init_rank(1, nccl.unique_id(), 0)
    nccl.all_reduce(tensors, op=nccl.SUM, streams=[stream, None], comms=[communicator])
    nccl.reduce(tensors, tensors[0], root=0)
    nccl.broadcast(tuple(tensors))
    nccl.all_gather(tensors, tensors)
    nccl.reduce_scatter(tensors, tensors)


def mistakes(tensors: list[Tensor], queue: "Queue[Tensor]") -> None:
    mp.spawn(train)  # error
    mp.spawn(train, args=(1, "a"))  # error
    mp.spawn(train, args=("a"))  # error
    mp.spawn(train, args=("a", 1, 2))  # error
    mp.start_processes(greet, args=("a",))  # error
    mp.spawn(greet).join()  # error
    mp.set_sharing_strategy("filesystem")  # error
    queue.put("a")  # error
    reduce_tensor(tensors)  # error
    nccl.all_reduce(tensors[0])  # error
    nccl.all_reduce(tensors, op=ReduceOp.MAX)  # error
    nccl.all_gather(tensors, tensors[0])  # error
    nccl.init_rank(2, 0, nccl.unique_id())  # error
