"""Owning file descriptors, and passing them to other processes."""

import array
import contextlib
import errno
import multiprocessing.connection
import multiprocessing.context
import multiprocessing.reduction
import os
import select
import socket
import sys
import threading
import time
from collections.abc import Callable, Sequence
from typing import Protocol

MOST_AT_ONCE = 32
"""How many descriptors travel together. The receiver needs this many free."""

NO_SIGPIPE = int(getattr(socket, "MSG_NOSIGNAL", 0))
"""A flag for sends. A program that restores SIGPIPE's default would die of a dead peer."""


class PickledForEachProcess:
    """The base of objects whose pickle only one process can load, as it holds a descriptor."""

    __slots__ = ()


class Descriptor(PickledForEachProcess):
    """Open for as long as this object lives. One with an `owner` is the owner's to close.

    It can be pickled for a process that is being started, and must then live until the start.
    """

    __slots__ = ("_owner", "number")

    def __init__(self, number: int, owner: object = None) -> None:
        self.number = number
        self._owner = owner

    def __del__(self, close: Callable[[int], None] = os.close) -> None:
        if self._owner is None:
            close(self.number)

    def __reduce__(self) -> tuple[Callable[..., "Descriptor"], tuple[object]]:
        assert_starting_process(self)
        return adopt_inherited, (duplicate_for_child(self.number),)


class Inherited(Protocol):
    """In a new process, a descriptor from its parent. Each start method has its own class."""

    def detach(self) -> int: ...


def adopt_inherited(inherited: Inherited) -> Descriptor:
    descriptor = Descriptor(inherited.detach())
    os.set_inheritable(descriptor.number, False)
    return descriptor


assert_starting_process: Callable[[object], None] = multiprocessing.context.assert_spawning


def is_readable(connection: socket.socket | int, timeout: float | None) -> bool:
    """Whether a socket, or a POSIX descriptor, can be read after at most `timeout` seconds."""
    if sys.platform == "linux":
        # The standard wait builds a selector each time, which costs more than a small message.
        poller = select.poll()
        poller.register(connection, select.POLLIN)
        return bool(poller.poll(None if timeout is None else max(timeout, 0) * 1000))
    elif sys.platform == "win32":  # noqa: RET505  # checkers skip platforms only in branches
        return bool(select.select([connection], [], [], timeout)[0])
    else:
        return bool(multiprocessing.connection.wait([connection], timeout))


def can_write_at_once(pipe: int, nbytes: int) -> bool:
    """Whether a write to a pipe is certain not to block. Only Linux can tell."""
    if sys.platform == "linux" and nbytes <= select.PIPE_BUF:
        poller = select.poll()
        poller.register(pipe, select.POLLOUT)
        return bool(poller.poll(0))
    return False


if sys.platform == "win32":
    CAN_PASS_DESCRIPTORS = False

    def descriptor_limit() -> int:
        return sys.maxsize

    def unix_socket() -> socket.socket:
        raise NotImplementedError("Windows cannot share device memory or pass descriptors")

    def send_descriptors(
        connection: socket.socket,
        label: bytes,
        descriptors: Sequence[Descriptor],
        *,
        wait: bool = True,
    ) -> None:
        raise NotImplementedError("Windows cannot pass descriptors")

    def receive_descriptors(connection: socket.socket, size: int) -> tuple[bytes, list[Descriptor]]:
        return connection.recv(size), []

    def duplicate_for_child(number: int) -> object:
        raise NotImplementedError("Windows cannot pass descriptors")

    def above_the_limit(descriptor: Descriptor) -> Descriptor | None:
        return None

else:
    import fcntl
    import resource

    CAN_PASS_DESCRIPTORS = True

    _ROOM = socket.CMSG_SPACE(MOST_AT_ONCE * array.array("i").itemsize)
    _RECEIVE_FLAGS = int(getattr(socket, "MSG_CMSG_CLOEXEC", 0))
    # Linux has too many descriptors in flight, or macOS has no room for them in the socket.
    _TRY_LATER = (errno.ETOOMANYREFS, errno.EMSGSIZE, errno.ENOBUFS)
    _limit_lock = threading.Lock()
    duplicate_for_child: Callable[[int], object] = multiprocessing.reduction.DupFd

    def descriptor_limit() -> int:
        """How many descriptors this process may have open."""
        limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        return sys.maxsize if limit == resource.RLIM_INFINITY else limit

    def unix_socket() -> socket.socket:
        created = socket.socket(socket.AF_UNIX)
        created.setblocking(True)
        return created

    def send_descriptors(
        connection: socket.socket,
        label: bytes,
        descriptors: Sequence[Descriptor],
        *,
        wait: bool = True,
    ) -> None:
        """Send a short label with descriptors, which stay valid if this process then exits."""
        numbers = array.array("i", [descriptor.number for descriptor in descriptors])
        rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, numbers)]
        flags = NO_SIGPIPE if wait else NO_SIGPIPE | socket.MSG_DONTWAIT

        def attempt() -> bool:
            try:
                sent = connection.sendmsg([label], rights, flags)
            except OSError as error:
                if error.errno not in _TRY_LATER:
                    raise
                return False
            if sent < len(label):
                connection.sendall(label[sent:], NO_SIGPIPE)
            return True

        while not (attempt() or _at_hard_limit(attempt)):
            if not wait:
                raise BlockingIOError(errno.EAGAIN, "too many descriptors are in flight")
            time.sleep(0.01)  # nothing signals that some receiver has caught up

    def _at_hard_limit(attempt: Callable[[], bool]) -> bool:
        """Retry with the soft limit lifted: on Linux it also bounds the descriptors in flight."""
        if sys.platform == "linux" and _limit_lock.acquire(blocking=False):
            soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
            try:
                resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
                return attempt()
            finally:
                resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
                _limit_lock.release()
        return False

    def above_the_limit(descriptor: Descriptor) -> Descriptor | None:
        """A duplicate between the soft and the hard limit, where the program has no use for it."""
        limit, duplicates = descriptor_limit(), list[Descriptor]()

        def attempt() -> bool:
            number = fcntl.fcntl(descriptor.number, fcntl.F_DUPFD_CLOEXEC, limit)
            duplicates.append(Descriptor(number))
            return True

        with contextlib.suppress(OSError):  # there is no room there either
            _at_hard_limit(attempt)
        return duplicates.pop() if duplicates else None

    def receive_descriptors(connection: socket.socket, size: int) -> tuple[bytes, list[Descriptor]]:
        """At most `size` bytes, or none at the end, and the descriptors that came with them.

        Descriptors for which this process has no room are lost.
        """
        data, rights, _, _ = connection.recvmsg(size, _ROOM, _RECEIVE_FLAGS)
        if not rights:
            return data, []
        numbers = array.array("i", b"".join(packed for _, _, packed in rights))
        return data, [Descriptor(number) for number in numbers]


def is_affordable(descriptor: Descriptor) -> bool:
    """Whether keeping a new descriptor leaves the program at least half of its limit."""
    # The lowest free number is always handed out, so a number is also a count.
    return descriptor.number < descriptor_limit() // 2
