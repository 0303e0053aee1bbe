"""Steps that change no item, and say where or how the pipe is to run."""

from dataclasses import replace

from typedmp.pipes._graph.core import Counting, Has, Items, Node, Shard, State, StepCursor
from typedmp.pipes._graph.steps.elementwise import Same


class ShardingFilter(Same):
    """Keeps every nth item for a shard."""

    aligned = True
    is_free = True

    def __init__(self, source: Node) -> None:
        super().__init__("sharding_filter()", source, has=Has.MARKER)


class Dispatch(Same):
    """Gets a shard's items from the dispatcher. Where there is none, it is a sharding filter."""

    aligned = True
    reads_ahead = True

    def __init__(self, source: Node, buffer_size: int) -> None:
        super().__init__("sharding_round_robin_dispatch()", source, has=Has.MARKER)
        self.buffer_size = buffer_size

    def may_be_replicated(self) -> bool:
        return True

    def count(self, counting: Counting) -> int | None:
        own = counting.own
        shard, rank = divmod(own.index, own.ranks)
        of_rank = Shard(rank, own.ranks, ranks=own.ranks)
        dealt = self.source.length(of_rank, of_rank)
        return None if dealt is None else Shard(shard, own.count // own.ranks).among(dealt)

    def run(self, at: StepCursor, saved: State) -> Items:
        client = at.scope.context.dispatch
        dealt = None if client is None else client.receive(at, saved)
        return dealt or super().run(at, saved)


def dispatch_nodes(root: Node) -> list[Dispatch]:
    return [node for node in root.walk() if isinstance(node, Dispatch)]


class Local(Same):
    """Says that what follows runs on one shard's items, wherever those were split off."""

    def __init__(self, source: Node, moved_past: str = "") -> None:
        """`moved_past` names a step before which the user had meant shards to divide the work."""
        super().__init__("", source, has=Has.MARKER)
        self._moved_past = moved_past

    def run(self, at: StepCursor, saved: State) -> Items:
        if self._moved_past:
            at.scope.context.reporter.warn(
                f"the sharding marker has moved to after {self._moved_past}, whose pairs may "
                "depend on the order of a cycle, so shards no longer divide the work before it. "
                "Put the marker after the steps that read and filter records, or shuffle before it."
            )
        return super().run(at, saved)


class Undivided(Same):
    """Has each shard read all of its input, and keep some of the items."""

    def __init__(self, source: Node) -> None:
        super().__init__("", source)

    def divides(self, shard: Shard) -> bool:
        return False


class DrawnRounds(Same):
    """Has a step that counts positions share out each round of its items by lots."""

    def __init__(self, source: Node) -> None:
        super().__init__("", source)

    def run(self, at: StepCursor, saved: State) -> Items:
        shard = at.shard if at.shard.exact else replace(at.shard.exactly(), lots=at.lots_key)
        source = at.open(self.source, saved, shard)
        at.snapshot = source.state
        yield from source.items


class FullSync(Same):
    """Tells whoever runs the pipe to end all ranks with the shortest."""


class Pinned(Same):
    """Tells whoever runs the pipe to pin what it delivers."""


def contains(root: Node, kind: type[Node]) -> bool:
    return any(isinstance(node, kind) for node in root.walk())
