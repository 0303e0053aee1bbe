"""The plan that `collate_as` follows: one collator for each field of the declared type.

Samples are `Any` here because they are matched to the plan at run time.
"""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter, itemgetter
from typing import Any, TypeAlias, cast

import numpy as np
from torch import Tensor

from typedmp._data.collation.default import default_collate
from typedmp._data.collation.mismatch import (
    KeyMismatch,
    Mismatch,
    ShapeMismatch,
    TypeMismatch,
    ValueMismatch,
    all_none,
    describe_type,
    first_difference,
)
from typedmp._data.collation.stacking import stack_tensors
from typedmp._data.comparing import differ
from typedmp._data.declared.variable import as_tensors, common_dtype

Collator: TypeAlias = Callable[[Sequence[Any]], object]

_NUMERIC = (Tensor, np.ndarray, np.generic, int, float)


def stack(column: Sequence[object]) -> Tensor:
    """Stack a `Tensor` field. Unlike `default_collate`, this takes a list as one value."""
    # `default_collate` lets the first value choose the dtype, which could round the others.
    if isinstance(column[0], _NUMERIC) and not _mixes_dtypes(column):
        try:
            stacked = default_collate(column)
        except TypeError:
            pass  # The value that does not fit is named below.
        else:
            if isinstance(stacked, Tensor):
                return stacked
    tensors = as_tensors(column)
    dtype = common_dtype(tensors)
    return stack_tensors([tensor.to(dtype) for tensor in tensors])


def _mixes_dtypes(column: Sequence[object]) -> bool:
    """Whether the values are tensors, arrays or numbers, of more than one class or dtype."""
    kinds = set(map(type, column))
    if len(kinds) > 1:
        return all(issubclass(kind, _NUMERIC) for kind in kinds)
    has_dtypes = issubclass(kinds.pop(), Tensor | np.ndarray)
    return has_dtypes and len(set(map(attrgetter("dtype"), column))) > 1


@dataclass(frozen=True)
class AsSubclass:
    """A field of a subclass of `Tensor`, such as torchvision's `tv_tensors.Image`."""

    inner: Collator
    kind: type[Tensor]

    def __call__(self, column: Sequence[Any]) -> Tensor:
        name, first = self.kind.__name__, cast("object", column[0])  # checked on the next line
        Gather(name, (self.kind,))(column)
        # Such as the format of bounding boxes, of which the batch can have only one.
        other = next((i for i, v in enumerate(column) if differ(vars(v), vars(first))), None)
        if other is not None:
            raise ValueMismatch.of(
                f"one {name} cannot stand for both. Declare the field as list[{name}] or Tensor.",
                column,
                {position: f"has {vars(column[position])}" for position in (0, other)},
            )
        plain: Any = self.inner([value.as_subclass(Tensor) for value in column])
        batch: Tensor = plain.as_subclass(self.kind)
        for attribute, value in vars(first).items():
            setattr(batch, attribute, value)
        return batch


@dataclass(frozen=True)
class Gather:
    """A `list[X]` field: the values as they are, once seen to be instances of `classes`."""

    declared: str
    classes: tuple[type, ...]

    def __call__(self, column: Sequence[object]) -> list[object]:
        if not all(issubclass(kind, self.classes) for kind in set(map(type, column))):
            for position, value in enumerate(column):
                if not isinstance(value, self.classes):
                    problem = f"the field is declared as {self.declared}"
                    raise TypeMismatch.of(problem, column, {position: describe_type(value)})
        return list(column)


@dataclass(frozen=True)
class Nullable:
    """An `X | None` field: None if it is None in every sample."""

    inner: Collator

    def __call__(self, column: Sequence[object]) -> object:
        return None if all_none(column) else self.inner(column)


@dataclass(frozen=True)
class Field:
    """One field of a record."""

    name: str
    collate: Collator
    omissible: bool = False
    """The batch can be built without it: it has a default, or its key is not required."""

    @property
    def required(self) -> bool:
        """Whether every sample must have it."""
        return not (self.omissible or isinstance(self.collate, Nullable))


@dataclass(frozen=True)
class Record:
    """A dataclass, NamedTuple or TypedDict, or with no `build` a tuple of fixed length."""

    title: str
    fields: tuple[Field, ...]
    build: Callable[..., object] | None
    derived: tuple[Field, ...] = ()
    """Fields that a dataclass sets itself. They are not collated, but their shapes are checked."""
    takes_bare_samples: bool = False
    """Whether a sample that has no fields, such as a tensor, is the value of the only field."""

    def __call__(self, samples: Sequence[Any]) -> object:
        if self.takes_bare_samples and all(_kind(s.__class__) == "value" for s in samples):
            [only] = self.fields
            return (self.build or dict)(**{only.name: only.collate(samples)})
        values: dict[str, object] = {}
        columns = _Columns(self, samples)
        for number, field in enumerate(self.fields):
            column = columns.get(number)
            if column is not None:
                try:
                    values[field.name] = field.collate(column)
                except Mismatch as error:
                    error.inside(columns.step(number), samples)
                    if f" of {self.title}" not in error.problem and columns.by_position:
                        error.problem += f" (field {field.name!r} of {self.title})"
                        error.reword()
                    raise
            elif not field.omissible:
                values[field.name] = None
        return tuple(values.values()) if self.build is None else self.build(**values)


