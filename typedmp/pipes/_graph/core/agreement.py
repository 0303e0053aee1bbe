"""What shards report of a step that all of them repeat, for the training process to compare.

Each keeps a part of the step's results. If those differ, some items come twice and others never.
"""

from __future__ import annotations

from array import array
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from typedmp._data import FIRST_ITEMS, digest
from typedmp._engine import Results
from typedmp._random import mix
from typedmp.pipes._graph.core.node import Items

if TYPE_CHECKING:
    from typedmp.pipes._graph.core.cursor import StepCursor

_LONGEST_RUN = 4096
_SHORT_LIST = 4
_MANY_VALUES = 16
"""Random fields with fewer, such as a flag, may hold the same values in two shards by chance."""
_FIELDS = Results.FIELDS


def must_agree(at: StepCursor) -> bool:
    """Whether a loader's other shards, on any rank, run this cursor's step on the same items."""
    return at.scope.repeated and at.scope.context.resumable


def _key_of(at: StepCursor, *more: int) -> int:
    """The same in all shards. The way to the cursor counts, since a frozen scope forgets it."""
    sites = (cursor.site for cursor in (at, *at.readers()))
    return mix(at.scope.seed, at.part.index, at.part.count, *sites, *more)


class ReportedDecisions:
    """The digest of a step's decisions so far, after each of them."""

    def __init__(self, at: StepCursor, label: str, site: int) -> None:
        self._reporter, self._key, self._label = at.scope.context.reporter, _key_of(at, site), label
        self._numbers = array("I")
        self._next = self._reports = -1

    def add(self, position: int, so_far: int) -> None:
        reporter = self._reporter
        goes_on = position == self._next and self._reports == reporter.reports
        if not (goes_on and position % _LONGEST_RUN):
            self._numbers, self._reports = array("I"), reporter.reports
            reporter.compare(Results(self._key, self._label, position, self._numbers))
        self._numbers.append(so_far)
        self._next = position + 1


class ReportedOutputs:
    """A digest of each field of what the user's code gives, whose order only that can show."""

    def __init__(self, at: StepCursor) -> None:
        self._reporter, self._key = at.scope.context.reporter, _key_of(at)
        self._label = at.node.label

    def each(
        self, outputs: Iterator[Any], given: int, inputs: Callable[[], int], every: int = 1
    ) -> Items:
        """`outputs`, after the first `given`. They count against those of the same `inputs`."""
        reporter, first = self._reporter, None
        results, reports, made_of = None, -1, 0
        seen, varied, constant = 0, 0, list(range(_FIELDS))
        contents = _Contents()
        for position, output in enumerate(outputs, given):
            if position % every == 0:
                row, seen = _row(output), seen + 1
                first = first or row
                contents.add(row)
                for field in constant if row != first else ():
                    if row[field] != first[field]:
                        varied |= 1 << field
                        constant = [each for each in constant if each != field]
                if position:  # One output alone has no order, and another order shows in the rest.
                    goes_on = (reports, made_of) == (reporter.reports, inputs())
                    if results is None or not goes_on or len(results.numbers) >= _LONGEST_RUN:
                        reports, made_of = reporter.reports, inputs()
                        results = self._begin(made_of, position // every)
                    results.numbers.extend(row)
                    results.varied = varied if seen >= FIRST_ITEMS else None
            yield output
        if results is None or given:
            return
        if seen >= _MANY_VALUES and every == 1:
            self._begin(made_of, 0).contents = contents.digests()
        elif results.varied is None:
            self._begin(made_of, 0).varied = varied

    def _begin(self, inputs: int, index: int) -> Results:
        key = mix(self._key, inputs)
        results = Results(key, self._label, index * _FIELDS, array("I"), None, are_outputs=True)
        self._reporter.compare(results)
        return results


class _Contents:
    """The values of each field, whatever their order. They tell a shuffle from augmentation."""

    def __init__(self) -> None:
        self._rows = array("I")
        self._sums, self._most_values = [0] * _FIELDS, [0] * _FIELDS

    def add(self, row: list[int]) -> None:
        self._rows.extend(row)
        if len(self._rows) == _LONGEST_RUN:
            self._sum_up()

    def digests(self) -> list[int]:
        self._sum_up()
        fields = zip(self._sums, self._most_values, strict=True)
        return [total if values >= _MANY_VALUES else 0 for total, values in fields]

    def _sum_up(self) -> None:
        rows, self._rows = self._rows, array("I")
        for field in range(_FIELDS):
            if any(values := rows[field::_FIELDS]):
                # The hash of a pair is quick, is alike in all processes, and keeps sums apart.
                self._sums[field] += sum(map(hash, zip(values, values, strict=True)))
                self._most_values[field] = max(self._most_values[field], len(set(values)))


def _fields(item: Any, depth: int = 2) -> Iterable[Any]:
    """In the same order in every process, which a dictionary that is made from a set lacks."""
    kind: type = item.__class__
    parts: Iterable[Any]
    if issubclass(kind, dict):
        parts = map(item.__getitem__, sorted(item, key=str))
    elif issubclass(kind, tuple) or (kind is list and len(item) <= _SHORT_LIST):
        parts = item
    elif names := getattr(item.__class__, "__dataclass_fields__", None):
        parts = (getattr(item, name, None) for name in names)
    else:
        return (item,)
    return [field for part in parts for field in _fields(part, depth - 1)] if depth else parts


def _row(item: Any) -> list[int]:
    row = [0] * _FIELDS
    for number, field in enumerate(_fields(item)):
        row[number % _FIELDS] ^= field & 0xFFFFFFFF if type(field) is int else digest(field) or 0
    return row
