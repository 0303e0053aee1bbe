"""Having each record of an endless pipe come equally often, although a marker has split it.

Shards deliver at one rate, so a shard that kept a small part would repeat it more often. Parts
therefore go round the shards, lap by lap. Where that could change which items are paired, or cannot
be done, the markers are ignored, and the split comes later, among the items of a plain loop.
"""

from collections.abc import Callable, Iterable, Sequence

from typedmp._data import own_shards
from typedmp._engine import PipeEpoch
from typedmp.pipes._graph.core import Has, Node
from typedmp.pipes._graph.planning.markers import Users, is_reader
from typedmp.pipes._graph.planning.survey import Sizes
from typedmp.pipes._graph.steps.caching import Cache
from typedmp.pipes._graph.steps.combining import Join, Zip, ZipLongest
from typedmp.pipes._graph.steps.cycling import Cycle
from typedmp.pipes._graph.steps.elementwise import Filter, Header, SetLength
from typedmp.pipes._graph.steps.flattening import FlatMap, MappedBatches
from typedmp.pipes._graph.steps.forking import Branch
from typedmp.pipes._graph.steps.markers import contains
from typedmp.pipes._graph.steps.mixing import Split
from typedmp.pipes._graph.steps.packing import Pack, TokenBuckets
from typedmp.pipes._graph.steps.routing import Route
from typedmp.pipes._graph.steps.user_iterables import Apply, UserIterable


def weighs(node: Node) -> bool:
    """Whether some of its inputs count for more than others."""
    flattens = type(node) in (FlatMap, MappedBatches) or is_reader(node)
    return flattens or isinstance(node, Filter | Route | Pack | TokenBuckets)


def may_pair(node: Node) -> bool:
    return node.pairs_inputs or (isinstance(node, UserIterable) and len(node.inputs) > 1)


class OpenEnds:
    """The steps that are not known to end. The user's own code may go on for ever."""

    def __init__(self, nodes: Iterable[Node]) -> None:
        """Each of the `nodes` comes after its inputs."""
        self._found: set[Node] = set()
        for node in nodes:
            if node.endless or self._may_go_on(node):
                self._found.add(node)

    def __contains__(self, node: Node) -> bool:
        return node in self._found

    def endless_steps(self, last: Node) -> list[Node]:
        """Those that are known never to end, and may keep `last` from ending."""
        return [each for each in last.walk(self.__contains__) if each.endless]

    def _may_go_on(self, node: Node) -> bool:
        if isinstance(node, UserIterable | Apply):
            return node.length() is None
        if isinstance(node, Zip) and not isinstance(node, ZipLongest):
            return self._found.issuperset(node.inputs)
        inputs = node.inputs[:1] if isinstance(node, Join) else node.inputs
        has_length = isinstance(node, Header | SetLength | Split)
        return not (has_length or self._found.isdisjoint(inputs))


