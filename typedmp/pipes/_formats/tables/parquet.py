"""Parquet files, in two steps so that workers can share one: its row groups, then their rows."""

from collections import Counter
from collections.abc import Callable, Generator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import Any, NamedTuple

from ..errors import MIB, FormatError, import_extra
from ..handles import AnyStream, Handle
from ..signatures import SIGNATURE_SIZE, container_type, refuse_other_format
from ..spooling import Spool
from ..streams import is_recipe, open_bytes
from ..text import Numbered, without_numbers

_BATCH_ROWS = 1024
_BATCH_SIZE = 8 * MIB

# Any, throughout this file: pyarrow has no types, and a row's values are the file's to decide.


class RowGroup(NamedTuple):
    """Where one row group is. It holds no data and no open file."""

    path: str
    open: Callable[[], Handle]
    metadata: Any
    number: int
    first_row: int

    def __repr__(self) -> str:
        return f"row group {self.number} of {self.path}"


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
    if is_recipe(stream):
        return partial(open_bytes, path, stream)
    spool = Spool()
    with open_bytes(path, stream) as handle:
        while data := handle.read(MIB):
            spool.size += spool.file.write(data)
    spool.file.flush()
    return spool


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
            self._check_columns(path, file)
        metadata, first_row = file.metadata, 0
        groups: list[RowGroup] = []
        for number in range(metadata.num_row_groups):
            if rows := metadata.row_group(number).num_rows:
                groups.append(RowGroup(path, source, metadata, number, first_row))
                first_row += rows
        return groups

    def _check_columns(self, path: str, file: Any) -> None:
        """pyarrow would leave out a column that is missing, and one of two with the same name."""
        counts = Counter[str](file.schema_arrow.names)
        leaves = [f"{column.path}." for column in file.schema]
        for name in self.columns or counts:
            if counts[name] > 1:
                raise FormatError(path, f"two columns are named {name!r}: pass columns= without it")
            if not counts[name] and not any(leaf.startswith(f"{name}.") for leaf in leaves):
                raise FormatError(path, f"there is no column {name!r}, only {list(counts)}")

    def rows(self, group: RowGroup) -> Generator[dict[str, Any], None, None]:
        """The rows of `group`."""
        return without_numbers(self.numbered(group))

    def numbered(self, group: RowGroup) -> Numbered[dict[str, Any]]:
        """The rows of `group`, each after its number in the file."""
        info = group.metadata.row_group(group.number)
        fitting = _BATCH_SIZE * info.num_rows // max(info.total_byte_size, 1)
        done = 0
        damaged = f"row group {group.number} cannot be read"
        with group.open() as handle, _naming_damage(group.path, damaged):
            # Without pre_buffer and with a buffer_size, a column is read page by page.
            file = _parquet().ParquetFile(
                handle,
                metadata=group.metadata,
                pre_buffer=False,
                buffer_size=MIB,
                page_checksum_verification=True,
            )
            size = max(1, min(_BATCH_ROWS, fitting))
            for batch in file.iter_batches(size, [group.number], self.columns, use_threads=False):
                rows: list[dict[str, Any]] = batch.to_pylist()
                yield from enumerate(rows, group.first_row + done + 1)
                done += len(batch)
        if done != info.num_rows:
            raise FormatError(group.path, f"{damaged} (it has {done} of its {info.num_rows} rows)")
