"""Count the mistakes that torch, torch with our stubs and typedmp catch.

Run as `python -m tools.count_mistakes`. Each file in tests/typing/mistakes is respelt for torch by
the rules in torch_spelling.toml. A mistake counts as caught if all four checkers reject its line
for a fault, which a complaint that something is untyped is not.
"""

import argparse
import sys
import tempfile
import tomllib
from collections.abc import Sequence
from pathlib import Path

from tests.stubs.environment import make_environment
from tests.typing.checkers import CHECKERS, MISTAKES, area_of, check, marked_lines

RULES = tomllib.loads(Path(__file__).with_name("torch_spelling.toml").read_text())


def respell(path: Path) -> str:
    """Return a file of mistakes as torch's user would write it, less those that cannot be made."""
    rules = RULES.get(path.stem) or RULES[area_of(path)]
    text = path.read_text()
    if rules.get("no_counterpart") == "all":
        return ""
    lines = text.splitlines()
    for fragment in rules.get("no_counterpart", []):
        numbers = [number for number in marked_lines(path) if fragment in lines[number - 1]]
        if not numbers:
            raise ValueError(f"no mistake in {path.name} contains {fragment!r}")
        for number in numbers:
            line = lines[number - 1]
            lines[number - 1] = line.removesuffix(line.lstrip()) + "raise NotImplementedError"
    text = "\n".join([*lines, ""])
    for ours, theirs in rules["replace"].items():
        if ours not in text:
            raise ValueError(f"{path.name} does not contain {ours!r}")
        text = text.replace(ours, theirs)
    return text


def caught(files: Sequence[Path], python: str | Path, *, explain: bool) -> dict[str, list[int]]:
    """Return for each file how many mistakes each checker catches, and how many all of them do."""
    found = {name: [d for d in check(name, files, python) if d.finds_a_fault] for name in CHECKERS}
    if explain:
        for name, diagnostics in found.items():
            for diagnostic in diagnostics:
                stray = "" if diagnostic.line in marked_lines(diagnostic.path) else "STRAY "
                print(f"{stray}{name}: {str(diagnostic).splitlines()[0]}")
    lines = {
        name: [
            marked_lines(file) & {d.line for d in found[name] if d.path == file} for file in files
        ]
        for name in CHECKERS
    }
    lines["all four"] = [set[int].intersection(*sets) for sets in zip(*lines.values(), strict=True)]
    return {name: list(map(len, sets)) for name, sets in lines.items()}


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Print a Markdown table."""
    for row in [header, ["---"] * len(header), *rows]:
        print("|", " | ".join(map(str, row)), "|")
    print()


def main() -> None:
    """Print the tables of docs/typing.md."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--explain", action="store_true", help="show each error in torch's files")
    explain: bool = parser.parse_args().explain

    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name).resolve()
        respelt = [scratch / f"torch_{path.name}" for path in MISTAKES]
        for path, copy in zip(MISTAKES, respelt, strict=True):
            copy.write_text(respell(path))
        with_stubs = make_environment(scratch / "environment", stubs=True).python
        results = {
            "torch": caught(respelt, sys.executable, explain=explain),
            "torch with the stubs": caught(respelt, with_stubs, explain=explain),
            "typedmp": caught(MISTAKES, sys.executable, explain=False),
        }
        columns = [[len(marked_lines(file)) for file in files] for files in (MISTAKES, respelt)]

    columns += [result["all four"] for result in results.values()]
    by_area = [
        *zip((path.stem for path in MISTAKES), *columns, strict=True),
        ("total", *map(sum, columns)),
    ]
    print_table(["Area", "Mistakes", "Possible with torch", *results], by_area)
    by_checker = [[name, *(sum(result[name]) for result in results.values())] for name in CHECKERS]
    print_table(["Checker", *results], by_checker)


if __name__ == "__main__":
    main()
