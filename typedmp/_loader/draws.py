"""The generators that an order may be drawn from, and a way to draw it again."""

import array
import contextlib
import random
from collections.abc import Generator, Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np
import torch

from typedmp._engine.streams import Plain
from typedmp._loader.plain import from_plain, to_plain
from typedmp._random import borrowed_globals, reseed

GeneratorStates: TypeAlias = dict[str, Plain]


class _PythonGlobal:
    def get_state(self) -> object:
        version, words, gauss = random.getstate()
        return [version, array.array("I", words).tobytes(), gauss]

    def set_state(self, state: Any) -> None:
        version, words, gauss = state
        random.setstate((version, tuple(array.array("I", words)), gauss))


class _NumpyGlobal:
    def get_state(self) -> object:
        return np.random.get_state(legacy=False)

    def set_state(self, state: Any) -> None:
        np.random.set_state(state)


# Any: each has `get_state` and `set_state`, for a state of its own type.
Generators: TypeAlias = Mapping[str, Any]

TORCH_GLOBAL: Generators = {"torch": torch.default_generator}
GLOBALS: Generators = {**TORCH_GLOBAL, "random": _PythonGlobal(), "numpy": _NumpyGlobal()}


def save(generators: Generators, names: Iterable[str] | None = None) -> GeneratorStates:
    chosen = generators if names is None else names
    return {name: to_plain(generators[name].get_state()) for name in chosen}


def load(generators: Generators, states: GeneratorStates) -> None:
    for name, state in states.items():
        if name in generators:
            generators[name].set_state(from_plain(state))


class Opening:
    """Records where the generators stood before each opening step that drew from them.

    An iterable draws its order in `__iter__` or for its first item. Given an earlier record,
    this puts the generators back before each of those steps, so that they draw it again.
    """

    def __init__(self, generators: Generators, record: Iterable[GeneratorStates] = ()) -> None:
        self._generators = generators
        self.record = list(record)
        self._steps = 0

    @contextlib.contextmanager
    def step(self) -> Generator[None]:
        self._steps += 1
        if self._steps <= len(self.record):
            load(self._generators, self.record[self._steps - 1])
            yield
            return
        before = save(self._generators)
        try:
            yield
        finally:
            after = save(self._generators)
            drawn = {name: state for name, state in before.items() if state != after[name]}
            self.record = [*self.record, drawn]


class PrivateGlobals:
    """Global generators that start from a key, and are in place only inside `use()`."""

    def __init__(self, key: int) -> None:
        self._key = key
        self._states: list[object] = []

    @contextlib.contextmanager
    def use(self) -> Generator[None]:
        with borrowed_globals():
            if not self._states:
                reseed(self._key)
            for generator, state in zip(GLOBALS.values(), self._states, strict=False):
                generator.set_state(state)
            try:
                yield
            finally:
                self._states = [generator.get_state() for generator in GLOBALS.values()]
