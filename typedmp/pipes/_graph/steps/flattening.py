"""Steps that turn each item into any number of items."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice, repeat
from types import GeneratorType
from typing import Any

from typedmp._random import mix
from typedmp.pipes._graph.core import (
    MARK_EVERY,
    WHOLE,
    Attempts,
    Counting,
    Has,
    Items,
    Node,
    Scope,
    Shard,
    ShardContext,
    Skipped,
    State,
    StepCursor,
    TrackedInput,
    data_has_changed,
    name_item,
    skip,
)
from typedmp.pipes._graph.steps.user_code import UserCode

_MADE_ALREADY = list, tuple, range, str
"""Iterating these runs none of the user's code."""


class FlatMap(Node):
    """Gives the items of a function's result, for each item.

    The state is the place before the current input, and how many of its outputs have been given.
    """

    carries_skipped = True
    may_fail = True
    """Whether `retries=` and `skip_errors=` apply to the function."""

    def __init__(
        self,
        label: str,
        source: Node,
        expand: Callable[[Any], Iterable[Any]],
        has: Has = Has.USER_CODE,
    ) -> None:
        super().__init__(label, source, has=has)
        self._expand = expand
        self._seeded = Has.CALLBACK in has

    def divides(self, shard: Shard) -> bool:
        # With fewer inputs than shards, such as one large file, some shards would get nothing.
        return not shard.exact and not self.source.fewer_than(shard.count)

    def expander(self, at: StepCursor) -> Callable[[Any], Iterable[Any]]:
        return self._expand

    def run(self, at: StepCursor, saved: State) -> Items:
        place, given = saved or (None, 0)
        tracked = TrackedInput.open(at, place, seeded=self._seeded)
        tracked.read_before += bool(given)
        at.snapshot = lambda: [tracked.save(back=1 if given else 0), given]
        expand = self.expander(at)

        def begin(outputs: Iterable[Any]) -> Iterator[Any]:
            if not self._seeded or isinstance(outputs, _MADE_ALREADY):
                return iter(outputs)
            salt = mix(at.site, at.part.position(tracked.position))
            return UserCode(at, salt).read(lambda: iter(outputs))

        guards = self.may_fail and at.scope.context.handles_errors
        for item in tracked.items:
            rest: Iterator[Any]
            if guards:
                rest = self._guarded(at, lambda each: begin(expand(each)), item, given)
            else:
                rest = begin(expand(item))
            try:
                if given and not guards:
                    skip(rest, given)
                for output in rest:
                    given += 1
                    yield output
            finally:
                if isinstance(rest, GeneratorType):
                    rest.close()
            if given >= MARK_EVERY:
                tracked.next_mark = 0
            given = 0

    def _guarded(
        self, at: StepCursor, expand: Callable[[Any], Iterable[Any]], item: Any, given: int
    ) -> Items:
        """An input's outputs after the first `given`. If it fails for good, a `Skipped` is last."""
        if item.__class__ is Skipped:
            item.check_shift(at)
            yield from [item][given:]
            return
        attempts, resumed_at = Attempts(at, item, draws=self._seeded), given
        while True:
            read = 0
            rest: Iterator[Any] = iter(())
            try:
                rest = iter(expand(item))
                with at.reread():  # Pipes that the function reads have reported this stretch.
                    for _ in islice(rest, given):
                        read += 1
                for output in rest if read == given else ():
                    read = given = read + 1
                    yield output
                break
            except Exception as error:
                if read + 1 == resumed_at == given and at.scope.context.skips_errors:
                    return  # The last output before the resume was the `Skipped` for this error.
                # Without a seed, later steps have drawn from the same generators meanwhile.
                same_draws = given == resumed_at or at.scope.context.reseed is not None
                if not attempts.again(error, same_draws=same_draws):
                    name = name_item(at, item)
                    failed = Skipped(f"all after item {given} of {name}" if given else name, error)
                    failed.check_shift(at)
                    yield failed
                    return
            finally:
                if isinstance(rest, GeneratorType):
                    rest.close()
        if read + 1 < given:  # One more may have been the `Skipped` for an error that has gone.
            raise data_has_changed()


class Repeat(FlatMap):
    """Gives each item several times in a row."""

    def __init__(self, source: Node, times: int) -> None:
        super().__init__(f"repeat({times})", source, partial(repeat, times=times), Has.NOTHING)
        self._times = times

    may_fail = False
    """A `Skipped` is repeated like any item, and is reported once."""

    def count(self, counting: Counting) -> int | None:
        length = counting.of(self.source)
        return None if length is None else length * self._times


class Contents(FlatMap):
    """Reads each file whole."""

    keeps_order = True

    def divides(self, shard: Shard) -> bool:
        return not shard.exact


class Members(FlatMap):
    """Gives the files in each archive."""

    reads_archives = True


class Listing(FlatMap):
    """Lists folders. It is cheap and sorted, so every shard lists all and keeps its own."""

    def divides(self, shard: Shard) -> bool:
        return False

    def at_most(self, enough: int) -> int | None:
        if self.has is not Has.NOTHING:
            return None
        cursor = StepCursor(self, Scope(ShardContext(), seed=0), WHOLE, None)
        try:
            return sum(1 for _ in islice(cursor.items, enough))
        finally:
            cursor.close()
