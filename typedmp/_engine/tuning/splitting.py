"""Shares an epoch's first batches among the workers, so that the loop need not wait for whole ones.

Several workers each load a *part* of a batch. The last samples and the collation are left to the
batch's own task, which is held back until the parts are done.
"""

from dataclasses import dataclass

from typedmp._engine.assignment import Assignment, WorkerRecord
from typedmp._engine.contracts import Reply, Source, Task
from typedmp._engine.tuning.tuner import FEWEST_TO_DEAL_TO

_PARTS_BEFORE_MEASURING = 31


@dataclass(eq=False)
class Split:
    """A task, and the parts that it waits for."""

    task: Task
    parts: list[Task]
    pieces: int
    """How many it was cut into."""

    def replies(self) -> list[Reply]:
        return [part.reply for part in self.parts if part.reply is not None]


class Splitter:
    """Splits the first few tasks of one epoch."""

    def __init__(
        self, assignment: Assignment, source: Source, batches: int, *, deals: bool
    ) -> None:
        """With `deals`, each worker gets its parts at once. Otherwise they queue for free ones."""
        self._assignment, self._source, self._left = assignment, source, batches
        self._waiting: dict[Task, Split] = {}
        """By each of their parts."""
        self._joined: dict[Task, list[Reply]] = {}
        workers = assignment.active()
        self._takers = workers[1:] if deals and len(workers) >= FEWEST_TO_DEAL_TO else []
        self._joiner = workers[0] if self._takers else None

    @property
    def kept_free(self) -> WorkerRecord | None:
        """The worker that finishes split batches, and so must not start on a whole one."""
        return self._joiner if self._waiting else None

    def split(self, task: Task) -> bool:
        """Send out this task's parts, if it is to have any."""
        self._left -= 1
        most = len(self._takers) or _PARTS_BEFORE_MEASURING
        works = self._source.split(task.work, most) if self._left >= 0 else ()
        split = Split(task, [Task(task.shard, work) for work in works], len(works))
        for number, part in enumerate(split.parts):
            self._waiting[part] = split
            taker = self._takers[number] if self._takers else None
            if taker is not None and taker in self._assignment.active():
                self._assignment.send(taker, [part])
            else:
                self._assignment.queue.append(part)
        return bool(works)

    def split_of(self, part: Task) -> Split | None:
        return self._waiting.get(part)

    def give_up(self, split: Split) -> None:
        """Leave the parts that no worker has yet to the task itself."""
        for part in set(split.parts).intersection(self._assignment.queue):
            self._assignment.queue.remove(part)
            split.parts.remove(part)
            del self._waiting[part]

    def finish_if_done(self, split: Split) -> None:
        """Release the task, which loads whatever its parts have not given."""
        if len(replies := split.replies()) < len(split.parts):
            return
        results = [reply.batch() for reply in replies if reply.batch is not None]
        for part in split.parts:
            del self._waiting[part]
        for reply in replies:
            reply.batch = None
        split.task.work = self._source.join(split.task.work, results)
        self._joined[split.task] = replies
        if self._joiner is not None and self._joiner in self._assignment.active():
            self._assignment.send(self._joiner, [split.task])
        else:
            self._assignment.queue.appendleft(split.task)

    def add_parts_to(self, task: Task, reply: Reply) -> None:
        """Count what a finished task's parts have cost, and pass on what their workers saw."""
        if (parts := self._joined.pop(task, None)) is None:
            return
        task.work = self._source.join(task.work, ())  # let go of the samples
        for part in parts:
            reply.add_notices(part.remarks.notices if part.remarks else ())
            reply.started -= part.seconds
            reply.fetch_seconds += part.seconds
            reply.cpu_seconds += part.cpu_seconds
            reply.core_wait_seconds += part.core_wait_seconds
