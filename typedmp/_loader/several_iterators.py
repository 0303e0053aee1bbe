"""Tells the loop's iterator from another that a program has made to look at a few batches."""

from typedmp._data import FIRST_ITEMS
from typedmp._errors import StateError
from typedmp._loader.start import StartedEpoch


class EarlierIterators:
    """The epochs that were still open when a loader's `newest` began."""

    def __init__(self) -> None:
        self._epochs: list[StartedEpoch] = []
        self._trained_on: StartedEpoch | None = None

    def add(self, last: StartedEpoch | None) -> None:
        self._epochs = [each for each in (*self._epochs, last) if each and each.epoch.workers]

    def clear(self) -> None:
        self._epochs = []

    def resumed(self) -> StartedEpoch | None:
        """The last that began from a state, and is still open."""
        found = (each for each in reversed(self._epochs) if each.start.loaded)
        return next((each for each in found if each.epoch.workers), None)

    def note_training_step(self, newest: StartedEpoch | None) -> StartedEpoch | None:
        """Returns the step's epoch, if this is its first. A framework keeps its own iterator."""
        kept = (e for e in (newest, *self._epochs) if e and (e.epoch.workers or e.epoch.finished))
        before, self._trained_on = self._trained_on, max(kept, key=_last_asked, default=newest)
        return None if self._trained_on is before else self._trained_on

    def the_loops(self, newest: StartedEpoch | None, *, must_be_clear: bool) -> StartedEpoch | None:
        if newest is None or not self._epochs:
            return newest
        if self._trained_on is not None and self._trained_on.epoch.workers is not None:
            return self._trained_on
        chosen = self._in_use(newest)
        if must_be_clear and not self._is_clear(chosen, newest):
            raise StateError(
                "two iterators of this loader are in use, and a state holds the position of only"
                " one. Make the one that is not for training from copy.copy(loader)"
            )
        return chosen

    def _in_use(self, newest: StartedEpoch) -> StartedEpoch:
        """The one used last, unless it was dropped after fewer batches than an open one."""
        last = max((newest, *self._epochs), key=_last_asked)
        if last.epoch.workers is not None or last.epoch.finished:
            return last
        return max((last, *(each for each in self._epochs if each.epoch.workers)), key=_steps)

    def _is_clear(self, chosen: StartedEpoch, newest: StartedEpoch) -> bool:
        """A kept preview looks like a loop around an evaluation pass, or around an early look."""
        is_tied = any(e.epoch.workers and _steps(e) == _steps(chosen) > 0 for e in self._epochs)
        may_be_a_look = is_tied and was_only_looked_at(chosen)
        return chosen.epoch.finished or not (may_be_a_look or _steps(chosen) < _steps(newest))


def was_only_looked_at(started: StartedEpoch) -> bool:
    """Whether it was dropped after a few batches."""
    epoch = started.epoch
    return epoch.workers is None and not epoch.finished and epoch.delivered <= FIRST_ITEMS


def _steps(started: StartedEpoch) -> int:
    return started.epoch.tally().steps


def _last_asked(started: StartedEpoch) -> float:
    return started.epoch.last_asked
