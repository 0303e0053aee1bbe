"""The element type flows through a whole chain."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, TextIO, assert_type

import numpy as np
import torch
from typing_extensions import TypeIs

from typedmp.pipes import (
    DataLoader2,
    FileLister,
    FileOpener,
    InProcessReadingService,
    IterableWrapper,
    IterDataPipe,
    MapDataPipe,
    Packed,
    SampleMultiplexer,
    SequenceWrapper,
)


def numbers() -> IterDataPipe[int]:
    return IterableWrapper(range(8))


def words() -> IterDataPipe[str]:
    return numbers().map(lambda n: str(n))


def is_text(value: int | str) -> TypeIs[str]:
    return isinstance(value, str)


def halved(n: int) -> float | None:
    return n / 2 if n % 2 else None


def repeated(n: int, word: str) -> bytes:
    return word.encode() * n


def pairs(items: Iterator[int]) -> Iterator[tuple[int, int]]:
    return zip(items, items, strict=False)


def spelt(batch: list[int]) -> list[str]:
    return [str(n) for n in batch]


class Letters(IterDataPipe[str]):
    def __iter__(self) -> Iterator[str]:
        yield from "abc"


def test_lambdas() -> None:
    chain = numbers().map(lambda n: bytes(n)).filter(lambda b: b.isascii()).map(lambda b: b.hex())
    assert_type(chain, IterDataPipe[str])
    for batch in chain.shuffle().sharding_filter().batch(2).prefetch():
        assert_type(batch, list[str])
    assert_type(words().flatmap(lambda word: word.encode()), IterDataPipe[int])
    assert_type(words().threadpool_map(lambda word: len(word)), IterDataPipe[int])
    assert_type(Letters().map(lambda letter: ord(letter)), IterDataPipe[int])


def test_functions() -> None:
    assert_type(numbers().zip(words()).starmap(repeated), IterDataPipe[bytes])
    assert_type(numbers().map_batches(spelt, 2), IterDataPipe[str])
    assert_type(numbers().apply(pairs), IterDataPipe[tuple[int, int]])
    assert_type(numbers().batch(2).collate(spelt), IterDataPipe[list[str]])
    assert_type(numbers().enumerate().map(abs, input_col=1), IterDataPipe[Any])


def test_narrowing() -> None:
    mixed = numbers().concat(words())
    assert_type(mixed, IterDataPipe[int | str])
    assert_type(mixed.narrow(is_text), IterDataPipe[str])
    assert_type(mixed.of_type(int), IterDataPipe[int])
    assert_type(numbers().map(halved).drop_none(), IterDataPipe[float])


def test_groups() -> None:
    assert_type(numbers().batch(2).unbatch(), IterDataPipe[int])
    assert_type(numbers().batch(2).batch(2).unbatch(2), IterDataPipe[int])
    assert_type(numbers().batch(2).flatmap(), IterDataPipe[int])
    assert_type(numbers().bucketbatch(2), IterDataPipe[list[int]])
    assert_type(words().groupby(lambda word: len(word)), IterDataPipe[list[str]])
    keyed = words().groupby(lambda word: len(word), keep_key=True)
    assert_type(keyed, IterDataPipe[tuple[int, list[str]]])
    assert_type(words().enumerate(), IterDataPipe[tuple[int, str]])


def test_several_pipes() -> None:
    assert_type(numbers().zip(words(), numbers()), IterDataPipe[tuple[int, str, int]])
    assert_type(numbers().mux(words()), IterDataPipe[int | str])
    joined = numbers().zip_with_iter(words(), lambda n: n, lambda word: int(word))
    assert_type(joined, IterDataPipe[tuple[int, str]])
    assert_type(joined.unzip(2), tuple[IterDataPipe[int], IterDataPipe[str]])
    assert_type(numbers().fork(2), list[IterDataPipe[int]])
    assert_type(numbers().demux(2, lambda n: n % 2), list[IterDataPipe[int]])
    assert_type(numbers().random_split({"a": 0.5, "b": 0.5}, 0), list[IterDataPipe[int]])
    assert_type(numbers().random_split({"a": 0.5, "b": 0.5}, 0, target="a"), IterDataPipe[int])
    assert_type(SampleMultiplexer({numbers(): 1.0, numbers(): 2.0}).header(), IterDataPipe[int])
    staged = SampleMultiplexer({words().named("a"): 1, words(): lambda n: n / 9}, size=len)
    assert_type(staged.header(), IterDataPipe[str])
    assert_type(
        SampleMultiplexer({words(): 1}, size=lambda w: w.count("a")).header(), IterDataPipe[str]
    )


def test_map_style() -> None:
    table = SequenceWrapper(range(4)).map(lambda n: str(n))
    assert_type(table[0], str)
    assert_type(table.zip(table).batch(2), MapDataPipe[list[tuple[str, str]]])
    assert_type(table.shuffle(), IterDataPipe[str])
    assert_type(words().enumerate().to_map_datapipe(), MapDataPipe[str])


def test_columns_chosen_at_run_time() -> None:
    pairs = words().enumerate()
    assert_type(pairs.threadpool_map(str, input_col=0), IterDataPipe[Any])
    assert_type(pairs.map_batches(lambda column: [len(column)], 2, input_col=0), IterDataPipe[int])


def test_tokens() -> None:
    rows = words().map(lambda word: [ord(letter) for letter in word]).pack(8)
    assert_type(rows, IterDataPipe[Packed])
    assert_type(next(iter(rows)).segment_ids, torch.Tensor)
    assert_type(numbers().map(lambda n: torch.arange(n)).pack(8), IterDataPipe[Packed])
    assert_type(numbers().map(lambda n: np.zeros(n, np.uint16)).pack(8), IterDataPipe[Packed])
    assert_type(words().max_token_bucketize(8), IterDataPipe[list[str]])
    assert_type(numbers().max_token_bucketize(8, lambda n: n // 2), IterDataPipe[list[int]])


def test_torchdatas_small_steps() -> None:
    table = SequenceWrapper(range(8)).map(lambda n: str(n)).in_memory_cache()
    assert_type(table, MapDataPipe[str])
    assert_type(numbers().zip_with_map(table, lambda n: n // 2), IterDataPipe[tuple[int, str]])
    assert_type(numbers().zip_with_map(table, lambda n: n, repeated), IterDataPipe[bytes])
    keyed = numbers().zip_with_map(table, lambda n: n // 2, keep_key=True)
    assert_type(keyed, IterDataPipe[tuple[int, tuple[int, str]]])
    assert_type(numbers().zip_longest(words()), IterDataPipe[tuple[int | None, str | None]])
    filled = numbers().zip_longest(words(), fill_value=bytes(1))
    assert_type(filled, IterDataPipe[tuple[int | bytes, str | bytes]])
    assert_type(numbers().mux_longest(words()), IterDataPipe[int | str])
    assert_type(words().repeat(2), IterDataPipe[str])
    assert_type(words().batch(2).in_batch_shuffle(), IterDataPipe[list[str]])
    assert_type(words().round_robin_demux(2), list[IterDataPipe[str]])


def record(word: str) -> dict[str, str]:
    return {"word": word}


def unknown(word: str) -> Any:
    return {"word": word}


def test_columns() -> None:
    records, lists = words().map(record), words().batch(2)
    assert_type(records.add_index(), IterDataPipe[dict[str, str | int]])
    assert_type(records.drop("word"), IterDataPipe[dict[str, str]])
    assert_type(records.slice(["word"]), IterDataPipe[dict[str, str]])
    assert_type(lists.drop([0]), IterDataPipe[list[str]])
    assert_type(words().zip(words()).slice(0, 1), IterDataPipe[tuple[str, ...]])
    assert_type(words().enumerate().flatten(), IterDataPipe[tuple[Any, ...]])
    assert_type(records.batch(2).rows2columnar(), IterDataPipe[dict[str, list[str]]])
    assert_type(lists.batch(2).rows2columnar(["a", "b"]), IterDataPipe[dict[str, list[str]]])
    assert_type(words().map(unknown).drop("word"), IterDataPipe[Any])
    assert_type(lists.flatmap(input_col=0), IterDataPipe[Any])


def test_files() -> None:
    with tempfile.TemporaryDirectory() as folder:
        paths = FileLister(Path(folder), "*.csv")
        text, binary = paths.open_files(), paths.open_files("b")
        assert_type(text, IterDataPipe[tuple[str, TextIO]])
        assert_type(FileOpener(paths, "b").decompress(), IterDataPipe[tuple[str, BinaryIO]])
        assert_type(FileOpener(paths).read_from_stream(), IterDataPipe[tuple[str, str]])
        assert_type(binary.readlines(), IterDataPipe[tuple[str, bytes]])
        assert_type(binary.readlines(decode=True, return_path=False), IterDataPipe[str])
        assert_type(text.parse_csv(delimiter=";"), IterDataPipe[list[str]])
        assert_type(text.parse_csv_as_dict(), IterDataPipe[dict[str, str]])
        assert_type(text.parse_jsonl(return_path=True), IterDataPipe[tuple[str, Any]])
        samples = binary.load_from_tar().read_from_stream().webdataset()
        assert_type(samples, IterDataPipe[dict[str, bytes | str]])
        assert_type(samples.decode({".wav": len}), IterDataPipe[dict[str, Any]])
        assert_type(binary.load_from_tar().webdataset().decode(), IterDataPipe[dict[str, Any]])


def test_loader() -> None:
    with DataLoader2(words().batch(2), reading_service=InProcessReadingService()) as loader:
        assert_type(loader, DataLoader2[list[str]])
        assert_type(next(iter(loader)), list[str])
        iter(loader).limit(1)
