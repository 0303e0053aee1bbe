"""The items that the dispatcher has read for a shard that has not yet asked for them."""

import pickle
import tempfile
from collections import deque
from typing import IO, Any, TypeAlias

from typedmp._ipc import dumps
from typedmp.pipes._graph.core import Mark

Entry: TypeAlias = tuple[Any, Mark, int]
"""An item, a mark before it, and the position after it."""

_CHUNK = 256
_MOST_ON_DISK = 4 << 30


class Backlog:
    """A queue with a limit. If it `spills`, what is over the limit waits in a temporary file."""

    def __init__(self, limit: int, *, spills: bool) -> None:
        self._limit, self._spills = limit, spills
        self._oldest: deque[Entry] = deque()
        self._file: IO[bytes] | None = None
        self._chunks: deque[tuple[int, int]] = deque()
        """Where each chunk in the file starts, and its size."""
        self._newest: list[Entry] = []

    def __len__(self) -> int:
        return len(self._oldest) + _CHUNK * len(self._chunks) + len(self._newest)

    def add(self, entry: Entry) -> bool:
        """False if there is no room."""
        if len(self._oldest) < self._limit and not self._chunks and not self._newest:
            self._oldest.append(entry)
            return True
        self._newest.append(entry)
        return self._spills and (len(self._newest) < _CHUNK or self._spill())

    def first(self) -> Entry:
        if not self._oldest and self._chunks and self._file is not None:
            start, size = self._chunks.popleft()
            self._file.seek(start)
            self._oldest.extend(pickle.loads(self._file.read(size)))
        elif not self._oldest:
            self._oldest.extend(self._newest)
            self._newest.clear()
        return self._oldest[0]

    def take(self) -> Entry:
        self.first()
        return self._oldest.popleft()

    def clear(self) -> None:
        self._oldest.clear()
        self._chunks.clear()
        self._newest.clear()
        if self._file is not None:
            self._file.close()
            self._file = None

    def _spill(self) -> bool:
        start = sum(self._chunks[-1]) if self._chunks else 0
        try:
            data = dumps(self._newest)
            self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115  # `clear` closes it
            self._file.seek(start)
            self._file.write(data)
        except Exception:  # An item cannot be pickled, or the disk is full.
            return False
        self._chunks.append((start, len(data)))
        self._newest.clear()
        return start < _MOST_ON_DISK
