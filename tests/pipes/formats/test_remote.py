"""Reading URLs from a server that drops connections, refuses requests or ignores ranges."""

import email.utils
import gzip
import io
import json
import logging
import os
import random
import socket
import time
import traceback
import zlib
from concurrent.futures import ThreadPoolExecutor

import fsspec
import pytest
import zstandard
from fsspec.implementations.memory import MemoryFileSystem

from typedmp import DataLoader
from typedmp.pipes import FileLister, FileOpener, FormatError, IterableWrapper
from typedmp.pipes._formats.locations import stores

from .helpers import parquet_bytes, tar_bytes, zip_bytes

DATA = random.Random(0).randbytes(300_000)


def read(url, **options):
    [(_, data)] = FileOpener([url], "b", **options).read_from_stream()
    return data


@pytest.mark.parametrize("drop_after", [3000, 100_000])
def test_a_dropped_connection_goes_on_from_its_last_byte(server, drop_after):
    server.files["a"], server.drop_after = DATA, drop_after
    assert read(server.url + "a", retries=1) == DATA
    starts = [each.start for each in server.requests]
    assert starts == sorted(set(starts))
    assert len(starts) <= 2 * len(DATA) / drop_after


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


ENCODED = {"extra_headers": {"Content-Encoding": "gzip"}}
SERVERS = [{}, {"takes_ranges": False}, {"tells_etag": False}, {"tells_size": False}]
SERVERS += [{"tells_etag": False, "tells_size": False, "takes_ranges": False}, ENCODED]


@pytest.mark.parametrize("new", [DATA[::-1], DATA[:50]], ids=["as long", "shorter"])
@pytest.mark.parametrize("trait", SERVERS, ids=str)
def test_two_versions_of_a_file_are_not_joined_after_a_drop(server, trait, new):
    pack = gzip.compress if trait is ENCODED else bytes
    vars(server).update(trait, files={"a": pack(DATA)}, drop_after=200_000)
    server.may_drop.clear()
    [(_, stream)] = FileOpener([server.url + "a"], "b", retries=1)
    with stream:
        stream.read(10)
        server.files["a"], server.drop_after = pack(new), None
        server.may_drop.set()
        with pytest.raises((FormatError, ConnectionError), match=r"changed|ended early"):
            stream.read()


@pytest.mark.parametrize("trait", SERVERS, ids=str)
def test_a_cut_file_is_read_to_its_end(server, trait):
    pack = gzip.compress if trait is ENCODED else bytes
    vars(server).update(trait, files={"a": pack(DATA)}, drop_after=200_000)
    server.may_drop.clear()
    [(_, stream)] = FileOpener([server.url + "a"], "b")
    head, server.drop_after = stream.read(10), None
    server.may_drop.set()
    assert head + stream.read() == DATA


@pytest.mark.parametrize("place", ["http", "tagless", "memory", "disk"])
def test_the_loaders_retries_do_not_join_two_versions(server, tmp_path, place):
    url = {"memory": f"memory://{tmp_path.name}", "disk": str(tmp_path / "a")}.get(place)
    server.tells_etag, versions = place != "tagless", iter([b"1\n" * 9, b"2\n" * 9])

    def write():
        server.files["a"] = data = next(versions)
        if url:
            with fsspec.open(url, "wb") as file:
                file.write(data)
        if place == "disk":
            os.utime(url, (0, data[0]))  # A disk's clock may not have ticked.

    def fail_once(item):
        for line in IterableWrapper([item], deepcopy=False).readlines(return_path=False):
            yield line
            if server.files["a"].startswith(b"1"):
                write()
                raise OSError("try again")

    write()
    lines = FileOpener([url or server.url + "a"], "b").flatmap(fail_once)
    with pytest.raises(FormatError, match="changed"):
        list(DataLoader(lines, None, retries=1))


