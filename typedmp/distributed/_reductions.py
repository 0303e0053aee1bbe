"""The collectives that combine elements."""

from dataclasses import dataclass

import torch
from torch import Tensor

from typedmp._torch import c10d
from typedmp.distributed import _staging, _to_root
from typedmp.distributed._agreement import agree, describe
from typedmp.distributed._link import Link
from typedmp.distributed._work import Work
from typedmp.nccl import _checks
from typedmp.nccl._ops import ReduceOp, by_name, for_dtype

_DIRECT_OPS = {op: None if op is ReduceOp.AVG else op.name for op in ReduceOp}


@dataclass(slots=True)
class _Method:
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


def _method(link: Link, name: str, tensor: Tensor, given_op: object, *arguments: str) -> _Method:
    """Check a call, among the ranks too if the group does that, and decide how to carry it out."""
    tensor, op = _staging.readable("tensor", tensor), by_name(given_op)
    if link.check:
        agree(link, name, describe(link, tensor), *arguments, op.name)
    device, dtype = _staging.carrier(link, tensor), tensor.dtype
    if dtype.is_complex and op not in (ReduceOp.SUM, ReduceOp.AVG):
        raise TypeError(f"complex tensors can be reduced by SUM and AVG, not by {op.name}")
    op = for_dtype(op, dtype.to_real() if dtype.is_complex else dtype)
    if op is ReduceOp.AVG and "nccl" not in link.backends[device.type]:
        # Older gloo has no AVG. A sum of halves can overflow where their average does not.
        return _Method("SUM", device, torch.float32 if dtype is torch.half else dtype, link.size)
    return _Method(op.name, device, dtype)


def _direct(link: Link, tensor: Tensor, op: object) -> str | None:
    """Return the name of `op` if it and `tensor` can go to the backend as they are."""
    return _DIRECT_OPS[op] if type(op) is ReduceOp and _staging.is_ready(link, tensor) else None


def all_reduce(link: Link, tensor: Tensor, op: object, async_op: bool) -> Work[Tensor] | Tensor:
    name = "all_reduce"
    if direct := _direct(link, tensor, op):
        return link.run(name, tensor, async_op, c10d.all_reduce, tensor, direct)
    method = _method(link, name, tensor, op)
    _staging.check_writable("tensor", tensor)
    total = _staging.staged(tensor, method.device, method.dtype)
    handle = link.call(name, c10d.all_reduce, _staging.numbers(total), method.op, async_op)
    return link.then(name, handle, async_op, lambda: method.store(tensor, total))


def reduce(
    link: Link, tensor: Tensor, root: int, op: object, async_op: bool
) -> Work[Tensor | None] | Tensor | None:
    name, is_root = "reduce", link.rank == root
    if direct := _direct(link, tensor, op):
        _checks.index("root", root, link.size)
        result = tensor if is_root else None
        return link.run(name, result, async_op, _to_root.reduce, tensor, int(root), direct, False)
    method = _method(link, name, tensor, op, f"root={root}")
    _checks.index("root", root, link.size)
    if is_root:
        _staging.check_writable("tensor", tensor)
    total = _staging.staged(tensor, method.device, method.dtype)
    data, is_copy = _staging.numbers(total), total is not tensor
    handle = link.call(name, _to_root.reduce, data, int(root), method.op, is_copy, async_op)
    return link.then(
        name, handle, async_op, lambda: method.store(tensor, total) if is_root else None
    )


def reduce_scatter(
    link: Link, tensor: Tensor, op: object, out: Tensor | None, async_op: bool
) -> Work[Tensor] | Tensor:
    name = "reduce_scatter"
    if (direct := _direct(link, tensor, op)) and _staging.fits(link, out, tensor):
        result = _part(link, tensor, out)
        data = _staging.line(result), _staging.line(tensor)
        return link.run(name, result, async_op, c10d.reduce_scatter, *data, direct)
    method = _method(link, name, tensor, op)
    result = _part(link, tensor, _staging.output(out, tensor))
    part = _staging.stand_in(result, method.device, method.dtype)
    whole = _staging.staged(tensor, method.device, method.dtype)
    data = _staging.flat(_staging.numbers(part)), _staging.flat(_staging.numbers(whole))
    handle = link.call(name, c10d.reduce_scatter, *data, method.op, async_op)
    return link.then(name, handle, async_op, lambda: method.store(result, part))


def _part(link: Link, tensor: Tensor, out: Tensor | None) -> Tensor:
    if out is None:
        return tensor.new_empty((_staging.rows_per_rank(link, tensor), *tensor.shape[1:]))
    _checks.parts("tensor", tensor, "out", out, link.size)
    return out
