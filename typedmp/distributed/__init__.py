"""Typed collectives across processes, on `torch.distributed`: NCCL on CUDA, gloo elsewhere.

    with typedmp.distributed.init() as group:
        total = group.all_reduce(torch.ones(3, device=group.device))

Start the program with `torchrun`, or with plain `python` for a world of one.
"""

from typedmp.distributed._errors import CollectiveError, MismatchError
from typedmp.distributed._group import Group
from typedmp.distributed._init import init
from typedmp.distributed._work import Work
from typedmp.distributed._world import World
from typedmp.nccl import ReduceOp

__all__ = ["CollectiveError", "Group", "MismatchError", "ReduceOp", "Work", "World", "init"]
