"""Planning a pipe that has named sources, so that its state outlasts changes to its mixtures.

A mixture is *changeable* if it has a named source, and its items take one way to the end of the
pipe, through steps that run in the shard. Such mixtures cut the graph into *regions*: one for each
of their sources, and one for the rest. A state knows each region on its own.
"""

import re
import zlib
from collections import Counter
from collections.abc import Sequence
from functools import cached_property

from typedmp.pipes._graph.core import Has, Node, Shard
from typedmp.pipes._graph.steps import gaps
from typedmp.pipes._graph.steps.background import Prefetch, ThreadMap
from typedmp.pipes._graph.steps.caching import Cache
from typedmp.pipes._graph.steps.combining import Concat, Join, Zip
from typedmp.pipes._graph.steps.cycling import Cycle
from typedmp.pipes._graph.steps.elementwise import Enumerate, Filter, Header, Map, Same, SetLength
from typedmp.pipes._graph.steps.flattening import FlatMap
from typedmp.pipes._graph.steps.forking import Branch
from typedmp.pipes._graph.steps.grouping import Batch
from typedmp.pipes._graph.steps.markers import Dispatch, FullSync, Local, Pinned, ShardingFilter
from typedmp.pipes._graph.steps.mixing import Split
from typedmp.pipes._graph.steps.mixture import Named, WeightedMix, name_in
from typedmp.pipes._graph.steps.packing import Pack
from typedmp.pipes._graph.steps.shuffling import InBatchShuffle, Shuffle
from typedmp.pipes._graph.steps.user_iterables import UserIterable

_READS_ELSEWHERE = Branch | Cache | Dispatch | Join | Split | UserIterable | Zip
"""Steps that read an input more than once, outside the shard, or in step with another."""

_PASSES_GAPS = (
    *(Concat, Cycle, Enumerate, FullSync, Header, InBatchShuffle, Local, Map, Named, Pinned),
    *(Prefetch, SetLength, ShardingFilter, Shuffle, ThreadMap),
)
_HAS_NO_MEMORY = {*_PASSES_GAPS, Batch, Filter, FlatMap} - {Concat, Cycle, Enumerate, Header, Named}
"""Steps that do the same with an item, however many have come before."""


def is_changeable(node: Node) -> bool:
    """For a node of a planned graph."""
    return isinstance(node, WeightedMix) and bool(node.step_id)


def region(start: Node) -> list[Node]:
    """In a planned graph, the nodes from `start` back to any changeable mixtures."""
    return start.walk(lambda node: not is_changeable(node))


def label_without_function(node: Node) -> str:
    is_step = Has.CALLBACK in node.own_has and not isinstance(node, UserIterable)
    return re.sub(r"^(\w+\()[^,=)]*(?=[,)])", r"\1", node.label) if is_step else node.label


