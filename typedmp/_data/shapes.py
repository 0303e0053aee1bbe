"""What a checker needs to know of a dataset in order to tell the type of its samples.

Signatures try `Declared` first, and then `Indexed` or `Keyed`. A class in the first group also fits
those, but through a `__getitem__` that is untyped or overloaded.
"""

from collections.abc import Iterator, Sequence
from typing import Any, Never, Protocol, TypeAlias, TypeVar

from torch import Tensor
from torch.utils.data import ConcatDataset, Dataset, IterableDataset, Subset

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)


class Indexed(Protocol[T_co]):
    """A map-style dataset: a `Dataset`, a list, or anything else that takes an integer index."""

    def __getitem__(self, index: int, /) -> T_co: ...


class Keyed(Protocol[T_co]):
    """A map-style dataset with keys of any type, since a sampler may supply them."""

    def __getitem__(self, key: Never, /) -> T_co: ...


class SizedIndexed(Indexed[T_co], Protocol[T_co]):
    """A map-style dataset with a length."""

    def __len__(self) -> int: ...


class Stream(Protocol[T_co]):
    """An `IterableDataset`, typed by its `__iter__` even if it subclasses the bare class."""

    def __iter__(self) -> Iterator[T_co]: ...

    # Only an IterableDataset chains like this; other iterables are no datasets.
    def __add__(self, other: Never, /) -> IterableDataset[Any]: ...


class Table(Protocol[T_co]):
    """torch's `TensorDataset`, or a subclass whose samples are still tuples of tensors."""

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        """The columns."""
        ...

    def __getitem__(self, index: int, /) -> tuple[Tensor, ...]: ...

    # The one typed member that mentions the type of the samples.
    def __add__(self, other: Never, /) -> Dataset[T_co]: ...


DeclaredMap: TypeAlias = Table[T] | Subset[T] | ConcatDataset[T] | Sequence[T]
Declared: TypeAlias = DeclaredMap[T] | Stream[T]
