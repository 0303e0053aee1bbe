"""Puts the sampler, the dataset and the generators at a loaded position, as its epoch starts."""

import itertools
from collections.abc import Sequence

from typedmp._loader import epoch_numbers
from typedmp._loader.checkpoint import draws, reseeding
from typedmp._loader.checkpoint.draws import KEPT, Generators
from typedmp._loader.checkpoint.own_state import has_state_now
from typedmp._loader.checkpoint.position import Position
from typedmp._loader.checks.replay import ReplayDiffers
from typedmp._loader.plan import saved_by_this_rank
from typedmp._loader.sources.base import Source
from typedmp._loader.tables import entries, reshuffles


def resume(
    source: Source,
    position: Position,
    generators: Generators,
    at_load: reseeding.AtLoad | None,
    changed_orders: Sequence[set[str]],
    announced: bool,
) -> Generators:
    """Returns the generators that it has left as the loop seeded them.

    The last three arguments are those of a `Start`.
    """
    options, states = source.options, position.generators
    if not position.running and at_load is not None:
        # The loop has dropped the rest of a loaded epoch, and may have called `set_epoch` since.
        states = reseeding.to_restore(position, at_load, generators)
        states = reseeding.left_to_restore(states, position, at_load)
        used = (name for name in position.generators if name not in states)
        in_time = not (at_load.are_late and any(name.startswith(KEPT) for name in used))
        reshuffles.check_next_order(
            options, changed_orders, position.epoch, restores_generators=in_time
        )
    # Either will do: restoring may put a list back, or replay a sampler that shuffles it.
    had_changed = _changed_table(source, position)
    _restore(source, position, announced)
    if had_changed and (path := _changed_table(source, position)):
        raise entries.other_entries(path)
    draws.load(generators, states)
    if at_load is not None:
        reseeding.note_restored(states, position, at_load)
    # In mid-epoch, a sampler's replay and a map-style dataset's tables have shown their order.
    is_shown = options.kind == "map" and source.has_more_after(position)
    if position.running and any(changed_orders) and not is_shown:
        changed = reshuffles.not_as_saved(options, position.orders)
        reshuffles.check_next_order(options, changed, position.epoch)
    return {k: v for k, v in generators.items() if k in position.generators and k not in states}


def _restore(source: Source, saved: Position, announced: bool) -> None:
    options = source.options
    if saved.inexact and options.kind == "map" and has_state_now(options.dataset):
        raise ReplayDiffers(
            f"this state lacks the own state of {type(options.dataset).__name__}, which could not"
            " be saved. With strict_resume=False, the loader starts the next epoch instead"
        )
    if saved.running:
        epoch_numbers.put_back(options, saved.set_epochs)
        source.restore(saved)
        return
    # A sampler's own state may hold its epoch, which the loop may have set since the load.
    pairs = itertools.zip_longest(epoch_numbers.read(options), saved.set_epochs, fillvalue=0)
    set_since = [now if now != then else None for now, then in pairs]
    source.restore(saved)
    epoch_numbers.put_back(options, set_since)
    if announced and (saved.sampler or saved.dataset or saved.order):
        epoch_numbers.tell(epoch_numbers.listeners(options), saved.epoch)


def _changed_table(source: Source, saved: Position) -> str | None:
    is_ours = source.options.distributed or saved_by_this_rank(source.options, saved)
    if not (saved.tables and is_ours and source.has_more_after(saved)):
        return None
    written = source.changed.ids_of(saved.changed)
    return entries.changed_table(saved.tables, source.indexed_data(), written)
