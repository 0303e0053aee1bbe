"""How the file readers are joined into a pipe's graph."""

import copy
import marshal
import zlib
from collections.abc import Callable, Generator, Iterable, Mapping
from contextlib import closing
from functools import lru_cache, partial
from itertools import islice
from operator import attrgetter
from typing import Any, TypeAlias

from typedmp._data import digest
from typedmp._urls import without_secrets
from typedmp.pipes import _formats as files
from typedmp.pipes._arguments import label as make_label
from typedmp.pipes._graph.core import (
    Has,
    Items,
    Node,
    Shard,
    Skipped,
    State,
    StepCursor,
    TrackedInput,
)
from typedmp.pipes._graph.steps.elementwise import Map
from typedmp.pipes._graph.steps.flattening import Contents, FlatMap, Listing, Members
from typedmp.pipes._graph.steps.grouping import Runs
from typedmp.pipes._graph.steps.sources import IndexedItems

# Any, throughout this file: the items, whose types `IterDataPipe` tracks.
Reader: TypeAlias = Callable[[str, Any], Any]
Outputs: TypeAlias = Generator[Any, None, None]
Shape: TypeAlias = Callable[[str, int, Any], Any]
"""Makes the item that is given from a record's path, its number and the record."""

# With this many files for each shard, dealing out whole files is even enough.
_FILES_PER_SHARD = 4


def read_file(step: str, reader: Reader, item: Any) -> Any:
    """Call `reader` on a `(path, stream)` pair. Refuses any other item."""
    if item.__class__ not in (tuple, list) or len(item) != 2 or not hasattr(item[1], "read"):
        found = without_secrets(repr(item))
        raise TypeError(
            f"{step} reads (path, stream) pairs, as open_files() gives, not {found:.80}"
        )
    return reader(*item)


def checksum_of(record: Any) -> int:
    """Taken of every record that is read, so that a resume notices a file that has changed."""
    if record.__class__ is Skipped:
        return 0
    try:  # Later versions of this format depend on which objects are shared.
        return zlib.crc32(marshal.dumps(record, 2))
    except ValueError:  # A row of a Parquet file may hold a date, say.
        fields = record.values() if record.__class__ is dict else ()
        return checksum_of([each for each in fields if each.__class__ in (int, float, str, bytes)])


def checksum_after_path(output: Any) -> int:
    """The path is left out, since the files may have been moved."""
    return 0 if output.__class__ is Skipped else checksum_of(output[-1])


def _checksum_of_name(member: Any) -> int:
    return digest(member[0]) or 0


def one_for_each(step: str, source: Node, reader: Reader) -> Node:
    """The node of a reader that makes one item of each file."""
    return Map(make_label(step), source, partial(read_file, step, reader), Has.WORK)


def _label(step: str, options: Mapping[str, object]) -> str:
    # Limits may be raised before a resume, and a function's repr holds its address.
    shown = {k: v for k, v in options.items() if not k.startswith("max_") and not callable(v)}
    return make_label(step, **shown)


class RangeOfNames(Listing):
    """`shard_expand`. It looks at no file, so its names are counted as they go, never stored."""

    def __init__(self, source: Node) -> None:
        super().__init__("shard_expand()", source, files.expand_ranges, Has.NOTHING)

    def paths_under(self, root: Any) -> list[Any]:
        # Enough for a plan to know that no shard goes without.
        return list(islice(files.expand_ranges(root), 100_000))

    def expander(self, at: StepCursor) -> Callable[[Any], Iterable[Any]]:
        return files.expand_ranges


def opening(label: str, source: Node, opener: files.OpenFile) -> Node:
    """The nodes of `open_files`. A list of paths that has a pattern in it is expanded first."""
    if isinstance(source, IndexedItems) and any(map(files.is_pattern, source.data)):
        lister = files.ListFiles(storage_options=opener.storage_options, retries=opener.retries)
        source = Listing("list_files()", source, lister.if_pattern, Has.NOTHING)
    return Map(label, source, opener, Has.WORK)


