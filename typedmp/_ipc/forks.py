"""The one place where functions are set to run around a fork."""

import functools
import os
import sys
from collections.abc import Callable


@functools.cache
def before_fork(function: Callable[[], object]) -> None:
    """Run `function` before every later fork. Asking again for the same one changes nothing."""
    if sys.platform != "win32":
        os.register_at_fork(before=function)


@functools.cache
def after_fork_in_child(function: Callable[[], object]) -> None:
    """Run `function` in the child of every later fork. Asking again changes nothing."""
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=function)
