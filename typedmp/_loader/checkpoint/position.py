"""Where a loader is: all that a saved state holds. docs/formats.md describes each field."""

from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeAlias

Json: TypeAlias = Any  # Any: plain data in a shape that a dataset, sampler or pipe has chosen


@dataclass(frozen=True, kw_only=True)
class OwnOrder:
    """A sampler's own state, and what it had given before that and is still undelivered."""

    state: Json
    taken: int
    units: Json
    head: Json
    one_rank: bool = False
    """Whether `units` has only the saving rank's share."""


@dataclass(frozen=True, kw_only=True)
class SavedOrder:
    """A place in a sampler's output, counted in units: indices, or a batch sampler's batches."""

    origin: int
    taken: int
    delivered: tuple[tuple[int, int], ...]
    exhausted: bool
    first_draws: tuple[dict[str, Json], ...]
    own: OwnOrder | None
    start: tuple[int | None, ...] = ()
    """Digests of the first units, which a replay must give again."""


@dataclass(frozen=True, kw_only=True)
class SavedShard:
    """A `ShardState`, as plain data."""

    batches: int = 0
    behind: int = 0
    ended: bool = False
    over: bool = False
    own: Json = None
    first_draws: tuple[dict[str, Json], ...] = ()
    cursor: Json = None
    redo: Json = None
    current: Json = None
    start: tuple[int | None, ...] = ()
    leftovers_given: int | None = None
    """Once a pipe's shard has less than a batch after `cursor`: how many of those are delivered."""
    decisions: tuple[tuple[int, ...], ...] = ()
    home: tuple[int, int, int, int] | None = None
    """Which `Shard` this is, if another number of ranks split the data."""


@dataclass(frozen=True)
class CurrentState:
    """The state that a sampler or dataset of the training process has outside an epoch."""

    state: Json
    iterated: bool


@dataclass(frozen=True)
class SavedTable:
    """What is compared of one of a dataset's lists or arrays."""

    length: int
    names: int | None = None
    """A digest of its names, if it is a list of files."""
    entries: tuple[int | None, ...] = ()
    """Otherwise, digests of a few entries from all over it."""


@dataclass(frozen=True)
class Progress:
    """The address of the batch that a loader delivered last, from `loader.progress`.

    Example:
        >>> import typedmp
        >>> loader = typedmp.DataLoader(range(10), batch_size=4)
        >>> batches = list(loader)
        >>> loader.progress.epoch, loader.progress.step, loader.progress.samples
        (0, 2, 10)
    """

    epoch: int
    """Its epoch, counted from 0."""
    step: int
    """Its number in that epoch, counted from 0. Before the first batch, -1."""
    samples: int
    """How many samples this rank has been given in that epoch."""
    sources: dict[str, int] = field(default_factory=dict[str, int], hash=False)
    """How many items each of a pipe's named sources has given on this rank in that epoch,
    including those that a later step still holds."""


@dataclass(frozen=True, kw_only=True)
class Position:
    """Where one rank's loader is. By default, before its first epoch."""

    epoch: int = 0
    running: bool = False
    follows_an_epoch: bool = False
    """Whether an earlier epoch may have left something in the sampler or the dataset."""
    next_epoch: int | None = None
    in_last_step: bool = False
    """Between epochs, under Accelerate: whether the loop was still in the last one."""
    rank: int = 0
    ranks: int = 1
    rank_bound: bool = False
    base_seed: int | None = None
    last_seed: int | None = None
    """Between epochs, without `seed=`: the last one's, which tells one loader from another."""
    shared_seed: int | None = None
    drawn_seed: int | None = None
    pipe_seed: int | None = None
    split_rule: int = 1
    """In an epoch of a pipe: see `PipeEpoch.split_rule`."""
    files_digest: int | None = None
    selection_digest: int | None = None
    tables: dict[str, SavedTable] = field(default_factory=dict[str, SavedTable])
    """By path, as the running epoch found them."""
    orders: tuple[dict[str, int], ...] = ()
    """Digests of the tables in each object that has `set_epoch`."""
    fresh: dict[str, int] = field(default_factory=dict[str, int])
    """The generators that had just been seeded when the last epoch began, with digests."""
    fresh_again: bool = False
    """Whether that was not the loader's first."""
    last_set_epochs: tuple[int | None, ...] = ()
    """Between epochs: the numbers that the epoch of `progress` began with."""
    set_epochs: tuple[int | None, ...] = ()
    later_set_epochs: tuple[int | None, ...] = ()
    generators: dict[str, Json] = field(default_factory=dict[str, Json])
    skipped: int = 0
    steps: int = 0
    samples: int = 0
    progress: Progress | None = None
    order: SavedOrder | None = None
    sampler: CurrentState | None = None
    dataset: CurrentState | None = None
    next_shard: int = 0
    shards: tuple[SavedShard | None, ...] | None = None
    inexact: tuple[str, ...] = ()
    """Why 0.2.0 left a dataset's own state out."""
    carried: tuple[dict[str, Json], ...] = ()
    """What streams without a state carry on: in the training process, then in each shard."""
    carried_in: tuple[dict[str, Json], ...] = ()
    """The same when the running epoch began."""
    changed: dict[str, int | None] = field(default_factory=dict[str, int | None])
    """Marks of the variables that the user's code has changed as it loaded."""
    changed_earlier: dict[str, int | None] = field(default_factory=dict[str, int | None])
    """The same when the last epoch began."""

    @property
    def was_dealt(self) -> bool:
        """Whether its shards were split by another number of ranks."""
        return any(shard and shard.home for shard in self.shards or ())

    @property
    def epochs_when_saved(self) -> tuple[int | None, ...]:
        return self.later_set_epochs or self.set_epochs

    @property
    def after_a_reading(self) -> bool:
        """Whether an earlier epoch has run, and not only been passed over by `set_epoch`."""
        return self.epoch > 0 and self.follows_an_epoch

    def afresh(self, epoch: int) -> "Position":
        """The start of that epoch, with only what every epoch of this run has in common."""
        count = 0 if self.was_dealt else len(self.shards or ())
        return Position(
            epoch=epoch,
            follows_an_epoch=True,
            shared_seed=self.shared_seed,
            drawn_seed=self.drawn_seed,
            shards=(None,) * count or None,
        )

    def at_start_of(self, epoch: int) -> Self:
        """What `set_epoch` makes of a loaded position. It keeps the generators and own states."""
        if not self.running:
            return replace(self, epoch=epoch, set_epochs=())
        return replace(
            self,
            epoch=epoch,
            running=False,
            follows_an_epoch=True,
            next_epoch=None,
            rank_bound=False,
            carried_in=(),
            tables={},
            last_set_epochs=self.set_epochs if self.steps else (),
            base_seed=None,
            set_epochs=(),
            later_set_epochs=(),
            skipped=0,
            steps=0,
            samples=0,
            order=None,
            next_shard=0,
            shards=self.afresh(epoch).shards,
        )

    def after_its_epoch(self, *, persistent: bool, samplers: int) -> Self:
        """What would have been saved, had this epoch been dropped for the next.

        `samplers` is how many of `set_epochs` belong to samplers.
        """
        return replace(
            self.at_start_of(self.epoch + 1 if self.next_epoch is None else self.next_epoch),
            base_seed=self.base_seed if persistent else None,
            order=self.order if self.order and self.order.own else None,
            # Lightning tells samplers of the new epoch only after workers have read ahead.
            set_epochs=tuple(n if n is None else n + 1 for n in self.set_epochs[:samplers]),
        )
