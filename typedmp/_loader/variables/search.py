"""Finds the variables of a function or a dataset.

A *variable* is an attribute, a name in a closure, a global name or an entry of a short container.
Another library's are left out: a tokenizer's cache grows too, but decides nothing.
"""

import functools
import itertools
import types
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sized
from typing import Any, Self

from typedmp._data import FIRST_ITEMS
from typedmp._ipc import CONTAINERS, Variable, attribute_paths, variables_of
from typedmp._loader.checkpoint.marks import type_of
from typedmp._loader.packages import NOT_THE_USERS, is_in_project, package_defining, package_of
from typedmp._loader.variables.values import (
    Marks,
    Values,
    digest_of_words,
    is_iterator,
    is_mutable,
    is_own_array,
    mark_of,
    numbers_its_keys,
)

_CALLS = functools.partial, types.MethodType, types.BuiltinMethodType, types.SimpleNamespace
_FEW = 16
"""A container with more items is not searched for others."""
_MOST_OBJECTS = 256
"""The nearest are searched first."""


class Variables:
    """Those of some functions or objects, and of what they hold from their package or project."""

    def __init__(self, roots: Iterable[tuple[str, object]], outside: Iterable[object] = ()) -> None:
        """Each root comes after the name of its owner. Nothing in `outside` is searched."""
        self.roots, self._outside = list(roots), list(outside)
        self.by_name: dict[str, Variable] = {}
        for owner, root in self.roots:
            for path, variable in _variables_in(root, set(map(id, self._outside))):
                self.by_name.setdefault(f"{path.removeprefix('.')} of {owner}", variable)

    def found_again(self, wanted: Callable[[str], bool] = lambda _: True) -> Self:
        """As they are now, of the owners that are wanted."""
        return type(self)((each for each in self.roots if wanted(each[0])), self._outside)

    def values(self) -> Values:
        return Values.of(self.by_name)

    def marks(self, names: Iterable[str] | None = None) -> Marks:
        wanted = self.by_name if names is None else names
        return {n: mark_of(self.by_name[n]) if n in self.by_name else None for n in wanted}

    def changed_since(self, marks: Marks) -> list[str]:
        return [name for name, now in self.marks(marks).items() if now != marks[name]]

    def sizes(self) -> dict[str, int]:
        """The value of each integer, and the length of each list."""
        values: Any = ((name, each.get()) for name, each in self.by_name.items())
        return {
            n: v if type_of(v) is int else len(v) for n, v in values if type_of(v) in (int, list)
        }

    def take_back_second_call(self, before: Mapping[str, int], once: Mapping[str, int]) -> None:
        """From counts and logs, which two calls have increased alike. These are `sizes`."""
        for name, twice in self.sizes().items():
            if (
                name in before
                and name in once
                and twice - once[name] == once[name] - before[name] > 0
            ):
                value: Any = self.by_name[name].get()
                if type_of(value) is list:
                    del value[once[name] :]
                else:
                    self.by_name[name].set(once[name])

    def sets_of_items(self) -> list[str]:
        """Not short ones, such as one of the warnings given."""
        values: Any = ((name, each.get()) for name, each in self.by_name.items())
        return [n for n, v in values if set in type_of(v).__mro__ and len(v) >= FIRST_ITEMS]

    def vocabularies(self) -> list[str]:
        """The dictionaries that number their words in the order in which those came."""
        return [name for name, each in self.by_name.items() if numbers_its_keys(each.get())]

    def words_of(self, vocabulary: str) -> int | None:
        """A digest of its words and their order. None if it is no vocabulary."""
        variable = self.by_name.get(vocabulary)
        return None if variable is None else digest_of_words(variable.get())

    def iterators(self) -> list[str]:
        """These may have changed too: Python does not tell how far one has come."""
        return [name for name, each in self.by_name.items() if is_iterator(each.get())]


def containers_of(function: object) -> dict[str, Sized]:
    """By path, the lists, sets and dictionaries that it holds."""
    found: dict[int, tuple[str, Any]] = {}  # Any: a container
    for path, each, _ in _search(function, ()):
        if is_mutable(each):
            found.setdefault(id(each), (path.removeprefix("."), each))
    return dict(found.values())


def _variables_in(root: object, outside: Collection[int]) -> Iterator[tuple[str, Variable]]:
    found, held = _search(root, outside), set[int]()
    for path, holder, is_searched in found:
        for step, variable in variables_of(holder) if is_searched else ():
            held.add(id(variable.get()))
            yield path + step, variable
    for path, each, _ in found:  # such as a default argument, or the owner of `seen.add`
        if id(each) not in held and (is_mutable(each) or is_own_array(each)):
            yield path, Variable.fixed(each)


def _search(root: object, outside: Collection[int]) -> list[tuple[str, object, bool]]:
    """What `root` holds, each with its path and whether it was searched in turn."""
    package: str | None = None
    roots, classes, seen = [("", root)], set[type](), set(outside)

    def is_own(module: str) -> bool:
        return module == (package or module) or is_in_project(module)

    def is_searched(_: str, each: Any) -> bool:  # Any: any object at all
        if id(each) in outside:
            return False
        if issubclass(type_of(each), CONTAINERS):
            return len(each) <= _FEW
        if _is_a_namespace(each):
            return is_in_project(package_defining(each))
        if (module := package_of(each)) in NOT_THE_USERS:
            return issubclass(type_of(each), _CALLS)
        return is_own(module)

    def new_classes_of(each: object, path: str) -> Iterator[tuple[str, object, bool]]:
        for base in type(each).__mro__:
            if base not in classes and is_own(package_defining(base)):
                classes.add(base)
                yield f"{path}.__class__", base, True
                roots.extend((f"{path}.{key}", value) for key, value in _members_of(base))

    def found() -> Iterator[tuple[str, object, bool]]:
        nonlocal package
        for name, start in roots:  # which grow meanwhile
            for path, each in attribute_paths(start, name, into=is_searched, exhaustive=True):
                yield path, each, (searched := is_searched(path, each))
                if not searched and callable(each) and id(each) not in seen:
                    seen.add(id(each))
                    roots.extend(_projects_steps_in(each, path))
                is_plain = _is_a_namespace(each) or issubclass(type_of(each), CONTAINERS + _CALLS)
                if not searched or is_plain:
                    continue
                package = package or package_of(each)
                yield from new_classes_of(each, path)

    return list(itertools.islice(found(), _MOST_OBJECTS))


def _members_of(kind: type) -> Iterator[tuple[str, object]]:
    return (each for each in vars(kind).items() if _may_be_used(*each))


def _may_be_used(name: str, value: object) -> bool:
    is_method = type(value) is types.FunctionType and name != "__init__"
    return is_method or not name.startswith("__")


def _is_a_namespace(value: object) -> bool:
    """Programs keep counts and settings in these too."""
    return type(value) is types.ModuleType or issubclass(type(value), type)


def _projects_steps_in(chain: object, name: str) -> Iterator[tuple[str, object]]:
    """The user's own transforms inside a library's, such as a `Compose` or a `Sequential`."""

    def leads_on(_: str, each: Any) -> bool:  # Any: any object at all
        if issubclass(type_of(each), CONTAINERS):
            return len(each) <= _FEW
        is_a_step = callable(each) and type_of(each) is not types.FunctionType
        return is_a_step and not is_in_project(package_of(each))

    found = itertools.islice(attribute_paths(chain, name, into=leads_on), _MOST_OBJECTS)
    return ((path, e) for path, e in found if callable(e) and is_in_project(package_of(e)))
