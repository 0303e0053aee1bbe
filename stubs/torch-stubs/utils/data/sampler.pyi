from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any, Generic, TypeVar, overload

from numpy.typing import NDArray
from torch import Generator, Tensor
from torch.utils.data.dataset import _IndexList
from typing_extensions import deprecated

__all__ = [
    "BatchSampler",
    "RandomSampler",
    "Sampler",
    "SequentialSampler",
    "SubsetRandomSampler",
    "WeightedRandomSampler",
]

_T_co = TypeVar("_T_co", covariant=True)

class Sampler(Generic[_T_co]):
    """The order in which a loader reads indices. A subclass defines `__iter__`."""

    @overload
    def __init__(self) -> None: ...
    @overload
    @deprecated("torch 2.9 ignores `data_source`, and newer releases refuse it.")
    def __init__(self, data_source: Sized | None) -> None: ...
    def __iter__(self) -> Iterator[_T_co]: ...

class SequentialSampler(Sampler[int]):
    """Every index, in order."""

    data_source: Sized
    def __init__(self, data_source: Sized) -> None: ...
    def __iter__(self) -> Iterator[int]: ...
    def __len__(self) -> int: ...

class RandomSampler(Sampler[int]):
    """Indices in a new random order each epoch."""

    data_source: Sized
    replacement: bool
    generator: Generator | None
    _num_samples: int | None
    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Generator | None = None,
    ) -> None: ...
    @property
    def num_samples(self) -> int: ...
    def __iter__(self) -> Iterator[int]: ...
    def __len__(self) -> int: ...

class SubsetRandomSampler(Sampler[int]):
    """The given indices, in a new random order each epoch."""

    indices: Sequence[int]
    generator: Generator | None
    def __init__(self, indices: _IndexList, generator: Generator | None = None) -> None: ...
    def __iter__(self) -> Iterator[int]: ...
    def __len__(self) -> int: ...

class WeightedRandomSampler(Sampler[int]):
    """`num_samples` indices, each drawn in proportion to its weight."""

    weights: Tensor
    num_samples: int
    replacement: bool
    generator: Generator | None
    def __init__(
        self,
        weights: Sequence[float] | Tensor | NDArray[Any],
        num_samples: int,
        replacement: bool = True,
        generator: Generator | None = None,
    ) -> None: ...
    def __iter__(self) -> Iterator[int]: ...
    def __len__(self) -> int: ...

class BatchSampler(Sampler[list[int]]):
    """Another sampler's indices, in lists of `batch_size`."""

    sampler: Sampler[int] | Iterable[int]
    batch_size: int | Any  # Subclasses whose batches vary in size store None.
    drop_last: bool
    def __init__(self, sampler: Iterable[int], batch_size: int, drop_last: bool) -> None: ...
    def __iter__(self) -> Iterator[list[int]]: ...
    def __len__(self) -> int: ...
