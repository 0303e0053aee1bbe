"""Brings persistent workers the changes that the program has made to the dataset between epochs.

An attribute has changed if it is another object than at the last `iter()`. In and beneath a dataset
that has `set_epoch`, a change in place counts too. A worker keeps what it has changed itself.
"""

import io
import pickle
import sys
import types
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch

from typedmp._ipc import Reduced, RelativePickler
from typedmp._loader.workers.checksum import checksum, is_shared
from typedmp._loader.workers.wrappers import attributes, datasets_in, has_set_epoch, takes_an_epoch


class Change(NamedTuple):
    """What one dataset in a tree of wrappers has to catch up on."""

    path: str
    epoch: int | None
    """The argument of `loader.set_epoch`."""
    attributes: dict[str, bytes | None]
    """Pickled, or None for one that has been deleted."""
    in_place: set[str]
    """Those of them that are still the same objects."""


class _Marks:
    """The attributes of a tree of datasets at one moment."""

    def __init__(self, dataset: object) -> None:
        self.datasets = datasets_in(dataset)
        self.values = {path: attributes(each).copy() for path, each in self.datasets.items()}
        outermost = datasets_in(dataset, down_to_set_epoch=True)
        self.listeners = {path for path, each in outermost.items() if has_set_epoch(each)}
        known = set(map(id, self.datasets.values()))
        self.checksums = {
            (path, name): checksum(value, known)
            for path, values in self.values.items()
            if path in self.listeners or path not in outermost
            for name, value in values.items()
        }

    def assigned_since(self, earlier: "_Marks", path: str) -> set[str]:
        now, before = self.values[path], earlier.values[path]
        same = (name for name in now.keys() & before.keys() if now[name] is before[name])
        return (now.keys() | before.keys()).difference(same)

    def altered_since(self, earlier: "_Marks", path: str) -> set[str]:
        """Those that are the same objects, with other contents."""
        sums, before = self.checksums, earlier.checksums
        differ = {
            name for name in self.values[path] if sums.get((path, name)) != before.get((path, name))
        }
        return differ - self.assigned_since(earlier, path)


class ChangeSender:
    """The training process's side. Make it once the workers have started."""

    def __init__(self, dataset: object) -> None:
        self._dataset, self._marks = dataset, _Marks(dataset)
        main: dict[str, object] = vars(sys.modules["__main__"])
        self._definitions = {name: each for name, each in main.items() if _is_definition(each)}

    def changes(self, epoch: int | None) -> list[Change] | None:
        """What the workers have not seen yet. None if only new workers would be up to date."""
        before, now = self._marks, _Marks(self._dataset)
        paths = {id(each): path for path, each in now.datasets.items()}
        if paths != {id(each): path for path, each in before.datasets.items()}:
            return None
        self._marks, changes = now, list[Change]()
        for path, dataset in now.datasets.items():
            altered, values = now.altered_since(before, path), now.values[path]
            try:
                pickled = {
                    name: self._pickle(values[name], paths) if name in values else None
                    for name in altered | now.assigned_since(before, path)
                }
            except Exception:
                return None
            told = epoch if path in now.listeners and takes_an_epoch(dataset) else None
            if pickled or told is not None:
                changes.append(Change(path, told, pickled, altered))
        return changes

    def _pickle(self, value: object, paths: Mapping[int, str]) -> bytes:
        _AttributePickler(file := io.BytesIO(), paths, self._definitions).dump(value)
        return file.getvalue()


class ChangeReceiver:
    """A worker's side. Make it before `worker_init_fn` runs."""

    def __init__(self, dataset: object) -> None:
        self._dataset, self._marks = dataset, _Marks(dataset)
        self._datasets = self._marks.datasets
        self._assigned, self._altered = set[tuple[str, str]](), set[tuple[str, str]]()
        """The attributes that this worker has ever changed, in each of the two ways."""

    def apply(self, changes: Sequence[Change]) -> list[str]:
        """Returns a warning for each effect of `set_epoch` that has to be left out."""
        before, now, warnings = self._marks, _Marks(self._dataset), list[str]()
        for path in now.values.keys() & before.values.keys():
            self._assigned |= {(path, name) for name in now.assigned_since(before, path)}
            self._altered |= {(path, name) for name in now.altered_since(before, path)}
        for path, epoch, changed, in_place in changes:
            if (target := self._datasets.get(path)) is None:
                continue  # its wrapper's `__getstate__` has left it out
            if epoch is not None and takes_an_epoch(target):
                target.set_epoch(epoch)
            for name, value in changed.items():
                is_own = (path, name) in (self._altered if name in in_place else ())
                if not (is_own or (path, name) in self._assigned):
                    self._assign(target, name, value)
                elif epoch is None and has_set_epoch(target):
                    warnings.append(
                        f"{type(target).__name__}.{name} has changed both in the training process"
                        " and in its persistent workers, which keep their own value. To have each"
                        " worker run set_epoch itself, call loader.set_epoch(n)."
                    )
        self._marks = _Marks(self._dataset)
        return warnings

    def _assign(self, target: object, name: str, pickled: bytes | None) -> None:
        if pickled is None:
            attributes(target).pop(name, None)
        else:
            attributes(target)[name] = _AttributeUnpickler(pickled, self._datasets).load()


def _is_definition(value: object) -> bool:
    return issubclass(type(value), type | types.FunctionType)


def _dataset_at(path: str) -> object:
    """Stands in a pickle for one of the worker's own datasets."""
    raise pickle.UnpicklingError(f"{path} is known only to a persistent worker")


class _AttributePickler(RelativePickler):
    """Refuses what would not be the same thing in a worker that is already running."""

    def __init__(
        self, file: io.BytesIO, paths: Mapping[int, str], definitions: Mapping[str, object]
    ) -> None:
        super().__init__(file)
        self._paths, self._definitions = paths, definitions

    def reducer_override(self, obj: object, /) -> Reduced:
        if id(obj) in self._paths:  # as for a bound method of the dataset
            return _dataset_at, (self._paths[id(obj)],)
        if isinstance(obj, type | types.FunctionType):
            outermost, is_main = obj.__qualname__.partition(".")[0], obj.__module__ == "__main__"
            now = vars(sys.modules["__main__"]).get(outermost)
            if "<" in obj.__qualname__ or (is_main and self._definitions.get(outermost) is not now):
                raise pickle.PicklingError("it may have been defined after the workers started")
        if issubclass(type(obj), torch.Tensor) and is_shared(obj):
            raise pickle.PicklingError("a copy would not be shared")
        return super().reducer_override(obj)


class _AttributeUnpickler(pickle.Unpickler):
    """Finds the worker's own datasets for those that an attribute refers to."""

    def __init__(self, pickled: bytes, datasets: Mapping[str, object]) -> None:
        super().__init__(io.BytesIO(pickled))
        self._datasets = datasets

    def find_class(self, module: str, name: str, /) -> object:
        found: object = super().find_class(module, name)
        return self._datasets.__getitem__ if found is _dataset_at else found
