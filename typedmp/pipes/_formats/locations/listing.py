"""Listing the files that a folder, a URL or a pattern stands for.

One walk serves disks and stores. `glob` and fsspec's would leave out a folder that fails to open.
"""

import errno
import fnmatch
import os
import posixpath
import re
import stat
from collections.abc import Generator, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from urllib.parse import unquote

from typedmp._urls import without_secrets

from ..options import StrPath
from ..signatures import SIGNATURE_SIZE, is_finder_file, may_be_finder_file
from .opening import open_path
from .patterns import (
    Url,
    as_glob,
    as_str,
    expand_ranges,
    has_range,
    has_star,
    is_pattern,
    is_url,
    refuse_spoilt_url,
)
from .storage import Storage
from .stores import Entry
from .versions import Witness

_SEPARATORS = "/" + os.sep


class AuxiliaryPath(str):
    """A listed path with a name such as `_SUCCESS` or `.part-0.crc` below the listed folder.

    To Spark and pyarrow such a file is no part of a table, so `parse_parquet` passes over it.
    """

    __slots__ = ()


def _is_auxiliary(name: str) -> bool:
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def _lower_extension(name: str) -> str:
    stem, dot, extension = name.partition(".")
    return stem + dot + extension.lower()


def _base_name(path: str) -> str:
    if not is_url(path):
        return os.path.basename(path)
    url = Url.parse(path)
    name = posixpath.basename(url.path)
    return unquote(name) if url.scheme.endswith(("http", "https")) else name


def _split_pattern(pattern: str) -> tuple[str, list[str]]:
    """The folder above the first `*`, and the pattern for each level below it."""
    url = Url.parse(pattern) if is_url(pattern) else None
    path, separators = (url.path, "/") if url else (pattern, _SEPARATORS)
    start = max(path.rfind(each, 0, path.index("*")) for each in separators) + 1
    parts = re.split(f"[{re.escape(separators)}]+", as_glob(path[start:]))
    return str(url._replace(path=path[:start])) if url else path[:start], parts


@dataclass(frozen=True)
class ListFiles(Storage):
    """`FileLister` and `list_files`: the files under one path, URL or pattern.

    A folder's files come sorted by name, then its subfolders, as in torch. Masks match base
    names, and extensions in either case. macOS metadata files and hidden folders are left out.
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
        refuse_spoilt_url(root)
        ranged = has_range(root)
        for each in expand_ranges(root) if ranged else [root]:
            for path in self._glob(each) if has_star(each) else self._under(each, ranged):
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
        with open_path(Witness(path), self) as handle:
            return is_finder_file(name, handle.read(SIGNATURE_SIZE))

    def _entries(self, folder: str) -> list[Entry]:
        """What a folder holds. All that lies below an auxiliary folder is auxiliary."""
        if is_url(folder):
            found = self.ask(folder, lambda location: location.entries())
        else:
            with os.scandir(folder or ".") as listed:
                found = [
                    Entry(
                        each.name, os.path.join(folder, each.name), each.is_dir(), each.is_symlink()
                    )
                    for each in listed
                ]
        is_below, asked = isinstance(folder, AuxiliaryPath), tuple(m[:1] for m in self.masks if m)
        for index, (name, path, *_) in enumerate(found):
            if is_below or (_is_auxiliary(name) and not name.startswith(asked)):
                found[index] = found[index]._replace(path=AuxiliaryPath(path))
        return found if self.non_deterministic and not is_url(folder) else sorted(found)

    def _absolute(self, path: str) -> str:
        return type(path)(os.path.abspath(path)) if self.abspath and not is_url(path) else path

    def _under(self, root: str, ranged: bool) -> Iterator[str]:
        if not is_url(root):
            is_folder = stat.S_ISDIR(os.stat(root).st_mode)
        elif ranged and "." in _base_name(root):
            # Asking after each of thousands of shards would take minutes, in every worker.
            is_folder = False
        else:
            is_folder = self.ask(root, lambda location: location.is_folder())
        return self._walk(self._absolute(root)) if is_folder else iter([self._absolute(root)])

    def _walk(self, folder: str) -> Iterator[str]:
        entries = self._entries(folder)
        yield from (each.path for each in entries if not each.is_folder)
        for each in entries if self.recursive else ():
            if each.is_folder and not each.is_link and not each.name.startswith("."):
                yield from self._walk(each.path)

    def _glob(self, pattern: str) -> list[str]:
        folder, parts = _split_pattern(pattern)
        matches = dict(self._descend(folder, parts))
        if not matches:
            cause = "Nothing matches the pattern"
            raise FileNotFoundError(errno.ENOENT, cause, without_secrets(pattern))
        found: dict[str, None] = {}  # `**` matches a folder and also the files in it.
        for match in sorted(matches):
            path = self._absolute(match)
            found |= dict.fromkeys(self._walk(path) if matches[match] else [path])
        return list(found)

    def _descend(
        self, folder: str, parts: list[str], entries: list[Entry] | None = None
    ) -> Iterator[tuple[str, bool]]:
        """Each path below `folder` that matches `parts`, and whether it is a folder."""
        part, rest, is_local = parts[0], parts[1:], not is_url(folder)
        if part in ("", ".", "..") and (is_local or not part):
            path = type(folder)(os.path.join(folder, part)) if is_local else folder
            yield from self._descend(path, rest) if rest else [(path, True)]
            return
        entries = self._entries(folder) if entries is None else entries
        if part == "**":
            if not rest and is_local and folder:
                yield type(folder)(os.path.join(folder, "")), True
            visible = [each for each in entries if not (each.is_folder and each.name[0] == ".")]
            yield from self._descend(folder, rest or ["*"], entries if rest else visible)
            for each in visible:
                if each.is_folder and (is_local or not each.is_link):
                    yield from self._descend(each.path, parts)
            return
        matches = fnmatch.fnmatch if is_local else fnmatch.fnmatchcase
        for name, path, is_folder, _ in entries:
            is_hidden = is_local and name[0] == "." != part[0]
            if not is_hidden and (matches(name, part) or matches(_base_name(path), part)):
                if part[0] in "._" and not isinstance(folder, AuxiliaryPath):
                    path = str(path)  # The pattern asks for such a name.
                if not rest:
                    yield path, is_folder
                elif is_folder:
                    yield from self._descend(path, rest)
