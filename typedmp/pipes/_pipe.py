"""`IterDataPipe` and `MapDataPipe`, each of which can make the other.

The methods give the types and check the arguments. The work is done by the nodes in `_graph`.
"""

from __future__ import annotations

import copy as copying
from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from enum import IntEnum
from functools import partial
from typing import Any, Literal, TypeVarTuple, overload

from torch.utils.data import Dataset
from typing_extensions import TypeIs, TypeVar

from typedmp._data import default_collate
from typedmp._engine.streams import LoadablePipe
from typedmp.pipes import _arguments as check
from typedmp.pipes import _calls as calls
from typedmp.pipes import _lookups as lookups
from typedmp.pipes._arguments import label, name_of
from typedmp.pipes._calls import Column, Columns
from typedmp.pipes._file_steps import FileSteps
from typedmp.pipes._graph import background, combining, elementwise, grouping, shuffling
from typedmp.pipes._graph.caching import Cache
from typedmp.pipes._graph.copying import deep_copy
from typedmp.pipes._graph.core import Has, Node
from typedmp.pipes._graph.dispatching import Dispatch
from typedmp.pipes._graph.elementwise import Filter, FlatMap, Flatten, Map
from typedmp.pipes._graph.foreign import Apply, Foreign
from typedmp.pipes._graph.forking import Branch, Fork
from typedmp.pipes._graph.running import PipeStream, iterate, whole_pass
from typedmp.pipes._graph.sources import Indices

T_co = TypeVar("T_co", covariant=True)
T = TypeVar("T")
U = TypeVar("U")
V = TypeVar("V")
W = TypeVar("W")
K = TypeVar("K", bound=Hashable)
Ts = TypeVarTuple("Ts")

# In the signatures below, `Any` stands where the types cannot follow: a column chosen at run
# time, a nesting of unknown depth, or a value that a file or the default collation decides.


