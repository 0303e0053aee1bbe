"""Whole messages between the training process and one worker. Only the worker's end blocks."""

import contextlib
import errno
import socket
import struct
from collections import deque
from collections.abc import Callable
from typing import TypeAlias

from typedmp._ipc.memory.segment import Segment
from typedmp._ipc.sockets.descriptors import (
    NO_SIGPIPE,
    Descriptor,
    is_readable,
    receive_descriptors,
    send_descriptors,
)

Message: TypeAlias = bytes | bytearray

# Each message follows its length. With the top bit of the length set, it describes a segment:
# its number, its size and, on Windows, its name.
_LENGTH = struct.Struct("<Q")
_IS_SEGMENT = 1 << 63
_SEGMENT = struct.Struct("<QQ")

_READ_BYTES = 96 << 10
_WRITE_BYTES = 16 << 20  # macOS refuses a send of more than 2 GiB

# Besides a ConnectionError: macOS's answers for a dying peer, and a socket that was closed here.
_HUNG_UP = (errno.ENOTCONN, errno.EPROTOTYPE, errno.ENOTSOCK, errno.EBADF)


class Channel:
    """Messages and segments of shared memory over one end of a socket pair.

    The blocking end uses `send` and `receive`. The other uses `post`, `flush` and `read`, which a
    `Poller` calls when the socket is ready.
    """

    def __init__(self, connection: socket.socket, *, blocking: bool) -> None:
        connection.setblocking(blocking)
        self.socket = connection
        self.unsent: deque[memoryview] = deque()
        self.on_segment: Callable[[int, Segment], None] | None = None
        """Is given each segment that the other end sends, with its number, once it is read."""
        self._descriptors: deque[Descriptor] = deque()
        self._partial = bytearray()
        self._messages: deque[Message] = deque()

    def send(self, message: bytes) -> None:
        """Write a message. Raises ConnectionError if the other end has gone."""
        self._send(_LENGTH.pack(len(message)) + message, None)

    def send_segment(self, number: int, segment: Segment) -> None:
        """Have the other end map `segment` before it sees any later message."""
        source = segment.source
        name = source.encode() if isinstance(source, str) else b""
        message = _SEGMENT.pack(number, segment.size) + name
        frame = _LENGTH.pack(len(message) | _IS_SEGMENT) + message
        self._send(frame, source if isinstance(source, Descriptor) else None)

    def receive(self) -> Message:
        """Wait for a message. Raises EOFError once the other end has gone."""
        while not self._messages:
            self._messages += self.read()
        return self._messages.popleft()

    def arrived(self, seconds: float) -> list[Message]:
        """The messages that are here, or else the first to come in that time."""
        with contextlib.suppress(EOFError):  # the next `receive` raises it
            while is_readable(self.socket, 0 if self._messages else seconds):
                self._messages += self.read()
        messages, self._messages = list(self._messages), deque()
        return messages

    def post(self, message: bytes) -> None:
        """Write as much of a message as fits now. `flush` writes the rest."""
        self.unsent.append(memoryview(_LENGTH.pack(len(message)) + message))
        self.flush()

    def flush(self) -> None:
        """Write as much of what was posted as fits now."""
        try:
            while self.unsent:
                sent = self.socket.send(self.unsent[0][:_WRITE_BYTES], NO_SIGPIPE)
                if sent == len(self.unsent[0]):
                    self.unsent.popleft()
                else:
                    self.unsent[0] = self.unsent[0][sent:]
        except BlockingIOError:
            pass
        except OSError as error:
            if not _is_hang_up(error):
                raise
            self.unsent.clear()  # reading is what reports that the other end has gone

    def read(self) -> list[Message]:
        """Read once, and return the messages that this completes. Raises EOFError at the end."""
        data = self._read_some()
        partial = self._partial
        if not partial and data.startswith(_LENGTH.pack(max(len(data) - _LENGTH.size, 0))):
            return [data[_LENGTH.size :]]  # exactly one message, as is usual
        partial += data
        messages: list[Message] = []
        while len(partial) >= _LENGTH.size:
            (length,) = _LENGTH.unpack_from(partial)
            end = _LENGTH.size + (length & ~_IS_SEGMENT)
            if len(partial) < end:
                break
            message = partial[_LENGTH.size : end]
            del partial[:end]
            if length & _IS_SEGMENT:
                self._map_segment(message)
            else:
                messages.append(message)
        return messages

    def hang_up(self) -> None:
        """End the connection, also for threads that wait on it and for copies made by a fork."""
        with contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        """Hang up, and free all that the channel holds."""
        self.hang_up()
        self.socket.close()
        self.unsent.clear()
        self._descriptors.clear()

    def _send(self, frame: bytes, descriptor: Descriptor | None) -> None:
        try:
            if descriptor is not None:
                return send_descriptors(self.socket, frame, [descriptor])
            for start in range(0, len(frame), _WRITE_BYTES):
                self.socket.sendall(frame[start : start + _WRITE_BYTES], NO_SIGPIPE)
        except OSError as error:
            if _is_hang_up(error):
                raise BrokenPipeError(errno.EPIPE, "the other process has gone") from None
            raise
        return None

    def _read_some(self) -> bytes:
        try:
            data, descriptors = receive_descriptors(self.socket, _READ_BYTES)
        except OSError as error:
            if _is_hang_up(error):
                raise EOFError from None
            raise
        if not data:
            raise EOFError
        self._descriptors += descriptors
        return data

    def _map_segment(self, message: bytearray) -> None:
        number, size = _SEGMENT.unpack_from(message)
        name = message[_SEGMENT.size :].decode()
        if not name and not self._descriptors:
            raise OSError(errno.EMFILE, "cannot take a worker's shared memory: too many open files")
        segment = Segment(name or self._descriptors.popleft(), size)
        if self.on_segment is not None:
            self.on_segment(number, segment)


def _is_hang_up(error: OSError) -> bool:
    return isinstance(error, ConnectionError) or error.errno in _HUNG_UP
