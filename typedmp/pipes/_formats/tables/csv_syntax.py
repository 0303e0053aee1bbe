"""The csv module's parser, without its process-wide limit on the size of a field."""

import csv
import functools
import importlib.util
from collections.abc import Iterable
from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from _csv import Reader


@functools.cache
def private_csv() -> ModuleType:
    """A second instance of the C module, with its own `Error` and its own limit on a field."""
    spec = importlib.util.find_spec("_csv")
    assert spec is not None and spec.loader is not None  # noqa: PT018 - csv has imported it
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    # The largest that fits a C long everywhere. max_record_size is the limit that counts.
    module.field_size_limit(2**31 - 1)
    return module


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

    def reader(self, lines: Iterable[str]) -> "Reader":
        """The rows of `lines`."""
        rows: Reader = private_csv().reader(lines, **vars(self))
        return rows
