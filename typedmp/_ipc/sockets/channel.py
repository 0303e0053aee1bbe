"""A private line between the consumer and one worker. Only the worker's end ever blocks."""

import array
import contextlib
import functools
import os
import socket
import struct
import sys
import threading
import weakref
from collections import deque
from collections.abc import Generator, Sequence
from multiprocessing.connection import wait

_LENGTH = struct.Struct("<Q")
_READ_BYTES = 96 << 10
_TRUNCATED = int(getattr(socket, "MSG_CTRUNC", 0))
# Programs that restore SIGPIPE's default would die of writing to a dead worker.
_NO_SIGPIPE = int(getattr(socket, "MSG_NOSIGNAL", 0))


class Channel:
    """Whole messages, and on POSIX descriptors, over one end of a socket pair."""

    def __init__(self, connection: socket.socket, *, blocking: bool) -> None:
        connection.setblocking(blocking)
        self.socket = connection
        self.descriptors: deque[int] = deque()
        self.unsent: deque[memoryview] = deque()
        self._partial = bytearray()
        self._messages: deque[bytes | bytearray] = deque()

    def send(self, message: bytes, descriptor: int | None = None) -> None:
        """Write a message at the blocking end."""
        frame = _LENGTH.pack(len(message)) + message
        sent = 0
        if sys.platform != "win32" and descriptor is not None:
            rights = socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", [descriptor])
            sent = self.socket.sendmsg([frame], [rights], _NO_SIGPIPE)
        if sent < len(frame):
            self.socket.sendall(frame[sent:], _NO_SIGPIPE)

    def receive(self) -> bytes | bytearray:
        """Wait for a message at the blocking end. Raises EOFError once the other end has gone."""
        while not self._messages:
            self._messages += self.read()
        return self._messages.popleft()

    def arrived(self, seconds: float) -> list[bytes | bytearray]:
        """At the blocking end, the messages that are here, or the first to come in that time."""
        with contextlib.suppress(EOFError):  # the next `receive` raises it
            while wait([self.socket], 0 if self._messages else seconds):
                self._messages += self.read()
        messages, self._messages = list(self._messages), deque()
        return messages

    def post(self, message: bytes) -> None:
        """Write as much as fits now. `flush` writes the rest when the socket has room."""
        self.unsent.append(memoryview(_LENGTH.pack(len(message)) + message))
        self.flush()

    def flush(self) -> None:
        try:
            while self.unsent:
                sent = self.socket.send(self.unsent[0], _NO_SIGPIPE)
                if sent == len(self.unsent[0]):
                    self.unsent.popleft()
                else:
                    self.unsent[0] = self.unsent[0][sent:]
        except BlockingIOError:
            pass
        except ConnectionError:
            self.unsent.clear()  # reading is what reports that the other end has gone

    def read(self) -> list[bytes | bytearray]:
        """Read once, and return the messages that this completes."""
        try:
            data = self._read_some()
        except ConnectionError:
            raise EOFError from None
        if not data:
            raise EOFError
        partial = self._partial
        if not partial and data.startswith(_LENGTH.pack(max(len(data) - _LENGTH.size, 0))):
            return [data[_LENGTH.size :]]  # exactly one message, as is usual
        partial += data
        messages: list[bytes | bytearray] = []
        while len(partial) >= _LENGTH.size:
            end = _LENGTH.size + _LENGTH.unpack_from(partial)[0]
            if len(partial) < end:
                break
            messages.append(partial[_LENGTH.size : end])
            del partial[:end]
        return messages

    def close(self) -> None:
        """Hang up, also for any copy of this end that a fork has made."""
        with contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)
        self.socket.close()
        self.unsent.clear()
        while self.descriptors:
            os.close(self.descriptors.pop())

    def _read_some(self) -> bytes:
        if sys.platform == "win32":
            return self.socket.recv(_READ_BYTES)
        else:  # noqa: RET505  # the checkers skip another platform's code only in a branch
            data, rights, flags, _ = self.socket.recvmsg(_READ_BYTES, 256)
            for _, _, descriptors in rights:
                self.descriptors += array.array("i", descriptors)
            if flags & _TRUNCATED:
                raise OSError("cannot take a worker's shared memory: too many open files")
            return data


def socket_pair() -> tuple[socket.socket, socket.socket]:
    """Two connected sockets that no forked child keeps, unless it is `handed` one."""
    pair = socket.socketpair()
    keep_private(pair)
    return pair


def keep_private(sockets: Sequence[socket.socket]) -> None:
    """Keep these from this process's children: a stray copy would hide its end from the peer."""
    _close_after_forks()
    for each in sockets:
        each.set_inheritable(False)
        _private.add(each)


@contextlib.contextmanager
def handed(sockets: Sequence[socket.socket]) -> Generator[None]:
    """Let the child that this thread starts meanwhile have these sockets, then close them here."""
    _handing.sockets = sockets
    try:
        yield
    finally:
        _handing.sockets = ()
        for each in sockets:
            each.close()


class _Handing(threading.local):
    sockets: Sequence[socket.socket] = ()


_handing = _Handing()
_private: weakref.WeakSet[socket.socket] = weakref.WeakSet()


def _close_private() -> None:
    kept, _handing.sockets = _handing.sockets, ()
    for each in list(_private):
        if each not in kept:
            each.close()


@functools.cache
def _close_after_forks() -> None:
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=_close_private)
