"""The source classes. Under mypy they have other types: see _sources_for_mypy.pyi."""

from typedmp.pipes._file_sources import FileLister, FileOpener
from typedmp.pipes._sources import IterableWrapper, SampleMultiplexer, SequenceWrapper

__all__ = ["FileLister", "FileOpener", "IterableWrapper", "SampleMultiplexer", "SequenceWrapper"]
