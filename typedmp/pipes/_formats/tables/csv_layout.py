"""The rules for what a CSV file does not state: its separator, its title, its spaces and quotes.

A file with one reading is read in silence. One with two gives a warning or an error, which names
the option for each.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple

from ..errors import MIB, FormatError, warn
from ..signatures import describe, text_type
from .csv_syntax import Syntax, private_csv

_SAMPLE_LINES = 100
_MAX_TITLE_ROWS = 10
_NUMBER = re.compile(r"\s*[-+$€£]?\.?\d[\d.,:/ -]*([eE][-+]?\d+)?%?\s*")
_ESCAPED_QUOTE = re.compile(r'"""|""\w')
_TAB_EXTENSION = re.compile(r"\.(tsv|tab)(\.\w+)?(\?.*)?$", re.IGNORECASE)
# How well a separator fits. One that gives a ragged table scores its share of agreeing rows.
_EXACT, _BELOW_TITLE = 3, 2


class _Row(NamedTuple):
    """A row of the sample, which takes up `lines[start:stop]`."""

    cells: list[str]
    start: int
    stop: int

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell.strip()]


class Sample:
    """The first 100 lines or 1 MiB of a table, which starts on line `first_line` of its file."""

    def __init__(self, path: str, lines: Iterator[str], first_line: int) -> None:
        self.path, self.first_line = path, first_line
        self.lines: list[str] = []
        self._cut = False
        size = filled = 0
        for line in lines:
            self.lines.append(line)
            size, filled = size + len(line), filled + (not line.isspace())
            if filled >= _SAMPLE_LINES or size >= MIB:
                self._cut = True
                break

    def _rows(self, syntax: Syntax) -> list[_Row]:
        reader, start = replace(syntax, strict=False).reader(self.lines), 0
        rows: list[_Row] = []
        for cells in reader:
            if "".join(cells).strip():
                rows.append(_Row(cells, start, reader.line_num))
            start = reader.line_num
        # The sample may end inside its last row.
        return rows[:-1] if self._cut and len(rows) > 1 else rows

    def _is_punctuation(self, mark: str) -> bool:
        text = "".join(self.lines)
        return mark in ",;" and text.count(mark) == text.count(mark + " ")

    def _fit(self, syntax: Syntax) -> float:
        widths, mark = [len(row.cells) for row in self._rows(syntax)], syntax.delimiter
        agreeing = max(Counter(width for width in widths if width > 1).values(), default=0)
        titles = len(list(takewhile(lambda width: width == 1, widths)))
        if not agreeing or (titles and mark == ";" and self._is_punctuation(mark)):
            return 0
        regular = titles + agreeing == len(widths)
        try:
            list(syntax.reader(self.lines))
        except private_csv().Error as error:
            regular &= is_unclosed_quote(error)
        if regular and (not titles or (agreeing > 1 and titles <= _MAX_TITLE_ROWS)):
            return _BELOW_TITLE if titles else _EXACT
        # In few rows, and not the first, the mark is just a character in a single column.
        share = agreeing / len(widths)
        return share if not titles or (mark != "|" and share > 0.5) else 0

    def choose_delimiter(self, syntax: Syntax) -> str:
        """The separator that gives every row the same number of fields."""
        text, taken = "".join(self.lines), (syntax.quotechar, syntax.escapechar)
        marks = [mark for mark in ",;\t|" if mark in text and mark not in taken]
        fits = {mark: self._fit(replace(syntax, delimiter=mark)) for mark in marks}
        kind = text_type(text)
        # A table's first cell may hold markup. Lines of JSON have regular commas too.
        is_cell = kind in ("HTML", "XML") and _EXACT in fits.values() and len(self.lines) > 1
        if kind not in (None, "CSV") and not is_cell:
            raise FormatError(self.path, f"{describe(kind)}; if it is a table, pass delimiter=")
        default = "\t" if _TAB_EXTENSION.search(self.path) else ","
        if default == "\t":
            # The name settles it, unless the file is plainly something else.
            others = {m: f for m, f in fits.items() if f > 1 and not self._is_punctuation(m)}
            fits = {} if fits.get("\t") else others
        best = max(fits.values(), default=0)
        tied = [mark for mark, fit in fits.items() if fit == best > 0]
        likely = [mark for mark in tied if not self._is_punctuation(mark)] or tied
        if len(tied) > 1:
            cause = f"the separator could be {' or '.join(map(repr, tied))}: pass delimiter="
            if len(set(likely) - {"|"}) > 1:
                raise FormatError(self.path, cause, self.first_line)
            if "|" in tied:
                warn(self.path, f"{cause}. {likely[0]!r} was taken", self.first_line)
        return likely[0] if likely else default

    def skip_title(self, syntax: Syntax) -> None:
        """Leave out rows of one value each that stand above a row of column names."""
        rows = self._rows(syntax)
        titles = list(takewhile(lambda row: len(row.filled) == 1, rows))
        if len(titles) in (0, len(rows)) or len(titles) > _MAX_TITLE_ROWS:
            return
        if any(_NUMBER.fullmatch(row.filled[0]) or not row.cells[0].strip() for row in titles):
            return
        header, *body = rows[len(titles) :]
        width, named = len(header.cells), _are_names(header.cells)
        padded = len(titles[0].cells) == width
        line = self.first_line + titles[0].start
        doubt = (
            f"this row has one value, so it may be a title: pass skip_lines="
            f"{self.first_line + header.start - 1} if the table starts below it, or skip_lines=0"
            f"{'' if padded else ' and allow_ragged=True'} to read it"
        )
        # With another separator in it, the "title" may be the header of a ragged table.
        plain = not any(mark in row.filled[0] for row in titles for mark in ";\t")
        if named and plain and body and len(body[0].cells) == width:
            # In a double-spaced file a blank line sets nothing apart.
            gap = self.lines[titles[-1].stop : header.start] if header.stop == body[0].start else []
            if gap or _has_number_column(body, width):
                set_apart = syntax.delimiter in "".join(gap) if padded else gap
                if not set_apart and (padded or not all(row.cells[0][0] == "#" for row in titles)):
                    warn(self.path, f"{doubt}. It was left out", line)
                self.first_line += header.start
                del self.lines[: header.start]
                return
        stands_out = all(len(row.filled) > 1 for row in body) and (named or len(header.filled) > 2)
        if padded and stands_out:
            raise FormatError(self.path, doubt, line)

    def check_first_row(self, syntax: Syntax) -> None:
        """Refuse a table that is wider than the rows above it, before any of them is given."""
        rows = self._rows(syntax)
        table = list(takewhile(lambda row: len(row.cells) == len(rows[-1].cells), rows[::-1]))[::-1]
        above = rows[: len(rows) - len(table)]
        if not 0 < len(above) <= _MAX_TITLE_ROWS:
            return
        top, start, widest = above[0], table[0], max(len(row.cells) for row in above)
        if widest >= len(start.cells):
            return
        line, top_line = self.first_line + start.start, self.first_line + top.start
        advice: list[str] = []
        if len(above) == 1 and widest + 1 == len(start.cells):
            ends_empty = not any(row.cells[-1].strip() for row in table)
            names = [*top.cells, ""] if ends_empty else ["row_name", *top.cells]
            advice.append(
                f"if that is a header without a name for the {'last' if ends_empty else 'first'} "
                f"column, pass fieldnames={names} and skip_lines={line - 1} to parse_csv_as_dict, "
                "or allow_ragged=True to parse_csv"
            )
        if widest == 1 or _are_names(start.cells):
            advice.append(f"if the table starts here, pass skip_lines={line - 1}")
        if advice:
            raise ragged(self.path, line, len(start.cells), len(top.cells), top_line, advice)

    def drops_spaces(self, syntax: Syntax) -> bool:
        """Whether the table was typed as `a, b, c`: all of its first row, and most of the rest."""
        spaced = [[cell[:1] == " " for cell in row.cells[1:]] for row in self._rows(syntax)]
        rest = [has_space for row in spaced[1:] for has_space in row]
        return sum(rest) > len(rest) / 2 and bool(spaced[0]) and all(spaced[0])

    def watch_spaces(self, lines: Iterator[str], syntax: Syntax) -> Iterator[str]:
        """Pass on the table's lines, and warn once if the spaces that are dropped may be data."""
        mark, rows = syntax.delimiter, self._rows(syntax)
        doubt = (
            f"the spaces after separators were dropped: pass delimiter={mark!r} to keep them, "
            "or skipinitialspace=True to drop them"
        )
        # Two columns of words may as well be one column of sentences.
        is_prose = mark in ",;" and len(rows[0].cells) == 2 and not _has_number_column(rows[1:], 2)
        unspaced = re.compile(f"[{mark}][^ \\n{mark}]")
        for number, line in enumerate(lines, self.first_line):
            if mark in "\t|" or is_prose or ('"' not in line and unspaced.search(line)):
                warn(self.path, doubt + (f"; {_ONE_COLUMN}" if is_prose else ""), number)
                yield line
                break
            yield line
        yield from lines

    def watch_quotes(self, lines: Iterator[str], syntax: Syntax) -> Iterator[str]:
        """Pass on the table's lines, and warn once if their quotes may be plain text.

        They may be for as long as every line, split at each separator, is a whole row.
        """
        mark = syntax.delimiter
        rows = [line.rstrip("\n").split(mark) for line in self.lines if line.strip()]
        widths = {len(row) for row in rows}
        # Writers of CSV quote what they please. Among tabs and bars, needless quotes stand out.
        plain = {
            i for row in rows for i, cell in enumerate(row) if mark in "\t|" and _is_word(cell)
        }
        opened = 0
        for number, line in enumerate(lines if len(widths) == 1 else (), self.first_line):
            if '"' in line or (opened and line.strip()):
                cells, doubt = line.rstrip("\n").split(mark), None
                quoted = {i for i, cell in enumerate(cells) if re.fullmatch('"[^"]*"', cell)}
                is_quoted_header = cells == rows[0] and len(quoted) == len(cells) > 1
                if len(cells) not in widths or _ESCAPED_QUOTE.search(line):
                    yield line
                    break
                if opened and '"' in line:
                    doubt = f"quotes join lines {opened} to {number} into one row"
                elif line.count('"') % 2 and any(cell.startswith('"') for cell in cells):
                    opened = number
                elif quoted & plain and not is_quoted_header:
                    doubt = "the quotes around a value were dropped"
                if doubt:
                    advice = "quoting=csv.QUOTE_NONE if they are text, or else csv.QUOTE_MINIMAL"
                    warn(self.path, f"{doubt}: pass {advice}", opened or number)
                    yield line
                    break
            yield line
        yield from lines


