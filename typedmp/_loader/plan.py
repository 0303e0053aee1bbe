"""What an epoch holds: its keys, its shards and this rank's share, as plain data.

A plan follows from the options and a position alone. Clocks, cores and tuning never reach it.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from typedmp._engine import Loss, Ranks
from typedmp._loader import seeds
from typedmp._loader.checkpoint.own_state import keeps_state
from typedmp._loader.checkpoint.position import Position
from typedmp._loader.options import AddedOptions, Kind, Options, loadable
from typedmp._random import mix

ORDER, SAMPLES, WORKERS, PIPE = range(4)
"""What a key that is mixed from the seed is for. Saved states rely on these numbers."""

_AUTOMATIC_SHARDS = 8
"""A pipe's, under `num_workers="auto"`. Each shard has buffers of its own."""


class Shard(NamedTuple):
    """Which part of the data a shard is. It stays the same when another rank takes it over."""

    rank: int
    ranks: int
    number: int
    of: int
    """`number` and `of` count within the rank. They are what `get_worker_info()` answers."""

    @property
    def overall(self) -> int:
        """Its number among the shards of all ranks."""
        return self.number * self.ranks + self.rank


@dataclass(frozen=True, kw_only=True)
class EpochPlan:
    """One epoch on one rank."""

    kind: Kind
    number: int
    seed: int | None
    """`seed=`, or what stands in for it."""
    order_key: int | None
    """Where the order comes from, unless that is left to torch's generators."""
    sampler_rank: int
    """Which share this is, where a sampler or a framework has split the data."""
    shards: tuple[Shard, ...]
    first_shard: int
    any_worker: bool
    """Whether a task gives the same batch in every worker, so that one shard serves them all."""
    is_under_way: bool
    """Whether the epoch goes on from a state that was saved in its middle."""
    resume_key: int
    """0 for an undisturbed start. Otherwise a number that differs from one resume to the next."""
    base_seed: int | None
    """What workers are seeded from. If None, it has yet to be drawn, as torch draws it."""
    pipe_seed: int | None
    """What a pipe's shuffles come from. It too may have yet to be drawn."""
    split_rule: int
    """See `PipeEpoch.split_rule`."""
    losses: Mapping[str, Loss] = field(default_factory=dict[str, Loss])
    """The variables of the user's code that may not be as in the run that this one continues."""
    pipe_survey: object = None
    """What a pipe has found when it listed its files, once it has."""
    ranks: Ranks
    automatic: bool
    has_new_workers: bool
    batched: bool
    batch_size: int
    drop_last: bool
    pipe_shuffle: bool | None
    loop_thread: int
    """The thread that made the loader, and so may have its global generators borrowed."""
    options: AddedOptions
    earlier_loaders: int = 0
    """How many loaders have copied this dataset to workers before this one."""

    @property
    def samples_key(self) -> int:
        """Where the random draws of this epoch's samples come from."""
        key = mix((self.base_seed or 0) if self.seed is None else self.seed, SAMPLES, self.number)
        return mix(key, self.sampler_rank) if self.sampler_rank else key


def plan(options: Options, position: Position) -> EpochPlan:
    """The epoch that starts, or goes on, at this position. This draws and starts nothing."""
    seed = seeds.seed_of(options, position)
    order_seed = position.shared_seed if seed is None else seed
    sampler_rank = seeds.sampler_rank(options) or 0
    resumes = position.running or position.base_seed is not None
    done = [shard.batches for shard in position.shards or () if shard]
    origin = position.order.origin if position.order else 0
    return EpochPlan(
        kind=options.kind,
        number=position.epoch,
        seed=seed,
        order_key=None if order_seed is None else mix(order_seed, ORDER, position.epoch),
        sampler_rank=sampler_rank,
        shards=shards_of(options, position),
        first_shard=position.next_shard if position.shards else 0,
        any_worker=_suits_any_worker(options),
        is_under_way=position.running,
        resume_key=(mix(position.epoch, origin, *done) or 1) if resumes or done else 0,
        base_seed=_base_seed(options, position, seed, sampler_rank),
        pipe_seed=position.pipe_seed if position.running else None,
        split_rule=position.split_rule if position.running else 3 if options.skip_errors else 2,
        ranks=options.data_ranks(),
        automatic=options.automatic,
        has_new_workers=options.placement == "process" and not options.keeps_workers,
        batched=options.batched,
        batch_size=options.batch_size or 1,
        drop_last=options.drop_last,
        pipe_shuffle=options.pipe_shuffle,
        loop_thread=options.loop_thread,
        options=options.plain_options(),
    )


def shards_of(options: Options, position: Position) -> tuple[Shard, ...]:
    """This rank's shards. A position that has some holds the loader to those."""
    if position.was_dealt:
        return tuple(Shard(*each.home) for each in position.shards or () if each and each.home)
    ranks, held = options.data_ranks(), position.running or options.shards is None
    count = (len(position.shards or ()) if held else 0) or _shard_count(options, ranks.size)
    return tuple(Shard(ranks.rank, ranks.size, number, count) for number in range(count))


def saved_by_this_rank(options: Options, position: Position) -> bool:
    return Ranks(position.rank, position.ranks) == options.checkpoint_rank()


def _suits_any_worker(options: Options) -> bool:
    return options.automatic and options.kind == "map" and not keeps_state(options.dataset)


def _shard_count(options: Options, ranks: int) -> int:
    if options.shards is not None:
        if options.shards % ranks:
            raise ValueError(
                f"shards={options.shards} cannot be divided evenly among {ranks} ranks. Choose a"
                " multiple of every number of ranks that the run may have."
            )
        return options.shards // ranks
    if not options.automatic:
        return options.num_workers or 1
    if options.kind != "pipe":
        return 1  # a stream may not take a share, and a dataset's state would differ by worker
    return 1 if loadable(options.dataset).repeats_all_work() else _AUTOMATIC_SHARDS


def _base_seed(
    options: Options, position: Position, seed: int | None, sampler_rank: int
) -> int | None:
    if seed is not None:
        key = mix(seed, WORKERS, 0 if options.persistent_workers else position.epoch)
        rank = sampler_rank or options.data_ranks().rank
        return (mix(key, rank) if rank else key) >> 2
    if position.base_seed is None or saved_by_this_rank(options, position):
        return position.base_seed
    return mix(position.base_seed, options.checkpoint_rank().rank) >> 2  # or all would draw alike
