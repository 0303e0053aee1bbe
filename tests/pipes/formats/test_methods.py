"""The readers as users reach them: through the methods of a pipe."""

import gzip
import hashlib
import io
import sys

import numpy as np
import pytest
import zstandard
from torch.utils.data.datapipes import iter as torch_pipes

from tests.pipes.support import items_of, read_shards
from typedmp._engine import PipeEpoch
from typedmp.pipes import FileLister, FileOpener, FormatError, IterableWrapper

from .helpers import open_files_in, parquet_bytes, tar_bytes, zip_bytes

MEMBERS = {"0.txt": b"a", "0.CLS": b"1", "1.txt": b"b", "1.CLS": b"2", "2.txt": b"c"}
LINES = b"1\n2\n3\n" * 30_000
CHAINS = {
    "read_from_stream": (LINES, lambda files: files.read_from_stream(1)),
    "readlines": (LINES, lambda files: files.readlines()),
    "parse_csv": (LINES, lambda files: files.parse_csv()),
    "parse_csv_as_dict": (LINES, lambda files: files.parse_csv_as_dict()),
    "parse_jsonl": (gzip.compress(LINES), lambda files: files.decompress().parse_jsonl()),
    "parse_parquet": (parquet_bytes({"n": range(9)}), lambda files: files.parse_parquet()),
    "load_from_zip": (zip_bytes(MEMBERS), lambda files: files.load_from_zip()),
    "webdataset": (tar_bytes(MEMBERS), lambda files: files.load_from_tar().webdataset()),
}


def files_of(folder, data, mode="b"):
    (folder / "file").write_bytes(data)
    return FileLister(str(folder)).open_files(mode)


@pytest.mark.parametrize("name", CHAINS)
def test_leaving_a_loop_closes_the_file(tmp_path, name):
    data, chain = CHAINS[name]
    pipe = chain(files_of(tmp_path, data))
    for _ in pipe:
        assert open_files_in(tmp_path)
        break
    assert not open_files_in(tmp_path)
    items = iter(pipe.header(1))
    assert len(list(items)) == 1
    assert not open_files_in(tmp_path)


@pytest.mark.parametrize("name", CHAINS)
def test_an_error_further_down_closes_the_file(tmp_path, name):
    data, chain = CHAINS[name]
    with pytest.raises(ZeroDivisionError) as caught:
        list(chain(files_of(tmp_path, data)).map(lambda _: 1 / 0))
    assert caught.tb is not None
    assert not open_files_in(tmp_path)


@pytest.mark.parametrize("mode", ["r", "b"])
@pytest.mark.parametrize("chunk", [None, 2])
def test_opening_and_reading_match_torch(tmp_path, mode, chunk):
    for name, data in {"a": b"one\r\ntwo\n", "b": b"", "c": b"three"}.items():
        (tmp_path / name).write_bytes(data)
    theirs = torch_pipes.FileOpener(torch_pipes.FileLister(str(tmp_path)), mode)
    ours = FileOpener(FileLister(str(tmp_path)), mode)
    with_data = ours.read_from_stream(chunk).filter(lambda file: file[1])
    assert list(with_data) == list(theirs.read_from_stream(chunk))


def test_records_come_in_torchdatas_shapes(tmp_path):
    files, path = files_of(tmp_path, b"[1,2]\n"), str(tmp_path / "file")
    assert list(files.readlines()) == [(path, b"[1,2]")]
    assert list(files.readlines(decode=True, return_path=False)) == ["[1,2]"]
    assert list(files.parse_csv(return_path=True)) == [(path, ["[1", "2]"])]
    assert list(files.parse_csv_as_dict(fieldnames=["a", "b"])) == [{"a": "[1", "b": "2]"}]
    assert list(files.parse_json_files()) == [(path, [1, 2])]
    assert list(files.parse_jsonl()) == [[1, 2]]


def test_members_are_read_after_a_shuffle_and_from_a_cache(tmp_path):
    members = files_of(tmp_path, tar_bytes(MEMBERS)).load_from_tar()
    assert sorted(stream.read() for _, stream in members.shuffle()) == sorted(MEMBERS.values())
    cached = members.in_memory_cache().read_from_stream()
    for _ in range(2):
        assert [data for _, data in cached] == list(MEMBERS.values())


def test_errors_arrive_as_they_are_and_bad_options_before_any_read(tmp_path):
    files = files_of(tmp_path, b"a,b\n1\n")
    with pytest.raises(FormatError, match="file, line 2"):
        list(files.parse_csv())
    with pytest.raises(ValueError, match="max_record_size"):
        files.parse_csv(max_record_size=0)
    with pytest.raises(ValueError, match="max_files"):
        files.webdataset(max_files=0)


def npy_bytes():
    file = io.BytesIO()
    np.save(file, np.arange(3))
    return file.getvalue()


