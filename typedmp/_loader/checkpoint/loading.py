"""Takes in a saved state: checks that it fits, and does what cannot wait for the next `iter()`."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace

from typedmp._engine import warn
from typedmp._errors import StateError
from typedmp._loader import epoch_numbers
from typedmp._loader.checkpoint import draws, fitting, reseeding
from typedmp._loader.checkpoint.draws import KEPT, Generators
from typedmp._loader.checkpoint.format import Saved, read
from typedmp._loader.checkpoint.position import Position
from typedmp._loader.checkpoint.putting_back import without_the_loops
from typedmp._loader.checks.replay import ReplayDiffers
from typedmp._loader.options import Options
from typedmp._loader.plan import plan
from typedmp._loader.sources.base import Source
from typedmp._loader.sources.kinds import source_class
from typedmp._loader.start import Start, all_generators
from typedmp._loader.tables import reshuffles
from typedmp._loader.tables.rehearsal import set_epoch_uses_generators


def start_from(state: object, options: Options, *, strict: bool, has_run: bool) -> Start:
    """`has_run` says whether the loader has started an epoch."""
    states = read(state)
    signature, position = fitting.choose(states, options.checkpoint_rank())
    if (misfit := _misfit(Saved(signature, position), states, options)) is not None:
        if strict:
            raise StateError(f"{misfit}. {fitting.WAY_OUT}")
        position = next_epoch_instead(position, options, misfit)
    numbers = _numbers_to_put_back(position, options, has_run=has_run)
    changed = reshuffles.not_as_saved(options, position.orders, numbers) if position.orders else ()
    if changed and not position.running:
        try:
            reshuffles.check_next_order(options, changed, position.epoch)
        except ReplayDiffers as error:
            if strict:
                raise
            position = next_epoch_instead(position, options, error.cause)
    _warn_of_other_shards(position, options)
    # If the loop has seeded a generator for the next epoch already, that stands.
    seeded = reseeding.fresh_among(_generators(options, position)).keys() & position.fresh.keys()
    is_told = bool(seeded) and position.fresh_again
    # Now, since the loop may call `set_epoch` next. That call may yet bring them there.
    with contextlib.suppress(ReplayDiffers):
        epoch_numbers.put_back(options, _numbers_to_put_back(position, options, has_run=has_run))
    generators = _generators(options, position)
    kept = {name: each for name, each in generators.items() if name.startswith(KEPT)}
    samplers = epoch_numbers.sampler_listeners(options)
    may_be_used = bool(kept and samplers)
    are_late = may_be_used and _source(options, position).has_more_after(position)
    is_in_use = are_late or (may_be_used and set_epoch_uses_generators(samplers, position.epoch))
    if is_in_use and not (are_late or is_told):
        draws.load(kept, position.generators)  # Now, since `set_epoch` may draw from them.
    peers = [each.position for each in states if each.position.ranks == position.ranks]
    return Start(
        position,
        loaded=True,
        peers=peers if position.running else (),
        strict=strict,
        changed_orders=changed if position.running else (),
        at_load=reseeding.AtLoad.now(
            generators, are_used_by_set_epoch=is_in_use, are_late=are_late
        ),
    )


def with_streams_put_back(start: Start, options: Options) -> Start:
    """Once a loaded position is between epochs. What the loop has set since the load stands."""
    position = start.position
    if not (start.loaded and position.carried):
        return start
    source = _source(options, position)
    before = start.attributes
    now = source.attributes_now(position) if before or position.running else before
    if not position.running:
        position = replace(position, carried=without_the_loops(position.carried, before, now))
        source.put_back_early(position)
        return replace(start, position=position, attributes=source.attributes_now(position))
    # Unlike the training process's, workers' values are from before the loop's setup.
    shards = without_the_loops(position.carried_in, before, now)[1:] if position.carried_in else ()
    position = replace(position, carried_in=(*position.carried_in[:1], *shards))
    return replace(start, position=position, attributes=before or now)


def _numbers_to_put_back(saved: Position, options: Options, *, has_run: bool) -> list[int | None]:
    """Between epochs. A call of `set_epoch` that the program has just made stands."""
    numbers = () if saved.running else saved.set_epochs
    pairs = zip(numbers, epoch_numbers.read(options), strict=False)
    return [then if has_run or not now else None for then, now in pairs]


def _misfit(chosen: Saved, states: Sequence[Saved], options: Options) -> str | None:
    """A sampler's length may follow the epoch, as in a curriculum. Then the saved numbers stay."""
    misfit, numbers = fitting.misfit(chosen, states, options), epoch_numbers.read(options)
    if misfit is None or "whose sampler length is" not in misfit:
        return misfit
    with contextlib.suppress(ReplayDiffers):
        epoch_numbers.put_back(options, chosen.position.epochs_when_saved)
        if fitting.misfit(chosen, states, options) is None:
            return None
        epoch_numbers.put_back(options, numbers)
    return misfit


def _generators(options: Options, position: Position) -> Generators:
    return all_generators(_source(options, position)) if position.generators else {}


def _source(options: Options, position: Position) -> Source:
    return source_class(options)(options, plan(options, position.afresh(0)))


def lasting(position: Position, options: Options) -> Position:
    """The position, without its shards if later epochs are not held to their number."""
    moves_rank = position.running and position.ranks != options.checkpoint_rank().size
    return replace(position, shards=None) if moves_rank and options.distributed else position


def next_epoch_instead(position: Position, options: Options, cause: str) -> Position:
    number, place = position.epoch + position.running, options.checkpoint_rank()
    warn(f"The loader goes on from the start of epoch {number}, since {cause}.")
    position = replace(position.afresh(number), follows_an_epoch=False, shards=None)
    return replace(position, rank=place.rank, ranks=place.size)


def _warn_of_other_shards(position: Position, options: Options) -> None:
    shards, workers = (
        len(lasting(position, options).afresh(0).shards or ()),
        options.num_workers or 1,
    )
    differs = 0 < shards < workers or (shards > workers and not position.running)
    if differs and not options.automatic and options.shards is None:
        warn(
            f"This state splits its data into {shards} shards, one for each worker that it was"
            f" saved with, and this loader has num_workers={options.num_workers}. It keeps that"
            " split in later epochs too, so that they give the saved run's batches, and starts at"
            " most one worker for each shard. To split anew, load no state, and call"
            " loader.set_epoch with the number of the next epoch."
        )
