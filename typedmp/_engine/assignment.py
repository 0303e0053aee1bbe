"""The one table that says which worker has which shard and which task."""

import itertools
import time
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from typedmp._engine.contracts import Reply, Rules, Source, State, Task
from typedmp._engine.workers.executor import Executor
from typedmp._engine.workers.messages import BeginEpoch, CancelTasks, CloseShard, OpenShard, RunTask

_SLOW_START_SECONDS = 1.0


@dataclass(eq=False)
class WorkerRecord:
    """What one worker has been asked, and has not yet answered."""

    number: int
    tasks: dict[int, Task] = field(default_factory=dict[int, Task])
    """By id, in the order in which it answers them."""
    unwanted: set[int] = field(default_factory=set[int])
    """The ids of tasks whose answers will be dropped."""
    ready: bool = False
    dead: bool = False
    retiring: bool = False
    pauses: int = 0
    sample: str | None = None
    """The index being loaded, known only during a suspect task."""
    busy_since: float = 0.0
    """When it took up the task in hand."""

    @property
    def load(self) -> int:
        return len(self.tasks) + len(self.unwanted)

    @property
    def in_hand(self) -> Task | None:
        """The wanted task that it is on."""
        first = next(iter(self.tasks), None)
        if first is None or not self.ready or any(each < first for each in self.unwanted):
            return None
        return self.tasks[first]


