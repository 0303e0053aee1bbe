"""The syntax of paths: URLs, `*`, and ranges such as `{000..127}`."""

import errno
import os
import posixpath
import re
from collections.abc import Generator, Sequence
from typing import NamedTuple

from typedmp._urls import without_secrets

_URL = re.compile(r"(\w+::)*[A-Za-z][\w+.-]+://")
_SPOILT_URL = re.compile(r"\s*[a-z][a-z0-9]+:(?=[/\\])")
_RANGE = re.compile(r"\{([0-9]+)\.\.([0-9]+)\}")


def as_str(path: object) -> str:
    """`path` as text. Refuses what is not a path."""
    name = path if isinstance(path, str) else getattr(path, "__fspath__", lambda: None)()
    if not isinstance(name, str):
        raise TypeError(f"expected a path or URL, but got a {type(path).__name__}")
    return name


def is_path(value: object) -> bool:
    """Whether `value` is a str or a PathLike."""
    return isinstance(value, str) or hasattr(value, "__fspath__")


def is_url(path: str) -> bool:
    """Whether fsspec, and not the operating system, opens `path`."""
    return _URL.match(path) is not None


def refuse_spoilt_url(path: str) -> None:
    """The operating system's error for such a path would not say why, and would show secrets."""
    if (start := _SPOILT_URL.match(path)) and not is_url(path) and not os.path.lexists(start[0]):
        cause = "No such local file; pass a URL as a str, not a Path, with no space before it"
        raise FileNotFoundError(errno.ENOENT, cause, without_secrets(path.replace("\\", "/")))


class Url(NamedTuple):
    """A URL in three parts, of which the middle one names the file or folder.

    `tail` is an HTTP query, or the rest of a chain such as `zip://folder::file://a.zip`.
    """

    scheme: str
    path: str
    tail: str

    @classmethod
    def parse(cls, url: str) -> "Url":
        scheme, _, rest = url.partition("://")
        end = re.search(r"\?|$" if scheme.endswith(("http", "https")) else "::|$", rest)
        cut = end.start() if end else len(rest)
        return cls(scheme, rest[:cut], rest[cut:])

    def child(self, name: str) -> str:
        """The URL of a file or folder in this folder."""
        return str(self._replace(path=posixpath.join(self.path, name)))

    def __str__(self) -> str:
        return f"{self.scheme}://{self.path}{self.tail}"


def has_star(path: str) -> bool:
    """Whether `path` is a pattern with `*`. A local file that really has that name is not."""
    if "*" not in path:
        return False
    return "*" in Url.parse(path).path if is_url(path) else not os.path.lexists(path)


def has_range(path: str) -> bool:
    """Whether `path` is a pattern with a range. A local file that really has that name is not."""
    return "{" in path and _RANGE.search(path) is not None and not os.path.lexists(path)


def is_pattern(path: object) -> bool:
    """Whether `path` stands for several files."""
    return is_path(path) and (has_star(name := as_str(path)) or has_range(name))


def expand_ranges(path: object, within: str | None = None) -> Generator[str, None, None]:
    """`shard_expand`: each name that the ranges in `path` stand for. The last one runs fastest.

    With `within`, only the numbers whose digits occur in that text, however long the ranges are.
    """
    text = as_str(path)
    if (found := _RANGE.search(text)) is None:
        yield text
        return
    first, last = found.groups()
    shown = without_secrets(text)
    padded = any(len(bound) > 1 and bound[0] == "0" for bound in (first, last))
    if padded and len(first) != len(last):
        raise ValueError(f"{shown}: with leading zeros, both ends of {found[0]} need one length")
    if int(first) > int(last):
        raise ValueError(f"{shown}: the range {found[0]} runs backwards")
    numbers: Sequence[int] = range(int(first), int(last) + 1)
    if within is not None:
        sizes = range(len(first), len(last) + 1)
        seen = {int(run) for size in sizes for run in re.findall(f"(?=([0-9]{{{size}}}))", within)}
        numbers = [number for number in seen if number in numbers]
    for number in numbers:
        for rest in expand_ranges(text[found.end() :], within):
            yield f"{text[: found.start()]}{number:0{len(first)}}{rest}"


def as_glob(pattern: str) -> str:
    """`pattern` for `fnmatch`: only `*` is special, and the extension has either case."""
    escaped = re.sub(r"[\[?]", r"[\g<0>]", pattern)
    start = escaped.rfind("*")
    extension = re.search(r"\.[^/\\]*$", escaped[start:])
    cut = start + extension.start() if extension else len(escaped)
    either = re.sub("[A-Za-z]", lambda c: f"[{c[0].lower()}{c[0].upper()}]", escaped[cut:])
    return escaped[:cut] + either
