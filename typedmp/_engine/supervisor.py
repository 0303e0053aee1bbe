"""Starts worker processes, and sees to it that each one ends."""

import contextlib
import functools
import multiprocessing
import multiprocessing.process
import os
import re
import signal
import socket
import sys
import time
import weakref
from collections.abc import Generator, Sequence
from multiprocessing import forkserver, resource_tracker
from multiprocessing.connection import wait
from multiprocessing.context import BaseContext
from multiprocessing.process import BaseProcess
from typing import Any

from typedmp._engine import worker
from typedmp._engine.plan import Body
from typedmp._ipc import GRACE_SECONDS, Channel, Shipment, Tripwire, handed, socket_pair

_REAP_SECONDS = 5.0
"""A killed process goes at once, unless it hangs in the kernel, as on a dead network mount."""

_INHERITED_FRAMES = re.compile(r'\n  File "[^\n]*_engine/worker\.py", line \d+ in main\b.*', re.S)


class Child:
    """A worker process and the consumer's ends of its sockets. It does not refer to the body."""

    def __init__(self, context: BaseContext | None, number: int, body: Body) -> None:
        # Any: the stubs leave Process out of BaseContext, though every context has it.
        starter: Any = context or multiprocessing.get_context()
        self._sockets, theirs = _connect()
        self.tasks = Channel(self._sockets.tasks, blocking=False)
        self.links = Channel(self._sockets.links, blocking=False)
        self.busy = True
        self.pid: int | None = None
        shipment = Shipment(body, apart=True)
        self.process: BaseProcess = starter.Process(
            target=worker.main,
            args=(number, os.getpid(), theirs, shipment),
            name=f"typedmp-worker-{number}",
            daemon=True,
        )
        self._method: str = starter.get_start_method()
        self._starting = theirs, shipment

    def start(self) -> None:
        theirs, shipment = self._starting
        del self._starting
        _disown_after_forks()
        _processes.add(self.process)
        with handed(theirs), _signals_held(self._method):
            self.process.start()
            self.pid = self.process.pid
            if self._method != "fork" and self.pid is not None:
                # It imports for seconds before it can watch for the owner's death itself.
                Tripwire(theirs.tripwire.fileno(), self.pid).arm()
        if shipment.payload:
            self.tasks.post(shipment.payload)

    def stack(self) -> str:
        """What the worker is doing now, even if that is a call into C."""
        if sys.platform == "win32":
            return "(not available on Windows)"
        else:  # noqa: RET505  # the checkers skip another platform's code only in a branch
            self._signal(worker.STACK_SIGNAL)
            dump = b""
            with contextlib.suppress(OSError):
                # It is written in many pieces with no end mark, so read until it falls silent.
                while wait([self._sockets.stack], 0.1 if dump else 1.0):
                    if not (piece := self._sockets.stack.recv(1 << 16)):
                        break
                    dump += piece
            threads = dump.decode(errors="replace").strip().split("\n\n")
            shown = "\n\n".join(
                _INHERITED_FRAMES.sub("", thread)
                for thread in threads
                if "lifeline.py" not in thread
            )
            return shown or "(none came: the worker is still starting, or waits in the kernel)"

    def cause_of_death(self) -> str:
        self.await_exit(time.monotonic() + GRACE_SECONDS)
        code = self.process.exitcode
        if code is None:
            return "closed its channel"
        if code >= 0:
            return f"exited unexpectedly with code {code}"
        try:
            name = signal.Signals(-code).name
        except ValueError:
            name = f"signal {-code}"
        return f"was killed by {name} ({signal.strsignal(-code)})"

    def ask_to_stop(self) -> None:
        with contextlib.suppress(OSError):
            self._sockets.stack.shutdown(socket.SHUT_RDWR)
        self._sockets.stack.close()
        if sys.platform != "win32" and self.busy:
            self._signal(worker.STOP_SIGNAL)
        self.tasks.close()
        self.links.close()

    def await_exit(self, deadline: float) -> None:
        # In steps, since a process that the worker started may keep the sentinel open.
        while self.process.is_alive() and (left := deadline - time.monotonic()) > 0:
            if wait([self.process.sentinel], min(left, 0.05)):
                return self.process.join(left)
        return None

    def kill(self) -> None:
        if self.process.is_alive():
            self.process.kill()

    def finish(self) -> None:
        self.await_exit(time.monotonic() + _REAP_SECONDS)
        self._sockets.tripwire.close()
        with contextlib.suppress(ValueError):
            self.process.close()

    def _signal(self, number: int) -> None:
        if self.pid is not None and self.process.is_alive():
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, number)


def stop(children: Sequence[Child]) -> None:
    """End these workers: in order if they can within one short deadline, or else by force."""
    try:
        for child in children:
            child.ask_to_stop()
        deadline = time.monotonic() + GRACE_SECONDS
        for child in children:
            child.await_exit(deadline)
    finally:
        for child in children:
            child.kill()
        for child in children:
            child.finish()


def _connect() -> tuple[worker.Sockets, worker.Sockets]:
    ends: list[socket.socket] = []
    try:
        for _ in worker.Sockets._fields:
            ends += socket_pair()
    except BaseException:
        for end in ends:
            end.close()
        raise
    return worker.Sockets(*ends[::2]), worker.Sockets(*ends[1::2])


_processes: weakref.WeakSet[BaseProcess] = weakref.WeakSet()


def _disown() -> None:
    """Or multiprocessing would terminate the workers when a child of `os.fork` exits."""
    children: set[BaseProcess] = vars(multiprocessing.process).get("_children", set())
    children.difference_update(_processes)


@functools.cache
def _disown_after_forks() -> None:
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=_disown)


@contextlib.contextmanager
def _signals_held(method: str) -> Generator[None]:
    """A child inherits blocked signals, so none reaches it before it has its own handlers."""
    if sys.platform == "win32":
        yield
    else:
        # These helpers serve the whole program, and must not inherit the block.
        if method != "fork":
            resource_tracker.ensure_running()
        if method == "forkserver":
            forkserver.ensure_running()
        held = [signal.SIGINT, worker.STOP_SIGNAL] if method == "fork" else [signal.SIGINT]
        before = signal.pthread_sigmask(signal.SIG_BLOCK, held)
        try:
            yield
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)
