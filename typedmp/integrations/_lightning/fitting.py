"""One call of `Trainer.fit`: passes each of its moments to the parts that need it."""

import contextlib
from functools import partial
from typing import Any, Self

from typedmp.integrations._lightning.loop import drop_waiting_actions, once_before, ours
from typedmp.integrations._lightning.our_part import OurPart
from typedmp.integrations._lightning.resuming import Resuming
from typedmp.integrations._lightning.saving import Saving, is_cut_short
from typedmp.integrations._lightning.settings import Settings
from typedmp.integrations._lightning.validation import Validation

# Any, throughout: Lightning's loop is private, and a checkpoint is plain data of mixed types.


class Fitting:
    """If no training loader is ours, nothing is changed."""

    def __init__(self, trainer: Any, loaded: OurPart, last: Self | None) -> None:
        """`last` is this Trainer's previous call, unless a checkpoint has been loaded since."""
        self._trainer, self._loop, self._loaded = trainer, trainer.fit_loop, loaded
        self._saving, self._validation = Saving(), Validation(loaded.validation)
        self._settings: Settings = last._settings if last else Settings(self._loop, loaded.settings)
        after_a_fetch = partial(self._saving.note_fetch, trainer)
        self._resuming = Resuming(trainer, loaded.states, self._settings, after_a_fetch)
        self._at_the_stop: OurPart | None = None
        self._at_the_end: OurPart | None = None
        """For a checkpoint after `Trainer.test`, which makes Lightning forget these loaders."""

    def start(self) -> None:
        self._await_an_epoch()
        self._resuming.start(precedes_the_last_hook=self._loaded.precedes_the_last_hook)

    def start_epoch(self) -> None:
        self._at_the_stop = None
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
        self._at_the_end = self._part_for_later() if ours(self._loop) else None

    def save(self, checkpoint: dict[str, Any]) -> None:
        if self._resuming.is_pending:
            self._loaded.write(checkpoint)
            return
        kept = self._at_the_stop or (None if ours(self._loop) else self._at_the_end)
        part = kept or self._part(OurPart.of(checkpoint).states)
        part.with_all_ranks(self._trainer).write(checkpoint)

    def _await_an_epoch(self) -> None:
        if ours(self._loop):
            # Lightning counts the epoch after the samplers' `set_epoch`, and just before the hooks.
            once_before(self._loop.epoch_progress, "increment_ready", self._settings.before_hook)
            once_before(self._loop, "on_advance_end", self._end_steps)

    def _end_steps(self) -> None:
        """If a stop has cut the epoch short, save before its last hooks change the data."""
        part = self._part_for_later() if is_cut_short(self._trainer) else None
        if part is not None and any(each["position"]["running"] for each in part.our_states):
            self._at_the_stop = part._replace(was_cut_short=True)

    def _part_for_later(self) -> OurPart | None:
        with contextlib.suppress(Exception):  # A loader's error matters only if the program saves.
            return self._part(self._loop._combined_loader._state_dicts())
        return None

    def _part(self, states: list[Any]) -> OurPart:
        trainer, saving = self._trainer, self._saving
        return OurPart(
            saving.corrected(self._loop, states) if ours(self._loop) else states,
            self._validation.save(trainer),
            self._settings.save(),
            saving.precedes_the_last_hook(trainer),
        )
