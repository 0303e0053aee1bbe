"""Rebuilding a batch of any structure around changed leaves."""

import copy
import dataclasses
import operator
from collections.abc import Callable, Mapping, MutableMapping, MutableSequence, Sequence
from types import SimpleNamespace
from typing import Any

_ATOMS = (str, bytes, bytearray, memoryview, range, int, float, type)


# Any: a batch is whatever the collate function made.
def map_leaves(batch: Any, is_leaf: Callable[[Any], bool], change: Callable[[Any], Any]) -> Any:
    """`batch` with every leaf changed. Containers keep their types and are never modified."""
    kind: Any = batch.__class__
    if issubclass(kind, _ATOMS):
        return batch
    if is_leaf(batch):
        return change(batch)
    rebuild: Callable[[Any, list[Any]], Any]
    if issubclass(kind, Mapping):
        old, rebuild = list(batch.values()), _mapping
    elif issubclass(kind, Sequence):
        old, rebuild = list(batch), _sequence
    else:
        old, rebuild = [getattr(batch, name) for name in _field_names(batch)], _record
    new = [map_leaves(child, is_leaf, change) for child in old]
    return batch if all(map(operator.is_, old, new)) else rebuild(batch, new)


def _mapping(original: Any, values: list[Any]) -> Any:
    kind: Any = original.__class__
    items = dict(zip(original.keys(), values, strict=True))
    try:
        if not issubclass(kind, MutableMapping):
            return original.__class__(items)
        clone = copy.copy(original)
        clone.update(items)
    except TypeError:  # it cannot be copied, or built from a dict
        return items
    return clone


def _sequence(original: Any, values: list[Any]) -> Any:
    kind: Any = original.__class__
    try:
        if hasattr(kind, "_make"):
            return kind._make(values)
        if not issubclass(kind, MutableSequence):
            return original.__class__(values)
        clone = copy.copy(original)
        for position, value in enumerate(values):
            clone[position] = value
    except TypeError:  # it cannot be copied, or built from a list
        return values
    return clone


def _field_names(node: object) -> list[str]:
    if dataclasses.is_dataclass(node):
        return [field.name for field in dataclasses.fields(node) if hasattr(node, field.name)]
    return list(vars(node)) if isinstance(node, SimpleNamespace) else []


def _record(original: object, values: list[Any]) -> object:
    clone = copy.copy(original)
    for name, value in zip(_field_names(original), values, strict=True):
        object.__setattr__(clone, name, value)  # it may be frozen
    return clone
