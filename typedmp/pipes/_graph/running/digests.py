"""Digests of a pipe's files and first items, by which resumes and ranks are compared."""

import zlib
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from pathlib import PurePath

from typedmp._data import FIRST_ITEMS, digest
from typedmp.pipes._graph.core import Has, Node
from typedmp.pipes._graph.planning import Survey
from typedmp.pipes._graph.planning.markers import is_reader
from typedmp.pipes._graph.steps.flattening import Listing
from typedmp.pipes._graph.steps.sources import IndexedItems, Indices
from typedmp.pipes._graph.steps.user_iterables import UserIterable


def digest_of_files(steps: Sequence[Node], found: Survey | None = None) -> int | None:
    """Of the names that were listed, or that were given as a list to a pipe that reads files.

    The steps of a planned graph need no survey, since they hold what it `found`.
    """
    within = set(steps)
    nodes = steps[0].walk(lambda n: not isinstance(n, Listing) and within.issuperset(n.inputs))
    listings = (node.listed or {} for node in steps if isinstance(node, Listing))
    lists = [node.data for node in nodes if isinstance(node, IndexedItems)]
    reads_files = any(is_reader(node) and Has.CALLBACK not in node.own_has for node in nodes)
    given = [each for each in lists if reads_files and each.__class__ in (list, tuple)]
    listed = [
        paths for each in (found.listed.values() if found else listings) for paths in each.values()
    ]
    return _digest_of([*listed, *given]) if listed or given else None


def _digest_of(listings: Iterable[Sequence[object] | Exception]) -> int:
    """Of base names without a query, since machines may mount or sign the files differently."""
    paths = chain.from_iterable(each for each in listings if not isinstance(each, Exception))
    texts = (str(path) for path in paths if isinstance(path, str | PurePath))
    names = (text.partition("?")[0].replace("\\", "/").rpartition("/")[2] for text in texts)
    return zlib.crc32("\n".join(names).encode(errors="replace"))


def digest_of_start(source: Node, seed: int) -> int | None:
    if isinstance(source, Listing):
        return _digest_of(source.listed.values()) if source.listed else None
    if isinstance(source, UserIterable):
        return digest([digest(item) for item in source.first_items(seed)])
    assert isinstance(source, IndexedItems | Indices)
    data = source.data if isinstance(source, IndexedItems) else source.keys()
    return digest([len(data), *(digest(item) for item in islice(data, FIRST_ITEMS))])
