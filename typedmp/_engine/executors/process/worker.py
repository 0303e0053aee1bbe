"""A worker process, from its start to its orderly end."""

import time
from typing import Generic

from typedmp._engine.contracts import B, E, S, W, Workload
from typedmp._engine.executors.host import Host
from typedmp._engine.executors.links import LinkChannel
from typedmp._engine.executors.messages import BeginEpoch, Command, EndEpoch, Event
from typedmp._engine.executors.process import wire
from typedmp._ipc import Message, WorkerEnd
from typedmp._random import own_globals
from typedmp._transport import BatchWriter, use_arena

_LONGEST_HELD_SECONDS = 0.02
"""An answer waits no longer than this, and one more batch, for others to share its message."""


def main(number: int, end: WorkerEnd[Workload[E, W, S, B]]) -> None:
    worker = _WorkerLoop(number, end)
    try:
        worker.serve()
    finally:
        end.prepare_to_exit()
        worker.leave()


class _WorkerLoop(Generic[E, W, S, B]):
    """Reads commands from the channel into the host, and writes its events back."""

    def __init__(self, number: int, end: WorkerEnd[Workload[E, W, S, B]]) -> None:
        self._number, self._end = number, end
        self._writer = BatchWriter(end.tasks, self._read_arrived)
        link_for = LinkChannel(end.links).link_for
        self._host: Host[E, W, S, B] = Host(number, link_for, self._report, time.process_time)
        self._workload: Workload[E, W, S, B] | None = None
        self._looks_ahead = self._busy = False
        self._unsent: list[wire.PackedEvent[S, B]] = []
        self._bundle = 0
        """How many tasks came in the last message. Their answers go back in one too."""
        self._send_by = 0.0

    def serve(self) -> None:
        end, host = self._end, self._host
        own_globals()
        use_arena(self._writer.reserve)
        try:
            self._workload = host.workload = end.load_payload()
            self._workload.enter_process()
        except Exception as error:
            host.workload = error
        while True:
            if not host.inbox:
                self._send_events()
                self._set_busy(False)
                self._accept(end.tasks.receive())
                continue
            if self._looks_ahead:
                self._read_arrived(0)
            # Only the user's code is interrupted by a stop. Closing a dataset is left to finish.
            self._set_busy(not isinstance(host.inbox[0], EndEpoch))
            if not self._unsent:
                self._send_by = time.perf_counter() + _LONGEST_HELD_SECONDS
            host.step()

    def leave(self) -> None:
        """Drop the dataset, so that its finalizers run: those of globals may not."""
        try:
            self._host.close_runners()
        finally:
            self._host.forget()
            if self._workload is not None:
                self._workload.leave_process()
            self._workload = None

    def _read_arrived(self, seconds: float) -> None:
        for message in self._end.tasks.arrived(seconds):
            self._accept(message)

    def _accept(self, message: Message) -> None:
        commands: list[Command[E, S, W]] = wire.read_commands(message, self._writer)
        self._bundle = 1 if self._looks_ahead else len(commands) or self._bundle
        for command in commands:
            if isinstance(command, BeginEpoch):
                self._looks_ahead = command.tuning or command.concurrent
            self._host.accept(command)

    def _report(self, event: Event[S, B]) -> None:
        self._unsent.append(wire.pack_event(event, self._writer, self._number))
        if len(self._unsent) >= self._bundle or time.perf_counter() > self._send_by:
            self._send_events()

    def _send_events(self) -> None:
        if self._unsent:
            events, self._unsent = self._unsent, []
            self._end.tasks.send(wire.write_events(events))

    def _set_busy(self, busy: bool) -> None:
        if busy != self._busy:
            self._end.set_busy(busy)
            self._busy = busy
