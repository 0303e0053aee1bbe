"""Samplers whose order is computed from a key, so that no epoch's order is ever stored.

Checkpoints rely on these orders, so they can never change. That is why they use plain integer
arithmetic and none of NumPy's or torch's generators, whose streams may differ between versions.
"""

import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence, Sized
from typing import Any, TypeAlias, TypeVar

import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor
from torch.utils.data import Sampler

T_co = TypeVar("T_co", covariant=True)
_Words: TypeAlias = npt.NDArray[np.uint64]

_INDICES_AT_ONCE = 4096
_FEISTEL_ROUNDS = 8
# A Feistel network mixes a handful of values unevenly, and so few are quickly sorted.
_SORTED_UP_TO = 1024


class ComputedSampler(Sampler[T_co], ABC):
    """A sampler that can compute any part of an epoch's order from the epoch's key."""

    @abstractmethod
    def __len__(self) -> int: ...

    def indices(self, key: int, start: int, count: int) -> list[T_co]:
        """Return `count` indices from place `start` of an epoch, or as many as the epoch has left.

        A batch sampler counts and returns batches. The result depends on the arguments alone. A
        call costs as much as about a thousand indices, so ask for many at once.

        Args:
            key: Any 64-bit number. It selects the order.
            start: How many indices of the order to pass over, which costs nothing.
            count: How many to return.

        Raises:
            ValueError: `start` or `count` is negative.
        """
        if start < 0 or count < 0:
            raise ValueError(f"start and count cannot be negative, but are {start} and {count}")
        stop = min(start + count, len(self))
        return self._at(key % 2**64, start, stop) if start < stop else []

    def __iter__(self) -> Iterator[T_co]:
        key = int(torch.empty((), dtype=torch.int64, device="cpu").random_())
        for start in range(0, len(self), _INDICES_AT_ONCE):
            yield from self.indices(key, start, _INDICES_AT_ONCE)

    @abstractmethod
    def _at(self, key: int, start: int, stop: int) -> list[T_co]: ...


class _ComputedIndices(ComputedSampler[int]):
    """A sampler whose every index follows from its place alone."""

    def _at(self, key: int, start: int, stop: int) -> list[int]:
        places = np.arange(stop - start, dtype=np.uint64) + np.uint64(start)
        found: list[int] = self._indices_at(key, places).tolist()
        return found

    @abstractmethod
    def _indices_at(self, key: int, places: _Words) -> _Words: ...


class LargeRandomSampler(_ComputedIndices):
    """Every index once, in a new random order each epoch, in constant memory.

    `RandomSampler` stores its permutation, which for billions of samples takes minutes and many
    gigabytes. This one computes each index from its place in the epoch, so an epoch starts at
    once, and under `DataLoader(seed=...)` it also resumes at once. Without `seed=`, and in
    torch's loader, the order follows `torch.manual_seed`.

    The order is a Feistel network of 8 rounds, which is a permutation chosen by a 64-bit key. Up to
    1,024 samples are sorted by random ranks instead.

    Args:
        data_source: The dataset, or anything else of its length.

    Raises:
        TypeError: `data_source` has no length.

    Example:
        >>> from typedmp import LargeRandomSampler
        >>> sorted(LargeRandomSampler(range(5)))
        [0, 1, 2, 3, 4]
        >>> next(iter(LargeRandomSampler(range(10**10)))) < 10**10
        True
    """

    def __init__(self, data_source: Sized) -> None:
        len(data_source)  # so that a wrong argument fails here, and not in the first epoch
        self.data_source: Sized = data_source

    def __len__(self) -> int:
        return len(self.data_source)

    def _indices_at(self, key: int, places: _Words) -> _Words:
        length = len(self)
        if length <= _SORTED_UP_TO:
            ranks = random_words(key, np.arange(length, dtype=np.uint64))
            return np.argsort(ranks, kind="stable").astype(np.uint64)[places]
        # The network permutes a rectangle a little larger than the dataset. Sending what falls
        # outside through it again ("cycle walking") leaves a permutation of the dataset.
        indices = _feistel(key, places, length)
        while (outside := indices >= np.uint64(length)).any():
            indices[outside] = _feistel(key, indices[outside], length)
        return indices


