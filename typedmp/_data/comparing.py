"""Tells whether two samples differ. What cannot be compared does not count as a difference.

Samples are `Any` here because their structure is discovered as they are walked.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

# Kernels need not add in the same order twice, so the last digits of a float may move.
_ROUNDING = {2: 1e-2, 4: 1e-5, 8: 1e-14}
"""By a float's size in bytes: the share of an array's largest value that counts as rounding."""


def differ(first: Any, second: Any) -> bool:
    """Whether the two are known to hold different values."""
    try:
        return _differ(first, second, set())
    except RecursionError:
        return False


def _differ(first: Any, second: Any, seen: set[tuple[int, int]]) -> bool:
    if first.__class__ is not second.__class__:
        return True
    if (pair := (id(first), id(second))) in seen:  # a sample may refer to itself
        return False
    try:
        if issubclass(first.__class__, Tensor | np.ndarray):
            return _arrays_differ(first, second)
        ours, theirs = _parts(first), _parts(second)
        if ours is None or theirs is None:
            return bool(first == first and first != second)  # NaN equals nothing
    except Exception:
        return False
    seen.add(pair)
    return ours.keys() != theirs.keys() or any(_differ(ours[k], theirs[k], seen) for k in ours)


def _parts(value: Any) -> Mapping[object, object] | None:
    """What a value consists of, or None if `==` is the way to compare it."""
    kind: type[object] = value.__class__
    if issubclass(kind, Mapping):
        return dict(value)
    if issubclass(kind, list | tuple):
        return {place: value[place] for place in range(len(value))}
    if dataclasses.is_dataclass(kind):
        return {f.name: getattr(value, f.name, None) for f in dataclasses.fields(kind) if f.compare}
    if kind.__eq__ is object.__eq__ or kind.__name__ == "SimpleNamespace":
        return dict[object, object](getattr(value, "__dict__", {}))
    return None


def _arrays_differ(first: Any, second: Any) -> bool:
    if first.shape != second.shape or first.dtype != second.dtype:
        return True
    size: int = first.dtype.itemsize
    if issubclass(first.__class__, Tensor):
        first, second = _as_array(first), _as_array(second)
    if first.dtype.kind not in "fc":
        return not np.array_equal(first, second, equal_nan=first.dtype.kind in "mM")
    size //= 2 if first.dtype.kind == "c" else 1
    slack = _ROUNDING.get(size, 0) * np.abs(first[np.isfinite(first)]).max(initial=0)
    return not np.allclose(first, second, rtol=0, atol=slack, equal_nan=True)


def _as_array(tensor: Tensor) -> Any:
    return (tensor.float() if tensor.dtype is torch.bfloat16 else tensor).numpy(force=True)
