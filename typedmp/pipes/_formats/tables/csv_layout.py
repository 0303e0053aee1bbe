"""What the first lines of a CSV file say of its separator, its spaces and its title.

A file with one reading is read. One with two is refused, with the option for each.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple

from ..errors import MIB, FormatError
from ..signatures import describe, text_type
from .csv_syntax import Syntax, private_csv

NUMBER = re.compile(r"\s*[-+$€£]?\.?\d[\d.,:/ -]*([eE][-+]?\d+)?%?\s*")
ONE_COLUMN = "if the file has one column, pass a delimiter= that it does not contain"
_SAMPLE_LINES = 100
_MAX_TITLE_ROWS = 10
_QUOTED_VALUE = re.compile(r'(?<![^,;\n]) ?"(?:[^"]|"")*+"(?![^,;\n])')
_TAB_EXTENSION = re.compile(r"\.(tsv|tab)(\.\w+)?(\?.*)?$", re.IGNORECASE)
# How well a separator fits. One that gives a ragged table scores its share of agreeing rows.
_EXACT, _BELOW_TITLE = 3, 2


def read_ahead(lines: Iterator[str], most: int) -> tuple[list[str], bool]:
    """The next lines, up to 1 MiB or `most` that are not blank, and whether more may follow."""
    found, size = list[str](), 0
    for line in lines:
        found.append(line)
        size, most = size + len(line), most - (not line.isspace())
        if not most or size >= MIB or line[-1] != "\n":
            return found, line[-1] == "\n"
    return found, False


class _Row(NamedTuple):
    """A row of the sample that has a value, and takes up `lines[start:stop]`."""

    cells: list[str]
    start: int
    stop: int

    @property
    def values(self) -> int:
        return sum(1 for cell in self.cells if cell.strip())


class Sample:
    """The first 100 lines or 1 MiB of a table, which starts on line `first_line` of its file."""

    def __init__(self, path: str, lines: Iterator[str], first_line: int) -> None:
        self.path, self.first_line = path, first_line
        self.lines, self._is_cut = read_ahead(lines, _SAMPLE_LINES)

    def _rows(self, syntax: Syntax) -> list[_Row]:
        # Among tabs or bars quotes may be text. If each line is a row either way, leave that open.
        counts = {line.count(syntax.delimiter) for line in self.lines if line.strip()}
        if syntax.delimiter in "\t|" and len(counts) == 1:
            syntax = replace(syntax, quoting=csv.QUOTE_NONE)
        reader, start, rows = replace(syntax, strict=False).reader(self.lines), 0, list[_Row]()
        for cells in reader:
            if "".join(cells).strip():
                rows.append(_Row(cells, start, reader.line_num))
            start = reader.line_num
        # The sample may end inside its last row.
        return rows[:-1] if self._is_cut and len(rows) > 1 else rows

    def is_spaced(self, mark: str) -> bool:
        """Whether it was typed as `a, b, c`: all of the first row, and most of the rest."""
        text = re.sub('"[^"]*"', '"', "".join(self.lines))
        rows = [line.split(mark)[1:] for line in text.split("\n") if mark in line.strip(mark)]
        rest = [cell[:1] == " " for row in rows[1:] for cell in row]
        return sum(rest) > len(rest) / 2 and all(cell[:1] == " " for cell in rows[0])

    def _is_punctuation(self, mark: str) -> bool:
        text = "".join(self.lines)
        return mark in ",;" and text.count(mark) == text.count(mark + " ")

    def _fit(self, syntax: Syntax) -> float:
        mark = syntax.delimiter
        syntax = replace(syntax, skipinitialspace=syntax.skipinitialspace or self.is_spaced(mark))
        widths = [len(row.cells) for row in self._rows(syntax)]
        agreeing = max(Counter(width for width in widths if width > 1).values(), default=0)
        titles = len(list(takewhile(lambda width: width == 1, widths)))
        if not agreeing or (titles and mark == ";" and self._is_punctuation(mark)):
            return 0
        is_regular = titles + agreeing == len(widths)
        try:
            list(syntax.reader(self.lines if mark in ",;" else []))
        except private_csv().Error as error:
            is_regular &= is_unclosed_quote(error)
        if is_regular and (not titles or (agreeing > 1 and titles <= _MAX_TITLE_ROWS)):
            return _BELOW_TITLE if titles else _EXACT
        # In few rows, and not the first, the mark is just a character in a single column.
        share = agreeing / len(widths)
        return share if not titles or (mark != "|" and share > 0.5) else 0

    def choose_delimiter(self, syntax: Syntax) -> str:
        """The separator that gives every row the same number of fields."""
        text, taken = "".join(self.lines), (syntax.quotechar, syntax.escapechar)
        # A tab or a bar that only occurs inside quoted values separates nothing.
        bare = text if syntax.quoting == csv.QUOTE_NONE else _QUOTED_VALUE.sub("", text)
        marks = [m for m in ",;\t|" if m in (text if m in ",;" else bare) and m not in taken]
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
        tied = [mark for mark, fit in fits.items() if fit == max(fits.values()) > 0]
        likely = tied if "|" in tied else [m for m in tied if not self._is_punctuation(m)] or tied
        if len(likely) > 1:
            options = " or ".join(f"delimiter={mark!r}" for mark in likely)
            raise FormatError(self.path, f"two separators fit: pass {options}", self.first_line)
        return likely[0] if likely else default

    def check_spaces(self, syntax: Syntax) -> None:
        """Refuse a spaced table whose spaces may be data: tokens, or one column of sentences."""
        rows = self._rows(replace(syntax, skipinitialspace=True))
        is_prose = rows and len(rows[0].cells) == 2 and not _has_number_column(rows[1:], 2)
        if syntax.delimiter in "\t|":
            raise doubtful_spaces(self.path, syntax.delimiter, self.first_line)
        if is_prose:
            cause = f"if these are two columns, pass skipinitialspace=True; {ONE_COLUMN}"
            raise FormatError(self.path, cause, self.first_line)

    def skip_title(self, syntax: Syntax, to_keep: str) -> None:
        """Leave out rows of one value each, if a blank row or `#` sets them apart from a table."""
        rows = self._rows(syntax)
        titles = list(takewhile(lambda row: row.values == 1 and row.cells[0].strip(), rows))
        if len(titles) in (0, len(rows)) or len(titles) > _MAX_TITLE_ROWS:
            return
        header, *body = rows[len(titles) :]
        width, gap = len(header.cells), "".join(self.lines[titles[-1].stop : header.start])
        # In a double-spaced file a blank line sets nothing apart, and `""` is a value.
        if not body or body[0].start > header.stop or '"' in gap:
            gap = ""
        if len(titles[0].cells) < width:
            is_title = bool(gap or (body and all(row.cells[0][0] == "#" for row in titles)))
        elif not _are_names(header.cells) or any(NUMBER.fullmatch(t.cells[0]) for t in titles):
            return
        else:
            # As wide as the table, it may be a record. A spreadsheet pads the blank row too.
            is_title = syntax.delimiter in gap
            if not is_title and (
                _has_number_column(body, width) or all(r.values > 1 for r in body)
            ):
                raise FormatError(
                    self.path,
                    f"this row has one value, so it may be a title: pass skip_lines="
                    f"{self.first_line + header.start - 1} if the table starts below it, or "
                    f"{to_keep} if it is a record",
                    self.first_line + titles[0].start,
                )
        # With another separator in it, the "title" may be the header of a ragged table.
        if is_title and not any(mark in row.cells[0] for row in titles for mark in ";\t"):
            self.first_line += header.start
            del self.lines[: header.start]

    def check_first_row(self, syntax: Syntax) -> None:
        """Refuse a table that is wider than the rows above it, before any of them is given."""
        rows = self._rows(syntax)
        table = list(takewhile(lambda row: len(row.cells) == len(rows[-1].cells), rows[::-1]))[::-1]
        above = rows[: len(rows) - len(table)]
        if not 0 < len(above) <= (_MAX_TITLE_ROWS if len(table) > 1 else 1):
            return
        top, start, widest = above[0], table[0], max(len(row.cells) for row in above)
        line, advice = self.first_line + start.start, list[str]()
        if len(above) == 1 and widest + 1 == len(start.cells):
            ends_empty = not any(row.cells[-1].strip() for row in table)
            names = [*top.cells, ""] if ends_empty else ["row_name", *top.cells]
            advice.append(
                f"if that is a header without a name for the {'last' if ends_empty else 'first'} "
                f"column, pass fieldnames={names} and skip_lines={line - 1} to parse_csv_as_dict, "
                "or allow_ragged=True to parse_csv"
            )
        if widest < len(start.cells) and (widest == 1 or _are_names(start.cells)):
            advice.append(f"if the table starts here, pass skip_lines={line - 1}")
        if advice:
            first = self.first_line + top.start
            raise ragged(self.path, line, len(start.cells), len(top.cells), first, advice)


def doubtful_spaces(path: str, mark: str, line: int) -> FormatError:
    """The refusal of spaces after separators that may be padding or data."""
    advice = f"pass skipinitialspace=True to drop them, or delimiter={mark!r} to keep them"
    return FormatError(
        path, f"the spaces after separators may belong to the values: {advice}", line
    )


def ragged(
    path: str, line: int, found: int, expected: int, first: int | None, advice: list[str]
) -> FormatError:
    """The refusal of a row that is not as wide as line `first`, or as `fieldnames` if None."""
    model = "fieldnames" if first is None else f"line {first}"
    cause = f"the row has {found} field{'s' * (found != 1)}, but {model} has {expected}"
    one_column = [ONE_COLUMN] if 1 in (found, expected) else []
    return FormatError(path, "; ".join([cause, *advice, *one_column]), line)


def is_unclosed_quote(error: Exception) -> bool:
    """Whether an error of `csv` means that the lines ran out inside a field."""
    return "unexpected end of data" in str(error)


def _are_names(cells: list[str]) -> bool:
    # The first column may be an index without a name.
    names = cells if cells[0] else cells[1:]
    is_distinct = len(set(names)) == len(names)
    return is_distinct and all(name.strip() and not NUMBER.fullmatch(name) for name in names)


def _has_number_column(rows: list[_Row], width: int) -> bool:
    columns = zip(*(row.cells for row in rows if len(row.cells) == width), strict=True)
    filled = ([cell for cell in column if cell.strip()] for column in columns)
    return any(cells and all(map(NUMBER.fullmatch, cells)) for cells in filled)
