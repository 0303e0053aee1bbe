"""A shard's copy of the dataset, and what keeps it up to date from one epoch to the next."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

from typedmp._engine import Loss, ShardPlace
from typedmp._loader.fetchers.event_loop import EventLoop
from typedmp._loader.options import Placement
from typedmp._loader.plan import EpochPlan
from typedmp._loader.variables.watch import COLLATION, trial_of, variables_of_loading
from typedmp._loader.workers.changes import Change, ChangeReceiver
from typedmp._loader.workers.generators import SeededGenerators
from typedmp._random import (
    KeptGenerator,
    kept_generators,
    mix,
    reseed,
    state_digest,
)

T = TypeVar("T")


class Orders(NamedTuple):
    """What every worker is told of an epoch."""

    plan: EpochPlan
    changes: Sequence[Change]


class Replica:
    """One worker's copy of the dataset, or the dataset itself where there are no copies."""

    def __init__(
        self,
        dataset: object,
        collate_fn: Callable[[Any], object],  # Any: only the user knows what a sample is
        event_loop: EventLoop,
        placement: Placement,
        plan: EpochPlan,
    ) -> None:
        self.dataset: Any = dataset  # Any: its fetcher knows whether to index or to iterate it
        self.collate_fn, self.event_loop, self.placement = collate_fn, event_loop, placement
        self.info: object = None
        """What `get_worker_info()` answers while it is read."""
        self.number = 0
        """The `id` in that."""
        self.is_persistent = False
        self.receiver: ChangeReceiver | None = None
        self.warnings: list[str] = []
        self.is_shared = placement == "thread" or plan.options.concurrency > 1
        """Whether several threads read it at once."""
        self._follows_keys = plan.kind == "map" and plan.seed is not None and not self.is_shared
        self._seeds_collation = plan.seed is not None and placement != "thread"
        self._reseeds = plan.kind == "map" and placement == "process" and not self._follows_keys
        self._to_reseed: dict[int, tuple[KeptGenerator, int]] = {}
        """By identity, each generator with a digest of the state in which the worker got it."""
        self._orders: Orders | None = None

    @property
    def has_served(self) -> bool:
        """Whether an epoch has been begun on it."""
        return self._orders is not None

    @functools.cached_property
    def seeded_generators(self) -> SeededGenerators:
        dataset = self.dataset if self._follows_keys else None
        return SeededGenerators(dataset, self.collate_fn if self._seeds_collation else None)

    def tried(
        self, function: Callable[[Any], T], plan: EpochPlan, harmless: Loss = "restored"
    ) -> Callable[[Any], T]:  # Any: samples, or what is asked of the dataset
        """The `collate_fn` or a load, made to refuse if it depends on what a resume has lost."""
        if self.is_shared or not plan.losses:
            return function
        collates = function is self.collate_fn
        found = variables_of_loading(plan.kind, self.dataset, self.collate_fn)
        variables = found.found_again(lambda owner: (owner == COLLATION) == collates)
        trial = trial_of(variables, {k: v for k, v in plan.losses.items() if v != harmless})
        return function if trial is None else trial.around(function)

    def initialise(
        self, worker_init_fn: Callable[[int], object] | None, plan: EpochPlan, place: ShardPlace
    ) -> None:
        """Call it with the dataset's generators reseeded. Those that it seeds are left to it."""
        self._adopt(self._generators() if self._reseeds else ())
        self._reseed_generators(plan, place)
        seeded = {key: state_digest(each) for key, (each, _) in self._to_reseed.items()}
        if worker_init_fn is not None:
            with self.receiver.setting_up() if self.receiver else contextlib.nullcontext():
                worker_init_fn(self.number)
        self._to_reseed = {
            k: v for k, v in self._to_reseed.items() if state_digest(v[0]) == seeded[k]
        }

    def catch_up(self, orders: Orders, place: ShardPlace) -> None:
        """Take over what the program has changed since the last epoch. Only once for each epoch."""
        if orders is self._orders:
            return
        self._orders = orders
        if orders.changes and self.receiver is not None:
            known = self._generators()
            self.warnings += self.receiver.apply(orders.changes)
            old = {id(each.generator) for each in known}
            new = [each for each in self._generators() if id(each.generator) not in old]
            self._adopt(new if self._reseeds else ())
            if new:
                vars(self).pop("seeded_generators", None)
        self._reseed_generators(orders.plan, place)

    def reseed_after_resume(self, plan: EpochPlan, place: ShardPlace) -> None:
        """Keep a new worker process from repeating the epoch's first random draws."""
        if (plan.resume_key or place.reopened) and self.placement == "process":
            reseed(mix(plan.base_seed or 0, place.shard, plan.resume_key, place.reopened))

    def _generators(self) -> list[KeptGenerator]:
        return kept_generators(self.dataset, "dataset")

    def _adopt(self, generators: Sequence[KeptGenerator]) -> None:
        self._to_reseed |= {id(each.generator): (each, state_digest(each)) for each in generators}

    def _reseed_generators(self, plan: EpochPlan, place: ShardPlace) -> None:
        rank = plan.sampler_rank or plan.shards[0].rank
        resumed = plan.resume_key if plan.is_under_way else 0
        for generator, digest in self._to_reseed.values():
            where = self.number, plan.number, rank, resumed, place.reopened, plan.earlier_loaders
            generator.seed(mix(digest, *where))
