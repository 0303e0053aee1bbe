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
from collections.abc import Callable, Generator
from multiprocessing.context import BaseContext
from multiprocessing.process import BaseProcess
from typing import Any, Generic, TypeAlias, TypeVar, cast

from typedmp._errors import WorkerDied
from typedmp._ipc import cpython
from typedmp._ipc.memory.passing import forget_inherited
from typedmp._ipc.pickling.payload import Payload
from typedmp._ipc.pickling.tensors import Reduced
from typedmp._ipc.processes import open_files, signals, thread_pools
from typedmp._ipc.processes.fork_server import use_our_fork_server
from typedmp._ipc.processes.lifeline import GRACE_SECONDS, Tripwire
from typedmp._ipc.processes.logs import Levels, handle_forwarded
from typedmp._ipc.processes.signals import handled_signals, signals_held
from typedmp._ipc.processes.stopping import Stoppable, await_exit, signal_name, start_process
from typedmp._ipc.processes.template import Template
from typedmp._ipc.processes.worker_end import (
    HAS_BEGUN,
    Forked,
    Parent,
    Sockets,
    WorkerEnd,
    run_worker,
)
from typedmp._ipc.sockets.channel import Channel
from typedmp._ipc.sockets.descriptors import is_readable
from typedmp._ipc.sockets.pairs import given_to_child, keep_private, socket_pair

T = TypeVar("T")

_Target: TypeAlias = Callable[[WorkerEnd[T]], object]

_BUFFER_BYTES = 256 << 10
_INHERITED_FRAMES = re.compile(r'\n  File "[^\n]*worker_end\.py", line \d+ in run\b.*', re.S)

_UNGUARDED_CODE = 86
"""The exit code of a worker that finds itself starting workers while it imports the main script."""
_GUARD_ADVICE = (
    "a new process imports the main script, so the code that iterates the loader has to be under "
    '`if __name__ == "__main__":`'
)


class WorkerOrigin(Generic[T]):
    """What new workers start from: a payload, and the training process as it is at one moment."""

    def __init__(self, context: BaseContext | None, payload: Payload[T]) -> None:
        if cpython.is_importing_main():
            print(f"typedmp: {_GUARD_ADVICE}", file=sys.stderr, flush=True)
            os._exit(_UNGUARDED_CODE)  # a fork server would turn SystemExit into code 1
        self.context, self.payload = context or multiprocessing.get_context(), payload
        method = self.context.get_start_method() or "spawn"
        self.parent = Parent(os.getpid(), handled_signals(), method)
        self.environment = {} if method == "fork" else dict(os.environ)
        self.template: Template | None = None

    def freeze(self) -> None:
        """Make sure that workers which start later get what they would get now."""
        if self.parent.start_method != "fork":
            self.payload.prepare()
            return
        start, parent = self.inheritance, self.parent

        def run(target: object, ends: list[socket.socket]) -> None:
            run_worker(cast("_Target[T]", target), Sockets(*ends), start, parent)  # as `adopt` got

        self.template = Template(run, parent.handled_signals)

    @functools.cached_property
    def inheritance(self) -> Forked[T]:
        """Read just before the first fork. The program does not run between that and the last."""
        files = open_files.files_open_for_reading(getattr(self.payload.content, "dataset", None))
        return Forked(self.payload, files, thread_pools.loaded_libraries())


