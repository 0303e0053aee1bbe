"""The calls of `set_epoch`. Lightning makes a sampler's, and the program's hooks all others."""

from collections.abc import Callable, Sequence
from typing import Any

from typedmp._errors import StateError
from typedmp._loader import (
    Options,
    is_foreign,
    listeners,
    put_back_epochs,
    read_epochs,
    read_state,
    sampler_listeners,
    state_of,
)
from typedmp._random import kept_generators, remember_states
from typedmp.integrations._lightning.loop import Loader, ours, told_by_lightning

_BUILT_IN = "lightning", "pytorch_lightning", "_typedmp_lightning"

# Any, throughout: Lightning's loop is private.


def come_after_reading(loop: Any) -> bool:
    """Whether they did so in this epoch: Lightning starts the first one's workers before them."""
    has_workers = any(Options.of(each).num_workers for each in ours(loop))
    return has_workers and not loop.epoch_progress.current.processed


def are_awaited(loop: Any) -> bool:
    """Whether a sampler of the user's gave its order after one."""
    told = (sampler_listeners(Options.of(loader)) for loader in ours(loop))
    return any(is_foreign(one) for each in told for one in each) and not come_after_reading(loop)


def keeping_draws(loop: Any) -> Callable[[], None]:
    """Returns what takes back the next call's draws, which the saved generators already show."""
    samplers = ((sampler_listeners(Options.of(each)), each.dataset) for each in ours(loop))
    return remember_states(g for told, data in samplers for g in kept_generators(told, "", data))


def put_back(loader: Loader) -> None:
    """Give the numbers that the hooks had set when the loaded state was saved."""
    _put_back(loader, state_of(loader).next.position.epochs_when_saved)


def put_back_at_start(loader: Loader, state: dict[str, Any]) -> None:
    """Give those that this state's epoch began with."""
    _put_back(loader, read_state(state)[0].position.set_epochs)


def _put_back(loader: Loader, numbers: Sequence[int | None]) -> None:
    options = Options.of(loader)
    pairs = zip(listeners(options), numbers, strict=False)
    put_back_epochs(options, [n if _is_the_programs(e, loader) else None for e, n in pairs])


def check_none_is_missing(loop: Any) -> None:
    """For a checkpoint from before `on_train_epoch_end`, after which Lightning leaves that out."""
    last = loop.epoch_progress.current.processed - 1
    for loader in ours(loop):
        options = Options.of(loader)
        # Many a dataset is never told, and so stays at 0.
        told = (listeners if last or _hooks_epoch_end(loop.trainer) else sampler_listeners)(options)
        for each, number in zip(told, read_epochs(options), strict=False):
            if number == last and loader.strict_resume and _is_the_programs(each, loader):
                raise StateError(
                    f"{type(each).__name__}.epoch is still {last} as epoch {last + 1} starts. After"
                    " this checkpoint, Lightning leaves out on_train_epoch_end. Call set_epoch in"
                    " on_train_epoch_start, or pass strict_resume=False if that number is right"
                )


def _hooks_epoch_end(trainer: Any) -> bool:
    """Whether the program has an `on_train_epoch_end` of its own."""
    hooks = (each.on_train_epoch_end for each in (trainer.lightning_module, *trainer.callbacks))
    return any(str(each.__module__).partition(".")[0] not in _BUILT_IN for each in hooks)


def _is_the_programs(listener: object, loader: Loader) -> bool:
    return not any(each is listener for each in told_by_lightning(loader))
