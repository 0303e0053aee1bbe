"""Puts the training loaders where a checkpoint left them.

Lightning calls `iter()` on a loader before any hook can see it. It loads a state first only if the
checkpoint is from mid-epoch and the loader is not yet set up. In every other case the hooks here
take that `iter()` back, put the loader in its place, and start it again where an uninterrupted run
does: after the samplers' `set_epoch` and the program's `on_train_epoch_start`.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, cast

from typedmp._errors import StateError
from typedmp._loader import LoaderCore, Options, ReplayDiffers, read_state, state_of
from typedmp.integrations._lightning import looks, set_epochs
from typedmp.integrations._lightning.loop import (
    Loader,
    drop_waiting_actions,
    once_before,
    ours,
    ours_with_states,
    unfinished_steps,
)
from typedmp.integrations._lightning.our_part import OurPart
from typedmp.integrations._lightning.settings import Settings

# Any, throughout: Lightning's loop is private, and a state is plain data of mixed types.


class Resuming:
    """For one call of `Trainer.fit`. If no training loader is ours, nothing is changed."""

    def __init__(
        self, trainer: Any, states: list[Any], settings: Settings, after_a_fetch: Callable[[], None]
    ) -> None:
        """`states` are the training loaders', from the checkpoint that the run resumes from."""
        self._loop, self._states, self._after_a_fetch = trainer.fit_loop, states, after_a_fetch
        self._settings = settings
        self._reloads_every: int = trainer.reload_dataloaders_every_n_epochs
        self._finishes_an_old_epoch = False
        self.is_pending = False
        """Whether the states are yet to be loaded."""

    def start(self, *, precedes_the_last_hook: bool) -> None:
        """That is whether a callback saved before the module's `on_train_epoch_end`."""
        looks.ignore_earlier(loop := self._loop)
        if not (ours(loop) and loop.is_resuming):
            return
        _mend_count_of_epochs(loop)
        loop.setup_data()  # a loader that is due to be reloaded would otherwise be so unseen
        loop._combined_loader_states_to_load = []
        is_at_the_end = loop.epoch_loop.batch_progress.is_last_batch and not unfinished_steps(loop)
        is_after_a_step = loop.epoch_loop.restarted_on_train_batch_end
        place: Callable[[], None]
        if loop.restarting and not is_at_the_end:
            place = partial(self._in_mid_epoch, _stream_attributes(loop))
        elif (loop.restarted_mid_epoch or loop.restarted_on_epoch_end) and not is_after_a_step:
            place = self._at_the_old_epochs_end
        else:
            _count_steps_afresh(loop.epoch_loop)
            place = partial(self._at_the_next_epoch, is_after_a_step or precedes_the_last_hook)

        def when_training_has_started() -> None:
            self.is_pending = False
            place()

        # Not yet, or a look at a batch in `on_train_start` would use up the resumed epoch.
        self.is_pending = bool(self._states)
        once_before(loop, "on_advance_start", when_training_has_started)

    def start_epoch(self, epoch: int) -> None:
        loop = self._loop
        if not ours(loop) or epoch == 0 or loop.is_resuming or loop.restarting:
            return  # Lightning goes on with the iterator that it has
        looks.take_back(loop)
        if self._finishes_an_old_epoch or loop._last_train_dl_reload_epoch == epoch:
            _start_again(loop, whole_epoch=True)
            looks.expect_from_here(loop)
        self._finishes_an_old_epoch = False
        once_before(loop.epoch_loop, "on_run_start", partial(looks.end, loop))

    def _in_mid_epoch(self, before_on_train_start: list[object]) -> None:
        loop = self._loop
        for loader in ours(loop):
            state_of(loader).forget_looks()
        # Not all of them, since one that cycles may have begun its next epoch by now.
        is_loaded = any(state_of(each).began_from_a_state for each in ours(loop))
        done = loop.epoch_loop.batch_progress.current.processed
        comes_late = set_epochs.come_after_reading(loop)
        if self._settings and not comes_late:
            for loader, state in ours_with_states(loop, self._states):
                set_epochs.put_back_at_start(loader, state)  # First, since that may set the rest.
            self._settings.put_back(hook_comes_next=False)
        if not is_loaded:
            loop._combined_loader._load_state_dicts(self._states)
        # A stream has been replayed too early if that hook has since set it up.
        is_current = is_loaded and _stream_attributes(loop) == before_on_train_start
        if starts_again := not is_current or loop._combined_loader._mode == "max_size":
            _start_again(loop, whole_epoch=False)

        def go_on() -> None:
            _go_on_in_mid_epoch(loop, done, starts_again=starts_again)
            self._after_a_fetch()

        if comes_late:
            go_on()
            self._settings.put_back(hook_comes_next=True)  # This epoch's workers do not see them.
            once_before(loop.epoch_loop, "on_run_start", set_epochs.keeping_draws(loop))
        else:
            once_before(loop.epoch_loop, "on_run_start", go_on)

    def _at_the_old_epochs_end(self) -> None:
        """Lightning goes through the end of the saved epoch again, which has no batch left."""
        fetcher, self._finishes_an_old_epoch = self._loop._data_fetcher, True
        fetcher.done, fetcher.batches, fetcher.fetched = True, [], 0
        self._load_those_that_fit()
        _start_again(self._loop, whole_epoch=False)

        def load_again() -> None:
            """It may save there again, and its `set_epoch` may have drawn from a generator."""
            self._load_those_that_fit()
            _start_again(self._loop, whole_epoch=True)  # or a hook's look would find no batch
            looks.expect_from_here(self._loop)

        once_before(self._loop.epoch_loop, "on_run_start", load_again)

    def _at_the_next_epoch(self, lacks_the_last_hook: bool) -> None:
        loop = self._loop
        self._load_those_that_fit()
        _start_again(loop, whole_epoch=True)
        looks.expect_from_here(loop)

        def start() -> None:
            looks.end(loop)
            if lacks_the_last_hook:
                set_epochs.check_none_is_missing(loop)
            iter(loop._data_fetcher)

        once_before(loop.epoch_loop, "on_run_start", start)

    def _load_those_that_fit(self) -> None:
        """Between two epochs a program may change its data. The epoch's number is then enough."""
        every, epoch = self._reloads_every, self._loop.epoch_progress.current.processed
        # The run that saved would then have begun this epoch with new loaders.
        reloads = bool(every) and epoch % every == 0
        for loader, state in () if reloads else ours_with_states(self._loop, self._states):
            _load_if_it_fits(loader, state)
        if not reloads or self._settings.outlast_reloads:
            self._settings.put_back(hook_comes_next=True)


