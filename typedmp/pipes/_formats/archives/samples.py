"""The WebDataset convention: consecutive files with one base name make a sample."""

import os
from collections.abc import Generator, Iterable
from typing import TypeVar

from ..errors import FormatError, check_count, over_limit

T = TypeVar("T")


def group_samples(
    items: Iterable[tuple[str, T]], *, max_files: int = 10_000
) -> Generator[dict[str, T | str], None, None]:
    """`webdataset`: one dictionary a sample. Reads one item past each sample.

    `"__key__"` holds the path up to the first dot of the base name, and each file lies under the
    rest of its name in lower case, such as `".seg.png"`. Hidden files and files without an
    extension belong to no sample. The options are checked by the call, before any item is read.
    """
    check_count("max_files", max_files)
    return _group(items, max_files)


def _group(
    items: Iterable[tuple[str, T]], max_files: int
) -> Generator[dict[str, T | str], None, None]:
    sample: dict[str, T | str] = {}
    for path, value in items:
        folder, slash, name = os.fspath(path).replace("\\", "/").rpartition("/")
        stem, dot, extension = name.partition(".")
        if not stem or not dot:
            continue
        key, field = folder + slash + stem, dot + extension.lower()
        if sample.get("__key__") != key:
            if sample:
                yield sample
            sample = {"__key__": key}
        if field in sample:
            raise FormatError(path, f"the sample already has a {field} file")
        if len(sample) > max_files:
            raise over_limit(path, "the sample's number of files", "max_files", max_files)
        sample[field] = value
    if sample:
        yield sample
