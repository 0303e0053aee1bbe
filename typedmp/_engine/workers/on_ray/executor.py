"""Runs workers as actors on a Ray cluster."""

import atexit
import concurrent.futures
import functools
import textwrap
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from typedmp._engine.contracts import Reply, Workload
from typedmp._engine.streams import Dispatcher
from typedmp._engine.workers import codec, links
from typedmp._engine.workers.messages import Answered, Command, Died, Event, RunTask
from typedmp._engine.workers.on_ray.cluster import Result, join
from typedmp._engine.workers.on_ray.demand import Demand
from typedmp._engine.workers.on_ray.letters import Letter
from typedmp._engine.workers.on_ray.line import Doorbell, Line
from typedmp._engine.workers.on_ray.placement import LOOK_SECONDS, Placement
from typedmp._engine.workers.on_ray.shipment import Shipment, answer_question
from typedmp._errors import add_note
from typedmp._ipc import (
    FINISH_SECONDS,
    GRACE_SECONDS,
    Finalizer,
    handle_forwarded,
    is_leaving_for_ctrl_c,
)
from typedmp._transport import PrivateMemory, ValueReader


@dataclass(eq=False)
class _Worker:
    """One actor, and the dataset that it was given."""

    line: Line
    shipment: Shipment
    may_move: bool
    ended_with: str | None = None
    is_dead: bool = False


class _Running:
    """All that has to be stopped. It is apart from the executor, whose death stops it."""

    def __init__(self) -> None:
        self.workers: dict[int, _Worker] = {}
        self.leaving: dict[Line, tuple[Result | None, float]] = {}
        """Each with its answer to being stopped, and the time until which that is awaited."""
        self.bell, self.hurried = Doorbell(), False
        self.at_exit: Finalizer | None = None

    def dismiss(self, line: Line, patience: float) -> None:
        self.leaving[line] = None, 0
        self.leaving[line] = line.ask_to_stop(patience), time.monotonic() + patience

    def reap(self, *, everyone: bool = False) -> None:
        records: list[Letter] = []
        for line, (stopped, deadline) in list(self.leaving.items()):
            if everyone or stopped is None or stopped.done() or time.monotonic() >= deadline:
                self.leaving.pop(line, None)
                line.kill()
                records += line.take()
                if stopped is not None and stopped.done() and stopped.exception() is None:
                    records += stopped.result()
        for _, data, _ in records:
            handle_forwarded(data)

    def stop_all(self) -> None:
        if threading.current_thread().name.startswith("Dummy-"):
            # The collector has run on Ray's own thread, which cannot wait for Ray.
            threading.Thread(target=self.stop_all, name="typedmp-stop").start()
            return
        if self.at_exit is not None:
            atexit.unregister(self.at_exit)
        patience = GRACE_SECONDS if self.hurried or is_leaving_for_ctrl_c() else FINISH_SECONDS
        try:
            for worker in list(self.workers.values()):
                self.dismiss(worker.line, patience)
            self.bell.ring(-1)
            stops = [stopped for stopped, _ in self.leaving.values() if stopped is not None]
            concurrent.futures.wait(stops, patience)
        finally:
            self.workers.clear()
            self.reap(everyone=True)


