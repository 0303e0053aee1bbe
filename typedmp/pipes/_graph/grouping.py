"""Steps that put several items together."""

import random
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import islice
from typing import Any

from typedmp._random import mix
from typedmp.pipes._graph.core import Cursor, Has, Items, Node, State, Trail
from typedmp.pipes._graph.elementwise import Enumerate, FlatMap
from typedmp.pipes._graph.shares import Share
from typedmp.pipes._graph.shuffling import Shuffle, seed_of


def count_batches(length: int, size: int, drop_last: bool) -> int:
    return length // size if drop_last else -(-length // size)


class Batch(Node):
    def __init__(self, label: str, source: Node, size: int, drop_last: bool = False) -> None:
        super().__init__(label, source)
        self.size = size
        self._drop_last = drop_last

    def length(self) -> int | None:
        length = self.source.length()
        return None if length is None else count_batches(length, self.size, self._drop_last)

    def divides(self, share: Share) -> bool:
        return True

    def run(self, at: Cursor, saved: State) -> Items:
        size = self.size
        source = at.open(self.source, saved, at.share.exactly(size))
        at.snapshot = source.state
        while batch := list(islice(source.items, size)):
            if len(batch) == size or not self._drop_last:
                yield batch


class Buckets(FlatMap):
    """`bucketbatch`: cuts each pool into buckets, sorts each, and cuts those into batches."""

    def __init__(
        self,
        label: str,
        source: Node,
        sizes: tuple[int, int, int],
        sort: Callable[[list[Any]], Iterable[Any]] | None,
        *,
        drop_last: bool,
        rolling: bool,
    ) -> None:
        self._batch, self._bucket, pool = sizes
        self._mixes = sort is None or pool > self._bucket
        self._sort, self._drop_last, self._ungrouped = sort, drop_last, source
        if rolling and self._mixes:
            source = Shuffle("", source, pool, None)
        has = Has.SEED if sort is None else Has.SEED | Has.USER_CODE
        super().__init__(label, Enumerate("", Batch("", source, pool), 0), iter, has)

    def length(self) -> int | None:
        length = self._ungrouped.length()
        return None if length is None else count_batches(length, self._batch, self._drop_last)

    def expander(self, at: Cursor) -> Callable[[Any], Iterable[Any]]:
        seed = seed_of(at, None, same_in_all_lanes=not self.marked)

        def batches_of(numbered: tuple[int, list[Any]]) -> list[list[Any]]:
            number, pool = numbered
            shuffle = random.Random(mix(seed, number)).shuffle
            if self._mixes and at.scope.shuffle:
                shuffle(pool)
            batches: list[list[Any]] = []
            for bucket in _cut(pool, self._bucket):
                batches += _cut(list(self._sort(bucket)) if self._sort else bucket, self._batch)
            if self._drop_last:
                batches = [batch for batch in batches if len(batch) == self._batch]
            if self._sort and at.scope.shuffle:
                shuffle(batches)
            return batches

        return batches_of


def _cut(items: list[Any], size: int) -> list[list[Any]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


class GroupBy(Node):
    """The state is a place before the oldest open group, and where each open group began."""

    def __init__(
        self,
        label: str,
        source: Node,
        key: Callable[[Any], Hashable],
        *,
        keep_key: bool,
        buffer_size: int,
        group_size: int | None,
        least: int,
        drop_remaining: bool,
    ) -> None:
        super().__init__(label, source, has=Has.USER_CODE)
        self._key = key
        self._keep_key = keep_key
        self._buffer_size = buffer_size
        self._group_size = group_size
        self._least = least
        self._drop_remaining = drop_remaining

    def run(self, at: Cursor, saved: State) -> Items:
        place, resumed_at, open_before = saved or (None, 0, ())
        trail = Trail.open(at, place, seeded=True)
        reopened: set[int] = set(open_before)
        groups: dict[Hashable, list[Any]] = {}
        began: dict[Hashable, int] = {}
        places: dict[Hashable, State] = {}
        held = 0

        def snapshot() -> State:
            oldest = next(iter(places.values()), None) or trail.place()
            return [oldest, trail.position, list(began.values())]

        def take(key: Hashable) -> Any:
            nonlocal held
            at.snapshot = snapshot
            group = groups.pop(key)
            held -= len(group)
            del began[key], places[key]
            return (key, group) if self._keep_key else group

        for item in trail.items:
            key, position = self._key(item), trail.position
            if key not in groups:
                if position <= resumed_at and position not in reopened:
                    continue
                groups[key], began[key], places[key] = [], position, trail.place(back=1)
            groups[key].append(item)
            held += 1
            if len(groups[key]) == self._group_size:
                yield take(key)
            elif held == self._buffer_size:
                key = max(groups, key=lambda each: len(groups[each]))
                size = len(groups[key])
                if size < self._least and not self._drop_remaining:
                    raise RuntimeError(
                        f"groupby's buffer of {held} items is full, and its largest group, "
                        f"{key!r}, has {size} of the {self._least} items it needs. Raise "
                        "buffer_size, lower guaranteed_group_size, or pass drop_remaining=True."
                    )
                group = take(key)
                if size >= self._least:
                    yield group
        for key in list(groups):
            yield take(key)


class Runs(Node):
    """Groups neighbours, by a function that reads one item past each group."""

    def __init__(
        self, label: str, source: Node, group: Callable[[Iterator[Any]], Iterable[Any]]
    ) -> None:
        super().__init__(label, source)
        self._group = group

    def divides(self, share: Share) -> bool:
        return not share.exact and _splits_by_archive(self.source, share)

    def run(self, at: Cursor, saved: State) -> Items:
        trail, ended = Trail.open(at, saved), False

        def inputs() -> Items:
            nonlocal ended
            yield from trail.items
            ended = True

        for group in self._group(inputs()):
            at.snapshot = lambda: trail.place(back=0 if ended else 1)
            yield group


def _splits_by_archive(node: Node, share: Share) -> bool:
    """Whether a loose share of `node` keeps the members of each archive together."""
    while node.keeps_order and len(node.inputs) == 1:
        node = node.source
    return node.reads_archives and node.divides(share)
