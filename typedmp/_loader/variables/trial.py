"""Finds out whether what a function returns depends on what its earlier calls have left.

A count that numbers items and one that is only logged look alike. So the function is called a
second time with the same item and the same random draws, as if the data had that item twice. It is
never given other values in its variables: that would spoil a cache, or set off what it does at
some count.
"""

import contextlib
import copy
from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import chain, islice
from types import FunctionType, GeneratorType, MethodType
from typing import Any, TypeVar, cast

from torch import Tensor

from typedmp._data import differ
from typedmp._errors import Refusal
from typedmp._ipc import attribute_paths
from typedmp._loader.checks.replay import ReplayDiffers
from typedmp._loader.variables.search import Variables
from typedmp._random import owns_globals, remember_draws, remember_states, used_generators

T = TypeVar("T")

_TRIED_ITEMS = 3
_MOST_EMPTY = 64
"""Items that give no output count for less, since a step that packs may need many for one."""
_REPEATS = 16
"""How often another result has to come again, so that it is not chance."""
_MOST_PARTS = 50_000
_CHANGES = " changes as items are loaded"


class DependsOnEarlierCalls(ReplayDiffers, Refusal):
    """A `Refusal` too, so that `skip_errors` does not take it for a bad sample."""

    @classmethod
    def through(cls, name: str) -> "DependsOnEarlierCalls":
        return cls(
            f"{name}{_CHANGES}, and what comes out depends on it. Restore it as it was saved, keep"
            " it in a dataset that has state_dict and load_state_dict, or work it out beforehand."
            " enumerate() numbers a pipe's items. With strict_resume=False, the loader starts the"
            " next epoch instead"
        )

    @property
    def name(self) -> str:
        return str(self).partition(_CHANGES)[0]


class Trial:
    """Tries one function on its first few items. `Any` is an item or a result."""

    def __init__(
        self, variables: Variables, names: Collection[str], vocabularies: Mapping[str, int | None]
    ) -> None:
        """`names` are those that may have been lost, and `vocabularies` some of them.

        One that was filled at once has a digest. It is not lost if the first call fills it alike.
        """
        self._variables, self._names, self._vocabularies = variables, names, vocabularies
        self._tried = 0.0
        self._decides: str | None = None

    def around(self, function: Callable[[Any], T]) -> Callable[[Any], T]:
        def call(item: object) -> T:
            self._raise_if_found()
            return self._try(function, item) if self._tried < _TRIED_ITEMS else function(item)

        return call

    def _raise_if_found(self) -> None:
        if self._decides is not None:
            raise DependsOnEarlierCalls.through(self._decides)

    def _try(self, function: Callable[[Any], T], item: object) -> T:
        self._tried += _TRIED_ITEMS / _MOST_EMPTY
        variables, spare = self._variables.found_again(), _copied(item)
        repeat = _Repeat(function, spare, variables)
        marks, sizes = variables.marks(), variables.sizes()
        result = function(item)
        if _is_generator(result):
            return cast("T", self._try_outputs(result, function, spare))  # one for another
        self._tried += not _is_empty_list(result)
        self._vocabularies = {
            name: words
            for name, words in self._vocabularies.items()
            if words is None or words != variables.words_of(name)
        }
        if changed := [*variables.changed_since(marks), *variables.iterators()]:
            self._compare(result, repeat, changed, sizes)
        self._decides = self._decides or next(iter(self._vocabularies), None)
        self._raise_if_found()
        return result

    def _try_outputs(
        self, outputs: Any, function: Callable[[Any], object], spare: list[object]
    ) -> Iterator[object]:
        """The other call goes first, since two generators that are open might share a file."""
        with contextlib.closing(outputs):
            variables = self._variables.found_again()
            marks, repeat = variables.marks(), _Repeat(function, spare, variables)
            other = repeat()
            is_repeated = repeat.go_back()
            first: list[object] = list(islice(outputs, 1))
            self._tried += len(first)
            changed = [*variables.changed_since(marks), *variables.iterators()]
            if changed and other and is_repeated and differ(other, [first]):
                self._decides = self._named(changed)
            self._raise_if_found()
            yield from chain(first, outputs)

    def _compare(
        self, result: object, repeat: "_Repeat", changed: list[str], sizes: dict[str, int]
    ) -> None:
        variables = self._variables.found_again()  # The first call may have added some.
        first, marks, once = _copied(result), variables.marks(), variables.sizes()
        second = repeat()
        restless = [*variables.changed_since(marks), *variables.iterators()]
        self._vocabularies = {k: v for k, v in self._vocabularies.items() if k not in restless}
        variables.take_back_second_call(sizes, once)
        if not (first and second and differ(first, second)):
            return

        def comes_again() -> bool:
            result = repeat()
            variables.take_back_second_call(sizes, once)
            return not differ(second, result)

        moves_on = variables.changed_since(marks) or variables.iterators()
        if moves_on or all(comes_again() for _ in range(_REPEATS)):
            self._decides = self._named([*restless, *changed])

    def _named(self, changed: list[str]) -> str:
        return next((name for name in changed if name in self._names), changed[0])


class _Repeat:
    """Calls a function on a copy of an item, with the random draws that are next now."""

    def __init__(
        self, function: Callable[[Any], object], spare: list[object], variables: Variables
    ) -> None:
        self._function, self._spare, self._roots = function, spare, variables.roots
        self._rewind = remember_draws(globals_too=owns_globals())
        self._generators = used_generators(self._roots, "")
        self._put_back = remember_states(self._generators)

    def __call__(self) -> list[object]:
        """Its result in a list, or of a generator the first. Empty if it cannot be repeated."""
        if not self._spare or self._has_new_generator():
            return []
        self.go_back()
        try:
            result: Any = self._function(copy_of_item(self._spare[0]))
            return _copied(_first_of(result) if _is_generator(result) else result)
        except Exception:
            return []

    def go_back(self) -> bool:
        """Have the same draws come again. False if a call has made a generator meanwhile."""
        self._rewind()
        self._put_back()
        return not self._has_new_generator()

    def _has_new_generator(self) -> bool:
        return len(used_generators(self._roots, "")) > len(self._generators)


def copy_of_item(item: T) -> T:
    """For another call. It raises for one that a call may use up, such as an open file."""
    copies: dict[int, object] = {}
    for number, (_, each) in enumerate(attribute_paths(item, into=_holds_data, exhaustive=True)):
        if issubclass(type(each), Iterator) or number > _MOST_PARTS:
            raise TypeError("an item that holds a file or its whole dataset cannot be used twice")
        if type(each) is Tensor:  # `deepcopy` would copy all that a slice is taken from.
            copies[id(each)] = each.detach().clone()
        elif type(each) is object:  # a sentinel
            copies[id(each)] = each
    return copy.deepcopy(item, copies)


def _holds_data(_: str, part: object) -> bool:
    return type(part) not in (Tensor, FunctionType, MethodType)


def _is_empty_list(result: object) -> bool:
    return result.__class__ is list and not result


def _is_generator(result: object) -> bool:
    return isinstance(result, GeneratorType)


def _copied(result: object) -> list[object]:
    with contextlib.suppress(Exception):
        return [copy_of_item(result)]
    return []


def _first_of(generator: Any) -> list[object]:
    with contextlib.closing(generator):
        return list(islice(generator, 1))
