"""Has a checkpoint hold each loader's position after the last batch that was trained on."""

from typing import Any

from typedmp._loader import Options, read_state, state_of
from typedmp.integrations._lightning import looks
from typedmp.integrations._lightning.loop import Loader, ours, ours_with_states, unfinished_steps

# Any, throughout: Lightning's loop is private, and a state is plain data of mixed types.


class Saving:
    """For one call of `Trainer.fit`. If no training loader is ours, nothing is changed."""

    def __init__(self) -> None:
        self._unused_at_the_end = 0
        self._epochs_ended: int | None = None
        self._after_a_fetch: dict[int, object] = {}
        """Where each of several loaders was when all had last given a batch."""

    def note_fetch(self, trainer: Any) -> None:
        for loader in (loaders := ours(trainer.fit_loop)):
            state_of(loader).note_training_step()
        if len(getattr(trainer.fit_loop._combined_loader, "flattened", ())) > 1:
            self._after_a_fetch = {id(each): state_of(each).progress() for each in loaders}

    def end_epoch(self, trainer: Any) -> None:
        """Lightning calls this after the program's callbacks, and before its module's hook."""
        self._epochs_ended = trainer.fit_loop.epoch_progress.total.processed

    def precedes_the_last_hook(self, trainer: Any) -> bool:
        """Whether an epoch is ending, and the module's `on_train_epoch_end` is still to come."""
        count = trainer.fit_loop.epoch_progress.total
        is_ending = count.processed > count.completed and count.processed != self._epochs_ended
        return bool(is_ending and ours(trainer.fit_loop))

    def end(self, trainer: Any) -> None:
        """A program may save after `fit`, when Lightning has dropped what it had read ahead."""
        if ours(trainer.fit_loop):
            self._unused_at_the_end = self._unused_batches(trainer.fit_loop)
            looks.end(trainer.fit_loop)

    def corrected(self, loop: Any, states: list[Any]) -> list[Any]:
        """For looks, and for batches that Lightning has read ahead."""
        looked_at = looks.take_back(loop)
        for loader, state in ours_with_states(loop, states):
            if loader in looked_at:
                state.update(loader.state_dict())
            if "typedmp_format" in state and (behind := self._unused_of(loader, state, loop)):
                state.update(_state_behind(loader, behind, loop))
        return states

    def _unused_of(self, loader: Loader, state: dict[str, Any], loop: Any) -> int:
        """How many of this loader's batches Lightning has taken and not trained on."""
        unused, fetcher = self._unused_batches(loop), loop._data_fetcher
        if len(loop._combined_loader.flattened) == 1:
            return unused
        position, steps = read_state(state)[0].position, loop.epoch_loop.batch_progress.current
        progress = state_of(loader).progress()
        if loop._combined_loader._mode == "max_size" and not position.running:
            return min(max(progress.step + 1 - int(steps.processed), 0), unused)  # it has run out
        if (
            fetcher is None
            or fetcher.done
            or not hasattr(fetcher, "batches")
            or unfinished_steps(loop)
        ):
            return unused
        # Where a later loader has raised, this one has given its part of the batch.
        if not steps.ready:
            return max(unused, position.steps)
        has_fetched = fetcher.fetched - steps.ready > (fetcher.length is None)
        return unused + (
            not has_fetched and self._after_a_fetch.get(id(loader), progress) != progress
        )

    def _unused_batches(self, loop: Any) -> int:
        """How many batches Lightning has taken and not trained on."""
        if (fetcher := loop._data_fetcher) is None:
            return self._unused_at_the_end
        if not hasattr(fetcher, "batches"):
            return unfinished_steps(loop)
        # Only `fetched` counts a batch while Lightning moves it, or waits for the one after it.
        held = len(fetcher.batches) + unfinished_steps(loop)
        return max(held, int(fetcher.fetched - loop.epoch_loop.batch_progress.current.processed))


def is_cut_short(trainer: Any) -> bool:
    """Whether a stop is ending the epoch before its last batch."""
    is_stopped = trainer.should_stop or 0 <= trainer.max_steps <= trainer.global_step
    return bool(is_stopped and not trainer.fit_loop.epoch_loop._num_ready_batches_reached())


def _state_behind(loader: Loader, batches: int, loop: Any) -> dict[str, object]:
    """Before an epoch's first step, that is the epoch's start, and not the end of the last."""
    options, has_begun = Options.of(loader), loop.epoch_loop.batch_progress.current.processed
    return state_of(loader).save(lambda: options, batches, in_this_epoch=not has_begun)