class IterDataPipe(FileSteps[T_co]):
    """A stream of items that can be iterated any number of times.

    A method returns a new pipe and leaves this one as it is. To write a pipe of your own,
    subclass this and define `__iter__`, and `__len__` if the length is known.
    """

    @abstractmethod
    def __iter__(self) -> Iterator[T_co]:
        """Start a pass."""

    def __len__(self) -> int:
        """The number of items in a whole pass. Raises TypeError where that is not known."""
        raise TypeError(f"{type(self).__name__} has no known length: state it with set_length()")

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        return "\n".join(node_of(self).lines())

    def __add__(self, other: IterDataPipe[U]) -> IterDataPipe[T_co | U]:  # type: ignore[override]  # pyright: ignore[reportIncompatibleMethodOverride]  # torch's ChainDataset could not be split
        return self.concat(other)

    def __typedmp_stream__(self) -> LoadablePipe:
        return PipeStream(node_of(self))

    def __typedmp_add_step__(self, step: Callable[[Node], Node]) -> IterDataPipe[Any]:
        return Built(step(node_of(self)))

    # One item at a time

    @overload
    def map(self, fn: Callable[[T_co], U]) -> IterDataPipe[U]: ...
    @overload
    def map(
        self, fn: Callable[..., object], input_col: Columns, output_col: Column | None = None
    ) -> IterDataPipe[Any]: ...
    def map(
        self,
        fn: Callable[..., object],
        input_col: Columns | None = None,
        output_col: Column | None = None,
    ) -> IterDataPipe[Any]:
        """Call `fn` on each item.

        With `input_col` it is called on those columns. Its result replaces them in a copy of the
        item, or goes to `output_col`, where -1 appends.
        """
        text = label("map", name_of(fn), input_col=input_col, output_col=output_col)
        return Built(Map(text, node_of(self), calls.on_columns(fn, input_col, output_col)))

    def starmap(self: IterDataPipe[tuple[*Ts]], fn: Callable[[*Ts], U]) -> IterDataPipe[U]:
        """Call `fn` with the fields of each tuple as its arguments."""
        return Built(Map(label("starmap", name_of(fn)), node_of(self), partial(calls.star, fn)))

    @overload
    def map_batches(
        self: IterDataPipe[T], fn: Callable[[list[T]], Iterable[U]], batch_size: int
    ) -> IterDataPipe[U]: ...
    @overload
    def map_batches(
        self, fn: Callable[[list[Any]], Iterable[U]], batch_size: int, input_col: Columns
    ) -> IterDataPipe[U]: ...
    def map_batches(
        self,
        fn: Callable[[list[Any]], Iterable[Any]],
        batch_size: int,
        input_col: Columns | None = None,
    ) -> IterDataPipe[Any]:
        """Call `fn` on lists of `batch_size` items, or of their `input_col`, and flatten."""
        batches = grouping.Batch("", node_of(self), check.count("batch_size", batch_size))
        text = label("map_batches", name_of(fn), batch_size, input_col=input_col)
        return Built(FlatMap(text, batches, calls.of_batched_columns(fn, input_col)))

    @overload
    def threadpool_map(
        self, fn: Callable[[T_co], U], *, scheduled_tasks: int = 128, max_workers: int | None = None
    ) -> IterDataPipe[U]: ...
    @overload
    def threadpool_map(
        self,
        fn: Callable[..., object],
        input_col: Columns,
        output_col: Column | None = None,
        scheduled_tasks: int = 128,
        max_workers: int | None = None,
    ) -> IterDataPipe[Any]: ...
    def threadpool_map(
        self,
        fn: Callable[..., object],
        input_col: Columns | None = None,
        output_col: Column | None = None,
        scheduled_tasks: int = 128,
        max_workers: int | None = None,
    ) -> IterDataPipe[Any]:
        """`map` on a pool of threads, in order, with up to `scheduled_tasks` items under way."""
        tasks = check.count("scheduled_tasks", scheduled_tasks)
        workers = check.optional_count("max_workers", max_workers)
        text = label("threadpool_map", name_of(fn), input_col=input_col, output_col=output_col)
        call = calls.on_columns(fn, input_col, output_col)
        return Built(background.ThreadMap(text, node_of(self), call, tasks, workers))

    @overload
    def flatmap(self, fn: Callable[[T_co], Iterable[U]]) -> IterDataPipe[U]: ...
    @overload
    def flatmap(self: IterDataPipe[Iterable[U]]) -> IterDataPipe[U]: ...
    @overload
    def flatmap(self, fn: Callable[..., Iterable[U]], input_col: Columns) -> IterDataPipe[U]: ...
    def flatmap(
        self, fn: Callable[..., Iterable[Any]] = calls.unchanged, input_col: Columns | None = None
    ) -> IterDataPipe[Any]:
        """Give the items of `fn(item)`, or without `fn` those of each item itself."""
        text = label("flatmap", name_of(fn), input_col=input_col)
        return Built(FlatMap(text, node_of(self), calls.of_columns(fn, input_col)))

    @overload
    def filter(self, filter_fn: Callable[[T_co], object]) -> IterDataPipe[T_co]: ...
    @overload
    def filter(
        self, filter_fn: Callable[..., object], input_col: Columns
    ) -> IterDataPipe[T_co]: ...
    def filter(
        self, filter_fn: Callable[..., object], input_col: Columns | None = None
    ) -> IterDataPipe[T_co]:
        """Keep the items for which `filter_fn`, given the item or its `input_col`, is true."""
        text = label("filter", name_of(filter_fn), input_col=input_col)
        return Built(Filter(text, node_of(self), calls.of_columns(filter_fn, input_col)))

    def narrow(self, guard: Callable[[T_co], TypeIs[U]]) -> IterDataPipe[U]:
        """`filter` by a `TypeIs` function, whose type the items then have."""
        return Built(Filter(label("narrow", name_of(guard)), node_of(self), guard))

    def of_type(self, kind: type[U]) -> IterDataPipe[U]:
        """Keep the instances of `kind`."""
        keep = partial(calls.is_instance, kind)
        keep(None)  # Refuses, now, what `isinstance` cannot take.
        text = label("of_type", getattr(kind, "__name__", kind))
        return Built(Filter(text, node_of(self), keep, Has.NOTHING))

    def drop_none(self: IterDataPipe[U | None]) -> IterDataPipe[U]:
        """Keep the items that are not None."""
        return Built(Filter("drop_none()", node_of(self), calls.is_present, Has.NOTHING))

    def enumerate(self, starting_index: int = 0) -> IterDataPipe[tuple[int, T_co]]:
        """Give `(index, item)`."""
        text = label("enumerate", starting_index or "")
        return Built(elementwise.Enumerate(text, node_of(self), starting_index))

    def apply(self, fn: Callable[[Iterator[T_co]], Iterable[U]]) -> IterDataPipe[U]:
        """Pass the items through a function of an iterator, such as a generator function.

        It is called once a pass. A resume replays it from the start of the pass.
        """
        return Built(Apply(label("apply", name_of(fn)), node_of(self), fn))

    # Groups

    def batch(
        self: IterDataPipe[T], batch_size: int, drop_last: bool = False
    ) -> IterDataPipe[list[T]]:
        """Give lists of `batch_size` items. `drop_last` leaves out a short last one."""
        size = check.count("batch_size", batch_size)
        text = label("batch", size, drop_last=drop_last)
        return Built(grouping.Batch(text, node_of(self), size, drop_last))

    @overload
    def unbatch(self: IterDataPipe[list[U]], unbatch_level: Literal[1] = 1) -> IterDataPipe[U]: ...
    @overload
    def unbatch(
        self: IterDataPipe[list[list[U]]], unbatch_level: Literal[2]
    ) -> IterDataPipe[U]: ...
    @overload
    def unbatch(self, unbatch_level: int) -> IterDataPipe[Any]: ...
    def unbatch(self, unbatch_level: int = 1) -> IterDataPipe[Any]:
        """Undo `unbatch_level` levels of lists, or all of them with -1."""
        level = check.count("unbatch_level", unbatch_level, -1)
        text = label("unbatch", "" if level == 1 else level)
        return Built(FlatMap(text, node_of(self), partial(calls.unbatched, level), Has.NOTHING))

    def bucketbatch(
        self: IterDataPipe[T],
        batch_size: int,
        drop_last: bool = False,
        batch_num: int = 100,
        bucket_num: int = 1,
        sort_key: Callable[[list[T]], Iterable[T]] | None = None,
        use_in_batch_shuffle: bool = True,
    ) -> IterDataPipe[list[T]]:
        """Give batches of similar items, in a random order.

        A pool of `bucket_num` buckets is shuffled, and each bucket of `batch_num` batches is put
        in order by `sort_key`, which takes the list and returns it sorted. With
        `use_in_batch_shuffle=False`, items also move between neighbouring pools.
        """
        size = check.count("batch_size", batch_size)
        bucket = size * check.count("batch_num", batch_num)
        sizes = size, bucket, bucket * check.count("bucket_num", bucket_num)
        rolling, sort = not use_in_batch_shuffle, sort_key and name_of(sort_key)
        text = label("bucketbatch", size, drop_last, batch_num, bucket_num, sort, not rolling)
        source = node_of(self)
        return Built(
            grouping.Buckets(text, source, sizes, sort_key, drop_last=drop_last, rolling=rolling)
        )

    @overload
    def collate(self: IterDataPipe[Sequence[object]]) -> IterDataPipe[Any]: ...
    @overload
    def collate(self, collate_fn: Callable[[T_co], U]) -> IterDataPipe[U]: ...
    def collate(self, collate_fn: Callable[[Any], object] = default_collate) -> IterDataPipe[Any]:
        """Make tensors of each batch. `collate(collate_as(Batch))` gives them a type."""
        has = Has.WORK if collate_fn is default_collate else Has.USER_CODE
        return Built(Map(label("collate", name_of(collate_fn)), node_of(self), collate_fn, has))

    @overload
    def groupby(
        self: IterDataPipe[T],
        group_key_fn: Callable[[T], Hashable],
        *,
        keep_key: Literal[False] = False,
        buffer_size: int = 10_000,
        group_size: int | None = None,
        guaranteed_group_size: int | None = None,
        drop_remaining: bool = False,
    ) -> IterDataPipe[list[T]]: ...
    @overload
    def groupby(
        self: IterDataPipe[T],
        group_key_fn: Callable[[T], K],
        *,
        keep_key: Literal[True],
        buffer_size: int = 10_000,
        group_size: int | None = None,
        guaranteed_group_size: int | None = None,
        drop_remaining: bool = False,
    ) -> IterDataPipe[tuple[K, list[T]]]: ...
    def groupby(
        self,
        group_key_fn: Callable[[Any], Hashable],
        *,
        keep_key: bool = False,
        buffer_size: int = 10_000,
        group_size: int | None = None,
        guaranteed_group_size: int | None = None,
        drop_remaining: bool = False,
    ) -> IterDataPipe[Any]:
        """Give lists of the items that have the same key.

        A group is given when it has `group_size` items, when it is the largest in a full buffer,
        or at the end. One that a full buffer forces out with fewer than `guaranteed_group_size`
        items (by default `group_size`) is an error, or is dropped with `drop_remaining`.
        """
        most = check.count("buffer_size", buffer_size)
        size = check.optional_count("group_size", group_size)
        least = check.optional_count("guaranteed_group_size", guaranteed_group_size) or size or 0
        if not least <= (size or 0) <= most:
            raise ValueError("groupby needs guaranteed_group_size <= group_size <= buffer_size")
        text = label("groupby", name_of(group_key_fn), buffer_size=most, group_size=size)
        node = grouping.GroupBy(
            text,
            node_of(self),
            group_key_fn,
            keep_key=keep_key,
            buffer_size=most,
            group_size=size,
            least=least,
            drop_remaining=drop_remaining,
        )
        return Built(node)

    # Order and length

    def shuffle(
        self, *, buffer_size: int = shuffling.DEFAULT_BUFFER, seed: int | None = None
    ) -> IterDataPipe[T_co]:
        """Shuffle through a buffer: differently on each pass, or always alike with `seed`."""
        size, seed = check.count("buffer_size", buffer_size), check.optional_count("seed", seed, 0)
        text = label("shuffle", buffer_size=size, seed=seed)
        return Built(shuffling.Shuffle(text, node_of(self), size, seed))

    def header(self, limit: int | None = 10) -> IterDataPipe[T_co]:
        """Give the first `limit` items, or all with None."""
        if limit is None:
            return self
        return Built(elementwise.Header(node_of(self), check.count("limit", limit, 0)))

    def cycle(self, count: int | None = None) -> IterDataPipe[T_co]:
        """Go through the pipe `count` times, or for ever. Each round is shuffled anew."""
        return Built(combining.Cycle(node_of(self), check.optional_count("count", count, 0)))

    def set_length(self, length: int) -> IterDataPipe[T_co]:
        """Say what `len()` is. The items stay as they are."""
        return Built(elementwise.SetLength(node_of(self), check.count("length", length, 0)))

    # Several pipes into one

    def concat(self, *datapipes: IterDataPipe[U]) -> IterDataPipe[T_co | U]:
        """Give the items of this pipe, and then those of each other."""
        return Built(combining.Concat("concat()", node_of(self), *map(node_of, datapipes)))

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
        return Built(combining.Zip("zip()", node_of(self), *map(node_of, datapipes)))

    def mux(self, *datapipes: IterDataPipe[U]) -> IterDataPipe[T_co | U]:
        """Give one item from each pipe in turn, for as many whole rounds as all of them last."""
        rounds = combining.Zip("", node_of(self), *map(node_of, datapipes))
        length = partial(calls.interleaved_length, rounds.length, len(rounds.inputs))
        return Built(Flatten("mux()", rounds, length))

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
        return Built(combining.Join(text, node_of(self), node_of(ref_datapipe), keys, merge, size))

    # One pipe into several

    def fork(
        self: IterDataPipe[T],
        num_instances: int,
        buffer_size: int = 1000,
        copy: Literal["shallow", "deep"] | None = None,
    ) -> list[IterDataPipe[T]]:
        """Make pipes that each give every item, from one reading where they run together.

        One may lead another by `buffer_size` items (-1 for any number) before a BufferError.
        """
        copiers = {None: None, "shallow": copying.copy, "deep": deep_copy}
        if copy not in copiers:
            raise ValueError(f"copy must be None, 'shallow' or 'deep', not {copy!r}")
        return _branches("fork", node_of(self), num_instances, buffer_size, copy=copiers[copy])

    def demux(
        self: IterDataPipe[T],
        num_instances: int,
        classifier_fn: Callable[[T], int | None],
        drop_none: bool = False,
        buffer_size: int = 1000,
    ) -> list[IterDataPipe[T]]:
        """Send each item to the pipe that `classifier_fn` numbers. It buffers like `fork`."""
        route = partial(calls.classified, classifier_fn, num_instances, drop_none)
        source = Map("", node_of(self), route)
        return _branches("demux", source, num_instances, buffer_size, by=name_of(classifier_fn))

    @overload
    def unzip(
        self: IterDataPipe[tuple[U, V]], sequence_length: Literal[2], buffer_size: int = 1000
    ) -> tuple[IterDataPipe[U], IterDataPipe[V]]: ...
    @overload
    def unzip(
        self: IterDataPipe[tuple[U, V, W]], sequence_length: Literal[3], buffer_size: int = 1000
    ) -> tuple[IterDataPipe[U], IterDataPipe[V], IterDataPipe[W]]: ...
    @overload
    def unzip(
        self: IterDataPipe[Sequence[U]],
        sequence_length: int,
        buffer_size: int = 1000,
        columns_to_skip: Sequence[int] | None = None,
    ) -> tuple[IterDataPipe[U], ...]: ...
    def unzip(
        self,
        sequence_length: int,
        buffer_size: int = 1000,
        columns_to_skip: Sequence[int] | None = None,
    ) -> tuple[IterDataPipe[Any], ...]:
        """Make one pipe of each column. It buffers like `fork`."""
        width = check.count("sequence_length", sequence_length)
        columns = [column for column in range(width) if column not in (columns_to_skip or ())]
        size = check.count("buffer_size", buffer_size, -1)
        fork = Fork(
            "unzip", node_of(self), check.count("the number of columns", len(columns)), size
        )
        return tuple(
            Built(
                Map(
                    f"unzip({width})[{column}]",
                    Branch("", fork, index),
                    partial(calls.column_of, column, width),
                    Has.NOTHING,
                )
            )
            for index, column in enumerate(columns)
        )

    @overload
    def random_split(
        self: IterDataPipe[T],
        weights: Mapping[K, float],
        seed: int,
        total_length: int | None = None,
    ) -> list[IterDataPipe[T]]: ...
    @overload
    def random_split(
        self, weights: Mapping[K, float], seed: int, total_length: int | None = None, *, target: K
    ) -> IterDataPipe[T_co]: ...
    def random_split(
        self,
        weights: Mapping[K, float],
        seed: int,
        total_length: int | None = None,
        *,
        target: K | None = None,
    ) -> list[IterDataPipe[Any]] | IterDataPipe[Any]:
        """Split the items into parts in proportion to `weights`, or give only the part `target`.

        The parts are the same on every pass, so a shuffle before the split keeps one order.
        """
        source, seed = node_of(self), check.count("seed", seed, 0)
        if source.marked:
            raise ValueError(
                "random_split after a sharding marker would give other parts for another number "
                "of workers: split first"
            )
        total = source.length() if total_length is None else total_length
        if total is None:
            raise TypeError("random_split needs total_length, since this pipe has no length")
        if target is not None and target not in weights:
            raise KeyError(f"target {target!r} is not among the weights' keys {list(weights)}")
        shares = check.weights("random_split", weights.values())
        sizes = shuffling.apportion(check.count("total_length", total, 0), shares)
        text = label("random_split", sizes, seed=seed)
        parts: list[IterDataPipe[Any]] = [
            Built(shuffling.Split(f"{text}[{index}]", source, sizes, index, seed))
            for index in range(len(sizes))
        ]
        return parts if target is None else parts[list(weights).index(target)]

    # How it runs

    def in_memory_cache(self, size: float | None = 4096) -> IterDataPipe[T_co]:
        """Keep the items of the first whole pass, and give those from then on.

        More than about `size` MiB in one worker is a BufferError.
        """
        return Built(Cache(node_of(self), check.megabytes(size)))

    def prefetch(self, buffer_size: int = 10) -> IterDataPipe[T_co]:
        """Read up to `buffer_size` items ahead on a thread."""
        return Built(background.Prefetch(node_of(self), check.count("buffer_size", buffer_size)))

    def pin_memory(self) -> IterDataPipe[T_co]:
        """Deliver the final items' tensors in page-locked memory, if there is an accelerator."""
        return Built(elementwise.Pinned("pin_memory()", node_of(self)))

    def sharding_filter(self, sharding_group_filter: IntEnum | None = None) -> IterDataPipe[T_co]:
        """Split the items among workers and ranks here. What follows sees one worker's items.

        One of torch's `SHARDING_PRIORITIES` changes nothing: the first marker does all splitting.
        """
        check.sharding_group(sharding_group_filter)
        return Built(elementwise.ShardingFilter(node_of(self)))

    def sharding_round_robin_dispatch(
        self, sharding_group_filter: IntEnum | None = None, *, buffer_size: int = 10_000
    ) -> IterDataPipe[T_co]:
        """Run what precedes this once, in the training process, and deal its items to the workers.

        A worker that falls `buffer_size` items behind another gets a BufferError.
        `sharding_group_filter` is as for `sharding_filter`.
        """
        check.sharding_group(sharding_group_filter)
        return Built(Dispatch(node_of(self), check.count("buffer_size", buffer_size)))

    def fullsync(self) -> IterDataPipe[T_co]:
        """End on all ranks of the default process group as soon as one of them runs out."""
        return Built(elementwise.FullSync("fullsync()", node_of(self)))

    @overload
    def to_map_datapipe(
        self: IterDataPipe[tuple[Hashable, U]], *, size: float | None = 4096
    ) -> MapDataPipe[U]: ...
    @overload
    def to_map_datapipe(
        self, key_value_fn: Callable[[T_co], tuple[Hashable, U]], *, size: float | None = 4096
    ) -> MapDataPipe[U]: ...
    def to_map_datapipe(
        self,
        key_value_fn: Callable[[Any], tuple[Hashable, Any]] | None = None,
        *,
        size: float | None = 4096,
    ) -> MapDataPipe[Any]:
        """Look values up by key. The pairs are read into at most `size` MiB when first needed."""
        pairs = node_of(self if key_value_fn is None else self.map(key_value_fn))
        table = lookups.Collected(partial(whole_pass, pairs), check.megabytes(size))
        return BuiltMap(table, "\n".join([*pairs.lines(), ".to_map_datapipe()"]))


