"""A batch of a plain TensorDataset in one operation a column, and not one a row."""

import array
import operator
from collections.abc import Sequence
from typing import Any, Self

import torch
from torch import Tensor
from torch.utils.data import Subset, TensorDataset

from typedmp._torch.collate import collate_map, has_function_mode, uses_stock_tensor_collate
from typedmp._torch.tensors import is_dense
from typedmp.sharing._arena import reserve


def under_subsets(dataset: Any) -> tuple[Any, list[Any]]:  # Any: a map-style dataset
    """The dataset at the bottom of any plain Subsets, and those, outermost first."""
    subsets: list[Any] = []
    while dataset.__class__ is Subset:
        subsets.append(dataset)
        dataset = dataset.dataset
    return dataset, subsets


class Gather:
    def __init__(self, table: Any, subsets: Sequence[Any]) -> None:
        self._table = table
        self._subsets = subsets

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
        columns: Sequence[Tensor] = self._table.tensors
        if has_function_mode() or not all(map(_stacks_plainly, columns)):
            return None
        try:
            for subset in self._subsets:
                outer: Sequence[object] = subset.indices
                indices = [outer[index] for index in indices]
            plain = indices.__class__ is list and indices[0].__class__ is int
            numbers = array.array("q", indices if plain else map(_row_number, indices))
            rows = torch.frombuffer(numbers, dtype=torch.int64)
            return [_select(column, rows) for column in columns]
        except (IndexError, KeyError, TypeError, ValueError, OverflowError, RuntimeError):
            return None


def _row_number(index: Any) -> int:
    if getattr(index, "ndim", 0) or "bool" in str(getattr(index, "dtype", index.__class__)):
        raise TypeError("this index selects something other than one row")
    return operator.index(index)


def _stacks_plainly(column: Tensor) -> bool:
    # Stacking keeps some memory formats of a row with several dimensions.
    return is_dense(column) and column.is_cpu and (column.dim() <= 2 or column.is_contiguous())


def _select(column: Tensor, rows: Tensor) -> Tensor:
    memory = reserve(column.nbytes // (column.shape[0] or 1) * rows.shape[0])
    if memory is None:
        return torch.index_select(column, 0, rows)
    out = torch.frombuffer(memory, dtype=column.dtype).view(-1, *column.shape[1:])
    return torch.index_select(column, 0, rows, out=out)
