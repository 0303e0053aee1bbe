"""Functions on whole items."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeAlias

# Any: the items, whose types `IterDataPipe` tracks.
Fn: TypeAlias = Callable[..., Any]


def star(fn: Fn, item: Iterable[Any]) -> Any:
    return fn(*item)


def unchanged(item: Any, *other_columns: Any) -> Any:
    return (item, *other_columns) if other_columns else item


def is_present(item: object) -> bool:
    return item is not None


def is_instance(kind: type, item: object) -> bool:
    return isinstance(item, kind)


def unbatched(level: int, item: Any) -> Iterable[Any]:
    is_list = issubclass(item.__class__, list)
    if level == 0 or (level < 0 and not is_list):
        return [item]
    if not is_list:
        raise IndexError(f"unbatch met an item of type {item.__class__.__name__}, not a list")
    return item if level == 1 else [each for inner in item for each in unbatched(level - 1, inner)]


def classified(classify: Fn, branches: int, drop_none: bool, item: Any) -> tuple[int, Any]:
    branch = classify(item)
    if branch is None and drop_none:
        return -1, item
    if branch is None or not 0 <= branch < branches or branch != int(branch):
        hint = " Pass drop_none=True to drop such items." if branch is None else ""
        raise ValueError(f"demux: the classifier gave {branch!r}, not 0 to {branches - 1}.{hint}")
    return int(branch), item


def column_of(index: int, width: int, item: Sequence[Any]) -> Any:
    if len(item) != width:
        raise ValueError(f"unzip({width}) met an item of length {len(item)}")
    return item[index]


def merged(merge: Fn | None, keep_key: bool, key: Hashable, item: Any, other: Any) -> Any:
    result = (item, other) if merge is None else merge(item, other)
    return (key, result) if keep_key else result


def looked_up(table: Any, key_fn: Fn, merge: Fn, item: Any) -> Any:
    key = key_fn(item)
    try:
        other = table[key]
    except LookupError as error:
        raise KeyError(f"zip_with_map: the map has no key {key!r}, for {item!r:.80}") from error
    return merge(key, item, other)


def measured(len_fn: Fn, item: Any) -> tuple[int, Any]:
    return len_fn(item), item
