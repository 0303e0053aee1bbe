"""Collectives over several GPUs in one process: a typed, checked `torch.cuda.nccl`.

CUDA tensors go through NCCL. CPU and MPS tensors go through ordinary torch operations under the
same rules, so a program runs unchanged on a machine without GPUs.
"""

from typedmp.nccl._collectives import (
    all_gather,
    all_reduce,
    broadcast,
    is_available,
    reduce,
    reduce_scatter,
)
from typedmp.nccl._communicator import Communicator, init_rank, unique_id, version
from typedmp.nccl._ops import SUM, ReduceOp

__all__ = [
    "SUM",
    "Communicator",
    "ReduceOp",
    "all_gather",
    "all_reduce",
    "broadcast",
    "init_rank",
    "is_available",
    "reduce",
    "reduce_scatter",
    "unique_id",
    "version",
]
