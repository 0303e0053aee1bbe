"""The methods that put items into batches and groups."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, overload

from typing_extensions import TypeVar

from typedmp._data import default_collate
from typedmp.pipes import _arguments as check
from typedmp.pipes._arguments import label, name_of
from typedmp.pipes._functions import calls
from typedmp.pipes._graph import FlatMap, Has, Map
from typedmp.pipes._graph.steps import (
    grouping,
    shuffling,
)
from typedmp.pipes._methods.base import PipeBase, node_of, pipe_after

if TYPE_CHECKING:
    from typedmp.pipes._pipe import IterDataPipe

T_co = TypeVar("T_co", covariant=True)
T = TypeVar("T")
U = TypeVar("U")
K = TypeVar("K", bound=Hashable)


class GroupMethods(PipeBase[T_co]):
    """The methods of `IterDataPipe` that make or undo groups of items."""

    def batch(
        self: GroupMethods[T], batch_size: int, drop_last: bool = False
    ) -> IterDataPipe[list[T]]:
        """Give lists of `batch_size` items. `drop_last` leaves out a short last one."""
        size = check.count("batch_size", batch_size)
        text = label("batch", size, drop_last=drop_last)
        return pipe_after(self, grouping.Batch(text, node_of(self), size, drop_last))

    @overload
    def unbatch(self: GroupMethods[list[U]], unbatch_level: Literal[1] = 1) -> IterDataPipe[U]: ...
    @overload
    def unbatch(
        self: GroupMethods[list[list[U]]], unbatch_level: Literal[2]
    ) -> IterDataPipe[U]: ...
    @overload
    def unbatch(self, unbatch_level: int) -> IterDataPipe[Any]: ...
    def unbatch(self, unbatch_level: int = 1) -> IterDataPipe[Any]:
        """Undo `unbatch_level` levels of lists, or all of them with -1."""
        level = check.count("unbatch_level", unbatch_level, -1)
        text = label("unbatch", "" if level == 1 else level)
        return pipe_after(
            self, FlatMap(text, node_of(self), partial(calls.unbatched, level), Has.NOTHING)
        )

    def bucketbatch(
        self: GroupMethods[T],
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
        return pipe_after(
            self,
            grouping.Buckets(text, source, sizes, sort_key, drop_last=drop_last, rolling=rolling),
        )

    def in_batch_shuffle(
        self: GroupMethods[Sequence[U]], *, seed: int | None = None
    ) -> IterDataPipe[list[U]]:
        """Shuffle the items inside each batch: anew in each epoch, or always alike with `seed`.

        Example:
            >>> from typedmp.pipes import IterableWrapper
            >>> [sorted(batch) for batch in IterableWrapper(range(4)).batch(2).in_batch_shuffle()]
            [[0, 1], [2, 3]]
        """
        seed = check.optional_count("seed", seed, 0)
        text = label("in_batch_shuffle", seed=seed)
        return pipe_after(self, shuffling.InBatchShuffle(text, node_of(self), seed))

    @overload
    def collate(self: GroupMethods[Sequence[object]]) -> IterDataPipe[Any]: ...
    @overload
    def collate(self, collate_fn: Callable[[T_co], U]) -> IterDataPipe[U]: ...
    def collate(self, collate_fn: Callable[[Any], object] = default_collate) -> IterDataPipe[Any]:
        """Make tensors of each batch. `collate(collate_as(Batch))` gives them a type."""
        has = Has.WORK if collate_fn is default_collate else Has.USER_CODE
        return pipe_after(
            self, Map(label("collate", name_of(collate_fn)), node_of(self), collate_fn, has)
        )

    @overload
    def groupby(
        self: GroupMethods[T],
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
        self: GroupMethods[T],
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
        return pipe_after(self, node)