class Assignment:
    """Gives each task to the holder of its shard or, if any worker may run it, to a free one."""

    def __init__(self, executor: Executor, *, tuning: bool) -> None:
        self.workers: dict[int, WorkerRecord] = {}
        self.queue: deque[Task] = deque()
        """Tasks that wait for a free worker."""
        self.depth = 1
        """How many tasks a worker may hold and still count as free."""
        self._executor, self._tuning = executor, tuning
        self._source: Source | None = None
        self._rules = Rules()
        self._holders: list[WorkerRecord] = []
        self._states: list[State] = []
        """Each shard's state after its last answer, which may be ahead of the last delivery."""
        self._ids, self._reopenings = itertools.count(), itertools.count(1)
        self._serial = 0

    def begin(self, source: Source, rules: Rules, workers: int) -> None:
        """Start an epoch on the workers that there are or, in a new pool, on this many."""
        self._source, self._rules, self._states = source, rules, list(source.states)
        self._serial += 1
        may_start_workers = self._tuning or rules.restarts > 0
        self._executor.begin(self._serial, source.dispatcher, may_start_workers)
        for number in range(0 if self.workers else workers):
            self._start(number, late=False)
        active, shards = self.active(), 0 if rules.any_worker else len(self._states)
        self._holders = [active[shard % len(active)] for shard in range(shards)]
        for worker in self.workers.values():
            self._introduce(worker, 0)

    def active(self) -> list[WorkerRecord]:
        return [worker for worker in self.workers.values() if not worker.retiring]

    def submit(self, task: Task) -> None:
        if self._holders:
            self.send(self._holders[task.shard], [task])
        else:
            self.queue.append(task)

    def send(self, worker: WorkerRecord, tasks: Sequence[Task]) -> None:
        """Give these tasks to a worker, in one message."""
        if not worker.tasks and not worker.unwanted:
            worker.busy_since = time.perf_counter()
        commands: list[RunTask] = []
        for task in tasks:
            worker.tasks[task_id := next(self._ids)] = task
            commands.append(RunTask(task_id, task.shard, task.work, task.is_suspect))
        self._executor.send_tasks(worker.number, commands)

    def hand_out(self, but_not: WorkerRecord | None = None) -> None:
        """Give waiting tasks to the workers that have the least to do."""
        if not self.queue:
            return
        living = [each for each in self.active() if not each.dead]
        living = [each for each in living if each is not but_not] or living
        free = [each for each in living if each.ready] or living  # a start may take seconds
        given = defaultdict[WorkerRecord, list[Task]](list)
        loads = [(worker, worker.load) for worker in free]
        for level in range(self.depth):
            for worker, load in loads:
                if self.queue and load <= level:
                    given[worker].append(self.queue.popleft())
        for worker, tasks in given.items():
            self.send(worker, tasks)

    def worker_of(self, task: Task) -> WorkerRecord:
        """The worker that has this task or, while it waits for one, the one longest busy."""
        workers = self.workers.values()
        having = (worker for worker in workers if task in worker.tasks.values())
        return next(having, None) or min(workers, key=lambda w: (not w.load, w.busy_since))

    def answer(self, worker: WorkerRecord, task_id: int, reply: Reply) -> Task | None:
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

    def withdraw_all(self) -> None:
        self.queue.clear()
        for worker in self.workers.values():
            self._take_back(worker, worker.tasks)

    def relieve(self, slow_since: float) -> None:
        """Take back the tasks that wait behind one that a worker has been on since that time.

        A worker that is slow to start gives up all of its tasks, once another has started.
        """
        any_is_ready = any(each.ready and not each.dead for each in self.active())
        for worker in () if self._holders else self.workers.values():
            is_behind = worker.ready and worker.load > 1 and worker.busy_since < slow_since
            is_late = not worker.ready and worker.busy_since < slow_since - _SLOW_START_SECONDS
            if is_behind or (is_late and any_is_ready):
                waiting = list(worker.tasks)[1 if worker.in_hand else 0 :]
                self.queue.extendleft(reversed(self._take_back(worker, waiting)))

    def add_worker(self) -> None:
        number = next(n for n in itertools.count() if n not in self.workers)
        self._introduce(self._start(number, late=True), 0)

    def replace_worker(self, old: WorkerRecord) -> None:
        """Start a worker in the place of this one, with its shards and its tasks."""
        self._executor.stop_worker(old.number, wait=True)
        new = self._start(old.number, late=True)
        self._holders = [new if holder is old else holder for holder in self._holders]
        self._introduce(new, next(self._reopenings))
        if self._holders:
            self.send(new, list(old.tasks.values()))
        else:
            self.queue.extendleft(reversed(old.tasks.values()))

    def remove_if_idle(self, worker: WorkerRecord) -> None:
        if not worker.tasks and worker not in self._holders:
            del self.workers[worker.number]
            self._executor.stop_worker(worker.number, wait=False)

    def spread_shards(self) -> None:
        """Move shards from retiring and crowded workers to those with the fewest."""
        takers = [worker for worker in self.active() if worker.ready and not worker.dead]
        for shard, old in enumerate(self._holders if takers else ()):
            new, held = min(takers, key=self._holders.count), self._holders.count
            if not old.dead and (old.retiring or held(old) > held(new) + 1):
                tasks = self._take_back(old, (n for n, t in old.tasks.items() if t.shard == shard))
                self._executor.send(old.number, CloseShard(shard))
                self._holders[shard] = new
                opening = OpenShard(shard, self._states[shard], next(self._reopenings))
                self._executor.send(new.number, opening)
                self.send(new, tasks)

    def _take_back(self, worker: WorkerRecord, ids: Iterable[int]) -> list[Task]:
        tasks = {task_id: worker.tasks.pop(task_id) for task_id in list(ids)}
        worker.unwanted.update(tasks)
        if tasks and (self._tuning or self._executor.drops_unwanted_tasks):
            self._executor.send(worker.number, CancelTasks(list(tasks)))
        return list(tasks.values())

    def _start(self, number: int, *, late: bool) -> WorkerRecord:
        self._executor.start_worker(number, late=late)
        self.workers[number] = WorkerRecord(number)
        return self.workers[number]

    def _introduce(self, worker: WorkerRecord, reopened: int) -> None:
        assert self._source is not None
        states = {
            shard: state
            for shard, state in enumerate(self._states)
            if not self._holders or self._holders[shard] is worker
        }
        orders = self._source.orders
        command = BeginEpoch(self._serial, orders, self._rules, states, reopened, self._tuning)
        self._executor.send(worker.number, command)
