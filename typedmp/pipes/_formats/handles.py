"""Open files: what the readers ask of one, and how any stream is made to provide it."""

import io
from typing import TYPE_CHECKING, Protocol, TypeAlias, TypeVar

from .errors import MIB

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

BLOCK_SIZE = 64 * 1024

Data_co = TypeVar("Data_co", covariant=True)


class Readable(Protocol[Data_co]):
    """What a reader needs of a stream."""

    def read(self, size: int = ..., /) -> Data_co:
        """Up to `size` bytes or characters, and none only at the end."""
        ...

    def close(self) -> None:
        """Release the stream."""
        ...


AnyStream: TypeAlias = Readable[bytes | str]

# Its `read(n)` is short only at the end of the file.
Handle: TypeAlias = io.BufferedIOBase


class PositionedFile(io.RawIOBase):
    """A raw file for any data that can be read at a position."""

    _position = 0

    def read_at(self, position: int, size: int) -> bytes:
        """Up to `size` bytes, and none only at the end."""
        raise NotImplementedError

    def size(self) -> int:
        """The number of bytes. Unless a subclass knows it, they are read and counted."""
        position = self._position
        while data := self.read_at(position, MIB):
            position += len(data)
        return position

    def readinto(self, buffer: "WriteableBuffer", /) -> int:
        # Released at once: a traceback may keep this frame, and Python 3.15 resizes the buffer.
        with memoryview(buffer) as view:
            data = self.read_at(self._position, len(view)) if view else b""
            view[: len(data)] = data
        self._position += len(data)
        return len(data)

    def readall(self) -> bytes:
        # The inherited method reads 8 KiB at a time.
        return b"".join(iter(lambda: self.read(MIB) or b"", b""))

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        origin = self.size() if whence == io.SEEK_END else self._position * (whence == io.SEEK_CUR)
        if origin + offset < 0:
            raise OSError("cannot seek before the start of the file")
        self._position = origin + offset
        return self._position

    def tell(self) -> int:
        return self._position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True


class _Adapter(io.RawIOBase):
    """A stream as a raw file, with bytes that were already read from it put back in front.

    Text comes as UTF-8.
    """

    def __init__(self, stream: AnyStream, head: bytes) -> None:
        self._stream = stream
        self._head = head

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer", /) -> int:
        with memoryview(buffer) as view:
            data = self._head or self._stream.read(len(view))
            if isinstance(data, str):
                data = data.encode("utf-8", "surrogatepass")
            data, self._head = data[: len(view)], data[len(view) :]
            view[: len(data)] = data
        return len(data)

    def seekable(self) -> bool:
        if isinstance(self._stream, io.TextIOBase):
            return False
        return hasattr(self._stream, "seek") and bool(getattr(self._stream, "seekable", bool)())

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        if whence == io.SEEK_CUR:
            offset -= len(self._head)
        self._head = b""
        self._call("seek", offset, whence)
        return self.tell()

    def tell(self) -> int:
        return (self._call("tell") or 0) - len(self._head)

    def _call(self, method: str, *arguments: int) -> int | None:
        if not self.seekable():
            raise io.UnsupportedOperation("the stream cannot seek")
        result: int | None = getattr(self._stream, method)(*arguments)
        return result

    def close(self) -> None:
        if not self.closed:
            super().close()
            self._stream.close()


def buffered(stream: AnyStream, head: bytes = b"") -> io.BufferedReader:
    """A buffered file that reads `head`, then `stream`, and closes `stream` with itself."""
    return io.BufferedReader(_Adapter(stream, head), BLOCK_SIZE)


def as_handle(stream: Readable[bytes]) -> Handle:
    """`stream` as a buffered file."""
    return stream if isinstance(stream, io.BufferedIOBase) else buffered(stream)


def read_up_to(handle: Readable[bytes], size: int, step: int = MIB) -> bytes:
    """`handle.read(size)` in steps, so that no more is allocated than the file holds."""
    gathered = io.BytesIO()
    while data := handle.read(min(step, size - gathered.tell())):
        gathered.write(data)
    return gathered.getvalue()
