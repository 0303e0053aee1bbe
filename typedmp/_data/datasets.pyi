# ruff: noqa: PYI021  (editors show these docstrings)
# pyright holds these methods against what it infers from the untyped ones that they describe.
# pyright: reportIncompatibleMethodOverride=false
"""Complete types for torch's datasets.

Each class is declared as a subclass of torch's, which it is at run time: the very same class. The
two base classes are torch's for the checkers too, or no dataset from another library would fit an
annotation such as `typedmp.Dataset[Sample]`.
"""

from collections.abc import Iterable, Iterator, Sequence
from types import EllipsisType
from typing import Any, Generic, SupportsIndex, TypeAlias, overload

import numpy as np
import numpy.typing as npt
from torch import Generator, Tensor
from torch.utils import data
from torch.utils.data import Dataset, IterableDataset
from typing_extensions import TypeVar

from typedmp._data.shapes import DeclaredMap, Indexed, SizedIndexed, Stream

__all__ = [
    "ChainDataset",
    "ConcatDataset",
    "Dataset",
    "IterableDataset",
    "StackDataset",
    "Subset",
    "TensorDataset",
    "random_split",
]

_T = TypeVar("_T")
_U = TypeVar("_U")
_V = TypeVar("_V")
# Any: a bare `Subset` says nothing of its samples.
_T_co = TypeVar("_T_co", covariant=True, default=Any)

# Any: the width of a NumPy integer does not matter.
_Indices: TypeAlias = Sequence[int] | npt.NDArray[np.integer[Any]] | Tensor

class TensorDataset(data.TensorDataset):
    """A table whose columns are tensors: sample `i` is the tuple of their rows `i`.

    Args:
        *tensors: The columns, which agree in their first dimension.

    Example:
        >>> import torch
        >>> from typedmp import TensorDataset
        >>> TensorDataset(torch.arange(3), torch.ones(3))[2]
        (tensor(2), tensor(1.))
    """

    def __init__(self, *tensors: Tensor) -> None:
        """Take tensors that agree in their first dimension."""
    def __getitem__(
        self, index: SupportsIndex | slice | EllipsisType | _Indices
    ) -> tuple[Tensor, ...]: ...

# Any: torch's parameter admits only unparameterised tuples and dicts.
class StackDataset(data.StackDataset[Any], Generic[_T_co]):
    """Datasets of one length side by side: a sample is a tuple, or with keywords a dict.

    Args:
        *args: The datasets, for samples that are tuples.
        **kwargs: The datasets by name, for samples that are dicts.

    Example:
        >>> from typedmp import StackDataset
        >>> StackDataset(word=["a", "b"], label=[0, 1])[1]
        {'word': 'b', 'label': 1}
    """

    # Any: each dataset has its own type of sample.
    datasets: tuple[Dataset[Any], ...] | dict[str, Dataset[Any]]
    @overload
    def __init__(self: StackDataset[tuple[_T]], first: SizedIndexed[_T], /) -> None:
        """Take the datasets either all by position or all by keyword."""
    @overload
    def __init__(
        self: StackDataset[tuple[_T, _U]], first: SizedIndexed[_T], second: SizedIndexed[_U], /
    ) -> None: ...
    @overload
    def __init__(
        self: StackDataset[tuple[_T, _U, _V]],
        first: SizedIndexed[_T],
        second: SizedIndexed[_U],
        third: SizedIndexed[_V],
        /,
    ) -> None: ...
    @overload
    def __init__(self: StackDataset[dict[str, Any]], **kwargs: Indexed[object]) -> None: ...
    @overload
    def __init__(self: StackDataset[tuple[Any, ...]], *args: Indexed[object]) -> None: ...
    def __getitem__(self, index: int) -> _T_co: ...
    def __getitems__(self, indices: list[int]) -> list[_T_co]: ...

class ConcatDataset(data.ConcatDataset[_T_co]):
    """Map-style datasets end to end.

    Args:
        datasets: One or more map-style datasets, each with a length.

    Example:
        >>> from typedmp import ConcatDataset
        >>> ConcatDataset([[0, 1], [2]])[2]
        2
    """

    @overload
    def __init__(self, datasets: Iterable[DeclaredMap[_T_co]]) -> None:
        """Take one or more map-style datasets, each with a length."""
    @overload
    def __init__(self, datasets: Iterable[Indexed[_T_co]]) -> None: ...
    def __getitem__(self, idx: int) -> _T_co: ...
    @staticmethod
    def cumsum(sequence: Iterable[Indexed[object]]) -> list[int]:
        """Return the running totals of the datasets' lengths."""

class ChainDataset(data.ChainDataset, Generic[_T_co]):
    """Iterable datasets end to end, each started only when its turn comes.

    Args:
        datasets: Instances of `IterableDataset`.

    Example:
        >>> from typedmp import ChainDataset, IterableDataset
        >>> class Two(IterableDataset):
        ...     def __iter__(self):
        ...         return iter([0, 1])
        >>> [n for n in ChainDataset([Two(), Two()])]
        [0, 1, 0, 1]
    """

    datasets: Iterable[Dataset[_T_co]]
    def __init__(self, datasets: Iterable[Stream[_T_co]]) -> None:
        """Take instances of `IterableDataset`."""
    def __iter__(self) -> Iterator[_T_co]: ...

class Subset(data.Subset[_T_co]):
    """The samples of a dataset at the given indices, in their order.

    Args:
        dataset: A map-style dataset.
        indices: Indices into it.

    Example:
        >>> from typedmp import Subset
        >>> Subset(["a", "b", "c"], [2, 0])[0]
        'c'
    """

    @overload
    def __init__(self, dataset: DeclaredMap[_T_co], indices: _Indices) -> None:
        """Take a map-style dataset and indices into it."""
    @overload
    def __init__(self, dataset: Indexed[_T_co], indices: _Indices) -> None: ...
    @overload
    def __getitem__(self, idx: int) -> _T_co: ...
    # Any: a list goes to the dataset, which decides what it means.
    @overload
    def __getitem__(self, idx: list[int] | slice | Tensor) -> Any: ...

@overload
def random_split(
    dataset: DeclaredMap[_T], lengths: Sequence[float], generator: Generator | None = ...
) -> list[Subset[_T]]:
    """Split a dataset at random into subsets that do not overlap.

    Args:
        dataset: What to split.
        lengths: Counts that add up to the dataset's length, or fractions that add up to 1.
        generator: Pass a seeded one to get the same split in every run.

    Raises:
        ValueError: If `lengths` do not add up.

    Example:
        >>> from typedmp import random_split
        >>> [len(part) for part in random_split(range(10), [0.8, 0.2])]
        [8, 2]
    """

@overload
def random_split(
    dataset: Indexed[_T], lengths: Sequence[float], generator: Generator | None = ...
) -> list[Subset[_T]]: ...
