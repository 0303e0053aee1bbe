"""Owning file descriptors, and passing them over Unix sockets."""

import array
import errno
import os
import socket
import sys
import threading
import time
from collections.abc import Callable, Sequence

MOST_AT_ONCE = 32
"""How many descriptors travel together. The receiver needs this many free."""


class Descriptor:
    """Open for as long as this object lives. One with an `owner` is the owner's to close."""

    __slots__ = ("_owner", "number")

    def __init__(self, number: int, owner: object = None) -> None:
        self.number = number
        self._owner = owner

    def __del__(self, close: Callable[[int], None] = os.close) -> None:
        if self._owner is None:
            close(self.number)


if sys.platform == "win32":

    def is_affordable(descriptor: Descriptor) -> bool:
        return True

    def socket_pair() -> tuple[socket.socket, socket.socket] | tuple[None, None]:
        return None, None

    def unix_socket() -> socket.socket:
        raise NotImplementedError("Windows cannot share device memory or pass descriptors")

    def send(
        channel: socket.socket,
        label: bytes,
        descriptors: Sequence[Descriptor],
        *,
        wait: bool = True,
    ) -> None:
        raise NotImplementedError("Windows cannot pass descriptors")

    def receive(channel: socket.socket, label_size: int) -> tuple[bytes, list[Descriptor]]:
        raise NotImplementedError("Windows cannot pass descriptors")

else:
    import resource

    _ROOM = socket.CMSG_SPACE(MOST_AT_ONCE * array.array("i").itemsize)
    _RECEIVE_FLAGS: int = getattr(socket, "MSG_CMSG_CLOEXEC", 0)
    _limit_lock = threading.Lock()

    def is_affordable(descriptor: Descriptor) -> bool:
        """Whether keeping a new descriptor leaves the program at least half of its limit."""
        # The lowest free number is always handed out, so a number is also a count.
        limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        return limit == resource.RLIM_INFINITY or descriptor.number < limit // 2

    def socket_pair() -> tuple[socket.socket, socket.socket] | tuple[None, None]:
        """Two sockets that hold about as many messages as a pipe does. None on Windows."""
        pair = socket.socketpair()
        for end in pair:
            end.setblocking(True)
            # Linux limits descriptors in flight for each user, so one channel must not take all.
            end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 16)
        return pair

    def unix_socket() -> socket.socket:
        created = socket.socket(socket.AF_UNIX)
        created.setblocking(True)
        return created

    def send(
        channel: socket.socket,
        label: bytes,
        descriptors: Sequence[Descriptor],
        *,
        wait: bool = True,
    ) -> None:
        """Send a short label with descriptors, which stay valid if this process then exits."""
        numbers = array.array("i", [descriptor.number for descriptor in descriptors])
        rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, numbers)]

        def attempt() -> bool:
            try:
                channel.sendmsg([label], rights, 0 if wait else socket.MSG_DONTWAIT)
            except OSError as error:
                if error.errno != errno.ETOOMANYREFS:
                    raise
                return False
            return True

        while not (attempt() or _at_hard_limit(attempt)):
            if not wait:
                raise BlockingIOError(errno.EAGAIN, "too many descriptors are in flight")
            time.sleep(0.01)  # nothing signals that some receiver has caught up

    def _at_hard_limit(attempt: Callable[[], bool]) -> bool:
        """Retry with the soft limit lifted: it also bounds the descriptors in flight."""
        if not _limit_lock.acquire(blocking=False):
            return False
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        try:
            resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
            return attempt()
        finally:
            resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
            _limit_lock.release()

    def receive(channel: socket.socket, label_size: int) -> tuple[bytes, list[Descriptor]]:
        """The next label and its descriptors, less any that this process had no room for."""
        label, rights, _, _ = channel.recvmsg(label_size, _ROOM, _RECEIVE_FLAGS)
        if not label:
            raise EOFError("the sending process has gone")
        numbers = array.array("i", b"".join(data for _, _, data in rights))
        return label, [Descriptor(number) for number in numbers]
