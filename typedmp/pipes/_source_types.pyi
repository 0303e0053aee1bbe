# ruff: noqa: PYI002
from typing import Final

__all__ = ["FileLister", "FileOpener", "IterableWrapper", "SampleMultiplexer", "SequenceWrapper"]

# mypy takes the first name for true, and pyrefly the second.
MYPY: Final = False
TYPE_CHECKING_WITH_PYREFLY: Final = False

if MYPY and not TYPE_CHECKING_WITH_PYREFLY:
    from typedmp.pipes._sources_for_mypy import (
        FileLister,
        FileOpener,
        IterableWrapper,
        SampleMultiplexer,
        SequenceWrapper,
    )
else:
    from typedmp.pipes._file_sources import FileLister, FileOpener
    from typedmp.pipes._sources import IterableWrapper, SampleMultiplexer, SequenceWrapper
