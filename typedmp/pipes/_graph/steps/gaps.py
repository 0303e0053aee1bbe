"""Taking a removed source's items out of a pipe, without moving the places of later steps.

A resume cannot read those items again, so the mixture gives a `GAP` for each. Most steps pass a gap
on as they would a skipped item. Before any other stands a `Gate`, which notes what each item came
to there. A resume then puts something of the same measure in place of a gap that the step had read
before, and leaves out the others.
"""

from collections.abc import Sized
from functools import cached_property, partial
from typing import Any

import numpy as np

from typedmp._errors import StateError
from typedmp.pipes._graph.core import GAP, Items, Node, Page, Skipped, State, StepCursor
from typedmp.pipes._graph.steps.elementwise import Same
from typedmp.pipes._graph.steps.packing import Pack

_NO_TOKEN = -(2**63)
_NO_ITEM = object()


class Gate(Same):
    """Stands before a step for which nothing can take the place of an item."""

    is_free = True
    has_exit = False
    """Whether gaps go through the step, so that an `Exit` has to follow it."""
    passes_all_gaps = False
    depends_on_values = True
    """Whether the step might do otherwise with a row or a batch that has lost a part."""

    def __init__(self, source: Node, step: Node) -> None:
        super().__init__("", source)
        self._step = step

    def note(self, item: Any) -> int | None:
        """0 if the step never sees the item. None if the `Exit` will say."""
        return int(self._step.carries_skipped or item.__class__ is not Skipped)

    def stand_in(self, note: int) -> Any:
        raise self._refusal()

    def leaving(self, item: Any, page: Page, at: StepCursor) -> Any:
        """What becomes of one of the step's outputs, or `_NO_ITEM` to leave it out."""
        raise NotImplementedError

    def run(self, at: StepCursor, saved: State) -> Items:
        journal, page = at.scope.context.journal, at.open_page()
        if journal is None or page is None:
            yield from super().run(at, saved)
            return
        position, [start] = (saved["position"], saved["states"]) if saved else (0, [None])
        source, noted = at.open(self.source, start), iter(page.since(position))
        at.snapshot = lambda: {"page": page.name, "position": position, "states": [source.state()]}
        for item in source.items:
            position += 1
            page.repeated = note = next(noted, None)
            if note is None:
                if (note := 0 if item is GAP else self.note(item)) is not None:
                    page.add(note)
            elif journal.cut_by and self.depends_on_values and journal.cut_by & self._earlier_steps:
                raise self._refusal()
            if item is not GAP:
                yield item
            elif note or self.passes_all_gaps:
                yield self.stand_in(note or 0)
            if page.end < position:
                page.add(0)

    @cached_property
    def _earlier_steps(self) -> set[str]:
        return {node.step_id for node in self.source.walk()}

    def _cut(self, rest: Any, at: StepCursor) -> Any:
        if rest is not GAP and at.scope.context.journal is not None:
            at.scope.context.journal.cut_by.add(self.step_id)
        return rest

    def _refusal(self) -> StateError:
        return StateError(
            "a source of the mixture has been removed, but the resume needs its latest items to "
            f"find its place in {self._step.label or 'a later step'}. Keep the source with a "
            "weight of 0, and remove it from a later state, when no step holds its items any more."
        )


class FilterGate(Gate):
    """Notes whether a filter kept each item."""

    has_exit = True
    passes_all_gaps = True  # The filter's random draws go by the position.

    def note(self, item: Any) -> None:
        return None

    def stand_in(self, note: int) -> Any:
        return GAP

    def leaving(self, item: Any, page: Page, at: StepCursor) -> Any:
        if item is GAP:
            return GAP if page.repeated else _NO_ITEM
        if page.repeated is None:
            page.add(1)
        return item


class BatchGate(Gate):
    """A batch that a later step held comes without the removed source's items."""

    has_exit = True
    depends_on_values = False

    def stand_in(self, note: int) -> Any:
        return _NO_ITEM

    def leaving(self, item: Any, page: Page, at: StepCursor) -> Any:
        if _has_gaps(at) and len(kept := [x for x in item if x is not _NO_ITEM]) < len(item):
            return self._cut(kept or GAP, at)
        return item


class PackGate(Gate):
    """Notes each document's length. A row that was held has padding for the removed tokens."""

    has_exit = True

    def note(self, item: Any) -> int:
        if item.__class__ is Skipped:
            return 0
        # `pack` itself refuses what has no length.
        return 1 + (
            len(item) if isinstance(item, Sized) and getattr(item, "ndim", None) != 0 else 0
        )

    def stand_in(self, note: int) -> Any:
        return np.full(note - 1, _NO_TOKEN, np.int64)

    def leaving(self, item: Any, page: Page, at: StepCursor) -> Any:
        if _has_gaps(at) and _NO_TOKEN in item.tokens.numpy():
            assert isinstance(self._step, Pack)
            return self._cut(self._step.without(item, _NO_TOKEN) or GAP, at)
        return item


def _has_gaps(at: StepCursor) -> bool:
    journal = at.scope.context.journal
    return journal is not None and journal.has_gaps


class Exit(Same):
    """Follows the step behind a gate, and takes out what stood in for gaps."""

    is_free = True

    def __init__(self, source: Node, gate: Gate) -> None:
        super().__init__("", source)
        self._gate = gate

    def run(self, at: StepCursor, saved: State) -> Items:
        source, journal = at.open(self.source, saved), at.scope.context.journal
        at.snapshot = source.state
        for item in source.items:
            # There is no page where the step ran in the training process.
            page = journal.latest.get(self._gate.step_id) if journal else None
            if page is None or (item := self._gate.leaving(item, page, at)) is not _NO_ITEM:
                yield item


class LastStep(Same):
    """Ends a pipe that has a journal. No step is left whose place a gap has to keep.

    If a source joins a mixture that had ended, the later steps have begun to empty their buffers.
    They finish that, and then run again on what is new.
    """

    def __init__(self, source: Node) -> None:
        super().__init__("", source)

    def run(self, at: StepCursor, saved: State) -> Items:
        journal = at.scope.context.journal
        assert journal is not None
        journal.round, start = saved or (0, None)
        while True:
            source = at.open(self.source, start)
            at.snapshot = partial(_in_round, journal.round, source)
            for item in source.items:
                if item is not GAP:
                    yield item
            if not journal.has_next_round():
                return
            at.release(source)
            journal.round, start = journal.round + 1, None


def _in_round(number: int, source: StepCursor) -> State:
    return [number, source.state()]
