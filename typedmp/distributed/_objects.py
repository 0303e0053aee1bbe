"""Collectives of Python objects, which travel as pickles."""

import pickle
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import Tensor

from typedmp._torch import c10d
from typedmp.distributed._agreement import agree
from typedmp.distributed._state import GroupState
from typedmp.nccl import _checks

T = TypeVar("T")


@dataclass(frozen=True)
class _Unpicklable:
    """Travels in place of an object, so that no rank is left waiting for it."""

    reason: str


def broadcast_object(state: GroupState, obj: T, root: int) -> T:
    name = "broadcast_object"
    if state.check:
        agree(state, name, f"root={root}")
    _checks.index("root", root, state.size)
    is_root = state.rank == root
    data, refusal = _pack(state, obj if is_root else None)
    length = torch.tensor([len(data)], device=state.control_device)
    state.call(name, c10d.broadcast, length, root, False)
    if not is_root:
        data = torch.empty(int(length), dtype=torch.uint8, device=state.control_device)
    state.call(name, c10d.broadcast, data, root, False)
    if is_root and refusal is None:
        return obj
    received: T = _unpack(name, data, root)
    return received


def all_gather_object(state: GroupState, obj: T, name: str = "all_gather_object") -> list[T]:
    if state.check:
        agree(state, name)
    data, _ = _pack(state, obj)
    lengths = _gather(state, name, torch.tensor([len(data)], device=state.control_device)).cpu()
    padded = data.new_zeros(int(lengths.max()))
    padded[: len(data)] = data
    rows = _gather(state, name, padded).cpu()
    # Unpickling stops by itself where the padding begins.
    return [_unpack(name, row, rank) for rank, row in enumerate(rows)]


def _gather(state: GroupState, name: str, data: Tensor) -> Tensor:
    rows = torch.empty((state.size, len(data)), dtype=data.dtype, device=state.control_device)
    state.call(name, c10d.all_gather, rows.view(-1), data, False)
    return rows


def _pack(state: GroupState, obj: object) -> tuple[Tensor, _Unpicklable | None]:
    refusal = None
    try:
        data = pickle.dumps(obj)
    except Exception as error:  # a __reduce__ method may raise anything
        refusal = _Unpicklable(f"{type(error).__name__}: {error}")
        data = pickle.dumps(refusal)
    return torch.frombuffer(bytearray(data), dtype=torch.uint8).to(state.control_device), refusal


def _unpack(name: str, data: Tensor, sender: int) -> Any:  # Any: the type that the sender had
    obj = pickle.loads(data.cpu().numpy().data)
    if isinstance(obj, _Unpicklable):
        raise TypeError(f"{name}: the object of rank {sender} cannot be pickled. {obj.reason}")
    return obj
