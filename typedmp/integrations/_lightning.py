"""Keeps our training loaders in step with Lightning's loop. `_typedmp_lightning` calls this.

Lightning calls `iter()` on a loader before any hook can see it. It loads a state first only if the
checkpoint is from mid-epoch and the loader is not yet set up. In every other case the hooks here
take that `iter()` back, put the loader in its place, and start it again where an uninterrupted run
does: after the samplers' `set_epoch` and the program's `on_train_epoch_start`.
"""

from collections.abc import Callable
from typing import Any, TypeAlias, cast

import torch.distributed

from typedmp._errors import StateError
from typedmp._loader import (
    LoaderCore,
    Options,
    ReplayDiffers,
    is_foreign,
    read_state,
    sampler_listeners,
    state_of,
    write_state,
)

Loader: TypeAlias = LoaderCore[object, object]

# Any, throughout: Lightning's loop is private, and a state is plain data of mixed types.


class Fit:
    """One call of `Trainer.fit`. If no training loader is ours, nothing is changed."""

    def __init__(self) -> None:
        self._finishes_an_old_epoch = False
        self._unused_at_the_end = 0
        self._after_a_fetch: dict[int, object] = {}
        """Where each of several loaders was when all had last given a batch."""

    def start(self, trainer: Any, states: list[Any]) -> None:
        """`states` are the training loaders', from the checkpoint that the run resumes from."""
        loop = trainer.fit_loop
        if not (_ours(loop) and loop.is_resuming):
            return
        _mend_count_of_epochs(loop)
        loop.setup_data()  # a loader that is due to be reloaded would otherwise be so unseen
        loop._combined_loader_states_to_load = []
        progress, fetcher = loop.epoch_loop.batch_progress, loop._data_fetcher
        if loop.restarting and (not progress.is_last_batch or _unfinished_steps(loop)):
            self._start_in_mid_epoch(trainer, states)
            return
        states = [] if _is_reloaded_now(trainer) else states
        _load_those_that_fit(loop, states)
        if loop.restarting and not loop.epoch_loop.restarted_on_train_batch_end:
            # Lightning goes through the end of the saved epoch again, which has no batch left.
            fetcher.done, fetcher.batches, fetcher.fetched = True, [], 0
            _start_again(loop, whole_epoch=False)  # it may save there again
            self._finishes_an_old_epoch = True
            # Its `set_epoch` for that epoch may have drawn from a sampler's generator.
            _before_the_first_fetch(loop, lambda: _load_those_that_fit(loop, states))
        else:
            _count_steps_afresh(loop.epoch_loop)
            _start_again(loop, whole_epoch=True)
            _before_the_first_fetch(loop, lambda: iter(loop._data_fetcher))

    def _start_in_mid_epoch(self, trainer: Any, states: list[Any]) -> None:
        loop = trainer.fit_loop
        done = loop.epoch_loop.batch_progress.current.processed
        # Not all of them, since one that cycles may have begun its next epoch by now.
        is_loaded = any(state_of(loader).began_from_a_state for loader in _ours(loop))
        if not is_loaded:
            loop._combined_loader._load_state_dicts(states)
        if starts_again := not is_loaded or loop._combined_loader._mode == "max_size":
            _start_again(loop, whole_epoch=False)

        def go_on() -> None:
            _go_on_in_mid_epoch(loop, done, starts_again=starts_again)
            self.note_fetch(trainer)

        _before_the_first_fetch(loop, go_on)

    def start_epoch(self, trainer: Any) -> None:
        loop, epoch = trainer.fit_loop, trainer.current_epoch
        if not _ours(loop) or epoch == 0 or loop.is_resuming or loop.restarting:
            return  # Lightning goes on with the iterator that it has
        if self._finishes_an_old_epoch or loop._last_train_dl_reload_epoch == epoch:
            _start_again(loop, whole_epoch=True)
        self._finishes_an_old_epoch = False

    def note_fetch(self, trainer: Any) -> None:
        if len(getattr(trainer.fit_loop._combined_loader, "flattened", ())) > 1:
            loaders = _ours(trainer.fit_loop)
            self._after_a_fetch = {id(each): state_of(each).progress() for each in loaders}

    def end(self, trainer: Any) -> None:
        """A program may save after `fit`, when Lightning has dropped what it had read ahead."""
        if _ours(trainer.fit_loop):
            self._unused_at_the_end = self._unused_batches(trainer.fit_loop)

    def save(self, trainer: Any, checkpoint: dict[str, Any]) -> None:
        """Lightning writes only the first rank's checkpoint, so that needs every rank's state."""
        loop = trainer.fit_loop
        if not _ours(loop):
            return
        states = checkpoint["loops"]["fit_loop"]["state_dict"]["combined_loader"]
        for loader, state in _ours_with_states(loop, states):
            if "typedmp_format" in state and (behind := self._unused_of(loader, state, loop)):
                state.update(_state_behind(loader, behind, loop))
            if "ranks" in state and torch.distributed.is_initialized() and trainer.world_size > 1:
                state["ranks"] = _of_all_ranks(state["ranks"])

    def _unused_of(self, loader: Loader, state: dict[str, Any], loop: Any) -> int:
        """How many of this loader's batches Lightning has taken and not trained on."""
        unused, fetcher = self._unused_batches(loop), loop._data_fetcher
        if len(loop._combined_loader.flattened) == 1:
            return unused
        position, steps = read_state(state)[0].position, loop.epoch_loop.batch_progress.current
        progress = state_of(loader).progress()
        if loop._combined_loader._mode == "max_size" and not position.running:
            return min(max(progress.step + 1 - int(steps.processed), 0), unused)  # it has run out
        if fetcher is None or fetcher.done or not hasattr(fetcher, "batches"):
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
            return _unfinished_steps(loop)
        # Only `fetched` counts a batch while Lightning moves it, or waits for the one after it.
        held = len(fetcher.batches) + _unfinished_steps(loop)
        return max(held, int(fetcher.fetched - loop.epoch_loop.batch_progress.current.processed))


