"""Runs workers in processes, with one wait on all of them."""

import contextlib
import functools
import multiprocessing.util
import time
import weakref
from collections.abc import Sequence
from multiprocessing.context import BaseContext
from multiprocessing.process import BaseProcess

import typedmp.sharing  # noqa: F401  # pyright: ignore[reportUnusedImport]  # it registers the transports that take a dataset's tensors to a spawned worker
from typedmp._engine.contracts import Workload
from typedmp._engine.streams import Dispatcher
from typedmp._engine.user_warnings import warn
from typedmp._engine.workers import codec, in_process, links
from typedmp._engine.workers.messages import Answered, Command, Died, Event, Ready, RunTask
from typedmp._ipc import (
    FINISH_SECONDS,
    GRACE_SECONDS,
    Finalizer,
    Payload,
    Poller,
    Stoppable,
    WorkerOrigin,
    WorkerProcess,
    after_fork_in_child,
    await_exit,
    await_starved,
    backing,
    is_leaving_for_ctrl_c,
    stop_processes,
)
from typedmp._transport import BatchReader


class _Handle:
    """The training process's ends of one worker."""

    def __init__(self, number: int, process: WorkerProcess) -> None:
        self.number, self.process = number, process
        self.reader = BatchReader(process.tasks)
        self.unanswered = 1
        """Its tasks, and at first its start."""
        self.leave_by: float | None = None
        """Set once it has been retired."""


class _Running:
    """All that has to be stopped. It is apart from the executor, whose death stops it."""

    def __init__(self) -> None:
        self.handles: dict[WorkerProcess, _Handle] = {}
        self.templates: list[Stoppable] = []
        self.hurried = False
        self._stop_by: float | None = None
        _all_running.add(self)

    def interrupt(self, handles: Sequence[_Handle], seconds: float) -> list[WorkerProcess]:
        """Stop these at once, and return those that had to be killed after that many seconds."""
        for handle in handles:
            handle.process.busy = handle.unanswered > 0
        try:
            return stop_processes([handle.process for handle in handles], seconds)
        finally:
            for handle in handles:
                handle.reader.close()
                self.handles.pop(handle.process, None)

    def stop_all(self) -> None:
        handles, late = list(self.handles.values()), list[WorkerProcess]()
        try:
            # At the interpreter's exit, the workers of all loaders share one wait.
            for each in list(_all_running) if multiprocessing.util.is_exiting() else ():
                each._hang_up()
            stop_by = self._hang_up()
            for template in self.templates:
                template.ask_to_stop()
            begun = [handle.process for handle in handles if handle.process.has_begun()]
            if not (self._is_hurried() or is_leaving_for_ctrl_c()):
                late = await_exit(begun, max(stop_by - time.monotonic(), 0), self._is_hurried)
                idle = (each.process for each in handles if not each.unanswered)
                await_starved([each for each in idle if each in late], self._is_hurried)
        finally:
            try:
                killed = self.interrupt(handles, GRACE_SECONDS)
            finally:
                stop_processes(self.templates, GRACE_SECONDS)
        unhurried = [each.process for each in handles if not each.unanswered and not self.hurried]
        if count := len(set(unhurried).intersection(late, killed)):
            warn(
                f"{count} of the loader's workers had not exited {FINISH_SECONDS:g} seconds after"
                " the epoch, and had to be killed. What they were writing may be incomplete."
            )

    def _hang_up(self) -> float:
        """Returns the time by which the workers have to be done."""
        if self._stop_by is None:
            self._stop_by = time.monotonic() + FINISH_SECONDS
            for handle in list(self.handles.values()):
                handle.process.hang_up()
        return self._stop_by

    def _is_hurried(self) -> bool:
        # A loop that Ctrl-C ends drops its iterator without saying why, but the workers know.
        self.hurried = self.hurried or any(each.saw_ctrl_c() for each in list(self.handles))
        return self.hurried


_all_running: weakref.WeakSet[_Running] = weakref.WeakSet()
after_fork_in_child(_all_running.clear)


