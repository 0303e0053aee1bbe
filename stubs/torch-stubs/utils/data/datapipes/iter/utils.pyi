from collections.abc import Iterable

from torch.utils.data.datapipes.datapipe import IterDataPipe
from typing_extensions import TypeVar

__all__ = ["IterableWrapperIterDataPipe"]

_T = TypeVar("_T")

class IterableWrapperIterDataPipe(IterDataPipe[_T]):
    """A pipe over any iterable, which each pass deep-copies unless told not to."""

    iterable: Iterable[_T]
    deepcopy: bool
    def __init__(self, iterable: Iterable[_T], deepcopy: bool = True) -> None: ...
    def __len__(self) -> int: ...