def hold_back_states(loop: Any, loaded: OurPart) -> None:
    """Until Lightning has called `set_epoch` on a user's sampler, and the data has been set up."""

    def load() -> None:
        del loop._load_combined_loader_states
        if not (_awaits_setup(loaded) or set_epochs.are_awaited(loop)):
            loop._load_combined_loader_states()

    if loaded.our_states:
        loop._load_combined_loader_states = load


def _awaits_setup(loaded: OurPart) -> bool:
    """Lightning then reads from a stream first, which only an earlier epoch's values can undo."""
    positions = (read_state(each)[0].position for each in loaded.our_states)
    carrying = [each.after_a_reading for each in positions if each.carried]
    return bool(loaded.settings or carrying) and all(carrying)


def let_error_through(loop: Any) -> None:
    """After an error from `iter()`, Lightning's teardown would raise one of its own over it."""
    if ours(loop):
        drop_waiting_actions(loop)
        if loop._combined_loader._iterator is None:
            loop._data_fetcher = None


def _load_if_it_fits(loader: Loader, state: dict[str, Any]) -> None:
    try:
        loader.load_state_dict(state)
    except StateError as error:
        if isinstance(error, ReplayDiffers):
            raise
    else:
        set_epochs.put_back(loader)


def _mend_count_of_epochs(loop: Any) -> None:
    """Lightning miscounts after two kinds of checkpoint, and would then leave out data."""
    count = loop.epoch_progress
    if loop.restarted_on_epoch_end:  # under `max_steps`, it ends the saved epoch a second time
        count.total.processed -= 1
        count.current.processed -= 1
    elif loop.restarted_mid_epoch and count.total.processed == count.total.ready and not loop.done:
        # After an epoch's last step it would begin the next uncounted, and without
        # `on_train_epoch_start`, where a program may set its dataset's epoch.
        loop.reset_restart_stage()


def _count_steps_afresh(epoch_loop: Any) -> None:
    """The next epoch's `batch_idx` decides when gradients are applied, and when validation runs.

    After an epoch's last step, Lightning does this only for a loader that has a length. After the
    epoch's hooks, under `max_steps`, it would take the next epoch for finished.
    """
    if epoch_loop.restarted_on_train_batch_end:
        epoch_loop.batch_progress.increment_completed()
        epoch_loop.batch_progress.reset_on_run()
    else:
        epoch_loop.restarting = False
    epoch_loop.reset_restart_stage()


def _go_on_in_mid_epoch(loop: Any, done: int, *, starts_again: bool) -> None:
    """A `CombinedLoader` does not save which of its loaders have run out, but their states tell."""
    combined, fetcher = loop._combined_loader, loop._data_fetcher
    if starts_again:
        loaders = combined.flattened.copy()
        if done and combined._mode == "max_size" and not all(map(_has_run_out, loaders)):
            combined.flattened[:] = [() if _has_run_out(each) else each for each in loaders]
        try:
            iter(fetcher)
        finally:
            combined.flattened[:] = loaders
    if combined._mode == "max_size_cycle" and fetcher.length is None:
        taken = done + len(getattr(fetcher, "batches", ()))
        for loader in ours(loop):
            if state_of(loader).progress().step + 1 < taken:
                combined._iterator._consumed[combined.flattened.index(loader)] = True


def _stream_attributes(loop: Any) -> list[object]:
    return [state_of(each).stream_attributes() for each in ours(loop)]


def _has_run_out(loader: object) -> bool:
    if not isinstance(loader, LoaderCore):
        return False
    start = state_of(cast("Loader", loader)).next
    return start.loaded and not start.position.running


def _start_again(loop: Any, *, whole_epoch: bool) -> None:
    epoch = loop.epoch_progress.current.processed
    for loader in ours(loop):
        state_of(loader).start_again(Options.of(loader), epoch, whole_epoch=whole_epoch)
