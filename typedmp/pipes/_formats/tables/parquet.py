"""Parquet files, in two steps so that workers can share one: its row groups, then their rows."""

import json
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import Any, NamedTuple

from typedmp._urls import without_secrets

from ..errors import MIB, FormatError, import_extra
from ..handles import AnyStream, Handle
from ..locations import remote_file_of, with_ranges_at_hand
from ..signatures import SIGNATURE_SIZE, container_type, refuse_other_format
from ..spooling import Spool
from ..streams import is_recipe, open_bytes
from ..text import Numbered

_BATCH_ROWS = 1024
_BATCH_SIZE = 8 * MIB
_LARGEST_BATCH = 32 * MIB
# pyarrow reads 64 KiB for any footer, so such a file is best downloaded whole.
_SMALL_FILE = 256 * 1024

# Any, throughout this file: pyarrow has no types, and a row's values are the file's to decide.


class RowGroup(NamedTuple):
    """Where one row group is. It holds no data and no open file."""

    path: str
    open: Callable[[], Handle]
    metadata: Any
    number: int
    first_row: int
    counted: dict[str, range]
    """The column that pandas did not store, because its numbers are evenly spaced."""

    def __repr__(self) -> str:
        return f"row group {self.number} of {without_secrets(self.path)}"


def _parquet() -> ModuleType:
    return import_extra("pyarrow.parquet", "parse_parquet")


@contextmanager
def _naming_damage(path: str, what: str) -> Generator[None, None, None]:
    arrow_error = import_extra("pyarrow", "parse_parquet").ArrowException
    try:
        yield
    except (FormatError, MemoryError):
        raise
    except (arrow_error, OSError, ValueError, OverflowError) as error:
        # pyarrow reports damage as a bare OSError. The disk's and the network's say more.
        if isinstance(error, OSError) and (error.errno or type(error) is not OSError):
            raise
        raise FormatError(path, f"{what} ({str(error).strip()})") from error


def _reopenable(path: str, stream: AnyStream) -> Callable[[], Handle]:
    """A way to open the file again for each row group: the stream's own, or a temporary copy."""
    is_own = is_recipe(stream)
    with open_bytes(path, stream) as handle:
        if (remote := remote_file_of(handle)) is not None and is_own:
            size = remote.version().size
            is_own = size is not None and size > _SMALL_FILE and remote.takes_ranges
            remote.wanted_until = size
        return partial(open_bytes, path, stream) if is_own else Spool(handle.read)


@dataclass(frozen=True)
class ParseParquet:
    """`parse_parquet`: a dictionary for each row, of all columns or of `columns`."""

    columns: Sequence[str] | None = None

    def __post_init__(self) -> None:
        _parquet()
        if self.columns is None:
            return
        names = list(self.columns)
        if isinstance(self.columns, str) or any(type(name) is not str for name in names):
            raise TypeError(f"columns must be a sequence of names, not {self.columns!r}")
        if not names or len(set(names)) < len(names):
            raise ValueError(f"columns must be one or more distinct names, not {names!r}")
        object.__setattr__(self, "columns", names)

    def row_groups(self, path: str, stream: AnyStream) -> list[RowGroup]:
        """The row groups that have rows. Only the file's footer is read."""
        source = _reopenable(path, stream)
        with source() as handle:
            try:
                with _naming_damage(path, "the file is truncated or damaged, or is not Parquet"):
                    file = _parquet().ParquetFile(handle)
            except FormatError:
                handle.seek(0)
                if container_type(head := handle.read(SIGNATURE_SIZE)) != "Parquet":
                    refuse_other_format(path, head)
                raise
            index = _counted_index(file)
            self._check_columns(path, file, index)
        counted = {name: index[name] for name in self.columns or index if name in index}
        metadata, first_row = file.metadata, 0
        groups: list[RowGroup] = []
        for number in range(metadata.num_row_groups):
            if rows := metadata.row_group(number).num_rows:
                groups.append(RowGroup(path, source, metadata, number, first_row, counted))
                first_row += rows
        return groups

    def _check_columns(self, path: str, file: Any, index: dict[str, range]) -> None:
        """pyarrow would leave out a column that is missing, and one of two with the same name."""
        counts = Counter[str]([*file.schema_arrow.names, *index])
        for name in self.columns or counts:
            if counts[name] > 1:
                raise FormatError(path, f"two columns are named {name!r}: pass columns= without it")
            if not counts[name] and not _is_nested_field(file, name):
                raise FormatError(path, f"there is no column {name!r}, only {list(counts)}")

    def numbered(self, group: RowGroup) -> Numbered[dict[str, Any]]:
        """The rows of `group`, each after its number in the file."""
        info = group.metadata.row_group(group.number)
        chunks = [
            chunk for chunk in map(info.column, range(info.num_columns)) if self._reads(chunk)
        ]
        done, damaged = 0, f"row group {group.number} cannot be read"
        with (
            group.open() as source,
            _naming_damage(group.path, damaged),
            with_ranges_at_hand(source, map(_byte_range, chunks)) as handle,
        ):
            batches = partial(self._batches, handle, group)
            for batch in batches(_batch_rows(chunks, info.num_rows, batches)):
                rows: list[dict[str, Any]] = batch.to_pylist()
                for name, numbers in group.counted.items():
                    for row, number in zip(rows, numbers[group.first_row + done :], strict=False):
                        row[name] = number
                yield from enumerate(rows, group.first_row + done + 1)
                done += len(batch)
        if done != info.num_rows:
            raise FormatError(group.path, f"{damaged} (it has {done} of its {info.num_rows} rows)")

    def _reads(self, chunk: Any) -> bool:
        leaf = f"{chunk.path_in_schema}."
        return self.columns is None or any(leaf.startswith(f"{name}.") for name in self.columns)

    def _batches(
        self, handle: Handle, group: RowGroup, rows: int, as_dictionaries: list[str] | None = None
    ) -> Iterator[Any]:
        # Without pre_buffer and with a buffer_size, a column is read page by page.
        file = _parquet().ParquetFile(
            handle,
            metadata=group.metadata,
            read_dictionary=as_dictionaries,
            pre_buffer=False,
            buffer_size=MIB,
            page_checksum_verification=True,
            # Spark's timestamps. As nanoseconds, years before 1677 or after 2262 wrap around.
            coerce_int96_timestamp_unit="us",
        )
        found: Iterator[Any] = file.iter_batches(rows, [group.number], self.columns, False)
        return found


