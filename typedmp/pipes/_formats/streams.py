"""The streams that travel through a pipe.

Until it is read, such a stream is only a "recipe": a function that opens the file.
"""

import codecs
import io
import json
from collections.abc import Callable
from typing import BinaryIO, Self, TextIO, cast

from typedmp._urls import without_secrets

from .errors import FormatError, over_limit
from .handles import AnyStream, Handle, Readable, as_handle, buffered, read_up_to
from .signatures import SIGNATURE_SIZE, binary_type, container_type, describe

NUL_FOUND = (
    "a NUL character: the file is binary or damaged, or it is UTF-16 and needs "
    'encoding="utf-16-le" or "utf-16-be"; a reader with errors="replace" lets it through'
)
_MARKS = codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE
_CLOSED = "I/O operation on closed file"
_PARTLY_READ = "cannot pickle the stream of {} while it is being read"


def decode(
    path: str, handle: Handle, encoding: str | None, errors: str, newline: str | None = None
) -> io.TextIOWrapper:
    """The text of `handle`, in the encoding of its byte-order mark, else in `encoding`."""
    try:
        head = handle.read(SIGNATURE_SIZE)
        if kind := binary_type(head) if errors == "strict" else container_type(head):
            raise FormatError(path, describe(kind))
    except BaseException:
        handle.close()
        raise
    marked = json.detect_encoding(head) if head.startswith(_MARKS) else None
    return io.TextIOWrapper(buffered(handle, head), marked or encoding or "utf-8", errors, newline)


def undecodable(path: str, error: UnicodeError, line: int | None = None) -> FormatError:
    """The refusal of bytes that are not text."""
    advice = 'pass the file\'s encoding, such as encoding="cp1252" or "utf-16-le"'
    if not isinstance(error, UnicodeDecodeError):
        return FormatError(path, f"{error}: {advice}", line)
    if error.reason in ("unexpected end of data", "truncated data"):
        advice = f"the file is cut short inside a character, or else {advice}"
    cause = f"byte 0x{error.object[error.start]:02x} is not valid {error.encoding}: {advice}"
    return FormatError(path, cause, line)


class BinaryStream(io.BufferedIOBase):
    """A binary file that `source` opens at the first read.

    `max_size` bounds a `read()` or `readline()` without a size. `consumes` is a stream that
    `source` uses up, so that it can be called only once.
    """

    mode = "rb"

    def __init__(
        self,
        name: str,
        source: Callable[[], Handle],
        max_size: int | None = None,
        consumes: AnyStream | None = None,
    ) -> None:
        self.name = name
        self.source = source
        self._max_size = max_size
        self._consumes = consumes
        self._handle: Handle | None = None
        # The size of the file, once it was read to its end and its handle was let go.
        self._end: int | None = None

    @property
    def is_recipe(self) -> bool:
        """Whether `source()` gives what reading this stream would."""
        untouched = self._handle is None and self._end is None
        return untouched and self._consumes is None and not self.closed

    def _open(self) -> Handle:
        if self.closed:
            raise ValueError(_CLOSED)
        if self._handle is None:
            self._handle = self.source()
            if self._end is not None:
                self._handle.seek(self._end)
                self._end = None
        return self._handle

    def _within_limit(self, data: bytes, what: str) -> bytes:
        if self._max_size is not None and len(data) > self._max_size:
            self.close()
            raise over_limit(self.name, what, "max_size", self._max_size)
        return data

    def read(self, size: int | None = -1, /) -> bytes:
        if self._end is not None:
            return b""
        handle = self._open()
        if size is not None and size >= 0:
            return handle.read(size)
        if self._max_size is None:
            data = handle.read()
        else:
            data = self._within_limit(read_up_to(handle, self._max_size + 1), "the content")
        if self._consumes is None and handle.seekable():
            self._end, self._handle = handle.tell(), None
            handle.close()
        return data

    def read1(self, size: int = -1, /) -> bytes:
        return b"" if self._end is not None else self._open().read1(size)

    def readline(self, size: int | None = -1, /) -> bytes:
        if self._end is not None:
            return b""
        if self._max_size is None or (size is not None and size >= 0):
            return self._open().readline(size)
        return self._within_limit(self._open().readline(self._max_size + 1), "a line")

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self._end is not None or self._open().seekable()

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        if whence == io.SEEK_SET:
            self._end = None
            if not offset and self._handle is None and not self.closed:
                return 0  # A retry rewinds its item, which must not need the file to be there.
        return self._open().seek(offset, whence)

    def tell(self) -> int:
        return self._open().tell() if self._end is None else self._end

    def close(self) -> None:
        super().close()
        handle, self._handle, self._end = self._handle, None, None
        if handle is not None:
            handle.close()
        if self._consumes is not None:
            self._consumes.close()

    def __reduce__(self) -> tuple[type[Self], tuple[object, ...], dict[str, int | None]]:
        if self._handle is not None and (self._consumes is not None or self._handle.tell()):
            raise TypeError(_PARTLY_READ.format(without_secrets(self.name)))
        arguments = (self.name, self.source, self._max_size, self._consumes)
        return type(self), arguments, {"_end": self._end}

    def __repr__(self) -> str:
        return f"<binary stream {without_secrets(self.name)!r}>"


