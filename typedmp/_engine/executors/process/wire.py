"""Commands and events as bytes, on a worker process's channel.

Pickle imports a class each time that it meets one, which is slow beside a small batch.
So the two messages of every batch, `RunTask` and `Answered`, travel as plain tuples.
"""

import copyreg
import io
import pickle
import time
from collections.abc import Callable, Sequence
from typing import NoReturn, TypeAlias, cast

from torch import Tensor

from typedmp._engine.contracts import B, E, Notice, Outcome, Remarks, Reply, S, W
from typedmp._engine.executors.messages import Answered, Command, Event, RunTask
from typedmp._errors import add_note
from typedmp._ipc import CarriedError, Message, dumps
from typedmp._transport import BatchReader, BatchWriter, PackedBatch, ReturnedSlot

_Task: TypeAlias = tuple[int, int, W, bool]
_Mishaps: TypeAlias = tuple[
    CarriedError | None,
    Sequence[tuple[str, CarriedError]],
    Sequence[Notice],
    dict[str, float] | None,
]
_Numbers: TypeAlias = tuple[int, float, float, float, float, float, float]
_Answer: TypeAlias = tuple[int, Outcome, PackedBatch | None, _Numbers, S | None, _Mishaps | None]
PackedEvent: TypeAlias = Event[S, B] | _Answer[S]


def _refuse(_: object) -> NoReturn:
    raise pickle.PicklingError("an index that is a view would take its whole storage along")


_WITHOUT_TENSORS = copyreg.dispatch_table | {Tensor: _refuse}


def write_commands(commands: Sequence[Command[E, S, W]], returned: list[ReturnedSlot]) -> bytes:
    """Any number of commands, and the slots that the training process has finished with."""
    tasks: list[_Task[W]] = [
        (each.task_id, each.shard, each.work, each.names_samples)
        for each in commands
        if isinstance(each, RunTask)
    ]
    if len(tasks) < len(commands):
        return dumps((returned, commands))
    try:
        pickler = pickle.Pickler(file := io.BytesIO(), 5)  # faster, and enough for plain indices
        pickler.dispatch_table = _WITHOUT_TENSORS
        pickler.dump((returned, tasks))
    except Exception:
        return dumps((returned, tasks))
    return file.getvalue()


def read_commands(message: Message, writer: BatchWriter) -> list[Command[E, S, W]]:
    """Also gives the returned slots to `writer`."""
    sent: tuple[list[ReturnedSlot], list[Command[E, S, W] | _Task[W]]] = pickle.loads(message)
    returned, commands = sent
    if returned:
        writer.release(returned)
    return [RunTask(*each) if isinstance(each, tuple) else each for each in commands]


def pack_event(event: Event[S, B], writer: BatchWriter, worker: int) -> PackedEvent[S, B]:
    if not isinstance(event, Answered):
        return event
    reply, packed, start = event.reply, None, time.perf_counter()
    if reply.batch is not None:
        try:
            packed = writer.pack(reply.batch())
        except Exception as error:
            add_note(error, "The batch could not be pickled, to be sent from its worker.")
            reply.outcome, reply.error = "failed", error
        reply.batch = None
    numbers: _Numbers = (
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
    return event.task_id, reply.outcome, packed, numbers, reply.state, mishaps


def write_events(events: list[PackedEvent[S, B]]) -> bytes:
    return pickle.dumps(events, 5)


def _mishaps(reply: Reply[S, B], where: str) -> _Mishaps:
    skipped, notices, step_seconds = reply.remarks or Remarks()
    return (
        None if reply.error is None else CarriedError.capture(reply.error, where),
        [(sample, CarriedError.capture(error, where)) for sample, error in skipped],
        notices,
        dict(step_seconds) if step_seconds else None,
    )


def read_events(message: Message, reader: BatchReader) -> list[Event[S, B]]:
    packed: list[PackedEvent[S, B]] = pickle.loads(message)
    return [_unpack_event(event, reader) for event in packed]


def _unpack_event(event: PackedEvent[S, B], reader: BatchReader) -> Event[S, B]:
    if not isinstance(event, tuple):
        return event
    task_id, outcome, packed, numbers, state, mishaps = event
    reply: Reply[S, B] = Reply(outcome, None, *numbers, 0, state)
    if packed is not None:
        arrived = reader.accept(packed)
        reply.batch = cast("Callable[[], B]", arrived.open)  # what `pack_event` packed
        reply.nbytes = arrived.nbytes
    if mishaps is not None:
        error, skipped, notices, step_seconds = mishaps
        reply.error = None if error is None else error.rebuild()
        rebuilt = [(sample, each.rebuild()) for sample, each in skipped]
        reply.remarks = Remarks(rebuilt, notices, step_seconds)
    return Answered(task_id, reply)
