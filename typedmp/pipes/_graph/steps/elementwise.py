"""Steps that give at most one item for each that they read."""

from collections.abc import Callable
from itertools import islice
from typing import Any

from typedmp.pipes._graph.core import (
    Counting,
    Has,
    Items,
    Node,
    Shard,
    Skipped,
    State,
    StepCursor,
    guarded,
)
from typedmp.pipes._graph.core.kept_draws import with_kept_draws
from typedmp.pipes._graph.core.keyed_draws import KeyedDraws
from typedmp.pipes._graph.core.remembering import with_trial


class Same(Node):
    """Passes its input on. The base of steps that give one item for each, in order."""

    carries_skipped = True

    def count(self, counting: Counting) -> int | None:
        return counting.of(self.source)

    def at_most(self, enough: int) -> int | None:
        return self.source.at_most(enough)

    def divides(self, shard: Shard) -> bool:
        return True

    def run(self, at: StepCursor, saved: State) -> Items:
        source = at.open(self.source, saved)
        at.snapshot = source.state
        yield from source.items


class SetLength(Same):
    """Has the length that the user states."""

    def __init__(self, source: Node, length: int) -> None:
        super().__init__(f"set_length({length})", source)
        self._length = length

    def count(self, counting: Counting) -> int | None:
        if self.source.length() == self._length:
            return counting.of(self.source)
        return counting.even_part(self._length)


class Map(Same):
    """Gives a function's result for each item."""

    keeps_order = True

    def __init__(
        self, label: str, source: Node, fn: Callable[[Any], object], has: Has = Has.USER_CODE
    ) -> None:
        super().__init__(label, source, has=has)
        self._fn = fn
        self._seeded = Has.CALLBACK in has
        self.function = fn if self._seeded else None

    def run(self, at: StepCursor, saved: State) -> Items:
        name = f"map {self.height}"  # Once it stops counting, its state is that of its input.
        is_keyed = saved.__class__ is dict and name in saved
        made, has_drawn, start = saved[name] if is_keyed else (0, False, saved)
        source = (at.open_seeded if self._seeded else at.open)(self.source, start)
        fn = with_kept_draws(at, with_trial(at, self._fn)) if self._seeded else self._fn
        fn = guarded(at, fn, draws=self._seeded)
        draws = KeyedDraws(at, has_drawn=has_drawn)
        if draws.is_on and (is_keyed or saved is None) and at.steers_a_resume():
            at.snapshot = lambda: {name: [made, draws.has_drawn, source.state()]}
            for item in source.items:
                result, made = draws.call(made, fn, item), made + 1
                yield result
                if not draws.is_on:
                    break
        at.snapshot = source.state
        # Not the built-in `map`, which takes a StopIteration from `fn` for the end of the data.
        for item in source.items:
            yield fn(item)


class Filter(Node):
    """Keeps the items for which a function is true."""

    keeps_order = True
    carries_skipped = True
    looks_at_items = True

    def __init__(
        self, label: str, source: Node, keep: Callable[[Any], object], has: Has = Has.USER_CODE
    ) -> None:
        super().__init__(label, source, has=has)
        self._keep = keep
        self._seeded = Has.CALLBACK in has
        self.function, self.chooses = keep if self._seeded else None, self._seeded

    def at_most(self, enough: int) -> int | None:
        return self.source.at_most(enough)

    def divides(self, shard: Shard) -> bool:
        return not shard.exact

    def run(self, at: StepCursor, saved: State) -> Items:
        name = f"filter {self.height}"  # Outside a loader, its state is that of its input.
        is_counted = saved.__class__ is dict and name in saved
        judged, has_drawn, start, *digest = saved[name] if is_counted else (0, False, saved)
        source = (at.open_seeded if self._seeded else at.open)(self.source, start)
        keep = with_kept_draws(at, with_trial(at, self._keep)) if self._seeded else self._keep
        keep = guarded(at, keep, draws=self._seeded)
        draws = KeyedDraws(at, has_drawn=has_drawn)
        so_far = (judged, digest[0] if digest else -1) if is_counted else ()
        decisions = at.scope.context.ledger.open(at, so_far)

        def snapshot() -> State:
            digest = () if decisions is None else decisions.so_far[1:]
            return {name: [judged, draws.has_drawn, source.state(), *digest]}

        is_keyed = draws.is_on and (is_counted or saved is None)
        at.snapshot = snapshot if is_keyed or decisions else source.state
        if not (is_keyed or decisions or at.scope.context.skips_errors):
            for item in source.items:
                if keep(item):
                    yield item
            return
        for item in source.items:
            if is_keyed:
                verdict, is_keyed = draws.call(judged, keep, item), draws.is_on
            else:
                verdict = keep(item)
            judged += 1
            if decisions is not None and (decisions.failures or verdict.__class__ is Skipped):
                verdict = decisions.failing_as_before(at, judged, item, verdict)
            is_kept = bool(verdict)  # A `Skipped` keeps the item's place.
            if decisions is not None:
                decisions.add(is_kept)
            if isinstance(verdict, Skipped):
                verdict.check_shift(at)  # The item might not have been kept.
                yield verdict
            elif is_kept:
                yield item


class Enumerate(Same):
    """Numbers the items. A skipped one keeps its number."""

    def __init__(self, label: str, source: Node, start: int) -> None:
        super().__init__(label, source)
        self._start = start

    def count(self, counting: Counting) -> int | None:
        return counting.of(self.source, counting.shard.exactly())

    def run(self, at: StepCursor, saved: State) -> Items:
        taken, start = saved or (0, None)
        source = at.open(self.source, start, at.shard.exactly())
        at.snapshot = lambda: [taken, source.state()]
        position, whole = at.shard.position, at.shard.count == 1
        for item in source.items:
            index = self._start + (taken if whole else position(taken))
            taken += 1
            yield item if item.__class__ is Skipped else (index, item)


class Header(Node):
    """Gives the first items. A skipped one counts among them."""

    carries_skipped = True

    def __init__(self, source: Node, limit: int) -> None:
        super().__init__(f"header({limit})", source)
        self.limit = limit

    def never_ends(self) -> bool:
        return False

    def count(self, counting: Counting) -> int | None:
        if self.source.endless:
            # An endless step whose input ends is a `cycle`, which gives nothing if that is empty.
            inputs = [each for node in self.source.walk() if node.endless for each in node.inputs]
            if all(node.endless or node.length() != 0 for node in inputs):
                return counting.shard.among(self.limit)
        length = counting.of(self.source, counting.shard.exactly())
        return None if length is None else min(length, counting.shard.among(self.limit))

    def at_most(self, enough: int) -> int | None:
        most = self.source.at_most(enough)
        return self.limit if most is None else min(most, self.limit)

    def divides(self, shard: Shard) -> bool:
        return True

    def run(self, at: StepCursor, saved: State) -> Items:
        taken, start = saved or (0, None)
        source = at.open(self.source, start, at.shard.exactly())
        at.snapshot = lambda: [taken, source.state()]
        for item in islice(source.items, at.shard.among(self.limit) - taken):
            taken += 1
            yield item
        at.release(source)
