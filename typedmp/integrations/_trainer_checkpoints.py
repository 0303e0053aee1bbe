"""Puts the training loader's state into the Trainer's checkpoints, and resumes from it."""

from typing import Any

from typedmp._engine import warn
from typedmp._errors import StateError
from typedmp._loader import ReplayDiffers, read_state, state_of
from typedmp.integrations._accelerate import StateFiles, skipping_ours_too
from typedmp.integrations._prepared import PreparedLoader, wrapped_in

RESUMER, SAVER, LOADER = (
    "get_resumed_dataloader",
    "_save_rng_state",
    "_load_optimizer_and_scheduler",
)
"""Callbacks are told neither a checkpoint's folder nor that the run resumes, but these are."""

# Any, throughout: the Trainer's methods are replaced on the instance.


class TrainerCheckpoints:
    """Stands in for those three methods of one trainer."""

    def __init__(self, trainer: Any) -> None:
        self.loader: PreparedLoader[object] | None = None
        """The training loader that the trainer has last asked for."""
        self._trainer = trainer
        self._loaded: tuple[PreparedLoader[object], dict[str, Any]] | None = None
        self._is_from_elsewhere = False
        """Whether 0.2.0, or a trainer that was not adapted, wrote the checkpoint."""
        ours = {RESUMER: self._resumed, SAVER: self._save, LOADER: self._load}
        self._theirs = {name: getattr(trainer, name) for name in ours if hasattr(trainer, name)}
        for name in self._theirs:
            setattr(trainer, name, ours[name])

    def _files(self) -> StateFiles:
        return StateFiles(0, self._trainer.args.process_index)

    def _save(self, output_dir: str) -> None:
        self._theirs[SAVER](output_dir)
        loader = self._trainer.callback_handler.train_dataloader
        if PreparedLoader not in loader.__class__.__mro__:
            return
        try:
            self._files().write(output_dir, loader.state_dict())
        except StateError as error:  # the rest of the checkpoint must not be lost for it
            self._files().write(output_dir, {})
            warn(f"A resume from {output_dir} will read again the batches before it: {error}")

    def _load(self, checkpoint: str | None) -> None:
        """The Trainer calls this after it has made the loader, and read its own count of steps."""
        self._theirs[LOADER](checkpoint)
        trainer, loader = self._trainer, self.loader
        if loader is None or checkpoint is None or trainer.args.ignore_data_skip:
            return
        state = self._files().read(checkpoint)
        self._is_from_elsewhere = state is None
        if not state:
            return  # the Trainer counts batches, as for torch's loader
        try:
            loader.load_state_dict(state)
        except StateError as error:
            if isinstance(error, ReplayDiffers) or read_state(state)[0].position.running:
                raise
            return  # between two epochs, a program may change its data
        self._loaded = loader, state
        # It counts the epochs done from the loader's length, and so 0 for a stream that has none.
        per_epoch = trainer.set_initial_training_values(trainer.args, loader)[1]
        wrapped = wrapped_in(loader)
        wrapped.epochs_ahead = wrapped.wrapper.iteration - trainer.state.global_step // per_epoch

    def _resumed(self, dataloader: object, num_batches: int) -> object:
        if self._loaded is not None and dataloader is self._loaded[0]:
            loader, state = self._loaded
            if state_of(wrapped_in(loader).loader).last is not None:
                loader.load_state_dict(state)  # A callback has looked at a batch since.
            return dataloader
        if self.loader is not None and self._is_from_elsewhere:
            wrapped_in(self.loader).count_unsplit_batches()
        return skipping_ours_too(self._theirs[RESUMER])(dataloader, num_batches)
