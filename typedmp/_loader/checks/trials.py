"""Finds out, on a copy, whether one epoch of a sampler or stream leaves something to the next."""

import contextlib
import copy
import io
import itertools
import mmap
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

import numpy as np

from typedmp._data import FIRST_ITEMS
from typedmp._ipc import attribute_paths
from typedmp._loader.checks.replay import add_digests, cannot_resume
from typedmp._loader.workers.wrappers import datasets_in
from typedmp._random import borrowed_globals, kept_generators, reseed

T = TypeVar("T")

_MOST_UNITS = 1 << 24
"""A sampler that gives more is taken to be endless."""


def deep_copy(value: T, copies: dict[int, object]) -> T:
    """It shares mapped and open files, and what `copies` already has."""
    for _, part in attribute_paths(value, into=lambda _, each: id(each) not in copies):
        if issubclass(type(part), np.memmap | mmap.mmap | io.IOBase):
            copies[id(part)] = part
    return copy.deepcopy(value, copies)


def copy_of_sampler(sampler: T, dataset: object) -> T:
    return deep_copy(sampler, {id(each): each for each in datasets_in(dataset).values()})


def units_in_an_epoch(sampler: Any, dataset: Any) -> int:  # Any: they may lack a length
    for sized in (sampler, dataset):
        try:
            return min(len(sized), _MOST_UNITS)
        except (TypeError, NotImplementedError):
            continue
    return 0


def trial_epoch(source: Iterable[object], most: int) -> tuple[list[int | None], bool]:
    """Digests of its start under fixed global draws, and whether it ended within `most` items."""
    start: list[int | None] = []
    with borrowed_globals():
        reseed(0)
        items: Iterator[object] = map(next, itertools.repeat(iter(source)))
        add_digests(start, items)
        if len(start) < FIRST_ITEMS:
            return start, True
        last = deque(zip(range(1, most + 1), items, strict=False), maxlen=1)
        return start, (last[0][0] if last else 0) < most


def forgets_its_draws(sampler: Iterable[object], dataset: object, units: int) -> bool:
    """Whether what follows that many units is the same, whichever numbers it drew for those."""
    following: list[list[int | None]] = [[], []]
    with contextlib.suppress(Exception), borrowed_globals():  # it may not be possible to copy it
        for key, digests in enumerate(following, 1):
            reseed(key)
            items = map(next, itertools.repeat(iter(copy_of_sampler(sampler, dataset))))
            deque(itertools.islice(items, units), maxlen=0)
            reseed(0)
            add_digests(digests, items)
        return following[0] == following[1]
    return False


def check_sampler_keeps_nothing(sampler: Iterable[object], dataset: object) -> None:
    """Refuse to resume with a sampler that keeps more than its generators, which a state holds."""
    try:
        used, new = copy_of_sampler(sampler, dataset), copy_of_sampler(sampler, dataset)
    except Exception as error:
        raise cannot_resume(
            type(sampler).__name__, f"it holds what cannot be copied ({error})"
        ) from None
    states = [(each, each.get_state()) for each in kept_generators(used, "sampler", dataset)]
    first, _ = trial_epoch(used, units_in_an_epoch(used, dataset))
    for generator, state in states:
        generator.set_state(state)
    # If two new copies differ too, its order is left to chance, and there is nothing to restore.
    if trial_epoch(used, 0)[0] != first and trial_epoch(new, 0)[0] == first:
        raise cannot_resume(
            type(sampler).__name__, "each epoch's order depends on what the last one left in it"
        )
