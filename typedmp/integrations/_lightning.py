"""What a loader needs to know from Lightning, which has no hook that would tell it.

Lightning loads a loader's state and first calls `iter()` inside `_FitLoop.setup_data`. The loader
calls these functions at those two moments, and they look for that loop among its callers.
"""

import inspect
import operator
import sys
from typing import Any

from typedmp.integrations._versions import warn_unrecognised

_PACKAGES = ("lightning.pytorch", "pytorch_lightning")
_EFFECT = "After fit(ckpt_path=...) or a reload, the loader may repeat an earlier epoch's batches"


def first_epoch() -> int | None:
    """The epoch for which Lightning is setting up a training loader, or None if it is not.

    It loads no state from an end-of-epoch checkpoint, nor into a loader that it has reloaded.
    """
    counts = _read_from_loop("epoch_progress.current.processed")
    return counts[0] if counts else None


def skips_the_rest() -> bool:
    """Whether Lightning is loading a state from its epoch's last step, and wants the next epoch."""
    names = "is_last_batch", "total.completed", "total.processed"
    counts = _read_from_loop(*(f"epoch_loop.batch_progress.{name}" for name in names))
    if not counts:
        return False
    is_last, completed, processed = counts
    return bool(is_last) and completed < processed


def _read_from_loop(*paths: str) -> list[int]:
    """The loop's counters at these dotted paths, or nothing if they cannot be had."""
    if (loop := _loop_in_setup()) is None:
        return []
    try:
        return [int(operator.attrgetter(path)(loop)) for path in paths]
    except (AttributeError, TypeError) as error:
        package = type(loop).__module__.partition(".")[0]
        warn_unrecognised(package, f"its fit loop counts in another way ({error})", _EFFECT)
        return []


def _loop_in_setup() -> object:
    """The `_FitLoop` whose `setup_data` is among the callers, or None."""
    frame, callers = inspect.currentframe(), set[str]()
    while frame is not None:
        module = str(frame.f_globals.get("__name__"))
        if module.startswith(_PACKAGES):
            if module.endswith(".loops.fit_loop") and frame.f_code.co_name == "setup_data":
                return frame.f_locals.get("self")
            callers.add(module)
        frame = frame.f_back
    for package in _PACKAGES:
        if any(module.startswith(f"{package}.") for module in callers) and not _has_setup(package):
            warn_unrecognised(package.partition(".")[0], "it has no _FitLoop.setup_data", _EFFECT)
    return None


def _has_setup(package: str) -> bool:
    # Any: Lightning's private class, or None
    loop: Any = getattr(sys.modules.get(f"{package}.loops.fit_loop"), "_FitLoop", None)
    return hasattr(loop, "setup_data")
