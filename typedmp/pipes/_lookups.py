"""What map-style pipes are made of."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import Any, Protocol, Self

from typedmp._data import cached
from typedmp.pipes._graph.steps.caching import CacheBudget
from typedmp.pipes._graph.steps.copying import copy_if_possible
from typedmp.pipes._graph.steps.grouping import count_batches


# Any: the indices and the items, whose types `MapDataPipe` tracks.
class Lookup(Protocol):
    """The data of a map-style pipe."""

    def __getitem__(self, index: Any, /) -> Any: ...
    def __len__(self) -> int: ...


def keys_of(lookup: Any) -> Sequence[Any]:
    """The indices: 0 to the length, unless it is keyed by something else."""
    positions = range(len(lookup))
    if hasattr(lookup, "__typedmp_keys__"):
        keys: Sequence[Any] = lookup.__typedmp_keys__()
        return keys
    if issubclass(lookup.__class__, Mapping) and not all(key in lookup for key in positions):
        return list(lookup)
    return positions


def _position(index: int, length: int) -> int:
    if not -length <= index < length:
        raise IndexError(f"index {index} is out of range for a pipe of length {length}")
    return index % length


@dataclass(frozen=True)
class Mapped:
    """A function's result for each item of a source."""

    source: Lookup
    fn: Callable[[Any], object]

    def __getitem__(self, index: Any) -> object:
        return self.fn(self.source[index])

    def __len__(self) -> int:
        return len(self.source)

    def __typedmp_keys__(self) -> Sequence[Any]:
        return keys_of(self.source)


@dataclass(frozen=True)
class Batched:
    """Lists of neighbouring items of a source."""

    source: Lookup
    size: int
    drop_last: bool

    def __getitem__(self, index: int) -> list[Any]:
        start = _position(index, len(self)) * self.size
        return [self.source[at] for at in range(start, min(start + self.size, len(self.source)))]

    def __len__(self) -> int:
        return count_batches(len(self.source), self.size, self.drop_last)


@dataclass(frozen=True)
class Joined:
    """The items of several sources, end to end."""

    sources: Sequence[Lookup]

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *accumulate(map(len, self.sources))]

    def __getitem__(self, index: int) -> object:
        index = _position(index, len(self))
        number = bisect_right(self._starts, index) - 1
        return self.sources[number][index - self._starts[number]]

    def __len__(self) -> int:
        return self._starts[-1]


@dataclass(frozen=True)
class Zipped:
    """Tuples of the items that several sources have at one index."""

    sources: Sequence[Lookup]

    def __getitem__(self, index: Any) -> tuple[Any, ...]:
        if isinstance(index, int) and index < 0:
            index = _position(index, len(self))
        return tuple(source[index] for source in self.sources)

    def __len__(self) -> int:
        return min(map(len, self.sources))

    def __typedmp_keys__(self) -> Sequence[Any]:
        return keys_of(min(self.sources, key=len))


@dataclass(frozen=True)
class Cached:
    """A source behind `typedmp.cached`, which knows only positions and not other keys."""

    kept: Lookup
    positions: Mapping[Any, int] | None

    @classmethod
    def of(cls, source: Lookup, megabytes: float | None) -> Self:
        keys = keys_of(source)
        if keys == range(len(source)):
            return cls(cached(source, megabytes=megabytes), None)
        kept = cached(Mapped(keys, source.__getitem__), megabytes=megabytes)
        return cls(kept, {key: position for position, key in enumerate(keys)})

    def __getitem__(self, index: Any) -> object:
        if self.positions is None:
            return self.kept[_position(index, len(self))]
        return self.kept[self.positions[index]]

    def __len__(self) -> int:
        return len(self.kept)

    def __typedmp_keys__(self) -> Sequence[Any]:
        return range(len(self)) if self.positions is None else list(self.positions)


@dataclass(frozen=True)
class Collected:
    """The `(key, value)` pairs of an iterable pipe, read when first needed."""

    read: Callable[[], Iterable[Any]]
    megabytes: float | None
    _loaded: list[dict[Any, Any]] = field(default_factory=list[dict[Any, Any]])

    def __getitem__(self, index: Any) -> object:
        try:
            return copy_if_possible(self._table()[index])
        except KeyError:
            raise IndexError(f"the pipe has no key {index!r}") from None

    def __len__(self) -> int:
        return len(self._table())

    def __typedmp_keys__(self) -> Sequence[Any]:
        return keys_of(self._table())

    def _table(self) -> dict[Any, Any]:
        if not self._loaded:
            table: dict[Any, Any] = {}
            budget = CacheBudget("to_map_datapipe", self.megabytes)
            for key, value in self.read():
                if key in table:
                    raise ValueError(f"to_map_datapipe met the key {key!r} twice")
                budget.charge((key, value))
                table[key] = value
            self._loaded.append(table)
        return self._loaded[0]
