from collections.abc import Mapping, Sequence
from typing import Any

from torch.utils.data.datapipes.datapipe import MapDataPipe
from typing_extensions import TypeVar

__all__ = ["SequenceWrapperMapDataPipe"]

_T = TypeVar("_T")

class SequenceWrapperMapDataPipe(MapDataPipe[_T]):
    """A pipe over a sequence or mapping, which it deep-copies unless told not to."""

    sequence: Sequence[_T] | Mapping[Any, _T]
    def __init__(
        self, sequence: Sequence[_T] | Mapping[Any, _T], deepcopy: bool = True
    ) -> None: ...
    def __len__(self) -> int: ...
