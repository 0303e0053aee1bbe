"""`concurrency=`: several samples in flight at once, each on a thread."""

import concurrent.futures
import contextlib
import queue
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from typing import TypeAlias

from typedmp._engine import BeforeSample, Fetcher, Reply
from typedmp._loader.fetchers.draws import refusal_of_shared_draws
from typedmp._loader.fetchers.indices import IndexFetcher
from typedmp._loader.fetchers.samples import Fetched, IndexWork
from typedmp._loader.plan import EpochPlan
from typedmp._loader.workers.replica import Replica
from typedmp._random import SampleRng, borrowed_globals, current_rng, reseed

_Result: TypeAlias = tuple[Fetched, SampleRng | None]
"""What a thread has loaded, and where `rng()` stood afterwards."""
_Job: TypeAlias = tuple[Future[_Result], Callable[[], _Result]]


class ConcurrentFetcher(Fetcher):
    """Starts a batch's samples as soon as its task arrives, and collates them in their order."""

    def __init__(
        self, inner: IndexFetcher, replica: Replica, plan: EpochPlan, probes: bool
    ) -> None:
        """If it `probes`, its first sample must leave the shared generators alone."""
        self._inner, self._replica, self._seeded = inner, replica, plan.seed is not None
        self._threads = _Threads(plan.options.concurrency)
        self._probes, self._waited = probes, 0.0
        self._refusal: Reply | None = None
        self._started: dict[int, list[Future[_Result]]] = {}
        """By the identity of the work."""

    def prepare(self, work: IndexWork, /) -> None:
        with contextlib.suppress(Exception):  # indices that cannot be iterated: `fetch` raises it
            self._started[id(work)] = [self._start(part) for _, part in self._parts(work)]

    def discard(self, work: IndexWork, /) -> None:
        for future in self._started.pop(id(work), ()):
            future.cancel()

    def wait_for(self, work: IndexWork, seconds: float, /) -> bool:
        began = time.perf_counter()
        started = reversed(self._started.get(id(work), []))  # the last is likely to finish last
        if (future := next((each for each in started if not each.done()), None)) is None:
            return True
        concurrent.futures.wait([future], seconds)
        self._waited += time.perf_counter() - began
        return False

    def fetch(self, work: IndexWork, before_sample: BeforeSample | None, /) -> Reply:
        started, self._waited = time.perf_counter() - self._waited, 0.0
        try:
            results = self._results(work, before_sample)
        except Exception as error:
            seconds = time.perf_counter() - started
            return self._refusal or Reply("failed", None, 0, started, seconds, error=error)
        if self._refusal is not None:
            return self._refusal
        fetched = results[0][0] if self._inner.in_bulk else _joined(each for each, _ in results)
        borrows = self._seeded and self._replica.placement == "inline"
        with borrowed_globals() if borrows else contextlib.nullcontext():
            # `collate_fn` finds the generators as it would without concurrency.
            if results and (last := results[-1][1]) is not None:
                if self._seeded and last.numbers is not None:
                    reseed(last.numbers[0])
                current_rng.set(last)
            return self._inner.collate(work, fetched, started)

    def pause(self) -> None:
        concurrent.futures.wait([each for started in self._started.values() for each in started])

    def close(self, patience: float, /) -> None:
        started, self._started = self._started, {}
        for futures in started.values():
            for future in futures:
                future.cancel()
        self._threads.close(patience)

    def _parts(self, work: IndexWork) -> list[tuple[object, IndexWork]]:
        """The calls of the dataset that a batch needs, each with its index if it has just one."""
        if self._inner.in_bulk or not self._inner.batched:
            return [(None if self._inner.in_bulk else work.indices, work)]
        indices = enumerate(self._inner.indices_of(work))
        return [(index, work.part(offset, [index])) for offset, index in indices]

    def _start(self, part: IndexWork) -> Future[_Result]:
        def load() -> _Result:
            return self._inner.load_samples(part, None), current_rng.get()

        if not self._probes:
            return self._threads.submit(load)
        self._probes, refusal = False, refusal_of_shared_draws(self._replica.dataset)
        concurrent.futures.wait([future := self._threads.submit(load)])
        self._refusal = refusal()
        return future

    def _results(self, work: IndexWork, before_sample: BeforeSample | None) -> list[_Result]:
        if (futures := self._started.get(id(work))) is not None:
            # Left in place until all are here, so that next() can be called again after Ctrl-C.
            concurrent.futures.wait(futures)
            return [future.result() for future in self._started.pop(id(work))]
        results: list[_Result] = []  # singly, so that a sample that kills the worker can be named
        for index, part in self._parts(work):
            if before_sample is not None:
                before_sample(index)
            results.append(self._start(part).result())
        return results


def _joined(parts: Iterable[Fetched]) -> Fetched:
    data, indices, skipped = list[object](), list[object](), list[tuple[str, BaseException]]()
    for part in parts:
        data += part[0]
        indices += part[1]
        skipped += part[2]
    return data, indices, skipped


class _Threads:
    """A pool of daemon threads. In the standard one, a stuck call would hold up the exit."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._threads: list[threading.Thread] = []
        self._jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()

    def submit(self, call: Callable[[], _Result]) -> Future[_Result]:
        if len(self._threads) < self._most:
            thread = threading.Thread(target=_work, args=(self._jobs,), name="typedmp-fetch")
            thread.daemon = True
            thread.start()
            self._threads.append(thread)
        self._jobs.put((future := Future[_Result](), call))
        return future

    def close(self, seconds: float) -> None:
        self._jobs.put(None)
        threads, self._threads, self._jobs = self._threads, [], queue.SimpleQueue()
        deadline = time.monotonic() + seconds
        for thread in threads:
            if thread is not threading.current_thread():
                thread.join(max(0, deadline - time.monotonic()))

    def __del__(self) -> None:
        self._jobs.put(None)  # A second Ctrl-C may have kept `close` from being called.


def _work(jobs: "queue.SimpleQueue[_Job | None]") -> None:
    while (job := jobs.get()) is not None:
        future, call = job
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(call())
            except BaseException as error:  # such as SystemExit, which would only end this thread
                future.set_exception(error)
        del job, future, call
    jobs.put(None)  # For the next thread, also one that Ctrl-C kept from being counted.
