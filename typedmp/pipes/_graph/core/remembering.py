"""Resuming a step whose function remembers earlier items, as a filter with a `seen` set does."""

from __future__ import annotations

import functools
import sys
import types
from collections.abc import Mapping, Sized
from typing import TYPE_CHECKING, cast

from typedmp._ipc import CONTAINERS, attribute_paths
from typedmp.pipes._graph.core.node import Items, Node, OptionalWrapper, State
from typedmp.pipes._graph.core.places import skip

if TYPE_CHECKING:
    from typedmp.pipes._graph.core.cursor import StepCursor

_NOT_THE_USERS = sys.stdlib_module_names | {"typedmp", "torch", "numpy"}
_CALLS = functools.partial, types.MethodType, types.BuiltinMethodType, types.SimpleNamespace
_FEW = 16
"""A container with more items is not searched for others."""


def with_replay(at: StepCursor, saved: State) -> Node:
    """The cursor's node, made to replay on a resume if its function turns out to remember."""
    if at.reader is not None and isinstance(at.reader.node, _Remembering):
        return at.node
    containers = _containers_of(at.node.chooser)
    may_remember = containers or _Remembering.saved_by(at.node, saved)
    return _Remembering(at.node, containers) if may_remember else at.node


class _Remembering(OptionalWrapper):
    """Resumes a step whose function has filled a container, by replaying from before it began to.

    The state is the latest one, the containers' sizes, that earlier state, and the items since.
    """

    kind = "remembers"

    def __init__(self, source: Node, containers: Mapping[str, Sized]) -> None:
        super().__init__(source)
        self._containers = containers

    def _sizes(self) -> dict[str, int]:
        return {name: len(each) for name, each in self._containers.items()}

    def run(self, at: StepCursor, saved: State) -> Items:
        latest, sizes, earlier, given = self.saved_by(self.source, saved) or (saved, (), saved, 0)
        changed, at_first = dict[str, int](sizes), self._sizes()
        # The program may have restored a container itself, or no longer have it.
        lost = [name for name, size in changed.items() if at_first.get(name, size) != size]
        source = at.open(self.source, earlier if lost else latest)
        if lost:
            at.scope.context.reporter.warn(
                f"{self.source.label} resumes by reading its first {given} items again, since it "
                f"fills {lost[0]}. If that is only a cache, use functools.cache instead."
            )
            with at.reread():
                skip(source.items, given)

        def snapshot() -> State:
            nonlocal earlier, given
            now = self._sizes().items()
            changed.update({k: size for k, size in now if size != at_first[k] or k in changed})
            if changed:
                return self.named(source.state(), dict(changed), earlier, given)
            earlier, given = source.state(), 0
            return earlier

        at.snapshot = snapshot
        for item in source.items:
            given += 1
            yield item


def _containers_of(function: object) -> dict[str, Sized]:
    """By name, those in its variables and attributes, and in other objects of its own package.

    Another library's are left out: a tokenizer's cache grows too, but decides nothing.
    """
    package: str | None = None
    roots = [("", function)]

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
        if kind is not types.FunctionType:
            roots.extend((f"{path}.{k}", v) for k, v in vars(kind).items() if _may_be_used(k))
        return True

    found: dict[int, tuple[str, Sized]] = {}
    seen: set[int] = set()
    for name, root in roots:
        if id(root) not in seen:
            seen.add(id(root))
            for path, each in attribute_paths(root, name, into=is_searched, exhaustive=True):
                if issubclass(type(each), CONTAINERS) and not issubclass(type(each), tuple):
                    # The cast: the class has just been checked.
                    found.setdefault(id(each), (path.removeprefix("."), cast(Sized, each)))
    return dict(found.values())


def _may_be_used(name: str) -> bool:
    return name == "__call__" or not name.startswith("__")


def _size(container: object) -> int:
    return len(cast(Sized, container))  # The cast: the caller has checked the class.
