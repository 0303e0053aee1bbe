"""What a shard tells the loader: the items that it skipped, warnings, times and shared results."""

import re
import sys
import warnings
from collections import Counter, deque
from collections.abc import Hashable, Iterable, Iterator
from itertools import chain, islice
from time import perf_counter
from typing import Any

from typedmp._engine import CursorReport, Results
from typedmp._errors import LoaderWarning, add_note
from typedmp.pipes._graph.core.node import Node

_NOTHING = CursorReport((), (), {})
_END = object()
_SECONDS_BETWEEN_TIMINGS = 50e-6
"""Timing an item takes about a hundredth of this, so a fast step has only some items timed."""
_MOST_UNTIMED = 512
_SECONDS_BETWEEN_REPORTS = 0.005
_MOST_RESULTS = 4096
"""Of more stretches in one batch, the oldest are left out. Later digests cover them."""


class Reporter:
    """Outside our loader nothing is skipped or timed, and a warning is given at once."""

    reports = 0
    """How often the results have been taken, after which nothing may be added to those."""

    def compare(self, results: Results) -> None:
        """Have them compared with other shards'. They may grow until the next report."""

    def skip(self, name: str, error: Exception) -> None:
        raise error

    def warn(self, text: str) -> None:
        warnings.warn(text, LoaderWarning, stacklevel=2)

    def name_of(self, node: Node) -> str | None:
        """The name under which a node is timed, if it is."""
        return None

    def timed(self, items: Iterator[Any], step: str, reader: str | None) -> Iterator[Any]:
        """`items`, with their time added to `step` and taken off the step that reads them."""
        return items


class ShardReporter(Reporter):
    """Keeps everything until the loader asks. Any of the shard's threads may add to it."""

    def __init__(self, root: Node, skip_limit: int = sys.maxsize) -> None:
        self._skip_limit = skip_limit
        self._skipped = deque[tuple[str, Exception]]()
        self._warnings = deque[str]()
        self._results = deque[Results](maxlen=_MOST_RESULTS)
        self._warned: set[str] = set()
        self._names = _step_names(root)
        self._seconds = dict.fromkeys(self._names.values(), 0.0)
        self._reported = dict(self._seconds)
        self._changed: set[str] = set()
        self._times_due = 0.0

    def skip(self, name: str, error: Exception) -> None:
        # The loader counts only between batches, and no batch comes if every item fails.
        if len(self._skipped) >= self._skip_limit:
            add_note(error, f"It came from {name}, and skip_errors={self._skip_limit} is used up.")
            raise error
        self._skipped.append((name, error))

    def compare(self, results: Results) -> None:
        self._results.append(results)

    def warn(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            self._warnings.append(text)

    def name_of(self, node: Node) -> str | None:
        return self._names.get(node)

    def timed(self, items: Iterator[Any], step: str, reader: str | None) -> Iterator[Any]:
        def stretches() -> Iterator[Iterable[Any]]:
            """One timed item, and then as many untimed ones as keep the timing cheap."""
            stands_for, count, total = 1, 0, 0.0
            while True:
                began = perf_counter()
                item = next(items, _END)
                seconds = (perf_counter() - began) * stands_for
                self._add(step, reader, seconds)
                if item is _END:
                    return
                yield (item,)
                count, total = count + stands_for, total + seconds
                stands_for = 1
                if (room := _SECONDS_BETWEEN_TIMINGS * count / (total or 1e-9)) >= 1:
                    # The count's remainder varies the gap, which could else match a batch size.
                    gap = min(min(int(room), _MOST_UNTIMED) + count % 3, count)
                    yield islice(items, gap)
                    stands_for += gap

        return chain.from_iterable(stretches())

    def add(self, report: CursorReport, reader: str | None) -> None:
        """Take over what the dispatcher reports, for which the step `reader` has waited."""
        for name, error in report.skipped:
            self.skip(name, error)
        self._results += report.results
        for text in report.warnings:
            self.warn(text)
        for step, seconds in report.step_seconds.items():
            if step in self._seconds:
                self._add(step, reader, seconds)

    def take(self, *, is_last: bool) -> CursorReport:
        """What is new. Times are held back for a few milliseconds, unless no report follows."""
        now = perf_counter()
        if not (is_last or now >= self._times_due or self._skipped or self._warnings):
            return _NOTHING._replace(results=self._take_results()) if self._results else _NOTHING
        self._times_due = now + _SECONDS_BETWEEN_REPORTS
        # A total is an estimate and may fall for a moment, so only what is new ground counts.
        changed = [self._changed.pop() for _ in range(len(self._changed))]
        totals = {step: max(self._seconds[step], self._reported[step]) for step in changed}
        seconds = {step: total - self._reported[step] for step, total in totals.items()}
        self._reported.update(totals)
        skipped = [self._skipped.popleft() for _ in range(len(self._skipped))]
        texts = [self._warnings.popleft() for _ in range(len(self._warnings))]
        return CursorReport(skipped, texts, seconds, self._take_results())

    def _take_results(self) -> list[Results]:
        results = [self._results.popleft() for _ in range(len(self._results))]
        self.reports += 1
        return results

    def _add(self, step: str, reader: str | None, seconds: float) -> None:
        self._seconds[step] += seconds
        self._changed.add(step)
        if reader is not None:
            self._seconds[reader] -= seconds


def _step_names(root: Node) -> dict[Node, str]:
    """Each step's label, from the sources on. Equal ones are numbered, and a fork has one name."""
    names: dict[Node, str] = {}
    known: dict[Hashable, str] = {}
    uses = Counter[str]()
    for node in sorted(root.walk(), key=lambda each: -each.height)[::-1]:
        if node.label:
            text, is_branch = re.subn(r"\[\d+\]$", "", node.label.replace("\n", ""))
            key = (text, node.height) if is_branch else node
            if key not in known:
                uses[text] += 1
                known[key] = text if uses[text] == 1 else f"{text} #{uses[text]}"
            names[node] = known[key]
    return names
