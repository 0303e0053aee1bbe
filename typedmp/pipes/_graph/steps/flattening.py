"""Steps that turn each item into any number of items."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from functools import partial
from itertools import islice
from typing import Any

from typedmp._data import digest
from typedmp.pipes._graph.core import (
    MARK_EVERY,
    WHOLE,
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
    skip,
)
from typedmp.pipes._graph.core.agreement import ReportedOutputs, must_agree
from typedmp.pipes._graph.core.generators import close_generator
from typedmp.pipes._graph.core.kept_draws import with_kept_draws_in_outputs
from typedmp.pipes._graph.core.keyed_draws import KeyedDraws
from typedmp.pipes._graph.core.remembering import with_trial
from typedmp.pipes._graph.steps.copying import copy_if_possible
from typedmp.pipes._graph.steps.outputs import NotedOutputs, guarded_outputs, with_draws


class FlatMap(Node):
    """Gives the items of a function's result, for each item.

    The state is the place before the current input, and how many of its outputs have been given.
    """

    carries_skipped = True
    looks_at_items = rereads = True
    may_fail = True
    """Whether `retries=` and `skip_errors=` apply to the function."""
    halves: tuple[Callable[[Any], Iterable[Any]], Callable[[Any], Any]] | None = None
    """The function in two parts, if it has them: one that cuts a file into records, and one that
    parses a record. Shards that share a file by record then parse only their own."""

    def __init__(
        self,
        label: str,
        source: Node,
        expand: Callable[[Any], Iterable[Any]],
        has: Has = Has.USER_CODE,
        evidence: Callable[[Any], int] | None = None,
    ) -> None:
        """`evidence` gives a checksum of an output, which a resume must find again."""
        super().__init__(label, source, has=has)
        self._expand, self._evidence = expand, evidence
        self._seeded = Has.CALLBACK in has
        self.function, self.chooses = expand if self._seeded else None, self._seeded

    def divides(self, shard: Shard) -> bool:
        # With fewer inputs than shards, such as one large file, some shards would get nothing.
        return not shard.exact and not self.source.fewer_than(shard.count)

    def reads_records(self) -> bool:
        """Whether one input, such as a file, may give any amount of data."""
        return self.works

    def expander(self, at: StepCursor) -> Callable[[Any], Iterable[Any]]:
        if not self._seeded:
            return self._expand
        return with_kept_draws_in_outputs(at, with_trial(at, self._expand))

    def evidence_for(self, item: Any) -> Callable[[Any], int] | None:
        return self._evidence

    def run(self, at: StepCursor, saved: State) -> Items:
        place, given, *notes = saved or (None, 0)
        draws = KeyedDraws(at, has_drawn=any(notes[:1]))
        tracked = TrackedInput.open(at, place, seeded=self._seeded)
        tracked.read_before += bool(given)
        guards = self.may_fail and at.scope.context.handles_errors
        decisions = at.scope.context.ledger.open(at, notes[1:])
        noted = NotedOutputs(decisions, tracked, guards=guards) if decisions else None

        def snapshot() -> State:
            state = [tracked.save(back=1 if given else 0), given, draws.has_drawn]
            return [*state, *noted.before] if noted else state[: 2 + draws.has_drawn]

        at.snapshot = snapshot
        outputs_of = with_draws(at, self.expander(at), tracked, draws, is_users=self._seeded)
        if noted:
            outputs_of = partial(noted.outputs, outputs_of, self.evidence_for)
        compares = self._seeded and self.reads_records() and must_agree(at)
        reported = ReportedOutputs(at) if compares else None
        for item in tracked.items:
            made_of = tracked.position << 32 | (digest(item) or 0) if reported else 0
            rest: Iterator[Any]
            if guards:
                rest = guarded_outputs(at, outputs_of, item, given, noted, draws=self._seeded)
            else:
                rest = outputs_of(item)
            try:
                if given and not guards:
                    skip(rest, given)
                for output in reported.each(rest, given, made_of.__int__) if reported else rest:
                    given += 1
                    yield output
            finally:
                close_generator(rest)
            if given >= MARK_EVERY:
                tracked.next_mark = 0
            if noted:
                noted.end_input(given)
            given = 0


class MappedBatches(FlatMap):
    """`map_batches`."""

    def reads_records(self) -> bool:
        return False


def _copies(times: int, item: Any) -> Items:
    """The item itself goes last, when later steps can no longer spoil the copies."""
    for _ in range(times - 1):
        yield item if item.__class__ is Skipped else copy_if_possible(item)
    yield item


class Repeat(FlatMap):
    """Gives each item several times in a row."""

    def __init__(self, source: Node, times: int) -> None:
        super().__init__(f"repeat({times})", source, partial(_copies, times), Has.NOTHING)
        self._times = times

    may_fail = False
    """A `Skipped` is repeated like any item, and is reported once."""

    def count(self, counting: Counting) -> int | None:
        length = counting.of(self.source)
        return None if length is None else length * self._times


class Contents(FlatMap):
    """Reads each file whole."""

    keeps_order = True

    def reads_records(self) -> bool:
        return False

    def divides(self, shard: Shard) -> bool:
        return not shard.exact


class Members(FlatMap):
    """Gives the files in each archive."""

    reads_archives = True


class Listing(FlatMap):
    """Lists folders. It is cheap and sorted, so every shard goes through all and keeps its own."""

    listed: Mapping[Any, list[Any] | Exception] | None = None
    """Under a loader: what the epoch found, when it began, under the roots that were known."""

    def divides(self, shard: Shard) -> bool:
        return False

    def at_most(self, enough: int) -> int | None:
        if self.has is not Has.NOTHING or not self.listed:
            return None
        cursor = StepCursor(self, Scope(ShardContext(), seed=0), WHOLE, None)
        try:
            return sum(1 for _ in islice(cursor.items, enough))
        finally:
            cursor.close()

    def paths_under(self, root: Any) -> list[Any]:
        return list(self._expand(root))

    def answer(self, memo: dict[Any, Any], *question: Any) -> Any:
        [root] = question
        if root not in memo:
            memo[root] = self.paths_under(root)
        return memo[root]

    def expander(self, at: StepCursor) -> Callable[[Any], Iterable[Any]]:
        if (listed := self.listed) is None:
            return self._expand

        def look_up(root: Any) -> Iterable[Any]:
            if not isinstance(root, Hashable):  # The function will say that it is no path.
                return self._expand(root)
            if (paths := listed.get(root)) is None:
                paths = at.ask(root) if at.can_ask and at.scope.repeated else self.paths_under(root)
            if isinstance(paths, Exception):
                raise paths
            return paths

        return look_up
