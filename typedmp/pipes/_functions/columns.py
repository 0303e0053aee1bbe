"""Functions on the columns of an item: the positions of a tuple or list, or the keys of a dict."""

import copy
import inspect
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, TypeAlias

Columns: TypeAlias = Hashable | Sequence[Hashable]

# Any: the items, whose types `IterDataPipe` tracks.
Fn: TypeAlias = Callable[..., Any]


def on_columns(fn: Fn, input_col: Columns, output_col: Columns) -> Fn:
    """A function that gives a copy of an item with `fn`'s result in it, as `map` does."""
    if input_col is None:
        if output_col is not None:
            raise ValueError("output_col needs an input_col")
        return fn
    if len(outputs := _each(output_col)) != 1:
        raise ValueError(f"output_col must be one column, not {output_col!r}")
    return partial(_replace, fn, _arguments_of(fn, input_col), outputs[0])


def of_columns(fn: Fn, input_col: Columns) -> Fn:
    """A function that calls `fn` with an item's columns as its arguments."""
    return fn if input_col is None else partial(_read, fn, _arguments_of(fn, input_col))


def of_batched_columns(fn: Fn, input_col: Columns) -> Fn:
    return fn if input_col is None else partial(_read_each, fn, input_col)


def _is_several(columns: Columns) -> bool:
    return isinstance(columns, Sequence) and not isinstance(columns, str | bytes)


def _each(columns: Any) -> list[Any]:
    return list(columns) if _is_several(columns) else [columns]


def _arguments_of(fn: Fn, input_col: Columns) -> list[Any]:
    columns = _each(input_col)
    try:
        signature = inspect.signature(fn, follow_wrapped=False)
    except (TypeError, ValueError):  # Many built-in functions have none.
        return columns
    try:
        signature.bind(*columns)
    except TypeError as error:
        raise ValueError(f"the function does not fit input_col={input_col!r}: {error}") from None
    return columns


def _read(fn: Fn, columns: list[Any], item: Any) -> Any:
    return fn(*[item[column] for column in columns])


def _read_each(fn: Fn, columns: Any, batch: list[Any]) -> Any:
    if not _is_several(columns):
        return fn([item[columns] for item in batch])
    return fn([tuple(item[column] for column in columns) for item in batch])


def _replace(fn: Fn, columns: list[Any], output: Any, item: Any) -> Any:
    result, is_tuple = _read(fn, columns, item), issubclass(item.__class__, tuple)
    changed: Any = list(item) if is_tuple else copy.copy(item)
    if output is None:
        changed[columns[0]] = result
        is_keyed = issubclass(item.__class__, Mapping)
        for column in columns[1:] if is_keyed else sorted(columns[1:], reverse=True):
            del changed[column]
    elif output == -1:
        changed.append(result)
    else:
        changed[output] = result
    return tuple(changed) if is_tuple else changed


def listed(indices: Any) -> list[Any]:
    """The columns of `drop`, `slice` or `flatten`, for which a tuple is one key."""
    return list(indices) if issubclass(indices.__class__, list) else [indices]


def _located(step: str, columns: list[Any], item: Any) -> list[Any]:
    """The keys or positions of `columns` in this item. A negative position counts from the end."""
    kind: type = item.__class__
    if not issubclass(kind, Mapping | tuple | list):
        raise TypeError(f"{step} needs a tuple, list or dict of columns, not a {kind.__name__}")
    present: Any = item if issubclass(kind, Mapping) else range(-len(item), len(item))
    if missing := [column for column in columns if column not in present]:
        error = KeyError if issubclass(kind, Mapping) else IndexError
        raise error(
            f"{step} met an item that has no column {missing[0]!r}: {item!r:.80}. "
            "If only some items have it, use map()."
        )
    return columns if issubclass(kind, Mapping) else [column % len(item) for column in columns]


def _chosen(step: str, columns: list[Any], item: Any, *, keep: bool) -> Any:
    columns = _located(step, columns, item)
    if issubclass(item.__class__, Mapping):
        return {key: value for key, value in item.items() if (key in columns) == keep}
    values = [value for index, value in enumerate(item) if (index in columns) == keep]
    return tuple(values) if issubclass(item.__class__, tuple) else values


