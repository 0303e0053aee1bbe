"""What a stream gives the engine in order to be split, paused and resumed exactly.

A dataset offers one through a method `__typedmp_stream__() -> Stream`. Pipes do.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol, TypeAlias

Plain: TypeAlias = "bool | int | float | str | list[Plain] | dict[str, Plain] | None"
"""Data that `torch.load(weights_only=True)` opens."""


@dataclass(frozen=True)
class Pass:
    """One pass over a stream, on one rank."""

    seed: int
    """The same on every lane and rank, and new each epoch."""
    lanes: int = 1
    """How many replicas share this rank's part. One worker may run several."""
    rank: int = 0
    ranks: int = 1
    shuffle: bool | None = None
    """The loader's `shuffle` argument. None leaves the stream as it was built."""
    reseed: Callable[[int, int], None] | None = None
    """Set under `seed=`. `reseed(site, position)` makes the draws that follow in this thread a
    function of the seed, the epoch and those two numbers. It takes about 20 microseconds."""


class Link(Protocol):
    """A lane's line to the dispatcher. Answers come in the order of their requests."""

    def request(self, message: object, /) -> None:
        """Ask without waiting, so that a lane can read ahead."""

    def answer(self) -> object:
        """Wait for the next answer. Raises what the dispatcher raised."""


class Running(Protocol):
    """Something that may read its source in the background."""

    def pause(self) -> None:
        """Return once nothing reads the source any more."""

    def resume(self) -> None: ...

    def close(self) -> None:
        """Release files and threads. May be called twice."""


class Cursor(Running, Protocol):
    """One lane's place in a pass."""

    def __iter__(self) -> Iterator[object]:
        """The remaining items. Called once."""
        ...

    def state(self) -> Plain:
        """A fresh value that `Stream.open` continues from. Taken after every batch."""


class Dispatcher(Running, Protocol):
    """The part of a stream that runs once, in the consumer, and hands items to the lanes."""

    def serve(self, lane: int, request: object, /) -> object:
        """Answer a request. After a resume or a restart a lane may ask for an earlier place."""


class Stream(Protocol):
    def fingerprint(self) -> str:
        """Describes the stream's structure, the same in every process, to refuse foreign states."""
        ...

    def stops_with_shortest_rank(self) -> bool:
        """Whether all ranks must end when the first one does."""
        ...

    def pins_memory(self) -> bool:
        """Whether batches are to be pinned, which only the consumer can do."""
        ...

    def check_threads(self) -> None:
        """Raise ValueError if lanes cannot run on threads of one process."""

    def dispatcher(self, run: Pass, /) -> Dispatcher | None: ...

    def open(self, run: Pass, lane: int, link: Link, state: Plain, /) -> Cursor:
        """Open a lane, at its start if `state` is None. All lanes together give each item once."""
        ...
