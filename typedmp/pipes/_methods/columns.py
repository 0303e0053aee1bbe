"""The methods that pick or rearrange the columns of tuples, lists and dicts."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Never, TypeVar, overload

from typedmp.pipes import _arguments as check
from typedmp.pipes._arguments import label
from typedmp.pipes._functions import columns
from typedmp.pipes._graph import Has, Map, Node
from typedmp.pipes._graph.steps.elementwise import Enumerate
from typedmp.pipes._methods.base import PipeBase, node_of, pipe_after

if TYPE_CHECKING:
    from typedmp.pipes._pipe import IterDataPipe

T_co = TypeVar("T_co", covariant=True)
K = TypeVar("K")
V = TypeVar("V")

_Indices = Hashable | list[Any]

# An overload on `Never` comes first, so that a pipe of `Any` stays one.


class ColumnMethods(PipeBase[T_co]):
    """The methods of `IterDataPipe` that change each item's columns. They leave the item alone."""

    @overload
    def add_index(self: ColumnMethods[Never], index_name: str = "index") -> IterDataPipe[Any]: ...
    @overload
    def add_index(
        self: ColumnMethods[Mapping[str, V]], index_name: str = "index"
    ) -> IterDataPipe[dict[str, V | int]]: ...
    def add_index(self, index_name: str = "index") -> IterDataPipe[Any]:
        """Give each dict with its number, from 0, under the key `index_name`.

        Example:
            >>> from typedmp.pipes import IterableWrapper
            >>> list(IterableWrapper([{"a": 5}, {"a": 6}]).add_index("row"))
            [{'a': 5, 'row': 0}, {'a': 6, 'row': 1}]
        """
        add = partial(columns.with_index, index_name)
        text = label("add_index", repr(index_name))
        return pipe_after(self, _reshape(text, Enumerate("", node_of(self), 0), add))

    @overload
    def drop(self: ColumnMethods[Never], indices: _Indices) -> IterDataPipe[Any]: ...
    @overload
    def drop(self: ColumnMethods[Mapping[K, V]], indices: _Indices) -> IterDataPipe[dict[K, V]]: ...
    @overload
    def drop(self: ColumnMethods[list[V]], indices: int | list[int]) -> IterDataPipe[list[V]]: ...
    @overload
    def drop(
        self: ColumnMethods[tuple[V, ...]], indices: int | list[int]
    ) -> IterDataPipe[tuple[V, ...]]: ...
    def drop(self, indices: _Indices) -> IterDataPipe[Any]:
        """Leave columns out of each tuple, list or dict.

        Args:
            indices: A position or key, or a list of them.

        Raises:
            LookupError: While iterating, an item lacks one of the columns.

        Example:
            >>> from typedmp.pipes import IterableWrapper
            >>> list(IterableWrapper([("a", 1, 2.0)]).drop(1))
            [('a', 2.0)]
        """
        drop = partial(columns.dropped, columns.listed(indices))
        return pipe_after(self, _reshape(label("drop", repr(indices)), node_of(self), drop))

    @overload
    def slice(
        self: ColumnMethods[Never],
        index: _Indices,
        stop: int | None = None,
        step: int | None = None,
    ) -> IterDataPipe[Any]: ...
    @overload
    def slice(self: ColumnMethods[Mapping[K, V]], index: _Indices) -> IterDataPipe[dict[K, V]]: ...
    @overload
    def slice(
        self: ColumnMethods[list[V]],
        index: int | list[int],
        stop: int | None = None,
        step: int | None = None,
    ) -> IterDataPipe[list[V]]: ...
    @overload
    def slice(
        self: ColumnMethods[tuple[V, ...]],
        index: int | list[int],
        stop: int | None = None,
        step: int | None = None,
    ) -> IterDataPipe[tuple[V, ...]]: ...
    def slice(
        self, index: _Indices, stop: int | None = None, step: int | None = None
    ) -> IterDataPipe[Any]:
        """Keep some columns of each tuple, list or dict, in the order that they have there.

        Args:
            index: A list of positions or keys, one key of a dict, or the start of
                `item[index:stop:step]`.
            stop: The end of that slice.
            step: Its step.

        Example:
            >>> from typedmp.pipes import IterableWrapper
            >>> rows = IterableWrapper([(0, 10, 20, 30)])
            >>> list(rows.slice(1, 3)), list(rows.slice([0, 3]))
            ([(10, 20)], [(0, 30)])
        """
        if step is not None and check.count("step", step, -(1 << 63)) == 0:
            raise ValueError("slice's step cannot be 0")
        text = label("slice", repr(index), stop=stop, step=step)
        return pipe_after(self, _reshape(text, node_of(self), columns.slicer(index, stop, step)))

    @overload
    def flatten(self: ColumnMethods[Never], indices: _Indices = None) -> IterDataPipe[Any]: ...
    @overload
    def flatten(
        self: ColumnMethods[Mapping[Any, object]], indices: _Indices = None
    ) -> IterDataPipe[dict[Any, Any]]: ...
    @overload
    def flatten(
        self: ColumnMethods[tuple[object, ...]], indices: int | list[int] | None = None
    ) -> IterDataPipe[tuple[Any, ...]]: ...
    @overload
    def flatten(
        self: ColumnMethods[list[Any]], indices: int | list[int] | None = None
    ) -> IterDataPipe[list[Any]]: ...
    def flatten(self, indices: _Indices = None) -> IterDataPipe[Any]:
        """Undo one level of nesting in each item: sequences in a sequence, or dicts in a dict.

        Args:
            indices: The position or key of the column to flatten, or a list of them. By default
                all are flattened. For the first alone write `[0]`: torchdata took a bare 0 for all.

        Raises:
            ValueError: While iterating, a key would come twice.

        Example:
            >>> from typedmp.pipes import IterableWrapper
            >>> list(IterableWrapper([(0, (1, 2), [3, 4])]).flatten(1))
            [(0, 1, 2, [3, 4])]
        """
        text = label("flatten", "" if indices is None else repr(indices))
        return pipe_after(self, _reshape(text, node_of(self), columns.flattener(indices)))

    @overload
    def rows2columnar(
        self: ColumnMethods[Iterable[Never]], column_names: Sequence[str] | None = None
    ) -> IterDataPipe[dict[str, list[Any]]]: ...
    @overload
    def rows2columnar(
        self: ColumnMethods[Iterable[Mapping[str, V]]], column_names: Sequence[str] | None = None
    ) -> IterDataPipe[dict[str, list[V]]]: ...
    @overload
    def rows2columnar(
        self: ColumnMethods[Iterable[Sequence[V]]], column_names: Sequence[str]
    ) -> IterDataPipe[dict[str, list[V]]]: ...
    def rows2columnar(self, column_names: Sequence[str] | None = None) -> IterDataPipe[Any]:
        """Turn each batch of rows into a dict with a list for each column.

        Args:
            column_names: For rows that are dicts, the keys to keep; by default all. For lists and
                tuples, the name of each column.

        Raises:
            IndexError: While iterating, a row has more columns than there are names.
            ValueError: While iterating, only some rows of a batch have a column.

        Example:
            >>> from typedmp.pipes import IterableWrapper
            >>> list(IterableWrapper([("a", 1), ("b", 2)]).batch(2).rows2columnar(["x", "y"]))
            [{'x': ['a', 'b'], 'y': [1, 2]}]
        """
        if isinstance(column_names, str):
            raise TypeError(f"column_names must be a list of names, such as [{column_names!r}]")
        names = list(column_names or ())
        transpose = partial(columns.columnar, names)
        return pipe_after(self, _reshape(label("rows2columnar", names), node_of(self), transpose))


def _reshape(text: str, source: Node, change: columns.Fn) -> Node:
    return Map(text, source, change, Has.NOTHING)
