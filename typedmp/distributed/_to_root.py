"""Reducing onto one rank, without touching the other ranks' inputs."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from typedmp._torch import c10d
from typedmp.distributed._agreement import REDUCE_TAG
from typedmp.nccl._ops import COMBINE, ReduceOp

if TYPE_CHECKING:
    from torch.distributed import ProcessGroup


def reduce(
    group: ProcessGroup, data: Tensor, root: int, op: str, is_copy: bool, async_op: bool
) -> c10d.StartedCall | None:
    """Reduce `data`, which may be overwritten on every rank if it `is_copy`."""
    if data.is_cuda:
        return c10d.reduce(group, data, root, op, async_op)
    # gloo leaves partial results in the inputs of the ranks that are not the root, so it needs a
    # copy. A pair can do without: one message brings the root no more bytes than gloo would.
    is_root = group.rank() == root
    if group.size() != 2:
        return c10d.reduce(group, data if is_root or is_copy else data.clone(), root, op, async_op)
    if not is_root:
        return c10d.send(group, data, root, REDUCE_TAG, async_op)
    theirs = torch.empty_like(data)
    arrival = _PairReduction(
        c10d.recv(group, theirs, 1 - root, REDUCE_TAG, async_op), data, theirs, op
    )
    if async_op:
        return arrival
    arrival.wait()
    return None


@dataclass(slots=True)
class _PairReduction:
    """The other rank's tensor on its way to the root."""

    handle: c10d.StartedCall | None
    total: Tensor
    theirs: Tensor
    op: str

    def wait(self) -> None:
        if self.handle is not None:
            self.handle.wait()
        with torch.inference_mode():
            total = self.total.data  # unseen by autograd, as the backends' own writes are
            COMBINE[ReduceOp[self.op]](total, self.theirs, out=total)
