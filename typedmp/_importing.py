"""Keeps the package's import short."""

import contextlib
import gc
import sys
from collections.abc import Generator
from pathlib import PurePath


@contextlib.contextmanager
def collector_paused() -> Generator[None]:
    """Importing makes no garbage, and one full pass over torch's objects outlasts all of it."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def is_stubs_command() -> bool:
    """Whether this process is `typedmp stubs` or `python -m typedmp stubs`."""
    # Under `-m`, `sys.argv` does not name the module yet.
    program = sys.orig_argv[-len(sys.argv) :][:1]
    return sys.argv[1:2] == ["stubs"] and [PurePath(name).stem for name in program] == ["typedmp"]
