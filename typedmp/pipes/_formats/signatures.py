"""What the first bytes of a file say that it is, so that a wrong reader can name the right one."""

import json
import re

from .errors import FormatError

SIGNATURE_SIZE = 512

# In the order in which they are tried. A tar starts with a member's name, which may be anything.
_CONTAINERS = {
    "tar": rb".{257}ustar(\x00|  \x00)",
    "gzip": rb"\x1f\x8b",
    "bz2": rb"BZh[1-9](1AY&SY|\x17rE8P\x90)",
    "lzma": rb"\xfd7zXZ\x00|\x5d\x00\x00..\xff{8}",
    "zstd": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
    "zip": rb"PK(\x03\x04|\x05\x06)",
    "Parquet": rb"PAR1\x15",
}
_OTHER_BINARY = {
    "Arrow": rb"ARROW1\x00|\xff\xff\xff\xff..\x00\x00\x10\x00\x00\x00",
    "Avro": rb"Obj\x01",
    "HDF5": rb"\x89HDF\r\n",
    "NumPy": rb"\x93NUMPY",
    "safetensors": rb'....\x00{4}\{"',
    "pickle": rb"\x80([\x04\x05]\x95|[\x02\x03][\]}(c])",
    "SQLite": rb"SQLite format 3\x00",
    "Excel 97-2003": rb"\xd0\xcf\x11\xe0",
    "LZ4": rb"\x04\x22\x4d\x18",
    "7z": rb"7z\xbc\xaf",
    "RAR": rb"Rar!\x1a\x07",
    "PDF": rb"%PDF-\d\.\d[\r\n]",
    "PNG": rb"\x89PNG",
    "JPEG": rb"\xff\xd8\xff",
}
_TEXT = {
    "Git LFS pointer": r"version https://git-lfs\.",
    "Markdown": r"```\w*\n",
    "HTML": r"\s*<(?i:!doctype html|html)\b[^\t]*\Z",
    "XML": r"\s*<\?xml [^\t]*\Z",
    "JSON Lines": r'\{\s*"[^"\n]*"\s*:[^\t\n]*\}\s*\n\s*\{',
    "JSON": r'(\[\s*)?\{\s*"[^"\n]*"\s*:(?![^\n]*\}\]?([\t;|]|,[^\s{"]))',
    "CSV": r"[^\s{\[][^\n]*([,;\t|])[^\n]*\n[^\n]*\1",
}
_APPLE_DOUBLE = b"\x00\x05\x16\x07"

_ADVICE = {
    **dict.fromkeys(("gzip", "bz2", "lzma", "zstd"), "call decompress first"),
    "tar": "read it with load_from_tar",
    "zip": "read it with load_from_zip, or save it as CSV if it is a workbook",
    "Parquet": "read it with parse_parquet",
    "JSON Lines": "read it with parse_jsonl",
    "JSON": "read it with parse_json_files",
    "CSV": "read it with parse_csv",
    "Excel 97-2003": "save it as CSV",
    "Git LFS pointer": "fetch the data with git lfs pull",
    "Markdown": "remove the ``` lines around the data",
    "HTML": "a server may have sent a page in place of the data",
}


def _first_match(marks: dict[str, bytes], head: bytes) -> str | None:
    return next((name for name, mark in marks.items() if re.match(mark, head, re.DOTALL)), None)


def container_type(head: bytes) -> str | None:
    """The format of the file that starts with `head`, if a reader here unpacks it."""
    return _first_match(_CONTAINERS, head)


def is_tar_header(head: bytes) -> bool:
    """Whether `head` has a tar's checksum field, which even those without a signature do."""
    return re.fullmatch(rb" *[0-7]+[ \x00]+", head[148:156]) is not None and b"\0" in head


def binary_type(head: bytes) -> str | None:
    """The format of the file that starts with `head`, if it is known not to be text."""
    return container_type(head) or _first_match(_OTHER_BINARY, head)


def text_type(text: str) -> str | None:
    """The format that the start of a text suggests. Text has no signature, so this may be wrong."""
    if _starts_with_json_cell(text):
        return "CSV"
    head = text[: 8 * SIGNATURE_SIZE]
    return next((name for name, mark in _TEXT.items() if re.match(mark, head)), None)


def _starts_with_json_cell(text: str) -> bool:
    """Whether the first line goes on with another cell after a whole JSON object or array."""
    line = text.partition("\n")[0]
    try:
        _, end = json.JSONDecoder(strict=False).raw_decode(line)
    except (ValueError, RecursionError):
        return False
    return line[0] in "{[" and re.match(r" *[,;\t|].*\S", line[end:]) is not None


def refuse_other_format(path: str, head: bytes) -> None:
    """Name the format, if it is known, of a file that a reader has found not to be its own."""
    if kind := binary_type(head) or text_type(head.decode("utf-8-sig", "replace")):
        raise FormatError(path, describe(kind))


def describe(name: str) -> str:
    """What to tell someone who gave a file of this format to the wrong reader."""
    article = "an" if name.startswith(("A", "E", "H", "LZ", "SQ", "X", "lz")) else "a"
    return f"this is {article} {name} file: {_ADVICE.get(name, 'no reader here parses it')}"


def may_be_finder_file(name: str) -> bool:
    """Whether macOS could have put a file of this base name beside the user's own."""
    return name.startswith("._") or name == ".DS_Store"


def is_finder_file(name: str, head: bytes) -> bool:
    """Whether this is macOS metadata. A user's file whose name starts with `._` is not."""
    return name == ".DS_Store" or (name.startswith("._") and head.startswith(_APPLE_DOUBLE))
