"""Batches of samples of similar length, whose padded size stays within a budget.

The samples are sorted by length once, and cut into *buckets*, each of which makes a fixed number
of batches. An epoch only shuffles the samples inside each bucket, and then all the batches.
Checkpoints rely on the result, so it can never change.
"""

import operator
import zlib
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt
from torch import Tensor

from typedmp._data.large_samplers import ComputedSampler, random_words
from typedmp._random import mix

_Integers: TypeAlias = npt.NDArray[np.int64]
# Any: the width of a NumPy integer does not matter.
_Lengths: TypeAlias = Sequence[int] | npt.NDArray[np.integer[Any]] | Tensor


class BudgetBatchSampler(ComputedSampler[list[int]]):
    """Batches of samples of similar length, for `DataLoader(batch_sampler=...)`.

    In each batch, the number of samples times the longest is at most `budget`. Each sample comes
    once in an epoch, and each epoch has other batches in another order, but always `len()` of
    them. Without `seed=`, and in torch's loader, the order follows `torch.manual_seed`.

    A batch's lengths lie within a ninth of its longest. Where too few samples are that alike, one
    batch takes those within a sixth. It may be short, and has the same samples in every epoch.

    Args:
        lengths: The length of each sample of the dataset, in tokens or frames, say. They are read
            once, here. A length of 0 counts as 1.
        budget: The largest size of a batch, padding included.

    Raises:
        ValueError: A length is negative or above the budget, the lengths are not one-dimensional,
            or `budget` is below 1.
        TypeError: The lengths or the budget are not integers.

    Example:
        >>> from typedmp import BudgetBatchSampler
        >>> sampler = BudgetBatchSampler([2, 8, 2, 4, 4, 2], budget=8)
        >>> sorted(map(sorted, sampler))
        [[0, 2, 5], [1], [3, 4]]
    """

    def __init__(self, lengths: _Lengths, budget: int) -> None:
        self.budget: int = operator.index(budget)
        if self.budget < 1:
            raise ValueError(f"budget must be at least 1, not {budget}")
        checked = _checked(lengths, self.budget)
        self.checksum: int = zlib.crc32(f"{self.budget}".encode() + checked.astype("<i8").tobytes())
        """Of the lengths and the budget. A state is refused if it was saved with others."""
        # NumPy sorts small integers in linear time.
        narrow = checked.astype(np.min_scalar_type(int(checked.max(initial=0))))
        self._by_length: _Integers = np.argsort(narrow, kind="stable")
        buckets = [*_buckets(np.maximum(checked[self._by_length], 1), self.budget)][::-1]
        self._bucket_edges = [*(bucket.start for bucket in buckets), len(checked)]
        starts = (np.arange(bucket.start, bucket.stop, bucket.step) for bucket in buckets)
        self._batch_edges: _Integers = np.concatenate([*starts, [len(checked)]])
        self._latest: tuple[int, _Integers, _Integers] | None = None

    def __len__(self) -> int:
        return len(self._batch_edges) - 1

    def _at(self, key: int, start: int, stop: int) -> list[list[int]]:
        if (latest := self._latest) is None or latest[0] != key:
            latest = self._latest = key, self._shuffled(key), _permutation(key, len(self))
        _, samples, order = latest
        chosen = order[start:stop]
        starts, ends = self._batch_edges[chosen].tolist(), self._batch_edges[chosen + 1].tolist()
        return [samples[first:end].tolist() for first, end in zip(starts, ends, strict=True)]

    def _shuffled(self, key: int) -> _Integers:
        samples = np.empty_like(self._by_length)
        for start, end in pairwise(self._bucket_edges):
            order = _permutation(mix(key, start), end - start)
            samples[start:end] = self._by_length[start:end][order]
        return samples


def _checked(lengths: _Lengths, budget: int) -> _Integers:
    found = lengths.numpy(force=True) if isinstance(lengths, Tensor) else np.asarray(lengths)
    if found.ndim != 1:
        raise ValueError(
            "lengths must be a list, array or tensor with one number for each sample, not a "
            f"{type(lengths).__name__} of shape {found.shape}"
        )
    if found.size and found.dtype.kind not in "iu":
        raise TypeError(f"lengths must be integers, not {found.dtype}")
    if (negative := found < 0).any():
        raise ValueError(f"sample {negative.argmax()} has the negative length {found[negative][0]}")
    if (over := found > budget).any():
        raise ValueError(
            f"sample {over.argmax()} has length {found[over][0]}, which is over the budget of "
            f"{budget}. Raise the budget to {found.max()}, or cut or leave out the samples that "
            f"are over it ({over.sum()} of {len(found)})."
        )
    return found.astype(np.int64)


def _buckets(lengths: _Integers, budget: int) -> Iterator[range]:
    """From the longest on, each bucket's places in the sorted lengths. Its step is a batch's size.

    A bucket has whole batches of the samples within a ninth of its longest. If those do not fill
    one, it is a single batch of samples within a sixth.
    """
    end = len(lengths)
    while end:
        longest = int(lengths[end - 1])
        size = budget // longest
        near, far = (end - int(lengths.searchsorted(longest - longest // n)) for n in (9, 6))
        count = near - near % size or min(far, size)
        yield range(end - count, end, min(size, count))
        end -= count


def _permutation(key: int, length: int) -> _Integers:
    """Sorts random words that end in their own place, so that no two are equal."""
    places = np.arange(length, dtype=np.uint64)
    mask = np.uint64((1 << length.bit_length()) - 1)
    words = random_words(key, places) & ~mask | places
    words.sort()
    return (words & mask).astype(np.int64)
