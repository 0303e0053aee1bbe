"""The errors and the warning that the loader raises of its own."""


class WorkerDied(RuntimeError):
    """A worker process ended while the loader still needed it.

    Example:
        >>> import os, typedmp
        >>> loader = typedmp.DataLoader([1], num_workers=1, worker_init_fn=os._exit)
        >>> try:
        ...     list(loader)
        ... except typedmp.WorkerDied as error:
        ...     print("while starting" in str(error))
        True
    """


class WorkerTimeout(RuntimeError):
    """No batch arrived within the loader's `timeout`. The message shows the worker's stack.

    Example:
        >>> import time, typedmp
        >>> slow = {"batch_size": None, "collate_fn": time.sleep}
        >>> loader = typedmp.DataLoader([60], num_workers=1, timeout=0.1, **slow)
        >>> try:
        ...     list(loader)
        ... except typedmp.WorkerTimeout:
        ...     print("too slow")
        too slow
    """


class Refusal(ValueError):
    """Says that data would be wrong. It is no fault of one sample, so `skip_errors` raises it."""


class StateError(ValueError):
    """A saved state does not fit this loader, is damaged, or comes from a newer typedmp.

    Example:
        >>> import typedmp
        >>> try:
        ...     typedmp.DataLoader(range(8)).load_state_dict({"not": "a state"})
        ... except typedmp.StateError:
        ...     print("refused")
        refused
    """


class LoaderWarning(UserWarning):
    """The loader goes on, but at a cost in time, memory or data, or not as you may have meant.

    Example:
        To stop a run at any such warning, make it an error:

        >>> import typedmp, warnings
        >>> with warnings.catch_warnings(action="error", category=typedmp.LoaderWarning):
        ...     list(typedmp.DataLoader(range(2)))
        [tensor([0]), tensor([1])]
    """


def add_note(error: BaseException, note: str) -> None:
    """`error.add_note`, which also works on a frozen dataclass."""
    object.__setattr__(error, "__notes__", [*getattr(error, "__notes__", ()), note])
