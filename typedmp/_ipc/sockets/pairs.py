"""Connected sockets, and keeping each end in the one process that it is meant for."""

import contextlib
import socket
import threading
import weakref
from collections.abc import Generator, Sequence

from typedmp._ipc.forks import after_fork_in_child


def socket_pair(buffer_bytes: int) -> tuple[socket.socket, socket.socket]:
    """Two connected, blocking sockets, each of which holds about that many unread bytes."""
    pair = socket.socketpair()
    for end in pair:
        end.setblocking(True)
        # macOS would hold only 8 KiB.
        end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, buffer_bytes)
        end.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, buffer_bytes)
        if end.family in (socket.AF_INET, socket.AF_INET6):
            # On Windows the pair is TCP, which would hold a short message back for more.
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return pair


def keep_private(sockets: Sequence[socket.socket]) -> None:
    """Keep these from this process's children: a stray copy would hide its death from the peer."""
    after_fork_in_child(_close_private)
    for each in sockets:
        each.set_inheritable(False)
        _private.add(each)


@contextlib.contextmanager
def given_to_child(sockets: Sequence[socket.socket]) -> Generator[None]:
    """Let the child that this thread starts meanwhile have these sockets, then close them here."""
    _giving.sockets = sockets
    try:
        yield
    finally:
        _giving.sockets = ()
        for each in sockets:
            each.close()


class _Giving(threading.local):
    sockets: Sequence[socket.socket] = ()


_giving = _Giving()
_private: weakref.WeakSet[socket.socket] = weakref.WeakSet()


def _close_private() -> None:
    kept, _giving.sockets = _giving.sockets, ()
    for each in list(_private):
        if each not in kept:
            each.close()