class TextStream(io.TextIOBase):
    """A text file that `source` opens at the first read. It can seek only to its start."""

    mode = "r"

    def __init__(self, name: str, source: Callable[[], Handle], encoding: str | None) -> None:
        self.name = name
        self.source = source
        self.stated_encoding = encoding
        self._text: io.TextIOBase | None = None
        self._failed = False

    @property
    def is_recipe(self) -> bool:
        """Whether decoding `source()` gives what reading this stream would."""
        return self._text is None and not self.closed

    def _read(self, size: int | None, *, one_line: bool) -> str:
        if self.closed or self._failed:
            raise ValueError(_CLOSED)
        if self._text is None:
            self._text = decode(self.name, self.source(), self.stated_encoding, "strict")
        if self._text.closed or size == 0:
            return ""
        size = -1 if size is None else size
        try:
            data = self._text.readline(size) if one_line else self._text.read(size)
            if "\0" in data:
                raise FormatError(self.name, NUL_FOUND)
        except BaseException as error:
            # Reading on would pass over the block that failed.
            self._failed = True
            self._text.close()
            if isinstance(error, UnicodeError):
                raise undecodable(self.name, error) from None
            raise
        if not data or (size < 0 and not one_line):
            self._text.close()
        return data

    def read(self, size: int | None = -1, /) -> str:
        return self._read(size, one_line=False)

    # typeshed's TextIOBase overrides IOBase's bytes with str in the same way.
    def readline(self, size: int = -1, /) -> str:  # type: ignore[override]
        return self._read(size, one_line=True)

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        if offset or whence != io.SEEK_SET or self.closed:
            raise io.UnsupportedOperation("an open text stream can seek only to its start")
        if self._text is not None:
            self._text.close()
        self._text, self._failed = None, False
        return 0

    def tell(self) -> int:
        if self._text is not None:
            raise io.UnsupportedOperation("a text stream does not know its position")
        return 0

    def readable(self) -> bool:
        return True

    def close(self) -> None:
        super().close()
        if self._text is not None:
            self._text.close()

    def __reduce__(self) -> tuple[type[Self], tuple[object, ...]]:
        if self._text is not None:
            raise TypeError(_PARTLY_READ.format(without_secrets(self.name)))
        return type(self), (self.name, self.source, self.stated_encoding)

    def __repr__(self) -> str:
        return f"<text stream {without_secrets(self.name)!r}>"


def as_binary_io(stream: BinaryStream) -> BinaryIO:
    """`stream` under the type that libraries ask for."""
    return cast(BinaryIO, stream)  # BinaryIO is not a Protocol, so io's classes do not match it.


def as_text_io(stream: TextStream) -> TextIO:
    """`stream` under the type that libraries ask for."""
    return cast(TextIO, stream)  # As for BinaryIO.


def is_recipe(stream: AnyStream) -> bool:
    """Whether a reader opens a handle of its own on `stream`, which then stays as it is."""
    return isinstance(stream, BinaryStream | TextStream) and stream.is_recipe


def is_text(path: str, stream: AnyStream) -> bool:
    """Whether `stream` gives str. Refuses what is not a stream."""
    if isinstance(stream, BinaryStream | TextStream):
        return isinstance(stream, TextStream)
    if not hasattr(stream, "read"):
        raise TypeError(
            f"expected a path and its stream, as open_files yields, "
            f"but got {without_secrets(repr(path)):.200} and a {type(stream).__name__}"
        )
    return isinstance(stream.read(0), str)


def open_bytes(path: str, stream: AnyStream) -> Handle:
    """A handle on the bytes of `stream`, which the caller must close."""
    if isinstance(stream, BinaryStream | TextStream) and stream.is_recipe:
        return stream.source()
    if is_text(path, stream):
        stream.close()
        raise TypeError(f"{without_secrets(path)} must be opened in binary mode")
    return as_handle(cast(Readable[bytes], stream))  # is_text has just ruled out str.
