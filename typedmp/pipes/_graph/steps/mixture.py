"""`SampleMultiplexer`, and the names by which a state knows its sources."""

import math
import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import msgspec

from typedmp._errors import StateError
from typedmp.pipes._graph.core import (
    GAP,
    Counting,
    Has,
    Items,
    Node,
    Page,
    Shard,
    Skipped,
    State,
    StepCursor,
    data_has_changed,
    guarded,
    skip,
)
from typedmp.pipes._graph.core.agreement import ReportedDecisions, must_agree
from typedmp.pipes._graph.core.journal import UNNAMED
from typedmp.pipes._graph.steps.elementwise import Same
from typedmp.pipes._graph.steps.lottery import Lottery, SizedLottery, Weight
from typedmp.pipes._graph.steps.markers import Dispatch
from typedmp.pipes._graph.steps.shuffling import seed_of

_STOREY = 4096
"""A named mixture's height is a multiple of this, so that a longer source moves no later seed."""

_MANY_SOURCES = 32
"""With more, a source's place is kept as text, which is far quicker to send with each batch."""

_END = object()


class Named(Same):
    """`named`. Where it names no source of a mixture, it counts its items itself."""

    is_free = True
    keeps_order = True

    def __init__(self, source: Node, name: str) -> None:
        super().__init__(f"named({name!r})", source)
        self.name = name

    def run(self, at: StepCursor, saved: State) -> Items:
        page = at.open_page()
        return super().run(at, saved) if page is None else self._counted(at, page, saved)

    def _counted(self, at: StepCursor, page: Page, saved: State) -> Items:
        position, [start] = (saved["position"], saved["states"]) if saved else (0, [None])
        source, given = at.open(self.source, start), page.saved.get("counts", [0])[0]
        at.snapshot = lambda: {"page": page.name, "position": position, "states": [source.state()]}
        page.facts = lambda: {"names": self.name, "counts": [given], "shared_by": _shared_by(at)}
        for item in source.items:
            if (position := position + 1) > page.end:
                with page.lock:
                    page.add(0)
                    given += item.__class__ is not Skipped
            yield item


def _shared_by(at: StepCursor) -> list[int]:
    """This shard's number among those that all have the cursor's items, and how many they are."""
    shard = at.scope.context.shard
    return [shard.index, shard.count] if at.part.count < shard.count else [0, 1]


def name_in(source: Node) -> Named | None:
    """The last `named` in a source's chain of steps."""
    while not isinstance(source, Named):
        if len(source.inputs) != 1 or source.starts_chain:
            return None
        source = source.source
    return source


