from typing import Any

from torch.utils.data.datapipes.datapipe import IterDataPipe

__all__ = ["StreamReaderIterDataPipe"]

class StreamReaderIterDataPipe(IterDataPipe[tuple[str, Any]]):
    """The class behind `IterDataPipe.read_from_stream`."""

    datapipe: IterDataPipe[tuple[str, Any]]
    chunk: int | None
    def __init__(
        self, datapipe: IterDataPipe[tuple[str, Any]], chunk: int | None = None
    ) -> None: ...
