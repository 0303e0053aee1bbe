"""Starts worker processes, and sees to it that each one ends."""

import contextlib
import multiprocessing
import os
import signal
import socket
import sys
import time
from collections.abc import Iterator, Sequence
from multiprocessing import forkserver, resource_tracker
from multiprocessing.connection import wait
from multiprocessing.context import BaseContext
from multiprocessing.process import BaseProcess
from typing import Any

from typedmp._engine import worker
from typedmp._engine.channel import Channel, handed, socket_pair
from typedmp._engine.lifeline import GRACE_SECONDS
from typedmp._engine.plan import Body
from typedmp.sharing._shipment import Shipment

_REAP_SECONDS = 5.0
"""A killed process goes at once, unless it hangs in the kernel, as on a dead network mount."""


class Child:
    """A worker process and the consumer's ends of its sockets. It does not refer to the body."""

    def __init__(self, context: BaseContext | None, number: int, body: Body) -> None:
        # Any: the stubs leave Process out of BaseContext, though every context has it.
        starter: Any = context or multiprocessing.get_context()
        ours, theirs = zip(*(socket_pair() for _ in range(3)), strict=True)
        self.tasks, self._side, self.links = (Channel(end, blocking=False) for end in ours)
        self.busy = True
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
        with handed(theirs), _signals_held(self._method):
            self.process.start()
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
                while wait([self._side.socket], 0.1 if dump else 1.0):
                    if not (piece := self._side.socket.recv(1 << 16)):
                        break
                    dump += piece
            threads = dump.decode(errors="replace").strip().split("\n\n")
            shown = "\n\n".join(thread for thread in threads if "lifeline.py" not in thread)
            return shown or "(none came: the worker is still starting, or waits in the kernel)"

    def cause_of_death(self) -> str:
        self.process.join(GRACE_SECONDS)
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
        if sys.platform != "win32" and self.busy:
            self._signal(worker.STOP_SIGNAL)
        self.tasks.close()
        self.links.close()

    def finish(self) -> None:
        if self.process.pid is not None:
            self.process.join(_REAP_SECONDS)
        # Only now: closing this socket kills a worker that is in the middle of a task.
        self._side.close()
        with contextlib.suppress(ValueError):
            self.process.close()

    def _signal(self, number: int) -> None:
        if self.process.pid is not None and self.process.is_alive():
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.process.pid, number)


def stop(children: Sequence[Child]) -> None:
    """End these workers: in order if they can within one short deadline, or else by force."""
    started = [child.process for child in children if child.process.pid is not None]
    try:
        for child in children:
            child.ask_to_stop()
        deadline = time.monotonic() + GRACE_SECONDS
        for process in started:
            process.join(max(0, deadline - time.monotonic()))
    finally:
        for process in started:
            if process.is_alive():
                process.kill()
        for child in children:
            child.finish()


@contextlib.contextmanager
def _signals_held(method: str) -> Iterator[None]:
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
