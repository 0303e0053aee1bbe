"""Finds out that shards which repeat a step of a pipe get different results from it.

Each reply says what its shard has got since the last one, and is compared before it is delivered.
Other ranks are compared now and then, and at the end, without waiting for them.
"""

import pickle
import time
from array import array
from collections import OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass, replace

from typedmp._engine import Postbox, Results

_MOST_KEPT = 1 << 21
"""How many numbers are kept of one run of a step. A shard is never that far behind the others."""
_MOST_RUNS = 1 << 15
_POSTED_OF_A_RUN, _POSTED_IN_ALL = 1024, 8192
_SECONDS_BETWEEN_POSTS = 5.0


@dataclass(slots=True)
class _Known:
    """All that the shards of this rank have reported of one run of a step."""

    results: Results
    differing: int = 0
    """A bit for each field in which two readings have differed."""


class ShardsAgree:
    """Compares the reports of one epoch."""

    def __init__(self, postbox: Postbox | None) -> None:
        self.refusal: str | None = None
        self._known = OrderedDict[int, _Known]()
        self._postbox = postbox
        self._kept = self._steps = 0
        self._due = 0.0

    def add(self, reported: Iterable[Results]) -> None:
        for new in reported:
            if (known := self._known.get(new.key)) is None:
                known = self._known[new.key] = _Known(replace(new, numbers=array("I"), contents=()))
            self._known.move_to_end(new.key)
            self._compare(known, new)
            self._kept -= len(known.results.numbers)
            _extend(known.results, new)
            self._kept += len(known.results.numbers)
        while len(self._known) > _MOST_RUNS or self._kept > 4 * _MOST_KEPT:
            self._kept -= len(self._known.popitem(last=False)[1].results.numbers)

    def ask_other_ranks(self, *, is_last: bool) -> None:
        """Call at each step. A digest covers all earlier decisions, so the latest few will do."""
        self._steps += 1
        is_due = is_last or self._steps.bit_count() == 1 or time.monotonic() > self._due
        if self._postbox is None or not (is_due and self._known):
            return
        self._due = time.monotonic() + _SECONDS_BETWEEN_POSTS
        for message in self._postbox.swap(pickle.dumps(self._latest())):
            for theirs in pickle.loads(message):
                if (known := self._known.get(theirs.key)) is not None:
                    self._compare(known, theirs)

    def _latest(self) -> list[Results]:
        latest, room = list[Results](), _POSTED_IN_ALL
        runs = (known.results for known in reversed(self._known.values()))
        for run in sorted(runs, key=lambda each: each.are_outputs):
            numbers = run.numbers[-_POSTED_OF_A_RUN:]
            latest.append(replace(run, start=run.end - len(numbers), numbers=numbers))
            if (room := room - len(numbers) - Results.FIELDS) <= 0:
                break
        return latest

    def _compare(self, known: _Known, new: Results) -> None:
        old = known.results
        start = max(old.start, new.start)
        end = max(min(old.end, new.end), start)
        ours, theirs = (each.numbers[start - each.start : end - each.start] for each in (old, new))
        if ours != theirs:
            for position, (one, other) in enumerate(zip(ours, theirs, strict=True), start):
                known.differing |= (one != other) << position % Results.FIELDS
        if new.varied is not None:
            old.varied = (old.varied or 0) | new.varied
        # One field that varies and agrees, such as a label, shows that the rest is augmentation,
        # unless it only numbers the outputs, and another has the same values in another order.
        fields = enumerate(zip(old.contents, new.contents, strict=False))
        is_shuffled = any(known.differing >> n & 1 for n, (a, b) in fields if a and a == b)
        old.contents = old.contents or new.contents
        has_no_order = old.varied is not None and not old.varied & ~known.differing
        if is_shuffled or (known.differing and has_no_order):
            self.refusal = self.refusal or (
                f"every worker and rank runs {new.step} on the same items and keeps a part of the"
                " results, but their results differ, so some would be lost and others repeated. If"
                " a file has changed, read a copy. If this or an earlier step draws random numbers"
                " or remembers items, draw from typedmp.rng(), or put sharding_filter() before it,"
                " on at least as many items as there are shards."
            )


def _extend(old: Results, new: Results) -> None:
    if new.start > old.end or not old.numbers:
        old.start, old.numbers = new.start, new.numbers[:]
    elif new.end > old.end:
        old.numbers += new.numbers[old.end - new.start :]
    if len(old.numbers) > _MOST_KEPT:
        old.start, old.numbers = old.start + _MOST_KEPT // 2, old.numbers[_MOST_KEPT // 2 :]
