"""Turning records into the user's types. msgspec checks and builds them.

Before it does, each record is put into the shape that msgspec expects: columns get their fields'
names, and the text of a number becomes the number.
"""

import importlib
import re
import reprlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache, partial
from inspect import get_annotations
from pathlib import PurePath
from typing import Any, TypeAlias

import numpy as np
import torch

# Any, throughout this file: records come from files, and their types are chosen at run time.
Prepare: TypeAlias = Callable[[Any], Any]

_ABSENT = object()
_TRUTH = {"true": True, "1": True, "false": False, "0": False}
_shown = reprlib.Repr()
_shown.maxdict = _shown.maxlist = _shown.maxtuple = 12
_shown.maxstring = _shown.maxother = 60


def _to_int(value: Any) -> int:
    with suppress(ValueError):
        if isinstance(value, str):
            return int(value)
    # pandas writes 3.0 in a column that has gaps. From 2**53 on, a float may have lost digits.
    number = float(value)
    if not number.is_integer() or abs(number) >= 2**53:
        raise ValueError(value)
    return int(number)


def _to_bool(value: Any) -> bool:
    return _TRUTH[str(value).lower()]


def _parse(parsers: list[Prepare], if_empty: Any, value: Any) -> Any:
    """A cell of a field that is not text. What cannot be parsed is left for msgspec to refuse."""
    if parsers and np.generic in value.__class__.__mro__:
        value = value.item()
    if type(value) is str:
        value = value.strip()
        if not value:
            return if_empty
        if "_" in value:  # Python reads the label 1_2 as twelve.
            return value
    elif (
        type(value) not in (int, float)
        or float in parsers
        or (type(value) is int and _to_int in parsers)
    ):
        return value
    for parser in parsers:
        try:
            return parser(value)
        except (ValueError, KeyError):
            pass
    return value


def _build_other(kind: Any, value: Any) -> Any:
    """Make the types that msgspec does not know. It checks the result with `isinstance`."""
    origin = getattr(kind, "__origin__", kind)
    if origin in (np.ndarray, torch.Tensor) and value.__class__ in (list, np.ndarray):
        return np.asarray(value) if origin is np.ndarray else torch.as_tensor(value)
    if issubclass(origin, PurePath) and value.__class__ is str:
        return origin(value)
    return value


def _loosely(name: object) -> str:
    return re.sub(r"[\s_-]+", "_", str(name).strip().casefold())


@lru_cache(maxsize=256)
def _columns_for(fields: tuple[str, ...], columns: tuple[Any, ...]) -> list[Any]:
    """The column of each field: the one of its name, else one that differs in case or spaces."""
    found: list[Any] = []
    for name in fields:
        others = [] if name in columns else [column for column in columns if column not in fields]
        alike = [column for column in others if _loosely(column) == _loosely(name)]
        if len(alike) > 1:
            raise ValueError(f"the field {name!r} could be any of the columns {alike}")
        found.append(alike[0] if alike else name)
    return found


class _Record:
    """Prepares the values of one dataclass, NamedTuple, TypedDict or Struct."""

    def __init__(self, info: Any, types: Any, seen: dict[type, "_Record"]) -> None:
        seen[info.cls] = self
        self._is_tuple = isinstance(info, types.NamedTupleType) or getattr(
            info, "array_like", False
        )
        # msgspec sorts the fields of a TypedDict, but a list's values come in the declared order.
        bases = getattr(info.cls, "__origin__", info.cls).__mro__[::-1]
        declared = [name for base in bases for name in get_annotations(base)]
        order = {name: index for index, name in enumerate(dict.fromkeys(declared))}
        self._fields = sorted(info.fields, key=lambda field: order.get(field.name, 0))
        self.names: tuple[str, ...] = tuple(field.encode_name for field in self._fields)
        self._steps = [
            _preparer(field.type, types, seen, has_default=not field.required)
            for field in self._fields
        ]

    def __call__(self, record: Any) -> Any:
        values: Any = record
        if isinstance(record, Mapping):
            values = [values.get(key, _ABSENT) for key in _columns_for(self.names, tuple(values))]
        elif not isinstance(record, list | tuple):
            return record
        elif len(values) > len(self.names):
            raise ValueError(f"it has {len(values)} values for the fields {list(self.names)}")
        prepared: dict[str, Any] = {}
        for name, step, value in zip(self.names, self._steps, values, strict=False):
            if step is not None:
                value = step(value)
            if value is not _ABSENT:
                prepared[name] = value
        if not self._is_tuple:
            return prepared
        for field in self._fields:
            if field.required and field.encode_name not in prepared:
                raise ValueError(f"Object missing required field `{field.encode_name}`")
        return [prepared.get(field.encode_name, field.default) for field in self._fields]


