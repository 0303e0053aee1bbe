"""The standard library's names that lack a docstring or an exact type there."""

import multiprocessing
import multiprocessing.reduction
from types import ModuleType
from typing import Literal, TypeAlias, cast, overload

StartMethod: TypeAlias = Literal["spawn", "fork", "forkserver"]
"""How a process is started."""

ProcessError: TypeAlias = multiprocessing.ProcessError
"""The base of the standard library's `multiprocessing` exceptions."""

AuthenticationError: TypeAlias = multiprocessing.AuthenticationError
"""The other end of a connection, such as a manager's, has a different key."""

BufferTooShort: TypeAlias = multiprocessing.BufferTooShort
"""A message does not fit the buffer given to `recv_bytes_into`. It is in `args[0]`."""

TimeoutError: TypeAlias = multiprocessing.TimeoutError
"""A pool's result did not come in time. This is not the built-in `TimeoutError`."""

reducer: ModuleType = multiprocessing.reduction
"""The module `multiprocessing.reduction`, whose reducers this package's queues also use."""

# The casts: the standard library's stubs call a start method any string.


def get_all_start_methods() -> list[StartMethod]:
    """The start methods that this platform has, with its default first.

    Example:
        >>> import typedmp.multiprocessing as mp
        >>> "spawn" in mp.get_all_start_methods()
        True
    """
    return cast(list[StartMethod], multiprocessing.get_all_start_methods())


@overload
def get_start_method(allow_none: Literal[False] = False) -> StartMethod: ...
@overload
def get_start_method(allow_none: bool) -> StartMethod | None: ...
def get_start_method(allow_none: bool = False) -> StartMethod | None:
    """The program's start method. Asking settles it, unless `allow_none` is set.

    Args:
        allow_none: Whether to return None while no method is settled.

    Example:
        >>> import typedmp.multiprocessing as mp
        >>> mp.get_start_method() in mp.get_all_start_methods()
        True
    """
    return cast(StartMethod | None, multiprocessing.get_start_method(allow_none))


def set_start_method(method: str | None, force: bool = False) -> None:
    """Choose the program's start method. Once it is settled, only `force` changes it.

    Args:
        method: `"spawn"`, `"fork"` or `"forkserver"`. None, with `force`, unsettles it.
        force: Whether to change a method that is settled.

    Raises:
        RuntimeError: If it is settled and `force` is not set.
        ValueError: If this platform has no such method.

    Example:
        >>> import typedmp.multiprocessing as mp
        >>> before = mp.get_start_method(allow_none=True)
        >>> mp.set_start_method("spawn", force=True)
        >>> mp.get_start_method()
        'spawn'
        >>> mp.set_start_method(before, force=True)
    """
    multiprocessing.set_start_method(method, force)