class Laps:
    """What is to become of the markers of one graph's endless parts."""

    def __init__(self, users: Users, sizes: Sizes, ends: OpenEnds, epoch: PipeEpoch) -> None:
        self._users, self._sizes, self._ends = users, sizes, ends
        self._shuffles, self._over_ranks = epoch.shuffle is not False, epoch.ranks > 1
        self._shards = epoch.all_shards
        self.turning: set[Node] = set()
        """The steps whose parts go round although their items are paired later."""
        self.unmarked: set[Node] = set()
        """The steps that run as if no marker came before them."""
        self.split_after: dict[Node, str] = {}
        """The last of each group of those, with its label if shards then repeat its work."""

    def decide(self, node: Node, *, is_weighed_later: bool) -> None:
        """Call for each step whose items are not paired later, from the last to the first."""
        if not node.marked or node in self.unmarked:
            return
        if may_pair(node):
            steps = _marked_steps(node)
            cycles = any(each.marked for each in self._ends.endless_steps(node))
            if not ((cycles and is_weighed_later) or any(map(_repeats_uneven_part, steps))):
                self._even_out(node, steps)
            elif self._may_turn(node, steps):
                self.turning.update(steps)
            else:
                self._split_after(node, steps)
        elif _is_endless_cycle(node):
            is_uneven = is_weighed_later or _repeats_uneven_part(node)
            if is_uneven and not self.can_turn(node):
                self._split_after(node, _marked_steps(node))

    def can_turn(self, cycle: Node) -> bool:
        """Not if a cache of another shard's part would need a second reading of an iterable."""
        return not contains(cycle, Cache) or not any(
            isinstance(each, UserIterable)
            and not each.marked
            and own_shards(each.iterable, over_ranks=self._over_ranks) is None
            for each in cycle.walk()
        )

    def _even_out(self, pairing: Node, steps: Sequence[Node]) -> None:
        """Where parts differ only by an item, a split right after the cycle repeats no work."""
        cycles = [each for each in steps if self._is_odd(each) and self.can_turn(each)]
        if cycles and self._may_turn(pairing, steps):
            self.turning.update(steps)
            return
        for cycle in cycles:
            inside = _marked_steps(cycle)
            if not (cycle in self.unmarked or self._is_read_elsewhere(cycle, inside)):
                self._split_after(cycle, inside)

    def _is_odd(self, cycle: Node) -> bool:
        """Whether it is an endless cycle in which some shards may have an item more than others."""
        steps = _marked_steps(cycle) if _is_endless_cycle(cycle) else []
        markers = (each for each in steps if Has.MARKER in each.own_has and not each.endless)
        sizes = (None if contains(each, Filter) else self._sizes.at_most(each) for each in markers)
        return any(size is None or size % self._shards for size in sizes)

    def _may_turn(self, last: Node, steps: Sequence[Node]) -> bool:
        return (
            not self._is_read_elsewhere(last, steps, lambda each: each.endless)
            and all(map(self.can_turn, filter(_is_endless_cycle, steps)))
            and all(map(self._keeps_pairs, filter(may_pair, steps)))
        )

    def _keeps_pairs(self, pairing: Node) -> bool:
        """Whether the inputs that may belong together all stay, or all go round together."""
        inputs = [each for each in pairing.inputs if not self._is_shuffled_apart(each, pairing)]
        steps = [step for each in inputs for step in _marked_steps(each)]
        if len(inputs) < 2 or not any(each.endless for each in steps):
            return True
        # A longer list of files may hold several partners for each file of a shorter one.
        sizes = {self._sizes.at_most(each) for each in steps if Has.MARKER in each.own_has}
        return len(sizes - {None}) < 2 and all(map(_is_split_in_each_lap, inputs))

    def _is_shuffled_apart(self, source: Node, pairing: Node) -> bool:
        """Whether chance decides which items meet. Keys still match after a shuffle in a shard."""

        def shuffles(node: Node) -> bool:
            counts = isinstance(pairing, Zip) or not node.marked
            return counts and Has.SEED in node.own_has and not isinstance(node, Split)

        def passes(node: Node) -> bool:
            is_shared = isinstance(node, Branch | Cache | Split)
            return bool(node.inputs) and not (is_shared or shuffles(node))

        return self._shuffles and all(passes(n) or shuffles(n) for n in source.walk(passes))

    def _split_after(self, last: Node, steps: Sequence[Node]) -> None:
        if self._is_read_elsewhere(last, steps):
            raise ValueError(
                f"each shard would cycle over its own part before {last.label}, so the records of "
                "a small part would come more often. The marker cannot be moved, since another "
                f"step reads from it too. Put it after {last.label}, or build that input twice."
            )
        self.unmarked.update(steps)
        self.split_after[last] = last.label if may_pair(last) and Has.WORK in last.has else ""

    def _is_read_elsewhere(
        self, last: Node, steps: Sequence[Node], matters: Callable[[Node], bool] = lambda _: True
    ) -> bool:
        within = set(steps)
        inner = (each for each in steps if each is not last and matters(each))
        return not all(within.issuperset(self._users[each]) for each in inner)


def _marked_steps(last: Node) -> list[Node]:
    return [each for each in last.walk(lambda node: node.marked) if each.marked]


def _is_endless_cycle(node: Node) -> bool:
    return isinstance(node, Cycle) and node.endless


def _repeats_uneven_part(node: Node) -> bool:
    steps = _marked_steps(node) if isinstance(node, Cycle) else [node]
    return node.endless and any(map(weighs, steps))


def _is_split_in_each_lap(source: Node) -> bool:
    """Whether all its items come from endless cycles that have their markers inside."""
    outside = source.walk(lambda node: not _is_endless_cycle(node))
    return all(node.marked and Has.MARKER not in node.own_has for node in outside)
