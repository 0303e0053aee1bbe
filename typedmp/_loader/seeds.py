"""Which seed a loader runs on, and how the ranks come to share it."""

import re
from dataclasses import replace

import torch
from torch.utils.data import DistributedSampler

from typedmp._engine import Ranks
from typedmp._loader.checkpoint.format import Signature
from typedmp._loader.checkpoint.position import Position
from typedmp._loader.options import Options
from typedmp._loader.sources.sampling import is_foreign
from typedmp._torch.loader import draw_seed

_QUOTED_PATH = re.compile(r"(?<=[(\[ ]')[^']*[/\\][^']*")
"""Machines may mount files in different places. Their names are compared later."""


def seed_of(options: Options, position: Position) -> int | None:
    """`seed=`, or what stands in for it."""
    if options.seed is not None:
        return options.seed
    if options.generator is not None and not isinstance(options.distributed, int | None):
        return options.generator.initial_seed()  # ranks of other groups cannot be asked for theirs
    return position.drawn_seed


def sampler_rank(options: Options) -> int | None:
    """Which share of the data this is, where something other than the loader has split it."""
    if options.host_rank is not None or options.kind != "map":
        return options.host_rank
    ranks = (vars(each).get("rank") for each in options.samplers() if is_distributed(each))
    return next((rank for rank in ranks if isinstance(rank, int)), None)


def is_distributed(sampler: object) -> bool:
    return isinstance(sampler, DistributedSampler)


def check_ranks_are_known(options: Options) -> None:
    """One seed gives every rank the same draws, which only ranks that share their data may get."""
    if options.seed is None or options.distributed is not None:
        return
    if (world := Ranks.current()).size > 1 and sampler_rank(options) is None:
        raise ValueError(
            f"seed= would give all {world.size} ranks the same order and the same random draws, and"
            " the loader cannot tell which ranks share their data. To have it split the data, pass"
            " distributed=True or the data-parallel group. If each rank has data of its own, pass"
            " seed=seed + rank with distributed=False. For the same draws on every rank, pass"
            " distributed=False."
        )


def check_ranks_can_agree(options: Options, position: Position, *, shuffles: bool) -> None:
    """Ranks need one seed for a random order, and so do ranks that share a batch for its draws."""
    ranks, world = options.data_ranks(), Ranks.current()
    if not shuffles and world.size <= ranks.size:
        return
    reaches_all = ranks.size == world.size and (ranks.can_talk or ranks.size == 1)
    was_agreed = (position.running or position.follows_an_epoch) and (
        position.shared_seed is not None or position.drawn_seed is not None
    )
    has_seed = options.seed is not None or options.generator is not None
    if not (reaches_all or was_agreed or has_seed):
        raise ValueError(
            "All ranks need the same seed, so that they shuffle alike and those that share a batch"
            " draw alike. With this distributed= the loader cannot reach them all to agree on one."
            " Pass the same seed= on every rank."
        )


def with_seeds(options: Options, position: Position, *, dry_run: bool = False) -> Position:
    """Draw the seeds that this loader needs and lacks. A dry run leaves the generator as it is."""
    if seed_of(options, position) is not None or position.running:
        return position
    if options.automatic:
        generator = _generator_for_auto(options)
        return replace(position, drawn_seed=_draw(generator, dry_run))
    if options.distributed and position.shared_seed is None:
        generator = options.generator or torch.default_generator
        return replace(position, shared_seed=_draw(generator, dry_run))
    return position


def meet_ranks(options: Options, position: Position, signature: Signature) -> Position:
    """Compare this loader with the other ranks', and take the first rank's seeds."""
    ours = {**signature, "uneven": options.uneven, "epoch": position.epoch}
    ours["shards"] = options.shards
    if isinstance(pipe := ours.get("pipe"), str):
        ours["pipe"] = _QUOTED_PATH.sub("PATH", pipe)
    everyone = options.data_ranks().gather((ours, position.shared_seed, position.drawn_seed))
    first, shared_seed, drawn_seed = everyone[0]
    for rank, (theirs, _, _) in enumerate(everyone):
        for name, value in first.items():
            if theirs.get(name) != value:
                raise ValueError(
                    f"distributed=True needs the same loader on every rank, but its {name} is"
                    f" {value!r} on rank 0 and {theirs.get(name)!r} on rank {rank}"
                )
    return replace(position, shared_seed=shared_seed, drawn_seed=drawn_seed)


def _draw(generator: torch.Generator, dry_run: bool) -> int:
    return draw_seed(generator.clone_state() if dry_run else generator)


def _generator_for_auto(options: Options) -> torch.Generator:
    """Under "auto" the seed gives the order, so a sampler's own generator has the first say."""
    samplers = [each for each in options.samplers() if not is_foreign(each)]
    given = [*(getattr(each, "generator", None) for each in samplers), options.generator]
    return next((g for g in given if isinstance(g, torch.Generator)), torch.default_generator)
