"""The graph that the shards of an epoch run: a copy of the user's, with the split decided."""

from enum import Flag, auto
from itertools import islice
from typing import Any

from typedmp._data import is_hugging_face, own_shards
from typedmp._engine import PipeEpoch
from typedmp.pipes._graph.core import Has, Lots, Node
from typedmp.pipes._graph.planning.laps import Laps, OpenEnds, may_pair, weighs
from typedmp.pipes._graph.planning.markers import is_reader, moved, way_to_reader
from typedmp.pipes._graph.planning.naming import Naming
from typedmp.pipes._graph.planning.survey import FILES_PER_SHARD, Sizes, Survey
from typedmp.pipes._graph.steps.caching import Cache
from typedmp.pipes._graph.steps.combining import Join, Zip, forks_read_apart
from typedmp.pipes._graph.steps.cycling import Cycle
from typedmp.pipes._graph.steps.elementwise import Enumerate, Header, Map, SetLength
from typedmp.pipes._graph.steps.files import WholeFiles, checksum_after_path
from typedmp.pipes._graph.steps.flattening import FlatMap, Listing
from typedmp.pipes._graph.steps.forking import Branch
from typedmp.pipes._graph.steps.grouping import Batch, Runs, Turn
from typedmp.pipes._graph.steps.groups_of_shards import ReadInGroups
from typedmp.pipes._graph.steps.markers import (
    Dispatch,
    DrawnRounds,
    Local,
    ShardingFilter,
    Undivided,
)
from typedmp.pipes._graph.steps.mixture import WeightedMix
from typedmp.pipes._graph.steps.packing import Pack
from typedmp.pipes._graph.steps.routing import Route
from typedmp.pipes._graph.steps.shuffling import Shuffle
from typedmp.pipes._graph.steps.sources import IndexedItems, Indices
from typedmp.pipes._graph.steps.user_iterables import UserIterable


class _Later(Flag):
    """What happens to a node's items further on."""

    NOTHING = 0
    SHUFFLED = auto()
    """They are shuffled anew in each epoch."""
    WEIGHED = auto()
    """Some count for more than others, as files of different lengths do, or for nothing."""
    PAIRED = auto()
    COUNTED = auto()
    """The user states how many there are."""


