"""Asks the source for tasks, and takes their replies in the right order."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from typedmp._engine.contracts import Reply, Rules, Source, State, Task, Workers

Taken: TypeAlias = tuple[Task, State]
"""A task whose reply has been taken, and its shard's state before it."""


class Undelivered(NamedTuple):
    """What a resume has to load, and where each shard stood before that."""

    tasks: list[Task]
    states: list[State]
    next_shard: int


class Scheduler:
    """Keeps an epoch's order and position. It does not know which worker runs what.

    The source is asked at moments that only the program decides: `prefetch` times for each shard
    at the start, then once for each batch taken. A batch counts as done only once it has been
    taken, so the pending tasks are exactly what a resume loads again, and saving needs no pause.
    """

    def __init__(self, source: Source, rules: Rules) -> None:
        self.waiting: bool = False
        """True while `take` only waits, so that an interrupt loses nothing."""
        self.stopped: bool = False
        self.last_failed: bool = False
        """Set if the reply last taken did not reach the program, so that a resume redoes it."""
        self.taken: list[Taken] = []
        """Those since the caller last put a new list here."""
        self.rewound: Sequence[Taken] | None = None
        """While this is set, `undelivered` answers as if these had not been taken."""
        self._source, self._rules, self._in_order = source, rules, rules.in_order
        self._pending: deque[Task | Exception] = deque()
        """Tasks in their order. An error from the sampler is raised in its place among them."""
        self._held_back: deque[Task] = deque()
        """The last of those, for which the workers' window has no room yet."""
        self._submitted = 0
        self._states = list(source.states)
        self._turns = deque(range(len(self._states)))
        """The shards that have not ended. The first gets the next task."""
        self._turns.rotate(-rules.first_shard)
        self._last_taken: Taken | None = None

    def start(self, workers: Workers) -> None:
        asks = self._rules.prefetch * len(self._turns) if workers.reads_ahead else 0
        if asks and self._rules.first_task_alone:
            asks -= 1
            self._ask(workers)
            self.first_replies(workers)
        for _ in range(asks):
            self._ask(workers)

    def take(self, workers: Workers) -> tuple[int, Reply] | None:
        """Wait for the next reply, and return it with its shard. None at the end."""
        pending, reads_ahead = self._pending, workers.reads_ahead
        self._last_taken, self.last_failed = None, False
        while not self.stopped:
            if not pending and (reads_ahead or not self._ask(workers)):
                return None
            task = pending[0] if self._in_order else self._first_ready()
            if isinstance(task, Exception):
                pending.remove(task)
                if reads_ahead:
                    self._ask(workers)
                return 0, Reply("failed", error=task)
            if (reply := task.reply) is None:
                if self._held_back:
                    self._fill_window(workers)
                self.waiting = True
                workers.wait(task)
                self.waiting = False
                if (reply := task.reply) is None or self.stopped:
                    continue
            pending.remove(task)
            shard, task.reply = task.shard, None
            self._submitted -= 1
            self.taken.append(taken := (task, self._states[shard]))
            if reply.state is not None:
                self._states[shard] = reply.state
            if reply.outcome == "end":
                self._end_shard(shard, workers)
                return shard, reply
            self._last_taken = taken
            if self._turns and not self._in_order:  # the shard that has answered has room
                self._turns.rotate(-self._turns.index(shard))
            if reads_ahead:
                self._ask(workers)  # even if the sampler has ended, because torch's loader does
            return shard, reply
        return None

    def first_replies(self, workers: Workers) -> list[Reply]:
        """Wait for each shard's first reply, and take none."""
        for _ in range(0 if self._pending or workers.reads_ahead else len(self._turns)):
            self._ask(workers)
        firsts = {task.shard: task for task in reversed(self._tasks())}.values()
        for task in firsts:
            while task.reply is None and workers.usable:
                self._fill_window(workers)
                workers.wait(task)
        return [task.reply for task in firsts if task.reply is not None]

    def reopen_shards(self) -> None:
        """Ask the shards again after their end, as torch's loader does when it has no workers."""
        self._turns = deque(range(len(self._states)))

    def arrived(self) -> list[Reply]:
        """The replies that are here and not yet taken, in order."""
        return [task.reply for task in self._tasks() if task.reply is not None]

    def undelivered(self) -> Undelivered:
        tasks, states = self._tasks(), self._states.copy()
        failed = [self._last_taken] if self.last_failed and self._last_taken else []
        for task, before in reversed(failed if self.rewound is None else self.rewound):
            states[task.shard] = before
            tasks.insert(0, task)
        return Undelivered(tasks, states, tasks[0].shard if tasks else (self._turns or [0])[0])

    def stop(self) -> None:
        """Keep the position, and let go of all batches."""
        self.stopped = True
        for task in self._tasks():
            task.reply = None

    def _tasks(self) -> list[Task]:
        return [task for task in list(self._pending) if not isinstance(task, Exception)]

    def _first_ready(self) -> Task | Exception:
        ready = (task for task in self._pending if not isinstance(task, Exception) and task.reply)
        return next(ready, self._pending[0])

    def _ask(self, workers: Workers) -> bool:
        """Add the source's next task, if it has one."""
        try:
            task = self._source.next_task(self._turns[0]) if self._turns else None
        except Exception as error:
            self._pending.append(error)
            return True
        if task is not None:
            self._turns.rotate(-1)
            self._add(task, workers)
        if self._held_back:
            self._fill_window(workers)
        return task is not None

    def _add(self, task: Task, workers: Workers) -> None:
        self._pending.append(task)  # first, so that a resume has it if `submit` is interrupted
        if workers.window is not None:
            self._held_back.append(task)
        elif workers.reads_ahead:
            workers.submit(task)

    def _fill_window(self, workers: Workers) -> None:
        while self._held_back and self._submitted < (workers.window or 1):
            self._submitted += 1
            workers.submit(self._held_back.popleft())

    def _end_shard(self, shard: int, workers: Workers) -> None:
        self._turns.remove(shard)
        for task in self._tasks():
            if task.shard == shard:
                self._pending.remove(task)
        self._held_back = deque(task for task in self._held_back if task.shard != shard)
        self._submitted = len(self._tasks()) - len(self._held_back)
        for task in () if self._turns else self._source.last_tasks(self._states):
            self._add(task, workers)
        wanted = self._rules.prefetch * len(self._turns) if workers.reads_ahead else 0
        for _ in range(wanted - len(self._pending)):
            self._ask(workers)
