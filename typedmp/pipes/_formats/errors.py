"""The readers' error and warning, and the checks on their options."""

import codecs
import importlib
from types import ModuleType

from typedmp._urls import without_secrets

MIB = 1 << 20
GIB = 1 << 30


class FormatError(ValueError):
    """A file is damaged, ambiguous, of another format or over a limit.

    Args:
        path: The file's path, or its URL without the query and the user information.
        cause: What is wrong and, where there is one, the option that reads the file.
        line: The line at fault, counted from 1, or None.

    Example:
        >>> import io
        >>> from typedmp.pipes import FormatError, IterableWrapper
        >>> files = IterableWrapper([("prices.csv", io.StringIO("item,price\\ntea,2\\njam\\n"))])
        >>> try:
        ...     list(files.parse_csv())
        ... except FormatError as error:
        ...     print(error.path, error.line)
        prices.csv 3
    """

    path: str
    cause: str
    line: int | None

    def __init__(self, path: str, cause: str = "", line: int | None = None) -> None:
        path = without_secrets(str(path))
        super().__init__(path, cause, line)
        self.path = path
        self.cause = cause
        self.line = line

    def __str__(self) -> str:
        place = self.path if self.line is None else f"{self.path}, line {self.line}"
        # torch's loader rebuilds a worker's error from its message alone.
        return f"{place}: {self.cause}" if self.cause else place


def changed(path: str) -> FormatError:
    """The refusal to join two versions of a file."""
    return FormatError(path, "the file was changed while it was being read")


def over_limit(
    path: str, what: str, option: str, limit: int, line: int | None = None
) -> FormatError:
    """The refusal of something larger than the limit that `option` sets."""
    return FormatError(path, f"{what} is larger than {option}={limit}; raise it to read on", line)


def import_extra(module: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise ImportError(f"{purpose} needs {package}: pip install {package}") from error


def check_count(name: str, value: object, minimum: int = 1) -> None:
    """Refuse an option that is not a whole number of at least `minimum`."""
    if isinstance(value, bool) or not isinstance(value, int):
        raise TypeError(f"{name} must be an int, not {value!r}")
    if value < minimum:
        raise ValueError(f"{name} must be at least {minimum}, not {value}")


def check_codec(encoding: str | None, errors: str = "strict") -> None:
    """Refuse an unknown text encoding or error handler."""
    try:
        codecs.lookup_error(errors)
        "a".encode("utf-8" if encoding is None else encoding)
    except LookupError as error:
        raise ValueError(str(error)) from None
