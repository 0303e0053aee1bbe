"""What a stream that has no `state_dict` carries from one epoch into the next.

A resume replays at most one epoch, so a new copy of such a stream would give the first epoch's
items again. The attributes that reading it has changed are therefore saved. One that is no plain
data, random generator or open file is only named, so that the resume can be refused. A value that
the stream shares with the program, such as a global variable, is compared and never set. So is a
set in which a pipe's filter remembers items. A generator is set wherever it is kept.
"""

import contextlib
import random
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import IO, Any, TypeAlias

import numpy as np
import torch

from typedmp._data import digest
from typedmp._engine import BeforeSample, Fetcher, FetcherWrapper, Plain, Reply
from typedmp._ipc import GENERATORS
from typedmp._loader.checkpoint.holdings import (
    attributes_in,
    class_defaults,
    holders_in,
    shared_values,
)
from typedmp._loader.checkpoint.marks import (
    LARGEST,
    has_grown,
    is_at_either_end,
    is_container,
    is_open_file,
    is_unfinished,
    mark_of,
    offset_of,
    size_of_set,
)
from typedmp._loader.checkpoint.plain import from_plain, to_plain, to_plain_if_small
from typedmp._loader.checks.replay import ReplayDiffers
from typedmp._random import KeptGenerator, state_digest

Carried: TypeAlias = dict[str, Plain]
"""By names such as `Stream.epoch`: `[value]`, a generator's `[library, state]`, `["file", offset]`,
`["shared", digest]`, or None if unknown."""

FindRemembered: TypeAlias = Callable[[], dict[str, object]]
"""Gives the sets and generators of a pipe's functions by name, as they are now."""

_UNSET = mark_of(None)


class StreamWatch:
    """Notes which attributes of some streams change while they are read."""

    def __init__(
        self, streams: Sequence[object], remembered: FindRemembered, earlier: Iterable[str]
    ) -> None:
        """`earlier` are those that changed in earlier epochs."""
        self._streams, self._changed = streams, dict.fromkeys(earlier)
        own = attributes_in(streams)
        self._before = {name: mark(value) for name, value in own.items()}
        self._files = {name: weakref.ref(each) for name, each in own.items() if is_open_file(each)}
        self._defaults = dict(class_defaults(streams))
        found = remembered()
        self._remembered: FindRemembered = remembered if found else dict
        shared = shared_values(streams) | found
        self._shared = {name: _shared_mark(value) for name, value in shared.items()}
        self._is_over = False

    def finish(self) -> None:
        """The epoch is over, so further changes are the program's own, which it makes again."""
        names = self._names(attributes_in(self._streams), self._shared_now())
        self._changed, self._is_over = dict.fromkeys(names), True

    def carried(self, compared: Collection[str] = ()) -> Carried:
        """Those in `compared` may be the program's, and so are stored like shared values."""
        if self._is_over and not self._changed:
            return {}
        own, shared = attributes_in(self._streams), self._shared_now()
        names = self._names(own, shared)
        shared |= {name: own.pop(name) for name in compared if name in own}
        return {n: _stored(own[n]) if n in own else _stored_shared(shared[n]) for n in names}

    def _shared_now(self) -> dict[str, object]:
        return shared_values(self._streams) | self._remembered()

    def _names(self, own: dict[str, object], shared: dict[str, object]) -> list[str]:
        names = list(self._changed)
        if not self._is_over:
            marks = {name: _shared_mark(shared[name]) for name in self._shared if name in shared}
            # A shared list or dictionary that grows is a log or a cache.
            pairs = ((name, self._shared[name], each) for name, each in marks.items())
            names += self._changes(own)
            names += (name for name, was, now in pairs if was != now and not has_grown(was, now))
        return [name for name in names if name in own or name in shared]

    def _changes(self, now: dict[str, object]) -> list[str]:
        """Not those that belong to a handle or a cache, which a new copy sets up for itself."""
        changed, flags, with_handles = list[str](), list[str](), set[str]()
        for name, value in now.items():
            was, now_mark = self._before.get(name, self._defaults.get(name, _UNSET)), mark(value)
            was_unset = was in (_UNSET, mark_of({}))
            if is_unfinished(value, was_there=was == now_mark):
                changed.append(name)
            elif was == now_mark:
                continue
            elif is_open_file(value) and self._is_only_a_handle(name, value):
                with_handles.add(name.rpartition(".")[0])
            elif is_open_file(value):
                changed.append(name)
            elif _stored(value) is None and (was_unset or not is_container(value)):
                with_handles.add(name.rpartition(".")[0])
            elif type(value) is bool or (was_unset and type(value) in (int, str)):
                flags.append(name)  # such as `is_open`, or the id of the process that opened it
            else:
                changed.append(name)
        return changed + [name for name in flags if name.rpartition(".")[0] not in with_handles]

    def _is_only_a_handle(self, name: str, file: IO[Any]) -> bool:  # Any: text or bytes
        """Whether no epoch goes on where this one left the file."""
        if name in self._files:
            return self._files[name]() is not file  # Each epoch opens it again.
        return is_at_either_end(file)


