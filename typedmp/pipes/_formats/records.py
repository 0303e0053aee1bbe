"""Turning records into the user's types. msgspec checks and builds them.

Before it does, each record is put into the shape that msgspec expects: columns get their fields'
names, and the text of a number becomes the number.
"""

import datetime
import importlib
import math
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache, partial
from inspect import get_annotations
from pathlib import PurePath
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch

from typedmp._urls import BriefRepr

# Any, throughout this file: records come from files, and their types are chosen at run time.
Prepare: TypeAlias = Callable[[Any], Any]

_ABSENT = object()
# How R and pandas write a missing value, besides an empty cell.
_MISSING = frozenset({"", "NA", "<NA>", "NaT"})
_TRUTH = {"true": True, "1": True, "1.0": True, "false": False, "0": False, "0.0": False}
_shown = BriefRepr()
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


def _to_day(value: Any) -> datetime.date:
    """pandas and spreadsheets write a day as its midnight."""
    moment = _to_moment(value)
    if moment.time() != datetime.time():
        raise ValueError(value)
    return moment.date()


def _to_moment(value: Any) -> datetime.datetime:
    """pandas and R leave out the time if all of a column's are midnight."""
    if isinstance(value, datetime.datetime):
        # msgspec refuses a subclass, such as the Timestamp that pyarrow gives for nanoseconds.
        if getattr(value, "nanosecond", 0):
            raise ValueError(value)
        return datetime.datetime.combine(value.date(), value.timetz())
    if not re.fullmatch(r"\d{4}-\d\d-\d\d([T ]00:00(:00(\.0+)?)?(Z|[-+][\d:]+)?)?", str(value)):
        raise ValueError(value)
    return datetime.datetime.fromisoformat(str(value))


def _parse(parsers: list[Prepare], missing: frozenset[str], value: Any) -> Any:
    """A cell of a field that is not text. What cannot be parsed is left for msgspec to refuse."""
    if parsers and np.generic in value.__class__.__mro__:
        value = value.item()
    if type(value) is str:
        value = value.strip()
        if value in missing:
            return None
        if "_" in value:  # Python reads the label 1_2 as twelve.
            return value
    elif type(value) not in (int, float):
        if not isinstance(value, datetime.datetime) or {_to_day, _to_moment}.isdisjoint(parsers):
            return value
    elif float in parsers or (type(value) is int and _to_int in parsers):
        return value
    elif missing and type(value) is float and math.isnan(value):  # a gap, to pandas
        return None
    for parser in parsers:
        try:
            return parser(value)
        except (ValueError, KeyError, TypeError):
            pass
    return value


def _none_if_empty(value: Any) -> Any:
    return None if type(value) is str and not value else value


def _build_other(kind: Any, value: Any) -> Any:
    """Make the types that msgspec does not know. It checks the result with `isinstance`."""
    origin = getattr(kind, "__origin__", kind)
    if origin in (np.ndarray, torch.Tensor) and value.__class__ in (list, np.ndarray):
        return np.asarray(value) if origin is np.ndarray else torch.as_tensor(value)
    if issubclass(origin, PurePath) and value.__class__ is str:
        return origin(value)
    return value


def _loosely(name: object) -> str:
    """A name without its case, and without the marks between its words: `SibSp` is `sib_sp`."""
    words = re.split(r"[\s_.-]+", str(name).casefold())
    return re.sub(r"(?<!\d) | (?!\d)", "", " ".join(words))


def _letters(name: object) -> str:
    """A name without a unit in brackets or any sign, such as `price` for `Price ($)`."""
    return re.sub(r"\(.*\)|\[.*\]|[\W_]", "", str(name).casefold())


@lru_cache(maxsize=256)
def _columns_for(
    fields: tuple[str, ...], optional: frozenset[str], columns: tuple[Any, ...]
) -> list[Any]:
    """The column of each field: the one of its name, else one that is only spelt another way."""
    found: list[Any] = []
    for name in fields:
        others = [] if name in columns else [column for column in columns if column not in fields]
        alike = [column for column in others if _loosely(column) == _loosely(name)]
        if len(alike) > 1:
            raise ValueError(f"the field {name!r} could be any of the columns {alike}")
        found.append(alike[0] if alike else name)
    for name in optional.intersection(found).difference(columns):
        if near := [c for c in columns if c not in found and _letters(c) == _letters(name)]:
            raise ValueError(
                f"the field {name!r} would get its default, but may be the column {near[0]!r}: "
                "rename or drop that column with map"
            )
    return found


class _Setting(NamedTuple):
    """What the preparers of one `convert` share."""

    types: Any
    """The module `msgspec.inspect`."""
    from_csv: bool
    records: dict[type, "_Record"]


