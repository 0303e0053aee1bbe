"""The collectives that combine elements."""

from dataclasses import dataclass

import torch
from torch import Tensor

from typedmp._torch import c10d
from typedmp.distributed import _staging, _to_root
from typedmp.distributed._agreement import agree, describe
from typedmp.distributed._state import GroupState
from typedmp.distributed._work import Work
from typedmp.nccl import _checks
from typedmp.nccl._ops import ReduceOp, by_name, for_dtype

_DIRECT_OPS = {op: None if op is ReduceOp.AVG else op.name for op in ReduceOp}


@dataclass(slots=True)
class _Reduction:
    """How the backend carries out one reduction."""

    op: str
    device: torch.device
    dtype: torch.dtype
    divisor: int = 1

    def store(self, tensor: Tensor, total: Tensor) -> Tensor:
        if self.divisor != 1:
            with torch.inference_mode():
                total.div_(self.divisor)
        return _staging.store(tensor, total)


def _plan(
    state: GroupState, name: str, tensor: Tensor, given_op: object, *arguments: str
) -> _Reduction:
    """Check a call, among the ranks too if the group does that, and decide how to carry it out."""
    tensor, op = _staging.readable("tensor", tensor), by_name(given_op)
    if state.check:
        agree(state, name, describe(state, tensor), *arguments, op.name)
    device, dtype = _staging.travel_device(state, tensor), tensor.dtype
    if dtype.is_complex and op not in (ReduceOp.SUM, ReduceOp.AVG):
        raise TypeError(f"complex tensors can be reduced by SUM and AVG, not by {op.name}")
    op = for_dtype(op, dtype.to_real() if dtype.is_complex else dtype)
    if op is ReduceOp.AVG and "nccl" not in state.backends[device.type]:
        # Older gloo has no AVG. A sum of halves can overflow where their average does not.
        return _Reduction(
            "SUM", device, torch.float32 if dtype is torch.half else dtype, state.size
        )
    return _Reduction(op.name, device, dtype)


def _direct(state: GroupState, tensor: Tensor, op: object) -> str | None:
    """Return the name of `op` if it and `tensor` can go to the backend as they are."""
    return _DIRECT_OPS[op] if type(op) is ReduceOp and _staging.is_ready(state, tensor) else None


def all_reduce(
    state: GroupState, tensor: Tensor, op: object, async_op: bool
) -> Work[Tensor] | Tensor:
    name = "all_reduce"
    if direct := _direct(state, tensor, op):
        return state.run(name, tensor, async_op, c10d.all_reduce, tensor, direct)
    plan = _plan(state, name, tensor, op)
    _staging.check_writable("tensor", tensor)
    total = _staging.staged(tensor, plan.device, plan.dtype)
    handle = state.call(name, c10d.all_reduce, _staging.numbers(total), plan.op, async_op)
    return state.then(name, handle, async_op, lambda: plan.store(tensor, total))


def reduce(
    state: GroupState, tensor: Tensor, root: int, op: object, async_op: bool
) -> Work[Tensor | None] | Tensor | None:
    name, is_root = "reduce", state.rank == root
    if direct := _direct(state, tensor, op):
        _checks.index("root", root, state.size)
        result = tensor if is_root else None
        return state.run(name, result, async_op, _to_root.reduce, tensor, int(root), direct, False)
    plan = _plan(state, name, tensor, op, f"root={root}")
    _checks.index("root", root, state.size)
    if is_root:
        _staging.check_writable("tensor", tensor)
    total = _staging.staged(tensor, plan.device, plan.dtype)
    data, is_copy = _staging.numbers(total), total is not tensor
    handle = state.call(name, _to_root.reduce, data, int(root), plan.op, is_copy, async_op)
    return state.then(
        name, handle, async_op, lambda: plan.store(tensor, total) if is_root else None
    )


def reduce_scatter(
    state: GroupState, tensor: Tensor, op: object, out: Tensor | None, async_op: bool
) -> Work[Tensor] | Tensor:
    name = "reduce_scatter"
    if (direct := _direct(state, tensor, op)) and _staging.fits(state, out, tensor):
        result = _part(state, tensor, out)
        data = _staging.as_1d(result), _staging.as_1d(tensor)
        return state.run(name, result, async_op, c10d.reduce_scatter, *data, direct)
    plan = _plan(state, name, tensor, op)
    result = _part(state, tensor, _staging.output(out, tensor))
    part = _staging.buffer_for(result, plan.device, plan.dtype)
    whole = _staging.staged(tensor, plan.device, plan.dtype)
    data = _staging.flat(_staging.numbers(part)), _staging.flat(_staging.numbers(whole))
    handle = state.call(name, c10d.reduce_scatter, *data, plan.op, async_op)
    return state.then(name, handle, async_op, lambda: plan.store(result, part))


def _part(state: GroupState, tensor: Tensor, out: Tensor | None) -> Tensor:
    if out is None:
        return tensor.new_empty((_staging.rows_per_rank(state, tensor), *tensor.shape[1:]))
    _checks.parts("tensor", tensor, "out", out, state.size)
    return out