def test_a_local_file_that_is_rewritten_in_mid_read_is_refused(tmp_path):
    (tmp_path / "a").write_bytes(DATA)
    chunks = iter(FileOpener([tmp_path / "a"], "b").read_from_stream(1000))
    next(chunks)
    (tmp_path / "a").write_bytes(DATA[:1000])
    with pytest.raises(FormatError, match="changed"):
        list(chunks)


def test_row_groups_of_two_versions_are_not_joined(server):
    def version(number):
        return parquet_bytes({"v": [number] * 2, "wide": [DATA] * 2}, row_group_size=1)

    server.files["a"] = version(1)
    rows = iter(FileOpener([server.url + "a"]).parse_parquet(["v"]))
    assert next(rows) == {"v": 1}
    server.files["a"] = version(2)
    with pytest.raises(FormatError, match="changed"):
        next(rows)


CODINGS = {"gzip": gzip.compress, "deflate": zlib.compress, "zstd": zstandard.compress}


@pytest.mark.parametrize("tells_size", [True, False])
@pytest.mark.parametrize("coding", CODINGS)
def test_a_content_encoding_is_undone_and_a_cut_in_it_is_noticed(server, coding, tells_size):
    server.extra_headers, server.tells_size = {"Content-Encoding": coding}, tells_size
    server.files["a"] = CODINGS[coding](DATA)
    assert read(server.url + "a") == DATA
    server.files["a"] = server.files["a"][:-100]
    with pytest.raises((FormatError, ConnectionError)):
        read(server.url + "a", retries=0)


def test_a_packed_file_keeps_the_encoding_that_its_name_says(server):
    server.files["a.gz"], server.extra_headers = gzip.compress(DATA), {"Content-Encoding": "gzip"}
    assert read(server.url + "a.gz") == server.files["a.gz"]


@pytest.mark.parametrize("status", [202, 204, 206, 304, 416])
def test_no_other_status_carries_a_file(server, status):
    server.files["a"], server.faults["a"] = b"x", [status]
    with pytest.raises(ConnectionError, match=f"answered {status}"):
        read(server.url + "a")


def test_retry_after_is_obeyed_unless_it_is_too_long(server, monkeypatch):
    pauses = []
    monkeypatch.setattr(time, "sleep", pauses.append)
    later = email.utils.formatdate(time.time() + 100, usegmt=True)
    server.files["a"] = b"x"
    server.faults["a"] = [(429, {"Retry-After": 7}), (503, {"Retry-After": later})]
    assert read(server.url + "a") == b"x"
    assert list(filter(None, pauses)) == [7, pytest.approx(100, abs=30)]
    server.faults["a"] = [(429, {"Retry-After": 9000})]
    with pytest.raises(ConnectionError, match=r"429.*9000 seconds"):
        read(server.url + "a")


def test_a_url_is_sent_as_it_is_also_after_a_redirect(server):
    target = "/k%3d1/a%2Cb%7E?Credential=me%2Fs3&Signature=a%2bb+c%3D"
    server.files |= {"k=1/a,b~": b"x", "é b%": b"y"}
    server.faults["old"] = [(302, {"Location": target})]
    assert read(server.url + target[1:]) == read(server.url + "old") == b"x"
    assert server.targets == [target, "/old", target]
    assert read(server.url + "é b%") == b"y"


@pytest.mark.parametrize("headers", [{}, {"Authorization": "Bearer a"}], ids=str)
def test_the_environments_proxy_is_used(server, monkeypatch, tmp_path, headers):
    server.files["a"], options = b"x", {"retries": 0, "storage_options": {"headers": headers}}
    (tmp_path / "netrc").write_text("default login me password none")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("http_proxy", server.url)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/a"
        assert read(url, **options) == b"x"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        with pytest.raises(ConnectionError, match="connection failed"):
            read(url, **options)
    assert server.targets == [url]


def test_any_number_of_streams_may_be_open(server):
    server.files["a"], server.wait_for = b"x", 110
    with ThreadPoolExecutor(110) as threads:
        assert list(threads.map(read, [server.url + "a"] * 110)) == [b"x"] * 110
    assert server.most_active == 110


