import gzip
import io
import pickle
import uuid

import fsspec
import numpy as np
import pytest
from PIL import Image
from torch.utils.data.datapipes.iter import FileLister

from typedmp.pipes._formats import (
    Decompress,
    FormatError,
    ListFiles,
    LoadTar,
    LoadZip,
    OpenFile,
    ParseCsv,
    ParseCsvAsDict,
    ParseJsonl,
    ReadChunks,
    ReadLines,
)

from .helpers import open_files_in, saved, tar_bytes, zip_bytes

NAMES = ["b.csv", "a.txt", "z/y/d.csv", "z/c.csv", "m/e.csv", "[x].csv"]
TEXT = b"1\n2\n3\n"
READERS = [
    (ReadChunks(1), TEXT),
    (ReadLines(), TEXT),
    (ParseCsv(), TEXT),
    (ParseCsvAsDict(), TEXT),
    (ParseJsonl(), TEXT),
    (LoadTar(), tar_bytes({"a": b"", "b": b""}, "w:gz")),
    (LoadZip(), zip_bytes({"a": b"", "b": b""})),
]


@pytest.fixture
def tree(tmp_path):
    for name in NAMES:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(TEXT)
    return tmp_path


@pytest.fixture(params=["file", "memory"])
def tree_url(request, tree):
    if request.param == "file":
        yield f"file://{tree.as_posix()}"
        return
    url, system = f"memory://{uuid.uuid4().hex}", fsspec.filesystem("memory")
    system.pipe({f"{url}/{name}": TEXT for name in NAMES})
    yield url
    system.rm(url, recursive=True)


@pytest.mark.parametrize("masks", ["", "*.csv", ["a*", "c*"]])
@pytest.mark.parametrize("options", [{}, {"recursive": True}, {"recursive": True, "abspath": True}])
@pytest.mark.parametrize("root", [".", "z/", "b.csv"])
def test_listing_matches_torch(tree, monkeypatch, root, masks, options):
    monkeypatch.chdir(tree)
    assert list(ListFiles(masks, **options)(root)) == list(FileLister(root, masks, **options))


@pytest.mark.parametrize(
    ("mask", "expected"),
    [
        ("{08..10}.csv", ["08.csv", "10.CSV"]),
        ("{8..99999999999}.*", ["10.CSV", "108.csv", "8.csv"]),
        ("*{0..1}{8..9}.csv", ["08.csv", "108.csv"]),
        ("{0..3}.csv", ["{0..3}.csv"]),
    ],
)
def test_masks_take_ranges(tmp_path, mask, expected):
    for name in ("07.csv", "08.csv", "8.csv", "10.CSV", "108.csv", "{0..3}.csv"):
        (tmp_path / name).touch()
    assert list(ListFiles(mask)(tmp_path)) == [str(tmp_path / name) for name in expected]


def test_listing_takes_upper_case_extensions_and_leaves_macos_metadata(tmp_path):
    for name, data in {"A.CSV": b"", "._A.CSV": b"\0\5\x16\7", "._mine.csv": b""}.items():
        (tmp_path / name).write_bytes(data)
    expected = [str(tmp_path / "._mine.csv"), str(tmp_path / "A.CSV")]
    assert list(ListFiles("*.csv")(tmp_path)) == expected


def test_urls_list_in_the_same_order_and_open(tree_url):
    urls = list(ListFiles("*.csv", recursive=True)(tree_url))
    order = ["[x].csv", "b.csv", "m/e.csv", "z/c.csv", "z/y/d.csv"]
    assert urls == [f"{tree_url}/{name}" for name in order]
    assert list(ListFiles()(urls[0])) == urls[:1]
    with OpenFile("b")(urls[0])[1] as first, OpenFile("b")(urls[0])[1] as second:
        assert (first.read(2), second.read(4), first.read()) == (b"1\n", b"1\n2\n", b"2\n3\n")
    with pytest.raises(FileNotFoundError):
        list(ListFiles()(f"{tree_url}/missing"))


