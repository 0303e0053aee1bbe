"""Finds the dataset and the collate function that the command line names."""

import inspect
import os
import pkgutil
import sys
from collections.abc import Callable, Sized

from torch.utils.data import DataLoader, IterableDataset

from typedmp._cli.errors import CommandError, blaming


def find_dataset(target: str) -> object:
    """Return the dataset that `target` names, or that it returns when called."""
    found, verb = _find(target), "is"
    if callable(found) and not _is_dataset(found):
        with blaming(f"calling {target}() failed"):
            found, verb = found(), "returned"
    if issubclass(type(found), DataLoader):
        raise CommandError(f"{target} {verb} a DataLoader: name its dataset instead")
    if not _is_dataset(found):
        raise CommandError(
            f"{target} {verb} an object of type {type(found).__name__}, not a dataset:"
            " that takes __getitem__ and __len__, or an IterableDataset"
        )
    if inspect.iscoroutinefunction(getattr(found, "__getitem__", None)):
        raise CommandError(f"{target} has an async __getitem__, which this command cannot run")
    if not is_iterable(found) and isinstance(found, Sized):
        with blaming(f"len() of {target} failed"):
            if not len(found):
                raise CommandError(f"{target} {verb} an empty dataset")
    return found


def find_collate(target: str) -> Callable[..., object]:
    found = _find(target)
    if not callable(found):
        raise CommandError(f"--collate {target} is of type {type(found).__name__}, not a function")
    return found


def is_iterable(dataset: object) -> bool:
    return isinstance(dataset, IterableDataset)


def _is_dataset(value: object) -> bool:
    indexed = hasattr(type(value), "__getitem__") and hasattr(type(value), "__len__")
    return is_iterable(value) or (indexed and not isinstance(value, str | bytes))


def _find(target: str) -> object:
    module, _, name = target.partition(":")
    if not name or module.endswith(".py") or any(slash in module for slash in "/\\"):
        raise CommandError(f"{target!r} is not of the form package.module:name")
    if os.getcwd() not in sys.path:  # an installed script, unlike `python -m`, leaves it out
        sys.path.insert(0, os.getcwd())
    with blaming(f"cannot import {target}"):
        found: object = pkgutil.resolve_name(target)
    return found
