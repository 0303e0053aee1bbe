"""Whether the quotes in a CSV file enclose values or are plain text.

Both readings give the same rows until a field starts with a quote, however late in the file. So
the matter is settled there, by the lines that follow.
"""

import re
import sys
from collections.abc import Iterator
from itertools import chain

from ..errors import FormatError
from ..text import BadLine
from .csv_layout import NUMBER, is_unclosed_quote, read_ahead
from .csv_syntax import Syntax, private_csv

_ESCAPED_QUOTE = re.compile(r'"""|""\w')
# So many rows in which each quote has its place were written with quoting.
_CONVINCING_ROWS = 100


def settle_quotes(
    path: str, lines: Iterator[str], sample: list[str], syntax: Syntax, first_line: int
) -> Iterator[str]:
    """The table's lines. If their quotes are text, they come escaped for a reader of quotes."""
    mark = syntax.delimiter
    rows = [line.rstrip("\n").split(mark) for line in sample if line.strip()]
    width = len(rows[0]) if rows else 0
    # Writers of CSV quote what they please. Among tabs and bars, needless quotes stand out.
    is_tabular = mark in "\t|"
    words = {i for row in rows for i, cell in enumerate(row) if is_tabular and _is_word(cell)}
    quoted_rows = 0
    for number, line in enumerate(lines, first_line):
        if '"' not in line:
            yield line
            continue
        cells = line.rstrip("\n").split(mark)
        quoted = {i for i, cell in enumerate(cells) if cell.startswith('"')}
        if quoted and (len(cells) != width or quoted_rows == _CONVINCING_ROWS):
            yield line
            break
        is_closed = all(re.fullmatch('"([^"]|"")*"', cells[i]) for i in quoted)
        is_quoted_header = number == first_line and len(quoted) == width > 1
        if is_closed and (is_quoted_header or not quoted & words):
            quoted_rows += bool(quoted)
            yield line
            continue
        ahead, goes_on = read_ahead(chain([line], lines), sys.maxsize)
        lines = chain(ahead, lines)
        counts = [each.count(mark) + 1 for each in ahead if each.strip()]
        as_text = len(counts) - counts.count(width)
        # In the first row, a quote may change the table's width.
        is_first = not "".join(sample[: number - first_line]).strip()
        as_quotes = _faults(ahead, syntax, 0 if is_first else width, goes_on)
        # Among commas, or in a last line without its end, a stray quote is damage.
        may_be_text = is_tabular and not quoted_rows and line[-1] == "\n"
        if may_be_text and as_text < as_quotes:
            lines = (_with_quotes_escaped(each, mark) for each in lines)
        elif not as_text and not as_quotes and not _ESCAPED_QUOTE.search("".join(ahead)):
            what = (
                "a value is in needless quotes" if is_closed else "quotes join lines into one row"
            )
            advice = "quoting=csv.QUOTE_NONE if they are text, or else quoting=csv.QUOTE_MINIMAL"
            raise FormatError(path, f"{what}: pass {advice}", number)
        break
    yield from lines


def _is_word(cell: str) -> bool:
    """Whether `cell` is text without quotes. R leaves out those of a missing value."""
    return cell.strip() not in ("", "NA") and cell[0] != '"' and not NUMBER.fullmatch(cell)


def _faults(lines: list[str], syntax: Syntax, width: int, goes_on: bool) -> int:
    """How many rows are bad if quotes enclose values. With a `width` of 0 the first sets it."""
    reader, faults = syntax.reader(lines), 0
    while True:
        try:
            for row in reader:
                if "".join(row).strip():
                    width = width or len(row)
                    faults += len(row) != width
            return faults
        except private_csv().Error as error:
            faults += not (goes_on and is_unclosed_quote(error))


def _with_quotes_escaped(line: str, mark: str) -> str:
    if '"' not in line or isinstance(line, BadLine):
        return line
    cells = line.rstrip("\n").replace('"', '""').split(mark)
    return mark.join(f'"{cell}"' for cell in cells) + "\n"