class _Columns:
    """Reads a record's fields out of samples: by key, by attribute or by position."""

    def __init__(self, record: Record, samples: Sequence[Any]) -> None:
        self._record = record
        self._samples = samples
        kinds = [_kind(kind) for kind in set(map(type, samples))]
        if len(set(kinds)) > 1 or kinds[0] == "value":
            self._refuse_kinds()
        self._by_key = kinds[0] == "mapping"
        self.by_position = kinds[0] == "sequence" or record.build is None
        if kinds[0] == "named tuple" and not self.by_position:
            # Names win as soon as one is shared, so that fields in another order are not swapped.
            self.by_position = not any(f.name in samples[0]._fields for f in record.fields)
        self._rows = self._as_rows(kinds[0]) if self.by_position else samples

    def _refuse_kinds(self) -> None:
        kinds = list(map(_kind, map(type, self._samples)))
        odd = (kinds.index("value"),) if "value" in kinds else (0, first_difference(kinds) or 0)
        raise TypeMismatch.of(
            f"{self._record.title} takes its fields from mappings, from tuples or from objects",
            self._samples,
            {position: describe_type(self._samples[position]) for position in odd},
        )

    def _as_rows(self, kind: str) -> Sequence[Sequence[object]]:
        rows, record = self._samples, self._record
        if kind == "object" and all(map(dataclasses.is_dataclass, rows)):
            rows = [[getattr(row, f.name) for f in dataclasses.fields(row)] for row in rows]
        elif kind in ("object", "mapping"):
            problem = f"{record.title} has no names to match, so it needs tuples or dataclasses"
            raise TypeMismatch.of(problem, rows, {0: describe_type(rows[0])})
        lengths = list(map(len, rows))
        least = max((n + 1 for n, field in enumerate(record.fields) if field.required), default=0)
        other = first_difference(lengths)
        if other is not None or not least <= lengths[0] <= len(record.fields):
            names = ", ".join(field.name for field in record.fields)
            raise ShapeMismatch.of(
                f"{record.title} has {len(record.fields)} fields ({names}), matched by position",
                self._samples,
                {position: f"has length {lengths[position]}" for position in (0, other or 0)},
            )
        return rows

    def step(self, number: int) -> str:
        """Return how a sample is indexed to reach a field."""
        name = self._record.fields[number].name
        return f"[{number}]" if self.by_position else f"[{name!r}]" if self._by_key else f".{name}"

    def get(self, number: int) -> Sequence[Any] | None:
        """Return a field's values, or None if it may be absent and no sample has it."""
        if self.by_position:
            return (
                list(map(itemgetter(number), self._rows)) if number < len(self._rows[0]) else None
            )
        field = self._record.fields[number]
        try:
            return list(map((itemgetter if self._by_key else attrgetter)(field.name), self._rows))
        except (KeyError, AttributeError):
            has = [
                field.name in row if self._by_key else hasattr(row, field.name)
                for row in self._rows
            ]
            if all(has):
                raise
        if not field.required and not any(has):
            return None
        need = "needs it" if field.required else "needs it in every sample or in none"
        lacking = self._rows[has.index(False)]
        problem = f"{self._record.title} {need}; the sample has {_names(lacking)}"
        finding = f"lacks the field {field.name!r}"
        raise KeyMismatch.of(problem, self._samples, {has.index(False): finding})


def _kind(kind: type[object]) -> str:
    if issubclass(kind, Mapping):
        return "mapping"
    if hasattr(kind, "_fields") and issubclass(kind, tuple):
        return "named tuple"
    if issubclass(kind, Tensor | np.ndarray | np.generic | str | bytes | int | float | None):
        return "value"
    return "sequence" if issubclass(kind, Sequence) else "object"


def _names(sample: Any) -> list[object]:
    if hasattr(sample, "keys"):
        return list(sample.keys())
    if dataclasses.is_dataclass(sample):
        return [field.name for field in dataclasses.fields(sample)]
    return list(getattr(sample, "_fields", None) or getattr(sample, "__dict__", ()))


@dataclass(frozen=True)
class EveryPosition:
    """A `tuple[X, ...]`: as many fields as the samples have, all alike."""

    title: str
    inner: Collator

    def __call__(self, samples: Sequence[Any]) -> object:
        count = len(samples[0]) if hasattr(samples[0], "__len__") else 0
        fields = tuple(Field(str(number), self.inner) for number in range(count))
        return Record(self.title, fields, None)(samples)


@dataclass(frozen=True)
class EveryKey:
    """A `dict[str, X]`: as many fields as the samples have, all alike."""

    title: str
    inner: Collator

    def __call__(self, samples: Sequence[Any]) -> object:
        for position, sample in enumerate(samples):
            if _kind(sample.__class__) != "mapping" or not all(isinstance(k, str) for k in sample):
                problem = f"{self.title} takes mappings whose keys are strings"
                raise TypeMismatch.of(problem, samples, {position: describe_type(sample)})
        keys = dict.fromkeys(key for sample in samples for key in sample)
        return Record(self.title, tuple(Field(key, self.inner) for key in keys), dict)(samples)
