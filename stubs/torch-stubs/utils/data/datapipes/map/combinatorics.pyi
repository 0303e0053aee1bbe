from typing import Any, Self

from torch.utils.data.datapipes.datapipe import IterDataPipe, MapDataPipe
from typing_extensions import TypeVar

__all__ = ["ShufflerIterDataPipe"]

_T_co = TypeVar("_T_co", covariant=True, default=Any)

class ShufflerIterDataPipe(IterDataPipe[_T_co]):
    """The class behind `MapDataPipe.shuffle`."""

    datapipe: MapDataPipe[_T_co]
    indices: list[Any]
    def __init__(
        self, datapipe: MapDataPipe[_T_co], *, indices: list[Any] | None = None
    ) -> None: ...
    def set_shuffle(self, shuffle: bool = True) -> Self: ...
    def set_seed(self, seed: int) -> Self: ...
    def __len__(self) -> int: ...
    def __setstate__(self, state: Any) -> None: ...
