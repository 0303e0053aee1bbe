"""What the loader gives the engine, and what the engine's parts ask of each other.

A *source* lives in the training process and makes one *task* for each batch. A *shard* is a part
of the data with a position of its own, such as one worker's share of a stream. A *runner* lives in
a worker, and answers one shard's tasks with *replies*.

The type variables are the same throughout the engine:

- `E`: an epoch's settings, which every worker gets once.
- `W`: a task's work, such as a batch's indices.
- `S`: a shard's state, from which its runner can be opened again.
- `B`: a batch.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, Literal, NamedTuple, Protocol, TypeAlias, TypeVar

from typedmp._engine.streams import Dispatcher, DispatcherLink, Pausable

E = TypeVar("E")
W = TypeVar("W")
S = TypeVar("S")
B = TypeVar("B")
E_contra = TypeVar("E_contra", contravariant=True)
W_contra = TypeVar("W_contra", contravariant=True)

Outcome: TypeAlias = Literal["batch", "nothing", "end", "failed"]
"""A batch; no batch, since all its samples were skipped; the shard's end; or an error."""

OnSample: TypeAlias = Callable[[object], None]
"""Told the index of each sample before it is loaded, in order to name one that kills a worker."""


class Notice(NamedTuple):
    """Something that a runner saw, and that the training process may want to warn of."""

    topic: Literal["warning", "first samples", "dropped samples", "changed dataset"]
    text: str


class Remarks(NamedTuple):
    """The parts of a reply that most replies lack."""

    skipped: Sequence[tuple[str, BaseException]] = ()
    """Each sample left out of the batch: how to name it, and what it raised."""
    notices: Sequence[Notice] = ()
    step_seconds: Mapping[str, float] | None = None
    """Time to add to each step of a pipe."""


@dataclass(slots=True, eq=False)
class Reply(Generic[S, B]):
    """A runner's answer to one task."""

    outcome: Outcome
    batch: Callable[[], B] | None = None
    """Gives the batch, which may still have to be unpacked or to arrive on a device."""
    samples: int = 0
    started: float = 0.0
    """When the runner began, by `time.perf_counter`, which all processes of a machine share."""
    fetch_seconds: float = 0.0
    collate_seconds: float = 0.0
    send_seconds: float = 0.0
    cpu_seconds: float = 0.0
    core_wait_seconds: float = 0.0
    """Time in which the worker could have run, but had no core. Not read after every batch."""
    nbytes: int = 0
    state: S | None = None
    """The shard's state after this task, or None if it is as before."""
    error: BaseException | None = None
    remarks: Remarks | None = None
    worker: int = 0
    transferring: bool = False
    """Whether `batch` is already on its way to pinned memory or a device."""
    recycled: bool = False
    """With no workers, whether the epoch has had a batch large enough for recycled memory."""

    @property
    def seconds(self) -> float:
        return self.fetch_seconds + self.collate_seconds + self.send_seconds


@dataclass(slots=True, eq=False)
class Task(Generic[W, S, B]):
    """One batch that has been asked for and not yet delivered."""

    shard: int
    work: W
    reply: Reply[S, B] | None = None
    attempts: int = 1


Loaded: TypeAlias = tuple[B, int, float, float]
"""A batch, its number of samples, and the seconds that fetching and collating it took."""


class Direct(Protocol[S, B]):
    """Loads a batch in the training process, without the cost of a task and a reply."""

    def claim(self) -> bool:
        """Take the next batch's work from the sampler. False if it has to be a task after all."""
        ...

    def load(self) -> Loaded[B] | Reply[S, B]:
        """Run the user's code, and change no position. A failure comes as a reply."""
        ...

    def advance(self) -> None:
        """Count the batch as done. Until then, it is the source's next task."""

    def go_back(self) -> None:
        """Undo `advance`, since the batch did not reach the training loop."""


