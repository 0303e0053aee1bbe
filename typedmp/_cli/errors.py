"""The one-line errors of the commands that run a user's code."""

import contextlib
from collections.abc import Generator


class CommandError(Exception):
    """Something about the user's target that stops the run. Its text is one line."""


@contextlib.contextmanager
def blaming(step: str) -> Generator[None]:
    """Turn whatever the user's code raises into a `CommandError` that starts with `step`."""
    try:
        yield
    except CommandError:
        raise
    except (Exception, SystemExit) as error:
        raise CommandError(f"{step}: {_cause(error)}") from error


def _cause(error: BaseException) -> str:
    name, text = type(error).__name__, str(error)
    if "Traceback (most recent call last)" in text:
        # A worker's error holds its whole traceback, which ends with the cause.
        causes = [line for line in text.splitlines() if line.partition(":")[0].endswith(name)]
        if causes:
            return causes[-1]
    return f"{name}: {' '.join(text.split())}" if text else name
