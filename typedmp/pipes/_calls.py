"""The small functions that pipes are built from. They stand here for plain pickle to find."""

import copy
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import Any, TypeAlias

Column: TypeAlias = int | str
Columns: TypeAlias = Column | Sequence[Column]

# Any: the items, whose types `IterDataPipe` tracks.
Fn: TypeAlias = Callable[..., Any]


def on_columns(fn: Fn, input_col: Columns | None, output_col: Column | None) -> Fn:
    if input_col is None and output_col is not None:
        raise ValueError("output_col needs an input_col")
    return fn if input_col is None else partial(_replace, fn, _listed(input_col), output_col)


def of_columns(fn: Fn, input_col: Columns | None) -> Fn:
    return fn if input_col is None else partial(_read, fn, _listed(input_col))


def _listed(columns: Columns) -> list[Any]:
    return [columns] if isinstance(columns, int | str) else list(columns)


def _read(fn: Fn, columns: list[Any], item: Any) -> Any:
    return fn(*[item[column] for column in columns])


def of_batched_columns(fn: Fn, input_col: Columns | None) -> Fn:
    return fn if input_col is None else partial(_read_each, fn, input_col)


def _read_each(fn: Fn, columns: Columns, batch: list[Any]) -> Any:
    if isinstance(columns, int | str):
        return fn([item[columns] for item in batch])
    return fn([tuple(item[column] for column in columns) for item in batch])


def _replace(fn: Fn, columns: list[Any], output: Column | None, item: Any) -> Any:
    result, is_tuple = _read(fn, columns, item), issubclass(item.__class__, tuple)
    changed: Any = list(item) if is_tuple else copy.copy(item)
    if output is None:
        changed[columns[0]] = result
        for column in sorted(columns[1:], reverse=True):
            del changed[column]
    elif output == -1:
        changed.append(result)
    else:
        changed[output] = result
    return tuple(changed) if is_tuple else changed


def star(fn: Fn, item: Iterable[Any]) -> Any:
    return fn(*item)


def unchanged(item: Any) -> Any:
    return item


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


def interleaved_length(length: Callable[[], int | None], inputs: int) -> int | None:
    rounds = length()
    return None if rounds is None else rounds * inputs


def file_of(step: str, item: Any) -> tuple[str, Any]:
    if item.__class__ not in (tuple, list) or len(item) != 2 or not hasattr(item[1], "read"):
        raise TypeError(
            f"{step} reads (path, stream) pairs, as open_files() gives, not {item!r:.80}"
        )
    return item[0], item[1]


def one_of_file(step: str, reader: Fn, item: Any) -> Any:
    return reader(*file_of(step, item))


def records(
    step: str, reader: Fn, return_path: bool, as_tuple: bool, item: Any
) -> Generator[Any, None, None]:
    path, stream = file_of(step, item)
    found: Generator[Any, None, None] = reader(path, stream)
    return _dressed(found, path, return_path, as_tuple) if return_path or as_tuple else found


def _dressed(
    found: Generator[Any, None, None], path: str, return_path: bool, as_tuple: bool
) -> Generator[Any, None, None]:
    with closing(found):
        rows: Iterator[Any] = map(tuple, found) if as_tuple else found
        for row in rows:
            yield (path, row) if return_path else row
