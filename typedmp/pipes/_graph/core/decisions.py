"""Checks that a resume, which reads the items of a buffer again, keeps the same ones as before.

A step that decides how many items come of each input sums its decisions up in a digest. Its own
state has the digest at the place where a resume starts, and the shard's has the latest, which the
resume must arrive at.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

from typedmp._data import FIRST_ITEMS, digest
from typedmp._engine import Decided
from typedmp._loader import cannot_resume
from typedmp._random import mix
from typedmp.pipes._graph.core.node import Has, Node

if TYPE_CHECKING:
    from typedmp.pipes._graph.core.cursor import StepCursor

_MODULUS = (1 << 31) - 1
_FACTOR = 48271


class Decisions:
    """One cursor's decisions."""

    def __init__(
        self, at: StepCursor, site: int, so_far: tuple[int, int], due: tuple[int, int]
    ) -> None:
        self.so_far: tuple[int, int] = so_far
        """Their number and their digest. One value, since another thread may read it."""
        self.site: int = site
        self._due, self._label, self._is_in_step = due, at.node.label, _is_in_step(at)

    def add(self, outputs: int) -> None:
        """The next input has given this many items."""
        count, before = self.so_far
        self.so_far = count + 1, (before * _FACTOR + outputs) % _MODULUS
        if count + 1 == self._due[0] and self.so_far != self._due:
            raise self._refusal()

    def check_arrival(self) -> None:
        if self.so_far[0] < self._due[0] and self._is_in_step:
            raise self._refusal()

    def _refusal(self) -> Exception:
        cause = "read again, it gives other items than in the saved run"
        return cannot_resume(self._label or "a step of the pipe", cause)


class Ledger:
    """The latest decisions of each of a shard's steps."""

    def __init__(self, steps: Iterable[Node] = (), saved: Iterable[Decided] = ()) -> None:
        self._steps = {each: n for n, each in enumerate(steps) if Has.CALLBACK in each.has}
        self._latest: dict[Node, Decisions] = {}
        self._due = {each[0]: each[1:] for each in saved}

    def open(self, at: StepCursor, count: int, so_far: int = 0) -> Decisions | None:
        """None for a step that no code of the user's feeds."""
        if at.node not in self._steps:
            return None
        site = mix(at.site, at.part.index, self._steps[at.node]) >> 32
        due = self._due.get(site, (0, 0))
        self._latest[at.node] = decisions = Decisions(at, site, (count, so_far), due)
        return decisions

    def check_arrival(self) -> None:
        """Call before a resume's first item. A step that has kept more has not read as far."""
        for each in list(self._latest.values()):
            each.check_arrival()

    def save(self) -> list[Decided]:
        return [(each.site, *each.so_far) for each in list(self._latest.values())]


def with_checked_start(at: StepCursor, items: Iterator[Any]) -> Iterator[Any]:
    """For a step that resumes by replay: what it gives first stands for all its decisions."""
    if (decisions := at.scope.context.ledger.open(at, 0)) is None:
        return items

    def noted(item: Any) -> Any:
        decisions.add(digest(item) or 0)
        return item

    return chain(map(noted, islice(items, FIRST_ITEMS)), items)


def _is_in_step(at: StepCursor) -> bool:
    """Whether a resume is sure to have read it as far as before, when it gives its first item."""
    while (reader := at.reader) is not None:
        node, at = reader.node, reader
        if node.reads_ahead or node.runs_user_iterable or len(node.inputs) > 1:
            return False
    return True