def hold_back_states(trainer: Any, states: list[Any]) -> None:
    """A sampler of the user's cannot be replayed until Lightning has called its `set_epoch`."""
    loop = trainer.fit_loop

    def load() -> None:
        del loop._load_combined_loader_states
        told = (each for loader in _ours(loop) for each in sampler_listeners(Options.of(loader)))
        if not any(map(is_foreign, told)):
            loop._load_combined_loader_states()

    if any(isinstance(each, dict) and "typedmp_format" in each for each in states):
        loop._load_combined_loader_states = load


def let_error_through(trainer: Any) -> None:
    """After an error from `iter()`, Lightning's teardown would raise one of its own over it."""
    loop = trainer.fit_loop
    if _ours(loop):
        loop.epoch_loop.__dict__.pop("on_run_start", None)  # or it would wait for the next `fit`
        if loop._combined_loader._iterator is None:
            loop._data_fetcher = None


def _ours(loop: Any) -> list[Loader]:
    loaders: list[object] = getattr(loop._combined_loader, "flattened", [])
    return [cast("Loader", each) for each in loaders if isinstance(each, LoaderCore)]


def _ours_with_states(loop: Any, states: list[Any]) -> list[tuple[Loader, dict[str, Any]]]:
    """Lightning lists a state for each loader that has both methods."""
    methods, ours = ("state_dict", "load_state_dict"), set(map(id, _ours(loop)))
    loaders = loop._combined_loader.flattened
    stateful = [each for each in loaders if all(hasattr(each, name) for name in methods)]
    if len(stateful) != len(states):
        return []
    return [pair for pair in zip(stateful, states, strict=True) if id(pair[0]) in ours]


def _before_the_first_fetch(loop: Any, action: Callable[[], object]) -> None:
    """Lightning calls `iter()` here in an epoch that it does not resume, and has no hook for it."""

    def on_run_start(fetcher: object) -> None:
        del loop.epoch_loop.on_run_start
        action()
        loop.epoch_loop.on_run_start(fetcher)

    loop.epoch_loop.on_run_start = on_run_start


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
    """After an epoch's last step, Lightning does this only for a loader that has a length.

    The next epoch's `batch_idx` decides when gradients are applied, and when validation runs.
    """
    if epoch_loop.restarted_on_train_batch_end:
        epoch_loop.batch_progress.increment_completed()
        epoch_loop.batch_progress.reset_on_run()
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
        for loader in _ours(loop):
            if state_of(loader).progress().step + 1 < taken:
                combined._iterator._consumed[combined.flattened.index(loader)] = True


def _has_run_out(loader: object) -> bool:
    if not isinstance(loader, LoaderCore):
        return False
    start = state_of(cast("Loader", loader)).next
    return start.loaded and not start.position.running


def _state_behind(loader: Loader, batches: int, loop: Any) -> dict[str, object]:
    """Before an epoch's first step, that is the epoch's start, and not the end of the last."""
    options = Options.of(loader)
    state: dict[str, Any] = state_of(loader).save(lambda: options, batches)
    saved, has_begun = read_state(state)[0], loop.epoch_loop.batch_progress.current.processed
    if has_begun or saved.position.epoch == state_of(loader).progress().epoch:
        return state
    samplers = sum(hasattr(each, "set_epoch") for each in options.samplers())
    start = saved.position.after_its_epoch(persistent=options.persistent_workers, samplers=samplers)
    saved = saved._replace(position=start)
    return write_state(saved, map(int, state.get("ranks", ())), {start.rank: saved})


def _load_those_that_fit(loop: Any, states: list[Any]) -> None:
    """Between two epochs a program may change its data. The epoch's number is then enough."""
    for loader, state in _ours_with_states(loop, states):
        if not state_of(loader).began_from_a_state:
            try:
                loader.load_state_dict(state)
            except StateError as error:
                if isinstance(error, ReplayDiffers):
                    raise


def _start_again(loop: Any, *, whole_epoch: bool) -> None:
    epoch = loop.epoch_progress.current.processed
    for loader in _ours(loop):
        state_of(loader).start_again(Options.of(loader), epoch, whole_epoch=whole_epoch)


def _is_reloaded_now(trainer: Any) -> bool:
    """Whether the run that saved would have begun this epoch with new loaders."""
    every = trainer.reload_dataloaders_every_n_epochs
    return bool(every and trainer.fit_loop.epoch_progress.current.processed % every == 0)


def _unfinished_steps(loop: Any) -> int:
    """1 in the middle of a step, as when an exception has ended it. A resume does that again."""
    steps = loop.epoch_loop.batch_progress.current
    return int(steps.ready > steps.processed)


def _of_all_ranks(own: dict[str, str | None]) -> dict[str, str | None]:
    everyone = [own] * torch.distributed.get_world_size()
    torch.distributed.all_gather_object(everyone, own)  # pyright: ignore[reportUnknownMemberType]  # torch leaves it untyped
    return {rank: text for each in everyone for rank, text in each.items() if text is not None}
