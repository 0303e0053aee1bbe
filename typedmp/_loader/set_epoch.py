"""Carries the effect of `dataset.set_epoch(n)` to workers that already have their copy."""

import contextlib
import pickle
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import torch
from torch.utils.data import Dataset

from typedmp._ipc import dumps
from typedmp._loader.digest import digest

_WRAPPED = ("dataset", "datasets")
_EPOCH_NAMES = ("epoch", "current_epoch", "cur_epoch")
_COMPARED_BYTES = 1 << 20

_Step: TypeAlias = tuple[str, object]
"""An attribute's name and, if it holds several datasets, the key of one."""
_Path: TypeAlias = tuple[_Step, ...]
_Marks: TypeAlias = dict[str, tuple[object, int | None]]
"""Each attribute with its digest, or None for one that is compared by identity."""


# Any: datasets, of which only `set_epoch` and the attributes are used.
def listeners(dataset: object, *, nested: bool) -> list[Any]:
    """The datasets in a tree of wrappers that have `set_epoch`: the outermost ones, or all."""
    return [each for _, each in _walk(dataset, nested=nested) if _listens(each)]


def attribute_tables(dataset: object) -> list[dict[str, Any]]:
    """The `__dict__` of each dataset in a tree of wrappers."""
    return [_attributes(each) for _, each in _walk(dataset, nested=True, inside=True)]


def _listens(dataset: object) -> bool:
    return callable(getattr(type(dataset), "set_epoch", None))


def _walk(dataset: object, *, nested: bool, inside: bool = False) -> Iterator[tuple[_Path, object]]:
    """The outermost listeners and, if `nested`, every dataset inside one."""
    waiting: deque[tuple[_Path, object, bool]] = deque([((), dataset, inside)])
    seen: set[int] = set()
    while waiting:
        path, each, inside = waiting.popleft()
        if id(each) in seen:
            continue
        seen.add(id(each))
        if inside := inside or _listens(each):
            yield path, each
        if nested or not inside:
            waiting += [((*path, step), part, inside) for step, part in _wrapped(each)]


def _wrapped(dataset: object) -> Iterator[tuple[_Step, object]]:
    for name, value in _attributes(dataset).items():
        if name == "datasets" and value.__class__ in (list, tuple, dict):
            members = value.items() if value.__class__ is dict else enumerate(value)
            yield from (((name, key), member) for key, member in members)
        elif _is_dataset(value) or (name == "dataset" and value is not None):
            yield (name, None), value


def _is_dataset(value: object) -> bool:
    return Dataset in type(value).__mro__


def _attributes(dataset: object) -> dict[str, Any]:
    return getattr(dataset, "__dict__", {})


class Change(NamedTuple):
    path: _Path
    epoch: int | None
    attributes: dict[str, bytes]


class Relay:
    """Compares each listener's attributes with what the workers last saw. It patches nothing."""

    def __init__(self, dataset: object) -> None:
        self._dataset = dataset
        self._seen = self._look()

    def changes(self, announced: int | None) -> list[Change]:
        """`announced` is the argument of `loader.set_epoch`, if that was called."""
        outermost = {path for path, _ in _walk(self._dataset, nested=False)}
        seen, self._seen = self._seen, self._look()
        changes: list[Change] = []
        for path, (dataset, now) in self._seen.items():
            known, before = seen.get(path, (None, {}))
            if known is not dataset:
                continue  # a new one travels whole, as an attribute of its wrapper
            changed = {name: now[name][0] for name in now if _differs(before, now, name)}
            stored = (value for name, value in changed.items() if name.strip("_") in _EPOCH_NAMES)
            epoch = next((value for value in stored if isinstance(value, int)), None)
            if announced is not None and path in outermost:
                epoch = announced
            elif announced is not None or not _listens(dataset):
                epoch = None
            if changed or epoch is not None:
                changes.append(Change(path, epoch, _pickled(changed)))
        return changes

    def _look(self) -> dict[_Path, tuple[object, _Marks]]:
        return {path: (each, _marks(each)) for path, each in _walk(self._dataset, nested=True)}


def apply(dataset: object, changes: Sequence[Change]) -> None:
    for change in changes:
        target: Any = dataset
        for name, key in change.path:
            target = _attributes(target)[name] if key is None else _attributes(target)[name][key]
        if change.epoch is not None:
            target.set_epoch(change.epoch)
        for name, value in change.attributes.items():
            _attributes(target)[name] = pickle.loads(value)


def _marks(dataset: object) -> _Marks:
    return {name: (value, _digest(name, value)) for name, value in _attributes(dataset).items()}


def _digest(name: str, value: Any) -> int | None:
    if name == "datasets" and value.__class__ in (list, tuple):
        return hash(tuple(map(id, value)))
    if name in _WRAPPED or _is_dataset(value):
        return None  # it has marks of its own
    if issubclass(value.__class__, torch.Tensor) and value.is_shared():
        return None  # the workers see it change
    return digest(value, _COMPARED_BYTES)


def _differs(before: _Marks, now: _Marks, name: str) -> bool:
    if name not in before:
        return True
    (old, old_digest), (new, new_digest) = before[name], now[name]
    return old_digest != new_digest or (new_digest is None and old is not new)


def _pickled(attributes: dict[str, object]) -> dict[str, bytes]:
    pickled: dict[str, bytes] = {}
    for name, value in attributes.items():
        with contextlib.suppress(Exception):  # an open file or a lock is each process's own
            pickled[name] = dumps(value)
    return pickled
