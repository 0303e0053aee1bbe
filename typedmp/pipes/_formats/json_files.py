"""JSON documents and JSON Lines."""

import json
from collections import Counter
from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from typing import Any

from .errors import MIB, FormatError, check_count, over_limit
from .handles import BLOCK_SIZE, AnyStream
from .signatures import describe, text_type
from .streams import NUL_FOUND, undecodable
from .text import BadLine, Numbered, TextReader, open_text, without_numbers

# Any, throughout this file: the values come from the file, so no checker can know them.


@dataclass(frozen=True, kw_only=True)
class _JsonReader(TextReader):
    object_hook: Callable[[dict[str, Any]], object] | None = None
    object_pairs_hook: Callable[[list[tuple[str, Any]]], object] | None = None
    parse_float: Callable[[str], object] | None = None
    parse_int: Callable[[str], object] | None = None
    parse_constant: Callable[[str], object] | None = None
    strict: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, hook in vars(self).items():
            is_hook = name.startswith(("object_", "parse_"))
            if is_hook and hook is not None and not callable(hook):
                raise TypeError(f"{name} must be callable, not {hook!r}")

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_decoder"}

    @cached_property
    def _decoder(self) -> json.JSONDecoder:
        return json.JSONDecoder(
            object_pairs_hook=self.object_pairs_hook or self._build_object,
            parse_float=self.parse_float,
            parse_int=self.parse_int,
            parse_constant=self.parse_constant,
            strict=self.strict,
        )

    def _build_object(self, pairs: list[tuple[str, Any]]) -> object:
        built = dict(pairs)
        if len(built) != len(pairs):
            [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
            raise ValueError(
                f"an object has the key {key!r} twice; object_pairs_hook=dict keeps the last value"
            )
        return built if self.object_hook is None else self.object_hook(built)


def _describe(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return "the JSON is nested too deeply"
    if not isinstance(error, json.JSONDecodeError):
        return str(error)
    if not error.doc.strip():
        return "the file is empty"
    if "\0" in error.doc:
        return NUL_FOUND
    found = error.doc[error.pos : error.pos + 20].partition("\n")[0]
    place = f"column {error.colno}, at {found!r}" if found else "the end of the text"
    return f"invalid JSON at {place}: {error.msg.removesuffix(' at')}"


def _other_format(text: str, expected: str) -> str:
    kind = text_type(text)
    return "" if kind is None or kind == expected else f"; {describe(kind)}"


@dataclass(frozen=True, kw_only=True)
class ParseJson(_JsonReader):
    """`parse_json_files`: a file to its path and its value. The whole file is one record."""

    max_record_size: int = 1024 * MIB

    def __call__(self, path: str, stream: AnyStream) -> tuple[str, Any]:
        text = self._read(path, stream)
        try:
            return path, self._decoder.decode(text)
        except json.JSONDecodeError as error:
            advice = _other_format(text, "JSON")
            if not advice and error.msg == "Extra data":
                advice = "; parse_jsonl reads one value a line"
            raise FormatError(path, _describe(error) + advice, error.lineno) from None
        except (ValueError, RecursionError) as error:
            raise FormatError(path, _describe(error)) from error

    def _read(self, path: str, stream: AnyStream) -> str:
        parts: list[str] = []
        size = 0
        with open_text(path, stream, self.encoding, self.errors) as text:
            try:
                while block := text.read(BLOCK_SIZE):
                    size += len(block)
                    if size > self.max_record_size:
                        raise over_limit(path, "the file", "max_record_size", self.max_record_size)
                    parts.append(block)
            except UnicodeError as error:
                raise undecodable(path, error) from None
        return "".join(parts).lstrip("\ufeff")


@dataclass(frozen=True, kw_only=True)
class ParseJsonl(_JsonReader):
    """`parse_jsonl`: the value on each line that is not blank."""

    skip_lines: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("skip_lines", self.skip_lines, 0)

    def __call__(self, path: str, stream: AnyStream) -> Generator[Any, None, None]:
        return without_numbers(self.numbered(path, stream))

    def numbered(self, path: str, stream: AnyStream) -> Numbered[Any]:
        """Each value, after the number of its line."""
        with closing(self.lines(path, stream)) as lines:
            for number, line in lines:
                try:
                    value = self.parse(path, number, line)
                except FormatError as error:
                    value = error
                yield number, value

    def lines(self, path: str, stream: AnyStream) -> Generator[tuple[int, str], None, None]:
        """The lines that `parse` takes, each after its number."""
        with self._open_lines(path, stream) as lines:
            head = list(islice(lines, self.skip_lines, self.skip_lines + 1))
            if head and head[0].endswith("\n"):
                head += islice(lines, 1)
            self._refuse_other_format(path, head)
            for number, line in enumerate(chain(head, lines), self.skip_lines + 1):
                if not line.isspace() and (line[0] != "\ufeff" or line[1:].strip()):
                    yield number, line

    def _refuse_other_format(self, path: str, head: list[str]) -> None:
        """Such a file fails as a whole. Some of its lines might pass for values."""
        if not head or head[0].isspace():
            return
        try:
            self.parse(path, self.skip_lines + 1, head[0])
        except FormatError as error:
            advice = "" if head[-1].startswith("{") else _other_format("".join(head), "JSON Lines")
            if head[0].strip() in ("[", "{") or head[0].startswith("[{"):
                advice = "; parse_json_files reads a JSON value that spans lines"
            if advice:
                raise FormatError(path, error.cause + advice, error.line) from None

    def parse(self, path: str, number: int, line: str) -> Any:
        """The value on one line."""
        if isinstance(line, BadLine):
            raise line.error
        try:
            # Files that were joined keep their byte-order marks.
            return self._decoder.decode(line.lstrip("\ufeff").rstrip())
        except (ValueError, RecursionError) as error:
            is_title = number == 1 and not line.startswith(("{", "["))
            advice = "; skip_lines=1 passes over a title or a comment" if is_title else ""
            raise FormatError(path, _describe(error) + advice, number) from error
