"""CSV files, as lists and as dictionaries."""

import csv
import re
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from itertools import chain, islice
from typing import Literal

from ..errors import FormatError, check_count, over_limit
from ..handles import AnyStream
from ..text import Numbered, TextReader, without_numbers
from .csv_layout import Sample, is_unclosed_quote, ragged
from .csv_syntax import Syntax, private_csv

# Excel's way to state the separator. Saving the file again quotes or pads the line.
_SEP_LINE = re.compile(r'"?sep=([^"\n])"?[,;\t ]*\n?', re.IGNORECASE)
# The other kinds of quoting make csv yield floats or None.
_STR_QUOTING = (csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONE)


@dataclass(frozen=True, kw_only=True)
class _TableReader(TextReader):
    """What both readers share. `csv_layout` decides the options that are left as None."""

    skip_lines: int | None = None
    skip_blank: bool = True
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
        self, path: str, lines: Iterator[str], *, may_have_title: bool
    ) -> Iterator[tuple[int, list[str]]]:
        """Each row of the table, after the number of the line on which it starts."""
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
        lines = islice(chain([first], lines), skip, None)
        sample = Sample(path, lines, skip + 1)
        if not stated:
            syntax = replace(syntax, delimiter=sample.choose_delimiter(syntax))
        if may_have_title and self.skip_lines is None:
            sample.skip_title(syntax)
        if may_have_title:
            sample.check_first_row(syntax)
        lines = chain(sample.lines, lines)
        if not stated and self.skipinitialspace is None and sample.drops_spaces(syntax):
            syntax = replace(syntax, skipinitialspace=True)
            lines = sample.watch_spaces(lines, syntax)
        if (self.quoting, self.dialect, self.escapechar, self.quotechar) == (None, None, None, '"'):
            lines = sample.watch_quotes(lines, syntax)
        return self._parse(path, lines, syntax, sample.first_line)

    def _parse(
        self, path: str, lines: Iterator[str], syntax: Syntax, first_line: int
    ) -> Iterator[tuple[int, list[str]]]:
        limit = self.max_record_size
        start = first_line
        size = 0
        line = ""

        def measured() -> Iterator[str]:
            nonlocal size, line
            for line in lines:
                size += len(line)
                if size - 1 > limit:
                    what = "the row, which may have an unclosed quote,"
                    raise over_limit(path, what, "max_record_size", limit, start)
                yield line

        reader = syntax.reader(measured())
        try:
            for row in reader:
                if row and (row[0].strip() or not self._is_blank(row, line, syntax)):
                    yield start, row
                start, size = first_line + reader.line_num, 0
        except private_csv().Error as error:
            cause = "a quote in this row is never closed"
            if not is_unclosed_quote(error):
                last = first_line + reader.line_num - 1
                cause = f"text follows a closing quote on line {last} ({error})"
            advice = "if quotes are plain text in this file, pass quoting=csv.QUOTE_NONE"
            if '" ' in line and syntax.delimiter not in line:
                advice = f'if spaces separate the fields, pass delimiter=" "; {advice}'
            raise FormatError(path, f"{cause}; {advice}", start) from None

    def _is_blank(self, row: list[str], line: str, syntax: Syntax) -> bool:
        # Quotes show that the writer meant an empty value.
        quoted = syntax.quotechar is not None and syntax.quotechar in line
        return self.skip_blank and not quoted and not "".join(row).strip()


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
            for line, row in self._rows(path, lines, may_have_title=not self.allow_ragged):
                if not first:
                    first, width = line, len(row)
                elif len(row) != width and not self.allow_ragged:
                    raise ragged(path, line, len(row), width, first, ["allow_ragged=True reads it"])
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
            rows = self._rows(path, lines, may_have_title=self.fieldnames is None)
            top = (None, self.fieldnames) if self.fieldnames else next(rows, None)
            if top is None:
                return
            first, header = top
            names = header if first is None else _column_names(path, first, header)
            width, named = len(header), len(names)
            for line, row in rows:
                if len(row) != width:
                    if len(row) > width or self.restval is None:
                        advice = ['restval="" fills it'] if len(row) < width else []
                        raise ragged(path, line, len(row), width, first, advice)
                    row += [self.restval] * (named - len(row))
                if named < width and "".join(row[named:]).strip():
                    raise FormatError(
                        path,
                        f"a value stands in a column that has no name on line {first}; "
                        f"pass skip_lines={first} if the header is below it, "
                        "and fieldnames= too if that is the header",
                        line,
                    )
                yield line, dict(zip(names, row, strict=False))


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
