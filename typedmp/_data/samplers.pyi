# ruff: noqa: PYI021  (editors show these docstrings)
"""Complete types for torch's samplers.

A class with gaps in its types is declared as a subclass of torch's, which it is at run time: the
very same class. The others need nothing.
"""

from collections.abc import Sequence, Sized
from typing import Any

import numpy as np
import numpy.typing as npt
from torch import Generator, Tensor
from torch.utils import data
from torch.utils.data import BatchSampler, Dataset, Sampler, SequentialSampler
from typing_extensions import TypeVar

__all__ = [
    "BatchSampler",
    "DistributedSampler",
    "RandomSampler",
    "Sampler",
    "SequentialSampler",
    "SubsetRandomSampler",
    "WeightedRandomSampler",
]

# Generic only because torch's is, and code written for it says `DistributedSampler[int]`.
_Index_co = TypeVar("_Index_co", covariant=True, default=int)

class RandomSampler(data.RandomSampler):
    """Indices in a new random order in every epoch.

    Args:
        data_source: The dataset, of which only the length is used.
        replacement: Whether an index may be drawn again before all have been.
        num_samples: How many to draw; by default the dataset's length.
        generator: The source of the random draws; by default torch's global one.

    Example:
        >>> from typedmp import RandomSampler
        >>> sorted(RandomSampler(range(3)))
        [0, 1, 2]
    """

    generator: Generator | None
    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Generator | None = None,
    ) -> None:
        """Draw `num_samples` indices, by default as many as `data_source` has samples."""

class SubsetRandomSampler(data.SubsetRandomSampler):
    """The given indices in a new random order in every epoch.

    Args:
        indices: The indices to shuffle.
        generator: The source of the random draws; by default torch's global one.

    Example:
        >>> from typedmp import SubsetRandomSampler
        >>> sorted(SubsetRandomSampler([7, 3]))
        [3, 7]
    """

    generator: Generator | None
    def __init__(
        self,
        # Any: the width of a NumPy integer does not matter.
        indices: Sequence[int] | npt.NDArray[np.integer[Any]] | Tensor,
        generator: Generator | None = None,
    ) -> None:
        """Take the indices to shuffle."""

class WeightedRandomSampler(data.WeightedRandomSampler):
    """Indices drawn with probabilities in proportion to their weights.

    Args:
        weights: One for each sample. They need not add up to 1.
        num_samples: How many indices to draw.
        replacement: Whether an index may be drawn more than once.
        generator: The source of the random draws; by default torch's global one.

    Example:
        >>> from typedmp import WeightedRandomSampler
        >>> list(WeightedRandomSampler([0.0, 1.0], num_samples=3))
        [1, 1, 1]
    """

    generator: Generator | None
    def __init__(
        self,
        # Any: the width of a NumPy number does not matter.
        weights: Sequence[float] | npt.NDArray[np.number[Any]] | Tensor,
        num_samples: int,
        replacement: bool = True,
        generator: Generator | None = None,
    ) -> None:
        """Take one weight for each sample of the dataset, and the number of indices to draw."""

class DistributedSampler(data.DistributedSampler[_Index_co]):
    """One rank's shard of a dataset. Call `set_epoch` before each epoch to change the order.

    Args:
        dataset: The dataset, of which only the length is used.
        num_replicas: The number of ranks; by default that of the default process group.
        rank: This process's rank; by default its rank in that group.
        shuffle: Whether to shuffle before splitting.
        seed: Decides the order together with the epoch. Every rank must give the same.
        drop_last: Make the shards equal by leaving samples out, and not by repeating some.

    Example:
        >>> from typedmp import DistributedSampler
        >>> list(DistributedSampler(range(4), num_replicas=2, rank=1, shuffle=False))
        [1, 3]
    """

    # Any: the sampler uses only the dataset's length.
    dataset: Dataset[Any]
    def __init__(
        self,
        dataset: Sized | Dataset[object],
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
    ) -> None:
        """Take the ranks from the default process group, unless they are given.

        Shards are made equal by repeating samples, or with `drop_last` by leaving some out.
        """
