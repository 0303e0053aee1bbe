"""The pipes that a chain of file readers starts from."""

import os
from collections.abc import Iterable, Sequence
from typing import Any, BinaryIO, TextIO, TypeVar, Unpack, overload

from typedmp.pipes._formats import BinaryMode, ListOptions, OpenOptions, StrPath, TextMode
from typedmp.pipes._graph import Node
from typedmp.pipes._methods.base import node_of
from typedmp.pipes._pipe import Built, IterDataPipe
from typedmp.pipes._sources import IterableWrapper

Stream_co = TypeVar("Stream_co", covariant=True)


def _paths(paths: Any) -> IterDataPipe[StrPath]:
    if issubclass(paths.__class__, IterDataPipe):
        return Built(node_of(paths))
    is_one = issubclass(paths.__class__, str) or hasattr(paths, "__fspath__")
    return IterableWrapper([os.fsdecode(path) for path in ([paths] if is_one else paths)])


def _sized(pipe: IterDataPipe[object], length: int) -> Node:
    return node_of(pipe if length == -1 else pipe.set_length(length))


class FileLister(Built[str]):
    """The sorted paths of the files under one or more folders, fsspec URLs or patterns.

    Args:
        root: A path or URL, several, or a pipe of them. Each may hold `*`, `**` and ranges such as
            `{000..127}`.
        masks: Patterns such as `"*.csv"`, of which a file's name must match one.
        length: What `len()` gives, if it is known.
        **options: Those of `IterDataPipe.list_files`.

    Raises:
        FileNotFoundError: On iteration, if a root is missing or a pattern matches nothing.

    Example:
        >>> from pathlib import Path
        >>> from typedmp.pipes import FileLister
        >>> for name in ("part-0.csv", "part-1.csv", "part-2.csv"):
        ...     Path(name).touch()
        >>> list(FileLister("part-{0..1}.csv"))
        ['part-0.csv', 'part-1.csv']
    """

    def __init__(
        self,
        root: StrPath | Iterable[StrPath] = ".",
        masks: str | Sequence[str] = "",
        *,
        length: int = -1,
        **options: Unpack[ListOptions],
    ) -> None:
        super().__init__(_sized(_paths(root).list_files(masks, **options), length))


class FileOpener(Built[tuple[str, Stream_co]]):
    """`(path, stream)` for each path or fsspec URL. A stream opens when it is first read.

    Args:
        datapipe: The paths. In a list, they may be patterns.
        mode: `"r"` for text, or `"b"` for bytes.
        encoding: Of text. By default a byte-order mark decides, and else it is UTF-8.
        length: What `len()` gives, if the paths do not tell.
        **options: Those of `IterDataPipe.open_files`.

    Raises:
        ValueError: If `mode` is not for reading, or `encoding` is unknown.

    Example:
        >>> from pathlib import Path
        >>> from typedmp.pipes import FileOpener
        >>> _ = Path("a.txt").write_text("hello")
        >>> [(path, stream.read()) for path, stream in FileOpener(["a.txt"])]
        [('a.txt', 'hello')]
    """

    @overload
    def __init__(
        self: "FileOpener[TextIO]",
        datapipe: Iterable[StrPath],
        mode: TextMode = "r",
        encoding: str | None = None,
        length: int = -1,
        **options: Unpack[OpenOptions],
    ) -> None: ...
    @overload
    def __init__(
        self: "FileOpener[BinaryIO]",
        datapipe: Iterable[StrPath],
        mode: BinaryMode,
        encoding: None = None,
        length: int = -1,
        **options: Unpack[OpenOptions],
    ) -> None: ...
    def __init__(
        self,
        datapipe: Iterable[StrPath],
        mode: Any = "r",  # Any: the overloads have told the modes apart
        encoding: str | None = None,
        length: int = -1,
        **options: Unpack[OpenOptions],
    ) -> None:
        super().__init__(_sized(_paths(datapipe).open_files(mode, encoding, **options), length))