def signed(server, name, signature="s3cret"):
    return f"{server.url}{name}?Signature={signature}".replace("//", f"//me:{signature}@")


def test_no_error_or_log_shows_a_urls_secrets(server, caplog):
    caplog.set_level(logging.DEBUG)
    server.files |= {"bad": b"{bad\n", "cut": tar_bytes({"0.txt": DATA})[:2000], "loop": b""}
    server.faults = {"busy": [503] * 99, "loop": [(302, {"Location": "/loop?s=s3cret"})] * 99}
    steps = "parse_jsonl", "parse_csv", "parse_parquet", "load_from_tar", "load_from_zip"
    pipes = [FileLister(signed(server, name), retries=0) for name in ("none", "busy", "*.tar")]
    for name in ("bad", "cut", "none", "busy", "loop"):
        files = FileOpener([signed(server, name)], "b", retries=0)
        pipes += [getattr(files, step)() for step in steps if (name, step) != ("bad", "parse_csv")]
    for pipe in pipes:
        with pytest.raises((OSError, FormatError)) as caught:
            list(pipe)
        assert "s3cret" not in "".join(traceback.format_exception(caught.value))
    lines = FileOpener([signed(server, "bad")]).parse_jsonl()
    assert list(DataLoader(lines, None, skip_errors=1)) == []
    assert "line 1 of" in caplog.text
    assert "s3cret" not in caplog.text


def test_a_state_holds_no_secret_and_loads_under_a_new_signature(server):
    def loader(signature):
        members = FileLister(signed(server, "a.tar", signature)).open_files("b").load_from_tar()
        return DataLoader(members.read_from_stream().webdataset(), None)

    server.files["a.tar"] = tar_bytes({"0.txt": b"a", "1.txt": b"b"})
    first, second = loader("s3cret"), loader("another")
    next(iter(first))
    assert "s3cret" not in repr(first.state_dict()) + repr(first.stats())
    second.load_state_dict(first.state_dict())
    assert list(second) == [{"__key__": server.url + "a.tar/1", ".txt": b"b"}]


def test_stats_makes_no_request(server):
    server.files["a"] = b"1\n"
    loader = DataLoader(FileLister(server.url + "a").open_files().parse_jsonl(), None)
    assert list(loader) == [1]
    server.targets.clear()
    assert loader.stats().skipped == 0
    assert not server.targets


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
    assert server.bytes_sent() < len(server.files["a"]) / 10


@pytest.mark.parametrize("takes_ranges", [True, False])
def test_a_parquet_file_of_many_row_groups_is_downloaded_about_once(server, takes_ranges):
    wide = [DATA[start:] for start in range(8)]
    server.files["a"] = parquet_bytes({"a": wide, "b": wide}, row_group_size=1)
    server.takes_ranges = takes_ranges
    assert [row["b"] for row in FileOpener([server.url + "a"]).parse_parquet()] == wide
    assert server.bytes_sent() < 1.05 * len(server.files["a"])


def test_workers_and_the_training_process_each_have_their_own_connections(server):
    server.files |= {f"{n}.jsonl": b"%d\n" % n for n in range(8)}
    pipe = FileLister(server.url + "{0..7}.jsonl").open_files().parse_jsonl()
    for workers in (0, 2, 0):
        assert sorted(DataLoader(pipe, None, num_workers=workers)) == list(range(8))
    assert len(server.requests) == 24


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


@pytest.mark.parametrize("scheme", ["memory", "file"])
def test_a_store_that_checks_no_version_cannot_join_two(tmp_path, monkeypatch, scheme):
    monkeypatch.setattr(stores, "_FIRST_BLOCK", 100_000)
    url = f"{scheme}://{tmp_path.as_posix()}/a"
    system, path = fsspec.core.url_to_fs(url)
    system.pipe(path, DATA)
    [(_, stream)] = FileOpener([url], "b")
    with stream:
        stream.read(10)
        system.pipe(path, DATA[::-1] + b"x")
        with pytest.raises(FormatError, match="changed"):
            stream.read()
