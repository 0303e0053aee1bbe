"""Bytes to text: find the encoding, refuse a wrong one, and end every line in `\\n`."""

import codecs
import io
from collections.abc import Iterable, Iterator

from .errors import FormatError
from .handles import BLOCK_SIZE, Handle
from .signatures import container_type, describe_container

_BYTE_ORDER_MARK = "\ufeff"
# UTF-32 comes first: its little-endian mark starts with that of UTF-16.
_WIDE = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")
_MARKS = {name: _BYTE_ORDER_MARK.encode(name) for name in ("utf-8", *_WIDE)}
# These decode nearly any bytes, so UTF-8 read as one of them would pass as garbled text.
_WESTERN = frozenset({"iso8859-1", "iso8859-15", "cp1252", "mac-roman"})
_SAMPLE_SIZE = 4096


def _try_decode(data: bytes, encoding: str) -> str:
    """`data` decoded, short of a character cut at its end, or "" if it is not in `encoding`."""
    try:
        return codecs.getincrementaldecoder(encoding)().decode(data)
    except UnicodeError:
        return ""


def _unmarked_wide_encoding(head: bytes) -> str | None:
    """UTF-16 and UTF-32 give themselves away by the zero bytes of their ASCII characters."""
    sample = head[:_SAMPLE_SIZE]
    if b"\0" not in sample:
        return None
    best, best_share = None, 0.0
    for name in _WIDE:
        text = _try_decode(sample, name)
        if not text or "\0" in text:
            continue
        share = len(text.encode("ascii", "ignore")) / len(text)
        # In other scripts little but the line ends is ASCII: all of them must be whole characters.
        other_script = "\n" in text and (
            not _try_decode(sample, "utf-8") or text.count("\n") == sample.count(0x0A) > 1
        )
        if share > best_share and (share > 0.5 or other_script):
            best, best_share = name, share
    return best


def _choose_encoding(head: bytes, stated: str | None) -> str:
    """What the file shows of its encoding wins over what was stated, and UTF-8 is the default."""
    for name, mark in _MARKS.items():
        if head.startswith(mark):
            return name
    name = codecs.lookup(stated or "utf-8").name
    if name in _WIDE:
        return name
    found = _unmarked_wide_encoding(head)
    if name in ("utf-16", "utf-32"):
        return found or f"{name}-le"
    return found or name


def _decode(
    handle: Handle, path: str, stated: str | None, errors: str, *, keep_bytes: bool
) -> Iterator[str]:
    data = handle.read(BLOCK_SIZE)
    if container := container_type(data):
        raise FormatError(path, describe_container(container))
    encoding = _choose_encoding(data, stated)
    if keep_bytes and encoding not in _WIDE:
        encoding, errors = "utf-8", "surrogateescape"
    decoder = codecs.getincrementaldecoder(encoding)(errors)
    may_be_utf8 = encoding in _WESTERN and errors == "strict"
    while True:
        if may_be_utf8 and not data.isascii():
            may_be_utf8 = False
            if not (text := _try_decode(data, "utf-8")).isascii():
                start = next(index for index, char in enumerate(text) if not char.isascii())
                yield text[:start]
                raise _WrongText(f"{text[start]!r} is written in UTF-8, not in {stated}")
        try:
            yield decoder.decode(data, final=not data)
        except UnicodeDecodeError as error:
            yield error.object[: error.start].decode(encoding, "ignore")
            raise _WrongText(_describe(error, at_end=not data)) from None
        if not data:
            return
        data = handle.read(BLOCK_SIZE)


class _WrongText(Exception):
    """The cause of a FormatError, raised where the line is not known."""


def _describe(error: UnicodeDecodeError, *, at_end: bool = False) -> str:
    advice = 'pass the file\'s encoding, such as encoding="cp1252"'
    if at_end:
        advice = f"the file is cut short inside a character, or else {advice}"
    return f"byte 0x{error.object[error.start]:02x} is not valid {error.encoding}: {advice}"


def clean_blocks(path: str, blocks: Iterable[str], *, allow_nul: bool) -> Iterator[str]:
    """`blocks` without a leading mark or empty blocks, and with `\\n` for CRLF and CR."""
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    line = 1
    started = False
    try:
        for block in blocks:
            if not started:
                block = block.lstrip(_BYTE_ORDER_MARK)
                started = bool(block)
            block = newlines.decode(block)
            if not allow_nul and "\0" in block:
                line += block.count("\n", 0, block.index("\0"))
                raise _WrongText(
                    "a NUL character: the file is binary, damaged, or UTF-16 that needs encoding=; "
                    'a reader with errors="replace" lets it through'
                )
            line += block.count("\n")
            if block:
                yield block
    except _WrongText as error:
        line += newlines.decode("", final=True).count("\n")
        raise FormatError(path, str(error), line) from None
    except UnicodeDecodeError as error:
        # A text stream from elsewhere decodes for itself, a block of unknown size ahead.
        raise FormatError(path, f"at or after line {line}, {_describe(error)}") from None
    if last := newlines.decode("", final=True):
        yield last


def decode_blocks(
    path: str, handle: Handle, encoding: str | None, errors: str, *, keep_bytes: bool = False
) -> Iterator[str]:
    """The text of `handle`, a block at a time.

    With `keep_bytes`, encoding it as UTF-8 with "surrogateescape" gives the file's bytes back,
    unless they were UTF-16 or UTF-32.
    """
    blocks = _decode(handle, path, encoding, errors, keep_bytes=keep_bytes)
    return clean_blocks(path, blocks, allow_nul=keep_bytes or errors != "strict")
