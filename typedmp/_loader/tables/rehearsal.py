"""Calls a sampler's or dataset's `set_epoch` on a copy, to find out what it does."""

import contextlib
import inspect
from collections.abc import Generator, Iterable, Sequence
from types import FunctionType
from typing import Any

from typedmp._ipc import GENERATORS, Variable, variables_of
from typedmp._loader import epoch_numbers
from typedmp._loader.checkpoint.carried import mark
from typedmp._loader.checkpoint.holdings import attributes_in
from typedmp._loader.checkpoint.marks import type_of
from typedmp._loader.tables.detached import detached_copy
from typedmp._loader.tables.search import parts_of
from typedmp._loader.variables.search import Variables
from typedmp._loader.variables.values import Values
from typedmp._loader.workers.wrappers import takes_an_epoch
from typedmp._random import KeptGenerator, borrowed_globals, kept_generators, reseed
from typedmp._torch.collectives import without_collectives

_NO_ONES_SEED = 0x7A3D_91C5_E27B_4F01


@contextlib.contextmanager
def keeping_shared_values(listeners: Iterable[object]) -> Generator[None]:
    """Put back the globals and class attributes that `set_epoch` names: a copy shares those."""
    classes = dict.fromkeys(type(each) for each in listeners if takes_an_epoch(each))
    before = [Values.of(_shared_by_set_epoch(each)) for each in classes]
    try:
        yield
    finally:
        for each in before:
            each.put_back()


def _shared_by_set_epoch(kind: type) -> dict[str, Variable]:
    method = inspect.getattr_static(kind, "set_epoch", None)
    if type(function := getattr(method, "__func__", method)) is not FunctionType:
        return {}
    named = {f".{name}" for name in function.__code__.co_names}
    of_class = {step: each for step, each in variables_of(kind) if step in named}
    return of_class | Variables([("set_epoch", function)]).by_name


@contextlib.contextmanager
def rehearsing(listeners: Iterable[object]) -> Generator[None]:
    """An error ends the block and shows nothing, since a copy need not work."""
    shared = keeping_shared_values(listeners)
    with contextlib.suppress(Exception), borrowed_globals(), without_collectives(), shared:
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
    with rehearsing(streams):
        copies = [detached_copy(each) if takes_an_epoch(each) else None for each in streams]
        theirs = set(map(id, attributes_in(streams).values()))
        held = {k: v for k, v in attributes_in(copies).items() if id(v) not in theirs}
        marks = {name: mark(_scrambled(each)) for name, each in held.items()}
        epoch_numbers.tell(copies, epoch)
        now = attributes_in(copies)
        names -= {k for k, v in held.items() if now.get(k) is v and mark(v) == marks[k]}
    return names


def set_epoch_uses_generators(samplers: Sequence[object], epoch: int) -> bool:
    """Whether it seeds or draws from one that a sampler keeps, or a copy does not tell."""
    with rehearsing(samplers):
        copies = [detached_copy(each) for each in samplers if takes_an_epoch(each)]
        held = (each for one in copies for _, each, _ in parts_of(one, "", in_datasets=True))
        generators = [_scrambled(each) for each in held if issubclass(type(each), GENERATORS)]
        marks = list(map(mark, generators))
        epoch_numbers.tell(copies, epoch)
        kept = {id(each.generator) for each in kept_generators(copies, "")}
        return marks != list(map(mark, generators)) or not kept.issubset(map(id, generators))
    return True


def _scrambled(value: Any) -> object:  # Any: the user's
    """So that setting it to what it has now shows as a change."""
    if issubclass(type_of(value), GENERATORS):
        KeptGenerator("", value).seed(_NO_ONES_SEED)
    else:
        value[:] = value[::-1].copy()
    return value
