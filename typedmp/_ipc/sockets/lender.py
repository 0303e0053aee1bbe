"""Keeps what a pickled handle refers to, until some process claims it and has done with it.

A pickle cannot hold a descriptor, and a killed process releases nothing. So the process that
pickles a handle records a loan and answers claims on a Unix socket, from threads that start with
its first loan. Every loan ends exactly once, because ending it takes it out of one dictionary.
"""

import contextlib
import multiprocessing.util
import os
import shutil
import socket
import sys
import tempfile
import threading
import time
import uuid
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from typedmp._ipc.forks import after_fork_in_child
from typedmp._ipc.memory.regions import KEY_SIZE, RegionSource, source_of_region
from typedmp._ipc.sockets.descriptors import (
    Descriptor,
    PickledForEachProcess,
    receive_descriptors,
    send_descriptors,
    unix_socket,
)

_FETCH, _CLAIM, _USED, _UNUSED = b"f", b"c", b"u", b"n"
_YES, _NO = b"+", b"-"
_REQUEST_SIZE = 1 + 2 * KEY_SIZE


class LoanKey(NamedTuple):
    """Where a loan is, and the secret that claims it."""

    address: str
    token: bytes


@dataclass
class _Loan:
    """A value that is kept for another process."""

    value: object
    if_unused: Callable[[], None] | None
    loan_scope: object
    holder: object = None


class _Ledger:
    """The loans that this process has made, and its connections to other lenders."""

    def __init__(self) -> None:
        self.sockets: weakref.WeakSet[socket.socket] = weakref.WeakSet()
        self.loans: dict[bytes, _Loan] = {}
        self._inherited: list[_Loan] = []
        self.reset()

    def reset(self) -> None:
        # A forked copy of a socket would hide from the other side that its peer has died.
        for inherited in list(self.sockets):
            inherited.close()
        self.lock = threading.RLock()
        self.address: str | None = None
        # Loans with something to release hold device memory and events. Freeing those would call
        # CUDA, which a forked child may not do.
        self._inherited += [loan for loan in self.loans.values() if loan.if_unused is not None]
        self.loans = {}
        self.connections: weakref.WeakValueDictionary[str, _LenderConnection] = (
            weakref.WeakValueDictionary()
        )


_ledger = _Ledger()
after_fork_in_child(_ledger.reset)


class LoanScope:
    """Ends the unclaimed loans of one channel, once no message from it can be loaded any more.

    Each such message carries `descriptor`, so the kernel knows when the last one has gone.
    """

    def __init__(self) -> None:
        watched, carried = os.pipe()
        self.descriptor = Descriptor(carried)
        self.mark = object()
        _start(_await_end_of_scope, Descriptor(watched), self.mark)


class DescriptorSink(Protocol):
    """A message that can take descriptors along with its bytes."""

    def attach(self, source: RegionSource, /) -> object:
        """Take a region along. The result loads as that region, or as its key."""
        ...

    def loan_scope(self) -> LoanScope | None:
        """What ends this message's loans if it is never loaded."""


class Lendable(PickledForEachProcess):
    """An object that makes a loan each time it is pickled, unless a sink makes that needless."""

    def __init__(self) -> None:
        self._loan_keys: list[LoanKey] = []

    def reduce(
        self, sink: DescriptorSink | None
    ) -> tuple[Callable[..., object], tuple[object, ...]]:
        raise NotImplementedError  # not an ABC, whose isinstance is too slow for a pickler

    def __reduce__(self) -> tuple[Callable[..., object], tuple[object, ...]]:
        return self.reduce(None)

    def release(self) -> None:
        while self._loan_keys:
            revoke(self._loan_keys.pop())

    def remember(self, loan_key: LoanKey) -> LoanKey:
        self._loan_keys = [*filter(is_outstanding, self._loan_keys), loan_key]
        return loan_key


def lend(
    value: object, if_unused: Callable[[], None] | None = None, loan_scope: LoanScope | None = None
) -> LoanKey:
    """Keep `value` until the loan ends, and call `if_unused` unless its claimant has used it."""
    token = os.urandom(KEY_SIZE)
    with _ledger.lock:
        _ledger.address = _ledger.address or _listen()
        _ledger.loans[token] = _Loan(value, if_unused, loan_scope and loan_scope.mark)
    return LoanKey(_ledger.address, token)


def is_outstanding(loan_key: LoanKey) -> bool:
    return loan_key.token in _ledger.loans


def is_own(loan_key: LoanKey) -> bool:
    return loan_key.address == _ledger.address


def revoke(loan_key: LoanKey) -> object:
    """End a loan that nobody has claimed, and return its value. None if it is too late."""
    return _end(loan_key.token, holder=None)


def fetch(loan_key: LoanKey, key: bytes, size: int) -> RegionSource:
    """Get a region's descriptor from the process that lent it, which ends the loan."""
    _, descriptors = _connection(loan_key.address).ask(_FETCH, loan_key.token, key)
    if not descriptors:
        raise RuntimeError(
            "cannot load this handle: the process that shared the tensor no longer has it, "
            "or this process has no file descriptor free"
        )
    return RegionSource(key, size, descriptors[0])


