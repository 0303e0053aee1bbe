"""The collectives that combine elements. They return work, finished unless `async_op` is set."""

from dataclasses import dataclass

import torch
from torch import Tensor

from typedmp._torch import c10d
from typedmp.distributed import _staging
from typedmp.distributed._agreement import agree, describe
from typedmp.distributed._link import Link
from typedmp.distributed._work import Work
from typedmp.nccl import _checks
from typedmp.nccl._ops import ReduceOp, by_name, for_dtype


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


def _method(link: Link, op: ReduceOp, tensor: Tensor) -> _Method:
    device, dtype = _staging.carrier(link, tensor), tensor.dtype
    if dtype.is_complex and op not in (ReduceOp.SUM, ReduceOp.AVG):
        raise TypeError(f"complex tensors can be reduced by SUM and AVG, not by {op.name}")
    op = for_dtype(op, dtype.to_real() if dtype.is_complex else dtype)
    if op is ReduceOp.AVG and "nccl" not in link.backends[device.type]:
        # Older gloo has no AVG. A sum of halves can overflow where their average does not.
        return _Method("SUM", device, torch.float32 if dtype is torch.half else dtype, link.size)
    return _Method(op.name, device, dtype)


def all_reduce(link: Link, tensor: Tensor, op: object, async_op: bool) -> Work[Tensor]:
    tensor, op = _staging.readable("tensor", tensor), by_name(op)
    if link.check:
        agree(link, "all_reduce", describe(link, tensor), op.name)
    method = _method(link, op, tensor)
    _staging.check_writable("tensor", tensor)
    total = _staging.staged(tensor, method.device, method.dtype)
    handle = link.call("all_reduce", c10d.all_reduce, _staging.numbers(total), method.op, async_op)
    return link.then("all_reduce", handle, lambda: method.store(tensor, total))


def reduce(
    link: Link, tensor: Tensor, root: int, op: object, async_op: bool
) -> Work[Tensor | None]:
    tensor, op = _staging.readable("tensor", tensor), by_name(op)
    if link.check:
        agree(link, "reduce", describe(link, tensor), f"root={root}", op.name)
    _checks.index("root", root, link.size)
    method = _method(link, op, tensor)
    is_root = link.rank == root
    if is_root:
        _staging.check_writable("tensor", tensor)
    total = _staging.staged(tensor, method.device, method.dtype)
    if total is tensor and not is_root and "nccl" not in link.backends[method.device.type]:
        total = tensor.detach().clone()  # gloo leaves partial results in it
    handle = link.call("reduce", c10d.reduce, _staging.numbers(total), root, method.op, async_op)
    return link.then("reduce", handle, lambda: method.store(tensor, total) if is_root else None)


def reduce_scatter(
    link: Link, tensor: Tensor, op: object, out: Tensor | None, async_op: bool
) -> Work[Tensor]:
    tensor, op = _staging.readable("tensor", tensor), by_name(op)
    if link.check:
        agree(link, "reduce_scatter", describe(link, tensor), op.name)
    method = _method(link, op, tensor)
    if out is None:
        shape = (_staging.rows_per_rank(link, tensor), *tensor.shape[1:])
        result = _staging.scratch(shape, tensor.dtype, tensor.device)
    else:
        result = _staging.output(out, tensor)
        _checks.parts("tensor", tensor, "out", result, link.size)
    part = _staging.stand_in(result, method.device, method.dtype)
    whole = _staging.staged(tensor, method.device, method.dtype)
    out_data, data = _staging.flat(_staging.numbers(part)), _staging.flat(_staging.numbers(whole))
    handle = link.call("reduce_scatter", c10d.reduce_scatter, out_data, data, method.op, async_op)
    return link.then("reduce_scatter", handle, lambda: method.store(result, part))
