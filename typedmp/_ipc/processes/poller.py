"""One wait for all of a loader's workers, with no thread."""

import selectors
import sys
import time
from typing import NamedTuple

from typedmp._ipc.processes.worker_process import WorkerProcess
from typedmp._ipc.sockets.channel import Channel, Message

# poll has no limit on descriptor numbers and, unlike epoll, no descriptor for a fork to share.
_Selector: type[selectors.BaseSelector] = getattr(
    selectors, "PollSelector", selectors.SelectSelector
)
_READ, _WRITE = selectors.EVENT_READ, selectors.EVENT_WRITE

# Windows can select only sockets, and not be interrupted meanwhile. So it waits in short steps, and
# looks at the processes in between.
_SELECTS_SENTINELS = sys.platform != "win32"
_STEP_SECONDS = 0.05


class Received(NamedTuple):
    """The whole messages that have come from one worker on each of its channels."""

    tasks: list[Message]
    links: list[Message]
    ended: bool
    """Whether these are its last, because it has died, hung up or been stopped."""


class _Watched:
    """One worker's descriptors, by number, since its sockets forget theirs when they are closed."""

    def __init__(self, worker: WorkerProcess) -> None:
        self.worker = worker
        self.tasks = worker.tasks.socket.fileno()
        self.links = worker.links.socket.fileno()
        self.logs = worker.logs.socket.fileno()
        self.sentinel = worker.process.sentinel
        self.numbers = [self.tasks, self.links, self.logs] + [self.sentinel] * _SELECTS_SENTINELS
        self.signals = None if worker.signals is None else worker.signals.fileno()
        self.numbers += [] if self.signals is None else [self.signals]
        self.writing: tuple[bool, bool] = False, False
        self.ready: set[int] = set()


class Poller:
    """Waits until any of its workers has written, has room for what was posted to it, or has died.

    An interrupt in `wait` is harmless. After one in `receive` a message may be half read or half
    written, so that worker has to be stopped.
    """

    def __init__(self) -> None:
        self._selector = _Selector()
        self._watched: dict[WorkerProcess, _Watched] = {}

    def add(self, worker: WorkerProcess) -> None:
        """Watch a worker that has been started."""
        for stopped in [each for each in self._watched if each.stopped]:
            self.remove(stopped)  # the new worker may have been given its descriptors' numbers
        watched = self._watched[worker] = _Watched(worker)
        for number in watched.numbers:
            self._selector.register(number, _READ, watched)

    def remove(self, worker: WorkerProcess) -> None:
        """Stop watching a worker, if it is still being watched."""
        if (watched := self._watched.pop(worker, None)) is not None:
            for number in watched.numbers:
                self._selector.unregister(number)

    def wait(self, timeout: float | None) -> list[WorkerProcess]:
        """The workers to call `receive` for. Empty after `timeout` seconds, or with no workers."""
        deadline = None if timeout is None else time.monotonic() + timeout
        while self._watched:
            for watched in self._watched.values():
                if watched.worker.stopped:
                    return [watched.worker]
                self._watch_for_room(watched)
            if _SELECTS_SENTINELS:
                return self._select(timeout)
            left = _STEP_SECONDS if deadline is None else deadline - time.monotonic()
            ready = self._select(min(left, _STEP_SECONDS))
            for worker, watched in self._watched.items():
                if not worker.process.is_alive():
                    watched.ready.add(watched.sentinel)
                    ready += [worker] * (worker not in ready)
            if ready or left <= 0:
                return ready
        return []

    def receive(self, worker: WorkerProcess) -> Received:
        """Write and read what can be, without waiting. A worker that has ended is removed."""
        tasks: list[Message] = []
        links: list[Message] = []
        if (watched := self._watched.get(worker)) is None:
            return Received(tasks, links, worker.stopped)
        ready, watched.ready = watched.ready, set()
        ended = worker.stopped or watched.sentinel in ready
        if watched.signals in ready:
            worker.saw_ctrl_c()  # the program is asking for a batch, so it has gone on after that
        if watched.logs in ready:
            ended |= not worker.handle_logs()
        if watched.tasks in ready:
            ended |= not _exchange(worker.tasks, tasks)
        if watched.links in ready:
            ended |= not _exchange(worker.links, links)
        if ended:
            self.remove(worker)
            worker.handle_logs()
            _exchange(worker.tasks, tasks, to_the_end=True)
        return Received(tasks, links, ended)

    def _watch_for_room(self, watched: _Watched) -> None:
        writing = bool(watched.worker.tasks.unsent), bool(watched.worker.links.unsent)
        if writing != watched.writing:
            for number, writes in zip((watched.tasks, watched.links), writing, strict=True):
                self._selector.modify(number, _READ | _WRITE if writes else _READ, watched)
            watched.writing = writing

    def _select(self, timeout: float | None) -> list[WorkerProcess]:
        try:
            events = self._selector.select(timeout)
        except OSError:
            if stopped := [worker for worker in self._watched if worker.stopped]:
                return stopped  # by another thread, which closed its sockets
            raise
        workers: dict[WorkerProcess, None] = {}
        for key, _ in events:
            watched: _Watched = key.data
            watched.ready.add(key.fd)
            workers[watched.worker] = None
        return list(workers)


def _exchange(channel: Channel, messages: list[Message], *, to_the_end: bool = False) -> bool:
    """Flush a channel, and add what it has to `messages`. False if its other end has gone."""
    if channel.unsent:
        channel.flush()
    try:
        messages += channel.read()
        while to_the_end:
            messages += channel.read()
    except BlockingIOError:
        pass
    except (EOFError, ConnectionError):
        return False
    return True
