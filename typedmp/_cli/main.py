"""The entry point of the `typedmp` command.

Each subcommand is a package whose `add_parser(subparsers)` adds its parser, and sets the default
`run` to a function that takes the parsed arguments and returns the exit status.
"""

import argparse
import importlib
import sys
from collections.abc import Sequence
from typing import NoReturn

_COMMANDS = ("bench", "infer", "stubs")


class _Parser(argparse.ArgumentParser):
    """Reports bad arguments in one line. Subcommands' parsers are of this class too."""

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see `{self.prog} --help`)\n")


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line `argv`, by default the process's own, and return the exit status."""
    parser = _Parser(prog="typedmp", description="Tools that come with typedmp.")
    subparsers = parser.add_subparsers(title="commands", required=True)
    argv = sys.argv[1:] if argv is None else argv
    # Only the chosen command is imported, since some import torch.
    for name in [name for name in _COMMANDS if name in argv[:1]] or _COMMANDS:
        importlib.import_module(f"typedmp._cli.{name}").add_parser(subparsers)

    arguments = parser.parse_args(argv)
    try:
        status: int = arguments.run(arguments)
    except OSError as error:
        print(f"typedmp: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("typedmp: interrupted", file=sys.stderr)
        return 130
    return status
