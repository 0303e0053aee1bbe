"""A pool whose tasks and results have their tensors shared."""

import functools
import itertools
import math
import multiprocessing
import multiprocessing.pool
import operator
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from multiprocessing.context import BaseContext, DefaultContext
from multiprocessing.pool import AsyncResult, IMapIterator, MapResult
from types import SimpleNamespace
from typing import Any, Self, TypeAlias, TypeVar, TypeVarTuple, cast, overload

from typedmp._ipc import Finalizer
from typedmp.multiprocessing._pool_calls import Callback, Calls, Result, Results, Task
from typedmp.multiprocessing._pool_workers import PoolWorkers, WorkerSettings
from typedmp.multiprocessing._process import PROCESSES

S = TypeVar("S")
T = TypeVar("T")
Ts = TypeVarTuple("Ts")
_OnError: TypeAlias = Callable[[BaseException], object] | None


class Pool(multiprocessing.pool.Pool):
    """The standard pool, with shared tensors and checked arguments.

    Every call ends. If a worker exits or is killed, the call that it was running raises
    `typedmp.WorkerDied` and the worker is replaced. If a callback raises, so does its call.
    Terminating the pool, as the end of `with` does, makes unfinished calls raise `WorkerDied`,
    and kills any worker that is still there after five seconds.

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
        self._calls, self._count = Calls(), count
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

    # The standard pool's versions of the methods below use its insides, which this pool lacks.
    def __del__(self) -> None:
        pass

    def __repr__(self) -> str:
        return f"<Pool of {self._count}, {'running' if self._calls.is_open else 'closed'}>"

    def __enter__(self) -> Self:
        if not self._calls.is_open:
            raise ValueError("Pool not running")
        return self

    def close(self) -> None:
        """Refuse new calls. The workers exit once the calls already made have finished."""
        self._calls.close()

    def terminate(self) -> None:
        """End the workers now. Calls that have not finished raise `typedmp.WorkerDied`."""
        self._calls.close()
        self._end()

    def join(self) -> None:
        """After `close` or `terminate`, wait for the workers to exit."""
        if self._calls.is_open:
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
        return self._apply(func, args, kwds, None, None).get()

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
        return self._apply(func, args, kwds, callback, error_callback)

    def _apply(
        self,
        func: Callable[..., T],
        args: Iterable[object],
        kwds: Mapping[str, object] | None,
        callback: Callback,
        error_callback: _OnError,
    ) -> AsyncResult[T]:
        result = Result(False, callback, error_callback)
        self._calls.submit(result, [Task(func, args, kwds or {})], self)
        return cast("AsyncResult[T]", result)  # its type says a list, as that of a map is

    def map(
        self, func: Callable[[S], T], iterable: Iterable[S], chunksize: int | None = None
    ) -> list[T]:
        """Call `func` with each item, and return the results in order."""
        return self.map_async(func, iterable, chunksize).get()

    def map_async(
        self,
        func: Callable[[S], T],
        iterable: Iterable[S],
        chunksize: int | None = None,
        callback: Callable[[list[T]], object] | None = None,
        error_callback: _OnError = None,
    ) -> MapResult[T]:
        """Like `map`, but return at once."""
        return self.starmap_async(func, zip(iterable), chunksize, callback, error_callback)

    def starmap_async(
        self,
        func: Callable[..., T],
        iterable: Iterable[Iterable[object]],
        chunksize: int | None = None,
        callback: Callable[[list[T]], object] | None = None,
        error_callback: _OnError = None,
    ) -> MapResult[T]:
        """Like `starmap`, but return at once."""
        items, result = list(iterable), Result(True, callback, error_callback)
        if chunksize is None:  # about four chunks for each worker, as in the standard pool
            chunksize = max(math.ceil(len(items) / (4 * self._count)), 1)
        self._calls.submit(result, list(_chunks(func, items, chunksize)), self)
        return result

    def imap(
        self, func: Callable[[S], T], iterable: Iterable[S], chunksize: int | None = 1
    ) -> "IMapIterator[T]":
        """Call `func` with each item, and yield the results in order."""
        results = Results(in_order=True)
        self._calls.submit(results, _chunks(func, zip(iterable), chunksize), self)
        return results

    def imap_unordered(
        self, func: Callable[[S], T], iterable: Iterable[S], chunksize: int | None = 1
    ) -> "IMapIterator[T]":
        """Call `func` with each item, and yield the results as they come."""
        results = Results(in_order=False)
        self._calls.submit(results, _chunks(func, zip(iterable), chunksize), self)
        return results

    def starmap(  # type: ignore[override]  # pyright: ignore[reportIncompatibleMethodOverride]
        self, func: Callable[[*Ts], T], iterable: Iterable[tuple[*Ts]], chunksize: int | None = None
    ) -> list[T]:
        """Call `func` with each tuple of arguments, and return the results in order."""
        return self.starmap_async(func, iterable, chunksize).get()


def _chunks(
    func: Callable[..., object], arguments: Iterable[Iterable[object]], size: int | None
) -> Iterator[Task]:
    if size is None or size < 1:
        raise ValueError(f"chunksize must be at least 1, not {size}")
    rest = iter(arguments)
    chunks = iter(lambda: list(itertools.islice(rest, size)), [])
    return (Task(_call_each, (func, chunk), {}) for chunk in chunks)


def _call_each(func: Callable[..., T], arguments: list[Iterable[object]]) -> list[T]:
    return [func(*each) for each in arguments]
