"""Zip archives."""

import copy
import io
import lzma
import stat
import zipfile
import zlib
from collections.abc import Generator
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from typing import IO, BinaryIO, cast

from ..compression import inflate
from ..errors import MIB, FormatError, check_count, over_limit
from ..handles import AnyStream, Handle, Readable, as_handle, read_up_to
from ..signatures import SIGNATURE_SIZE, container_type, refuse_other_format
from ..streams import open_bytes
from .members import ArchiveReader, member_path

_ENCRYPTED = 0x1
_UTF8_NAME = 0x800
# zipfile expands all the LZMA data that one read takes in, so reads are kept small.
_LZMA_STEP = 4096
# The records that end an archive, with the longest comment.
_END_RECORDS_SIZE = 66_000
_DAMAGE = (
    zipfile.BadZipFile,
    EOFError,
    OverflowError,
    zlib.error,
    lzma.LZMAError,
    UnicodeDecodeError,
)


class _DirectoryLimit:
    """The file that zipfile reads, which refuses the one large read of too long a member list."""

    def __init__(self, path: str, handle: Handle, max_header_size: int) -> None:
        self._path = path
        self._handle = handle
        self.limit: int | None = max_header_size
        self.tell = handle.tell
        self.seekable = handle.seekable

    def read(self, size: int = -1) -> bytes:
        if self.limit is not None and size > self.limit:
            raise over_limit(self._path, "the list of members", "max_header_size", self.limit)
        return self._handle.read(size)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence == io.SEEK_SET and offset < 0:
            raise zipfile.BadZipFile("an offset is negative")
        return self._handle.seek(offset, whence)


def _count_agrees(handle: Handle, count: int) -> bool:
    """Whether the end record states `count` members. zipfile never asks, and can skip some."""
    handle.seek(max(0, handle.seek(0, io.SEEK_END) - _END_RECORDS_SIZE))
    tail = handle.read(_END_RECORDS_SIZE)
    end = tail.rfind(b"PK\5\6", 0, len(tail) - 18)
    stated = int.from_bytes(tail[end + 10 : end + 12], "little")
    if stated == 0xFFFF and (zip64 := tail.rfind(b"PK\6\6", 0, end)) >= 0:
        return count == int.from_bytes(tail[zip64 + 32 : zip64 + 40], "little")
    # Writers without zip64 let the count wrap or stick at its largest value.
    return stated in (count & 0xFFFF, min(count, 0xFFFF))


def _name(entry: zipfile.ZipInfo) -> str:
    name = entry.filename
    if not entry.flag_bits & _UTF8_NAME:
        # macOS writes UTF-8 without saying so.
        with suppress(UnicodeError):
            name = name.encode("cp437").decode()
    return name.replace("\\", "/")


def _open_member(path: str, archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Readable[bytes]:
    if entry.flag_bits & _ENCRYPTED:
        raise FormatError(path, "the member is encrypted")
    if entry.compress_type != zipfile.ZIP_BZIP2:
        return archive.open(entry)
    # zipfile expands bz2 without a bound, so take the data as it is stored. bz2 has its own CRC.
    stored = copy.copy(entry)
    stored.compress_type, stored.file_size = zipfile.ZIP_STORED, entry.compress_size
    del stored.CRC
    return inflate(path, as_handle(archive.open(stored)), "bz2")


@dataclass(frozen=True, kw_only=True)
class LoadZip(ArchiveReader):
    """`load_from_zip`: `(archive path/member name, stream)` for each file."""

    max_header_size: int = 256 * MIB

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("max_header_size", self.max_header_size)

    def __call__(self, path: str, stream: AnyStream) -> Generator[tuple[str, BinaryIO], None, None]:
        with open_bytes(path, stream) as handle, self._open_archive(path, handle) as archive:
            for entry in archive.infolist():
                name = _name(entry)
                if name.endswith("/") and not entry.file_size:
                    continue
                name = member_path(path, name)
                if stat.S_ISLNK(entry.external_attr >> 16):
                    self._pass_link(name)
                elif (member := self._member(name, archive, entry)) is not None:
                    yield name, member

    def _open_archive(self, path: str, handle: Handle) -> zipfile.ZipFile:
        if not handle.seekable():
            raise FormatError(path, "a zip is read from its end, but this stream cannot seek")
        start = handle.tell()
        head = handle.read(SIGNATURE_SIZE)
        if (kind := container_type(head)) not in (None, "zip"):
            refuse_other_format(path, head)
        file = _DirectoryLimit(path, handle, self.max_header_size)
        try:
            # The cast is safe because reading needs only the methods that _DirectoryLimit has.
            archive = zipfile.ZipFile(cast(IO[bytes], file))
        except (*_DAMAGE, NotImplementedError) as error:
            if kind is None:
                refuse_other_format(path, head)
            what = "the archive is truncated or damaged" if kind else "this is not a zip archive"
            raise FormatError(path, f"{what} ({error})") from error
        file.limit = None
        # In a truncated archive, zipfile may find the directory of a zip that is packed inside.
        offsets = (entry.header_offset for entry in archive.infolist())
        is_inner = kind is not None and min(offsets, default=archive.start_dir) != start
        if is_inner or not _count_agrees(handle, len(archive.infolist())):
            raise FormatError(path, "the archive is truncated or damaged: members are not listed")
        return archive

    def _member(
        self, path: str, archive: zipfile.ZipFile, entry: zipfile.ZipInfo
    ) -> BinaryIO | None:
        step = _LZMA_STEP if entry.compress_type == zipfile.ZIP_LZMA else MIB
        try:
            with closing(_open_member(path, archive, entry)) as content:
                read = partial(read_up_to, content, step=step)
                member = self._extract(path, entry.file_size, read)
                # Reaching the end is what verifies the checksum.
                if content.read(1):
                    raise zipfile.BadZipFile("it is longer than its header says")
        except _DAMAGE as error:
            raise FormatError(path, f"the member is damaged ({error})") from error
        except NotImplementedError as error:
            raise FormatError(path, f"the member cannot be unpacked ({error})") from error
        return member
