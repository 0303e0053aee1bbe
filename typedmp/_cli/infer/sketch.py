"""What is kept of each value that was seen: its type, dtype, shape and fields, but no data."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto

EMPTY_LIST = "list[Never]"
_MOST_IN_A_UNION = 4


class Kind(Enum):
    """How a value's fields are reached."""

    PLAIN = auto()
    MAPPING = auto()
    TUPLE = auto()
    LIST = auto()
    NAMED_TUPLE = auto()
    DATACLASS = auto()
    OBJECT = auto()


@dataclass(frozen=True, slots=True)
class Sketch:
    """One value of a sample or of a batch."""

    hint: str
    """The annotation of the value as it is."""
    origin: str
    """The full name of its class."""
    kind: Kind
    fields: dict[str, "Sketch"]
    """By name, or for a tuple or list by position."""
    dtype: str | None = None
    """That of the tensor that it would become. None if it would not, or is an empty list."""
    shape: tuple[int, ...] | None = None


def union(sketches: Iterable[Sketch]) -> str:
    """Return an annotation that fits all of these values."""
    hints = {each.hint for each in sketches}
    if EMPTY_LIST in hints and any(h.startswith("list[") for h in hints - {EMPTY_LIST}):
        hints.remove(EMPTY_LIST)
    if "object" in hints or len(hints) > _MOST_IN_A_UNION:
        return "object"
    return " | ".join(sorted(hints, key=lambda hint: (hint == "None", hint)))


def final(hint: str) -> str:
    """A list that was only ever seen empty may hold anything."""
    return hint.replace(EMPTY_LIST, "list[object]")
