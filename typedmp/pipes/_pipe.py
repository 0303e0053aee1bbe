"""`IterDataPipe`, with the methods that set its order and say how it runs."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterator
from enum import IntEnum
from functools import partial
from typing import Any, overload

from typing_extensions import TypeVar

from typedmp._engine import LoadablePipe
from typedmp.pipes import _arguments as check
from typedmp.pipes import _lookups as lookups
from typedmp.pipes import _map_pipe
from typedmp.pipes._arguments import label
from typedmp.pipes._graph import Node
from typedmp.pipes._graph.running import LoadableGraph, all_items, iterate
from typedmp.pipes._graph.steps import (
    background,
    cycling,
    elementwise,
    markers,
    mixture,
    shuffling,
)
from typedmp.pipes._graph.steps.caching import Cache
from typedmp.pipes._graph.steps.user_iterables import UserIterable
from typedmp.pipes._methods.base import node_of
from typedmp.pipes._methods.columns import ColumnMethods
from typedmp.pipes._methods.files import FileMethods
from typedmp.pipes._methods.groups import GroupMethods
from typedmp.pipes._methods.items import ItemMethods
from typedmp.pipes._methods.joins import JoinMethods
from typedmp.pipes._methods.records import RecordMethods
from typedmp.pipes._methods.splits import SplitMethods
from typedmp.pipes._methods.tokens import TokenMethods

T_co = TypeVar("T_co", covariant=True)
U = TypeVar("U")


class IterDataPipe(
    ItemMethods[T_co],
    ColumnMethods[T_co],
    GroupMethods[T_co],
    TokenMethods[T_co],
    JoinMethods[T_co],
    SplitMethods[T_co],
    FileMethods[T_co],
    RecordMethods[T_co],
):
    """A stream of items that can be iterated any number of times.

    A method returns a new pipe and leaves this one as it is. To write a pipe of your own,
    subclass this and define `__iter__`, and `__len__` if the length is known. With
    `state_dict` and `load_state_dict` it resumes without reading its items again. With an
    `is_replicable` that returns False it runs once, in the training process, not in each worker.

    Example:
        >>> from typedmp.pipes import IterDataPipe
        >>> class Squares(IterDataPipe[int]):
        ...     def __iter__(self):
        ...         return (n * n for n in range(4))
        >>> list(Squares().filter(bool).batch(2))
        [[1, 4], [9]]
    """

    @abstractmethod
    def __iter__(self) -> Iterator[T_co]:
        """Start an epoch."""

    def __len__(self) -> int:
        """The number of items in an epoch. Raises TypeError where that is not known."""
        raise TypeError(f"{type(self).__name__} has no known length: state it with set_length()")

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        return "\n".join(node_of(self).lines())

    def __add__(self, other: IterDataPipe[U]) -> IterDataPipe[T_co | U]:  # type: ignore[override]  # pyright: ignore[reportIncompatibleMethodOverride]  # torch's ChainDataset could not be split
        return self.concat(other)

    def __typedmp_stream__(self) -> LoadablePipe:
        return LoadableGraph(node_of(self))

    def __typedmp_has_own_iter__(self) -> bool:
        return type(self).__iter__ is not vars(Built)["__iter__"]

    def __typedmp_node__(self) -> Node:
        fields: list[Any] = [*self.__dict__.values()]
        # A list of pipes is short, and a list of data may be huge.
        held = [
            each
            for value in fields
            for each in (value[:100] if value.__class__ in (list, tuple) else [value])
            if issubclass(each.__class__, IterDataPipe) and each is not self
        ]
        return UserIterable(label(type(self).__name__), self, *map(node_of, held))

    def __typedmp_add_step__(self, step: Callable[[Node], Node]) -> IterDataPipe[Any]:
        return Built(step(node_of(self)))

    def shuffle(
        self, *, buffer_size: int = shuffling.DEFAULT_BUFFER, seed: int | None = None
    ) -> IterDataPipe[T_co]:
        """Shuffle through a buffer: differently in each epoch, or always alike with `seed`."""
        size, seed = check.count("buffer_size", buffer_size), check.optional_count("seed", seed, 0)
        text = label("shuffle", buffer_size=size, seed=seed)
        return Built(shuffling.Shuffle(text, node_of(self), size, seed))

    def header(self, limit: int | None = 10) -> IterDataPipe[T_co]:
        """Give the first `limit` items, or all with None. An endless pipe then has that length."""
        if limit is None:
            return self
        return Built(elementwise.Header(node_of(self), check.count("limit", limit, 0)))

    def cycle(self, count: int | None = None) -> IterDataPipe[T_co]:
        """Go through the pipe `count` times, or for ever. Each round is shuffled anew."""
        return Built(cycling.Cycle(node_of(self), check.optional_count("count", count, 0)))

    def named(self, name: str) -> IterDataPipe[T_co]:
        """Give this source a name, by which states and `loader.progress.sources` know it.

        A `SampleMultiplexer` of named sources resumes with other weights and other sources. The
        functions inside a named source may be renamed.
        """
        return Built(mixture.Named(node_of(self), check.name(name)))

    def set_length(self, length: int) -> IterDataPipe[T_co]:
        """Say what `len()` is. The items stay as they are, and shards count equal parts of it."""
        return Built(elementwise.SetLength(node_of(self), check.count("length", length, 0)))

    def in_memory_cache(self, size: float | None = 4096) -> IterDataPipe[T_co]:
        """Keep the items of the first whole epoch, and give those from then on.

        More than about `size` MiB in one worker is a BufferError. The cache outlasts the workers,
        because they hand it to the training process. Items that cannot be pickled stay behind.
        """
        return Built(Cache(node_of(self), check.megabytes(size)))

    def prefetch(self, buffer_size: int = 10) -> IterDataPipe[T_co]:
        """Read up to `buffer_size` items ahead on a thread.

        Threads share the global random generators. So after functions of yours it reads without a
        thread if the loader has a seed, or if every shard repeats those functions.
        """
        return Built(background.Prefetch(node_of(self), check.count("buffer_size", buffer_size)))

    def pin_memory(self) -> IterDataPipe[T_co]:
        """Deliver the final items' tensors in page-locked memory, if there is an accelerator."""
        return Built(markers.Pinned("pin_memory()", node_of(self)))

    def sharding_filter(self, sharding_group_filter: IntEnum | None = None) -> IterDataPipe[T_co]:
        """Split the items among workers and ranks here. What follows sees one worker's items.

        One of torch's `SHARDING_PRIORITIES` changes nothing: the first marker does all splitting.
        """
        check.sharding_group(sharding_group_filter)
        return Built(markers.ShardingFilter(node_of(self)))

    def sharding_round_robin_dispatch(
        self, sharding_group_filter: IntEnum | None = None, *, buffer_size: int = 10_000
    ) -> IterDataPipe[T_co]:
        """Run what precedes this once, in the training process, and deal its items to the workers.

        A worker that falls `buffer_size` items behind another gets a BufferError.
        `sharding_group_filter` is as for `sharding_filter`.
        """
        check.sharding_group(sharding_group_filter)
        return Built(markers.Dispatch(node_of(self), check.count("buffer_size", buffer_size)))

    def fullsync(self) -> IterDataPipe[T_co]:
        """End on all ranks of the default process group as soon as one of them runs out.

        It acts on the items that the whole pipe delivers, wherever it stands in the chain.
        """
        return Built(markers.FullSync("fullsync()", node_of(self)))

    @overload
    def to_map_datapipe(
        self: IterDataPipe[tuple[Hashable, U]], *, size: float | None = 4096
    ) -> _map_pipe.MapDataPipe[U]: ...
    @overload
    def to_map_datapipe(
        self, key_value_fn: Callable[[T_co], tuple[Hashable, U]], *, size: float | None = 4096
    ) -> _map_pipe.MapDataPipe[U]: ...
    def to_map_datapipe(
        self,
        key_value_fn: Callable[[Any], tuple[Hashable, Any]] | None = None,
        *,
        size: float | None = 4096,
    ) -> _map_pipe.MapDataPipe[Any]:
        """Look values up by key. The pairs are read into at most `size` MiB when first needed."""
        pairs = node_of(self if key_value_fn is None else self.map(key_value_fn))
        table = lookups.Collected(partial(all_items, pairs), check.megabytes(size))
        return _map_pipe.BuiltMap(table, "\n".join([*pairs.lines(), ".to_map_datapipe()"]))


class Built(IterDataPipe[T_co]):
    """A pipe that the library's own steps make up."""

    def __init__(self, node: Node) -> None:
        self._node = node

    def __iter__(self) -> Iterator[T_co]:
        return iterate(self._node, None if self.__typedmp_has_own_iter__() else self)

    def __typedmp_node__(self) -> Node:
        return super().__typedmp_node__() if self.__typedmp_has_own_iter__() else self._node

    def __len__(self) -> int:
        if (length := self._node.length()) is None:
            raise TypeError("this pipe has no known length: state it with set_length()")
        return length
