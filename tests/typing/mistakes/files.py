"""Mistakes with the file readers."""

from typing import NamedTuple

from typedmp.pipes import IterDataPipe


class Row(NamedTuple):
    text: str


def files(paths: IterDataPipe[str], numbers: IterDataPipe[int]) -> None:
    numbers.shard_expand()  # error
    numbers.parse_parquet()  # error
    paths.check_hash({})  # error
    paths.open_files().decode()  # error
    paths.open_files().webdataset().decode({".png": "grey"})  # error
    paths.open_files(cache=True)  # error
    paths.open_files().decompress("zst")  # error
    paths.parse_parquet([0])  # error
    paths.parse_parquet().convert(Row("a"))  # error
    paths.parse_parquet().convert(Row).map(lambda row: row.txet)  # error
