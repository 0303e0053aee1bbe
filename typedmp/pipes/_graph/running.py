"""The two ways to run a graph: as a stream of the engine's, and by plain iteration."""

import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from torch.utils.data import IterableDataset

from typedmp._data import get_worker_info
from typedmp._devices import make_transfer
from typedmp._engine.ranks import Ranks
from typedmp._engine.streams import CursorReport, DispatcherLink, PipeEpoch, Plain
from typedmp._random import mix
from typedmp._torch.loader import draw_seed
from typedmp.pipes._graph.core import Cursor, Has, Items, Lane, Node, Scope
from typedmp.pipes._graph.dispatching import LaneMailbox, PipeDispatcher, dispatch_nodes
from typedmp.pipes._graph.elementwise import FullSync, Pinned
from typedmp.pipes._graph.foreign import Foreign, running
from typedmp.pipes._graph.grouping import Buckets
from typedmp.pipes._graph.shares import WHOLE, Share
from typedmp.pipes._graph.shuffling import DEFAULT_BUFFER, Shuffle
from typedmp.pipes._graph.sources import Indices


def contains(root: Node, kind: type[Node]) -> bool:
    return any(isinstance(node, kind) for node in root.walk())


class _Shard(Cursor):
    def report(self) -> CursorReport:
        return CursorReport((), (), {})


class PipeStream:
    def __init__(self, root: Node, prepare: Callable[[PipeEpoch, int], Node] | None = None) -> None:
        """`prepare` gives the graph that a lane runs: `root`, or one that is built on it."""
        self._root = root
        self._prepare = prepare

    def fingerprint(self) -> str:
        return "".join(line.strip() for line in self._root.lines())

    def stops_with_shortest_rank(self) -> bool:
        return contains(self._root, FullSync)

    def pins_memory(self) -> bool:
        return contains(self._root, Pinned)

    def check_threads(self) -> None:
        nodes = self._root.walk()
        dispatched = {each for node in dispatch_nodes(self._root) for each in node.walk()}
        for node in nodes:
            if (
                isinstance(node, Foreign)
                and node not in dispatched
                and isinstance(node.iterable, IterableDataset)
                and not hasattr(node.iterable, "__typedmp_stream__")
            ):
                raise ValueError(
                    f"{node.label} may depend on process-wide state, so threads cannot each run "
                    "it. Follow it with .sharding_round_robin_dispatch(), or use processes."
                )

    def shard_lengths(self, run: PipeEpoch, /) -> Sequence[int]:
        if (length := self._root.length()) is None:
            raise TypeError("this pipe has no known length: state it with set_length()")
        count = run.shards * run.ranks
        return [Share(index, count).among(length) for index in range(run.rank, count, run.ranks)]

    def useful_shards(self) -> int | None:
        return None if self._root.marked else self._root.length()

    def dispatcher(self, run: PipeEpoch, /) -> PipeDispatcher | None:
        return PipeDispatcher(self._root, run) if dispatch_nodes(self._root) else None

    def open(self, run: PipeEpoch, lane: int, link: DispatcherLink, state: Plain, /) -> _Shard:
        root = self._prepare(run, lane) if self._prepare else self._root
        if run.shuffle and not any(map(_shuffles, root.walk())):
            root = Shuffle("", root, DEFAULT_BUFFER, None)
        share = Share(lane * run.ranks + run.rank, run.shards * run.ranks)
        mailbox = LaneMailbox(self._root, link)
        context = Lane(share, True, run.shards > 1, run.reseed, mailbox)
        scope = Scope(context, run.seed, shuffle=run.shuffle is not False)
        return _Shard(root, scope, share.loosely(), state)


def _shuffles(node: Node) -> bool:
    return isinstance(node, Shuffle | Buckets) or (isinstance(node, Indices) and node.shuffled)


_passes: weakref.WeakKeyDictionary[Node, int] = weakref.WeakKeyDictionary()
"""How often this worker has begun each pipe. torch gives a persistent worker no new seed."""


def iterate(root: Node, pipe: object) -> Iterator[Any]:
    """A pass by plain iteration, which is also how torch's own loader reads a pipe."""
    info, host = get_worker_info(), running.host
    splits = info is not None and (root.marked or info.dataset is pipe)
    if host is not None and host.at.scope.lane.managed:
        return host.nested(root)
    if info is None or not splits:
        scope = Scope(Lane(), draw_seed(None) if Has.SEED in root.has else 0)
        items = _read(Cursor(root, scope, WHOLE, None))
        if info is None and contains(root, Pinned):
            items = _pinned(items)
        return _in_step(items) if info is None and contains(root, FullSync) else items
    if contains(root, FullSync) and Ranks.current().size > 1:
        raise RuntimeError(
            "fullsync cannot reach the other ranks from a worker of torch's DataLoader. "
            "Use typedmp.DataLoader or DataLoader2."
        )
    _passes[root] = passes = _passes.get(root, 0) + 1
    share = Share(info.id, info.num_workers)
    lane = Lane(share, managed=True, replicated=share.count > 1)
    scope = Scope(lane, mix(info.seed - info.id, passes))
    return _read(Cursor(root, scope, share.loosely(), None))


def whole_pass(root: Node) -> Items:
    """All the items, the same in whichever worker asks."""
    return _read(Cursor(root, Scope(Lane(managed=True), seed=0), WHOLE, None))


def _read(cursor: Cursor) -> Items:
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


def _in_step(items: Items) -> Items:
    ranks = Ranks.current()
    try:
        for item in items:
            if not ranks.everyone(True):
                return
            yield item
        ranks.everyone(False)
    finally:
        items.close()
