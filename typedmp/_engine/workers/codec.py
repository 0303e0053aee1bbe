"""Commands and events as bytes. A *codec* says how the batches among them travel.

Pickle imports a class each time that it meets one, which is slow beside a small batch.
So the two messages of every batch, `RunTask` and `Answered`, travel as plain tuples.
"""

import contextlib
import copyreg
import io
import pickle
import time
from collections.abc import Sequence
from typing import Any, NoReturn, Protocol, TypeAlias

from torch import Tensor

from typedmp._engine.contracts import Notice, Remarks, Reply
from typedmp._engine.workers.messages import Answered, Command, Event, RunTask
from typedmp._errors import add_note
from typedmp._ipc import CarriedError, Message, dumps

# Any: only the two halves of one codec need to agree on these.
Packed: TypeAlias = Any
Freed: TypeAlias = Any

_Mishaps: TypeAlias = tuple[
    CarriedError | None,
    Sequence[tuple[str, CarriedError]],
    Sequence[Notice],
    dict[str, float] | None,
]


class BatchEncoder(Protocol):
    """A codec's half in a worker."""

    def pack(self, batch: object, /) -> Packed:
        """What to send in place of a batch."""

    def release(self, freed: list[Freed], /) -> None:
        """Take back memory that the training process has finished with."""


class Arrived(Protocol):
    """A batch that has come, and can be opened once."""

    @property
    def nbytes(self) -> int: ...

    def open(self) -> object: ...


class BatchDecoder(Protocol):
    """A codec's half in the training process."""

    def accept(self, packed: Packed, /) -> Arrived: ...


def _refuse(_: object) -> NoReturn:
    raise pickle.PicklingError("an index that is a view would take its whole storage along")


_WITHOUT_TENSORS = copyreg.dispatch_table | {Tensor: _refuse}


def write_command(command: Command, freed: list[Freed]) -> bytes:
    return dumps((freed, [command]))


def write_tasks(tasks: Sequence[RunTask], freed: list[Freed]) -> bytes:
    plain = [(each.task_id, each.shard, each.work, each.is_suspect) for each in tasks]
    try:
        pickler = pickle.Pickler(file := io.BytesIO(), 5)  # faster, and enough for plain indices
        pickler.dispatch_table = _WITHOUT_TENSORS
        pickler.dump((freed, plain))
    except Exception:
        return dumps((freed, plain))
    return file.getvalue()


def write_sendable_tasks(
    tasks: Sequence[RunTask], freed: list[Freed]
) -> tuple[bytes, list[Answered]]:
    """As `write_tasks`. A task that cannot be pickled is left out, and answered with that error."""
    with contextlib.suppress(Exception):
        return write_tasks(tasks, freed), []
    sendable, refusals = list[RunTask](), list[Answered]()
    for task in tasks:
        try:
            write_tasks([task], [])
            sendable.append(task)
        except Exception as error:
            add_note(error, "The sampler's indices could not be pickled for a worker.")
            refusals.append(Answered(task.task_id, Reply("failed", error=error)))
    return write_tasks(sendable, freed), refusals


def read_commands(message: Message, encoder: BatchEncoder) -> list[Command]:
    sent: tuple[list[Freed], list[Command | tuple[int, int, object, bool]]] = pickle.loads(message)
    freed, commands = sent
    if freed:
        encoder.release(freed)
    return [RunTask(*each) if isinstance(each, tuple) else each for each in commands]


def write_event(event: Event, encoder: BatchEncoder, worker: int) -> bytes:
    if not isinstance(event, Answered):
        return pickle.dumps(event, 5)
    reply, packed, start = event.reply, None, time.perf_counter()
    if reply.batch is not None:
        try:
            packed = encoder.pack(reply.batch())
        except Exception as error:
            add_note(error, "The batch could not be pickled, to be sent from its worker.")
            reply.outcome, reply.error = "failed", error
        reply.batch = None
    numbers = (
        reply.samples,
        reply.started,
        reply.fetch_seconds,
        reply.collate_seconds,
        time.perf_counter() - start,
        reply.cpu_seconds,
        reply.core_wait_seconds,
    )
    usual = reply.error is None and reply.remarks is None
    mishaps = None if usual else _mishaps(reply, f"DataLoader worker {worker}")
    return pickle.dumps((event.task_id, reply.outcome, packed, numbers, reply.state, mishaps), 5)


def _mishaps(reply: Reply, where: str) -> _Mishaps:
    skipped, notices, step_seconds = reply.remarks or Remarks()
    return (
        None if reply.error is None else CarriedError.capture(reply.error, where),
        [(sample, CarriedError.capture(error, where)) for sample, error in skipped],
        notices,
        dict(step_seconds) if step_seconds else None,
    )


def read_event(message: Message, decoder: BatchDecoder) -> Event:
    event: Event | tuple[Any, ...] = pickle.loads(message)  # Any: what `write_event` wrote
    if not isinstance(event, tuple):
        return event
    task_id, outcome, packed, numbers, state, mishaps = event
    reply = Reply(outcome, None, *numbers)
    reply.state = state
    if packed is not None:
        arrived = decoder.accept(packed)
        reply.batch, reply.nbytes = arrived.open, arrived.nbytes
    if mishaps is not None:
        error, skipped, notices, step_seconds = mishaps
        reply.error = None if error is None else error.rebuild()
        rebuilt = [(sample, each.rebuild()) for sample, each in skipped]
        reply.remarks = Remarks(rebuilt, notices, step_seconds)
    return Answered(task_id, reply)
