import datetime
import io
import json
from collections import deque
from itertools import islice
from typing import NamedTuple

import pyarrow
import pyarrow.parquet
import pytest

from tests.pipes.support import all_shards
from typedmp import DataLoader, get_worker_info
from typedmp.pipes import FileLister, FormatError, IterableWrapper

from .helpers import Trickle, parquet_bytes, peak_memory


class Row(NamedTuple):
    n: int


def write(folder, files=1, rows=40, group=5):
    for file in range(files):
        numbers = range(file * rows, (file + 1) * rows)
        data = parquet_bytes({"n": numbers, "text": map(str, numbers)}, row_group_size=group)
        (folder / f"{file:02}.parquet").write_bytes(data)
    return FileLister(folder)


def test_rows_are_pyarrows_from_a_path_or_any_stream(tmp_path):
    columns = {"day": [datetime.date(2024, 1, 2), None], "s": [{"a": 1, "b": [2]}, None]}
    data, path = parquet_bytes(columns), tmp_path / "a.parquet"
    path.write_bytes(data)
    expected, paths = pyarrow.table(columns).to_pylist(), FileLister(path)
    for pipe in paths, paths.open_files(), IterableWrapper([("a", Trickle(data))]):
        assert list(pipe.parse_parquet()) == expected
    assert next(iter(paths.parse_parquet(["s.a"], return_path=True))) == (
        str(path),
        {"s": {"a": 1}},
    )


def test_columns_are_checked(tmp_path):
    paths = write(tmp_path)
    assert list(next(iter(paths.parse_parquet(["text", "n"])))) == ["text", "n"]
    with pytest.raises(FormatError, match=r"00\.parquet: there is no column 'txt'.*'text'"):
        list(paths.parse_parquet(["n", "txt"]))
    for columns in ("n", [], ["n", "n"], [0]):
        with pytest.raises((TypeError, ValueError), match="columns must be"):
            paths.parse_parquet(columns)
    pyarrow.parquet.write_table(pyarrow.table([[1], [2]], ["a", "a"]), tmp_path / "00.parquet")
    with pytest.raises(FormatError, match="two columns are named 'a'"):
        list(paths.parse_parquet())


def test_damage_is_refused_by_name():
    data = parquet_bytes({"n": range(50)}, write_page_checksum=True, compression="none")
    changed = data[:100] + bytes([data[100] ^ 1]) + data[101:]
    for damaged in (b"", data[:-1], data[:4] + bytes(40) + data[44:], changed):
        with pytest.raises(FormatError, match=r"^shard: "):
            list(IterableWrapper([("shard", io.BytesIO(damaged))]).parse_parquet())


def with_worker(row):
    return row["n"], get_worker_info().id


