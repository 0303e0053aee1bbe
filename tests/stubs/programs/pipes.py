"""A chain of torch's DataPipes keeps its element type."""

from typing import Any, assert_type

from torch import Tensor
from torch.utils.data import DataChunk, DataLoader, IterDataPipe
from torch.utils.data.datapipes.iter import (
    Batcher,
    Demultiplexer,
    FileLister,
    Forker,
    IterableWrapper,
    Mapper,
    Zipper,
)
from torch.utils.data.datapipes.map import SequenceWrapper
from torch.utils.data.graph_settings import apply_sharding


def numbers() -> IterDataPipe[int]:
    return IterableWrapper(range(4))


def words() -> IterDataPipe[str]:
    return IterableWrapper(["a", "bc"])


def show(number: int) -> str:
    return str(number)


def is_even(number: int) -> bool:
    return number % 2 == 0


def parity(number: int) -> int:
    return number % 2


def add_up(chunk: list[int]) -> int:
    return sum(chunk)


def test_chain() -> None:
    pipe = numbers().shuffle().sharding_filter().filter(is_even).map(show).batch(2)
    assert_type(next(iter(pipe)), DataChunk[str])
    assert_type(next(iter(pipe.unbatch())), str)
    assert_type(next(iter(apply_sharding(pipe, 1, 0))), DataChunk[str])
    assert_type(next(iter(numbers().batch(2).collate())), Tensor)
    assert_type(next(iter(numbers().batch(2).collate(add_up))), int)
    assert_type(next(iter(DataLoader(numbers().filter(is_even), batch_size=2))), Tensor)
    assert_type(next(iter(DataLoader(numbers().batch(2), collate_fn=len))), int)
    assert_type(next(iter(words().zip(numbers()).map(show, input_col=1))), Any)
    assert_type(next(iter(words().zip(numbers()).filter(is_even, input_col=1))), tuple[str, int])


def lambdas() -> None:
    # Not run: torch warns that a lambda cannot be pickled.
    assert_type(words().map(lambda word: len(word)), IterDataPipe[int])
    assert_type(numbers().filter(lambda n: n > 0).map(lambda n: n.bit_length()), IterDataPipe[int])


def test_combining() -> None:
    assert_type(next(iter(numbers().zip(words()))), tuple[int, str])
    assert_type(next(iter(numbers().concat(words()))), int | str)
    assert_type(next(iter(numbers().mux(numbers()))), int)
    assert_type(next(iter(numbers().fork(2)[0])), int)
    assert_type(next(iter(numbers().fork(1))), int)
    assert_type(next(iter(numbers().demux(2, parity)[0])), int)
    assert_type(next(iter(numbers().groupby(parity))), DataChunk[int])
    assert_type(next(iter(numbers().groupby(parity, keep_key=True))), tuple[int, DataChunk[int]])


def test_classes() -> None:
    assert_type(next(iter(Mapper(numbers(), show))), str)
    assert_type(next(iter(Batcher(numbers(), 2))), DataChunk[int])
    assert_type(next(iter(Zipper(numbers(), words()))), tuple[int, str])
    first, _ = Forker(numbers(), 2)
    even, _ = Demultiplexer(numbers(), 2, parity)
    assert [*first.map(show), *even.map(show)] == ["0", "1", "2", "3", "0", "2"]


def test_files() -> None:
    contents = FileLister(__file__).open_files("b").read_from_stream()
    assert_type(next(iter(contents)), tuple[str, Any])


def test_map_style() -> None:
    pipe = SequenceWrapper(range(4))
    assert_type(pipe.map(show)[0], str)
    assert_type(pipe.batch(2)[0], DataChunk[int])
    assert_type(pipe.zip(pipe.map(show))[0], tuple[int, str])
    assert_type(pipe.concat(pipe)[0], int)
    assert_type(next(iter(pipe.shuffle())), int)
    assert_type(next(iter(DataLoader(pipe))), Tensor)


def mistakes() -> None:
    words().map(show)  # error
    words().filter(is_even)  # error
    numbers().filter(parity)  # error
    numbers().batch(2).map(show)  # error
    numbers().unbatch()  # error
    numbers().open_files()  # error
    numbers().demux(2, show)  # error
    numbers().fork(2).map(show)  # error
    for number in numbers().shuffle():
        number.upper()  # error
