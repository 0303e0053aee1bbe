"""A worker's inbox and runners, the same on a thread and in a process."""

import contextlib
import time
import traceback
from collections import deque
from collections.abc import Callable
from typing import Generic, assert_never

from typedmp._engine.contracts import B, E, OnSample, Reply, Runner, RunnerPlace, S, W, Workload
from typedmp._engine.executors.cpu_time import CpuTimer
from typedmp._engine.executors.messages import (
    Answered,
    BeginEpoch,
    CancelTasks,
    CloseShard,
    Command,
    EndEpoch,
    Event,
    LoadingSample,
    OpenShard,
    Pause,
    Paused,
    Ready,
    Resume,
    RunTask,
)
from typedmp._engine.streams import DispatcherLink
from typedmp._ipc import seconds_waiting_for_a_core

_INBOX_SECONDS = 0.002
"""How often a worker whose samples are in flight looks for new tasks."""

_WORTH_A_READING_SECONDS = 0.005
"""Asking the system how long a worker has waited for a core would slow quicker batches."""


class Host(Generic[E, W, S, B]):
    """Carries out one worker's commands, in order."""

    def __init__(
        self,
        worker: int,
        link_for: Callable[[int, int], DispatcherLink],
        report: Callable[[Event[S, B]], None],
        cpu_clock: Callable[[], float],
    ) -> None:
        """`link_for` takes an epoch's serial number and a shard."""
        self.workload: Workload[E, W, S, B] | Exception = RuntimeError("this worker has no dataset")
        """Or else the error that kept it from this worker."""
        self.inbox: deque[Command[E, S, W]] = deque()
        self._worker, self._link_for, self._report = worker, link_for, report
        self._cpu = CpuTimer(cpu_clock)
        self._epoch: BeginEpoch[E, S] | None = None
        self._runners: dict[int, Runner[W, S, B]] = {}
        self._cancelled: set[int] = set()
        self._prepared = 0
        """How many tasks at the front of the inbox their runners have been told of."""
        self._queued = 0.0

    def accept(self, command: Command[E, S, W]) -> None:
        if isinstance(command, CancelTasks):
            waiting = {each.task_id for each in self.inbox if isinstance(each, RunTask)}
            self._cancelled |= waiting.intersection(command.task_ids)
        else:
            self.inbox.append(command)

    def step(self) -> None:
        """Carry out the first command in the inbox, or wait a moment for its samples."""
        self._prepare()
        if self._epoch is not None and self._epoch.concurrent and self._is_loading(self.inbox[0]):
            return None  # so that tasks which arrive meanwhile are started too
        command = self.inbox.popleft()
        if isinstance(command, RunTask):
            self._prepared -= 1
            return self._report(Answered(command.task_id, self._run(command)))
        try:
            self._obey(command)
        except Exception:
            traceback.print_exc()  # a dataset failed to close or pause, and nobody is asking
        if isinstance(command, Pause):
            self._report(Paused())
        return None

    def close_runners(self) -> None:
        runners, self._runners = self._runners, {}
        with contextlib.ExitStack() as closing:
            for runner in runners.values():
                closing.callback(runner.close)

    def forget(self) -> None:
        """Let go of all that may refer to the dataset."""
        self.workload, self._epoch = RuntimeError("this worker has ended"), None
        self.inbox.clear()

    def _prepare(self) -> None:
        """Let runners start on the tasks that wait, up to the next command of another kind."""
        inbox = self.inbox
        while self._prepared < len(inbox) and isinstance(task := inbox[self._prepared], RunTask):
            self._prepared += 1
            if not task.names_samples:
                self._runners[task.shard].prepare(task.work)

    def _is_loading(self, command: Command[E, S, W]) -> bool:
        if not isinstance(command, RunTask) or command.task_id in self._cancelled:
            return False
        return not self._runners[command.shard].wait_for(command.work, _INBOX_SECONDS)

    def _run(self, task: RunTask[W]) -> Reply[S, B]:
        runner = self._runners[task.shard]
        if task.task_id in self._cancelled:
            self._cancelled.remove(task.task_id)
            runner.discard(task.work)
            return Reply("nothing")
        self._cpu.start(since_last=True)  # threads of the runner's may have worked meanwhile
        reply = runner.run(task.work, self._name_sample if task.names_samples else None)
        reply.cpu_seconds = self._cpu.stop(reply.seconds)
        tuning = self._epoch is not None and self._epoch.tuning
        if tuning or reply.seconds > _WORTH_A_READING_SECONDS:
            before, self._queued = self._queued, seconds_waiting_for_a_core()
            reply.core_wait_seconds = self._queued - before
        return reply

    def _name_sample(self, index: object) -> None:
        self._report(LoadingSample(None if index is None else str(index)))

    def _obey(
        self,
        command: BeginEpoch[E, S]
        | OpenShard[S]
        | CloseShard
        | CancelTasks
        | Pause
        | Resume
        | EndEpoch,
    ) -> None:
        match command:
            case BeginEpoch():
                self._begin(command)
            case OpenShard():
                self._open(command.shard, command.state, command.resume_key)
            case CloseShard():
                self._runners.pop(command.shard).close()
            case Pause():
                for runner in self._runners.values():
                    runner.pause()
            case Resume():
                for runner in self._runners.values():
                    runner.resume()
            case EndEpoch():
                self.close_runners()
            case CancelTasks():
                pass  # `accept` has dealt with it
            case _:
                assert_never(command)

    def _begin(self, epoch: BeginEpoch[E, S]) -> None:
        first, self._epoch = self._epoch is None, epoch
        try:
            self.close_runners()
        finally:
            for shard, state in epoch.states.items():
                self._open(shard, state, epoch.resume_key)
            self._cpu.always = epoch.tuning
            self._cpu.start()
            self._queued = seconds_waiting_for_a_core()
            if first:
                self._report(Ready())

    def _open(self, shard: int, state: S, resume_key: int) -> None:
        try:
            if isinstance(self.workload, Exception):
                raise self.workload
            if self._epoch is None:
                raise RuntimeError("no epoch has begun")
            place = RunnerPlace(self._worker, self._link_for(self._epoch.serial, shard), resume_key)
            self._runners[shard] = self.workload.open(self._epoch.settings, shard, state, place)
        except Exception as error:
            ends = self._epoch is None or not self._epoch.repeatable
            self._runners[shard] = BrokenRunner[W, S, B](error, ends=ends)


class SimpleRunner(Generic[W, S]):
    """The methods of a runner that does nothing between its tasks."""

    def prepare(self, work: W, /) -> None:
        pass

    def discard(self, work: W, /) -> None:
        pass

    def wait_for(self, work: W, seconds: float, /) -> bool:
        return True

    def current_state(self) -> S | None:
        return None

    def pause(self) -> None:
        pass

    def resume(self) -> None:
        pass

    def close(self) -> None:
        pass


class BrokenRunner(SimpleRunner[W, S], Generic[W, S, B]):
    """Stands in for a runner that could not be opened, and answers with that error."""

    def __init__(self, error: Exception, *, ends: bool) -> None:
        """A stream `ends` after one error. A map-style dataset has one for each batch."""
        self._error, self._ends = error, ends
        self._told = False

    def run(self, work: W, on_sample: OnSample | None, /) -> Reply[S, B]:
        told, self._told = self._told, True
        if told and self._ends:
            return Reply("end")
        return Reply("failed", started=time.perf_counter(), error=self._error)
