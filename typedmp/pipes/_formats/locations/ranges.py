"""Downloading the parts of a remote file that a reader is known to need, each byte once."""

import io
import tempfile
from bisect import bisect_right
from collections.abc import Iterable

from ..errors import MIB
from ..handles import Handle, PositionedFile
from .remote_file import RemoteFile

_IN_MEMORY = 32 * MIB
# Ranges that lie closer together than this are fetched in one request.
_GAP = 4096


def remote_file_of(handle: Handle) -> RemoteFile | None:
    """The remote file that `handle` reads, if it reads one directly."""
    raw = getattr(handle, "raw", None)
    return raw if isinstance(raw, RemoteFile) else None


def with_ranges_at_hand(handle: Handle, ranges: Iterable[tuple[int, int]]) -> Handle:
    """A handle on the same file, on which reading to and fro within `ranges` costs no request."""
    remote = remote_file_of(handle)
    return handle if remote is None else io.BufferedReader(_Excerpt(remote, ranges))


class _Excerpt(PositionedFile):
    """A remote file, with some ranges copied to memory or, if they are large, a temporary file."""

    def __init__(self, remote: RemoteFile, ranges: Iterable[tuple[int, int]]) -> None:
        self._remote = remote
        self._copy = tempfile.SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115 - `close` closes it
        merged: list[list[int]] = []
        for start, stop in sorted(ranges):
            if merged and start <= merged[-1][1] + _GAP:
                merged[-1][1] = max(stop, merged[-1][1])
            else:
                merged.append([start, stop])
        self._parts = [self._download(start, stop) for start, stop in merged]

    def _download(self, start: int, stop: int) -> tuple[int, int, int]:
        """Where the part starts and stops in the file, and where it starts in the copy."""
        offset, position = self._copy.tell(), start
        self._remote.wanted_until = stop
        while position < stop and (
            data := self._remote.read_at(position, min(MIB, stop - position))
        ):
            position += self._copy.write(data)
        self._remote.wanted_until = None
        return start, position, offset

    def read_at(self, position: int, size: int) -> bytes:
        index = bisect_right(self._parts, position, key=lambda part: part[0])
        start, stop, offset = self._parts[index - 1] if index else (0, 0, 0)
        if position >= stop:
            return self._remote.read_at(position, size)
        self._copy.seek(offset + position - start)
        return self._copy.read(min(size, stop - position))

    def size(self) -> int:
        return self._remote.size()

    def close(self) -> None:
        super().close()
        self._copy.close()
