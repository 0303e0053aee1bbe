"""Runs each task in the training process, when its batch is asked for."""

import contextlib
import threading
import time
from collections.abc import Callable
from typing import Generic

from typedmp._engine.contracts import B, E, Rules, Runner, RunnerPlace, S, Source, Task, W, Workload
from typedmp._engine.executors.cpu_time import CpuTimer
from typedmp._engine.executors.links import direct_links
from typedmp._random import borrowed_globals
from typedmp._transport import Recycler, use_arena

_SEEDED_IN_THE_BACKGROUND = (
    "With seed= and no workers, the loader seeds the global random generators around each batch,"
    " and here it runs on a background thread. If another thread draws from them meanwhile, neither"
    " thread's draws will repeat. Use num_workers=1 or more, or iterate on the main thread."
)


class InlineWorkers(Generic[E, W, S, B]):
    """Stands in for a pool when there are no workers. It serves one epoch."""

    tuned_window = None

    def __init__(
        self,
        workload: Workload[E, W, S, B],
        warn_once: Callable[[str], None],
        *,
        seeded: bool,
        concurrent: bool,
    ) -> None:
        """`concurrent` runners load on threads of their own, and so are told of tasks ahead."""
        self.reads_ahead = concurrent
        self._workload, self._warn_once, self._seeded = workload, warn_once, seeded
        self._source: Source[E, W, S, B] | None = None
        self._runners: list[Runner[W, S, B]] = []
        self._states: list[S] = []
        self._cpu = CpuTimer(time.thread_time)
        self._recycler = Recycler()
        self._running = False

    @property
    def usable(self) -> bool:
        return self._source is not None and (self._source.repeatable or not self._running)

    def begin(self, source: Source[E, W, S, B], rules: Rules, /) -> None:
        self._source, self._states = source, list(source.states)
        # The timer does not see direct batches, and so cannot tell that they have become slow.
        self._cpu.always = source.direct() is not None
        link_for = direct_links(source.dispatcher)
        with borrowed_globals() if self._seeded else contextlib.nullcontext():
            for shard, state in enumerate(source.states):
                place = RunnerPlace(0, link_for(shard), source.resume_key)
                self._runners.append(self._workload.open(source.settings, shard, state, place))

    def submit(self, task: Task[W, S, B], /) -> Task[W, S, B]:
        if self.reads_ahead:
            self._runners[task.shard].prepare(task.work)
        return task

    def wait(self, task: Task[W, S, B], /) -> None:
        if (source := self._source) is None:
            return
        if self._seeded and threading.current_thread() is not threading.main_thread():
            self._warn_once(_SEEDED_IN_THE_BACKGROUND)
        runner, outer = self._runners[task.shard], use_arena(self._recycler.reserve)
        self._running = True
        self._cpu.start()
        try:
            if self._seeded:
                with borrowed_globals():
                    reply = runner.run(task.work, None)
            else:
                reply = runner.run(task.work, None)
        finally:
            use_arena(outer)
        self._running, reply.cpu_seconds = False, self._cpu.stop(reply.seconds)
        reply.recycled = self._recycler.is_used
        if reply.state is not None:
            reply.state = source.merge(self._states[task.shard], task.work, reply.state)
            self._states[task.shard] = reply.state
        task.reply = reply

    def attend(self, room: int, /) -> None:
        pass

    def current_state(self, shard: int, /) -> S | None:
        return None if self._running else self._runners[shard].current_state()

    def pause(self) -> None:
        for runner in self._runners:
            runner.pause()

    def resume(self) -> None:
        for runner in self._runners:
            runner.resume()

    def end(self, *, whole: bool) -> None:
        self.close()

    def close(self, *, whole: bool = False) -> None:
        self._source = None
        with contextlib.ExitStack() as closing:
            for runner in self._runners:
                closing.callback(runner.close)
