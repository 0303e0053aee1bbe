"""Telling one version of a file from another, so that two are never joined."""

import io
import os
import stat
import zlib
from array import array
from typing import TYPE_CHECKING, NamedTuple

from ..errors import changed
from ..handles import BLOCK_SIZE, Readable, read_up_to

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer


class Version(NamedTuple):
    """What a store says of a file. None is not known."""

    size: int | None = None
    tag: str | None = None
    """An ETag, a hash or the time of the last change."""

    def contradicts(self, other: "Version") -> bool:
        return any(
            None not in pair and pair[0] != pair[1] for pair in zip(self, other, strict=True)
        )


class Witness:
    """What has been seen of one file. All handles on one item of `open_files` share it."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.version = Version()
        self.furthest = 0
        """How far into the file any handle has read."""
        self.checksums = array("Q")
        """The length and the CRC of each block, for a file without a tag."""

    def confirm(self, found: Version) -> None:
        """Note `found`, or raise if it is another version than before."""
        size, tag = self.version
        if found.contradicts(self.version) or (found.size or self.furthest) < self.furthest:
            raise changed(self.path)
        self.version = Version(found.size if size is None else size, tag or found.tag)


class ComparedBlocks:
    """Reads a file from its start in whole blocks, and refuses one that differs from before."""

    def __init__(self, file: Readable[bytes], witness: Witness) -> None:
        self._file, self._witness = file, witness
        self._count = 0

    def read(self, size: int = -1, /) -> bytes:
        """The next block, whatever `size` is."""
        checksums, number = self._witness.checksums, self._count
        length = checksums[number] >> 32 if number < len(checksums) else BLOCK_SIZE
        data = read_up_to(self._file, length)
        checksum = len(data) << 32 | zlib.crc32(data)
        if number < len(checksums) and len(data) < length:
            return b""  # The caller knows that the file went on.
        if data and number == len(checksums):
            checksums.append(checksum)
        if data and checksums[number] != checksum:
            raise changed(self._witness.path)
        self._count += bool(data)
        return data

    def close(self) -> None:
        self._file.close()


class LocalFile(io.FileIO):
    """A file on disk, whose size and time are looked at again after each read."""

    def __init__(self, witness: Witness) -> None:
        super().__init__(witness.path)
        self._witness, self._confirmed = witness, (-1, 0)

    def _confirm(self) -> None:
        found = os.fstat(self.fileno())
        if (seen := (found.st_size, found.st_mtime_ns)) != self._confirmed:
            if stat.S_ISREG(found.st_mode):
                self._witness.confirm(Version(found.st_size, str(found.st_mtime_ns)))
            self._confirmed = seen

    def readinto(self, buffer: "WriteableBuffer", /) -> int:
        count = super().readinto(buffer)
        self._confirm()
        return count

    def readall(self) -> bytes:
        self._confirm()
        data = super().readall()
        self._confirm()
        return data
