"""The training process's end of the letters to and from one actor.

A call carries one letter out and, if it is to wait, a bundle of letters back. So a task and its
batch cost one call. Ray fetches each result as soon as it exists, on a thread of its own, where
its arrays are copied out of the object store. That overlaps with the training step.
"""

import contextlib
import functools
import itertools
import math
import queue
import time
from collections import deque
from collections.abc import Callable

from typedmp._engine.contracts import Reply
from typedmp._engine.workers.on_ray.cluster import Actor, Cluster, Result
from typedmp._engine.workers.on_ray.letters import (
    MOST_WAITING_CALLS,
    Bundle,
    Letter,
    Node,
    ToWorker,
)
from typedmp._transport import PrivateMemory

_MOST_DRIFT = 1e-4
"""How fast two machines' clocks may move apart."""
_VERDICT_SECONDS = 60
"""Ray takes about 15 seconds to give a node up."""


class Doorbell:
    """Says which workers have news. It has no lock that Ctrl-C could leave held."""

    def __init__(self) -> None:
        self._rung: deque[int] = deque()
        self._wake: queue.SimpleQueue[bool] = queue.SimpleQueue()

    def ring(self, worker: int) -> None:
        self._rung.append(worker)
        if self._wake.empty():
            self._wake.put(True)

    def wait(self, seconds: float) -> None:
        if not self._rung:
            with contextlib.suppress(queue.Empty):
                self._wake.get(timeout=seconds)

    def take(self) -> list[int]:
        return list(dict.fromkeys(self._rung.popleft() for _ in range(len(self._rung))))


class Clock:
    """Turns a worker's times into this process's, by the quickest letter that has come."""

    def __init__(self) -> None:
        self._offset, self._read_at = math.inf, 0.0
        self._last_end = self._last_end_here = -math.inf

    def compare(self, sent_there: float, came_here: float) -> None:
        drifted = self._offset + abs(came_here - self._read_at) * _MOST_DRIFT
        self._offset, self._read_at = min(drifted, came_here - sent_there), came_here

    def translate(self, reply: Reply) -> None:
        if not reply.started:
            return
        started = reply.started + self._offset
        if reply.started >= self._last_end:  # a better offset must not make the two overlap
            started = max(started, self._last_end_here)
        self._last_end, self._last_end_here = reply.started + reply.seconds, started + reply.seconds
        reply.started = started


class Line:
    """Numbers the letters both ways, since Ray keeps no order among an actor's threads."""

    def __init__(
        self, cluster: Cluster, actor: Actor, memory: PrivateMemory, ring: Callable[[], None]
    ) -> None:
        self.node: Node | None = None
        """None until the actor has been placed."""
        self.failure: BaseException | None = None
        self.clock, self.started_at = Clock(), time.monotonic()
        self.unanswered = 0
        """So many calls wait, and one more, so that each answer can leave at once."""
        self._cluster, self._actor, self._memory, self._ring = cluster, actor, memory, ring
        self.unread: list[tuple[ToWorker, object]] | None = []
        """All that it has been sent, until it has been heard from. Another could take its place."""
        self._numbers = itertools.count()
        self._turns = self._taken = 0
        self._bundles: dict[int, tuple[float, Bundle]] = {}
        self._logs: deque[list[Letter]] = deque()
        self._is_closed = False
        self._when_done(cluster.node_of(actor), self._placed)
        self._wait_for_logs()

    def send(self, kind: ToWorker, content: object) -> None:
        if (unread := self.unread) is not None:
            unread.append((kind, content))
        turn = self._turns if self._lacks_a_call() else None
        self._turns += turn is not None
        call = self._cluster.call(self._actor, "exchange", next(self._numbers), kind, content, turn)
        self._when_done(call, functools.partial(self._arrived, turn))

    def take(self) -> list[Letter]:
        """The letters that have come, as far as none before them is missing."""
        letters: list[Letter] = []
        while self._logs:
            letters += self._logs.popleft()
            self._wait_for_logs()
        while (arrived := self._bundles.pop(self._taken, None)) is not None:
            came_at, (sent_at, more) = arrived
            self.clock.compare(sent_at, came_at)
            self._taken, self.unread = self._taken + 1, None
            letters += more
        return letters

    def keep_listening(self) -> None:
        while self._lacks_a_call():
            self.send("nothing", b"")

    def stack(self) -> str:
        with contextlib.suppress(Exception):
            return str(self._cluster.call(self._actor, "stack").result(2))
        return "(none came: the worker is still starting, or is in a call that holds the GIL)"

    def verdict(self) -> BaseException | None:
        """Why it failed. This waits until Ray knows whether the actor, or its node, is gone."""
        error, deadline = self.failure, time.monotonic() + _VERDICT_SECONDS
        while error is not None and not self._cluster.is_verdict(error):
            try:
                later = self._cluster.node_of(self._actor).exception(deadline - time.monotonic())
            except TimeoutError:
                break
            if later is None:  # it lives, but a letter is lost
                break
            error = later
            time.sleep(0 if self._cluster.is_verdict(error) else 0.2)
        return error

    def ask_to_stop(self, patience: float) -> Result | None:
        """The result is its last log records. None if it has no loop to end."""
        self._is_closed = True
        self._bundles.clear()
        if self.node is None or self.failure is not None or not self._cluster.is_joined:
            return None
        return self._cluster.call(self._actor, "stop", patience)

    def kill(self) -> None:
        self._is_closed = True
        self._cluster.kill(self._actor)

    def _lacks_a_call(self) -> bool:
        return self._turns - self._taken < min(self.unanswered + 1, MOST_WAITING_CALLS)

    def _wait_for_logs(self) -> None:
        """This call also fails at once if the actor dies, while a lost batch takes long to."""
        if not self._is_closed:
            self._when_done(self._cluster.call(self._actor, "logs"), self._logged)

    # These run on Ray's thread, so they must not call Ray.

    def _when_done(self, call: Result, take: Callable[..., bool]) -> None:
        def done(call: Result) -> None:
            try:
                is_news = take(call.result())
            except Exception as error:
                self.failure, is_news = self.failure or error.with_traceback(None), True
            if is_news:
                self._ring()

        call.add_done_callback(done)

    def _placed(self, node: tuple[str, str, str, int]) -> bool:
        self.node, self.unread = Node(*node), None
        return True

    def _logged(self, records: list[Letter]) -> bool:
        self._logs.append(records)
        return True

    def _arrived(self, turn: int | None, bundle: Bundle | None) -> bool:
        if turn is None or bundle is None or self._is_closed:
            return False
        came_at, (sent_at, stored) = time.perf_counter(), bundle
        copy = self._memory.copy
        letters: list[Letter] = [
            (kind, data, list(map(copy, buffers))) for kind, data, buffers in stored
        ]
        self._bundles[turn] = came_at, (sent_at, letters)
        return True
