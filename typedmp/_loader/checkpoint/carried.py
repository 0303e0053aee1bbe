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
from collections.abc import Callable, Collection, Sequence
from typing import IO, Any, TypeAlias

from typedmp._data import digest
from typedmp._engine import BeforeSample, Fetcher, FetcherWrapper, Plain, Reply
from typedmp._ipc import GENERATORS
from typedmp._loader.checkpoint.flags import UNSURE, Containers, flagged
from typedmp._loader.checkpoint.holdings import (
    attributes_in,
    class_defaults,
    shared_values,
)
from typedmp._loader.checkpoint.marks import (
    LARGEST,
    has_grown,
    is_at_either_end,
    is_container,
    is_open_file,
    is_smaller,
    is_unfinished,
    mark_of,
    offset_of,
    size_of_set,
)
from typedmp._loader.checkpoint.plain import from_plain, to_plain
from typedmp._random import KeptGenerator, state_digest

Carried: TypeAlias = dict[str, Plain]
"""By names such as `Stream.epoch`: `[*flags, value]`, a generator's `[library, state]`,
`["file", offset]`, `["shared", digest]`, or None if unknown."""

FindRemembered: TypeAlias = Callable[[], dict[str, object]]
"""Gives the sets and generators of a pipe's functions by name, as they are now."""

_UNSET = mark_of(None)


class StreamWatch:
    """Notes which attributes of some streams change while they are read."""

    def __init__(
        self, streams: Sequence[object], remembered: FindRemembered, earlier: Carried
    ) -> None:
        """`earlier` are those that changed in earlier epochs."""
        self._streams, self._changed = streams, dict.fromkeys(earlier)
        own = attributes_in(streams)
        self._before = {name: mark(value) for name, value in own.items()}
        self._numbers = {k: v for k, v in own.items() if type(v) in (int, float)}
        self._containers = Containers(own, earlier)
        self._files = {name: weakref.ref(each) for name, each in own.items() if is_open_file(each)}
        self._defaults = dict(class_defaults(streams))
        found = remembered()
        self._remembered: FindRemembered = remembered if found else dict
        shared = shared_values(streams) | found
        self._shared = {name: _shared_mark(value) for name, value in shared.items()}
        self._is_over = False

    def finish(self) -> None:
        """The epoch is over, so further changes are the program's own, which it makes again."""
        names = self._names(own := attributes_in(self._streams), self._shared_now())
        self._containers.forget_replaced(own)
        self._changed, self._is_over = dict.fromkeys(names), True

    def carried(self, left_out: Collection[str], by_reading: Collection[str] | None) -> Carried:
        """All changes are reading's if `by_reading` is None, as in a worker."""
        if self._is_over and not self._changed:
            return {}
        own, shared = attributes_in(self._streams), self._shared_now()
        # Nothing shows who has drawn from a generator, or read from a file, that the loop assigned.
        loops = {name for name in left_out if not _has_a_position(own.get(name))}
        names = [name for name in self._names(own, shared) if name not in loops]
        unsure = () if by_reading is None else set(names).difference(by_reading)
        return {
            n: self._stored(n, own[n], unsure) if n in own else stored_shared(shared[n])
            for n in names
        }

    def numbers_at_start(self, now: Carried) -> Carried:
        """A replay has to count from those, even if the program has restored a count itself."""
        unsure, names = flagged(now, UNSURE), (each for each in now if each in self._numbers)
        return {name: self._stored(name, self._numbers[name], unsure) for name in names}

    def in_shared_memory(self) -> set[str]:
        return self._containers.in_shared_memory()

    def _stored(self, name: str, value: object, unsure: Collection[str]) -> Plain:
        stored, flags = stored_form(value), [UNSURE] if name in unsure else []
        if isinstance(stored, list) and len(stored) == 1:
            return [*flags, *self._containers.flags_of(name, value), *stored]
        return stored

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
            elif stored_form(value) is None and (was_unset or not is_container(value)):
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
            loops = self._watch.in_shared_memory()
            found = self._watch.carried(loops, None)
            self._carried = found if has_ended and self._with_values else dict.fromkeys(found)
        if self._carried and reply.state is not None:
            reply.state = reply.state._replace(carried=self._carried)
        return reply


def _has_a_position(value: object) -> bool:
    return issubclass(type(value), GENERATORS) or is_open_file(value)


def stored_shared(value: object) -> Plain:
    is_generator = issubclass(type(value), GENERATORS)
    return stored_form(value) if is_generator else to_plain(["shared", shared_digest(value)])


def shared_digest(shared: object) -> int | None:
    return digest(shared if (size := size_of_set(shared)) is None else size)


def _shared_mark(value: object) -> object:
    """A set counts by its size, so that one of the items seen is not taken for a log."""
    return mark(value) if (size := size_of_set(value)) is None else size


def stored_form(value: object) -> Plain:
    if is_open_file(value):
        return None if (offset := offset_of(value)) is None else to_plain(["file", offset])
    if libraries := [each.__module__ for each in GENERATORS if issubclass(type(value), each)]:
        with contextlib.suppress(NotImplementedError):  # `SystemRandom` has no state.
            return to_plain([libraries[0].split(".")[0], KeptGenerator("", value).get_state()])
    elif is_smaller(value, LARGEST) and not isinstance(mark_of(value), int):
        with contextlib.suppress(TypeError, RuntimeError):
            stored = to_plain([value])
            return stored if type(from_plain(stored)[0]) is type(value) else None
    return None


def mark(value: object) -> object:
    if issubclass(type(value), GENERATORS) and type(value) is not random.SystemRandom:
        return state_digest(KeptGenerator("", value))
    return (id(value), offset_of(value)) if is_open_file(value) else mark_of(value)
