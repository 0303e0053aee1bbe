"""Refuses a Lightning fit that lacks our callback, since it could resume with the wrong batches."""

import functools
import gc
import importlib.metadata
import sys
from typing import Any

_PACKAGES = ("lightning.pytorch", "pytorch_lightning")


def check_lightning_has_our_callback() -> None:
    for package in _PACKAGES:
        trainer_class = getattr(sys.modules.get(package), "Trainer", None)
        if trainer_class and not _is_registered(package) and _is_fitting(trainer_class):
            raise RuntimeError(
                "typedmp is on the path but not installed, so Lightning has not found its callback,"
                " and a resumed fit would repeat or lose batches. Install it with pip: `pip install"
                " -e FOLDER` serves for a checkout. A frozen program needs typedmp's metadata."
            )


@functools.cache
def _is_registered(package: str) -> bool:
    group = f"{package}.callbacks_factory"
    return bool(importlib.metadata.entry_points(group=group, name="typedmp"))


def _is_fitting(trainer_class: type) -> bool:
    """Slow, but only a program that lacks the callback gets here, and most have no such fit."""
    # Any: Lightning's Trainer
    trainers: list[Any] = [obj for obj in gc.get_objects() if issubclass(type(obj), trainer_class)]
    states = (getattr(each, "state", None) for each in trainers)
    return any(state and state.fn == "fit" and state.status == "running" for state in states)
