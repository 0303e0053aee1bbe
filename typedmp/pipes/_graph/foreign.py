"""Running iterators that are not ours: subclasses, wrapped iterables and `apply`."""

import contextlib
import copy
import threading
import warnings
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

from typedmp._errors import LoaderWarning
from typedmp._loader.own_state import keeps_state
from typedmp._loader.plain import from_plain, to_plain
from typedmp._random import mix
from typedmp._torch.pipes import as_sole_worker, in_worker_process
from typedmp.pipes._graph.core import Cursor, Has, Items, Node, State, skip
from typedmp.pipes._graph.shares import WHOLE

_END = object()


class _Running(threading.local):
    host: "Host | None" = None


running = _Running()


class Host:
    """Runs foreign code for a cursor. Pipes that the code iterates become the cursor's inputs,
    so that they pause and close with it, and shuffle by its seed."""

    def __init__(self, at: Cursor, salt: int) -> None:
        self.at = at
        self._salt = salt
        self._opened = 0

    def read(self, iterable: Iterable[Any], start: int = 0) -> Items:
        return self.read_from(lambda: iter(iterable), start)

    def read_from(self, begin: Callable[[], Iterator[Any]], start: int = 0) -> Items:
        lane = self.at.scope.lane
        # A source that splits itself among workers would be split twice.
        alone = as_sole_worker if lane.managed and in_worker_process() else contextlib.nullcontext()
        iterator: Iterator[Any] | None = None
        position = start
        try:
            while True:
                outer, running.host = running.host, self
                try:
                    with alone:
                        if iterator is None:
                            if lane.reseed:
                                lane.reseed(mix(self._salt, 1), 0)
                            iterator = begin()
                        if lane.reseed:
                            lane.reseed(self._salt, position)
                        item = next(iterator, _END)
                finally:
                    running.host = outer
                if item is _END:
                    return
                position += 1
                yield item
        finally:
            if isinstance(iterator, Generator):
                iterator.close()

    def nested(self, node: Node) -> Items:
        """The items of a pipe that the foreign code iterates."""
        at = self.at
        self._opened += 1
        if at.node.marked and isinstance(at.node, Foreign):
            # It holds a pipe that has a marker, and all lanes must shuffle that alike.
            scope = replace(at.scope, path=mix(at.site, self._opened))
        else:
            scope = replace(at.scope.unsplit(), path=mix(self._salt, self._opened))
        return self._relay(Cursor(node, scope, WHOLE, None))

    def _relay(self, cursor: Cursor) -> Items:
        self.at.adopt(cursor)
        try:
            yield from cursor.items
        finally:
            self.at.release(cursor)


def _salt(at: Cursor) -> int:
    return mix(at.site, at.part.index)


def _warn_of_replay(label: str, count: int, remedy: str) -> None:
    if count:
        message = f"{label} resumes by reading its first {count} items again. {remedy}"
        warnings.warn(message, LoaderWarning, stacklevel=2)


class Foreign(Node):
    """Any iterable. It resumes by its own or its iterator's `state_dict`, or else by replay."""

    starts_chain = True

    def __init__(
        self, label: str, iterable: Iterable[Any], *inputs: Node, deepcopy: bool = False
    ) -> None:
        super().__init__(label, *inputs, has=Has.USER_CODE)
        self.iterable = iterable
        self._deepcopy = deepcopy
        self._spent = False

    def length(self) -> int | None:
        sized: Any = self.iterable
        try:
            return len(sized)
        except (TypeError, NotImplementedError):
            return None

    def run(self, at: Cursor, saved: State) -> Items:
        taken, own_state, iterator_state = saved or (0, None, None)
        iterable = self._for_one_pass(at)
        iterator: Any = None

        def begin() -> Iterator[Any]:
            nonlocal iterator
            if own_state is not None:
                iterable.load_state_dict(from_plain(own_state))
            iterator = iter(iterable)
            if iterator_state is not None:
                iterator.load_state_dict(from_plain(iterator_state))
            started: Iterator[Any] = iterator
            return started

        def snapshot() -> State:
            owners: list[Any] = [iterable, None if iterator is iterable else iterator]
            if ended:
                return [-1, None, None]  # Many sources go back to their start when they end.
            states = [each.state_dict() if keeps_state(each) else None for each in owners]
            try:
                return [taken, *map(to_plain, states)]
            except TypeError:  # No checkpoint can hold it, so it is replayed.
                return [taken, None, None]

        ended = taken < 0
        if ended:
            return
        replays = own_state is None and iterator_state is None
        with contextlib.closing(
            Host(at, _salt(at)).read_from(begin, 0 if replays else taken)
        ) as items:
            if replays:
                remedy = "A state_dict() of plain data and a load_state_dict() avoid that."
                _warn_of_replay(self.label, taken, remedy)
                skip(items, taken)
            at.snapshot = snapshot
            for item in items:
                taken += 1
                yield item
        ended = True

    def _for_one_pass(self, at: Cursor) -> Any:
        iterable = self.iterable
        lane = at.scope.lane
        if self._deepcopy or (lane.managed and keeps_state(iterable)):
            # Locks, open files and generators cannot be copied.
            with contextlib.suppress(TypeError, RuntimeError):
                return copy.deepcopy(iterable)
        if isinstance(iterable, Iterator) and not keeps_state(iterable):
            if lane.replicated:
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
        return iterable


class Apply(Node):
    """A function from an iterator to an iterable. What it holds is unknown, so it replays."""

    def __init__(
        self, label: str, source: Node, fn: Callable[[Iterator[Any]], Iterable[Any]]
    ) -> None:
        super().__init__(label, source, has=Has.USER_CODE)
        self._fn = fn

    def run(self, at: Cursor, saved: State) -> Items:
        given: int = saved or 0
        at.snapshot = lambda: given
        source = at.open_seeded(self.source, None)
        _warn_of_replay(self.label, given, "map and flatmap resume without that.")
        inputs = islice(source.items, None)  # so that the function cannot close it
        outputs = Host(at, _salt(at)).read_from(lambda: iter(self._fn(inputs)))
        with contextlib.closing(outputs):
            skip(outputs, given)
            for item in outputs:
                given += 1
                yield item
