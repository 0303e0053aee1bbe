"""The position as it was a few batches ago, which may lie in an earlier epoch."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, cast

from typedmp._engine import MOST_BEHIND
from typedmp._errors import StateError
from typedmp._loader.checkpoint import draws
from typedmp._loader.checkpoint.capturing import position_during
from typedmp._loader.checkpoint.position import Position
from typedmp._loader.start import Start, StartedEpoch, all_generators


class Retired(NamedTuple):
    """An epoch, with the generators as they were before the next one drew from them."""

    started: StartedEpoch
    generators: draws.GeneratorStates | None


def retire(last: StartedEpoch) -> list[Retired]:
    """Call before the next epoch starts. Returns all that it may be rewound into, newest first."""
    last.source.retire(last.epoch)
    epochs = [Retired(last, draws.save(all_generators(last.source))), *_earlier(last)]
    last.epoch.earlier = ()
    kept, batches = list[Retired](), 0
    for each in epochs:
        if batches <= MOST_BEHIND and each.started.epoch.rewindable:
            kept.append(each)
            batches += each.started.epoch.rewindable
    return kept


def position_behind(
    last: StartedEpoch | None, batches: int, *, in_this_epoch: bool
) -> tuple[StartedEpoch, Position]:
    """The position just after the batch that many before the last, and its epoch.

    With `in_this_epoch`, it is the start of the last epoch rather than the end of the one before.
    """
    epochs = [] if last is None else [Retired(last, None), *_earlier(last)]
    left = batches
    for retired in epochs:
        epoch = retired.started.epoch
        with epoch.rewound(min(left, epoch.rewindable)):
            is_a_batch = epoch.last_delivery() is not None
            may_be_a_start = retired is epochs[-1] or (in_this_epoch and retired is epochs[0])
            if left <= epoch.rewindable and (is_a_batch or may_be_a_start):
                return retired.started, _as_it_was(retired)
        left -= epoch.rewindable
    raise ValueError(
        f"behind={batches} is more than the {batches - left} batches that this loader has delivered"
        " since it was made or given a state"
    )


def _earlier(started: StartedEpoch) -> Sequence[Retired]:
    return cast("Sequence[Retired]", started.epoch.earlier)  # only `retire` makes them


def _as_it_was(retired: Retired) -> Position:
    position = position_during(retired.started, Start())
    order = position.order
    if position.later_set_epochs and order and order.own and not order.exhausted:
        raise StateError(
            "behind= cannot reach back past set_epoch into an epoch that was left early, since the"
            " sampler's own state has moved on. Save before calling set_epoch."
        )
    generators = position.generators if retired.generators is None else retired.generators
    return replace(position, later_set_epochs=(), generators=generators)
