"""Places in an input that a step can go back to, although it has read on."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING, Self, TypeAlias

from typedmp._errors import StateError
from typedmp._loader import cannot_resume
from typedmp.pipes._graph.core.node import Items, State

if TYPE_CHECKING:
    from typedmp.pipes._graph.core.cursor import StepCursor

MARK_EVERY = 16
"""A resume reads at most this many items again to get from a mark to a place."""

Mark: TypeAlias = tuple[int, State]
"""A number of items, and the input's state after that many."""


class Place:
    """A number of items of an input, and a mark at or before it from which to count."""

    def __init__(self, saved: State) -> None:
        self.mark: Mark = (saved[0], saved[1]) if saved else (0, None)
        self.position: int = saved[2] if saved else 0

    def save(self, back: int = 0) -> State:
        """The place after the latest item or, with `back=1`, before it."""
        return [*self.mark, self.position - back]


class TrackedInput(Place):
    """Reads an input, and is always the place after the latest item."""

    def __init__(self, source: StepCursor, saved: State) -> None:
        """`source` must have been opened at `TrackedInput.start(saved)`."""
        super().__init__(saved)
        self.source = source
        self.next_mark = self.mark[0] + MARK_EVERY
        """The position at which the next mark is taken."""
        self.read_before = self.position
        """How many items had been read when the state was saved. A step may raise it."""
        self.items = self._read()

    @staticmethod
    def start(saved: State) -> State:
        return Place(saved).mark[1]

    @classmethod
    def open(cls, at: StepCursor, saved: State, *, seeded: bool = False) -> Self:
        """Track the first input of `at`."""
        opener = at.open_seeded if seeded else at.open
        return cls(opener(at.node.source, cls.start(saved)), saved)

    def _read(self) -> Items:
        source = self.source
        source.rereading = True
        skip(source.items, self.position - self.mark[0])
        source.rereading = self.position < self.read_before
        for item in source.items:
            self.position += 1
            if self.position == self.read_before:
                source.rereading = False
            yield item
            if self.position >= self.next_mark:
                self.mark = (self.position, source.state())
                self.next_mark = self.position + MARK_EVERY
        if source.scope.context.skips_errors:  # Errors after the last item have been reported too.
            self.mark = (self.position, source.state())


def skip(items: Iterator[object], count: int) -> None:
    """Pass over items that were delivered before a resume."""
    if count and not any(True for _ in islice(items, count - 1, count)):
        raise data_has_changed()


def data_has_changed() -> StateError:
    cause = "its data has changed since the state was saved, or depends on random draws"
    return cannot_resume("The pipe", f"it ended before the saved place, so {cause}")
