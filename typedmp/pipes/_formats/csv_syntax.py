"""The csv module's parser, without its process-wide limit on the size of a field."""

import csv
import functools
import importlib.util
from collections.abc import Iterable
from dataclasses import dataclass
from types import ModuleType
from typing import Protocol, Self


class RowReader(Protocol):
    """What `csv.reader` returns."""

    @property
    def line_num(self) -> int: ...
    def __iter__(self) -> Self: ...
    def __next__(self) -> list[str]: ...


@functools.cache
def _private_csv() -> ModuleType:
    """A second instance of the C module, with a field limit that no other code shares."""
    spec = importlib.util.find_spec("_csv")
    if spec is None or spec.loader is None:
        raise ImportError("this Python has no csv module")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    # The largest that fits a C long everywhere. max_record_size is the limit that counts.
    module.field_size_limit(2**31 - 1)
    return module


def is_syntax_error(error: Exception) -> bool:
    """Whether a RowReader raised `error` itself. Each instance of the module has its own class."""
    return type(error).__module__ == csv.Error.__module__


def is_unclosed_quote(error: Exception) -> bool:
    """Whether a syntax error means that the lines ran out inside a field."""
    return "unexpected end of data" in str(error)


@dataclass(frozen=True)
class Syntax:
    """The parameters of `csv.reader`."""

    delimiter: str = ","
    quotechar: str | None = '"'
    escapechar: str | None = None
    doublequote: bool = True
    skipinitialspace: bool = False
    quoting: int = csv.QUOTE_MINIMAL
    strict: bool = True

    def reader(self, lines: Iterable[str]) -> RowReader:
        """The rows of `lines`."""
        rows: RowReader = _private_csv().reader(lines, **vars(self))
        return rows
