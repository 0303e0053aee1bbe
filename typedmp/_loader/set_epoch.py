"""Carries the effect of `dataset.set_epoch(n)` to workers that already have their copy."""

import contextlib
import pickle
import zlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from typedmp.sharing._classes import RelativePickler, dumps

_WRAPPED = ("dataset", "datasets")
_EPOCH_NAMES = ("epoch", "current_epoch", "cur_epoch")
_COMPARED_BYTES = 1 << 20


# Any: datasets, of which only `set_epoch` and the attributes are used.
def listeners(dataset: object, *, nested: bool) -> list[Any]:
    """The datasets in a tree of wrappers that have `set_epoch`: the outermost ones, or all."""
    found: list[Any] = []
    waiting, seen = [dataset], set[int]()
    while waiting:
        each = waiting.pop(0)
        if id(each) in seen:
            continue
        seen.add(id(each))
        listens = callable(getattr(type(each), "set_epoch", None))
        found += [each] * listens
        if nested or not listens:
            waiting += _wrapped(each)
    return found


def _wrapped(dataset: object) -> Iterator[object]:
    attributes: dict[str, Any] = getattr(dataset, "__dict__", {})
    if attributes.get("dataset") is not None:
        yield attributes["dataset"]
    if attributes.get("datasets").__class__ in (list, tuple):
        yield from attributes["datasets"]


class Change(NamedTuple):
    listener: int
    epoch: int | None
    attributes: dict[str, bytes]


class Relay:
    """Compares each listener's attributes with what the workers last saw. It patches nothing."""

    def __init__(self, dataset: object) -> None:
        self._dataset = dataset
        self._listeners = listeners(dataset, nested=True)
        self._marks = [_marks(each) for each in self._listeners]

    def changes(self, announced: int | None) -> list[Change]:
        """`announced` is the argument of `loader.set_epoch`, if that was called."""
        outermost = listeners(self._dataset, nested=False)
        changes: list[Change] = []
        for number, listener in enumerate(self._listeners):
            before, now = self._marks[number], _marks(listener)
            self._marks[number] = now
            changed = {n: v for n, (v, digest) in now.items() if _differs(before.get(n), v, digest)}
            stored = (v for n, v in changed.items() if n.strip("_") in _EPOCH_NAMES)
            epoch = next((value for value in stored if isinstance(value, int)), None)
            if announced is not None:
                epoch = announced if any(listener is each for each in outermost) else None
            if changed or epoch is not None:
                changes.append(Change(number, epoch, _pickled(changed)))
        return changes


def apply(dataset: object, changes: Sequence[Change]) -> None:
    found = listeners(dataset, nested=True) if changes else []
    for change in changes:
        listener = found[change.listener]
        if change.epoch is not None:
            listener.set_epoch(change.epoch)
        for name, value in change.attributes.items():
            vars(listener)[name] = pickle.loads(value)


def _marks(listener: object) -> dict[str, tuple[object, int | None]]:
    attributes: dict[str, object] = getattr(listener, "__dict__", {})
    return {
        name: (value, _digest(value))
        for name, value in attributes.items()
        if name not in _WRAPPED and not (isinstance(value, torch.Tensor) and value.is_shared())
    }


def _differs(before: tuple[object, int | None] | None, value: object, digest: int | None) -> bool:
    return before is None or before[1] != digest or (digest is None and before[0] is not value)


def _pickled(attributes: dict[str, object]) -> dict[str, bytes]:
    pickled: dict[str, bytes] = {}
    for name, value in attributes.items():
        with contextlib.suppress(Exception):  # an open file or a lock is each process's own
            pickled[name] = dumps(value)
    return pickled


class _Digest:
    def __init__(self) -> None:
        self.value = self._length = 0

    def write(self, data: bytes, /) -> None:
        self._length += memoryview(data).nbytes
        if self._length > _COMPARED_BYTES:
            raise OverflowError
        self.value = zlib.crc32(data, self.value)


class _SmallPickler(RelativePickler):
    # Any: pickle's protocol is a reduction of any length, or NotImplemented.
    def reducer_override(self, obj: object, /) -> Any:
        on_device = isinstance(obj, torch.Tensor) and not obj.is_cpu
        size = obj.nbytes if isinstance(obj, torch.Tensor | np.ndarray) else 0
        if on_device or size > _COMPARED_BYTES:
            raise OverflowError  # before a copy is made
        return super().reducer_override(obj)


def _digest(value: object) -> int | None:
    """None for what is large or cannot be pickled, which is then compared by identity."""
    digest = _Digest()
    try:
        _SmallPickler(digest).dump(value)
    except Exception:
        return None
    return digest.value
