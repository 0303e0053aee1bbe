"""`default_collate` and `default_convert`: torch's results, sooner, and for dataclasses too.

Samples are `Any` here because their structure is discovered as they are walked.
"""

import copy
import dataclasses
from collections.abc import (
    Callable,
    Iterable,
    Mapping,
    MutableMapping,
    MutableSequence,
    Sequence,
)
from operator import attrgetter, itemgetter
from typing import Any, cast

import numpy as np
from torch import Tensor, as_tensor

from typedmp._data.collation.mismatch import (
    KeyMismatch,
    Mismatch,
    ShapeMismatch,
    TypeMismatch,
    all_none,
    describe_type,
    first_difference,
)
from typedmp._data.collation.stacking import (
    stack_arrays,
    stack_floats,
    stack_ints,
    stack_numpy_scalars,
    stack_tensors,
)
from typedmp._torch import collate as stock
from typedmp._torch.collate import CollateMap

# By id, because a user's entry in the table need not be hashable.
_QUICKER: dict[int, Callable[..., Any]] = {
    id(stock.stock_tensors): stack_tensors,
    id(stock.stock_arrays): stack_arrays,
    id(stock.stock_numpy_scalars): stack_numpy_scalars,
    id(stock.stock_floats): stack_floats,
    id(stock.stock_ints): stack_ints,
}


def default_collate(batch: Sequence[Any]) -> Any:
    """Merge samples into one batch, as `torch.utils.data.default_collate` does.

    Tensors, arrays and numbers become one tensor with a leading batch dimension, and strings are
    gathered. Mappings, sequences, named tuples and dataclasses are batched field by field; a plain
    tuple becomes a list. Entries in torch's `default_collate_fn_map` are honoured.

    Samples that differ in shape raise `RuntimeError`, and in their keys `KeyError`; the message
    names the field and the two samples. The result is `Any` because it follows the structure of
    the samples: `collate_as` gives a batch of a declared type.
    """
    return _collate(batch, stock.collate_map())


def _collate(batch: Sequence[Any], table: CollateMap) -> Any:
    first: object = batch[0]
    kind = type(first)
    leaf = table.get(kind)
    if leaf is None and isinstance(first, tuple(table)):
        leaf = next(fn for types, fn in table.items() if isinstance(first, types))
    if leaf is not None:
        return _QUICKER.get(id(leaf), leaf)(batch, collate_fn_map=table)
    if kind is tuple:
        return _collate_columns(batch, _transpose(batch), table, "[{}]".format)
    if kind is dict or issubclass(kind, Mapping):
        return _collate_mappings(batch, table)
    if hasattr(kind, "_fields") and issubclass(kind, tuple):
        names: Sequence[str] = batch[0]._fields
        columns = _transpose(batch, TypeMismatch)
        fields = _collate_columns(batch, columns, table, lambda i: f".{names[i]}")
        return _like_sequence(batch[0], fields)
    if issubclass(kind, Sequence):
        items = _collate_columns(batch, _transpose(batch), table, "[{}]".format)
        return _like_sequence(batch[0], items)
    if dataclasses.is_dataclass(kind):
        return _collate_dataclasses(batch, table)
    raise TypeMismatch.of(
        "default_collate: batch must contain tensors, numpy arrays, numbers, dicts or lists; "
        f"found {kind}. To gather other values, use collate_as with a list field.",
        batch,
        {0: describe_type(first)},
    )


def _collate_columns(
    batch: Sequence[Any],
    columns: Iterable[Sequence[Any]],
    table: CollateMap,
    step: Callable[[int], str],
    collate: Callable[[Sequence[Any], CollateMap], Any] = _collate,
) -> list[Any]:
    done: list[Any] = []
    try:
        for column in columns:
            done.append(collate(column, table))
    except Mismatch as error:
        error.inside(step(len(done)), batch)
        raise
    return done


def _transpose(
    batch: Sequence[Any], uneven: type[Mismatch] = ShapeMismatch
) -> list[tuple[Any, ...]]:
    try:
        return list(zip(*batch, strict=True))
    except TypeError as error:
        _blame_type(error, batch, Iterable)
        raise
    except ValueError:
        other = first_difference([len(sample) for sample in batch])
        if other is None:
            raise
        raise uneven.of(
            "each element in list of batch should be of equal size",
            batch,
            {position: f"has length {len(batch[position])}" for position in (0, other)},
        ) from None


def _blame_type(error: Exception, batch: Sequence[object], expected: type) -> None:
    for other, sample in enumerate(batch):
        if not isinstance(sample, expected):
            raise TypeMismatch.between(str(error), batch, other) from None


