"""The methods that parse files into records. The readers are in `_formats`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeVar, Unpack, overload

from typedmp.pipes import _formats as files
from typedmp.pipes._arguments import label
from typedmp.pipes._graph.steps import files as nodes
from typedmp.pipes._methods.base import PipeBase, node_of, pipe_after

if TYPE_CHECKING:
    from typedmp.pipes._pipe import IterDataPipe

T_co = TypeVar("T_co", covariant=True)
U = TypeVar("U")

# In the signatures below, `Any` stands for a value whose type the file decides.


class RecordMethods(PipeBase[T_co]):
    """The methods of `IterDataPipe` that give the lines, rows and values in files."""

    @overload
    def readlines(
        self: PipeBase[tuple[str, files.Readable[str]]],
        *,
        return_path: Literal[True] = True,
        decode: Literal[False] = False,
        **options: Unpack[files.LineOptions],
    ) -> IterDataPipe[tuple[str, str]]: ...
    @overload
    def readlines(
        self: PipeBase[tuple[str, files.Readable[str]]],
        *,
        return_path: Literal[False],
        decode: Literal[False] = False,
        **options: Unpack[files.LineOptions],
    ) -> IterDataPipe[str]: ...
    @overload
    def readlines(
        self: PipeBase[tuple[str, files.Readable[bytes]]],
        *,
        return_path: Literal[True] = True,
        decode: Literal[False] = False,
        **options: Unpack[files.LineOptions],
    ) -> IterDataPipe[tuple[str, bytes]]: ...
    @overload
    def readlines(
        self: PipeBase[tuple[str, files.Readable[bytes]]],
        *,
        return_path: Literal[False],
        decode: Literal[False] = False,
        **options: Unpack[files.LineOptions],
    ) -> IterDataPipe[bytes]: ...
    @overload
    def readlines(
        self: PipeBase[tuple[str, files.AnyStream]],
        *,
        return_path: Literal[True] = True,
        decode: Literal[True],
        **options: Unpack[files.LineOptions],
    ) -> IterDataPipe[tuple[str, str]]: ...
    @overload
    def readlines(
        self: PipeBase[tuple[str, files.AnyStream]],
        *,
        return_path: Literal[False],
        decode: Literal[True],
        **options: Unpack[files.LineOptions],
    ) -> IterDataPipe[str]: ...
    def readlines(
        self,
        *,
        return_path: bool = True,
        decode: bool = False,
        **options: Unpack[files.LineOptions],
    ) -> IterDataPipe[Any]:
        r"""Give `(path, line)` for each line of each file. A line ends at LF or CRLF.

        Args:
            return_path: With False, give bare lines.
            decode: Give text, and not bytes, from a binary stream. Bytes come as the file has
                them, except that UTF-16 and UTF-32 become UTF-8.
            **options: `strip_newline`, `skip_blank`, `skip_lines`, `encoding`, `errors` and
                `max_record_size`.

        Raises:
            FormatError: On iteration, if a file is not text in its encoding, or a line is too long.

        Example:
            >>> from pathlib import Path
            >>> from typedmp.pipes import FileOpener
            >>> _ = Path("a.txt").write_text("one\ntwo\n")
            >>> list(FileOpener(["a.txt"]).readlines(return_path=False))
            ['one', 'two']
        """
        reader = files.ReadLines(decode=decode, **options)
        node = nodes.records("readlines", node_of(self), reader, options, return_path)
        return pipe_after(self, node)

    @overload
    def parse_csv(
        self: PipeBase[tuple[str, files.AnyStream]],
        *,
        return_path: Literal[False] = False,
        as_tuple: Literal[False] = False,
        **options: Unpack[files.CsvOptions],
    ) -> IterDataPipe[list[str]]: ...
    @overload
    def parse_csv(
        self: PipeBase[tuple[str, files.AnyStream]],
        *,
        return_path: Literal[True],
        as_tuple: Literal[False] = False,
        **options: Unpack[files.CsvOptions],
    ) -> IterDataPipe[tuple[str, list[str]]]: ...
    @overload
    def parse_csv(
        self: PipeBase[tuple[str, files.AnyStream]],
        *,
        return_path: Literal[False] = False,
        as_tuple: Literal[True],
        **options: Unpack[files.CsvOptions],
    ) -> IterDataPipe[tuple[str, ...]]: ...
    @overload
    def parse_csv(
        self: PipeBase[tuple[str, files.AnyStream]],
        *,
        return_path: Literal[True],
        as_tuple: Literal[True],
        **options: Unpack[files.CsvOptions],
    ) -> IterDataPipe[tuple[str, tuple[str, ...]]]: ...
    def parse_csv(
        self,
        *,
        return_path: bool = False,
        as_tuple: bool = False,
        **options: Unpack[files.CsvOptions],
    ) -> IterDataPipe[Any]:
        r"""Give the rows of each CSV file as lists of text, the header included.

        The separator is found from the file. Where a file can be read in two ways, an error
        names the option for each.

        Args:
            return_path: Give `(path, row)`.
            as_tuple: Give each row as a tuple.
            **options: `allow_ragged`, `skip_lines`, `skip_blank`, `skip_repeated_header`,
                `encoding`, `errors`, `max_record_size`, and the parameters of `csv.reader`, such
                as `delimiter`.

        Raises:
            FormatError: On iteration, if a file is damaged, ambiguous or of another format.

        Example:
            >>> from pathlib import Path
            >>> from typedmp.pipes import FileOpener
            >>> _ = Path("a.csv").write_text("item;price\ntea;2\n")
            >>> list(FileOpener(["a.csv"]).parse_csv())
            [['item', 'price'], ['tea', '2']]
        """
        node = nodes.records(
            "parse_csv", node_of(self), files.ParseCsv(**options), options, return_path, as_tuple
        )
        return pipe_after(self, node)

    @overload
    def parse_csv_as_dict(
        self: PipeBase[tuple[str, files.AnyStream]],
        *,
        return_path: Literal[False] = False,
        **options: Unpack[files.CsvDictOptions],
    ) -> IterDataPipe[dict[str, str]]: ...
    @overload
    def parse_csv_as_dict(
        self: PipeBase[tuple[str, files.AnyStream]],
        *,
        return_path: Literal[True],
        **options: Unpack[files.CsvDictOptions],
    ) -> IterDataPipe[tuple[str, dict[str, str]]]: ...
    def parse_csv_as_dict(
        self, *, return_path: bool = False, **options: Unpack[files.CsvDictOptions]
    ) -> IterDataPipe[Any]:
        r"""Give the rows of each CSV file as dictionaries, under the names in its header.

        Args:
            return_path: Give `(path, row)`.
            **options: `fieldnames` for a file without a header, `restval` to fill short rows, and
                those of `parse_csv` but `allow_ragged`.

        Raises:
            FormatError: On iteration, if a file is damaged, ambiguous or of another format.

        Example:
            >>> from pathlib import Path
            >>> from typedmp.pipes import FileOpener
            >>> _ = Path("a.csv").write_text("item,price\ntea,2\n")
            >>> list(FileOpener(["a.csv"]).parse_csv_as_dict())
            [{'item': 'tea', 'price': '2'}]
        """
        reader = files.ParseCsvAsDict(**options)
        node = nodes.records("parse_csv_as_dict", node_of(self), reader, options, return_path)
        return pipe_after(self, node)

    def parse_json_files(
        self: PipeBase[tuple[str, files.AnyStream]], **options: Unpack[files.JsonOptions]
    ) -> IterDataPipe[tuple[str, Any]]:
        """Give `(path, value)` for each JSON file.

        Args:
            **options: `encoding`, `errors`, `max_record_size`, and the hooks of `json.loads`.

        Raises:
            FormatError: On iteration, if a file is not JSON, or an object has a key twice.

        Example:
            >>> from pathlib import Path
            >>> from typedmp.pipes import FileOpener
            >>> _ = Path("a.json").write_text("[1, 2]")
            >>> list(FileOpener(["a.json"]).parse_json_files())
            [('a.json', [1, 2])]
        """
        return pipe_after(
            self, nodes.one_for_each("parse_json_files", node_of(self), files.ParseJson(**options))
        )

    @overload
    def parse_jsonl(
        self: PipeBase[tuple[str, files.AnyStream]],
        *,
        return_path: Literal[False] = False,
        **options: Unpack[files.JsonlOptions],
    ) -> IterDataPipe[Any]: ...
    @overload
    def parse_jsonl(
        self: PipeBase[tuple[str, files.AnyStream]],
        *,
        return_path: Literal[True],
        **options: Unpack[files.JsonlOptions],
    ) -> IterDataPipe[tuple[str, Any]]: ...
    def parse_jsonl(
        self, *, return_path: bool = False, **options: Unpack[files.JsonlOptions]
    ) -> IterDataPipe[Any]:
        r"""Give the value on each line of each JSON Lines file. Blank lines are passed over.

        Args:
            return_path: Give `(path, value)`.
            **options: `skip_lines`, and those of `parse_json_files`.

        Raises:
            FormatError: On iteration, if a line is not JSON, or an object has a key twice.

        Example:
            >>> from pathlib import Path
            >>> from typedmp.pipes import FileOpener
            >>> _ = Path("a.jsonl").write_text("[1]\n[2]\n")
            >>> list(FileOpener(["a.jsonl"]).parse_jsonl())
            [[1], [2]]
        """
        node = nodes.records(
            "parse_jsonl", node_of(self), files.ParseJsonl(**options), options, return_path
        )
        return pipe_after(self, node)

    @overload
    def parse_parquet(
        self: PipeBase[tuple[str, files.AnyStream] | files.StrPath],
        columns: Sequence[str] | None = None,
        *,
        return_path: Literal[False] = False,
    ) -> IterDataPipe[dict[str, Any]]: ...
    @overload
    def parse_parquet(
        self: PipeBase[tuple[str, files.AnyStream] | files.StrPath],
        columns: Sequence[str] | None = None,
        *,
        return_path: Literal[True],
    ) -> IterDataPipe[tuple[str, dict[str, Any]]]: ...
    def parse_parquet(
        self, columns: Sequence[str] | None = None, *, return_path: bool = False
    ) -> IterDataPipe[Any]:
        """Give a dictionary for each row of each Parquet file, which may be a path or opened.

        Workers share the row groups of a few files, and a resume goes straight to its row group.
        Names below a listed folder that start with `_` or `.`, as Spark writes, are passed over.

        Args:
            columns: The columns to read, by default all. `"a.b"` is a field of a struct.
            return_path: Give `(path, row)`.

        Raises:
            ImportError: If `pyarrow` is not installed.
            FormatError: On iteration, if a file is damaged, of another format or lacks a column.

        Example:
            >>> import pyarrow, pyarrow.parquet
            >>> from typedmp.pipes import FileLister
            >>> pyarrow.parquet.write_table(pyarrow.table({"x": [1, 2], "y": [3, 4]}), "a.parquet")
            >>> list(FileLister("a.parquet").parse_parquet(["y"]))
            [{'y': 3}, {'y': 4}]
        """
        reader = files.ParseParquet(columns)
        text = label("parse_parquet", columns=reader.columns, return_path=return_path)
        return pipe_after(self, nodes.parquet_rows(text, node_of(self), reader, return_path))

    def convert(self, row_type: type[U]) -> IterDataPipe[U]:
        r"""Check each record against `row_type`, and give an instance of it.

        A dictionary is matched to the fields by name, and a list by position. Text becomes a
        number, a bool or a date where the field is one. Columns without a field are left out.

        Args:
            row_type: A dataclass, a NamedTuple, a TypedDict, or another type that msgspec knows.

        Raises:
            TypeError: If `row_type` cannot be checked.
            ValueError: On iteration, for a record that does not fit. It shows the record and names
                the field. Straight after a reader it is a `FormatError`, with the file and line.

        Example:
            >>> from pathlib import Path
            >>> from typedmp.pipes import FileOpener
            >>> from typing import NamedTuple
            >>> class Row(NamedTuple):
            ...     item: str
            ...     price: float
            >>> _ = Path("a.csv").write_text("item,price\ntea,2\n")
            >>> list(FileOpener(["a.csv"]).parse_csv_as_dict().convert(Row))
            [Row(item='tea', price=2.0)]
        """
        text = label("convert", getattr(row_type, "__name__", row_type))
        return pipe_after(self, nodes.converting(text, node_of(self), row_type))
