"""Notes in the ledger what a step goes by in its inputs, so that a resume must find the same."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from typedmp.pipes._graph.core.errors import Skipped
from typedmp.pipes._graph.core.node import Has, Items, Node, OptionalWrapper, State, Wrapper

if TYPE_CHECKING:
    from typedmp.pipes._graph.core.cursor import StepCursor


def with_noted_items(
    at: StepCursor, node: Node, saved: State, measure: Callable[[Any], int] | None
) -> Node:
    """An input of `at`, made to note in the ledger what would move the items that follow."""
    if isinstance(at.node, Wrapper):
        return node
    # Whether or not this run skips errors, since the one that resumes it may.
    drops_skipped = not at.node.carries_skipped and bool(node.has & Has.USER_CODE)
    is_shifted = drops_skipped and any(each.node.rereads for each in (at, *at.readers()))
    is_wanted = at.scope.context.resumable and (measure is not None or is_shifted)
    return _Noting(node, measure) if is_wanted or _Noting.saved_by(node, saved) else node


class _Noting(OptionalWrapper):
    """Notes each item's measure, and skips again what had failed before a resume."""

    kind = "noted"

    def __init__(self, source: Node, measure: Callable[[Any], int] | None) -> None:
        super().__init__(source)
        self._measure = measure

    def run(self, at: StepCursor, saved: State) -> Items:
        start, *so_far = self.saved_by(self.source, saved) or [saved]
        source, measure = at.open(self.source, start), self._measure
        step = next(node for node in self.walk(_is_wrapper) if not _is_wrapper(node))
        if (decisions := at.scope.context.ledger.open(at, so_far, items_of=step)) is None:
            at.snapshot = source.state
            yield from source.items
            return
        at.snapshot = lambda: self.named(source.state(), *decisions.so_far)
        for read in source.items:
            item = read
            if decisions.failures or item.__class__ is Skipped:
                item = decisions.failing_as_before(at, decisions.so_far[0], item, item)
            decisions.add(-1 if item.__class__ is Skipped else measure(item) if measure else 0)
            yield item


def _is_wrapper(node: Node) -> bool:
    return isinstance(node, Wrapper)
