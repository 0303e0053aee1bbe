"""The lanes of one worker, wherever that runs."""

import contextlib
from collections.abc import Callable, Mapping

from typedmp._engine.plan import Body, Lane, Reply, Trace
from typedmp._engine.streams import DispatcherLink


class Host:
    def __init__(self, body: Body | None) -> None:
        """`body` is None in a worker that could not unpickle it, or has dropped it."""
        self._body = body
        self._lanes: dict[int, Lane] = {}

    def begin(
        self,
        epoch: object,
        states: Mapping[int, object],
        resumed: int,
        link_for: Callable[[int], DispatcherLink],
    ) -> None:
        self.end()
        if self._body is None:
            raise RuntimeError("this worker has no dataset")
        for lane, state in states.items():
            self._lanes[lane] = self._body.open(epoch, lane, link_for(lane), state, resumed)

    def fail(self, states: Mapping[int, object], error: BaseException) -> None:
        """Answer with `error` on those of these lanes that did not open."""
        for lane, state in states.items():
            self._lanes.setdefault(lane, _BrokenLane(error, state))

    def run(self, lane: int, work: object, trace: Trace | None = None) -> Reply:
        """Run a task. Its reply carries the lane's state after it."""
        try:
            reply = self._lanes[lane].run(work, trace)
        except Exception as error:
            return Reply("failed", error=error, state=self._lanes[lane].state())
        reply.state = self._lanes[lane].state()
        return reply

    def pause(self) -> None:
        for lane in self._lanes.values():
            lane.pause()

    def resume(self) -> None:
        for lane in self._lanes.values():
            lane.resume()

    def end(self) -> None:
        lanes, self._lanes = self._lanes, {}
        with contextlib.ExitStack() as closing:
            for lane in lanes.values():
                closing.callback(lane.close)


class Passive:
    """A lane that reads nothing in the background."""

    def pause(self) -> None:
        pass

    def resume(self) -> None:
        pass

    def close(self) -> None:
        pass


class _BrokenLane(Passive):
    """Fails every batch of a map-style dataset, or fails once and ends for a stream."""

    def __init__(self, error: BaseException, state: object) -> None:
        self._error = error
        self._state = state
        self._told = False

    def run(self, work: object, trace: Trace | None, /) -> Reply:
        if work is None and self._told:
            return Reply("end")
        self._told = True
        return Reply("failed", error=self._error)

    def state(self) -> object:
        return self._state
