"""`concurrency=`: several samples in flight at once, on threads or on an event loop."""

import concurrent.futures
import functools
import inspect
import queue
import threading
import time
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future
from typing import TYPE_CHECKING, NamedTuple, TypeAlias, cast

from torch.utils.data import ConcatDataset

from typedmp._engine import OnSample
from typedmp._ipc import GRACE_SECONDS
from typedmp._loader.sources.base import LoaderReply, Replica
from typedmp._loader.sources.fetching import (
    Fetched,
    FetchSettings,
    IndexRunner,
    IndexWork,
    Skipped,
    sample_key,
)
from typedmp._loader.sources.retrying import with_async_retries
from typedmp._random import SampleRng, current_rng, locate, reseed
from typedmp._torch.loader import is_stock, under_subsets

if TYPE_CHECKING:
    import asyncio


class _Result(NamedTuple):
    """The outcome of one call of the dataset."""

    value: object
    error: Exception | None
    rng: SampleRng | None
    """Where `rng()` stood afterwards. `collate_fn` goes on from the last sample's."""


_Job: TypeAlias = tuple[Future[_Result], Callable[[], _Result]]


def is_async(dataset: object) -> bool:
    """Whether `dataset[index]` is a coroutine, also under torch's wrappers."""
    innermost: object = under_subsets(dataset)[0]
    if is_stock(innermost, ConcatDataset):
        return any(map(is_async, vars(innermost)["datasets"]))
    methods = (getattr(type(innermost), name, None) for name in ("__getitem__", "__getitems__"))
    return any(map(inspect.iscoroutinefunction, methods))


