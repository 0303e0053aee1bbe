"""What a loader knows of an epoch, and the options under which that epoch is read again."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from typedmp._loader import epoch_numbers
from typedmp._loader.addresses.stand_in import (
    cannot_be_known,
    stand_in,
)
from typedmp._loader.checkpoint.position import Position
from typedmp._loader.options import Options
from typedmp._loader.plan import plan
from typedmp._loader.start import Start


class Visit(NamedTuple):
    """What a loader knows of one epoch."""

    start: Start
    """Where it began or was resumed. For an epoch that has not been run, its start."""
    set_epochs: tuple[int | None, ...] = ()
    """The numbers that its samplers and datasets had, as far as they are known."""
    marks: Sequence[epoch_numbers.Marks] = ()
    """Their plain attributes then, which show whether one without a number had been told any."""
    is_told: bool = False
    """Whether `loader.set_epoch` has last been called with this epoch."""
    is_first: bool = False
    """Whether it is epoch 0 of a loader that has read nothing."""
    has_other_numbers: bool = False
    """Whether it has not been run, and the program gives `set_epoch` numbers of its own."""
    changed: Sequence[str] = ()
    """The variables of the user's code that the loader has changed, in this process."""


def visit_to_come(
    options: Options,
    start: Start,
    following: Start,
    visits: Mapping[int, Visit],
    when_told: Sequence[int | None] | None,
) -> Visit:
    """An epoch that the loader has not run, for which the loop's `set_epoch` is not known.

    Args:
        options: The loader's.
        start: That epoch's.
        following: Where the loader would start next.
        visits: The epochs that it has run.
        when_told: The numbers just after `loader.set_epoch`, if that was last given this epoch.
    """
    epoch, now, loaded = start.position.epoch, epoch_numbers.read(options), following.position
    if when_told is not None:
        pairs = zip(now, when_told, strict=False)
        return Visit(start, tuple(None if has == had else has for has, had in pairs))
    known = {number: each.set_epochs for number, each in visits.items()}
    if following.loaded and loaded.running:
        known[loaded.epoch] = loaded.set_epochs
    elif following.loaded and loaded.progress and loaded.last_set_epochs:
        known[loaded.progress.epoch] = loaded.last_set_epochs
    elif not (known or following.loaded):  # A new sampler has 0 or -1, until it is set.
        known[loaded.epoch] = tuple(None if each in (-1, 0, epoch) else each for each in now)
    if following.loaded and epoch in known:
        return Visit(start, known[epoch])
    differs = any(each not in (None, number) for number, had in known.items() for each in had)
    return Visit(start, has_other_numbers=differs)


def stand_in_for(options: Options, visit: Visit, *, loads: bool) -> Options:
    """One whose samplers and datasets have the numbers that they had in that epoch."""
    epoch, now = visit.start.position.epoch, epoch_numbers.read(options)
    if visit.has_other_numbers:
        raise cannot_be_known(
            "this loader has not run that epoch, and its sampler or dataset is not told the"
            f" loader's epoch numbers. Call loader.set_epoch({epoch}), and then their set_epoch"
            " with the number that they had in that epoch"
        )
    then = visit.set_epochs if len(visit.set_epochs) == len(now) else (None,) * len(now)
    numbers: list[int | None] = [epoch if each is None else each for each in then]
    of_datasets = list(zip(now, numbers, strict=True))[
        len(epoch_numbers.sampler_listeners(options)) :
    ]
    is_there = all(visit.is_told if has is None else has == wanted for has, wanted in of_datasets)
    sets_up = options.worker_init_fn is not None and options.placement == "process"
    may_change = loads and (sets_up or options.kind == "iterable")
    own = stand_in(options, numbers, copies_dataset=may_change or not is_there)
    reached = zip(then, epoch_numbers.read(own), strict=False)
    if any(had not in (None, has) for had, has in reached):
        raise cannot_be_known(
            "set_epoch keeps another number than it is given, so what it was given is not known."
            " Ask a new loader, after calling its set_epoch with this epoch"
        )
    told, untold = epoch_numbers.marks(own), epoch_numbers.marks(options)
    for place, (had, *versions) in enumerate(zip(visit.marks, told, untold, strict=False)):
        names = [name for name, value in versions[0].items() if versions[1].get(name) != value]
        fits = [all(had.get(name) == each.get(name) for name in names) for each in versions]
        if then[place] is None and not fits[0]:
            if not fits[1]:
                raise cannot_be_known("set_epoch had been given another number than the epoch's")
            numbers[place] = None  # the program does not call it
    if None in numbers:
        return stand_in(options, numbers, copies_dataset=may_change or not is_there)
    return own


def with_shards(position: Position, options: Options) -> Position:
    """Holds a stand-in, which has no workers, to the loader's number of shards."""
    return replace(
        position, shards=position.shards or (None,) * len(plan(options, position).shards)
    )
