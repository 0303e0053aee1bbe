"""Moving a sharding marker that has too few files to split.

It goes to after the step that reads the files, so that the shards share their records. It never
parts records that a later step takes to be neighbours.
"""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

from typedmp.pipes._graph.core import Has, Node
from typedmp.pipes._graph.steps.combining import Join, Zip
from typedmp.pipes._graph.steps.cycling import Cycle
from typedmp.pipes._graph.steps.elementwise import Enumerate, Filter, Same
from typedmp.pipes._graph.steps.flattening import Contents, FlatMap, Listing
from typedmp.pipes._graph.steps.grouping import Batch, GroupBy, Rounds, Runs
from typedmp.pipes._graph.steps.markers import Dispatch
from typedmp.pipes._graph.steps.mixture import WeightedMix
from typedmp.pipes._graph.steps.packing import Pack, TokenBuckets
from typedmp.pipes._graph.steps.shuffling import Shuffle
from typedmp.pipes._graph.steps.user_iterables import Apply, UserIterable

Users: TypeAlias = Mapping[Node, Sequence[Node]]
"""The nodes that read each node."""


def is_reader(node: Node) -> bool:
    return isinstance(node, FlatMap) and node.reads_records()


def way_to_reader(start: Node, users: Users) -> list[Node] | None:
    """The steps from `start` to the one that reads its files, if all take one file at a time."""
    way = [start]
    while (node := _only_user(way[-1], users)) is not None:
        way.append(node)
        if is_reader(node):
            return way
        if not (_takes_single_items(node) or isinstance(node, Shuffle | Listing)):
            break
    return None


def moved(way: Sequence[Node], users: Users, *, shuffles: bool) -> list[Node] | None:
    """The steps from a marker to its new place, or None if it has to stay."""
    steps = list(way)
    maps_records = repeats_maps = False
    while (node := _only_user(steps[-1], users)) is not None:
        if isinstance(node, Batch | Enumerate):
            # To count positions, every shard would have to run the functions before a filter.
            if repeats_maps or not node.label:
                break
        elif not (_takes_single_items(node) or is_reader(node) or isinstance(node, Runs)):
            break
        repeats_maps |= maps_records and not isinstance(node, Same | Batch)
        maps_records |= isinstance(node, Same) and Has.CALLBACK in node.own_has
        steps.append(node)
    return None if _needs_neighbours(steps[-1], users, shuffles=shuffles) else steps


def _only_user(node: Node, users: Users) -> Node | None:
    found = users[node]
    return found[0] if len(found) == 1 and len(found[0].inputs) == 1 else None


def _takes_single_items(node: Node) -> bool:
    is_other = isinstance(node, Dispatch | Enumerate)
    return isinstance(node, Same | Filter | Contents | Cycle) and not is_other


def _needs_neighbours(start: Node, users: Users, *, shuffles: bool) -> bool:
    """Whether a later step may rely on getting the records of a file together."""
    waiting, seen = [(user, False) for user in users[start]], set[tuple[Node, bool]]()
    while waiting:
        if (step := waiting.pop()) in seen:
            continue
        seen.add(step)
        node, is_shuffled = step
        is_mux = isinstance(node, Zip) and not node.label
        if is_mux or isinstance(node, WeightedMix | Pack | TokenBuckets):
            continue
        counts = isinstance(node, Rounds) or (isinstance(node, Batch | Enumerate) and node.label)
        reads_in_order = counts or isinstance(node, Zip | Apply | UserIterable)
        if isinstance(node, GroupBy | Join | Runs) or (reads_in_order and not is_shuffled):
            return True
        is_shuffled |= shuffles and isinstance(node, Shuffle)
        waiting += [(user, is_shuffled) for user in users[node]]
    return False