def dropped(columns: list[Any], item: Any) -> Any:
    return _chosen("drop", columns, item, keep=False)


def slicer(index: Any, stop: int | None, step: int | None) -> Fn:
    if not issubclass(index.__class__, list):
        return partial(_sliced, index, stop, step)
    if stop is not None or step is not None:
        raise ValueError("slice takes a list of columns, or a start with stop and step, not both")
    return partial(_chosen, "slice", list(index), keep=True)


def _sliced(index: Any, stop: int | None, step: int | None, item: Any) -> Any:
    if issubclass(item.__class__, tuple | list):
        return item[index:stop:step]
    if stop is not None or step is not None:
        raise TypeError(f"slice's stop and step need a tuple or list, not {item!r:.80}")
    return _chosen("slice", [index], item, keep=True)


def flattener(indices: Any) -> Fn:
    if indices == 0:
        return _flattened_for_zero
    return partial(_flattened, listed(indices) if indices else [])


def _flattened_for_zero(item: Any) -> Any:
    """torchdata takes a bare 0 for no argument, and programs may rely on that."""
    flat = _flattened([0], item)
    values = item.items() if issubclass(item.__class__, Mapping) else enumerate(item)
    if any(column != 0 and _is_nested(item, value) for column, value in values):
        raise ValueError(
            "flatten(0) could mean the first column or, as in torchdata, every column. "
            "Write flatten([0]) or flatten()."
        )
    return flat


def _is_nested(item: Any, value: Any) -> bool:
    if issubclass(item.__class__, Mapping):
        return issubclass(value.__class__, dict)
    return issubclass(value.__class__, list | tuple)


def _flattened(columns: list[Any], item: Any) -> Any:
    columns = _located("flatten", columns, item)
    if issubclass(item.__class__, Mapping):
        return _flattened_dict(columns, item)
    values: list[Any] = []
    for index, value in enumerate(item):
        opens = _is_nested(item, value) and (not columns or index in columns)
        values += value if opens else [value]
    return tuple(values) if issubclass(item.__class__, tuple) else values


def _flattened_dict(columns: list[Any], item: Any) -> dict[Any, Any]:
    flat: dict[Any, Any] = {}
    for column, value in item.items():
        opens = _is_nested(item, value) and (not columns or column in columns)
        for key, inner in value.items() if opens else [(column, value)]:
            if key in flat:
                raise ValueError(
                    f"flatten met the key {key!r} twice, and would lose one of its values. "
                    "Rename one with map(), or name the columns to flatten."
                )
            flat[key] = inner
    return flat


def with_index(name: str, numbered: tuple[int, Any]) -> Any:
    index, item = numbered
    kind: type = item.__class__
    if not issubclass(kind, Mapping):
        raise NotImplementedError(
            f"add_index needs dicts, not a {kind.__name__}: use enumerate() for those"
        )
    indexed: Any = copy.copy(item) if issubclass(kind, dict) else dict(item)
    indexed[name] = index
    return indexed


def columnar(names: list[str], batch: Iterable[Any]) -> dict[Any, list[Any]]:
    table: dict[Any, list[Any]] = {}
    rows = 0
    for row in batch:
        cells: Iterable[tuple[Any, Any]]
        if issubclass(row.__class__, Mapping):
            cells = [(name, row[name]) for name in names] if names else row.items()
        elif len(row) > len(names):
            raise IndexError(f"rows2columnar met a row of {len(row)} columns, and has {names=}")
        else:
            cells = zip(names, row, strict=False)
        for name, cell in cells:
            table.setdefault(name, []).append(cell)
        rows += 1
    if short := [name for name, column in table.items() if len(column) < rows]:
        raise ValueError(
            f"some rows lack the column {short[0]!r}, so rows2columnar's lists would not line up. "
            "Fill it in with map(), or leave it out of column_names."
        )
    return table
