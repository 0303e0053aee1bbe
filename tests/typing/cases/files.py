"""The types that the file readers give."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TextIO, TypedDict, assert_type

from typedmp.pipes import FileLister, FileOpener, IterableWrapper, IterDataPipe


@dataclass
class AsClass:
    text: str


class AsTuple(NamedTuple):
    text: str


class AsDict(TypedDict):
    text: str


def test_opening() -> None:
    paths = IterableWrapper(["part-{0..3}.zst"]).shard_expand()
    assert_type(paths, IterDataPipe[str])
    options = {"anon": True}
    text = paths.open_files(cache=Path("cache"), cache_size=1 << 30, storage_options=options)
    assert_type(text, IterDataPipe[tuple[str, TextIO]])
    assert_type(text.check_hash({}), IterDataPipe[tuple[str, TextIO]])
    binary = FileOpener(FileLister("*.zst", storage_options=options), "b", cache="cache", retries=9)
    assert_type(binary.check_hash({}, "md5"), IterDataPipe[tuple[str, BinaryIO]])
    assert_type(binary.read_from_stream().check_hash({}), IterDataPipe[tuple[str, bytes]])
    assert_type(binary.decompress("zstd"), IterDataPipe[tuple[str, BinaryIO]])


def test_records() -> None:
    paths = FileLister("*.parquet")
    files = paths.open_files()
    assert_type(paths.parse_parquet(), IterDataPipe[dict[str, Any]])
    assert_type(files.parse_parquet(["text"]), IterDataPipe[dict[str, Any]])
    assert_type(files.parse_parquet(return_path=True), IterDataPipe[tuple[str, dict[str, Any]]])
    assert_type(files.parse_csv_as_dict().convert(AsClass), IterDataPipe[AsClass])
    assert_type(files.parse_jsonl().convert(AsTuple), IterDataPipe[AsTuple])
    assert_type(files.parse_parquet().convert(AsDict), IterDataPipe[AsDict])
    assert_type(files.parse_csv().convert(AsClass).map(lambda row: row.text), IterDataPipe[str])
