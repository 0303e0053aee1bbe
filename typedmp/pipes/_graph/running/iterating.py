"""Running a graph by plain iteration, which is also how torch's own loader reads a pipe."""

import weakref
from collections.abc import Iterator
from typing import Any

from typedmp._data import get_worker_info
from typedmp._devices import make_transfer
from typedmp._engine import PipeEpoch, Ranks
from typedmp._random import mix
from typedmp._torch.loader import draw_seed
from typedmp.pipes._graph.core import (
    WHOLE,
    Has,
    Items,
    Node,
    Scope,
    Shard,
    ShardContext,
    StepCursor,
)
from typedmp.pipes._graph.planning import Plan, survey
from typedmp.pipes._graph.steps.markers import FullSync, Pinned, contains
from typedmp.pipes._graph.steps.user_code import UserCode

_epochs: weakref.WeakKeyDictionary[Node, int] = weakref.WeakKeyDictionary()
"""How often this worker has begun each pipe. torch gives a persistent worker no new seed."""


def iterate(root: Node, pipe: object) -> Iterator[Any]:
    """One epoch. In a worker of torch's it is split, if it has a marker or is the whole dataset."""
    info, user_code = get_worker_info(), UserCode.current()
    splits = info is not None and (root.marked or info.dataset is pipe)
    if user_code is not None and user_code.at.scope.context.managed:
        return user_code.items_of(root)
    if info is None or not splits:
        scope = Scope(ShardContext(), draw_seed(None) if Has.SEED in root.has else 0)
        items = _read(StepCursor(root, scope, WHOLE, None))
        if info is None and contains(root, Pinned):
            items = _pinned(items)
        return _until_a_rank_ends(items) if info is None and contains(root, FullSync) else items
    if contains(root, FullSync) and Ranks.current().size > 1:
        raise RuntimeError(
            "fullsync cannot reach the other ranks from a worker of torch's DataLoader. "
            "Use typedmp.DataLoader or DataLoader2."
        )
    if root.marked and info.dataset is pipe and Ranks.current().size > 1:
        raise ValueError(
            "this pipe has a sharding marker, but torch's DataLoader cannot split it among ranks, "
            "so each would read all of it. Use typedmp.DataLoader, with distributed=True to split "
            "it, or False not to."
        )
    _epochs[root] = epochs = _epochs.get(root, 0) + 1
    shard = Shard(info.id, info.num_workers)
    plan = Plan(root, PipeEpoch(0, shard.count), survey(root, shard.count), deals=False)
    context = ShardContext(shard, managed=True, replicated=shard.count > 1, planned=plan.copies)
    scope = Scope(context, mix(info.seed - info.id, epochs))
    return _read(StepCursor(plan.root, scope, shard.loosely(), None))


def all_items(root: Node) -> Items:
    """All the items, the same in whichever worker asks."""
    return _read(StepCursor(root, Scope(ShardContext(managed=True), seed=0), WHOLE, None))


def _read(cursor: StepCursor) -> Items:
    try:
        yield from cursor.items
    finally:
        cursor.close()


def _pinned(items: Items) -> Items:
    transfer = make_transfer(pin_memory=True, pin_memory_device="", device=None)
    try:
        for item in items:
            yield item if transfer is None else transfer.apply(item)
    finally:
        items.close()


def _until_a_rank_ends(items: Items) -> Items:
    ranks = Ranks.current()
    try:
        for item in items:
            if not ranks.everyone(True):
                return
            yield item
        ranks.everyone(False)
    finally:
        items.close()