def _each(step: Prepare, values: Any) -> Any:
    items: Any = values
    return [step(item) for item in items] if isinstance(values, list) else values


def _preparer(
    info: Any, types: Any, seen: dict[type, _Record], *, has_default: bool = False
) -> Prepare | None:
    """What to do to a value of the type that `info` describes, or None if it goes as it is."""
    while isinstance(info, types.Metadata):
        info = info.type
    if isinstance(info, types.UnionType):
        members = [each.type if isinstance(each, types.Metadata) else each for each in info.types]
    else:
        members = [info]
    present = [each for each in members if not isinstance(each, types.NoneType)]
    if len(present) == 1 and hasattr(present[0], "fields"):
        return seen.get(present[0].cls) or _Record(present[0], types, seen)
    if len(present) == 1 and isinstance(present[0], types.ListType | types.VarTupleType):
        step = _preparer(present[0].item_type, types, seen)
        return partial(_each, step) if isinstance(step, _Record) else None
    kinds: set[type] = set()
    for each in present:
        if isinstance(each, types.StrType | types.AnyType):
            return None
        choices = [member.value for member in each.cls] if isinstance(each, types.EnumType) else ()
        kinds |= {type(each), *map(type, getattr(each, "values", choices))}
    rules: list[tuple[set[type], Prepare]] = [
        ({types.IntType, int}, _to_int),
        ({types.FloatType}, float),
        ({types.BoolType}, _to_bool),
    ]
    parsers = [parser for wanted, parser in rules if kinds & wanted]
    if_empty = None if len(present) < len(members) else _ABSENT if has_default else ""
    return partial(_parse, parsers, if_empty)


class Convert:
    """`convert`: a record to an instance of `row_type`."""

    def __init__(self, row_type: type) -> None:
        self._row_type = row_type
        self._msgspec = msgspec = importlib.import_module("msgspec")
        try:
            info = msgspec.inspect.type_info(row_type)
            if isinstance(info, msgspec.inspect.CustomType):
                raise TypeError("it is not a dataclass, NamedTuple or TypedDict")
        except (TypeError, NameError) as error:
            raise TypeError(f"convert cannot make a {row_type!r}: {error}") from error
        self._prepare = _preparer(info, msgspec.inspect, {})
        # With bytes as a built-in type, text is refused for it and not decoded as base64.
        self._build = partial(
            msgspec.convert, type=row_type, dec_hook=_build_other, builtin_types=(bytes,)
        )

    def __reduce__(self) -> tuple[type, tuple[type]]:
        return Convert, (self._row_type,)

    def __call__(self, record: Any) -> Any:
        """Raises a ValueError that shows the record and names the field."""
        prepare = self._prepare
        try:
            return self._build(record if prepare is None else prepare(record))
        except (ValueError, self._msgspec.ValidationError) as error:
            cause, _, place = str(error).partition(" - at `$")
            place = place.rstrip("`").removeprefix(".")
            # msgspec counts the fields of a NamedTuple.
            if isinstance(prepare, _Record) and (index := re.match(r"\[(\d+)\]", place)):
                place = prepare.names[int(index[1])] + place[index.end() :]
            field = f"field {place!r}: " if place else ""
            if record.__class__ is dict and place in record:
                field = f"field {place!r} is {_shown.repr(record[place])}: "
            name = getattr(self._row_type, "__name__", self._row_type)
            raise ValueError(
                f"{_shown.repr(record)} does not fit {name}: {field}{cause}"
            ) from error
