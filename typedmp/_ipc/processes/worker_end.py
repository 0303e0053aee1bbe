"""The inside of a worker process: what is set up before its target runs, and what it is given."""

import contextlib
import faulthandler
import gc
import os
import pickle
import signal
import socket
import sys
from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, TypeVar

from typedmp._ipc.pickling.payload import Payload
from typedmp._ipc.processes import open_files, thread_pools
from typedmp._ipc.processes.lifeline import Tripwire, exit_with
from typedmp._ipc.processes.logs import Levels, LogForwarder
from typedmp._ipc.sockets.channel import Channel
from typedmp._ipc.sockets.descriptors import is_readable
from typedmp._ipc.sockets.pairs import keep_private

T = TypeVar("T")

if sys.platform != "win32":
    STOP_SIGNAL = signal.SIGUSR2
    STACK_SIGNAL = signal.SIGURG  # harmless to a worker that has no handler yet


class StopWorker(BaseException):
    """The training process has hung up. Not an Exception, so that dataset code lets it through."""


class Sockets(NamedTuple):
    """One end of each connection between the training process and a worker."""

    tasks: socket.socket
    links: socket.socket
    logs: socket.socket
    stack: socket.socket | None = None
    """The worker's stack, on request. The training process closes this first when it hangs up."""
    tripwire: socket.socket | None = None
    """See `Tripwire`. Windows has no signals, and so no use for the last two."""

    def present(self) -> list[socket.socket]:
        return [each for each in self if each is not None]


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
        self._stack = sockets.stack
        self._pid = os.getpid()
        self._busy = self._stopping = False
        self._payload: Payload[T] | None = None
        self._levels: Levels | None = None
        self._files_still_shared: list[open_files.Failure] = []

    def load_payload(self) -> T:
        """The payload's content. Only once, so that nothing here keeps it alive."""
        assert self._payload is not None
        content = self._payload.load()
        if self._levels is not None:  # loading has imported modules, which set up their logging
            self._logs.silence_present_handlers()
            self._levels.apply()
        for failure in self._files_still_shared:
            failure.report()
        return content

    def set_busy(self, busy: bool) -> None:
        """Say whether the user's code, which may take any time, is about to run.

        Only a busy worker is interrupted by a stop, or killed at once when the training process
        dies. Raises `StopWorker` if either has happened already.
        """
        self._busy = busy
        if not busy:
            self._tripwire.disarm()
        elif not self._tripwire.arm():
            raise StopWorker
        if self._stopping:
            raise StopWorker

    def prepare_to_exit(self) -> None:
        """Let what follows run undisturbed, and wake any thread that waits for an answer."""
        self._busy = False
        self._tripwire.disarm()
        self.links.hang_up()

    def run(
        self, target: Callable[["WorkerEnd[T]"], object], start: Forked[T] | None, method: str
    ) -> None:
        """Set the process up, and call `target`."""
        self._take_signals()
        _yield_to_the_training_process()
        if start is None:
            self._levels, payload = pickle.loads(self.tasks.receive())
            start = Forked(
                Payload[T].received(payload),
                open_files.files_open_for_reading() if method == "forkserver" else (),
                thread_pools.loaded_libraries(),
            )
        self._payload = start.payload
        self._files_still_shared = open_files.reopen(start.open_files)
        thread_pools.limit_to_one_thread(start.libraries, forked=method in ("fork", "forkserver"))
        target(self)

    def _take_signals(self) -> None:
        # A stop that lands in a finalizer cannot leave it, and takes effect after the task.
        report = sys.unraisablehook
        sys.unraisablehook = lambda lost: None if lost.exc_type is StopWorker else report(lost)
        # Not SIG_IGN, which programs that the dataset runs would inherit.
        if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
            signal.signal(signal.SIGINT, self._on_interrupt)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if sys.platform != "win32" and self._stack is not None:
            signal.siginterrupt(signal.SIGINT, False)
            signal.set_wakeup_fd(-1)  # a forked child would wake its parent's event loop
            signal.signal(STOP_SIGNAL, self._on_stop)
            faulthandler.unregister(STACK_SIGNAL)
            self._stack.setblocking(True)
            faulthandler.register(STACK_SIGNAL, self._stack.fileno())
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT, STOP_SIGNAL])

    def _on_interrupt(self, *_: object) -> None:
        """Ctrl-C reaches every process. The training process decides what it means for workers."""
        if os.getpid() != self._pid:
            raise KeyboardInterrupt  # in a process that the dataset has forked

    def _on_stop(self, *_: object) -> None:
        # Job schedulers send this signal too, to every process of a job that is to go on.
        if self._stack is None or self._stack.fileno() < 0 or not is_readable(self._stack, 0):
            return
        self._stopping = True
        if self._busy:
            self._busy = False
            raise StopWorker


def run_worker(
    target: Callable[[WorkerEnd[T]], object],
    sockets: Sockets,
    start: Forked[T] | None,
    method: str,
    training_pid: int,
) -> None:
    """The whole life of a worker process."""
    # A collection would write to, and so copy, every page inherited from the training process.
    gc.freeze()
    keep_private(sockets.present())
    end: WorkerEnd[T] = WorkerEnd(sockets)
    exit_with(training_pid)
    try:
        with contextlib.suppress(StopWorker, EOFError, ConnectionError):
            end.run(target, start, method)
    finally:
        end.prepare_to_exit()
        gc.collect()
        if method == "spawn":  # its interpreter shuts down, and libraries report what is left
            gc.unfreeze()
        for each in sockets.present():
            if each is not sockets.logs:  # exit handlers may still log
                each.close()


def _yield_to_the_training_process() -> None:
    """Have a new task wake this worker without taking the core from the process that sent it."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            if os.sched_getscheduler(0) == os.SCHED_OTHER:
                os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
