"""Mistakes with typedmp.nccl and typedmp.distributed."""

from torch import Tensor

from typedmp import nccl
from typedmp.distributed import Group, ReduceOp, World, init


def one_process(tensor: Tensor, tensors: list[Tensor]) -> None:
    nccl.all_reduce(tensor)  # error
    nccl.all_gather(tensors, tensor)  # error
    nccl.reduce(tensor)  # error
    nccl.reduce(tensors, output=tensor, outputs=tensors)  # error
    nccl.all_reduce(tensors, nccl.SUM)  # error
    nccl.all_reduce(tensors, op="sum")  # error
    nccl.all_reduce(tensors, op=7)  # error
    nccl.reduce_scatter(tensors)  # error
    nccl.broadcast(tensors, comms=[nccl.unique_id()])  # error
    nccl.init_rank(2, "id", 0)  # error


def forgetting_the_with() -> None:
    init().barrier()  # error


def across_processes(group: Group, tensor: Tensor) -> None:
    group.all_reduce([tensor])  # error
    group.all_reduce(tensor, 1)  # error
    group.all_reduce(tensor, ReduceOp.MEAN)  # error
    group.all_reduce(tensor, async_op=True).sum()  # error
    group.all_reduce(tensor).wait()  # error
    group.all_gather([tensor], tensor)  # error
    group.send(tensor)  # error


def only_the_root_has_the_result(group: Group, tensor: Tensor) -> Tensor:
    return group.reduce(tensor)  # error


def only_members_have_the_subgroup(world: World, tensor: Tensor) -> None:
    across_processes(world.subgroup([0, 1]), tensor)  # error


def objects_keep_their_type(group: Group, loss: float) -> float:
    return group.all_gather_object(loss)  # error
