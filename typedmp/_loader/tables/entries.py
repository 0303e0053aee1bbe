"""Notices that a dataset's samples or files are in other places than in the saved epoch.

Files must all have the names that they had. Other entries may differ in their rounding, or a step
may have changed them, so those count only where one has moved. `Any` here is a table or an entry.
"""

import contextlib
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence, Sized
from pathlib import PurePath
from typing import Any, NamedTuple, cast

from torch.utils.data import ConcatDataset, Subset

from typedmp._loader.checkpoint.position import SavedTable
from typedmp._loader.checks.replay import ReplayDiffers
from typedmp._loader.checks.selection import name_in
from typedmp._loader.packages import package_of
from typedmp._loader.tables.search import as_table, digest_of_entry, parts_of, spread
from typedmp._loader.workers.wrappers import attributes, datasets_in
from typedmp._torch.loader import is_stock

_MOST_DATASETS = _MOST_TABLES = 16
_MOST_FILES, _MOST_ENTRIES = 1024, 12
"""How many of a table's are compared."""
_FEW_FILES = 8
"""A shorter list may name a run's logs or scratch files, so only its order counts."""
_MOST_SEARCHED = 100_000
_LONGEST_NAME = 256


class _Found(NamedTuple):
    path: str
    table: Any
    dataset: object


def describe(sources: Iterable[object]) -> dict[str, SavedTable]:
    """By path. Not tables whose entries are much alike, as labels and unfilled caches are."""
    longest = sorted(_tables_in(sources), key=lambda each: -len(each.table))[:_MOST_TABLES]
    return {each.path: saved for each in longest if (saved := _described(each.table))}


def changed_table(
    saved: Mapping[str, SavedTable], sources: Iterable[object], written: Collection[int]
) -> str | None:
    """The path of one that differs, and that says what the positions stand for.

    `written` has the ids of the lists that loading has changed, such as a cache's list of paths.
    """
    found = (each for each in _tables_in(sources) if each.path in saved)
    both = (each for each in found if _decides(each, is_written=id(each.table) in written))
    return next((each.path for each in both if _has_changed(saved[each.path], each.table)), None)


def other_entries(path: str) -> ReplayDiffers:
    return ReplayDiffers(
        f"{path} has other entries or another order than in the saved epoch, so the rest of it"
        " might repeat some samples and lose others. Make it as the saved run did: sort a list of"
        " files, and seed a shuffle or a split. With strict_resume=False, the loader starts the"
        " next epoch instead"
    )


def _tables_in(sources: Iterable[object]) -> Iterator[_Found]:
    datasets = [
        (path if number == 1 else f"{path} (source {number})", each)
        for number, source in enumerate(sources, 1)
        for path, each in datasets_in(source).items()
        if not is_stock(each, Subset)
    ]
    for name, dataset in spread(datasets, _MOST_DATASETS) if datasets else ():
        if is_stock(dataset, ConcatDataset):
            parts: Any = attributes(dataset)["datasets"]
            yield from [_Found(f"{name}.datasets", parts, parts)] if len(parts) > 1 else ()
            continue
        for path, each, _ in parts_of(dataset, name, in_datasets=False):
            if as_table(each) is not None:
                yield _Found(path, each, dataset)


def _decides(found: _Found, *, is_written: bool) -> bool:
    """Whether it has an entry for each sample, or is a list of files."""
    with contextlib.suppress(Exception):  # It has no length, or none until it is set up.
        if len(found.table) == len(cast("Sized", found.dataset)):
            return True
    is_long = len(found.table) >= _FEW_FILES
    names = map(name_in, spread(found.table, 2))
    return not is_written and all(_is_path(name, by_suffix=is_long) for name in names)


def _described(table: Any) -> SavedTable | None:
    with contextlib.suppress(Exception):  # It may have entries that the dataset never reads.
        return _read(table)
    return None


def _read(table: Any) -> SavedTable | None:
    first = name_in(spread(table, 1)[0])
    is_files = len(table) >= _FEW_FILES and _is_path(first, by_suffix=True)
    if is_files and (names := _short_names(spread(table, _MOST_FILES))):
        return SavedTable(len(table), names=zlib.crc32(ascii(names).encode()))
    if isinstance(first, int) and package_of(table) != "datasets":
        numbers = list(map(name_in, spread(table, _MOST_FILES)))
        if len(set(numbers)) < len(numbers):
            return None  # Unlike indices, labels and lengths are found elsewhere by chance.
    entries = _digests(spread(table, _MOST_ENTRIES))
    is_varied = None not in entries and len(set(entries)) == len(entries)
    return SavedTable(len(table), entries=entries) if is_varied else None


def _has_changed(saved: SavedTable, table: Any) -> bool:
    if (now := _described(table)) is None or now == saved:
        return False
    if now.names is not None or saved.names is not None:
        return None not in (now.names, saved.names) or now.length != saved.length
    pairs = zip(saved.entries, now.entries, strict=False)
    missing = {was for was, has in pairs if was != has}
    if not missing.isdisjoint(_digests(spread(table, _MOST_SEARCHED))):
        return True
    # Where a search would take too long, it cannot be known that they have only changed in place.
    return len(table) > _MOST_SEARCHED and len(missing) == len(saved.entries) and _is_exact(table)


def _digests(entries: Sequence[Any]) -> tuple[int | None, ...]:
    """A path counts by more than its base name, if others have that too."""
    is_files = _is_path(name_in(entries[0]), by_suffix=True) and len(entries) < _FEW_FILES
    names = _short_names(entries) if is_files else None
    if names is None:
        return tuple(map(digest_of_entry, entries))
    return tuple(zlib.crc32(ascii(each).encode()) for each in names)


def _is_exact(table: Any) -> bool:
    """False for an array of floats, which another machine may round otherwise."""
    return "float" not in str(getattr(table, "dtype", ""))


def _short_names(entries: Sequence[object]) -> list[tuple[str, ...]] | None:
    """As few of each path's last parts as tell it apart, since machines may mount it elsewhere.

    None if most are alike.
    """
    texts = (str(name_in(each)).partition("?")[0][-_LONGEST_NAME:] for each in entries)
    paths = [tuple(each.replace("\\", "/").split("/")) for each in texts]
    if (distinct := len(set(paths))) <= len(paths) // 2:
        return None
    depth = 1
    while len(set(tails := [each[-depth:] for each in paths])) < distinct:
        depth += 1
    return tails


def _is_path(name: object, *, by_suffix: bool) -> bool:
    if not isinstance(name, str):
        return isinstance(name, PurePath)
    folders, _, last = name.partition("?")[0][-_LONGEST_NAME:].replace("\\", "/").rpartition("/")
    has_suffix = PurePath(last).suffix[1:].isalnum()
    return bool(folders and (has_suffix or " " not in last)) or (by_suffix and has_suffix)
