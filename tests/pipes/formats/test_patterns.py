"""Paths with `*` and ranges, on disk and behind URLs."""

import errno
import functools
import glob
import http.server
import io
import os
import uuid

import fsspec
import pytest

from tests.http_server import running
from typedmp import DataLoader
from typedmp.pipes import FileLister, FileOpener, IterableWrapper

from .helpers import zip_bytes

NAMES = ["a-08.txt", "a-09.txt", "a-10.TXT", "b.csv", "sub/a-11.txt", "sub/deep/a-12.txt"]


class Folders(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


@pytest.fixture(params=["disk", "file", "memory", "http"])
def root(request, tmp_path):
    folder = tmp_path / ("data [1]" if request.param == "disk" else "data")
    for name in NAMES:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)
    if request.param == "http":
        handler = functools.partial(Folders, directory=tmp_path)
        with running(http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler)) as server:
            yield f"http://127.0.0.1:{server.server_port}/data/"
    elif request.param == "memory":
        url, system = f"memory://{uuid.uuid4().hex}/", fsspec.filesystem("memory")
        system.pipe({url + name: name.encode() for name in NAMES})
        yield url
        system.rm(url, recursive=True)
    else:
        yield f"{'file://' * (request.param == 'file')}{folder.as_posix()}/"


def contents(paths):
    return [text for _, text in paths.open_files().read_from_stream()]


def test_folders_are_listed_with_or_without_a_slash(root):
    assert list(FileLister(root)) == [root + name for name in NAMES[:4]]
    assert contents(FileLister(root[:-1], "*.txt", recursive=True)) == NAMES[:3] + NAMES[4:]
    assert contents(FileLister(root + "b.csv")) == ["b.csv"]


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("a-{08..09}.txt", NAMES[:2]),
        ("a-*.txt", NAMES[:3]),
        ("a-{0..1}*", NAMES[:3]),
        ("*/a-*.txt", NAMES[4:5]),
        ("s*", NAMES[4:5]),
        ("**/*.txt", NAMES[:3] + NAMES[4:]),
        ("sub/**", NAMES[4:]),
    ],
)
def test_patterns(root, pattern, expected):
    assert contents(FileLister(root + pattern)) == expected
    assert contents(IterableWrapper([root + pattern])) == expected


@pytest.mark.parametrize("pattern", ["*.tar", "missing/*.txt", "a-{09..11}.txt", "missing"])
def test_a_missing_file_is_an_error(root, pattern):
    with pytest.raises(FileNotFoundError):
        contents(FileLister(root + pattern))


def test_hidden_folders_are_not_entered(root):
    with fsspec.open(f"{root}sub/.copies/a-13.txt", "w") if root[:4] != "http" else io.StringIO():
        pass
    assert contents(FileLister(root + "sub", recursive=True)) == NAMES[4:]
    assert contents(FileLister(root + "sub/**/*.txt")) == NAMES[4:]


@pytest.mark.parametrize("pattern", ["", "*/*.txt", "**/*.txt"])
def test_a_local_folder_that_fails_to_open_is_not_left_out(tmp_path, monkeypatch, pattern):
    def scandir(folder):
        if folder.endswith("b"):
            raise OSError(errno.EIO, "Input/output error", folder)
        return real(folder)

    for name in "ab":
        (tmp_path / name).mkdir()
        (tmp_path / name / "0.txt").touch()
    real = os.scandir
    with monkeypatch.context() as patches:
        patches.setattr(os, "scandir", scandir)
        with pytest.raises(OSError, match="Input/output"):
            list(FileLister(tmp_path / pattern, recursive=True))


@pytest.mark.parametrize("pattern", ["*", "*/", "**", "**/*.txt", "*/../b*", "s*/**/a*", "./.*"])
def test_a_local_pattern_matches_what_glob_does(tmp_path, monkeypatch, pattern):
    monkeypatch.chdir(tmp_path)
    for name in [*NAMES[:2], *NAMES[3:], ".hidden", "sub-2/z.txt"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    matches = sorted(glob.glob(pattern, recursive=True))
    assert list(FileLister(pattern)) == list(dict.fromkeys(FileLister(matches)))


def test_an_index_pages_other_links_are_not_files(tmp_path):
    links = ["?C=N;O=D", "../", "./", "#top", "/", "mailto:a@b.c", "./my%20shard.tar", "x/y.tar"]
    (tmp_path / "index.html").write_text("".join(f'<a href="{each}">x</a>' for each in links))
    handler = functools.partial(Folders, directory=tmp_path)
    with running(http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler)) as server:
        url = f"http://127.0.0.1:{server.server_port}"
        for pipe in FileLister(url), FileLister(url, "my shard.*"), FileLister(url + "/*.tar"):
            assert list(pipe) == [url + "/my%20shard.tar"]


def test_a_pattern_inside_an_archive(tmp_path):
    (tmp_path / "a.zip").write_bytes(zip_bytes({name: name.encode() for name in NAMES}))
    assert contents(FileLister(f"zip://a-*.txt::file://{tmp_path.as_posix()}/a.zip")) == NAMES[:3]


def test_a_file_whose_name_looks_like_a_pattern_is_itself(tmp_path):
    path = tmp_path / "a{1..2}.txt"
    path.write_text("mine")
    assert contents(FileLister(path)) == ["mine"]
    assert len(FileOpener([path])) == 1


def test_a_pattern_that_arrives_unexpanded_is_told_the_step(tmp_path):
    with pytest.raises(FileNotFoundError, match="list_files"):
        contents(IterableWrapper([tmp_path / "*.txt"]).map(str))


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("a{8..10}", ["a8", "a9", "a10"]),
        ("{0..1}-{09..10}", ["0-09", "0-10", "1-09", "1-10"]),
        ("{3..3}{a,b}*", ["3{a,b}*"]),
    ],
)
def test_shard_expand(pattern, expected):
    assert list(IterableWrapper([pattern]).shard_expand()) == expected


@pytest.mark.parametrize("pattern", ["{2..1}", "{00..100}", "{1..010}"])
def test_a_doubtful_range_is_refused(pattern):
    with pytest.raises(ValueError, match=r"backwards|one length"):
        list(IterableWrapper([pattern]).shard_expand())


def test_a_long_range_is_lazy_and_is_shared_among_workers():
    names = IterableWrapper(["{0..999999999999}"]).shard_expand().header(6)
    assert list(DataLoader(names, None, num_workers=2)) == list("012345")