class RayExecutor:
    """An `Executor` of Ray actors. Dropping it, or the death of this process, ends them."""

    drops_unwanted_tasks = False
    shared_bytes = 0

    def __init__(
        self,
        workload: Workload,
        ray_options: Mapping[str, object],
        *,
        max_cores: float | None,
        has_timeout: bool,
    ) -> None:
        self._cluster, self._workload = join(), workload
        self.placement = Placement(
            self._cluster, Demand(ray_options), max_cores=max_cores, has_timeout=has_timeout
        )
        self._running = running = _Running()
        self._workers, self._memory = running.workers, PrivateMemory()
        self._shipment: Shipment | None = None
        self._dispatcher: Dispatcher | None = None
        self._unsendable: list[tuple[int, Event]] = []
        self._serial, self._next_look = 0, 0.0
        self._stop = running.at_exit = Finalizer(self, running.stop_all)
        atexit.register(self._stop)  # so that it runs before Ray's own handler disconnects

    @property
    def is_open(self) -> bool:
        return self._stop.pending and self._cluster.is_joined

    def room(self) -> int:
        return self.placement.room(self._living())

    def begin(self, serial: int, dispatcher: Dispatcher | None, may_start_workers: bool, /) -> None:
        self._serial, self._dispatcher = serial, dispatcher
        shipments = {worker.shipment for worker in self._workers.values()}
        changes = {each: each.changes_to_shared_tensors() for each in shipments}
        for worker in self._workers.values():
            if (changed := changes[worker.shipment]) is not None:
                worker.line.send("shared", changed)
        self._shipment = None
        if may_start_workers or not self._workers:
            self._shipment = Shipment(self._workload, self._cluster)

    def start_worker(self, worker: int, /, *, late: bool) -> None:
        if (shipment := self._shipment) is None:
            raise RuntimeError("the loader was closed while it started a worker")
        line = self._new_line(worker, self.placement.options)
        self._workers[worker] = _Worker(line, shipment, may_move=late)
        line.send("start", (worker, shipment.label, shipment.objects))
        if not self._stop.pending:  # another thread closed the loader before this worker existed
            line.kill()

    def stop_worker(self, worker: int, /, *, wait: bool) -> None:
        self._unsendable = [each for each in self._unsendable if each[0] != worker]
        self._running.dismiss(self._workers.pop(worker).line, 0 if wait else FINISH_SECONDS)
        self._running.reap()

    def send(self, worker: int, command: Command, /) -> None:
        if (found := self._workers.get(worker)) is not None:  # none is left once it is closed
            found.line.send("commands", codec.write_command(command, []))

    def send_tasks(self, worker: int, tasks: Sequence[RunTask], /) -> None:
        message, refusals = codec.write_sendable_tasks(tasks, [])
        self._unsendable += [(worker, each) for each in refusals]
        line = self._workers[worker].line
        line.unanswered += len(tasks) - len(refusals)
        line.send("commands", message)

    def return_memory(self) -> None:
        pass

    def sleep(self, timeout: float | None, /) -> None:
        # In steps, since nothing rings when the program leaves the cluster or no node has room.
        if not self._unsendable and self._stop.pending:
            self._running.bell.wait(LOOK_SECONDS if timeout is None else min(timeout, LOOK_SECONDS))

    def receive(self) -> Sequence[tuple[int, Event]]:
        events, self._unsendable = self._unsendable, []
        for number in self._running.bell.take():
            if (worker := self._workers.get(number)) is not None and not worker.is_dead:
                events += [(number, event) for event in self._read(worker)]
        if self._running.leaving:
            self._running.reap()
        if (now := time.monotonic()) >= self._next_look:
            self._next_look = now + LOOK_SECONDS
            self._move_unplaced()
            self.placement.limit_the_wait(self._living())
        return events

    def name(self, worker: int, /) -> str:
        if (node := self._workers[worker].line.node) is None:
            return f"worker {worker} (a Ray actor that has no node yet)"
        return f"worker {worker} (pid {node.pid}) on {node}"

    def stack(self, worker: int, /) -> str:
        line = self._workers[worker].line
        return f"(none) {self.placement.shortage()}" if line.node is None else line.stack()

    def cause_of_death(self, worker: int, /) -> str:
        found = self._workers[worker]
        if found.ended_with is not None:
            return f"ended with {found.ended_with}"
        found.line.failure = error = found.line.verdict()
        if self.lost_node(worker) is not None:
            return "was lost with its node"
        last_line = str(error).strip().rpartition("\n")[2].rpartition("exit detail:")[2]
        return f"died ({textwrap.shorten(last_line, 400)})"

    def lost_node(self, worker: int, /) -> str | None:
        node = self._workers[worker].line.node
        return node.id if node is not None and node.id in self._cluster.lost_nodes() else None

    def private_bytes(self, worker: int, /) -> int:
        return 0  # none of this machine's

    def hurry(self, hurried: bool, /) -> None:
        self._running.hurried = hurried

    def close(self) -> None:
        self._dispatcher = self._shipment = None
        self._stop()

    def _read(self, worker: _Worker) -> list[Event]:
        line, events = worker.line, list[Event]()
        has_failed = line.failure is not None  # first, so that all that came before it is read
        for kind, data, buffers in line.take():
            if kind == "event":
                events.append(event := codec.read_event(data, ValueReader(buffers)))
                if isinstance(event, Answered):
                    line.unanswered -= 1
                    line.clock.translate(event.reply)
                    _name_the_node(event.reply, line)
            elif kind == "log":
                handle_forwarded(data)
            elif kind == "request":
                line.send("dispatched", links.serve(self._dispatcher, self._serial, data))
            elif kind == "question":
                line.send("answer", answer_question(data))
            else:
                worker.ended_with = data.decode()
        if has_failed or worker.ended_with is not None:
            worker.is_dead = True
            return [*events, Died()]
        line.keep_listening()
        return events

    def _new_line(self, worker: int, options: Mapping[str, object]) -> Line:
        ring = functools.partial(self._running.bell.ring, worker)
        return Line(self._cluster, self._cluster.start_actor(options), self._memory, ring)

    def _move_unplaced(self) -> None:
        for number, worker in list(self._workers.items()):
            old, unread = worker.line, worker.line.unread
            if worker.is_dead or not worker.may_move or unread is None:
                continue
            if options := self.placement.second_choice(old, self._living()):
                worker.line, worker.may_move = self._new_line(number, options), False
                worker.line.unanswered = old.unanswered
                old.kill()
                for letter in unread:
                    worker.line.send(*letter)

    def _living(self) -> list[Line]:
        return [each.line for each in list(self._workers.values()) if not each.is_dead]


def _name_the_node(reply: Reply, line: Line) -> None:
    skipped = [error for _, error in reply.remarks.skipped] if reply.remarks else []
    for error in skipped if reply.error is None else [reply.error, *skipped]:
        hint = " Every node needs the data at that path." * isinstance(error, FileNotFoundError)
        add_note(error, f"Raised on {line.node or 'another node'}.{hint}")
