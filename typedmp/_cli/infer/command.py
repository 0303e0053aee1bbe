"""The arguments, output and exit statuses of `typedmp infer`."""

import argparse
import importlib.util
import sys

from typedmp._cli.errors import CommandError, blaming
from typedmp._cli.infer import from_batches, from_samples, limits
from typedmp._cli.infer.module import Module, Style, is_free_class_name
from typedmp._cli.subcommands import Subparsers, at_least, stdout_to_stderr


def add_parser(subparsers: Subparsers) -> None:
    """Add the `infer` command."""
    parser = subparsers.add_parser(
        "infer",
        help="write the type of your batches, from a dataset or a running program",
        description="Load some samples, and print a batch class with their dtypes and shapes and "
        "the collate_fn that builds it. A loader with that collate_fn has typed batches. Or, with "
        "--run, watch a training program and print a patch that types its loops.",
    )
    add = parser.add_argument
    add(
        "target",
        nargs="?",
        metavar="MODULE:DATASET",
        help="a dataset, or a function that returns one",
    )
    add(
        "--run",
        nargs=argparse.REMAINDER,
        dest="program",
        help="SCRIPT [ARGS...] or -m MODULE [ARGS...]: the program to watch; give it last",
    )
    add(
        "--batches",
        type=at_least(1),
        metavar="N",
        help="with --run, end the program once a loader has given N batches",
    )
    add("--name", type=_class_name, default="Batch", help="of the class; default: Batch")
    either = parser.add_mutually_exclusive_group().add_argument
    styles = [style.value for style in Style if style is not Style.PROTOCOL]
    either("--style", type=str.lower, choices=styles, help="default: dataclass")
    either("--collate", metavar="MODULE:FUNCTION", help="describe what this function returns")
    add(
        "--samples",
        type=at_least(1),
        metavar="N",
        help=f"how many to load; default: what loads in {limits.SECONDS} seconds, from "
        f"{limits.FEWEST_SAMPLES} to {limits.MOST_SAMPLES:,}",
    )
    add(
        "--jaxtyping",
        action=argparse.BooleanOptionalAction,
        default=importlib.util.find_spec("jaxtyping") is not None,
        help="put dtypes and shapes in the types, and not in comments; default: if it is installed",
    )
    parser.set_defaults(run=_run)


def _class_name(text: str) -> str:
    if not is_free_class_name(text):
        raise argparse.ArgumentTypeError(f"{text!r} cannot be the name of the class")
    return text


def _run(arguments: argparse.Namespace) -> int:
    try:
        _check(arguments)
        if arguments.program is not None:
            from typedmp._cli.infer.run import print_patch

            return print_patch(arguments.program, arguments.name, arguments.batches)
        with stdout_to_stderr(), blaming("looking at the samples failed"):
            source = _infer(arguments)
    except CommandError as error:
        print(f"typedmp infer: error: {error}", file=sys.stderr)
        return 2
    if reconfigure := getattr(sys.stdout, "reconfigure", None):
        reconfigure(encoding="utf-8")  # as Python will read the file, whatever the locale
    print(source, end="")
    return 0


def _check(arguments: argparse.Namespace) -> None:
    if (arguments.target is None) == (arguments.program is None):
        raise CommandError("give either MODULE:DATASET or --run SCRIPT")
    if arguments.program is None and arguments.batches is not None:
        raise CommandError("--batches goes with --run")
    for option in ("style", "collate", "samples"):
        if arguments.program is not None and getattr(arguments, option) is not None:
            raise CommandError(f"--{option} does not go with --run")


def _infer(arguments: argparse.Namespace) -> str:
    # These import torch, which the other commands must not wait for.
    from typedmp._cli import target
    from typedmp._cli.infer import loading
    from typedmp._cli.infer.sketching import sketch

    collate_fn = None if arguments.collate is None else target.find_collate(arguments.collate)
    samples = loading.some_samples(target.find_dataset(arguments.target), arguments.samples)
    module = Module(arguments.name, jaxtyping=arguments.jaxtyping)
    if collate_fn is None:
        sketches = list(map(sketch, samples))
        from_samples.declare(module, sketches, Style(arguments.style or Style.DATACLASS))
        count = len(sketches)
    else:
        batches, sizes = loading.sketch_batches(samples, collate_fn)
        from_batches.describe(module, batches, sizes, str(arguments.collate))
        count = sum(sizes)
    # The target has no place here: Python reads "coding:x" in a first line as an encoding.
    return module.source(f"Written by `typedmp infer` from {count:,} of the dataset's samples.")
