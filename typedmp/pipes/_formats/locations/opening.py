"""Opening a path or URL as a stream."""

import errno
import io
from dataclasses import dataclass
from functools import partial
from typing import BinaryIO, TextIO, get_args

from ..errors import check_codec
from ..handles import BLOCK_SIZE, Handle
from ..options import BinaryMode, StrPath, TextMode
from ..streams import BinaryStream, TextStream, as_binary_io, as_text_io
from .patterns import as_str, is_pattern, is_url
from .remote_file import RemoteFile
from .storage import Storage


def open_path(path: str, storage: Storage) -> Handle:
    """A handle on the file at a path or URL."""
    if is_url(path):
        return io.BufferedReader(RemoteFile(path, storage), BLOCK_SIZE)
    if is_pattern(path):
        cause = "This is a pattern: expand it with list_files() first"
        raise FileNotFoundError(errno.ENOENT, cause, path)
    return open(path, "rb")


@dataclass(frozen=True)
class OpenFile(Storage):
    """`FileOpener` and `open_files`: a path to the path and its stream."""

    mode: str = "r"
    encoding: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.mode not in (*get_args(TextMode), *get_args(BinaryMode)):
            raise ValueError(f"mode must be 'r', 't', 'rt', 'b' or 'rb', not {self.mode!r}")
        if "b" in self.mode and self.encoding is not None:
            raise ValueError("binary mode takes no encoding")
        check_codec(self.encoding)

    def _open(self, path: str) -> Handle:
        return open_path(path, self)

    def __call__(self, path: StrPath) -> tuple[str, BinaryIO | TextIO]:
        name = as_str(path)
        source = partial(self._open, name)
        if "b" in self.mode:
            return name, as_binary_io(BinaryStream(name, source))
        return name, as_text_io(TextStream(name, source, self.encoding))
