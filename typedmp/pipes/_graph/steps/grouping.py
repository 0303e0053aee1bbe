"""Steps that put several items together."""

import random
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Self

from typedmp._loader import cannot_resume
from typedmp._random import mix
from typedmp.pipes._graph.core import (
    Counting,
    Has,
    Items,
    Node,
    Shard,
    Skipped,
    State,
    StepCursor,
    TrackedInput,
    guarded,
)
from typedmp.pipes._graph.core.kept_draws import with_kept_draws
from typedmp.pipes._graph.steps.elementwise import Enumerate
from typedmp.pipes._graph.steps.flattening import FlatMap
from typedmp.pipes._graph.steps.shuffling import Shuffle, seed_of


def count_batches(length: int, size: int, drop_last: bool) -> int:
    return length // size if drop_last else -(-length // size)


class Batch(Node):
    """Gives lists of a fixed number of items."""

    def __init__(self, label: str, source: Node, size: int, drop_last: bool = False) -> None:
        super().__init__(label, source)
        self.size = size
        self._drop_last = drop_last

    def count(self, counting: Counting) -> int | None:
        length = counting.of(self.source, counting.shard.exactly(self.size))
        return None if length is None else count_batches(length, self.size, self._drop_last)

    def divides(self, shard: Shard) -> bool:
        return True

    def run(self, at: StepCursor, saved: State) -> Items:
        size = self.size
        source = at.open(self.source, saved, at.shard.exactly(size))
        at.snapshot = source.state
        while batch := list(islice(source.items, size)):
            if len(batch) == size or not self._drop_last:
                yield batch


class Rounds(Batch):
    """The items that `round_robin_demux` deals in one round. A skipped one keeps its turn."""

    carries_skipped = True


class Turn(Node):
    """One pipe of `round_robin_demux`: its item of each round. The last round may be short."""

    def __init__(self, label: str, branch: Node, rounds: Rounds, index: int) -> None:
        super().__init__(label, branch)
        self._rounds = rounds
        self._index = index

    def copy(self, inputs: Sequence[Node], copies: dict[Any, Any], **changes: object) -> Self:
        return super().copy(inputs, copies, _rounds=copies[self._rounds], **changes)

    def count(self, counting: Counting) -> int | None:
        size = self._rounds.size
        dealt = counting.of(self._rounds.source, counting.shard.exactly(size))
        return None if dealt is None else Shard(self._index, size).among(dealt)

    def divides(self, shard: Shard) -> bool:
        return True

    def run(self, at: StepCursor, saved: State) -> Items:
        source = at.open(self.source, saved)
        at.snapshot = source.state
        for items in source.items:
            yield from items[self._index : self._index + 1]


class Buckets(FlatMap):
    """`bucketbatch`: cuts each pool into buckets, sorts each, and cuts those into batches."""

    may_fail = False  # A whole pool would be lost as if it were one item.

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
        self._pool = pool
        self._mixes = sort is None or pool > self._bucket
        self._sort, self._drop_last, self._ungrouped = sort, drop_last, source
        if rolling and self._mixes:
            source = Shuffle("", source, pool, None)
        has = Has.SEED if sort is None else Has.SEED | Has.USER_CODE
        super().__init__(label, Enumerate("", Batch("", source, pool), 0), iter, has)

    def copy(self, inputs: Sequence[Node], copies: dict[Any, Any], **changes: object) -> Self:
        return super().copy(inputs, copies, _ungrouped=copies[self._ungrouped], **changes)

    def reads_records(self) -> bool:
        return False

    def count(self, counting: Counting) -> int | None:
        length = counting.of(self._ungrouped, counting.shard.exactly(self._pool))
        return None if length is None else count_batches(length, self._batch, self._drop_last)

    def expander(self, at: StepCursor) -> Callable[[Any], Iterable[Any]]:
        seed = seed_of(at, None, same_in_all_shards=not self.marked)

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

        return with_kept_draws(at, batches_of)

    def evidence_for(self, item: Any) -> Callable[[Any], int] | None:
        """Which of the pool's items a batch has, since those may be augmented afresh."""
        if self._sort is None:
            return None
        places = {_identity(each): place for place, each in enumerate(item[1])}
        return lambda batch: mix(0, *(places.get(_identity(each), -1) for each in batch))


