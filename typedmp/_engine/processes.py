"""Runs lanes in worker processes, with one wait on all their channels and sentinels."""

import contextlib
import functools
import selectors
import sys
import time
from collections.abc import Generator
from multiprocessing.context import BaseContext

from typedmp._engine import links, worker
from typedmp._engine.diagnosis import death_of, timeout_of
from typedmp._engine.plan import Body, Plan, Task
from typedmp._engine.remote import Remote
from typedmp._engine.supervisor import stop
from typedmp._engine.warn import warn
from typedmp._ipc import Finalizer, Payload, WorkerProcess, backing, dumps
from typedmp._random import mix

_TASKS, _LINKS, _SENTINEL, _LOGS = range(4)

_RESTART_SECONDS = 120.0
"""The least time that a replacement gets to start, however short the loader's timeout."""

# poll has no limit on descriptor numbers and, unlike epoll, no descriptor for a fork to share.
_Selector: type[selectors.BaseSelector] = getattr(
    selectors, "PollSelector", selectors.SelectSelector
)


class ProcessExecutor:
    """Nothing that it holds refers back to it, so dropping it ends the workers at once."""

    reads_ahead = True

    def __init__(
        self,
        body: Body,
        workers: int,
        context: BaseContext | None,
    ) -> None:
        backing()  # a bad setting is reported here, not once for each batch
        self._payload = Payload(body)
        self._context = context
        self._plan: Plan | None = None
        self._epoch = b""
        self._serial = self._restarts = 0
        self._children: list[WorkerProcess] = []
        self._remotes: list[Remote] = []
        self._selector: selectors.BaseSelector | None = None
        self._watched_for_room = False
        self._waiting = False
        self._unfinished = 0
        """Steps begun and not ended. Counted ahead, since a handler can be interrupted too."""
        # This also runs at exit, ahead of multiprocessing's unbounded join, and never in a fork.
        self._stop = Finalizer(self, stop, self._children)
        try:
            for number in range(workers):
                self._remotes.append(self._start(number))
        except BaseException:
            self.close()
            raise

    @property
    def usable(self) -> bool:
        return not self._unfinished and self._is_open()

    @property
    def shared_bytes(self) -> int:
        return sum(remote.slots.nbytes for remote in self._remotes)

    def begin(self, plan: Plan, /) -> None:
        self._plan, self._epoch = plan, dumps(plan.epoch)
        self._serial += 1
        self._restarts = 0
        states = list(enumerate(plan.lane_states))
        with self._wholly():
            for remote in self._remotes:
                own = dict(states[remote.number :: len(self._remotes)])
                remote.abandon()
                remote.begin(self._serial, self._epoch, own, plan.resumed)

    def submit(self, task: Task, /) -> None:
        self._unfinished += 1  # `_wholly`, without a generator's cost on every batch
        try:
            self._remotes[task.lane % len(self._remotes)].submit(task)
        except BaseException as error:
            self._cut_short(error)
        self._unfinished -= 1

    def wait(self, task: Task, /) -> None:
        self._waiting = True
        try:
            if (plan := self._plan) is not None:
                self._wait_on(self._remotes[task.lane % len(self._remotes)], task, plan)
        finally:
            self._waiting = False

    def collect(self) -> None:
        self._exchange(0)

    def pause(self) -> None:
        with self._wholly():
            for remote in self._remotes:
                remote.pauses += 1
                remote.command("pause")
        # A dead worker reads nothing, and is for next() to report.
        while self.usable and (owing := [r for r in self._remotes if r.owes and not r.dead]):
            if not self._exchange_within_timeout(owing[0]) and self._plan is not None:
                raise timeout_of(owing[0], self._plan)

    def resume(self) -> None:
        with self._wholly():
            for remote in self._remotes:
                remote.command("resume")

    def end(self) -> None:
        if self._waiting or not self.usable:
            return self.close()  # a thread that waits is woken, and cannot read the next epoch
        self._plan = None
        with self._wholly():
            for remote in self._remotes:
                remote.abandon()
                remote.command("end")
        return None

    def close(self) -> None:
        for remote in self._remotes:
            remote.child.busy = remote.is_working()
        try:
            self._stop()
        finally:
            self._plan = None
            for remote in self._remotes:
                remote.slots.close()

    @contextlib.contextmanager
    def _wholly(self) -> Generator[None]:
        self._unfinished += 1
        try:
            yield
        except BaseException as error:
            self._cut_short(error)
        self._unfinished -= 1

    def _cut_short(self, error: BaseException) -> None:
        """Stop the workers and raise, since a message may be half handled, as after Ctrl-C.

        It returns if the error came from another thread closing the loader.
        """
        if self._is_open() or not isinstance(error, Exception):
            self.close()
            raise error

    def _is_open(self) -> bool:
        return self._stop.pending

    def _start(self, number: int) -> Remote:
        child = WorkerProcess(
            self._context,
            f"typedmp-worker-{number}",
            functools.partial(worker.main, number),
            self._payload,
        )
        self._children.append(child)
        self._selector = None
        child.start()
        return Remote(number, child)

    def _wait_on(self, wanted: Remote, task: Task, plan: Plan) -> None:
        if task not in wanted.unanswered:
            return self._cut_short(RuntimeError("an interrupt kept a task from its worker"))
        for remote in self._remotes:
            if remote.dead and remote.unanswered:
                return self._recover(remote, plan)
        if wanted.slots.has_large_slots:
            with self._wholly():
                for remote in self._remotes:
                    remote.hand_back()
        if not self._exchange_within_timeout(wanted):
            return self._recover(wanted, plan)
        return None

    def _exchange_within_timeout(self, wanted: Remote) -> bool:
        timeout = self._plan.timeout if self._plan else 0
        if timeout and self._restarts and not wanted.ready:
            timeout = max(timeout, _RESTART_SECONDS)
        deadline = time.monotonic() + timeout
        while not self._exchange(max(0, deadline - time.monotonic()) if timeout else None):
            if timeout and time.monotonic() >= deadline:
                return False
        return True

    def _exchange(self, timeout: float | None) -> bool:
        """Wait for any channel, then read and write what is ready. True if that was progress."""
        try:
            events = self._watching().select(timeout)
        except (OSError, ValueError):
            if self.usable:
                raise
            return True  # another thread closed the loader
        progress = False
        self._unfinished += 1
        try:
            for key, mask in events:
                source: tuple[int, int] = key.data
                number, line = source
                progress |= self._handle(self._remotes[number], line, mask)
        except BaseException as error:
            self._cut_short(error)
        self._unfinished -= 1
        return progress or not self.usable

    def _watching(self) -> selectors.BaseSelector:
        """The selector, made anew when a worker or a channel's need to write has changed."""
        for_room = False
        for child in self._children:
            for_room = for_room or bool(child.tasks.unsent or child.links.unsent)
        if self._selector is None or for_room or self._watched_for_room:
            selector = _Selector()
            for remote in self._remotes:
                if not remote.dead:
                    _watch(selector, remote)
            self._selector, self._watched_for_room = selector, for_room
        return self._selector

    def _handle(self, remote: Remote, line: int, mask: int) -> bool:
        if line == _LOGS:
            return not remote.child.handle_logs() and self._bury(remote)
        if line == _SENTINEL:
            return self._bury(remote)
        if mask & selectors.EVENT_WRITE:
            (remote.child.tasks if line == _TASKS else remote.child.links).flush()
        if not mask & selectors.EVENT_READ:
            return False
        return self._read(remote) if line == _TASKS else self._serve(remote)

    def _read(self, remote: Remote) -> bool:
        if remote.dead:
            return True
        try:
            progress = remote.read()
        except BlockingIOError:
            return False
        if remote.dead:
            self._selector = None
        return progress

    def _serve(self, remote: Remote) -> bool:
        try:
            requests = remote.child.links.read()
        except BlockingIOError:
            return False
        except EOFError:
            return self._bury(remote)
        for request in requests:
            dispatcher = self._plan.dispatcher if self._plan else None
            remote.child.links.post(links.serve(dispatcher, self._serial, request))
        return False

    def _bury(self, remote: Remote) -> bool:
        """Take a dead worker's last whole answers."""
        try:
            while not remote.dead:
                remote.read()
        except BlockingIOError:
            remote.dead = True
        self._selector = None
        return True

    def _recover(self, remote: Remote, plan: Plan) -> None:
        """Replace a worker that died or timed out and resend its work, or else raise."""
        errors: list[RuntimeError] = []
        with self._wholly():
            errors.append(death_of(remote, plan) if remote.dead else timeout_of(remote, plan))
        if not self.usable:
            return
        again = (task := remote.in_hand) is not None and task.attempts > 1
        if again or self._restarts >= plan.restarts:
            if plan.restarts and not again:
                errors[0].add_note(
                    f"All of worker_restarts={plan.restarts} are used up this epoch."
                )
            if remote.dead:
                self.close()
            raise errors.pop()  # left in a variable, it would keep itself and the workers alive
        with self._wholly():
            self._replace(remote, plan)
        warn(f"Restarting a worker: {errors[0]}")

    def _replace(self, old: Remote, plan: Plan) -> None:
        self._restarts += 1
        plan.counters.restarts += 1
        self._children.remove(old.child)
        stop([old.child])
        old.slots.close()
        new = self._remotes[old.number] = self._start(old.number)
        if not self._is_open():
            return stop([new.child])  # another thread closed the loader before this one existed
        resumed = mix(plan.resumed, self._serial, self._restarts)
        new.begin(self._serial, self._epoch, old.states, resumed)
        if (suspect := old.in_hand) is not None:
            suspect.attempts += 1
        for task in old.unanswered:
            new.submit(task)
        return None


def _watch(selector: selectors.BaseSelector, remote: Remote) -> None:
    child = remote.child
    for line, channel in ((_TASKS, child.tasks), (_LINKS, child.links)):
        room = selectors.EVENT_WRITE if channel.unsent else 0
        selector.register(channel.socket, selectors.EVENT_READ | room, (remote.number, line))
    selector.register(child.logs.socket, selectors.EVENT_READ, (remote.number, _LOGS))
    if sys.platform != "win32":  # there, only sockets can be selected, and they do close
        selector.register(child.process.sentinel, selectors.EVENT_READ, (remote.number, _SENTINEL))
