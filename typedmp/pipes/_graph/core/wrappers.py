"""The steps that running a pipe adds around its nodes. None has a label or a height of its own."""

from __future__ import annotations

from dataclasses import replace
from itertools import compress, count, islice
from typing import TYPE_CHECKING

from typedmp._random import mix
from typedmp.pipes._graph.core.context import Scope
from typedmp.pipes._graph.core.errors import Skipped
from typedmp.pipes._graph.core.node import Has, Items, Node, State, Wrapper
from typedmp.pipes._graph.core.places import Place, TrackedInput
from typedmp.pipes._graph.core.remembering import with_replay
from typedmp.pipes._graph.core.shards import WHOLE
from typedmp.pipes._graph.core.shared_draws import SharedDraws

if TYPE_CHECKING:
    from typedmp.pipes._graph.core.cursor import StepCursor


def start(at: StepCursor, saved: State) -> Items:
    """The items of a new cursor. If its node cannot make the shard, the cursor gets a wrapper."""
    node, context = at.node, at.scope.context
    reads_whole = at.shard.count > 1 and not node.divides(at.shard)
    if (
        node.runs_once
        and (reads_whole or (node.runs_user_iterable and not node.divides(at.shard)))
        and at.part.count == context.shard.count
        and context.dispatch is not None
        and (dealt := context.dispatch.receive(at, saved)) is not None
    ):
        return dealt
    if reads_whole:
        pick = _Pick(node) if (key := at.lots_key) is None else _PickByLots(node, key)
        at.node = with_shared_draws(pick, at.scope)
    elif node.chooses and context.resumable:
        at.node = with_replay(at, saved)
    return at.node.run(at, saved)


def with_shared_draws(node: Node, scope: Scope) -> Node:
    """`node`, made to give the same items in all shards that read the whole of it."""
    context = scope.context
    may_differ = Has.CALLBACK in node.has and context.shard.count > 1 and context.reseed is None
    return _SharingDraws(node) if may_differ else node


def repeated_scope(at: StepCursor) -> Scope:
    """The scope of an input that this cursor and those of other shards all read."""
    return replace(at.scope, slack=(at.shard.block + SharedDraws.CHUNK) * at.shard.count)


def without_skipped(node: Node, scope: Scope) -> Node:
    """`node`, with each `Skipped` reported and taken out. Its state is the same."""
    return _WithoutSkipped(node) if scope.context.skips_errors else node


class Reseeding(Wrapper):
    """Seeds the generators by each item's position, just before the item goes to a callback."""

    def run(self, at: StepCursor, saved: State) -> Items:
        taken, start = saved or (0, None)
        source = at.open(self.source, start)
        at.snapshot = lambda: [taken, source.state()]
        reseed, site, position = at.scope.context.reseed, mix(at.site, 1), at.part.position
        assert reseed is not None
        for item in source.items:
            reseed(site, position(taken))
            taken += 1
            yield item


class _Pick(Wrapper):
    """Reads a node whole, and keeps one shard of it."""

    def run(self, at: StepCursor, saved: State) -> Items:
        taken, start = saved or (0, None)
        shard = at.shard
        source = at.open(self.source, start, WHOLE, repeated_scope(at))
        at.snapshot = lambda: [taken, source.state()]
        read = shard.position(taken - 1) + 1 if taken else 0
        for item in compress(source.items, shard.mask(read)):
            taken += 1
            yield item


class _PickByLots(Wrapper):
    """Reads a node whole, and keeps the item of each round that falls to one shard."""

    def __init__(self, source: Node, key: int) -> None:
        super().__init__(source)
        self._key = key

    def run(self, at: StepCursor, saved: State) -> Items:
        taken, start = saved or (0, None)
        source = at.open(self.source, start, WHOLE, repeated_scope(at))
        at.snapshot = lambda: [taken, source.state()]
        size = at.shard.count
        positions = (
            n * size + at.shard.drawn(self._key, n, size) for n in count(max(taken - 1, 0))
        )
        read = next(positions) + 1 if taken else 0
        for position in positions:
            for item in islice(source.items, position - read, position - read + 1):
                taken, read = taken + 1, position + 1
                yield item
            if read <= position:
                return


class _SharingDraws(Wrapper):
    """Runs its input under random generators that are the same in every shard."""

    reads_ahead = True

    def run(self, at: StepCursor, saved: State) -> Items:
        scope = replace(at.scope, slack=at.scope.slack + SharedDraws.CHUNK)
        tracked = TrackedInput(at.open(self.source, TrackedInput.start(saved), scope=scope), saved)
        place = Place(saved)
        at.snapshot = place.save
        draws = SharedDraws(mix(at.scope.seed, at.site))
        for chunk in draws.chunks(tracked.items):
            for item in chunk:
                place.position += 1
                yield item
            # A state cannot hold the generators, so a resume must start before their first use.
            if not draws.used:
                place.mark = tracked.mark


class _WithoutSkipped(Wrapper):
    def run(self, at: StepCursor, saved: State) -> Items:
        source = at.open(self.source, saved)
        at.snapshot = source.state
        for item in source.items:
            if item.__class__ is Skipped:
                item.take_out(at)
            else:
                yield item
