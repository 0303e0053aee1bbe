"""A shard's side of the dispatcher: asking the training process for items and answers."""

import threading
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

from typedmp._engine import CursorReport, Decided, DispatcherLink
from typedmp._random import mix
from typedmp.pipes._graph.core import (
    Items,
    Mark,
    Node,
    Place,
    Shard,
    ShardReporter,
    State,
    StepCursor,
)
from typedmp.pipes._graph.steps.markers import Dispatch


class NodeRun(NamedTuple):
    """Which run of which node is asked for. A node goes by its place in `walk()`."""

    node: int
    path: int
    block: int
    """How many items in a row go to one shard."""
    lap: int
    seed: int
    shuffle: bool
    paired: bool
    turn: int
    """How many places further round is the part that each shard asks for."""
    lots_key: int | None
    lasting_number: int | None
    reading: int = 0
    """Tells apart a shard's cursors on one run, as of branches that resume at different places."""

    @property
    def name(self) -> int:
        """Tells this run from the others in a saved state."""
        return mix(self.lasting_number or self.node, self.path, self.block, self.lap) >> 32


class Question(NamedTuple):
    """What `Node.answer` is to be asked."""

    node: int
    question: tuple[object, ...]


class Dealt(NamedTuple):
    """The dispatcher's answer: a shard's next items, or none at the end."""

    entries: list[tuple[Any, Mark, int]]
    """Each item, a mark before it, and the position after it."""
    starts: dict[str, int]
    """The dealer's `ShardContext.starts`. An early mark is from before those items were read."""
    report: CursorReport
    decisions: list[Decided]


class ShardRequests:
    """One shard's requests, for all of its cursors and their threads."""

    def __init__(
        self, root: Node, shard: Shard, link: DispatcherLink, reporter: ShardReporter
    ) -> None:
        self._numbers = {node: number for number, node in enumerate(root.walk())}
        self._shard = shard
        self._link = link
        self._reporter = reporter
        self._lock = threading.Lock()
        self._expected: deque[list[Any]] = deque()
        self._open: set[NodeRun] = set()
        self.decisions: list[Decided] = []
        """The dispatcher's, as of its latest answer."""

    def knows(self, node: Node) -> bool:
        return node in self._numbers

    def ask(self, node: Node, *question: object) -> Any:
        return self._wait(self._request(Question(self._numbers[node], question)))

    def receive(self, at: StepCursor, saved: State) -> Items | None:
        if at.node not in self._numbers:
            return None
        if saved is None or (saved.__class__ is dict and "dealt" in saved):
            return self._items(
                at,
                Place(saved and saved["dealt"]),
                saved["starts"] if saved and "starts" in saved else {},
            )
        # Any other state of a node but a dispatch comes from a shard that read the node itself.
        return self._items(at, Place(saved), {}) if isinstance(at.node, Dispatch) else None

    def _items(self, at: StepCursor, place: Place, starts: dict[str, int]) -> Items:
        scope, turn = at.scope, (at.part.index - self._shard.index) % self._shard.count
        run = NodeRun(
            self._numbers[at.node],
            scope.path,
            at.shard.block,
            scope.lap,
            scope.seed,
            scope.shuffle,
            at.is_paired(),
            turn,
            at.lots_key if at.shard.lots is None else at.shard.lots,
            at.node.lasting_number,
        )
        with self._lock:
            while run in self._open:
                run = run._replace(reading=run.reading + 1)
            self._open.add(run)
        try:
            yield from self._read(at, run, place, starts)
        finally:
            self._open.discard(run)

    def _read(self, at: StepCursor, run: NodeRun, place: Place, starts: dict[str, int]) -> Items:
        name = run.name
        at.snapshot = lambda: {"dealt": place.save(), "run": name, "starts": starts}
        slot = self._request((run, place.save()))
        while True:
            answer: Dealt = self._wait(slot)
            self._reporter.add(answer.report, at.timed_as)
            self.decisions = answer.decisions
            if not answer.entries:
                return
            slot, starts = self._request((run, None)), answer.starts
            for item, place.mark, place.position in answer.entries:
                yield item

    def _request(self, message: object) -> list[Any]:
        """Returns the list into which the answer and the error will be put."""
        slot: list[Any] = []
        with self._lock:
            self._expected.append(slot)
            self._link.request(message)
        return slot

    def _wait(self, slot: list[Any]) -> Any:
        with self._lock:
            while not slot:
                due = self._expected.popleft()
                try:
                    due += self._link.answer(), None
                except Exception as error:
                    due += None, error
        if (failure := slot.pop()) is not None:
            raise failure
        return slot.pop()


def dealt_places(state: State) -> Iterator[tuple[int, Place, dict[str, int]]]:
    """The name of each run, the shard's place in it and its `starts`, anywhere in a state."""
    if state.__class__ is dict and state.keys() == {"dealt", "run", "starts"}:
        yield state["run"], Place(state["dealt"]), state["starts"]
    elif state.__class__ in (dict, list):
        for part in state.values() if state.__class__ is dict else state:
            yield from dealt_places(part)
