"""The readers' keyword options, for signatures of the form `**options: Unpack[...]`."""

import csv
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypedDict

StrPath: TypeAlias = str | os.PathLike[str]
BinaryMode: TypeAlias = Literal["b", "rb"]
TextMode: TypeAlias = Literal["r", "t", "rt"]
FileType: TypeAlias = Literal["gzip", "bz2", "lzma", "zstd", "tar", "zip"]


class ListOptions(TypedDict, total=False):
    """How a folder is listed."""

    recursive: bool
    abspath: bool
    non_deterministic: bool
    storage_options: Mapping[str, object] | None
    retries: int


class OpenOptions(TypedDict, total=False):
    """How a URL is opened."""

    storage_options: Mapping[str, object] | None
    retries: int
    cache: StrPath | None
    cache_size: int


class TextOptions(TypedDict, total=False):
    """How a stream is decoded and cut into lines."""

    skip_lines: int
    encoding: str | None
    errors: str
    max_record_size: int


class LineOptions(TextOptions, total=False):
    """The options of `readlines`."""

    strip_newline: bool
    skip_blank: bool


class TableOptions(TextOptions, total=False):
    """The options that both CSV readers take."""

    skip_blank: bool | None
    skip_repeated_header: bool | None
    decode: Literal[True]
    dialect: str | type[csv.Dialect] | None
    delimiter: str | None
    quotechar: str | None
    escapechar: str | None
    doublequote: bool
    skipinitialspace: bool
    quoting: int
    strict: bool


class CsvOptions(TableOptions, total=False):
    """The options of `parse_csv`."""

    allow_ragged: bool


class CsvDictOptions(TableOptions, total=False):
    """The options of `parse_csv_as_dict`."""

    fieldnames: Sequence[str] | None
    restval: str | None


class JsonOptions(TypedDict, total=False):
    """The options of `parse_json_files`. The hooks are those of `json.loads`."""

    encoding: str | None
    errors: str
    max_record_size: int
    # Any: the values come from the file, and only the hook's author knows them.
    object_hook: Callable[[dict[str, Any]], object] | None
    object_pairs_hook: Callable[[list[tuple[str, Any]]], object] | None
    parse_float: Callable[[str], object] | None
    parse_int: Callable[[str], object] | None
    parse_constant: Callable[[str], object] | None
    strict: bool


class JsonlOptions(JsonOptions, total=False):
    """The options of `parse_jsonl`."""

    skip_lines: int


class ArchiveOptions(TypedDict, total=False):
    """The options of `load_from_tar` and `load_from_zip`."""

    max_member_size: int
    max_header_size: int
    spool_size: int
    skip_links: bool