def _identity(item: object) -> object:
    return item if type(item) in (int, float, str, bytes) else id(item)


def _cut(items: list[Any], size: int) -> list[list[Any]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


@dataclass(slots=True)
class _Group:
    items: list[Any]
    began: int
    """Its first item's position. It goes by that, since keys may differ between processes."""
    place: State
    """The input's, before that item."""
    checksum: int = 0
    """Of its items' positions."""


class GroupBy(Node):
    """Groups items by key.

    The state is a place before the oldest open group, and where each open group began.
    """

    looks_at_items = rereads = True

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

    def run(self, at: StepCursor, saved: State) -> Items:
        place, resumed_at, open_before, *notes = saved or (None, 0, ())
        tracked = TrackedInput.open(at, place, seeded=True)
        tracked.read_before = resumed_at
        key_of = guarded(at, with_kept_draws(at, self._key), draws=True)
        reopened: set[int] = set(open_before)
        groups: dict[Hashable, _Group] = {}
        held, read_the_end = 0, False
        decisions = at.scope.context.ledger.open(at, notes[1:])
        saved_checksum: list[int] = notes[:1]

        def checksum() -> int:
            return sum(group.checksum for group in groups.values())

        def snapshot() -> State:
            oldest = next(iter(groups.values())).place if groups else tracked.save()
            state = [oldest, tracked.position + read_the_end, [g.began for g in groups.values()]]
            return [*state, checksum(), *decisions.so_far] if decisions else state

        def check_reopened() -> None:
            if saved_checksum and saved_checksum.pop() != checksum():
                raise cannot_resume(self.label, "read again, its items fall into other groups")

        def take(key: Hashable) -> Any:
            nonlocal held
            check_reopened()
            at.snapshot = snapshot
            items = groups.pop(key).items
            held -= len(items)
            return (key, items) if self._keep_key else items

        for item in tracked.items:
            key, position = key_of(item), tracked.position
            if key.__class__ is Skipped:
                if position > resumed_at:
                    key.take_out(at)
                continue
            if is_new := position > resumed_at:
                check_reopened()
            if (group := groups.get(key)) is None:
                if not is_new and position not in reopened:
                    continue
                group = groups[key] = _Group([], position, tracked.save(back=1))
            group.checksum += mix(group.began, position) >> 32
            if is_new and decisions is not None:
                decisions.add(group.began)
            group.items.append(item)
            held += 1
            if len(group.items) == self._group_size:
                yield take(key)
            elif held == self._buffer_size:
                key = max(groups, key=lambda each: len(groups[each].items))
                size = len(groups[key].items)
                if size < self._least and not self._drop_remaining:
                    raise RuntimeError(
                        f"groupby's buffer of {held} items is full, and its largest group, "
                        f"{key!r}, has {size} of the {self._least} items it needs. Raise "
                        "buffer_size, lower guaranteed_group_size, or pass drop_remaining=True."
                    )
                largest = take(key)
                if size >= self._least:
                    yield largest
        # A resume then knows that errors after the last item have been reported.
        read_the_end = at.scope.context.skips_errors
        for key in list(groups):
            yield take(key)


class Runs(Node):
    """Groups neighbours, by a function that reads one item past each group."""

    looks_at_items = rereads = True

    def __init__(
        self, label: str, source: Node, group: Callable[[Iterator[Any]], Iterable[Any]]
    ) -> None:
        super().__init__(label, source)
        self._group = group

    def divides(self, shard: Shard) -> bool:
        return not shard.exact and _splits_by_archive(self.source, shard)

    def run(self, at: StepCursor, saved: State) -> Items:
        tracked, ended = TrackedInput.open(at, saved), False

        def inputs() -> Items:
            nonlocal ended
            yield from tracked.items
            ended = True

        for group in self._group(inputs()):
            at.snapshot = lambda: tracked.save(back=0 if ended else 1)
            yield group


def _splits_by_archive(node: Node, shard: Shard) -> bool:
    """Whether a loose shard of `node` keeps the members of each archive together."""
    while node.keeps_order and len(node.inputs) == 1:
        node = node.source
    return node.reads_archives and node.divides(shard)
