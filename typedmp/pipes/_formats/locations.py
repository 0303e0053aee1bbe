"""Paths and fsspec URLs: listing and opening them."""

import fnmatch
import importlib
import io
import os
import posixpath
import re
from collections.abc import Generator, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import BinaryIO, Protocol, TextIO, TypeAlias, get_args

from .errors import check_codec
from .handles import Handle, Readable, as_handle
from .options import BinaryMode, TextMode
from .signatures import SIGNATURE_SIZE, is_finder_file, may_be_finder_file
from .streams import BinaryStream, TextStream, as_binary_io, as_text_io

StrPath: TypeAlias = str | os.PathLike[str]

_URL = re.compile(r"(\w+::)*[A-Za-z][\w+.-]+://")


class _FileSystem(Protocol):
    def open(self, path: str, mode: str, /) -> Readable[bytes]: ...
    def isfile(self, path: str, /) -> bool: ...
    def isdir(self, path: str, /) -> bool: ...
    def ls(self, path: str, /, *, detail: bool) -> list[dict[str, str]]: ...


def is_url(path: str) -> bool:
    """Whether fsspec, and not the operating system, opens `path`."""
    return _URL.match(path) is not None


def _file_system(url: str) -> tuple[_FileSystem, str]:
    try:
        core = importlib.import_module("fsspec.core")
    except ImportError as error:
        raise ImportError(f"reading {url} needs fsspec: pip install fsspec") from error
    found: tuple[_FileSystem, str] = core.url_to_fs(url)
    return found


def _as_str(path: object) -> str:
    name = path if isinstance(path, str) else getattr(path, "__fspath__", lambda: None)()
    if not isinstance(name, str):
        raise TypeError(f"expected a path or URL, but got a {type(path).__name__}")
    return name


def _open(path: str) -> Handle:
    if not is_url(path):
        return open(path, "rb")
    system, inner = _file_system(path)
    file = system.open(inner, "rb")
    # memory:// hands all its readers one object, and with it one position.
    return io.BytesIO(file.getvalue()) if isinstance(file, io.BytesIO) else as_handle(file)


@dataclass(frozen=True)
class OpenBinary:
    """A path to the path and its binary stream."""

    def __call__(self, path: StrPath) -> tuple[str, BinaryIO]:
        name = _as_str(path)
        return name, as_binary_io(BinaryStream(name, partial(_open, name)))


@dataclass(frozen=True)
class OpenText:
    """A path to the path and its text stream."""

    encoding: str | None = None

    def __post_init__(self) -> None:
        check_codec(self.encoding)

    def __call__(self, path: StrPath) -> tuple[str, TextIO]:
        name = _as_str(path)
        return name, as_text_io(TextStream(name, partial(_open, name), self.encoding))


def file_opener(mode: str = "r", encoding: str | None = None) -> OpenBinary | OpenText:
    """`FileOpener` and `open_files`: check torch's arguments and choose the opener."""
    if mode in get_args(TextMode):
        return OpenText(encoding)
    if mode not in get_args(BinaryMode):
        raise ValueError(f"mode must be 'r', 't', 'rt', 'b' or 'rb', not {mode!r}")
    if encoding is not None:
        raise ValueError("binary mode takes no encoding")
    return OpenBinary()


def _lower_extension(name: str) -> str:
    stem, dot, extension = name.partition(".")
    return stem + dot + extension.lower()


def _child_url(url: str, name: str) -> str:
    # In a chain such as zip://folder::file://a.zip, the first link with a path names the file.
    scheme, _, rest = url.partition("://")
    path, separator, chain = rest.partition("::")
    return f"{scheme}://{posixpath.join(path, name)}{separator}{chain}"


def _raise(error: OSError) -> None:
    raise error


@dataclass(frozen=True)
class ListFiles:
    """`FileLister` and `list_files`: the files under one path or URL.

    A folder's files come sorted by name, then its subfolders, as in torch. Masks match base
    names, and extensions in either case. macOS metadata files are left out.
    """

    masks: str | Sequence[str] = ""
    _: KW_ONLY
    recursive: bool = False
    abspath: bool = False
    non_deterministic: bool = False

    def __post_init__(self) -> None:
        masks = (self.masks,) if isinstance(self.masks, str) else tuple(self.masks)
        if any(type(mask) is not str for mask in masks):
            raise TypeError(f"masks must be a str or a sequence of them, not {self.masks!r}")
        if any("/" in mask for mask in masks):
            raise ValueError(
                f"masks match base names, so {self.masks!r} would match nothing: "
                "put the folder in the root, or pass recursive=True"
            )
        object.__setattr__(self, "masks", masks if self.masks else ())

    def __call__(self, root: StrPath) -> Generator[str, None, None]:
        root = _as_str(root)
        for path, name in self._walk_url(root) if is_url(root) else self._walk_local(root):
            if self._matches(name) and not _is_metadata(path, name):
                yield path

    def _matches(self, name: str) -> bool:
        lowered = _lower_extension(name)
        return not self.masks or any(
            fnmatch.fnmatch(name, mask) or fnmatch.fnmatch(lowered, _lower_extension(mask))
            for mask in self.masks
        )

    def _walk_local(self, root: str) -> Iterator[tuple[str, str]]:
        if self.abspath:
            root = os.path.abspath(root)
        if os.path.isfile(root):
            yield root, os.path.basename(root)
            return
        for folder, subfolders, names in os.walk(root, onerror=_raise):
            for name in names if self.non_deterministic else sorted(names):
                yield os.path.join(folder, name), name
            if not self.recursive:
                return
            if not self.non_deterministic:
                subfolders.sort()

    def _walk_url(self, root: str) -> Iterator[tuple[str, str]]:
        system, inner = _file_system(root)
        if system.isfile(inner):
            yield root, posixpath.basename(inner)
        else:
            yield from self._walk_folder(system, inner, root)

    def _walk_folder(self, system: _FileSystem, folder: str, url: str) -> Iterator[tuple[str, str]]:
        subfolders: list[tuple[str, str]] = []
        for entry in sorted(system.ls(folder, detail=True), key=lambda entry: entry["name"]):
            path = entry["name"].rstrip("/")
            # Object stores list a folder's own marker among its files.
            if path == folder.rstrip("/"):
                continue
            name = posixpath.basename(path)
            if entry["type"] == "file" or (entry["type"] != "directory" and not system.isdir(path)):
                yield _child_url(url, name), name
            elif self.recursive and not entry.get("islink"):
                subfolders.append((name, path))
        for name, path in sorted(subfolders):
            yield from self._walk_folder(system, path, _child_url(url, name))


def _is_metadata(path: str, name: str) -> bool:
    if not may_be_finder_file(name):
        return False
    with _open(path) as handle:
        return is_finder_file(name, handle.read(SIGNATURE_SIZE))
