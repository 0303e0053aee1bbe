"""Reading a file as it is: whole, in chunks or by line."""

import codecs
import io
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import KW_ONLY, dataclass, replace
from itertools import chain, islice
from typing import AnyStr, cast

from .errors import GIB, MIB, check_count, over_limit
from .handles import AnyStream, Readable
from .streams import TextStream, is_text, open_bytes
from .text import BadLine, Numbered, TextReader, without_numbers


@dataclass(frozen=True)
class ReadChunks:
    """`read_from_stream`: chunks of `chunk` bytes or characters, or the whole file.

    An empty file has no chunks. A whole file may be `max_size` long.
    """

    chunk: int | None = None
    _: KW_ONLY
    max_size: int = GIB

    def __post_init__(self) -> None:
        if self.chunk is not None:
            check_count("chunk", self.chunk)
        check_count("max_size", self.max_size)

    def __call__(self, path: str, stream: Readable[AnyStr]) -> Generator[AnyStr, None, None]:
        # The cast holds because a stream's own handle gives the same type as the stream.
        return cast(Generator[AnyStr, None, None], self._chunks(path, stream))

    def _chunks(self, path: str, stream: AnyStream) -> Generator[bytes | str, None, None]:
        with closing(_own_handle(path, stream)) as handle:
            if self.chunk is not None:
                while data := handle.read(self.chunk):
                    yield data
                return
            data = self._whole(path, handle)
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

    Bytes come as the file has them, except that UTF-16 and UTF-32 become UTF-8. A line ends at LF
    or CRLF, so that a stray CR cannot put two parallel files out of step.
    """

    decode: bool = False
    skip_lines: int = 0
    strip_newline: bool = True
    skip_blank: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("skip_lines", self.skip_lines, 0)

    def __call__(self, path: str, stream: AnyStream) -> Generator[str | bytes, None, None]:
        return without_numbers(self.numbered(path, stream))

    def numbered(self, path: str, stream: AnyStream) -> Numbered[str | bytes]:
        """Each line, after its number."""
        reader, as_bytes = self, not self.decode and not is_text(path, stream)
        if as_bytes:
            # Any bytes survive a trip through UTF-8 with this error handler.
            is_wide = codecs.lookup(self.encoding or "utf-8").name.startswith(("utf-16", "utf-32"))
            encoding = self.encoding if is_wide else None
            reader = replace(self, encoding=encoding, errors="surrogateescape")
        end = "" if self.strip_newline else "\n"
        with reader._open_lines(path, stream, "\n") as lines:
            for number, line in islice(enumerate(_ended_by_cr(lines), 1), self.skip_lines, None):
                if type(line) is BadLine:
                    yield number, line.error
                elif not (self.skip_blank and line.isspace()):
                    if line[-1] == "\n":
                        line = line[:-1].removesuffix("\r") + end
                    yield number, line.encode("utf-8", "surrogateescape") if as_bytes else line


def _ended_by_cr(lines: Iterator[str]) -> Iterator[str]:
    """The lines as they are, unless the file has no LF at all, as on the old Mac OS."""
    first = list(islice(lines, 1))
    if first and first[0][-1] != "\n" and not isinstance(first[0], BadLine):
        return iter(io.StringIO(first[0], None))
    return chain(first, lines)