class _Record:
    """Prepares the values of one dataclass, NamedTuple, TypedDict or Struct."""

    def __init__(self, info: Any, setting: _Setting) -> None:
        setting.records[info.cls], types = self, setting.types
        self._is_tuple = isinstance(info, types.NamedTupleType) or getattr(
            info, "array_like", False
        )
        # msgspec sorts the fields of a TypedDict, but a list's values come in the declared order.
        bases = getattr(info.cls, "__origin__", info.cls).__mro__[::-1]
        declared = [name for base in bases for name in get_annotations(base)]
        order = {name: index for index, name in enumerate(dict.fromkeys(declared))}
        self._fields = sorted(info.fields, key=lambda field: order.get(field.name, 0))
        self.names: tuple[str, ...] = tuple(field.encode_name for field in self._fields)
        self._optional = frozenset(each.encode_name for each in self._fields if not each.required)
        self._steps = [_preparer(field.type, setting) for field in self._fields]

    def __call__(self, record: Any) -> Any:
        values: Any = record
        if isinstance(record, Mapping):
            columns = _columns_for(self.names, self._optional, tuple(values))
            values = [values.get(key, _ABSENT) for key in columns]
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


def _from_pairs(value: Any) -> Any:
    """pyarrow gives a Parquet map as a list of pairs. With a key twice, it stays one."""
    pairs: Any = value
    is_map = value.__class__ is list and all(each.__class__ is tuple for each in pairs)
    return dict(pairs) if is_map and len(dict(pairs)) == len(pairs) else pairs


def _preparer(info: Any, setting: _Setting) -> Prepare | None:
    """What to do to a value of the type that `info` describes, or None if it goes as it is."""
    types = setting.types
    while isinstance(info, types.Metadata):
        info = info.type
    if isinstance(info, types.UnionType):
        members = [each.type if isinstance(each, types.Metadata) else each for each in info.types]
    else:
        members = [info]
    present = [each for each in members if not isinstance(each, types.NoneType)]
    if len(present) == 1 and hasattr(present[0], "fields"):
        return setting.records.get(present[0].cls) or _Record(present[0], setting)
    if len(present) == 1 and isinstance(present[0], types.ListType | types.VarTupleType):
        step = _preparer(present[0].item_type, setting)
        return partial(_each, step) if isinstance(step, _Record) else None
    if len(present) == 1 and isinstance(present[0], types.DictType):
        return _from_pairs
    kinds: set[type] = set()
    missing = _MISSING if len(present) < len(members) else frozenset[str]()
    for each in present:
        if isinstance(each, types.StrType | types.AnyType):
            # JSON and Parquet tell empty text from a missing value. CSV cannot.
            return _none_if_empty if missing and setting.from_csv else None
        is_enum = isinstance(each, types.EnumType)
        choices = [member.value for member in each.cls] if is_enum else getattr(each, "values", ())
        kinds |= {type(each), *map(type, choices)}
        missing -= {choice for choice in choices if isinstance(choice, str)}
    rules: list[tuple[set[type], Prepare]] = [
        ({types.IntType, int}, _to_int),
        ({types.FloatType}, float),
        ({types.BoolType}, _to_bool),
        ({types.DateType}, _to_day),
        ({types.DateTimeType}, _to_moment),
    ]
    parsers = [parser for wanted, parser in rules if kinds & wanted]
    return partial(_parse, parsers, missing)


class Convert:
    """`convert`: a record to an instance of `row_type`."""

    def __init__(self, row_type: type, from_csv: bool = False) -> None:
        self._row_type, self._from_csv = row_type, from_csv
        self._msgspec = msgspec = importlib.import_module("msgspec")
        try:
            info = msgspec.inspect.type_info(row_type)
            if isinstance(info, msgspec.inspect.CustomType):
                raise TypeError("it is not a dataclass, NamedTuple or TypedDict")
        except (TypeError, NameError) as error:
            raise TypeError(f"convert cannot make a {row_type!r}: {error}") from error
        self._prepare = _preparer(info, _Setting(msgspec.inspect, from_csv, {}))
        # With bytes as a built-in type, text is refused for it and not decoded as base64.
        self._build = partial(
            msgspec.convert, type=row_type, dec_hook=_build_other, builtin_types=(bytes,)
        )

    def __reduce__(self) -> tuple[type, tuple[type, bool]]:
        return Convert, (self._row_type, self._from_csv)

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
            if place and cause.endswith("got `str`") and _has_gap(record):
                cause += "; for a missing value, the field's type needs `| None`"
            name = getattr(self._row_type, "__name__", self._row_type)
            raise ValueError(
                f"{_shown.repr(record)} does not fit {name}: {field}{cause}"
            ) from error


def _has_gap(record: Any) -> bool:
    values = record.values() if record.__class__ is dict else record
    return any(type(value) is str and value.strip() in _MISSING for value in values)
