"""Saves a place in a sampler's output, and goes back to it.

A sampler that has a `state_dict` resumes from its snapshot, and the saved state holds the units
that it had given and that were not yet delivered. Any other is read again from its start.
"""

import itertools
from collections.abc import Sequence
from typing import TypeAlias

from typedmp._data import FIRST_ITEMS
from typedmp._loader.checkpoint import draws, own_state
from typedmp._loader.checkpoint.plain import from_plain
from typedmp._loader.checkpoint.position import OwnOrder, SavedOrder
from typedmp._loader.checks import replay
from typedmp._loader.sources.sampling import Reading

_Run: TypeAlias = tuple[int, Sequence[object]]
"""Consecutive units, after the number of those that came before them."""


def save_order(reading: Reading, undelivered: Sequence[_Run]) -> SavedOrder:
    order = reading.order
    held = [*sorted(undelivered, key=lambda run: run[0]), (reading.place, reading.backlog)]
    gaps = ((start + len(units), end) for (start, units), (end, _) in itertools.pairwise(held))
    return SavedOrder(
        origin=held[0][0],
        taken=reading.place + len(reading.backlog),
        delivered=(*(gap for gap in gaps if gap[0] < gap[1]), *reading.delivered),
        exhausted=order.met_end,
        first_draws=tuple(order.draws.record),
        own=_with_snapshot(reading, held) if order.keeps_state else None,
        start=tuple(order.start),
    )


def _with_snapshot(reading: Reading, held: Sequence[_Run]) -> OwnOrder | None:
    """None if the sampler turns out to have no state."""
    order, origin, units = reading.order, held[0][0], list[object]()
    for start, more in held:
        units += [*[None] * (start - origin - len(units)), *more]  # None for those delivered
    taken, snapshot = order.own_state()
    state = own_state.snapshot_to_plain(snapshot)
    # One that ended in its first batch has no snapshot from before its end, and needs none.
    ended_at_once = order.met_end and snapshot is None and own_state.keeps_state(order.sampler)
    if state is None and not ended_at_once:
        return None
    given, head = (own_state.storable(each, "the sampler") for each in (units, reading.head))
    return OwnOrder(state=state, taken=taken, units=given, head=head)


def resume_from_snapshot(reading: Reading, saved: SavedOrder, own: OwnOrder) -> None:
    order = reading.order
    if (snapshot := own_state.snapshot_from_plain(own.state)) is None:
        order.met_end = order.keeps_state = True
    else:
        order.open(saved=(own.taken, snapshot))
        order.skip(saved.taken - order.taken)
    _settle(reading, saved)
    reading.backlog, reading.head = from_plain(own.units), from_plain(own.head)


def resume_by_replay(
    reading: Reading, saved: SavedOrder, batch_size: int, last_draws: draws.GeneratorStates | None
) -> None:
    """With `last_draws`, the generators' states at the save, the replay is checked."""
    order, origin, generators = reading.order, saved.origin, reading.order.draws.generators
    if not saved.first_draws:  # it had not been opened
        _settle(reading, saved)
        return
    order.open(batch_size)
    reading.skip_to(min(origin, max(reading.ranks, FIRST_ITEMS)))
    before = draws.save(generators)
    order.skip(origin - order.taken)
    has_drawn = draws.save(generators) != before
    if saved.taken > origin:
        reading.add_to_backlog(reading.read(saved.taken - origin, late=False))
    _settle(reading, saved)
    if last_draws is not None:
        replay.check_start(order.sampler, saved.start, order.start)
        if has_drawn:
            replay.check_draws(order.sampler, generators, before, last_draws)


def _settle(reading: Reading, saved: SavedOrder) -> None:
    """Run the sampler into its end if the saved run had, since it may draw or change there."""
    order = reading.order
    rest: list[object] = []
    while saved.exhausted and not order.met_end:
        rest += order.take(1, late=False)
    reading.add_to_backlog(rest)
    order.closed = order.met_end
    reading.place, reading.delivered = saved.origin, list(saved.delivered)
