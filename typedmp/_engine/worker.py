"""A worker process, from its start to its orderly end."""

import contextlib
import pickle
import time
import traceback
from collections import deque
from collections.abc import Generator, Sequence
from typing import Any

from typedmp._engine.host import Host
from typedmp._engine.links import LinkChannel, RemoteLink
from typedmp._engine.plan import Body, Reply
from typedmp._errors import add_note
from typedmp._ipc import CarriedError, WorkerEnd
from typedmp._random import own_globals
from typedmp._transport import BatchWriter, PackedBatch, use_arena


def main(number: int, end: WorkerEnd[Body]) -> None:
    worker = _Worker(number, end)
    try:
        worker.serve()
    finally:
        worker.leave()


class _Worker:
    def __init__(self, number: int, end: WorkerEnd[Body]) -> None:
        self._number = number
        self._end = end
        self._set_busy = end.set_busy
        self._channel = end.tasks
        self._links = LinkChannel(end.links)
        self._inbox: deque[tuple[Any, ...]] = deque()  # Any: each command has its own arguments
        self._packer = BatchWriter(end.tasks, self._catch_up)
        self._body: Body | None = None
        self._host = Host(None)
        self._broken: Exception | None = None

    def serve(self) -> None:
        own_globals()
        use_arena(self._packer.reserve)
        with self._working():
            self._enter()
        command, *arguments = pickle.loads(self._channel.receive())
        self._obey(command, arguments)
        self._send("ready")  # only now, because opening a stream may replay much of it
        while True:
            if not self._inbox:
                self._inbox.append(pickle.loads(self._channel.receive()))
            command, *arguments = self._inbox.popleft()
            if command == "task":
                self._answer(*arguments)
            elif command == "release":
                self._release(*arguments)
            else:
                self._obey(command, arguments)

    def leave(self) -> None:
        """Drop the dataset, so that its finalizers run: those of globals may not."""
        self._end.prepare_to_exit()
        try:
            self._host.end()
        finally:
            if self._body is not None:
                self._body.leave_process()
            self._body, self._broken, self._host = None, None, Host(None)

    def _enter(self) -> None:
        try:
            self._body = self._end.load_payload()
            self._host = Host(self._body)
            self._body.enter_process(self._number)
        except Exception as error:
            self._broken = error

    # Any: each command has arguments of its own.
    def _obey(self, command: str, arguments: Sequence[Any]) -> None:
        with self._working():
            if command == "end":
                self._set_busy(False)  # closing a source is what a stop is for, so let it finish
            try:
                if command == "begin":
                    self._begin(*arguments)
                else:
                    getattr(self._host, command)()
            except Exception:
                traceback.print_exc()  # a source failed to close or pause, and nobody is asking
        if command == "pause":
            self._send("paused")

    def _begin(self, serial: int, epoch: bytes, states: dict[int, object], resumed: int) -> None:
        try:
            if self._broken is not None:
                raise self._broken
            links = self._links
            self._host.begin(
                pickle.loads(epoch), states, resumed, lambda n: RemoteLink(links, serial, n)
            )
        except Exception as error:
            self._host.fail(states, error)

    def _answer(
        self, lane: int, work: object, returned: list[tuple[int, bool]], traced: bool
    ) -> None:
        self._release(returned)
        # The same as `_working`, without a generator's cost on every batch.
        self._set_busy(True)
        reply = self._host.run(lane, work, self._trace if traced else None)
        start = time.perf_counter()
        packed = self._pack(reply) if reply.outcome == "batch" else None
        reply.batch = None
        self._set_busy(False)
        seconds = reply.fetch_seconds, reply.collate_seconds, time.perf_counter() - start
        message = "reply", reply.outcome, packed, reply.samples, seconds, reply.state
        if reply.error is None and not reply.skipped and not reply.notices:
            return self._send(*message)
        failure = None if reply.error is None else self._capture(reply.error)
        skipped = [(sample, self._capture(error)) for sample, error in reply.skipped]
        return self._send(*message, failure, skipped, reply.notices)

    def _catch_up(self, seconds: float) -> None:
        """Take the slots that have come back in messages whose turn has not come yet."""
        for message in map(pickle.loads, self._channel.arrived(seconds)):
            if message[0] == "release":
                self._release(message[1])
                continue
            if message[0] == "task":
                self._release(message[3])
                message[3].clear()
            self._inbox.append(message)

    def _release(self, returned: list[tuple[int, bool]]) -> None:
        self._packer.release(returned)

    def _pack(self, reply: Reply) -> PackedBatch | None:
        try:
            return self._packer.pack(reply.batch)
        except Exception as error:
            add_note(error, "The batch could not be pickled, to be sent from its worker.")
            reply.outcome, reply.error = "failed", error
            return None

    def _capture(self, error: BaseException) -> CarriedError:
        return CarriedError.capture(error, f"DataLoader worker {self._number}")

    def _trace(self, index: object) -> None:
        self._send("sample", None if index is None else str(index))

    def _send(self, *message: object) -> None:
        self._channel.send(pickle.dumps(message, 5))

    @contextlib.contextmanager
    def _working(self) -> Generator[None]:
        self._set_busy(True)
        yield
        self._set_busy(False)
