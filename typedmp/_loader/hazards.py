"""Spots two mistakes that spoil a run in silence: repeated randomness and repeated data."""

import contextlib
import functools
import itertools
import pickle
import random
import types
from collections import OrderedDict, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from typedmp._engine.plan import Notice
from typedmp._engine.warn import warn
from typedmp._loader.digest import digest

_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random, torch.Generator)
_OPAQUE = (type, types.ModuleType, types.FunctionType, torch.Tensor, np.ndarray)
_PLAIN = (str, bytes, int, float, types.NoneType)
_SEARCHED_OBJECTS = 300
_SEARCHED_ITEMS = 16
_SAMPLES = 8
_SAMPLE_BYTES = 64 << 20


@dataclass(frozen=True, eq=False)
class _Found:
    path: str
    generator: object
    state: bytes
    seed: int | None

    def has_changed(self) -> bool:
        return _state(self.generator) != self.state


class GeneratorWatch:
    """Notices, in a worker, the use of a generator that is still as the owner had it."""

    def __init__(self, dataset: object) -> None:
        self._unused: list[_Found] = []
        with contextlib.suppress(Exception):  # an object that resists a look must not stop a run
            for path, each in _generators(dataset):
                self._unused.append(_Found(path, each, _state(each), _seed(each)))
        self._batches = 0

    def forget_reseeded(self) -> None:
        """Call after `worker_init_fn`, which may have given each worker draws of its own."""
        self._unused = [found for found in self._unused if not found.has_changed()]

    def after_batch(self) -> Sequence[Notice]:
        self._batches += 1
        if not self._unused or self._batches & (self._batches - 1):  # ever more rarely
            return ()
        used = [found for found in self._unused if found.has_changed()]
        self._unused = [found for found in self._unused if found not in used]
        return [Notice("generator", f.path) for f in used if _seed(f.generator) == f.seed]


def _generators(dataset: object) -> Iterator[tuple[str, object]]:
    waiting = deque([("dataset", dataset)])
    seen: set[int] = set()
    while waiting and len(seen) < _SEARCHED_OBJECTS:
        path, value = waiting.popleft()
        kind = type(value)  # isinstance would make a lazy proxy load what it stands for
        if id(value) in seen or issubclass(kind, _OPAQUE + _PLAIN):
            continue
        seen.add(id(value))
        if not issubclass(kind, _GENERATORS):
            waiting += [(path + step, part) for step, part in _parts(value) if not _is_empty(part)]
        elif not _is_global_or_stateless(value):
            yield path, value


def _is_global_or_stateless(generator: object) -> bool:
    shared = torch.default_generator, vars(random).get("_inst"), vars(np.random.mtrand).get("_rand")
    return isinstance(generator, random.SystemRandom) or any(generator is g for g in shared)


def _parts(value: Any) -> Iterable[tuple[str, object]]:  # Any: any object at all
    if value.__class__ in (list, tuple):
        return ((f"[{n}]", part) for n, part in enumerate(value[:_SEARCHED_ITEMS]))
    if value.__class__ is dict:
        return ((f"[{k!r}]", part) for k, part in itertools.islice(value.items(), _SEARCHED_ITEMS))
    if value.__class__ is functools.partial:
        return ((f".{name}", getattr(value, name)) for name in ("func", "args", "keywords"))
    if hasattr(value.__class__, "__self__"):
        return [(".__self__", value.__self__)]
    attributes: dict[str, object] = getattr(value, "__dict__", {})
    return ((f".{name}", part) for name, part in attributes.items())


def _is_empty(value: object) -> bool:
    """Every torch module has a dozen empty tables, which would use up the search."""
    return type(value) in (dict, OrderedDict, set, list, tuple) and not value


def _state(generator: Any) -> bytes:  # Any: one of _GENERATORS
    if isinstance(generator, torch.Generator):
        return generator.get_state().numpy().tobytes()
    if isinstance(generator, np.random.Generator):
        return pickle.dumps(generator.bit_generator.state)
    return pickle.dumps(generator.__getstate__())


def _seed(generator: object) -> int | None:
    """The last seed, where a generator keeps it: a new one means that the dataset reseeds it."""
    return generator.initial_seed() if isinstance(generator, torch.Generator) else None


class Fingerprint:
    """A digest of the first samples of one worker's stream."""

    def __init__(self) -> None:
        self._digests: list[int | None] = []
        self._done = False

    def add(self, samples: Sequence[object], ended: bool) -> Sequence[Notice]:
        if self._done:
            return ()
        digests = self._digests
        digests += [digest(each, _SAMPLE_BYTES) for each in samples[: _SAMPLES - len(digests)]]
        if len(digests) < _SAMPLES and not ended:
            return ()
        self._done = True
        # Samples that are all alike, as in synthetic data, say nothing about shares.
        if not digests or None in digests or (len(digests) > 1 and len(set(digests)) == 1):
            return ()
        return [Notice("fingerprint", repr(digests))]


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
            warn(text)
