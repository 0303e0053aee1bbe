"""Finds the tables in a dataset or a sampler, and reads their entries. No sample is loaded.

A *table* is a list, an array, a tensor, a data frame, a Hugging Face dataset or a dictionary by
index, of two entries or more. `Any` in this module is a table or an entry.
"""

import contextlib
import itertools
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import PurePath
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset, Sampler

from typedmp._data import SharedList, digest
from typedmp._ipc import attribute_paths, attributes_of
from typedmp._loader.checkpoint.marks import type_of
from typedmp._loader.packages import NOT_THE_USERS, is_in_project, package_defining, package_of

DICTS = dict, defaultdict, OrderedDict
_MOST_PARTS = 256
_FEW = 16
"""A container with more items is not searched for tables."""
_LOOKUPS = "typedmp.pipes._lookups"


def parts_of(owner: object, name: str, *, in_datasets: bool) -> Iterator[tuple[str, object, bool]]:
    """What it holds, nearest first, each with its path and whether that was searched in turn."""
    is_part = is_part_of(owner, in_datasets=in_datasets)

    def is_searched(_: str, each: Any) -> bool:
        return len(each) <= _FEW if type_of(each) in (list, tuple, *DICTS) else is_part(each)

    found = itertools.islice(attribute_paths(owner, name, into=is_searched), _MOST_PARTS)
    return ((path, each, is_searched(path, each)) for path, each in found)


def is_part_of(owner: object, *, in_datasets: bool) -> Callable[[object], bool]:
    """Tells the objects that may hold its tables from transforms and other libraries' handles."""
    packages = set(map(package_defining, type(owner).__mro__)) - NOT_THE_USERS

    def is_part(each: object) -> bool:
        kind, package = type_of(each), package_of(each)
        if package == "datasets":
            return False
        if each is owner or kind.__module__ == _LOOKUPS:
            return True
        if Dataset in kind.__mro__ or Sampler in kind.__mro__ or hasattr(kind, "set_epoch"):
            return in_datasets or package == "typedmp"
        return not callable(each) and (package in packages or is_in_project(package))

    return is_part


def as_table(value: Any) -> Any:
    """The value, or None if it is no table."""
    kind, package = type_of(value), package_of(value)
    if np.ndarray in kind.__mro__:
        is_table = value.ndim > 0 and kind is not np.memmap  # Its entries would be read from disk.
    elif kind is torch.Tensor:
        is_table = value.ndim > 0 and value.is_cpu and value.layout == torch.strided
    elif kind is dict:
        is_table = 0 in value and len(value) - 1 in value
    else:
        is_frame = package == "pandas" and hasattr(kind, "iloc")
        is_table = is_frame or is_arrow_dataset(value) or kind in (list, tuple, SharedList)
    with contextlib.suppress(Exception):  # A nested tensor has no length, for one.
        return value if is_table and len(value) > 1 else None
    return None


def is_arrow_dataset(value: object) -> bool:
    """Hugging Face's map-style one."""
    return package_of(value) == "datasets" and type(value).__name__ == "Dataset"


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
    with contextlib.suppress(Exception):  # from a mapping of the user's inside it
        return digest(_fields_of(entry, depth=3))
    return None


def _fields_of(entry: Any, depth: int) -> object:
    """Only the nearest, since a record may refer back to the whole list."""
    kind = type_of(entry)
    fields: Iterable[object]
    if kind in DICTS:
        fields = (entry[key] for key in sorted(key for key in entry if type(key) is str))
    elif list in kind.__mro__ or tuple in kind.__mro__:
        if entry and type(entry[0]) is int and type(entry[-1]) is int:
            return entry  # Token ids may differ only after a long prompt.
        fields = entry
    elif package_of(entry) in NOT_THE_USERS:
        return entry
    else:
        fields = (each for _, each in attributes_of(entry))
    some = itertools.islice(fields, _FEW * depth if depth > 1 else 4 * depth)
    return [_fields_of(each, depth - 1) for each in some]


def _stored_row(dataset: Any, number: int) -> object:
    """Not `dataset[number]`, which decodes images and runs the user's transform."""
    if (order := getattr(dataset, "_indices", None)) is not None:
        number = order.fast_slice(number, 1).column(0)[0].as_py()
    row: object = dataset.data.fast_slice(number, 1).to_pylist()[0]
    return row
