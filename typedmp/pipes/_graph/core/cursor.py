"""A cursor: one run of a node, for one shard of one epoch."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Generator, Iterator
from typing import Any, Protocol

from typedmp._random import mix
from typedmp.pipes._graph.core import wrappers
from typedmp.pipes._graph.core.context import Scope
from typedmp.pipes._graph.core.journal import Page
from typedmp.pipes._graph.core.node import Lots, Node, State
from typedmp.pipes._graph.core.noting import with_noted_items
from typedmp.pipes._graph.core.shards import WHOLE, Shard


class BackgroundWork(Protocol):
    """Threads that read for a cursor."""

    def pause(self) -> None: ...
    def resume(self) -> None: ...


class StepCursor:
    """A node's place in one epoch. Nothing is read until the first item is asked for."""

    def __init__(
        self, node: Node, scope: Scope, shard: Shard, saved: State, reader: StepCursor | None = None
    ) -> None:
        self.node: Node = node
        self.scope: Scope = scope
        self.shard: Shard = WHOLE if node.marked else shard
        """The part of the node's items that is asked for. A marker has already chosen its own."""
        self.reader: StepCursor | None = reader
        """The cursor that opened this one."""
        self.snapshot: Callable[[], State] = lambda: saved
        self.is_resumed: bool = saved is not None
        self.is_closed: bool = False
        self.background: BackgroundWork | None = None
        self.rereading: bool = False
        """Whether it is giving items again that it gave before a resume."""
        self.readings: dict[object, tuple[StepCursor, object]] = {}
        """In a step that pairs its inputs: for each fork, one input and its reading of that."""
        self._inputs: dict[StepCursor, None] = {}
        self._generator = wrappers.start(self, saved)
        self.items: Iterator[Any] = self._generator
        self.timed_as: str | None = reader.timed_as if reader else None
        reporter = scope.context.reporter
        if (name := reporter.name_of(self.node)) and not self.node.is_free:
            self.items = reporter.timed(self._generator, name, self.timed_as)
            self.timed_as = name

    def __iter__(self) -> Iterator[Any]:
        return self.items

    def state(self) -> State:
        return self.snapshot()

    @property
    def part(self) -> Shard:
        """Tells this cursor from those that other shards have on the same node."""
        return self.scope.context.shard if self.node.marked else self.shard

    @property
    def site(self) -> int:
        """Tells this cursor from the others of its shard."""
        return mix(self.scope.path, self.scope.lap, self.node.height)

    @property
    def lots_key(self) -> int | None:
        """The key of the lots by which this cursor's shard is chosen, if it is."""
        is_exact = self.node.aligned if self.node.marked else self.shard.exact
        if self.node.lots is Lots.NONE or is_exact:
            return None
        return mix(self.scope.seed, 1) if self.node.lots is Lots.EACH_EPOCH else 0

    @property
    def can_ask(self) -> bool:
        client = self.scope.context.dispatch
        return client is not None and client.knows(self.node)

    def ask(self, *question: object) -> Any:
        """What this node answers in the training process, which all of a rank's shards share."""
        client = self.scope.context.dispatch
        assert client is not None
        return client.ask(self.node, *question)

    def branch(self, number: int, call: int = 0) -> Scope:
        """The scope of one of several inputs. `call` counts the `concat`s that this node joins."""
        node = self.node
        if number and (call or node.follows_a_join) and node.tells_branches_apart:
            number = mix(number, node.height, call)
        return self.scope.into(number)

    def open_page(self) -> Page | None:
        """This cursor's page of the shard's journal, if it is to keep one."""
        journal, step = self.scope.context.journal, self.node.step_id
        return journal.open(step, self.scope.lap) if journal and step else None

    def open(
        self, node: Node, saved: State, shard: Shard | None = None, scope: Scope | None = None
    ) -> StepCursor:
        """Open an input. It is paused and closed with this cursor."""
        scope = scope or self.scope
        node = with_noted_items(self, node, saved, self.node.measure)
        if not self.node.carries_skipped:
            node = wrappers.without_skipped(node, scope)
        shard = self.node.input_shard(scope.context.shard, shard or self.shard)
        return self.adopt(StepCursor(node, scope, shard, saved, self))

    def open_seeded(self, node: Node, saved: State) -> StepCursor:
        """Open an input whose items go to a callback. Under `seed=`, each one reseeds."""
        return self.open(wrappers.Reseeding(node) if self.scope.context.reseed else node, saved)

    def open_whole(self, node: Node, saved: State, scope: Scope) -> StepCursor:
        """Open all of an input that is not split for this cursor, without any `Skipped`."""
        node = wrappers.without_skipped(node, scope)
        return self.adopt(StepCursor(node, scope, WHOLE, saved, self))

    def adopt(self, cursor: StepCursor) -> StepCursor:
        self._inputs[cursor] = None
        return cursor

    def release(self, cursor: StepCursor) -> None:
        """Close an input that is no longer needed. Its state can still be read."""
        self._inputs.pop(cursor, None)
        cursor.close()

    def hand_over(self, cursor: StepCursor) -> None:
        """Leave the closing of an input to the thread that reads it."""
        del self._inputs[cursor]

    @contextlib.contextmanager
    def reread(self) -> Generator[None]:
        """Inside this, the cursor gives items again, so their errors have been reported before."""
        before, self.rereading = self.rereading, True
        try:
            yield
        finally:
            self.rereading = before

    def readers(self) -> Iterator[StepCursor]:
        """The cursors that these items go through, from the one that opened this to the last."""
        cursor = self
        while cursor.reader is not None:
            yield (cursor := cursor.reader)

    def is_reread(self) -> bool:
        """Whether the item now being made was also made before a resume."""
        if self.node.reads_ahead:
            return False
        return self.rereading or (self.reader is not None and self.reader.is_reread())

    def steers_a_resume(self) -> bool:
        """Whether what these items hold decides which items a resume passes over."""
        is_looked_at = False
        for cursor in self.readers():
            is_looked_at |= cursor.node.looks_at_items
            if is_looked_at and cursor.node.rereads:
                return True
        return False

    def is_paired(self) -> bool:
        """Whether a later step pairs these items with those of another pipe, by position."""
        path: list[Node] = []
        for cursor in (self, *self.readers()):
            if cursor.node.pairs_with_others(path):
                return True
            path.append(cursor.node)
        return self.scope.paired

    def pause(self) -> None:
        if self.background is not None:
            self.background.pause()
        for cursor in list(self._inputs):
            cursor.pause()

    def resume(self) -> None:
        for cursor in list(self._inputs):
            cursor.resume()
        if self.background is not None:
            self.background.resume()

    def close(self) -> None:
        with contextlib.ExitStack() as stack:
            for cursor in list(self._inputs):
                stack.callback(self.release, cursor)
            self._generator.close()
        self.is_closed = True
