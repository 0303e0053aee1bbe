"""Prints results as Markdown, and writes them into the manual's page of figures."""

import itertools
import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"


def print_table(
    title: str,
    method: str,
    header: Sequence[str],
    rows: Iterable[Sequence[str]],
    *,
    update_docs: bool = False,
) -> None:
    """Print a Markdown section, each row as soon as it has been measured."""
    print(f"\n## {title}\n\n{textwrap.fill(method, 100)}\n")
    print(_line(header), _rule(header), sep="\n", flush=True)
    for row in rows:
        print(_line(row), flush=True)
        if update_docs:
            update(PAGE, title, dict(zip(header, row, strict=True)))


def read(page: Path, title: str) -> list[dict[str, str]]:
    """The rows of the table under the comment `<!-- table: TITLE -->`, each by column."""
    lines = _split(page, title)[1]
    header, *rows = ([cell.strip() for cell in line[1:-1].split("|")] for line in lines or ["||"])
    return [dict(zip(header, row, strict=True)) for row in rows[1:]]


def update(page: Path, title: str, cells: dict[str, str]) -> None:
    """Write one row's cells into that table. Its other rows and columns stay as they are."""
    key = next(iter(cells))
    rows = {row[key]: row for row in read(page, title)}
    rows[cells[key]] = rows.get(cells[key], {}) | cells
    header = list(dict.fromkeys(itertools.chain.from_iterable(rows.values())))
    body = (_line([row.get(column, "") for column in header]) for row in rows.values())
    before, _, after = _split(page, title)
    lines = [*before, _line(header), _rule(header), *body, *after]
    page.write_text("\n".join(lines) + "\n", encoding="utf-8")


def _split(page: Path, title: str) -> tuple[list[str], list[str], list[str]]:
    lines = page.read_text(encoding="utf-8").splitlines()
    start = lines.index(f"<!-- table: {title} -->") + 2
    table = list(itertools.takewhile(lambda line: line.startswith("|"), lines[start:]))
    return lines[:start], table, lines[start + len(table) :]


def _line(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _rule(header: Sequence[str]) -> str:
    return _line(["---", *["---:"] * (len(header) - 1)])
