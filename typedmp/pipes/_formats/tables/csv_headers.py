"""Finding a header in the middle of a CSV file, where joining files with `cat` leaves it."""

from collections.abc import Iterable, Sequence

from ..errors import FormatError
from ..text import Numbered
from .csv_layout import NUMBER

_BOM = "\ufeff"


def without_headers(
    path: str,
    rows: Iterable[tuple[int, list[str] | FormatError]],
    header: Sequence[str],
    skip: bool | None,
) -> Numbered[list[str]]:
    """`rows`, of which each that repeats `header` is left out, kept or, by default, an error."""
    if skip is False or all(not name.strip() or NUMBER.fullmatch(name) for name in header):
        yield from rows
        return
    names, in_order = list(header), sorted(header)
    last_cells = {*names, _BOM + names[0], f'{_BOM}"{names[0]}"'}
    for line, row in rows:
        if type(row) is not list or not row or row[-1] not in last_cells:
            yield line, row
        elif (cells := _without_mark(row)) == names:
            if not skip:
                advice = "skip_repeated_header=True if it is a header, or False if it is a record"
                yield line, FormatError(path, f"this row has the column names: pass {advice}", line)
        elif sorted(cells) == in_order:
            raise FormatError(  # The rows below it would have their values under the wrong names.
                path,
                "this row has the column names in another order: read the files that were joined "
                "here one by one, or pass skip_repeated_header=False if it is a record",
                line,
            )
        else:
            yield line, row


def _without_mark(row: list[str]) -> list[str]:
    """A joined file's byte-order mark lands in its first cell, and makes its quotes text."""
    return [row[0][1:].strip('"'), *row[1:]] if row[0].startswith(_BOM) else row
