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

from collections.abc import Generator, Iterable, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Any, AnyStr, BinaryIO, Protocol, TextIO, TypeAlias, TypeVar, Unpack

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

T = TypeVar("T")
Data_co = TypeVar("Data_co", covariant=True)
StrPath: TypeAlias = str | PathLike[str]


class FormatError(ValueError):
    """A file is damaged, ambiguous or over a limit. Has `path`, `line` and `cause`."""


class Readable(Protocol[Data_co]):
    """What a reader needs of a stream."""

    def read(self, size: int = ..., /) -> Data_co: ...
    def close(self) -> None: ...


AnyStream: TypeAlias = Readable[bytes] | Readable[str]


class ListFiles:
    """`FileLister` and `list_files`: the files under one path or URL."""

    def __init__(self, masks: str | Sequence[str] = "", **options: Unpack[ListOptions]) -> None: ...
    def __call__(self, root: StrPath) -> Generator[str, None, None]:
        raise NotImplementedError


@dataclass(frozen=True)
class OpenBinary:
    """One path to one `(path, stream)`."""

    def __call__(self, path: StrPath) -> tuple[str, BinaryIO]:
        raise NotImplementedError


@dataclass(frozen=True)
class OpenText:
    """One path to one `(path, stream)`."""

    encoding: str | None = None

    def __call__(self, path: StrPath) -> tuple[str, TextIO]:
        raise NotImplementedError


def file_opener(mode: str = "r", encoding: str | None = None) -> OpenBinary | OpenText:
    """`FileOpener` and `open_files`: check torch's arguments and choose the opener."""
    raise NotImplementedError


class ReadChunks:
    """`read_from_stream`: bare chunks, which the pipe pairs with the path."""

    def __init__(self, chunk: int | None = None, *, max_size: int = 1 << 30) -> None: ...
    def __call__(self, path: str, stream: Readable[AnyStr]) -> Generator[AnyStr, None, None]:
        raise NotImplementedError


class ReadLines:
    """`readlines` (whose `return_path` defaults to True). `decoded` is `decode=True`."""

    def __init__(self, **options: Unpack[LineOptions]) -> None: ...
    def __call__(self, path: str, stream: Readable[AnyStr]) -> Generator[AnyStr, None, None]:
        raise NotImplementedError

    def decoded(self, path: str, stream: AnyStream) -> Generator[str, None, None]:
        raise NotImplementedError


class Decompress:
    """`decompress`: one item to one `(path, stream)`."""

    def __init__(self, file_type: FileType | None = None, *, max_size: int = 1 << 30) -> None: ...
    def __call__(self, path: str, stream: AnyStream) -> tuple[str, BinaryIO]:
        raise NotImplementedError


class ParseCsv:
    """`parse_csv` (whose `return_path` and `as_tuple` default to False)."""

    def __init__(self, **options: Unpack[CsvOptions]) -> None: ...
    def __call__(self, path: str, stream: AnyStream) -> Generator[list[str], None, None]:
        raise NotImplementedError


class ParseCsvAsDict:
    """`parse_csv_as_dict` (whose `return_path` defaults to False)."""

    def __init__(self, **options: Unpack[CsvDictOptions]) -> None: ...
    def __call__(self, path: str, stream: AnyStream) -> Generator[dict[str, str], None, None]:
        raise NotImplementedError


class ParseJson:
    """`parse_json_files`: one item to one `(path, value)`."""

    def __init__(self, **options: Unpack[JsonOptions]) -> None: ...
    def __call__(self, path: str, stream: AnyStream) -> tuple[str, Any]:
        raise NotImplementedError


class ParseJsonl:
    """`parse_jsonl` (whose `return_path` defaults to False)."""

    def __init__(self, **options: Unpack[JsonlOptions]) -> None: ...
    def __call__(self, path: str, stream: AnyStream) -> Generator[Any, None, None]:
        raise NotImplementedError


class LoadTar:
    """`load_from_tar`: `(archive path/member name, stream)` for each file."""

    def __init__(self, mode: str = "r:*", **options: Unpack[ArchiveOptions]) -> None: ...
    def __call__(self, path: str, stream: AnyStream) -> Generator[tuple[str, BinaryIO], None, None]:
        raise NotImplementedError


class LoadZip:
    """`load_from_zip`: `(archive path/member name, stream)` for each file."""

    def __init__(self, **options: Unpack[ArchiveOptions]) -> None: ...
    def __call__(self, path: str, stream: AnyStream) -> Generator[tuple[str, BinaryIO], None, None]:
        raise NotImplementedError


def group_samples(
    items: Iterable[tuple[str, T]], *, max_files: int = 10_000
) -> Generator[dict[str, T | str], None, None]:
    """`webdataset`: group consecutive files by base name. Reads one item past each sample."""
    raise NotImplementedError
