"""Saving and restoring an iterable of the user's, together with the pipes that it reads."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from typedmp._engine import Plain
from typedmp._errors import StateError
from typedmp._loader import (
    FAILURE,
    keeps_state,
    reopen,
    restore,
    snapshot,
    snapshot_from_plain,
    snapshot_to_plain,
)
from typedmp.pipes._graph.core import Items, Node, State, StepCursor
from typedmp.pipes._graph.steps.user_code import UserCode

_BYTES_FOR_EACH_ITEM = 1024
"""A larger snapshot is taken more rarely, so that all of them cost no more than this."""


class SavedPipe(NamedTuple):
    """The place of a pipe that the iterable was reading."""

    node: int
    """Which of the nodes that the iterable holds."""
    number: int
    """1 for the first pipe that the iterable began to read."""
    taken: int
    state: State


@dataclass(frozen=True)
class SavedIterable:
    """The latest snapshot of an iterable. The items given since then are replayed."""

    given: int = 0
    own: Plain = None
    """The states of the iterable and of its iterator."""
    taken_at: int = 0
    """How many items had been given when the snapshot was taken."""
    pipes: Sequence[SavedPipe] = ()
    inner: Sequence[Plain] = ()
    """The states of the subclasses of `IterDataPipe` that it holds."""
    start: int | None = None
    """Without a snapshot: a digest of the first items, which a replay must give again."""

    @property
    def ended(self) -> bool:
        return self.given < 0

    @staticmethod
    def after_the_end() -> State:
        """Many sources go back to their start when they end, so their own state is not used."""
        return [-1, None, None]

    def save(self) -> State:
        own: Any = self.own
        if own is None:
            return [self.given, None, None, self.start]
        if not (self.taken_at < self.given or self.pipes or self.inner):
            return [self.given, *own]
        return [self.given, *own, self.taken_at, [*map(list, self.pipes)], [*self.inner]]

    @classmethod
    def load(cls, saved: State) -> Self:
        if saved and FAILURE in saved:  # the last snapshot, beside why a later one failed
            saved = saved["last"]
        given, of_iterable, of_iterator, *more = saved or (0, None, None)
        if of_iterable is None and of_iterator is None:
            return cls(given, start=more[0] if more else None)
        taken_at, pipes, inner = more or (given, (), ())
        places = [SavedPipe(*pipe) for pipe in pipes]
        return cls(given, [of_iterable, of_iterator], taken_at, places, inner)


class StatefulReading(UserCode):
    """One reading of an iterable, which can take snapshots of it.

    A snapshot is taken only while a resume is sure to find the same pipes open: none has ended, and
    each is one that the iterable holds. From then on, a resume replays from the last snapshot.
    """

    def __init__(self, at: StepCursor, salt: int, iterable: Any, held: Iterable[Any]) -> None:
        """`held` are the objects that the iterable is made of, as far as they are known."""
        super().__init__(at, salt)
        parts = [part for part in held if part is not iterable]
        self.iterable = iterable
        self._iterator: Any = None
        self._nodes = [part for part in parts if isinstance(part, Node)]
        self._inner = [part for part in parts if is_subclass_pipe(part)]
        self._can_snapshot = all(map(keeps_state, self._inner))
        self._failure: str | None = None
        self._latest = SavedIterable()
        self._states_until_due = 0
        self._due_at = 0
        """How many items must have been given before the next snapshot."""
        self._to_reopen: list[SavedPipe] = []
        self._open: dict[int, tuple[int, StepCursor]] = {}
        self._taken: dict[int, int] = {}
        """How many items each pipe has given, by its number."""

    def items(self, start: SavedIterable) -> Items:
        """The items from the snapshot on."""
        self._latest, self._to_reopen, self.opened = start, list(start.pipes), len(start.pipes)
        own = snapshot_from_plain(start.own)

        def begin() -> Iterator[Any]:
            for pipe, state in zip(self._inner, start.inner, strict=False):
                if saved := snapshot_from_plain(state):
                    ending.callback(restore(pipe, saved))
            if own:
                iterator, forget = reopen(self.iterable, own)
                ending.callback(forget)
            else:
                iterator = iter(self.iterable)
            self._iterator = iterator
            self._can_snapshot &= any(map(keeps_state, (self.iterable, iterator)))
            return iterator

        with contextlib.ExitStack() as ending:
            yield from self.read(begin, start.taken_at)

    def save(self, given: int, start: int | None) -> State:
        every = self.at.scope.context.snapshot_every
        if self._can_snapshot and every and given > self._latest.taken_at:
            self._states_until_due -= 1
            if self._states_until_due <= 0 and given >= self._due_at:
                self._states_until_due = every
                try:
                    self._failure = None
                    self._take_snapshot(given)
                except StateError as error:  # only saving the loader raises it
                    self._failure = str(error)
        saved = replace(self._latest, given=given, start=start).save()
        return saved if self._failure is None else {FAILURE: self._failure, "last": saved}

    def continues_without_skipping(self, start: SavedIterable) -> bool:
        """Restore the iterable but not its pipes, and see whether it reads past their places."""
        before = None
        with contextlib.suppress(StateError):  # it may have no state before it is read
            before = snapshot(self.iterable)
        from_the_start = [pipe._replace(taken=0, state=None) for pipe in start.pipes]
        try:
            with contextlib.closing(self.items(replace(start, pipes=from_the_start))) as items:
                for _ in items:
                    counts = [(self._taken.get(pipe.number, 0), pipe.taken) for pipe in start.pipes]
                    if any(read > place > 0 for read, place in counts):
                        break
                    if all(read or not place for read, place in counts):
                        return True
        except Exception:  # It has noticed that these are not the items that come next.
            pass
        if before is not None:
            restore(self.iterable, before)()  # It may be the user's own object, and not a copy.
        return False

    def items_of(self, node: Node) -> Items:
        index = self._nodes.index(node) if node in self._nodes else -1
        self._can_snapshot &= index >= 0
        saved = next((pipe for pipe in self._to_reopen if pipe.node == index), None)
        if saved is None:
            self.opened += 1
            saved = SavedPipe(index, self.opened, 0, None)
        else:
            self._to_reopen.remove(saved)
        cursor = self.open(node, saved.number, saved.state)
        if not self._can_snapshot:
            return self.relay(cursor)
        self._open[saved.number], self._taken[saved.number] = (index, cursor), saved.taken
        return self._counted(saved.number, cursor)

    def _counted(self, number: int, cursor: StepCursor) -> Items:
        try:
            for item in cursor.items:
                self._taken[number] += 1
                yield item
        finally:
            self._can_snapshot = False
            self.at.release(cursor)

    def _take_snapshot(self, given: int) -> None:
        pickled = snapshot(self.iterable, self._iterator)
        self._due_at = given + len(pickled or b"") // _BYTES_FOR_EACH_ITEM
        own = snapshot_to_plain(pickled)
        inner = [snapshot_to_plain(snapshot(pipe)) for pipe in self._inner]
        if own is not None and None not in inner:
            pipes = [
                SavedPipe(index, number, self._taken[number], cursor.state())
                for number, (index, cursor) in self._open.items()
            ]
            self._latest = SavedIterable(given, own, given, [*pipes, *self._to_reopen], inner)


def is_subclass_pipe(part: object) -> bool:
    """Whether it is a pipe whose `__iter__` is the user's, which runs without our seeing it."""
    is_subclass: Callable[[object], bool] | None
    is_subclass = getattr(type(part), "__typedmp_has_own_iter__", None)
    return is_subclass is not None and is_subclass(part)
