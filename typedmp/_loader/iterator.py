"""The handle through which a program reads an epoch. Its death ends the epoch."""

# The loader and its iterator use each other's private names, as torch's do.
# pyright: reportPrivateUsage=false

import weakref
from collections.abc import Callable, Iterable, Iterator
from multiprocessing.process import BaseProcess
from typing import TYPE_CHECKING, NoReturn, Self, TypeVar, cast

from torch.autograd.profiler import record_function

from typedmp._engine import Epoch, ProcessExecutor
from typedmp._ipc import Finalizer
from typedmp._loader.options import Options
from typedmp._loader.start import KeptWorkers
from typedmp._torch.loader import TorchIterator, is_profiling

if TYPE_CHECKING:
    from typedmp._loader.core import LoaderCore

B_co = TypeVar("B_co", covariant=True)

# The profiler's trace viewers find a loader's time by this prefix.
_PROFILE_NAME = "enumerate(DataLoader)#typedmp.__next__"


class LoaderIterator(TorchIterator, Iterator[B_co]):
    """One epoch of a `DataLoader`, from `iter(loader)`. Dropping it ends the epoch at once.

    Several threads may share it. It is an instance of torch's iterator class, and has the private
    names of that class that programs are known to use.

    Example:
        >>> import typedmp
        >>> batches = iter(typedmp.DataLoader(range(6), batch_size=2))
        >>> batches.limit(2)
        >>> len(list(batches))
        2
        >>> batches.resume()
        >>> next(batches)
        tensor([4, 5])
    """

    def __init__(
        self,
        epoch: Epoch,
        length: Callable[[], int],
        options: Options,
        kept: KeptWorkers | None = None,
    ) -> None:
        self._epoch, self._length, self._options, self._kept = epoch, length, options, kept
        self._ends_epoch = True
        self._next_batch = cast(Callable[[], B_co], epoch.next)  # the loader's overloads vouch
        self._dataset, self._num_workers = options.dataset, options.num_workers
        self._index_sampler: Iterable[object] = options.index_sampler
        self._pool = weakref.ref(epoch.workers) if epoch.workers else lambda: None
        self._processes = _processes_of(epoch.workers)
        Finalizer(self, _close_at_exit, weakref.ref(self))

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> B_co:
        next_batch = self._next_batch
        try:
            if not is_profiling():
                return next_batch()
            with record_function(_PROFILE_NAME):
                return next_batch()
        except BaseException:
            del self  # a traceback that is kept must not keep the workers
            raise

    def __len__(self) -> int:
        """The number of batches in the whole epoch, as for torch's iterator."""
        return self._length()

    def __bool__(self) -> bool:
        return True

    def pause(self) -> None:
        """Return once no worker reads the data. Until `resume()`, loops over this stop at once.

        The epoch does not end, and nothing is lost or repeated.
        """
        self._epoch.pause()

    def resume(self) -> None:
        """Go on after a pause. A limit starts to count again."""
        self._epoch.resume()

    def limit(self, n: int | None) -> None:
        """Pause when batch `n + 1` is asked for, from now and from each `resume()`.

        Args:
            n: A number of batches, or None to lift the limit. A pause that the limit has caused
                still needs its `resume()`.

        Raises:
            ValueError: If `n` is negative, or not an int.
        """
        if n is not None and (type(n) is not int or n < 0):
            raise ValueError(f"limit takes a number of batches from 0 up, or None, not {n!r}")
        self._epoch.limit(n)

    def close(self) -> None:
        """End the epoch now, and the workers unless they stay between epochs."""
        self._epoch.close()

    def __del__(self) -> None:
        if self._ends_epoch:
            self._epoch.close()

    def __reduce__(self) -> NoReturn:
        raise NotImplementedError("a loader's iterator cannot be pickled; use loader.state_dict()")

    def _hand_over(self) -> "LoaderIterator[B_co]":
        """An iterator that ends this epoch in place of this one, and does not keep the workers."""
        iterator: LoaderIterator[B_co] = LoaderIterator(self._epoch, self._length, self._options)
        self._ends_epoch = False
        return iterator

    # torch's private names, which libraries use.

    @property
    def _num_yielded(self) -> int:
        return self._epoch.delivered

    @_num_yielded.setter
    def _num_yielded(self, count: int) -> None:
        self._epoch.delivered = count

    @property
    def _workers(self) -> list[BaseProcess]:
        if not self._processes:
            raise AttributeError("this iterator has no worker processes")
        return _processes_of(self._pool()) or self._processes

    def _shutdown_workers(self) -> None:
        self._epoch.close(workers_too=True)
        if (pool := self._pool()) is not None:
            pool.close()

    def _reset(self, loader: "LoaderCore[object, B_co]", first_iter: bool = False) -> None:
        """Go on to the next epoch in place."""
        self._epoch.close()
        shared = loader._kept_workers()
        is_shared = self._kept is None and shared is not None
        following = loader._start_epoch(shared if is_shared else self._kept)
        if is_shared:
            vars(loader)["_iterator"], following = following, following._hand_over()
        vars(self).update(vars(following))
        following._ends_epoch = False


def _close_at_exit(reference: Callable[[], LoaderIterator[object] | None]) -> None:
    """Later, when `__del__` would run, Python may have emptied the modules that closing needs."""
    if (iterator := reference()) is not None and iterator._ends_epoch:
        iterator._epoch.close_unless_in_use()


def _processes_of(workers: object) -> list[BaseProcess]:
    executor: object = getattr(workers, "executor", None)
    return executor.processes if isinstance(executor, ProcessExecutor) else []
