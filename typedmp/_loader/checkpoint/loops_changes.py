"""Tells what the training loop changes in a stream's objects from what reading changes.

A stream may hold the run's config or its count of steps. A resume must not overwrite those.
"""

from collections.abc import Sequence
from typing import Any

from typedmp._engine import BeforeSample, Fetcher, FetcherWrapper, Notice, Reply
from typedmp._ipc import attributes_of
from typedmp._loader.checkpoint.holdings import holders_in
from typedmp._loader.checkpoint.marks import type_of


class ReportsLoopsChanges(FetcherWrapper):
    """Without workers, looks at batches 1, 2, 4, 8 and so on, and at the step after each."""

    def __init__(self, inner: Fetcher, streams: Sequence[object]) -> None:
        super().__init__(inner)
        self._holders, self._batches = list(holders_in(streams)), 0
        self._after_reading: dict[str, object] = {}
        self._changed_by_reading: set[str] = set()

    def fetch(self, work: Any, before_sample: BeforeSample | None, /) -> Reply:  # Any: the inner's
        self._batches += 1
        is_watched = self._batches.bit_count() == 1
        if not (is_watched or self._after_reading):
            return self.inner.fetch(work, before_sample)
        before = self._marks()
        by_the_loop = _changed(self._after_reading, before)
        reply = self.inner.fetch(work, before_sample)
        after = self._marks()
        self._changed_by_reading |= _changed(before, after)
        self._after_reading = after if is_watched else {}
        names = sorted(by_the_loop - self._changed_by_reading)
        reply.add_notices([Notice("changed by the loop", name) for name in names])
        return reply

    def _marks(self) -> dict[str, object]:
        held = ((path + k, v) for path, each in self._holders for k, v in attributes_of(each))
        return {name: _quick_mark(value) for name, value in held}


def _quick_mark(value: Any) -> object:  # Any: any object at all
    """None for what both may use, such as a generator, and for what would take long."""
    if type_of(value) in (list, dict):
        return len(value)
    return hash(value) if type_of(value) in (int, float, bool, str) else None


def _changed(before: dict[str, object], after: dict[str, object]) -> set[str]:
    return {name for name in before.keys() & after.keys() if before[name] != after[name]}
