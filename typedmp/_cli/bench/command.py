"""The arguments, output and exit statuses of `typedmp bench`."""

import argparse
import math
import re
import sys
import warnings

from typedmp._cli import target
from typedmp._cli.bench import comparison, search
from typedmp._cli.bench.report import Report
from typedmp._cli.bench.trials import RUN_SECONDS, Trials
from typedmp._cli.errors import CommandError
from typedmp._cli.subcommands import Subparsers, at_least, stdout_to_stderr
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
    add("--batch-size", type=at_least(1), default=32, metavar="N", help="default: 32")
    add("--workers", type=at_least(0), default=2, metavar="N", help="default: 2")
    add("--collate", metavar="MODULE:FUNCTION", help="default: each loader's default_collate")
    add(
        "--batches",
        type=at_least(1),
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
        with stdout_to_stderr():
            report = _measure(arguments)
    except CommandError as error:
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