class Source(Protocol[E, W, S, B]):
    """One epoch of a dataset, as the training process sees it."""

    settings: E
    states: Sequence[S]
    """Where each shard starts."""
    first_shard: int
    resume_key: int
    """0 for an undisturbed start. Otherwise a number that differs from one resume to the next."""
    dispatcher: Dispatcher | None
    any_worker: bool
    """Whether a task gives the same batch in every worker. If not, its shard's holder runs it."""
    movable: bool
    """Whether a shard is cheap to open again from its state, in another worker."""
    may_go_on: bool
    """Whether it may have more to give after its end, as a sampler that is refilled does."""
    repeatable: bool
    """Whether a task that was cut short can be run again by the same runner."""

    def next_task(self, shard: int, /) -> Task[W, S, B] | None:
        """The scheduler calls this when torch's loader would read its sampler."""

    def direct(self) -> Direct[S, B] | None:
        """A way to load, with no workers, the batches that follow the one last delivered."""

    def describe(self, work: W, /) -> str:
        """Name the samples of a task in an error."""
        ...

    def merge(self, before: S, work: W, update: S, /) -> S:
        """A shard's whole state, from that in a reply, which may leave out what has not changed."""
        ...

    def split(self, work: W, /) -> Sequence[W]:
        """Parts of this work that several workers can do at once. There may be none."""
        ...

    def join(self, work: W, results: Sequence[B], /) -> W:
        """The work that is left once some of its parts have given these results."""
        ...

    def upcoming(self) -> Iterator[Task[W, S, B]]:
        """The next epoch's likely tasks. Only those that it does ask for are used."""
        ...


class Runner(Pausable, Protocol[W_contra, S, B]):
    """Loads the batches of one shard, in a worker."""

    def prepare(self, work: W_contra, /) -> None:
        """Start on work that `run` or `discard` will be given later, if that helps."""

    def discard(self, work: W_contra, /) -> None: ...

    def wait_for(self, work: W_contra, seconds: float, /) -> bool:
        """Wait this long for prepared work. False if `run` would have to wait longer."""
        ...

    def run(self, work: W_contra, on_sample: OnSample | None, /) -> Reply[S, B]:
        """Load one batch. An `Exception` from the user's code is returned in the reply."""
        ...

    def current_state(self) -> S | None:
        """The state of this very moment, if that is better than the last reply's."""


class Workload(Protocol[E_contra, W_contra, S, B]):
    """The user's dataset and functions. It reaches each worker once, and opens runners there."""

    def enter_process(self) -> None:
        """Prepare a new worker process."""

    def open(
        self, settings: E_contra, shard: int, state: S, place: "RunnerPlace", /
    ) -> Runner[W_contra, S, B]: ...

    def leave_process(self) -> None: ...


class RunnerPlace(NamedTuple):
    """Where a runner is opened."""

    worker: int
    link: DispatcherLink
    resume_key: int
    """As `Source.resume_key`, and also new when a shard is opened again in mid-epoch."""


class Workers(Protocol[E, W, S, B]):
    """Whatever answers tasks: the training process itself, or a pool of workers."""

    @property
    def reads_ahead(self) -> bool: ...

    @property
    def usable(self) -> bool:
        """False once closed, in a forked copy, and after an interrupt in the middle of a step."""
        ...

    @property
    def tuned_window(self) -> int | None:
        """How many batches to have in hand, if tuning chooses that."""

    def begin(self, source: Source[E, W, S, B], rules: "Rules", /) -> None:
        """Start an epoch. Replies to an earlier one are dropped."""

    def submit(self, task: Task[W, S, B], /) -> Task[W, S, B]:
        """Returns the task that will get the reply: this one, or its twin that was read early."""
        ...

    def wait(self, task: Task[W, S, B], /) -> None:
        """Return once some task, not necessarily this unanswered one, may have its reply."""

    def attend(self, room: int, /) -> None:
        """Take in what has arrived, and read up to `room` batches of the next epoch. No waiting."""

    def current_state(self, shard: int, /) -> S | None:
        """A shard's state of this very moment, if nothing of it has been read ahead."""

    def pause(self) -> None:
        """Return once every task is answered and no runner reads its data."""

    def resume(self) -> None: ...

    def end(self, *, whole: bool) -> None:
        """End the epoch and keep the workers. `whole` says whether it ran to its end."""

    def close(self, *, whole: bool = False) -> None: ...


@dataclass(frozen=True, kw_only=True)
class Rules:
    """The loader's options that say how an epoch is run."""

    prefetch: int = 1
    """Tasks in hand for each shard."""
    in_order: bool = True
    timeout: float = 0
    restarts: int = 0
    skip_errors: int = 0
    may_bundle: Callable[[], bool] | None = None
    """Says whether reading further ahead than `prefetch` could change no batch."""
    concurrent: bool = False
    """Whether runners start on several tasks at once."""
