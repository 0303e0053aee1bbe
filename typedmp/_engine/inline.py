"""Runs each task in the consumer's own thread, when its batch is asked for."""

import contextlib

from typedmp._engine.host import Host
from typedmp._engine.links import direct_links
from typedmp._engine.plan import Body, Plan, Task
from typedmp._random import borrowed_globals
from typedmp._transport import Recycler, use_arena


class InlineExecutor:
    reads_ahead = False
    usable = True
    shared_bytes = 0

    def __init__(self, body: Body, *, seeded: bool) -> None:
        self._host = Host(body)
        self._seeded = seeded
        self._reserve = Recycler().reserve

    def begin(self, plan: Plan, /) -> None:
        states = dict(enumerate(plan.lane_states))
        with borrowed_globals() if self._seeded else contextlib.nullcontext():
            self._host.begin(plan.epoch, states, plan.resumed, direct_links(plan.dispatcher))

    def submit(self, task: Task, /) -> None:
        pass

    def wait(self, task: Task, /) -> None:
        outer = use_arena(self._reserve)
        try:
            if not self._seeded:
                task.reply = self._host.run(task.lane, task.work)
                return
            with borrowed_globals():
                task.reply = self._host.run(task.lane, task.work)
        finally:
            use_arena(outer)

    def collect(self) -> None:
        pass

    def pause(self) -> None:
        self._host.pause()

    def resume(self) -> None:
        self._host.resume()

    def end(self) -> None:
        self._host.end()

    def close(self) -> None:
        self._host.end()
