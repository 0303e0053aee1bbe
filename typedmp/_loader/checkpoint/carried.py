"""What a stream that has no `state_dict` carries from one epoch into the next.

Between two epochs a resume has nothing to replay, so a new copy of such a stream would give the
first epoch's items again. Its numbers and random generators are therefore saved. Anything else that
it has changed in itself is only named, so that the resume can be refused.
"""

import contextlib
import inspect
import itertools
import operator
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
import torch

from typedmp._engine import BeforeSample, Fetcher, FetcherWrapper, Plain, Reply
from typedmp._loader.checkpoint import draws
from typedmp._loader.checkpoint.own_state import keeps_state
from typedmp._loader.checkpoint.plain import from_plain, to_plain
from typedmp._loader.checks.replay import ReplayDiffers
from typedmp._loader.workers.wrappers import attributes, datasets_in, has_set_epoch
from typedmp._random import kept_generators
from typedmp._torch.loader import is_torch_pipe

Carried: TypeAlias = dict[str, Plain]
"""By names such as `Stream.epoch`, each new value, or None if that cannot be put back."""

_COMPARED_ITEMS = 1024
_UNFINISHED = "an iterator that has more to give"


class StreamWatch:
    """Compares some streams with what they were when it was made."""

    def __init__(self, streams: Sequence[object]) -> None:
        self._streams = streams
        self._marks, self._draws = _marks(streams), draws.save(_generators(streams))

    def carried(self, *, with_values: bool) -> Carried:
        """An attribute that was None or missing is taken for a handle, opened at its first use.

        It counts only if it now holds a random generator or an unfinished iterator.
        """
        changed: Carried = {}
        for name, mark in _marks(self._streams).items():
            if mark is _UNFINISHED or self._marks.get(name, mark) not in [mark]:  # NaN too
                changed[name] = to_plain(mark) if type(mark) in (int, float) else None
        for name, state in draws.save(_generators(self._streams)).items():
            if state != self._draws.get(name):
                changed[name] = state
        return changed if with_values else dict.fromkeys(changed)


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
            self._carried = self._watch.carried(with_values=has_ended and self._with_values)
        if self._carried and reply.state is not None:
            reply.state = reply.state._replace(carried=self._carried)
        return reply


def check_values(carried: Iterable[Carried], *, are_ours: bool) -> None:
    """Refuse what was not saved, and what another rank's streams carry."""
    pairs = (pair for each in carried for pair in each.items())
    _refuse(name for name, value in pairs if value is None or not are_ours)


def put_back(streams: Sequence[object], carried: Carried) -> None:
    generators, holders = _generators(streams), dict(_holders(streams))
    numbers = {name: value for name, value in carried.items() if name not in generators}
    _refuse(name for name in numbers if type(_marks(streams).get(name)) not in (int, float))
    draws.load(generators, carried)
    for name, value in numbers.items():
        holder, _, attribute = name.rpartition(".")
        holders[holder][attribute] = from_plain(value)


def _refuse(names: Iterable[str]) -> None:
    if listed := ", ".join(dict.fromkeys(names)):
        raise ReplayDiffers(
            f"{listed} changed while an earlier epoch was read, and cannot be put back. Give the"
            " stream state_dict and load_state_dict, or set_epoch. If its items do not depend on"
            " that, pass strict_resume=False"
        )


def _named(streams: Sequence[object]) -> Iterator[tuple[str, object]]:
    """Those that nothing else restores. torch's pipes start each epoch from the loader's seed."""
    for number, each in enumerate(streams, 1):
        if not (keeps_state(each) or has_set_epoch(each) or is_torch_pipe(each)):
            yield type(each).__name__ + (f"#{number}" if len(streams) > 1 else ""), each


def _generators(streams: Sequence[object]) -> draws.Generators:
    found = (each for name, stream in _named(streams) for each in kept_generators(stream, name))
    return {each.path: each for each in found}


def _holders(streams: Sequence[object]) -> Iterator[tuple[str, dict[str, object]]]:
    for name, stream in _named(streams):
        for path, dataset in datasets_in(stream).items():
            yield name + path.removeprefix("dataset"), attributes(dataset)


def _marks(streams: Sequence[object]) -> dict[str, object]:
    return {
        f"{holder}.{attribute}": mark
        for holder, table in _holders(streams)
        for attribute, value in list(table.items())
        if (mark := _mark_of(value)) is not None
    }


def _mark_of(value: Any) -> object:  # Any: any object at all
    """Something small that changes when the value does, or None if it is not watched."""
    kind: type = value.__class__
    if kind in (int, float):
        return value
    if kind in (list, deque, set, dict):
        first = itertools.islice(value, _COMPARED_ITEMS)
        return len(value), [each if type(each) in (int, str) else id(each) for each in first]
    if kind in (np.ndarray, torch.Tensor) and value.ndim == 1:
        with contextlib.suppress(RuntimeError, NotImplementedError):  # It has no data to read.
            return len(value), repr(value[:_COMPARED_ITEMS].tolist())
    return _UNFINISHED if issubclass(kind, Iterator) and _is_unfinished(value) else None


def _is_unfinished(iterator: Iterator[object]) -> bool:
    if inspect.isgenerator(iterator):
        return inspect.getgeneratorstate(iterator) != inspect.GEN_CLOSED
    if type(iterator).__module__ == "builtins":
        return operator.length_hint(iterator) > 0
    return isinstance(iterator, itertools.cycle | itertools.count)