def test_a_missing_root_is_an_error(tmp_path):
    with pytest.raises(FileNotFoundError):
        list(ListFiles()(tmp_path / "missing"))


@pytest.mark.parametrize("mode", ["r", "b"])
def test_a_stream_holds_a_descriptor_only_while_it_is_read(tmp_path, mode):
    path, _ = saved(tmp_path, TEXT * 50_000)
    streams = [OpenFile(mode)(path)[1] for _ in range(3)]
    assert not open_files_in(tmp_path)
    assert all(stream.read(1) for stream in streams)
    assert len(open_files_in(tmp_path)) == 3
    assert len(streams[0].read()) == len(TEXT) * 50_000 - 1
    assert not streams[0].read()
    streams[1].close()
    del streams[2]
    assert not open_files_in(tmp_path)


@pytest.mark.parametrize("mode", ["r", "b"])
@pytest.mark.parametrize(("reader", "data"), READERS, ids=lambda value: type(value).__name__)
def test_an_early_exit_closes_the_file_and_leaves_the_item_whole(tmp_path, reader, data, mode):
    item = saved(tmp_path, data, mode=mode)
    reader, item = pickle.loads(pickle.dumps((reader, item)))
    count = len(list(reader(*item)))
    outputs = reader(*item)
    next(outputs)
    assert open_files_in(tmp_path)
    outputs.close()
    assert not open_files_in(tmp_path)
    assert len(list(reader(*item))) == count > 1


def test_an_error_closes_the_file_while_its_traceback_lives(tmp_path):
    item = Decompress()(*saved(tmp_path, gzip.compress(b"a,b\n1\n")))
    with pytest.raises(FormatError) as caught:
        list(ParseCsv()(*item))
    assert caught.value.line == 2
    assert not open_files_in(tmp_path)


@pytest.mark.parametrize("mode", ["r", "b"])
def test_a_reader_goes_on_from_where_the_user_stopped(tmp_path, mode):
    path, stream = saved(tmp_path, TEXT, mode=mode)
    next(stream)
    with pytest.raises(TypeError, match="while it is being read"):
        pickle.dumps(stream)
    assert list(ParseJsonl()(path, stream)) == [2, 3]
    assert stream.closed


@pytest.mark.parametrize("mode", ["r", "b"])
def test_a_stream_can_be_rewound_for_a_retry_even_while_its_file_is_missing(tmp_path, mode):
    path, stream = OpenFile(mode)(tmp_path / "file.csv")
    with pytest.raises(FileNotFoundError):
        stream.read()
    assert stream.seek(0) == 0
    saved(tmp_path, TEXT)
    assert stream.read(2)
    stream.seek(0)
    assert list(ParseJsonl()(path, stream)) == [1, 2, 3]


def test_libraries_accept_the_streams(tmp_path):
    image, array = io.BytesIO(), io.BytesIO()
    Image.new("RGB", (3, 2)).save(image, "JPEG")
    np.save(array, np.arange(3))
    data = tar_bytes({"a.jpg": image.getvalue(), "a.npy": array.getvalue(), "a.txt": TEXT})
    first, second, third = (stream for _, stream in LoadTar()(*saved(tmp_path, data)))
    assert np.asarray(Image.open(first)).shape == (2, 3, 3)
    assert np.load(second).tolist() == [0, 1, 2]
    assert io.TextIOWrapper(third, "utf-8").readlines() == ["1\n", "2\n", "3\n"]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: OpenFile("w"), "mode must be"),
        (lambda: OpenFile("b", "utf-8"), "no encoding"),
        (lambda: ListFiles("sub/*.csv"), "base names"),
        (lambda: LoadTar("w:gz"), "reading mode"),
        (lambda: Decompress("rar"), "file_type"),
        (lambda: ReadChunks(0), "at least 1"),
        (lambda: OpenFile("b")(("a", "b")), "path or URL"),
        (lambda: list(ParseCsv()("a.csv", b"1,2")), "path and its stream"),
        (lambda: list(LoadTar()("a.tar", io.StringIO())), "binary mode"),
    ],
)
def test_misuse_is_named(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()
