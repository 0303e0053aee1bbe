"""`default_collate` and `default_convert`: torch's results, sooner, and for dataclasses too.

Samples are `Any` here because their structure is discovered as they are walked.
"""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import attrgetter, itemgetter
from typing import Any, NoReturn, TypeAlias, cast

import numpy as np
from torch import Tensor, as_tensor

from typedmp._data.collation.arrays import TORCH_DTYPES, in_torch_layout, refuse_dtypes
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
from typedmp._devices import field_names, rebuild_mapping, rebuild_sequence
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
_USUAL_VALUES: tuple[object, ...] = ((), [], {}, True, *(dtype.type() for dtype in TORCH_DTYPES))

_Collate: TypeAlias = Callable[[Sequence[Any]], Any]


def default_collate(batch: Sequence[Any]) -> Any:
    """Merge samples into one batch, as `torch.utils.data.default_collate` does.

    Tensors, arrays and numbers become one tensor with a leading batch dimension, and strings are
    gathered. Mappings, sequences, named tuples and dataclasses are batched field by field; a plain
    tuple becomes a list. Entries in torch's `default_collate_fn_map` are honoured. The result is
    `Any` because it follows the structure of the samples: `collate_as` gives a declared type.

    Args:
        batch: The samples, at least one.

    Raises:
        RuntimeError: Two samples differ in shape. Each message names the field and the samples.
        KeyError: Two samples differ in their keys.
        TypeError: A value cannot be batched, such as None or an array of strings.

    Example:
        >>> from typedmp import default_collate
        >>> default_collate([{"name": "a", "size": 1}, {"name": "b", "size": 2}])
        {'name': ['a', 'b'], 'size': tensor([1, 2])}
    """
    global _routes
    table = stock.collate_map()
    if table != _routes.table:  # users may change it at any time
        _routes = _Routes(dict(table))
    return _routes.collate(batch)


class _Routes:
    """Picks the function that batches a column, under one state of torch's table of them."""

    def __init__(self, table: CollateMap) -> None:
        self.table = table
        # Only these are remembered: `isinstance` may answer for each object of other classes anew.
        self._by_class = {type(value): self._find(value) for value in _USUAL_VALUES}
        self._by_class |= {
            kind: self._leaf(function) for kind, function in table.items() if isinstance(kind, type)
        }

    def collate(self, column: Sequence[Any]) -> Any:
        first: object = column[0]
        return (self._by_class.get(type(first)) or self._find(first))(column)

    def _leaf(self, function: Callable[..., Any]) -> _Collate:
        table = stock.collate_map()
        return _QUICKER.get(id(function)) or (lambda column: function(column, collate_fn_map=table))

    def _find(self, first: object) -> _Collate:
        for kinds, function in self.table.items():
            if isinstance(first, kinds):
                return self._leaf(function)
        kind = type(first)
        if kind in (tuple, list):
            return self._items
        if issubclass(kind, Mapping):
            return self._mappings
        if hasattr(kind, "_fields") and issubclass(kind, tuple):
            return self._named_tuples
        if issubclass(kind, Sequence):
            return self._sequences
        return self._dataclasses if dataclasses.is_dataclass(kind) else _refuse

    def _items(self, batch: Sequence[Any]) -> list[Any]:
        return _each(self.collate, _transpose(batch), batch, "[{}]".format)

    def _sequences(self, batch: Sequence[Any]) -> Any:
        return _like_sequence(batch[0], self._items(batch))

    def _named_tuples(self, batch: Sequence[Any]) -> Any:
        first, columns = batch[0], _transpose(batch, TypeMismatch)
        fields = _each(self.collate, columns, batch, lambda i: f".{first._fields[i]}")
        return _like_sequence(first, fields)

    def _mappings(self, batch: Sequence[Any]) -> Any:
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
        values = _each(self.collate, columns, batch, lambda i: f"[{keys[i]!r}]")
        return _like_mapping(batch[0], values)

    def _dataclasses(self, batch: Sequence[Any]) -> Any:
        names = field_names(batch[0])
        if len(set(map(type, batch))) > 1 or len(names) < len(dataclasses.fields(batch[0])):
            _blame_fields(batch)
        try:
            columns = [list(map(attrgetter(name), batch)) for name in names]
        except AttributeError:
            _blame_fields(batch)
            raise
        values = _each(self._optional, columns, batch, lambda i: f".{names[i]}")
        # `__init__` and `__post_init__` are written for one sample, and have run on each.
        merged = object.__new__(batch[0].__class__)
        for name, value in zip(names, values, strict=True):
            object.__setattr__(merged, name, value)
        return merged

    def _optional(self, column: Sequence[Any]) -> Any:
        return None if all_none(column) else self.collate(column)


def _each(
    function: Callable[[Any], Any],
    fields: Iterable[Any],
    samples: Sequence[Any],
    step: Callable[[int], str],
) -> list[Any]:
    """Apply `function` to each field, and add the field's name to an error."""
    done: list[Any] = []
    try:
        for field in fields:
            done.append(function(field))
    except Mismatch as error:
        error.inside(step(len(done)), samples)
        raise
    return done


def _refuse(batch: Sequence[object]) -> NoReturn:
    raise TypeMismatch.of(
        "default_collate: batch must contain tensors, numpy arrays, numbers, dicts or lists; "
        f"found {type(batch[0])}. To gather other values, use collate_as with a list field.",
        batch,
        {0: describe_type(batch[0])},
    )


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


def _blame_fields(batch: Sequence[Any]) -> None:
    names = [field_names(sample) for sample in batch]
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

    Args:
        data: One sample.

    Raises:
        TypeError: An array has a dtype that no tensor has, such as dates. The message names the
            field. Arrays of strings or objects are left as they are.

    Example:
        >>> import numpy as np
        >>> from typedmp import default_convert
        >>> default_convert((np.array([1, 2]), "text"))
        [tensor([1, 2]), 'text']
    """
    kind = type(cast("object", data))  # not `type[Any]`, which pyright counts as unknown
    if issubclass(kind, Tensor | str | bytes):
        return data
    if kind.__module__ == "numpy":
        return data if kind is np.ndarray and data.dtype.kind in "SUO" else _convert_numpy(data)
    if issubclass(kind, Mapping):
        keys = list(data)
        values = _each(
            default_convert, map(data.__getitem__, keys), [data], lambda i: f"[{keys[i]!r}]"
        )
        return _like_mapping(data, values)
    if issubclass(kind, Sequence):
        names = getattr(data, "_fields", None)
        items = _each(
            default_convert, data, [data], lambda i: f".{names[i]}" if names else f"[{i}]"
        )
        return _like_sequence(data, items)
    return data


def _convert_numpy(value: object) -> Tensor:
    try:
        return as_tensor(in_torch_layout(value))
    except (TypeError, RuntimeError):
        try:
            refuse_dtypes([value])
        except Mismatch as error:
            error.batched = False
            error.reword()
            raise
        raise


def _like_mapping(model: Any, values: list[Any]) -> Any:
    if model.__class__ is dict:
        return dict(zip(model, values, strict=True))
    return rebuild_mapping(model, values, by_update=True)


def _like_sequence(model: Any, items: list[Any]) -> Any:
    kind: Any = model.__class__
    if issubclass(kind, tuple):
        # As in torch, any tuple but a named one becomes a list.
        return model.__class__(*items) if hasattr(model, "_fields") else items
    return items if kind is list else rebuild_sequence(model, items)


_routes = _Routes({})
