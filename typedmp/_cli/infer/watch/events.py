"""What the processes of a watched program write down. No event holds the program's data.

An *outline* is a short text that is equal for values of one structure, such as two batches of one
loader. A *source* names the loaders that share a dataset and a collate function.
"""

import contextlib
import pickle
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeAlias

from typedmp._cli.infer.sketch import Sketch

SETTINGS = "TYPEDMP_INFER"
"""The environment variable with the JSON of `[root, folder for events, batches or null]`."""
END_MARK = "enough"
"""A process makes this file among the events to ask for the program's end."""


class Line(NamedTuple):
    file: str
    number: int


class Value(NamedTuple):
    """What a variable held."""

    origin: str
    """The full name of its class."""
    outline: str | None = None
    """Set if it is a batch, or was made from one."""
    source: str | None = None
    """Set if it is a loader."""


@dataclass(frozen=True)
class Loaded:
    """Code of this file of the user's ran, as the module `module`."""

    file: str
    module: str


@dataclass(frozen=True)
class Built:
    """A loader was built by the call that ends at `end`, a line and a column of `file`."""

    source: str
    origin: str
    is_ours: bool
    """Whether it is typedmp's, or of a subclass."""
    members: frozenset[str]
    file: str | None
    end: tuple[int | None, int | None]
    collate: Line | None
    """Where its collate function starts."""


@dataclass(frozen=True)
class Gave:
    source: str
    outline: str
    batch_size: int | None


@dataclass(frozen=True, eq=False)
class Sketched:
    """One value with this outline."""

    outline: str
    sketch: Sketch
    members: frozenset[str]
    methods: frozenset[str]
    declared_in: tuple[str, str, str] | None
    """The file, module and name of its class, if a checker can read the fields from that."""


@dataclass(frozen=True)
class Ran:
    line: Line


@dataclass(frozen=True)
class Pulled:
    """This line was waiting for the batch that a loader gave."""

    line: Line
    source: str


@dataclass(frozen=True)
class Stored:
    """A variable of the code that starts at `code` got a value, or at line 0 already had it."""

    code: Line
    line: int
    name: str
    value: Value


@dataclass(frozen=True)
class Called:
    """The user's function that starts at `code` got an argument."""

    code: Line
    name: str
    value: Value


@dataclass(frozen=True)
class Returned:
    line: Line
    value: Value


@dataclass(frozen=True)
class Passed:
    """The user's call that ends at `end` gave a batch or a loader to a parameter of `code`."""

    file: str
    end: tuple[int | None, int | None]
    code: Line
    name: str
    value: Value


@dataclass(frozen=True)
class Overrides:
    """The user's method at `code` overrides the one at `base`."""

    code: Line
    base: Line


@dataclass(frozen=True)
class Trouble:
    """Looking at a value raised this error."""

    text: str


Event: TypeAlias = (
    Loaded
    | Built
    | Gave
    | Sketched
    | Ran
    | Pulled
    | Stored
    | Called
    | Returned
    | Passed
    | Overrides
    | Trouble
)


def read(folder: Path) -> Iterator[Event]:
    """Yield the events of every process, the oldest process first."""
    for path in sorted(folder.glob("*.events")):
        # The last event is cut short if its process was killed.
        with path.open("rb") as file, contextlib.suppress(EOFError, pickle.UnpicklingError):
            while True:
                yield pickle.load(file)