class Built(IterDataPipe[T_co]):
    """A pipe that the library's own steps make up."""

    def __init__(self, node: Node) -> None:
        self._node = node

    def __iter__(self) -> Iterator[T_co]:
        return iterate(self._node, self if _iterates_as_built(self) else None)

    def __len__(self) -> int:
        if (length := self._node.length()) is None:
            raise TypeError("this pipe has no known length: state it with set_length()")
        return length


def _iterates_as_built(pipe: Any) -> bool:
    return pipe.__class__.__iter__ is vars(Built)["__iter__"]


def node_of(pipe: Any) -> Node:
    kind: type = pipe.__class__
    if not issubclass(kind, IterDataPipe):
        is_map = issubclass(kind, MapDataPipe)
        remedy = "call to_iter_datapipe()" if is_map else "wrap it in IterableWrapper"
        raise TypeError(f"expected an IterDataPipe, not a {kind.__name__}: {remedy}")
    if _iterates_as_built(pipe):
        node: Node = pipe._node
        return node
    fields: list[Any] = [*pipe.__dict__.values()]
    # A list of pipes is short, and a list of data may be huge.
    held = [
        each
        for value in fields
        for each in (value[:100] if value.__class__ in (list, tuple) else [value])
        if issubclass(each.__class__, IterDataPipe) and each is not pipe
    ]
    return Foreign(label(kind.__name__), pipe, *map(node_of, held))


