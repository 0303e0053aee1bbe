"""What the sources of all kinds of dataset share."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence, Sized
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, TypeAlias, TypeVar, cast

from typedmp._engine import (
    Direct,
    Dispatcher,
    Epoch,
    Lockstep,
    Ranks,
    Reply,
    Runner,
    RunnerPlace,
    Task,
)
from typedmp._loader.checkpoint import own_state
from typedmp._loader.checkpoint.draws import Generators
from typedmp._loader.checkpoint.format import CurrentState, Position, Signature
from typedmp._loader.checkpoint.shards import ShardState
from typedmp._loader.options import Options
from typedmp._loader.sources.event_loop import EventLoop
from typedmp._loader.workers.relay import Change
from typedmp._random import mix

W = TypeVar("W")
W_contra = TypeVar("W_contra", contravariant=True)

ORDER, SAMPLES, WORKERS, PIPE = range(4)
"""What a key that is mixed from the seed is for. Saved states rely on these numbers."""

LoaderReply: TypeAlias = Reply[ShardState, object]
LoaderTask: TypeAlias = Task[W, ShardState, object]
LoaderRunner: TypeAlias = Runner[W_contra, ShardState, object]
Review: TypeAlias = Callable[[LoaderReply], LoaderReply]


class Replica(Protocol):
    """One worker's copy of the dataset, or the dataset itself where there are no copies."""

    # Any: its source knows whether to index or to iterate it, and what a sample is.
    dataset: Any
    collate_fn: Callable[[Any], object]
    event_loop: EventLoop
    on_thread: bool

    def apply(self, changes: Sequence[Change], /) -> None:
        """Take over what has changed on the training process's dataset since the last epoch."""

    def reseed_after_resume(self, shard: int, resume_key: int, /) -> None:
        """Keep a new worker process from repeating the epoch's first random draws."""


@dataclass(frozen=True, kw_only=True)
class EpochSettings(ABC, Generic[W_contra]):
    """What a worker needs in order to load one epoch."""

    key: int
    """Where this epoch's randomness comes from."""
    seeded: bool
    batched: bool
    changes: Sequence[Change]
    snapshot_every: int | None

    @abstractmethod
    def open(
        self, replica: Replica, shard: int, state: ShardState, place: RunnerPlace
    ) -> LoaderRunner[W_contra]: ...


LoaderEpoch: TypeAlias = Epoch[EpochSettings[W], W, ShardState, object]


class WorkerIdentity(NamedTuple):
    """What `get_worker_info()` says in a shard."""

    id: int
    num_workers: int


@dataclass(frozen=True)
class EpochFacts:
    """What is known of an epoch before anything is drawn for it."""

    number: int
    seed: int | None
    """`seed=`, or what stands in for it."""
    shared_seed: int | None
    """Without a seed, what the order that the ranks share comes from."""
    is_saving: Callable[[], bool] = bool
    """Whether the program has ever asked for a state."""

    @property
    def order_key(self) -> int | None:
        seed = self.shared_seed if self.seed is None else self.seed
        return None if seed is None else mix(seed, ORDER, self.number)


