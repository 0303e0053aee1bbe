"""Randomness as a function of a key, for dataset code and without disturbing anyone else's."""

import contextlib
import random
import threading
from collections.abc import Generator

import numpy as np
import torch

_MASK = (1 << 64) - 1


def mix(key: int, *numbers: int) -> int:
    """A 64-bit key derived from these integers. Checkpoints rely on it, so it can never change."""
    for number in numbers:  # SplitMix64's finalizer, chained
        key = (key * 0xD1342543DE82EF95 + number + 0x9E3779B97F4A7C15) & _MASK
        key = ((key ^ key >> 30) * 0xBF58476D1CE4E5B9) & _MASK
        key = ((key ^ key >> 27) * 0x94D049BB133111EB) & _MASK
        key ^= key >> 31
    return key


class _Here(threading.local):
    place: tuple[int, ...] | None = None
    generator: np.random.Generator | None = None
    owns_globals = False


_here = _Here()


def rng() -> np.random.Generator:
    """A NumPy Generator for the sample being loaded. Call it in dataset code; do not keep it.

    Under `DataLoader(seed=...)` its draws depend only on the seed, the epoch and the sample's
    position, with any number of worker processes or threads. Without `seed=` they follow from the
    seed that the loader draws from torch. Outside a loader they are unpredictable.
    """
    if _here.generator is None:
        place = _here.place
        _here.generator = np.random.default_rng(None if place is None else mix(*place))
    return _here.generator


def locate(*place: int) -> None:
    """Say what `rng()` is a function of from here on, in this thread."""
    _here.place, _here.generator = place, None


def reseed(key: int) -> None:
    """Make this thread's next draws a function of `key`, the global ones if it owns those."""
    locate(key)
    if _here.owns_globals:
        random.seed(key)
        # Both take 32 bits and run the same algorithm, so give each its own half.
        np.random.seed(key >> 32)
        torch.default_generator.manual_seed(key & 0xFFFF_FFFF)


def own_globals() -> None:
    """Give this thread the global generators for good, as the main thread of a worker has them."""
    _here.owns_globals = True


@contextlib.contextmanager
def borrowed_globals() -> Generator[None]:
    """Give this thread the global generators, and then put them back as they were."""
    python, pytorch = random.getstate(), torch.get_rng_state()
    numpy = np.random.get_state(legacy=False)
    outer = _here.owns_globals, _here.place, _here.generator
    _here.owns_globals = True
    try:
        yield
    finally:
        _here.owns_globals, _here.place, _here.generator = outer
        random.setstate(python)
        np.random.set_state(numpy)
        torch.set_rng_state(pytorch)