class WeightedMix(Node):
    """`SampleMultiplexer`. Each shard draws by the weights from its own part of each input."""

    carries_skipped = True
    starts_chain = True
    has_rounds = False
    """Whether the later steps can run again, for a source that joins after the mixture's end."""
    in_whole_files: frozenset[int] = frozenset()
    """The inputs whose files are dealt out whole, although there may be too few for all shards."""

    def __init__(
        self,
        label: str,
        inputs: Sequence[Node],
        weights: Sequence[Weight],
        seed: int | None,
        size: Callable[[Any], float] | None,
    ) -> None:
        self.weights, self.seed, self.size = weights, seed, size
        names = [name_in(source) for source in inputs]
        self.is_named = any(names)
        unnamed = (f"{UNNAMED}{number}" for number in range(1, len(inputs) + 1))
        self.keys = [each.name if each else next(unnamed) for each in names]
        [(key, times)] = Counter(self.keys).most_common(1)
        if times > 1:
            raise ValueError(f"{times} sources of this SampleMultiplexer are named {key!r}")
        has = Has.SEED if seed is None else Has.NOTHING
        # As work, it is never left to run whole in every shard, where each is at another place.
        super().__init__(label, *inputs, has=has | Has.WORK if self.is_named else has)
        if self.is_named:
            self.height = (self.height // _STOREY + 1) * _STOREY

    def _connect(self, inputs: Sequence[Node]) -> None:
        super()._connect(inputs)
        if self.is_named:
            self.has |= Has.SEED  # A later shuffle's seed must not depend on whether a source does.

    def never_ends(self) -> bool:
        pairs = zip(self.inputs, self.weights, strict=True)
        return any(node.endless and weight != 0 for node, weight in pairs)

    def count(self, counting: Counting) -> int | None:
        if any(map(callable, self.weights)):
            return None
        pairs = zip(self.inputs, self.weights, strict=True)
        counts = [counting.of(node) for node, weight in pairs if weight]
        return None if None in counts else sum(count or 0 for count in counts)

    def at_most(self, enough: int) -> int | None:
        return None if self.is_named else super().at_most(enough)

    def divides(self, shard: Shard) -> bool:
        return not shard.exact and Has.WORK in self.has

    def lottery(self, keys: Sequence[str], seed: int, part: Shard, saved: State) -> Lottery:
        """For the sources in the order of `keys`, which may include some that were removed."""
        weights = dict(zip(self.keys, self.weights, strict=True))
        kind = Lottery if self.size is None else SizedLottery
        return kind([weights.get(key, 0.0) for key in keys], seed, part, saved)

    def run(self, at: StepCursor, saved: State) -> Items:
        if saved.__class__ is list:  # From 0.2.0, where a source that has ended has no weight.
            drawn, live, states = saved
            ended = [index for index, weight in enumerate(live) if not weight]
            saved = {"lottery": {"drawn": drawn, "ended": ended}, "states": states}
        page = at.open_page()
        is_shared = at.scope.context.resumable and (page is None or _shared_by(at)[1] > 1)
        if is_shared and self.step_id and any(map(callable, self.weights)):
            raise ValueError(
                "a step after this SampleMultiplexer needs all of its items, so the shards are at "
                "different places in one mixture, and could not resume once a weight's function "
                "has changed. Put sharding_filter() straight after the SampleMultiplexer."
            )
        mixing = _Mixing(self, at, page, saved or (page and page.saved.get("start")) or {})
        at.snapshot = mixing.place
        if page is not None:
            yield from mixing.noted_items(page)
        yield from mixing.new_items()


class _Mixing:
    """One cursor's run of a mixture. A source keeps its *slot* when others come and go."""

    def __init__(self, node: WeightedMix, at: StepCursor, page: Page | None, saved: State) -> None:
        self._node, self._at, self._page = node, at, page
        facts = page.saved if page else {}
        known: list[str] = facts["names"].split("\n") if facts else []
        keys = known + sorted({*node.keys} - {*known}) if node.is_named else node.keys
        indices = {key: index for index, key in enumerate(node.keys)}
        self._keys, self._names = keys, "\n".join(keys)
        self._inputs = [indices.get(key) for key in keys]
        """The index of each slot's input, or None if it has been removed."""
        self._states: list[State] = _padded(saved.get("states", []), len(keys), None)
        self._cursors: dict[int, StepCursor] = {}
        self._moved: set[int] = set()
        self._begun: set[int] = set()
        self._as_text: set[int] = set()
        self._position: int = saved.get("position", 0)
        self._passed: dict[str, int] = saved.get("passed", {})
        """For a source that was removed, how many items beyond its state it had given."""
        self._nested: list[int] = saved.get("nested", [])
        self._counts: list[int] = _padded(facts.get("counts", []), len(keys), 0)
        self._start = {"start": facts["start"]} if "start" in facts else {}
        """In a later round, the place at which the one before ended."""
        self._has_ended: bool = facts.get("has_ended", False)
        seed, before = seed_of(at, node.seed), (facts if page else saved).get("lottery")
        self._lottery = node.lottery(keys, seed, at.part, before)
        if self._lottery.has_changed and page is None:
            raise StateError(
                "a weight of this SampleMultiplexer has changed since the state was saved. That "
                "needs sources that have had names, from named(), since the epoch began."
            )
        self._size = node.size and guarded(at, partial(_size_of, node.size), draws=False)
        self._gaps_before: dict[str, int] = facts.get("gaps_before", {})
        """For a source that is or was removed, the position before which its items are gaps."""
        if page is not None:
            removed = (str(slot) for slot, index in enumerate(self._inputs) if index is None)
            self._gaps_before = self._gaps_before | dict.fromkeys(removed, page.end)
            page.facts = self._facts

    def place(self) -> State:
        while self._moved:
            slot = self._moved.pop()
            state = self._cursors[slot].state()
            self._states[slot] = (
                msgspec.json.encode(state).decode() if slot in self._as_text else state
            )
        if self._page is None:
            return {"lottery": self._lottery.save(), "states": self._states[:]}
        return {
            "page": self._page.name,
            "position": self._position,
            "states": self._states[:],
            "nested": self._nested,
            "passed": self._passed,
        }

    def _facts(self) -> dict[str, Any]:
        return {
            "names": self._names,
            "counts": self._counts[:],
            "shared_by": _shared_by(self._at),
            "lottery": self._lottery.save(),
            "gaps_before": self._gaps_before,
            "has_ended": self._has_ended,
        } | self._start

    def noted_items(self, page: Page) -> Items:
        """The items that were given before the resume, from the sources that gave them then."""
        for slot in page.since(self._position):
            if self._position < self._gaps_before.get(key := str(slot), 0):
                item, self._passed = GAP, self._passed | {key: self._passed.get(key, 0) + 1}
            elif (item := self._next_of(slot)) is _END:
                raise data_has_changed()
            elif self._size and isinstance(size := self._size(item), Skipped):
                item = size
            self._position += 1
            yield item
        if self._has_ended and self._node.has_rounds:
            with page.lock:
                if self._lottery.choose() is not None and (
                    journal := self._at.scope.context.journal
                ):
                    start = self.place() | {"position": 0}
                    carried = {"names": self._names, "lottery": self._lottery.save()}
                    journal.add_round(page.step, carried | {"start": start})

    def new_items(self) -> Items:
        page, lottery, measure = self._page or Page("", 0), self._lottery, self._size
        is_noted, lock = self._page is not None, page.lock
        at = self._at
        reported = (
            ReportedDecisions(at, self._node.label, 0) if measure and must_agree(at) else None
        )
        while not self._has_ended:
            with lock:
                if (slot := lottery.choose()) is None:
                    self._check_weights_are_left()
                    self._has_ended = True
                    return
            if (item := self._next_of(slot)) is _END:
                self._check_weight_was_kept(slot)
                with lock:
                    lottery.end(slot)
                continue
            size: Any = measure(item) if measure else 0
            if size.__class__ is Skipped:
                item, size = size, 0
            with lock:
                lottery.took(slot, size)
                if is_noted:
                    page.add(slot)
                    self._position += 1
                    self._counts[slot] += item.__class__ is not Skipped
            if reported is not None:  # The sizes so far decide which source is next.
                reported.add(lottery.given, lottery.count & 0xFFFFFFFF)
            self._begun.add(slot)
            yield item

    def _next_of(self, slot: int) -> Any:
        cursor = self._cursors.get(slot) or self._open(slot)
        self._moved.add(slot)
        return next(cursor.items, _END)

    def _open(self, slot: int) -> StepCursor:
        at, index, key = self._at, self._inputs[slot], self._keys[slot]
        assert index is not None
        node, branch = self._node.inputs[index], zlib.crc32(key.encode()) + 1
        scope = at.scope.into(branch) if self._node.is_named else at.branch(index)
        if isinstance(start := self._states[slot], str):
            start = msgspec.json.decode(start)
        self._cursors[slot] = cursor = at.open(node, start, scope=scope)
        if start is not None:
            self._begun.add(slot)
        steps = node.walk()
        if any(each.step_id for each in steps):
            self._nested = sorted({*self._nested, slot})
        elif len(self._keys) > _MANY_SOURCES and not any(map(_is_looked_into, steps)):
            self._as_text.add(slot)
        if passed := self._passed.get(str(slot)):
            with cursor.reread():
                skip(cursor.items, passed)
            self._passed = {key: n for key, n in self._passed.items() if key != str(slot)}
        return cursor

    def _check_weights_are_left(self) -> None:
        if self._node.endless and self._lottery.is_waiting:
            raise ValueError(
                f"every weight of this SampleMultiplexer is 0 at {self._lottery.count}, apart from "
                "those of sources that have ended. To end the mixture there, use header()."
            )

    def _check_weight_was_kept(self, slot: int) -> None:
        node, index, shards = self._node, self._inputs[slot] or 0, self._at.part.count
        has_begun = slot in self._begun or self._counts[slot]
        if not has_begun and index in node.in_whole_files and shards > 1:
            raise ValueError(
                f"SampleMultiplexer cannot keep its weights: pipe {index + 1} of "
                f"{len(node.inputs)} ({node.inputs[index].lines()[0]}) has nothing for some of "
                f"the {shards} shards. Give it more files, or put its sharding marker after the "
                "steps that read and group its records."
            )


def _is_looked_into(node: Node) -> bool:
    """Whether the training process reads its place, which must then stay plain data."""
    return node.runs_user_iterable or isinstance(node, Dispatch)


def _padded(values: list[Any], length: int, fill: object) -> list[Any]:
    return values + [fill] * (length - len(values))


def _size_of(size: Callable[[Any], Any], item: Any) -> float:
    if (found := size(item)).__class__ is int and found >= 0:
        return int(found)
    if not (hasattr(found, "__float__") and 0 <= float(found) < math.inf):
        raise ValueError(f"size= must give a finite number that is not negative, not {found!r:.80}")
    return float(found)
