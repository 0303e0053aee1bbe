"""Typed DataPipes and DataLoader2."""

from typedmp.pipes._formats import FormatError
from typedmp.pipes._graph.steps.packing import Packed
from typedmp.pipes._loader2 import DataLoader2
from typedmp.pipes._map_pipe import MapDataPipe
from typedmp.pipes._pipe import IterDataPipe
from typedmp.pipes._services import (
    DistributedReadingService,
    InProcessReadingService,
    MultiProcessingReadingService,
    SequentialReadingService,
    WorkerInfo,
)
from typedmp.pipes._source_types import (
    FileLister,
    FileOpener,
    IterableWrapper,
    SampleMultiplexer,
    SequenceWrapper,
)

__all__ = [
    "DataLoader2",
    "DistributedReadingService",
    "FileLister",
    "FileOpener",
    "FormatError",
    "InProcessReadingService",
    "IterDataPipe",
    "IterableWrapper",
    "MapDataPipe",
    "MultiProcessingReadingService",
    "Packed",
    "SampleMultiplexer",
    "SequenceWrapper",
    "SequentialReadingService",
    "WorkerInfo",
]