class LoaderSource(ABC, Generic[W]):
    """One epoch of one kind of dataset: its tasks, its shards, and its part of a checkpoint.

    `start_epoch` calls `restore` if there is a saved position, then `open_sampler` and the draws
    of seeds in torch's order, then `plan`. From then on it is the engine's `Source`.
    """

    kind: ClassVar[str]
    """Its name in a saved state."""
    has_cursors: ClassVar[bool] = False
    """Whether shards can share one dataset object, since each has a cursor of its own."""
    can_resize_batches: ClassVar[bool] = False
    """Whether a state resumes under another batch size."""
    settings: EpochSettings[W]

    def __init__(self, options: Options, facts: EpochFacts) -> None:
        self.options, self.facts = options, facts
        self.ranks = options.data_ranks()
        self.keeps_workers = self.keeps_workers_of(options)
        self.states: Sequence[ShardState] = ()
        self.first_shard = self.resume_key = 0
        self.dispatcher: Dispatcher | None = None
        self.any_worker = self.repeatable = self.movable = False
        self.may_go_on = not self.has_cursors
        self.tracks_shards = True
        """Whether its shards have positions of their own."""
        self.workers_changed_dataset = False
        self.base_seed = 0
        self.pipe_seed: int | None = None
        self.after_the_epoch: list[Callable[[], None]] = []

    # What a loader asks before any epoch.

    @classmethod
    @abstractmethod
    def check(cls, options: Options) -> None:
        """Raise if these options cannot work with this kind of dataset."""

    @classmethod
    @abstractmethod
    def describe_data(cls, options: Options) -> Signature:
        """This kind's part of what must match when a state is loaded."""

    @classmethod
    @abstractmethod
    def length(cls, options: Options, shards: int | None) -> int:
        """The number of batches on this rank. `shards` is the number that a state has pinned."""

    @classmethod
    def keeps_workers_of(cls, options: Options) -> bool:
        """Whether workers stay between epochs. "auto" keeps them where that cannot show."""
        return options.num_workers > 0 and options.persistent_workers

    @classmethod
    def useful_workers(cls, options: Options) -> int | None:
        return None

    @classmethod
    def pins_memory(cls, options: Options) -> bool:
        return options.pin_memory

    @classmethod
    def rank_keys(cls, options: Options) -> range:
        """The ranks whose keys this rank's state has."""
        place = options.checkpoint_rank()
        return range(place.rank, place.rank + 1) if place.size > 1 else range(0)

    @classmethod
    def check_other_ranks(cls, options: Options, known: Sequence[Position]) -> bool:
        """Whether positions that were saved by another number of ranks can be dealt out."""
        return False

    @staticmethod
    def cannot_split(options: Options) -> ValueError:
        return ValueError(
            "distributed=True splits a map-style dataset or a typedmp pipe, and cannot tell"
            f" whether a {type(options.dataset).__name__} already splits itself by rank. If it"
            " does not, wrap it in typedmp.pipes.IterableWrapper."
        )

    # Starting an epoch.

    def restore(self, saved: Position, known: Sequence[Position]) -> None:
        """Go to a saved position, loading nothing. `known` has those of other ranks too."""
        current = saved["dataset"]
        if current is not None and self.saved_by_this_rank(saved):
            self.bring_to(self.options.dataset, current)

    @abstractmethod
    def open_sampler(self, *, keep: bool) -> None:
        """Call `iter` on the sampler. When torch starts workers, it drops the first result."""

    def draw_pipe_seed(self, *, again: bool) -> None:
        """Draw the seed of a pipe's shuffles. torch does so `again` when it starts workers."""
        return

    def skip_batches(self, count: int) -> None:
        for _ in range(count):
            self.next_task(0)

    def shard_count(self, pinned: int | None) -> int:
        """`pinned` is the number that a loaded state holds this loader to."""
        return pinned or self.options.num_workers or 1

    def identities(self) -> Sequence[WorkerIdentity]:
        return [WorkerIdentity(shard, len(self.states)) for shard in range(len(self.states))]

    def load_shards(self, saved: Position) -> list[ShardState] | None:
        if saved["shards"] is None:
            return None
        return [
            ShardState.load(each, trust_own=self.saved_by_this_rank(saved))
            for each in saved["shards"]
        ]

    @abstractmethod
    def plan(self, changes: Sequence[Change]) -> None:
        """Set `settings`, once `states` and the seeds are known."""

    def prefetch(self) -> int:
        return self.options.prefetch_factor or 1 if self.options.num_workers else 1

    def may_read_further(self) -> bool:
        """Whether reading further ahead than torch would could change no batch."""
        return False

    def agreement(self) -> Review | None:
        """What keeps the ranks in step, unless the sampler alone settles their lengths."""
        return None

    # The engine's `Source`.

    @abstractmethod
    def next_task(self, shard: int, /) -> LoaderTask[W] | None: ...

    def direct(self) -> Direct[ShardState, object] | None:
        return None

    @abstractmethod
    def describe(self, work: W, /) -> str: ...

    def merge(self, before: ShardState, work: W, update: ShardState, /) -> ShardState:
        return update

    def split(self, work: W, /) -> Sequence[W]:
        return ()

    def join(self, work: W, results: Sequence[object], /) -> W:
        return work

    def upcoming(self) -> Iterator[LoaderTask[W]]:
        return iter(())

    # Saving.

    @abstractmethod
    def order_generators(self) -> Generators:
        """Those that the order of later epochs depends on, apart from the loader's own."""

    def generators(self) -> Generators:
        own = self.options.generator
        return {**self.order_generators(), **({} if own is None else {"loader": own})}

    def capture(self, position: Position, epoch: LoaderEpoch[W] | None) -> None:
        """Add this source's part to `position`. `epoch` is the one that it served, if any."""
        states: Sequence[ShardState] = ()
        if epoch is not None and self.tracks_shards:
            states = self.states_now(epoch) if position["running"] else self.left_over(epoch)
        states = self.add_dataset_state(position, states)
        if states:
            position["shards"] = [each.save() if each != ShardState() else None for each in states]
        if epoch is not None and position["running"]:
            position["next_shard"] = epoch.scheduler.next_shard()

    def states_now(self, epoch: LoaderEpoch[W]) -> Sequence[ShardState]:
        """Each shard's state after the last batch delivered from it."""
        states, workers = epoch.scheduler.states(), epoch.workers
        if workers is None or epoch.scheduler.undelivered():
            return states
        return [workers.current_state(shard) or state for shard, state in enumerate(states)]

    def left_over(self, epoch: LoaderEpoch[W]) -> Sequence[ShardState]:
        """What an epoch leaves in datasets that keep state, where the same objects serve the next.

        A stream that was left before its end counts for nothing: its state would start the next
        epoch in the middle.
        """
        lasting = self.keeps_workers or self.options.placement == "inline"
        return [
            state._replace(from_earlier_epoch=True)
            if lasting and (state.own or state.current) and (self.repeatable or state.ended)
            else ShardState()
            for state in epoch.scheduler.states()
        ]

    def add_dataset_state(
        self, position: Position, states: Sequence[ShardState]
    ) -> Sequence[ShardState]:
        """Save the state that the dataset has in the training process, unless a shard's does."""
        dataset = self.options.dataset
        if not own_state.keeps_state(dataset):
            return states
        is_the_shard = self.options.placement == "inline" and len(states) == 1
        if is_the_shard and states[0].from_earlier_epoch:
            return [states[0]._replace(current=own_state.snapshot(dataset))]
        if not (is_the_shard and (states[0].batches or states[0].own)):
            iterated = is_the_shard and not self.repeatable and position["epoch"] > 0
            position["dataset"] = current_state(dataset, iterated=iterated)
        return states

    # For the kinds' own use.

    def saved_by_this_rank(self, saved: Position) -> bool:
        return Ranks(saved["rank"], saved["ranks"]) == self.options.checkpoint_rank()

    def bring_to(self, source: object, current: CurrentState) -> None:
        if (snapshot := own_state.snapshot_from_plain(current["state"])) is not None:
            forget = own_state.bring_to(source, snapshot, iterated=current["iterated"])
            self.after_the_epoch.append(forget)

    def samples_key(self) -> int:
        seed = self.base_seed if self.facts.seed is None else self.facts.seed
        return mix(seed, SAMPLES, self.facts.number)

    def lockstep(self, *, over_gloo: bool) -> Review | None:
        if self.options.uneven == "keep" or not self.ranks.can_talk:
            return None
        lockstep = Lockstep(self.ranks, over_gloo=over_gloo)
        return lockstep.pad if self.options.uneven == "pad" else lockstep.stop_together


def current_state(source: object, *, iterated: bool) -> CurrentState | None:
    state = own_state.snapshot_to_plain(own_state.snapshot(source))
    return None if state is None else {"state": state, "iterated": iterated}


def collated(replica: Replica, data: object, count: int, started: float) -> LoaderReply:
    """The reply for samples whose fetching began at `started`."""
    fetched = time.perf_counter()
    batch = replica.collate_fn(data)
    collate_seconds = time.perf_counter() - fetched
    return Reply("batch", lambda: batch, count, started, fetched - started, collate_seconds)


def length_or_none(source: object) -> int | None:
    try:
        return len(cast("Sized", source))  # TypeError says that it is not
    except (TypeError, NotImplementedError):
        return None
