"""The walker over a batch: it finds the leaves, and rebuilds the containers around new ones."""

import copy
import dataclasses
import operator
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Mapping, MutableMapping, MutableSequence, Sequence
from types import SimpleNamespace
from typing import Any

_ATOMS = (str, bytes, bytearray, memoryview, range, int, float, type)
_STORES = (dict, OrderedDict, defaultdict, list, deque)


# Any: a batch is whatever the collate function made.
def map_leaves(batch: Any, is_leaf: Callable[[Any], bool], change: Callable[[Any], Any]) -> Any:
    """Return `batch` with `change(leaf)` in place of every node for which `is_leaf` is true.

    The walk enters mappings, sequences, dataclasses and `SimpleNamespace` objects. It modifies
    none: a container with a changed leaf is copied, and any other is returned as it is. As in
    torch, a mapping or sequence whose class cannot be rebuilt becomes a dict or a list. Text and
    numbers are never leaves.
    """
    kind: Any = batch.__class__
    if issubclass(kind, _ATOMS):
        return batch
    if is_leaf(batch):
        return change(batch)
    old = children(batch)
    new = [map_leaves(child, is_leaf, change) for child in old]
    if all(map(operator.is_, old, new)):
        return batch
    if issubclass(kind, Mapping):
        return rebuild_mapping(batch, new)
    return rebuild_sequence(batch, new) if issubclass(kind, Sequence) else _record(batch, new)


def children(node: Any) -> list[Any]:
    """A mapping's values, a sequence's items or a record's fields. Text and the rest have none."""
    kind: Any = node.__class__
    if issubclass(kind, _ATOMS):
        return []
    if issubclass(kind, Mapping):
        return list(node.values())
    if issubclass(kind, Sequence):
        return list(node)
    return [getattr(node, name) for name in field_names(node)]


def has_method(node: object, name: str) -> bool:
    """Whether `node.<name>()` can be called."""
    try:
        return callable(getattr(node, name))
    except (AttributeError, KeyError):  # KeyError: a dict that offers its keys as attributes
        return False


def rebuild_mapping(original: Any, values: list[Any], *, by_update: bool = False) -> Any:
    """Return a mapping like `original` with these values, or a dict if there can be none.

    `by_update` stores them with one call of `update`, as torch's collation does.
    """
    kind: Any = original.__class__
    items = dict(zip(original.keys(), values, strict=True))
    try:
        if not issubclass(kind, MutableMapping):
            return kind(items)
        if not by_update:
            return _copy_with(original, items.items())
        clone = _copy_with(original, ())
        clone.update(items)
    except TypeError:  # it cannot be copied, or built from a dict
        return items
    return clone


def rebuild_sequence(original: Any, values: list[Any]) -> Any:
    """Return a sequence like `original` with these values, or a list if there can be none."""
    kind: Any = original.__class__
    try:
        if hasattr(kind, "_make"):
            return kind._make(values)
        if issubclass(kind, MutableSequence):
            return _copy_with(original, enumerate(values))
        return original.__class__(values)
    except TypeError:  # it cannot be copied, or built from a list
        return values


def _copy_with(original: Any, items: Iterable[tuple[object, object]]) -> Any:
    clone = copy.copy(original)
    # A class that keeps its items in a dict or list of its own still shares that with its copy.
    attributes: dict[str, object] = getattr(clone, "__dict__", {})
    if attributes is not clone:
        for name, value in attributes.items():
            if type(value) in _STORES:
                attributes[name] = copy.copy(value)
    for key, value in items:
        clone[key] = value
    return clone


def field_names(node: object) -> list[str]:
    """The fields of a dataclass or namespace. One with `init=False` may never have been set."""
    if dataclasses.is_dataclass(node):
        return [field.name for field in dataclasses.fields(node) if hasattr(node, field.name)]
    return list(vars(node)) if isinstance(node, SimpleNamespace) else []


def _record(original: object, values: list[Any]) -> object:
    clone = copy.copy(original)
    for name, value in zip(field_names(original), values, strict=True):
        object.__setattr__(clone, name, value)  # it may be frozen
    return clone
