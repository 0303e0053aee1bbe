"""One call of `Trainer.fit`: passes each of its moments to the parts that need it."""

from functools import partial
from typing import Any, NamedTuple, Self

from typedmp.integrations._lightning.loop import drop_waiting_actions, once_before, ours
from typedmp.integrations._lightning.resuming import Resuming, hold_back_states
from typedmp.integrations._lightning.saving import Saving
from typedmp.integrations._lightning.settings import Settings, Values
from typedmp.integrations._lightning.validation import Validation

# Any, throughout: Lightning's loop is private, and a checkpoint is plain data of mixed types.

_VALIDATION = "typedmp_validation"
_BEFORE_EPOCH_END = "typedmp_before_epoch_end"
_SETTINGS = "typedmp_settings"


class Loaded(NamedTuple):
    """Our part of the checkpoint that a run resumes from."""

    states: list[Any]
    validation: dict[str, Any] | None
    settings: list[Values]
    precedes_the_last_hook: bool

    @classmethod
    def of(cls, checkpoint: dict[str, Any]) -> Self:
        loop = checkpoint.get("loops", {}).get("fit_loop", {}).get("state_dict", {})
        states, settings = loop.get("combined_loader", []), checkpoint.get(_SETTINGS, [])
        return cls(states, checkpoint.get(_VALIDATION), settings, _BEFORE_EPOCH_END in checkpoint)

    def hold_back(self, trainer: Any) -> None:
        hold_back_states(trainer.fit_loop, self.states, has_settings=bool(self.settings))


class Fitting:
    """If no training loader is ours, nothing is changed."""

    def __init__(self, trainer: Any, loaded: Loaded) -> None:
        self._trainer, self._loop = trainer, trainer.fit_loop
        self._saving, self._validation = Saving(), Validation(loaded.validation)
        self._settings = Settings(self._loop, loaded.settings)
        after_a_fetch = partial(self._saving.note_fetch, trainer)
        self._resuming = Resuming(trainer, loaded.states, self._settings, after_a_fetch)
        self._precedes_the_last_hook = loaded.precedes_the_last_hook

    def start(self) -> None:
        self._await_an_epoch()
        self._resuming.start(precedes_the_last_hook=self._precedes_the_last_hook)

    def start_epoch(self) -> None:
        self._resuming.start_epoch(self._trainer.current_epoch)
        if ours(self._loop):
            once_before(self._loop.epoch_loop, "on_run_start", self._settings.after_hook)

    def start_step(self) -> None:
        self._saving.note_fetch(self._trainer)

    def start_validation(self) -> None:
        self._validation.start(self._trainer)

    def end_epoch(self) -> None:
        self._saving.end_epoch(self._trainer)
        self._await_an_epoch()

    def end(self) -> None:
        self._saving.end(self._trainer)
        drop_waiting_actions(self._loop)

    def save(self, checkpoint: dict[str, Any]) -> None:
        if states := self._resuming.pending_states:
            checkpoint["loops"]["fit_loop"]["state_dict"]["combined_loader"] = states
        else:
            self._saving.save(self._trainer, checkpoint)
            if self._saving.precedes_the_last_hook(self._trainer):
                checkpoint[_BEFORE_EPOCH_END] = True
        if validation := self._validation.save(self._trainer):
            checkpoint[_VALIDATION] = validation
        if settings := self._settings.save():
            checkpoint[_SETTINGS] = settings

    def _await_an_epoch(self) -> None:
        if ours(self._loop):
            once_before(self._loop, "on_advance_start", self._settings.before_hook)
            once_before(
                self._loop, "on_advance_end", partial(self._saving.end_steps, self._trainer)
            )
