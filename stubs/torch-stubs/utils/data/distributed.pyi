from collections.abc import Iterator, Sized
from typing import Any, overload

from torch.utils.data.dataset import Dataset as Dataset
from torch.utils.data.sampler import Sampler as Sampler
from typing_extensions import TypeVar

__all__ = ["DistributedSampler"]

_T_co = TypeVar("_T_co", covariant=True, default=Any)

class DistributedSampler(Sampler[_T_co]):
    """One rank's share of the indices. Call `set_epoch`, or every epoch has the same order."""

    dataset: Dataset[Any]
    num_replicas: int
    rank: int
    shuffle: bool
    seed: int
    drop_last: bool
    epoch: int
    num_samples: int
    total_size: int
    @overload
    def __init__(
        self: DistributedSampler[int],
        dataset: Dataset[Any] | Sized,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
    ) -> None: ...
    # For subclasses that yield something else.
    @overload
    def __init__(
        self,
        dataset: Dataset[Any] | Sized,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
    ) -> None: ...
    def __iter__(self) -> Iterator[_T_co]: ...
    def __len__(self) -> int: ...
    def set_epoch(self, epoch: int) -> None: ...
