"""Listing the files that a folder, a URL or a pattern stands for."""

import errno
import fnmatch
import glob
import os
import posixpath
from collections.abc import Generator, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any
from urllib.parse import unquote

from ..options import StrPath
from ..signatures import SIGNATURE_SIZE, is_finder_file, may_be_finder_file
from .opening import open_path
from .patterns import Url, as_glob, as_str, expand_ranges, has_range, has_star, is_pattern, is_url
from .remote_file import is_http
from .storage import Storage


def _lower_extension(name: str) -> str:
    stem, dot, extension = name.partition(".")
    return stem + dot + extension.lower()


def _base_name(path: str) -> str:
    if not is_url(path):
        return os.path.basename(path)
    url = Url.parse(path)
    name = posixpath.basename(url.path)
    return unquote(name) if url.scheme.endswith(("http", "https")) else name


def _child(url: str, name: str) -> str:
    parts = Url.parse(url)
    return str(parts._replace(path=posixpath.join(parts.path, name)))


def _leads_down(link: str) -> bool:
    """An index page also links to its parent, to itself in another order, and to elsewhere."""
    return not {".", ".."} & set(link.split("/")) and not any(mark in link for mark in "?#:")


def _is_child_link(link: str, folder: str) -> bool:
    name = link.removeprefix(folder.rstrip("/") + "/").rstrip("/")
    return "/" not in name and _leads_down(name)


def _raise(error: OSError) -> None:
    raise error


@dataclass(frozen=True)
class ListFiles(Storage):
    """`FileLister` and `list_files`: the files under one path, URL or pattern.

    A folder's files come sorted by name, then its subfolders, as in torch. Masks match base
    names, and extensions in either case. macOS metadata files are left out.
    """

    masks: str | Sequence[str] = ""
    _: KW_ONLY
    recursive: bool = False
    abspath: bool = False
    non_deterministic: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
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
        root = as_str(root)
        ranged = has_range(root)
        for each in expand_ranges(root) if ranged else [root]:
            for path in self._glob(each) if has_star(each) else self._walk(each, ranged):
                name = _base_name(path)
                if self._matches(name) and not self._is_metadata(path, name):
                    yield path

    def if_pattern(self, path: StrPath) -> Iterator[StrPath]:
        """The files of a pattern, or else the path as it is."""
        return self(path) if is_pattern(path) else iter([path])

    def _matches(self, name: str) -> bool:
        lowered = _lower_extension(name)
        return not self.masks or any(
            fnmatch.fnmatch(name, mask) or fnmatch.fnmatch(lowered, _lower_extension(mask))
            for written in self.masks
            for mask in {written, *expand_ranges(written, within=name)}
        )

    def _is_metadata(self, path: str, name: str) -> bool:
        if not may_be_finder_file(name):
            return False
        with open_path(path, self) as handle:
            return is_finder_file(name, handle.read(SIGNATURE_SIZE))

    def _glob(self, pattern: str) -> list[str]:
        if is_url(pattern):
            matches = self.retrying(pattern, lambda: self._glob_url(pattern))
        else:
            matches = dict.fromkeys(sorted(glob.glob(as_glob(pattern), recursive=True)), False)
        if not matches:
            raise FileNotFoundError(errno.ENOENT, "Nothing matches the pattern", pattern)
        # `**` matches a folder and also the files in it.
        found = (
            path
            for match, is_file in matches.items()
            for path in ([match] if is_file else self._walk(match, False))
        )
        return list(dict.fromkeys(found))

    def _glob_url(self, pattern: str) -> dict[str, bool]:
        """Each match, and whether it is a file."""
        url = Url.parse(pattern)
        start = url.path.rfind("/", 0, url.path.index("*")) + 1
        root = str(url._replace(path=url.path[:start]))
        system, folder = self.file_system(root)
        folder = posixpath.join(folder, "")
        # A page that fails to load would otherwise count as an empty folder.
        options = {"on_error": "raise"} if is_http(system) else {}
        found = system.glob(folder + as_glob(url.path[start:]), detail=True, **options)
        return {
            _child(root, path.removeprefix(folder)): info["type"] == "file"
            for path, info in sorted(found.items())
            if path.startswith(folder) and (not is_http(system) or _leads_down(path[len(folder) :]))
        }

    def _walk(self, root: str, ranged: bool) -> Iterator[str]:
        if not is_url(root):
            return self._walk_local(root)
        # Asking after each of thousands of shards would take minutes, in every worker.
        if ranged and "." in _base_name(root):
            return iter([root])
        is_file = self.retrying(root, lambda: self._is_file(root))
        return iter([root]) if is_file else self._walk_url(root)

    def _walk_local(self, root: str) -> Iterator[str]:
        if self.abspath:
            root = os.path.abspath(root)
        if os.path.isfile(root):
            yield root
            return
        for folder, subfolders, names in os.walk(root, onerror=_raise):
            for name in names if self.non_deterministic else sorted(names):
                yield os.path.join(folder, name)
            if not self.recursive:
                return
            if not self.non_deterministic:
                subfolders.sort()

    def _is_file(self, url: str) -> bool:
        system, path = self.file_system(url)
        if not is_http(system):
            return bool(system.isfile(path))
        # To HTTP everything is a file. A folder is a page whose final address ends in a slash.
        info = system.info(path)
        final = Url.parse(info.get("url", path)).path
        is_page = info.get("mimetype", "text/html") == "text/html"
        return not is_page or ("/" in final and not final.endswith("/"))

    def _walk_url(self, url: str) -> Iterator[str]:
        system, folder = self.file_system(url)
        listed: Any = self.retrying(
            url, lambda: next(system.walk(folder, 1, on_error="raise", detail=True))
        )
        files, subfolders = (
            sorted(
                name
                for name, info in entries.items()
                # Object stores list a folder's own marker among its files, without a name.
                if name and (not is_http(system) or _is_child_link(info["name"], folder))
            )
            for entries in (listed[2], listed[1])
        )
        for name in files:
            if listed[2][name]["type"] == "file" or not system.isdir(listed[2][name]["name"]):
                yield _child(url, name)
        for name in subfolders if self.recursive else ():
            if not listed[1][name].get("islink"):
                yield from self._walk_url(_child(url, name))
