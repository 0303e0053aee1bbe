"""A remote file that outlasts its connections."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from ..errors import MIB
from ..handles import BLOCK_SIZE, PositionedFile, buffered
from .retrying import retrying
from .storage import Storage
from .stores import Answer, Location
from .versions import ComparedBlocks, Version, Witness

T = TypeVar("T")


class RemoteFile(PositionedFile):
    """The file of `witness`. When its connection drops, it goes on at the same byte.

    A file that is read straight through is asked for whole. After a seek, little is asked for, and
    more each time that reading goes on from there.
    """

    def __init__(self, witness: Witness, storage: Storage) -> None:
        self._witness, self._storage = witness, storage
        self._location: Location | None = None
        self._answer: Answer | None = None
        self._pid = os.getpid()
        self._reached = 0
        """Where in the file the answer's next byte stands."""
        self._window: int | None = None
        self._seemed_to_end_at: int | None = None
        self.wanted_until: int | None = None
        """If it is known where reading will stop, nothing beyond is asked for."""
        self.takes_ranges = not witness.checksums
        """False once it has turned out that every request starts at the first byte."""

    def read_at(self, position: int, size: int) -> bytes:
        return b"" if position >= self._end() else self._call(lambda: self._read(position, size))

    def version(self) -> Version:
        """What the store says of the file."""
        if self._witness.version == Version():
            self._window = 1
            self._call(lambda: self._answer_for(0))
        return self._witness.version

    def size(self) -> int:
        size = self.version().size
        return super().size() if size is None else size

    def _end(self) -> int:
        size = self._witness.version.size
        return sys.maxsize if size is None else size

    def _call(self, action: Callable[[], T]) -> T:
        def attempt() -> T:
            if self._pid != os.getpid():
                self._disconnect()
            try:
                return action()
            except BaseException:
                self._disconnect()
                raise

        return retrying(self._witness.path, self._storage.retries, attempt)

    def _read(self, position: int, size: int) -> bytes:
        while position < self._end():
            answer = self._answer_for(position)
            while data := answer.body.read(min(position - self._reached, MIB) or size):
                self._reached += len(data)
                self._witness.furthest = max(self._witness.furthest, self._reached)
                if self._reached > position:
                    return data
            self._check_end(answer)
        return b""

    def _answer_for(self, position: int) -> Answer:
        """The open answer, if `position` lies a little ahead in it, or else a new one."""
        ahead, answer = position - self._reached, self._answer
        is_near = 0 <= ahead <= (MIB if self.takes_ranges else sys.maxsize)
        if answer and is_near and position < (answer.stop or sys.maxsize):
            return answer
        if ahead:
            self._window = BLOCK_SIZE
        elif answer and self._window:
            self._window = max(4 * self._window, BLOCK_SIZE)
        length = self._window if self.wanted_until is None else self.wanted_until - position
        self._close_answer()
        if self._location is None:
            self._location = self._storage.locate(self._witness.path, to_read=True)
            self._pid = os.getpid()
        answer = self._location.fetch(*((position, length) if self.takes_ranges else (0, None)))
        self.takes_ranges &= answer.can_resume
        if not answer.can_resume and None in answer.version:
            answer = answer._replace(body=buffered(ComparedBlocks(answer.body, self._witness)))
        self._answer, self._reached = answer, answer.start
        self._witness.confirm(answer.version)
        return answer

    def _check_end(self, answer: Answer) -> None:
        """An answer has ended. Raise if that is too early, and else note the file's size."""
        self._close_answer()
        end, size = self._reached, self._witness.version.size
        if end < (size or answer.stop or self._witness.furthest):
            raise ConnectionError(f"it ended early, at byte {end}")
        # Without a length or chunks a drop looks like the end, so a second answer must agree.
        if size is None and (answer.shows_cuts or self._seemed_to_end_at == end):
            self._witness.confirm(Version(end))
        self._seemed_to_end_at = end

    def _close_answer(self) -> None:
        answer, self._answer = self._answer, None
        if answer is not None:
            answer.body.close()

    def _disconnect(self) -> None:
        self._close_answer()
        location, self._location = self._location, None
        if location is not None:
            with suppress(OSError):  # Its connection may be what has failed.
                location.close()

    def close(self) -> None:
        super().close()
        self._disconnect()