@pytest.mark.parametrize(("files", "run"), [(1, 5), (3, 5), (8, 40)])
def test_workers_share_the_row_groups_of_few_files_and_else_the_files(tmp_path, files, run):
    rows = write(tmp_path, files).open_files().parse_parquet().map(with_worker)
    found = sorted(map(tuple, DataLoader(rows, None, num_workers=2)))
    assert found == [(n, n // run % 2) for n in range(files * 40)]


@pytest.mark.parametrize("files", [1, 5, 30])
@pytest.mark.parametrize("marked", [False, True])
def test_ranks_and_workers_get_each_row_once(tmp_path, files, marked):
    paths = write(tmp_path, files, rows=12, group=2).shuffle()
    rows = (paths.sharding_filter() if marked else paths).parse_parquet().convert(Row)
    shards = all_shards(rows, 3, ranks=2)
    assert sorted(row.n for shard in shards for row in shard) == list(range(files * 12))
    assert marked or {len(shard) for shard in shards} == {files * 2}


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("stop", [1, 10, 33, 79])
def test_a_resume_is_exact(tmp_path, workers, stop):
    rows = write(tmp_path, 2).shuffle().parse_parquet(["n"])
    first, second = (DataLoader(rows, None, num_workers=workers, seed=1) for _ in range(2))
    epoch = iter(first)
    seen = list(islice(epoch, stop))
    second.load_state_dict(json.loads(json.dumps(first.state_dict())))
    rest = list(epoch)
    assert list(second) == rest
    assert sorted(row["n"] for row in seen + rest) == list(range(80))


def test_a_resume_reads_no_earlier_row_group(tmp_path):
    rows, path = write(tmp_path).parse_parquet(["n"]), tmp_path / "00.parquet"
    first, second = DataLoader(rows, None), DataLoader(rows, None)
    epoch = iter(first)
    deque(islice(epoch, 32), 0)
    second.load_state_dict(first.state_dict())
    start = pyarrow.parquet.read_metadata(path).row_group(6).column(0).dictionary_page_offset
    path.write_bytes(bytes(start) + path.read_bytes()[start:])
    assert [row["n"] for row in second] == list(range(32, 40))


def test_memory_does_not_grow_with_the_row_group(tmp_path):
    texts = (f"{n:0500}" for n in range(40_000))
    (tmp_path / "a").write_bytes(parquet_bytes({"text": texts}, compression="none"))
    assert peak_memory(lambda: deque(FileLister(tmp_path).parse_parquet(), 0)) < 8_000_000


@pytest.mark.parametrize("wrap", [str, lambda text: [text], lambda text: {"inner": text}])
def test_a_long_value_that_is_stored_once_is_decoded_a_few_times_at_once(tmp_path, wrap):
    values = pyarrow.array([wrap("short"), wrap("x" * 200_000)])
    table = pyarrow.table({"text": values.take([0] + [1] * 400)})
    pyarrow.parquet.write_table(table, tmp_path / "a.parquet")
    del table
    before = pyarrow.total_allocated_bytes()
    rows = iter(FileLister(tmp_path).parse_parquet())
    assert next(rows) == {"text": wrap("short")}
    assert pyarrow.total_allocated_bytes() - before < 70_000_000
    assert sum(1 for _ in rows) == 400


def test_a_column_is_not_found_in_the_name_of_another(tmp_path):
    (tmp_path / "a").write_bytes(parquet_bytes({"n": [1], "a.b": [2]}))
    assert list(FileLister(tmp_path).parse_parquet(["a.b"])) == [{"a.b": 2}]
    with pytest.raises(FormatError, match="no column 'a'"):
        list(FileLister(tmp_path).parse_parquet(["n", "a"]))


@pytest.mark.parametrize("scheme", ["", "file://"])
def test_what_spark_leaves_beside_a_table_is_passed_over(tmp_path, scheme):
    folder = tmp_path / "_table"
    names = ["a.parquet", "_day=1/b.parquet", "_temporary/0/c.parquet", "_SUCCESS", ".a.crc"]
    for number, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(parquet_bytes({"n": [number]}) if number < 3 else b"")

    def numbers(paths, workers=0):
        rows = paths.shuffle().open_files().parse_parquet()
        return sorted(row["n"] for row in DataLoader(rows, None, num_workers=workers))

    root = scheme + folder.as_posix()
    assert len(list(FileLister(root, recursive=True))) == 5
    assert numbers(FileLister(root, recursive=True), workers=2) == [0, 1]
    assert numbers(FileLister(f"{root}/**/*.parquet")) == [0, 1]
    assert numbers(FileLister(f"{root}/_temp*/0/*")) == [2]
    assert numbers(FileLister(f"{root}/_temporary", recursive=True)) == [2]


def test_sparks_timestamps_keep_their_century(tmp_path):
    moments = [datetime.datetime(9999, 12, 31), datetime.datetime(1600, 1, 1, 2, 3, 4, 567891)]
    data = parquet_bytes({"at": moments}, use_deprecated_int96_timestamps=True, store_schema=False)
    (tmp_path / "a.parquet").write_bytes(data)
    assert [row["at"] for row in FileLister(tmp_path).parse_parquet()] == moments


@pytest.mark.parametrize("ids", [[5, 7, 9], [5, 9, 7]])
def test_a_named_index_of_pandas_is_a_column_however_it_is_stored(tmp_path, ids):
    frame = pytest.importorskip("pandas").DataFrame({"id": ids, "v": [1, 2, 3]})
    frame.set_index("id").to_parquet(tmp_path / "a.parquet", row_group_size=2)
    paths = FileLister(tmp_path)
    assert list(paths.parse_parquet()) == frame.to_dict("records")
    for columns in ["id"], ["v"], ["id", "v"]:
        assert list(paths.parse_parquet(columns)) == frame[columns].to_dict("records")
