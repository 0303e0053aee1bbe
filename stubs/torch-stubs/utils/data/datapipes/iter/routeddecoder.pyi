from collections.abc import Callable, Iterable
from typing import Any

from torch.utils.data.datapipes.datapipe import IterDataPipe
from typing_extensions import deprecated

__all__ = ["RoutedDecoderIterDataPipe"]

@deprecated("Decode with `map`.")
class RoutedDecoderIterDataPipe(IterDataPipe[tuple[str, Any]]):
    datapipe: Iterable[tuple[str, Any]]
    def __init__(
        self,
        datapipe: Iterable[tuple[str, Any]],
        *handlers: Callable[..., object],
        key_fn: Callable[[str], object] = ...,
    ) -> None: ...
    def add_handler(self, *handler: Callable[..., object]) -> None: ...
    def __len__(self) -> int: ...
