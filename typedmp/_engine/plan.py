"""What a loader asks of the engine: a feed of tasks, and a body that answers them in lanes.

A lane is one replica of the body. Normally each worker runs one.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol, TypeAlias

from typedmp._engine.stats import Counters
from typedmp._engine.streams import Dispatcher, DispatcherLink, Pausable

Outcome: TypeAlias = Literal["batch", "nothing", "end", "failed"]
Trace: TypeAlias = Callable[[object], None]
"""Told the index of each sample before it is loaded, in order to name one that kills a worker."""


class Notice(NamedTuple):
    """Something that a lane saw, and that the consumer may want to warn of."""

    topic: str
    text: str


@dataclass(slots=True)
class Reply:
    """A lane's answer to one task."""

    outcome: Outcome
    batch: object = None
    samples: int = 0
    fetch_seconds: float = 0.0
    collate_seconds: float = 0.0
    send_seconds: float = 0.0
    error: BaseException | None = None
    skipped: Sequence[tuple[str, BaseException]] = ()
    """Each sample left out of the batch: how to name it, and what it raised."""
    notices: Sequence[Notice] = ()
    state: object = None
    """The lane's state after this task."""


@dataclass(slots=True, eq=False)
class Task:
    number: int
    lane: int
    work: object
    """What to load, or None for a stream's next batch."""
    reply: Reply | None = None
    attempts: int = 1


class Feed(Protocol):
    """Runs once, in the consumer."""

    def next_work(self) -> tuple[int, object] | None:
        """The next task's number and work, or None if there is no more."""

    def describe(self, work: object, /) -> str:
        """Name the samples of a task in an error."""
        ...


class Lane(Pausable, Protocol):
    def run(self, work: object, trace: Trace | None, /) -> Reply: ...

    def state(self) -> object:
        """A picklable value that reopens the lane where it is, and that later work leaves alone."""


class Body(Protocol):
    """Reaches each worker once, and opens its lanes for each epoch."""

    def enter_process(self, worker: int, /) -> None:
        """Prepare a new worker process."""

    def open(
        self, epoch: object, lane: int, link: DispatcherLink, state: object, resumed: int, /
    ) -> Lane:
        """`resumed` is 0 for an undisturbed start, and else differs from one start to the next."""
        ...

    def leave_process(self) -> None: ...


@dataclass(frozen=True)
class Plan:
    """One epoch."""

    feed: Feed
    epoch: object
    """What the body needs to know of this epoch. It is pickled for worker processes."""
    lane_states: Sequence[object]
    counters: Counters
    on_notice: Callable[[int, Notice], None]
    first_lane: int = 0
    resumed: int = 0
    dispatcher: Dispatcher | None = None
    prefetch: int = 1
    in_order: bool = True
    timeout: float = 0
    restarts: int = 0
    skip_errors: int = 0
    already_skipped: int = 0
    reported_length: int | None = None
    """What an iterable dataset's `__len__` said, if the program has asked."""
    agree: Callable[[Reply], Reply] | None = None
    """Turns this rank's next step into the one that keeps all ranks together."""


class Executor(Protocol):
    """Runs lanes: inline, on threads or in processes."""

    @property
    def reads_ahead(self) -> bool: ...

    @property
    def usable(self) -> bool:
        """False once closed, and in a forked copy."""
        ...

    @property
    def shared_bytes(self) -> int: ...

    def begin(self, plan: Plan, /) -> None:
        """Start an epoch. Replies to an earlier one are dropped."""

    def submit(self, task: Task, /) -> None: ...

    def wait(self, task: Task, /) -> None:
        """Return once some task, not necessarily this unanswered one, may have its reply."""

    def collect(self) -> None:
        """Take in what has arrived, without waiting."""

    def pause(self) -> None:
        """Return once every task is answered and no lane reads its source."""

    def resume(self) -> None: ...

    def end(self) -> None:
        """End the epoch and keep the workers."""

    def close(self) -> None: ...
