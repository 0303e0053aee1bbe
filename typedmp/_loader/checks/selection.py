"""Digests of what decides the sample at each position, by which resumes and ranks are compared.

Only torch's classes and plain lists are read. No sample is loaded, since that runs the user's code.
"""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import PurePath
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import (
    DistributedSampler,
    Subset,
    SubsetRandomSampler,
    TensorDataset,
    WeightedRandomSampler,
)

from typedmp._data import FIRST_ITEMS, digest
from typedmp._loader.checks.replay import ReplayDiffers
from typedmp._loader.workers.wrappers import datasets_in
from typedmp._torch.loader import is_stock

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
    lists = (getattr(each, "indices", None) for each in _parts(dataset, Subset))
    return digest([digest(_numbers(each)) for each in lists])


def digest_of_sampler(sampler: Any) -> int | None:  # Any: each of torch's has its own attributes
    """Of what one of torch's draws its order from. It leaves out a `DistributedSampler`'s rank."""
    if type(sampler) in (list, tuple, range):
        return digest(_numbers(sampler))
    if is_stock(sampler, SubsetRandomSampler, "__iter__"):
        return digest(_numbers(sampler.indices))
    if is_stock(sampler, WeightedRandomSampler, "__iter__"):
        return digest(_numbers(sampler.weights.float()))
    if is_stock(sampler, DistributedSampler, "__iter__"):
        return digest(sampler.seed if sampler.shuffle else None)
    return None


def digest_of_names(sources: Iterable[object]) -> int | None:
    """Of the texts, paths and integers in those that are lists. A step may change other entries.

    A list of one has no order, and often holds a folder that each job names differently.
    """
    lists: list[Any] = [each for each in sources if type(each) in (list, tuple)]
    return digest([digest([*_names(_some_of(each))]) for each in lists if len(each) > 1])


def digest_of_pipe(lists: Iterable[object], wrapped: Iterable[object]) -> int | None:
    """A replay misses another `Subset` while a shuffle's buffer still holds the first item."""
    subsets = [digest_of_subsets(each) for each in wrapped if is_stock(each, Subset)]
    names = digest_of_names(lists)
    return digest([names, *subsets]) if subsets else names


def digest_of_rows(dataset: object) -> int | None:
    """Of a list's first samples, and of the first labels or token ids in a `TensorDataset`.

    Its other tensors may have been computed on each machine, with other rounding.
    """
    lists = (each for each in _parts(dataset, object) if type(each) in (list, tuple))
    tensors = (
        each for part in _parts(dataset, TensorDataset) for each in getattr(part, "tensors", ())
    )
    ids = (each for each in tensors if _is_dense_int64(each))
    return digest(
        [
            *(digest(each[:FIRST_ITEMS]) for each in lists),
            *(digest(each[:_COMPARED]) for each in ids),
        ]
    )


def _is_dense_int64(value: object) -> bool:
    return isinstance(value, Tensor) and (value.dtype, value.layout) == (torch.int64, torch.strided)


def _parts(dataset: object, kind: type) -> Iterator[Any]:  # Any: it is of that kind
    return (each for each in datasets_in(dataset).values() if issubclass(type(each), kind))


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


def _names(values: Iterable[Any]) -> Iterator[object]:  # Any: entries of the user's
    """Also those in a tuple, such as a path and its label."""
    for entry in values:
        is_tuple = issubclass(entry.__class__, tuple)
        for each in itertools.islice(entry, _COMPARED) if is_tuple else [entry]:
            if issubclass(each.__class__, np.integer):
                yield int(each)
            elif issubclass(each.__class__, str | int | PurePath):
                yield each
