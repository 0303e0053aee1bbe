"""typedmp.nccl and typedmp.distributed."""

from dataclasses import dataclass
from typing import assert_type

import torch
import torch.distributed as dist
from torch import Tensor

from typedmp import nccl
from typedmp.distributed import Group, ReduceOp, Work, World, init


@dataclass
class Metrics:
    loss: float


def test_nccl_takes_any_sequence_of_tensors() -> None:
    tensors = [torch.ones(2), torch.ones(2)]
    parameters = [torch.nn.Parameter(torch.ones(2)), torch.nn.Parameter(torch.ones(2))]
    assert_type(nccl.is_available(tensors), bool)
    nccl.all_reduce(parameters, tuple(tensors))
    nccl.reduce(tensors, tensors[1], root=1)
    nccl.reduce(tensors, output=None, op=nccl.SUM, streams=[None, None])
    nccl.broadcast(tensors, 1)
    nccl.all_gather(tensors, [torch.empty(4), torch.empty(4)])
    nccl.reduce_scatter(tensors, [torch.empty(1), torch.empty(1)])


def test_every_spelling_of_an_op() -> None:
    tensors = [torch.ones(2), torch.ones(2)]
    nccl.all_reduce(tensors, op=nccl.ReduceOp.AVG)
    nccl.all_reduce(tensors, op=dist.ReduceOp.MAX)
    nccl.all_reduce(tensors, op=0)
    with init(device="cpu") as world:
        world.all_reduce(tensors[0], ReduceOp.MIN)
        world.all_reduce(tensors[0], dist.ReduceOp.AVG)


def test_groups() -> None:
    with init(timeout=30, check=True, device="cpu") as world:
        assert_type(world, World)
        assert_type(world.rank, int)
        assert_type(world.ranks, tuple[int, ...])
        assert_type(world.device, torch.device)
        assert_type(world.subgroup([0]), Group | None)
        assert_type(world.split(world.rank % 2), Group)
        assert_type(world.adopt(world.process_group), Group)


def test_results_are_tensors_or_work() -> None:
    tensor = torch.ones(2)
    with init(device="cpu") as world:
        assert_type(world.all_reduce(tensor), Tensor)
        assert_type(world.broadcast(tensor, async_op=False), Tensor)
        assert_type(world.all_gather(tensor), Tensor)
        assert_type(world.reduce_scatter(tensor, out=torch.empty(2)), Tensor)
        assert_type(world.all_to_all(tensor, [2]), Tensor)
        assert_type(world.reduce(tensor), Tensor | None)
        work = assert_type(world.all_reduce(tensor, async_op=True), Work[Tensor])
        assert_type(work.wait(), Tensor)
        assert_type(world.reduce(tensor, async_op=True).wait(), Tensor | None)
        assert_type(world.exchange(sends=[(tensor, 0)], recvs=[(tensor, 0)]), list[Tensor])
        assert_type(world.exchange(async_op=True).wait(), list[Tensor])
        either = world.all_gather(tensor, async_op=world.size > 1)
        assert_type(either, Work[Tensor] | Tensor)


def test_objects_keep_their_type() -> None:
    with init(device="cpu") as world:
        assert_type(world.broadcast_object(Metrics(0.5)), Metrics)
        assert_type(world.all_gather_object(Metrics(0.5)), list[Metrics])
        at_root = Metrics(0.5) if world.rank == 0 else None
        assert_type(world.broadcast_object(at_root), Metrics | None)


def needs_gpus(group: Group, tensor: Tensor, stream: torch.cuda.Stream) -> None:
    assert_type(nccl.version()[0], int)
    comm = assert_type(nccl.init_rank(1, nccl.unique_id(), 0), nccl.Communicator)
    nccl.all_reduce([tensor], streams=[stream], comms=[comm])
    assert_type(group.recv(tensor, 0), Tensor)
    assert_type(group.send(tensor, 0, async_op=True), Work[None])
    with group.register_memory_pool() as pool:
        assert_type(pool, torch.cuda.MemPool)
