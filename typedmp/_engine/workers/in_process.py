"""The inside of a worker process: its connection, with batches in shared memory."""

import time
from collections.abc import Sequence

from typedmp._engine.contracts import Workload
from typedmp._engine.streams import DispatcherLink
from typedmp._engine.workers import codec
from typedmp._engine.workers.links import LinkChannel
from typedmp._engine.workers.messages import Command, Event
from typedmp._engine.workers.serve import serve
from typedmp._ipc import FINISH_SECONDS, GRACE_SECONDS, WorkerEnd
from typedmp._random import own_globals
from typedmp._transport import BatchWriter, use_arena


def main(number: int, end: WorkerEnd[Workload]) -> None:
    own_globals()
    serve(_ProcessConnection(number, end))


class _ProcessConnection:
    """A `Connection` over the sockets of a worker process."""

    is_thread = False

    def __init__(self, number: int, end: WorkerEnd[Workload]) -> None:
        self.number, self._end = number, end
        self.stop_if_asked, self.cpu_seconds = end.stop_if_asked, time.process_time
        self._writer = BatchWriter(end.tasks, self._read_arrived)
        self._links = LinkChannel(end.links)
        self._unread: list[Command] = []
        """Commands that came while the writer was waiting for memory."""
        self._busy = False
        use_arena(self._writer.reserve)

    def load_workload(self) -> Workload:
        return self._end.load_payload()

    def receive(self, *, wait: bool) -> Sequence[Command]:
        if not wait:
            self._read_arrived(0)
        elif not self._unread:
            return codec.read_commands(self._end.tasks.receive(), self._writer)
        commands, self._unread = self._unread, []
        return commands

    def send(self, event: Event, /) -> None:
        self._end.tasks.send(codec.write_event(event, self._writer, self.number))

    def link_for(self, serial: int, shard: int, /) -> DispatcherLink:
        return self._links.link_for(serial, shard)

    def set_busy(self, busy: bool, /) -> None:
        if busy != self._busy:
            self._end.set_busy(busy)
            self._busy = busy

    def patience(self) -> float:
        # In a hurry, the other half is for the dataset's finalizers.
        return GRACE_SECONDS / 2 if self._end.is_hurried else FINISH_SECONDS

    def prepare_to_leave(self) -> None:
        self._end.prepare_to_exit()

    def _read_arrived(self, seconds: float) -> None:
        for message in self._end.tasks.arrived(seconds):
            self._unread += codec.read_commands(message, self._writer)
