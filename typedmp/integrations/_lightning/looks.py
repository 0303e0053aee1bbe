"""Keeps a hook's look at the training loader, often on one rank, from using up an epoch."""

from typing import Any

from typedmp._loader import Options, state_of
from typedmp.integrations._lightning.loop import Loader, ours

# Any, throughout: Lightning's loop is private.


def take_back(loop: Any) -> list[Loader]:
    """Returns the loaders that had been looked at."""
    return [each for each in _followed(loop) if state_of(each).take_back_looks()]


def expect_from_here(loop: Any) -> None:
    """For an epoch that no training step leads to, as after a resume."""
    for loader in ours(loop):
        state_of(loader).expect_looks()


def end(loop: Any) -> None:
    """Call before Lightning makes an iterator of its own, and when training ends."""
    take_back(loop)
    ignore_earlier(loop)


def ignore_earlier(loop: Any) -> None:
    for loader in ours(loop):
        state_of(loader).before_looks = None


def _followed(loop: Any) -> list[Loader]:
    """Not a stream, which a look moves, or one that Lightning may cycle, reload or validate on."""
    is_alone = len(getattr(loop._combined_loader, "flattened", ())) == 1
    if not is_alone or loop.trainer.reload_dataloaders_every_n_epochs:
        return []
    validates = ours(loop.epoch_loop.val_loop)
    return [each for each in ours(loop) if each not in validates and _follows_its_epoch(each)]


def _follows_its_epoch(loader: Loader) -> bool:
    """Other orders come from a generator, and a look's draws from that stand, as in torch."""
    options = Options.of(loader)
    return options.kind == "map" and (options.seed is not None or bool(options.distributed))
