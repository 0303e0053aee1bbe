"""Hands an epoch's tasks to the lanes, and takes their replies in the right order."""

from collections import deque

from typedmp._engine.plan import Executor, Plan, Reply, Task

_FROM_THE_FEED = -1


class Scheduler:
    """A task is pending until it is taken, so what is pending is exactly what a resume redoes."""

    def __init__(self, plan: Plan, executor: Executor) -> None:
        self.pending: deque[Task] = deque()
        self.can_retry: bool = False
        """Whether nothing is lost if `take` is interrupted now."""
        self._plan = plan
        self._feed = plan.feed
        self._executor: Executor | None = executor
        self._ahead = executor.reads_ahead
        self._states = list(plan.lane_states)
        self._taken: tuple[Task, object] | None = None
        """The task last taken, and its lane's state before it."""
        self._failed: tuple[Task, object] | None = None
        self._feeding = True
        lanes = deque(range(len(self._states)))
        lanes.rotate(-plan.first_lane)
        self._turns = lanes * plan.prefetch
        """One entry for each task that a lane has room for."""

    def start(self) -> None:
        if self._executor is not None:
            self._executor.begin(self._plan)
            while self._ahead and self._issue(self._executor):
                pass

    def peek(self) -> Task | None:
        """The task that `take` would return now, if that needs no waiting."""
        if self._plan.in_order:
            return self.pending[0] if self.pending and self.pending[0].reply else None
        return next((task for task in self.pending if task.reply), None)

    def take(self) -> Reply | None:
        """Wait for the next reply and commit to it. None at the end, and once stopped."""
        pending, self.can_retry = self.pending, False
        self._taken = self._failed = None
        while (executor := self._executor) is not None:
            if not pending and not self._issue(executor):
                return None
            task = pending[0] if self._plan.in_order else self.peek()
            if task is None or (reply := task.reply) is None:
                if not executor.usable:
                    raise RuntimeError("this iterator's workers were stopped in mid-epoch")
                # A stream that is interrupted in this very thread has lost its place.
                self.can_retry = self._ahead or pending[0].work is not None
                executor.wait(pending[0])
                self.can_retry = False
                continue
            while reply.notices:  # first, because a warning may have been made an error
                notice, *reply.notices = reply.notices
                self._plan.on_notice(task.lane, notice)
            pending.remove(task)
            if task.number == _FROM_THE_FEED:
                return reply
            task.reply = None
            before, self._states[task.lane] = self._states[task.lane], reply.state
            if reply.outcome == "end":
                self._retire(task.lane)
                continue
            self._taken = task, before
            self._turns.append(task.lane)
            if self._ahead:
                self._issue(executor)
            return reply
        return None

    def fail(self) -> None:
        """The reply last taken ended in an error: until the next `take`, a resume redoes it."""
        self._failed = self._taken

    def undelivered(self) -> list[Task]:
        tasks = [task for task in self.pending if task.number != _FROM_THE_FEED]
        if self._failed is None:
            return tasks
        return sorted([self._failed[0], *tasks], key=lambda task: task.number)

    def lane_states(self) -> list[object]:
        """Each lane's state after the last batch delivered from it."""
        states = self._states.copy()
        if self._failed is not None:
            states[self._failed[0].lane] = self._failed[1]
        return states

    def next_lane(self) -> int:
        if self._failed is not None:
            return self._failed[0].lane
        return self.pending[0].lane if self.pending else self._turns[0] if self._turns else 0

    def stop(self) -> None:
        """Keep the position, and let go of the executor and of all batches."""
        self._executor = None
        for task in self.pending:
            task.reply = None

    def _issue(self, executor: Executor) -> bool:
        if not (self._feeding and self._turns):
            return False
        try:
            work = self._feed.next_work()
        except Exception as error:
            # Raised in its place in the order, so that the batches before it are not lost.
            self.pending.append(Task(_FROM_THE_FEED, 0, None, Reply("failed", error=error)))
            self._feeding = False
            return True
        if work is None:
            self._feeding = False
            return False
        task = Task(work[0], self._turns.popleft(), work[1])
        self.pending.append(task)
        executor.submit(task)
        return True

    def _retire(self, lane: int) -> None:
        for task in [task for task in self.pending if task.lane == lane]:
            self.pending.remove(task)
