"""The WebDataset convention: consecutive files with one base name make a sample."""

import os
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from itertools import islice
from typing import Any, TypeVar

from typedmp._urls import without_secrets

from ..errors import FormatError, over_limit

T = TypeVar("T")

_MOST_REMEMBERED = 100_000


class _LastMember(str):
    """The path of the last file in an archive that belongs to a sample."""

    __slots__ = ()


def _key_and_field(path: str) -> tuple[str, str] | None:
    """None for a hidden file, or one without an extension. Those belong to no sample."""
    folder, slash, name = os.fspath(path).replace("\\", "/").rpartition("/")
    stem, dot, extension = name.partition(".")
    return (folder + slash + stem, dot + extension.lower()) if stem and dot else None


def in_whole_samples(
    load: Callable[[str, Any], Generator[tuple[str, T], None, None]],  # Any: any stream
    max_files: int,
    path: str,
    stream: object,
) -> Generator[tuple[str, T], None, None]:
    """An archive's members, of which none is given before its sample is known to be whole."""
    held: list[tuple[str, T]] = []
    key, last = None, 0
    try:
        with closing(load(path, stream)) as members:
            for member in members:
                found = _key_and_field(member[0])
                if (found and found[0] != key) or len(held) > max_files:
                    yield from held
                    held, key = [], None
                if found:
                    key, last = found[0], len(held)
                held.append(member)
    except FormatError as error:
        is_in_member = error.path != without_secrets(path)
        if is_in_member and (found := _key_and_field(error.path)) and found[0] != key:
            yield from held  # The damage is in a file of the next sample.
        raise
    if key is not None:
        held[last] = _LastMember(held[last][0]), held[last][1]
    yield from held


def group_samples(
    items: Iterable[tuple[str, T]], *, max_files: int = 10_000
) -> Generator[tuple[dict[str, T | str], int], None, None]:
    """`webdataset`: one dictionary a sample, and how many items beyond it have been read.

    `"__key__"` holds the path up to the first dot of the base name, and each file lies under the
    rest of its name in lower case, such as `".seg.png"`.
    """
    earlier: dict[int, tuple[str, ...]] = {}
    layouts: dict[tuple[str, ...], tuple[str, ...]] = {}

    def checked(sample: dict[str, T | str]) -> dict[str, T | str]:
        """A key may come again with the same files, as in `cycle`, but not with only others."""
        nonlocal earlier
        key, fields = str(sample["__key__"]), tuple(sample)[1:]
        before = earlier.setdefault(hash(key), layouts.setdefault(fields, fields))
        if before != fields and set(before).isdisjoint(fields):
            raise FormatError(
                key + fields[0],
                f"it lies apart from its sample's {before[0]} file: pack the files in the order of "
                "their names (tar --sort=name), and shuffle after webdataset",
            )
        if len(earlier) > _MOST_REMEMBERED:
            earlier = dict(islice(earlier.items(), 0, None, 2))
            layouts.clear()
        return sample

    sample: dict[str, T | str] = {}
    for path, value in items:
        if (found := _key_and_field(path)) is None:
            continue
        key, field = found
        if sample.get("__key__") != key:
            if sample:
                yield checked(sample), 1
            sample = {"__key__": key}
        if field in sample:
            raise FormatError(path, f"the sample already has a {field} file")
        if len(sample) > max_files:
            raise over_limit(path, "the sample's number of files", "max_files", max_files)
        sample[field] = value
        if isinstance(path, _LastMember):
            yield checked(sample), 0
            sample = {}
    if sample:
        yield checked(sample), 0