class ConcurrentRunner(IndexRunner):
    """Starts a batch's samples as soon as its task arrives, and collates them in their order."""

    def __init__(self, replica: Replica, settings: FetchSettings) -> None:
        super().__init__(replica, settings)
        self._gather = None
        self._is_async = is_async(replica.dataset)
        self._threads = _Threads(settings.concurrency)
        self._waited = 0.0
        self._semaphore: asyncio.Semaphore | None = None
        self._started: dict[int, list[tuple[object, Future[_Result]]]] = {}
        """By the identity of the work: each index, with its result."""

    def prepare(self, work: IndexWork, /) -> None:
        try:
            self._started[id(work)] = self._start(work)
        except Exception:
            return  # indices that cannot be iterated: `run` starts again, and raises

    def discard(self, work: IndexWork, /) -> None:
        for _, future in self._started.pop(id(work), ()):
            future.cancel()

    def wait_for(self, work: IndexWork, seconds: float, /) -> bool:
        began = time.perf_counter()
        started = reversed(self._started.get(id(work), []))  # the last is likely to finish last
        pending = (future for _, future in started if not future.done())
        if (future := next(pending, None)) is None:
            return True
        concurrent.futures.wait([future], seconds)
        self._waited += time.perf_counter() - began
        return False

    def run(self, work: IndexWork, on_sample: OnSample | None, /) -> LoaderReply:
        reply, waited, self._waited = super().run(work, on_sample), self._waited, 0.0
        reply.started -= waited
        reply.fetch_seconds += waited
        return reply

    def pause(self) -> None:
        concurrent.futures.wait([f for started in self._started.values() for _, f in started])

    def close(self) -> None:
        started, self._started = self._started, {}
        for samples in started.values():
            for _, future in samples:
                future.cancel()
        self._threads.close()

    def _start(self, work: IndexWork) -> list[tuple[object, Future[_Result]]]:
        indices = self._indices_of(work)
        if self._in_bulk():
            return [(indices, self._threads.submit(lambda: self._whole_batch(work, indices)))]
        return [
            (index, self._submit(work, work.position + offset * work.stride, index))
            for offset, index in enumerate(indices)
        ]

    def _submit(self, work: IndexWork, position: int, index: object) -> Future[_Result]:
        if work.loaded is not None and position in work.loaded:
            known = Future[_Result]()
            known.set_result(_Result(work.loaded[position], None, None))
            return known
        key = sample_key(work.key, position, index)
        if self._is_async:
            return self._replica.event_loop.submit(self._on_the_loop(key, index))
        return self._threads.submit(functools.partial(self._on_a_thread, key, index))

    def _on_a_thread(self, key: int, index: object) -> _Result:
        locate(key)
        try:
            sample = self._retrying(lambda: self._resolved(self._dataset[index]))
            return _Result(sample, None, current_rng.get())
        except Exception as error:
            return _Result(None, error, current_rng.get())

    async def _on_the_loop(self, key: int, index: object) -> _Result:
        import asyncio  # slow to import, and only an async dataset needs it

        self._semaphore = self._semaphore or asyncio.Semaphore(self._settings.concurrency)
        async with self._semaphore:
            locate(key)
            try:
                call = functools.partial(self._await_sample, index)
                sample = await with_async_retries(call, self._settings.retries)
                return _Result(sample, None, current_rng.get())
            except Exception as error:
                return _Result(None, error, current_rng.get())

    async def _await_sample(self, index: object) -> object:
        return await _awaited(self._dataset[index])

    def _whole_batch(self, work: IndexWork, indices: Sequence[object]) -> _Result:
        skipped: Skipped = []
        locate(work.key, work.position)
        try:
            fetched = self._fetch_all(work, indices, skipped)
            return _Result((fetched, skipped), None, current_rng.get())
        except Exception as error:
            return _Result(None, error, current_rng.get())

    def _call_getitems(self, indices: object) -> object:
        return self._resolved(super()._call_getitems(indices))

    def _resolved(self, value: object) -> object:
        """A plain wrapper may pass on an async dataset's coroutine."""
        if not inspect.isawaitable(value):
            return value
        return self._replica.event_loop.submit(_awaited(value)).result()

    def _fetch_one(self, key: int, position: int, index: object) -> object:
        result = self._submit(IndexWork(key, position, 1, index), position, index).result()
        self._go_on_from(result)
        if result.error is not None:
            raise result.error
        return result.value

    def _go_on_from(self, last: _Result) -> None:
        """Put this thread's generators where `collate_fn` would find them without concurrency."""
        if last.rng is not None:
            if self._settings.seeded and last.rng.numbers is not None:
                reseed(last.rng.numbers[0])
            current_rng.set(last.rng)

    def _owns_globals(self) -> bool:
        return False

    def _fetch(self, work: IndexWork, on_sample: OnSample | None, skipped: Skipped) -> Fetched:
        if on_sample is not None and not self._in_bulk():
            return super()._fetch(work, on_sample, skipped)  # singly, to name one that is fatal
        if id(work) not in self._started:
            self._started[id(work)] = self._start(work)
        # Left in place until all are here, so that a wait that Ctrl-C ends can be taken up again.
        results = [(index, future.result()) for index, future in self._started[id(work)]]
        del self._started[id(work)]
        if results:
            self._go_on_from(results[-1][1])
        if self._in_bulk():
            if (whole := results[0][1]).error is not None:
                raise whole.error
            fetched, left_out = cast("tuple[Fetched, Skipped]", whole.value)  # `_whole_batch`'s
            skipped += left_out
            return fetched
        for index, result in results:
            if result.error is not None:
                self._skip_or_raise(result.error, index, skipped)
        sound = [(index, result.value) for index, result in results if result.error is None]
        return [sample for _, sample in sound], [index for index, _ in sound]


async def _awaited(value: object) -> object:
    if not inspect.isawaitable(value):
        return value
    awaitable: Awaitable[object] = value
    return await awaitable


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

    def close(self) -> None:
        threads, self._threads = self._threads, []
        for _ in threads:
            self._jobs.put(None)
        deadline = time.monotonic() + GRACE_SECONDS / 2  # a worker has the rest for its finalizers
        for thread in threads:
            if thread is not threading.current_thread():
                thread.join(max(0, deadline - time.monotonic()))


def _work(jobs: "queue.SimpleQueue[_Job | None]") -> None:
    while (job := jobs.get()) is not None:
        future, call = job
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(call())
            except BaseException as error:  # such as SystemExit, which would only end this thread
                future.set_exception(error)
        del job, future, call
