"""The loop that every worker runs, on a thread or in a process."""

import contextlib
import time
import traceback
from collections import deque
from collections.abc import Sequence
from typing import Protocol

from typedmp._engine.contracts import (
    BeforeSample,
    Fetcher,
    Outcome,
    Reply,
    ShardPlace,
    State,
    Work,
    Workload,
)
from typedmp._engine.streams import DispatcherLink
from typedmp._engine.workers import messages
from typedmp._engine.workers.cpu_time import CpuTimer
from typedmp._engine.workers.messages import Command, Event, RunTask
from typedmp._errors import StateError
from typedmp._ipc import StopWorker, seconds_waiting_for_a_core

_INBOX_SECONDS = 0.002
"""How often a worker whose samples are in flight looks for new tasks."""

_WORTH_A_READING_SECONDS = 0.005
"""Asking the system how long a worker has waited for a core would slow quicker batches."""


class Connection(Protocol):
    """A worker's link to the training process, and what differs from one kind to the next."""

    number: int
    is_thread: bool

    def load_workload(self) -> Workload: ...

    def receive(self, *, wait: bool) -> Sequence[Command]:
        """The commands that have come. A wait raises `StopWorker` or `EOFError` at a hang-up."""
        ...

    def send(self, event: Event, /) -> None: ...

    def link_for(self, serial: int, shard: int, /) -> DispatcherLink: ...

    def set_busy(self, busy: bool, /) -> None:
        """Say whether the user's code, which a hurried stop may interrupt, is about to run."""

    def stop_if_asked(self, index: object = None, /) -> None:
        """Raise `StopWorker` if the training process has hung up."""

    def patience(self) -> float:
        """How long samples that are in flight may take to finish."""
        ...

    def cpu_seconds(self) -> float: ...

    def prepare_to_leave(self) -> None:
        """Let the closing of the dataset run undisturbed."""


def serve(connection: Connection) -> None:
    """Carry out the training process's commands, in order, until it hangs up."""
    worker = _Worker(connection)
    try:
        worker.run()
    finally:
        worker.leave()


