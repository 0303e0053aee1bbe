"""The training process's environment variables, for workers that are not forked from it."""

import contextlib
import os
from collections.abc import Callable


class Environment:
    """This process's environment variables. Unpickling it puts them in place."""

    def __reduce__(self) -> tuple[Callable[[dict[str, str]], None], tuple[dict[str, str]]]:
        return replace_environment, (dict(os.environ),)


def replace_environment(wanted: dict[str, str]) -> None:
    for name in os.environ.keys() - wanted.keys():
        del os.environ[name]
    for name, value in wanted.items():
        with contextlib.suppress(OSError, ValueError):  # a name that this system cannot set
            os.environ[name] = value
