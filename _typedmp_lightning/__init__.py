"""The callback that Lightning adds to every `Trainer`, from our `callbacks_factory` entry points.

It lies outside `typedmp`, so that a program which does not use typedmp never imports it.
"""

import importlib
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from typedmp.integrations._lightning import Fit

# Any, throughout: each of Lightning's two packages has its own classes.


def for_lightning() -> object:
    return _callback("lightning.pytorch")


def for_pytorch_lightning() -> object:
    return _callback("pytorch_lightning")


def _callback(package: str) -> object:
    base = importlib.import_module(package).Callback
    return type("TypedmpCallback", (_Hooks, base), {"_package": package})()


class _Hooks:
    """Passes Lightning's calls on to typedmp, if the program has imported that."""

    _package: str
    _fit: "Fit | None" = None

    def on_train_start(self, trainer: Any, module: object) -> None:
        self._fit = None
        if "typedmp" in sys.modules:
            from typedmp.integrations._lightning import Fit

            self._fit = Fit()
            self._fit.start(trainer)

    def on_train_epoch_start(self, trainer: Any, module: object) -> None:
        if self._fit is not None:
            self._fit.start_epoch(trainer)

    def on_train_end(self, trainer: Any, module: object) -> None:
        if self._fit is not None:
            self._fit.end(trainer)

    def on_save_checkpoint(self, trainer: Any, module: object, checkpoint: dict[str, Any]) -> None:
        if self._fit is not None:
            self._fit.save(trainer, checkpoint)

    def __reduce__(self) -> tuple[Callable[[str], object], tuple[str]]:
        """Lightning pickles its `Trainer` to spawn the ranks, and this class has no module."""
        return _callback, (self._package,)
