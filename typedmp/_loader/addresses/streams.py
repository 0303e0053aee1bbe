"""Reads a stream or a pipe again, up to one step."""

import contextlib
from collections.abc import Callable, Iterable, Sequence, Sized
from dataclasses import replace
from typing import cast

from typedmp._data import is_known_stream
from typedmp._loader.addresses.stand_in import (
    as_in_a_worker,
    cannot_be_known,
    private_copy,
)
from typedmp._loader.addresses.visits import Visit, stand_in_for, with_shards
from typedmp._loader.checkpoint.own_state import keeps_state
from typedmp._loader.checkpoint.position import Position
from typedmp._loader.checks.trials import trial_epoch
from typedmp._loader.fetchers.pipe import pipe_epoch
from typedmp._loader.options import Options, loadable
from typedmp._loader.plan import plan
from typedmp._loader.sources.kinds import source_class
from typedmp._loader.sources.pipe import has_dispatcher
from typedmp._loader.start import Equipment, Start, start_epoch

_MOST_TRIAL_SAMPLES = 1024


class _PastTheEnd(IndexError):
    """Tells a step that does not exist from an IndexError of the user's."""


def stream_batch(options: Options, visit: Visit, step: int, suspects: Sequence[str] = ()) -> object:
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
    start = replace(start, position=with_shards(start.position, options), suspects=suspects)
    own = stand_in_for(options, visit, loads=True).replace(uneven="keep")
    streams = _users_streams(own)
    lasts = bool(streams) and _streams_last(options, start.position)
    for stream in streams:
        _check_repeats(stream, own, visit, lasts=lasts)
    try:
        batch = _read(own, start, step)
    except _PastTheEnd as error:
        if options.uneven == "keep" or own.data_ranks().size == 1:
            raise
        raise cannot_be_known(
            f"{error}, and any batch after that is padding or another rank's"
        ) from None
    if options.uneven != "keep":
        _check_no_rank_has_ended(own, start, step)
    return batch()


def _streams_last(options: Options, position: Position) -> bool:
    """Whether one copy serves every epoch, as one does that the training process reads."""
    if options.keeps_workers or not options.num_workers:
        return True
    if options.kind != "pipe":
        return False
    epoch, _ = pipe_epoch(plan(options, position.afresh(position.epoch)), 0)
    return has_dispatcher(options, epoch)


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
                raise _PastTheEnd(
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
        except _PastTheEnd:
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
    has_state: bool = keeps_state(cast("object", stream))
    is_copied = own.kind == "pipe" and has_state  # by the pipe, for each epoch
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
