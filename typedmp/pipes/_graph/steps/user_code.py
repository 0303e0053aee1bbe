"""Running an iterator of the user's for a cursor."""

import contextlib
import threading
from collections.abc import Callable, Generator, Iterator
from dataclasses import replace
from typing import Any

from typedmp._random import mix
from typedmp._torch.loader import worker_info_as
from typedmp._torch.pipes import as_sole_worker, in_worker_process
from typedmp.pipes._graph.core import Items, Node, State, StepCursor

_END = object()


class _Thread(threading.local):
    user_code: "UserCode | None" = None


_thread = _Thread()


class UserCode:
    """Reads an iterator of the user's. Pipes that it iterates become inputs of the cursor, so that
    they pause and close with it, and shuffle by its seed."""

    def __init__(self, at: StepCursor, salt: int) -> None:
        self.at = at
        self.opened = 0
        """How many pipes it has begun to iterate."""
        self.starts_as_no_worker = False
        self.check_pipe: Callable[[Node], None] = lambda _: None
        """Called with each pipe that it begins to iterate."""
        self._salt = salt

    @staticmethod
    def current() -> "UserCode | None":
        """The one whose iterator this thread is inside."""
        return _thread.user_code

    def read(self, begin: Callable[[], Iterator[Any]], position: int = 0) -> Items:
        """The items of the iterator that `begin` returns, of which the first is at `position`."""
        context = self.at.scope.context
        # A source that splits itself among workers would be split twice.
        hides_workers = context.managed and in_worker_process()
        alone = as_sole_worker if hides_workers else contextlib.nullcontext()
        at_first = worker_info_as(None) if self.starts_as_no_worker else alone
        iterator: Iterator[Any] | None = None
        try:
            while True:
                outer, _thread.user_code = _thread.user_code, self
                try:
                    with at_first if iterator is None else alone:
                        if iterator is None:
                            if context.reseed:
                                context.reseed(mix(self._salt, 1), 0)
                            iterator = begin()
                        if context.reseed:
                            context.reseed(self._salt, position)
                        item = next(iterator, _END)
                finally:
                    _thread.user_code = outer
                if item is _END:
                    return
                position += 1
                yield item
        finally:
            if isinstance(iterator, Generator):
                iterator.close()

    def items_of(self, node: Node) -> Items:
        """The items of a pipe that the user's code iterates."""
        self.opened += 1
        return self.relay(self.open(node, self.opened, None))

    def open(self, node: Node, number: int, saved: State) -> StepCursor:
        """A cursor on the pipe that the user's code iterates as its `number`th."""
        at = self.at
        self.check_pipe(node)
        if at.node.marked and at.node.runs_user_iterable:
            # It holds a pipe that has a marker, and all shards must shuffle that alike.
            scope = replace(at.scope, path=mix(at.site, number))
        else:
            scope = replace(at.scope.unsplit(), path=mix(self._salt, number))
        return at.open_whole(at.scope.context.planned.get(node, node), saved, scope)

    def relay(self, cursor: StepCursor) -> Items:
        try:
            yield from cursor.items
        finally:
            self.at.release(cursor)
