"""One epoch as the training process sees it: batches delivered, skipped, paused and counted."""

import logging
import os
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Sequence
from typing import Generic, NoReturn, Protocol, cast

from typedmp._devices import DeviceTransfer
from typedmp._engine.contracts import (
    B,
    Direct,
    E,
    Notice,
    Remarks,
    Reply,
    Rules,
    S,
    Source,
    W,
    Workers,
)
from typedmp._engine.scheduler import Scheduler
from typedmp._engine.stats import Meter
from typedmp._errors import WorkerDied, add_note

_log = logging.getLogger("typedmp")

_TRANSFERS_AHEAD = 2
"""How many batches may be on their way to the device before they are asked for."""

_QUICK_SECONDS = 0.001
"""While batches take less than this, a task and a reply for each would be much of their cost."""


class Reviewer(Protocol[S, B]):
    """The loader's say in each step of an epoch."""

    def notice(self, shard: int, notice: Notice, /) -> None:
        """Warn, if what a runner saw calls for it."""

    def review(self, reply: Reply[S, B], /) -> Reply[S, B]:
        """The reply to deliver in place of this one, such as one that keeps ranks in step."""
        ...


class Epoch(Generic[E, W, S, B]):
    """Delivers one epoch's batches, and sees to it that the epoch ends cleanly."""

    def __init__(
        self,
        source: Source[E, W, S, B],
        workers: Workers[E, W, S, B],
        rules: Rules,
        reviewer: Reviewer[S, B],
        meter: Meter,
        transfer: DeviceTransfer | None = None,
        *,
        keep_workers: bool = False,
        skipped: int = 0,
    ) -> None:
        self.scheduler: Scheduler[E, W, S, B] = Scheduler(source, rules)
        self.workers: Workers[E, W, S, B] | None = workers
        """None once the epoch is closed."""
        self.finished: bool = False
        """Whether it ran to its end."""
        self.asked: bool = False
        """Whether the program has had any answer from it."""
        self.delivered: int = 0
        self.skipped: int = skipped
        self._source, self._rules, self._reviewer, self._meter = source, rules, reviewer, meter
        self._transfer = transfer
        self._keep_workers = keep_workers
        self._pid = os.getpid() if workers.reads_ahead else None
        # Whether to poll the workers after each delivery too: for a dispatcher, a device or tuning.
        self._attends = workers.reads_ahead and (
            transfer is not None
            or source.dispatcher is not None
            or workers.tuned_window is not None
        )
        self._may_go_direct = not workers.reads_ahead and transfer is None and meter.trace is None
        """Also False once the source has said that it has no direct way."""
        self._direct: Direct[S, B] | None = None
        """Set only while no task is pending."""
        self._lock = threading.RLock()
        self._notices: deque[tuple[int, Notice]] = deque()
        self._held: Reply[S, B] | None = None
        """A reply that is taken, but waits for its notices, since a warning may be an error."""
        self._refusal: tuple[type[Exception], str] | None = None
        self._paused = False
        self._limit: int | None = None
        self._allowed: int | None = None
        self._last_delivery = 0.0

    def start(self) -> None:
        if (workers := self.workers) is not None:
            try:
                workers.begin(self._source, self._rules)
                self.scheduler.start(workers)
            except BaseException:
                self.close(workers_too=True)
                raise

    def next(self) -> B:
        if self._pid is not None and self._is_forked_copy():  # before the lock, which may be held
            self._refuse()
        with self._lock:
            if self._allowed == 0:
                self.pause()
            if self.workers is None or self._paused:
                self._refuse()
            asked_at = time.perf_counter()
            try:
                batch = self._next_batch(self.workers)
                self._last_delivery = self._meter.waited(self._last_delivery, asked_at)
            except BaseException as error:
                self._after(error)
                self._last_delivery = self._meter.waited(self._last_delivery, asked_at)
                raise
            self.delivered += 1
            if self._allowed is not None:
                self._allowed -= 1
            return batch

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
        workers, self.workers, self._held, self._direct = self.workers, None, None, None
        if workers is None or self._is_forked_copy():
            return
        self.scheduler.stop()
        try:
            if self._keep_workers and not workers_too:
                workers.end(whole=self.finished)
            else:
                workers.close(whole=self.finished)
        finally:
            self._meter.flush()
            for part in (self._source.dispatcher, self._transfer):
                if part is not None:
                    part.close()

    def _is_forked_copy(self) -> bool:
        return self._pid is not None and self._pid != os.getpid()

    def _refuse(self) -> NoReturn:
        if self._refusal is not None:
            raise self._refusal[0](self._refusal[1])
        if self._is_forked_copy():
            raise RuntimeError("this iterator belongs to another process; call iter(loader) here")
        raise StopIteration

    def _after(self, error: BaseException) -> None:
        """If the epoch cannot go on after that error, no later `next()` may look like its end."""
        waiting, self.scheduler.waiting = self.scheduler.waiting, False
        if self.workers is None or self.finished:
            return
        self.scheduler.set_failed(True)
        if not self.workers.usable or not (waiting or isinstance(error, Exception)):
            stopped = f"this iterator was stopped by {error!r}; call iter(loader) for a new one"
            died = isinstance(error, WorkerDied)
            self._refusal = (WorkerDied, str(error)) if died else (RuntimeError, stopped)
            self.close(workers_too=True)

    def _next_batch(self, workers: Workers[E, W, S, B]) -> B:
        direct, self._direct = self._direct, None  # only a quick batch puts it back
        if direct is not None and (loaded := self.scheduler.take_directly(direct)) is not None:
            batch, samples, fetching, collating = loaded
            self._meter.delivered_directly(samples, fetching, collating)
            if fetching + collating < _QUICK_SECONDS:
                self._direct = direct
            return batch
        if self.finished:
            self.finished = False
            self.scheduler.reopen_shards()
        while (reply := self._next_reply(workers)).batch is None:
            if reply.outcome == "end":
                self._finish(workers)
            if reply.error is not None:
                del workers  # a traceback that is kept must not keep them
                _raise(reply.error)
        if self._transfer is None or reply.transferring:
            batch = reply.batch()
        else:
            batch = cast("B", self._transfer.apply(reply.batch()))  # it keeps a batch's type
        self._meter.delivered(reply.samples, first=not self.delivered)
        # Only a task's batch can lie in recycled memory, which saves more than a task costs.
        if self._may_go_direct and reply.seconds < _QUICK_SECONDS and not reply.recycled:
            self._direct = direct or self._source.direct()
            self._may_go_direct = self._direct is not None
        if self._attends and self.workers is not None and workers.usable:
            workers.attend(self.scheduler.room_for_next_epoch())
            if self._transfer is not None:
                self._start_transfers(self._transfer)
        return batch

    def _finish(self, workers: Workers[E, W, S, B]) -> NoReturn:
        if self.workers is not None:
            self.finished = True
            if workers.reads_ahead or not self._source.may_go_on or self._transfer is not None:
                self.close()
            else:  # Without workers, torch asks the sampler or dataset again at each later next().
                self._meter.flush()
        raise StopIteration

    def _next_reply(self, workers: Workers[E, W, S, B]) -> Reply[S, B]:
        """The next step's reply. Its outcome is "end" only once every shard has ended."""
        while (reply := self._held) is None:
            taken = self.scheduler.take(workers)
            self.asked = True
            if taken is None:
                reply = Reply[S, B]("end")
                break
            shard, reply = taken
            self._meter.loaded(reply)
            if reply.remarks is not None:
                reply = self._read_remarks(shard, reply, reply.remarks)
            if reply.outcome != "end":
                break
        if self._notices or self._held is not None:
            self._held = reply
            while self._notices:
                self._reviewer.notice(*self._notices.popleft())
            # If one of them was raised as an error before, the reply is delivered now.
            self.scheduler.set_failed(False)
        self._held = None
        return reply if self.workers is None else self._reviewer.review(reply)

    def _read_remarks(self, shard: int, reply: Reply[S, B], remarks: Remarks) -> Reply[S, B]:
        self._notices += [(shard, notice) for notice in remarks.notices]
        if remarks.step_seconds:
            self._meter.timed_steps(remarks.step_seconds)
        error = self._skip(remarks.skipped)
        return reply if error is None else Reply("failed", error=error)

    def _skip(self, skipped: Sequence[tuple[str, BaseException]]) -> BaseException | None:
        """Count and log these samples. Returns the error of the first that is one too many."""
        allowed = self._rules.skip_errors
        for sample, error in skipped:
            if self.skipped >= allowed:
                add_note(error, f"All of skip_errors={allowed} are used up this epoch.")
                return error
            self.skipped += 1
            self._meter.totals.skipped += 1
            cause = traceback.format_exception_only(error)[0].strip()
            _log.warning("skipped %s (%d of %d allowed): %s", sample, self.skipped, allowed, cause)
        return None

    def _start_transfers(self, transfer: DeviceTransfer) -> None:
        """Start to pin and copy the next batches while this one is in use."""
        arrived = [reply for reply in self.scheduler.arrived() if reply.batch is not None]
        for reply in arrived[:_TRANSFERS_AHEAD]:
            if reply.batch is not None and not reply.transferring:
                try:
                    started = cast("Callable[[], B]", transfer.start(reply.batch()))  # as `apply`
                    reply.batch, reply.transferring = started, True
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
