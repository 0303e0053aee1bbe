"""Warns of a random generator on the dataset, whose draws every worker and epoch repeats."""

import contextlib
import pickle
import random
from dataclasses import dataclass

import numpy as np
import torch

from typedmp._data import reachable

_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random, torch.Generator)


@dataclass(frozen=True, eq=False)
class _KeptGenerator:
    """A generator, as it was when the worker started."""

    path: str
    generator: object
    state: bytes
    seed: int | None

    def has_changed(self) -> bool:
        return _state(self.generator) != self.state


class RepeatedDrawsCheck:
    """Notices, in a worker, the use of a generator that is as the training process had it."""

    def __init__(self, dataset: object) -> None:
        self._unused: list[_KeptGenerator] = []
        with contextlib.suppress(Exception):  # an object that resists a look must not stop a run
            for path, each in reachable(dataset):
                if issubclass(type(each), _GENERATORS) and not _is_global_or_stateless(each):
                    self._unused.append(_KeptGenerator(path, each, _state(each), _seed(each)))

    def forget_reseeded(self) -> None:
        """Call after `worker_init_fn`, which may have given each worker draws of its own."""
        self._unused = [found for found in self._unused if not found.has_changed()]

    def look(self) -> list[str]:
        used = [found for found in self._unused if found.has_changed()]
        self._unused = [found for found in self._unused if found not in used]
        return [
            f"{found.path} is a random generator that each worker gets a copy of, so the same"
            " draws repeat in every worker and every epoch. Call typedmp.rng() in __getitem__"
            " instead, or reseed it in worker_init_fn."
            for found in used
            if _seed(found.generator) == found.seed
        ]


def _is_global_or_stateless(generator: object) -> bool:
    shared = torch.default_generator, vars(random).get("_inst"), vars(np.random.mtrand).get("_rand")
    return isinstance(generator, random.SystemRandom) or any(generator is g for g in shared)


def _state(generator: object) -> bytes:
    if isinstance(generator, torch.Generator):
        return generator.get_state().numpy().tobytes()
    if isinstance(generator, np.random.Generator):
        return pickle.dumps(generator.bit_generator.state)
    return pickle.dumps(generator.__getstate__())


def _seed(generator: object) -> int | None:
    """The last seed, where a generator keeps it: a new one means that the dataset reseeds it."""
    return generator.initial_seed() if isinstance(generator, torch.Generator) else None
