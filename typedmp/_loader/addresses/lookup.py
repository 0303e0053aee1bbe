"""Finds the task or the batch at an address, from a plan alone."""

import contextlib
import operator
from collections.abc import Callable, Iterable, Sequence, Sized
from dataclasses import replace
from typing import NamedTuple, cast

from typedmp._data import is_known_stream
from typedmp._devices import make_transfer
from typedmp._engine import ShardPlace, Task, direct_links
from typedmp._loader import epoch_numbers
from typedmp._loader.addresses.stand_in import (
    as_in_a_worker,
    cannot_be_known,
    private_copy,
    stand_in,
)
from typedmp._loader.checkpoint.own_state import has_state_now, keeps_state
from typedmp._loader.checkpoint.position import Position
from typedmp._loader.checkpoint.shards import ShardState
from typedmp._loader.checks.trials import trial_epoch, units_in_an_epoch
from typedmp._loader.fetchers.event_loop import EventLoop
from typedmp._loader.fetchers.gather import Rows
from typedmp._loader.options import Options, loadable
from typedmp._loader.plan import plan
from typedmp._loader.sources.indexed import IndexedSource
from typedmp._loader.sources.kinds import source_class
from typedmp._loader.sources.sampling import is_foreign
from typedmp._loader.sources.steps import Steps
from typedmp._loader.start import Equipment, Start, start_epoch
from typedmp._loader.workers.workload import LoaderWorkload

_MOST_TRIAL_SAMPLES = 1024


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


def checked_address(options: Options, epoch: int, step: int) -> tuple[int, int]:
    epoch, step = operator.index(epoch), operator.index(step)
    if epoch < 0 or step < 0:
        raise IndexError(f"epochs and steps count from 0, so there is no step {step} of {epoch}")
    if options.seed is None:
        raise ValueError("a batch has an address only if the loader has seed=")
    return epoch, step


def samples_at(options: Options, visit: Visit, step: int) -> list[object]:
    if options.kind != "map":
        raise TypeError("a stream's samples have no indices: use batch_at")
    own = _stand_in(options, visit, loads=False)
    _, task = _find_task(own, visit.start.position, step, is_first=visit.is_first)
    return _indices(task, options)


def batch_at(options: Options, visit: Visit, step: int) -> object:
    if options.kind != "map":
        return _stream_batch(options, visit, step)
    if has_state_now(options.dataset):
        raise cannot_be_known(
            f"{type(options.dataset).__name__} has a state_dict, so its samples may depend on those"
            " before them. Load a state from before this step, and iterate"
        )
    workers = max(options.num_workers, 1)
    own = _stand_in(options, visit, loads=True)
    source, task = _find_task(
        own, _with_shards(visit.start.position, options), step, is_first=visit.is_first
    )
    shard = step % len(source.states)
    place = ShardPlace(shard, ShardState(), shard, direct_links(None)(shard), 0)
    with contextlib.closing(EventLoop()) as loop, as_in_a_worker(own):
        fetcher = LoaderWorkload(own, loop, most_workers=workers, shares=True).open(
            source.orders, place
        )
        try:
            fetcher.prepare(task.work)
            reply = fetcher.fetch(task.work, None)
        finally:
            fetcher.close(0)
    if reply.error is not None:
        raise reply.error
    if reply.batch is None:
        raise cannot_be_known("all its samples fail, so this rank had no batch of its own there")
    transfer = make_transfer(
        pin_memory=own.pin_memory, pin_memory_device=own.pin_memory_device, device=own.device
    )
    if transfer is None:
        return reply.batch()
    with contextlib.closing(transfer):
        return transfer.apply(reply.batch())


