"""The one table that says which worker has which shard and which task."""

import itertools
import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Generic

from typedmp._engine.contracts import B, E, Reply, S, Source, Task, W
from typedmp._engine.executors.messages import (
    BeginEpoch,
    CancelTasks,
    CloseShard,
    OpenShard,
    RunTask,
)
from typedmp._engine.executors.protocol import Executor
from typedmp._random import mix


@dataclass(eq=False)
class WorkerRecord(Generic[W, S, B]):
    """What one worker has been asked, and has not yet answered."""

    number: int
    tasks: dict[int, Task[W, S, B]] = field(default_factory=dict[int, Task[W, S, B]])
    """By id, in the order in which it answers them."""
    unwanted: set[int] = field(default_factory=set[int])
    """The ids of tasks whose answers will be dropped."""
    ready: bool = False
    dead: bool = False
    retiring: bool = False
    pauses: int = 0
    sample: str | None = None
    """The index being loaded, known while a task is on its second attempt."""
    busy_since: float = 0.0
    """When it took up the task in hand."""

    @property
    def load(self) -> int:
        return len(self.tasks) + len(self.unwanted)

    @property
    def in_hand(self) -> Task[W, S, B] | None:
        """The wanted task that it is on."""
        first = next(iter(self.tasks), None)
        if first is None or not self.ready or any(each < first for each in self.unwanted):
            return None
        return self.tasks[first]


