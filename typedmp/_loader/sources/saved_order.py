"""Saves a place in a sampler's output, and goes back to it.

A sampler that has a `state_dict` resumes from its snapshot, and the saved state holds the units
that it had given and that were not yet delivered. Any other is read again from its start.
"""

import itertools
from collections.abc import Sequence
from typing import TypeAlias

from typedmp._loader.checkpoint import own_state
from typedmp._loader.checkpoint.format import OwnOrder, SavedOrder
from typedmp._loader.checkpoint.plain import from_plain, to_plain
from typedmp._loader.sources.sampling import Progress

_Run: TypeAlias = tuple[int, Sequence[object]]
"""Consecutive units, after the number of those that came before them."""


def save_order(progress: Progress, undelivered: Sequence[_Run]) -> SavedOrder:
    order = progress.order
    held = [*sorted(undelivered, key=lambda run: run[0]), (progress.place, progress.backlog)]
    gaps = ([start + len(units), end] for (start, units), (end, _) in itertools.pairwise(held))
    return {
        "origin": held[0][0],
        "taken": progress.place + len(progress.backlog),
        "delivered": [*(gap for gap in gaps if gap[0] < gap[1]), *progress.delivered],
        "exhausted": order.met_end,
        "first_draws": order.draws.record,
        "own": _with_snapshot(progress, held) if order.keeps_state else None,
    }


def _with_snapshot(progress: Progress, held: Sequence[_Run]) -> OwnOrder | None:
    """None if the sampler's state or its units are more than plain data."""
    order, origin, units = progress.order, held[0][0], list[object]()
    for start, more in held:
        units += [*[None] * (start - origin - len(units)), *more]  # None for those delivered
    taken, snapshot = order.own_state()
    state = own_state.snapshot_to_plain(snapshot)
    # One that ended in its first batch has no snapshot from before its end, and needs none.
    ended_at_once = order.met_end and snapshot is None and own_state.keeps_state(order.sampler)
    if state is None and not ended_at_once:
        return None
    try:
        plain = to_plain(units), to_plain(progress.head)
    except TypeError:
        return None
    return OwnOrder(state=state, taken=taken, units=plain[0], head=plain[1], one_rank=False)


def resume_from_snapshot(progress: Progress, saved: SavedOrder, own: OwnOrder) -> None:
    order = progress.order
    if (snapshot := own_state.snapshot_from_plain(own["state"])) is None:
        order.met_end = order.keeps_state = True
    else:
        order.open(saved=(own["taken"], snapshot))
        order.skip(saved["taken"] - order.taken)
    _settle(progress, saved)
    progress.backlog, progress.head = from_plain(own["units"]), from_plain(own["head"])


def resume_by_replay(progress: Progress, saved: SavedOrder, batch_size: int) -> None:
    order, origin = progress.order, saved["origin"]
    if saved["first_draws"]:  # or else it had not been opened
        order.open(batch_size)
        if origin:
            progress.read(min(origin, progress.ranks), late=False)  # for `head`
        order.skip(origin - order.taken)
        if saved["taken"] > origin:
            progress.add_to_backlog(progress.read(saved["taken"] - origin, late=False))
    _settle(progress, saved)


def _settle(progress: Progress, saved: SavedOrder) -> None:
    """Run the sampler into its end if the saved run had, since it may draw or change there."""
    order = progress.order
    rest: list[object] = []
    while saved["exhausted"] and not order.met_end:
        rest += order.take(1, late=False)
    progress.add_to_backlog(rest)
    order.closed = order.met_end
    progress.place, progress.delivered = saved["origin"], [[*each] for each in saved["delivered"]]