FORMATS = {
    "Parquet": parquet_bytes({"n": [1]}),
    "zip": zip_bytes(MEMBERS),
    "tar": tar_bytes(MEMBERS),
    "zstd": zstandard.compress(b"1"),
    "NumPy": npy_bytes(),
    "JSON Lines": b'{"a": 1, "b": 2}\n{"a": 3, "b": 4}\n',
    "JSON": b'[\n  {"a": 1, "b": 2},\n  {"a": 3, "b": 4}\n]\n',
    "CSV": b"a,b\n1,2\n",
    "Markdown": b"```csv\na,b\n1,2\n```\n",
    "HTML": b"<!DOCTYPE html>\n<html>Sign in</html>\n",
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\nsize 7\n",
}
OWN_FORMATS = {
    "parse_csv": {"CSV"},
    "parse_jsonl": {"JSON Lines"},
    "parse_json_files": {"JSON"},
    "parse_parquet": {"Parquet"},
    "load_from_tar": {"tar", "zstd"},
    "load_from_zip": {"zip"},
    "decompress": {"tar", "zip", "zstd"},
}


@pytest.mark.parametrize("reader", OWN_FORMATS)
def test_a_reader_names_another_format(tmp_path, reader):
    for name in FORMATS.keys() - OWN_FORMATS[reader]:
        pipe = getattr(files_of(tmp_path, FORMATS[name]), reader)()
        with pytest.raises(FormatError, match=name):
            list(pipe.read_from_stream() if reader == "decompress" else pipe)


@pytest.mark.parametrize("text", ["PAR1,PAR2\n1,2\n", '{"a":1}\t3\n{"a":2}\t4\n', "<html>\t1\n"])
def test_a_table_that_starts_like_another_format_is_read(tmp_path, text):
    expected = [line.replace("\t", ",").split(",") for line in text.splitlines()]
    assert list(files_of(tmp_path, text.encode()).parse_csv()) == expected


def test_a_missing_extra_gives_the_install_command(tmp_path, monkeypatch):
    files = files_of(tmp_path, FORMATS["zstd"])
    monkeypatch.setitem(sys.modules, "aiohttp", None)
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.raises(ImportError, match="pip install aiohttp"):
        list(FileOpener(["http://127.0.0.1/a"]).readlines())
    with pytest.raises(ImportError, match="pip install pyarrow"):
        files.parse_parquet()


@pytest.mark.parametrize("pack", [tar_bytes, zip_bytes])
def test_an_empty_member_is_not_lost(tmp_path, pack):
    files = files_of(tmp_path, pack({"0.jpg": b"x", "0.txt": b"", "1.txt": b""}))
    members = files.load_from_tar() if pack is tar_bytes else files.load_from_zip()
    assert [data for _, data in members.read_from_stream()] == [b"x", b"", b""]
    assert [sample[".txt"] for sample in members.read_from_stream().webdataset()] == [b"", b""]


@pytest.mark.parametrize(("mode", "empty"), [("r", ""), ("b", b"")])
def test_an_empty_file_stays_in_its_sample(tmp_path, mode, empty):
    (tmp_path / "0.cls").write_text("1")
    (tmp_path / "0.txt").touch()
    contents = FileLister(tmp_path).open_files(mode).read_from_stream().map(tuple)
    assert next(iter(contents.webdataset()))[".txt"] == empty
    assert [len(data) for _, data in contents] == [1, 0]


def test_an_epoch_that_the_release_began_goes_on_without_its_empty_files(tmp_path):
    for name in "abc":
        (tmp_path / name).write_text(name.strip("b"))
    texts = FileLister(tmp_path).open_files().read_from_stream().map(lambda file: file[1])
    for rule, expected in (1, ["a", "c"]), (2, ["a", "", "c"]):
        [shard] = read_shards(texts, PipeEpoch(0, split_rule=rule))
        assert items_of(shard) == expected


@pytest.mark.parametrize("mode", ["r", "b"])
def test_a_checked_file_can_still_be_read(tmp_path, mode):
    files, path = files_of(tmp_path, b"a\r\n", mode), tmp_path / "file"
    right = {path: hashlib.sha256(b"a\r\n").hexdigest().upper()}
    assert list(files.check_hash(right).read_from_stream()) == list(files.read_from_stream())
    with pytest.raises(RuntimeError, match=r"file: its md5 is \w+, not 00"):
        list(files.check_hash({path: "00"}, "md5"))
    with pytest.raises(FormatError, match="no hash"):
        list(files.check_hash({}))
    with pytest.raises(ValueError, match="hash_type"):
        files.check_hash(right, "crc")


def test_data_and_a_users_stream_are_checked_too():
    hashes = {"a": hashlib.md5(b"x").hexdigest()}
    data = [("a", b"x"), ("a", "x")]
    assert list(IterableWrapper(data).check_hash(hashes, "md5")) == data
    streams = IterableWrapper([("a", io.BytesIO(b"x"))])
    assert [s.read() for _, s in streams.check_hash(hashes, "md5")] == [b"x"]
    assert [s.read() for _, s in streams.check_hash(hashes, "md5", rewind=False)] == [b""]
