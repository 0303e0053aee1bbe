"""Finds the datasets inside a dataset, under wrappers such as `Subset` and `ConcatDataset`."""

import inspect
import re
import weakref
from typing import Any, Protocol, TypeGuard

from torch.utils.data import Dataset

from typedmp._ipc import attribute_paths
from typedmp._loader.options import kind_of, loadable

_NAMED_AS_A_DATASET = re.compile(r"(^|\.)dataset$|\.datasets\[[^\[]*\]$")

_loaders: dict[int, int] = {}
"""By a dataset's identity, since it may not be hashable."""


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


def datasets_in(dataset: object, *, down_to_set_epoch: bool = False) -> dict[str, object]:
    """The dataset and those that it holds, by their paths, outermost first.

    With `down_to_set_epoch`, none inside one that has that method.
    """

    def into(path: str, value: object) -> bool:
        if _is_dataset(path, value):
            return not (down_to_set_epoch and has_set_epoch(value))
        return type(value) in (list, tuple, dict) and not path.endswith("]")

    found = attribute_paths(dataset, "dataset", into=into)
    datasets = {path: value for path, value in found if _is_dataset(path, value)}
    for path, pipe in list(datasets.items()):
        if kind_of(pipe) == "pipe" and into(path, pipe):
            for number, stream in enumerate(loadable(pipe).wrapped()):
                if not any(stream is each for each in datasets.values()):
                    inside = datasets_in(stream, down_to_set_epoch=down_to_set_epoch)
                    if any(map(has_set_epoch, inside.values())):
                        datasets |= {f"{path}.stream{number}.{at}": v for at, v in inside.items()}
    return datasets


def count_loader(dataset: object) -> int:
    """Note that another loader reads this dataset. Returns how many have read it, or a part."""
    parts = [each for each in datasets_in(dataset).values() if type(each).__weakrefoffset__]
    earlier = max((_loaders.get(id(each), 0) for each in parts), default=0)
    for each in parts:
        if id(each) not in _loaders:
            weakref.finalize(each, _loaders.pop, id(each), None)
        _loaders[id(each)] = earlier + 1
    return earlier


def attributes(dataset: object) -> dict[str, Any]:  # Any: the user's
    return getattr(dataset, "__dict__", {})


def _is_dataset(path: str, value: object) -> bool:
    """A dataset need not be of torch's class, so the names that torch's wrappers use count too."""
    return Dataset in type(value).__mro__ or bool(_NAMED_AS_A_DATASET.search(path))
