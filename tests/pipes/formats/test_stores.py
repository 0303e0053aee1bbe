"""S3 and the Hugging Face Hub, through their real clients."""

import random

import pytest

from typedmp import DataLoader
from typedmp.pipes import FileLister, FileOpener, FormatError
from typedmp.pipes._formats.locations import stores

from .helpers import parquet_bytes

NAMES = ["top/a.txt", "top/x/b.txt", "top/y/c.txt"]
DATA = random.Random(0).randbytes(3_000_000)


def listed(store, path, **options):
    urls = FileLister(store.root + path, storage_options=store.options, **options)
    return [url.removeprefix(store.root) for url in urls]


def opened(store, name, **options):
    return FileOpener([store.root + name], "b", storage_options=store.options, **options)


def read(store, name, **options):
    return b"".join(data for _, data in opened(store, name, **options).read_from_stream())


def test_folders_and_patterns_are_listed_and_read_by_workers(store):
    store.files |= {name: name.encode() for name in [*NAMES, "top/.hidden/d.txt"]}
    assert listed(store, "top") == listed(store, "top/a.txt") == NAMES[:1]
    assert listed(store, "top/", recursive=True) == listed(store, "top/**/*.txt") == NAMES
    options = {"storage_options": store.options}
    lines = FileLister(store.root + "top/**", **options).open_files(**options).readlines()
    # A fork server keeps the settings of whichever test started it, such as the Hub's offline mode.
    loader = DataLoader(lines, None, num_workers=2, multiprocessing_context="fork")
    assert sorted(line for _, line in loader) == NAMES
    for missing in ("top/none", "none/*.txt"):
        with pytest.raises(FileNotFoundError):
            listed(store, missing)
    with pytest.raises(FileNotFoundError, match="top/none"):
        read(store, "top/none")


def test_a_failed_request_takes_nothing_out_of_a_listing(store):
    store.files |= dict.fromkeys(NAMES, b"x")
    store.faults = {"top/x/": [500], "top/a.txt": [503], "top/": [500]}
    assert listed(store, "top/*/*.txt") == NAMES[1:]
    assert listed(store, "top/a.txt") == NAMES[:1]
    store.faults["top/y/"] = [403]
    with pytest.raises(PermissionError, match=r"top/y: .*403"):
        listed(store, "top/**/*.txt")


def test_nothing_is_kept_from_an_earlier_epoch(store):
    store.files["top/a.txt"] = b"old"
    assert (listed(store, "top"), read(store, "top/a.txt")) == (["top/a.txt"], b"old")
    store.files |= {"top/a.txt": b"new and longer", "top/b.txt": b"b"}
    assert read(store, "top/a.txt") == b"new and longer"
    assert listed(store, "top") == ["top/a.txt", "top/b.txt"]


def test_passing_errors_are_retried_and_then_named(store):
    store.files["a"], store.faults["a"] = b"data", [500, 503]
    assert read(store, "a") == b"data"
    store.faults["a"] = [503] * 2
    with pytest.raises(ConnectionError, match=r"/a: the server answered 503.*retries=1"):
        read(store, "a", retries=1)


def test_two_versions_are_not_joined(store, monkeypatch):
    monkeypatch.setattr(stores, "_FIRST_BLOCK", 100_000)
    store.files["a"] = DATA
    [(_, stream)] = opened(store, "a")
    with stream:
        stream.read(10)
        store.files["a"] = DATA[::-1]
        stream.seek(2_000_000)
        with pytest.raises(FormatError, match="changed"):
            stream.read()


def test_parquet_is_downloaded_about_once_and_a_small_column_costs_little(store):
    wide = [DATA[start : start + 5000] for start in range(0, len(DATA), 5000)]
    columns = {"left": wide, "n": range(600), "right": wide[::-1]}
    store.files["p"] = data = parquet_bytes(columns, row_group_size=100, compression="none")
    assert [row["right"] for row in opened(store, "p").parse_parquet()] == wide[::-1]
    assert store.bytes_sent() < 1.05 * len(data)
    store.requests.clear()
    assert [row["n"] for row in opened(store, "p").parse_parquet(["n"])] == list(range(600))
    assert store.bytes_sent() < 0.03 * len(data)


def test_the_cache_notices_a_changed_file_of_the_same_size(store, tmp_path):
    store.files["a"] = b"old"
    assert read(store, "a", cache=tmp_path) == read(store, "a", cache=tmp_path) == b"old"
    assert store.downloads() == ["a"]
    store.files["a"] = b"new"
    assert read(store, "a", cache=tmp_path) == b"new"
