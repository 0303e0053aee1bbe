"""Decompression in bounded steps, with every kind of damage an error."""

import bz2
import io
import lzma
import os
import zlib
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import TYPE_CHECKING, BinaryIO, Protocol, get_args

from .errors import GIB, FormatError, check_count, import_extra
from .handles import BLOCK_SIZE, AnyStream, Handle, buffered
from .options import FileType
from .signatures import SIGNATURE_SIZE, container_type, is_tar_header, refuse_other_format
from .streams import BinaryStream, as_binary_io, is_recipe, open_bytes

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer


class _Decompressor(Protocol):
    """What `bz2.BZ2Decompressor` and its like have in common."""

    @property
    def eof(self) -> bool: ...
    @property
    def unused_data(self) -> bytes: ...
    def decompress(self, data: bytes, /, max_length: int) -> bytes: ...


class _ZstdDecompressor:
    """One zstd frame. zstandard takes no limit on its output, so it is fed little at a time."""

    # This much input can hold 32 MiB of output at most.
    _STEP = 1024

    def __init__(self) -> None:
        self._zstandard = import_extra("zstandard", "reading a zstd file")
        # Large corpora are often packed with `zstd --long=31`, which the default window refuses.
        self._frame = self._zstandard.ZstdDecompressor(max_window_size=2 * GIB).decompressobj()
        self._input = self._output = memoryview(b"")

    @property
    def eof(self) -> bool:
        return self._frame.eof and not self._output

    @property
    def unused_data(self) -> bytes:
        return bytes(self._frame.unused_data) + self._input

    def decompress(self, data: bytes, /, max_length: int) -> bytes:
        if data:
            self._input = memoryview(bytes(self._input) + data)
        while self._input and not self._output and not self._frame.eof:
            step, self._input = self._input[: self._STEP], self._input[self._STEP :]
            try:
                self._output = memoryview(self._frame.decompress(step))
            except self._zstandard.ZstdError as error:
                raise OSError(str(error)) from error
        output, self._output = self._output[:max_length], self._output[max_length:]
        return bytes(output)


_DECOMPRESSORS: dict[str, Callable[[], _Decompressor]] = {
    "gzip": partial(zlib.decompressobj, 16 + zlib.MAX_WBITS),
    "bz2": bz2.BZ2Decompressor,
    "lzma": lzma.LZMADecompressor,
    "zstd": _ZstdDecompressor,
}
# For the old variants of these two formats, which have no signature.
_EXTENSIONS = {".lzma": "lzma", ".tar": "tar"}


class _Inflater(io.RawIOBase):
    """The content of a compressed file, which may be several streams end to end.

    BZ2File and LZMAFile take a damaged second stream for trailing junk, and end in silence.
    """

    def __init__(self, path: str, handle: Handle, kind: str) -> None:
        self._path = path
        self._handle = handle
        self._kind = kind
        self._origin = handle.tell() if handle.seekable() else 0
        self._decompressor = _DECOMPRESSORS[kind]()
        self._position = 0

    def _next_stream(self) -> bytes:
        """The start of the next stream, past any padding, or nothing at the end of the file."""
        data = self._decompressor.unused_data
        while not (data := data.lstrip(b"\0")):
            if not (data := self._handle.read(BLOCK_SIZE)):
                return b""
        self._decompressor = _DECOMPRESSORS[self._kind]()
        return data

    def _inflate(self, size: int) -> bytes:
        # zlib hands back the input that it had no room for; the others keep it.
        data: bytes = getattr(self._decompressor, "unconsumed_tail", b"")
        while True:
            if self._decompressor.eof and not (data := self._next_stream()):
                return b""
            try:
                output = self._decompressor.decompress(data, max_length=size)
            except (OSError, zlib.error, lzma.LZMAError) as error:
                cause = f"the {self._kind} data is damaged ({error})"
                raise FormatError(self._path, cause) from error
            if output:
                self._position += len(output)
                return output
            if not self._decompressor.eof and not (data := self._handle.read(BLOCK_SIZE)):
                raise FormatError(self._path, f"the {self._kind} data is truncated")

    def readinto(self, buffer: "WriteableBuffer", /) -> int:
        with memoryview(buffer) as view:
            data = self._inflate(len(view)) if view else b""
            view[: len(data)] = data
        return len(data)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self._handle.seekable()

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        while whence == io.SEEK_END and self._inflate(BLOCK_SIZE):
            pass
        target = offset if whence == io.SEEK_SET else self._position + offset
        if target < self._position:
            self._handle.seek(self._origin)
            self._decompressor = _DECOMPRESSORS[self._kind]()
            self._position = 0
        while self._position < target and self._inflate(min(BLOCK_SIZE, target - self._position)):
            pass
        return self._position

    def close(self) -> None:
        super().close()
        self._handle.close()


def inflate(path: str, handle: Handle, kind: str) -> Handle:
    """The content of `handle`, which is compressed. Closing it closes `handle`."""
    return io.BufferedReader(_Inflater(path, handle, kind), BLOCK_SIZE)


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
        if file_type in _DECOMPRESSORS and kind != file_type:
            raise FormatError(path, f"this is a {kind} file, not {file_type}")
        handle = buffered(handle, head)
        return inflate(path, handle, kind) if kind in _DECOMPRESSORS else handle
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
