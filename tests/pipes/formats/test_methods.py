"""The readers as users reach them: through the methods of a pipe."""

import gzip

import pytest
from torch.utils.data.datapipes import iter as torch_pipes

from typedmp.pipes import FileLister, FileOpener, FormatError

from .helpers import open_files_in, tar_bytes, zip_bytes

MEMBERS = {"0.txt": b"a", "0.CLS": b"1", "1.txt": b"b", "1.CLS": b"2", "2.txt": b"c"}
LINES = b"1\n2\n3\n" * 30_000
CHAINS = {
    "read_from_stream": (LINES, lambda files: files.read_from_stream(1)),
    "readlines": (LINES, lambda files: files.readlines()),
    "parse_csv": (LINES, lambda files: files.parse_csv()),
    "parse_csv_as_dict": (LINES, lambda files: files.parse_csv_as_dict()),
    "parse_jsonl": (gzip.compress(LINES), lambda files: files.decompress().parse_jsonl()),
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
    assert list(ours.read_from_stream(chunk)) == list(theirs.read_from_stream(chunk))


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
