"""jaxtyping fields, such as `Float[Tensor, "batch 3 h w"]`, and the check of a batch against them.

jaxtyping is optional. An annotation can be one of its own only if the user has imported it, so
it is taken from `sys.modules`, and its objects are `Any` here.
"""

import importlib
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from typedmp._data.collation.mismatch import ShapeMismatch, TypeMismatch
from typedmp._data.declared.fields import Collator, EveryKey, EveryPosition, Nullable, Record


def is_jaxtyping(declared: object) -> bool:
    jaxtyping = sys.modules.get("jaxtyping")
    return bool(
        jaxtyping and isinstance(declared, type) and issubclass(declared, jaxtyping.AbstractArray)
    )


@dataclass(frozen=True)
class Shaped:
    """A tensor field with a declared dtype and shape."""

    inner: Collator
    dtype: Any
    """Such as `jaxtyping.Float`. The annotation itself is made at run time, and pickles badly."""
    axes: str

    def __call__(self, column: Sequence[object]) -> object:
        batch = self.inner(column)
        if isinstance(batch, Tensor) and all(isinstance(v, list | tuple) and not v for v in column):
            # Empty lists have no dtype of their own.
            dtypes = (batch.dtype, torch.int64, torch.bool, *_OTHER_DTYPES)
            return batch.to(next(filter(self.admits, dtypes), batch.dtype))
        return batch

    def admits(self, dtype: torch.dtype) -> bool:
        return isinstance(torch.empty((), dtype=dtype, device="meta"), self.dtype[Tensor, ""])

    def __str__(self) -> str:
        return f"{self.dtype.__name__}[Tensor, {self.axes!r}]"


_OTHER_DTYPES = (torch.int32, torch.int16, torch.int8, torch.uint8, torch.float64, torch.float16)


class _Found(NamedTuple):
    """A tensor of a finished batch, with its place and its declaration."""

    where: str
    declared: Shaped
    tensor: Tensor

    def fits(self) -> bool:
        return isinstance(self.tensor, self.declared.dtype[Tensor, self.declared.axes])


def check_shapes(plan: Collator, batch: object, title: str) -> None:
    """Raise unless every jaxtyping field fits, with each named axis of one size throughout."""
    jaxtyping: Any = importlib.import_module("jaxtyping")
    fitting: list[_Found] = []
    postponed: list[_Found] = []
    with jaxtyping.jaxtyped("context"):
        for found in _shaped_fields(plan, batch, title):
            try:
                _check(found, fitting)
            except jaxtyping.AnnotationError:  # "n+1" can come before the field that gives n
                postponed.append(found)
        for found in postponed:
            try:
                _check(found, fitting)
            except jaxtyping.AnnotationError as error:
                problem = f"{found.where} is declared as {found.declared}, but no field gives"
                raise TypeError(f"{problem} the size of an axis there: {error.__cause__}") from None


def _check(found: _Found, fitting: list[_Found]) -> None:
    if found.fits():
        fitting.append(found)
        return
    where, declared, tensor = found
    problem = f"{where} is declared as {declared}, but the batch has"
    if not declared.admits(tensor.dtype):
        raise TypeMismatch(f"{problem} dtype {tensor.dtype}. Convert the values in the dataset.")
    others = "".join(
        f"\n{other.where} is {other.declared}, with shape {tuple(other.tensor.shape)}"
        for other in fitting
    )
    raise ShapeMismatch(f"{problem} shape {tuple(tensor.shape)}.{others}")


def _shaped_fields(plan: Collator, value: Any, where: str) -> Iterator[_Found]:
    if value is None:
        return
    if isinstance(plan, Shaped) and isinstance(value, Tensor):
        yield _Found(where, plan, _as_if_padded(value))
    elif isinstance(plan, Nullable):
        yield from _shaped_fields(plan.inner, value, where)
    elif isinstance(plan, EveryKey | EveryPosition):
        for key, part in value.items() if isinstance(plan, EveryKey) else enumerate(value):
            yield from _shaped_fields(plan.inner, part, f"{where}[{key!r}]")
    elif isinstance(plan, Record):
        for number, field in enumerate((*plan.fields, *plan.derived)):
            if plan.build is None:
                part, step = value[number], f"[{number}]"
            elif plan.build is dict:
                part, step = value.get(field.name), f"[{field.name!r}]"
            else:
                part, step = getattr(value, field.name, None), f".{field.name}"
            yield from _shaped_fields(field.collate, part, where + step)


def _as_if_padded(tensor: Any) -> Tensor:  # Any: only a nested tensor has offsets
    """Stand in for a jagged tensor, whose ragged size is a symbol that equals no other."""
    if not tensor.is_nested:
        plain: Tensor = tensor
        return plain
    shape = (len(tensor.offsets()) - 1, int(tensor.offsets().diff().max()), *tensor.shape[2:])
    return torch.empty(shape, dtype=tensor.dtype, device="meta")
