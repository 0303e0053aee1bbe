"""Spots two mistakes that spoil a run in silence: repeated randomness and repeated data."""

import hashlib
import itertools
import pickle
import random
import types
import warnings
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import torch

from typedmp._engine.plan import Notice
from typedmp._errors import LoaderWarning
from typedmp.sharing._classes import dumps

_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random, torch.Generator)
_OPAQUE = (type, types.ModuleType, types.FunctionType, torch.Tensor, str, int, float)
_SEARCHED_OBJECTS = 300
_SEARCHED_ITEMS = 16
_COMPARED_SAMPLES = 8


class GeneratorWatch:
    """Notices, in a worker, the use of a generator that is still as the owner had it."""

    def __init__(self, dataset: object) -> None:
        self._unused = [(path, each, _state(each)) for path, each in _generators(dataset)]
        self._batches = 0

    def forget_reseeded(self) -> None:
        """Call after `worker_init_fn`, which may have given each worker draws of its own."""
        self._unused = [found for found in self._unused if _state(found[1]) == found[2]]

    def after_batch(self) -> Sequence[Notice]:
        self._batches += 1
        if not self._unused or self._batches & (self._batches - 1):  # ever more rarely
            return ()
        used = [path for path, each, state in self._unused if _state(each) != state]
        self._unused = [found for found in self._unused if found[0] not in used]
        return [Notice("generator", path) for path in used]


def _generators(dataset: object) -> Iterator[tuple[str, object]]:
    waiting = deque([("dataset", dataset)])
    seen: set[int] = set()
    while waiting and len(seen) < _SEARCHED_OBJECTS:
        path, value = waiting.popleft()
        if id(value) in seen or isinstance(value, _OPAQUE):
            continue
        seen.add(id(value))
        if not isinstance(value, _GENERATORS):
            waiting += [(path + step, part) for step, part in _parts(value)]
        elif not _is_global_or_stateless(value):
            yield path, value


def _is_global_or_stateless(generator: object) -> bool:
    shared = torch.default_generator, random.random.__self__, vars(np.random.mtrand).get("_rand")  # type: ignore[attr-defined]  # a bound method
    return isinstance(generator, random.SystemRandom) or any(generator is g for g in shared)


def _parts(value: Any) -> Iterable[tuple[str, object]]:  # Any: any object at all
    if value.__class__ in (list, tuple):
        return ((f"[{n}]", part) for n, part in enumerate(value[:_SEARCHED_ITEMS]))
    if value.__class__ is dict:
        return ((f"[{k!r}]", part) for k, part in itertools.islice(value.items(), _SEARCHED_ITEMS))
    attributes: dict[str, object] = getattr(value, "__dict__", {})
    return ((f".{name}", part) for name, part in attributes.items())


def _state(generator: Any) -> bytes:  # Any: one of _GENERATORS
    if isinstance(generator, torch.Generator):
        return generator.get_state().numpy().tobytes()
    if isinstance(generator, np.random.Generator):
        return pickle.dumps(generator.bit_generator.state)
    return pickle.dumps(generator.__getstate__())


class Fingerprint:
    """A digest of the first samples of one worker's stream."""

    def __init__(self) -> None:
        self._digest = hashlib.blake2b(digest_size=16)
        self._wanted = _COMPARED_SAMPLES

    def add(self, samples: Sequence[object], ended: bool) -> Sequence[Notice]:
        if not self._wanted:
            return ()
        try:
            for sample in samples[: self._wanted]:
                self._digest.update(dumps(sample))
                self._wanted -= 1
        except Exception:
            self._wanted = 0  # only the collated batch has to be picklable
            return ()
        if self._wanted == _COMPARED_SAMPLES or (self._wanted and not ended):
            return ()
        self._wanted = 0
        return [Notice("fingerprint", self._digest.hexdigest())]


class Warner:
    """Turns one loader's notices into warnings, each given once."""

    def __init__(self) -> None:
        self._given: set[str] = set()
        self._lanes: dict[str, int] = {}

    def new_epoch(self) -> None:
        self._lanes = {}

    def __call__(self, lane: int, notice: Notice) -> None:
        if notice.topic == "generator":
            self.once(
                notice.text,
                f"{notice.text} is a random generator that each worker gets a copy of, so the"
                " same draws repeat in every worker and every epoch. Call typedmp.rng() in"
                " __getitem__ instead, or reseed it in worker_init_fn.",
            )
        elif (other := self._lanes.setdefault(notice.text, lane)) != lane:
            self.once(
                "duplicates",
                f"Workers {other} and {lane} yield the same data, so each epoch has duplicates."
                " Every worker runs the whole IterableDataset unless its __iter__ takes a share"
                " by get_worker_info(). Do that, or use typedmp.pipes.IterableWrapper.",
            )

    def once(self, topic: str, text: str) -> None:
        if topic not in self._given:
            self._given.add(topic)
            warnings.warn(text, LoaderWarning, stacklevel=8)
