"""Cutting the lines of a CSV file into rows, in such a way that a bad line costs only itself."""

from collections import deque
from collections.abc import Iterator

from ..errors import FormatError, over_limit
from ..text import BadLine, Numbered
from .csv_layout import is_unclosed_quote
from .csv_syntax import Syntax, private_csv


class Blank(list[str]):
    """A row without a value: an empty line, spaces or bare separators. A quoted `""` is a value."""


class _RowTooLong(Exception):
    """Leaves the csv module in the middle of a row."""


def split_rows(
    path: str, lines: Iterator[str], syntax: Syntax, first_line: int, limit: int
) -> Numbered[list[str]]:
    """Each row, after the number of the line on which it starts."""
    start, size = first_line, 0
    taken: list[str] = []
    again = deque[str]()
    has_long_rows = False
    error: FormatError | None = None

    def feed() -> Iterator[str]:
        nonlocal size, error
        while line := again.popleft() if again else next(lines, ""):
            taken.append(line)
            size += len(line)
            if type(line) is BadLine:
                error = error or line.error
            if size - 1 > limit:
                raise _RowTooLong
            yield line

    while True:
        try:
            for row in syntax.reader(feed()):
                if not (row and row[0].strip()) and _is_blank(row, taken[0], syntax):
                    row = Blank(row)
                yield start, error or row
                has_long_rows |= len(taken) > 1
                start, size, error = start + len(taken), 0, None
                taken.clear()
            return
        except _RowTooLong:
            what = "the row, which may have an unclosed quote,"
            error = over_limit(path, what, "max_record_size", limit, start)
        except private_csv().Error as failure:
            error = _bad_quote(path, failure, start, taken, syntax)
        # Where values hold line ends, the lines after an open quote may be the rest of its value.
        if has_long_rows and taken[0].count(syntax.quotechar or '"') % 2:
            raise error
        yield start, error
        again.extendleft(reversed(taken[1:]))
        start, size, error = start + 1, 0, None
        taken.clear()


def _is_blank(row: list[str], line: str, syntax: Syntax) -> bool:
    return not (syntax.quotechar and syntax.quotechar in line) and not "".join(row).strip()


def _bad_quote(
    path: str, error: Exception, start: int, lines: list[str], syntax: Syntax
) -> FormatError:
    cause = "a quote in this row is never closed"
    if not is_unclosed_quote(error):
        cause = f"text follows a closing quote on line {start + len(lines) - 1} ({error})"
    advice = "if quotes are plain text in this file, pass quoting=csv.QUOTE_NONE"
    if '" ' in lines[-1] and syntax.delimiter not in lines[-1]:
        advice = f'if spaces separate the fields, pass delimiter=" "; {advice}'
    return FormatError(path, f"{cause}; {advice}", start)