def _chunks(reader: files.ReadChunks, item: Any) -> Outputs:
    with closing(read_file("read_from_stream", reader, item)) as chunks:
        for chunk in chunks:
            yield item[0], chunk


def file_contents(source: Node, reader: files.ReadChunks) -> Node:
    """The node of `read_from_stream`."""
    label = make_label("read_from_stream", chunk=reader.chunk)
    if reader.chunk:
        return FlatMap(label, source, partial(_chunks, reader), Has.WORK, checksum_after_path)
    return WholeFiles(label, source, reader)


class WholeFiles(Contents):
    """`read_from_stream()`."""

    def __init__(
        self, label: str, source: Node, reader: files.ReadChunks, *, for_samples: bool = False
    ) -> None:
        super().__init__(label, source, partial(_chunks, reader), Has.WORK)
        self.reader = reader
        self._for_samples = for_samples

    def count_as_in_saved_epoch(self) -> None:
        """The places that 0.2.0 saved leave out empty files, except in samples and archives."""
        if not (self._for_samples or any(node.reads_archives for node in self.walk())):
            self._expand = partial(_unless_empty, self.reader)


def _unless_empty(reader: files.ReadChunks, item: Any) -> list[Any]:
    return [contents for contents in _chunks(reader, item) if contents[1]]


class Archives(Members):
    """`load_from_tar` and `load_from_zip`."""

    def __init__(
        self, step: str, source: Node, load: Reader, options: Mapping[str, object]
    ) -> None:
        read = partial(read_file, step, load)
        super().__init__(_label(step, options), source, read, Has.WORK, _checksum_of_name)
        self._step, self._load, self._options = step, load, options

    def in_whole_samples(self, max_files: int) -> "Archives":
        load = partial(files.in_whole_samples, self._load, max_files)
        return Archives(self._step, self.source, load, self._options)


class Samples(Runs):
    """`webdataset`. It has to read one item past a sample, unless that ends its archive."""

    def __init__(self, source: Node, max_files: int) -> None:
        group = partial(files.group_samples, max_files=max_files)
        super().__init__("webdataset()", _for_samples(source, max_files), group)

    def run(self, at: StepCursor, saved: State) -> Items:
        tracked = TrackedInput.open(at, saved)
        for sample, read_beyond in self._group(tracked.items):
            at.snapshot = partial(tracked.save, back=read_beyond)
            yield sample


def _for_samples(node: Node, max_files: int) -> Node:
    """The chain that ends in `node`, made to give no part of a sample."""
    if isinstance(node, Archives):
        return node.in_whole_samples(max_files)
    if not node.keeps_order:
        return node
    source = _for_samples(node.source, max_files)
    if isinstance(node, WholeFiles):
        return WholeFiles(node.label, source, node.reader, for_samples=True)
    if source is node.source:
        return node
    changed = copy.copy(node)
    changed.inputs = (source,)
    return changed


_shown = lru_cache(maxsize=64)(without_secrets)


def _bare(path: str, number: int, record: Any) -> Any:
    return record


def _as_tuple(path: str, number: int, record: Any) -> Any:
    return tuple(record)


def _with_path(path: str, number: int, record: Any) -> Any:
    return path, record


def _as_tuple_with_path(path: str, number: int, record: Any) -> Any:
    return path, tuple(record)


def _with_place(path: str, number: int, record: Any) -> Any:
    """Only messages show this path."""
    return _shown(str(path)), number, record


def _raise(error: files.FormatError) -> Skipped:
    raise error


def _skip(step: str | None, error: files.FormatError) -> Skipped:
    return Skipped(f"line {error.line} of {error.path} in {step}", error)


def _records(
    step: str, reader: Any, shape: Shape, on_bad: Callable[[files.FormatError], Skipped], item: Any
) -> Outputs:
    numbered: Outputs
    if isinstance(reader, files.ParseParquet):
        numbered, path = reader.numbered(item), item.path
    else:
        numbered, path = read_file(step, reader.numbered, item), item[0]
    with closing(numbered):
        for number, record in numbered:
            if type(record) is files.FormatError:
                yield on_bad(record)
            else:
                yield record if shape is _bare else shape(path, number, record)


