"""Runs workers on threads of the training process."""

import contextlib
import queue
import threading
import time
from collections import deque
from collections.abc import Callable, Sequence

from typedmp._engine.contracts import Workload
from typedmp._engine.streams import Dispatcher, DispatcherLink
from typedmp._engine.workers.links import direct_links
from typedmp._engine.workers.messages import Command, Died, Event, RunTask
from typedmp._engine.workers.serve import serve
from typedmp._ipc import (
    FINISH_SECONDS,
    GRACE_SECONDS,
    Finalizer,
    StopWorker,
    is_leaving_for_ctrl_c,
    thread_stack,
)
from typedmp._transport import Recycler, use_arena


class _Mailbox:
    """What the threads share with the executor. It has no lock that Ctrl-C could leave held."""

    def __init__(self) -> None:
        self.events: deque[tuple[int, Event]] = deque()
        self.bell: queue.SimpleQueue[bool] = queue.SimpleQueue()
        self.links: dict[int, Callable[[int], DispatcherLink]] = {}
        """By the epoch's serial number."""
        self.hurried = False

    def ring(self) -> None:
        if self.bell.empty():
            self.bell.put(True)


class _WorkerThread:
    """A thread, and its `Connection`. Batches are handed over as they are."""

    is_thread = True

    def __init__(self, number: int, workload: Workload, mailbox: _Mailbox) -> None:
        self.number, self._workload, self._mailbox = number, [workload], mailbox
        self.commands: queue.SimpleQueue[Sequence[Command]] = queue.SimpleQueue()
        self.cpu_seconds = time.thread_time
        self.stopped = False
        self.error: BaseException | None = None
        self.thread = threading.Thread(target=self._work, name=f"typedmp-worker-{number}")
        self.thread.daemon = True

    def stop(self) -> None:
        self.stopped = True
        self.commands.put(())

    def load_workload(self) -> Workload:
        return self._workload.pop()

    def receive(self, *, wait: bool) -> Sequence[Command]:
        commands = list(self.commands.get()) if wait else []
        while not self.commands.empty():
            commands += self.commands.get()
        self.stop_if_asked()
        return commands

    def send(self, event: Event, /) -> None:
        if not self.stopped:
            self._mailbox.events.append((self.number, event))
            self._mailbox.ring()

    def link_for(self, serial: int, shard: int, /) -> DispatcherLink:
        return self._mailbox.links.get(serial, direct_links(None))(shard)

    def set_busy(self, busy: bool, /) -> None:
        pass  # a thread cannot be interrupted

    def stop_if_asked(self, index: object = None, /) -> None:
        if self.stopped:
            raise StopWorker

    def patience(self) -> float:
        return GRACE_SECONDS if self._mailbox.hurried else FINISH_SECONDS

    def prepare_to_leave(self) -> None:
        pass

    def _work(self) -> None:
        use_arena(Recycler().reserve)
        try:
            serve(self)
        except StopWorker:
            pass
        except BaseException as error:
            self.error = error
            self.send(Died())


class ThreadExecutor:
    """An `Executor` of threads, which all share the one dataset. Dropping it ends them."""

    drops_unwanted_tasks = True
    shared_bytes = 0

    def __init__(self, workload: Workload) -> None:
        self._workload, self._mailbox = workload, _Mailbox()
        self._workers: dict[int, _WorkerThread] = {}
        self._stop = Finalizer(self, _stop_threads, self._workers, self._mailbox)

    @property
    def is_open(self) -> bool:
        return self._stop.pending

    def begin(self, serial: int, dispatcher: Dispatcher | None, may_start_workers: bool, /) -> None:
        self._mailbox.links = {serial: direct_links(dispatcher)}

    def start_worker(self, worker: int, /, *, late: bool) -> None:
        # Noted first, so that it is stopped even if Ctrl-C comes while it starts.
        self._workers[worker] = _WorkerThread(worker, self._workload, self._mailbox)
        self._workers[worker].thread.start()

    def stop_worker(self, worker: int, /, *, wait: bool) -> None:
        self._workers.pop(worker).stop()

    def send(self, worker: int, command: Command, /) -> None:
        self._workers[worker].commands.put([command])

    def send_tasks(self, worker: int, tasks: Sequence[RunTask], /) -> None:
        self._workers[worker].commands.put(tasks)

    def return_memory(self) -> None:
        pass

    def sleep(self, timeout: float | None, /) -> None:
        if not self._mailbox.events and self.is_open:
            with contextlib.suppress(queue.Empty):
                self._mailbox.bell.get(timeout=timeout)

    def receive(self) -> Sequence[tuple[int, Event]]:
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

    def hurry(self, hurried: bool, /) -> None:
        self._mailbox.hurried = hurried

    def close(self) -> None:
        self._stop()


def _stop_threads(workers: dict[int, _WorkerThread], mailbox: _Mailbox) -> None:
    """A thread cannot be killed, so a stuck one is left to end when its call returns."""
    mailbox.hurried |= is_leaving_for_ctrl_c()
    stopping, began = list(workers.values()), time.monotonic()
    for worker in stopping:
        worker.stop()
    mailbox.ring()
    for worker in stopping:
        if worker.thread.is_alive() and worker.thread is not threading.current_thread():
            worker.thread.join(max(0, began + worker.patience() - time.monotonic()))
