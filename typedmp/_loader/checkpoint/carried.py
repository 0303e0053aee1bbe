"""What a stream that has no `state_dict` carries from one epoch into the next.

A resume replays at most one epoch, so a new copy of such a stream would give the first epoch's
items again. The attributes that reading it has changed are therefore saved. One that is no plain
data or random generator is only named, so that the resume can be refused.
"""

import contextlib
import random
from collections.abc import Iterable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np
import torch
from torch.utils.data import Dataset

from typedmp._engine import BeforeSample, Fetcher, FetcherWrapper, Plain, Reply
from typedmp._ipc import GENERATORS, attribute_paths, attributes_of
from typedmp._loader.checkpoint.marks import is_container, is_smaller, is_unfinished, mark_of
from typedmp._loader.checkpoint.own_state import keeps_state
from typedmp._loader.checkpoint.plain import from_plain, to_plain
from typedmp._loader.checks.replay import ReplayDiffers
from typedmp._loader.workers.wrappers import has_set_epoch
from typedmp._random import KeptGenerator, kept_generators, state_digest
from typedmp._torch.loader import is_torch_pipe

Carried: TypeAlias = dict[str, Plain]
"""By names such as `Stream.epoch`: `[value]`, a generator's `[kind, state]`, or None if unknown."""

_LARGEST = 100_000
"""The most numbers and characters that one attribute may hold."""
_NOT_THE_USERS = ("builtins", "abc", "typing", "collections", "torch", "typedmp")
_UNSET = mark_of(None)


class StreamWatch:
    """Notes which attributes of some streams change while they are read."""

    def __init__(self, streams: Sequence[object], earlier: Iterable[str] = ()) -> None:
        """`earlier` are those that changed in earlier epochs."""
        self._streams, self._changed = streams, dict.fromkeys(earlier)
        self._before = {name: _mark(value) for name, value in _attributes(streams).items()}
        self._defaults = dict(_class_defaults(streams))
        self._is_over = False

    def finish(self) -> None:
        """The epoch is over, so further changes are the program's own, which it makes again."""
        self._changed, self._is_over = dict.fromkeys(self.carried()), True

    def carried(self) -> Carried:
        now = _attributes(self._streams)
        names = [*self._changed, *(() if self._is_over else self._changes(now))]
        return {name: _stored(now[name]) for name in names if name in now}

    def _changes(self, now: dict[str, object]) -> list[str]:
        """Not those that belong to a handle or a cache, which a new copy sets up for itself."""
        changed, flags, with_handles = list[str](), list[str](), set[str]()
        for name, value in now.items():
            was, mark = self._before.get(name, self._defaults.get(name, _UNSET)), _mark(value)
            was_unset = was in (_UNSET, mark_of({}))
            if is_unfinished(value, was_there=was == mark):
                changed.append(name)
            elif was == mark:
                continue
            elif _stored(value) is None and (was_unset or not is_container(value)):
                with_handles.add(name.rpartition(".")[0])
            elif type(value) is bool or (was_unset and type(value) in (int, str)):
                flags.append(name)  # such as `is_open`, or the id of the process that opened it
            else:
                changed.append(name)
        return changed + [name for name in flags if name.rpartition(".")[0] not in with_handles]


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


def refuse(names: Iterable[str]) -> None:
    if listed := ", ".join(dict.fromkeys(names)):
        raise ReplayDiffers(
            f"{listed} changed while an earlier epoch was read, and cannot be put back. Give the"
            " stream state_dict and load_state_dict, or set_epoch. If its items do not depend on"
            " that, pass strict_resume=False"
        )


def put_back(streams: Sequence[object], carried: Carried) -> None:
    """Set the attributes whose values are known."""
    holders, now = dict(_holders(streams)), _attributes(streams)
    known = {name: from_plain(stored) for name, stored in carried.items() if stored is not None}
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


def _stored(value: object) -> Plain:
    if libraries := [each.__module__ for each in GENERATORS if issubclass(type(value), each)]:
        with contextlib.suppress(NotImplementedError):  # `SystemRandom` has no state.
            return to_plain([libraries[0].split(".")[0], KeptGenerator("", value).get_state()])
    elif is_smaller(value, _LARGEST) and not isinstance(mark_of(value), int):
        with contextlib.suppress(TypeError, RuntimeError):
            stored = to_plain([value])
            return stored if type(from_plain(stored)[0]) is type(value) else None
    return None


def _mark(value: object) -> object:
    if issubclass(type(value), GENERATORS) and type(value) is not random.SystemRandom:
        return state_digest(KeptGenerator("", value))
    return mark_of(value)


def _named(streams: Sequence[object]) -> Iterator[tuple[str, object]]:
    """Those that nothing else restores. torch's pipes start each epoch from the loader's seed."""
    for number, each in enumerate(streams, 1):
        is_restored = keeps_state(each) or has_set_epoch(each) or is_torch_pipe(each)
        if not (is_restored or is_container(each)):
            yield type(each).__name__ + (f"#{number}" if len(streams) > 1 else ""), each


def _holders(streams: Sequence[object]) -> Iterator[tuple[str, object]]:
    """Each stream, and the objects in it that are datasets or come from the same package."""
    for name, stream in _named(streams):
        packages = {_package(each) for each in type(stream).__mro__}.difference(_NOT_THE_USERS)

        def is_holder(each: object, packages: set[str] = packages) -> bool:
            is_dataset = Dataset in type(each).__mro__ and _package(type(each)) != "typedmp"
            return is_dataset or _package(type(each)) in packages or type(each) is SimpleNamespace

        found = attribute_paths(stream, name, into=lambda _, e: is_holder(e) or is_container(e))
        yield from ((path, each) for path, each in found if is_holder(each))


def _package(kind: type) -> str:
    return str(kind.__module__).partition(".")[0]


def _attributes(streams: Sequence[object]) -> dict[str, object]:
    """Those of the holders, and the random generators that anything else in the streams keeps."""
    found: dict[str, object] = {}
    for path, holder in _holders(streams):
        found |= {path + name: value for name, value in attributes_of(holder)}
    for name, stream in _named(streams):
        found |= {each.path: each.generator for each in kept_generators(stream, name)}
    return found


def _class_defaults(streams: Sequence[object]) -> Iterator[tuple[str, object]]:
    for path, holder in _holders(streams):
        for kind in reversed(type(holder).__mro__):
            numbers = ((k, v) for k, v in vars(kind).items() if type(v) in (int, float))
            yield from ((f"{path}.{name}", mark_of(value)) for name, value in numbers)