def _json_lines(step: str, reader: files.ParseJsonl, item: Any) -> Outputs:
    with closing(read_file(step, reader.lines, item)) as lines:
        for number, line in lines:
            yield item[0], number, line


def _parse_json_line(reader: files.ParseJsonl, shape: Shape, line: tuple[str, int, str]) -> Any:
    return shape(line[0], line[1], reader.parse(*line))


class Records(FlatMap):
    """Gives the records of each input. Under `skip_errors`, a bad one costs only itself."""

    def __init__(self, label: str, source: Node, reader: Any, shape: Shape) -> None:
        """`reader` has a method `numbered`."""
        step = label.partition("(")[0]
        self._read = partial(_records, step, reader, shape)
        evidence = checksum_of if shape in (_bare, _as_tuple) else checksum_after_path
        super().__init__(label, source, partial(self._read, _raise), Has.WORK, evidence)
        self.reader, self.shape = reader, shape
        if isinstance(reader, files.ParseJsonl):
            cut = partial(_json_lines, step, reader)
            self.halves = cut, partial(_parse_json_line, reader, shape)

    def expander(self, at: StepCursor) -> Callable[[Any], Iterable[Any]]:
        if not at.scope.context.skips_errors:
            return super().expander(at)
        return partial(self._read, partial(_skip, at.timed_as))


def records(
    step: str,
    source: Node,
    reader: object,
    options: Mapping[str, object],
    return_path: bool,
    as_tuple: bool = False,
) -> Node:
    """The node of a reader that gives the lines, rows or values of each file."""
    bare, with_path = (_as_tuple, _as_tuple_with_path) if as_tuple else (_bare, _with_path)
    return Records(_label(step, options), source, reader, with_path if return_path else bare)


class RowGroups(FlatMap):
    """Gives the row groups of each Parquet file.

    Few files are shared by row group, for which every shard reads every footer. Many are shared
    by file, so that a shard opens, and a cache downloads, only its own.
    """

    def divides(self, shard: Shard) -> bool:
        return not shard.exact and not self.source.fewer_than(_FILES_PER_SHARD * shard.count)


def parquet_rows(label: str, source: Node, reader: files.ParseParquet, return_path: bool) -> Node:
    """The nodes of `parse_parquet`. A resume passes over row groups without reading them."""
    groups = RowGroups("", source, partial(_row_groups, reader), Has.WORK, attrgetter("first_row"))
    return Records(label, groups, reader, _with_path if return_path else _bare)


def _row_groups(reader: files.ParseParquet, item: Any) -> Any:
    opened = files.OpenFile("b")(item) if files.is_path(item) else item
    if opened.__class__ is tuple and opened and isinstance(opened[0], files.AuxiliaryPath):
        return []
    return read_file("parse_parquet", reader.row_groups, opened)


def converting(label: str, source: Node, row_type: type) -> Node:
    """The nodes of `convert`. Straight after a reader, an error names the file and the line."""
    readers = [node.reader for node in source.walk() if isinstance(node, Records)]
    from_csv = any(isinstance(each, files.ParseCsv | files.ParseCsvAsDict) for each in readers)
    convert = files.Convert(row_type, from_csv)
    if not isinstance(source, Records) or source.shape not in (_bare, _as_tuple):
        return Map(label, source, convert, Has.WORK)
    placed = Records(source.label, source.source, source.reader, _with_place)
    counts_lines = not isinstance(source.source, RowGroups)
    return Map(label, placed, partial(_convert_placed, convert, counts_lines), Has.WORK)


def _convert_placed(convert: files.Convert, counts_lines: bool, item: Any) -> Any:
    path, number, record = item
    try:
        return convert(record)
    except ValueError as error:
        if counts_lines:
            raise files.FormatError(path, str(error), number) from error.__cause__
        raise files.FormatError(path, f"in row {number}, {error}") from error.__cause__
