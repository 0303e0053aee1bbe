"""Makes the sketch of a value.

Values are `Any` here because they are whatever the user's code returned.
"""

import dataclasses
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from typedmp._cli.infer.sketch import EMPTY_LIST, Kind, Sketch, union
from typedmp._data import to_tensor
from typedmp._devices import field_names

_DEEPEST = 8
_MOST_KEYS = 512
_MOST_POSITIONS = 32
_MOST_ITEMS_SEEN = 64
_NUMBERS = (int, float, np.number, np.bool_)

# By full name, so that PIL need not be imported. `module.py` knows how to import each hint.
_HINTS = {
    **{f"builtins.{name}": name for name in ("bool", "int", "float", "complex", "str", "bytes")},
    "builtins.NoneType": "None",
    "builtins.dict": "dict[Any, Any]",
    "builtins.set": "set[Any]",
    "datetime.date": "date",
    "datetime.datetime": "datetime",
    "numpy.generic": "np.generic",
    "numpy.ndarray": "np.ndarray[Any, Any]",
    "pathlib.Path": "Path",
    "pathlib._local.Path": "Path",
    "PIL.Image.Image": "Image",
    "torch.Tensor": "Tensor",
}


def sketch(value: Any, outer: tuple[int, ...] = ()) -> Sketch:
    """Describe a value. `outer` has the ids of the containers that it lies in."""
    origin = class_of(value)
    if len(outer) > _DEEPEST or id(value) in outer:
        return Sketch("object", full_name(origin), Kind.PLAIN, {})
    inside = (*outer, id(value))
    kind, parts = _parts(value, is_whole=not outer)
    fields = {name: sketch(part, inside) for name, part in parts.items()}
    if issubclass(class_of(value), list | tuple):
        items = list(fields.values()) or [sketch(item, inside) for item in _examples(value)]
        hint = _sequence_hint(origin, items, whole=bool(fields))
    else:
        hint = _class_hint(origin)
    return Sketch(hint, full_name(origin), kind, fields, *_as_tensor(value))


def full_name(origin: type) -> str:
    return f"{origin.__module__}.{origin.__qualname__}"


def class_of(value: object) -> type:
    return type(value)


def _class_hint(origin: type) -> str:
    names = map(full_name, origin.__mro__)
    return next((_HINTS[name] for name in names if name in _HINTS), "object")


def _parts(value: Any, *, is_whole: bool) -> tuple[Kind, Mapping[str, object]]:
    origin = class_of(value)
    if issubclass(origin, Mapping):
        keys = list(value.keys())  # iterating over a TensorDict would give its rows
        if len(keys) <= _MOST_KEYS and set(map(type, keys)) == {str}:
            return Kind.MAPPING, {key: value[key] for key in keys}
    elif issubclass(origin, tuple) and hasattr(value, "_fields"):
        return Kind.NAMED_TUPLE, dict(zip(value._fields, value, strict=True))
    elif issubclass(origin, list | tuple):
        if len(value) <= _MOST_POSITIONS:
            kind = Kind.LIST if issubclass(origin, list) else Kind.TUPLE
            return kind, {str(position): item for position, item in enumerate(value)}
    elif dataclasses.is_dataclass(class_of(value)):
        return Kind.DATACLASS, {name: getattr(value, name) for name in field_names(value)}
    elif is_whole and _class_hint(class_of(value)) == "object":
        # Inside a sample, an object of an unknown class is more likely a value than a record.
        # Some list their fields with `keys()`, as PyTorch Geometric's graphs do.
        listed = (
            value.keys() if hasattr(value.__class__, "keys") else getattr(value, "__dict__", ())
        )
        names = (name for name in map(str, listed) if name.isidentifier() and name[0] != "_")
        return Kind.OBJECT, {name: getattr(value, name) for name in names if hasattr(value, name)}
    return Kind.PLAIN, {}


def _examples(items: Sequence[object]) -> Iterable[object]:
    """The first items of a long list, and one of every class."""
    one_of_each = dict(zip(map(type, items), items, strict=True)).values()
    are_numbers = all(isinstance(item, _NUMBERS) for item in one_of_each)
    return itertools.chain(one_of_each, () if are_numbers else items[:_MOST_ITEMS_SEEN])


def _sequence_hint(origin: type, items: Sequence[Sketch], *, whole: bool) -> str:
    if issubclass(origin, list):
        return f"list[{union(items)}]" if items else EMPTY_LIST
    if whole and len({item.hint for item in items}) > 1:
        return f"tuple[{', '.join(item.hint for item in items)}]"
    return f"tuple[{union(items)}, ...]" if items else "tuple[()]"


def _as_tensor(value: Any) -> tuple[str | None, tuple[int, ...] | None]:
    origin = class_of(value)
    if not (issubclass(origin, Tensor | np.ndarray) or _holds_only_numbers(value, _DEEPEST)):
        return None, None
    try:
        tensor = to_tensor(value)
    except (RuntimeError, TypeError, ValueError, OverflowError):  # text, ragged lists and the like
        return None, None
    if tensor.is_nested or tensor.is_quantized or tensor.layout is not torch.strided:
        return None, None
    if issubclass(origin, list | tuple) and not value:
        return None, (0,)
    # Collation makes float64 of floats, unless they come in a list.
    dtype = torch.float64 if issubclass(origin, float) else tensor.dtype
    return str(dtype).removeprefix("torch."), tuple(tensor.shape)


def _holds_only_numbers(value: Any, depth: int) -> bool:
    if not issubclass(class_of(value), list | tuple):
        return issubclass(class_of(value), _NUMBERS)
    if all(issubclass(kind, _NUMBERS) for kind in set(map(class_of, value))):
        return True
    return depth > 0 and all(_holds_only_numbers(item, depth - 1) for item in value)
