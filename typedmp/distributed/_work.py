"""The result of a call made with `async_op=True`."""

from collections.abc import Callable
from typing import Generic, NoReturn, TypeVar

T_co = TypeVar("T_co", covariant=True)


class Work(Generic[T_co]):
    """A call that is under way. Leave its tensors alone until `wait` has returned.

    Args:
        finish: Internal: the function that completes the call. A `Group` makes these.

    Example:
        >>> import torch
        >>> from typedmp.distributed import init
        >>> with init(device="cpu") as world:
        ...     work = world.all_reduce(torch.ones(2), async_op=True)
        ...     work.wait()
        tensor([1., 1.])
    """

    def __init__(self, finish: Callable[[], T_co]) -> None:
        self._finish = finish

    def wait(self) -> T_co:
        """Return what the call would have returned, waiting at most the group's timeout.

        Waiting again gives the same result or error. On NCCL it is the current stream that waits.

        Raises:
            CollectiveError: Another rank died, left or was later than the timeout.
        """
        try:
            result = self._finish()
        except Exception as error:
            self._finish = _raising(error)
            raise
        self._finish = lambda: result
        return result


def _raising(error: Exception) -> Callable[[], NoReturn]:
    def fail() -> NoReturn:
        raise error

    return fail
