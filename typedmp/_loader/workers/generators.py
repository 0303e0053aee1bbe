"""Under a seed, makes the generators of a dataset and a `collate_fn` follow the keys."""

import bisect
import contextlib
import operator
from collections.abc import Generator
from typing import Any

from torch.utils.data import ConcatDataset

from typedmp._random import KeyedGenerators, used_generators
from typedmp._torch.loader import is_stock, under_subsets

_FEW = 4


class SeededGenerators:
    """Those of one replica. Either owner is None if its generators are to be left alone."""

    def __init__(self, dataset: object, collate_fn: object) -> None:
        self._dataset, self._collate_fn = dataset, collate_fn
        self._of_samples = KeyedGenerators(used_generators(dataset, "dataset"))
        self.of_batches = KeyedGenerators(used_generators(collate_fn, "collate_fn"))
        self._of_parts: dict[int, KeyedGenerators] = {}

    def __len__(self) -> int:
        return len(self._of_samples) + len(self.of_batches)

    def look_again(self) -> bool:
        """Whether the dataset or `collate_fn` has made another, as some do at their first call."""
        known = len(self)
        self._of_samples.add(used_generators(self._dataset, "dataset"))
        self.of_batches.add(used_generators(self._collate_fn, "collate_fn"))
        self._of_parts.clear()
        return len(self) > known

    def of_sample(self, index: Any) -> KeyedGenerators:  # Any: whatever the sampler gives
        """Each part of a long `ConcatDataset` may have its own, and seeding all would be slow."""
        if len(self._of_samples) <= _FEW:
            return self._of_samples
        whole, subsets = under_subsets(self._dataset)
        if not is_stock(whole, ConcatDataset, "__getitem__"):
            return self._of_samples
        sizes, parts = vars(whole)["cumulative_sizes"], vars(whole)["datasets"]
        try:
            for subset in subsets:
                index = vars(subset)["indices"][index]
            number = bisect.bisect_right(sizes, operator.index(index) % sizes[-1])
        except (LookupError, TypeError):  # loading it says what is wrong
            return self._of_samples
        if number not in self._of_parts:
            self._of_parts[number] = self._of_samples.only(used_generators(parts[number], ""))
        return self._of_parts[number]

    @contextlib.contextmanager
    def borrowed(self) -> Generator[None]:
        states = self._of_samples.states(), self.of_batches.states()
        try:
            yield
        finally:
            self._of_samples.put_back(states[0])
            self.of_batches.put_back(states[1])
