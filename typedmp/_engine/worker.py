"""A worker process, from its start to its orderly end."""

import contextlib
import faulthandler
import gc
import os
import pickle
import signal
import socket
import sys
import time
import traceback
from collections import deque
from collections.abc import Generator, Sequence
from multiprocessing.connection import wait
from typing import Any, NamedTuple

from typedmp._engine.host import Host
from typedmp._engine.links import LinkChannel, RemoteLink
from typedmp._engine.plan import Body, Reply
from typedmp._errors import add_note
from typedmp._ipc import Channel, Failure, Shipment, Ticket, Tripwire, keep_private, watch_owner
from typedmp._random import own_globals
from typedmp._transport import Packed, Packer, SlotPool, use_arena

if sys.platform != "win32":
    STOP_SIGNAL = signal.SIGUSR2
    STACK_SIGNAL = signal.SIGURG  # harmless to a worker that has no handler yet


class _Stop(BaseException):
    """The consumer has hung up. Not an Exception, so that dataset code lets it through."""


class Sockets(NamedTuple):
    """One end of each line between the consumer and a worker."""

    tasks: socket.socket
    links: socket.socket
    """Requests to a stream's dispatcher, and its answers."""
    stack: socket.socket
    """The worker's stack, on request. The consumer closes this first when it hangs up."""
    tripwire: socket.socket


def main(number: int, owner_pid: int, sockets: Sockets, shipment: Shipment[Body]) -> None:
    # A collection would write to, and so copy, every page of the owner's heap.
    gc.freeze()
    keep_private(sockets)
    worker = _Worker(number, sockets)
    watch_owner(owner_pid)
    _yield_to_the_consumer()
    try:
        with contextlib.suppress(_Stop, EOFError, ConnectionError):
            worker.serve(shipment)
    finally:
        worker.leave()
        gc.collect()
        for each in sockets:
            each.close()


