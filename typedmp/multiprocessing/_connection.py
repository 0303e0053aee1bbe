"""Pipes that share the tensors sent through them."""

import multiprocessing
import os
import socket
import sys
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Generic, Self

from typing_extensions import TypeVar

from typedmp._ipc import (
    CAN_PASS_DESCRIPTORS,
    MOST_AT_ONCE,
    LoanScope,
    can_write_at_once,
    cpython,
    is_readable,
    send_descriptors,
    socket_pair,
)
from typedmp.multiprocessing._wire import Incoming, Outgoing

# Any: without a type argument, a channel is as unchecked as the standard library's.
S_contra = TypeVar("S_contra", contravariant=True, default=Any)
R_co = TypeVar("R_co", covariant=True, default=Any)
A = TypeVar("A", default=Any)
B = TypeVar("B", default=A)

# Linux limits the descriptors in flight for each user, so one pipe must not hold too many.
_SIDE_BYTES = 64 << 10

if sys.platform == "win32":
    from multiprocessing.connection import PipeConnection as _Standard
else:
    from multiprocessing.connection import Connection as _Standard

if TYPE_CHECKING:

    class _Base(_Standard[S_contra, R_co]): ...

else:

    class _Base(_Standard, Generic[S_contra, R_co]):
        """The standard class is generic only in its stubs."""


class Connection(_Base[S_contra, R_co]):
    """One end of a `Pipe`, which sends `S_contra` and receives `R_co`.

    Bytes go through a standard connection. The descriptors of shared memory go through a socket
    beside it, where they stay valid after their sender has exited.

    Args:
        standard: Internal. Get connections from `Pipe`.
        side: Internal.

    Example:
        >>> import typedmp.multiprocessing as mp
        >>> first, second = mp.Pipe[str]()
        >>> first.send("hello")
        >>> second.poll(), second.recv()
        (True, 'hello')
    """

    def __init__(self, standard: object, side: socket.socket | None) -> None:
        """Use `Pipe` to make connections."""
        cpython.take_over_connection(self, standard)
        self._side = side
        self._loan_scope: tuple[int, LoanScope] | None = None
        if side is not None:
            side.setblocking(True)
            weakref.finalize(self, side.close).atexit = False

    def send(self, obj: S_contra) -> None:
        """Send `obj`, sharing its tensors. If it cannot be pickled, nothing is sent."""
        write(self, pack(self, obj))

    def recv(self) -> R_co:
        """The next object. Raises EOFError once it is clear that none will come."""
        received: R_co = read(self).load()
        return received

    def poll(self, timeout: float | None = 0.0) -> bool:
        """Whether there is something to read, after waiting at most `timeout` seconds."""
        if CAN_PASS_DESCRIPTORS and self.readable:
            return is_readable(self.fileno(), timeout)
        return super().poll(timeout)

    def close(self) -> None:
        """Close this end, in this process."""
        super().close()
        self._loan_scope = None
        if self._side is not None:
            self._side.close()

    def __reduce__(self) -> tuple[Callable[..., object], tuple[object, ...]]:
        return _rebuild, (*cpython.reduce_connection(self), self._side)

    def _channel_loan_scope(self) -> LoanScope:
        if self._loan_scope is None or self._loan_scope[0] != os.getpid():
            self._loan_scope = (os.getpid(), LoanScope())
        return self._loan_scope[1]


def _rebuild(
    rebuild: Callable[..., object], args: tuple[object, ...], side: socket.socket | None
) -> Connection:
    return Connection(rebuild(*args), side)


class Pipe(tuple[Connection[A, B], Connection[B, A]]):
    """Two connected ends. `Pipe[T]` carries `T` both ways.

    In a `Pipe[A, B]` the first end sends `A` and the second sends `B`. With `duplex=False` the
    first end can only receive and the second can only send.

    Args:
        duplex: Whether both ends can send.

    Example:
        >>> import typedmp.multiprocessing as mp
        >>> asking, answering = mp.Pipe[str, int]()
        >>> asking.send("length")
        >>> answering.send(len(answering.recv()))
        >>> asking.recv()
        6
    """

    __slots__ = ()

    def __new__(cls, duplex: bool = True) -> Self:
        first, second = multiprocessing.Pipe(duplex)
        first_side, second_side = socket_pair(_SIDE_BYTES) if CAN_PASS_DESCRIPTORS else (None, None)
        return super().__new__(
            cls, (Connection(first, first_side), Connection(second, second_side))
        )

    def __reduce__(self) -> tuple[Callable[..., object], tuple[object, ...]]:
        return tuple, (list(self),)


# Queues take sending and receiving in steps, so as to hold their locks only for the transfer.
# pyright: reportPrivateUsage=false


def pack(connection: Connection, value: object, *, outlast_sender: bool = False) -> Outgoing:
    if connection.closed or not connection.writable:
        raise OSError("handle is closed" if connection.closed else "connection is read-only")
    return Outgoing(value, connection._channel_loan_scope, outlast_sender=outlast_sender)


def write(connection: Connection, message: Outgoing) -> None:
    side, descriptors = connection._side, message.descriptors
    if side is None or not descriptors:
        connection.send_bytes(message.data)
        return
    # The first batch goes ahead, so that a reader who sees the bytes has no need to wait. The
    # others follow, because they may not fit in the socket until the reader is at work.
    send_descriptors(side, message.label, descriptors[:MOST_AT_ONCE])
    connection.send_bytes(message.data)
    for start in range(MOST_AT_ONCE, len(descriptors), MOST_AT_ONCE):
        send_descriptors(side, message.label, descriptors[start : start + MOST_AT_ONCE])


def try_write(connection: Connection, message: Outgoing) -> bool:
    """Write to a one-way pipe only if that is certain not to block."""
    if not (
        CAN_PASS_DESCRIPTORS
        and len(message.descriptors) <= MOST_AT_ONCE
        and can_write_at_once(connection.fileno(), len(message.data) + 4)  # with its length
    ):
        return False
    if connection._side is not None and message.descriptors:
        try:
            send_descriptors(connection._side, message.label, message.descriptors, wait=False)
        except BlockingIOError:
            return False
    connection.send_bytes(message.data)
    return True


def read(connection: Connection) -> Incoming:
    return Incoming(connection.recv_bytes(), connection._side)
