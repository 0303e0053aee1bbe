"""`retries=`: trying a sample again, after growing pauses and with the same random draws."""

import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

from typedmp._errors import add_note
from typedmp._random import remember_draws

T = TypeVar("T")

_FIRST_PAUSE_SECONDS = 0.05
_LONGEST_PAUSE_SECONDS = 5.0


def pause_after(attempt: int) -> float:
    """The seconds to wait after this attempt, counted from 0."""
    return min(_FIRST_PAUSE_SECONDS * 2.0 ** min(attempt, 32), _LONGEST_PAUSE_SECONDS)


def with_retries(call: Callable[[], T], retries: int, *, globals_too: bool) -> T:
    """`globals_too` repeats the global generators' draws, for a thread that has them to itself."""
    if not retries:
        return call()
    rewind, attempt = remember_draws(globals_too=globals_too), 0
    while True:
        try:
            return call()
        except Exception as error:
            _give_up_after(attempt, retries, error)
        time.sleep(pause_after(attempt))
        rewind()
        attempt += 1


async def with_async_retries(call: Callable[[], Awaitable[T]], retries: int) -> T:
    import asyncio  # slow to import, and only an async dataset needs it

    rewind, attempt = remember_draws(globals_too=False), 0
    while True:
        try:
            return await call()
        except Exception as error:
            _give_up_after(attempt, retries, error)
        await asyncio.sleep(pause_after(attempt))
        rewind()
        attempt += 1


def _give_up_after(attempt: int, retries: int, error: Exception) -> None:
    if attempt == retries:
        if retries:
            add_note(
                error, f"It failed in all {retries + 1} attempts that retries={retries} allows."
            )
        raise error
