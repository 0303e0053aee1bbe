"""Gives a stream without `state_dict` the attributes that `carried.py` has saved, or refuses."""

import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from typedmp._engine import Plain
from typedmp._ipc import GENERATORS
from typedmp._loader.checkpoint.carried import (
    Carried,
    FindRemembered,
    mark,
    shared_digest,
    stored_form,
    stored_shared,
)
from typedmp._loader.checkpoint.flags import ALL_IN_PLACE, IN_PLACE, UNSURE, flagged, refill
from typedmp._loader.checkpoint.holdings import attributes_in, holders_in, shared_values
from typedmp._loader.checkpoint.marks import is_open_file, size_of_set
from typedmp._loader.checkpoint.plain import from_plain
from typedmp._loader.checks.replay import ReplayDiffers
from typedmp._random import KeptGenerator

_LIBRARIES = "random", "numpy", "torch"
"""What stands before a generator's state."""


def refuse(names: Iterable[str]) -> None:
    if listed := ", ".join(dict.fromkeys(names)):
        raise ReplayDiffers(
            f"{listed} changed while an earlier epoch was read, and cannot be put back. Restore"
            " a global variable or a function's set yourself, or give the stream state_dict and"
            " load_state_dict, or set_epoch. If the items do not depend on it, or your loop resets"
            " it for each epoch, pass strict_resume=False"
        )


def beyond_repair(
    streams: Sequence[object], remembered: FindRemembered, carried: Carried
) -> Iterator[str]:
    """The names that `put_back` would not bring to their saved values."""
    now = shared_values(streams) | remembered() | attributes_in(streams) if carried else {}
    for name, stored in carried.items():
        *kind, value = ["unknown", None] if stored is None else from_plain(stored)
        is_closed = kind == ["file"] and not is_open_file(now.get(name))
        if (
            stored is None
            or is_closed
            or (kind == ["shared"] and shared_digest(now.get(name)) != value)
        ):
            yield name


def lost_sets(
    remembered: Mapping[str, object], at_start: Carried, at_save: Carried
) -> Iterator[str]:
    """In mid-epoch, those that are neither as the epoch found them nor as they were saved."""
    for name in (each for each in at_start if size_of_set(remembered.get(each)) is not None):
        if stored_shared(remembered[name]) not in (at_start[name], at_save.get(name)):
            yield name


def put_back(streams: Sequence[object], remembered: FindRemembered, carried: Carried) -> None:
    """Set the attributes whose values are known."""
    holders = dict(holders_in(streams))
    now = shared_values(streams) | remembered() | attributes_in(streams)
    known = {name: from_plain(stored) for name, stored in carried.items() if stored is not None}
    for name, (*kind, value) in list(known.items()):
        if kind == ["file"] and is_open_file(file := now.get(name)):
            file.seek(value)
        if kind in (["file"], ["shared"]):
            del known[name]
    refuse(name for name in known if name not in now and name.rpartition(".")[0] not in holders)
    for name, (*kind, value) in known.items():
        if kind and issubclass(type(now.get(name)), GENERATORS):
            KeptGenerator(name, now[name]).set_state(value)
        else:
            holder, _, attribute = name.rpartition(".")
            if kind and kind[0] in _LIBRARIES:
                value = _new_generator(kind[0], value)
            is_in_place, nested_too = IN_PLACE in kind, ALL_IN_PLACE in kind
            if not (
                (is_in_place or nested_too) and refill(now.get(name), value, nested_too=nested_too)
            ):
                object.__setattr__(holders[holder], attribute, value)


class Held(NamedTuple):
    """Stands for an attribute at one moment."""

    value: object
    identity: int


def as_they_are(
    streams: Sequence[object], remembered: FindRemembered, names: Iterable[str]
) -> dict[str, Held]:
    """Of what `put_back` may set. A shared value that is only compared counts as absent."""
    shared = shared_values(streams) | remembered()
    now = {k: v for k, v in shared.items() if issubclass(type(v), GENERATORS)}
    now |= attributes_in(streams)
    values = {name: now.get(name) for name in names}
    return {k: Held((mark(v), stored_form(v)), id(v)) for k, v in values.items()}


def without_the_loops(
    saved: Sequence[Carried], before: Mapping[str, Held], now: Mapping[str, Held]
) -> tuple[Carried, ...]:
    """Without what the loop has set up in between.

    A persistent worker gets only a new object, and only in place of one that it has not assigned.
    """
    pairs = [(name, before.get(name, each), each) for name, each in now.items()]
    changed = {name for name, old, new in pairs if old.value != new.value}
    replaced = {name for name, old, new in pairs if old.identity != new.identity}
    sent = (replaced & flagged(each, IN_PLACE, ALL_IN_PLACE, *_LIBRARIES) for each in saved[1:])
    return tuple(
        {name: value for name, value in each.items() if name not in left_out}
        for each, left_out in zip(saved, [changed, *sent], strict=True)
    )


def restored_by_the_program(streams: Sequence[object], at_save: Carried) -> set[str]:
    """Of those that the loop may have changed, the ones that have their saved values."""
    now = attributes_in(streams) if (unsure := flagged(at_save, UNSURE)) else {}
    return {name for name in unsure if _value(stored_form(now.get(name))) == _value(at_save[name])}


def _value(stored: Plain) -> Plain:
    return stored[-1:] if isinstance(stored, list) else None


def _new_generator(kind: str, state: Any) -> object:  # Any: each kind has its own
    generator: object = random.Random() if kind == "random" else torch.Generator()
    if kind == "numpy":
        bits = getattr(np.random, state["bit_generator"])()
        generator = (np.random.RandomState if "has_gauss" in state else np.random.Generator)(bits)
    KeptGenerator("", generator).set_state(state)
    return generator
