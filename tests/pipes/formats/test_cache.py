"""`open_files(cache=)` against a loopback server."""

import errno
import hashlib
import io
import json
import multiprocessing
import os
import random
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import filelock
import pytest

from tests.http_server import etag
from typedmp import DataLoader, LoaderWarning
from typedmp.pipes import FileOpener
from typedmp.pipes._formats.locations import cache

from .helpers import parquet_bytes

SIZE = 100_000
FILES = {str(number): random.Random(number).randbytes(SIZE) for number in range(6)}


@pytest.fixture
def read(server, tmp_path):
    server.files |= FILES

    def read(names, **options):
        urls = [server.url + name for name in names]
        pipe = FileOpener(urls, "b", **{"cache": tmp_path, **options}).read_from_stream()
        assert [data for _, data in pipe] == [server.files[name] for name in names]

    return read


def stored(folder, part="[fp]*"):
    return sum(path.stat().st_size for path in folder.glob(f"v1/{part}/*"))


def test_the_layout_is_as_documented(server, read, tmp_path):
    read("0")
    name = hashlib.sha256(f'["{server.url}0", {{}}]'.encode()).hexdigest()
    assert (tmp_path / "v1/files" / name).read_bytes() == FILES["0"]
    assert (tmp_path / "v1/total").read_text() == str(SIZE)
    record = json.loads((tmp_path / "v1/versions" / name).read_text())
    assert record == {"size": SIZE, "tag": etag(FILES["0"])}
    assert not os.listdir(tmp_path / "v1/partial")


def test_a_folder_of_the_last_release_is_used_and_then_kept_up_to_date(server, read, tmp_path):
    """It has no `versions`. A credential's name is left out of a file's, as it was then."""
    options = {"storage_options": {"headers": {"Authorization": "a"}}}
    (tmp_path / "v1/files").mkdir(parents=True)
    for number, data in {"0": FILES["0"], "1": b"shorter than it is now"}.items():
        name = hashlib.sha256(f'["{server.url}{number}", {{"headers": {{}}}}]'.encode()).hexdigest()
        (tmp_path / "v1/files" / name).write_bytes(data)
    read("01", **options)
    assert server.downloads() == ["1"]
    server.files["0"] = FILES["2"]
    read("0", **options)


@pytest.mark.parametrize("trait", [{}, {"takes_head": False}, {"tells_etag": False}], ids=str)
def test_a_changed_file_is_downloaded_again(server, read, tmp_path, trait):
    vars(server).update(trait)
    read("00")
    assert server.bytes_sent() <= SIZE + 1
    server.files["0"] = FILES["1"] if server.tells_etag else b"another size"
    read("0")
    assert stored(tmp_path) == len(server.files["0"])


def test_the_store_is_asked_once_an_epoch(server, tmp_path):
    server.files["p"] = parquet_bytes({"n": range(40)}, row_group_size=5)
    rows = FileOpener([server.url + "p"], cache=tmp_path).parse_parquet()
    assert list(rows) == list(rows) == list(rows)
    assert [each.method for each in server.requests] == ["GET", "HEAD", "HEAD"]


@pytest.mark.parametrize("fault", ["drop", 503, 403])
def test_the_kept_file_is_used_if_the_store_does_not_say(server, read, fault):
    read("0")
    server.faults["0"] = [fault] * 99
    read("0")
    assert server.downloads() == ["0"]


def test_a_file_that_is_gone_or_refused_to_these_credentials_is_an_error(server, read):
    server.token = "a"
    read("0", storage_options={"headers": {"Authorization": "a"}})
    with pytest.raises(PermissionError):
        read("0", storage_options={"headers": {"Authorization": "b"}})
    del server.files["0"]
    with pytest.raises(FileNotFoundError):
        read("0", storage_options={"headers": {"Authorization": "a"}})


def test_a_kept_file_that_was_cut_is_downloaded_again(server, read, tmp_path):
    server.tells_size = False
    read("0")
    os.truncate(next(tmp_path.glob("v1/files/*")), 10)
    read("0")


@pytest.mark.parametrize("moment", ["open", "read"])
def test_a_stale_nfs_handle_is_a_miss(server, read, monkeypatch, moment):
    def go_stale():
        monkeypatch.undo()
        raise OSError(errno.ESTALE, "Stale file handle")

    class Removed(io.FileIO):
        def read(self, size):
            return go_stale() if self.tell() else super().read(1000)

    def opening(path, *_, **__):
        return go_stale() if moment == "open" else Removed(path)

    read("0")
    monkeypatch.setattr(cache, "open", opening, raising=False)
    read("0")
    assert not hasattr(cache, "open")


@pytest.mark.parametrize("error", [OSError(errno.ENOLCK, "No locks"), NotImplementedError()])
def test_a_folder_without_locks_is_explained(read, monkeypatch, error):
    def refuse(*_, **__):
        raise error

    monkeypatch.setattr(filelock.FileLock, "acquire", refuse)
    with pytest.warns(LoaderWarning, match="its file system has no locks"):
        read("0")


def test_workers_and_later_runs_download_each_file_once(server, read, tmp_path):
    server.pause = 0.05
    server.files["p"] = parquet_bytes({"n": range(40)}, row_group_size=5)
    rows = FileOpener([server.url + "p"], cache=tmp_path).parse_parquet()
    for _ in range(2):
        assert sorted(row["n"] for row in DataLoader(rows, None, num_workers=3)) == [*range(40)]
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(read, ["012"] * 4))
    assert server.downloads() == [*"012", "p"]