class Plan:
    """`root` is the graph to run. `copies` has the node that stands for each of the user's."""

    def __init__(self, built: Node, epoch: PipeEpoch, found: Survey, *, deals: bool = True) -> None:
        """`deals` says that a dispatcher can read an iterable for all the shards of a rank."""
        self.copies: dict[Any, Any] = {}
        self._epoch, self._found, self._deals = epoch, found, deals
        self._shards = epoch.all_shards
        self._sizes = Sizes(built, found)
        self.naming = Naming(built)
        nodes = sorted(self._sizes.numbers, key=lambda node: node.height)
        self._users: dict[Node, list[Node]] = {node: [] for node in nodes}
        self._later = dict.fromkeys(nodes, _Later.NOTHING)
        for node in reversed(nodes):
            later = self._later[node] | self._effect_of(node)
            for source in node.inputs:
                self._users[source].append(node)
                self._later[source] |= later
        splits = epoch.split_rule > 1 and self._shards > 1
        self._open_ends = OpenEnds(nodes if splits else ())
        self._laps = Laps(self._users, self._sizes, self._open_ends, epoch)
        for node in reversed(nodes if splits else ()):
            if _Later.PAIRED not in (later := self._later[node]):
                self._laps.decide(node, is_weighed_later=_Later.WEIGHED in later)
        self._unmarked = set(self._laps.unmarked)
        self._new_markers = set(self._laps.split_after)
        self._too_few_files: set[Node] = set()
        """Where whole files are dealt out although some shards may get none."""
        for node in nodes:
            if splits and self._splits_files(node) and node not in self._unmarked:
                self._place_marker(node)
            copy = self._copied(node)
            self.naming.prepare(node, copy)
            split = self._split(node, copy) if splits else copy
            self.copies[node] = self.naming.finished(copy, split)
        self.root: Node = self.copies[built]

    def extended(self, built: Node) -> Node:
        """The graph to run for one that the user has built on top of the planned one."""
        added = [node for node in built.walk() if node not in self.copies]
        for node in sorted(added, key=lambda each: each.height):
            copy = node.copy([self.copies[each] for each in node.inputs], self.copies)
            self.naming.prepare(node, copy)
            self.copies[node] = self.naming.finished(copy, copy)
        root: Node = self.copies[built]
        return root

    def _effect_of(self, node: Node) -> _Later:
        if isinstance(node, Shuffle) and Has.SEED in node.own_has:
            return _Later.NOTHING if self._epoch.shuffle is False else _Later.SHUFFLED
        if weighs(node):
            return _Later.WEIGHED
        if may_pair(node):
            return _Later.PAIRED
        return _Later.COUNTED if isinstance(node, SetLength) else _Later.NOTHING

    def _splits_files(self, node: Node) -> bool:
        """Whether its items are dealt out, and no step before it has read any files."""
        is_marker = isinstance(node, ShardingFilter | Dispatch) and not node.source.marked
        is_source = isinstance(node, UserIterable) and not node.inputs
        return (is_marker or is_source) and not any(map(is_reader, node.walk()))

    def _place_marker(self, node: Node) -> None:
        most = self._sizes.at_most(node)
        way = way_to_reader(node, self._users)
        if way is None or most == 0 or (most is not None and most >= self._shards):
            return
        if most is None:
            self._too_few_files.add(node)
        elif isinstance(node, ShardingFilter | Dispatch):
            steps = moved(way, self._users, shuffles=self._epoch.shuffle is not False)
            if steps is None or isinstance(node, Dispatch):
                self._too_few_files.add(node)
            else:
                self._unmarked.update(steps)
                self._new_markers.add(steps[-1])

    def _copied(self, node: Node) -> Node:
        changes: dict[str, object] = {"tells_branches_apart": self._epoch.split_rule > 1}
        if node in self._unmarked:
            changes["own_has"] = node.own_has & ~Has.MARKER
        copy = node.copy([self.copies[each] for each in node.inputs], self.copies, **changes)
        if isinstance(copy, Dispatch) and node in self._unmarked:
            copy = Undivided(copy.source)
            copy.is_dealt = self._deals  # The steps before it still run in the training process.
        elif isinstance(copy, Header) and node in self._unmarked:
            copy.limit *= self._shards
        elif isinstance(copy, Listing):
            copy.listed = self._found.listed.get(self._sizes.numbers[node], {})
        elif isinstance(copy, Cache):
            copy.split_rule = self._epoch.split_rule
        elif isinstance(copy, WholeFiles) and self._epoch.split_rule == 1:
            copy.count_as_in_saved_epoch()
        elif isinstance(copy, Route) and self._epoch.split_rule > 1:
            branches = [each for each in self._users[node] if isinstance(each, Branch)]
            if len(set(branches)) < branches[0].fork.count:
                copy.forbid_draws()
        elif isinstance(copy, Join):
            # 0.2.0's places are those of a reading of its own for the second input.
            copy.pairs_inputs = self._epoch.split_rule > 1
            copy.unsplits_reference = self._epoch.split_rule == 1 or copy.inputs[1].marked
        elif isinstance(copy, UserIterable) and self._epoch.split_rule > 1:
            copy.parts = own_shards(copy.iterable, over_ranks=self._epoch.ranks > 1)
            copy.starts_as_no_worker = is_hugging_face(copy.iterable)
            if self._shards == 1 and self._epoch.has_new_workers and not copy.marked:
                # What a stream changes in itself, such as a count of epochs, would end with them.
                copy.is_dealt = copy.is_read_itself() or any(n.is_dealt for n in copy.walk())
        return copy

    def _split(self, node: Node, copy: Node) -> Node:
        """Change `copy` as the split needs, and return what its users are to read."""
        result = copy
        if isinstance(copy, Pack):
            copy.in_each_shard = True
        elif isinstance(copy, Cycle):
            self._plan_laps(node, copy)
        elif isinstance(copy, WeightedMix):
            starved = [bool(self._too_few_files.intersection(each.walk())) for each in node.inputs]
            copy.in_whole_files = frozenset(index for index, flag in enumerate(starved) if flag)
        elif isinstance(copy, UserIterable):
            copy.needs_markers = copy.marked
        elif isinstance(copy, Zip):
            self._check_dispatched_branches(copy)
        elif isinstance(copy, ShardingFilter | Dispatch) and not self._keeps_part(node):
            has_parts = any(getattr(each, "parts", None) for each in copy.walk())
            # Of an iterable that may well end, it keeps every nth item, as torch's does.
            cycles = self._may_starve(node) and bool(self._open_ends.endless_steps(node))
            copy.aligned = not (has_parts or cycles)
        if not copy.marked:
            is_opaque = isinstance(copy, UserIterable) and self._deals
            copy.is_dealt |= is_opaque or any(each.is_dealt for each in copy.inputs)
            # Every nth item of an endless pipe may always be the same file.
            is_drawn = _counts_positions(copy) and self._may_starve(node)
            result = _after(DrawnRounds(copy), copy) if is_drawn else self._in_records(node, copy)
            result.is_dealt = copy.is_dealt
        if not copy.marked or isinstance(copy, Dispatch):
            copy.lots = result.lots = self._lots(copy, node)
        if node not in self._new_markers:
            return result
        return _after(Local(result, self._laps.split_after.get(node, "")), result)

    def _in_records(self, node: Node, copy: Node) -> Node:
        """Have the shards share records where there are too few files to deal out."""
        if isinstance(copy, UserIterable) and copy.parts is not None:
            most = copy.parts.most_parts or self._shards
            return copy if most >= self._shards else _after(ReadInGroups(copy, most), copy)
        if not isinstance(copy, FlatMap) or not copy.reads_records():
            return copy
        # The dispatcher would have to read the files, and row groups are even enough.
        is_costly = copy.is_dealt or is_reader(node.source)
        is_costly |= self._epoch.split_rule == 3 and any(map(_names_urls, node.walk()))
        if not self._sizes.fewer_than(
            node.source, self._shards * (1 if is_costly else FILES_PER_SHARD)
        ):
            return copy
        if copy.halves is None:
            return _after(Undivided(copy), copy)
        cut, parse = copy.halves
        lines = _after(FlatMap("", copy.source, cut, Has.WORK, checksum_after_path), copy)
        shared = _after(Undivided(lines), copy)
        shared.lots = self._lots(shared, node)
        return _after(Map(copy.label, shared, parse, Has.WORK), copy)

    def _lots(self, node: Node, built: Node) -> Lots:
        """For a `node` that stands for the user's `built`."""
        later = self._later[built]
        is_indexed = isinstance(node, IndexedItems | Indices)
        parts = node.parts if isinstance(node, UserIterable) else None
        if is_indexed or parts is not None:
            changes = _Later.SHUFFLED in later or (parts is not None and parts.shuffles)
            return (
                Lots.EACH_EPOCH if changes and (is_indexed or node.length() is None) else Lots.NONE
            )
        # Lots also say which shards get the last few items, so no length may be promised.
        if _Later.COUNTED in later and not node.endless:
            return Lots.NONE
        has_no_length = isinstance(node, Listing | Runs | Undivided) or is_reader(node)
        if isinstance(node, UserIterable):
            has_no_length = node.length() is None
        if _Later.SHUFFLED in later and (has_no_length or node.endless):
            return Lots.EACH_EPOCH
        may_starve = node.is_dealt or built in self._open_ends
        return Lots.FIXED if _Later.WEIGHED in later and may_starve else Lots.NONE

    def _may_starve(self, node: Node) -> bool:
        return _Later.WEIGHED in self._later[node] and node in self._open_ends

    def _plan_laps(self, node: Node, copy: Cycle) -> None:
        """Have each record of an endless cycle come equally often, whatever the parts hold."""
        copy.turns_parts = self._laps.can_turn(node)
        if not copy.endless:
            return
        if copy.marked:
            is_free = not self._keeps_part(node) or self._leaves_shards_empty(node)
            copy.turns_markers = copy.turns_parts and is_free
        elif not copy.turns_parts:
            is_weighed = _Later.WEIGHED in self._later[node] or any(map(weighs, copy.walk()))
            copy.is_read_whole = is_weighed

    def _keeps_part(self, node: Node) -> bool:
        return _Later.PAIRED in self._later[node] and node not in self._laps.turning

    def _leaves_shards_empty(self, cycle: Node) -> bool:
        markers = [node for node in cycle.walk() if Has.MARKER in node.own_has]
        return any(
            self._sizes.fewer_than(node, self._shards) and node not in self._unmarked
            for node in markers
        )

    def _check_dispatched_branches(self, node: Zip) -> None:
        if node.pairs_inputs and self._deals and self._epoch.reseed is None:
            for fork in forks_read_apart(node, Dispatch):
                if Has.CALLBACK in fork.source.has:
                    raise ValueError(
                        f"one branch of {fork.name} is dispatched and another is not, so the "
                        "functions before them may draw other random numbers for each. Dispatch "
                        "before the branches part, or give the loader a seed."
                    )


def _counts_positions(node: Node) -> bool:
    return isinstance(node, Zip | Enumerate | Turn) or type(node) is Batch


def _names_urls(node: Node) -> bool:
    first = islice(node.data, 1) if isinstance(node, IndexedItems) else ()
    return any(isinstance(item, str) and "://" in item for item in first)


def _after(added: Node, node: Node) -> Node:
    """An added step has no height of its own, since heights go into seeds."""
    added.height, added.is_dealt = node.height, node.is_dealt and not added.marked
    return added
