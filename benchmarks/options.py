"""The options and the output format that the benchmarks share. It does not import torch."""

import argparse
import textwrap
from collections.abc import Collection, Iterable, Sequence

WORKLOADS = "tiny", "tokens", "images", "detections", "table", "jpeg", "short-epochs", "in-process"


def parser_for(
    description: str | None, names: Collection[str] = (), rounds: int = 5
) -> argparse.ArgumentParser:
    """A parser with `--rounds`, `--scale` and, to choose among `names`, `--only`."""

    def some_names(text: str) -> list[str]:
        if unknown := set(text.split(",")).difference(names):
            raise argparse.ArgumentTypeError(f"{min(unknown)!r} is not one of {', '.join(names)}")
        return text.split(",")

    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    if names:
        add("--only", type=some_names, default=list(names), metavar="A,B", help=", ".join(names))
    add("--rounds", type=_count, default=rounds, help=f"default: {rounds}")
    add("--scale", type=_factor, default=1.0, help="multiplies the length of every epoch")
    return parser


def print_table(
    title: str, method: str, header: Sequence[str], rows: Iterable[Sequence[str]]
) -> None:
    """Print a Markdown section, each row as soon as it has been measured."""
    print(f"\n## {title}\n\n{textwrap.fill(method, 100)}\n")
    print(_line(header), _line(["---", *["---:"] * (len(header) - 1)]), sep="\n", flush=True)
    for row in rows:
        print(_line(row), flush=True)


def _line(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _count(text: str) -> int:
    _factor(text)
    return int(text)


def _factor(text: str) -> float:
    if not float(text) > 0:
        raise argparse.ArgumentTypeError(f"{text} is not above 0")
    return float(text)
