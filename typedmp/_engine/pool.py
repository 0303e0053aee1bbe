"""A loader's workers, for one epoch or for many."""

import time
from typing import assert_never

from typedmp._engine.assignment import Assignment, WorkerRecord
from typedmp._engine.contracts import Rules, Source, Task
from typedmp._engine.recovery import Recovery
from typedmp._engine.stats import Meter
from typedmp._engine.tuning.autopilot import Autopilot
from typedmp._engine.tuning.monitor import Monitor
from typedmp._engine.user_warnings import warn
from typedmp._engine.workers import messages
from typedmp._engine.workers.executor import Executor


class WorkerPool:
    """Passes tasks to workers and replies back, with one wait and no thread of its own.

    Nothing that it holds refers back to it, so dropping it ends the workers at once.
    """

    def __init__(
        self, executor: Executor, workers: int, meter: Meter, monitor: Monitor | None = None
    ) -> None:
        """With a `monitor`, the pool tunes itself, and `workers` is only the number to start."""
        self.executor: Executor = executor
        self.reads_ahead: bool = True
        self.window = None if monitor is None else monitor.decision.read_ahead
        self._first_workers, self._meter = workers, meter
        self._assignment = Assignment(executor, tuning=monitor is not None)
        self._autopilot = monitor and Autopilot(self._assignment, executor, monitor)
        self._timeout = 0.0
        self._recovery: Recovery | None = None
        """None between epochs."""
        self._waiting = self._lost_a_worker = self._hurried = False
        self._deadline: float | None = None
        self._half_done = 0
        """Above zero while a message is half read or written. If Ctrl-C lands then, it stays so:
        the channels cannot be trusted, and the epoch stops the workers."""

    @property
    def usable(self) -> bool:
        return not (self._half_done or self._lost_a_worker) and self.executor.is_open

    @property
    def size(self) -> int:
        return len(self._assignment.workers)

    @property
    def hurried(self) -> bool:
        return self._hurried

    @hurried.setter
    def hurried(self, hurried: bool) -> None:
        if hurried != self._hurried:
            self._hurried = hurried
            self.executor.hurry(hurried)

    def begin(self, source: Source, rules: Rules, /) -> None:
        self._half_done += 1
        self._timeout, self._deadline = rules.timeout, None
        self._recovery = Recovery(self.executor, rules, source.describe)
        self._assignment.begin(source, rules, self._first_workers)
        if self._autopilot:
            self._autopilot.begin(source, rules)
        self._half_done -= 1

    def submit(self, task: Task, /) -> None:
        self._half_done += 1
        try:
            (self._autopilot or self._assignment).submit(task)
        except Exception:
            self._raise_unless_closed()
        self._half_done -= 1

    def wait(self, task: Task, /) -> None:
        if (recovery := self._recovery) is None:
            return
        if not self.usable:
            raise RuntimeError("this iterator's workers were stopped in mid-epoch")
        for worker in self._assignment.workers.values():
            if worker.dead and (worker.tasks or self._autopilot):
                self._recover(worker, recovery)
                return
        self._half_done += 1
        if self._autopilot:
            self._autopilot.hand_out()
        self.executor.return_memory()
        self._half_done -= 1
        timeout = self._timeout and recovery.timeout_for(self._assignment.worker_of(task))
        if not self._exchange_until_progress(timeout):
            self._recover(self._assignment.worker_of(task), recovery)

    def attend(self) -> None:
        if not self._autopilot or self._autopilot.is_due():
            self._exchange(0)

    def current_state(self, shard: int, /) -> None:
        return None

    def pause(self) -> None:
        assignment, recovery = self._assignment, self._recovery
        if self._autopilot:
            self._autopilot.paused = True
        self._half_done += 1
        for worker in assignment.workers.values():
            worker.pauses += 1
            self.executor.send(worker.number, messages.Pause())
        self._half_done -= 1
        # A dead worker reads nothing, and is for next() to report.
        while recovery is not None and self.usable:
            late = [each for each in assignment.workers.values() if each.pauses and not each.dead]
            if not late:
                return
            if not self._exchange_until_progress(self._timeout and recovery.timeout_for(late[0])):
                raise recovery.error_for(late[0])

    def resume(self) -> None:
        self._half_done += 1
        for number in self._assignment.workers:
            self.executor.send(number, messages.Resume())
        if self._autopilot:
            self._autopilot.paused = False
        self._half_done -= 1

    def end(self) -> None:
        if self._waiting or not self.usable:
            self.close()  # that wakes the thread that waits, which must not read the next epoch
            return
        self._half_done += 1
        self._recovery = None
        self._assignment.withdraw_all()
        for number in self._assignment.workers:
            self.executor.send(number, messages.EndEpoch())
        self._half_done -= 1

    def close(self) -> None:
        self._recovery = None
        self.executor.close()

    def _exchange_until_progress(self, timeout: float) -> bool:
        """False if no worker got anything done within `timeout`, where 0 means no limit."""
        deadline, self._deadline = self._deadline or time.monotonic() + timeout, None
        while True:
            left = max(0.0, deadline - time.monotonic()) if timeout else None
            window = self.window
            if self._exchange(self._autopilot.longest_sleep(left) if self._autopilot else left):
                return True
            if self.window != window:
                self._deadline = deadline  # the scheduler adds tasks, and then waits on
                return True
            if timeout and time.monotonic() >= deadline:
                return False

    def _exchange(self, timeout: float | None) -> bool:
        """Wait for any worker, then take in what has come. True if that was progress."""
        progress = False
        try:
            self._waiting = True
            try:
                if self._autopilot:
                    self._autopilot.measure_memory()
                self.executor.sleep(timeout)
            finally:
                self._waiting = False
            self._half_done += 1
            for number, event in self.executor.receive():
                worker = self._assignment.workers[number]
                match event:
                    case messages.Answered():
                        task = self._assignment.answer(worker, event.task_id, event.reply)
                        if self._autopilot and task is not None:
                            self._autopilot.answered(task, event.reply)
                    case messages.LoadingSample():
                        worker.sample = event.index
                        continue
                    case messages.Ready():
                        worker.ready, worker.busy_since = True, time.perf_counter()
                    case messages.Paused():
                        worker.pauses -= 1
                    case messages.Died():
                        worker.dead = True
                    case _:
                        assert_never(event)
                progress = True
            if self._autopilot:
                self.window = self._autopilot.steer()
            self._half_done -= 1
        except Exception:
            self._raise_unless_closed()
        return progress or not self.executor.is_open

    def _raise_unless_closed(self) -> None:
        """Call while handling an error. It is expected if another thread has closed the pool."""
        if self.executor.is_open:
            raise

    def _recover(self, worker: WorkerRecord, recovery: Recovery) -> None:
        """Replace a worker that died or timed out and resend its work, or else raise."""
        try:
            errors = [recovery.error_for(worker)]
            if not recovery.allows_restart(worker, errors[0]):
                self._lost_a_worker = worker.dead  # after a timeout, another next() waits again
                raise errors.pop()  # left in a variable, it would keep itself and the workers alive
            self._half_done += 1
            self._assignment.replace_worker(worker)
            self._half_done -= 1
            self._meter.totals.restarts += 1
            warn(f"Restarting a worker: {errors[0]}")
        except Exception:
            self._raise_unless_closed()
