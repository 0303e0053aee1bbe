"""Runs workers in processes, with one wait on all of them."""

import contextlib
import functools
import time
from collections.abc import Sequence
from multiprocessing.context import BaseContext
from multiprocessing.process import BaseProcess
from typing import Generic

from typedmp._engine.contracts import B, E, Reply, S, W, Workload
from typedmp._engine.executors import links
from typedmp._engine.executors.messages import Answered, Command, Died, Event, Ready, RunTask
from typedmp._engine.executors.process import wire
from typedmp._engine.executors.process.worker import main
from typedmp._engine.streams import Dispatcher
from typedmp._engine.user_warnings import warn
from typedmp._errors import add_note
from typedmp._ipc import (
    GRACE_SECONDS,
    Finalizer,
    Payload,
    Poller,
    WorkerProcess,
    backing,
    stop_processes,
)
from typedmp._transport import BatchReader

FLUSH_SECONDS = 5.0
"""How long a worker may take to exit after a whole epoch, as with torch."""


class _Handle(Generic[E, W, S]):
    """The training process's ends of one worker."""

    def __init__(self, number: int, process: WorkerProcess) -> None:
        self.number, self.process = number, process
        self.reader = BatchReader(process.tasks)
        self.unsent: list[Command[E, S, W]] = []
        """Tasks that wait for others, to share a message."""
        self.unanswered = 1
        """Its tasks, and at first its start. While there are any, a stop interrupts it."""
        self.leave_by: float | None = None
        """Set once it has been retired."""


class _Running(Generic[E, W, S]):
    """All that has to be stopped. It is apart from the executor, whose death stops it."""

    def __init__(self) -> None:
        self.handles: dict[WorkerProcess, _Handle[E, W, S]] = {}
        self.flushes = False

    def stop(self, handles: Sequence[_Handle[E, W, S]], seconds: float) -> list[WorkerProcess]:
        for handle in handles:
            handle.process.busy = handle.unanswered > 0
        try:
            return stop_processes([handle.process for handle in handles], seconds)
        finally:
            for handle in handles:
                handle.reader.close()
                self.handles.pop(handle.process, None)

    def stop_all(self) -> None:
        handles = list(self.handles.values())
        # One that still loads has read too far, and is not flushing anything.
        idle = [handle for handle in handles if self.flushes and not handle.unanswered]
        try:
            for handle in idle:
                handle.process.busy = False
                handle.process.ask_to_stop()
            self.stop([handle for handle in handles if handle not in idle], GRACE_SECONDS)
        finally:
            killed = self.stop(idle, FLUSH_SECONDS)
        if killed:
            warn(
                f"{len(killed)} of the loader's workers had not exited {FLUSH_SECONDS:g} seconds"
                " after the epoch, and had to be killed. What they were writing may be incomplete."
            )