class Naming:
    """Finds the changeable mixtures of the user's graph, and adds the steps that they need."""

    def __init__(self, root: Node) -> None:
        self._root, self._nodes = root, root.walk()
        self.has_names = any(isinstance(node, Named) for node in self._nodes)
        self._one_way: set[Node] = set()
        self._counted_later: set[Node] = set()
        self._ids: dict[Node, str] = {}
        self._source_names: set[Node | None] = set()
        self._mixed: set[Node] = set()
        self._with_gaps: set[Node] = set()
        """The planned nodes that may give gaps."""
        if self.has_names:
            self._follow_ways()
            self._number(root, "")

    def _follow_ways(self) -> None:
        users = Counter(source for node in self._nodes for source in node.inputs)
        self._one_way.add(self._root)
        for node in sorted(self._nodes, key=lambda each: -each.height):
            if node in self._one_way and not isinstance(node, _READS_ELSEWHERE):
                self._one_way.update(source for source in node.inputs if users[source] == 1)
            if node in self._counted_later or _numbers_items(node):
                self._counted_later.update(node.inputs)

    @cached_property
    def _last_to_go_again(self) -> Node:
        """The last step before those that could run anew with no item out of place."""
        node = self._root
        while type(node) in _HAS_NO_MEMORY or isinstance(node, Pack):
            node = node.source
        return node

    def _is_changeable(self, node: Node) -> bool:
        return isinstance(node, WeightedMix) and node.is_named and node in self._one_way

    def _number(self, start: Node, prefix: str) -> None:
        """Give each step an id that does not depend on any other region."""
        for number, node in enumerate(start.walk(lambda each: not self._is_changeable(each))):
            self._ids[node] = f"{prefix}{number}"
            if isinstance(node, WeightedMix) and self._is_changeable(node):
                self._source_names.update(map(name_in, node.inputs))
                for key, source in zip(node.keys, node.inputs, strict=True):
                    self._number(source, f"{prefix}{number}/{key}/")

    @cached_property
    def lines(self) -> list[str]:
        """The pipe as it prints, without what may change: mixtures' sources, functions' names."""
        if not self.has_names:
            return self._root.lines()
        nodes = self._root.walk(lambda node: not self._is_changeable(node))
        named = {each for node in nodes if isinstance(node, Named) for each in node.walk()}
        copies: dict[object, Node] = {}
        for node in sorted(nodes, key=lambda each: each.height):
            if isinstance(node, WeightedMix) and self._is_changeable(node):
                sized = "" if node.size is None else ", size"
                copies[node] = Node(f"SampleMultiplexer(named sources, seed={node.seed}{sized})")
            else:
                label = label_without_function(node) if node in named else node.label
                copies[node] = node.copy([copies[n] for n in node.inputs], copies, label=label)
        return copies[self._root].lines()

    def prepare(self, node: Node, copy: Node) -> None:
        """Give the planned `copy` of a node its id, and put what it needs before its inputs."""
        if not self.has_names:
            return
        step_id = self._ids.setdefault(node, f"added {len(self._ids)}")
        copy.lasting_number = zlib.crc32(step_id.encode())
        counts = isinstance(node, Named) and node not in self._source_names
        if self._is_changeable(node) or (counts and node in self._one_way):
            copy.step_id = step_id
        if isinstance(copy, WeightedMix):
            copy.has_rounds = node is self._last_to_go_again
        if self._is_changeable(node) or self._mixed.intersection(node.inputs):
            self._mixed.add(node)
        if not self._passes_gaps(copy):
            copy.inputs = tuple(
                _gate(source, copy, f"{step_id}.{index}") if source in self._with_gaps else source
                for index, source in enumerate(copy.inputs)
            )
        if node in self._mixed and self._may_take_any_part(node, copy):
            copy.inputs = (_level_with(_AnyPart(copy.source)),)

    def finished(self, copy: Node, result: Node) -> Node:
        """What the users of a prepared node are to read, where `result` is the split `copy`."""
        if not self.has_names:
            return result
        source = copy.source if copy.inputs else None
        gate = source.source if isinstance(source, _AnyPart) else source
        if isinstance(gate, gaps.Gate) and gate.has_exit:
            result = _level_with(gaps.Exit(result, gate))
        elif not (is_changeable(copy) or self._with_gaps.intersection([*copy.inputs, gate])):
            return result
        self._with_gaps.add(result)
        return result

    def _passes_gaps(self, copy: Node) -> bool:
        if isinstance(copy, WeightedMix):  # Without notes, it draws again by the items' sizes.
            return is_changeable(copy) or copy.size is None
        return type(copy) in _PASSES_GAPS

    def _may_take_any_part(self, node: Node, copy: Node) -> bool:
        """Whether a step that asks for every nth item can do with any, so that shards mix apart."""
        if not isinstance(node, Batch | Enumerate | Header | ShardingFilter) or copy.source.marked:
            return False
        return copy.source.endless or not (_numbers_items(node) or node in self._counted_later)


def _numbers_items(node: Node) -> bool:
    return isinstance(node, Header | Enumerate) and bool(node.label)


def _gate(source: Node, step: Node, step_id: str) -> Node:
    kinds: Sequence[tuple[type[Node], type[gaps.Gate]]]
    kinds = (Filter, gaps.FilterGate), (Batch, gaps.BatchGate), (Pack, gaps.PackGate)
    gate = next((gate for kind, gate in kinds if isinstance(step, kind)), gaps.Gate)(source, step)
    gate.step_id = step_id
    return _level_with(gate)


def _level_with(added: Node) -> Node:
    """An added step has the height of its input, since heights go into seeds."""
    added.height, added.is_dealt = added.source.height, added.source.is_dealt
    return added


class _AnyPart(Same):
    """Gives any part of a mixture in place of an exact one. Its order is random anyway."""

    is_free = True

    def __init__(self, source: Node) -> None:
        super().__init__("", source)

    def input_shard(self, own: Shard, wanted: Shard) -> Shard:
        return wanted.loosely()
