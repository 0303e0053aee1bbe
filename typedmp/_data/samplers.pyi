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
_Index_co = TypeVar("_Index_co", covariant=True, bound=int, default=int)

class RandomSampler(data.RandomSampler):
    """Indices in a new random order on every pass."""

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
    """The given indices in a new random order on every pass."""

    generator: Generator | None
    def __init__(
        self,
        # Any: the width of a NumPy integer does not matter.
        indices: Sequence[int] | npt.NDArray[np.integer[Any]] | Tensor,
        generator: Generator | None = None,
    ) -> None:
        """Take the indices to shuffle."""

class WeightedRandomSampler(data.WeightedRandomSampler):
    """Indices drawn with probabilities in proportion to their weights."""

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
    """One rank's share of a dataset. Call `set_epoch` before each pass to change the order."""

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

        Shares are made equal by repeating samples, or with `drop_last` by leaving some out.
        """
