import bz2
import gzip
import io
import lzma
import pickle
import random
import struct
import tarfile
import zipfile
from collections import deque
from itertools import islice
from pathlib import PurePath

import pytest
import zstandard

from typedmp import DataLoader
from typedmp.pipes import FileLister, IterableWrapper
from typedmp.pipes._formats import (
    Decompress,
    FormatError,
    LoadTar,
    LoadZip,
    ReadLines,
)
from typedmp.pipes._formats.archives import samples

from .helpers import Trickle, in_memory, open_files_in, peak_memory, saved, tar_bytes, zip_bytes

MEMBERS = {"a.txt": b"first", "é/b.bin": bytes(range(256)) * 2, "empty": b""}
COMPRESSORS = {
    "gzip": gzip.compress,
    "bz2": bz2.compress,
    "lzma": lzma.compress,
    "zstd": zstandard.compress,
}
CHECKED_ZSTD = zstandard.ZstdCompressor(write_checksum=True)
ARCHIVES = {
    "tar": (LoadTar, tar_bytes),
    "tar.gz": (LoadTar, lambda members: gzip.compress(tar_bytes(members), mtime=0)),
    "tar.bz2": (LoadTar, lambda members: tar_bytes(members, "w:bz2")),
    "tar.xz": (LoadTar, lambda members: lzma.compress(tar_bytes(members), preset=0)),
    "tar.zst": (LoadTar, lambda members: CHECKED_ZSTD.compress(tar_bytes(members))),
    "zip": (LoadZip, zip_bytes),
    "stored.zip": (LoadZip, lambda members: zip_bytes(members, zipfile.ZIP_STORED)),
    "bz2.zip": (LoadZip, lambda members: zip_bytes(members, zipfile.ZIP_BZIP2)),
    "lzma.zip": (LoadZip, lambda members: zip_bytes(members, zipfile.ZIP_LZMA)),
}
every_archive = pytest.mark.parametrize(("loader", "pack"), ARCHIVES.values(), ids=list(ARCHIVES))


def contents(reader, item):
    members = list(reader(*item))
    return {PurePath(path).relative_to(item[0]).as_posix(): s.read() for path, s in members}


@every_archive
@pytest.mark.parametrize("mode", ["r", "b"])
@pytest.mark.parametrize("spool_size", [0, 1000])
def test_members_outlive_their_archive(tmp_path, loader, pack, mode, spool_size):
    item = saved(tmp_path, pack(MEMBERS), "ARCHIVE.DAT", mode)
    reader = loader(spool_size=spool_size)
    assert contents(reader, item) == MEMBERS
    assert contents(reader, Decompress()(*item)) == MEMBERS
    streams = [stream for _, stream in reader(*item)]
    assert not open_files_in(tmp_path)
    assert [s.read() for s in pickle.loads(pickle.dumps(streams))] == list(MEMBERS.values())
    assert streams[1].seek(-2, io.SEEK_END) == 510
    assert streams[1].read() == b"\xfe\xff"