def _collate_mappings(batch: Sequence[Any], table: CollateMap) -> Any:
    keys = list(batch[0])
    try:
        columns = [list(map(itemgetter(key), batch)) for key in keys]
    except TypeError as error:
        _blame_type(error, batch, Mapping)
        raise
    except KeyError:
        _blame_key(batch, missing=True)
        raise
    if len(set(map(len, batch))) > 1:
        _blame_key(batch, missing=False)
    values = _collate_columns(batch, columns, table, lambda i: f"[{keys[i]!r}]")
    return _like_mapping(batch[0], dict(zip(keys, values, strict=True)))


def _blame_key(batch: Sequence[Any], *, missing: bool) -> None:
    """Raise for a key that a later sample lacks, or that only a later sample has."""
    for other, sample in enumerate(batch):
        having, lacking = (batch[0], sample) if missing else (sample, batch[0])
        for key in having:
            if key not in lacking:
                has, lacks = f"has the key {key!r}", f"lacks the key {key!r}"
                findings = {0: has, other: lacks} if missing else {0: lacks, other: has}
                problem = "every sample in a batch must have the same keys"
                raise KeyMismatch.of(problem, batch, findings) from None


def _collate_dataclasses(batch: Sequence[Any], table: CollateMap) -> Any:
    names = _set_fields(batch[0])
    if len(set(map(type, batch))) > 1 or len(names) < len(dataclasses.fields(batch[0])):
        _blame_fields(batch)
    try:
        columns = [list(map(attrgetter(name), batch)) for name in names]
    except AttributeError:
        _blame_fields(batch)
        raise
    values = _collate_columns(batch, columns, table, lambda i: f".{names[i]}", _collate_optional)
    return _like_dataclass(batch[0], zip(names, values, strict=True))


def _collate_optional(column: Sequence[Any], table: CollateMap) -> Any:
    return None if all_none(column) else _collate(column, table)


def _set_fields(sample: object) -> list[str]:
    if not dataclasses.is_dataclass(sample):
        return []
    # A field with init=False may never have been assigned.
    return [field.name for field in dataclasses.fields(sample) if hasattr(sample, field.name)]


def _blame_fields(batch: Sequence[Any]) -> None:
    names = [_set_fields(sample) for sample in batch]
    other = first_difference([set(fields) for fields in names])
    if other is not None:
        findings = {i: f"{describe_type(batch[i])} with fields {names[i]}" for i in (0, other)}
        problem = "every sample in a batch must have the same fields"
        raise TypeMismatch.of(problem, batch, findings) from None


def default_convert(data: Any) -> Any:
    """Turn the NumPy arrays and scalars in one sample into tensors, without batching it.

    The loader does this when `batch_size` is None. The result is that of
    `torch.utils.data.default_convert`: containers are rebuilt, a plain tuple becomes a list, and
    all else, dataclasses included, is returned as it is. Its type follows the sample, hence `Any`.
    """
    kind = type(cast("object", data))  # not `type[Any]`, which pyright counts as unknown
    if issubclass(kind, Tensor | str | bytes):
        return data
    if kind.__module__ == "numpy":
        return data if kind is np.ndarray and data.dtype.kind in "SUO" else as_tensor(data)
    if issubclass(kind, Mapping):
        return _like_mapping(data, {key: default_convert(data[key]) for key in data})
    if issubclass(kind, Sequence):
        return _like_sequence(data, [default_convert(item) for item in data])
    return data


def _like_mapping(model: Any, items: dict[Any, Any]) -> Any:
    """Put `items` in a mapping of the model's class, keeping any attributes that it has."""
    kind: Any = model.__class__
    if kind is dict:
        return items
    try:
        if not issubclass(kind, MutableMapping):
            return kind(items)
        clone = copy.copy(model)
        clone.update(items)
    except TypeError:
        return items
    return clone


def _like_sequence(model: Any, items: list[Any]) -> Any:
    """Put `items` in a sequence of the model's class, or leave them a list as torch does."""
    kind: Any = model.__class__
    if kind is list:
        return items
    if issubclass(kind, tuple):
        return model.__class__(*items) if hasattr(model, "_fields") else items
    try:
        if not issubclass(kind, MutableSequence):
            return kind(items)
        clone = copy.copy(model)
        for position, item in enumerate(items):
            clone[position] = item
    except TypeError:
        return items
    return clone


def _like_dataclass(model: object, fields: Iterable[tuple[str, object]]) -> object:
    # `__init__` and `__post_init__` are written for one sample, and have run on each.
    merged = object.__new__(type(model))
    for name, value in fields:
        object.__setattr__(merged, name, value)
    return merged