class _Worker:
    """One worker's inbox and fetchers."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._workload: Workload | Exception = RuntimeError("this worker has no dataset")
        """Or else the error that kept it from this worker."""
        self._epoch: messages.BeginEpoch | None = None
        self._fetchers: dict[int, Fetcher] = {}
        self._inbox: deque[Command] = deque()
        self._cancelled: set[int] = set()
        self._prepared: set[int] = set()
        self._concurrent = self._looks_ahead = False
        self._cpu = CpuTimer(connection.cpu_seconds)
        self._core_wait = 0.0

    def run(self) -> None:
        connection, inbox = self._connection, self._inbox
        try:
            self._workload = workload = connection.load_workload()
            if not connection.is_thread:
                workload.enter_process()
            del workload  # `leave` has to drop the last reference
        except Exception as error:
            self._workload = error
        while True:
            if not inbox:
                connection.set_busy(False)
                self._accept(connection.receive(wait=True))
                continue
            if self._looks_ahead:
                self._accept(connection.receive(wait=False))
            # Closing a dataset is never interrupted.
            connection.set_busy(not isinstance(inbox[0], messages.EndEpoch))
            if isinstance(command := inbox[0], RunTask):
                connection.stop_if_asked()
                if self._concurrent and self._is_still_loading(command):
                    continue  # so that tasks which arrive meanwhile are started too
                inbox.popleft()
                connection.send(messages.Answered(command.task_id, self._answer(command)))
            else:
                self._obey(inbox.popleft())

    def leave(self) -> None:
        try:
            self._connection.prepare_to_leave()
            self._close_fetchers()
        finally:
            workload, self._workload, self._epoch = self._workload, RuntimeError("it ended"), None
            self._inbox.clear()
            if not (isinstance(workload, Exception) or self._connection.is_thread):
                workload.leave_process()

    def _accept(self, commands: Sequence[Command]) -> None:
        for command in commands:
            if isinstance(command, messages.CancelTasks):
                waiting = {each.task_id for each in self._inbox if isinstance(each, RunTask)}
                self._cancelled |= waiting.intersection(command.task_ids)
            else:
                self._inbox.append(command)

    def _is_still_loading(self, first: RunTask) -> bool:
        """Start the tasks at the front of the inbox, and wait a moment for the first."""
        for task in self._inbox:
            if not isinstance(task, RunTask) or task.is_suspect:
                break
            if task.task_id not in self._prepared and task.task_id not in self._cancelled:
                self._prepared.add(task.task_id)
                self._fetchers[task.shard].prepare(task.work)
        if first.task_id in self._cancelled:
            return False
        return not self._fetchers[first.shard].wait_for(first.work, _INBOX_SECONDS)

    def _answer(self, task: RunTask) -> Reply:
        fetcher, connection = self._fetchers[task.shard], self._connection
        self._prepared.discard(task.task_id)
        if task.task_id in self._cancelled:
            self._cancelled.remove(task.task_id)
            fetcher.discard(task.work)
            return Reply("nothing")
        self._cpu.start(since_last=True)  # threads of the fetcher's may have worked meanwhile
        try:
            reply = fetcher.fetch(
                task.work, self._announce if task.is_suspect else connection.stop_if_asked
            )
        except BaseException as error:  # such as SystemExit, which would end a thread in silence
            if isinstance(error, StopWorker) or not connection.is_thread:
                raise
            reply = Reply("failed", error=error)
        seconds = reply.seconds
        reply.cpu_seconds = self._cpu.stop(seconds)
        if self._cpu.always or seconds > _WORTH_A_READING_SECONDS:
            before, self._core_wait = self._core_wait, seconds_waiting_for_a_core()
            reply.core_wait_seconds = self._core_wait - before
        return reply

    def _announce(self, index: object) -> None:
        self._connection.stop_if_asked()
        self._connection.send(messages.LoadingSample(None if index is None else str(index)))

    def _obey(self, command: Command) -> None:
        is_starting = self._epoch is None
        try:
            if isinstance(command, messages.BeginEpoch):
                self._begin(command)
            elif isinstance(command, messages.OpenShard):
                self._open(command.shard, command.state, command.reopened)
            elif isinstance(command, messages.CloseShard):
                self._fetchers.pop(command.shard).close(self._connection.patience())
            elif isinstance(command, messages.EndEpoch):
                self._close_fetchers()
            else:
                for fetcher in self._fetchers.values():
                    fetcher.pause() if isinstance(command, messages.Pause) else fetcher.resume()
        except Exception:
            traceback.print_exc()  # a dataset failed to close or pause, and nobody is asking
        if isinstance(command, messages.Pause):
            self._connection.send(messages.Paused())
        elif is_starting:
            self._connection.send(messages.Ready())

    def _begin(self, epoch: messages.BeginEpoch) -> None:
        self._epoch = epoch
        self._concurrent, self._cpu.always = epoch.rules.concurrent, epoch.tuning
        self._looks_ahead = epoch.tuning or self._concurrent or self._connection.is_thread
        try:
            self._close_fetchers()
        finally:
            for shard, state in epoch.states.items():
                self._open(shard, state, epoch.reopened)
            self._cpu.start()
            self._core_wait = seconds_waiting_for_a_core()

    def _open(self, shard: int, state: State, reopened: int) -> None:
        epoch, connection = self._epoch, self._connection
        assert epoch is not None
        try:
            if isinstance(self._workload, Exception):
                raise self._workload
            link = connection.link_for(epoch.serial, shard)
            place = ShardPlace(shard, state, connection.number, link, reopened)
            self._fetchers[shard] = self._workload.open(epoch.orders, place)
        except Exception as error:
            self._fetchers[shard] = _BrokenFetcher(error, ends=not epoch.rules.repeatable)

    def _close_fetchers(self) -> None:
        fetchers, self._fetchers = self._fetchers, {}
        with contextlib.ExitStack() as closing:
            for fetcher in fetchers.values():
                closing.callback(fetcher.close, self._connection.patience())


class _BrokenFetcher(Fetcher):
    """Stands in for a fetcher that could not be opened, and answers with that error."""

    def __init__(self, error: Exception, *, ends: bool) -> None:
        """A stream `ends` after one error. A map-style dataset has one for each batch."""
        self._error, self._ends = error, ends
        self._told = False

    def fetch(self, work: Work, before_sample: BeforeSample | None, /) -> Reply:
        told, self._told = self._told, True
        if told and self._ends:
            return Reply("end")
        outcome: Outcome = "refused" if isinstance(self._error, StateError) else "failed"
        return Reply(outcome, started=time.perf_counter(), error=self._error)
