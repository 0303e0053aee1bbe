"""Tells the loop's iterator from another that a program has made to look at a few batches.

`earlier` are the epochs that were still open when the `newest` began.
"""

from collections.abc import Sequence

from typedmp._data import FIRST_ITEMS
from typedmp._errors import StateError
from typedmp._loader.start import StartedEpoch


def in_use(newest: StartedEpoch, earlier: Sequence[StartedEpoch]) -> StartedEpoch:
    """The one that was used last, unless it was dropped after fewer batches than an open one."""
    last = max((newest, *earlier), key=lambda each: each.epoch.last_asked)
    if last.epoch.workers is not None or last.epoch.finished:
        return last
    return max((last, *(each for each in earlier if each.epoch.workers)), key=_steps)


def last_used_and_kept(newest: StartedEpoch, earlier: Sequence[StartedEpoch]) -> StartedEpoch:
    """For a framework, which never drops its own iterator before a step."""
    kept = [e for e in (newest, *earlier) if e.epoch.workers is not None or e.epoch.finished]
    return max(kept, key=lambda each: each.epoch.last_asked, default=newest)


def was_only_looked_at(started: StartedEpoch) -> bool:
    """Whether it was dropped after a few batches."""
    epoch = started.epoch
    return epoch.workers is None and not epoch.finished and epoch.delivered <= FIRST_ITEMS


def check_is_clear(newest: StartedEpoch, earlier: Sequence[StartedEpoch]) -> None:
    """A kept preview looks like a loop around an evaluation pass, or around an early look."""
    chosen = in_use(newest, earlier)
    is_tied = any(each.epoch.workers and _steps(each) == _steps(chosen) > 0 for each in earlier)
    may_be_a_look = is_tied and was_only_looked_at(chosen)
    if (may_be_a_look or _steps(chosen) < _steps(newest)) and not chosen.epoch.finished:
        raise StateError(
            "two iterators of this loader are in use, and a state holds the position of only one."
            " Make the one that is not for training from copy.copy(loader)"
        )


def _steps(started: StartedEpoch) -> int:
    return started.epoch.tally().steps
