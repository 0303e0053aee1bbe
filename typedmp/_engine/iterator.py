"""The handle through which a program reads an epoch. Its death ends the epoch."""

from collections.abc import Callable, Iterator
from typing import NoReturn, Self, TypeVar, cast

from torch.autograd.profiler import record_function

from typedmp._engine.epoch import Epoch
from typedmp._torch.loader import is_profiling

B_co = TypeVar("B_co", covariant=True)

# The profiler's trace viewers find a loader's time by this prefix.
_PROFILE_NAME = "enumerate(DataLoader)#typedmp.__next__"


class LoaderIterator(Iterator[B_co]):
    """One epoch of a `DataLoader`, from `iter(loader)`. Dropping it ends the epoch at once."""

    def __init__(self, epoch: Epoch, length: Callable[[], int]) -> None:
        self._epoch = epoch
        self._length = length
        self._next_batch = cast(Callable[[], B_co], epoch.next)  # the loader's overloads vouch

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
        """Return once no worker reads the source. Until `resume()`, loops over this stop at once.

        The epoch does not end, and nothing is lost or repeated.
        """
        self._epoch.pause()

    def resume(self) -> None:
        """Go on after a pause. A limit starts to count again."""
        self._epoch.resume()

    def limit(self, n: int | None) -> None:
        """Pause when batch `n + 1` is asked for, from now and from each `resume()`.

        None lifts the limit. A pause that it has caused still needs its `resume()`.
        """
        if n is not None and (type(n) is not int or n < 0):
            raise ValueError(f"limit takes a number of batches from 0 up, or None, not {n!r}")
        self._epoch.limit(n)

    def close(self) -> None:
        """End the epoch now, and the workers unless they are persistent."""
        self._epoch.close()

    def __del__(self) -> None:
        self._epoch.close()

    def __reduce__(self) -> NoReturn:
        raise NotImplementedError("a loader's iterator cannot be pickled; use loader.state_dict()")
