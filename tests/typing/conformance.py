"""Whether a value has a type at run time, looking inside it as far as that is harmless."""

import dataclasses
import itertools
import types
import typing
from collections.abc import Collection, Mapping

import numpy as np
from typing_extensions import get_protocol_members, get_type_hints, is_protocol, is_typeddict

from typedmp import DataLoader

_PROMOTIONS = {float: (float, int), complex: (complex, float, int)}


def conforms(value, hint) -> bool:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    kind = origin or hint
    if hint is typing.Any or isinstance(hint, typing.TypeVar):
        return True
    if hasattr(kind, "__value__"):  # an alias from a `type` statement, as NumPy's newer NDArray is
        return conforms(value, kind.__value__[arguments] if arguments else kind.__value__)
    if hint is None:
        return value is None
    if hint in (typing.Never, typing.NoReturn):
        return False
    if origin in (typing.Union, types.UnionType):
        return any(conforms(value, member) for member in arguments)
    if origin is typing.Literal:
        return any(type(value) is type(option) and value == option for option in arguments)
    if origin is typing.Annotated:
        return conforms(value, arguments[0])
    if hasattr(hint, "__supertype__"):
        return conforms(value, hint.__supertype__)
    if is_typeddict(kind):
        hints = _field_types(kind)
        return (
            isinstance(value, dict)
            and kind.__required_keys__ <= value.keys()
            and all(conforms(value[key], hints[key]) for key in value.keys() & hints.keys())
        )
    if not isinstance(kind, type):
        raise TypeError(f"cannot check a value against {hint!r}")
    if is_protocol(kind):
        return all(hasattr(value, member) for member in get_protocol_members(kind))
    return isinstance(value, _PROMOTIONS.get(kind, kind)) and _inside(value, kind, arguments)


def _inside(value, kind, arguments) -> bool:
    if dataclasses.is_dataclass(kind) or hasattr(kind, "_fields"):
        names = getattr(kind, "_fields", None) or [f.name for f in dataclasses.fields(kind)]
        hints = _field_types(kind)
        public = [name for name in names if name in hints and not name.startswith("_")]
        return all(conforms(getattr(value, name), hints[name]) for name in public)
    if not arguments:
        return True
    if kind is tuple and arguments[-1] is not ...:
        return len(value) == len(arguments) and all(map(conforms, value, arguments))
    if kind is type:
        return not isinstance(arguments[0], type) or issubclass(value, arguments[0])
    if kind is np.ndarray:
        return conforms(value.dtype.type(), typing.get_args(arguments[1])[0])
    if issubclass(kind, Mapping):
        return all(conforms(item, tuple[arguments]) for item in value.items())
    if kind.__module__ in ("builtins", "collections.abc") and isinstance(value, Collection):
        return all(conforms(item, arguments[0]) for item in value)
    if kind is DataLoader and not value.num_workers:
        return all(conforms(batch, arguments[1]) for batch in itertools.islice(value, 1))
    return True


def _field_types(kind):
    try:
        return get_type_hints(kind)
    except NameError:  # some names exist only for the checkers
        return {}
