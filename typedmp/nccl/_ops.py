"""The reductions, and the dtypes on which each of them means something."""

import enum
from collections.abc import Callable
from typing import Final, TypeAlias

import torch
import torch.distributed as dist


class ReduceOp(enum.IntEnum):
    """How a collective combines elements. The values are NCCL's codes.

    Example:
        >>> import torch
        >>> from typedmp import nccl
        >>> tensors = [torch.tensor(1.0), torch.tensor(3.0)]
        >>> nccl.all_reduce(tensors, op=nccl.ReduceOp.AVG)
        >>> tensors[0]
        tensor(2.)
    """

    SUM = 0
    PRODUCT = 1
    MAX = 2
    MIN = 3
    AVG = 4


SUM: Final = ReduceOp.SUM
"""The default reduction."""

# Quoted because a torch built without torch.distributed lacks these names.
NamedOp: TypeAlias = "ReduceOp | dist.ReduceOp | dist.ReduceOp.RedOpType"

REDUCIBLE: Final = frozenset(
    {torch.float16, torch.bfloat16, torch.float32, torch.float64}
    | {torch.bool, torch.uint8, torch.int8, torch.int32, torch.int64}
)

# How two tensors are combined. An average is divided afterwards.
COMBINE: Final[dict[ReduceOp, Callable[..., torch.Tensor]]] = {
    ReduceOp.SUM: torch.add,
    ReduceOp.AVG: torch.add,
    ReduceOp.PRODUCT: torch.mul,
    ReduceOp.MAX: torch.maximum,
    ReduceOp.MIN: torch.minimum,
}


# Booleans travel as bytes, where a true sum would store the invalid byte 2.
_LOGICAL: Final = {ReduceOp.SUM: ReduceOp.MAX, ReduceOp.PRODUCT: ReduceOp.MIN}


def by_name(op: object) -> ReduceOp:
    """Return `op` as our own. torch.distributed numbers the same names differently."""
    if isinstance(op, ReduceOp):
        return op
    if dist.is_available():
        kind: object = getattr(op, "op", op)
        if type(kind) is dist.ReduceOp.RedOpType:
            if kind.name not in ReduceOp.__members__:
                raise ValueError(f"op must be SUM, PRODUCT, MAX, MIN or AVG, not {kind.name}")
            return ReduceOp[kind.name]
    raise TypeError(f"op must be a ReduceOp, not {op!r}")


def for_dtype(op: ReduceOp, dtype: torch.dtype) -> ReduceOp:
    """Return the reduction that carries out `op` on `dtype`, or refuse the pair."""
    if dtype not in REDUCIBLE:
        wider = torch.bfloat16 if dtype.is_floating_point else torch.int64
        raise TypeError(f"{dtype} tensors cannot be reduced: convert them first, to {wider} say")
    if op is ReduceOp.AVG and not dtype.is_floating_point:
        raise TypeError(f"AVG would round {dtype} tensors: use SUM and divide, or use floats")
    return _LOGICAL.get(op, op) if dtype is torch.bool else op
