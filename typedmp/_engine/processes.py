"""Runs lanes in worker processes, with one wait on all their channels and sentinels."""

import os
import selectors
import sys
import time
import warnings
from collections.abc import Callable, Sequence
from multiprocessing.context import BaseContext
from multiprocessing.util import Finalize

from typedmp._engine import links
from typedmp._engine.plan import Body, Plan, Task
from typedmp._engine.randomness import mix
from typedmp._engine.remote import Remote
from typedmp._engine.supervisor import Child, stop
from typedmp._errors import LoaderWarning, WorkerDied, WorkerTimeout
from typedmp.sharing._classes import dumps
from typedmp.sharing._segment import Segment, backing

_RESTART_SECONDS = 120.0
"""The least time that a replacement gets to start, however short the loader's timeout."""

# poll has no limit on descriptor numbers and, unlike epoll, no descriptor for a fork to share.
_Selector: type[selectors.BaseSelector] = getattr(
    selectors, "PollSelector", selectors.SelectSelector
)


class ProcessExecutor:
    reads_ahead = True

    def __init__(
        self,
        body: Body,
        workers: int,
        context: BaseContext | None,
        on_map: Callable[[Segment], None] | None,
    ) -> None:
        backing()  # a bad setting is reported here, not once for each batch
        self._body = body
        self._context = context
        self._on_map = on_map
        self._owner = os.getpid()
        self._plan: Plan | None = None
        self._epoch = b""
        self._serial = self._restarts = 0
        self._children: list[Child] = []
        self._remotes: list[Remote] = []
        self._selector: selectors.BaseSelector | None = None
        self._watched_for_room: list[bool] = []
        # This also runs at exit, ahead of multiprocessing's own unbounded join, and never in a fork.
        self._stop = Finalize(self, stop, (self._children,), exitpriority=0)
        try:
            for number in range(workers):
                self._remotes.append(self._start(number))
        except BaseException:
            self.close()
            raise

    @property
    def usable(self) -> bool:
        return self._stop.still_active() and os.getpid() == self._owner

    @property
    def shared_bytes(self) -> int:
        return sum(remote.slots.nbytes for remote in self._remotes)

    def begin(self, plan: Plan, /) -> None:
        self._plan, self._epoch = plan, dumps(plan.epoch)
        self._serial += 1
        self._restarts = 0
        states = list(enumerate(plan.lane_states))
        for remote in self._remotes:
            own = dict(states[remote.number :: len(self._remotes)])
            remote.begin(self._serial, self._epoch, own, plan.resumed)

    def submit(self, task: Task, /) -> None:
        self._remotes[task.lane % len(self._remotes)].submit(task)

    def wait(self, task: Task, /) -> None:
        self._wait_on(self._remotes[task.lane % len(self._remotes)])

    def collect(self) -> None:
        self._exchange(0)

    def lane_states(self) -> Sequence[object] | None:
        return None

    def pause(self) -> None:
        for remote in self._remotes:
            remote.pauses += 1
            remote.command("pause")
        # A dead worker reads nothing, and is for next() to report.
        while self.usable and (owing := [r for r in self._remotes if r.owes and not r.dead]):
            if not self._exchange_within_timeout(owing[0]):
                raise self._timeout_error(owing[0])

    def resume(self) -> None:
        for remote in self._remotes:
            remote.command("resume")

    def end(self) -> None:
        self._plan = None
        for remote in self._remotes if self.usable else ():
            remote.abandon()
            remote.command("end")

    def close(self) -> None:
        for remote in self._remotes:
            remote.child.busy = remote.is_working()
            remote.slots.clear()
        self._plan = None
        self._stop()

    def _start(self, number: int) -> Remote:
        child = Child(self._context, number, self._body)
        self._children.append(child)
        self._selector = None
        child.start()
        return Remote(number, child, self._on_map)

    def _wait_on(self, wanted: Remote) -> None:
        for remote in self._remotes:
            if remote.dead and remote.unanswered:
                return self._recover(remote, self._death_error(remote))
        if not self._exchange_within_timeout(wanted):
            return self._recover(wanted, self._timeout_error(wanted))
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
        try:
            for key, mask in events:
                progress |= key.data(mask)
        except BaseException:
            if not self.usable:
                return True
            self.close()  # a message may be half read
            raise
        return progress or not self.usable

    def _watching(self) -> selectors.BaseSelector:
        """The selector, made anew when a worker or a channel's need to write has changed."""
        for_room = [bool(c.tasks.unsent or c.links.unsent) for c in self._children]
        if self._selector is None or for_room != self._watched_for_room or any(for_room):
            self._selector, self._watched_for_room = _Selector(), for_room
            for remote in self._remotes:
                if not remote.dead:
                    self._watch(self._selector, remote)
        return self._selector

    def _watch(self, selector: selectors.BaseSelector, remote: Remote) -> None:
        child = remote.child

        def on_tasks(mask: int) -> bool:
            if mask & selectors.EVENT_WRITE:
                child.tasks.flush()
            return bool(mask & selectors.EVENT_READ) and self._read(remote)

        def on_links(mask: int) -> bool:
            child.links.flush()
            return bool(mask & selectors.EVENT_READ) and self._serve(remote)

        for channel, handler in ((child.tasks, on_tasks), (child.links, on_links)):
            room = selectors.EVENT_WRITE if channel.unsent else 0
            selector.register(channel.socket, selectors.EVENT_READ | room, handler)
        if sys.platform != "win32":  # there, only sockets can be selected, and they do close
            selector.register(
                child.process.sentinel, selectors.EVENT_READ, lambda _: self._bury(remote)
            )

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

    def _recover(self, remote: Remote, error: WorkerDied | WorkerTimeout) -> None:
        """Replace a worker and resend its work, or raise `error` if that is not allowed."""
        plan, first = self._plan, remote.unanswered[0]
        if plan is None or self._restarts >= plan.restarts or first.attempts > 1:
            if plan and plan.restarts and first.attempts == 1:
                error.add_note(f"All of worker_restarts={plan.restarts} are used up this epoch.")
            if remote.dead:
                self.close()
            raise error
        try:
            self._replace(remote, plan)
        except BaseException:
            self.close()
            raise
        warnings.warn(f"Restarting a worker: {error}", LoaderWarning, stacklevel=6)

    def _replace(self, old: Remote, plan: Plan) -> None:
        self._restarts += 1
        plan.counters.restarts += 1
        self._children.remove(old.child)
        stop([old.child])
        old.slots.clear()
        new = self._remotes[old.number] = self._start(old.number)
        resumed = mix(plan.resumed, self._serial, self._restarts)
        new.begin(self._serial, self._epoch, old.states, resumed)
        if old.ready:
            old.unanswered[0].attempts += 1
        for task in old.unanswered:
            new.submit(task)

    def _death_error(self, remote: Remote) -> WorkerDied:
        cause = remote.child.cause_of_death()
        text = f"DataLoader {self._name(remote)} {cause} {self._activity(remote)}."
        if "SIGKILL" in cause:
            text += (
                " The likely cause is that the machine or container ran out of memory:"
                " try fewer workers, a smaller batch_size or a smaller prefetch_factor."
            )
        return WorkerDied(text)

    def _timeout_error(self, remote: Remote) -> WorkerTimeout:
        seconds = self._plan.timeout if self._plan else 0
        return WorkerTimeout(
            f"DataLoader timed out after {seconds} seconds, waiting for {self._name(remote)}"
            f" {self._activity(remote)}. Its stack:\n{remote.child.stack()}"
        )

    def _name(self, remote: Remote) -> str:
        return f"worker {remote.number} (pid {remote.child.process.pid})"

    def _activity(self, remote: Remote) -> str:
        if not remote.ready:
            return "while starting"
        if not remote.unanswered or self._plan is None:
            return "while pausing"
        task = remote.unanswered[0]
        samples = (
            f"sample {remote.sample}" if remote.sample else self._plan.feed.describe(task.work)
        )
        return f"while loading {samples}" + (", for the second time" if task.attempts > 1 else "")
