"""The consumer's record of one worker process: what it was asked, and what it has answered."""

import copyreg
import io
import pickle
from collections import deque
from collections.abc import Sequence
from typing import Any, NoReturn

from torch import Tensor

from typedmp._engine.plan import Notice, Outcome, Reply, Task
from typedmp._errors import add_note
from typedmp._ipc import CarriedError, WorkerProcess, dumps
from typedmp._transport import BatchReader, PackedBatch


class Remote:
    def __init__(self, number: int, child: WorkerProcess) -> None:
        self.number = number
        self.child = child
        self.slots = BatchReader(child.tasks)
        self.unanswered: deque[Task] = deque()
        """This epoch's tasks, in the order in which the worker answers them."""
        self.states: dict[int, object] = {}
        """Each of its lanes' state after the last answer."""
        self.sample: str | None = None
        """The index being loaded, known while a task is on its second attempt."""
        self.ready = self.dead = False
        self.pauses = 0
        self.abandoned = 0
        """How many answers to an earlier epoch come before those."""
        self._reducers = copyreg.dispatch_table | {Tensor: _refuse}

    @property
    def owes(self) -> bool:
        return bool(self.unanswered or self.pauses)

    @property
    def in_hand(self) -> Task | None:
        """The task of this epoch that the worker is on."""
        return self.unanswered[0] if self.unanswered and self.ready and not self.abandoned else None

    def begin(self, serial: int, epoch: bytes, states: dict[int, object], resumed: int) -> None:
        self.states = states
        self.command("begin", serial, epoch, states, resumed)

    def command(self, *message: object) -> None:
        self.child.tasks.post(pickle.dumps(message, 5))

    def submit(self, task: Task) -> None:
        returned = self.slots.returned()
        message = "task", task.lane, task.work, returned, task.attempts > 1
        try:
            # This one is faster, and serves plain indices.
            pickler = pickle.Pickler(file := io.BytesIO(), 5)
            pickler.dispatch_table = self._reducers
            pickler.dump(message)
            pickled = file.getvalue()
        except Exception:
            try:
                pickled = dumps(message)
            except Exception as error:
                add_note(error, "The sampler's indices could not be pickled for a worker.")
                task.reply = Reply("failed", error=error, state=self.states[task.lane])
                self.command("release", returned)
                return
        self.unanswered.append(task)
        self.child.tasks.post(pickled)

    def hand_back(self) -> None:
        """Return large slots ahead of the next task, so that the worker needs one fewer."""
        if self.slots.has_large_slots and (returned := self.slots.returned()):
            self.command("release", returned)

    def abandon(self) -> None:
        """Drop the answers still to come. The worker does the work, as torch's would."""
        self.abandoned += len(self.unanswered)
        self.unanswered.clear()

    def is_working(self) -> bool:
        return self.owes or bool(self.abandoned) or not self.ready

    def read(self) -> bool:
        """Take in what the worker has written. True if that was progress, or its death."""
        progress = False
        try:
            for message in self.child.tasks.read():
                kind, *fields = pickle.loads(message)
                if kind == "reply":
                    self._take_reply(*fields)
                else:
                    self._take_news(kind, fields)
                progress |= kind not in ("slot", "sample")
        except (EOFError, ConnectionError):
            self.dead = progress = True
        return progress

    # Any: each kind of message has fields of its own.
    def _take_news(self, kind: str, fields: list[Any]) -> None:
        if kind == "sample":
            (self.sample,) = fields
        elif kind == "paused":
            self.pauses -= 1
        else:
            self.ready = True

    def _take_reply(
        self,
        outcome: Outcome,
        packed: PackedBatch | None,
        samples: int,
        seconds: tuple[float, float, float],
        state: object,
        failure: CarriedError | None = None,
        skipped: Sequence[tuple[str, CarriedError]] = (),
        notices: Sequence[Notice] = (),
    ) -> None:
        delivery = None if packed is None else self.slots.accept(packed)
        self.sample = None
        if self.abandoned:
            self.abandoned -= 1
            return
        task = self.unanswered.popleft()
        self.states[task.lane] = state
        error = None if failure is None else failure.rebuild()
        errors = [(sample, each.rebuild()) for sample, each in skipped] if skipped else ()
        task.reply = Reply(outcome, delivery, samples, *seconds, error, errors, notices, state)


def _refuse(_: object) -> NoReturn:
    raise pickle.PicklingError("an index that is a view would take its whole storage along")
