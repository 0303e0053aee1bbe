"""The methods that make one pipe of several."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, overload

from typing_extensions import TypeVar

from typedmp.pipes import _arguments as check
from typedmp.pipes._arguments import label, name_of
from typedmp.pipes._functions import calls
from typedmp.pipes._graph import Map
from typedmp.pipes._graph.steps import (
    combining,
)
from typedmp.pipes._methods.base import PipeBase, node_of, pipe_after

if TYPE_CHECKING:
    from typedmp.pipes._map_pipe import MapDataPipe
    from typedmp.pipes._pipe import IterDataPipe

T_co = TypeVar("T_co", covariant=True)
U = TypeVar("U")
V = TypeVar("V")
W = TypeVar("W")
K = TypeVar("K", bound=Hashable)


class JoinMethods(PipeBase[T_co]):
    """The methods of `IterDataPipe` that join it with other pipes."""

    def concat(self, *datapipes: IterDataPipe[U]) -> IterDataPipe[T_co | U]:
        """Give the items of this pipe, and then those of each other."""
        return pipe_after(self, combining.Concat(node_of(self), *map(node_of, datapipes)))

    @overload
    def zip(self, b: IterDataPipe[U], /) -> IterDataPipe[tuple[T_co, U]]: ...
    @overload
    def zip(self, b: IterDataPipe[U], c: IterDataPipe[V], /) -> IterDataPipe[tuple[T_co, U, V]]: ...
    @overload
    def zip(
        self, b: IterDataPipe[U], c: IterDataPipe[V], d: IterDataPipe[W], /
    ) -> IterDataPipe[tuple[T_co, U, V, W]]: ...
    @overload
    def zip(self, /, *datapipes: IterDataPipe[object]) -> IterDataPipe[tuple[Any, ...]]: ...
    def zip(self, /, *datapipes: IterDataPipe[object]) -> IterDataPipe[tuple[Any, ...]]:
        """Give tuples of one item from each pipe, until the shortest ends."""
        return pipe_after(self, combining.Zip("zip()", node_of(self), *map(node_of, datapipes)))

    def mux(self, *datapipes: IterDataPipe[U]) -> IterDataPipe[T_co | U]:
        """Give one item from each pipe in turn, for as many whole rounds as all of them last."""
        return pipe_after(
            self, combining.Mux(node_of(self), *map(node_of, datapipes), longest=False)
        )

    def mux_longest(self, *datapipes: IterDataPipe[U]) -> IterDataPipe[T_co | U]:
        """Give one item from each pipe in turn, passing over those that have ended.

        Example:
            >>> from typedmp.pipes import IterableWrapper
            >>> list(IterableWrapper("a").mux_longest(IterableWrapper(range(3))))
            ['a', 0, 1, 2]
        """
        return pipe_after(
            self, combining.Mux(node_of(self), *map(node_of, datapipes), longest=True)
        )

    @overload
    def zip_longest(self, b: IterDataPipe[U], /) -> IterDataPipe[tuple[T_co | None, U | None]]: ...
    @overload
    def zip_longest(
        self, b: IterDataPipe[U], /, *, fill_value: W
    ) -> IterDataPipe[tuple[T_co | W, U | W]]: ...
    @overload
    def zip_longest(
        self, b: IterDataPipe[U], c: IterDataPipe[V], /
    ) -> IterDataPipe[tuple[T_co | None, U | None, V | None]]: ...
    @overload
    def zip_longest(
        self, b: IterDataPipe[U], c: IterDataPipe[V], /, *, fill_value: W
    ) -> IterDataPipe[tuple[T_co | W, U | W, V | W]]: ...
    @overload
    def zip_longest(
        self, /, *datapipes: IterDataPipe[object], fill_value: object = None
    ) -> IterDataPipe[tuple[Any, ...]]: ...
    def zip_longest(
        self, /, *datapipes: IterDataPipe[object], fill_value: object = None
    ) -> IterDataPipe[tuple[Any, ...]]:
        """Give tuples of one item from each pipe, with `fill_value` for those that have ended.

        Example:
            >>> from typedmp.pipes import IterableWrapper
            >>> list(IterableWrapper("a").zip_longest(IterableWrapper(range(2)), fill_value="-"))
            [('a', 0), ('-', 1)]
        """
        inputs = node_of(self), *map(node_of, datapipes)
        return pipe_after(self, combining.ZipLongest("zip_longest()", *inputs, fill=fill_value))

    @overload
    def zip_with_map(
        self,
        map_datapipe: MapDataPipe[U],
        key_fn: Callable[[T_co], Hashable],
        merge_fn: None = None,
        keep_key: Literal[False] = False,
    ) -> IterDataPipe[tuple[T_co, U]]: ...
    @overload
    def zip_with_map(
        self,
        map_datapipe: MapDataPipe[U],
        key_fn: Callable[[T_co], Hashable],
        merge_fn: Callable[[T_co, U], V],
        keep_key: Literal[False] = False,
    ) -> IterDataPipe[V]: ...
    @overload
    def zip_with_map(
        self,
        map_datapipe: MapDataPipe[U],
        key_fn: Callable[[T_co], K],
        merge_fn: None = None,
        *,
        keep_key: Literal[True],
    ) -> IterDataPipe[tuple[K, tuple[T_co, U]]]: ...
    @overload
    def zip_with_map(
        self,
        map_datapipe: MapDataPipe[U],
        key_fn: Callable[[T_co], K],
        merge_fn: Callable[[T_co, U], V],
        keep_key: Literal[True],
    ) -> IterDataPipe[tuple[K, V]]: ...
    @overload
    def zip_with_map(
        self,
        map_datapipe: MapDataPipe[U],
        key_fn: Callable[[T_co], Hashable],
        merge_fn: Callable[[T_co, U], object] | None,
        keep_key: bool,
    ) -> IterDataPipe[Any]: ...
    def zip_with_map(
        self,
        map_datapipe: MapDataPipe[Any],
        key_fn: Callable[[Any], Hashable],
        merge_fn: Callable[[Any, Any], object] | None = None,
        keep_key: bool = False,
    ) -> IterDataPipe[Any]:
        """Pair each item with the value that a map-style pipe has for its key.

        Args:
            map_datapipe: Where the keys are looked up.
            key_fn: Gives an item's key.
            merge_fn: Makes the result from the item and the value. By default it is their tuple.
            keep_key: Give `(key, result)`.

        Raises:
            KeyError: While iterating, `map_datapipe` does not have an item's key.

        Example:
            >>> from typedmp.pipes import IterableWrapper, SequenceWrapper
            >>> prices = SequenceWrapper({"a": 10, "b": 20})
            >>> list(IterableWrapper(["b1", "a2"]).zip_with_map(prices, lambda name: name[0]))
            [('b1', 20), ('a2', 10)]
        """
        if not hasattr(type(map_datapipe), "to_iter_datapipe"):
            kind = type(map_datapipe).__name__
            raise TypeError(f"expected a MapDataPipe, not a {kind}: wrap it in SequenceWrapper")
        names = [name_of(fn) for fn in (key_fn, merge_fn) if fn is not None]
        merge = partial(calls.merged, merge_fn, keep_key)
        look_up = partial(calls.looked_up, map_datapipe, key_fn, merge)
        return pipe_after(
            self, Map(label("zip_with_map", *names, keep_key=keep_key), node_of(self), look_up)
        )

    @overload
    def zip_with_iter(
        self,
        ref_datapipe: IterDataPipe[U],
        key_fn: Callable[[T_co], Hashable],
        ref_key_fn: Callable[[U], Hashable] | None = None,
        *,
        keep_key: Literal[False] = False,
        buffer_size: int | None = 10_000,
    ) -> IterDataPipe[tuple[T_co, U]]: ...
    @overload
    def zip_with_iter(
        self,
        ref_datapipe: IterDataPipe[U],
        key_fn: Callable[[T_co], K],
        ref_key_fn: Callable[[U], Hashable] | None = None,
        *,
        keep_key: Literal[True],
        buffer_size: int | None = 10_000,
    ) -> IterDataPipe[tuple[K, tuple[T_co, U]]]: ...
    @overload
    def zip_with_iter(
        self,
        ref_datapipe: IterDataPipe[U],
        key_fn: Callable[[T_co], Hashable],
        ref_key_fn: Callable[[U], Hashable] | None = None,
        *,
        keep_key: Literal[False] = False,
        buffer_size: int | None = 10_000,
        merge_fn: Callable[[T_co, U], V],
    ) -> IterDataPipe[V]: ...
    @overload
    def zip_with_iter(
        self,
        ref_datapipe: IterDataPipe[U],
        key_fn: Callable[[T_co], K],
        ref_key_fn: Callable[[U], Hashable] | None = None,
        *,
        keep_key: Literal[True],
        buffer_size: int | None = 10_000,
        merge_fn: Callable[[T_co, U], V],
    ) -> IterDataPipe[tuple[K, V]]: ...
    @overload
    def zip_with_iter(
        self,
        ref_datapipe: IterDataPipe[U],
        key_fn: Callable[[T_co], Hashable],
        ref_key_fn: Callable[[U], Hashable] | None,
        keep_key: bool,
        buffer_size: int | None = 10_000,
        merge_fn: Callable[[T_co, U], object] | None = None,
    ) -> IterDataPipe[Any]: ...
    def zip_with_iter(
        self,
        ref_datapipe: IterDataPipe[Any],
        key_fn: Callable[[Any], Hashable],
        ref_key_fn: Callable[[Any], Hashable] | None = None,
        keep_key: bool = False,
        buffer_size: int | None = 10_000,
        merge_fn: Callable[[Any, Any], object] | None = None,
    ) -> IterDataPipe[Any]:
        """Pair each item with the one in `ref_datapipe` that has its key.

        Up to `buffer_size` items of `ref_datapipe` wait for their partners. More than that, or a
        key without a partner, is a BufferError.
        """
        keys = key_fn, ref_key_fn or key_fn
        text = label("zip_with_iter", *map(name_of, keys), keep_key=keep_key)
        merge = partial(calls.merged, merge_fn, keep_key)
        size = check.optional_count("buffer_size", buffer_size)
        return pipe_after(
            self, combining.Join(text, node_of(self), node_of(ref_datapipe), keys, merge, size)
        )
