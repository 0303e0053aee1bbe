"""The file readers, which know nothing of pipes.

A reader is a small frozen dataclass. Constructing it checks its options, so build it when the
pipe is built. It pickles, holds no state between calls, and turns one input into its outputs.
The `...Options` dictionaries spell its keywords, for `**options: Unpack[...]`.

`return_path`, `as_tuple` and `length` belong to the pipe: readers of records yield bare records.

Who closes what:

- A stream made here opens nothing until someone reads it: it holds no descriptor, may be dropped
  unclosed, and pickles. Read directly, it lets go of its descriptor after a whole `read()`, on
  `close()` or when it is dropped.
- A reader opens its own handle on such a stream, so the same item can be read again after a
  fork, a failure or from a cache. Any other stream is read from where it stands, and closed.
- A reader's generator closes its handle when it ends, fails or is closed. On an early exit,
  call the generator's `close()`. One that was never started has opened nothing.
- Archive members do not depend on their archive, and stay readable after it is closed.

`FormatError` is the one name here that users need.
"""

from .archives import LoadTar, LoadZip, group_samples, in_whole_samples
from .compression import Decompress
from .decoding import Decode
from .errors import FormatError
from .handles import AnyStream, Readable
from .hashes import CheckHash
from .json_files import ParseJson, ParseJsonl
from .locations import AuxiliaryPath, ListFiles, OpenFile, expand_ranges, is_path, is_pattern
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
    OpenOptions,
    StrPath,
    TextMode,
)
from .plain import ReadChunks, ReadLines
from .records import Convert
from .tables import ParseCsv, ParseCsvAsDict, ParseParquet

__all__ = [
    "AnyStream",
    "ArchiveOptions",
    "AuxiliaryPath",
    "BinaryMode",
    "CheckHash",
    "Convert",
    "CsvDictOptions",
    "CsvOptions",
    "Decode",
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
    "OpenFile",
    "OpenOptions",
    "ParseCsv",
    "ParseCsvAsDict",
    "ParseJson",
    "ParseJsonl",
    "ParseParquet",
    "ReadChunks",
    "ReadLines",
    "Readable",
    "StrPath",
    "TextMode",
    "expand_ranges",
    "group_samples",
    "in_whole_samples",
    "is_path",
    "is_pattern",
]