@every_archive
def test_an_archive_cut_anywhere_is_refused(loader, pack):
    data = pack(MEMBERS)
    # A plain tar is complete once the first block of its end marker is there.
    plain = pack is tar_bytes
    end = -(-len(data.rstrip(b"\0")) // 512) * 512 + 512 if plain else len(data)
    for size in range(0, end, 32 if plain else 1):
        with pytest.raises(FormatError, match=r"^shard"):
            list(loader()(*in_memory(data[:size], "shard")))


@pytest.mark.parametrize("kind", [kind for kind in ARCHIVES if kind != "tar"])
def test_a_changed_byte_never_changes_the_content(kind):
    loader, pack = ARCHIVES[kind]
    data = pack(MEMBERS)
    for index in range(len(data)):
        damaged = bytearray(data)
        damaged[index] ^= 1 << index % 8
        try:
            found = [stream.read() for _, stream in loader()(*in_memory(bytes(damaged)))]
        except FormatError:
            continue
        assert found == list(MEMBERS.values()), index


@pytest.mark.parametrize("header", [b"x" * 512, bytes(512)], ids=["garbage", "zeros"])
def test_a_damaged_tar_header_is_not_taken_for_the_end(header):
    data = tar_bytes({"a": b"1", "b": b"2", "c": b"3"})
    with pytest.raises(FormatError, match="damaged"):
        list(LoadTar()(*in_memory(data[:1024] + header + data[1536:])))


def test_a_truncated_zip_is_not_read_as_the_zip_inside_it():
    data = zip_bytes({"inner.zip": zip_bytes(MEMBERS)}, zipfile.ZIP_STORED)
    with pytest.raises(FormatError, match="truncated"):
        list(LoadZip()(*in_memory(data[:-10])))


def test_a_zip_with_more_members_than_its_short_count_holds_is_read():
    data = zip_bytes(dict.fromkeys(map(str, range(65_537)), b""), zipfile.ZIP_STORED)
    assert next(LoadZip()(*in_memory(data)))[0].endswith("0")


@every_archive
def test_an_empty_archive_has_no_members(loader, pack):
    assert contents(loader(), in_memory(pack({}))) == {}


def test_only_a_zip_needs_to_seek():
    assert contents(LoadTar("r|*"), ("x", Trickle(tar_bytes(MEMBERS, "w:gz")))) == MEMBERS
    with pytest.raises(FormatError, match="cannot seek"):
        list(LoadZip()("x", Trickle(zip_bytes(MEMBERS))))


def test_the_wrong_loader_is_told_the_right_one():
    with pytest.raises(FormatError, match="load_from_zip"):
        list(LoadTar()(*in_memory(zip_bytes(MEMBERS))))
    with pytest.raises(FormatError, match="load_from_tar"):
        list(LoadZip()(*in_memory(tar_bytes(MEMBERS))))


@pytest.mark.parametrize("kind", ["tar", "zip"])
def test_names_are_tidied_and_macos_metadata_left_out(kind):
    loader, pack = ARCHIVES[kind]
    members = {
        "__MACOSX/._a.jpg": b"\0\5\x16\7",
        ".DS_Store": b"",
        "./a.jpg": b"1",
        "._mine": b"2",
        "/../up": b"3",
    }
    expected = {"a.jpg": b"1", "._mine": b"2", "up": b"3"}
    assert contents(loader(), in_memory(pack(members))) == expected


@pytest.mark.parametrize("kind", [tarfile.LNKTYPE, tarfile.SYMTYPE])
def test_a_link_is_not_dropped_in_silence(kind):
    link = tarfile.TarInfo("b")
    link.type, link.linkname = kind, "a"
    data = link.tobuf() + tar_bytes({"a": b"1"})
    with pytest.raises(FormatError, match="skip_links"):
        list(LoadTar()(*in_memory(data)))
    assert contents(LoadTar(skip_links=True), in_memory(data)) == {"a": b"1"}


def test_a_sparse_tar_member_has_its_holes_filled():
    entry = tarfile.TarInfo("sparse")
    entry.size = 2
    entry.pax_headers = {"GNU.sparse.map": "3,2", "GNU.sparse.size": "5"}
    data = entry.tobuf() + b"ab".ljust(512, b"\0") + tar_bytes({"a": b"1"})
    assert contents(LoadTar(), in_memory(data)) == {"sparse": b"\0\0\0ab", "a": b"1"}


@every_archive
def test_limits(loader, pack):
    assert contents(loader(max_member_size=512), in_memory(pack(MEMBERS))) == MEMBERS
    with pytest.raises(FormatError, match=r"b\.bin: .*max_member_size=511"):
        list(loader(max_member_size=511)(*in_memory(pack(MEMBERS))))
    with pytest.raises(FormatError, match="max_header_size=20000"):
        list(loader(max_header_size=20_000)(*in_memory(pack({"n" * 30_000: b""}))))


@pytest.mark.parametrize("kind", ["zip", "bz2.zip"])
def test_a_zip_member_that_understates_its_size_is_not_expanded(kind):
    data = bytearray(ARCHIVES[kind][1]({"bomb": bytes(30_000_000)}))
    struct.pack_into("<I", data, data.rindex(b"PK\1\2") + 24, 10)

    def read():
        with pytest.raises(FormatError, match="damaged"):
            list(LoadZip()(*in_memory(bytes(data))))

    assert peak_memory(read) < 5_000_000


def test_memory_grows_with_neither_the_number_nor_the_size_of_members(tmp_path):
    many = saved(tmp_path, tar_bytes({f"{n}.txt": b"" for n in range(3000)}), "many.tar")
    assert peak_memory(lambda: deque(LoadTar()(*many), 0)) < 500_000
    large = saved(tmp_path, tar_bytes({"a": bytes(20_000_000)}), "large.tar")
    assert peak_memory(lambda: deque(LoadTar(spool_size=1000)(*large), 0)) < 5_000_000


@pytest.mark.parametrize("kind", COMPRESSORS)
class TestDecompress:
    def test_joined_streams_are_one_file_that_can_seek(self, tmp_path, kind):
        data = random.Random(0).randbytes(100_000) + bytes(200_000)
        item = saved(tmp_path, COMPRESSORS[kind](data) * 2 + bytes(4), "FILE.GZ")
        path, stream = Decompress(kind)(*item)
        assert (path, stream.read()) == (item[0], data * 2)
        stream.seek(5)
        assert stream.read(3) == data[5:8]
        assert stream.seek(0, io.SEEK_END) == len(data) * 2
        stream.close()

    def test_damage_is_refused(self, kind):
        whole = COMPRESSORS[kind](b"a\nb\n")
        for data in (b"", b"plain", whole[:-1], whole + whole[:-1], whole + b"?" + whole[1:]):
            with pytest.raises(FormatError, match=r"^file"):
                list(ReadLines()(*Decompress()(*in_memory(data))))

    def test_a_bomb_can_be_streamed_but_not_swallowed(self, tmp_path, kind):
        item = saved(tmp_path, COMPRESSORS[kind](b"x" * 2_000_000))
        for method in ("read", "readline"):
            with pytest.raises(FormatError, match="max_size=1000"):
                getattr(Decompress(max_size=1000)(*item)[1], method)()
        with Decompress(max_size=1000)(*item)[1] as stream:
            assert sum(map(len, iter(lambda: stream.read(4096), b""))) == 2_000_000


def test_zstd_may_have_skippable_frames_and_a_long_window():
    parameters = zstandard.ZstdCompressionParameters.from_level(1, window_log=28)
    packer = zstandard.ZstdCompressor(compression_params=parameters).compressobj()
    skippable = b"\x50\x2a\x4d\x18\2\0\0\0ab"
    data = skippable + packer.compress(b"text") + packer.flush() + skippable
    assert Decompress()(*in_memory(data))[1].read() == b"text"


def test_decompress_holds_the_file_to_the_stated_type():
    with pytest.raises(FormatError, match="a gzip file, not bz2"):
        Decompress("bz2")(*in_memory(gzip.compress(b"")))[1].read()


@pytest.mark.parametrize("kind", COMPRESSORS)
def test_padding_is_told_from_a_last_byte_of_zero(kind):
    pack = CHECKED_ZSTD.compress if kind == "zstd" else COMPRESSORS[kind]
    texts = [b"%d" % number for number in range(1000 if kind in ("zstd", "bz2") else 1)]
    text = min(texts, key=lambda each: pack(each)[-1])
    assert kind == "lzma" or pack(text)[-1] == 0
    for padding in (0, 1, 10_240):
        assert Decompress()(*in_memory(pack(text) + bytes(padding)))[1].read() == text


def samples_of(items, **options):
    return list(IterableWrapper(items).webdataset(**options))


def samples_in(folder, *archives, times=1):
    for number, data in enumerate(archives):
        (folder / f"{number}.tar").write_bytes(data)
    paths = FileLister(folder).repeat(times) if times > 1 else FileLister(folder)
    return paths.open_files("b").load_from_tar().read_from_stream().webdataset()


def test_samples_are_grouped_by_base_name():
    names = ["s.tar/v1.0/a.JPG", "s.tar/v1.0/._a.jpg", "s.tar/v1.0/a.seg.png", "s.tar/README"]
    assert samples_of([(n, i) for i, n in enumerate([*names, "s.tar\\b.cls"])]) == [
        {"__key__": "s.tar/v1.0/a", ".jpg": 0, ".seg.png": 2},
        {"__key__": "s.tar/b", ".cls": 4},
    ]


def test_a_sample_neither_loses_a_file_nor_grows_without_end():
    with pytest.raises(FormatError, match=r"already has a \.jpg"):
        samples_of([("a.jpg", 1), ("a.JPG", 2)])
    assert len(samples_of([("a.x", 1), ("a.y", 2)], max_files=2)[0]) == 3
    with pytest.raises(FormatError, match="max_files=2"):
        samples_of([("a.x", 1), ("a.y", 2), ("a.z", 3)], max_files=2)


def test_a_sample_whose_files_lie_apart_is_refused_but_one_may_come_again(tmp_path, monkeypatch):
    apart = tar_bytes(dict.fromkeys(["a.jpg", "b.jpg", "a.cls", "b.cls"], b"1"))
    with pytest.raises(FormatError, match=r"0\.tar/a\.cls: it lies apart.*\.jpg"):
        list(samples_in(tmp_path, apart))
    assert len(samples_of([("a.x", 1), ("b.x", 2)] * 2)) == 4
    monkeypatch.setattr(samples, "_MOST_REMEMBERED", 10)
    with pytest.raises(FormatError, match="apart"):
        samples_of([(f"{n}.{kind}", 0) for kind in "xy" for n in range(1000)])


def test_a_sample_ends_where_its_archive_does(tmp_path):
    one = tar_bytes({"a.jpg": b"1", "a.cls": b"2", "README": b""})
    assert [len(each) for each in samples_in(tmp_path, one, times=2)] == [3, 3]
    found = iter(samples_in(tmp_path, one, b"no archive"))
    assert len(next(found)) == 3
    with pytest.raises(FormatError, match=r"1\.tar"):
        next(found)


@pytest.mark.parametrize("stop", range(5))
def test_samples_resume_at_and_between_the_ends_of_archives(tmp_path, stop):
    two = tar_bytes({"a.x": b"", "a.y": b"", "b.x": b"", "README": b""})
    pipe = samples_in(tmp_path, two, two)
    first, second = DataLoader(pipe, None), DataLoader(pipe, None)
    epoch = iter(first)
    seen = list(islice(epoch, stop))
    second.load_state_dict(first.state_dict())
    assert (seen + list(second))[:4] == list(pipe)


@pytest.mark.parametrize(("cut_in", "keys"), [(3, "aabc"), (4, "ababc"), (5, "ababc")])
def test_a_damaged_archive_costs_its_rest_and_gives_no_half_sample(tmp_path, cut_in, keys):
    whole = tar_bytes({f"{key}.{kind}": b"12" for key in "abc" for kind in "xy"})
    pipe = samples_in(tmp_path, whole[: cut_in * 1024 + 513], whole)
    found = list(DataLoader(pipe, None, skip_errors=1))
    assert "".join(each["__key__"][-1] for each in found) == keys
    assert {len(each) for each in found} == {3}
