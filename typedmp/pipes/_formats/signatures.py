"""What the first bytes of a file say that it is."""

import re

SIGNATURE_SIZE = 512

_SIGNATURES = {
    "gzip": re.compile(rb"\x1f\x8b"),
    "bz2": re.compile(rb"BZh[1-9](1AY&SY|\x17rE8P\x90)"),
    "lzma": re.compile(rb"\xfd7zXZ\x00|\x5d\x00\x00[\x00-\xff]{2}\xff{8}"),
    "zstd": re.compile(rb"\x28\xb5\x2f\xfd"),
    "zip": re.compile(rb"PK(\x03\x04|\x05\x06)"),
}
_TAR = re.compile(rb".{257}ustar(\x00|  \x00)", re.DOTALL)
_APPLE_DOUBLE = b"\x00\x05\x16\x07"

_ADVICE = {
    "tar": "read it with load_from_tar",
    "zip": "read it with load_from_zip, or save it as CSV if it is a workbook",
    "zstd": "decompress does not read that format",
}


def container_type(head: bytes) -> str | None:
    """The archive or compression format of the file that starts with `head`, if it has one."""
    # A tar starts with a member's name, which could look like anything.
    if _TAR.match(head):
        return "tar"
    return next((name for name, mark in _SIGNATURES.items() if mark.match(head)), None)


def describe_container(name: str) -> str:
    """What to tell someone who gave such a file to the wrong reader."""
    return f"this is a {name} file: {_ADVICE.get(name, 'call decompress first')}"


def may_be_finder_file(name: str) -> bool:
    """Whether macOS could have put a file of this base name beside the user's own."""
    return name.startswith("._") or name == ".DS_Store"


def is_finder_file(name: str, head: bytes) -> bool:
    """Whether this is macOS metadata. A user's file whose name starts with `._` is not."""
    return name == ".DS_Store" or (name.startswith("._") and head.startswith(_APPLE_DOUBLE))
