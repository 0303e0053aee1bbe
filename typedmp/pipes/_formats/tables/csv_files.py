"""CSV files, as lists and as dictionaries."""

import csv
import re
from collections import Counter, deque
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from itertools import chain, islice, repeat, tee
from typing import Literal

from ..errors import FormatError, check_count
from ..handles import AnyStream
from ..text import Numbered, TextReader, without_numbers
from .csv_headers import without_headers
from .csv_layout import Sample, doubtful_spaces, ragged
from .csv_quotes import settle_quotes
from .csv_rows import Blank, split_rows
from .csv_syntax import Syntax

# Excel's way to state the separator. Saving the file again quotes or pads the line.
_SEP_LINE = re.compile(r'"?sep=([^"\n])"?[,;\t ]*\n?', re.IGNORECASE)
# The other kinds of quoting make csv yield floats or None.
_STR_QUOTING = (csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONE)


@dataclass(frozen=True, kw_only=True)
class _TableReader(TextReader):
    """What both readers share. `csv_layout` decides the options that are left as None."""

    skip_lines: int | None = None
    skip_blank: bool | None = None
    skip_repeated_header: bool | None = None
    decode: Literal[True] = True
    dialect: str | type[csv.Dialect] | None = None
    delimiter: str | None = None
    quotechar: str | None = Syntax.quotechar
    escapechar: str | None = Syntax.escapechar
    doublequote: bool = Syntax.doublequote
    skipinitialspace: bool | None = None
    quoting: int | None = None
    strict: bool = Syntax.strict

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.skip_lines is not None:
            check_count("skip_lines", self.skip_lines, 0)
        if not self.decode:
            raise ValueError("CSV is always decoded: leave decode out")
        syntax = self._syntax()
        if syntax.quoting not in _STR_QUOTING:
            raise ValueError("quoting must be QUOTE_MINIMAL, QUOTE_ALL or QUOTE_NONE")
        if syntax.delimiter in ("\n", "\r", syntax.quotechar, syntax.escapechar):
            raise ValueError(f"{syntax.delimiter!r} cannot be the delimiter")
        syntax.reader([])

    def _syntax(self) -> Syntax:
        """The dialect's parameters, overridden by the options that differ from their defaults."""
        syntax = Syntax()
        names = [field.name for field in fields(Syntax)]
        if self.dialect is not None:
            if isinstance(self.dialect, str) and self.dialect not in csv.list_dialects():
                raise ValueError(f"dialect must be in {csv.list_dialects()}, not {self.dialect!r}")
            dialect = csv.reader([], self.dialect).dialect
            syntax = Syntax(**{name: getattr(dialect, name) for name in names if name != "strict"})
        given = {n: getattr(self, n) for n in names if getattr(self, n) != getattr(_TableReader, n)}
        syntax = replace(syntax, **given)
        return syntax if syntax.quotechar is not None else replace(syntax, quoting=csv.QUOTE_NONE)

    def _rows(
        self, path: str, lines: Iterator[str], to_keep_title: str | None
    ) -> Numbered[list[str]]:
        """Each row, after the number of its first line. None means that there can be no title."""
        syntax = self._syntax()
        stated = self.delimiter is not None or self.dialect is not None
        first = next(lines, "")
        skip = self.skip_lines or 0
        if sep_line := _SEP_LINE.fullmatch(first):
            if stated and sep_line[1] != syntax.delimiter and not skip:
                cause = f"the file gives {sep_line[1]!r} as its separator, not {syntax.delimiter!r}"
                raise FormatError(path, cause, 1)
            if not stated:
                syntax, stated = replace(syntax, delimiter=sep_line[1]), True
            skip = max(skip, 1)
        lines = chain([first] if first else [], lines)
        last_skipped = deque(islice(lines, skip), maxlen=1)
        sample = Sample(path, lines, skip + 1)
        if not stated:
            syntax = replace(syntax, delimiter=sample.choose_delimiter(syntax))
        if not stated and self.skipinitialspace is None and sample.is_spaced(syntax.delimiter):
            syntax = replace(syntax, skipinitialspace=True)
        if to_keep_title and self.skip_lines is None:
            sample.skip_title(syntax, to_keep_title)
        if to_keep_title:
            sample.check_first_row(syntax)
        lines = chain(sample.lines, lines)
        if not stated and self.skipinitialspace is None and syntax.skipinitialspace:
            sample.check_spaces(syntax)
            lines = _spaced_throughout(path, lines, syntax.delimiter, sample.first_line)
        if (self.quoting, self.dialect, self.escapechar, self.quotechar) == (None, None, None, '"'):
            lines = settle_quotes(path, lines, sample.lines, syntax, sample.first_line)
        rows = split_rows(path, lines, syntax, sample.first_line, self.max_record_size)
        if not self.skip_lines:
            return rows
        header = next(replace(syntax, strict=False).reader(last_skipped), list[str]())
        return without_headers(path, rows, header, self.skip_repeated_header)

    def _blank(
        self, path: str, line: int, row: Blank, width: int
    ) -> list[str] | FormatError | None:
        """What a row without a value stands for. None is no record."""
        if self.skip_blank or (len(row) < 2 and width != 1):
            return None
        if self.skip_blank is False:
            return list(row) or [""]
        advice = "pass skip_blank=False if it is a record without values, or else skip_blank=True"
        return FormatError(path, f"this row is blank: {advice}", line)


