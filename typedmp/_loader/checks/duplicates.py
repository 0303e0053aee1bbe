"""Finds out that two workers yield the same stream, by comparing their first samples."""

import zlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import Tensor

from typedmp._data import FIRST_ITEMS
from typedmp._engine import Notice
from typedmp._ipc import RelativePickler

_SAMPLE_BYTES = 64 << 20


class FirstSamples:
    """A worker's side: a digest of the start of its stream."""

    def __init__(self) -> None:
        self._digests: list[int | None] = []
        self._done = False

    def add(self, samples: Sequence[object], ended: bool) -> list[Notice]:
        if self._done:
            return []
        digests = self._digests
        digests += map(_digest, samples[: FIRST_ITEMS - len(digests)])
        if len(digests) < FIRST_ITEMS and not ended:
            return []
        self._done = True
        # Samples that are all alike, as in synthetic data, say nothing about shares.
        if None in digests or len(set(digests)) <= 1:
            return []
        return [Notice("first samples", repr(digests))]


class DuplicatesCheck:
    """The training process's side, for one epoch."""

    def __init__(self) -> None:
        self._shards: dict[str, int] = {}

    def add(self, shard: int, digests: str) -> str | None:
        if (other := self._shards.setdefault(digests, shard)) == shard:
            return None
        return (
            f"Workers {other} and {shard} yield the same data, so the epoch would repeat it."
            " Every worker runs the whole IterableDataset unless its __iter__ takes a share"
            " by get_worker_info(). Do that, wrap it in typedmp.pipes.IterableWrapper, or pass"
            " num_workers=1."
        )


def _digest(value: object) -> int | None:
    """The same in every worker. None for what is too large, on a device, or cannot be pickled."""
    checksum = _Checksum()
    try:
        _BoundedPickler(checksum).dump(value)
    except Exception:
        return None
    return checksum.value


class _Checksum:
    """A file that keeps only a checksum."""

    def __init__(self) -> None:
        self.value, self.room = 0, _SAMPLE_BYTES

    def write(self, data: bytes, /) -> None:
        self.room -= memoryview(data).nbytes
        if self.room < 0:
            raise OverflowError
        self.value = zlib.crc32(data, self.value)


class _BoundedPickler(RelativePickler):
    """Refuses a large tensor or array before a copy is made of it."""

    def __init__(self, checksum: _Checksum) -> None:
        super().__init__(checksum)
        self._checksum = checksum

    # Any: pickle's protocol is a reduction of any length, or NotImplemented.
    def reducer_override(self, obj: Any, /) -> Any:
        kind: type = obj.__class__
        if issubclass(kind, Tensor | np.ndarray):
            on_device = not getattr(obj, "is_cpu", True)
            if on_device or obj.nbytes > self._checksum.room:
                raise OverflowError
        return super().reducer_override(obj)
