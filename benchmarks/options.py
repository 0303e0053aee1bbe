"""The options that the benchmarks share. It does not import torch."""

import argparse
from collections.abc import Collection

WORKLOADS = "tiny", "tokens", "images", "detections", "table", "jpeg", "short-epochs", "in-process"
TRAINING = "remote", "stragglers", "epochs", "cheap", "photos"


def parser_for(
    description: str | None, names: Collection[str] = (), rounds: int = 5
) -> argparse.ArgumentParser:
    """A parser with `--scale`, `--update-docs`, `--rounds` unless 0, and `--only` for `names`."""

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
    if rounds:
        add("--rounds", type=_count, default=rounds, help=f"default: {rounds}")
    add("--scale", type=_factor, default=1.0, help="multiplies the length of every run")
    add("--update-docs", action="store_true", help="write the results into docs/ too")
    return parser


def _count(text: str) -> int:
    _factor(text)
    return int(text)


def _factor(text: str) -> float:
    if not float(text) > 0:
        raise argparse.ArgumentTypeError(f"{text} is not above 0")
    return float(text)
