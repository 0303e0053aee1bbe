"""A batch of a plain TensorDataset in one operation a column, and not one a row."""

import array
import contextlib
import operator
from collections.abc import Iterator, Sequence
from typing import Any, Self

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
from typedmp._torch.tensors import is_dense
from typedmp._transport import OWN_SLOT_BYTES, reserve


def under_subsets(dataset: Any) -> tuple[Any, list[Any]]:  # Any: a map-style dataset
    """The dataset at the bottom of any plain Subsets, and those, outermost first."""
    subsets: list[Any] = []
    while dataset.__class__ is Subset:
        subsets.append(dataset)
        dataset = dataset.dataset
    return dataset, subsets


class Rows(Sequence[object]):
    """Indices still in their array, since a gather would only turn a list of them back."""

    __slots__ = ("numbers",)

    def __init__(self, numbers: NDArray[np.int64]) -> None:
        self.numbers = numbers

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, place: Any) -> Any:  # Any: an int for an int, a list for a slice
        return self.numbers[place].tolist()

    def __iter__(self) -> Iterator[object]:
        indices: list[int] = self[:]
        return iter(indices)

    def __reduce__(self) -> tuple[object, ...]:
        return list, (self[:],)


class Gather:
    def __init__(self, table: Any, subsets: Sequence[Any]) -> None:
        self._table = table
        self._subsets = subsets
        self._columns: list[_Column] = []

    @classmethod
    def of(cls, dataset: object) -> Self | None:
        """None unless default collation of its rows is nothing but stacking."""
        table, subsets = under_subsets(dataset)
        kind: Any = table.__class__
        plain = getattr(kind, "__getitem__", None) is vars(TensorDataset)["__getitem__"]
        if not plain or hasattr(table, "__getitems__"):
            return None
        for_tuples = issubclass(tuple, tuple(collate_map()))
        return None if for_tuples or not uses_stock_tensor_collate() else cls(table, subsets)

    def __call__(self, indices: Any) -> list[Tensor] | None:
        """None for anything unusual, a bad index too: going row by row then gives the answer."""
        tensors: Sequence[Tensor] = self._table.tensors
        if has_function_mode():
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
    plain = indices.__class__ is list and indices[0].__class__ is int
    return np.frombuffer(
        array.array("q", indices if plain else map(_row_number, indices)), np.int64
    )


def _row_number(index: Any) -> int:
    if getattr(index, "ndim", 0) or "bool" in str(getattr(index, "dtype", index.__class__)):
        raise TypeError("this index selects something other than one row")
    return operator.index(index)


class _Column:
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
        if (memory := reserve(nbytes)) is None:
            return torch.index_select(self._tensor, 0, torch.as_tensor(rows))
        out = torch.frombuffer(memory, dtype=self._tensor.dtype).view(-1, *self._shape[1:])
        return torch.index_select(self._tensor, 0, torch.as_tensor(rows), out=out)