class Assignment(Generic[E, W, S, B]):
    """Gives each task to the holder of its shard or, if any worker may run it, to a free one."""

    def __init__(self, executor: Executor[E, W, S, B], *, tuning: bool) -> None:
        self.workers: dict[int, WorkerRecord[W, S, B]] = {}
        self.queue: deque[Task[W, S, B]] = deque()
        """Tasks that wait for a free worker."""
        self.depth = 1
        """How many tasks a worker may hold and still count as free."""
        self._executor, self._tuning = executor, tuning
        self._source: Source[E, W, S, B] | None = None
        self._holders: list[WorkerRecord[W, S, B]] = []
        self._states: list[S] = []
        """Each shard's state after its last answer, which may be ahead of the last delivery."""
        self._ids = itertools.count()
        self._serial = self._reopened = 0
        self._concurrent = False

    def begin(self, source: Source[E, W, S, B], workers: int, *, concurrent: bool) -> None:
        """Start an epoch on the workers that there are or, in a new pool, on this many."""
        self._source, self._states = source, list(source.states)
        self._concurrent = concurrent
        self._serial += 1
        self._reopened = 0
        self._executor.begin(self._serial, source.dispatcher)
        for number in range(0 if self.workers else workers):
            self._start(number)
        active = self.active()
        self._holders = [] if source.any_worker else _dealt(active, len(self._states))
        for worker in self.workers.values():
            self._introduce(worker, source, source.resume_key)

    def active(self) -> list[WorkerRecord[W, S, B]]:
        return [worker for worker in self.workers.values() if not worker.retiring]

    def submit(self, task: Task[W, S, B]) -> None:
        if self._holders:
            self._send(self._holders[task.shard], task)
        else:
            self.queue.append(task)

    def hand_out(self) -> None:
        """Give waiting tasks to the workers that have the least to do."""
        if not self.queue:
            return
        living = [each for each in self.active() if not each.dead]
        free = [each for each in living if each.ready] or living  # a start may take seconds
        for load in range(self.depth):
            for worker in free:
                if self.queue and worker.load == load:
                    self._send(worker, self.queue.popleft())

    def worker_of(self, task: Task[W, S, B]) -> WorkerRecord[W, S, B]:
        """The worker that has this task or, while it waits for one, the one longest busy."""
        workers = self.workers.values()
        having = (worker for worker in workers if task in worker.tasks.values())
        return next(having, None) or min(workers, key=lambda worker: worker.busy_since)

    def answer(
        self, worker: WorkerRecord[W, S, B], task_id: int, reply: Reply[S, B]
    ) -> Task[W, S, B] | None:
        """Give the reply to its task, and return that. None if it is no longer wanted."""
        worker.sample, worker.busy_since = None, time.perf_counter()
        task = worker.tasks.pop(task_id, None)
        if task is None or self._source is None:
            worker.unwanted.discard(task_id)
            return None
        if reply.state is not None:
            reply.state = self._source.merge(self._states[task.shard], task.work, reply.state)
            self._states[task.shard] = reply.state
        reply.worker, task.reply = worker.number, reply
        return task

    def withdraw(self, worker: WorkerRecord[W, S, B], ids: Iterable[int]) -> list[Task[W, S, B]]:
        """Take these tasks back from a worker, and return them."""
        tasks = {task_id: worker.tasks.pop(task_id) for task_id in list(ids)}
        worker.unwanted.update(tasks)
        if tasks and (self._tuning or self._executor.drops_unwanted_tasks):
            self._executor.send(worker.number, CancelTasks(list(tasks)))
        return list(tasks.values())

    def withdraw_where(self, is_unwanted: Callable[[Task[W, S, B]], bool]) -> None:
        self.queue = deque(itertools.filterfalse(is_unwanted, self.queue))
        for worker in self.workers.values():
            self.withdraw(worker, (n for n, task in worker.tasks.items() if is_unwanted(task)))

    def relieve(self, slow_since: float) -> None:
        """Take back the tasks that wait behind one that a worker has been on since that time."""
        for worker in () if self._holders else self.workers.values():
            if worker.load > 1 and worker.busy_since < slow_since:
                waiting = list(worker.tasks)[1 if worker.in_hand else 0 :]
                self.queue.extendleft(reversed(self.withdraw(worker, waiting)))

    def add_worker(self) -> None:
        worker = self._start(next(n for n in itertools.count() if n not in self.workers))
        if self._source is not None:
            self._introduce(worker, self._source, self._source.resume_key)

    def replace_worker(self, old: WorkerRecord[W, S, B]) -> None:
        """Start a worker in the place of this one, with its shards and its tasks."""
        self._executor.stop_worker(old.number, wait=True)
        new = self._start(old.number)
        self._holders = [new if holder is old else holder for holder in self._holders]
        if self._source is not None:
            self._introduce(new, self._source, self._new_resume_key(self._source))
        if self._holders:
            for task in old.tasks.values():
                self._send(new, task)
        else:
            self.queue.extendleft(reversed(old.tasks.values()))

    def remove_worker(self, worker: WorkerRecord[W, S, B]) -> None:
        """End a worker that has no shard and no wanted task."""
        del self.workers[worker.number]
        self._executor.stop_worker(worker.number, wait=False)

    def holds_shards(self, worker: WorkerRecord[W, S, B]) -> bool:
        return worker in self._holders

    def spread_shards(self) -> None:
        """Move shards from retiring and crowded workers to those with the fewest."""
        takers = [worker for worker in self.active() if worker.ready and not worker.dead]
        for shard, holder in enumerate(self._holders if takers else ()):
            taker, held = min(takers, key=self._holders.count), self._holders.count
            if not holder.dead and (holder.retiring or held(holder) > held(taker) + 1):
                self._move(shard, holder, taker)

    def _move(self, shard: int, old: WorkerRecord[W, S, B], new: WorkerRecord[W, S, B]) -> None:
        if self._source is None:
            return
        tasks = self.withdraw(old, (n for n, task in old.tasks.items() if task.shard == shard))
        self._executor.send(old.number, CloseShard(shard))
        self._holders[shard] = new
        resume_key = self._new_resume_key(self._source)
        self._executor.send(new.number, OpenShard(shard, self._states[shard], resume_key))
        for task in tasks:
            self._send(new, task)

    def _start(self, number: int) -> WorkerRecord[W, S, B]:
        self._executor.start_worker(number)
        self.workers[number] = WorkerRecord(number)
        return self.workers[number]

    def _introduce(
        self, worker: WorkerRecord[W, S, B], source: Source[E, W, S, B], resume_key: int
    ) -> None:
        states = {
            shard: state
            for shard, state in enumerate(self._states)
            if source.any_worker or self._holders[shard] is worker
        }
        flags = source.repeatable, self._concurrent, self._tuning
        command = BeginEpoch(self._serial, source.settings, states, resume_key, *flags)
        self._executor.send(worker.number, command)

    def _new_resume_key(self, source: Source[E, W, S, B]) -> int:
        self._reopened += 1
        return mix(source.resume_key, self._serial, self._reopened)

    def _send(self, worker: WorkerRecord[W, S, B], task: Task[W, S, B]) -> None:
        if not worker.tasks and not worker.unwanted:
            worker.busy_since = time.perf_counter()
        task_id = next(self._ids)
        worker.tasks[task_id] = task
        command = RunTask(task_id, task.shard, task.work, task.attempts > 1)
        self._executor.send(worker.number, command)


def _dealt(workers: list[WorkerRecord[W, S, B]], shards: int) -> list[WorkerRecord[W, S, B]]:
    return [workers[shard % len(workers)] for shard in range(shards)]
