from abc import ABCMeta
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Generic, Protocol, TypeAlias, overload, type_check_only

from numpy.typing import NDArray
from torch import Generator, Tensor
from typing_extensions import TypeVar, deprecated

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
_T_co = TypeVar("_T_co", covariant=True)
# For classes that torch's own annotations leave without a type argument.
_Sample_co = TypeVar("_Sample_co", covariant=True, default=Any)
_A = TypeVar("_A")
_B = TypeVar("_B")
_C = TypeVar("_C")

_IndexList: TypeAlias = Sequence[int] | Tensor | NDArray[Any]

@type_check_only
class _Indexable(Protocol[_T_co]):
    """All that torch asks of a map-style dataset: it need not subclass `Dataset`."""

    def __getitem__(self, index: int, /) -> _T_co: ...

class Dataset(Generic[_T_co]):
    """Samples that are looked up by index. A subclass defines `__getitem__`, and mostly `__len__`."""

    # An index is whatever the sampler yields, so a subclass may narrow it to any type.
    def __getitem__(self, index: Any, /) -> _T_co: ...
    def __add__(self, other: Dataset[_T_co], /) -> ConcatDataset[_T_co]: ...

class IterableDataset(Dataset[_T_co], Iterable[_T_co], metaclass=ABCMeta):
    """Samples that come in a stream. Each worker runs its own copy of `__iter__`."""

    def __add__(self, other: Dataset[_T_co], /) -> ChainDataset[_T_co]: ...  # type: ignore[override]  # Streams chain.

class TensorDataset(Dataset[tuple[Tensor, ...]]):
    """Sample `i` is row `i` of each tensor."""

    tensors: tuple[Tensor, ...]
    def __init__(self, *tensors: Tensor) -> None: ...
    def __getitem__(self, index: Any, /) -> tuple[Tensor, ...]: ...
    def __len__(self) -> int: ...

class StackDataset(Dataset[_Sample_co]):
    """Sample `i` holds sample `i` of each dataset: in a tuple, or in a dict if they are named."""

    datasets: tuple[Any, ...] | dict[str, Any]
    _length: int
    @overload
    def __init__(
        self: StackDataset[tuple[_A, _B]], a: _Indexable[_A], b: _Indexable[_B], /
    ) -> None: ...
    @overload
    def __init__(
        self: StackDataset[tuple[_A, _B, _C]],
        a: _Indexable[_A],
        b: _Indexable[_B],
        c: _Indexable[_C],
        /,
    ) -> None: ...
    @overload
    def __init__(
        self: StackDataset[tuple[Any, ...]], first: _Indexable[Any], /, *args: _Indexable[Any]
    ) -> None: ...
    @overload
    def __init__(self: StackDataset[dict[str, Any]], **kwargs: _Indexable[Any]) -> None: ...
    # For subclasses that declare their own sample type.
    @overload
    def __init__(self, *args: _Indexable[Any]) -> None: ...
    @overload
    def __init__(self, **kwargs: _Indexable[Any]) -> None: ...
    def __getitem__(self, index: Any, /) -> _Sample_co: ...
    def __getitems__(self, indices: list[Any]) -> list[_Sample_co]: ...
    def __len__(self) -> int: ...

class ConcatDataset(Dataset[_T_co]):
    """Map-style datasets, end to end."""

    datasets: list[Dataset[_T_co]]
    cumulative_sizes: list[int]
    def __init__(self, datasets: Iterable[_Indexable[_T_co]]) -> None: ...
    def __getitem__(self, idx: Any, /) -> _T_co: ...
    def __len__(self) -> int: ...
    @staticmethod
    def cumsum(sequence: Iterable[Any]) -> list[int]: ...
    @property
    @deprecated("Use `cumulative_sizes`.")
    def cummulative_sizes(self) -> list[int]: ...

class ChainDataset(IterableDataset[_Sample_co]):
    """Iterable datasets, end to end."""

    datasets: Iterable[Dataset[_Sample_co]]
    def __init__(self, datasets: Iterable[Dataset[_Sample_co]]) -> None: ...
    def __iter__(self) -> Iterator[_Sample_co]: ...
    def __len__(self) -> int: ...

class Subset(Dataset[_T_co]):
    """The samples of `dataset` at `indices`, in that order."""

    dataset: Dataset[_T_co]
    indices: Sequence[int]
    def __init__(self, dataset: _Indexable[_T_co], indices: _IndexList) -> None: ...
    def __getitem__(self, idx: Any, /) -> _T_co: ...
    def __getitems__(self, indices: list[int]) -> list[_T_co]: ...
    def __len__(self) -> int: ...

def random_split(
    dataset: _Indexable[_T], lengths: Sequence[float], generator: Generator | None = ...
) -> list[Subset[_T]]:
    """Deal the samples at random into subsets, sized by counts or by fractions that sum to one."""
