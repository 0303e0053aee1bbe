"""Opening a path or URL as a stream."""

import errno
import io
import os
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import BinaryIO, TextIO, get_args

from ..errors import GIB, check_codec, check_count
from ..handles import BLOCK_SIZE, Handle
from ..options import BinaryMode, StrPath, TextMode
from ..streams import BinaryStream, TextStream, as_binary_io, as_text_io
from .cache import DownloadCache
from .cached_file import open_cached
from .patterns import as_str, is_path, is_pattern, is_url, refuse_spoilt_url
from .remote_file import RemoteFile
from .storage import Storage
from .versions import LocalFile, Witness


def open_path(witness: Witness, storage: Storage) -> Handle:
    """A handle on the file at a path or URL."""
    if is_url(witness.path):
        return io.BufferedReader(RemoteFile(witness, storage), BLOCK_SIZE)
    refuse_spoilt_url(witness.path)
    if is_pattern(witness.path):
        cause = "This is a pattern: expand it with list_files() first"
        raise FileNotFoundError(errno.ENOENT, cause, witness.path)
    return io.BufferedReader(LocalFile(witness), BLOCK_SIZE)


@dataclass(frozen=True)
class OpenFile(Storage):
    """`FileOpener` and `open_files`: a path to the path and its stream."""

    mode: str = "r"
    encoding: str | None = None
    _: KW_ONLY
    cache: StrPath | None = None
    cache_size: int = 10 * GIB

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.mode not in (*get_args(TextMode), *get_args(BinaryMode)):
            raise ValueError(f"mode must be 'r', 't', 'rt', 'b' or 'rb', not {self.mode!r}")
        if "b" in self.mode and self.encoding is not None:
            raise ValueError("binary mode takes no encoding")
        check_codec(self.encoding)
        check_count("cache_size", self.cache_size)
        if self.cache is not None:
            if not is_path(self.cache) or is_url(folder := as_str(self.cache)) or not folder:
                raise ValueError(f"cache must be the path of a local folder, not {self.cache!r}")
            object.__setattr__(self, "cache", os.path.abspath(os.path.expanduser(folder)))

    def _open(self, witness: Witness) -> Handle:
        if self.cache is not None and is_url(witness.path):
            return open_cached(DownloadCache(as_str(self.cache), self.cache_size), witness, self)
        return open_path(witness, self)

    def __call__(self, path: StrPath) -> tuple[str, BinaryIO | TextIO]:
        name = as_str(path)
        source = partial(self._open, Witness(name))
        if "b" in self.mode:
            return name, as_binary_io(BinaryStream(name, source))
        return name, as_text_io(TextStream(name, source, self.encoding))
