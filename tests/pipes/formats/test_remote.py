"""Reading URLs from a server that drops connections, refuses requests or ignores ranges."""

import gzip
import io
import json
import random

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

from typedmp import DataLoader
from typedmp.pipes import FileLister, FileOpener, FormatError

from .helpers import parquet_bytes, tar_bytes, zip_bytes

DATA = random.Random(0).randbytes(300_000)


def read(url, **options):
    [(_, data)] = FileOpener([url], "b", **options).read_from_stream()
    return data


@pytest.mark.parametrize("drop_after", [3000, 100_000])
def test_a_dropped_connection_goes_on_from_its_last_byte(server, drop_after):
    server.files["a"], server.drop_after = DATA, drop_after
    assert read(server.url + "a", retries=1) == DATA
    assert [each.start for each in server.requests] == list(range(0, len(DATA), drop_after))


def test_a_server_without_ranges_is_read_again_up_to_the_drop(server):
    server.files["a"], server.takes_ranges, server.drop_after = DATA * 20, False, 100_000
    [(_, stream)] = FileOpener([server.url + "a"], "b")
    head = stream.read(1000)
    server.drop_after = None
    assert head + stream.read() == DATA * 20
    assert len(server.requests) == 2


def test_failures_that_may_pass_are_retried_and_others_are_named(server):
    url, server.files["a"] = server.url + "a", b"x"
    server.faults["a"] = [503, "drop", 429]
    assert read(url) == b"x"
    server.faults["a"] = [503] * 9
    with pytest.raises(ConnectionError, match=f"{url}: .*503.*retries=1"):
        read(url, retries=1)
    assert len(server.faults["a"]) == 7
    with pytest.raises(FileNotFoundError, match=url + "b"):
        read(url + "b")


def test_a_connection_that_never_gets_further_ends_in_an_error(server):
    server.files["a"], server.drop_after = DATA, 0
    with pytest.raises(ConnectionError, match="retries=1"):
        read(server.url + "a", retries=1)


def test_two_versions_of_a_file_are_not_spliced(server):
    server.files["a"], server.drop_after = DATA, 100_000
    [(_, stream)] = FileOpener([server.url + "a"], "b")
    with stream:
        stream.read(10)
        server.files["a"] = DATA[::-1]
        with pytest.raises(FormatError, match="changed"):
            stream.read()


def test_storage_options_reach_the_server_and_stay_out_of_the_state(server):
    server.files["a.jsonl"], server.token = b"1\n2\n", "Bearer s3cret"
    url, options = server.url + "a.jsonl?v=1", {"headers": {"Authorization": server.token}}
    with pytest.raises(PermissionError, match=r"401.*storage_options"):
        read(url)
    paths = FileLister(url, "*.jsonl", storage_options=options)
    pipe = paths.open_files(storage_options=options).parse_jsonl()
    loader = DataLoader(pipe, None)
    assert list(loader) == [1, 2]
    assert "s3cret" not in repr(pipe) + json.dumps(loader.state_dict())


MEMBERS = {"a": DATA, "b": b"", "c": DATA[:9]}
PACKED = {
    "tar": (gzip.compress(tar_bytes(MEMBERS)), lambda f: f.load_from_tar().read_from_stream()),
    "zip": (zip_bytes(MEMBERS), lambda files: files.load_from_zip().read_from_stream()),
    "parquet": (
        parquet_bytes({"name": MEMBERS, "data": MEMBERS.values()}, row_group_size=1),
        lambda files: files.parse_parquet().map(lambda row: tuple(row.values())),
    ),
}


@pytest.mark.parametrize("kind", PACKED)
@pytest.mark.parametrize(
    "trait", [{}, {"drop_after": 50_000}, {"takes_ranges": False}, {"tells_size": False}], ids=str
)
def test_readers_that_stream_and_that_seek_work_on_any_server(server, kind, trait):
    server.files["a"], reader = PACKED[kind]
    vars(server).update(trait)
    found = reader(FileOpener([server.url + "a"], "b"))
    assert [data for _, data in found] == list(MEMBERS.values())


def test_an_empty_file_is_read(server):
    server.files["a"] = b""
    [(_, stream)] = FileOpener([server.url + "a"], "b")
    assert (stream.seek(0, io.SEEK_END), stream.read()) == (0, b"")


def test_only_the_chosen_parquet_columns_are_downloaded(server):
    wide = [DATA * 4, DATA[::-1] * 4]
    server.files["a"] = parquet_bytes({"n": [1, 2], "wide": wide}, compression="none")
    assert list(FileOpener([server.url + "a"]).parse_parquet(["n"])) == [{"n": 1}, {"n": 2}]
    assert sum(each.sent for each in server.requests) < len(server.files["a"]) / 10


def test_workers_and_the_training_process_each_have_their_own_connections(server):
    server.files |= {f"{n}.jsonl": b"%d\n" % n for n in range(4)}
    pipe = FileLister(server.url + "{0..3}.jsonl").open_files().parse_jsonl()
    for workers in (0, 2, 0):
        assert sorted(DataLoader(pipe, None, num_workers=workers)) == [0, 1, 2, 3]
    assert len(server.requests) == 12


class Flaky(MemoryFileSystem):
    """A file system whose files fail after every `limit` bytes."""

    protocol = "flaky"

    def _open(self, path, mode, **options):
        return FlakyFile(self.storage_options["limit"])


class FlakyFile:
    size = len(DATA)

    def __init__(self, limit):
        self.left, file = limit, io.BytesIO(DATA)
        self.seek, self.close, self._read = file.seek, file.close, file.read

    def read(self, size):
        if not self.left:
            raise ConnectionResetError
        data = self._read(min(size, self.left))
        self.left -= len(data)
        return data


def test_any_file_system_is_retried_and_takes_its_options():
    fsspec.register_implementation("flaky", Flaky, clobber=True)
    assert read("flaky://a", storage_options={"limit": 70_000}) == DATA
