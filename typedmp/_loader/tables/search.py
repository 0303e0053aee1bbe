"""Finds the tables in a dataset or a sampler, and reads their entries. No sample is loaded.

A *table* is a list, an array, a tensor, a data frame, a Hugging Face dataset or a dictionary by
index, of two entries or more. `Any` in this module is a table or an entry.
"""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset, Sampler

from typedmp._data import SharedList, digest
from typedmp._ipc import attribute_paths, attributes_of
from typedmp._loader.checkpoint.marks import type_of
from typedmp._loader.variables.search import NOT_THE_USERS, package_of

MOST_PARTS = 256
_FEW = 16
"""A container with more items is not searched for tables."""
_LOOKUPS = "typedmp.pipes._lookups"


def parts_of(owner: object, name: str, *, in_datasets: bool) -> Iterator[tuple[str, object, bool]]:
    """What it holds, nearest first, each with its path and whether that was searched in turn."""
    packages = {kind.__module__.partition(".")[0] for kind in type(owner).__mro__} - NOT_THE_USERS

    def is_searched(_: str, each: Any) -> bool:
        kind = type_of(each)
        if kind in (list, tuple, dict):
            return len(each) <= _FEW
        if package_of(each) == "datasets":
            return False
        if each is owner or kind.__module__ == _LOOKUPS:
            return True
        if Dataset in kind.__mro__ or Sampler in kind.__mro__ or hasattr(kind, "set_epoch"):
            return in_datasets or package_of(each) == "typedmp"
        return not callable(each) and package_of(each) in packages

    found = itertools.islice(attribute_paths(owner, name, into=is_searched), MOST_PARTS)
    return ((path, each, is_searched(path, each)) for path, each in found)


def as_table(value: Any) -> Any:
    """The value, or None if it is no table."""
    kind, package = type_of(value), package_of(value)
    if np.ndarray in kind.__mro__:
        is_table = value.ndim > 0
    elif kind is torch.Tensor:
        is_table = value.ndim > 0 and value.is_cpu and value.layout == torch.strided
    elif kind is dict:
        is_table = 0 in value and len(value) - 1 in value
    else:
        is_frame = package == "pandas" and hasattr(kind, "iloc")
        is_arrow = package == "datasets" and kind.__name__ == "Dataset"
        is_table = is_frame or is_arrow or kind in (list, tuple, SharedList)
    return value if is_table and len(value) > 1 else None


def spread(table: Any, most: int) -> Sequence[Any]:
    """At most that many entries, from all over it."""
    step, package = -(-len(table) // most), package_of(table)
    if package == "datasets":
        return [_stored_row(table, number) for number in range(0, len(table), step)]
    if type_of(table) is dict:
        return list(map(table.get, range(0, len(table), step)))
    some = table.iloc[::step].to_numpy() if package == "pandas" else table[::step]
    entries: Sequence[Any] = some.tolist() if getattr(some, "ndim", 0) == 1 else some
    return entries


def digest_of_entry(entry: Any) -> int | None:
    """An object of the user's counts by its attributes, since its methods may load something."""
    kind = type_of(entry)
    if Dataset in kind.__mro__:  # a part of a `ConcatDataset`, which may hold a cache too
        return digest([v for _, v in attributes_of(entry) if issubclass(type(v), str | PurePath)])
    is_plain = package_of(entry) in NOT_THE_USERS or tuple in kind.__mro__
    with contextlib.suppress(Exception):  # from a mapping of the user's inside it
        return digest(entry if is_plain else dict(attributes_of(entry)))
    return None


def _stored_row(dataset: Any, number: int) -> object:
    """Not `dataset[number]`, which decodes images and runs the user's transform."""
    if (order := getattr(dataset, "_indices", None)) is not None:
        number = order.fast_slice(number, 1).column(0)[0].as_py()
    row: object = dataset.data.fast_slice(number, 1).to_pylist()[0]
    return row
