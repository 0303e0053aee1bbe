"""torch's sharing strategy, with types."""

import importlib
from typing import Any, Literal, TypeAlias

SharingStrategy: TypeAlias = Literal["file_descriptor", "file_system"]
"""How torch's own `share_memory_()` makes shared memory."""

# Any: these functions have types only where this package's stubs for torch are installed.
_torch_multiprocessing: Any = importlib.import_module("torch.multiprocessing")


def get_all_sharing_strategies() -> set[SharingStrategy]:
    """The strategies that this platform has.

    Example:
        >>> import typedmp.multiprocessing as mp
        >>> "file_system" in mp.get_all_sharing_strategies()
        True
    """
    return set(_torch_multiprocessing.get_all_sharing_strategies())


def get_sharing_strategy() -> SharingStrategy:
    """The strategy that `share_memory_()` and torch's own queues use.

    Example:
        >>> import typedmp.multiprocessing as mp
        >>> mp.get_sharing_strategy() in mp.get_all_sharing_strategies()
        True
    """
    strategy: SharingStrategy = _torch_multiprocessing.get_sharing_strategy()
    return strategy


def set_sharing_strategy(new_strategy: SharingStrategy) -> None:
    """Set torch's strategy. This package's queues accept tensors shared by either.

    Args:
        new_strategy: One of `get_all_sharing_strategies()`.

    Raises:
        ValueError: If this platform has no such strategy.

    Example:
        >>> import typedmp.multiprocessing as mp
        >>> before = mp.get_sharing_strategy()
        >>> mp.set_sharing_strategy("file_system")
        >>> mp.set_sharing_strategy(before)
    """
    if new_strategy not in (known := get_all_sharing_strategies()):
        raise ValueError(f"sharing strategy must be one of {sorted(known)}, not {new_strategy!r}")
    _torch_multiprocessing.set_sharing_strategy(new_strategy)