def _stand_in(options: Options, visit: Visit, *, loads: bool) -> Options:
    epoch, now = visit.start.position.epoch, epoch_numbers.read(options)
    then = visit.set_epochs if len(visit.set_epochs) == len(now) else (None,) * len(now)
    numbers: list[int | None] = [epoch if each is None else each for each in then]
    of_datasets = list(zip(now, numbers, strict=True))[
        len(epoch_numbers.sampler_listeners(options)) :
    ]
    is_there = all(visit.is_told if has is None else has == wanted for has, wanted in of_datasets)
    sets_up = options.worker_init_fn is not None and options.placement == "process"
    may_change = loads and (sets_up or options.kind == "iterable")
    own = stand_in(options, numbers, copies_dataset=may_change or not is_there)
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


def _with_shards(position: Position, options: Options) -> Position:
    """Holds a stand-in, which has no workers, to the loader's number of shards."""
    return replace(
        position, shards=position.shards or (None,) * len(plan(options, position).shards)
    )


def _find_task(
    own: Options, began: Position, step: int, *, is_first: bool
) -> tuple[IndexedSource, Task]:
    steps, place = Steps.of(own), _place_of(step, own, began)
    is_checked = is_foreign(steps.sampler)
    # Before the first epoch nothing can have been left in it, so it is compared with a new copy.
    again = stand_in(own, (), copies_dataset=False) if is_checked and is_first else own

    def find(own: Options) -> tuple[IndexedSource, Task]:
        source = IndexedSource(own, plan(own, began.afresh(began.epoch)))
        source.begin(source.plan, ())
        if (task := source.task_at(place, 0)) is None:
            raise IndexError(f"epoch {began.epoch} ends before step {step}")
        return source, task

    source, task = find(own)
    if is_checked:
        first = source.start_of_order(), repr(_indices(task, own))
        if again is own:
            trial_epoch(steps.sampler, units_in_an_epoch(steps.sampler, own.dataset))
        other, other_task = find(again)
        if (other.start_of_order(), repr(_indices(other_task, own))) != first:
            raise cannot_be_known(
                f"{type(steps.sampler).__name__} gives another order each time that it is read."
                " Draw it from the global generators, or from the number that set_epoch is given"
            )
    return source, task


