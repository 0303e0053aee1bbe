"""A copy of the training process that does nothing but fork.

A worker that starts in mid-epoch is forked from it, and so holds the dataset, and all else, as it
was when the epoch began.
"""

import contextlib
import gc
import multiprocessing
import os
import pickle
import socket
import sys
from collections.abc import Callable, Sequence
from multiprocessing import forkserver, util
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess

from typedmp._errors import WorkerDied
from typedmp._ipc import cpython
from typedmp._ipc.processes.signals import signals_held
from typedmp._ipc.processes.stopping import Stoppable, start_process
from typedmp._ipc.sockets.descriptors import Descriptor, receive_descriptors, send_descriptors
from typedmp._ipc.sockets.pairs import given_to_child, keep_private, socket_pair

_REQUEST_BYTES = 1 << 16

# Its arguments: what the request says, and the new process's sockets.
_Run = Callable[[object, list[socket.socket]], None]


class Template(Stoppable):
    """The training process's handle on a template. Once asked to stop, it outlasts its children."""

    def __init__(self, run: _Run, handled: frozenset[int]) -> None:
        """Fork it now. Each of its children calls `run`."""
        self._requests, theirs = socket_pair(_REQUEST_BYTES)
        keep_private([self._requests, theirs])
        fork: Callable[..., BaseProcess] = _process_class()
        process = fork(target=_serve, args=(theirs, run), name="typedmp-template", daemon=True)
        super().__init__(process)
        with given_to_child([theirs]), signals_held(handled, "fork"):
            start_process(process)
        cpython.disown([process])  # programs take `active_children()` for their workers

    def adopt(self, process: BaseProcess, request: object, ends: Sequence[socket.socket]) -> None:
        """Have `process.start()` ask this template for a child, which gets these sockets."""
        if sys.platform != "win32":
            message = pickle.dumps((process.name, request))
            cpython.set_launcher(process, lambda _: _Child(self._requests, message, ends))

    def ask_to_stop(self) -> None:
        self._requests.close()

    def close(self) -> None:
        self.ask_to_stop()
        if self.process.exitcode is not None:
            cpython.launcher_of(self.process).close()


if sys.platform != "win32":
    from multiprocessing import popen_forkserver

    class _Child(popen_forkserver.Popen):
        """As a fork server does, the template reports a child's id and exit code through a pipe."""

        def __init__(
            self, requests: socket.socket, message: bytes, ends: Sequence[socket.socket]
        ) -> None:
            self.returncode = None
            self.sentinel, writer = os.pipe()
            self.finalizer = util.Finalize(self, os.close, (self.sentinel,))
            passed = [Descriptor(writer), *(Descriptor(end.fileno(), owner=end) for end in ends)]
            try:
                send_descriptors(requests, message, passed)
                passed.clear()  # this closes our end, so that the template's death ends the read
                self.pid = forkserver.read_signed(self.sentinel)
            except (EOFError, ConnectionError) as error:
                raise WorkerDied("The process from which new workers are forked died.") from error


def _process_class() -> Callable[..., BaseProcess]:
    # The stubs leave Process out of BaseContext, though every context has it.
    kind: Callable[..., BaseProcess] = getattr(multiprocessing.get_context("fork"), "Process")  # noqa: B009
    return kind


def _serve(requests: socket.socket, run: _Run) -> None:
    gc.freeze()  # a collection would copy every page, and run the training process's finalizers
    multiprocessing.current_process().daemon = False  # or it could have no children
    children: dict[BaseProcess, Descriptor] = {}
    listening = [requests]
    while listening or children:
        # In steps, since a worker's own children may keep its sentinel open.
        ready = wait([*listening, *(child.sentinel for child in children)], 0.5)
        for child in list(children):
            if child.sentinel in ready or not child.is_alive():
                child.join()
                _report(children.pop(child), child.exitcode or 0)
                child.close()
        if requests in ready and not _fork_one(requests, run, children):
            listening = []


def _fork_one(requests: socket.socket, run: _Run, children: dict[BaseProcess, Descriptor]) -> bool:
    """Answer a request. False once the training process has hung up."""
    try:
        message, passed = receive_descriptors(requests, _REQUEST_BYTES)
    except ConnectionError:
        return False
    if not message:
        return False
    name, request = pickle.loads(message)
    pipe, ends = passed[0], [socket.socket(fileno=os.dup(each.number)) for each in passed[1:]]
    del passed

    def in_child() -> None:
        for each in (pipe, *children.values()):
            os.close(each.number)  # or the template's death would go unnoticed
        run(request, ends)

    child = _process_class()(target=in_child, name=name, daemon=True)
    with given_to_child(ends):
        child.start()
    children[child] = pipe
    _report(pipe, child.pid or 0)
    return True


def _report(pipe: Descriptor, number: int) -> None:
    with contextlib.suppress(BrokenPipeError):  # the training process has lost interest
        forkserver.write_signed(pipe.number, number)
