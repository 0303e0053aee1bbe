"""The places where a stream that has no `state_dict` may keep something for its next epoch."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import PurePath
from types import SimpleNamespace
from typing import Any

import numpy as np
from torch.nn import Module
from torch.utils.data import Dataset

from typedmp._engine import LoadablePipe
from typedmp._ipc import (
    GENERATORS,
    attribute_paths,
    attributes_of,
    global_generators,
    length_of,
    shared_names,
)
from typedmp._loader.checkpoint.marks import LARGEST, is_container, is_smaller, mark_of, type_of
from typedmp._loader.checkpoint.own_state import keeps_state
from typedmp._loader.packages import is_in_project, package_defining
from typedmp._loader.variables.values import numbers_its_keys
from typedmp._loader.workers.wrappers import has_set_epoch
from typedmp._random import kept_generators
from typedmp._torch.loader import is_torch_pipe

_ONLY_BASE_CLASSES = ("builtins", "abc", "typing", "collections", "torch", "typedmp")
_MODULES_OWN = frozenset(vars(Module()))
_MOST_SEARCHED, _MORE_FOR_A_DATASET = 128, 16
"""Of objects and containers, the nearest. A tokenizer's tree may have a million."""
_SHORT_DICTIONARY = 64


def _named(streams: Sequence[object], *, told: bool = False) -> Iterator[tuple[str, object]]:
    """Those that nothing else restores. torch's pipes start each epoch from the loader's seed.

    They are those that have `set_epoch` if `told`, and otherwise the others.
    """
    for number, each in enumerate(streams, 1):
        is_restored = keeps_state(each) or is_torch_pipe(each)
        if has_set_epoch(each) == told and not (is_restored or is_container(each)):
            yield type(each).__name__ + (f"#{number}" if len(streams) > 1 else ""), each


def holders_in(streams: Sequence[object]) -> Iterator[tuple[str, object]]:
    """Each stream, and the objects in it that are datasets or come from its package or project."""
    for name, stream in (*_named(streams), *_named(streams, told=True)):
        yield from ((path, each) for path, each, is_own in _parts(stream, name) if is_own)


def _parts(stream: object, name: str) -> Iterator[tuple[str, object, bool]]:
    """All that those objects hold, each with whether it is one of them."""
    packages, modules = _packages_of(stream), set[str]()

    def is_holder(each: object) -> bool:
        return _is_close(each, packages) or is_in_project(package_defining(type(each)))

    searched: set[int] = set()
    room = _MOST_SEARCHED
    for path, each in attribute_paths(stream, name, into=lambda _, e: id(e) in searched):
        owner, _, attribute = path.rpartition(".")
        if attribute in _MODULES_OWN and owner in modules:
            continue
        is_own = is_holder(each)
        room += _MORE_FOR_A_DATASET * (is_own and Dataset in type(each).__mro__)
        if room > 0 and (is_own or is_container(each)):
            room -= 1
            searched.add(id(each))
        if Module in type(each).__mro__:
            modules.add(path)
        yield path, each, is_own and id(each) in searched


def is_watched(holder: object, step: str) -> bool:
    """Not a model's parameters, buffers, layers or mode, which the program restores."""
    return step[1:] not in _MODULES_OWN or Module not in type(holder).__mro__


def _is_close(value: object, packages: set[str]) -> bool:
    package = package_defining(type(value))
    is_dataset = Dataset in type(value).__mro__ and package != "typedmp"
    return is_dataset or package in packages or type(value) is SimpleNamespace


def _may_be_a_cache(value: object) -> bool:
    """In an object from another of the project's files, which is often a copied tokenizer."""
    is_long = issubclass(type(value), dict) and (length_of(value) or 0) > _SHORT_DICTIONARY
    return is_long and not numbers_its_keys(value)


def _packages_of(stream: object) -> set[str]:
    return set(map(package_defining, type(stream).__mro__)).difference(_ONLY_BASE_CLASSES)


def attributes_in(streams: Sequence[object]) -> dict[str, object]:
    """Those of the holders, and the random generators that anything else in the streams keeps.

    Of a stream with `set_epoch`, which starts each epoch afresh, only what it may shuffle by.
    """
    found: dict[str, object] = {}
    for told in (False, True):
        for name, stream in _named(streams, told=told):
            found |= {k: v for k, v in _attributes(stream, name) if not told or _is_an_order(v)}
            found |= {each.path: each.generator for each in kept_generators(stream, name)}
    return found


def _attributes(stream: object, name: str) -> Iterator[tuple[str, object]]:
    packages = _packages_of(stream)
    for path, holder, is_own in _parts(stream, name):
        is_close = is_own and _is_close(holder, packages)
        for step, value in attributes_of(holder) if is_own else ():
            if is_watched(holder, step) and (is_close or not _may_be_a_cache(value)):
                yield path + step, value


def _is_an_order(value: Any) -> bool:  # Any: any object at all
    is_list = type_of(value) is list or (type_of(value) is np.ndarray and value.ndim == 1)
    return is_list and is_smaller(value, LARGEST) and all(map(_is_name, value))


def _is_name(value: object) -> bool:
    return issubclass(type(value), str | int | PurePath | np.integer)


def remembered_by_functions(pipe: LoadablePipe) -> dict[str, object]:
    """Not a stream's own, which its method reaches as a filter, and which is saved with it."""
    if not (found := pipe.remembered()):
        return found
    own = set(map(id, attributes_in(pipe.wrapped()).values()))
    return {name: each for name, each in found.items() if id(each) not in own}


def class_defaults(streams: Sequence[object]) -> Iterator[tuple[str, object]]:
    for path, holder in holders_in(streams):
        for kind in reversed(type(holder).__mro__):
            numbers = ((k, v) for k, v in vars(kind).items() if type(v) in (int, float))
            yield from ((f"{path}.{name}", mark_of(value)) for name, value in numbers)


def is_of_a_told_stream(streams: Sequence[object], name: str) -> bool:
    return any(name.startswith(f"{each}.") for each, _ in _named(streams, told=True))


def shared_values(streams: Sequence[object]) -> dict[str, object]:
    """Values that the streams use, but that are not theirs alone.

    Those are the global variables and class attributes that their code names, and the counts in
    other libraries' iterables.
    """
    found: dict[str, object] = {}
    for name, stream in _named(streams):
        found.update(shared_names(stream, _packages_of(stream)))
        for path, each, is_own in _parts(stream, name):
            if not is_own and _is_library_iterable(each):
                found |= {path + k: v for k, v in attributes_of(each) if type(v) is int}
    return {name: value for name, value in found.items() if _is_data(value)}


def _is_library_iterable(value: object) -> bool:
    """Not a progress bar, whose count decides nothing."""
    package = package_defining(type(value))
    is_library = package not in ("typedmp", "tqdm") and package not in sys.stdlib_module_names
    return is_library and hasattr(type(value), "__iter__") and not is_container(value)


def _is_data(value: object) -> bool:
    if issubclass(type(value), GENERATORS):
        return all(value is not each for each in global_generators())
    return type(value) in (int, float) or is_container(value)
