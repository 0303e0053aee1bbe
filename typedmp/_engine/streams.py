"""What the loader asks of a pipe in order to split, pause and resume it exactly.

A dataset offers this through a method `__typedmp_stream__() -> LoadablePipe`. A *shard* is one
of the parts into which a rank's data is split. One worker may run several.
"""

import sys
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Literal, NamedTuple, Protocol, TypeAlias

Plain: TypeAlias = "bool | int | float | str | list[Plain] | dict[str, Plain] | None"
"""Data that `torch.load(weights_only=True)` opens."""

Loss: TypeAlias = Literal["earlier epoch", "this epoch", "restored"]
"""When a variable of the user's code got a value that a resume lacks, or that it has it again."""


@dataclass(frozen=True)
class PipeEpoch:
    """The settings of one epoch of a pipe on one rank.

    A shard's items depend on these and on its number alone, never on the process that runs it.
    """

    seed: int
    """The same on every shard and rank, and new each epoch."""
    shards: int = 1
    """How many shards this rank's data is split into."""
    rank: int = 0
    ranks: int = 1
    shuffle: bool | None = None
    """The loader's `shuffle` argument. None leaves the pipe as it was built."""
    reseed: Callable[[int, int], None] | None = None
    """Set under `seed=`. `reseed(site, position)` makes the draws that follow in this thread a
    function of the seed, the epoch and those two numbers. It takes about 20 microseconds."""
    first_reseed: Callable[[int, int], None] | None = None
    """The `reseed` of epoch 0, for what is drawn once and then kept."""
    retries: int = 0
    """How many more times a function or a file that fails is tried."""
    skips_errors: bool = False
    """Whether an item or file that still fails is left out and reported, and not raised."""
    skip_limit: int = sys.maxsize
    """The loader's `skip_errors`. A shard that meets more errors than this within one batch raises
    the last, since a pipe in which every item fails would never complete the batch."""
    snapshot_every: int | None = 1
    """The loader's `snapshot_every_n_steps`."""
    numbers: Sequence[int] = ()
    """This rank's shards among all `total_shards`, if they are not every `ranks`th from `rank`."""
    total_shards: int | None = None
    warns_of_idle_shards: bool = True
    has_new_workers: bool = False
    """Whether the shards run on copies of the pipe that last only for this epoch."""
    split_rule: int = 2
    """1 for the rest of an epoch that 0.2.0 began, whose places mean nothing in another split.
    A dispatch then ties a shard to the rank, and the number of ranks, that it began with.
    3 is as 2, for an epoch that began with `skip_errors`: it keeps remote files whole while there
    is one for each shard, since shards that share a file need not all fail to fetch it."""
    losses: Mapping[str, Loss] = field(default_factory=dict[str, Loss])
    """On a resume, by name: the variables that had changed in the saved run."""
    survey: object = None
    """What `LoadablePipe.begin` has found."""
    files_digest: int | None = None
    """From `LoadablePipe.begin`: a digest of the names of the files that it has listed."""

    @property
    def all_shards(self) -> int:
        return self.total_shards or self.shards * self.ranks

    def number_of(self, shard: int) -> int:
        """The number among all shards of one of this rank's."""
        return self.numbers[shard] if self.numbers else shard * self.ranks + self.rank


@dataclass(slots=True)
class Results:
    """A stretch of what one shard has got from a step that other shards repeat."""

    FIELDS: ClassVar[int] = 16

    key: int
    """Which run of which step. It is the same in every shard."""
    step: str
    start: int
    numbers: "array[int]"
    """From `start` on: a digest after each decision, or `FIELDS` digests of each output."""
    varied: int | None = 0
    """A bit for each field that tells the outputs apart, or None while too few have come."""
    are_outputs: bool = False
    contents: Sequence[int] = ()
    """After the last output: for each field, a digest of its values in any order, or 0."""

    @property
    def end(self) -> int:
        return self.start + len(self.numbers)


class CursorReport(NamedTuple):
    """What has happened in a shard since its last report."""

    skipped: Sequence[tuple[str, Exception]]
    """The name of each item or file that was left out, and its error. The loader counts them
    against `skip_errors`, and raises past the limit."""
    warnings: Sequence[str]
    """The loader gives each text once, as a `LoaderWarning`."""
    step_seconds: Mapping[str, float]
    """Time to add to each step's total, without that of the steps before it. Often empty."""
    results: Sequence[Results] = ()
    """The loader raises if those of two shards differ."""


class SavedCursor(NamedTuple):
    """Where one of all the ranks' shards is to go on."""

    shard: int
    state: Plain
    is_counted: bool
    """Whether the loader relies on how many items follow, as when it passes over delivered ones."""


class DispatcherLink(Protocol):
    """A shard's connection to the dispatcher. Answers come in the order of their requests."""

    def request(self, message: object, /) -> None:
        """Ask without waiting, so that a shard can read ahead."""

    def answer(self) -> object:
        """Wait for the next answer. Raises what the dispatcher raised."""


