"""Has a resumed Lightning run validate on the batches that the uninterrupted run would have.

With `seed=`, a loader's order and draws follow its count of epochs. Lightning saves no state of a
validation loader, so that count would start again. After each reload it does start again, even in a
loader that is the same object, since a resumed run cannot tell that from a new one.
"""

from typing import Any, cast

from typedmp._loader import LoaderCore, Options, state_of

# Any, throughout: Lightning's loop is private, and a checkpoint is plain data of mixed types.


class Validation:
    """The validation runs of one call of `Trainer.fit`."""

    def __init__(self, saved: dict[str, Any] | None) -> None:
        """`saved` is what `save` returned for the checkpoint that the run resumes from."""
        self._saved = saved
        self._last_step: int | None = None
        self._made_in: float = 0
        self._is_for_a_stop = False
        """Whether the last one would not have run, had training gone on."""

    def start(self, trainer: Any) -> None:
        if not trainer.validating or trainer.state.fn != "fit":
            return
        saved, self._saved = self._saved, None
        self._is_for_a_stop = trainer.should_stop and not _is_on_schedule(trainer)
        self._last_step = trainer.fit_loop.epoch_loop.batch_progress.total.ready
        loop = trainer.fit_loop.epoch_loop.val_loop
        made_in, self._made_in = self._made_in, loop._last_val_dl_reload_epoch
        epochs: dict[int, int] = {}
        if saved is not None and not _is_reloaded(trainer, saved):
            epochs = {n: saved["epochs"].get(n, 0) + saved["skipped"] for n in _seeded(loop)}
        elif saved is not None or self._made_in > max(made_in, 0):
            # Lightning has called `iter()` by now, so a new loader's next epoch is 1.
            nexts = {n: state_of(each).next.position.epoch for n, each in _seeded(loop).items()}
            epochs = {number: 0 for number, epoch in nexts.items() if epoch > 1 or saved}
        for number, epoch in epochs.items():
            loader = _seeded(loop)[number]
            options = Options.of(loader)
            state_of(loader).start_again(options, epoch, whole_epoch=True)
            for sampler in options.samplers():  # Lightning tells them the training's epoch
                if callable(set_epoch := getattr(sampler, "set_epoch", None)):
                    set_epoch(trainer.current_epoch)
        if epochs:
            iter(loop._data_fetcher)
            loop._data_fetcher.fetched += loop.batch_progress.current.ready

    def save(self, trainer: Any) -> dict[str, Any] | None:
        """None if no loader is ours."""
        loop = trainer.fit_loop.epoch_loop.val_loop
        step = trainer.fit_loop.epoch_loop.batch_progress.total.ready
        saved: dict[str, Any] = self._saved or {
            "epochs": {n: state_of(each).next.position.epoch for n, each in _seeded(loop).items()},
            "skipped": -int(self._is_for_a_stop),
            "step": self._last_step,
            "made_in": max(loop._last_val_dl_reload_epoch, 0),
        }
        may_be_ours = loop._combined_loader is None and _seeded(trainer.fit_loop)
        if not (saved["epochs"] or may_be_ours):
            return self._saved
        if saved["step"] != step and _is_due(trainer):
            # A resume from between a step and its validation goes straight to the next step.
            if _is_reloaded(trainer, saved) or not (saved["epochs"] or saved["skipped"]):
                saved = {"epochs": {}, "skipped": 0, "made_in": trainer.current_epoch}
            saved = saved | {"skipped": saved["skipped"] + 1, "step": step}
        return saved if saved["epochs"] or saved["skipped"] else None


def _is_reloaded(trainer: Any, saved: dict[str, Any]) -> bool:
    """Whether the uninterrupted run has new loaders by now, whose count starts again."""
    every = trainer.reload_dataloaders_every_n_epochs
    return bool(every and trainer.current_epoch - saved["made_in"] >= every)


def _is_due(trainer: Any) -> bool:
    steps = trainer.fit_loop.epoch_loop.batch_progress.total
    has_stepped = trainer.fit_loop._data_fetcher is not None and steps.processed > steps.completed
    return bool(has_stepped and _is_on_schedule(trainer))


def _is_on_schedule(trainer: Any) -> bool:
    """Lightning also validates after any step at which it is asked to stop."""
    loop, should_stop, trainer.should_stop = trainer.fit_loop, trainer.should_stop, False
    try:
        return bool(loop.epoch_loop._should_check_val_fx(loop._data_fetcher))
    finally:
        trainer.should_stop = should_stop


def _seeded(loop: Any) -> dict[int, LoaderCore[object, object]]:
    loaders: list[object] = getattr(loop._combined_loader, "flattened", [])
    return {
        number: cast("LoaderCore[object, object]", each)
        for number, each in enumerate(loaders)
        if isinstance(each, LoaderCore) and each.seed is not None
    }
