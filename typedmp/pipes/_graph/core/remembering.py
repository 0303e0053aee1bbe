"""Resuming a step whose function remembers earlier items, as a filter with a `seen` set does.

A `filter` or `flatmap` that has filled a container is replayed. Any other function that has changed
its variables is called twice on its first items, and refused if those decide its results.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sized
from typing import TYPE_CHECKING, Any, TypeVar

from typedmp._data import FIRST_ITEMS
from typedmp._engine import Loss
from typedmp._loader import ReplayDiffers, Variables, containers_of, trial_of
from typedmp._random import used_generators
from typedmp.pipes._graph.core.journal import LATER
from typedmp.pipes._graph.core.node import Items, Node, OptionalWrapper, State
from typedmp.pipes._graph.core.places import skip

if TYPE_CHECKING:
    from typedmp.pipes._graph.core.cursor import StepCursor

T = TypeVar("T")


def with_replay(at: StepCursor, saved: State) -> Node:
    """The cursor's node, made to replay on a resume if its function turns out to remember."""
    if at.reader is not None and isinstance(at.reader.node, _Remembering):
        return at.node
    containers = containers_of(at.node.function)
    is_watched = containers or _Remembering.saved_by(at.node, saved)
    return _Remembering(at.node, containers) if is_watched else at.node


def with_trial(at: StepCursor, function: Callable[[Any], T]) -> Callable[[Any], T]:
    """The step's function, made to refuse if that needs what a resume has lost."""
    node, context, reader = at.node, at.scope.context, at.reader and at.reader.node
    if not context.losses or node.function is None:
        return function
    is_rebuilt = not (at.is_resumed or at.scope.lap)
    # A dispatcher was ahead of the shards when the program saved the function's values.
    goes_back = context.starts is not None or any(e.node.rereads for e in (at, *at.readers()))
    matters = {"earlier epoch": True, "this epoch": not is_rebuilt, "restored": goes_back}
    if isinstance(reader, _Remembering) and reader.is_filled:
        matters |= {"this epoch": False, "restored": False}
    losses: dict[str, Loss] = {name: loss for name, loss in context.losses.items() if matters[loss]}
    trial = trial_of(Variables([(node.label, node.function)]), losses)
    return function if trial is None else trial.around(function)


def remembered_by(nodes: Iterable[Node]) -> dict[str, object]:
    """By names that are the same in every run: the sets that decide which items come, and the
    generators of `apply`, which no seed moves on."""
    found: dict[str, object] = {}
    for node in nodes:
        containers = containers_of(node.function) if node.chooses else {}
        held = [(f"set {k}", each) for k, each in containers.items() if set in type(each).__mro__]
        generators = used_generators(node.function, "") if node.replays else ()
        for path, each in [*held, *((f"generator {g.path}", g.generator) for g in generators)]:
            name = f"the {path} of {node.label}"
            found[f"{name} #{len(found) + 1}" if name in found else name] = each
    return found


def may_remember(node: Node) -> bool:
    """Whether its function holds a set, or another container that is still to be filled."""
    containers = containers_of(node.function).values() if node.chooses else ()
    return any(issubclass(type(each), set) or not len(each) for each in containers)


class _Remembering(OptionalWrapper):
    """Resumes a step whose function has filled a container, by replaying from before it began to.

    The state is that earlier one, the items given since, each such container's size then and now,
    and the latest state, which serves if the program has restored the containers or lacks them.
    """

    kind = "remembers"

    def __init__(self, source: Node, containers: Mapping[str, Sized]) -> None:
        super().__init__(source)
        self._containers = containers
        self.is_filled = False
        """Whether the saved run had filled any."""

    def run(self, at: StepCursor, saved: State) -> Items:
        fresh: State = saved, 0, (), {LATER: saved}
        earlier, given, sizes, latest = self.saved_by(self.source, saved) or fresh
        filled = {name: size for name, size, _ in sizes if name in self._containers}
        self.is_filled = bool(filled)
        replays = self._must_replay(at, sizes, given)
        source = at.open(self.source, earlier if replays else latest[LATER])
        with at.reread():
            skip(source.items, given if replays else 0)

        def snapshot() -> State:
            nonlocal earlier, given
            if not filled:
                earlier, given = source.state(), 0
                return earlier
            now = [[name, size, len(self._containers[name])] for name, size in filled.items()]
            return self.named(earlier, given, now, {LATER: source.state()})

        at.snapshot = snapshot
        is_split, times_grown = at.shard.count > 1, Counter[str]()
        watched = list(self._containers.values())
        # Measured around each read, so that what the training loop adds does not count.
        before = list(map(len, watched))
        for item in source.items:
            if (after := list(map(len, watched))) != before:
                for name, was, now in zip(self._containers, before, after, strict=True):
                    if was != now:
                        filled.setdefault(name, was)
                        if is_split and given < FIRST_ITEMS:
                            self._note_growth(name, now - was, times_grown)
            given += 1
            yield item
            before = list(map(len, watched))

    def _note_growth(self, name: str, gain: int, times_grown: Counter[str]) -> None:
        """Refuse a record of the items seen, in a step that no marker has split.

        That is a set that gains with each of the first items, or a dictionary that gains one key
        with each. A cache of words gains several at once.
        """
        container = self._containers[name]
        is_key = gain == 1 and isinstance(container, dict)
        times_grown[name] += is_key or (gain > 0 and isinstance(container, set))
        if times_grown[name] == FIRST_ITEMS:
            raise ValueError(
                f"{self.source.label} remembers its items in {name}, but each worker and rank has "
                "its own copy of that, so duplicates would get through. Follow the step with "
                ".sharding_round_robin_dispatch(), or put .sharding_filter() before it if a copy "
                "for each worker will do. If it is only a cache, use functools.cache."
            )

    def _must_replay(self, at: StepCursor, sizes: State, given: int) -> bool:
        lost: list[str] = []
        for name, at_first, at_last in sizes:
            if name not in self._containers or (size := len(self._containers[name])) == at_last:
                continue
            if size != at_first and isinstance(self._containers[name], set):
                raise ReplayDiffers(
                    f"{self.source.label} cannot be put back in its place: {name} had {at_first} "
                    f"items before this pass over the data, and has {size} now. Restore it as "
                    "it was saved, or pass strict_resume=False to start the next epoch instead"
                )
            lost.append(name)
        if lost:
            at.scope.context.reporter.warn(
                f"{self.source.label} resumes by reading its first {given} items again, since it "
                f"fills {lost[0]}. If the items do not depend on that, fill it in a map step or "
                "use functools.cache, and the same state resumes at once."
            )
        return bool(lost)
