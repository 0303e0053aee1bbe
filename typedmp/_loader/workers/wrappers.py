"""Finds the datasets inside a dataset, under wrappers such as `Subset` and `ConcatDataset`."""

import inspect
from collections import deque
from collections.abc import Iterator
from typing import Any, Protocol, TypeAlias, TypeGuard

from torch.utils.data import Dataset

_Step: TypeAlias = tuple[str, object]
"""An attribute's name and, if it holds several datasets, the key of one."""
DatasetPath: TypeAlias = tuple[_Step, ...]


class EpochListener(Protocol):
    """A sampler or dataset that wants to be told the epoch."""

    def set_epoch(self, epoch: int, /) -> object: ...


def has_set_epoch(dataset: object) -> bool:
    return callable(getattr(type(dataset), "set_epoch", None))


def takes_an_epoch(value: object) -> TypeGuard[EpochListener]:
    """Whether `set_epoch` needs no argument but the number. The loader does not guess others."""
    method = getattr(value, "set_epoch", None)
    if not callable(method):
        return False
    try:
        inspect.signature(method).bind(0)
    except TypeError:
        return False
    except (ValueError, NameError):  # its signature cannot be read
        pass
    return True


def walk(
    dataset: object, *, nested: bool = True, everything: bool = False
) -> Iterator[tuple[DatasetPath, object]]:
    """The outermost datasets with `set_epoch`, all inside those if `nested`, or `everything`."""
    waiting: deque[tuple[DatasetPath, object, bool]] = deque([((), dataset, everything)])
    seen: set[int] = set()
    while waiting:
        path, each, wanted = waiting.popleft()
        if id(each) in seen:
            continue
        seen.add(id(each))
        if wanted := wanted or has_set_epoch(each):
            yield path, each
        if nested or not wanted:
            waiting += [((*path, step), part, wanted) for step, part in _wrapped(each)]


def follow(dataset: object, path: DatasetPath) -> object:
    for name, key in path:
        dataset = attributes(dataset)[name] if key is None else attributes(dataset)[name][key]
    return dataset


def attributes(dataset: object) -> dict[str, Any]:  # Any: the user's
    return getattr(dataset, "__dict__", {})


def is_dataset(value: object) -> bool:
    return Dataset in type(value).__mro__


def _wrapped(dataset: object) -> Iterator[tuple[_Step, object]]:
    for name, value in attributes(dataset).items():
        if name == "datasets" and value.__class__ in (list, tuple, dict):
            members = value.items() if value.__class__ is dict else enumerate(value)
            yield from (((name, key), member) for key, member in members)
        elif is_dataset(value) or (name == "dataset" and value is not None):
            yield (name, None), value
