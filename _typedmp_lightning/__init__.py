"""The callback that Lightning adds to every `Trainer`, from our `callbacks_factory` entry points.

It lies outside `typedmp`, so that a program which does not use typedmp never imports it.
"""

import importlib
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from typedmp.integrations._lightning.fitting import Fitting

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
    _loaded: dict[str, Any] | None = None
    _fitting: "Fitting | None" = None

    def on_load_checkpoint(self, trainer: Any, module: object, checkpoint: dict[str, Any]) -> None:
        if trainer.state.fn == "fit":  # The program may import typedmp only for its loader.
            ours = (key for key in checkpoint if str(key).startswith(("loops", "typedmp_")))
            self._loaded = {key: checkpoint[key] for key in ours}
            if "typedmp" in sys.modules:
                from typedmp.integrations._lightning.our_part import OurPart
                from typedmp.integrations._lightning.resuming import hold_back_states

                hold_back_states(trainer.fit_loop, OurPart.of(checkpoint))

    def on_train_start(self, trainer: Any, module: object) -> None:
        loaded, self._loaded = self._loaded, None
        if "typedmp" in sys.modules:
            from typedmp.integrations._lightning.fitting import Fitting
            from typedmp.integrations._lightning.our_part import OurPart

            last = self._fitting if loaded is None else None
            self._fitting = Fitting(trainer, OurPart.of(loaded or {}), last)
            self._fitting.start()

    def on_validation_start(self, *_: object) -> None:
        if self._fitting is not None:
            self._fitting.start_validation()

    def on_train_epoch_start(self, *_: object) -> None:
        if self._fitting is not None:
            self._fitting.start_epoch()

    def on_train_batch_start(self, *_: object) -> None:
        if self._fitting is not None:
            self._fitting.start_step()

    def on_train_epoch_end(self, *_: object) -> None:
        if self._fitting is not None:
            self._fitting.end_epoch()

    def on_train_end(self, *_: object) -> None:
        if self._fitting is not None:
            self._fitting.end()

    def on_exception(self, trainer: Any, *_: object) -> None:
        if "typedmp" in sys.modules:
            from typedmp.integrations._lightning.resuming import let_error_through

            let_error_through(trainer.fit_loop)

    def on_save_checkpoint(self, trainer: Any, module: object, checkpoint: dict[str, Any]) -> None:
        if self._loaded is not None and "typedmp" in sys.modules:  # as when no step was left
            from typedmp.integrations._lightning.our_part import OurPart

            OurPart.of(self._loaded).write(checkpoint)
        elif self._fitting is not None:
            self._fitting.save(checkpoint)

    def __reduce__(self) -> tuple[Callable[[str], object], tuple[str]]:
        """Lightning pickles its `Trainer` to spawn the ranks, and this class has no module."""
        return _callback, (self._package,)
