"""Random keys from a seed and a position, and `rng()`, which draws from the current key."""

from contextvars import ContextVar
from dataclasses import dataclass

import numpy as np

_MASK = (1 << 64) - 1


def mix(key: int, *numbers: int) -> int:
    """A 64-bit key derived from these integers. Checkpoints rely on it, so it can never change."""
    for number in numbers:  # SplitMix64's finalizer, chained
        key = (key * 0xD1342543DE82EF95 + number + 0x9E3779B97F4A7C15) & _MASK
        key = ((key ^ key >> 30) * 0xBF58476D1CE4E5B9) & _MASK
        key = ((key ^ key >> 27) * 0x94D049BB133111EB) & _MASK
        key ^= key >> 31
    return key


@dataclass(slots=True)
class SampleRng:
    """What `rng()` answers with. Most samples never call it, so the generator is made late."""

    numbers: tuple[int, ...] | None
    made: list[np.random.Generator]


# A context variable, so that each thread and each asyncio task has its own.
current_rng: ContextVar[SampleRng | None] = ContextVar("typedmp.rng", default=None)


def rng() -> np.random.Generator:
    """A NumPy Generator for the sample being loaded. Call it in dataset code; do not keep it.

    Under `DataLoader(seed=...)` its draws depend only on the seed, the epoch and the sample's
    position, with any number of worker processes or threads. Without `seed=` they follow from the
    seed that the loader draws from torch. Outside a loader they are unpredictable.

    Example:
        >>> import typedmp
        >>> class Dice(list):
        ...     def __getitem__(self, index):
        ...         return int(typedmp.rng().integers(1, 7))
        >>> first, second = (list(typedmp.DataLoader(Dice(range(5)), None, seed=1)) for _ in "ab")
        >>> first == second
        True
    """
    if (current := current_rng.get()) is None:
        current_rng.set(current := SampleRng(None, []))
    if not current.made:
        numbers = current.numbers
        current.made.append(np.random.default_rng(None if numbers is None else mix(*numbers)))
    return current.made[0]


def current_key() -> tuple[int, ...]:
    """The numbers last given to `locate`. In a pipe: the epoch's key, a site and a position."""
    current = current_rng.get()
    assert current is not None
    assert current.numbers is not None
    return current.numbers


def locate(*numbers: int) -> None:
    """Make `rng()` a function of these numbers from here on, in this thread or asyncio task."""
    current_rng.set(SampleRng(numbers, []))
