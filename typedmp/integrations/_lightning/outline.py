"""Describes what a loader's dataset, samplers and `collate_fn` hold, as plain values by path."""

import itertools
import zlib
from collections.abc import Iterator, Sequence
from types import FunctionType, ModuleType
from typing import Any, NamedTuple, cast

import numpy as np

from typedmp._data import digest
from typedmp._engine import Plain
from typedmp._ipc import Variable, attribute_paths, length_of, variables_of
from typedmp._loader import mark_of_variable, to_plain
from typedmp._torch.tensors import is_dense
from typedmp.integrations._lightning.loop import Loader

# Any, throughout: users' objects may be of any type.

_PARTS = "dataset", "collate_fn", "sampler", "batch_sampler"
_RUN_THE_TRAINING = {"Trainer", "LightningModule", "Callback", "Logger", "_IOBase"}
_SCALARS = type(None), bool, int, float, str
_FEW = 64
"""A container with more items is not searched."""
_MOST_OBJECTS = 512


class Entry(NamedTuple):
    """One attribute, item or variable of a closure."""

    stored: Plain
    """`[value]` for numbers and text, and for a short tuple of them. Otherwise a digest."""
    variable: Variable
    value: object
    holder: object

    @property
    def is_plain(self) -> bool:
        """Whether `stored` is its value."""
        return isinstance(self.stored, list)


def outline(loaders: Sequence[Loader]) -> dict[str, Entry]:
    found: dict[str, Entry] = {}
    for number, loader in enumerate(loaders):
        prefix = f"loader {number}'s " if len(loaders) > 1 else ""
        for path, holder in _holders(loader):
            for step, variable in variables_of(holder):
                value = variable.get()
                stored = None if variable.is_table else _stored(value)
                found[prefix + path + step] = Entry(stored, variable, value, holder)
    return found


def _holders(loader: Loader) -> Iterator[tuple[str, object]]:
    def is_new(_: str, each: object) -> bool:
        return id(each) not in seen and _is_part_of_the_data(each)

    seen: set[int] = set()
    for name in _PARTS:
        found = attribute_paths(getattr(loader, name), name, into=is_new)
        parts = [each for each in itertools.islice(found, _MOST_OBJECTS) if is_new(*each)]
        seen.update(id(each) for _, each in parts)
        yield from parts


def _is_part_of_the_data(value: object) -> bool:
    kinds = type(value).__mro__
    if (length := length_of(value)) is not None:
        return length <= _FEW
    is_code = type in kinds or ModuleType in kinds
    return not is_code and _RUN_THE_TRAINING.isdisjoint(kind.__name__ for kind in kinds)


def _stored(value: Any) -> Plain:
    kind: Any = type(cast("object", value))  # so that checkers narrow nothing by it
    items = value if kind is tuple and len(value) <= _FEW else [value]
    if all(type(each) in _SCALARS for each in items):
        return to_plain([value])
    content: object
    if kind is FunctionType:
        code = value.__code__
        constants = [each for each in code.co_consts if type(each) in _SCALARS]
        content = code.co_name, code.co_code, code.co_names, constants, digest(value.__defaults__)
    elif kind is np.ndarray or np.generic in kind.__mro__:
        content = value.shape, digest(value)
    elif is_dense(value):  # The digest of one that is not contiguous would copy all of it.
        content = tuple(value.shape), digest(value) if value.is_contiguous() else None
    elif kind.__module__ == "ctypes":  # the number in a `multiprocessing.Value`
        content = repr(getattr(value, "value", None))
    elif not {dict, list}.isdisjoint(kind.__mro__) and _is_part_of_the_data(value):
        content = length_of(value)  # Its items have entries of their own.
    elif length_of(value) is not None:
        is_a_tuple = tuple in kind.__mro__
        content = digest(value[:_FEW]) if is_a_tuple else mark_of_variable(Variable.fixed(value))
    else:
        content = getattr(value, "__name__", None) if kind is type else None
    return zlib.crc32(ascii([kind.__name__, content]).encode())
