"""Steps that read several inputs."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice, zip_longest
from typing import Any

from typedmp._random import current_key, reseed
from typedmp.pipes._graph.core import (
    WHOLE,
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
from typedmp.pipes._graph.steps.caching import Cache
from typedmp.pipes._graph.steps.flattening import FlatMap
from typedmp.pipes._graph.steps.forking import Branch, Fork, forks_of
from typedmp.pipes._graph.steps.grouping import Batch
from typedmp.pipes._graph.steps.markers import Dispatch, dispatch_nodes


class Concat(Node):
    """Gives the items of each input in turn.

    A `concat` of a `concat` is one node, so that a loop which adds pipes builds no deep graph.
    """

    carries_skipped = True

    def __init__(self, first: Node, *others: Node) -> None:
        super().__init__("concat()", first, *others)
        self._calls: tuple[int, ...] = (len(others),)
        """How many inputs each call of `concat` has added."""
        if isinstance(first, Concat):
            self.inputs, self._calls = first.inputs + others, first._calls + self._calls
            self.follows_a_join = first.follows_a_join

    def own_lines(self) -> list[str]:
        others = iter(self.inputs[1:])
        return [line for added in self._calls for line in self._call(list(islice(others, added)))]

    def count(self, counting: Counting) -> int | None:
        return counting.of_all(sum)

    def divides(self, shard: Shard) -> bool:
        return not shard.exact

    def run(self, at: StepCursor, saved: State) -> Items:
        first, start = self._place(saved)
        added = ((n + 1, call) for call, count in enumerate(self._calls) for n in range(count))
        arguments = [(0, 0), *added]
        for index in range(first, len(self.inputs)):
            source = at.open(self.inputs[index], start, scope=at.branch(*arguments[index]))
            at.snapshot = partial(_in_input, index, source)
            yield from source.items
            at.release(source)
            start = None

    def _place(self, saved: State) -> tuple[int, State]:
        if saved.__class__ is dict:
            return saved["input"], saved["state"]
        # 0.2.0 saved `[argument, its state]` for each call, from the last one inwards.
        for call in reversed(range(len(self._calls))):
            argument, saved = saved or (0, None)
            if argument:
                return sum(self._calls[:call]) + argument, saved
        return 0, saved


def _in_input(index: int, source: StepCursor) -> State:
    return {"input": index, "state": source.state()}


class Zip(Node):
    """Gives tuples of one item from each input. A skipped item takes its partners with it."""

    aligned = True
    carries_skipped = True

    def __init__(self, label: str, *inputs: Node) -> None:
        super().__init__(label, *inputs)
        self.pairs_inputs = bool(label)
        for fork in forks_read_apart(self, Dispatch):
            if Has.SEED in fork.source.has and dispatch_nodes(fork.source):
                raise ValueError(
                    f"one branch of {fork.name} is dispatched a second time and another is not, so "
                    "their items would be paired wrongly. Keep only the first dispatch."
                )
        for fork in forks_read_apart(self, Cache):
            if Has.SEED in fork.source.has or (label and Has.CALLBACK in fork.source.has):
                raise ValueError(
                    f"a cached branch of {fork.name} keeps its first order and random draws while "
                    "another gets new ones, so their items would be paired wrongly. Cache before "
                    "the branches part, or after joining them."
                )

    def never_ends(self) -> bool:
        return all(node.endless for node in self.inputs)

    def count(self, counting: Counting) -> int | None:
        return counting.of_all(min, counting.shard.exactly())

    def pairs_with_others(self, path: Sequence[Node]) -> bool:
        """Not if they come from before a fork that every input reads, and so move alike in all."""
        forks = {node.fork for node in path if isinstance(node, Branch)}
        is_common = bool(forks.intersection(*map(forks_of, self.inputs)))
        return bool(self.label) and len(self.inputs) > 1 and not is_common

    def tuples(self, sources: Sequence[StepCursor]) -> Iterator[tuple[Any, ...]]:
        return zip(*sources, strict=False)

    def divides(self, shard: Shard) -> bool:
        # Branches with different shards read their source apart, and would pair different draws.
        readings = {each for node in self.inputs for each in _readings(node, shard.exactly())}
        return len(readings) == len({fork for fork, _ in readings})

    def run(self, at: StepCursor, saved: State) -> Items:
        starts: Sequence[State] = saved or [None] * len(self.inputs)
        sources = [
            at.open(node, start, at.shard.exactly(), at.branch(index))
            for index, (node, start) in enumerate(zip(self.inputs, starts, strict=True))
        ]
        at.snapshot = lambda: [source.state() for source in sources]
        if self.label and at.scope.context.skips_errors:
            for items in self.tuples(sources):
                yield next((item for item in items if item.__class__ is Skipped), items)
        else:
            yield from self.tuples(sources)
        for source in sources:
            at.release(source)


class ZipLongest(Zip):
    """Goes on until the longest input ends, with `fill` in place of those that have ended."""

    def __init__(self, label: str, *inputs: Node, fill: object) -> None:
        super().__init__(label, *inputs)
        self._fill = fill

    def never_ends(self) -> bool:
        return any(node.endless for node in self.inputs)

    def count(self, counting: Counting) -> int | None:
        return counting.of_all(max, counting.shard.exactly())

    def tuples(self, sources: Sequence[StepCursor]) -> Iterator[tuple[Any, ...]]:
        return zip_longest(*sources, fillvalue=self._fill)


class _Gap:
    """The class itself stands for an input of `mux_longest` that has ended."""


def _without_gaps(items: Iterable[Any]) -> list[Any]:
    return [item for item in items if item is not _Gap]


class Mux(FlatMap):
    """Gives one item from each input in turn, by flattening a zip.

    That zip has no label, and so does not pair its inputs: a skipped item costs no other.
    """

    may_fail = False

    def __init__(self, *inputs: Node, longest: bool) -> None:
        if longest:
            rounds = ZipLongest("", *inputs, fill=_Gap)
            super().__init__("mux_longest()", rounds, _without_gaps, Has.NOTHING)
        else:
            super().__init__("mux()", Zip("", *inputs), iter, Has.NOTHING)
        self._longest = longest

    def count(self, counting: Counting) -> int | None:
        rounds = replace(counting, node=self.source)
        if self._longest:
            return rounds.of_all(sum, counting.shard.exactly())
        length = counting.of(self.source)
        return None if length is None else length * len(self.source.inputs)


def _readings(node: Node, shard: Shard) -> Iterator[tuple[Fork, Shard]]:
    """Each fork that may draw random numbers, with what an exact shard of `node` asks of it."""
    if shard.count > 1 and not node.divides(shard):
        shard = WHOLE
    if not isinstance(node, Branch):
        for source in node.inputs:
            yield from _readings(source, shard.exactly(node.size if isinstance(node, Batch) else 1))
    elif Has.CALLBACK in node.has:
        yield node.fork, shard


def forks_read_apart(root: Node, step: type[Node]) -> set[Fork]:
    """The forks that `root` reads both through such a step and around it."""
    through = [forks_of(node) for node in root.walk() if isinstance(node, step)]
    around = root.walk(lambda node: not isinstance(node, step))
    return {node.fork for node in around if isinstance(node, Branch)} & set[Fork]().union(*through)


class Join(Node):
    """`zip_with_iter`. The state says which items of the second input are waiting."""

    pairs_inputs = looks_at_items = rereads = True
    unsplits_reference = True
    """Whether the second input runs in a scope of its own if the first has no marker."""

    def __init__(
        self,
        label: str,
        source: Node,
        reference: Node,
        keys: tuple[Callable[[Any], Hashable], Callable[[Any], Hashable]],
        merge: Callable[[Hashable, Any, Any], object],
        buffer_size: int | None,
    ) -> None:
        super().__init__(label, source, reference, has=Has.USER_CODE)
        self._keys = keys
        self._merge = merge
        self._buffer_size = buffer_size

    def count(self, counting: Counting) -> int | None:
        return counting.of(self.source)

    def never_ends(self) -> bool:
        return self.source.endless

    def _remedy(self, at: StepCursor) -> str:
        if self.marked and at.part.count > 1:
            return "Other workers' partners wait here too: move the sharding marker after the zip."
        return "Raise buffer_size, or sort both."

    def run(self, at: StepCursor, saved: State) -> Items:
        start, place, resumed_at, waited = saved or (None, None, 0, ())
        key_of, reference_key_of = guarded(at, self._keys[0], draws=True), self._keys[1]
        merge = guarded(at, with_kept_draws(at, lambda parts: self._merge(*parts)), draws=True)
        source = at.open_seeded(self.source, start)
        scope = at.branch(1)
        if self.unsplits_reference and not self.source.marked:  # A partner may be in any shard.
            scope = scope.unsplit()
        reference = at.open_whole(self.inputs[1], TrackedInput.start(place), scope)
        tracked = TrackedInput(reference, place)
        tracked.read_before = resumed_at
        waiting: dict[Hashable, tuple[Any, int, State]] = {}
        still_waiting: set[int] = set(waited)

        def snapshot() -> State:
            oldest = next(iter(waiting.values()))[2] if waiting else tracked.save()
            return [
                source.state(),
                oldest,
                tracked.position,
                [each[1] for each in waiting.values()],
            ]

        def read_one(wanted: Hashable) -> None:
            for item in tracked.items:
                if tracked.position > resumed_at or tracked.position in still_waiting:
                    if (key := reference_key_of(item)) in waiting:
                        raise ValueError(f"zip_with_iter: the second pipe has key {key!r} twice")
                    waiting[key] = item, tracked.position, tracked.save(back=1)
                return
            raise BufferError(f"zip_with_iter: the second pipe has no item with key {wanted!r}")

        is_seeded = at.scope.context.reseed is not None
        for item in source.items:
            own_draws = current_key() if is_seeded else None
            if (key := key_of(item)).__class__ is Skipped:
                key.take_out(at)
                continue
            while tracked.position < resumed_at or key not in waiting:
                if self._buffer_size is not None and len(waiting) > self._buffer_size:
                    raise BufferError(
                        f"zip_with_iter: key {key!r} is not among the next {self._buffer_size} "
                        f"unmatched items of the second pipe. {self._remedy(at)}"
                    )
                read_one(key)
            at.snapshot = snapshot
            if own_draws:  # Steps of the second pipe, which a resume reads anew, have reseeded.
                reseed(*own_draws, 1)
            yield merge((key, item, waiting.pop(key)[0]))
