"""The methods that take one item at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVarTuple, overload

from typing_extensions import TypeIs, TypeVar

from typedmp.pipes import _arguments as check
from typedmp.pipes._arguments import label, name_of
from typedmp.pipes._functions import calls, columns
from typedmp.pipes._functions.columns import Columns
from typedmp.pipes._graph import FlatMap, Has, Map
from typedmp.pipes._graph.steps import (
    background,
    elementwise,
    grouping,
)
from typedmp.pipes._graph.steps.elementwise import Filter
from typedmp.pipes._graph.steps.flattening import MappedBatches, Repeat
from typedmp.pipes._graph.steps.user_iterables import Apply
from typedmp.pipes._methods.base import PipeBase, node_of, pipe_after

if TYPE_CHECKING:
    from typedmp.pipes._pipe import IterDataPipe

T_co = TypeVar("T_co", covariant=True)
T = TypeVar("T")
U = TypeVar("U")
Ts = TypeVarTuple("Ts")


class ItemMethods(PipeBase[T_co]):
    """The methods of `IterDataPipe` that change, choose or multiply single items."""

    @overload
    def map(self, fn: Callable[[T_co], U]) -> IterDataPipe[U]: ...
    @overload
    def map(
        self, fn: Callable[..., object], input_col: Columns, output_col: Columns = None
    ) -> IterDataPipe[Any]: ...
    def map(
        self,
        fn: Callable[..., object],
        input_col: Columns = None,
        output_col: Columns = None,
    ) -> IterDataPipe[Any]:
        """Call `fn` on each item.

        Args:
            fn: The function.
            input_col: A position or key, or a list or tuple of them. `fn` is then called with those
                columns as its arguments, and its result replaces them in a copy of the item.
            output_col: Where the result goes instead. -1 appends it.

        Raises:
            ValueError: `fn` does not take as many arguments as `input_col` has columns.

        Example:
            >>> from typedmp.pipes import IterableWrapper
            >>> pairs = IterableWrapper([("a", 1)])
            >>> list(pairs.map(len)), list(pairs.map(str.upper, input_col=0, output_col=-1))
            ([2], [('a', 1, 'A')])
        """
        text = label("map", name_of(fn), input_col=input_col, output_col=output_col)
        return pipe_after(
            self, Map(text, node_of(self), columns.on_columns(fn, input_col, output_col))
        )

    def starmap(self: ItemMethods[tuple[*Ts]], fn: Callable[[*Ts], U]) -> IterDataPipe[U]:
        """Call `fn` with the fields of each tuple as its arguments."""
        return pipe_after(
            self, Map(label("starmap", name_of(fn)), node_of(self), partial(calls.star, fn))
        )

    @overload
    def map_batches(
        self: ItemMethods[T], fn: Callable[[list[T]], Iterable[U]], batch_size: int
    ) -> IterDataPipe[U]: ...
    @overload
    def map_batches(
        self, fn: Callable[[list[Any]], Iterable[U]], batch_size: int, input_col: Columns
    ) -> IterDataPipe[U]: ...
    def map_batches(
        self,
        fn: Callable[[list[Any]], Iterable[Any]],
        batch_size: int,
        input_col: Columns = None,
    ) -> IterDataPipe[Any]:
        """Call `fn` on lists of `batch_size` items, or of their `input_col`, and flatten."""
        batches = grouping.Batch("", node_of(self), check.count("batch_size", batch_size))
        text = label("map_batches", name_of(fn), batch_size, input_col=input_col)
        call = columns.of_batched_columns(fn, input_col)
        return pipe_after(self, MappedBatches(text, batches, call))

    @overload
    def threadpool_map(
        self, fn: Callable[[T_co], U], *, scheduled_tasks: int = 128, max_workers: int | None = None
    ) -> IterDataPipe[U]: ...
    @overload
    def threadpool_map(
        self,
        fn: Callable[..., object],
        input_col: Columns,
        output_col: Columns = None,
        scheduled_tasks: int = 128,
        max_workers: int | None = None,
    ) -> IterDataPipe[Any]: ...
    def threadpool_map(
        self,
        fn: Callable[..., object],
        input_col: Columns = None,
        output_col: Columns = None,
        scheduled_tasks: int = 128,
        max_workers: int | None = None,
    ) -> IterDataPipe[Any]:
        """`map` on a pool of threads, in order, with up to `scheduled_tasks` items under way."""
        tasks = check.count("scheduled_tasks", scheduled_tasks)
        workers = check.optional_count("max_workers", max_workers)
        text = label("threadpool_map", name_of(fn), input_col=input_col, output_col=output_col)
        call = columns.on_columns(fn, input_col, output_col)
        return pipe_after(self, background.ThreadMap(text, node_of(self), call, tasks, workers))

    @overload
    def flatmap(self, fn: Callable[[T_co], Iterable[U]]) -> IterDataPipe[U]: ...
    @overload
    def flatmap(self: ItemMethods[Iterable[U]], fn: None = None) -> IterDataPipe[U]: ...
    @overload
    def flatmap(self, fn: None = None, *, input_col: Columns) -> IterDataPipe[Any]: ...
    @overload
    def flatmap(self, fn: None, input_col: Columns) -> IterDataPipe[Any]: ...
    @overload
    def flatmap(self, fn: Callable[..., Iterable[U]], input_col: Columns) -> IterDataPipe[U]: ...
    def flatmap(
        self, fn: Callable[..., Iterable[Any]] | None = calls.unchanged, input_col: Columns = None
    ) -> IterDataPipe[Any]:
        """Give the items of `fn(item)`, or without `fn` those of each item itself.

        With `input_col`, `fn` is called on those columns. Without `fn` that gives the items of the
        one column, or each of several columns.
        """
        fn = calls.unchanged if fn is None else fn
        text = label("flatmap", name_of(fn), input_col=input_col)
        return pipe_after(self, FlatMap(text, node_of(self), columns.of_columns(fn, input_col)))

    @overload
    def filter(self, filter_fn: Callable[[T_co], object]) -> IterDataPipe[T_co]: ...
    @overload
    def filter(
        self, filter_fn: Callable[..., object], input_col: Columns
    ) -> IterDataPipe[T_co]: ...
    def filter(
        self, filter_fn: Callable[..., object], input_col: Columns = None
    ) -> IterDataPipe[T_co]:
        """Keep the items for which `filter_fn`, given the item or its `input_col`, is true."""
        text = label("filter", name_of(filter_fn), input_col=input_col)
        return pipe_after(
            self, Filter(text, node_of(self), columns.of_columns(filter_fn, input_col))
        )

    def narrow(self, guard: Callable[[T_co], TypeIs[U]]) -> IterDataPipe[U]:
        """`filter` by a `TypeIs` function, whose type the items then have."""
        return pipe_after(self, Filter(label("narrow", name_of(guard)), node_of(self), guard))

    def of_type(self, kind: type[U]) -> IterDataPipe[U]:
        """Keep the instances of `kind`."""
        keep = partial(calls.is_instance, kind)
        keep(None)  # Refuses, now, what `isinstance` cannot take.
        text = label("of_type", getattr(kind, "__name__", kind))
        return pipe_after(self, Filter(text, node_of(self), keep, Has.NOTHING))

    def drop_none(self: ItemMethods[U | None]) -> IterDataPipe[U]:
        """Keep the items that are not None."""
        return pipe_after(self, Filter("drop_none()", node_of(self), calls.is_present, Has.NOTHING))

    def enumerate(self, starting_index: int = 0) -> IterDataPipe[tuple[int, T_co]]:
        """Give `(index, item)`."""
        text = label("enumerate", starting_index or "")
        return pipe_after(self, elementwise.Enumerate(text, node_of(self), starting_index))

    def repeat(self, times: int) -> IterDataPipe[T_co]:
        """Give each item `times` times in a row, as copies. `times` is at least 2.

        Example:
            >>> from typedmp.pipes import IterableWrapper
            >>> list(IterableWrapper("ab").repeat(2))
            ['a', 'a', 'b', 'b']
        """
        return pipe_after(self, Repeat(node_of(self), check.count("times", times, 2)))

    def apply(self, fn: Callable[[Iterator[T_co]], Iterable[U]]) -> IterDataPipe[U]:
        """Pass the items through a function of an iterator, such as a generator function.

        It is called once an epoch. A resume replays it from the start of the epoch.
        """
        return pipe_after(self, Apply(label("apply", name_of(fn)), node_of(self), fn))
