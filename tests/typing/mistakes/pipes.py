"""Mistakes in a chain of pipes."""

from typedmp.pipes import DataLoader2, FileLister, IterDataPipe, MapDataPipe, SampleMultiplexer


def shout(word: str) -> str:
    return word.upper()


def add(left: int, right: int) -> int:
    return left + right


def steps(numbers: IterDataPipe[int], words: IterDataPipe[str], table: MapDataPipe[int]) -> None:
    numbers.shufle()  # error
    numbers.map(shout)  # error
    numbers.map(lambda n: n.upper())  # error
    numbers.filter(lambda n: n.startswith("a"))  # error
    numbers.map(lambda n: n + 1).filter(lambda n: n > 0).map(shout)  # error
    words.batch(2).map(shout)  # error
    numbers.unbatch()  # error
    numbers.batch("8")  # error
    numbers.shuffle(100)  # error
    numbers.zip(words).starmap(add)  # error
    numbers.zip(table)  # error
    table.filter(bool)  # error
    words.pack(8)  # error
    numbers.pack(8)  # error
    numbers.batch(2).pack(8).map(lambda row: row.token)  # error
    numbers.max_token_bucketize(8, shout)  # error
    numbers.zip_with_map(words, abs)  # error
    numbers.zip_longest(numbers).starmap(add)  # error
    numbers.in_batch_shuffle()  # error
    numbers.add_index()  # error
    numbers.drop(0)  # error
    numbers.rows2columnar()  # error


def files() -> None:
    paths = FileLister(".")
    paths.parse_csv()  # error
    paths.open_files().load_from_tar()  # error
    paths.open_files("w")  # error
    paths.open_files().parse_csv(delimiter=1)  # error


def loading(numbers: IterDataPipe[int]) -> None:
    DataLoader2([1, 2])  # error
    for batch in DataLoader2(numbers.batch(2)):
        shout(batch)  # error


def mixtures(numbers: IterDataPipe[int]) -> None:
    numbers.named(1)  # error
    SampleMultiplexer({numbers: "half"})  # error
    SampleMultiplexer({numbers: str})  # error
    SampleMultiplexer({numbers: 1}, size=len)  # error
