"""The inside of a worker process: what is set up before its target runs, and what it is given."""

import contextlib
import faulthandler
import gc
import os
import pickle
import signal
import socket
import sys
import time
from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, TypeVar

from typedmp._ipc.forks import after_fork_in_child
from typedmp._ipc.pickling.payload import Payload
from typedmp._ipc.processes import open_files, signals, thread_pools
from typedmp._ipc.processes.environment import replace_environment
from typedmp._ipc.processes.lifeline import Tripwire, exit_with
from typedmp._ipc.processes.logs import Levels, LogForwarder
from typedmp._ipc.sockets.channel import Channel
from typedmp._ipc.sockets.descriptors import NO_SIGPIPE, is_readable
from typedmp._ipc.sockets.pairs import keep_private

T = TypeVar("T")

HAS_BEGUN = b"\xff"
"""What a worker that is not forked writes to its `signals` socket, once it has imported all."""

_BETWEEN_LOOKS_SECONDS = 0.01
"""Looking for a hang-up is a system call, which would slow samples that are quicker than this."""


class StopWorker(BaseException):
    """The training process has hung up. Not an Exception, so that dataset code lets it through."""


class Sockets(NamedTuple):
    """One end of each connection between the training process and a worker."""

    tasks: socket.socket
    links: socket.socket
    logs: socket.socket
    """The training process writes nothing here. It ends its direction to ask the worker to stop."""
    signals: socket.socket | None = None
    """The number of each signal that the worker gets and, on request, its stack."""
    tripwire: socket.socket | None = None
    """See `Tripwire`. Windows has no signals, and so no use for the last two."""

    def present(self) -> list[socket.socket]:
        return [each for each in self if each is not None]


class Parent(NamedTuple):
    """What a worker needs to know of the training process."""

    pid: int
    handled_signals: frozenset[int]
    start_method: str


class Forked(NamedTuple, Generic[T]):
    """What a forked worker inherits. Any other is sent the payload as its first message."""

    payload: Payload[T]
    open_files: Sequence[open_files.InheritedFile]
    libraries: Sequence[thread_pools.Library]


class WorkerEnd(Generic[T]):
    """A worker process's side of its connection to the training process."""

    def __init__(self, sockets: Sockets) -> None:
        self.tasks = Channel(sockets.tasks, blocking=True)
        """Work from the training process, and the replies."""
        self.links = Channel(sockets.links, blocking=True)
        """The worker's own requests to the training process, and the answers."""
        self._logs = LogForwarder(Channel(sockets.logs, blocking=True))
        self._tripwire = Tripwire(sockets.tripwire, os.getpid())
        self._sockets = sockets
        self._busy = self.is_hurried = False
        self._next_look = 0.0
        self._payload: Payload[T] | None = None
        self._levels: Levels | None = None
        self._unreadable_files: list[open_files.Failure] = []

    def load_payload(self) -> T:
        """The payload's content. Only once, so that nothing here keeps it alive."""
        assert self._payload is not None
        content = self._payload.load()
        if self._levels is not None:  # loading has imported modules, which set up their logging
            self._logs.silence_present_handlers()
            self._levels.apply()
        for failure in self._unreadable_files:
            failure.report()
        return content

    def set_busy(self, busy: bool) -> None:
        """Say whether the user's code, which may take any time, is about to run.

        Only a busy worker is interrupted by a hurried stop, or killed at once when the training
        process dies. Raises `StopWorker` if either has happened already.
        """
        self._busy = busy
        if not busy:
            self._tripwire.disarm()
        elif not self._tripwire.arm():
            raise StopWorker
        if self.is_hurried:
            raise StopWorker

    def stop_if_asked(self, index: object = None, /) -> None:
        """Call between samples. Raises `StopWorker` if the training process has hung up."""
        if (now := time.perf_counter()) >= self._next_look:
            if self._is_asked_to_stop():
                raise StopWorker
            self._next_look = now + _BETWEEN_LOOKS_SECONDS

    def prepare_to_exit(self) -> None:
        """Let what follows run undisturbed, and wake any thread that waits for an answer."""
        self._busy = False
        self._tripwire.disarm()
        self.links.hang_up()

    def run(
        self, target: Callable[["WorkerEnd[T]"], object], start: Forked[T] | None, parent: Parent
    ) -> None:
        """Set the process up, and call `target`."""
        method = parent.start_method
        self._take_signals(parent)
        _yield_to_the_training_process()
        if start is None:
            self._levels, environment, payload = pickle.loads(self.tasks.receive())
            replace_environment(environment)
            start = Forked(
                Payload[T].received(payload),
                open_files.files_open_for_reading() if method == "forkserver" else (),
                thread_pools.loaded_libraries(),
            )
        self._payload = start.payload
        self._unreadable_files = open_files.reopen(start.open_files)
        thread_pools.limit_to_one_thread(start.libraries, forked=method in ("fork", "forkserver"))
        target(self)

    def _take_signals(self, parent: Parent) -> None:
        # A stop that lands in a finalizer cannot leave it, and takes effect after the sample.
        report = sys.unraisablehook
        sys.unraisablehook = lambda lost: None if lost.exc_type is StopWorker else report(lost)
        if sys.platform != "win32" and (reports := self._sockets.signals) is not None:
            reports.setblocking(False)
            # This needs no GIL, so the training process hears of Ctrl-C even if we are stuck in C.
            signal.set_wakeup_fd(reports.fileno(), warn_on_full_buffer=False)
            after_fork_in_child(_stop_reporting_signals)
            faulthandler.unregister(signals.STACK_SIGNAL)
            faulthandler.register(signals.STACK_SIGNAL, reports.fileno())
            if parent.start_method != "fork":
                reports.send(HAS_BEGUN, NO_SIGPIPE)
        signals.take_signals(parent.handled_signals, parent.pid, self._on_stop)

    def _is_asked_to_stop(self) -> bool:
        logs = self._sockets.logs
        return logs.fileno() >= 0 and is_readable(logs, 0)  # it is closed in a forked copy

    def _on_stop(self) -> None:
        # Job schedulers send this signal too, to every process of a job that is to go on.
        if self._is_asked_to_stop():
            self.is_hurried = True
            if self._busy:
                self._busy = False
                raise StopWorker


def run_worker(
    target: Callable[[WorkerEnd[T]], object],
    sockets: Sockets,
    start: Forked[T] | None,
    parent: Parent,
) -> None:
    """The whole life of a worker process."""
    # A collection would write to, and so copy, every page inherited from the training process.
    gc.freeze()
    keep_private(sockets.present())
    end: WorkerEnd[T] = WorkerEnd(sockets)
    exit_with(parent.pid)
    try:
        with contextlib.suppress(StopWorker, EOFError, ConnectionError):
            end.run(target, start, parent)
    finally:
        end.prepare_to_exit()
        gc.collect()
        _stop_reporting_signals()
        if (
            parent.start_method == "spawn"
        ):  # its interpreter shuts down, and libraries report what is left
            gc.unfreeze()
        for each in sockets.present():
            if each is not sockets.logs:  # exit handlers may still log
                each.close()


def _stop_reporting_signals() -> None:
    """Or a signal would be written to whatever file gets the closed socket's number."""
    with contextlib.suppress(ValueError):  # not the main thread
        signal.set_wakeup_fd(-1)


def _yield_to_the_training_process() -> None:
    """Have a new task wake this worker without taking the core from the process that sent it."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            if os.sched_getscheduler(0) == os.SCHED_OTHER:
                os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
