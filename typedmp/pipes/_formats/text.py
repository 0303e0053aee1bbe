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
Numbered: TypeAlias = Generator[tuple[int, T], None, None]
"""A file's records, each after its number, by which `convert` names a bad one."""


def without_numbers(records: Numbered[T]) -> Generator[T, None, None]:
    """The bare records."""
    with closing(records):
        for _, record in records:
            yield record


def open_text(path: str, stream: AnyStream, encoding: str | None, errors: str) -> io.TextIOBase:
    """The text of any stream. Closing it closes what was read from."""
    if is_text(path, stream) and not is_recipe(stream):
        # It decodes for itself. A trip through UTF-8 gives it the same line ends as a file.
        return io.TextIOWrapper(buffered(stream), "utf-8-sig", "surrogatepass")
    if encoding is None and isinstance(stream, TextStream):
        encoding = stream.stated_encoding
    return decode(path, open_bytes(path, stream), encoding, errors)


def _lines(path: str, text: io.TextIOBase, limit: int, allow_nul: bool) -> Iterator[str]:
    number, readline = 1, text.readline
    try:
        line = readline(limit + 1).lstrip("\ufeff")
        while line:
            if len(line) > limit and line[-1] != "\n":
                raise over_limit(path, "the line", "max_record_size", limit, number)
            if "\0" in line and not allow_nul:
                raise FormatError(path, NUL_FOUND, number)
            yield line
            number += 1
            line = readline(limit + 1)
    except UnicodeError as error:
        raise undecodable(path, error, number) from None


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
    def _open_lines(self, path: str, stream: AnyStream) -> Generator[Iterator[str], None, None]:
        """The lines of `stream`, each with its `\\n`."""
        with open_text(path, stream, self.encoding, self.errors) as text:
            yield _lines(path, text, self.max_record_size, self.errors != "strict")
