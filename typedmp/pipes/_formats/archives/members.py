"""What the archive readers share: limits, and members that outlive their archive."""

import io
import os
import posixpath
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import BinaryIO

from typedmp._urls import without_secrets

from ..errors import GIB, MIB, FormatError, check_count, over_limit
from ..handles import Handle
from ..locations import is_url
from ..signatures import SIGNATURE_SIZE, is_finder_file, may_be_finder_file
from ..spooling import Spool
from ..streams import BinaryStream, as_binary_io


def member_path(archive: str, name: str) -> str:
    """`archive/name`, which stays under `archive` whatever `..` the name holds.

    A URL loses its query, which would otherwise be a part of every sample's key.
    """
    inner = posixpath.normpath("/" + name.lstrip("/"))
    return (
        without_secrets(archive) + inner if is_url(archive) else os.path.normpath(archive + inner)
    )


@dataclass(frozen=True, kw_only=True)
class ArchiveReader:
    """The options of both archive readers. Sizes count bytes after decompression."""

    max_member_size: int = GIB
    spool_size: int = 32 * MIB
    skip_links: bool = False

    def __post_init__(self) -> None:
        check_count("max_member_size", self.max_member_size)
        check_count("spool_size", self.spool_size, 0)

    def _pass_link(self, path: str) -> None:
        if not self.skip_links:
            raise FormatError(
                path,
                "this member is a link, whose content is elsewhere: pack the file itself "
                "(tar --dereference --hard-dereference), or pass skip_links=True to leave it out",
            )

    def _extract(self, path: str, size: int, read: Callable[[int], bytes]) -> BinaryIO | None:
        """Copy a member of `size` bytes out of its archive. None stands for macOS metadata."""
        if size > self.max_member_size:
            what = f"the member, of {size} bytes,"
            raise over_limit(path, what, "max_member_size", self.max_member_size)
        source: Callable[[], Handle]
        if size <= self.spool_size:
            data = read(size)
            source, copied = partial(io.BytesIO, data), len(data)
        else:
            source = spool = Spool(read, size)
            copied = spool.size
        if copied != size:
            raise FormatError(path, f"the archive is truncated after {copied} of {size} bytes")
        name = os.path.basename(path)
        if may_be_finder_file(name):
            with source() as handle:
                if is_finder_file(name, handle.read(SIGNATURE_SIZE)):
                    return None
        return as_binary_io(BinaryStream(path, source))
