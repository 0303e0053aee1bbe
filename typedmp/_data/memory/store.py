"""Where a cache keeps its entries, for any number of processes, any of which may be killed.

Entries are only ever appended, under a lock. An entry exists once the index points to it, which
is the last step, so a writer that dies leaves nothing that can be read. Readers take no lock.
"""

import contextlib
import itertools
import struct
import zlib
from pathlib import Path
from typing import NamedTuple

from typedmp._data.memory.entries import ALIGNMENT, Parts
from typedmp._data.memory.folder import open_folder
from typedmp._data.memory.verdicts import Verdicts
from typedmp._ipc import SharedFile, send_by, send_to_other_machines_by

_USED = struct.Struct("<Q")
_HEADER_BYTES = ALIGNMENT
_ROW = struct.Struct("<QQI")
_ROW_BYTES = _ROW.size + 4
# The CRC-32 of any bytes that end in their own CRC-32.
_INTACT = 0x2144DF1C
_MISFITS_UNTIL_FULL = 32
_ROWS_SEARCHED = 10_000


class _EntryLocation(NamedTuple):
    """Where an entry lies in the file of entries."""

    offset: int
    size: int
    checksum: int


class _Index:
    """A row for each sample. A row has a checksum, so one that is half written reads as empty."""

    def __init__(self, file: SharedFile) -> None:
        self._file = file

    def rows(self) -> int:
        return self._file.size() // _ROW_BYTES

    def get(self, position: int) -> _EntryLocation | None:
        row = self._file.read(position * _ROW_BYTES, _ROW_BYTES)
        return _EntryLocation._make(_ROW.unpack_from(row)) if zlib.crc32(row) == _INTACT else None

    def set(self, position: int, location: _EntryLocation) -> None:
        fields = _ROW.pack(*location)
        self._file.write(position * _ROW_BYTES, fields + zlib.crc32(fields).to_bytes(4, "little"))


class SampleStore:
    """Entries by position, in shared memory or in a folder, up to `limit` bytes.

    Workers get this very store. A copy or an ordinary pickle opens the folder again or, without
    a folder, starts empty: its dataset is a copy too, and may be changed.
    """

    def __init__(self, length: int, limit: float, folder: Path | None, key: str | None) -> None:
        self.length = length
        self.limit = limit
        self.folder = folder
        self.verdicts: Verdicts = Verdicts()
        self._key = key
        self._misfits_in_a_row = 0
        # What this run has written or has verified.
        self._index = _Index(SharedFile.create())
        self._folder_index: _Index | None = None
        if folder is None or key is None:
            self._entries = SharedFile.create()
        else:
            self._entries, index = open_folder(folder, key, length)
            self._folder_index = _Index(index)

    def __reduce__(self) -> tuple[object, ...]:
        return SampleStore, (self.length, self.limit, self.folder, self._key)

    def used_bytes(self) -> int:
        used: int = _USED.unpack(self._entries.read(0, _USED.size))[0]
        return used

    def is_full(self) -> bool:
        """Whether this process has stopped offering entries, since so many have not fitted."""
        return self._misfits_in_a_row >= _MISFITS_UNTIL_FULL

    def get(self, position: int) -> memoryview | None:
        """Return a private copy of an entry, if there is one."""
        with contextlib.suppress(OSError):  # as when another machine has deleted the folder
            if (location := self._find(position)) is not None:
                return self._entries.private_copy(location.offset, location.size)
        return None

    def add(self, position: int, parts: Parts) -> None:
        """Store an entry, unless it is there already or would pass the limit."""
        size = sum(map(len, parts))
        if self.used_bytes() + size > self.limit:
            self._misfits_in_a_row += 1
            return
        self._misfits_in_a_row = 0
        checksum = 0
        for part in parts if self._folder_index else ():
            checksum = zlib.crc32(part, checksum)
        with self._entries.locked():
            used = self.used_bytes()
            if used + size > self.limit or self._find(position) is not None:
                return
            location = _EntryLocation(_HEADER_BYTES + used, size, checksum)
            offset = location.offset
            for part in parts:
                self._entries.write(offset, part)
                offset += len(part)
            self._entries.write(0, _USED.pack(used + size))
            for index in filter(None, (self._folder_index, self._index)):
                index.set(position, location)

    def some_positions(self, count: int) -> list[int]:
        """Return up to `count` positions that are stored, far apart and the highest first."""
        found: list[int] = []
        with contextlib.suppress(OSError):  # as in `get`
            end = min((self._folder_index or self._index).rows(), self.length)
            for part in range(count, 0, -1):
                start, stop = end * part // count, end * (part - 1) // count
                rows = range(start - 1, stop - 1, -1)[:_ROWS_SEARCHED]
                found += itertools.islice(filter(self._find, rows), 1)
        return found

    def _find(self, position: int) -> _EntryLocation | None:
        location = self._index.get(position)
        if location is not None or self._folder_index is None:
            return location
        # After a power cut or a partial copy, the folder's index may point at anything.
        location = self._folder_index.get(position)
        end = min(_HEADER_BYTES + self.used_bytes(), self._entries.size())
        if location is None or location.offset + location.size > end:
            return None
        entry = self._entries.private_copy(location.offset, location.size)
        if zlib.crc32(entry) != location.checksum:
            return None
        self._index.set(position, location)
        return location


def _rebuild(attributes: dict[str, object]) -> SampleStore:
    store = object.__new__(SampleStore)
    vars(store).update(attributes)
    return store


def _reduce_for_other_machine(store: SampleStore) -> tuple[object, ...]:
    if store.folder is None:
        raise ValueError(
            "a cache in this machine's memory cannot serve workers on other machines. Use"
            " cached(dataset, folder=..., key=...), which keeps the samples in that folder on each"
            " node."
        )
    return store.__reduce__()


send_to_other_machines_by(SampleStore, _reduce_for_other_machine)
send_by(SampleStore, lambda store: (_rebuild, (vars(store),)))
