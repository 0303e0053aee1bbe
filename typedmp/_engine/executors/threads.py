"""Runs workers on threads of the training process."""

import contextlib
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Generic

from typedmp._engine.contracts import B, E, Reply, S, W, Workload
from typedmp._engine.executors.host import Host
from typedmp._engine.executors.links import direct_links
from typedmp._engine.executors.messages import Answered, Command, Died, Event, RunTask
from typedmp._engine.streams import Dispatcher, DispatcherLink
from typedmp._ipc import GRACE_SECONDS, Finalizer, thread_stack
from typedmp._transport import Recycler, use_arena


class _Mailbox(Generic[S, B]):
    """What the threads share with the executor. It has no lock that Ctrl-C could leave held."""

    def __init__(self) -> None:
        self.events: deque[tuple[int, Event[S, B]]] = deque()
        self.bell: queue.SimpleQueue[bool] = queue.SimpleQueue()
        self.links: dict[int, Callable[[int], DispatcherLink]] = {}
        """By the epoch's serial number."""

    def ring(self) -> None:
        if self.bell.empty():
            self.bell.put(True)

    def link_for(self, serial: int, shard: int) -> DispatcherLink:
        return self.links.get(serial, direct_links(None))(shard)


class _WorkerThread(Generic[E, W, S, B]):
    """Feeds a host from a queue of commands."""

    def __init__(
        self, number: int, workload: Workload[E, W, S, B], mailbox: _Mailbox[S, B]
    ) -> None:
        self.commands: queue.SimpleQueue[Command[E, S, W] | None] = queue.SimpleQueue()
        self.stopped = False
        self.error: BaseException | None = None
        self._number, self._mailbox = number, mailbox
        self.thread = threading.Thread(
            target=self._work, args=(workload,), name=f"typedmp-worker-{number}", daemon=True
        )

    def stop(self) -> None:
        self.stopped = True
        self.commands.put(None)

    def _work(self, workload: Workload[E, W, S, B]) -> None:
        use_arena(Recycler().reserve)
        host = Host[E, W, S, B](
            self._number, self._mailbox.link_for, self._report, time.thread_time
        )
        host.workload = workload
        try:
            while not self.stopped:
                if host.inbox and self.commands.empty():
                    self._step(host)
                elif (command := self.commands.get()) is not None:
                    host.accept(command)
        except BaseException as error:
            self.error = error
            self._report(Died())
        finally:
            host.close_runners()

    def _step(self, host: Host[E, W, S, B]) -> None:
        command = host.inbox[0]
        try:
            host.step()
        except BaseException as error:  # such as SystemExit, which would only end this thread
            if not isinstance(command, RunTask):
                raise
            self._report(Answered(command.task_id, Reply("failed", error=error)))

    def _report(self, event: Event[S, B]) -> None:
        if not self.stopped:
            self._mailbox.events.append((self._number, event))
            self._mailbox.ring()


class ThreadExecutor(Generic[E, W, S, B]):
    """An `Executor` of threads, which all share the one dataset. Dropping it ends them."""

    drops_unwanted_tasks = True
    shared_bytes = 0

    def __init__(self, workload: Workload[E, W, S, B]) -> None:
        self._workload = workload
        self._mailbox = _Mailbox[S, B]()
        self._workers: dict[int, _WorkerThread[E, W, S, B]] = {}
        self._stop = Finalizer(self, _stop_threads, self._workers, self._mailbox)

    @property
    def flushes(self) -> bool:
        return False  # a thread is never killed

    @flushes.setter
    def flushes(self, value: bool) -> None:
        pass

    @property
    def is_open(self) -> bool:
        return self._stop.pending

    def begin(self, serial: int, dispatcher: Dispatcher | None, /) -> None:
        self._mailbox.links = {serial: direct_links(dispatcher)}

    def start_worker(self, worker: int, /) -> None:
        started = _WorkerThread(worker, self._workload, self._mailbox)
        started.thread.start()
        self._workers[worker] = started

    def stop_worker(self, worker: int, /, *, wait: bool) -> None:
        self._workers.pop(worker).stop()

    def send(self, worker: int, command: Command[E, S, W], /) -> None:
        self._workers[worker].commands.put(command)

    def bundle(self, tasks: int, /) -> None:
        pass

    def flush(self) -> None:
        pass

    def sleep(self, timeout: float | None, /) -> None:
        if not self._mailbox.events and self.is_open:
            with contextlib.suppress(queue.Empty):
                self._mailbox.bell.get(timeout=timeout)

    def receive(self) -> Sequence[tuple[int, Event[S, B]]]:
        waiting = self._mailbox.events
        events = [waiting.popleft() for _ in range(len(waiting))]
        return [each for each in events if each[0] in self._workers]

    def name(self, worker: int, /) -> str:
        return self._workers[worker].thread.name

    def stack(self, worker: int, /) -> str:
        return thread_stack(self._workers[worker].thread)

    def cause_of_death(self, worker: int, /) -> str:
        return f"ended with {self._workers[worker].error!r}"

    def private_bytes(self, worker: int, /) -> int:
        return 0

    def close(self) -> None:
        self._stop()


def _stop_threads(workers: dict[int, _WorkerThread[E, W, S, B]], mailbox: _Mailbox[S, B]) -> None:
    """A thread cannot be killed, so a stuck one is left to end when its call returns."""
    stopping = list(workers.values())
    for worker in stopping:
        worker.stop()
    mailbox.ring()
    deadline = time.monotonic() + GRACE_SECONDS
    for worker in stopping:
        if worker.thread is not threading.current_thread():
            worker.thread.join(max(0, deadline - time.monotonic()))
