"""The collectives that move elements unchanged, and the barrier."""

import math
import operator
from collections.abc import Sequence

import torch
from torch import Tensor

from typedmp._torch import c10d
from typedmp.distributed import _staging
from typedmp.distributed._agreement import agree, describe
from typedmp.distributed._staging import as_1d, flat
from typedmp.distributed._state import GroupState
from typedmp.distributed._work import Work
from typedmp.nccl import _checks


def broadcast(
    state: GroupState, tensor: Tensor, root: int, async_op: bool
) -> Work[Tensor] | Tensor:
    name = "broadcast"
    if _staging.is_ready(state, tensor):
        _checks.index("root", root, state.size)
        return state.run(name, tensor, async_op, c10d.broadcast, tensor, root)
    _check_call(state, name, tensor, f"root={root}")
    _checks.index("root", root, state.size)
    device = _staging.travel_device(state, tensor)
    if state.rank == root:
        source = flat(_staging.staged(tensor, device))
        return state.run(name, tensor, async_op, c10d.broadcast, source, root)
    _staging.check_writable("tensor", tensor)
    data = _staging.buffer_for(tensor, device)
    handle = state.call(name, c10d.broadcast, flat(data), root, async_op)
    return state.then(name, handle, async_op, lambda: _staging.store(tensor, data))


def _check_call(
    state: GroupState, name: str, tensor: Tensor, *arguments: str, any_length: bool = False
) -> None:
    _staging.readable("tensor", tensor)
    if state.check:
        agree(state, name, describe(state, tensor, any_length=any_length), *arguments)


def all_gather(
    state: GroupState, tensor: Tensor, out: Tensor | None, async_op: bool
) -> Work[Tensor] | Tensor:
    name = "all_gather"
    if _staging.is_ready(state, tensor) and _staging.fits(state, out, tensor):
        result = _whole(state, tensor, out)
        return state.run(name, result, async_op, c10d.all_gather, as_1d(result), as_1d(tensor))
    _check_call(state, name, tensor)
    result, device = (
        _whole(state, tensor, _staging.output(out, tensor)),
        _staging.travel_device(state, tensor),
    )
    whole, part = _staging.buffer_for(result, device), _staging.staged(tensor, device)
    handle = state.call(name, c10d.all_gather, flat(whole), flat(part), async_op)
    return state.then(name, handle, async_op, lambda: _staging.store(result, whole))


def _whole(state: GroupState, tensor: Tensor, out: Tensor | None) -> Tensor:
    if out is None:
        return tensor.new_empty((state.size, *tensor.shape))
    _checks.parts("out", out, "tensor", tensor, state.size)
    return out


def all_to_all(
    state: GroupState, tensor: Tensor, splits: Sequence[int] | None, async_op: bool
) -> Work[Tensor] | Tensor:
    name = "all_to_all"
    if splits is None and _staging.is_ready(state, tensor):
        _staging.rows_per_rank(state, tensor)
        result = torch.empty_like(tensor)
        return state.run(name, result, async_op, c10d.all_to_all, result, tensor, (), ())
    _check_call(state, name, tensor, any_length=splits is not None)
    if splits is None:
        sent = received = [_staging.rows_per_rank(state, tensor)] * state.size
    else:
        sent = _checked_splits(state, splits, tensor)
        received = _exchange_splits(state, sent)
    result = tensor.new_empty((sum(received), *tensor.shape[1:]))
    device = _staging.travel_device(state, tensor)
    incoming, data = _staging.buffer_for(result, device), flat(_staging.staged(tensor, device))
    row = math.prod(tensor.shape[1:]) * tensor.element_size() // data.element_size()
    # Equal parts take another route through the backend, which every rank has to take.
    into, out_of = ([] if splits is None else [n * row for n in rows] for rows in (received, sent))
    handle = state.call(name, c10d.all_to_all, flat(incoming), data, into, out_of, async_op)
    return state.then(name, handle, async_op, lambda: _staging.store(result, incoming))


def _checked_splits(state: GroupState, splits: Sequence[int], tensor: Tensor) -> list[int]:
    rows = [operator.index(count) for count in splits]
    if len(rows) != state.size or min(rows) < 0 or tensor.shape[:1] != (sum(rows),):
        raise ValueError(
            f"splits must be {state.size} row counts that add up to the first dimension of the "
            f"shape {tuple(tensor.shape)}, not {rows}"
        )
    return rows


def _exchange_splits(state: GroupState, sent: list[int]) -> list[int]:
    mine = torch.tensor(sent, device=state.control_device)
    theirs = torch.empty(state.size, dtype=torch.int64, device=state.control_device)
    state.call("all_to_all", c10d.all_to_all, theirs, mine, (), (), False)
    return [int(count) for count in theirs.cpu().numpy()]


def barrier(state: GroupState) -> None:
    if state.check:
        agree(state, "barrier")
    if state.device.type == "cuda":
        torch.cuda.current_stream(state.device).synchronize()
    # torch's own barrier has to guess a device, and warns about it.
    token = torch.zeros(1, dtype=torch.uint8, device=state.control_device)
    state.call("barrier", c10d.all_reduce, token, "MAX", False)
    token.item()  # on NCCL, this is what makes the host wait