def _spaced_throughout(path: str, lines: Iterator[str], mark: str, first: int) -> Iterator[str]:
    unspaced = re.compile(f"{mark}[^ \\n{mark}]")
    for number, line in enumerate(lines, first):
        if '"' not in line and unspaced.search(line):
            raise doubtful_spaces(path, mark, number)
        yield line


@dataclass(frozen=True, kw_only=True)
class ParseCsv(_TableReader):
    """`parse_csv`: every row, the header included. All are as wide, unless `allow_ragged`."""

    allow_ragged: bool = False

    def __call__(self, path: str, stream: AnyStream) -> Generator[list[str], None, None]:
        return without_numbers(self.numbered(path, stream))

    def numbered(self, path: str, stream: AnyStream) -> Numbered[list[str]]:
        """Each row, after the number of its line."""
        with self._open_lines(path, stream) as lines:
            first = width = 0
            rows: Iterator[tuple[int, list[str] | FormatError]]
            rows = self._rows(path, lines, None if self.allow_ragged else "skip_lines=0")
            if not self.allow_ragged:
                # What a blank line at the top means depends on the width of the table below it.
                rows, ahead = tee(rows)
                filled = (each for each in islice(ahead, 1000) if not isinstance(each[1], Blank))
                line, row = next(filled, (0, None))
                first, width = (line, len(row)) if isinstance(row, list) else (0, 0)
                del ahead, filled  # `tee` would keep every row for them
            for line, row in rows:
                if type(row) is list and len(row) == width:
                    yield line, row
                    continue
                if isinstance(row, Blank):
                    if (kept := self._blank(path, line, row, width)) is None:
                        continue
                    row = kept
                if isinstance(row, FormatError) or self.allow_ragged:
                    yield line, row
                    continue
                if not first:
                    first, width = line, len(row)
                if len(row) != width:
                    row = ragged(path, line, len(row), width, first, ["allow_ragged=True reads it"])
                yield line, row


def _repeated(names: Sequence[str]) -> str | None:
    return next((name for name, count in Counter(names).items() if count > 1), None)


@dataclass(frozen=True, kw_only=True)
class ParseCsvAsDict(_TableReader):
    """`parse_csv_as_dict`: every row under the header's names, or under `fieldnames`.

    `restval` fills a short row, which is otherwise an error.
    """

    fieldnames: Sequence[str] | None = None
    restval: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.fieldnames is None:
            return
        if isinstance(self.fieldnames, str):
            raise TypeError(f"fieldnames must be a sequence of names, not {self.fieldnames!r}")
        names = tuple(self.fieldnames)
        if not names or _repeated(names) is not None:
            raise ValueError(f"fieldnames must be one or more distinct names, not {names!r}")
        object.__setattr__(self, "fieldnames", names)

    def __call__(self, path: str, stream: AnyStream) -> Generator[dict[str, str], None, None]:
        return without_numbers(self.numbered(path, stream))

    def numbered(self, path: str, stream: AnyStream) -> Numbered[dict[str, str]]:
        """Each row, after the number of its line."""
        with self._open_lines(path, stream) as lines:
            to_keep_title = None if self.fieldnames else "fieldnames="
            rows = self._rows(path, lines, to_keep_title)
            filled = (each for each in rows if not isinstance(each[1], Blank))
            top = (None, self.fieldnames) if self.fieldnames else next(filled, None)
            if top is None:
                return
            first, header = top
            if isinstance(header, FormatError):
                raise header
            names = header if first is None else _column_names(path, first, header)
            width = len(header)
            for line, row in without_headers(path, rows, header, self.skip_repeated_header):
                if type(row) is list and len(row) == width == len(names):
                    yield line, dict(zip(names, row, strict=False))
                    continue
                if isinstance(row, Blank):
                    if (kept := self._blank(path, line, row, width)) is None:
                        continue
                    row = kept
                if isinstance(row, FormatError):
                    yield line, row
                else:
                    yield line, self._fitted(path, line, row, names, width, first)

    def _fitted(
        self,
        path: str,
        line: int,
        row: list[str],
        names: Sequence[str],
        width: int,
        first: int | None,
    ) -> dict[str, str] | FormatError:
        """A row that is short or long, or has columns without names."""
        if len(row) > width or (len(row) < width and self.restval is None):
            advice = ['restval="" fills it'] if len(row) < width else []
            return ragged(path, line, len(row), width, first, advice)
        if "".join(row[len(names) :]).strip():
            return FormatError(
                path,
                f"a value stands in a column that has no name on line {first}; "
                f"pass skip_lines={first} if the header is below it, "
                "and fieldnames= too if that is the header",
                line,
            )
        return dict(zip(names, chain(row, repeat(self.restval or "")), strict=False))


def _column_names(path: str, line: int, header: Sequence[str]) -> list[str]:
    """The header without the unnamed columns that a spreadsheet leaves on the right."""
    names = list(header)
    while names and not names[-1].strip():
        names.pop()
    if (name := _repeated(names)) is not None:
        raise FormatError(
            path,
            f"the header has the name {name!r} twice; "
            f"pass fieldnames= and skip_lines={line} to name the columns yourself",
            line,
        )
    return names
