"""`MapDataPipe`. It and `IterDataPipe` make each other, so their modules import each other."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from typing import Any, overload

from torch.utils.data import Dataset
from typing_extensions import TypeVar

from typedmp.pipes import _arguments as check
from typedmp.pipes import _lookups as lookups
from typedmp.pipes import _pipe
from typedmp.pipes._arguments import label, name_of
from typedmp.pipes._functions import calls
from typedmp.pipes._graph import Map
from typedmp.pipes._graph.steps.sources import Indices

T_co = TypeVar("T_co", covariant=True)
T = TypeVar("T")
U = TypeVar("U")
V = TypeVar("V")


class MapDataPipe(Dataset[T_co]):
    """Items by index. To write one, subclass this and define `__getitem__` and `__len__`.

    Example:
        >>> from typedmp.pipes import MapDataPipe
        >>> class Squares(MapDataPipe[int]):
        ...     def __getitem__(self, index: int) -> int:
        ...         return index**2
        ...     def __len__(self) -> int:
        ...         return 4
        >>> Squares().map(str).batch(2)[1]
        ['4', '9']
    """

    def __getitem__(self, index: Any) -> T_co:  # Any: an integer, or a mapping's key
        """The item at `index`."""
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__")

    def __len__(self) -> int:
        """The number of items."""
        raise TypeError(f"{type(self).__name__} must define __len__")

    def __iter__(self) -> Iterator[T_co]:
        """The items in order."""
        return (self[index] for index in lookups.keys_of(self))

    def __repr__(self) -> str:
        return label(type(self).__name__)

    def __typedmp_parts__(self) -> Sequence[lookups.Lookup]:
        return [self]

    def map(self, fn: Callable[[T_co], U]) -> MapDataPipe[U]:
        """Call `fn` on each item that is looked up."""
        return BuiltMap(lookups.Mapped(self, fn), f"{self!r}\n.map({name_of(fn)})")

    def batch(
        self: MapDataPipe[T], batch_size: int, drop_last: bool = False
    ) -> MapDataPipe[list[T]]:
        """Index lists of `batch_size` items. `drop_last` leaves out a short last one."""
        size = check.count("batch_size", batch_size)
        text = label("batch", size, drop_last=drop_last)
        return BuiltMap(lookups.Batched(self, size, drop_last), f"{self!r}\n.{text}")

    def concat(self, *datapipes: MapDataPipe[U]) -> MapDataPipe[T_co | U]:
        """Index the items of this pipe, and then those of each other."""
        text = _with_others("concat", self, datapipes)
        # A `concat` of a `concat` is one, so that a loop which adds pipes nests no lookups.
        sources = [source for pipe in (self, *datapipes) for source in pipe.__typedmp_parts__()]
        return BuiltMap(lookups.Joined(sources), text)

    @overload
    def zip(self, b: MapDataPipe[U], /) -> MapDataPipe[tuple[T_co, U]]: ...
    @overload
    def zip(self, b: MapDataPipe[U], c: MapDataPipe[V], /) -> MapDataPipe[tuple[T_co, U, V]]: ...
    @overload
    def zip(self, /, *datapipes: MapDataPipe[object]) -> MapDataPipe[tuple[Any, ...]]: ...
    def zip(self, /, *datapipes: MapDataPipe[object]) -> MapDataPipe[tuple[Any, ...]]:
        """Index tuples of one item from each pipe, up to the length of the shortest."""
        return BuiltMap(lookups.Zipped((self, *datapipes)), _with_others("zip", self, datapipes))

    def in_memory_cache(self, size: float | None = 4096) -> MapDataPipe[T_co]:
        """Keep each item when it is first looked up, for all workers and epochs.

        This is `typedmp.cached`, so an item must pickle, and each lookup gives a new copy.

        Args:
            size: The most MiB to keep, or None for no limit. Items that do not fit are made anew.

        Example:
            >>> from typedmp.pipes import SequenceWrapper
            >>> kept = SequenceWrapper("ab").map(list).in_memory_cache()
            >>> kept[0].clear()
            >>> kept[0]
            ['a']
        """
        kept = lookups.Cached.of(self, check.megabytes(size))
        return BuiltMap(kept, f"{self!r}\n.in_memory_cache()")

    def shuffle(
        self, *, indices: Sequence[Hashable] | None = None, seed: int | None = None
    ) -> _pipe.IterDataPipe[T_co]:
        """Give all items, or those at `indices`, in a new order each epoch or in that of `seed`."""
        seed = check.optional_count("seed", seed, 0)
        return _by_index(self, label("shuffle", seed=seed), indices, shuffled=True, seed=seed)

    def to_iter_datapipe(
        self, indices: Sequence[Hashable] | None = None
    ) -> _pipe.IterDataPipe[T_co]:
        """Give all items, or those at `indices`, in order."""
        return _by_index(self, "to_iter_datapipe()", indices, shuffled=False)


class BuiltMap(MapDataPipe[T_co]):
    """A map-style pipe that the library's own steps make up."""

    def __init__(self, lookup: lookups.Lookup, text: str) -> None:
        self._lookup = lookup
        self._text = text

    def __getitem__(self, index: Any) -> T_co:
        item: T_co = self._lookup[index]
        return item

    def __len__(self) -> int:
        return len(self._lookup)

    def __repr__(self) -> str:
        return self._text

    def __typedmp_parts__(self) -> Sequence[lookups.Lookup]:
        return self._lookup.sources if isinstance(self._lookup, lookups.Joined) else [self]

    def __typedmp_keys__(self) -> Sequence[Any]:
        return lookups.keys_of(self._lookup)


def _with_others(step: str, first: object, others: Sequence[object]) -> str:
    for other in others:
        if not issubclass(type(other), MapDataPipe):
            raise TypeError(f"{step} expected a MapDataPipe, not a {type(other).__name__}")
    inner = ",\n".join(map(repr, others)).replace("\n", "\n    ")
    return f"{first!r}\n.{step}(\n    {inner}\n)"


def _by_index(
    pipe: MapDataPipe[T],
    step: str,
    indices: Sequence[Hashable] | None,
    *,
    shuffled: bool,
    seed: int | None = None,
) -> _pipe.IterDataPipe[T]:
    sized = pipe if indices is None else list(indices)
    keys = partial(lookups.keys_of, pipe) if indices is None else partial(calls.unchanged, sized)
    order = Indices(repr(pipe), sized, keys, shuffled=shuffled, seed=seed)
    return _pipe.Built(Map(step, order, pipe.__getitem__))
