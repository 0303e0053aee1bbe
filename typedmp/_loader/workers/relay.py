"""Carries the effect of `dataset.set_epoch(n)` to workers that already have their copy.

It compares attributes between epochs and sends those that changed. It patches nothing, calls
`set_epoch` only with a number that the program gave the loader, and leaves alone any attribute
that a worker has changed itself.
"""

import math
import os
import pickle
import types
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import torch

from typedmp._ipc import dumps
from typedmp._loader.workers.fingerprint import SCALARS, Fingerprint, fingerprint
from typedmp._loader.workers.wrappers import (
    DatasetPath,
    attributes,
    follow,
    is_dataset,
    takes_an_epoch,
    walk,
)

_COMPARED_BYTES = 1 << 20
"""A larger attribute is compared by identity, unless `set_epoch` names it."""

_WHOLE_BYTES = 256 << 20
_WHOLE_SECONDS = 0.25
"""Under `num_workers="auto"`, a dataset that takes more to compare gets new workers each epoch."""

_Marks: TypeAlias = dict[str, tuple[object, int | None]]
"""Each attribute with its checksum, or None for one that is compared by identity."""


class Change(NamedTuple):
    """What one dataset in a tree of wrappers has to catch up on."""

    path: DatasetPath
    epoch: int | None
    """The argument of `loader.set_epoch`."""
    attributes: dict[str, bytes]


class Marks:
    """The attributes of a tree of datasets at one moment."""

    def __init__(self, dataset: object, *, persistent: bool) -> None:
        """With `persistent`, all of those that `set_epoch` can reach. Otherwise every scalar."""
        self.tables = {
            path: (each, _marks(each) if persistent else _scalar_marks(each))
            for path, each in walk(dataset, everything=not persistent)
        }

    def changed_since(self, earlier: "Marks", path: DatasetPath) -> dict[str, object]:
        dataset, now = self.tables.get(path, (None, {}))
        known, before = earlier.tables.get(path, (None, {}))
        if known is not dataset:
            return {}  # a new one travels whole, as an attribute of its wrapper
        return {name: now[name][0] for name in now if _differs(before, now, name)}


class DatasetWatch:
    """The training process's side: what the workers have not seen yet."""

    def __init__(
        self, dataset: object, functions: object, *, persistent: bool, automatic: bool
    ) -> None:
        self._dataset, self._functions = dataset, functions
        self._persistent, self._automatic = persistent, automatic
        self._marks = Marks(dataset, persistent=persistent)
        self._whole = self._read_whole()
        self.is_as_before: bool = self._whole is not None
        """Whether nothing at all had changed at the last look, so that early batches are right."""

    def changes(self, announced: int | None) -> list[Change] | None:
        """None if only new workers would be up to date."""
        before, self._marks = self._marks, Marks(self._dataset, persistent=self._persistent)
        told = dict(walk(self._dataset, nested=False)) if announced is not None else {}
        changes: list[Change] = []
        for path, (dataset, _) in self._marks.tables.items():
            epoch = announced if takes_an_epoch(told.get(path)) else None
            pickled: dict[str, bytes] = {}
            for name, value in self._marks.changed_since(before, path).items():
                try:
                    pickled[name] = dumps(value)
                except Exception:  # an open file or a lock is each process's own
                    if epoch is None and name in _named_by_set_epoch(dataset):
                        return None
            if pickled or epoch is not None:
                changes.append(Change(path, epoch, pickled))
        if not self._automatic:
            return changes
        old, self._whole = self._whole, self._read_whole()
        self.is_as_before = old is not None and old == self._whole and not changes
        is_same = old is not None and self._whole is not None and old.private == self._whole.private
        return changes if self._persistent or is_same else None

    def is_unchanged(self) -> bool:
        """Whether the dataset is as the workers have it, as far as that can be seen."""
        now = Marks(self._dataset, persistent=self._persistent)
        if any(now.changed_since(self._marks, path) for path in now.tables):
            return False
        whole = self._whole and self._read_whole()
        return whole is None or self._whole is None or whole.private == self._whole.private

    def _read_whole(self) -> Fingerprint | None:
        """All but the attributes that `changes` sends."""
        if not self._automatic:
            return None
        stand_ins = {} if self._persistent else _stand_ins(self._dataset)
        parts = [self._dataset, self._functions, dict(os.environ)]
        return fingerprint(parts, _WHOLE_BYTES, _WHOLE_SECONDS, stand_ins, follows_code=True)


