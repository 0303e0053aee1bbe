"""Reading a file as it is: whole, in chunks or by line."""

import io
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import KW_ONLY, dataclass, replace
from itertools import islice
from typing import AnyStr, cast

from .errors import GIB, MIB, check_count, over_limit
from .handles import AnyStream, Readable
from .streams import TextStream, is_text, open_bytes
from .text import TextReader


@dataclass(frozen=True)
class ReadChunks:
    """`read_from_stream`: chunks of `chunk` bytes or characters, or the whole file.

    An empty file gives nothing, as in torch, unless `keep_empty` is set.
    A whole file may be `max_size` long.
    """

    chunk: int | None = None
    _: KW_ONLY
    max_size: int = GIB
    keep_empty: bool = False

    def __post_init__(self) -> None:
        if self.chunk is not None:
            check_count("chunk", self.chunk)
        check_count("max_size", self.max_size)

    def __call__(self, path: str, stream: Readable[AnyStr]) -> Generator[AnyStr, None, None]:
        # The cast holds because a stream's own handle gives the same type as the stream.
        return cast(Generator[AnyStr, None, None], self._chunks(path, stream))

    def _chunks(self, path: str, stream: AnyStream) -> Generator[bytes | str, None, None]:
        with closing(_own_handle(path, stream)) as handle:
            data = self._whole(path, handle) if self.chunk is None else handle.read(self.chunk)
            if self.chunk is not None and data:
                while data:
                    yield data
                    data = handle.read(self.chunk)
                return
        if data or self.keep_empty:
            yield data

    def _whole(self, path: str, handle: AnyStream) -> bytes | str:
        texts: list[str] = []
        binary = io.BytesIO()
        size = 0
        while data := handle.read(min(MIB, self.max_size + 1)):
            size += len(data)
            if size > self.max_size:
                raise over_limit(path, "the file", "max_size", self.max_size)
            if isinstance(data, str):
                texts.append(data)
            else:
                binary.write(data)
        return "".join(texts) if isinstance(data, str) else binary.getvalue()


def _own_handle(path: str, stream: AnyStream) -> AnyStream:
    if isinstance(stream, TextStream) and stream.is_recipe:
        return TextStream(path, stream.source, stream.stated_encoding)
    return stream if is_text(path, stream) else open_bytes(path, stream)


@dataclass(frozen=True, kw_only=True)
class ReadLines(TextReader):
    """`readlines`: str from a text stream and bytes from a binary one.

    Bytes come as the file has them, except that UTF-16 and UTF-32 become UTF-8.
    """

    skip_lines: int = 0
    strip_newline: bool = True
    skip_blank: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("skip_lines", self.skip_lines, 0)

    def __call__(self, path: str, stream: Readable[AnyStr]) -> Generator[AnyStr, None, None]:
        lines = self.decoded(path, stream) if is_text(path, stream) else self._raw(path, stream)
        return cast(Generator[AnyStr, None, None], lines)  # is_text has told which AnyStr is.

    def decoded(self, path: str, stream: AnyStream) -> Generator[str, None, None]:
        """`readlines(decode=True)`: str from either kind of stream."""
        with self._open_lines(path, stream) as lines:
            yield from self._select(lines)

    def _raw(self, path: str, stream: AnyStream) -> Generator[bytes, None, None]:
        # Any bytes survive a trip through UTF-8 with this error handler.
        is_wide = (self.encoding or "").lower().replace("_", "-").startswith(("utf-16", "utf-32"))
        lossless = replace(
            self, encoding=self.encoding if is_wide else None, errors="surrogateescape"
        )
        with closing(lossless.decoded(path, stream)) as lines:
            for line in lines:
                yield line.encode("utf-8", "surrogateescape")

    def _select(self, lines: Iterator[str]) -> Iterator[str]:
        lines = islice(lines, self.skip_lines, None)
        if self.skip_blank:
            lines = filter(str.strip, lines)
        return (line.removesuffix("\n") for line in lines) if self.strip_newline else lines
