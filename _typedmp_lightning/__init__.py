"""The callback that Lightning adds to every `Trainer`, from our `callbacks_factory` entry points.

It lies outside `typedmp`, so that a program which does not use typedmp never imports it.
"""

import importlib
import sys
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from typedmp.integrations._lightning.resuming import Resuming
    from typedmp.integrations._lightning.saving import Saving
    from typedmp.integrations._lightning.validation import Validation

_VALIDATION = "typedmp_validation"
_BEFORE_EPOCH_END = "typedmp_before_epoch_end"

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
    _resuming: "Resuming | None" = None
    _saving: "Saving | None" = None
    _validation: "Validation | None" = None
    _loaded: tuple[list[Any], dict[str, Any] | None, bool] = ([], None, False)

    def on_load_checkpoint(self, trainer: Any, module: object, checkpoint: dict[str, Any]) -> None:
        if trainer.state.fn == "fit":
            loop = checkpoint.get("loops", {}).get("fit_loop", {}).get("state_dict", {})
            states = loop.get("combined_loader", [])
            self._loaded = states, checkpoint.get(_VALIDATION), _BEFORE_EPOCH_END in checkpoint
            if "typedmp" in sys.modules:
                from typedmp.integrations._lightning.resuming import hold_back_states

                hold_back_states(trainer.fit_loop, states)

    def on_train_start(self, trainer: Any, module: object) -> None:
        (states, validation, is_early), self._loaded = self._loaded, ([], None, False)
        self._resuming = self._saving = self._validation = None
        if "typedmp" in sys.modules:
            from typedmp.integrations._lightning.resuming import Resuming
            from typedmp.integrations._lightning.saving import Saving
            from typedmp.integrations._lightning.validation import Validation

            self._saving, self._validation = Saving(), Validation(validation)
            self._resuming = Resuming(trainer, states, partial(self._saving.note_fetch, trainer))
            self._resuming.start(precedes_the_last_hook=is_early)

    def on_validation_start(self, trainer: Any, module: object) -> None:
        if self._validation is not None:
            self._validation.start(trainer)

    def on_train_epoch_start(self, trainer: Any, module: object) -> None:
        if self._resuming is not None:
            self._resuming.start_epoch(trainer.current_epoch)

    def on_train_batch_start(self, trainer: Any, *_: object) -> None:
        if self._saving is not None:
            self._saving.note_fetch(trainer)

    def on_train_epoch_end(self, trainer: Any, module: object) -> None:
        if self._saving is not None:
            self._saving.end_epoch(trainer)

    def on_train_end(self, trainer: Any, module: object) -> None:
        if self._saving is not None:
            self._saving.end(trainer)

    def on_exception(self, trainer: Any, *_: object) -> None:
        if "typedmp" in sys.modules:
            from typedmp.integrations._lightning.resuming import let_error_through

            let_error_through(trainer.fit_loop)

    def on_save_checkpoint(self, trainer: Any, module: object, checkpoint: dict[str, Any]) -> None:
        if self._resuming is not None and (states := self._resuming.pending_states):
            checkpoint["loops"]["fit_loop"]["state_dict"]["combined_loader"] = states
        elif self._saving is not None:
            self._saving.save(trainer, checkpoint)
            if self._saving.precedes_the_last_hook(trainer):
                checkpoint[_BEFORE_EPOCH_END] = True
        if self._validation is not None and (saved := self._validation.save(trainer)):
            checkpoint[_VALIDATION] = saved

    def __reduce__(self) -> tuple[Callable[[str], object], tuple[str]]:
        """Lightning pickles its `Trainer` to spawn the ranks, and this class has no module."""
        return _callback, (self._package,)