class Pausable(Protocol):
    """Something that may read its source in the background."""

    def pause(self) -> None:
        """Return once nothing reads the source any more."""

    def resume(self) -> None: ...

    def close(self) -> None:
        """Release files and threads. May be called twice."""


Decided: TypeAlias = tuple[int, ...]
"""Which step, how many decisions it has made, their digest, and then its latest failures."""


class Cursor(Pausable, Protocol):
    """One shard's place in an epoch."""

    def __iter__(self) -> Iterator[object]:
        """The remaining items. Called once."""
        ...

    def state(self) -> Plain:
        """A fresh value that `LoadablePipe.open` continues from. Taken after every batch."""

    def last_state(self) -> Plain:
        """The place of the last `state`, with all that is needed to give the same items again."""

    def decisions(self) -> Sequence[Decided]:
        """Taken with `state`: digests of what its filters have decided, which a resume checks."""
        ...

    def report(self) -> CursorReport:
        """Taken after every batch, and also when the items have ended or raised. Nearly free."""
        ...


class Dispatcher(Pausable, Protocol):
    """The part of a pipe that runs once, in the training process, and deals items to shards."""

    def serve(self, shard: int, request: object, /) -> object:
        """Answer a request. After a resume or a restart a shard may ask for an earlier place."""


class LoadablePipe(Protocol):
    """A pipe, as the loader sees it."""

    def fingerprint(self) -> str:
        """Describes the pipe's steps, the same in every process, to refuse other pipes' states."""
        ...

    def stops_with_shortest_rank(self) -> bool:
        """Whether all ranks must end when the first one does."""
        ...

    def pins_memory(self) -> bool:
        """Whether batches are to be pinned, which only the training process can do."""
        ...

    def check_threads(self) -> None:
        """Raise ValueError if shards cannot run on threads of one process."""

    def has_marker(self) -> bool:
        """Whether it has a sharding marker, by which torch would split it over ranks unasked."""
        ...

    def is_endless(self) -> bool:
        """Whether it is known never to end."""
        ...

    def wrapped(self) -> Sequence[object]:
        """The iterables of the user's that it reads, which may want to be told the epoch."""
        ...

    def lists(self) -> Sequence[object]:
        """The sequences that it reads by index, but for the folders whose files it lists."""
        ...

    def map_pipes(self) -> Sequence[object]:
        """The map-style pipes whose indices it goes through."""
        ...

    def functions(self) -> Sequence[tuple[str, object]]:
        """Those of the user's that its steps call, each after its step's label."""
        ...

    def remembered(self) -> dict[str, object]:
        """By name, the sets of its filters and flatmaps, and the generators that `apply` uses."""
        ...

    def draws_from_seed(self, shuffle: bool | None) -> bool:
        """Whether it shuffles or mixes by the epoch's seed. If not, any seed will do, but all
        ranks must still have the same: it keeps draws alike in steps that they all repeat."""
        ...

    def shard_lengths(self, epoch: PipeEpoch, /) -> Sequence[int]:
        """How many items each of this rank's shards will give. Raises TypeError if unknown.

        It does not depend on the epoch's seed.
        """
        ...

    def useful_shards(self) -> int | None:
        """The most shards, over all ranks, that get work of their own, if known without reading."""

    def repeats_all_work(self) -> bool:
        """Whether every shard would do all of the work, so that more than one only costs time."""
        ...

    def reopens_cheaply(self) -> bool:
        """Whether `open` is sure to go on from any state without replaying the epoch."""
        ...

    def begin(self, epoch: PipeEpoch, /) -> PipeEpoch:
        """List the files, once in the training process. The methods below take the result."""
        ...

    def files_digest(self, epoch: PipeEpoch, /) -> int | None:
        """What `begin` would give as `files_digest` now."""
        ...

    def has_names(self) -> bool:
        """Whether it has named sources. Only then do the next three methods apply."""
        ...

    def changed_sources(self, epoch: PipeEpoch, states: Sequence[SavedCursor], /) -> str | None:
        """Why its sources, which the fingerprint leaves out, cannot go on from there, if so."""

    def may_have_changed(self, states: Iterable[Plain], /) -> bool:
        """Whether the items before these states may have come from another mixture."""
        ...

    def items_given(self, states: Iterable[Plain], /) -> dict[str, int]:
        """How many items each named source has given in the shards that have these states."""
        ...

    def first_items(self, epoch: PipeEpoch, /) -> Sequence[tuple[str, int | None]]:
        """Each source's name and a digest of its start, for ranks to compare."""
        ...

    def dispatcher(
        self, epoch: PipeEpoch, states: Sequence[Plain] = (), decisions: Sequence[Decided] = (), /
    ) -> Dispatcher | None:
        """What serves the shards of this `epoch`, if they need the training process.

        With the `states` that they will open at, it reads each source only once. `decisions` are
        those of all of them.
        """

    def open(
        self,
        epoch: PipeEpoch,
        shard: int,
        link: DispatcherLink,
        state: Plain,
        decisions: Sequence[Decided],
        /,
    ) -> Cursor:
        """Open a shard, at its start if `state` is None. Together, shards give each item once."""
        ...
