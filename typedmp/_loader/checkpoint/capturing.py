"""Works out a loader's position, in an epoch or between two. Nothing is paused or started."""

from dataclasses import replace

from typedmp._loader import epoch_numbers, seeds
from typedmp._loader.checkpoint import draws
from typedmp._loader.checkpoint.position import Position, Progress
from typedmp._loader.options import Options
from typedmp._loader.plan import plan
from typedmp._loader.sources.kinds import source_class
from typedmp._loader.start import Start, StartedEpoch, all_generators
from typedmp._loader.tables.reshuffles import orders_of, with_samplers_now


def position_during(last: StartedEpoch, following: Start) -> Position:
    """The position after the last batch delivered."""
    source, options, began = last.source, last.source.options, last.start.position
    place, later = options.checkpoint_rank(), epoch_numbers.read(options)
    tally, numbers = last.epoch.tally(), source.late_set_epochs or last.set_epochs
    # Another iterator may have used up the next number.
    is_chosen = following.chosen or following.position.epoch > began.epoch + 1
    position = Position(
        epoch=began.epoch,
        running=True,
        follows_an_epoch=began.follows_an_epoch,
        next_epoch=following.position.epoch if is_chosen else None,
        rank=place.rank,
        ranks=place.size,
        rank_bound=not options.in_order,
        base_seed=source.plan.base_seed,
        shared_seed=began.shared_seed,
        drawn_seed=began.drawn_seed,
        pipe_seed=source.plan.pipe_seed,
        tables=last.tables,
        orders=with_samplers_now(last.orders, options),
        fresh=last.seeding.fresh,
        fresh_again=last.seeding.follows_another,
        set_epochs=numbers,
        later_set_epochs=later if later != numbers else (),
        generators=draws.save(all_generators(source)),
        skipped=tally.skipped,
        steps=tally.steps,
        samples=tally.samples,
        progress=progress_of(last),
    )
    return source.capture(position, last.epoch)


def progress_of(started: StartedEpoch) -> Progress | None:
    """The last batch delivered in this epoch, or else before it."""
    if (delivery := started.epoch.last_delivery()) is None:
        return started.start.position.progress
    tally, task = delivery
    step = None if task is None else started.source.step_of(task)
    number = started.start.position.epoch
    sources = started.source.items_given(started.epoch)
    return Progress(number, tally.steps - 1 if step is None else step, tally.samples, sources)


def position_between(options: Options, last: StartedEpoch | None, following: Start) -> Position:
    """The position at the start of the next epoch, with the seeds that it is going to draw."""
    place, position = options.checkpoint_rank(), following.position
    position = seeds.with_seeds(options, position, dry_run=True)
    position = replace(position, rank=place.rank, ranks=place.size)
    if last is None:
        source = source_class(options)(options, plan(options, position))
    else:
        source, position = last.source, replace(position, progress=progress_of(last))
        orders = orders_of(options) if last.set_epochs else ()
        numbers = last.set_epochs if last.epoch.delivered else last.start.position.set_epochs
        position = replace(position, last_set_epochs=numbers, orders=orders)
        fresh, again, _ = last.seeding
        position = replace(position, fresh=fresh, fresh_again=again)
        base_seed = source.plan.base_seed if options.persistent_workers else None
        last_seed = source.plan.base_seed if options.seed is None else None
        position = replace(position, base_seed=base_seed, last_seed=last_seed)
        position = replace(position, follows_an_epoch=True, shards=None)
    position = replace(position, generators=draws.save(all_generators(source)))
    return source.capture(position, last and last.epoch)
