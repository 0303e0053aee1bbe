"""A source of numbers, and an executor whose workers answer only when a test says so."""

from collections import deque

from typedmp._engine import Epoch, Meter, Reply, Rules, Task, WorkerPool
from typedmp._engine.workers import messages


class Numbers:
    """Each task's work is the next number. A shard's state is the last number that it loaded."""

    orders = dispatcher = step_watch = None

    def __init__(self, items, shards):
        self.items, self.states, self.asks = iter(items), [None] * shards, 0

    def last_tasks(self, states):
        return ()

    def next_task(self, shard):
        self.asks += 1
        item = next(self.items, None)
        if isinstance(item, Exception):
            raise item
        return None if item is None else Task(shard, item)

    def describe(self, work):
        return f"number {work}"

    def merge(self, before, work, update):
        return update

    def end(self):
        pass

    def split(self, work, most):
        return ()


class ScriptedExecutor:
    """Before each wait it asks `script` what happens. By default every worker answers one task."""

    shared_bytes, drops_unwanted_tasks, is_open = 0, True, True

    def __init__(self):
        self.inboxes, self.commands, self.events = {}, [], []
        self.script = lambda: [self.answer(each) for each, box in self.inboxes.items() if box]

    def answer(self, worker, outcome="batch"):
        task = self.inboxes[worker].popleft()
        batch = (lambda: task.work) if outcome == "batch" else None
        reply = Reply(outcome, batch, 1, state=task.work)
        self.events.append((worker, messages.Answered(task.task_id, reply)))

    def kill(self, worker):
        self.inboxes[worker].clear()
        self.events.append((worker, messages.Died()))

    def held(self):
        return {worker: [task.work for task in box] for worker, box in self.inboxes.items()}

    def start_worker(self, worker, *, late):
        self.inboxes[worker] = deque()
        self.events.append((worker, messages.Ready()))

    def stop_worker(self, worker, *, wait):
        del self.inboxes[worker]

    def send(self, worker, command):
        self.commands.append((worker, command))

    def send_tasks(self, worker, tasks):
        self.inboxes[worker] += tasks

    def sleep(self, timeout):
        if not self.events:
            self.script()
            assert self.events, "the engine waits for an answer that cannot come"

    def receive(self):
        events, self.events = self.events, []
        return events

    def name(self, worker):
        return f"worker {worker}"

    def cause_of_death(self, worker):
        return "was scripted away"

    def close(self):
        self.is_open = False

    def begin(self, serial, dispatcher, may_start_workers):
        pass

    def hurry(self, hurried):
        pass

    def return_memory(self):
        pass


class NoReview:
    reviews = False


def start(items, shards=2, workers=2, **rules):
    source, executor, meter = Numbers(items, shards), ScriptedExecutor(), Meter()
    pool = WorkerPool(executor, workers, meter)
    epoch = Epoch(
        source, pool, Rules(**{"prefetch": 2, "repeatable": True} | rules), NoReview(), meter
    )
    epoch.start()
    return epoch, source, executor


def rest(epoch):
    return list(iter(epoch.next, None))