def _branches(
    name: str,
    source: Node,
    count: int,
    buffer_size: int,
    *,
    by: str | None = None,
    copy: Callable[[Any], Any] | None = None,
) -> list[IterDataPipe[Any]]:
    count, size = check.count("num_instances", count), check.count("buffer_size", buffer_size, -1)
    fork = Fork(name, source, count, size, routed=by is not None, copy=copy)
    text = label(name, count, by) if by else label(name, count)
    return [Built(Branch(f"{text}[{index}]", fork, index)) for index in range(count)]


class MapDataPipe(Dataset[T_co]):
    """Items by index. To write one, subclass this and define `__getitem__` and `__len__`."""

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
        return BuiltMap(lookups.Joined((self, *datapipes)), _with_others("concat", self, datapipes))

    @overload
    def zip(self, b: MapDataPipe[U], /) -> MapDataPipe[tuple[T_co, U]]: ...
    @overload
    def zip(self, b: MapDataPipe[U], c: MapDataPipe[V], /) -> MapDataPipe[tuple[T_co, U, V]]: ...
    @overload
    def zip(self, /, *datapipes: MapDataPipe[object]) -> MapDataPipe[tuple[Any, ...]]: ...
    def zip(self, /, *datapipes: MapDataPipe[object]) -> MapDataPipe[tuple[Any, ...]]:
        """Index tuples of one item from each pipe, up to the length of the shortest."""
        return BuiltMap(lookups.Zipped((self, *datapipes)), _with_others("zip", self, datapipes))

    def shuffle(
        self, *, indices: Sequence[Hashable] | None = None, seed: int | None = None
    ) -> IterDataPipe[T_co]:
        """Give all items, or those at `indices`, in a new order each pass or in that of `seed`."""
        seed = check.optional_count("seed", seed, 0)
        return _by_index(self, label("shuffle", seed=seed), indices, shuffled=True, seed=seed)

    def to_iter_datapipe(self, indices: Sequence[Hashable] | None = None) -> IterDataPipe[T_co]:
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
) -> IterDataPipe[T]:
    sized = pipe if indices is None else list(indices)
    keys = partial(lookups.keys_of, pipe) if indices is None else partial(calls.unchanged, sized)
    order = Indices(repr(pipe), sized, keys, shuffled=shuffled, seed=seed)
    return Built(Map(step, order, pipe.__getitem__))
