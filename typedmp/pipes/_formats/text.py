"""What the readers of text share: their decoding options, and lines of bounded length."""

import io
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

from .errors import MIB, FormatError, check_codec, check_count, over_limit
from .handles import AnyStream, buffered
from .streams import NUL_FOUND, TextStream, decode, is_recipe, is_text, open_bytes, undecodable

T = TypeVar("T")
Numbered: TypeAlias = Generator[tuple[int, T | FormatError], None, None]
"""A file's records, each after its number, by which `convert` names a bad one.

An error stands for one bad record, after which reading can go on. One that is raised ends the file.
"""


def without_numbers(records: Numbered[T]) -> Generator[T, None, None]:
    """The bare records, up to the first bad one."""
    with closing(records):
        for _, record in records:
            if isinstance(record, FormatError):
                raise record
            yield record


class BadLine(str):
    """A line that is not text, or the start of one that is too long."""

    error: FormatError


def open_text(
    path: str, stream: AnyStream, encoding: str | None, errors: str, newline: str | None = None
) -> io.TextIOWrapper:
    """The text of any stream. Closing it closes what was read from."""
    if is_text(path, stream) and not is_recipe(stream):
        # It decodes for itself. A trip through UTF-8 gives it the same line ends as a file.
        return io.TextIOWrapper(buffered(stream), "utf-8-sig", "surrogatepass", newline)
    if encoding is None and isinstance(stream, TextStream):
        encoding = stream.stated_encoding
    return decode(path, open_bytes(path, stream), encoding, errors, newline)


def _lines(path: str, text: io.TextIOWrapper, limit: int, is_strict: bool) -> Iterator[str]:
    if is_escaped := text.errors == "strict":
        # A bad byte would otherwise fail the whole block that it is in, and not just its line.
        text.reconfigure(errors="surrogateescape")
    number, readline = 1, text.readline

    def bad(line: str, error: FormatError) -> Iterator[str]:
        marked = BadLine(line)
        marked.error = error
        yield marked
        while line and line[-1] != "\n":
            line = readline(MIB)

    try:
        line = readline(limit + 2).lstrip("\ufeff")
        while line:
            if len(line) > limit and len(line.removesuffix("\n").removesuffix("\r")) > limit:
                yield from bad(line, over_limit(path, "the line", "max_record_size", limit, number))
            elif "\0" in line and is_strict:
                yield from bad(line, FormatError(path, NUL_FOUND, number))
            elif is_escaped and not line.isascii() and (found := _escaped_byte(line, text)):
                yield from bad(line, undecodable(path, found, number))
            else:
                yield line
            number += 1
            line = readline(limit + 2)
    except UnicodeError as error:
        raise undecodable(path, error, number) from None


def _escaped_byte(line: str, text: io.TextIOWrapper) -> UnicodeDecodeError | None:
    """The error that strict decoding would have raised for this line."""
    try:
        line.encode()
    except UnicodeEncodeError as found:
        byte = bytes([ord(line[found.start]) & 0xFF])
        reason = "invalid" if line[found.end :] else "truncated data"
        return UnicodeDecodeError(text.encoding, byte, 0, 1, reason)
    return None


@dataclass(frozen=True, kw_only=True)
class TextReader:
    """The options of every reader of text. `max_record_size` counts characters."""

    encoding: str | None = None
    errors: str = "strict"
    max_record_size: int = 16 * MIB

    def __post_init__(self) -> None:
        check_codec(self.encoding, self.errors)
        check_count("max_record_size", self.max_record_size)

    @contextmanager
    def _open_lines(
        self, path: str, stream: AnyStream, newline: str | None = None
    ) -> Generator[Iterator[str], None, None]:
        """The lines of `stream`, each with its `\\n`. Any of them may be a `BadLine`."""
        with open_text(path, stream, self.encoding, self.errors, newline) as text:
            yield _lines(path, text, self.max_record_size, self.errors == "strict")
