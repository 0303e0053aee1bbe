"""The readers' error, and the checks on their options."""

import codecs

MIB = 1 << 20
GIB = 1 << 30


class FormatError(ValueError):
    """A file is damaged, ambiguous or over a limit.

    `path` names the file, `line` counts from 1 and is None where no line is at fault, and `cause`
    says what is wrong.
    """

    path: str
    cause: str
    line: int | None

    def __init__(self, path: str, cause: str = "", line: int | None = None) -> None:
        super().__init__(path, cause, line)
        self.path = path
        self.cause = cause
        self.line = line

    def __str__(self) -> str:
        place = self.path if self.line is None else f"{self.path}, line {self.line}"
        # torch's loader rebuilds a worker's error from its message alone.
        return f"{place}: {self.cause}" if self.cause else place


def over_limit(
    path: str, what: str, option: str, limit: int, line: int | None = None
) -> FormatError:
    """The refusal of something larger than the limit that `option` sets."""
    return FormatError(path, f"{what} is larger than {option}={limit}; raise it to read on", line)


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
