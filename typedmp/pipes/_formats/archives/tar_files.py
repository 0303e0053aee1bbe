"""Tar archives, read in one forward pass."""

import re
import tarfile
from collections.abc import Generator, Iterator
from dataclasses import KW_ONLY, dataclass
from typing import IO, BinaryIO, cast

from ..compression import open_decompressed
from ..errors import MIB, FormatError, check_count, over_limit
from ..handles import BLOCK_SIZE, AnyStream, Handle, buffered
from ..signatures import is_tar_header, refuse_other_format
from .members import ArchiveReader, member_path

_MODE = re.compile(r"r([:|](\*|tar|gz|bz2|xz)?)?")
_END_BLOCK = bytes(tarfile.BLOCKSIZE)


class _ForwardFile:
    """The file that tarfile reads: forward only, with a bound on what lies between members."""

    def __init__(self, path: str, handle: Handle, max_header_size: int) -> None:
        self._path = path
        self._handle = handle
        self._max_header_size = max_header_size
        self._position = 0
        self._header_start: int | None = 0
        self._last_read = b""

    def begin_header(self, position: int) -> None:
        self._header_start = position

    def begin_content(self) -> None:
        self._header_start = None

    def read(self, size: int) -> bytes:
        if size < 0:
            raise self.damaged("a size is negative")
        start = self._header_start
        if start is not None and self._position + size - start > self._max_header_size:
            what = f"the header or padding at byte {start}"
            raise over_limit(self._path, what, "max_header_size", self._max_header_size)
        self._last_read = data = self._handle.read(size)
        self._position += len(data)
        return data

    def tell(self) -> int:
        return self._position

    def seekable(self) -> bool:
        return True

    def seek(self, position: int) -> int:
        if position < self._position:
            raise self.damaged("a header points backwards")
        while self._position < position and self.read(min(BLOCK_SIZE, position - self._position)):
            pass
        return self._position

    def damaged(self, detail: object) -> FormatError:
        if not self._handle.read(1):
            cause = f"the archive is truncated at byte {self._position}, or is not a tar ({detail})"
        else:
            cause = (
                f"the archive is damaged before byte {self._position}, or is not a tar ({detail})"
            )
        return FormatError(self._path, cause)

    def check_end(self) -> None:
        """tarfile takes a missing or damaged header for the end: make sure that it is."""
        if self._last_read != _END_BLOCK:
            raise self.damaged("expected a header or the end marker")
        # Reading to the last byte also verifies a compressed archive's checksum.
        while data := self.read(tarfile.BLOCKSIZE):
            if data.strip(b"\0"):
                raise FormatError(
                    self._path,
                    f"data follows the end marker, before byte {self._position}: "
                    "the archive is damaged, or is several archives joined",
                )


@dataclass(frozen=True)
class LoadTar(ArchiveReader):
    """`load_from_tar`: `(archive path/member name, stream)` for each file.

    Compression is known from the first bytes, whichever of tarfile's reading modes is given.
    """

    mode: str = "r:*"
    _: KW_ONLY
    max_header_size: int = 4 * MIB

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("max_header_size", self.max_header_size)
        if not _MODE.fullmatch(self.mode):
            raise ValueError(f"mode must be a reading mode such as 'r:*', not {self.mode!r}")

    def __call__(self, path: str, stream: AnyStream) -> Generator[tuple[str, BinaryIO], None, None]:
        with open_decompressed(path, stream, "tar") as handle:
            head = handle.read(tarfile.BLOCKSIZE)
            if not is_tar_header(head):
                refuse_other_format(path, head)
            file = _ForwardFile(path, buffered(handle, head), self.max_header_size)
            try:
                yield from self._members(path, file)
            except FormatError:
                raise
            # tarfile lets the last three out of a malformed extended header.
            except (tarfile.TarError, ValueError, IndexError, RecursionError) as error:
                raise file.damaged(error) from error
            file.check_end()

    def _members(self, path: str, file: _ForwardFile) -> Iterator[tuple[str, BinaryIO]]:
        # The cast is safe because reading needs only the methods that _ForwardFile has.
        archive = tarfile.TarFile(fileobj=cast(IO[bytes], file), encoding="utf-8")
        while (entry := archive.next()) is not None:
            # tarfile would remember every member.
            vars(archive)["members"].clear()
            name = member_path(path, entry.name)
            if entry.islnk() or entry.issym():
                self._pass_link(name)
            elif entry.isfile():
                file.begin_content()
                content = archive.extractfile(entry) if entry.issparse() else None
                member = self._extract(name, entry.size, (content or file).read)
                if member is not None:
                    yield name, member
            elif not (entry.isdir() or entry.isdev() or entry.type == b"V"):  # V: a volume label
                raise FormatError(name, f"the member has the unknown type {entry.type!r}")
            file.begin_header(archive.offset)
