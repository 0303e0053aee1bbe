"""Errors for samples that cannot be batched, which say where the trouble is.

The code that finds a fault knows only positions in one column of values. Each container adds its
step to the path as the error unwinds, and the loader turns positions into dataset indices.
"""

import reprlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Self, cast

from typedmp._devices import field_names

_SEARCH_DEPTH = 8


class Mismatch(Exception):
    """Base of the errors. Each subclass is also the built-in error that torch raises."""

    problem = ""
    path = ""
    findings: tuple[str, ...] = ()
    positions: tuple[int, ...] = ()
    indices: tuple[str, ...] = ()
    culprits: tuple[object, ...] = ()
    batched = True
    """False for a sample that is converted alone, and so has no position in a batch."""

    @classmethod
    def of(cls, problem: str, column: Sequence[object], findings: Mapping[int, str]) -> Self:
        """Build the error from what was found at some positions, such as `{3: "is None"}`."""
        error = cls()
        error.problem = problem
        error.positions = tuple(findings)
        error.findings = tuple(findings.values())
        error.inside("", column)
        return error

    @classmethod
    def between(cls, problem: str, column: Sequence[object], other: int) -> Self:
        """Build the error for a value whose type does not go with that of the first."""
        return cls.of(problem, column, {i: describe_type(column[i]) for i in (0, other)})

    def inside(self, step: str, containers: Sequence[object]) -> None:
        """Record that the faulty values lie at `step` in each of `containers`."""
        self.path = step + self.path
        # A registered collate function may have regrouped the values on the way down.
        if all(position < len(containers) for position in self.positions):
            self.culprits = tuple(containers[position] for position in self.positions)
        self.reword()

    def reword(self) -> None:
        """Bring the message up to date."""
        if not self.findings:
            return
        places = [f"at dataset index {index}" for index in self.indices] or [
            f"at position {position} of the batch" * self.batched for position in self.positions
        ]
        found = " but ".join(map(" ".join, zip(self.findings, places, strict=True))).rstrip()
        self.args = (f"sample{self.path} {found}: {self.problem}",)

    def __str__(self) -> str:
        # KeyError would put the message in quotes.
        return Exception.__str__(self)

    def __reduce__(self) -> tuple[object, ...]:
        # The samples may be large or impossible to pickle.
        return type(self), self.args, {**vars(self), "culprits": ()}


class ShapeMismatch(Mismatch, RuntimeError):
    """Samples differ in shape or length."""


class KeyMismatch(Mismatch, KeyError):
    """Samples differ in their keys."""


class TypeMismatch(Mismatch, TypeError):
    """A sample holds a value of a type that does not fit."""


class ValueMismatch(Mismatch, RuntimeError):
    """A sample holds a value that torch cannot make a tensor of."""


def describe_type(value: object) -> str:
    """Word the type of a value as a finding."""
    return "is None" if value is None else f"has type {type(value).__qualname__}"


def first_difference(traits: Sequence[object]) -> int | None:
    """Return the first position whose trait is not that of position 0."""
    return next((position for position, trait in enumerate(traits) if trait != traits[0]), None)


def all_none(column: Sequence[object]) -> bool:
    """Return whether an optional field is None throughout, and refuse one that is None in part."""
    other = first_difference([value is None for value in column])
    if other is not None:
        problem = "a field must be None in every sample or in none"
        raise TypeMismatch.between(problem, column, other)
    return column[0] is None


def name_samples(
    error: BaseException, samples: Sequence[object], indices: Sequence[object]
) -> None:
    """Make a mismatch name dataset indices, where `samples[i]` came from `indices[i]`.

    A `collate_fn` may reorder or take apart its samples, so the faulty values are found by
    identity. Any other error, and one whose values were made by the `collate_fn`, is left alone.
    """
    if not isinstance(error, Mismatch) or not error.culprits:
        return
    culprits, error.culprits = error.culprits, ()
    # `__getitems__` may return anything that its `collate_fn` understands.
    if not isinstance(samples, list | tuple) or len(samples) != len(indices):
        return
    owners = [
        _owner(culprit, samples, position)
        for culprit, position in zip(culprits, error.positions, strict=True)
    ]
    found = [owner for owner in owners if owner is not None]
    if len(found) == len(owners):
        error.indices = tuple(_show(indices[position]) for position, _ in found)
        error.path = found[-1][1] + error.path
        error.reword()


def _show(index: object) -> str:
    # `str` shows a NumPy integer as a plain number.
    return str(index) if hasattr(index, "__index__") else reprlib.repr(index)


def _owner(culprit: object, samples: Sequence[object], likely: int) -> tuple[int, str] | None:
    """Find the sample that is or holds `culprit`, and the path to it."""
    # Unrelated fields share such objects, so then only a whole sample counts.
    interned = culprit is None or isinstance(culprit, int | str | bytes)
    depth = 0 if interned else _SEARCH_DEPTH
    for position in sorted(range(len(samples)), key=lambda position: position != likely):
        path = _path_to(culprit, samples[position], depth)
        if path is not None:
            return position, path
    return None


def _path_to(culprit: object, value: object, depth: int) -> str | None:
    if value is culprit:
        return ""
    if depth:
        for step, part in _parts(value):
            path = _path_to(culprit, part, depth - 1)
            if path is not None:
                return step + path
    return None


def _parts(value: object) -> Iterator[tuple[str, object]]:
    # The casts say only that a container holds objects.
    if isinstance(value, Mapping):
        for key, part in cast("Mapping[object, object]", value).items():
            yield f"[{key!r}]", part
    elif isinstance(value, list | tuple):
        parts = cast("Sequence[object]", value)
        names: Sequence[str] = getattr(parts, "_fields", ())
        for position, part in enumerate(parts):
            yield f".{names[position]}" if names else f"[{position}]", part
    else:
        for name in field_names(value):
            yield f".{name}", getattr(value, name)
