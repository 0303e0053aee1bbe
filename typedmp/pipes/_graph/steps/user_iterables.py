"""Steps whose items come from an iterator of the user's: subclasses, wrapped iterables, `apply`."""

import contextlib
import copy
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

from typedmp._loader import keeps_state
from typedmp._random import mix
from typedmp.pipes._graph.core import Counting, Has, Items, Node, State, StepCursor, skip
from typedmp.pipes._graph.steps.markers import Dispatch
from typedmp.pipes._graph.steps.user_code import UserCode
from typedmp.pipes._graph.steps.user_state import SavedIterable, StatefulReading


def _salt(at: StepCursor) -> int:
    return mix(at.site, at.part.index)


def _warn_of_replay(at: StepCursor, count: int, remedy: str) -> None:
    if count:
        text = f"{at.node.label} resumes by reading its first {count} items again. {remedy}"
        at.scope.context.reporter.warn(text)


class UserIterable(Node):
    """Any iterable. It resumes by its own or its iterator's `state_dict`, or else by replay."""

    starts_chain = True
    runs_user_iterable = True

    def __init__(
        self, label: str, iterable: Iterable[Any], *inputs: Node, deepcopy: bool = False
    ) -> None:
        super().__init__(label, *inputs, has=Has.USER_CODE)
        self.iterable = iterable
        self._deepcopy = deepcopy
        self._spent = False
        asked: Callable[[object], bool] | None = getattr(type(iterable), "is_replicable", None)
        self._wants_one_copy = asked is not None and not asked(iterable)
        self.replicable = self.replicable and not self._wants_one_copy

    def count(self, counting: Counting) -> int | None:
        sized: Any = self.iterable
        try:
            return counting.even_part(len(sized))
        except (TypeError, NotImplementedError):
            return None

    def run(self, at: StepCursor, saved: State) -> Items:
        start = SavedIterable.load(saved)
        if start.ended:
            return
        if self._wants_one_copy and at.scope.context.replicated:
            at.scope.context.reporter.warn(
                f"{self.label} is not replicable, but here every worker has to read it. Use "
                "typedmp's loader, and follow it with .sharding_round_robin_dispatch()."
            )
        if start.own is None:
            remedy = "A state_dict() of plain data and a load_state_dict() avoid that."
            _warn_of_replay(at, start.given, remedy)
        elif start.pipes and not self._expects_pipes_in_place(at, start):
            start = SavedIterable(start.given)
        reading = self._new_reading(at)
        with contextlib.closing(reading.items(start)) as items:
            with at.reread():
                skip(items, start.given - start.taken_at)
            at.snapshot = lambda: reading.save(given)
            given = start.given
            for item in items:
                given += 1
                yield item
        at.snapshot = SavedIterable.after_the_end

    def _expects_pipes_in_place(self, at: StepCursor, start: SavedIterable) -> bool:
        """Whether the pipes that it reads should continue where they were, by a short trial.

        The other kind of iterable counts what it has read, and passes over that much by itself.
        """
        if any(isinstance(node, Dispatch) or is_one_shot(node) for node in self.walk()):
            return False  # A trial would use up their items.
        with at.reread():
            return self._new_reading(at).continues_without_skipping(start)

    def _new_reading(self, at: StepCursor) -> StatefulReading:
        iterable, context = self.iterable, at.scope.context
        nodes = self.walk()
        if self._deepcopy or (context.managed and keeps_state(iterable)):
            copies: dict[int, Any] = {id(node): node for node in nodes}  # Nodes never change.
            with contextlib.suppress(Exception):  # It holds a lock or an open file, say.
                iterable = copy.deepcopy(iterable, copies)
                return StatefulReading(at, _salt(at), iterable, copies.values())
        if is_one_shot(self):
            self._spend(replicated=context.replicated)
        held = [node.iterable for node in self.inputs if isinstance(node, UserIterable)]
        return StatefulReading(at, _salt(at), iterable, [*nodes, *held])

    def _spend(self, *, replicated: bool) -> None:
        if replicated:
            raise ValueError(
                f"{self.label} can be read only once, so workers cannot each read it. Follow "
                "it with .sharding_round_robin_dispatch(), or wrap an object whose __iter__ "
                "starts afresh."
            )
        if self._spent:
            raise RuntimeError(
                f"{self.label} can be read only once, and has been. Wrap a list, or an "
                "object whose __iter__ starts afresh."
            )
        self._spent = True


def is_one_shot(node: Node) -> bool:
    """Whether it wraps a generator or another iterator, which gives its items only once."""
    if not isinstance(node, UserIterable):
        return False
    return not keeps_state(node.iterable) and isinstance(node.iterable, Iterator)


class Apply(Node):
    """A function from an iterator to an iterable. What it holds is unknown, so it replays."""

    def __init__(
        self, label: str, source: Node, fn: Callable[[Iterator[Any]], Iterable[Any]]
    ) -> None:
        super().__init__(label, source, has=Has.USER_CODE)
        self._fn = fn

    def run(self, at: StepCursor, saved: State) -> Items:
        given: int = saved or 0
        at.snapshot = lambda: given
        source = at.open_seeded(self.source, None)
        _warn_of_replay(at, given, "map and flatmap resume without that.")
        inputs = islice(source.items, None)  # so that the function cannot close it
        outputs = UserCode(at, _salt(at)).read(lambda: iter(self._fn(inputs)))
        with contextlib.closing(outputs):
            with at.reread():
                skip(outputs, given)
            for item in outputs:
                given += 1
                yield item
