"""Steps that look at one item at a time."""

from collections.abc import Callable, Generator, Iterable
from itertools import islice
from typing import Any

from typedmp._random import mix
from typedmp.pipes._graph.core import (
    MARK_EVERY,
    Cursor,
    Has,
    Items,
    Lane,
    Node,
    Scope,
    State,
    Trail,
    skip,
)
from typedmp.pipes._graph.foreign import Host
from typedmp.pipes._graph.shares import WHOLE, Share


class Same(Node):
    """Passes its input on. The base of steps that give one item for each, in order."""

    def length(self) -> int | None:
        return self.source.length()

    def fewer_than(self, count: int) -> bool:
        return self.source.fewer_than(count)

    def divides(self, share: Share) -> bool:
        return True

    def run(self, at: Cursor, saved: State) -> Items:
        source = at.open(self.source, saved)
        at.snapshot = source.state
        yield from source.items


class ShardingFilter(Same):
    aligned = True

    def __init__(self, source: Node) -> None:
        super().__init__("sharding_filter()", source, has=Has.MARKER)


class Local(Same):
    """Marks that what follows runs on one lane's items, wherever those were split off."""

    def __init__(self, source: Node) -> None:
        super().__init__("", source, has=Has.MARKER)


class FullSync(Same):
    """Tells whoever runs the pipe to end all ranks with the shortest."""


class Pinned(Same):
    """Tells whoever runs the pipe to pin what it delivers."""


class SetLength(Same):
    def __init__(self, source: Node, length: int) -> None:
        super().__init__(f"set_length({length})", source)
        self._length = length

    def length(self) -> int:
        return self._length


class Map(Same):
    keeps_order = True

    def __init__(
        self, label: str, source: Node, fn: Callable[[Any], object], has: Has = Has.USER_CODE
    ) -> None:
        super().__init__(label, source, has=has)
        self._fn = fn
        self._seeded = Has.CALLBACK in has

    def run(self, at: Cursor, saved: State) -> Items:
        source = (at.open_seeded if self._seeded else at.open)(self.source, saved)
        at.snapshot = source.state
        fn = self._fn
        # Not the built-in `map`, which takes a StopIteration from `fn` for the end of the data.
        for item in source.items:
            yield fn(item)


class Filter(Node):
    keeps_order = True

    def __init__(
        self, label: str, source: Node, keep: Callable[[Any], object], has: Has = Has.USER_CODE
    ) -> None:
        super().__init__(label, source, has=has)
        self._keep = keep
        self._seeded = Has.CALLBACK in has

    def fewer_than(self, count: int) -> bool:
        return self.source.fewer_than(count)

    def divides(self, share: Share) -> bool:
        return not share.exact

    def run(self, at: Cursor, saved: State) -> Items:
        source = (at.open_seeded if self._seeded else at.open)(self.source, saved)
        at.snapshot = source.state
        keep = self._keep
        for item in source.items:
            if keep(item):
                yield item


class FlatMap(Node):
    """Turns each item into any number of items."""

    def __init__(
        self,
        label: str,
        source: Node,
        expand: Callable[[Any], Iterable[Any]],
        has: Has = Has.USER_CODE,
    ) -> None:
        super().__init__(label, source, has=has)
        self._expand = expand
        self._foreign = Has.CALLBACK in has

    def divides(self, share: Share) -> bool:
        # With fewer inputs than lanes, such as one large file, some lanes would get nothing.
        return not share.exact and not self.source.fewer_than(share.count)

    def expander(self, at: Cursor) -> Callable[[Any], Iterable[Any]]:
        return self._expand

    def run(self, at: Cursor, saved: State) -> Items:
        place, given = saved or (None, 0)
        trail = Trail.open(at, place, seeded=self._foreign)
        at.snapshot = lambda: [trail.place(back=1 if given else 0), given]
        expand = self.expander(at)
        for item in trail.items:
            outputs = expand(item)
            if self._foreign and not isinstance(outputs, list | tuple | range | str):
                salt = mix(at.site, at.part.position(trail.position))
                outputs = Host(at, salt).read(outputs)
            rest = iter(outputs)
            try:
                skip(rest, given)
                for output in rest:
                    given += 1
                    yield output
            finally:
                if isinstance(rest, Generator):
                    rest.close()
            if given >= MARK_EVERY:
                trail.due = 0
            given = 0


class Flatten(FlatMap):
    """Undoes a grouping that a step made for itself, and so knows how many items come of it."""

    def __init__(self, label: str, groups: Node, length: Callable[[], int | None]) -> None:
        super().__init__(label, groups, iter, Has.NOTHING)
        self._length = length

    def length(self) -> int | None:
        return self._length()


class Contents(FlatMap):
    """Reads each file whole."""

    keeps_order = True

    def divides(self, share: Share) -> bool:
        return not share.exact


class Members(FlatMap):
    reads_archives = True


class Listing(FlatMap):
    """Lists folders. It is cheap and sorted, so every lane lists all and keeps its share."""

    def divides(self, share: Share) -> bool:
        return False

    def fewer_than(self, count: int) -> bool:
        if self.has is not Has.NOTHING:
            return False
        cursor = Cursor(self, Scope(Lane(), seed=0), WHOLE, None)
        try:
            return len(list(islice(cursor.items, count))) < count
        finally:
            cursor.close()


class Enumerate(Same):
    def __init__(self, label: str, source: Node, start: int) -> None:
        super().__init__(label, source)
        self._start = start

    def run(self, at: Cursor, saved: State) -> Items:
        taken, start = saved or (0, None)
        source = at.open(self.source, start, at.share.exactly())
        at.snapshot = lambda: [taken, source.state()]
        position, whole = at.share.position, at.share.count == 1
        for item in source.items:
            index = self._start + (taken if whole else position(taken))
            taken += 1
            yield index, item


class Header(Node):
    def __init__(self, source: Node, limit: int) -> None:
        super().__init__(f"header({limit})", source)
        self._limit = limit

    def length(self) -> int | None:
        length = self.source.length()
        return None if length is None else min(length, self._limit)

    def fewer_than(self, count: int) -> bool:
        return self._limit < count or self.source.fewer_than(count)

    def divides(self, share: Share) -> bool:
        return True

    def run(self, at: Cursor, saved: State) -> Items:
        taken, start = saved or (0, None)
        source = at.open(self.source, start, at.share.exactly())
        at.snapshot = lambda: [taken, source.state()]
        for item in islice(source.items, at.share.among(self._limit) - taken):
            taken += 1
            yield item
        at.release(source)
