from collections.abc import Callable
from typing import Any, Literal, Self, overload

from torch.utils.data.datapipes.datapipe import IterDataPipe
from torch.utils.data.sampler import Sampler
from typing_extensions import TypeVar

__all__ = ["SamplerIterDataPipe", "ShufflerIterDataPipe"]

_T_co = TypeVar("_T_co", covariant=True, default=Any)

class SamplerIterDataPipe(IterDataPipe[_T_co]):
    """Yields what the sampler yields: indices into `datapipe`, not its elements."""

    datapipe: IterDataPipe[Any]
    sampler: Sampler[_T_co]
    sampler_args: tuple[Any, ...]
    sampler_kwargs: dict[str, Any]
    def __init__(
        self,
        datapipe: IterDataPipe[Any],
        sampler: Callable[..., Sampler[Any]] = ...,
        sampler_args: tuple[Any, ...] | None = None,
        sampler_kwargs: dict[str, Any] | None = None,
    ) -> None: ...
    def __len__(self) -> int: ...

class ShufflerIterDataPipe(IterDataPipe[_T_co]):
    """The class behind `IterDataPipe.shuffle`."""

    datapipe: IterDataPipe[_T_co]
    buffer_size: int
    @overload
    def __init__(
        self,
        datapipe: IterDataPipe[_T_co],
        *,
        buffer_size: int = 10000,
        unbatch_level: Literal[0] = 0,
    ) -> None: ...
    @overload
    def __init__(
        self, datapipe: IterDataPipe[Any], *, buffer_size: int = 10000, unbatch_level: int
    ) -> None: ...
    def set_shuffle(self, shuffle: bool = True) -> Self: ...
    def set_seed(self, seed: int) -> Self: ...
    def __len__(self) -> int: ...
    def __setstate__(self, state: Any) -> None: ...
    def __del__(self) -> None: ...