def _place_of(step: int, own: Options, began: Position) -> int:
    """How many of the sampler's units came before that step."""
    width, order = Steps.of(own).size * own.data_ranks().size, began.order
    if order is None or not began.running:
        return step * width
    if order.delivered:  # it was saved with in_order=False
        is_aligned = not any(edge % width for edge in (order.origin, order.delivered[0][0]))
    else:
        is_over = order.exhausted and -(-order.origin // width) == began.steps
        is_aligned = is_over or order.origin == began.steps * width
    if is_aligned:
        return step * width
    if step < began.steps or order.delivered:
        raise cannot_be_known(
            "this epoch began with another batch size or number of ranks. Ask a loader that has"
            " those"
        )
    return order.origin + (step - began.steps) * width


def _indices(task: Task, options: Options) -> list[object]:
    indices: object = task.work.indices
    if not options.batched:
        return [indices]
    return list(indices[:] if isinstance(indices, Rows) else cast("Iterable[object]", indices))


def _stream_batch(options: Options, visit: Visit, step: int) -> object:
    if not options.in_order and options.num_workers > 1:
        raise cannot_be_known("with in_order=False, a stream's batches come in no fixed order")
    began = visit.start.position
    beginning = Start(began.afresh(began.epoch))
    has_moved = began.was_dealt or began.ranks != options.checkpoint_rank().size
    if began.running and step < began.steps and has_moved:
        raise cannot_be_known("this epoch began on another number of ranks. Ask one of those")
    if began.running and step < began.steps and _mixture_may_have_changed(options, began):
        raise cannot_be_known(
            "the mixture may have had other weights then. Ask a loader that has those, and has"
            " loaded no later state"
        )
    resumes = began.running and step >= began.steps
    start = replace(visit.start, strict=True, skip=0) if resumes else beginning
    start = replace(start, position=_with_shards(start.position, options))
    own = _stand_in(options, visit, loads=True).replace(uneven="keep")
    for stream in _users_streams(own):
        _check_repeats(stream, own, visit, lasts=options.keeps_workers or not options.num_workers)
    try:
        batch = _read(own, start, step)
    except IndexError as error:
        if options.uneven == "keep" or own.data_ranks().size == 1:
            raise
        raise cannot_be_known(
            f"{error}, and any batch after that is padding or another rank's"
        ) from None
    if options.uneven != "keep":
        _check_no_rank_has_ended(own, start, step)
    return batch()


def _mixture_may_have_changed(options: Options, began: Position) -> bool:
    if options.kind != "pipe" or not (pipe := loadable(options.dataset)).has_names():
        return False
    return pipe.may_have_changed(shard.cursor for shard in began.shards or () if shard)


def _read(own: Options, start: Start, step: int) -> Callable[[], object]:
    equipment = Equipment()
    with contextlib.closing(equipment.event_loop), as_in_a_worker(own):
        started, _ = start_epoch(own, start, equipment, None, None)
        with contextlib.closing(epoch := started.epoch):
            try:
                batch = epoch.next()
                while epoch.tally().steps <= step:
                    batch = epoch.next()
            except StopIteration:
                share = "this rank's own share of " if own.data_ranks().size > 1 else ""
                raise IndexError(
                    f"{share}epoch {start.position.epoch} ends before step {step}"
                ) from None
    return lambda: batch


def _check_no_rank_has_ended(own: Options, start: Start, step: int) -> None:
    """One that has, takes batches from the others, and so moves all their later steps."""
    ranks = own.data_ranks()
    if ranks.size == 1 or loadable(own.dataset).is_endless():
        return
    position = start.position.afresh(start.position.epoch)
    for rank in set(range(ranks.size)) - {ranks.rank}:
        other = own.replace(distributed=(rank, ranks.size))
        with contextlib.suppress(TypeError):  # the pipe has no length
            if source_class(other).length(other, position) > step:
                continue
        try:
            _read(other, Start(position), step)
        except IndexError:
            raise cannot_be_known(
                f"rank {rank} has run out by this step, and from then on the ranks pass batches to"
                ' each other. With uneven="keep" they do not'
            ) from None


def _users_streams(own: Options) -> list[Iterable[object]]:
    """The iterables that are read through code of the user's, and that are told no epoch."""
    found = loadable(own.dataset).wrapped() if own.kind == "pipe" else [own.dataset]
    is_plain = (type(each).__module__ in ("builtins", "numpy", "torch") for each in found)
    return [
        cast("Iterable[object]", each)  # a pipe or the loader iterates it
        for each, plain in zip(found, is_plain, strict=True)
        if not (hasattr(each, "set_epoch") or (plain and isinstance(each, Sized)))
        and not (own.kind == "pipe" and is_known_stream(each))  # the pipe seeds its shuffles
    ]


def _check_repeats(stream: Iterable[object], own: Options, visit: Visit, *, lasts: bool) -> None:
    """Read a copy twice. If copies of it `last` from one epoch to the next, to its end."""
    is_copied = own.kind == "pipe" and keeps_state(stream)  # by the pipe, for each epoch
    used, needs_end = private_copy(stream, {}), lasts and not (visit.is_first or is_copied)
    again = used if needs_end else private_copy(stream, {})
    with as_in_a_worker(own):
        first, has_ended = trial_epoch(used, _MOST_TRIAL_SAMPLES if needs_end else 0)
        is_too_long = needs_end and not has_ended
        is_same = not is_too_long and trial_epoch(again, 0)[0] == first
    if not is_same:
        does = "may keep something from one epoch to the next" if is_too_long else "does not repeat"
        raise cannot_be_known(
            f"{type(stream).__name__} {does}. Give it set_epoch, and let its order follow from that"
            " number or from the global generators"
        )
