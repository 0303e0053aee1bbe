"""A context's `Queue`, `JoinableQueue` and `SimpleQueue`, which take an item type as classes do.

Checkers cannot subscript a class that is an instance's attribute, so these are objects. Each kind
of queue needs a maker of its own, because a type variable cannot stand for a generic class.
"""

from multiprocessing.context import BaseContext
from typing import Any, Generic, TypeVar, overload

from typedmp.multiprocessing._queues import JoinableQueue, Queue, SimpleQueue

T = TypeVar("T")
U = TypeVar("U")

# Any: a union or another special form is not a `type[U]`, so its queue is unchecked.


class _Maker:
    def __init__(self, context: BaseContext) -> None:
        self._context = context


class QueueMaker(_Maker, Generic[T]):
    """Makes a `Queue[T]` for one context."""

    def __call__(self, maxsize: int = 0) -> Queue[T]:
        """A queue of at most `maxsize` items, if that is positive."""
        return Queue(maxsize, ctx=self._context)

    @overload
    def __getitem__(self, item: type[U], /) -> "QueueMaker[U]": ...
    @overload
    def __getitem__(self, item: object, /) -> "QueueMaker[Any]": ...
    def __getitem__(self, item: object, /) -> "QueueMaker[Any]":
        return self


class JoinableQueueMaker(_Maker, Generic[T]):
    """Makes a `JoinableQueue[T]` for one context."""

    def __call__(self, maxsize: int = 0) -> JoinableQueue[T]:
        """A joinable queue of at most `maxsize` items, if that is positive."""
        return JoinableQueue(maxsize, ctx=self._context)

    @overload
    def __getitem__(self, item: type[U], /) -> "JoinableQueueMaker[U]": ...
    @overload
    def __getitem__(self, item: object, /) -> "JoinableQueueMaker[Any]": ...
    def __getitem__(self, item: object, /) -> "JoinableQueueMaker[Any]":
        return self


class SimpleQueueMaker(_Maker, Generic[T]):
    """Makes a `SimpleQueue[T]` for one context."""

    def __call__(self) -> SimpleQueue[T]:
        """A simple queue."""
        return SimpleQueue(ctx=self._context)

    @overload
    def __getitem__(self, item: type[U], /) -> "SimpleQueueMaker[U]": ...
    @overload
    def __getitem__(self, item: object, /) -> "SimpleQueueMaker[Any]": ...
    def __getitem__(self, item: object, /) -> "SimpleQueueMaker[Any]":
        return self
