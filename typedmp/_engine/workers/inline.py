"""Runs each task in the training process, when its batch is asked for."""

import contextlib
import time

from typedmp._engine.contracts import Fetcher, Rules, ShardPlace, Source, State, Task, Workload
from typedmp._engine.workers.cpu_time import CpuTimer
from typedmp._engine.workers.links import direct_links
from typedmp._ipc import FINISH_SECONDS, GRACE_SECONDS
from typedmp._transport import Recycler, use_arena


class InlineWorkers:
    """Stands in for a pool when there are no workers. It serves one epoch."""

    def __init__(self, workload: Workload, *, concurrent: bool) -> None:
        """`concurrent` fetchers load on threads of their own, and so are told of tasks ahead."""
        self.reads_ahead, self.hurried = concurrent, False
        self.window: int | None = None
        self._workload = workload
        self._source: Source | None = None
        self._fetchers: list[Fetcher] = []
        self._states: list[State] = []
        self._cpu = CpuTimer(time.thread_time)
        self._reserve = Recycler().reserve
        self._running = self._repeatable = False

    @property
    def usable(self) -> bool:
        return self._source is not None and (self._repeatable or not self._running)

    def begin(self, source: Source, rules: Rules, /) -> None:
        self._source, self._states, self._repeatable = source, list(source.states), rules.repeatable
        link_for = direct_links(source.dispatcher)
        for shard, state in enumerate(source.states):
            place = ShardPlace(shard, state, 0, link_for(shard), 0)
            self._fetchers.append(self._workload.open(source.orders, place))

    def submit(self, task: Task, /) -> None:
        self._fetchers[task.shard].prepare(task.work)

    def wait(self, task: Task, /) -> None:
        if (source := self._source) is None:
            return
        outer, self._running = use_arena(self._reserve), True
        self._cpu.start()
        try:
            reply = self._fetchers[task.shard].fetch(task.work, None)
        finally:
            use_arena(outer)
        self._running = False
        reply.cpu_seconds = self._cpu.stop(reply.fetch_seconds + reply.collate_seconds)
        if reply.state is not None:
            reply.state = source.merge(self._states[task.shard], task.work, reply.state)
            self._states[task.shard] = reply.state
        task.reply = reply

    def attend(self) -> None:
        pass

    def current_state(self, shard: int, /) -> State | None:
        return None if self._running else self._fetchers[shard].current_state()

    def pause(self) -> None:
        for fetcher in self._fetchers:
            fetcher.pause()

    def resume(self) -> None:
        for fetcher in self._fetchers:
            fetcher.resume()

    def end(self) -> None:
        self.close()

    def close(self) -> None:
        self._source = None
        with contextlib.ExitStack() as closing:
            for fetcher in self._fetchers:
                closing.callback(fetcher.close, GRACE_SECONDS if self.hurried else FINISH_SECONDS)
