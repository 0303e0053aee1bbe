"""The file readers, which know nothing of pipes.

A reader is a small frozen dataclass. Constructing it checks its options, so build it when the
pipe is built. It pickles, holds no state between calls, and turns one input into its outputs.
The `...Options` dictionaries spell its keywords, for `**options: Unpack[...]`.

`return_path`, `as_tuple` and `length` belong to the pipe: readers of records yield bare records.

Who closes what:

- A stream made here is a recipe until someone reads it: it holds no descriptor, may be dropped
  unclosed, and pickles. Read directly, it lets go of its descriptor after a whole `read()`, on
  `close()` or when it is dropped.
- A reader opens its own handle on such a stream, so the same item can be read again after a
  fork or from a cache. Any other stream is read from where it stands, and closed.
- A reader's generator closes its handle when it ends, fails or is closed. On an early exit,
  call the generator's `close()`. One that was never started has opened nothing.
- Archive members do not depend on their archive, and stay readable after it is closed.

`FormatError` is the one name here that users need.
"""

from .compression import Decompress
from .csv_files import ParseCsv, ParseCsvAsDict
from .errors import FormatError
from .handles import AnyStream, Readable
from .json_files import ParseJson, ParseJsonl
from .locations import ListFiles, OpenBinary, OpenText, StrPath, file_opener
from .options import (
    ArchiveOptions,
    BinaryMode,
    CsvDictOptions,
    CsvOptions,
    FileType,
    JsonlOptions,
    JsonOptions,
    LineOptions,
    ListOptions,
    TextMode,
)
from .plain import ReadChunks, ReadLines
from .samples import group_samples
from .tar_archives import LoadTar
from .zip_archives import LoadZip

__all__ = [
    "AnyStream",
    "ArchiveOptions",
    "BinaryMode",
    "CsvDictOptions",
    "CsvOptions",
    "Decompress",
    "FileType",
    "FormatError",
    "JsonOptions",
    "JsonlOptions",
    "LineOptions",
    "ListFiles",
    "ListOptions",
    "LoadTar",
    "LoadZip",
    "OpenBinary",
    "OpenText",
    "ParseCsv",
    "ParseCsvAsDict",
    "ParseJson",
    "ParseJsonl",
    "ReadChunks",
    "ReadLines",
    "Readable",
    "StrPath",
    "TextMode",
    "file_opener",
    "group_samples",
]
