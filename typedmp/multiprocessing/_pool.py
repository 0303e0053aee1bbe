"""A pool whose tasks and results have their tensors shared."""

import contextlib
import multiprocessing
import multiprocessing.pool
from collections.abc import Callable, Iterable, Mapping
from multiprocessing.context import BaseContext
from multiprocessing.pool import AsyncResult, IMapIterator
from typing import Any, TypeAlias, TypeVar, TypeVarTuple, overload

from typedmp._errors import WorkerDied
from typedmp.multiprocessing._process import PROCESSES, Process
from typedmp.multiprocessing._queues import SimpleQueue

T = TypeVar("T")
Ts = TypeVarTuple("Ts")
_OnError: TypeAlias = Callable[[BaseException], object] | None


class Pool(multiprocessing.pool.Pool):
    """The standard pool, with shared tensors and checked arguments.

    If a worker is killed, the calls that are pending raise `typedmp.WorkerDied`.
    """

    def __init__(
        self,
        processes: int | None = None,
        initializer: Callable[..., object] | None = None,
        initargs: Iterable[object] = (),
        maxtasksperchild: int | None = None,
        context: BaseContext | None = None,
    ) -> None:
        staff = _Staff(context or multiprocessing.get_context())
        super().__init__(processes, initializer, initargs, maxtasksperchild, staff)
        staff.pending = vars(self)["_cache"]

    # The ignores: these take only arguments that fit `func`, where the standard ones take any.
    @overload  # type: ignore[override]
    def apply(self, func: Callable[[], T]) -> T: ...
    @overload
    def apply(self, func: Callable[[*Ts], T], args: tuple[*Ts]) -> T: ...
    # Any: a list of arguments has no type for each one.
    @overload
    def apply(self, func: Callable[..., T], args: list[Any]) -> T: ...
    @overload
    def apply(
        self, func: Callable[..., T], args: Iterable[object], kwds: Mapping[str, object]
    ) -> T: ...
    @overload
    def apply(self, func: Callable[..., T], *, kwds: Mapping[str, object]) -> T: ...
    def apply(
        self,
        func: Callable[..., T],
        args: Iterable[object] = (),
        kwds: Mapping[str, object] | None = None,
    ) -> T:
        """Call `func` in a worker and wait for the result."""
        return super().apply_async(func, args, kwds or {}).get()

    @overload  # type: ignore[override]
    def apply_async(
        self,
        func: Callable[[], T],
        *,
        callback: Callable[[T], object] | None = None,
        error_callback: _OnError = None,
    ) -> AsyncResult[T]: ...
    @overload
    def apply_async(
        self,
        func: Callable[[*Ts], T],
        args: tuple[*Ts],
        *,
        callback: Callable[[T], object] | None = None,
        error_callback: _OnError = None,
    ) -> AsyncResult[T]: ...
    @overload
    def apply_async(
        self,
        func: Callable[..., T],
        args: list[Any],
        *,
        callback: Callable[[T], object] | None = None,
        error_callback: _OnError = None,
    ) -> AsyncResult[T]: ...
    @overload
    def apply_async(
        self,
        func: Callable[..., T],
        args: Iterable[object],
        kwds: Mapping[str, object],
        callback: Callable[[T], object] | None = None,
        error_callback: _OnError = None,
    ) -> AsyncResult[T]: ...
    @overload
    def apply_async(
        self,
        func: Callable[..., T],
        *,
        kwds: Mapping[str, object],
        callback: Callable[[T], object] | None = None,
        error_callback: _OnError = None,
    ) -> AsyncResult[T]: ...
    def apply_async(
        self,
        func: Callable[..., T],
        args: Iterable[object] = (),
        kwds: Mapping[str, object] | None = None,
        callback: Callable[[T], object] | None = None,
        error_callback: _OnError = None,
    ) -> AsyncResult[T]:
        """Call `func` in a worker, and return at once."""
        return super().apply_async(func, args, kwds or {}, callback, error_callback)

    def starmap(  # type: ignore[override]  # pyright: ignore[reportIncompatibleMethodOverride]
        self, func: Callable[[*Ts], T], iterable: Iterable[tuple[*Ts]], chunksize: int | None = None
    ) -> list[T]:
        """Call `func` with each tuple of arguments, and return the results in order."""
        return super().starmap(func, iterable, chunksize)


class _Staff:
    """The context that the standard pool makes its queues and workers with.

    The pool replaces a dead worker and waits for ever for that worker's task. The replacement is
    made here, which is the moment to end the wait.
    """

    def __init__(self, context: BaseContext) -> None:
        self._context = context
        self._workers: list[Process] = []
        # Any: the standard pool's private table of results.
        self.pending: dict[int, Any] = {}

    def SimpleQueue(self) -> SimpleQueue:
        return SimpleQueue(ctx=self._context)

    def Process(self, *, target: Callable[..., object], args: tuple[object, ...]) -> Process:
        codes = [(worker, worker.exitcode) for worker in self._workers]
        self._workers = [worker for worker, code in codes if code is None]
        for worker, code in codes:
            if code:
                self._fail_pending(f"pool worker (pid {worker.pid}) ended with exit code {code}")
        worker = PROCESSES[self._context.get_start_method()](target=target, args=args)
        self._workers.append(worker)
        return worker

    def _fail_pending(self, reason: str) -> None:
        failure = (False, WorkerDied(reason))
        for job, result in list(self.pending.items()):
            with contextlib.suppress(KeyError):  # it has just finished
                if isinstance(result, IMapIterator):
                    _fail_iterator(result, failure)
                    del self.pending[job]
                else:
                    _fail_call(result, failure)


def _fail_call(result: Any, failure: object) -> None:
    if not result.ready():
        result._number_left = 1  # a map would otherwise wait for its other chunks
        result._set(0, failure)


def _fail_iterator(result: Any, failure: object) -> None:
    with result._cond:
        result._items.append(failure)
        result._length = result._index
        result._cond.notify_all()
