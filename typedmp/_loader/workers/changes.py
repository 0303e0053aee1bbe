"""Brings persistent workers the changes that the program has made to the dataset between epochs.

An attribute has changed if it is another object than at the last `iter()`. In and beneath a dataset
that has `set_epoch`, a change in place counts too. A worker keeps what it has assigned itself.
Where a change cannot be carried over exactly, new workers start.
"""

import contextlib
import io
import pickle
import sys
import types
from collections.abc import Generator, Iterable, Mapping, Sequence, Sized
from typing import NamedTuple, cast

import torch

from typedmp._ipc import Reduced, RelativePickler, slots_of
from typedmp._loader.workers.checksum import checksum, is_shared
from typedmp._loader.workers.wrappers import attributes, datasets_in, has_set_epoch, takes_an_epoch

_TABLES_OF_A_MODULE = ("_modules", "_parameters", "_buffers")


class Change(NamedTuple):
    """What one dataset in a tree of wrappers has to catch up on."""

    path: str
    epoch: int | None
    """The argument of `loader.set_epoch`."""
    names: set[str]
    """The attributes that have changed or have been deleted."""
    values: bytes
    """The first of those, in one pickle, so that two names for one object stay so."""
    in_place: set[str]
    """Those of them that are still the same objects."""


class _Marks:
    """The attributes of a tree of datasets at one moment."""

    def __init__(self, dataset: object, *, reads: bool = True) -> None:
        """If it `reads` their contents, it can tell of changes in place."""
        self.datasets = datasets_in(dataset)
        self.values = {path: attributes(each).copy() for path, each in self.datasets.items()}
        outermost = datasets_in(dataset, down_to_set_epoch=True)
        self.listeners = {path for path, each in outermost.items() if has_set_epoch(each)}
        known = set(map(id, self.datasets.values()))
        self.checksums = {
            (path, name): checksum(value, known)
            for path, values in self.values.items()
            if reads and (path in self.listeners or path not in outermost)
            for name, value in values.items()
        }
        self.others = [
            part for each in self.datasets.values() for part in _other_parts(each, known)
        ]
        self.lengths = [len(each) for each in _lists_among(self.datasets.values())]

    def has_same_others(self, earlier: "_Marks") -> bool:
        ours, theirs = (list(map(id, each.others)) for each in (self, earlier))
        return ours == theirs and self.lengths == earlier.lengths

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

    def changes(self, epoch: int | None, *, sets_up: bool) -> list[Change] | None:
        """What the workers have not seen yet. None if only new workers would be up to date.

        `sets_up` says that a `worker_init_fn` has run on their copies.
        """
        before, now = self._marks, _Marks(self._dataset)
        paths = {id(each): path for path, each in now.datasets.items()}
        if paths != {id(each): path for path, each in before.datasets.items()}:
            return None
        if not now.has_same_others(before):
            return None
        self._marks, changes = now, list[Change]()
        for path, dataset in now.datasets.items():
            altered, values = now.altered_since(before, path), now.values[path]
            names = altered | now.assigned_since(before, path)
            told = epoch if path in now.listeners and takes_an_epoch(dataset) else None
            if altered and sets_up and epoch is None:
                return None  # a copy would undo whatever that has done to the same object
            try:
                pickled = self._pickle(
                    {name: values[name] for name in names & values.keys()}, paths
                )
            except Exception:
                return None
            if names or told is not None:
                changes.append(Change(path, told, names, pickled, altered))
        return changes

    def _pickle(self, value: object, paths: Mapping[int, str]) -> bytes:
        _AttributePickler(file := io.BytesIO(), paths, self._definitions).dump(value)
        return file.getvalue()


class ChangeReceiver:
    """A worker's side. Make it before `worker_init_fn` runs."""

    def __init__(self, dataset: object) -> None:
        self._dataset, self._marks = dataset, _Marks(dataset, reads=False)
        self._datasets = self._marks.datasets
        self._assigned = set[tuple[str, str]]()
        """The attributes that this worker has ever assigned."""
        self._set_up = set[tuple[str, str]]()
        """Those that `worker_init_fn` has changed in place."""

    @contextlib.contextmanager
    def setting_up(self) -> Generator[None]:
        """Around `worker_init_fn`."""
        before = _Marks(self._dataset)
        yield
        now = _Marks(self._dataset)
        for path in now.values.keys() & before.values.keys():
            self._set_up |= {(path, name) for name in now.altered_since(before, path)}

    def apply(self, changes: Sequence[Change]) -> list[str]:
        """Returns a warning for each effect of `set_epoch` that has to be left out."""
        before, now, warnings = self._marks, _Marks(self._dataset, reads=False), list[str]()
        for path in now.values.keys() & before.values.keys():
            self._assigned |= {(path, name) for name in now.assigned_since(before, path)}
        for path, epoch, names, pickled, in_place in changes:
            if (target := self._datasets.get(path)) is None:
                continue  # its wrapper's `__getstate__` has left it out
            if epoch is not None and takes_an_epoch(target):
                target.set_epoch(epoch)
            values: dict[str, object] = _AttributeUnpickler(pickled, self._datasets).load()
            for name in names:
                is_set_up = name in in_place and (path, name) in self._set_up
                if not (is_set_up or (path, name) in self._assigned):
                    attributes(target).pop(name, None)
                    attributes(target).update({name: values[name]} if name in values else {})
                elif epoch is None and has_set_epoch(target):
                    warnings.append(
                        f"{type(target).__name__}.{name} has changed both in the training process"
                        " and in its persistent workers, which keep their own value. To have each"
                        " worker run set_epoch itself, call loader.set_epoch(n)."
                    )
        self._marks = _Marks(self._dataset, reads=False)
        return warnings


def _other_parts(dataset: object, known: set[int]) -> list[object]:
    """What it holds outside its `__dict__`, and what the datasets of plain classes in it hold."""
    parts = [each for _, each in slots_of(dataset)]
    for name, value in attributes(dataset).items():
        kind = type(cast("object", value))
        if name in _TABLES_OF_A_MODULE and isinstance(dataset, torch.nn.Module):
            parts += value.values()
        elif id(value) not in known and hasattr(kind, "__getitem__") and hasattr(kind, "__len__"):
            parts += attributes(value).values()
    return parts


def _lists_among(datasets: Iterable[object]) -> list[Sized]:
    return [cast("Sized", each) for each in datasets if type(each) in (list, dict)]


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
