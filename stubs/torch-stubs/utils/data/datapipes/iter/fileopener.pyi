from collections.abc import Iterable
from typing import Any

from torch.utils.data.datapipes.datapipe import IterDataPipe

__all__ = ["FileOpenerIterDataPipe"]

class FileOpenerIterDataPipe(IterDataPipe[tuple[str, Any]]):
    """The class behind `IterDataPipe.open_files`."""

    datapipe: Iterable[str]
    mode: str
    encoding: str | None
    length: int
    def __init__(
        self,
        datapipe: Iterable[str],
        mode: str = "r",
        encoding: str | None = None,
        length: int = -1,
    ) -> None: ...
    def __len__(self) -> int: ...
