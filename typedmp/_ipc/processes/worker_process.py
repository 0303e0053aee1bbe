"""A worker process as the training process sees it: starting it, and asking what became of it."""

import contextlib
import functools
import multiprocessing
import multiprocessing.context
import os
import pickle
import re
import signal
import socket
import sys
import threading
import weakref
from collections.abc import Callable, Generator
from multiprocessing import resource_tracker
from multiprocessing.context import BaseContext
from multiprocessing.process import BaseProcess
from typing import TypeVar

from typedmp._errors import WorkerDied
from typedmp._ipc import cpython
from typedmp._ipc.forks import after_fork_in_child
from typedmp._ipc.memory.passing import forget_inherited
from typedmp._ipc.pickling.payload import Payload
from typedmp._ipc.pickling.tensors import Reduced
from typedmp._ipc.processes import open_files, thread_pools, worker_end
from typedmp._ipc.processes.fork_server import use_our_fork_server
from typedmp._ipc.processes.lifeline import GRACE_SECONDS, Tripwire
from typedmp._ipc.processes.logs import Levels, handle_forwarded
from typedmp._ipc.processes.stopping import Stoppable, await_exit, signal_name
from typedmp._ipc.processes.worker_end import Forked, Sockets, WorkerEnd, run_worker
from typedmp._ipc.sockets.channel import Channel
from typedmp._ipc.sockets.descriptors import is_readable
from typedmp._ipc.sockets.pairs import given_to_child, keep_private, socket_pair

T = TypeVar("T")

_BUFFER_BYTES = 256 << 10
_INHERITED_FRAMES = re.compile(r'\n  File "[^\n]*worker_end\.py", line \d+ in run\b.*', re.S)

_UNGUARDED_CODE = 86
"""The exit code of a worker that finds itself starting workers while it imports the main script."""
_GUARD_ADVICE = (
    "a new process imports the main script, so the code that iterates the loader has to be under "
    '`if __name__ == "__main__":`'
)


class WorkerProcess(Stoppable):
    """A process that runs `target(end)`, and the training process's ends of its channels.

    End it with `stop_processes`, also if it has died or was never started.
    """

    def __init__(
        self,
        context: BaseContext | None,
        name: str,
        target: Callable[[WorkerEnd[T]], object],
        payload: Payload[T],
    ) -> None:
        if cpython.is_importing_main():
            print(f"typedmp: {_GUARD_ADVICE}", file=sys.stderr, flush=True)
            os._exit(_UNGUARDED_CODE)  # a fork server would turn SystemExit into code 1
        context = context or multiprocessing.get_context()
        self._method = context.get_start_method() or "spawn"
        self._sockets, theirs = _connect()
        self.tasks = Channel(self._sockets.tasks, blocking=False)
        """Work for the worker, and its replies."""
        self.links = Channel(self._sockets.links, blocking=False)
        """The worker's own requests, and the answers."""
        self.logs = Channel(self._sockets.logs, blocking=False)
        self.busy = True
        """Whether a stop should interrupt the user's code, rather than wait for it."""
        self.stopped = False
        self.pid: int | None = None
        self._reading_logs = threading.Lock()
        self._payload_memory: object = None
        self._launch: _Launch | None = _Launch(target, theirs, payload, self._method)
        # The stubs leave Process out of BaseContext, though every context has it.
        make: Callable[..., BaseProcess] = getattr(context, "Process")  # noqa: B009
        super().__init__(make(target=self._launch, name=name, daemon=True))

    def start(self) -> None:
        """Start the process. This does not wait for it to import or to load anything."""
        launch, self._launch = self._launch, None
        assert launch is not None
        after_fork_in_child(_disown_workers)
        _workers.add(self.process)
        use_our_fork_server(self.process)
        with given_to_child(launch.sockets.present()):
            self._payload_memory = launch.prepare()
            with _signals_held(self._method), _explaining_a_dead_server(self._method):
                self.process.start()
                self.pid = self.process.pid
            if self._method != "fork" and self.pid is not None:
                # It imports for seconds before it can watch for this process's death itself.
                Tripwire(launch.sockets.tripwire, self.pid).arm()
                self.tasks.post(launch.first_message)

    def stack(self) -> str:
        """What the worker is doing now, even if that is a call into C."""
        if sys.platform != "win32" and (stack := self._sockets.stack) is not None:
            self._signal(worker_end.STACK_SIGNAL)
            dump = b""
            with contextlib.suppress(OSError, ValueError):
                # It is written in many pieces with no end mark, so read until it falls silent.
                while is_readable(stack, 0.1 if dump else 1.0) and (piece := stack.recv(1 << 16)):
                    dump += piece
            threads = dump.decode(errors="replace").strip().split("\n\n")
            shown = (_INHERITED_FRAMES.sub("", t) for t in threads if "lifeline.py" not in t)
            silent = "(none came: the worker is still starting, or waits in the kernel)"
            return "\n\n".join(shown) or silent
        return "(not available on Windows)"

    def cause_of_death(self) -> str:
        """How it ended, as words that follow "the worker"."""
        await_exit([self], GRACE_SECONDS)
        code = self.process.exitcode
        if code is None:
            return "closed its channel"
        if code == _UNGUARDED_CODE and self._method != "fork":
            return f"tried to start workers of its own ({_GUARD_ADVICE})"
        if code >= 0:
            return f"exited unexpectedly with code {code}"
        return f"was killed by {signal_name(code)} ({signal.strsignal(-code)})"

    def has_exited(self) -> bool:
        """Whether the process has gone. This does not wait."""
        self.handle_logs()
        return not self.process.is_alive()

    def ask_to_stop(self) -> None:
        """Hang up, and interrupt the worker if it is `busy`. This does not wait."""
        if self.stopped:
            return
        self.stopped = True
        if (stack := self._sockets.stack) is not None:
            Channel(stack, blocking=False).close()
        if sys.platform != "win32" and self.busy:
            self._signal(worker_end.STOP_SIGNAL)
        self.tasks.close()
        self.links.close()

    def handle_logs(self) -> bool:
        """Give the worker's log records to this process's handlers. False once it has hung up."""
        if self._reading_logs.acquire(blocking=False):
            try:
                with contextlib.suppress(BlockingIOError):
                    for _ in range(64):  # a worker may log faster than this process can handle
                        for message in self.logs.read():
                            handle_forwarded(message)
            except EOFError:
                return False
            finally:
                self._reading_logs.release()
        return True

    def close(self) -> None:
        """Free the descriptors. `process` still tells how the worker ended."""
        unstarted = self._launch.sockets.present() if self._launch else []
        self._launch = self._payload_memory = None
        try:
            self.handle_logs()
        finally:
            for each in self._sockets.present() + unstarted:
                each.close()
            if self.process.exitcode is not None:
                forget_inherited(launcher := cpython.launcher_of(self.process))
                launcher.close()

    def _signal(self, number: int) -> None:
        if self.pid is not None and self.process.is_alive():
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, number)