class WorkerProcess(Stoppable):
    """A process that runs `target(end)`, and the training process's ends of its channels.

    End it with `stop_processes`, also if it has died or was never started.
    """

    def __init__(self, origin: WorkerOrigin[T], name: str, target: _Target[T]) -> None:
        self._method = origin.parent.start_method
        self._sockets, theirs = _connect()
        self.tasks = Channel(self._sockets.tasks, blocking=False)
        """Work for the worker, and its replies."""
        self.links = Channel(self._sockets.links, blocking=False)
        """The worker's own requests, and the answers."""
        self.logs = Channel(self._sockets.logs, blocking=False)
        self.signals = self._sockets.signals
        self.busy = True
        """Whether `ask_to_stop` should interrupt the user's code."""
        self.stopped = False
        self.pid: int | None = None
        self._has_begun = self._method == "fork" or self.signals is None
        self._reading_logs = threading.Lock()
        self._payload_memory: object = None
        self._launch: _Launch | None = _Launch(origin, target, theirs)
        # The stubs leave Process out of BaseContext, though every context has it.
        make: Callable[..., BaseProcess] = getattr(origin.context, "Process")  # noqa: B009
        super().__init__(make(target=self._launch, name=name, daemon=True))

    def start(self, *, late: bool = False) -> None:
        """Start the process, `late` if the program has run since its origin was frozen.

        This does not wait for it to import or to load anything.
        """
        launch, self._launch = self._launch, None
        assert launch is not None
        origin, ends = launch.origin, launch.sockets.present()
        use_our_fork_server(self.process)
        with given_to_child(ends):
            if late and origin.template is not None:
                origin.template.adopt(self.process, launch.target, ends)
            else:
                self._payload_memory = launch.prepare()
            held = signals_held(origin.parent.handled_signals, self._method)
            with held, _explaining_a_dead_server(self._method):
                start_process(self.process)
                self.pid = self.process.pid
            if self._method != "fork" and self.pid is not None:
                # It imports for seconds before it can watch for this process's death itself.
                Tripwire(launch.sockets.tripwire, self.pid).arm()
                self.tasks.post(launch.first_message)

    def has_begun(self) -> bool:
        """False while it is still importing, and so is sure to have no sample in hand."""
        if not self._has_begun:
            self.saw_ctrl_c()
        return self._has_begun

    def saw_ctrl_c(self) -> bool:
        """Whether Ctrl-C has reached the worker since the last call."""
        heard = b""
        with contextlib.suppress(OSError, ValueError):  # it has gone, or the socket is closed
            if self.signals is not None and is_readable(self.signals, 0):
                heard = self.signals.recv(_BUFFER_BYTES)
        self._has_begun |= HAS_BEGUN in heard
        return signal.SIGINT in heard

    def stack(self) -> str:
        """What the worker is doing now, even if that is a call into C."""
        if sys.platform != "win32" and (stack := self.signals) is not None:
            self.saw_ctrl_c()  # so that only the stack is left to read
            self._signal(signals.STACK_SIGNAL)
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

    def hang_up(self) -> None:
        """Have the worker exit once it has finished its present sample. This does not wait."""
        if not self.stopped:
            self.stopped = True
            with contextlib.suppress(OSError):
                self.logs.socket.shutdown(socket.SHUT_WR)
            self.tasks.close()
            self.links.close()

    def ask_to_stop(self) -> None:
        """Hang up, and interrupt the worker if it is `busy`. This does not wait."""
        self.hang_up()
        busy, self.busy = self.busy, False
        if sys.platform != "win32" and busy:
            self._signal(signals.STOP_SIGNAL)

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

    def __init__(self, origin: WorkerOrigin[T], target: _Target[T], sockets: Sockets) -> None:
        # Any: the origin and the target agree on the payload's type, which nothing here needs.
        self.origin: WorkerOrigin[Any] = origin
        self.target: _Target[Any] = target
        self.sockets = sockets
        self.first_message = b""
        self._inherited: Forked[Any] | None = None

    def prepare(self) -> object:
        """Do the slow steps, while Ctrl-C still works. Returns what must outlive the start."""
        if self.origin.parent.start_method != "fork":
            return self.origin.payload.prepare()
        self._inherited = self.origin.inheritance
        return None

    def __call__(self) -> None:
        run_worker(self.target, self.sockets, self._inherited, self.origin.parent)

    def __reduce__(self) -> Reduced:
        # `Process.start` blocks on a long pickle, and for good if the child dies before reading it.
        # So the rest goes through a channel. Only now can locks and descriptors be pickled.
        origin, levels = self.origin, Levels.of_this_process()
        payload = origin.payload.for_this_child()
        self.first_message = pickle.dumps((levels, origin.environment, payload))
        sockets = [_for_child(each) for each in self.sockets.present()]
        return functools.partial, (_run_started, self.target, sockets, origin.parent)


def _run_started(target: _Target[T], sockets: list[socket.socket | bytes], parent: Parent) -> None:
    run_worker(target, Sockets(*map(_in_child, sockets)), None, parent)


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


@contextlib.contextmanager
def _explaining_a_dead_server(method: str) -> Generator[None]:
    try:
        yield
    except (EOFError, ConnectionError) as error:
        if method != "forkserver":
            raise
        text = f"The fork server died while starting a worker. The usual cause: {_GUARD_ADVICE}."
        raise WorkerDied(text) from error