def _counted_index(file: Any) -> dict[str, range]:
    """A named index such as 5, 6, 7, of which pandas writes only the ends, in the footer."""
    schema = file.schema_arrow
    notes = json.loads((schema.metadata or dict[bytes, bytes]()).get(b"pandas", "{}"))
    match notes.get("index_columns"):
        case [{"kind": "range", "name": str(name), "start": start, "stop": stop, "step": step}]:
            numbers = range(start, stop, step)
            # The note outlives a filter or a join of tables. pandas drops it then, too.
            if len(numbers) == file.metadata.num_rows and name not in schema.names:
                return {name: numbers}
        case _:
            pass
    return {}


def _is_nested_field(file: Any, name: str) -> bool:
    """Whether `name` leads into a column, as "a.b" does. "a" does not lead into one named "a.b"."""
    in_column = any(name.startswith(f"{column}.") for column in file.schema_arrow.names)
    return in_column and any(f"{leaf.path}.".startswith(f"{name}.") for leaf in file.schema)


def _byte_range(chunk: Any) -> tuple[int, int]:
    offsets: list[int] = [chunk.data_page_offset, chunk.dictionary_page_offset]
    start = min((each for each in offsets if each), default=0)
    return start, start + chunk.total_compressed_size


def _batch_rows(chunks: list[Any], rows: int, batches: Callable[..., Iterator[Any]]) -> int:
    """How many rows to decode at a time.

    The footer tells how large they are as stored. But a dictionary stores a value once however
    often it occurs, so the dictionaries' longest values count too.
    """
    average = sum(max(each.total_uncompressed_size, 8 * each.num_values) for each in chunks) / rows
    fitting = min(_BATCH_ROWS, rows, _BATCH_SIZE // max(average, 1))
    packed = [each for each in chunks if each.physical_type == "BYTE_ARRAY"]
    per_row = max((each.num_values / rows for each in packed), default=0)
    if fitting * per_row * sum(each.total_uncompressed_size for each in packed) > _LARGEST_BATCH:
        first = next(batches(1, [each.path_in_schema for each in packed]), None)
        longest = sum(map(_longest_value, first.columns if first else ()))
        fitting = min(fitting, _LARGEST_BATCH // max(per_row * longest, 1))
    return max(int(fitting), 1)


def _longest_value(array: Any) -> int:
    """The sum of the longest values of the dictionaries in `array`, at any depth."""
    if hasattr(array, "dictionary"):
        compute = import_extra("pyarrow.compute", "parse_parquet")
        return int(compute.max(compute.binary_length(array.dictionary)).as_py() or 0)
    for name in ("storage", "values"):  # an extension type, a list or a map
        if hasattr(array, name):
            return _longest_value(getattr(array, name))
    return sum(map(_longest_value, array.flatten())) if hasattr(array, "field") else 0