class OwnChanges:
    """Notices, in a worker, that loading changes its dataset by more than a counter.

    torch's workers would lose that at the epoch's end, so "auto" must not keep these.
    """

    def __init__(self, dataset: object) -> None:
        self._dataset, self._batches, self._next_look = dataset, 0, 1
        self._at_start = self._read()
        self._found = False

    def after_batch(self) -> bool:
        """Once True it stays so, since some of a worker's replies are thrown away."""
        self._batches += 1
        if self._batches == self._next_look and self._at_start is not None and not self._found:
            self._next_look *= 4
            self._found = self._read() != self._at_start
        return self._found

    def _read(self) -> int | None:
        found = fingerprint(self._dataset, _WHOLE_BYTES, _WHOLE_SECONDS, _stand_ins(self._dataset))
        return None if found is None else found.private


class ChangeReceiver:
    """A worker's side. It is made before `worker_init_fn` runs."""

    def __init__(self, dataset: object, *, persistent: bool) -> None:
        self._dataset, self._persistent = dataset, persistent
        self._marks = Marks(dataset, persistent=persistent)
        self._own: set[tuple[DatasetPath, str]] = set()
        """The attributes that this worker has ever changed."""

    def apply(self, changes: Sequence[Change]) -> list[str]:
        """Returns a warning for each effect of `set_epoch` that has to be left out."""
        now, warnings = Marks(self._dataset, persistent=self._persistent), list[str]()
        self._own |= {(p, name) for p in now.tables for name in now.changed_since(self._marks, p)}
        for path, epoch, changed in changes:
            target = follow(self._dataset, path)
            if epoch is not None and takes_an_epoch(target):
                target.set_epoch(epoch)
            for name, value in changed.items():
                if (path, name) not in self._own:
                    attributes(target)[name] = pickle.loads(value)
                elif epoch is None and name in _named_by_set_epoch(target):
                    warnings.append(
                        f"{type(target).__name__}.{name} has changed both in the training process"
                        " and in its persistent workers, which keep their own value. To have each"
                        " worker run set_epoch itself, call loader.set_epoch(n)."
                    )
        self._marks = Marks(self._dataset, persistent=self._persistent)
        return warnings


def _marks(dataset: object) -> _Marks:
    named = _named_by_set_epoch(dataset)
    return {
        name: (value, _checksum(name, value, math.inf if name in named else _COMPARED_BYTES))
        for name, value in attributes(dataset).items()
    }


def _scalar_marks(dataset: object) -> _Marks:
    scalars = {name: value for name, value in attributes(dataset).items() if _is_scalar(value)}
    return {name: (value, hash(repr(value))) for name, value in scalars.items()}


def _is_scalar(value: object) -> bool:
    return type(value) in SCALARS


def _stand_ins(dataset: object) -> dict[int, object]:
    """For each dataset in the tree, its attributes without the scalars, which are sent apart."""
    return {
        id(each): [{name: v for name, v in attributes(each).items() if not _is_scalar(v)}]
        for _, each in walk(dataset, everything=True)
        if hasattr(each, "__dict__")
    }


def _named_by_set_epoch(dataset: object) -> set[str]:
    """The attributes that `set_epoch`, and the methods that it calls, may touch."""
    names, waiting = set[str](), ["set_epoch"]
    while waiting:
        name = waiting.pop()
        for kind in type(dataset).__mro__:
            code = getattr(vars(kind).get(name), "__code__", None)
            found = set(code.co_names) - names if isinstance(code, types.CodeType) else set[str]()
            names |= found
            waiting += found
    return names


def _checksum(name: str, value: Any, most_bytes: float) -> int | None:  # Any: the user's
    if name == "datasets" and value.__class__ in (list, tuple):
        return hash(tuple(map(id, value)))
    if name in ("dataset", "datasets") or is_dataset(value):
        return None  # it has marks of its own
    if issubclass(value.__class__, torch.Tensor) and value.is_shared():
        return None  # the workers see it change
    found = fingerprint(value, most_bytes)
    return None if found is None else found.private


def _differs(before: _Marks, now: _Marks, name: str) -> bool:
    if name not in before:
        return True
    (old, old_checksum), (new, new_checksum) = before[name], now[name]
    return old_checksum != new_checksum or (new_checksum is None and old is not new)
