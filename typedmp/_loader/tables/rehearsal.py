"""Calls a sampler's or dataset's `set_epoch` on a copy, to find out what it does."""

import contextlib
import copy
import math
from collections.abc import Collection, Generator, Sequence
from typing import Any

import numpy as np

from typedmp._ipc import GENERATORS
from typedmp._loader import epoch_numbers
from typedmp._loader.checkpoint.carried import mark
from typedmp._loader.checkpoint.holdings import attributes_in
from typedmp._loader.checkpoint.marks import LARGEST, type_of
from typedmp._loader.tables.search import MOST_PARTS, parts_of
from typedmp._loader.variables.search import package_of
from typedmp._loader.workers.wrappers import attributes, takes_an_epoch
from typedmp._random import KeptGenerator, borrowed_globals, kept_generators, reseed
from typedmp._torch.collectives import without_collectives

_MOST_BUCKETS = 1024
_NO_ONES_SEED = 0x7A3D_91C5_E27B_4F01


@contextlib.contextmanager
def rehearsing() -> Generator[None]:
    """An error ends the block and shows nothing, since a copy need not work."""
    with contextlib.suppress(Exception), borrowed_globals(), without_collectives():
        reseed(0)
        yield


def rewritten_by_set_epoch(streams: Sequence[object], epoch: int) -> set[str]:
    """The attributes to which it gives a new value, so that a saved one must not replace that.

    All of them, where a copy does not tell.
    """
    if not any(takes_an_epoch(each) and attributes_in([each]) for each in streams):
        return set()
    untold = attributes_in([None if takes_an_epoch(each) else each for each in streams])
    names = {name for name in attributes_in(streams) if name not in untold}
    with rehearsing():
        copies = [light_copy(each) if takes_an_epoch(each) else None for each in streams]
        theirs = set(map(id, attributes_in(streams).values()))
        held = {k: v for k, v in attributes_in(copies).items() if id(v) not in theirs}
        marks = {name: mark(_scrambled(each)) for name, each in held.items()}
        epoch_numbers.tell(copies, epoch)
        now = attributes_in(copies)
        names -= {k for k, v in held.items() if now.get(k) is v and mark(v) == marks[k]}
    return names


def set_epoch_uses_generators(samplers: Sequence[object], epoch: int) -> bool:
    """Whether it seeds or draws from one that a sampler keeps, or a copy does not tell."""
    with rehearsing():
        copies = [light_copy(each) for each in samplers if takes_an_epoch(each)]
        held = (each for one in copies for _, each, _ in parts_of(one, "", in_datasets=True))
        generators = [_scrambled(each) for each in held if issubclass(type(each), GENERATORS)]
        marks = list(map(mark, generators))
        epoch_numbers.tell(copies, epoch)
        kept = {id(each.generator) for each in kept_generators(copies, "")}
        return marks != list(map(mark, generators)) or not kept.issubset(map(id, generators))
    return True


def light_copy(listener: object, changed: Collection[str] = ()) -> object:
    """It shares what a reshuffle leaves alone, such as a process group or an array of samples.

    `changed` are the paths of the tables that are known to be reshuffled.
    """
    parts = list(parts_of(listener, "", in_datasets=True))
    if len(parts) == MOST_PARTS or any(package_of(e) == "multiprocessing" for _, e, _ in parts):
        raise TypeError("a copy would share what set_epoch may change")
    copies: dict[int, Any] = {  # Any: an object of the user's
        id(each): copy.copy(each) if is_searched else _copy_of_leaf(each, path in changed)
        for path, each, is_searched in parts
    }
    for _, each, is_searched in parts:
        made = copies[id(each)]
        table: Any = made if type_of(each) in (dict, list) else attributes(made)  # Any: either
        keys: Sequence[object] = range(len(table)) if type_of(each) is list else list(table)
        for key in keys if is_searched else ():
            table[key] = copies.get(id(table[key]), table[key])
    return copies[id(listener)]


def _copy_of_leaf(value: Any, has_changed: bool, depth: int = 2) -> object:  # Any: the user's
    """The entries of a list or a dictionary may be buckets, each shuffled in place."""
    kind = type_of(value)
    if kind in (list, dict) and not (depth > 1 and (has_changed or len(value) <= _MOST_BUCKETS)):
        return value.copy()
    if kind is list:
        return [_copy_of_leaf(each, has_changed, depth - 1) for each in value]
    if kind is dict:
        return {key: _copy_of_leaf(each, has_changed, depth - 1) for key, each in value.items()}
    is_array = package_of(value) in ("numpy", "torch", "pandas") and hasattr(kind, "shape")
    is_wanted = is_array and (has_changed or math.prod(value.shape) <= LARGEST)
    is_copied = issubclass(kind, GENERATORS) or (is_wanted and kind is not np.memmap)
    return copy.deepcopy(value) if is_copied else value


def _scrambled(value: Any) -> object:  # Any: the user's
    """So that setting it to what it has now shows as a change."""
    if issubclass(type_of(value), GENERATORS):
        KeptGenerator("", value).seed(_NO_ONES_SEED)
    else:
        value[:] = value[::-1].copy()
    return value