def _yield_to_the_consumer() -> None:
    """Have a new task wake this worker without taking the core from the process that sent it."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            if os.sched_getscheduler(0) == os.SCHED_OTHER:
                os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))


class _Worker:
    def __init__(self, number: int, sockets: Sockets) -> None:
        self._number = number
        self._channel = Channel(sockets.tasks, blocking=True)
        self._links = LinkChannel(Channel(sockets.links, blocking=True))
        self._tripwire = Tripwire(sockets.tripwire.fileno(), os.getpid())
        self._stack = sockets.stack
        self._pool = SlotPool(self._announce, self._catch_up)
        self._inbox: deque[tuple[Any, ...]] = deque()  # Any: each command has its own arguments
        self._packer = Packer(self._pool)
        self._body: Body | None = None
        self._host = Host(None)
        self._broken: Exception | None = None
        self._busy = self._stopping = False
        self._take_signals()

    def serve(self, shipment: Shipment[Body]) -> None:
        if shipment.awaits_payload:
            shipment.payload = bytes(self._channel.receive())
        own_globals()
        use_arena(self._packer.reserve)
        with self._working():
            self._enter(shipment)
        command, *arguments = pickle.loads(self._channel.receive())
        self._obey(command, arguments)
        self._send("ready")  # only now, because opening a stream may replay much of it
        while True:
            if not self._inbox:
                self._inbox.append(pickle.loads(self._channel.receive()))
            command, *arguments = self._inbox.popleft()
            if command == "task":
                self._answer(*arguments)
            elif command == "release":
                self._release(*arguments)
            else:
                self._obey(command, arguments)

    def leave(self) -> None:
        """Drop the dataset, so that its finalizers run: those of globals may not."""
        self._busy = False
        self._tripwire.disarm()
        self._links.close()
        try:
            self._host.end()
        finally:
            if self._body is not None:
                self._body.leave_process()
            self._body, self._broken, self._host = None, None, Host(None)

    def _enter(self, shipment: Shipment[Body]) -> None:
        try:
            self._body = shipment.open()
            self._host = Host(self._body)
            self._body.enter_process(self._number)
        except Exception as error:
            self._broken = error

    # Any: each command has arguments of its own.
    def _obey(self, command: str, arguments: Sequence[Any]) -> None:
        with self._working():
            if command == "end":
                self._busy = False  # closing a source is what a stop is for, so let it finish
            try:
                if command == "begin":
                    self._begin(*arguments)
                else:
                    getattr(self._host, command)()
            except Exception:
                traceback.print_exc()  # a source failed to close or pause, and nobody is asking
        if command == "pause":
            self._send("paused")

    def _begin(self, serial: int, epoch: bytes, states: dict[int, object], resumed: int) -> None:
        try:
            if self._broken is not None:
                raise self._broken
            links = self._links
            self._host.begin(
                pickle.loads(epoch), states, resumed, lambda n: RemoteLink(links, serial, n)
            )
        except Exception as error:
            self._host.fail(states, error)

    def _answer(
        self, lane: int, work: object, returned: list[tuple[int, bool]], traced: bool
    ) -> None:
        self._release(returned)
        # The same as `_working`, without a generator's cost on every batch.
        self._set_busy(True)
        reply = self._host.run(lane, work, self._trace if traced else None)
        start = time.perf_counter()
        packed = self._pack(reply) if reply.outcome == "batch" else None
        reply.batch = None
        self._set_busy(False)
        seconds = reply.fetch_seconds, reply.collate_seconds, time.perf_counter() - start
        message = "reply", reply.outcome, packed, reply.samples, seconds, reply.state
        if reply.error is None and not reply.skipped and not reply.notices:
            return self._send(*message)
        failure = None if reply.error is None else self._capture(reply.error)
        skipped = [(sample, self._capture(error)) for sample, error in reply.skipped]
        return self._send(*message, failure, skipped, reply.notices)

    def _catch_up(self, seconds: float) -> None:
        """Take the slots that have come back in messages whose turn has not come yet."""
        for message in map(pickle.loads, self._channel.arrived(seconds)):
            if message[0] == "release":
                self._release(message[1])
                continue
            if message[0] == "task":
                self._release(message[3])
                message[3].clear()
            self._inbox.append(message)

    def _release(self, returned: list[tuple[int, bool]]) -> None:
        for slot, reusable in returned:
            self._pool.release(slot, reusable=reusable)

    def _pack(self, reply: Reply) -> Packed | None:
        try:
            return self._packer.pack(reply.batch)
        except Exception as error:
            add_note(error, "The batch could not be pickled, to be sent from its worker.")
            reply.outcome, reply.error = "failed", error
            return None

    def _capture(self, error: BaseException) -> Failure:
        return Failure.capture(error, f"DataLoader worker {self._number}")

    def _trace(self, index: object) -> None:
        self._send("sample", None if index is None else str(index))

    def _announce(self, slot: int, size: int, ticket: Ticket) -> None:
        name, descriptor = (ticket, None) if isinstance(ticket, str) else (None, ticket)
        self._channel.send(pickle.dumps(("slot", slot, size, name)), descriptor)

    def _send(self, *message: object) -> None:
        self._channel.send(pickle.dumps(message, 5))

    @contextlib.contextmanager
    def _working(self) -> Generator[None]:
        self._set_busy(True)
        yield
        self._set_busy(False)

    def _set_busy(self, busy: bool) -> None:
        """Only the user's code, which may take any time, is interrupted from outside."""
        self._busy = busy
        if not busy:
            self._tripwire.disarm()
        elif not self._tripwire.arm():
            raise _Stop
        if self._stopping:
            raise _Stop

    def _on_stop(self, *_: object) -> None:
        # Job schedulers send this signal too, to every process of a job that is to go on.
        if self._stack.fileno() < 0 or not wait([self._stack], 0):
            return
        self._stopping = True
        if self._busy:
            self._busy = False
            raise _Stop

    def _take_signals(self) -> None:
        # A stop that lands in a finalizer cannot leave it, and takes effect after the task.
        report = sys.unraisablehook
        sys.unraisablehook = lambda lost: None if lost.exc_type is _Stop else report(lost)
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if sys.platform != "win32":
            signal.set_wakeup_fd(-1)  # a forked child would wake its owner's event loop
            signal.signal(STOP_SIGNAL, self._on_stop)
            faulthandler.unregister(STACK_SIGNAL)
            self._stack.setblocking(True)
            faulthandler.register(STACK_SIGNAL, self._stack.fileno())
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT, STOP_SIGNAL])
