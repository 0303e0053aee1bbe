"""Notices that a sample drew random numbers, which a cache would repeat in every epoch."""

import random
import threading
from typing import Any

import numpy as np
import torch

from typedmp._data.attributes import reachable
from typedmp._random import rng

_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random, torch.Generator)


def own_generators(dataset: object) -> dict[str, object]:
    """Return the generators that a dataset holds, by their paths."""
    return {
        path: value
        for path, value in reachable(dataset)
        if issubclass(type(value), _GENERATORS) and type(value) is not random.SystemRandom
    }


class DrawCheck:
    """Made before a sample is loaded, and asked afterwards."""

    def __init__(self, dataset_generators: dict[str, object]) -> None:
        self._generators = {"typedmp.rng()": rng(), **dataset_generators}
        # On any other thread, a change in these may be the work of the threads beside it.
        if threading.current_thread() is threading.main_thread():
            self._generators |= {
                "torch's global generator": torch.default_generator,
                "numpy.random": np.random,
                "the random module": random,
            }
        self._before = {name: _state(each) for name, each in self._generators.items()}

    def used(self) -> list[str]:
        """Name the generators that have been drawn from since."""
        return [
            name
            for name, generator in self._generators.items()
            if _comparable(_state(generator)) != _comparable(self._before[name])
        ]

    def put_back(self) -> None:
        """Undo those draws."""
        for name in self.used():
            _set_state(self._generators[name], self._before[name])


def _state(generator: Any) -> object:  # Any: one of _GENERATORS, or a module that stands for one
    if isinstance(generator, torch.Generator):
        return generator.get_state().numpy()
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    if generator is np.random or isinstance(generator, np.random.RandomState):
        return generator.get_state(legacy=False)
    return generator.getstate()


def _set_state(generator: Any, state: Any) -> None:  # Any: as above, and what `_state` gave
    if isinstance(generator, torch.Generator):
        generator.set_state(torch.as_tensor(state, device="cpu"))
    elif isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    elif generator is np.random or isinstance(generator, np.random.RandomState):
        generator.set_state(state)
    else:
        generator.setstate(state)


def _comparable(state: Any) -> object:  # Any: nested dicts of numbers and arrays
    if state.__class__ is dict:
        return [_comparable(value) for value in state.values()]
    return state.tobytes() if state.__class__ is np.ndarray else state
