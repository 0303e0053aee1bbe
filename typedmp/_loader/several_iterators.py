"""Tells the loop's iterator from another that a program has made to look at a few batches.

`earlier` are the epochs that were still open when the `newest` began.
"""

from collections.abc import Sequence

from typedmp._errors import StateError
from typedmp._loader.start import StartedEpoch


def in_use(newest: StartedEpoch, earlier: Sequence[StartedEpoch]) -> StartedEpoch:
    """The one that was used last, unless it was dropped after fewer batches than an open one."""
    last = max((newest, *earlier), key=lambda each: each.epoch.last_asked)
    if last.epoch.workers is not None or last.epoch.finished:
        return last
    return max((last, *(each for each in earlier if each.epoch.workers)), key=_steps)


def check_is_clear(newest: StartedEpoch, earlier: Sequence[StartedEpoch]) -> None:
    """A kept preview and a loop around a whole evaluation pass look alike."""
    chosen = in_use(newest, earlier)
    if _steps(chosen) < _steps(newest) and not chosen.epoch.finished:
        raise StateError(
            "two iterators of this loader are in use, and a state holds the position of only one."
            " Make the one that is not for training from copy.copy(loader)"
        )


def _steps(started: StartedEpoch) -> int:
    return started.epoch.tally().steps
