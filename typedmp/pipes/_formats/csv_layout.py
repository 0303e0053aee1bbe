"""Finding a table's separator and title from its first lines. Doubt is an error, not a guess."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from enum import IntEnum
from itertools import takewhile
from typing import NamedTuple

from .csv_syntax import Syntax, is_syntax_error, is_unclosed_quote
from .errors import FormatError

_SEPARATORS = ",;\t|"
_MAX_TITLE_ROWS = 10
_NUMBER = re.compile(r"\s*[-+$€£]?\.?\d[\d.,:/ -]*([eE][-+]?\d+)?%?\s*")
_TAB_EXTENSION = re.compile(r"\.(tsv|tab)(\.\w+)?$", re.IGNORECASE)


class _Row(NamedTuple):
    cells: list[str]
    # Indices into the sample: the row's first line, and the line after its last.
    start: int
    stop: int

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell.strip()]


class _Fit(IntEnum):
    """How well a separator explains the sample."""

    ABSENT = 0
    RAGGED = 1
    BELOW_TITLE = 2
    EXACT = 3


@dataclass(frozen=True)
class Sample:
    """The first lines of a file, from line `first_line`. `cut` says that more may follow."""

    path: str
    lines: list[str]
    first_line: int
    cut: bool

    def choose_delimiter(self, syntax: Syntax) -> str:
        """The separator that gives every row the same number of fields."""
        text = "".join(self.lines)
        separators = [s for s in _SEPARATORS if s not in (syntax.quotechar, syntax.escapechar)]
        fits = {s: self._fit(replace(syntax, delimiter=s)) for s in separators if s in text}
        default = ","
        if _TAB_EXTENSION.search(self.path):
            # The name settles it, unless the file is plainly something else.
            default = "\t"
            if default in fits and fits[default][0] is not _Fit.ABSENT:
                return default
            fits = {
                s: fit
                for s, fit in fits.items()
                if fit[0] >= _Fit.BELOW_TITLE and not _is_punctuation(s, text)
            }
        best = max(fits.values(), default=(_Fit.ABSENT, 0.0))
        if best[0] is _Fit.ABSENT:
            return default
        tied = [s for s, fit in fits.items() if fit == best]
        tied = [s for s in tied if s != "|"] or tied
        tied = [s for s in tied if not _is_punctuation(s, text)] or tied
        if len(tied) > 1:
            cause = f"the separator could be {' or '.join(map(repr, tied))}: pass delimiter="
            raise FormatError(self.path, cause, self.first_line)
        return tied[0]

    def count_title_lines(self, syntax: Syntax) -> int:
        """How many lines lie above the header.

        A title is rows of one cell each, above a row of names. It must be set off by a blank row,
        or the names must stand above a column of numbers.
        """
        rows = self._rows(syntax)
        titles = list(takewhile(lambda row: len(row.filled) == 1, rows))
        if not titles or len(titles) == len(rows) or len(titles) > _MAX_TITLE_ROWS:
            return 0
        header, *body = rows[len(titles) :]
        if any(_NUMBER.fullmatch(row.filled[0]) or not row.cells[0].strip() for row in titles):
            return 0
        named = _are_names(header.cells)
        same_width = all(len(row.cells) == len(header.cells) for row in body[:1])
        # With another separator in it, the "title" may be the header of a ragged table.
        plain = not any(s in row.filled[0] for row in titles for s in ";\t")
        if named and same_width and plain and body:
            set_off = titles[-1].stop < header.start and header.stop == body[0].start
            if set_off or _has_number_column(header, body):
                return header.start
        # A narrow title is refused as a ragged row. One padded with separators would pass as data.
        padded = len(titles[0].cells) == len(header.cells)
        stands_out = all(len(row.filled) > 1 for row in body) and (named or len(header.filled) > 2)
        if padded and stands_out:
            line = self.first_line + header.start
            raise FormatError(
                self.path,
                f"this row has one value, so it may be a title: pass skip_lines={line - 1} "
                f"if the table starts on line {line}, or skip_lines=0 to read the row",
                self.first_line + titles[0].start,
            )
        return 0

    def has_space_after_separators(self, syntax: Syntax) -> bool:
        """Whether the table was typed as `a, b, c`: all of its first row, and most of the rest."""
        spaced = [[cell[:1] == " " for cell in row.cells[1:]] for row in self._rows(syntax)]
        rest = [has_space for row in spaced[1:] for has_space in row]
        return sum(rest) > len(rest) / 2 and bool(spaced[0]) and all(spaced[0])

    def _rows(self, syntax: Syntax) -> list[_Row]:
        """The rows that are not blank, read leniently."""
        reader = replace(syntax, strict=False).reader(self.lines)
        rows: list[_Row] = []
        start = 0
        for cells in reader:
            if "".join(cells).strip():
                rows.append(_Row(cells, start, reader.line_num))
            start = reader.line_num
        # The sample may end inside its last row.
        return rows[:-1] if self.cut and len(rows) > 1 else rows

    def _misplaces_quotes(self, syntax: Syntax) -> bool:
        try:
            list(syntax.reader(self.lines))
        except Exception as error:
            if not is_syntax_error(error):
                raise
            return not is_unclosed_quote(error)
        return False

    def _fit(self, syntax: Syntax) -> tuple[_Fit, float]:
        """The kind of fit and, to rank ragged ones, the share of rows that agree."""
        widths = [len(row.cells) for row in self._rows(syntax)]
        counts = Counter(width for width in widths if width > 1)
        if not counts:
            return _Fit.ABSENT, 0.0
        separator = syntax.delimiter
        if widths[0] == 1 and separator == ";" and _is_punctuation(separator, "".join(self.lines)):
            return _Fit.ABSENT, 0.0
        agreeing = max(counts.values())
        title_rows = len(list(takewhile(lambda width: width == 1, widths)))
        if title_rows + agreeing == len(widths) and not self._misplaces_quotes(syntax):
            if not title_rows:
                return _Fit.EXACT, 1.0
            if agreeing > 1 and title_rows <= _MAX_TITLE_ROWS:
                return _Fit.BELOW_TITLE, 1.0
        # Otherwise the character merely occurs in some values of a single column.
        if widths[0] > 1 or (separator != "|" and agreeing > len(widths) / 2):
            return _Fit.RAGGED, agreeing / len(widths)
        return _Fit.ABSENT, 0.0


def _is_punctuation(separator: str, text: str) -> bool:
    return separator in ",;" and text.count(separator) == text.count(separator + " ")


def _are_names(cells: list[str]) -> bool:
    # The first column may be an index without a name.
    names = cells if cells[0] else cells[1:]
    return len(set(names)) == len(names) and all(
        name.strip() and not _NUMBER.fullmatch(name) and not name.startswith(" ") for name in names
    )


def _has_number_column(header: _Row, body: list[_Row]) -> bool:
    columns = zip(*(row.cells for row in body if len(row.cells) == len(header.cells)), strict=True)
    filled = ([cell for cell in column if cell.strip()] for column in columns)
    return any(cells and all(map(_NUMBER.fullmatch, cells)) for cells in filled)
