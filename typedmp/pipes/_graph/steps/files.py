"""How the file readers are joined into a pipe's graph."""

import copy
from collections.abc import Callable, Generator, Mapping
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

from typedmp.pipes import _formats as files
from typedmp.pipes._arguments import label as make_label
from typedmp.pipes._graph.core import Has, Node, Shard
from typedmp.pipes._graph.steps.elementwise import Map
from typedmp.pipes._graph.steps.flattening import Contents, FlatMap, Listing
from typedmp.pipes._graph.steps.sources import IndexedItems

# Any, throughout this file: the items, whose types `IterDataPipe` tracks.
Reader: TypeAlias = Callable[[str, Any], Any]
Outputs: TypeAlias = Generator[Any, None, None]

# With this many files for each shard, dealing out whole files is even enough.
_FILES_PER_SHARD = 4


def read_file(step: str, reader: Reader, item: Any) -> Any:
    """Call `reader` on a `(path, stream)` pair. Refuses any other item."""
    if item.__class__ not in (tuple, list) or len(item) != 2 or not hasattr(item[1], "read"):
        raise TypeError(
            f"{step} reads (path, stream) pairs, as open_files() gives, not {item!r:.80}"
        )
    return reader(*item)


def read_records(
    step: str, reader: Reader, return_path: bool, as_tuple: bool, item: Any
) -> Outputs:
    """The records of one file, in the shape that was asked for."""
    found: Outputs = read_file(step, reader, item)
    return _reshaped(found, item[0], return_path, as_tuple) if return_path or as_tuple else found


def _reshaped(found: Outputs, path: str, return_path: bool, as_tuple: bool) -> Outputs:
    with closing(found):
        for row in map(tuple, found) if as_tuple else found:
            yield (path, row) if return_path else row


def one_for_each(step: str, source: Node, reader: Reader) -> Node:
    """The node of a reader that makes one item of each file."""
    return Map(make_label(step), source, partial(read_file, step, reader), Has.WORK)


def many_for_each(
    step: str,
    source: Node,
    reader: Reader,
    options: Mapping[str, object],
    return_path: bool = False,
    as_tuple: bool = False,
    *,
    kind: type[FlatMap] = FlatMap,
) -> Node:
    """The node of a reader that gives the records or members of each file."""
    # Limits may be raised before a resume, and a function's repr holds its address.
    shown = {k: v for k, v in options.items() if not k.startswith("max_") and not callable(v)}
    label, read = (
        make_label(step, **shown),
        partial(read_records, step, reader, return_path, as_tuple),
    )
    if return_path or (numbered := getattr(reader, "numbered", None)) is None:
        return kind(label, source, read, Has.WORK)
    return Records(label, source, read, partial(read_records, step, numbered, True, False))


def opening(label: str, source: Node, opener: files.OpenFile) -> Node:
    """The nodes of `open_files`. A list of paths that has a pattern in it is expanded first."""
    if isinstance(source, IndexedItems) and any(map(files.is_pattern, source.data)):
        lister = files.ListFiles(storage_options=opener.storage_options, retries=opener.retries)
        source = Listing("list_files()", source, lister.if_pattern, Has.NOTHING)
    return Map(label, source, opener, Has.WORK)


class WholeFiles(Contents):
    """`read_from_stream()`. It leaves out empty files, as torch does, but not empty members."""

    def __init__(self, label: str, source: Node, reader: files.ReadChunks) -> None:
        if any(node.reads_archives for node in source.walk()):
            reader = replace(reader, keep_empty=True)
        read = partial(read_records, "read_from_stream", reader, True, False)
        super().__init__(label, source, read, Has.WORK)
        self.reader = reader


def keeping_empty_files(node: Node) -> Node:
    """The chain that ends in `node`, for a step to which an empty file is a part of a sample."""
    if isinstance(node, WholeFiles):
        reader = replace(node.reader, keep_empty=True)
        return node if reader == node.reader else WholeFiles(node.label, node.source, reader)
    if not node.keeps_order or (source := keeping_empty_files(node.source)) is node.source:
        return node
    changed = copy.copy(node)
    changed.inputs = (source,)
    return changed


class Records(FlatMap):
    """Gives the records of each input. For `convert`, it can tell where each one stands."""

    def __init__(
        self,
        label: str,
        source: Node,
        read: Callable[[Any], Outputs],
        read_with_places: Callable[[Any], Outputs],
    ) -> None:
        """`read_with_places` gives `(path, (number, record))`."""
        super().__init__(label, source, read, Has.WORK)
        self.read_with_places = read_with_places


class RowGroups(FlatMap):
    """Gives the row groups of each Parquet file.

    Few files are shared by row group, for which every shard reads every footer. Many are shared
    by file, so that a shard opens, and a cache downloads, only its own.
    """

    def divides(self, shard: Shard) -> bool:
        return not shard.exact and not self.source.fewer_than(_FILES_PER_SHARD * shard.count)


def parquet_rows(label: str, source: Node, reader: files.ParseParquet, return_path: bool) -> Node:
    """The nodes of `parse_parquet`. A resume passes over row groups without reading them."""
    groups = RowGroups("", source, partial(_row_groups, reader), Has.WORK)
    if return_path:
        return FlatMap(label, groups, partial(_with_path, reader.rows), Has.WORK)
    return Records(label, groups, reader.rows, partial(_with_path, reader.numbered))


def _row_groups(reader: files.ParseParquet, item: Any) -> Any:
    opened = files.OpenFile("b")(item) if files.is_path(item) else item
    return read_file("parse_parquet", reader.row_groups, opened)


def _with_path(read: Callable[[Any], Outputs], group: Any) -> Outputs:
    return _reshaped(read(group), group.path, True, False)


def converting(label: str, source: Node, convert: files.Convert) -> Node:
    """The nodes of `convert`. Straight after a reader, an error names the file and the line."""
    if not isinstance(source, Records):
        return Map(label, source, convert, Has.WORK)
    placed = FlatMap(source.label, source.source, source.read_with_places, Has.WORK)
    counts_lines = not isinstance(source.source, RowGroups)
    return Map(label, placed, partial(_convert_placed, convert, counts_lines), Has.WORK)


def _convert_placed(convert: files.Convert, counts_lines: bool, item: Any) -> Any:
    path, (number, record) = item
    try:
        return convert(record)
    except ValueError as error:
        if counts_lines:
            raise files.FormatError(path, str(error), number) from error.__cause__
        raise files.FormatError(path, f"in row {number}, {error}") from error.__cause__
