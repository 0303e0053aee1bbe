"""A batch of a plain TensorDataset in one operation a column, and not one a row."""

import array
import contextlib
import operator
from collections.abc import Iterator, Sequence
from typing import Any, Self, SupportsIndex, cast, overload

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import Subset, TensorDataset

from typedmp._torch.collate import (
    collate_map,
    from_numpy,
    has_function_mode,
    uses_stock_tensor_collate,
)
from typedmp._torch.loader import is_stock, under_subsets
from typedmp._torch.tensors import is_dense
from typedmp._transport import OWN_SLOT_BYTES, reserve_tensor


class Rows(Sequence[object]):
    """Indices still in their array, since a gather would only turn a list of them back."""

    __slots__ = ("numbers",)

    def __init__(self, numbers: NDArray[np.int64]) -> None:
        self.numbers = numbers

    def __len__(self) -> int:
        return len(self.numbers)

    @overload
    def __getitem__(self, place: int) -> object: ...
    @overload
    def __getitem__(self, place: slice) -> list[object]: ...
    def __getitem__(self, place: int | slice) -> object:
        return self.numbers[place].tolist()

    def __iter__(self) -> Iterator[object]:
        return iter(self[:])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Rows) and np.array_equal(self.numbers, other.numbers)

    def __reduce__(self) -> tuple[object, ...]:
        return list, (self[:],)


class TensorGather:
    """Selects a batch's rows from each tensor of a TensorDataset."""

    def __init__(self, table: TensorDataset, subsets: Sequence[Subset[object]]) -> None:
        self._table = table
        self._subsets = subsets
        self._columns: list[_Column] = []

    @classmethod
    def of(cls, dataset: object) -> Self | None:
        """None unless default collation of its rows is nothing but stacking."""
        table, subsets = under_subsets(dataset)
        if not is_stock(table, TensorDataset, "__getitem__") or hasattr(table, "__getitems__"):
            return None
        if issubclass(tuple, tuple(collate_map())) or not uses_stock_tensor_collate():
            return None
        return cls(cast("TensorDataset", table), subsets)  # checked just above

    def __call__(self, indices: Any) -> list[Tensor] | None:
        """None for anything unusual, a bad index too: going row by row then gives the answer."""
        tensors: Sequence[Tensor] = self._table.tensors
        if type(indices) not in (list, Rows) or has_function_mode():  # an iterator is read once
            return None
        try:
            if len(tensors) != len(self._columns) or any(
                map(_Column.is_stale, self._columns, tensors)
            ):
                self._columns = [_Column(tensor) for tensor in tensors]
            for subset in self._subsets:
                outer: Sequence[object] = subset.indices
                indices = [outer[index] for index in indices]
            rows = _row_numbers(indices)
            return [column.select(rows) for column in self._columns] if len(rows) else None
        except (IndexError, KeyError, TypeError, ValueError, OverflowError, RuntimeError):
            return None


def _row_numbers(indices: Any) -> NDArray[np.int64]:
    if indices.__class__ is Rows:
        rows: NDArray[np.int64] = indices.numbers
        return rows
    plain = indices[0].__class__ is int
    return np.frombuffer(
        array.array("q", indices if plain else map(_row_number, indices)), np.int64
    )


def _row_number(index: object) -> int:
    if getattr(index, "ndim", 0) or "bool" in str(getattr(index, "dtype", index.__class__)):
        raise TypeError("this index selects something other than one row")
    return operator.index(cast("SupportsIndex", index))  # TypeError says that it is not


class _Column:
    """One tensor of the dataset, with a NumPy view of it for small batches."""

    def __init__(self, tensor: Tensor) -> None:
        # Stacking keeps some memory formats of a row with several dimensions.
        if not (
            is_dense(tensor) and tensor.is_cpu and (tensor.dim() <= 2 or tensor.is_contiguous())
        ):
            raise TypeError("stacking its rows does more than copy them")
        self._tensor = tensor
        self._address, self._shape = tensor.data_ptr(), tensor.shape
        self._row_bytes = tensor.nbytes // (tensor.shape[0] or 1)
        self._array: NDArray[np.generic] | None = None
        if tensor.is_contiguous() and self._row_bytes:
            # Unlike `numpy()`, this leaves the tensor resizable. It fails for dtypes NumPy lacks.
            with contextlib.suppress(BufferError, RuntimeError):
                self._array = np.from_dlpack(tensor)

    def is_stale(self, tensor: Tensor) -> bool:
        moved = tensor.data_ptr() != self._address or tensor.shape != self._shape
        return tensor is not self._tensor or moved or tensor.requires_grad

    def select(self, rows: NDArray[np.int64]) -> Tensor:
        nbytes = self._row_bytes * len(rows)
        if nbytes < OWN_SLOT_BYTES and self._array is not None:
            # torch would wake its threads, which costs more than they save at this size.
            return from_numpy(self._array.take(rows, 0))
        out = reserve_tensor((len(rows), *self._shape[1:]), self._tensor.dtype)
        return torch.index_select(self._tensor, 0, torch.as_tensor(rows), out=out)