class ProcessExecutor(Generic[E, W, S, B]):
    """An `Executor` of worker processes. Dropping it ends them at once."""

    drops_unwanted_tasks = False

    def __init__(self, workload: Workload[E, W, S, B], context: BaseContext | None) -> None:
        backing()  # a bad setting is reported here, not once for each batch
        self._workload, self._context = workload, context
        self._payload: Payload[Workload[E, W, S, B]] | None = None
        self._running: _Running[E, W, S] = _Running()
        self._handles: dict[int, _Handle[E, W, S]] = {}
        self._leaving: list[_Handle[E, W, S]] = []
        self._poller = Poller()
        self._awake: Sequence[WorkerProcess] = ()
        self._refused: list[tuple[int, Event[S, B]]] = []
        """Answers to tasks that could not be sent."""
        self._serial, self._bundle = 0, 1
        self._dispatcher: Dispatcher | None = None
        self._stop = Finalizer(self, self._running.stop_all)

    @property
    def flushes(self) -> bool:
        return self._running.flushes

    @flushes.setter
    def flushes(self, value: bool) -> None:
        self._running.flushes = value

    @property
    def is_open(self) -> bool:
        return self._stop.pending

    @property
    def shared_bytes(self) -> int:
        return sum(handle.reader.nbytes for handle in list(self._running.handles.values()))

    @property
    def processes(self) -> list[BaseProcess]:
        return [handle.process.process for _, handle in sorted(self._handles.items())]

    def begin(self, serial: int, dispatcher: Dispatcher | None, /) -> None:
        self._serial, self._dispatcher = serial, dispatcher
        self._payload = None  # a worker that starts from now on gets the dataset as it is now

    def start_worker(self, worker: int, /) -> None:
        self._payload = self._payload or Payload(self._workload)
        target = functools.partial(main, worker)
        process = WorkerProcess(self._context, f"typedmp-worker-{worker}", target, self._payload)
        handle: _Handle[E, W, S] = _Handle(worker, process)
        self._handles[worker] = self._running.handles[process] = handle
        process.start()
        self._poller.add(process)
        if not self.is_open:  # another thread closed the loader before this worker existed
            self._running.stop([handle], GRACE_SECONDS)

    def stop_worker(self, worker: int, /, *, wait: bool) -> None:
        handle = self._handles.pop(worker)
        self._poller.remove(handle.process)
        self._refused = [each for each in self._refused if each[0] != worker]
        if wait:
            self._running.stop([handle], GRACE_SECONDS)
        else:
            handle.process.busy = handle.unanswered > 0
            handle.process.ask_to_stop()
            handle.leave_by = time.monotonic() + FLUSH_SECONDS
            self._leaving.append(handle)

    def send(self, worker: int, command: Command[E, S, W], /) -> None:
        handle, is_task = self._handles[worker], isinstance(command, RunTask)
        if handle.unsent and not is_task:
            self._post(handle)
        handle.unsent.append(command)
        handle.unanswered += is_task
        if len(handle.unsent) >= self._bundle or not is_task:
            self._post(handle)

    def bundle(self, tasks: int, /) -> None:
        self._bundle = tasks

    def sleep(self, timeout: float | None, /) -> None:
        self._awake = self._poller.wait(0 if self._refused else timeout)

    def flush(self) -> None:
        for handle in self._handles.values():
            if handle.unsent:
                self._post(handle)
            elif handle.reader.has_large_slots and (returned := handle.reader.returned()):
                handle.process.tasks.post(wire.write_commands((), returned))

    def receive(self) -> Sequence[tuple[int, Event[S, B]]]:
        events, self._refused = self._refused, []
        for process in self._awake:
            handle = self._running.handles[process]
            messages, requests, ended = self._poller.receive(process)
            for message in messages:
                arrived: list[Event[S, B]] = wire.read_events(message, handle.reader)
                for event in arrived:
                    handle.unanswered -= isinstance(event, (Answered, Ready))
                    events.append((handle.number, event))
            for request in requests:
                process.links.post(links.serve(self._dispatcher, self._serial, request))
            if ended:
                events.append((handle.number, Died()))
        self._awake = ()
        if self._leaving:
            self._reap()
        return events

    def name(self, worker: int, /) -> str:
        return f"worker {worker} (pid {self._handles[worker].process.pid})"

    def stack(self, worker: int, /) -> str:
        return self._handles[worker].process.stack()

    def cause_of_death(self, worker: int, /) -> str:
        return self._handles[worker].process.cause_of_death()

    def private_bytes(self, worker: int, /) -> int:
        import psutil  # slow to import, and only tuning needs it

        with contextlib.suppress(psutil.Error, OSError):  # not every system can tell
            return int(psutil.Process(self._handles[worker].process.pid).memory_full_info().uss)
        return 0

    def close(self) -> None:
        self._dispatcher = self._payload = None
        self._stop()

    def _post(self, handle: _Handle[E, W, S]) -> None:
        commands, handle.unsent = handle.unsent, []
        returned = handle.reader.returned()
        try:
            message = wire.write_commands(commands, returned)
        except Exception:
            sound = [command for command in commands if self._can_send(handle, command)]
            message = wire.write_commands(sound, returned)
        handle.process.tasks.post(message)

    def _can_send(self, handle: _Handle[E, W, S], command: Command[E, S, W]) -> bool:
        """A task that cannot be pickled is answered here, with that error."""
        try:
            wire.write_commands([command], [])
        except Exception as error:
            if not isinstance(command, RunTask):
                raise
            add_note(error, "The sampler's indices could not be pickled for a worker.")
            failed = Reply[S, B]("failed", error=error)
            self._refused.append((handle.number, Answered(command.task_id, failed)))
            handle.unanswered -= 1
            return False
        return True

    def _reap(self) -> None:
        now = time.monotonic()
        gone = [h for h in self._leaving if h.process.has_exited() or now > (h.leave_by or 0)]
        self._leaving = [handle for handle in self._leaving if handle not in gone]
        self._running.stop(gone, 0)
