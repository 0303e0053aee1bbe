"""The random generators that a dataset keeps, as in `self.rng = np.random.default_rng()`.

Each worker gets a copy of them, so left alone they would repeat in every worker and epoch.
"""

import itertools
import random
import zlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from typedmp._ipc import GENERATORS, attribute_paths, global_generators, shared_names
from typedmp._random.generators import state_digest
from typedmp._random.keys import mix


class KeptGenerator:
    """A generator of NumPy, torch or `random`, behind one interface."""

    def __init__(self, path: str, generator: Any) -> None:  # Any: the kinds share no method
        self.path, self.generator = path, generator
        kind = generator.__class__
        self._is_numpy = issubclass(kind, np.random.Generator)
        self._is_legacy_numpy = issubclass(kind, np.random.RandomState)
        self._is_python = issubclass(kind, random.Random)

    def get_state(self) -> object:
        if self._is_numpy:
            return self.generator.bit_generator.state
        if self._is_legacy_numpy:
            return self.generator.get_state(legacy=False)
        if self._is_python:
            return self.generator.getstate()
        return self.generator.get_state()

    def set_state(self, state: object, /) -> None:
        if self._is_numpy:
            self.generator.bit_generator.state = state
        elif self._is_python:
            self.generator.setstate(state)
        else:
            self.generator.set_state(state)

    def save(self) -> tuple[object, object]:
        """All that `seed` changes: the state, and the seeds that NumPy's `spawn` draws on."""
        return self.get_state(), self.generator.bit_generator.seed_seq if self._is_numpy else None

    def restore(self, saved: tuple[object, object]) -> None:
        state, seeds = saved
        if seeds is not None:
            self.generator.bit_generator.__init__(seeds)
        self.set_state(state)

    def seed(self, key: int) -> None:
        generator = self.generator
        if self._is_numpy:
            generator.bit_generator.__init__(key)  # Setting its state would not reach `spawn`.
        elif self._is_legacy_numpy:
            try:
                generator.seed(key >> 32)
            except TypeError:  # it stands on another algorithm than its default
                algorithm = getattr(np.random, generator.get_state(legacy=False)["bit_generator"])
                self.set_state(algorithm(key).state)
        elif self._is_python:
            generator.seed(key)
        else:
            generator.manual_seed(key)


def remember_states(generators: Iterable[KeptGenerator]) -> Callable[[], None]:
    """Returns a function that puts them back as they are now."""
    saved = [(each, each.save()) for each in generators]

    def put_back() -> None:
        for generator, state in saved:
            generator.restore(state)

    return put_back


def kept_generators(holder: object, name: str, outside: object = None) -> list[KeptGenerator]:
    """All that `holder` refers to, other than through `outside`, that have a state of their own."""
    return _generators_among(
        attribute_paths(holder, name, into=lambda _, each: each is not outside)
    )


def used_generators(holder: object, name: str) -> list[KeptGenerator]:
    """Those too that its code finds in global variables and class attributes, or inside those."""
    shared = (attribute_paths(value, path) for path, value in shared_names(holder))
    return _generators_among(itertools.chain(attribute_paths(holder, name), *shared))


def _generators_among(objects: Iterable[tuple[str, object]]) -> list[KeptGenerator]:
    found, seen = list[KeptGenerator](), set(map(id, global_generators()))
    for path, each in objects:
        is_seedable = issubclass(type(each), GENERATORS) and not isinstance(
            each, random.SystemRandom
        )
        if is_seedable and id(each) not in seen:
            seen.add(id(each))
            found.append(KeptGenerator(path, each))
    return found


class KeyedGenerators:
    """Makes a dataset's generators follow each sample's key.

    Their own states may come from the system's entropy, so the draws depend on where a generator
    is kept instead. Those that are in one state, as for an image and its mask, stay in step.
    """

    def __init__(self, generators: Sequence[KeptGenerator]) -> None:
        self._salted: list[tuple[KeptGenerator, int]] = []
        self.add(generators)

    def add(self, generators: Sequence[KeptGenerator]) -> None:
        """Those that it has already are passed over."""
        known, first_paths = {id(each.generator) for each, _ in self._salted}, dict[int, str]()
        self._salted += [
            (each, zlib.crc32(first_paths.setdefault(state_digest(each), each.path).encode()))
            for each in generators
            if id(each.generator) not in known
        ]

    def __len__(self) -> int:
        return len(self._salted)

    def only(self, generators: Iterable[KeptGenerator]) -> "KeyedGenerators":
        """Those of them that are among these, with the same draws as here."""
        some, wanted = KeyedGenerators(()), {id(each.generator) for each in generators}
        some._salted = [pair for pair in self._salted if id(pair[0].generator) in wanted]
        return some

    def seed(self, key: int) -> None:
        for generator, salt in self._salted:
            generator.seed(mix(key, salt))

    def states(self) -> list[tuple[object, object]]:
        return [generator.save() for generator, _ in self._salted]

    def put_back(self, states: Iterable[tuple[object, object]]) -> None:
        for (generator, _), state in zip(self._salted, states, strict=False):  # some may be new
            generator.restore(state)
