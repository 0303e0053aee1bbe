"""Decompression in bounded steps, with every kind of damage an error."""

import bz2
import gzip
import io
import lzma
import os
import sys
import zlib
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, BinaryIO, get_args

from .errors import GIB, MIB, FormatError, check_count
from .handles import BLOCK_SIZE, AnyStream, Handle, PositionedFile, buffered
from .options import FileType
from .signatures import SIGNATURE_SIZE, container_type, is_tar_header, refuse_other_format
from .streams import BinaryStream, as_binary_io, is_recipe, open_bytes


def _open_zstd(file: Any) -> Handle:
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd
    # Large corpora are often packed with `zstd --long=31`, which the default window refuses.
    return zstd.ZstdFile(file, options={zstd.DecompressionParameter.window_log_max: 31})


# Any: each of these needs only `read` of its file.
_OPENERS: dict[str, Callable[[Any], Handle]] = {
    "gzip": gzip.open,
    "bz2": bz2.BZ2File,
    "lzma": lzma.LZMAFile,
    "zstd": _open_zstd,
}
# For the old variants of these two formats, which have no signature.
_EXTENSIONS = {".lzma": "lzma", ".tar": "tar"}


class _Unpadded:
    """A compressed file without the NULs at its end, which may be the padding that tar adds."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._held_back = self._given_back = 0
        self.has_ended = False

    def read(self, size: int) -> bytes:
        data = self._handle.read(size)
        while data.endswith(b"\0") and len(data) < MIB:
            if not (more := self._handle.read(BLOCK_SIZE)):
                self._held_back = len(data) - len(data := data.rstrip(b"\0"))
                break
            data += more
        if not data and self._given_back:
            data, self._given_back = b"\0", 0
        self.has_ended = not data
        return data

    def give_back_nul(self) -> bool:
        """The data is not complete yet, so the next NUL is a part of it, if there is one."""
        self._given_back = min(self._held_back, 1)
        self._held_back -= self._given_back
        return bool(self._given_back)


class _Content(PositionedFile):
    """The content of a compressed file, which may be several streams end to end."""

    def __init__(self, path: str, handle: Handle, kind: str) -> None:
        self._path, self._handle, self._kind = path, handle, kind
        self._origin = handle.tell() if handle.seekable() else 0
        self._start()

    def _start(self) -> None:
        self._packed, self._reached = _Unpadded(self._handle), 0
        # gzip passes over padding by itself.
        self._file = _OPENERS[self._kind](self._handle if self._kind == "gzip" else self._packed)

    def read_at(self, position: int, size: int) -> bytes:
        if position < self._reached:
            self._handle.seek(self._origin)
            self._start()
        while self._reached < position and self._read(min(MIB, position - self._reached)):
            pass
        return self._read(size)

    def _read(self, size: int) -> bytes:
        data = None
        while data is None:
            try:
                data = self._file.read1(size)
            except EOFError:
                if not self._packed.give_back_nul():
                    raise FormatError(self._path, f"the {self._kind} data is truncated") from None
            except Exception as error:
                if not _is_damage(error):
                    raise
                raise FormatError(
                    self._path, f"the {self._kind} data is damaged ({error})"
                ) from None
        # BZ2File and LZMAFile take a damaged second stream for junk, and stop reading in silence.
        if not data and self._kind != "gzip" and not self._packed.has_ended:
            raise FormatError(self._path, f"the {self._kind} data is damaged after its first part")
        self._reached += len(data)
        return data

    def seekable(self) -> bool:
        return self._handle.seekable()

    def close(self) -> None:
        super().close()
        self._handle.close()


def _is_damage(error: Exception) -> bool:
    """Whether a decompressor raised `error`, and not the disk or the network beneath it."""
    if type(error) is OSError:  # bz2's
        return error.errno is None
    kinds = gzip.BadGzipFile, zlib.error, lzma.LZMAError
    return isinstance(error, kinds) or type(error).__name__ == "ZstdError"


def inflate(path: str, handle: Handle, kind: str) -> Handle:
    """The content of `handle`, which is compressed. Closing it closes `handle`."""
    return io.BufferedReader(_Content(path, handle, kind), BLOCK_SIZE)


def open_decompressed(path: str, stream: AnyStream, file_type: str | None) -> Handle:
    """A handle on `stream` with its compression undone. An archive may have none."""
    handle = open_bytes(path, stream)
    try:
        head = handle.read(SIGNATURE_SIZE)
        found = container_type(head)
        kind = found or file_type or _EXTENSIONS.get(os.path.splitext(path)[1].lower())
        if not head:
            raise FormatError(path, "the file is empty, so it is truncated or was never written")
        is_packed = found not in (None, "Parquet") or is_tar_header(head)
        if not is_packed or (found, file_type) == ("zip", "tar"):
            refuse_other_format(path, head)
        if kind is None:
            raise FormatError(path, "this is not a gzip, bz2, lzma, zstd, tar or zip file")
        if file_type in _OPENERS and kind != file_type:
            raise FormatError(path, f"this is a {kind} file, not {file_type}")
        handle = buffered(handle, head)
        return inflate(path, handle, kind) if kind in _OPENERS else handle
    except BaseException:
        handle.close()
        raise


@dataclass(frozen=True)
class Decompress:
    """`decompress`: a compressed file to its path and its content's stream.

    The format is known from the first bytes. A tar or zip archive passes through for its loader.
    The stream refuses a `read()` or `readline()` without a size that would exceed `max_size`.
    """

    file_type: FileType | None = None
    _: KW_ONLY
    max_size: int = GIB

    def __post_init__(self) -> None:
        if self.file_type is not None and self.file_type not in get_args(FileType):
            raise ValueError(f"file_type must be in {get_args(FileType)}, not {self.file_type!r}")
        check_count("max_size", self.max_size)

    def __call__(self, path: str, stream: AnyStream) -> tuple[str, BinaryIO]:
        source = partial(open_decompressed, path, stream, self.file_type)
        consumes = None if is_recipe(stream) else stream
        return path, as_binary_io(BinaryStream(path, source, self.max_size, consumes))
