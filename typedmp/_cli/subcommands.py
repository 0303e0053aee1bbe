"""What the subcommands share: the parser that they add themselves to, and their output."""

import argparse
import contextlib
import os
import sys
from collections.abc import Callable, Generator
from typing import Protocol


class Subparsers(Protocol):
    """What `ArgumentParser.add_subparsers` returns; argparse gives it no public name."""

    def add_parser(self, name: str, *, help: str, description: str) -> argparse.ArgumentParser: ...


def at_least(least: int) -> Callable[[str], int]:
    """An argument type: a whole number from `least` up."""

    def parse(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from {least} up")
        return int(text)

    return parse


@contextlib.contextmanager
def stdout_to_stderr() -> Generator[None]:
    """Keep what the user's code prints, in workers and in C too, out of the result."""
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