class ProcessExecutor:
    """An `Executor` of worker processes. Dropping it ends them."""

    drops_unwanted_tasks = False

    def __init__(self, workload: Workload, context: BaseContext | None) -> None:
        backing()  # a bad setting is reported here, not once for each batch
        self._workload, self._context = workload, context
        self._origin: WorkerOrigin[Workload] | None = None
        self._running = _Running()
        self._handles: dict[int, _Handle] = {}
        self._leaving: list[_Handle] = []
        self._poller = Poller()
        self._awake: Sequence[WorkerProcess] = ()
        self._unsendable: list[tuple[int, Event]] = []
        """Answers to tasks that could not be pickled."""
        self._serial = 0
        self._dispatcher: Dispatcher | None = None
        self._stop = Finalizer(self, self._running.stop_all)

    @property
    def is_open(self) -> bool:
        return self._stop.pending

    @property
    def shared_bytes(self) -> int:
        return sum(handle.reader.nbytes for handle in list(self._running.handles.values()))

    @property
    def processes(self) -> list[BaseProcess]:
        return [handle.process.process for _, handle in sorted(self._handles.items())]

    def begin(self, serial: int, dispatcher: Dispatcher | None, may_start_workers: bool, /) -> None:
        self._serial, self._dispatcher = serial, dispatcher
        templates = self._running.templates
        for template in list(templates):  # each lasts until the workers that it forked have ended
            template.ask_to_stop()
            if template.has_exited():
                template.close()
                templates.remove(template)
        self._origin = origin = WorkerOrigin(self._context, Payload(self._workload))
        if may_start_workers:
            origin.freeze()
            templates += filter(None, [origin.template])
            if not self.is_open:  # another thread closed the loader meanwhile
                stop_processes(templates, GRACE_SECONDS)

    def start_worker(self, worker: int, /, *, late: bool) -> None:
        if (origin := self._origin) is None:
            raise RuntimeError("the loader was closed while it started a worker")
        target = functools.partial(in_process.main, worker)
        process = WorkerProcess(origin, f"typedmp-worker-{worker}", target)
        handle = self._handles[worker] = self._running.handles[process] = _Handle(worker, process)
        process.start(late=late)
        self._poller.add(process)
        if not self.is_open:  # another thread closed the loader before this worker existed
            self._running.interrupt([handle], GRACE_SECONDS)

    def stop_worker(self, worker: int, /, *, wait: bool) -> None:
        handle = self._handles.pop(worker)
        self._poller.remove(handle.process)
        self._unsendable = [each for each in self._unsendable if each[0] != worker]
        if wait:
            self._running.interrupt([handle], GRACE_SECONDS)
        else:
            handle.process.hang_up()
            handle.leave_by = time.monotonic() + FINISH_SECONDS
            self._leaving.append(handle)

    def send(self, worker: int, command: Command, /) -> None:
        handle = self._handles[worker]
        handle.process.tasks.post(codec.write_command(command, handle.reader.returned()))

    def send_tasks(self, worker: int, tasks: Sequence[RunTask], /) -> None:
        handle = self._handles[worker]
        message, refusals = codec.write_sendable_tasks(tasks, handle.reader.returned())
        if refusals:
            self._unsendable += [(worker, each) for each in refusals]
        handle.unanswered += len(tasks) - len(refusals)
        handle.process.tasks.post(message)

    def return_memory(self) -> None:
        for handle in self._handles.values():
            if handle.reader.has_large_slots and (freed := handle.reader.returned()):
                handle.process.tasks.post(codec.write_tasks((), freed))

    def sleep(self, timeout: float | None, /) -> None:
        self._awake = self._poller.wait(0 if self._unsendable else timeout)

    def receive(self) -> Sequence[tuple[int, Event]]:
        events, self._unsendable = self._unsendable, []
        for process in self._awake:
            handle = self._running.handles[process]
            messages, requests, ended = self._poller.receive(process)
            for message in messages:
                event = codec.read_event(message, handle.reader)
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

    def hurry(self, hurried: bool, /) -> None:
        self._running.hurried = hurried

    def close(self) -> None:
        self._dispatcher = self._origin = None
        self._stop()

    def _reap(self) -> None:
        now = time.monotonic()
        gone = [h for h in self._leaving if h.process.has_exited() or now > (h.leave_by or 0)]
        self._leaving = [handle for handle in self._leaving if handle not in gone]
        self._running.interrupt(gone, 0)