class ReportsCarried(FetcherWrapper):
    """In a persistent worker, adds to a shard's states what its streams have changed."""

    def __init__(self, inner: Fetcher, watch: StreamWatch, *, with_values: bool) -> None:
        super().__init__(inner)
        self._watch, self._with_values = watch, with_values
        self._carried: Carried | None = None

    def fetch(self, work: Any, before_sample: BeforeSample | None, /) -> Reply:  # Any: the inner's
        reply = self.inner.fetch(work, before_sample)
        # After the first batch too, since the loop may leave the epoch early.
        if (has_ended := reply.outcome == "end") or self._carried is None:
            found = self._watch.carried()
            self._carried = found if has_ended and self._with_values else dict.fromkeys(found)
        if self._carried and reply.state is not None:
            reply.state = reply.state._replace(carried=self._carried)
        return reply


def only_compared(carried: Carried) -> set[str]:
    return {k for k, v in carried.items() if isinstance(v, list) and v[:-1] == ["shared"]}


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
        if stored is None or is_closed or (kind == ["shared"] and _digest(now.get(name)) != value):
            yield name


def lost_sets(
    remembered: Mapping[str, object], at_start: Carried, at_save: Carried
) -> Iterator[str]:
    """In mid-epoch, those that are neither as the epoch found them nor as they were saved."""
    for name in (each for each in at_start if size_of_set(remembered.get(each)) is not None):
        if _stored_shared(remembered[name]) not in (at_start[name], at_save.get(name)):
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
            restored = _new_generator(kind[0], value) if kind else value
            object.__setattr__(holders[holder], attribute, restored)


def _new_generator(kind: str, state: Any) -> object:  # Any: each kind has its own
    generator: object = random.Random() if kind == "random" else torch.Generator()
    if kind == "numpy":
        bits = getattr(np.random, state["bit_generator"])()
        generator = (np.random.RandomState if "has_gauss" in state else np.random.Generator)(bits)
    KeptGenerator("", generator).set_state(state)
    return generator


def _stored_shared(value: object) -> Plain:
    is_generator = issubclass(type(value), GENERATORS)
    return _stored(value) if is_generator else to_plain(["shared", _digest(value)])


def _digest(shared: object) -> int | None:
    return digest(shared if (size := size_of_set(shared)) is None else size)


def _shared_mark(value: object) -> object:
    """A set counts by its size, so that one of the items seen is not taken for a log."""
    return mark(value) if (size := size_of_set(value)) is None else size


def _stored(value: object) -> Plain:
    if is_open_file(value):
        return None if (offset := offset_of(value)) is None else to_plain(["file", offset])
    if libraries := [each.__module__ for each in GENERATORS if issubclass(type(value), each)]:
        with contextlib.suppress(NotImplementedError):  # `SystemRandom` has no state.
            return to_plain([libraries[0].split(".")[0], KeptGenerator("", value).get_state()])
    elif not isinstance(mark_of(value), int):
        return to_plain_if_small(value, LARGEST)
    return None


def mark(value: object) -> object:
    if issubclass(type(value), GENERATORS) and type(value) is not random.SystemRandom:
        return state_digest(KeptGenerator("", value))
    return (id(value), offset_of(value)) if is_open_file(value) else mark_of(value)
