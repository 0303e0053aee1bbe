"""A loader's workers, for one epoch or for many."""

import time
from collections.abc import Callable
from typing import Generic, assert_never

from typedmp._engine.assignment import Assignment, WorkerRecord
from typedmp._engine.bundling import BUNDLE, BundlingTest
from typedmp._engine.contracts import B, E, Rules, S, Source, Task, W
from typedmp._engine.executors.messages import (
    Answered,
    Died,
    EndEpoch,
    LoadingSample,
    Pause,
    Paused,
    Ready,
    Resume,
)
from typedmp._engine.executors.protocol import Executor
from typedmp._engine.recovery import Recovery
from typedmp._engine.stats import Meter
from typedmp._engine.tuning.autopilot import Autopilot
from typedmp._engine.tuning.monitor import Monitor
from typedmp._engine.user_warnings import warn


class WorkerPool(Generic[E, W, S, B]):
    """Passes tasks to workers and replies back, with one wait and no thread of its own.

    Nothing that it holds refers back to it, so dropping it ends the workers at once.
    """

    reads_ahead = True

    def __init__(
        self,
        executor: Executor[E, W, S, B],
        workers: int,
        meter: Meter,
        monitor: Monitor | None = None,
    ) -> None:
        """With a `monitor`, the pool tunes itself, and `workers` is only the number to start."""
        self.executor = executor
        self.tuned_window = None if monitor is None else monitor.decision.read_ahead
        self._first_workers, self._meter = workers, meter
        self._assignment = Assignment(executor, tuning=monitor is not None)
        self._autopilot = monitor and Autopilot(self._assignment, executor, monitor)
        self._rules = Rules()
        self._recovery: Recovery[E, W, S, B] | None = None
        """None between epochs."""
        self._bundling: BundlingTest | None = None
        self._waiting = self._lost_a_worker = self._bundles = False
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

    def begin(self, source: Source[E, W, S, B], rules: Rules, /) -> None:
        self._half_done += 1
        self.executor.flushes = False
        self._rules, self._recovery = rules, Recovery(self.executor, rules, source.describe)
        self._assignment.begin(source, self._first_workers, concurrent=rules.concurrent)
        if self._autopilot:
            self._autopilot.begin(source)
        else:
            self.executor.bundle(1)
            self.tuned_window, self._bundles = None, False
            self._bundling = (
                BundlingTest(self._meter, rules.may_bundle) if rules.may_bundle else None
            )
        self._half_done -= 1

    def grow_only_while(self, dataset_is_unchanged: Callable[[], bool]) -> None:
        if self._autopilot:
            self._autopilot.dataset_is_unchanged = dataset_is_unchanged

    def forget_next_epoch(self) -> None:
        """Throw away what has been read of the next epoch, since the dataset has changed."""
        if self._autopilot and self.usable:
            self._half_done += 1
            self._autopilot.forget_next_epoch()
            self._half_done -= 1

    def submit(self, task: Task[W, S, B], /) -> Task[W, S, B]:
        self._half_done += 1
        try:
            if self._autopilot:
                task = self._autopilot.submit(task)
            else:
                self._assignment.submit(task)
            if self._bundles and self._bundling and self._bundling.is_worthwhile() is False:
                self._bundle(1, read_ahead=self._rules.prefetch)
        except Exception:
            self._raise_unless_closed()
        self._half_done -= 1
        return task

    def wait(self, task: Task[W, S, B], /) -> None:
        if (recovery := self._recovery) is None:
            return
        if not self.usable:
            raise RuntimeError("this iterator's workers were stopped in mid-epoch")
        for worker in self._assignment.workers.values():
            if worker.dead and (worker.tasks or self._autopilot):
                self._recover(worker, recovery)
                return
        self._half_done += 1
        # Bundles begin only when the loop has to wait, since they could gain nothing otherwise.
        if not self._bundles and self._bundling is not None and self._bundling.is_worthwhile():
            self._bundle(BUNDLE, read_ahead=2 * BUNDLE)
            recovery.bundle = BUNDLE
        self._assignment.hand_out()
        self.executor.flush()
        self._half_done -= 1
        timeout = self._rules.timeout and recovery.timeout_for(self._assignment.worker_of(task))
        if not self._exchange_until_progress(timeout):
            self._recover(self._assignment.worker_of(task), recovery)

    def attend(self, room: int, /) -> None:
        if self._autopilot:
            self._autopilot.room = room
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
            self.executor.send(worker.number, Pause())
        self._half_done -= 1
        # A dead worker reads nothing, and is for next() to report.
        while recovery is not None and self.usable:
            late = [each for each in assignment.workers.values() if each.pauses and not each.dead]
            if not late:
                return
            timeout = self._rules.timeout and recovery.timeout_for(late[0])
            if not self._exchange_until_progress(timeout):
                raise recovery.error_for(late[0])

    def resume(self) -> None:
        self._half_done += 1
        for number in self._assignment.workers:
            self.executor.send(number, Resume())
        if self._autopilot:
            self._autopilot.paused = False
        self._half_done -= 1

    def end(self, *, whole: bool) -> None:
        if self._waiting or not self.usable:
            self.close()  # that wakes the thread that waits, which must not read the next epoch
            return
        self._half_done += 1
        self._recovery, self.executor.flushes = None, whole
        early = self._autopilot.end() if self._autopilot else ()
        self._assignment.withdraw_where(lambda task: task not in early)
        self._assignment.hand_out()
        for number in () if early else self._assignment.workers:
            self.executor.send(number, EndEpoch())
        self._half_done -= 1

    def close(self, *, whole: bool = False) -> None:
        self._recovery = None
        self.executor.flushes |= whole
        self.executor.close()

    def _bundle(self, tasks: int, *, read_ahead: int) -> None:
        self._bundles, self.tuned_window = tasks > 1, read_ahead * self.size
        self.executor.bundle(tasks)

    def _exchange_until_progress(self, timeout: float) -> bool:
        """False if no worker got anything done within `timeout`, where 0 means no limit."""
        deadline, self._deadline = self._deadline or time.monotonic() + timeout, None
        while True:
            left = max(0.0, deadline - time.monotonic()) if timeout else None
            window = self.tuned_window
            if self._exchange(self._autopilot.longest_sleep(left) if self._autopilot else left):
                return True
            if self.tuned_window != window:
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
                    case Answered():
                        task = self._assignment.answer(worker, event.task_id, event.reply)
                        if self._autopilot and task is not None:
                            self._autopilot.answered(task, event.reply)
                    case LoadingSample():
                        worker.sample = event.index
                        continue
                    case Ready():
                        worker.ready, worker.busy_since = True, time.perf_counter()
                    case Paused():
                        worker.pauses -= 1
                    case Died():
                        worker.dead = True
                    case _:
                        assert_never(event)
                progress = True
            if self._autopilot:
                self.tuned_window = self._autopilot.steer()
            self._half_done -= 1
        except Exception:
            self._raise_unless_closed()
        return progress or not self.executor.is_open

    def _raise_unless_closed(self) -> None:
        """Call while handling an error. It is expected if another thread has closed the pool."""
        if self.executor.is_open:
            raise

    def _recover(self, worker: WorkerRecord[W, S, B], recovery: Recovery[E, W, S, B]) -> None:
        """Replace a worker that died or timed out and resend its work, or else raise."""
        try:
            errors = [recovery.error_for(worker)]
            if self._autopilot and self._autopilot.can_do_without(worker):
                self._half_done += 1
                self._autopilot.do_without(worker)
                self._half_done -= 1
                warn(f"Going on without a worker that had no batch of this epoch: {errors[0]}")
            elif recovery.allows_restart(worker, errors[0]):
                self._half_done += 1
                self._assignment.replace_worker(worker)
                self._assignment.hand_out()
                self._half_done -= 1
                self._meter.totals.restarts += 1
                warn(f"Restarting a worker: {errors[0]}")
            else:
                self._lost_a_worker = worker.dead  # after a timeout, another next() waits again
                raise errors.pop()  # left in a variable, it would keep itself and the workers alive
        except Exception:
            self._raise_unless_closed()
