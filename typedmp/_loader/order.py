"""A sampler's output for one epoch, read in runs of any length."""

import contextlib
import copy
import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import torch
from torch.utils.data import (
    DistributedSampler,
    RandomSampler,
    SequentialSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
)

from typedmp._loader import own_state
from typedmp._loader.draws import GLOBALS, TORCH_GLOBAL, Generators, Opening, PrivateGlobals
from typedmp._loader.gather import Rows
from typedmp._torch.loader import draw_seed

_RANDOM = (RandomSampler, SubsetRandomSampler, WeightedRandomSampler)
_FIXED = (SequentialSampler, DistributedSampler, range, list, tuple)


def is_foreign(source: object) -> bool:
    """Whether nothing is known of where its order comes from."""
    return type(source) not in _RANDOM + _FIXED


def generators_of(source: Any, wrapped: Sequence[object], *, keyed: bool) -> Generators:
    """The generators, beyond a key, that the order may depend on."""
    if type(source) in _FIXED or (keyed and type(source) in _RANDOM):
        return {}
    kept = (getattr(sampler, "generator", None) for sampler in wrapped)
    own = {f"sampler {n}": g for n, g in enumerate(kept) if isinstance(g, torch.Generator)}
    if type(source) in _RANDOM:
        return own or TORCH_GLOBAL
    return own if keyed else {**own, **GLOBALS}


class Order:
    """Makes the same draws, at the same moments, as iterating over the source would."""

    def __init__(self, source: Any, opening: Opening, key: int | None) -> None:
        self.taken = 0
        self.exhausted = False
        self._private: PrivateGlobals | None = None
        if key is not None and type(source) in _RANDOM:
            source = copy.copy(source)
            source.generator = torch.Generator().manual_seed(key)
        elif key is not None and is_foreign(source):
            self._private = PrivateGlobals(key)
        self._source = source
        self._opening = opening
        self._items: Iterator[object] | None = None
        self._listed: _Listed | None = None
        self._first = True
        self.keeps_state = False
        self._before_the_end: tuple[int, bytes | None] = 0, None
        self._forget: Callable[[], None] = lambda: None

    def rehearse(self) -> None:
        """torch's loader makes one iterator more than it uses when it starts workers."""
        if self._private is None:
            iter(self._source)

    def open(self) -> None:
        with self._generators(), self._opening.step():
            self._listed = _Listed.of(self._source)
            self._items = iter(() if self._listed else self._source)
        self.keeps_state = any(map(own_state.keeps_state, (self._source, self._items)))

    def take(self, count: int) -> Sequence[object]:
        if self._listed is not None and not self._first:
            units = self._listed.take(self.taken, count)
        else:
            units = self._read(count, list)
        self.taken += len(units)
        if len(units) < count:
            self.exhausted = True
            self._forget()
        return units

    def skip(self, count: int) -> None:
        if count <= 0 or not self.take(1):
            return
        if self._listed is not None:
            self.taken = min(self.taken + count - 1, len(self._listed))
        else:
            last = self._read(count - 1, lambda units: deque(enumerate(units, 1), maxlen=1))
            self.taken += last[0][0] if last else 0

    def own_state(self) -> tuple[int, bytes | None]:
        """The sampler's own state, and how many units it had given by then.

        It is never from after the end, where one sampler has started over and another has not.
        """
        if self.exhausted or not self.keeps_state:
            return self._before_the_end
        return self.taken, own_state.snapshot(self._source, self._items)

    def open_at(self, taken: int, saved: bytes) -> None:
        self._forget = own_state.restore(self._source, saved)
        self.open()
        own_state.restore_iterator(self._items or iter(()), saved)
        self.taken = taken

    def _read(self, count: int, into: Callable[[Iterable[object]], Any]) -> Any:
        if self._items is None:
            self.open()
        if self.keeps_state:
            self._before_the_end = self.own_state()
        first, self._first = self._first, False
        with self._generators(), self._opening.step() if first else contextlib.nullcontext():
            if self._listed is not None:
                return into(self._listed.take(self.taken, count))
            # Not islice, which calls iter() again: that restarts Lightning's batch sampler.
            items = iter(()) if self._items is None else self._items
            return into(map(next, itertools.repeat(items, count)))

    def _generators(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext() if self._private is None else self._private.use()


class _Listed:
    """The order of torch's two usual samplers, without a Python object for each index."""

    def __init__(self, length: int, shuffler: Any) -> None:
        self._length = length
        self._shuffler = shuffler
        self._permutation: Any = None

    @classmethod
    def of(cls, sampler: Any) -> "_Listed | None":
        if sampler.__class__ is SequentialSampler:
            return cls(len(sampler), None)
        whole = sampler.__class__ is RandomSampler and len(sampler) == len(sampler.data_source)
        return cls(len(sampler), sampler) if whole and not sampler.replacement else None

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> int:
        return self._length

    def take(self, start: int, count: int) -> Sequence[object]:
        if self._shuffler is None:
            return list(range(start, min(start + count, self._length)))
        generator = self._shuffler.generator
        if self._permutation is None:
            source = generator or torch.Generator().manual_seed(draw_seed(None))
            self._permutation = torch.randperm(self._length, generator=source, device="cpu").numpy()
        if start + count > self._length and generator is not None:
            torch.randperm(
                self._length, generator=generator, device="cpu"
            )  # torch's does, at its end
        return Rows(self._permutation[start : start + count])
