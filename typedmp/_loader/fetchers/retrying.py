"""`retries=`: trying again, after growing pauses and with the same random draws."""

from collections.abc import Callable
from typing import TypeVar

from typedmp._errors import add_note
from typedmp._random import owns_globals, remember_draws

T = TypeVar("T")

_FIRST_PAUSE_SECONDS = 0.05
_LONGEST_PAUSE_SECONDS = 5.0


def pause_after(attempt: int) -> float:
    """The seconds to wait after this attempt, counted from 0."""
    return min(_FIRST_PAUSE_SECONDS * 2.0 ** min(attempt, 32), _LONGEST_PAUSE_SECONDS)


def with_retries(call: Callable[[], T], retries: int) -> T:
    import tenacity  # few loaders need it

    rewind = remember_draws(globals_too=owns_globals())
    attempts = tenacity.Retrying(
        stop=tenacity.stop_after_attempt(retries + 1),
        wait=tenacity.wait_exponential(_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS),
        retry=tenacity.retry_if_exception_type(Exception),
        before_sleep=lambda _: rewind(),
        reraise=True,
    )
    try:
        return attempts(call)
    except Exception as error:
        add_note(error, f"It failed in all {retries + 1} attempts that retries={retries} allows.")
        raise