@pytest.mark.parametrize("tells_size", [True, False])
def test_the_least_recently_used_files_make_room(server, read, tmp_path, tells_size):
    server.tells_size = tells_size
    for name in "0120340":
        read(name, cache_size=3 * SIZE)
        assert stored(tmp_path) <= 3 * SIZE
        time.sleep(0.02)  # The clock of a file system may tick as seldom as this.
    assert [r.path for r in server.requests if r.sent] == list("01234")
    assert len(os.listdir(tmp_path / "v1/versions")) == 3


def test_the_limit_holds_while_several_download(server, read, tmp_path, monkeypatch):
    sizes, truncate = [], os.truncate

    def measuring(path, size):
        truncate(path, size)
        sizes.append(stored(tmp_path))

    monkeypatch.setattr(os, "truncate", measuring)
    with ThreadPoolExecutor(4) as threads:
        orders = ["012345", "543210", "135024", "420531"]
        list(threads.map(lambda names: read(names, cache_size=2 * SIZE), orders))
    assert max(sizes) == 2 * SIZE


def test_small_files_do_not_each_list_the_folder(server, read, monkeypatch):
    server.files |= {f"s{number}": b"x" * 10 for number in range(150)}
    listed, sizes = [], cache._sizes
    monkeypatch.setattr(cache, "_sizes", lambda folder: listed.append(folder.name) or sizes(folder))
    read([f"s{number}" for number in range(150)], cache_size=1000)
    assert listed.count("files") < 10


def test_a_file_larger_than_the_cache_is_read_from_its_source(read, tmp_path):
    with pytest.warns(LoaderWarning, match="cache_size=10"):
        read("0", cache_size=10)
    assert not stored(tmp_path)


def test_a_failed_download_is_never_read(server, read, tmp_path):
    server.takes_ranges, server.drop_after = False, SIZE // 2
    with pytest.raises(ConnectionError, match=server.url):
        read("0", retries=1)
    assert not stored(tmp_path)
    server.takes_ranges = True
    read("0")
    assert stored(tmp_path) == SIZE


def die_while_downloading(url, folder):
    os.fsync = lambda _: os._exit(1)
    list(FileOpener([url], "b", cache=folder).read_from_stream())


@pytest.mark.skipif(not hasattr(os, "fork"), reason="forks, to spare an import of torch")
@pytest.mark.parametrize("then", ["0", "1"])
def test_a_killed_process_leaves_no_lock_and_loses_its_room(server, read, tmp_path, then):
    arguments = (server.url + "0", tmp_path)
    process = multiprocessing.get_context("fork").Process(
        None, die_while_downloading, args=arguments
    )
    process.start()
    process.join()
    assert (stored(tmp_path, "partial"), stored(tmp_path, "files")) == (SIZE, 0)
    read(then, cache_size=SIZE)
    assert (stored(tmp_path, "partial"), stored(tmp_path, "files")) == (0, SIZE)


def test_a_stalled_download_is_not_waited_for(server, read, tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_STALLED_SECONDS", 0.05)
    slot = hashlib.sha256(f'["{server.url}0", {{}}]'.encode()).hexdigest()[:3]
    with ThreadPoolExecutor(1) as other:
        lock = filelock.FileLock(tmp_path / "v1/locks" / slot)
        other.submit(lock.acquire).result()
        with pytest.warns(LoaderWarning, match="stalled"):
            read("0")
        other.submit(lock.release).result()


def no_space(*arguments):
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize("call", ["truncate", "fsync", "mkdir", "disk_usage"])
def test_a_full_disk_only_slows_it(read, tmp_path, monkeypatch, call):
    if call == "disk_usage":
        full = shutil.disk_usage(tmp_path)._replace(free=0)
        monkeypatch.setattr(shutil, call, lambda _: full)
    else:
        monkeypatch.setattr(os, call, no_space)
    with pytest.warns(LoaderWarning, match="could not be cached"):
        read("01")
    assert not stored(tmp_path)


def test_options_tell_files_apart_but_credentials_do_not(server, read):
    for headers in ({"Authorization": "a"}, {"Authorization": "b"}, {"X-Dataset": "other"}):
        read("0", storage_options={"headers": headers})
    assert server.downloads() == ["0", "0"]
    for value in "ab":
        for options in ({"params": {"key": value}}, {"headers": {"X-Author": value}}):
            read("1", storage_options=options)
    assert server.downloads().count("1") == 4


def test_local_files_are_not_copied_and_the_cache_is_no_part_of_the_pipes_name(tmp_path):
    (tmp_path / "a").write_text("a")
    pipe = FileOpener([tmp_path / "a"], cache=tmp_path / "cache")
    assert [data for _, data in pipe.read_from_stream()] == ["a"]
    assert os.listdir(tmp_path) == ["a"]
    assert repr(pipe) == repr(FileOpener([tmp_path / "a"]))


@pytest.mark.parametrize("options", [{"cache": True}, {"cache": "memory://a"}, {"cache_size": 0}])
def test_bad_options_are_refused_at_once(options):
    with pytest.raises((TypeError, ValueError), match="cache"):
        FileOpener([], **options)