class _Launch:
    """The target of a worker's `Process`. Only a fork calls it, as it pickles to something else."""

    def __init__(
        self,
        target: Callable[[WorkerEnd[T]], object],
        sockets: Sockets,
        payload: Payload[T],
        method: str,
    ) -> None:
        self.sockets = sockets
        self.first_message = b""
        self._target: Callable[..., object] = target
        self._start = Forked(payload, (), ())
        self._method = method
        self._pid = os.getpid()

    def prepare(self) -> object:
        """Do the slow steps, while Ctrl-C still works. Returns what must outlive the start."""
        if self._method != "fork":
            return self._start.payload.prepare()
        libraries = thread_pools.loaded_libraries()
        dataset = getattr(self._start.payload.content, "dataset", None)
        files = open_files.files_open_for_reading(dataset)
        self._start = Forked(self._start.payload, files, libraries)
        return None

    def __call__(self) -> None:
        run_worker(self._target, self.sockets, self._start, self._method, self._pid)

    def __reduce__(self) -> Reduced:
        # `Process.start` blocks on a long pickle, and for good if the child dies before reading it.
        # So the rest goes through a channel. Only now can locks and descriptors be pickled.
        levels = Levels.of_this_process()
        self.first_message = pickle.dumps((levels, self._start.payload.for_this_child()))
        sockets = [_for_child(each) for each in self.sockets.present()]
        return functools.partial, (_run_started, self._target, sockets, self._method, self._pid)


def _run_started(
    target: Callable[..., object], sockets: list[socket.socket | bytes], method: str, pid: int
) -> None:
    run_worker(target, Sockets(*map(_in_child, sockets)), None, method, pid)


def _for_child(end: socket.socket) -> socket.socket | bytes:
    if sys.platform == "win32":
        # The standard reducer keeps a copy here until the child asks for it. That copy would hide
        # the death of a child that never does.
        child = multiprocessing.context.get_spawning_popen()
        assert child is not None
        return end.share(child.pid)
    else:  # noqa: RET505  # checkers skip another platform's code only in a branch
        return end


def _in_child(end: socket.socket | bytes) -> socket.socket:
    if sys.platform == "win32":
        assert isinstance(end, bytes)
        end = socket.fromshare(end)
    assert isinstance(end, socket.socket)
    return end


def _connect() -> tuple[Sockets, Sockets]:
    ends: list[socket.socket] = []
    try:
        for _ in range(3 if sys.platform == "win32" else 5):
            ends += socket_pair(_BUFFER_BYTES)
            keep_private(ends[-2:])
    except BaseException:
        for end in ends:
            end.close()
        raise
    return Sockets(*ends[::2]), Sockets(*ends[1::2])


_workers: weakref.WeakSet[BaseProcess] = weakref.WeakSet()


def _disown_workers() -> None:
    """Or multiprocessing would terminate the workers when a child of `os.fork` exits."""
    cpython.disown(_workers)


@contextlib.contextmanager
def _signals_held(method: str) -> Generator[None]:
    """A child inherits blocked signals, so none reaches it before it has its own handlers."""
    if sys.platform != "win32" and method != "forkserver":
        if method != "fork":
            resource_tracker.ensure_running()  # it serves the whole program, and must not inherit
        held = [signal.SIGINT, worker_end.STOP_SIGNAL] if method == "fork" else [signal.SIGINT]
        before = signal.pthread_sigmask(signal.SIG_BLOCK, held)
        try:
            yield
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)
    else:
        yield


@contextlib.contextmanager
def _explaining_a_dead_server(method: str) -> Generator[None]:
    try:
        yield
    except (EOFError, ConnectionError) as error:
        if method != "forkserver":
            raise
        text = f"The fork server died while starting a worker. The usual cause: {_GUARD_ADVICE}."
        raise WorkerDied(text) from error
