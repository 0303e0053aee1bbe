"""Resuming a step whose function remembers earlier items, as a filter with a `seen` set does."""

from __future__ import annotations

import functools
import sys
import types
from collections import Counter
from collections.abc import Iterable, Mapping, Sized
from itertools import chain, islice
from typing import TYPE_CHECKING, cast

from typedmp._data import FIRST_ITEMS
from typedmp._ipc import CONTAINERS, attribute_paths
from typedmp._loader import ReplayDiffers
from typedmp.pipes._graph.core.journal import LATER
from typedmp.pipes._graph.core.node import Items, Node, OptionalWrapper, State
from typedmp.pipes._graph.core.places import skip

if TYPE_CHECKING:
    from typedmp.pipes._graph.core.cursor import StepCursor

_NOT_THE_USERS = sys.stdlib_module_names | {"typedmp", "torch", "numpy"}
_CALLS = functools.partial, types.MethodType, types.BuiltinMethodType, types.SimpleNamespace
_FEW = 16
"""A container with more items is not searched for others."""
_MOST_OBJECTS = 256
"""The nearest are searched first."""


def with_replay(at: StepCursor, saved: State) -> Node:
    """The cursor's node, made to replay on a resume if its function turns out to remember."""
    if at.reader is not None and isinstance(at.reader.node, _Remembering):
        return at.node
    containers = _containers_of(at.node.chooser)
    is_watched = containers or _Remembering.saved_by(at.node, saved)
    return _Remembering(at.node, containers) if is_watched else at.node


def sets_of(nodes: Iterable[Node]) -> dict[str, object]:
    """Those that the steps' functions hold, by names that are the same in every run."""
    found: dict[str, object] = {}
    for node in (each for each in nodes if each.chooser is not None):
        for path, container in _containers_of(node.chooser).items():
            if issubclass(type(container), set):
                name = f"the set {path} of {node.label}"
                found[f"{name} #{len(found) + 1}" if name in found else name] = container
    return found


def may_remember(node: Node) -> bool:
    """Whether its function holds a set, or another container that is still to be filled."""
    containers = () if node.chooser is None else _containers_of(node.chooser).values()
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

    def run(self, at: StepCursor, saved: State) -> Items:
        fresh: State = saved, 0, (), {LATER: saved}
        earlier, given, sizes, latest = self.saved_by(self.source, saved) or fresh
        filled = {name: size for name, size, _ in sizes if name in self._containers}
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


def _containers_of(function: object) -> dict[str, Sized]:
    """By name, those in its variables and attributes, and in other objects of its own package.

    Another library's are left out: a tokenizer's cache grows too, but decides nothing.
    """
    package: str | None = None
    roots, classes = [("", function)], set[type]()

    def is_searched(path: str, each: object) -> bool:
        nonlocal package
        kind = type(each)
        if issubclass(kind, CONTAINERS):
            return _size(each) <= _FEW
        module = str((each if kind is types.FunctionType else kind).__module__).partition(".")[0]
        if module in _NOT_THE_USERS and module != "__main__":
            return issubclass(kind, _CALLS)
        if module != (package := package or module):
            return False
        if kind is not types.FunctionType and kind not in classes:
            classes.add(kind)
            roots.extend((f"{path}.{k}", v) for k, v in vars(kind).items() if _may_be_used(k))
        return True

    # `is_searched` adds to the roots meanwhile.
    held = (attribute_paths(root, name, into=is_searched, exhaustive=True) for name, root in roots)
    found: dict[int, tuple[str, Sized]] = {}
    for path, each in islice(chain.from_iterable(held), _MOST_OBJECTS):
        if issubclass(type(each), CONTAINERS) and not issubclass(type(each), tuple | frozenset):
            # The cast: the class has just been checked.
            found.setdefault(id(each), (path.removeprefix("."), cast(Sized, each)))
    return dict(found.values())


def _may_be_used(name: str) -> bool:
    return name == "__call__" or not name.startswith("__")


def _size(container: object) -> int:
    return len(cast(Sized, container))  # The cast: the caller has checked the class.