class Claim:
    """A hold on another process's loan, which ends when this object or this process dies."""

    def __init__(self, loan_key: LoanKey) -> None:
        self._connection: _LenderConnection | None = None
        self._token = loan_key.token
        self.used = False
        connection = _connection(loan_key.address)
        if connection.ask(_CLAIM, loan_key.token)[0] != _YES:
            raise already_taken()
        self._connection = connection

    def __del__(self) -> None:
        if self._connection is not None:
            self._connection.tell(_USED if self.used else _UNUSED, self._token)


def already_taken() -> RuntimeError:
    return RuntimeError(
        "this handle was released, or this pickle of it has been loaded before: "
        "pickle the handle once for each receiver"
    )


class _LenderConnection:
    """This process's connection to one lender."""

    def __init__(self, address: str) -> None:
        self._socket = unix_socket()
        self._asking = threading.Lock()
        _ledger.sockets.add(self._socket)
        weakref.finalize(self, self._socket.close).atexit = False
        try:
            self._socket.connect(address)
        except (ConnectionError, FileNotFoundError) as error:
            raise _lender_gone() from error

    def ask(self, verb: bytes, token: bytes, key: bytes = b"") -> tuple[bytes, list[Descriptor]]:
        with self._asking:
            try:
                self._socket.sendall((verb + token + key).ljust(_REQUEST_SIZE))
                answer, descriptors = receive_descriptors(self._socket, 1)
            except ConnectionError as error:
                raise _lender_gone() from error
        if not answer:
            raise _lender_gone()
        return answer, descriptors

    def tell(self, verb: bytes, token: bytes) -> None:
        # No lock, because this runs in finalizers. So short a write is never interleaved.
        with contextlib.suppress(OSError):  # the lender has gone, and its loans with it
            self._socket.sendall((verb + token).ljust(_REQUEST_SIZE))


def _lender_gone() -> RuntimeError:
    return RuntimeError(
        "cannot load this handle: the process that shared the tensor has exited. Keep it alive, "
        "or send CPU tensors through a typedmp.multiprocessing queue, which outlasts its senders"
    )


def _connection(address: str) -> _LenderConnection:
    with _ledger.lock:
        connection = _ledger.connections.get(address)
        if connection is None:
            connection = _ledger.connections[address] = _LenderConnection(address)
    return connection


def _start(target: Callable[..., None], *args: object) -> None:
    threading.Thread(target=target, args=args, name="typedmp-lender", daemon=True).start()


def _listen() -> str:
    if sys.platform == "linux":
        address = f"\0typedmp-{uuid.uuid4().hex}"  # abstract: it leaves no file behind
    else:
        folder = tempfile.mkdtemp(prefix="typedmp-")
        multiprocessing.util.Finalize(None, shutil.rmtree, (folder, True), exitpriority=-100)
        address = os.path.join(folder, "lender")
    listener = unix_socket()
    _ledger.sockets.add(listener)
    listener.bind(address)
    listener.listen()
    _start(_accept, listener)
    return address


def _accept(listener: socket.socket) -> None:
    while True:
        try:
            client, _ = listener.accept()
        except OSError:  # out of descriptors for now; the claimant waits in the backlog
            time.sleep(0.05)
            continue
        client.setblocking(True)
        _ledger.sockets.add(client)
        _start(_serve, client)


def _serve(client: socket.socket) -> None:
    try:
        with contextlib.suppress(ConnectionError):
            while len(request := client.recv(_REQUEST_SIZE, socket.MSG_WAITALL)) == _REQUEST_SIZE:
                _answer(client, request[:1], request[1 : 1 + KEY_SIZE], request[1 + KEY_SIZE :])
    finally:
        client.close()
        # It has exited or been killed, so none of its storages will release anything.
        for token in list(_ledger.loans):
            _end(token, holder=client)


def _answer(client: socket.socket, verb: bytes, token: bytes, key: bytes) -> None:
    if verb == _FETCH:
        lent = _end(token, holder=None)
        source = lent if isinstance(lent, RegionSource) else source_of_region(key)
        if source is None:
            client.sendall(_NO)
        else:
            send_descriptors(client, _YES, [source.descriptor])
    elif verb == _CLAIM:
        with _ledger.lock:
            loan = _ledger.loans.get(token)
            if loan is not None and loan.holder is None:
                loan.holder, reply = client, _YES
            else:
                reply = _NO
        client.sendall(reply)
    else:
        _end(token, holder=client, used=verb == _USED)


def _await_end_of_scope(watched: Descriptor, mark: object) -> None:
    os.read(watched.number, 1)
    for token, loan in list(_ledger.loans.items()):
        if loan.loan_scope is mark:
            _end(token, holder=None)


def _end(token: bytes, *, holder: object, used: bool = False) -> object:
    with _ledger.lock:
        loan = _ledger.loans.get(token)
        if loan is None or loan.holder is not holder:
            return None
        del _ledger.loans[token]
    if not used and loan.if_unused is not None:
        loan.if_unused()
    return loan.value
