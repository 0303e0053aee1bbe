"""Listing a pipe's files, once for all the shards of a rank, and counting what can be split."""

import contextlib
import time
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, TypeAlias

from typedmp._loader import pause_after
from typedmp.pipes._graph.core import WHOLE, Has, Node, Scope, ShardContext, StepCursor, picklable
from typedmp.pipes._graph.steps.combining import Concat
from typedmp.pipes._graph.steps.cycling import Cycle
from typedmp.pipes._graph.steps.elementwise import Filter, Header, Same
from typedmp.pipes._graph.steps.files import RowGroups
from typedmp.pipes._graph.steps.flattening import Contents, Listing
from typedmp.pipes._graph.steps.forking import Branch
from typedmp.pipes._graph.steps.mixture import WeightedMix
from typedmp.pipes._graph.steps.shuffling import Shuffle

_Listed: TypeAlias = dict[Any, list[Any] | Exception]

FILES_PER_SHARD = 4
"""With this many files for each shard, dealing out whole files is even enough."""


@dataclass(frozen=True)
class Survey:
    """What was found. A node goes by its place in `walk()`, which is the same in every process."""

    listed: dict[int, _Listed] = field(default_factory=dict[int, _Listed])
    """For each `Listing`, the paths under each root."""
    counts: dict[int, int] = field(default_factory=dict[int, int])
    """How many items a node has, for those that only reading could tell."""


class Sizes:
    """Upper bounds on how many different items the nodes of one graph have."""

    def __init__(self, root: Node, found: Survey) -> None:
        self.numbers = {node: number for number, node in enumerate(root.walk())}
        self._found = found

    def fewer_than(self, node: Node, count: int) -> bool:
        most = self.at_most(node)
        return most is not None and most < count

    def at_most(self, node: Node) -> int | None:
        """A `cycle` counts as one lap."""
        while isinstance(node, Same | Filter | Shuffle | Cycle | Contents | Branch):
            node = node.source
        if isinstance(node, Listing | RowGroups):
            return self._found.counts.get(self.numbers[node])
        if isinstance(node, Concat) or (isinstance(node, WeightedMix) and not node.is_named):
            counts = [self.at_most(source) for source in node.inputs]
            return None if None in counts else sum(count or 0 for count in counts)
        if isinstance(node, Header):
            most = self.at_most(node.source)
            return node.limit if most is None or node.source.endless else min(most, node.limit)
        return None if isinstance(node, WeightedMix) else node.length()


def survey(root: Node, shards: int, retries: int = 0) -> Survey:
    """List the folders that are known without running the user's code."""
    found = Survey()
    sizes = Sizes(root, found)
    copies: dict[Any, Any] = {}
    for node in sorted(sizes.numbers, key=lambda each: each.height):
        number, inputs = sizes.numbers[node], [copies[source] for source in node.inputs]
        if Has.CALLBACK in node.has:
            copies[node] = node
            continue
        copies[node] = node.copy(inputs, copies)
        if node.endless:
            continue
        # Running the pipe meets the same error, and knows whether to skip it.
        with contextlib.suppress(Exception):
            if isinstance(node, Listing) and _is_listed_early(node, sizes, shards):
                roots = _items(inputs[0], None)
                listed = {each: _paths(node, each, retries) for each in dict.fromkeys(roots)}
                copies[node].listed = found.listed[number] = listed
                results = [listed[each] for each in roots]
                found.counts[number] = sum(len(each) for each in results if isinstance(each, list))
            elif (
                isinstance(node, RowGroups) and shards > 1 and sizes.fewer_than(node.source, shards)
            ):
                found.counts[number] = len(_items(copies[node], shards))
    return found


def _is_listed_early(node: Listing, sizes: Sizes, shards: int) -> bool:
    """Many folders after a marker are each listed by the one shard that has them."""
    is_divided = node.marked and not sizes.fewer_than(node.source, FILES_PER_SHARD * shards)
    return Has.WORK not in node.has and not is_divided


def _items(node: Node, most: int | None) -> list[Any]:
    scope = Scope(ShardContext(managed=True), seed=0, shuffle=False)
    with contextlib.closing(StepCursor(node, scope, WHOLE, None)) as cursor:
        return list(islice(cursor.items, most))


def _paths(node: Listing, root: Any, retries: int) -> list[Any] | Exception:
    for attempt in range(retries):
        with contextlib.suppress(Exception):
            return node.paths_under(root)
        time.sleep(pause_after(attempt))
    try:
        return node.paths_under(root)
    except Exception as error:
        return picklable(error)
