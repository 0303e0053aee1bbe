"""The arguments, output and exit statuses of `typedmp bench`."""

import argparse
import contextlib
import math
import os
import re
import sys
import warnings
from collections.abc import Callable, Generator

from typedmp._cli.bench import comparison, search, target
from typedmp._cli.bench.errors import BenchError
from typedmp._cli.bench.report import Report
from typedmp._cli.bench.trials import RUN_SECONDS, Trials
from typedmp._cli.subcommands import Subparsers
from typedmp._errors import LoaderWarning

_LONGEST_STEP_MS = 60_000


def add_parser(subparsers: Subparsers) -> None:
    """Add the `bench` command."""
    parser = subparsers.add_parser(
        "bench",
        help="compare torch's loader and typedmp's on your dataset",
        description="Run torch's loader and typedmp's on your dataset. Says whether their batches "
        "agree, how fast they are, how much memory they take, and which settings to use.",
    )
    add = parser.add_argument
    add("target", metavar="MODULE:DATASET", help="a dataset, or a function that returns one")
    add("--batch-size", type=_at_least(1), default=32, metavar="N", help="default: 32")
    add("--workers", type=_at_least(0), default=2, metavar="N", help="default: 2")
    add("--collate", metavar="MODULE:FUNCTION", help="default: each loader's default_collate")
    add(
        "--batches",
        type=_at_least(1),
        metavar="N",
        help=f"the most batches in a run; default: what torch loads in {RUN_SECONDS:g} seconds",
    )
    add(
        "--step-ms",
        type=_milliseconds,
        default=0.0,
        metavar="MS",
        help="pause this long after each batch, as for a training step; default: no step",
    )
    add("--json", action="store_true", help="print one JSON object, for scripts")
    parser.set_defaults(run=_run)


def _at_least(least: int) -> Callable[[str], int]:
    """An argument type: a whole number from `least` up."""

    def parse(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {least} up")
        return int(text)

    return parse


def _milliseconds(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 <= value <= _LONGEST_STEP_MS:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 0 to {_LONGEST_STEP_MS}")
    return value


def _run(arguments: argparse.Namespace) -> int:
    try:
        with _stdout_to_stderr():
            report = _measure(arguments)
    except BenchError as error:
        print(f"typedmp bench: error: {error}", file=sys.stderr)
        return 2
    print(report.as_json() if arguments.json else report.as_text())
    return 1 if report.comparison.agreement.agree is False else 0


def _measure(arguments: argparse.Namespace) -> Report:
    collate_fn = None if arguments.collate is None else target.find_collate(arguments.collate)
    dataset = target.find_dataset(arguments.target)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", LoaderWarning)
        warnings.filterwarnings("ignore", "This DataLoader will create")  # we measure that
        trials = Trials(
            dataset, arguments.batch_size, collate_fn, arguments.batches, arguments.step_ms / 1000
        )
        compared = comparison.compare(trials, arguments.workers)
        advised = search.find_settings(trials, arguments.workers, compared)
    # Every run warns anew, and may name other workers.
    distinct = {re.sub(r"\d+", "", str(each.message)): str(each.message) for each in caught}
    return Report(arguments.target, trials, compared, advised, list(distinct.values()))


@contextlib.contextmanager
def _stdout_to_stderr() -> Generator[None]:
    """Keep what the user's code prints, in workers and in C too, out of the report."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)
