"""What the loader gives the engine, and what the engine's parts ask of each other.

A *source* lives in the training process and makes one *task* for each batch. A *shard* is a part
of the data with a position of its own, such as one worker's share of a stream. A *fetcher* lives
in a worker, and answers one shard's tasks with *replies*.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

from typedmp._engine.streams import Dispatcher, DispatcherLink, Results

# Any: the engine only carries these between a source and its fetchers, which agree on their types.
Orders: TypeAlias = Any
"""What every worker is told once for each epoch."""
Work: TypeAlias = Any
"""What a task asks for, such as a batch's indices."""
State: TypeAlias = Any
"""A shard's position, at which a fetcher can be opened."""

Outcome: TypeAlias = Literal["batch", "nothing", "end", "failed", "refused"]
"""A batch; no batch, since all its samples were skipped; the shard's end; an error that costs this
batch; or an error that ends the epoch, since later batches would be wrong too."""

BeforeSample: TypeAlias = Callable[[object], None]
"""Called with each index before it is loaded. It raises if the worker has been asked to stop."""


class Notice(NamedTuple):
    """Something that a fetcher saw, and that the training process may have to warn of or refuse."""

    topic: Literal["warning", "first samples", "dropped samples", "results", "changed variable"]
    text: str
    results: Sequence[Results] = ()


class Remarks(NamedTuple):
    """The parts of a reply that most replies lack."""

    skipped: Sequence[tuple[str, BaseException]] = ()
    """Each sample left out of the batch: how to name it, and what it raised."""
    notices: Sequence[Notice] = ()
    step_seconds: Mapping[str, float] | None = None
    """Time to add to each step of a pipe."""


@dataclass(slots=True, eq=False)
class Reply:
    """A fetcher's answer to one task."""

    outcome: Outcome
    batch: Callable[[], object] | None = None
    """Gives the batch, which may still have to be unpacked or to arrive on a device."""
    samples: int = 0
    started: float = 0.0
    """When the fetcher began, by `time.perf_counter`, which all processes of a machine share."""
    fetch_seconds: float = 0.0
    collate_seconds: float = 0.0
    send_seconds: float = 0.0
    cpu_seconds: float = 0.0
    core_wait_seconds: float = 0.0
    """Time in which the worker could have run, but had no core. Not read after every batch."""
    nbytes: int = 0
    state: State | None = None
    """The shard's state after this task, or None if it is as before."""
    error: BaseException | None = None
    remarks: Remarks | None = None
    worker: int = 0
    transferring: bool = False
    """Whether `batch` is already on its way to pinned memory or a device."""
    is_padding: bool = False
    """Whether it repeats another rank's batch."""

    @property
    def seconds(self) -> float:
        return self.fetch_seconds + self.collate_seconds + self.send_seconds

    def add_notices(self, notices: Sequence[Notice]) -> None:
        if notices:
            remarks = self.remarks or Remarks()
            self.remarks = remarks._replace(notices=[*remarks.notices, *notices])


@dataclass(slots=True, eq=False)
class Task:
    """One batch that has been asked for and not yet delivered."""

    shard: int
    work: Work
    reply: Reply | None = None
    is_suspect: bool = False
    """Whether a worker has died on it, or may have."""


@dataclass(frozen=True, kw_only=True)
class Rules:
    """How an epoch is run. Only `prefetch` and `in_order` can show in its batches."""

    prefetch: int = 1
    """How many tasks the source is asked for ahead, for each shard."""
    in_order: bool = True
    timeout: float = 0
    restarts: int = 0
    skip_errors: int = 0
    concurrent: bool = False
    """Whether a fetcher starts on several tasks at once."""
    first_task_alone: bool = False
    """Whether the first task has to be answered before anything else runs."""
    any_worker: bool = False
    """Whether a task gives the same batch in every worker. If not, its shard's holder runs it."""
    repeatable: bool = False
    """Whether a task that was cut short can be run again by the same fetcher."""
    may_go_on: bool = False
    """Whether the source may have more after its end, as a sampler that is refilled has."""
    first_shard: int = 0
    """The shard whose batch comes first."""


class StepWatch(Protocol):
    """Is told when the program's own code runs in an epoch, between two calls of `next`."""

    def step_begins(self) -> None: ...

    def step_ends(self) -> None:
        """It may be called again with no step in between."""


