"""Asks the source for tasks, and takes their replies in the right order."""

from collections import deque
from typing import Generic

from typedmp._engine.contracts import (
    B,
    Direct,
    E,
    Loaded,
    Reply,
    Rules,
    S,
    Source,
    Task,
    W,
    Workers,
)


class Scheduler(Generic[E, W, S, B]):
    """Keeps an epoch's order and position. It does not know which worker runs what.

    A batch counts as done only once it has been taken. So the pending tasks are exactly what a
    resume loads again, and a checkpoint needs no pause.
    """

    def __init__(self, source: Source[E, W, S, B], rules: Rules) -> None:
        self.waiting: bool = False
        """True while `take` only waits, so that an interrupt loses nothing."""
        self.stopped: bool = False
        self._source = source
        self._in_order = rules.in_order
        self._prefetch = rules.prefetch
        self._pending: deque[Task[W, S, B] | Exception] = deque()
        """Tasks in their order. An error from the sampler is raised in its place among them."""
        self._states = list(source.states)
        self._turns = deque(range(len(self._states)))
        """The shards that have not ended. The first gets the next task."""
        self._turns.rotate(-source.first_shard)
        self._owed = 0
        """How often the source is still to be asked. As in torch, an ask in vain counts too."""
        self._source_is_dry = False
        self._taken: tuple[Task[W, S, B], S] | None = None
        """The task last taken, and its shard's state before it."""
        self._failed: tuple[Task[W, S, B], S] | None = None
        self._taken_directly: Direct[S, B] | None = None

    def start(self, workers: Workers[E, W, S, B]) -> None:
        if workers.reads_ahead:
            self._owed = self._window()
            self._top_up(workers)

    def take(self, workers: Workers[E, W, S, B]) -> tuple[int, Reply[S, B]] | None:
        """Wait for the next reply, and return it with its shard. None at the end."""
        pending = self._pending
        self._taken = self._failed = self._taken_directly = None
        while not self.stopped:
            if not pending and (workers.reads_ahead or not self._ask(workers)):
                return None
            task = pending[0] if self._in_order else self._first_ready()
            if isinstance(task, Exception):
                pending.remove(task)
                self._replace_taken(workers)
                return 0, Reply("failed", error=task)
            if (reply := task.reply) is None:
                self.waiting = True
                workers.wait(task)
                self.waiting = False
                if workers.tuned_window is not None:
                    self._top_up(workers)
                continue
            pending.remove(task)
            task.reply, before = None, self._states[task.shard]
            if reply.state is not None:
                self._states[task.shard] = reply.state
            if reply.outcome == "end":
                self._end_shard(task.shard, workers)
                return task.shard, reply
            self._taken = task, before
            if not self._in_order:  # the shard that has just answered is the one with room
                self._turns.rotate(-self._turns.index(task.shard))
            self._replace_taken(workers)
            return task.shard, reply
        return None

    def take_directly(self, direct: Direct[S, B]) -> Loaded[B] | None:
        """Load the next batch with no task. None if it is left to `take`, as a failure is."""
        self._taken = self._failed = self._taken_directly = None
        if not direct.claim():
            return None
        self.waiting = True
        loaded = direct.load()
        self.waiting = False
        if self.stopped:
            return None
        if not isinstance(loaded, Reply):
            self._taken_directly = direct
            direct.advance()
            return loaded
        if (task := self._source.next_task(0)) is not None:  # the same batch, as it did not advance
            task.reply = loaded
            self._pending.append(task)
        return None

    def reopen_shards(self) -> None:
        """Ask the shards again after their end, as torch's loader does when it has no workers."""
        self._turns = deque(range(len(self._states)))

    def arrived(self) -> list[Reply[S, B]]:
        """The replies that are here and not yet taken, in order."""
        return [task.reply for task in self._tasks() if task.reply is not None]

    def room_for_next_epoch(self) -> int:
        return self._window() - len(self._pending) if self._source_is_dry else 0

    def set_failed(self, failed: bool) -> None:
        """If the reply last taken ended in an error, a resume redoes it until the next `take`."""
        self._failed = self._taken if failed else None
        if failed and self._taken_directly is not None:
            self._taken_directly.go_back()

    def undelivered(self) -> list[Task[W, S, B]]:
        return self._tasks() if self._failed is None else [self._failed[0], *self._tasks()]

    def states(self) -> list[S]:
        """Each shard's state after the last batch delivered from it."""
        states = self._states.copy()
        if self._failed is not None:
            states[self._failed[0].shard] = self._failed[1]
        return states

    def next_shard(self) -> int:
        """The shard whose batch comes next."""
        return next((task.shard for task in self.undelivered()), (self._turns or [0])[0])

    def stop(self) -> None:
        """Keep the position, and let go of all batches."""
        self.stopped, self._taken_directly = True, None
        for task in self._tasks():
            task.reply = None

    def _tasks(self) -> list[Task[W, S, B]]:
        return [task for task in list(self._pending) if not isinstance(task, Exception)]

    def _first_ready(self) -> Task[W, S, B] | Exception:
        ready = (task for task in self._pending if not isinstance(task, Exception) and task.reply)
        return next(ready, self._pending[0])

    def _window(self) -> int:
        return self._prefetch * len(self._turns)

    def _replace_taken(self, workers: Workers[E, W, S, B]) -> None:
        if workers.reads_ahead:
            self._owed += 1
            self._top_up(workers)

    def _top_up(self, workers: Workers[E, W, S, B]) -> None:
        if (batches := workers.tuned_window) is not None and self._turns:
            before, self._prefetch = self._window(), -(-batches // len(self._turns))
            self._owed += self._window() - before
        while self._owed > 0:
            self._owed -= 1
            self._ask(workers)

    def _ask(self, workers: Workers[E, W, S, B]) -> bool:
        """Add the source's next task, if it has one."""
        if not self._turns:
            return False
        try:
            task = self._source.next_task(self._turns[0])
        except Exception as error:
            self._pending.append(error)
            return True
        self._source_is_dry = task is None
        if task is None:
            return False
        self._turns.rotate(-1)
        self._pending.append(task)  # first, so that a resume redoes it if `submit` is interrupted
        self._pending[-1] = workers.submit(task)
        return True

    def _end_shard(self, shard: int, workers: Workers[E, W, S, B]) -> None:
        self._turns.remove(shard)
        for task in self._tasks():
            if task.shard == shard:
                self._pending.remove(task)
        if workers.reads_ahead:
            self._owed = self._window() - len(self._pending)
            self._top_up(workers)
