"""The random generators that a dataset keeps, as in `self.rng = np.random.default_rng()`.

Each worker gets a copy of them, so left alone they would repeat in every worker and epoch.
"""

import random
import zlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch

from typedmp._ipc import GENERATORS, attribute_paths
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

    def seed(self, key: int) -> None:
        generator = self.generator
        if self._is_numpy:
            self.set_state(generator.bit_generator.__class__(key).state)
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


def kept_generators(holder: object, name: str, outside: object = None) -> list[KeptGenerator]:
    """All that `holder` refers to, other than through `outside`, that have a state of their own."""
    shared = torch.default_generator, vars(random).get("_inst"), vars(np.random.mtrand).get("_rand")
    return [
        KeptGenerator(path, found)
        for path, found in attribute_paths(holder, name, into=lambda _, each: each is not outside)
        if issubclass(type(found), GENERATORS)
        and not issubclass(type(found), random.SystemRandom)
        and not any(found is each for each in shared)
    ]


class KeyedGenerators:
    """Makes a dataset's generators follow each sample's key.

    Their own states may come from the system's entropy, so the draws depend on where a generator
    is kept instead. Those that are in one state, as for an image and its mask, stay in step.
    """

    def __init__(self, generators: Sequence[KeptGenerator]) -> None:
        first_paths: dict[int, str] = {}
        self._salted = [
            (each, zlib.crc32(first_paths.setdefault(state_digest(each), each.path).encode()))
            for each in generators
        ]

    def seed(self, key: int) -> None:
        for generator, salt in self._salted:
            generator.seed(mix(key, salt))

    def states(self) -> list[object]:
        return [generator.get_state() for generator, _ in self._salted]

    def put_back(self, states: Iterable[object]) -> None:
        for (generator, _), state in zip(self._salted, states, strict=True):
            generator.set_state(state)
