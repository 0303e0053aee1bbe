"""What the sources of all kinds of dataset share."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence, Sized
from dataclasses import replace
from typing import Any, TypeAlias, cast

from typedmp._engine import Dispatcher, Epoch, Lockstep, Reply, StepWatch, Task
from typedmp._loader.checkpoint import own_state
from typedmp._loader.checkpoint.draws import Generators
from typedmp._loader.checkpoint.format import Signature
from typedmp._loader.checkpoint.frozen import Frozen
from typedmp._loader.checkpoint.position import CurrentState, Position
from typedmp._loader.checkpoint.putting_back import Held
from typedmp._loader.checkpoint.shards import ShardState
from typedmp._loader.options import Options
from typedmp._loader.plan import EpochPlan, saved_by_this_rank
from typedmp._loader.variables.watch import ChangedVariables
from typedmp._loader.workers.changes import Change
from typedmp._loader.workers.replica import Orders
from typedmp._random import borrowed_globals

Review: TypeAlias = Callable[[Reply, Callable[[], Reply]], Reply]


class Source(ABC):
    """One epoch of one kind of dataset: its tasks, its shards, and its part of a checkpoint.

    `start_epoch` calls `restore` or `follow`, then `open_sampler` and `draw_pipe_seed`
    in torch's order, then `begin`. From then on it is the engine's `Source`.
    """

    orders: Orders

    def __init__(self, options: Options, plan: EpochPlan) -> None:
        self.options, self.plan = options, plan
        self.ranks = options.data_ranks()
        self.states: Sequence[ShardState] = [ShardState()] * len(plan.shards)
        self.dispatcher: Dispatcher | None = None
        self.step_watch: StepWatch | None = None
        self.tracks_shards = True
        """Whether its shards have positions of their own."""
        self.can_be_tuned = plan.any_worker
        self.pins_memory = options.pin_memory
        self.useful_workers: int | None = None
        self.after_the_epoch: list[Callable[[], None]] = []
        self.changed = ChangedVariables(options)
        self.late_set_epochs: tuple[int | None, ...] = ()
        """The numbers when the sampler was first read, which may be well after `iter()`."""
        self._dataset_at_start = Frozen(None)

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
    def length(cls, options: Options, position: Position) -> int:
        """The number of batches on this rank, in a whole epoch that starts at that position."""

    @classmethod
    def has_random_order(cls, options: Options) -> bool:
        return True

    @classmethod
    def changed_data(cls, options: Options, position: Position) -> str | None:
        """How the data differs from that which the position refers to, if it does."""
        return None

    @classmethod
    def rank_keys(cls, options: Options) -> range:
        """The ranks whose keys this rank's state has."""
        place = options.checkpoint_rank()
        return range(place.rank, place.rank + 1) if place.size > 1 else range(0)

    @classmethod
    def can_deal(cls, options: Options, known: Sequence[Position]) -> bool:
        """Whether positions that were saved by another number of ranks can be dealt out."""
        return False

    @classmethod
    def deal(cls, options: Options, position: Position, known: Sequence[Position]) -> Position:
        """This rank's part of them."""
        return position

    # Starting an epoch.

    def follow(self, last: "Source", epoch: Epoch) -> None:
        """Take over what the last epoch has left in the datasets."""
        self.changed.follow(last.changed, has_loaded=epoch.delivered > 0)
        if last.tracks_shards and len(left_over := last.left_over(epoch)) == len(self.states):
            self.states = left_over

    def restore(self, saved: Position) -> None:
        """Go to a saved position, loading nothing."""
        self.changed.restore(saved)
        is_ours = saved_by_this_rank(self.options, saved)
        if saved.dataset is not None and is_ours:
            # A dataset that saves a global generator means that of the process that reads it.
            is_read_here = self.options.placement == "inline"
            with contextlib.nullcontext() if is_read_here else borrowed_globals():
                self.bring_to(self.options.dataset, saved.dataset)
        if self.tracks_shards and saved.shards and len(saved.shards) == len(self.states):
            self.states = [ShardState.load(each, trust_own=is_ours) for each in saved.shards]

    def attributes_now(self, saved: Position) -> Mapping[str, Held]:
        """Stand-ins for the attributes of streams that the position would put back."""
        return {}

    def put_back_early(self, saved: Position) -> None:
        """Those attributes, between epochs, so that the loop can then set the next epoch up."""
        return

    def indexed_data(self) -> Sequence[object]:
        """What its positions refer to. Not a dataset with a state, which may restore its lists."""
        return [] if own_state.keeps_state(self.options.dataset) else [self.options.dataset]

    def has_more_after(self, saved: Position) -> bool:
        """If not, the loop may already have made the next epoch's lists."""
        return saved.running

    @abstractmethod
    def open_sampler(self, *, keep: bool) -> None:
        """Call `iter` on the sampler. When torch starts workers, it drops the first result."""

    def draw_pipe_seed(self) -> int | None:
        """The seed of a pipe's shuffles."""
        return None

    def begin(self, plan: EpochPlan, changes: Sequence[Change]) -> None:
        """`plan` now has its seeds, and `changes` are what persistent workers have to be told."""
        self.plan, self.orders = plan, Orders(plan, changes)
        if self.options.placement == "inline" and plan.kind != "pipe":
            self._dataset_at_start = Frozen(self.options.dataset)

    def first_items(self) -> Sequence[tuple[str, int | None]]:
        """The name of each thing that the ranks split, and a digest of its start."""
        return ()

    def prefetch(self) -> int:
        """How many tasks to have ahead for each shard."""
        return self.options.prefetch_factor or 1 if self.options.num_workers else 1

    def agreement(self) -> Review | None:
        """What keeps the ranks in step, unless the sampler alone settles their lengths."""
        return None

    # The engine's `Source`. Any: each kind has work of its own type.

    @abstractmethod
    def next_task(self, shard: int, /) -> Task | None: ...

    def last_tasks(self, states: Sequence[ShardState], /) -> Sequence[Task]:
        return ()

    @abstractmethod
    def describe(self, work: Any, /) -> str: ...

    def merge(self, before: ShardState, work: Any, update: ShardState, /) -> ShardState:
        return update

    def split(self, work: Any, most: int, /) -> Sequence[object]:
        return ()

    def join(self, work: Any, results: Sequence[object], /) -> object:
        return work

    def end(self) -> None:
        return

    # Saving.

    @abstractmethod
    def generators(self) -> Generators:
        """Those that the order of later epochs depends on, apart from the loader's own."""

    def capture(self, position: Position, epoch: Epoch | None) -> Position:
        """`position`, with this source's part. `epoch` is the one that it served, if any."""
        states: Sequence[ShardState] = ()
        if epoch is not None:
            position = self.changed.capture(position, is_rewound=epoch.is_rewound)
        if epoch is not None and self.tracks_shards:
            states = self.states_now(epoch) if position.running else self.left_over(epoch)
        dataset, current = self.options.dataset, None
        if self.options.kind != "pipe" and own_state.keeps_state(dataset):
            # With no workers, the one shard reads the training process's own dataset.
            shard = states[0] if self.options.placement == "inline" and len(states) == 1 else None
            if shard is not None and shard.from_earlier_epoch:
                states = [shard._replace(current=own_state.snapshot(dataset))]
            elif shard is None or not (shard.batches or shard.own):
                is_stream = shard is not None and self.options.kind != "map"
                has_moved_on = shard is not None and epoch is not None and epoch.is_rewound
                frozen = self._dataset_at_start if has_moved_on else Frozen(dataset)
                current = frozen.save(iterated=is_stream and position.after_a_reading)
        shards = tuple(each.save() if each != ShardState() else None for each in states)
        turn = epoch.scheduler.undelivered().next_shard if epoch and position.running else 0
        return replace(position, dataset=current, shards=shards or position.shards, next_shard=turn)

    def items_given(self, epoch: Epoch) -> dict[str, int]:
        """How many items each of a pipe's named sources has given."""
        return {}

    def retire(self, epoch: Epoch) -> None:
        """The next epoch is about to use the sampler. Keep what a rewound `capture` needs of it."""
        return

    def step_of(self, task: Task) -> int | None:
        """Its number in the epoch, where that is not the order of delivery."""
        return None

    def real_samples(self, task: Task) -> slice:
        """Those of its batch that this source has not added to make the ranks' shares equal."""
        return slice(None)

    def states_now(self, epoch: Epoch) -> Sequence[ShardState]:
        """Each shard's state after the last batch delivered from it."""
        tasks, states, _ = epoch.scheduler.undelivered()
        if (workers := epoch.workers) is None or tasks or epoch.is_rewound:
            return states
        return [workers.current_state(shard) or state for shard, state in enumerate(states)]

    def left_over(self, epoch: Epoch) -> Sequence[ShardState]:
        """What an epoch leaves in datasets that keep state, where the same objects serve the next.

        A stream that was left before its end counts for nothing: its state would start the next
        epoch in the middle.
        """
        options = self.options
        lasting = options.keeps_workers or options.placement == "inline"
        states: list[ShardState] = epoch.scheduler.undelivered().states
        return [
            state._replace(from_earlier_epoch=True)
            if lasting
            and (state.own or state.current or state.failure)
            and (options.kind == "map" or state.ended)
            else ShardState()
            for state in states
        ]

    # For the kinds' own use.

    def bring_to(self, owner: object, current: CurrentState) -> None:
        if (snapshot := own_state.snapshot_from_plain(current.state)) is not None:
            forget = own_state.bring_to(owner, snapshot, iterated=current.iterated)
            self.after_the_epoch.append(forget)

    def lockstep(self, *, over_gloo: bool, shares: bool = False) -> Review | None:
        if self.options.uneven == "keep" or not self.ranks.can_talk:
            return None
        lockstep = Lockstep(self.ranks, over_gloo=over_gloo, shares=shares)
        return lockstep.pad if self.options.uneven == "pad" else lockstep.stop_together


def cannot_split(options: Options) -> ValueError:
    return ValueError(
        "distributed=True splits a map-style dataset or a typedmp pipe, and cannot tell"
        f" whether a {type(options.dataset).__name__} already splits itself by rank. If it"
        " does not, wrap it in typedmp.pipes.IterableWrapper."
    )


def length_or_none(sized: object) -> int | None:
    try:
        return len(cast("Sized", sized))  # TypeError says that it is not
    except (TypeError, NotImplementedError):
        return None
