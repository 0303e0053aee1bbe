"""Digests of what decides the sample at each position, by which resumes and ranks are compared.

Only torch's classes and plain lists are read. No sample is loaded, since that runs the user's code.
"""

import itertools
from collections.abc import Iterable, Iterator, Sized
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
    return digest([digest(_some_of(each)) for each in lists])


def digest_of_sampler(sampler: Any) -> int | None:  # Any: each of torch's has its own attributes
    """Of what one of torch's draws its order from. It leaves out a `DistributedSampler`'s rank."""
    if type(sampler) in (list, tuple, range):
        return digest(_some_of(sampler))
    if is_stock(sampler, SubsetRandomSampler, "__iter__"):
        return digest(_some_of(sampler.indices))
    if is_stock(sampler, WeightedRandomSampler, "__iter__"):
        return digest(_some_of(sampler.weights.float()))
    if is_stock(sampler, DistributedSampler, "__iter__"):
        return digest(sampler.seed if sampler.shuffle else None)
    return None


def digest_of_names(sources: Iterable[object]) -> int | None:
    """Of the texts, paths and integers in those that are lists. A step may change other entries.

    A list of one has no order, and often holds a folder that each job names differently.
    """
    lists: list[Any] = [each for each in sources if type(each) in (list, tuple)]
    return digest([digest(_names(_some_of(each))) for each in lists if len(each) > 1])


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


def _some_of(values: Any) -> object:  # Any: a sequence of the user's
    """Spread over the whole, since the folds of a cross-validation may start alike."""
    kind: type = values.__class__
    if issubclass(kind, list | tuple | range | np.ndarray | Tensor):
        some = values[:: len(values) // _COMPARED + 1]
        return list(some) if some.__class__ is range else some
    entries: Iterable[object] = values if issubclass(kind, Sized) else ()
    return list(itertools.islice(entries, _COMPARED))


def _names(values: Any) -> list[object]:  # Any: entries of the user's
    """Also those in a tuple, such as a path and its label."""
    entries = itertools.chain.from_iterable(e if e.__class__ is tuple else [e] for e in values)
    return [each for each in entries if issubclass(each.__class__, str | int | PurePath)]
