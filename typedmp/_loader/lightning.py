"""Lightning has no hook that tells a loader its epoch, so its loop is found among the callers."""

import inspect
from typing import Any

_FIT_LOOPS = ("lightning.pytorch.loops.fit_loop", "pytorch_lightning.loops.fit_loop")


def first_epoch() -> int | None:
    """The epoch for which Lightning is setting up a training loader, if it is.

    It loads no state from an end-of-epoch checkpoint, nor into a loader that it has reloaded.
    """
    try:
        return int(_loop_in_setup().epoch_progress.current.processed)
    except AttributeError:  # no such caller, or a Lightning that counts in another way
        return None


def skips_the_rest() -> bool:
    """Whether Lightning is loading a state from its epoch's last step, and wants the next epoch."""
    try:
        batches = _loop_in_setup().epoch_loop.batch_progress
        return bool(batches.is_last_batch and batches.total.completed < batches.total.processed)
    except AttributeError:  # as above
        return False


def _loop_in_setup() -> Any:  # Any: Lightning's private class, or None
    frame = inspect.currentframe()
    while frame is not None:
        if frame.f_code.co_name == "setup_data" and frame.f_globals.get("__name__") in _FIT_LOOPS:
            return frame.f_locals["self"]
        frame = frame.f_back
    return None