class Source(Protocol):
    """One epoch of a dataset, as the training process sees it."""

    orders: Orders
    states: Sequence[State]
    """Where each shard starts."""
    dispatcher: Dispatcher | None
    step_watch: StepWatch | None

    def next_task(self, shard: int, /) -> Task | None:
        """The scheduler calls this when torch's loader would read its sampler."""

    def last_tasks(self, states: Sequence[State], /) -> Sequence[Task]:
        """What is left to do once every shard has ended, in these states."""
        ...

    def describe(self, work: Work, /) -> str:
        """Name the samples of a task in an error."""
        ...

    def merge(self, before: State, work: Work, update: State, /) -> State:
        """A shard's whole state, from that in a reply, which may leave out what has not changed."""

    def split(self, work: Work, most: int, /) -> Sequence[Work]:
        """At most that many parts of this work, for several workers at once. There may be none."""
        ...

    def join(self, work: Work, results: Sequence[object], /) -> Work:
        """The work that is left once some of its parts have given these results."""

    def end(self) -> None:
        """The epoch is over, and this process reads no more of the data."""


class Fetcher:
    """Loads the batches of one shard. Only `fetch` has to be written."""

    def fetch(self, work: Work, before_sample: BeforeSample | None, /) -> Reply:
        """Load one batch. An `Exception` from the user's code is returned in the reply."""
        raise NotImplementedError

    def prepare(self, work: Work, /) -> None:
        """Start in the background on work that `fetch` or `discard` will be given later."""

    def discard(self, work: Work, /) -> None:
        """Drop prepared work."""

    def wait_for(self, work: Work, seconds: float, /) -> bool:
        """Wait this long for prepared work. False if `fetch` would have to wait longer."""
        return True

    def current_state(self) -> State | None:
        """The state of this very moment, if that is better than the last reply's."""

    def pause(self) -> None:
        """Return once nothing reads the data in the background."""

    def resume(self) -> None:
        """Go on after `pause`."""

    def close(self, patience: float, /) -> None:
        """Let go of the data, after giving samples in flight that many seconds to finish."""


class FetcherWrapper(Fetcher):
    """The base of a fetcher that adds something to another."""

    def __init__(self, inner: Fetcher) -> None:
        self.inner = inner

    def fetch(self, work: Work, before_sample: BeforeSample | None, /) -> Reply:
        return self.inner.fetch(work, before_sample)

    def prepare(self, work: Work, /) -> None:
        self.inner.prepare(work)

    def discard(self, work: Work, /) -> None:
        self.inner.discard(work)

    def wait_for(self, work: Work, seconds: float, /) -> bool:
        return self.inner.wait_for(work, seconds)

    def current_state(self) -> State | None:
        return self.inner.current_state()

    def pause(self) -> None:
        self.inner.pause()

    def resume(self) -> None:
        self.inner.resume()

    def close(self, patience: float, /) -> None:
        self.inner.close(patience)


class ShardPlace(NamedTuple):
    """Which shard a fetcher is opened for, and where."""

    shard: int
    state: State
    worker: int
    link: DispatcherLink
    reopened: int
    """0 at an epoch's start. In mid-epoch, a number that is new each time."""


class Workload(Protocol):
    """The user's dataset and functions. It reaches each worker once, and opens fetchers there."""

    def enter_process(self) -> None:
        """Prepare a new worker process."""

    def open(self, orders: Orders, place: ShardPlace, /) -> Fetcher: ...

    def leave_process(self) -> None:
        """Drop the dataset, so that its finalizers run."""


class Workers(Protocol):
    """Whatever answers tasks: the training process itself, or a pool of workers."""

    reads_ahead: bool
    window: int | None
    """How many tasks they take at once, if tuning chooses that. Otherwise they take all."""

    @property
    def hurried(self) -> bool:
        """Set this to have a stop interrupt the samples that are being loaded."""
        ...

    @hurried.setter
    def hurried(self, hurried: bool, /) -> None: ...

    @property
    def usable(self) -> bool:
        """False once closed, in a forked copy, and after an interrupt in the middle of a step."""
        ...

    def begin(self, source: Source, rules: Rules, /) -> None:
        """Start an epoch. Replies to an earlier one are dropped."""

    def submit(self, task: Task, /) -> None:
        """Have this task answered."""

    def wait(self, task: Task, /) -> None:
        """Return once some task, not necessarily this unanswered one, may have its reply."""

    def attend(self) -> None:
        """Take in what has arrived, without waiting."""

    def current_state(self, shard: int, /) -> State | None:
        """A shard's state of this very moment, if nothing of it has been read ahead."""

    def pause(self) -> None:
        """Return once every task is answered and no fetcher reads its data."""

    def resume(self) -> None:
        """Go on after `pause`."""

    def end(self) -> None:
        """End the epoch and keep the workers."""

    def close(self) -> None:
        """End the workers."""
