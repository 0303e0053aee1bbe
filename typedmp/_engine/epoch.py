"""One epoch as the consumer sees it: batches delivered, skipped, paused and counted."""

import logging
import os
import time
import traceback
from collections.abc import Callable
from typing import NoReturn

from typedmp._devices import DeviceTransfer as Tail
from typedmp._engine.plan import Executor, Plan, Reply
from typedmp._engine.scheduler import Scheduler
from typedmp._engine.warn import warn
from typedmp._errors import WorkerDied, add_note
from typedmp._transport import ArrivedBatch

_log = logging.getLogger("typedmp")


class Epoch:
    def __init__(
        self, plan: Plan, executor: Executor, tail: Tail | None, *, keep_workers: bool
    ) -> None:
        self.plan = plan
        self.scheduler: Scheduler = Scheduler(plan, executor)
        self.executor: Executor | None = executor
        self.finished: bool = False
        """Whether it ran to its end."""
        self.steps: int = 0
        """How many replies it has taken."""
        self.skipped: int = plan.already_skipped
        self._tail = tail
        self._keep_workers = keep_workers
        self._owner = os.getpid() if executor.reads_ahead else None
        self._collects = executor.reads_ahead and (tail is not None or plan.dispatcher is not None)
        self._ahead: tuple[Reply, Callable[[], object]] | None = None
        self._refusal: tuple[type[Exception], str] | None = None
        self._paused = False
        self._limit: int | None = None
        self._allowed: int | None = None
        self._last_delivery = 0.0
        self._reported_length = plan.reported_length
        try:
            self.scheduler.start()
        except BaseException:
            self.close(workers_too=True)
            raise

    def next(self) -> object:
        if self._allowed == 0:
            self.pause()
        if self.executor is None or self._paused or (self._owner and self._is_forked_copy()):
            self._refuse()
        counters, start = self.plan.counters, time.perf_counter()
        if self._last_delivery:
            counters.consume_seconds += start - self._last_delivery
        try:
            batch = self._next_batch()
        except BaseException as error:
            self._after(error)
            raise
        finally:
            self._last_delivery = time.perf_counter()
            counters.wait_seconds += self._last_delivery - start
        if self._allowed is not None:
            self._allowed -= 1
        return batch

    def pause(self) -> None:
        if self.executor is None or self._paused or self._is_forked_copy():
            return
        self._paused, self._last_delivery = True, 0.0
        self.executor.pause()
        if self.plan.dispatcher is not None:
            self.plan.dispatcher.pause()

    def resume(self) -> None:
        self._allowed = self._limit
        paused, self._paused = self._paused, False
        if paused and self.executor is not None:
            if self.plan.dispatcher is not None:
                self.plan.dispatcher.resume()
            self.executor.resume()

    def limit(self, batches: int | None) -> None:
        self._limit = self._allowed = batches

    def supersede(self) -> None:
        """Give up the persistent workers to a newer iterator."""
        if self.executor is not None:
            self._refusal = (
                RuntimeError,
                "a newer iterator of this loader has taken over its persistent workers;"
                " use persistent_workers=False to run two at once",
            )
        self.close()

    def close(self, *, workers_too: bool = False) -> None:
        executor, self.executor, self._ahead = self.executor, None, None
        if executor is None or self._is_forked_copy():
            return
        self.scheduler.stop()
        try:
            if self._keep_workers and not workers_too:
                executor.end()
            else:
                executor.close()
        finally:
            for part in (self.plan.dispatcher, self._tail):
                if part is not None:
                    part.close()

    def _is_forked_copy(self) -> bool:
        return self._owner is not None and self._owner != os.getpid()

    def _refuse(self) -> NoReturn:
        if self._refusal is not None:
            raise self._refusal[0](self._refusal[1])
        if self._is_forked_copy():
            raise RuntimeError("this iterator belongs to another process; call iter(loader) here")
        raise StopIteration

    def _after(self, error: BaseException) -> None:
        """If the epoch cannot go on after that error, no later `next()` may look like its end."""
        if self.executor is None:
            return
        self.scheduler.fail()
        in_mid_step = not isinstance(error, Exception) and not self.scheduler.can_retry
        if in_mid_step or not self.executor.usable:
            stopped = f"this iterator was stopped by {error!r}; call iter(loader) for a new one"
            died = isinstance(error, WorkerDied)
            self._refusal = (WorkerDied, str(error)) if died else (RuntimeError, stopped)
            self.close(workers_too=True)

    def _next_batch(self) -> object:
        while True:
            reply = self._next_reply()
            if reply.outcome == "batch":
                break
            if reply.outcome == "end":
                self.finished = self.executor is not None
                self.close()
                raise StopIteration
            if reply.error is not None:
                _raise(reply.error)
        if self._reported_length is not None and self.steps > self._reported_length:
            self._warn_of_length()
        batch = _opened(reply) if self._tail is None else self._through_tail(self._tail, reply)
        counters = self.plan.counters
        counters.batches += 1
        counters.samples += reply.samples
        if self._collects:
            self._look_ahead()
        return batch

    def _through_tail(self, tail: Tail, reply: Reply) -> object:
        ahead, self._ahead = self._ahead, None
        return ahead[1]() if ahead and ahead[0] is reply else tail.apply(_opened(reply))

    def _next_reply(self) -> Reply:
        reply = self.scheduler.take() or Reply("end")
        self.steps += 1
        counters = self.plan.counters
        counters.fetch_seconds += reply.fetch_seconds
        counters.collate_seconds += reply.collate_seconds
        counters.send_seconds += reply.send_seconds
        if reply.skipped:
            reply = self._skip(reply)
        if self.plan.agree is not None and self.executor is not None:
            _opened(reply)
            reply = self.plan.agree(reply)
        return reply

    def _skip(self, reply: Reply) -> Reply:
        allowed = self.plan.skip_errors
        for sample, error in reply.skipped:
            if self.skipped >= allowed:
                add_note(error, f"All of skip_errors={allowed} are used up this epoch.")
                return Reply("failed", error=error)
            self.skipped += 1
            self.plan.counters.skipped += 1
            cause = traceback.format_exception_only(error)[0].strip()
            _log.warning("skipped %s (%d of %d allowed): %s", sample, self.skipped, allowed, cause)
        return reply

    def _warn_of_length(self) -> None:
        reported, self._reported_length = self._reported_length, None
        warn(
            f"Length of IterableDataset in this loader was reported to be {reported}, but it has"
            f" yielded {self.steps} batches. Does each worker take only its own share?"
        )

    def _look_ahead(self) -> None:
        """Serve waiting lanes, and start the next batch's copy while this one is in use."""
        if self.executor is None or not self.executor.usable:
            return
        self.executor.collect()
        task = self.scheduler.peek()
        reply = task.reply if task else None
        if self._tail is not None and reply is not None and reply.outcome == "batch":
            try:
                self._ahead = reply, self._tail.start(_opened(reply))
            except Exception as error:
                reply.outcome, reply.error = "failed", error


def _opened(reply: Reply) -> object:
    if isinstance(reply.batch, ArrivedBatch):
        reply.batch = reply.batch.open()
    return reply.batch


def _raise(error: BaseException) -> NoReturn:
    if isinstance(error, StopIteration):
        # Raised as it is, it would end the epoch early and in silence.
        wrapper = RuntimeError("StopIteration escaped from the dataset or collate_fn")
        for note in getattr(error, "__notes__", ()):
            wrapper.add_note(note)
        raise wrapper from error
    raise error