class LargeWeightedSampler(_ComputedIndices):
    """Indices drawn with replacement, in proportion to their weights, from any number of rows.

    `WeightedRandomSampler` refuses more than 2**24 weights, and stores an epoch's draws. This one
    keeps one float64 for each weight and computes each draw from its place in the epoch, so under
    `DataLoader(seed=...)` it resumes at once. Without `seed=`, and in torch's loader, the draws
    follow `torch.manual_seed`. Each probability is right to about 1e-16.

    Args:
        weights: One for each sample of the dataset. They need not add up to 1, and a sample of
            weight 0 is never drawn. They are read once, here.
        num_samples: How many indices an epoch has.

    Raises:
        ValueError: The weights are not one-dimensional, one is negative or not finite, none is
            above 0, or `num_samples` is below 1.
        TypeError: `num_samples` is not an integer.

    Example:
        >>> from typedmp import LargeWeightedSampler
        >>> list(LargeWeightedSampler([0.0, 2.5, 0.0], num_samples=4))
        [1, 1, 1, 1]
    """

    def __init__(
        self,
        # Any: the width of a NumPy number does not matter.
        weights: Sequence[float] | npt.NDArray[np.number[Any]] | Tensor,
        num_samples: int,
    ) -> None:
        self.num_samples: int = operator.index(num_samples)
        if self.num_samples < 1:
            raise ValueError(f"num_samples must be at least 1, not {num_samples}")
        if isinstance(weights, Tensor):
            totals = weights.detach().to("cpu", torch.float64, copy=True).numpy()
        else:
            totals = np.array(weights, dtype=np.float64)
        _check_weights(totals)
        # Scaling by a power of two rounds nothing, and keeps the sum of huge weights finite.
        np.ldexp(totals, -math.frexp(totals.max())[1], out=totals)
        self._running_totals = np.cumsum(totals, out=totals)

    def __len__(self) -> int:
        return self.num_samples

    def _indices_at(self, key: int, places: _Words) -> _Words:
        fractions = (random_words(key, places) >> np.uint64(11)).astype(np.float64) * 2.0**-53
        totals = self._running_totals
        targets: npt.NDArray[np.float64] = fractions * float(totals[-1])
        return totals.searchsorted(targets, "right").astype(np.uint64)


def _check_weights(weights: npt.NDArray[np.float64]) -> None:
    if weights.ndim != 1:
        raise ValueError(f"weights must have one dimension, but have shape {weights.shape}")
    usable = np.isfinite(weights) & (weights >= 0)
    if not usable.all():
        row = int(usable.argmin())
        raise ValueError(f"weights must be finite and not negative, but [{row}] is {weights[row]}")
    if not weights.any():
        raise ValueError("at least one weight must be above 0")


def _feistel(key: int, values: _Words, length: int) -> _Words:
    """Permute the cells of a near-square rectangle that holds at least `length` of them."""
    side = math.isqrt(length - 1) + 1
    height, width = np.uint64(side), np.uint64(-(-length // side))
    rows, columns = values // width, values % width
    for round_key in random_words(key, np.arange(_FEISTEL_ROUNDS, dtype=np.uint64)):
        rows, columns = columns, (rows + _scramble(columns + round_key) % height) % height
        height, width = width, height
    cells: _Words = rows * width + columns
    return cells


def random_words(key: int, places: _Words) -> _Words:
    """Return the SplitMix64 stream of `key` at `places`."""
    # The key is scrambled first, or two keys could give one stream at an offset.
    origin = _scramble(np.array([key], dtype=np.uint64))
    return _scramble(origin + (places + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15))


def _scramble(words: _Words) -> _Words:
    words = (words ^ words >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ words >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return words ^ words >> np.uint64(31)
