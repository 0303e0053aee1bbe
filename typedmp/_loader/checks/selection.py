"""Digests of what decides the sample at each position, by which resumes and ranks are compared.

Only torch's classes and plain lists are read. No sample is loaded, since that runs the user's code.
"""

import itertools
from collections.abc import Iterable
from pathlib import PurePath
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import (
    ConcatDataset,
    DistributedSampler,
    RandomSampler,
    Subset,
    SubsetRandomSampler,
    TensorDataset,
    WeightedRandomSampler,
)

from typedmp._data import FIRST_ITEMS, digest
from typedmp._loader.checks.replay import ReplayDiffers
from typedmp._loader.workers.wrappers import datasets_in
from typedmp._torch.loader import is_stock, under_subsets

_COMPARED = 64
"""How many entries of a long list count."""


def other_selection() -> ReplayDiffers:
    return ReplayDiffers(
        "a list, a Subset or the sampler has other entries, weights or another seed than in the"
        " saved epoch, so the rest of it would repeat some samples and lose others. Make them"
        " as the saved run did: sort a list of files, and give random_split a seeded generator."
        " With strict_resume=False, the loader starts the next epoch instead"
    )


def digest_of_subsets(dataset: object) -> int | None:
    """None without a `Subset`."""
    subsets = [each for each in datasets_in(dataset).values() if Subset in type(each).__mro__]
    lists = (getattr(each, "indices", None) for each in _some_of(subsets))
    return digest([digest(_numbers(each)) for each in lists])


def digest_of_sampler(sampler: Any) -> int | None:  # Any: each of torch's has its own attributes
    """Of what one of torch's draws its order from. It leaves out a `DistributedSampler`'s rank."""
    if type(sampler) in (list, tuple, range):
        return digest(_numbers(sampler))
    if is_stock(sampler, SubsetRandomSampler, "__iter__"):
        return digest(_numbers(sampler.indices))
    if is_stock(sampler, WeightedRandomSampler, "__iter__"):
        weights = [each.float().item() for each in _some_of(sampler.weights)]
        return digest([sampler.replacement, weights])
    if is_stock(sampler, RandomSampler, "__iter__"):
        return digest(sampler.replacement)
    if is_stock(sampler, DistributedSampler, "__iter__"):
        return digest(sampler.seed if sampler.shuffle else None)
    return None


def digest_of_names(sources: Iterable[object]) -> int | None:
    """Of the texts, paths and integers in those that are lists. A step may change other entries.

    A list of one has no order, and often holds a folder that each job names differently.
    """
    lists: list[Any] = [each for each in sources if type(each) in (list, tuple)]
    names = (map(name_in, _some_of(each)) for each in _some_of(lists) if len(each) > 1)
    return digest([digest(list(each)) for each in names])


def digest_of_rows(dataset: object) -> int | None:
    """Of a list's first samples, and of the first labels or token ids in a `TensorDataset`.

    Its other tensors may have been computed on each machine, with other rounding.
    """
    starts: list[object] = []
    for part in _some_of(under_wrappers(dataset)):
        if type(part) in (list, tuple):
            starts.append(part[:FIRST_ITEMS])
        elif is_stock(part, TensorDataset):
            starts += (each[:_COMPARED] for each in part.tensors if _is_dense_int64(each))
    return digest(list(map(digest, starts)))


def under_wrappers(dataset: Any) -> list[Any]:  # Any: each of torch's has its own attributes
    """What torch's wrappers hold. In a class of the user's, a list may be a cache."""
    found: list[object] = []
    waiting = [dataset]
    while waiting:
        part = under_subsets(waiting.pop())[0]
        if is_stock(part, ConcatDataset):
            waiting += vars(part)["datasets"]
        else:
            found.append(part)
    return found


def _is_dense_int64(value: object) -> bool:
    return isinstance(value, Tensor) and (value.dtype, value.layout) == (torch.int64, torch.strided)


def _some_of(values: Any) -> list[Any]:  # Any: a sequence of the user's
    """Spread over the whole, since the folds of a cross-validation may start alike."""
    kind: type = values.__class__
    is_array, is_sized = hasattr(kind, "tolist"), hasattr(kind, "__len__")
    if is_array or issubclass(kind, list | tuple | range):
        return list(values[:: len(values) // _COMPARED + 1])
    return list(itertools.islice(values, _COMPARED)) if is_sized else []


def _numbers(values: object) -> list[object]:
    """Alike for a list and an array, since one run may load the split that another has made."""
    return [each.tolist() if hasattr(each, "tolist") else each for each in _some_of(values)]


def name_in(entry: Any) -> object:  # Any: the user's
    """The entry, or the first field of one such as a path with its label. None if it is no name."""
    kind: type = entry.__class__
    if issubclass(kind, int | np.integer):
        return int(entry)
    first = next(iter(entry), None) if issubclass(kind, list | tuple) else entry
    return first if issubclass(first.__class__, str | PurePath) else None
