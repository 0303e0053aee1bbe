"""Reading a stream that has fewer parts of its own than there are shards."""

from itertools import compress

from typedmp.pipes._graph.core import (
    Items,
    Node,
    Shard,
    State,
    StepCursor,
    repeated_scope,
    with_shared_draws,
)


class ReadInGroups(Node):
    """Several shards read each part of its input, and each of them keeps every nth item."""

    def __init__(self, source: Node, parts: int) -> None:
        super().__init__("", source)
        self._parts = parts

    def divides(self, shard: Shard) -> bool:
        return not shard.exact

    def run(self, at: StepCursor, saved: State) -> Items:
        taken, start = saved or (0, None)
        parts = min(self._parts, at.shard.count)
        member, part = divmod(at.shard.index, parts)
        own = Shard(member, len(range(part, at.shard.count, parts)))
        scope = repeated_scope(at)
        node = with_shared_draws(self.source, scope)
        source = at.open(node, start, Shard(part, parts).loosely(), scope)
        at.snapshot = lambda: [taken, source.state()]
        for item in compress(source.items, own.mask(own.position(taken - 1) + 1 if taken else 0)):
            taken += 1
            yield item
