"""The errors and the warning that the loader raises of its own."""


class WorkerDied(RuntimeError):
    """A worker process ended while the loader still needed it."""


class WorkerTimeout(RuntimeError):
    """No batch arrived within the loader's `timeout`. The message shows the worker's stack."""


class StateError(ValueError):
    """A saved state does not fit this loader, is damaged, or comes from a newer typedmp."""


class LoaderWarning(UserWarning):
    """The loader goes on, but something is likely to spoil the run."""


def add_note(error: BaseException, note: str) -> None:
    """`error.add_note`, which also works on a frozen dataclass."""
    object.__setattr__(error, "__notes__", [*getattr(error, "__notes__", ()), note])
