"""Reads the manual's pages: their Python examples, links and headings."""

import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]

_FENCE = re.compile(r"^( *)(`{3,})([^\n`]*)\n(.*?)^ *\2 *$", re.MULTILINE | re.DOTALL)
_LINK = re.compile(
    r"\]\(<?([^)\s>]+)>?[^)]*\)|^\[[^\]]+\]: +(\S+)|\b(?:src|href)=\"([^\"]+)\"", re.M
)


class Example(NamedTuple):
    line: int
    """The page's line on which the code starts."""
    code: str


def examples(text: str) -> Iterator[Example]:
    for fence in _FENCE.finditer(text):
        if fence[3].split()[:1] in (["python"], ["py"]):
            yield Example(text.count("\n", 0, fence.start(4)) + 1, textwrap.dedent(fence[4]))


def script(text: str) -> str:
    """A page's examples in order, each on the lines that it has in the page."""
    joined = ""
    for line, code in examples(text):
        joined += "\n" * (line - 1 - joined.count("\n")) + code
    return joined


def type_error_lines(code: str) -> set[int]:
    lines = enumerate(code.splitlines(), 1)
    return {number for number, line in lines if re.search(r"\S.*#\s*type error$", line)}


def relative_links(text: str) -> list[str]:
    prose = re.sub(r"`[^`\n]*`", "", _FENCE.sub("", text))
    targets = ["".join(groups) for groups in _LINK.findall(prose)]
    return [target for target in targets if not re.match(r"[a-z]+:", target)]


def anchors(text: str) -> set[str]:
    """The fragments that GitHub gives the headings."""
    headings = re.findall(r"^#+ +(.*?) *$", _FENCE.sub("", text), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