_ONE_COLUMN = "if the file has one column, pass a delimiter= that it does not contain"


def ragged(
    path: str, line: int, found: int, expected: int, first: int | None, advice: list[str]
) -> FormatError:
    """The refusal of a row that is not as wide as line `first`, or as `fieldnames` if None."""
    model = "fieldnames" if first is None else f"line {first}"
    cause = f"the row has {found} field{'s' * (found != 1)}, but {model} has {expected}"
    one_column = [_ONE_COLUMN] if 1 in (found, expected) else []
    return FormatError(path, "; ".join([cause, *advice, *one_column]), line)


def is_unclosed_quote(error: Exception) -> bool:
    """Whether an error of `csv` means that the lines ran out inside a field."""
    return "unexpected end of data" in str(error)


def _is_word(cell: str) -> bool:
    """Whether `cell` is text without quotes. R leaves out those of a missing value."""
    return cell.strip() not in ("", "NA") and cell[0] != '"' and not _NUMBER.fullmatch(cell)


def _are_names(cells: list[str]) -> bool:
    # The first column may be an index without a name.
    names = cells if cells[0] else cells[1:]
    return len(set(names)) == len(names) and all(
        name.strip() and not _NUMBER.fullmatch(name) and not name.startswith(" ") for name in names
    )


def _has_number_column(rows: list[_Row], width: int) -> bool:
    columns = zip(*(row.cells for row in rows if len(row.cells) == width), strict=True)
    filled = ([cell for cell in column if cell.strip()] for column in columns)
    return any(cells and all(map(_NUMBER.fullmatch, cells)) for cells in filled)
