"""A pool whose tasks and results have their tensors shared."""

import functools
import multiprocessing
import multiprocessing.pool
import operator
import os
from collections.abc import Callable, Iterable, Mapping
from multiprocessing.context import BaseContext, DefaultContext
from multiprocessing.pool import AsyncResult
from types import SimpleNamespace
from typing import Any, TypeAlias, TypeVar, TypeVarTuple, cast, overload

from typedmp._ipc import Finalizer, PoolCalls
from typedmp.multiprocessing._pool_workers import PoolWorkers, WorkerSettings
from typedmp.multiprocessing._process import PROCESSES

T = TypeVar("T")
Ts = TypeVarTuple("Ts")
_OnError: TypeAlias = Callable[[BaseException], object] | None


class Pool(multiprocessing.pool.Pool):
    """The standard pool, with shared tensors and checked arguments.

    Every call ends. If a worker exits or is killed, the call that it was running raises
    `typedmp.WorkerDied` and the worker is replaced. If a callback raises, so does its call.

    Args:
        processes: How many workers. By default, one for each core.
        initializer: Called in each worker when it starts.
        initargs: The arguments of `initializer`.
        maxtasksperchild: After how many tasks a worker is replaced. By default, never.
        context: Gives the start method. By default, the program's.

    Raises:
        ValueError: If `processes` or `maxtasksperchild` is below 1.

    Example:
        >>> import typedmp.multiprocessing as mp
        >>> with mp.Pool(2) as pool:
        ...     pool.starmap(pow, [(2, 3), (3, 2)])
        [8, 9]
    """

    def __init__(
        self,
        processes: int | None = None,
        initializer: Callable[..., object] | None = None,
        initargs: Iterable[object] = (),
        maxtasksperchild: int | None = None,
        context: BaseContext | None = None,
    ) -> None:
        count = (os.cpu_count() or 1) if processes is None else processes
        self._calls = PoolCalls(self)
        if count < 1:
            raise ValueError("Number of processes must be at least 1")
        if maxtasksperchild is not None and operator.index(maxtasksperchild) < 1:
            raise ValueError("maxtasksperchild must be a positive int or None")
        if initializer is not None and not callable(initializer):
            raise TypeError("initializer must be a callable")
        method = (context or multiprocessing.get_context()).get_start_method()
        # Through `self.Process`, which subclasses override, and which takes a context.
        ours = cast("DefaultContext", SimpleNamespace(Process=PROCESSES[method]))  # all it uses
        make = functools.partial(self.Process, ours)
        settings = WorkerSettings(make, initializer, initargs, maxtasksperchild)
        self._workers = PoolWorkers(settings, self._calls)
        self._end = Finalizer(self, self._workers.terminate)
        try:
            self._workers.start(count)
        except BaseException:
            self._end()
            raise
        self._calls.serve(self, self._workers.processes)

    def close(self) -> None:
        """Refuse new calls. The workers exit once the calls already made have finished."""
        self._calls.close(self)

    def terminate(self) -> None:
        """End the workers now. Calls that have not finished raise `typedmp.WorkerDied`."""
        self._calls.close(self)
        self._end()

    def join(self) -> None:
        """After `close` or `terminate`, wait for the workers to exit."""
        if self._calls.is_open(self):
            raise ValueError("Pool is still running")
        if self._end.pending:
            self._workers.join()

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
