"""The methods of `IterDataPipe` that list, open and read files. The readers are in `_formats`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, BinaryIO, Literal, TextIO, TypeVar, Unpack, overload

from torch.utils.data import IterableDataset

from typedmp.pipes import _arguments as check
from typedmp.pipes import _formats as files
from typedmp.pipes._arguments import label
from typedmp.pipes._functions import calls
from typedmp.pipes._graph import Contents, FlatMap, Has, Listing, Map, Members, Node, Runs

if TYPE_CHECKING:
    from typedmp.pipes._pipe import IterDataPipe

T_co = TypeVar("T_co", covariant=True)
U = TypeVar("U")
Data = TypeVar("Data", bound=str | bytes)

# In the signatures below, `Any` stands for a value whose type the file decides.


class FileSteps(IterableDataset[T_co]):
    """The base class from which `IterDataPipe` has its file methods."""

    def __typedmp_add_step__(self, step: Callable[[Node], Node]) -> IterDataPipe[Any]:
        """Make the pipe that ends in `step(this pipe's last node)`."""
        raise NotImplementedError

    def list_files(
        self: FileSteps[files.StrPath],
        masks: str | Sequence[str] = "",
        **options: Unpack[files.ListOptions],
    ) -> IterDataPipe[str]:
        """Give the sorted paths under each folder or URL whose names match one of `masks`."""
        text = label("list_files", repr(masks) if masks else "", **options)
        lister = files.ListFiles(masks, **options)
        return self.__typedmp_add_step__(lambda source: Listing(text, source, lister, Has.NOTHING))

    @overload
    def open_files(
        self: FileSteps[files.StrPath], mode: files.TextMode = "r", encoding: str | None = None
    ) -> IterDataPipe[tuple[str, TextIO]]: ...
    @overload
    def open_files(
        self: FileSteps[files.StrPath], mode: files.BinaryMode
    ) -> IterDataPipe[tuple[str, BinaryIO]]: ...
    def open_files(self, mode: str = "r", encoding: str | None = None) -> IterDataPipe[Any]:
        """Give `(path, stream)` for each path or URL. A stream opens when it is first read."""
        text = label("open_files", repr(mode), encoding=encoding)
        return self.__typedmp_add_step__(
            lambda source: Map(text, source, files.file_opener(mode, encoding), Has.WORK)
        )

    def decompress(
        self: FileSteps[tuple[str, files.AnyStream]],
        file_type: files.FileType | None = None,
        *,
        max_size: int = 1 << 30,
    ) -> IterDataPipe[tuple[str, BinaryIO]]:
        """Give `(path, stream)` of each file's decompressed contents."""
        return _each_file("decompress", self, files.Decompress(file_type, max_size=max_size))

    def read_from_stream(
        self: FileSteps[tuple[str, files.Readable[Data]]],
        chunk: int | None = None,
        *,
        max_size: int = 1 << 30,
    ) -> IterDataPipe[tuple[str, Data]]:
        """Give `(path, data)`: each file whole, up to `max_size` long, or in chunks."""
        reader = files.ReadChunks(chunk, max_size=max_size)
        kind = FlatMap if chunk else Contents
        return _records("read_from_stream", self, reader, {"chunk": chunk}, True, kind=kind)

    @overload
    def readlines(
        self: FileSteps[tuple[str, files.Readable[str]]],
        *,
        return_path: Literal[True] = True,
        decode: Literal[False] = False,
        **options: Unpack[files.LineOptions],
    ) -> IterDataPipe[tuple[str, str]]: ...
    @overload
    def readlines(
        self: FileSteps[tuple[str, files.Readable[str]]],
        *,
        return_path: Literal[False],
        decode: Literal[False] = False,
        **options: Unpack[files.LineOptions],
    ) -> IterDataPipe[str]: ...
    @overload
    def readlines(
        self: FileSteps[tuple[str, files.Readable[bytes]]],
        *,
        return_path: Literal[True] = True,
        decode: Literal[False] = False,
        **options: Unpack[files.LineOptions],
    ) -> IterDataPipe[tuple[str, bytes]]: ...
    @overload
    def readlines(
        self: FileSteps[tuple[str, files.Readable[bytes]]],
        *,
        return_path: Literal[False],
        decode: Literal[False] = False,
        **options: Unpack[files.LineOptions],
    ) -> IterDataPipe[bytes]: ...
    @overload
    def readlines(
        self: FileSteps[tuple[str, files.AnyStream]],
        *,
        return_path: Literal[True] = True,
        decode: Literal[True],
        **options: Unpack[files.LineOptions],
    ) -> IterDataPipe[tuple[str, str]]: ...
    @overload
    def readlines(
        self: FileSteps[tuple[str, files.AnyStream]],
        *,
        return_path: Literal[False],
        decode: Literal[True],
        **options: Unpack[files.LineOptions],
    ) -> IterDataPipe[str]: ...
    def readlines(
        self,
        *,
        return_path: bool = True,
        decode: bool = False,
        **options: Unpack[files.LineOptions],
    ) -> IterDataPipe[Any]:
        """Give `(path, line)`, or bare lines. `decode` makes text of a binary stream's."""
        reader = files.ReadLines(**options)
        return _records(
            "readlines", self, reader.decoded if decode else reader, options, return_path
        )

    @overload
    def parse_csv(
        self: FileSteps[tuple[str, files.AnyStream]],
        *,
        return_path: Literal[False] = False,
        as_tuple: Literal[False] = False,
        **options: Unpack[files.CsvOptions],
    ) -> IterDataPipe[list[str]]: ...
    @overload
    def parse_csv(
        self: FileSteps[tuple[str, files.AnyStream]],
        *,
        return_path: Literal[True],
        as_tuple: Literal[False] = False,
        **options: Unpack[files.CsvOptions],
    ) -> IterDataPipe[tuple[str, list[str]]]: ...
    @overload
    def parse_csv(
        self: FileSteps[tuple[str, files.AnyStream]],
        *,
        return_path: Literal[False] = False,
        as_tuple: Literal[True],
        **options: Unpack[files.CsvOptions],
    ) -> IterDataPipe[tuple[str, ...]]: ...
    @overload
    def parse_csv(
        self: FileSteps[tuple[str, files.AnyStream]],
        *,
        return_path: Literal[True],
        as_tuple: Literal[True],
        **options: Unpack[files.CsvOptions],
    ) -> IterDataPipe[tuple[str, tuple[str, ...]]]: ...
    def parse_csv(
        self,
        *,
        return_path: bool = False,
        as_tuple: bool = False,
        **options: Unpack[files.CsvOptions],
    ) -> IterDataPipe[Any]:
        """Give the rows of each CSV file, or `(path, row)`."""
        return _records(
            "parse_csv", self, files.ParseCsv(**options), options, return_path, as_tuple
        )

    @overload
    def parse_csv_as_dict(
        self: FileSteps[tuple[str, files.AnyStream]],
        *,
        return_path: Literal[False] = False,
        **options: Unpack[files.CsvDictOptions],
    ) -> IterDataPipe[dict[str, str]]: ...
    @overload
    def parse_csv_as_dict(
        self: FileSteps[tuple[str, files.AnyStream]],
        *,
        return_path: Literal[True],
        **options: Unpack[files.CsvDictOptions],
    ) -> IterDataPipe[tuple[str, dict[str, str]]]: ...
    def parse_csv_as_dict(
        self, *, return_path: bool = False, **options: Unpack[files.CsvDictOptions]
    ) -> IterDataPipe[Any]:
        """Give the rows of each CSV file under the names in its header, or `(path, row)`."""
        reader = files.ParseCsvAsDict(**options)
        return _records("parse_csv_as_dict", self, reader, options, return_path)

    def parse_json_files(
        self: FileSteps[tuple[str, files.AnyStream]], **options: Unpack[files.JsonOptions]
    ) -> IterDataPipe[tuple[str, Any]]:
        """Give `(path, value)` for each JSON file."""
        return _each_file("parse_json_files", self, files.ParseJson(**options))

    @overload
    def parse_jsonl(
        self: FileSteps[tuple[str, files.AnyStream]],
        *,
        return_path: Literal[False] = False,
        **options: Unpack[files.JsonlOptions],
    ) -> IterDataPipe[Any]: ...
    @overload
    def parse_jsonl(
        self: FileSteps[tuple[str, files.AnyStream]],
        *,
        return_path: Literal[True],
        **options: Unpack[files.JsonlOptions],
    ) -> IterDataPipe[tuple[str, Any]]: ...
    def parse_jsonl(
        self, *, return_path: bool = False, **options: Unpack[files.JsonlOptions]
    ) -> IterDataPipe[Any]:
        """Give the value on each line of each JSON Lines file, or `(path, value)`."""
        return _records("parse_jsonl", self, files.ParseJsonl(**options), options, return_path)

    def load_from_tar(
        self: FileSteps[tuple[str, files.Readable[bytes]]],
        mode: str = "r:*",
        **options: Unpack[files.ArchiveOptions],
    ) -> IterDataPipe[tuple[str, BinaryIO]]:
        """Give `(archive path/member name, stream)` for each file in each tar archive."""
        reader = files.LoadTar(mode, **options)
        return _records("load_from_tar", self, reader, options, kind=Members)

    def load_from_zip(
        self: FileSteps[tuple[str, files.Readable[bytes]]],
        **options: Unpack[files.ArchiveOptions],
    ) -> IterDataPipe[tuple[str, BinaryIO]]:
        """Give `(archive path/member name, stream)` for each file in each zip archive."""
        reader = files.LoadZip(**options)
        return _records("load_from_zip", self, reader, options, kind=Members)

    def webdataset(
        self: FileSteps[tuple[str, U]], *, max_files: int = 10_000
    ) -> IterDataPipe[dict[str, U | str]]:
        """Make one dictionary of neighbouring files with one base name.

        It has that name under `"__key__"`, and each file under its extension, such as `".jpg"`.
        """
        group = partial(files.group_samples, max_files=check.count("max_files", max_files))
        return self.__typedmp_add_step__(lambda source: Runs("webdataset()", source, group))


def _each_file(step: str, pipe: FileSteps[object], reader: calls.Fn) -> IterDataPipe[Any]:
    read = partial(calls.one_of_file, step, reader)
    return pipe.__typedmp_add_step__(lambda source: Map(label(step), source, read, Has.WORK))


def _records(
    step: str,
    pipe: FileSteps[object],
    reader: calls.Fn,
    options: Mapping[str, object],
    return_path: bool = False,
    as_tuple: bool = False,
    *,
    kind: type[FlatMap] = FlatMap,
) -> IterDataPipe[Any]:
    # Limits may be raised before a resume, and a function's repr holds its address.
    shown = {k: v for k, v in options.items() if not k.startswith("max_") and not callable(v)}
    text, read = label(step, **shown), partial(calls.records, step, reader, return_path, as_tuple)
    return pipe.__typedmp_add_step__(lambda source: kind(text, source, read, Has.WORK))
