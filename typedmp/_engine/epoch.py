"""One epoch as the training process sees it: batches delivered, skipped, paused and counted."""

import contextlib
import logging
import os
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Generator, Sequence
from typing import NamedTuple, NoReturn, Protocol

from typedmp._devices import DeviceTransfer
from typedmp._engine.contracts import Notice, Remarks, Reply, Rules, Source, Task, Workers
from typedmp._engine.scheduler import Scheduler, Taken
from typedmp._engine.stats import Meter
from typedmp._errors import Refusal, WorkerDied, WorkerTimeout, add_note
from typedmp._ipc import is_leaving_for_ctrl_c

_log = logging.getLogger("typedmp")

_TRANSFERS_AHEAD = 2
"""How many batches may be on their way to the device before they are asked for."""


MOST_BEHIND = 8
"""By how many batches an epoch can be rewound."""


class Tally(NamedTuple):
    """How far an epoch has come."""

    steps: int = 0
    """A step that failed counts too, as does a map-style one whose samples were all skipped."""
    samples: int = 0
    skipped: int = 0


class Reviewer(Protocol):
    """The loader's say in each step of an epoch."""

    reviews: bool
    """False while `review` would change nothing, and so need not be called."""

    def notice(self, shard: int, notice: Notice, /) -> None:
        """Take note of what a fetcher saw."""

    def review(self, reply: Reply, take_next: Callable[[], Reply], /) -> Reply:
        """The reply to deliver in place of this one, such as one that keeps ranks in step.

        A reply that it takes with `take_next` counts as delivered too.
        """
        ...


