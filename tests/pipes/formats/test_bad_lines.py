"""Under `skip_errors`, a bad line costs one record."""

import gzip
from itertools import islice

import pytest

from typedmp import DataLoader
from typedmp.pipes import FileLister, FormatError, IterableWrapper

GOOD = {"parse_jsonl": b"[%d, 1]", "parse_csv": b"%d,1", "parse_csv_as_dict": b"%d,1"}
OPTIONS = {"parse_csv_as_dict": {"fieldnames": ["a", "b"]}}
BAD = {
    "cut": b"[3",
    "wide": b"1,2,3",
    "open quote": b'1,"a',
    "text after a quote": b'1,"a"b',
    "not UTF-8": b"1,caf\xe9",
    "NUL": b"1,\0",
    "too long": b"1," + b"2" * 5000,
}


def records(folder, reader, bad, places):
    lines = [bad if number in places else GOOD[reader] % number for number in range(300)]
    (folder / "data").write_bytes(b"\n".join(lines))
    options = OPTIONS.get(reader, {})
    return getattr(FileLister(folder).open_files(), reader)(max_record_size=500, **options)


def number_of(record):
    return int(record["a"] if isinstance(record, dict) else record[0])


@pytest.mark.parametrize("places", [[1], [3, 150, 151], [299]], ids=str)
@pytest.mark.parametrize("bad", BAD)
@pytest.mark.parametrize("reader", GOOD)
def test_only_the_bad_lines_are_lost(tmp_path, reader, bad, places, caplog):
    pipe = records(tmp_path, reader, BAD[bad], places)
    loader = DataLoader(pipe, None, skip_errors=len(places))
    assert list(map(number_of, loader)) == [n for n in range(300) if n not in places]
    assert loader.stats().skipped == len(places)
    assert f"line {places[-1] + 1} of" in caplog.text
    with pytest.raises(FormatError) as caught:
        list(pipe)
    assert caught.value.line == places[0] + 1


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("reader", ["parse_jsonl", "parse_csv"])
def test_a_bad_line_keeps_its_place_through_a_zip_and_a_resume(tmp_path, reader, workers):
    pairs = records(tmp_path, reader, b"[3", [4, 20]).zip(IterableWrapper(range(300)))
    first, second = (DataLoader(pairs, None, num_workers=workers, skip_errors=2) for _ in "ab")
    seen = list(islice(first, 10))
    second.load_state_dict(first.state_dict())
    found = sorted((number_of(record), number) for record, number in seen + list(second))
    assert found == [(n, n) for n in range(300) if n not in (4, 20)]


@pytest.mark.parametrize(
    ("reader", "data", "kept"),
    [
        ("parse_jsonl", b"[\n1,\n2\n]\n", []),
        ("parse_csv_as_dict", b"caf\xe9,b\n1,2\n3,4\n", []),
        ("parse_csv", b'"a\nb\nc",1\n2,"cut\nin,two\n', [["a\nb\nc", "1"]]),
    ],
    ids=["another format", "bad header", "open quote among long values"],
)
def test_where_records_cannot_be_told_apart_the_rest_is_lost(tmp_path, reader, data, kept):
    (tmp_path / "data").write_bytes(data)
    loader = DataLoader(getattr(FileLister(tmp_path).open_files(), reader)(), None, skip_errors=1)
    assert list(loader) == kept


def test_a_damaged_compressed_stream_costs_its_rest(tmp_path):
    (tmp_path / "a").write_bytes(gzip.compress(b"1\n" * 1000) + gzip.compress(b"2\n22")[:-9])
    (tmp_path / "b").write_bytes(gzip.compress(b"3\n"))
    values = FileLister(tmp_path).open_files("b").decompress().parse_jsonl()
    found = list(DataLoader(values, None, skip_errors=1))
    assert (found[0], found[-1], 22 in found) == (1, 3, False)
