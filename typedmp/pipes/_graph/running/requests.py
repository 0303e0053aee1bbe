"""A shard's side of a dispatch: asking the training process for the items that it reads once."""

import threading
from collections import deque
from typing import Any, NamedTuple, cast

from typedmp._engine import CursorReport, DispatcherLink
from typedmp.pipes._graph.core import Items, Mark, Node, Place, ShardReporter, State, StepCursor
from typedmp.pipes._graph.steps.markers import Dispatch


def dispatchable_nodes(root: Node) -> list[Node]:
    """The nodes that a shard may ask for, in the same order in every process."""
    return [node for node in root.walk() if isinstance(node, Dispatch) or not node.replicable]


class NodeRun(NamedTuple):
    """Which run of which node is asked for."""

    node: int
    path: int
    block: int
    """How many items in a row go to one shard."""
    lap: int
    seed: int
    shuffle: bool
    paired: bool


class Dealt(NamedTuple):
    """The dispatcher's answer: a shard's next items, or none at the end."""

    items: list[Any]
    mark: Mark
    positions: list[int]
    report: CursorReport


class ShardRequests:
    """One shard's requests, for all of its cursors and their threads."""

    def __init__(self, root: Node, link: DispatcherLink, reporter: ShardReporter) -> None:
        self._numbers = {node: number for number, node in enumerate(dispatchable_nodes(root))}
        self._link = link
        self._reporter = reporter
        self._lock = threading.Lock()
        self._expected: deque[list[Dealt | Exception]] = deque()

    def receive(self, at: StepCursor, saved: State) -> Items | None:
        if at.node not in self._numbers:
            return None
        if isinstance(at.node, Dispatch):
            return self._items(at, Place(saved))
        if saved is None or saved.__class__ is dict:
            return self._items(at, _UnreplicablePlace(saved and saved["dealt"]))
        return None  # The state comes from a run in which each shard read this node itself.

    def _items(self, at: StepCursor, place: Place) -> Items:
        scope, number, block = at.scope, self._numbers[at.node], at.shard.block
        run = NodeRun(
            number, scope.path, block, scope.lap, scope.seed, scope.shuffle, at.is_paired()
        )
        at.snapshot = place.save
        slot = self._ask(run, Place.save(place))
        while True:
            answer = self._wait(slot)
            self._reporter.add(answer.report, at.timed_as)
            if not answer.items:
                return
            slot = self._ask(run, None)
            for item, after in zip(answer.items, answer.positions, strict=True):
                place.mark, place.position = answer.mark, after
                yield item

    def _ask(self, run: NodeRun, start: State) -> list[Dealt | Exception]:
        """Returns the list into which the answer will be put."""
        slot: list[Dealt | Exception] = []
        with self._lock:
            self._expected.append(slot)
            self._link.request((run, start))
        return slot

    def _wait(self, slot: list[Dealt | Exception]) -> Dealt:
        with self._lock:
            while not slot:
                due = self._expected.popleft()
                try:
                    due.append(cast(Dealt, self._link.answer()))  # `PipeDispatcher.serve` made it
                except Exception as error:
                    due.append(error)
        if isinstance(answer := slot.pop(), Exception):
            raise answer
        return answer


class _UnreplicablePlace(Place):
    """Saved as a dict, to tell it from the state that the node has when a shard runs it."""

    def save(self, back: int = 0) -> State:
        return {"dealt": super().save(back)}
