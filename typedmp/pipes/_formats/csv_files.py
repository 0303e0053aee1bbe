"""CSV files, as lists and as dictionaries."""

import csv
import re
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from itertools import chain, islice
from typing import Literal

from .csv_layout import Sample
from .csv_syntax import Syntax, is_syntax_error, is_unclosed_quote
from .errors import MIB, FormatError, check_count, over_limit
from .handles import AnyStream
from .text import TextReader

_SAMPLE_LINES = 100
_SAMPLE_SIZE = MIB
# Excel's way to state the separator. Saving the file again quotes or pads the line.
_SEP_LINE = re.compile(r'"?sep=([^"\n])"?[,;\t ]*\n?', re.IGNORECASE)
# The other kinds of quoting make csv yield floats or None.
_STR_QUOTING = (csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONE)


def _take_sample(path: str, lines: Iterator[str], first_line: int) -> Sample:
    taken: list[str] = []
    size = filled = 0
    for line in lines:
        if not taken and line == "\n":
            first_line += 1
            continue
        taken.append(line)
        size += len(line)
        filled += not line.isspace()
        if filled >= _SAMPLE_LINES or size >= _SAMPLE_SIZE:
            return Sample(path, taken, first_line, cut=True)
    return Sample(path, taken, first_line, cut=False)


@dataclass(frozen=True, kw_only=True)
class _TableReader(TextReader):
    """`skip_lines` and `delimiter` are found from the file unless they are given."""

    skip_lines: int | None = None
    skip_blank: bool = True
    decode: Literal[True] = True
    dialect: str | type[csv.Dialect] | None = None
    delimiter: str | None = None
    quotechar: str | None = Syntax.quotechar
    escapechar: str | None = Syntax.escapechar
    doublequote: bool = Syntax.doublequote
    skipinitialspace: bool = Syntax.skipinitialspace
    quoting: int = Syntax.quoting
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
        sample = _take_sample(path, lines, skip + 1)
        if not stated:
            syntax = replace(syntax, delimiter=sample.choose_delimiter(syntax))
        find_title = may_have_title and self.skip_lines is None
        title = sample.count_title_lines(syntax) if find_title else 0
        if not stated and sample.has_space_after_separators(syntax):
            syntax = replace(syntax, skipinitialspace=True)
        lines = chain(sample.lines[title:], lines)
        return self._parse(path, lines, syntax, sample.first_line + title)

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
        except Exception as error:
            if not is_syntax_error(error):
                raise
            cause = "a quote in this row is never closed"
            if not is_unclosed_quote(error):
                last = first_line + reader.line_num - 1
                cause = f"text follows a closing quote on line {last} ({error})"
            advice = "if quotes are plain text in this file, pass quoting=csv.QUOTE_NONE"
            raise FormatError(path, f"{cause}; {advice}", start) from None

    def _is_blank(self, row: list[str], line: str, syntax: Syntax) -> bool:
        # Quotes show that the writer meant an empty value.
        quoted = syntax.quotechar is not None and syntax.quotechar in line
        return self.skip_blank and not quoted and not "".join(row).strip()


def _ragged(path: str, line: int, found: int, expected: int, first: int | None) -> FormatError:
    model = "fieldnames" if first is None else f"line {first}"
    cause = f"the row has {found} field{'s' * (found != 1)}, but {model} has {expected}"
    if first is not None and found > expected and line - first <= 10:
        cause += f"; pass skip_lines={line - 1} if the table starts here"
    if 1 in (found, expected):
        cause += "; if the file has one column, pass a delimiter= that it does not contain"
    return FormatError(path, cause, line)


@dataclass(frozen=True, kw_only=True)
class ParseCsv(_TableReader):
    """`parse_csv`: every row, the header included. All are as wide, unless `allow_ragged`."""

    allow_ragged: bool = False

    def __call__(self, path: str, stream: AnyStream) -> Generator[list[str], None, None]:
        with self._open_lines(path, stream) as lines:
            rows = self._rows(path, lines, may_have_title=not self.allow_ragged)
            # The first row waits for the second, so that a title is refused before it is yielded.
            opening = list(islice(rows, 2))
            if not opening:
                return
            first, width = opening[0][0], len(opening[0][1])
            line, row = opening[-1]
            if len(row) != width and not self.allow_ragged:
                raise _ragged(path, line, len(row), width, first)
            for line, row in chain(opening, rows):
                if len(row) != width and not self.allow_ragged:
                    raise _ragged(path, line, len(row), width, first)
                yield row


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
                        raise _ragged(path, line, len(row), width, first)
                    row += [self.restval] * (named - len(row))
                if named < width and "".join(row[named:]).strip():
                    raise FormatError(
                        path,
                        f"a value stands in a column that has no name on line {first}; "
                        "pass skip_lines= if that is a title, or name it with fieldnames=",
                        line,
                    )
                yield dict(zip(names, row, strict=False))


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