class Epoch:
    """Delivers one epoch's batches, and sees to it that the epoch ends cleanly."""

    def __init__(
        self,
        source: Source,
        workers: Workers,
        rules: Rules,
        reviewer: Reviewer,
        meter: Meter,
        transfer: DeviceTransfer | None = None,
        *,
        keep_workers: bool = False,
        tally: Tally | None = None,
    ) -> None:
        self.scheduler: Scheduler = Scheduler(source, rules)
        self.workers: Workers | None = workers
        """None once the epoch is closed."""
        self.finished: bool = False
        """Whether it ran to its end."""
        self.asked: bool = False
        """Whether the program has had any answer from it."""
        self.delivered: int = 0
        self.last_asked: float = time.perf_counter()
        """When it was made or last asked for a batch, to tell which of two is in use."""
        self.gave_padding: bool = False
        """Whether the last batch repeats another rank's."""
        self.earlier: Sequence[object] = ()
        """What the loader needs to rewind past this epoch's start, for as long as it may."""
        self._steps, self._samples, self._skipped = tally or Tally()
        self._deliveries: deque[tuple[Sequence[Taken], int, int, int]]
        """The start and then each recent batch: the tasks taken for it, and the tally after it."""
        self._deliveries = deque(maxlen=MOST_BEHIND + 1)
        self._deliveries.append(((), self._steps, self._samples, self._skipped))
        self._behind: int | None = None
        self._is_counted = False
        self._source, self._rules, self._reviewer, self._meter = source, rules, reviewer, meter
        self._transfer = transfer
        self._keep_workers = keep_workers
        self._pid = os.getpid() if workers.reads_ahead else None
        # Whether to poll the workers after each delivery too: for a dispatcher, a device or tuning.
        self._attends = workers.reads_ahead and (
            transfer is not None or source.dispatcher is not None or workers.window is not None
        )
        self._lock = threading.RLock()
        self._notices: deque[tuple[int, Notice]] = deque()
        self._held: Reply | None = None
        """A reply that is taken, but waits for its notices, since a warning may be an error."""
        self._refusal: tuple[type[BaseException], str] | None = None
        """What every later `next` raises, so that a broken epoch never looks like a whole one."""
        self._paused = False
        self._limit: int | None = None
        self._allowed: int | None = None
        self._last_delivery = 0.0

    def start(self) -> None:
        if (workers := self.workers) is not None:
            try:
                workers.hurried = False
                workers.begin(self._source, self._rules)
                self.scheduler.start(workers)
            except BaseException:
                workers.hurried = True
                self.close(workers_too=True)
                raise

    def next(self) -> object:
        if self._pid is not None and self._pid != os.getpid():  # the lock may be held for good
            self._refuse()
        with self._lock:
            if self._allowed == 0:
                self.pause()
            if self.workers is None or self._paused:
                self._refuse()
            asked_at = self.last_asked = time.perf_counter()
            if (watch := self._source.step_watch) is not None:
                watch.step_ends()
            try:
                batch = self._next_batch(self.workers)
                self._last_delivery = self._meter.waited(self._last_delivery, asked_at)
            except BaseException as error:
                self._after(error)
                self._last_delivery = self._meter.waited(self._last_delivery, asked_at)
                raise
            finally:
                if watch is not None:
                    watch.step_begins()
            self.delivered += 1
            if self._allowed is not None:
                self._allowed -= 1
            return batch

    @property
    def rewindable(self) -> int:
        return len(self._deliveries) - 1

    @property
    def is_rewound(self) -> bool:
        return self._behind is not None

    @contextlib.contextmanager
    def rewound(self, batches: int) -> Generator[None]:
        """Report the position as it was just after the batch that many before the last."""
        undone = list(self._deliveries)[len(self._deliveries) - batches :]
        taken = [each for delivery in undone for each in delivery[0]]
        self._behind, self.scheduler.rewound = batches, taken + self.scheduler.taken
        try:
            yield
        finally:
            self._behind = self.scheduler.rewound = None

    def tally(self) -> Tally:
        """Without a step that has just failed, since a resume redoes that."""
        if self._behind is not None:
            return Tally(*self._deliveries[-1 - self._behind][1:])
        redone = self.scheduler.last_failed and self._is_counted
        return Tally(self._steps - redone, self._samples, self._skipped)

    def last_delivery(self) -> tuple[Tally, Task | None] | None:
        """The tally just after the last batch, and its task unless another rank loaded it."""
        taken, *tally = self._deliveries[-1 - (self._behind or 0)]
        return None if taken == () else (Tally(*tally), taken[-1][0] if taken else None)

    def pause(self) -> None:
        if self.workers is None or self._paused or self._is_forked_copy():
            return
        self._paused, self._last_delivery = True, 0.0
        self.workers.pause()
        if self._source.dispatcher is not None:
            self._source.dispatcher.pause()

    def resume(self) -> None:
        self._allowed = self._limit
        paused, self._paused = self._paused, False
        if paused and self.workers is not None:
            if self._source.dispatcher is not None:
                self._source.dispatcher.resume()
            self.workers.resume()

    def limit(self, batches: int | None) -> None:
        self._limit = self._allowed = batches

    def supersede(self) -> None:
        """Give up the persistent workers to a newer iterator."""
        if self.workers is not None:
            self._refusal = (
                RuntimeError,
                "a newer iterator of this loader has taken over its persistent workers;"
                " use persistent_workers=False to run two at once",
            )
        self.close()

    def close(self, *, workers_too: bool = False) -> None:
        """End the epoch. Another thread may call this while one waits in `next`."""
        workers, self.workers, self._held = self.workers, None, None
        if workers is None or self._is_forked_copy():
            return
        if self._source.step_watch is not None:
            self._source.step_watch.step_ends()
        self.scheduler.stop()
        workers.hurried |= is_leaving_for_ctrl_c()
        try:
            if self._keep_workers and not workers_too:
                workers.end()
            else:
                workers.close()
        finally:
            for part in (self._source.dispatcher, self._transfer):
                if part is not None:
                    part.close()
            self._source.end()
            self._meter.flush()

    def close_unless_in_use(self) -> None:
        """Without workers, a thread in `next` runs the dataset, which cannot be closed under it."""
        if self._lock.acquire(blocking=False):
            try:
                self.close()
            finally:
                self._lock.release()

    def _is_forked_copy(self) -> bool:
        return self._pid is not None and self._pid != os.getpid()

    def _refuse(self) -> NoReturn:
        if self._refusal is not None:
            raise self._refusal[0](self._refusal[1])
        if self._is_forked_copy():
            raise RuntimeError("this iterator belongs to another process; call iter(loader) here")
        raise StopIteration

    def _after(self, error: BaseException) -> None:
        """Decide whether the epoch can go on after `next` has raised this."""
        waiting, self.scheduler.waiting = self.scheduler.waiting, False
        if (workers := self.workers) is None or self.finished:
            return
        self.scheduler.last_failed = True
        workers.hurried = isinstance(error, WorkerDied | WorkerTimeout | KeyboardInterrupt)
        if self._refusal is not None:
            workers.hurried = True
        elif isinstance(error, WorkerDied) and not workers.usable:
            self._refusal = WorkerDied, str(error)
        elif not workers.usable or not (waiting or isinstance(error, Exception)):
            stopped = f"this iterator was stopped by {error!r}; call iter(loader) for a new one"
            self._refusal = RuntimeError, stopped
        if self._refusal is not None:
            self.close(workers_too=True)

    def _next_batch(self, workers: Workers) -> object:
        workers.hurried = False  # the program has gone on after whatever made it so
        if self.finished:
            self.finished = False
            self.scheduler.reopen_shards()
        while (reply := self._next_reply(workers)).batch is None:
            if reply.outcome == "end":
                self._finish(workers)
            self._is_counted = reply.error is not None or self._rules.repeatable
            self._steps += self._is_counted
            if reply.error is not None:
                if reply.outcome == "refused":
                    self._refusal = type(reply.error), str(reply.error)
                del workers  # a traceback that is kept must not keep them
                _raise(reply.error)
        self._steps, self._is_counted = self._steps + 1, True
        batch = reply.batch()
        if self._transfer is not None and not reply.transferring:
            batch = self._transfer.apply(batch)
        self._meter.delivered(reply.samples, not self.delivered)
        if self._attends and self.workers is not None and workers.usable:
            workers.attend()
            if self._transfer is not None:
                self._start_transfers(self._transfer)
        self._samples += reply.samples
        self.gave_padding = reply.is_padding
        self._deliveries.append((self.scheduler.taken, self._steps, self._samples, self._skipped))
        self.scheduler.taken = []
        if self.earlier and self._deliveries[0][0] != ():
            self.earlier = ()
        return batch

    def _finish(self, workers: Workers) -> NoReturn:
        if self.workers is not None:
            self.finished = True
            if workers.reads_ahead or not self._rules.may_go_on or self._transfer is not None:
                self.close()
            else:  # Without workers, torch asks the sampler or dataset again at each later next().
                self._meter.flush()
        raise StopIteration

    def _next_reply(self, workers: Workers) -> Reply:
        """The next step's reply."""
        self._is_counted = False
        reply = self._held or self._take(workers)
        if self._notices or self._held is not None:
            self._held = reply
            while self._notices:
                self._reviewer.notice(*self._notices.popleft())
            # If one of them was raised as an error before, the reply is delivered now.
            self._held, self.scheduler.last_failed = None, False
        if self._reviewer.reviews and self.workers is not None:
            return self._reviewer.review(reply, lambda: self._take(workers))
        return reply

    def _take(self, workers: Workers) -> Reply:
        """The next reply. Its outcome is "end" only once every shard has ended."""
        while True:
            taken = self.scheduler.take(workers)
            self.asked = True
            if taken is None:
                return Reply("end")
            shard, reply = taken
            self._meter.loaded(reply)
            if reply.remarks is not None:
                reply = self._read_remarks(shard, reply, reply.remarks)
            if reply.outcome != "end":
                return reply

    def _read_remarks(self, shard: int, reply: Reply, remarks: Remarks) -> Reply:
        self._notices += [(shard, notice) for notice in remarks.notices]
        if remarks.step_seconds:
            self._meter.timed_steps(remarks.step_seconds)
        error = self._skip(remarks.skipped)
        return reply if error is None else Reply("failed", error=error)

    def _skip(self, skipped: Sequence[tuple[str, BaseException]]) -> BaseException | None:
        """Count and log these samples. Returns the error of the first that is one too many."""
        allowed = self._rules.skip_errors
        for sample, error in skipped:
            if isinstance(error, Refusal):
                return error
            if self._skipped >= allowed:
                add_note(error, f"All of skip_errors={allowed} are used up this epoch.")
                return error
            self._skipped += 1
            self._meter.totals.skipped += 1
            cause = traceback.format_exception_only(error)[0].strip()
            _log.warning("skipped %s (%d of %d allowed): %s", sample, self._skipped, allowed, cause)
        return None

    def _start_transfers(self, transfer: DeviceTransfer) -> None:
        """Start to pin and copy the next batches while this one is in use."""
        arrived = [reply for reply in self.scheduler.arrived() if reply.batch is not None]
        for reply in arrived[:_TRANSFERS_AHEAD]:
            if reply.batch is not None and not reply.transferring:
                try:
                    reply.batch, reply.transferring = transfer.start(reply.batch()), True
                except Exception as error:
                    reply.outcome, reply.batch, reply.error = "failed", None, error


def _raise(error: BaseException) -> NoReturn:
    if isinstance(error, StopIteration):
        # Raised as it is, it would end the epoch early and in silence.
        wrapper = RuntimeError("StopIteration escaped from the dataset or collate_fn")
        for note in getattr(error, "__notes__", ()):
            wrapper.add_note(note)
        raise wrapper from error
    raise error
