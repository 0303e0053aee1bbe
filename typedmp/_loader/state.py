"""A loader over time: which epoch comes next, which are running, and where it would resume."""

import importlib
import sys
import weakref
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol, cast

import torch

from typedmp._engine import (
    LoaderSetup,
    LoaderStats,
    Meter,
    Monitor,
    TraceFile,
    WorkerPool,
    find_budget,
    warn,
)
from typedmp._errors import StateError
from typedmp._loader import epoch_numbers
from typedmp._loader.checkpoint import advancing, draws, fitting
from typedmp._loader.checkpoint.format import Position, Saved, Signature, read, start_of, write
from typedmp._loader.checks.repeated_epoch import REPEATED_EPOCH, shuffle_key
from typedmp._loader.checks.reviewer import Warner
from typedmp._loader.options import Options
from typedmp._loader.sources import kinds
from typedmp._loader.sources.base import EpochFacts
from typedmp._loader.sources.event_loop import EventLoop
from typedmp._loader.sources.sampling import is_foreign
from typedmp._loader.start import AnyEpoch, KeptWorkers, StartedEpoch, start_epoch
from typedmp._torch.loader import draw_seed

_COPIED = ("epoch", "shared_seed", "drawn_seed", "shards", "loaded")
"""What a copy of a loader starts with. Its workers and statistics are its own."""


class LoaderState:
    """All that one epoch of a loader leaves to the next."""

    def __init__(self) -> None:
        self.epoch = 0
        """The number of the next epoch."""
        self.announced: int | None = None
        """The argument of a `set_epoch` that the workers have not heard of."""
        self.shared_seed: int | None = None
        """Without `seed=`, what the order that the ranks share comes from."""
        self.drawn_seed: int | None = None
        """Stands in for `seed=` under `num_workers="auto"`."""
        self.shards: int | None = None
        """From a loaded state: a stream's batches depend on it, so it outlasts that epoch."""
        self.skip = 0
        self.loaded: tuple[Position, Sequence[Position]] | None = None
        """Where the next epoch starts, and the positions of other ranks that came with that."""
        self.last: StartedEpoch | None = None
        self.meter, self.warner, self.event_loop = Meter(), Warner(), EventLoop()
        self._saving = _Flag()
        self._monitor: tuple[object, Monitor] | None = None
        self._signature: Signature | None = None
        """The running epoch's, which is not worked out again for each state."""
        self._epochs: weakref.WeakSet[AnyEpoch] = weakref.WeakSet()
        self._last_shuffle: object = None
        self._follows_an_epoch = False
        """Whether the running epoch, or else the next, has another before it."""
        self._next_epoch_is_chosen = False
        """Whether `epoch` was set since the last epoch began, and is not just the next number."""
        self._ranks_have_met = False
        """Whether the ranks have compared their loaders, and agreed on the seeds."""
        self._set_up_by_lightning = False
        """Whether Lightning began the last epoch while resuming, with no state for this loader."""

    def __reduce__(self) -> tuple[object, ...]:
        return LoaderState, (), {name: getattr(self, name) for name in _COPIED}

    def start(
        self, options: Options, kept: KeptWorkers | None
    ) -> tuple[AnyEpoch, KeptWorkers | None]:
        """Start the next epoch, on the workers that were kept if they still fit."""
        last = self.last
        if last is not None and self._set_up_by_lightning and not last.epoch.asked:
            last.epoch.close()  # it calls `iter()` twice on a loader that it has reloaded
        self._take_back_untouched()
        kept = self._free(kept, options)
        number = None
        if last is None and self.loaded is None and (lightning := _lightning()):
            number = lightning.first_epoch()
        self._set_up_by_lightning = bool(number)
        if number:  # Lightning tells the samplers only after `iter()`
            self.epoch = number
            epoch_numbers.tell(epoch_numbers.sampler_listeners(options), number)
        while last is not None and last.source.after_the_epoch:
            last.source.after_the_epoch.pop()()
        self._follows_an_epoch |= last is not None
        facts = self._facts_of_new_epoch(options)
        self._check_shuffle(options)
        self._open_trace(options)
        self.last, kept = start_epoch(options, facts, self, kept)
        following = self.loaded[0]["next_epoch"] if self.loaded else None
        self.epoch = facts.number + 1 if following is None else following
        self.announced, self._next_epoch_is_chosen = following, following is not None
        self.loaded, self._signature, self.skip = None, None, 0
        self._epochs.add(self.last.epoch)
        return self.last.epoch, kept

    def set_epoch(self, options: Options, epoch: int) -> None:
        self._take_back_untouched()
        epoch_numbers.tell(epoch_numbers.listeners(options), epoch)
        if self.loaded is not None and self.loaded[0]["epoch"] != epoch:
            self.loaded = advancing.at_start_of(epoch, self.loaded[0]), ()
        self.epoch = self.announced = epoch
        self._next_epoch_is_chosen = True

    def skip_next(self, batches: int) -> None:
        """Make the next epoch of a map-style dataset leave out its first batches, unloaded."""
        self.skip = batches

    def save(self, options_now: Callable[[], Options]) -> dict[str, object]:
        last, self._saving.is_set = self.last, True
        if self.loaded is None and last is not None and self._is_running(last):
            options = last.source.options
            signature = self._signature = self._signature or kinds.signature(options)
            position = self._during(last)
        else:
            signature = kinds.signature(options := options_now())
            position = self._between(options) if self.loaded is None else self.loaded[0]
            if not position["running"]:  # `set_epoch` may have been called since a load
                position = position.copy()
                position["set_epochs"] = epoch_numbers.read(options)
        saved = Saved(signature, position)
        others = self.loaded[1] if self.loaded is not None else ()
        by_rank = {each["rank"]: Saved(signature, each) for each in others}
        rank_keys = kinds.source_class(options).rank_keys(options)
        return write(saved, rank_keys, {**by_rank, position["rank"]: saved})

    def load(self, options: Options, state: object, *, strict: bool) -> None:
        states, place = read(state), options.checkpoint_rank()
        chosen = fitting.choose(states, place)
        position, lightning = chosen.position, _lightning()
        if position["running"] and lightning and lightning.skips_the_rest():
            samplers = len(epoch_numbers.sampler_listeners(options))
            persistent = options.persistent_workers
            position = advancing.after_its_epoch(position, persistent=persistent, samplers=samplers)
        if (
            misfit := fitting.misfit(Saved(chosen.signature, position), states, options)
        ) is not None:
            if strict:
                raise StateError(f"{misfit}. {fitting.WAY_OUT}")
            number = position["epoch"] + position["running"]
            warn(f"The loader goes on from the start of epoch {number}, since {misfit}.")
            seeds = position["shared_seed"], position["drawn_seed"]
            position = start_of(number, place.rank, place.size)
            position["shared_seed"], position["drawn_seed"] = seeds
        shards = _shards_to_keep(position, options)
        if not position["running"]:
            # Now, since the loop may call `set_epoch` next. A call that it has just made stands.
            untouched = (self.last is not None or not n for n in epoch_numbers.read(options))
            pairs = zip(position["set_epochs"], untouched, strict=False)
            epoch_numbers.put_back(options, [n if is_free else None for n, is_free in pairs])
        if self.last is not None and options.persistent_workers:
            self.last.epoch.supersede()
        others = [each.position for each in states if each.position["ranks"] == position["ranks"]]
        self.loaded, self.last = (position, others if position["running"] else ()), None
        self.epoch, self.shards, self.announced = position["epoch"], shards, None
        self.shared_seed, self.drawn_seed = position["shared_seed"], position["drawn_seed"]
        self._follows_an_epoch = position["follows_an_epoch"]
        self._saving.is_set, self._ranks_have_met = True, False  # ranks may load different seeds

    def stats(self, options: Options, kept: KeptWorkers | None) -> LoaderStats:
        running = {epoch.workers for epoch in list(self._epochs)} | {kept and kept.pool}
        pools = [each for each in running if isinstance(each, WorkerPool)]
        workers, prefetch = int(options.num_workers), options.prefetch_factor or 0
        if (monitor := self.monitor(options)) is not None:
            workers = max((pool.size for pool in pools), default=monitor.decision.workers)
            prefetch = -(-monitor.decision.read_ahead // max(workers, 1))
        setup = LoaderSetup(
            concurrency=options.concurrency,
            worker_method=options.worker_method,
            persistent_workers=kinds.source_class(options).keeps_workers_of(options),
            automatic=options.automatic,
            useful_workers=kinds.source_class(options).useful_workers(options),
            cores=find_budget(options.max_cores, options.max_memory).cores,
            prefetch=prefetch,
        )
        shared = sum(pool.executor.shared_bytes for pool in pools)
        return self.meter.stats(shared_memory_bytes=shared, workers=workers, _setup=setup)

    def monitor(self, options: Options) -> Monitor | None:
        """What tuning knows so far, under `num_workers="auto"`."""
        limits = options.max_cores, options.max_memory
        if options.automatic and (self._monitor is None or self._monitor[0] != limits):
            self._monitor = limits, Monitor(find_budget(*limits), self.meter)
        return self._monitor[1] if options.automatic and self._monitor else None

    def close(self) -> None:
        try:
            for epoch in list(self._epochs):
                epoch.close(workers_too=True)
        finally:
            self.event_loop.close()

    def _is_running(self, last: StartedEpoch) -> bool:
        return not (
            last.epoch.finished or (self._next_epoch_is_chosen and last.epoch.workers is None)
        )

    def _during(self, last: StartedEpoch) -> Position:
        """The position after the last batch delivered."""
        source, options = last.source, last.source.options
        position = self._position(source.facts.number, options)
        later = epoch_numbers.read(options)
        position.update(
            {
                "running": True,
                "next_epoch": self.epoch if self._next_epoch_is_chosen else None,
                "rank_bound": not options.in_order,
                "base_seed": source.base_seed,
                "pipe_seed": source.pipe_seed,
                "set_epochs": last.set_epochs,
                "later_set_epochs": later if later != last.set_epochs else [],
                "generators": draws.save(source.generators()),
                "skipped": last.epoch.skipped,
            }
        )
        source.capture(position, last.epoch)
        return position

    def _between(self, options: Options) -> Position:
        """The position at the start of the next epoch."""
        last, position = self.last, self._position(self.epoch, options)
        if last is None:
            shared_seed = 0 if options.distributed else None  # only that there will be one counts
            facts = EpochFacts(self.epoch, self._seed(options), shared_seed)
            source = kinds.source_class(options)(options, facts)
            position["shards"] = [None for _ in range(self.shards)] if self.shards else None
        else:
            source, position["follows_an_epoch"] = last.source, True
            position["base_seed"] = source.base_seed if options.persistent_workers else None
        if self._seed(options) is None and self.shared_seed is None:
            if options.automatic:
                position["drawn_seed"] = _seed_to_come(options)
            elif options.distributed:
                position["shared_seed"] = _seed_to_come(options)
        position["generators"] = draws.save(source.generators())
        source.capture(position, last and last.epoch)
        return position

    def _position(self, epoch: int, options: Options) -> Position:
        place = options.checkpoint_rank()
        position = start_of(epoch, place.rank, place.size)
        position["shared_seed"], position["drawn_seed"] = self.shared_seed, self.drawn_seed
        position["follows_an_epoch"] = self._follows_an_epoch
        return position

    def _seed(self, options: Options) -> int | None:
        if options.seed is not None:
            return options.seed
        if not isinstance(options.distributed, int):
            # Ranks of other groups must get the same batches, and cannot be asked for their seed.
            return 0 if options.generator is None else options.generator.initial_seed()
        return self.drawn_seed

    def _facts_of_new_epoch(self, options: Options) -> EpochFacts:
        in_mid_epoch = self.loaded is not None and self.loaded[0]["running"]
        if options.automatic and self._seed(options) is None and not in_mid_epoch:
            self.drawn_seed, self._ranks_have_met = draw_seed(_generator_for_seed(options)), False
        if options.distributed and not self._ranks_have_met:
            self._meet_ranks(options)
        return EpochFacts(self.epoch, self._seed(options), self.shared_seed, self._saving.get)

    def _meet_ranks(self, options: Options) -> None:
        if self._seed(options) is None and self.shared_seed is None:
            self.shared_seed = draw_seed(options.generator)
        ours = {**kinds.signature(options), "uneven": options.uneven, "epoch": self.epoch}
        everyone = options.data_ranks().gather((ours, self.shared_seed, self.drawn_seed))
        first, self.shared_seed, self.drawn_seed = everyone[0]
        for rank, (theirs, _, _) in enumerate(everyone):
            for name, value in first.items():
                if theirs.get(name) != value:
                    raise ValueError(
                        f"distributed=True needs the same loader on every rank, but its {name} is"
                        f" {value!r} on rank 0 and {theirs.get(name)!r} on rank {rank}"
                    )
        self._ranks_have_met = True

    def _free(self, kept: KeptWorkers | None, options: Options) -> KeptWorkers | None:
        """Take persistent workers from an epoch that still has them. Under "auto" it keeps them."""
        for epoch in list(self._epochs):
            if kept is not None and epoch.workers is kept.pool:
                if not options.persistent_workers:
                    return None
                epoch.supersede()
        return kept

    def _take_back_untouched(self) -> None:
        """An iterator dropped unread uses up no epoch and no loaded state: frameworks make some."""
        last = self.last
        if (
            last
            and last.epoch.workers is None
            and not last.epoch.asked
            and not self._next_epoch_is_chosen
        ):
            self.epoch, self.loaded, self._next_epoch_is_chosen = (
                last.source.facts.number,
                last.loaded,
                True,
            )

    def _check_shuffle(self, options: Options) -> None:
        before, self._last_shuffle = self._last_shuffle, shuffle_key(options)
        whole = self.last is not None and self.last.epoch.finished and self.announced is None
        if whole and before is not None and before == self._last_shuffle:
            self.warner.once(REPEATED_EPOCH)

    def _open_trace(self, options: Options) -> None:
        path = None if options.trace is None else Path(options.trace).absolute()
        if path != (self.meter.trace and self.meter.trace.path):
            self.meter.trace = None if path is None else TraceFile.create(path)


class _Flag:
    """A bool that a source can read without referring to the loader's state."""

    is_set = False

    def get(self) -> bool:
        return self.is_set


def _seed_to_come(options: Options) -> int:
    """The seed that the first epoch will draw. Saving a state must not change the generator."""
    return draw_seed(_generator_for_seed(options).clone_state())


def _generator_for_seed(options: Options) -> torch.Generator:
    """Under "auto" the seed gives the order, so a sampler's own generator has the first say."""
    samplers = [each for each in options.samplers() if options.automatic and not is_foreign(each)]
    given = [*(getattr(each, "generator", None) for each in samplers), options.generator]
    return next((g for g in given if isinstance(g, torch.Generator)), torch.default_generator)


def _shards_to_keep(position: Position, options: Options) -> int | None:
    """The number of shards that a position holds later epochs to."""
    saved = position["shards"]
    moves_rank = position["running"] and position["ranks"] != options.checkpoint_rank().size
    if (
        not saved
        or any(each and each["home"] for each in saved)
        or (moves_rank and options.distributed)
    ):
        return None
    workers = options.num_workers or 1
    differs = len(saved) < workers or (len(saved) > workers and not position["running"])
    if differs and not options.automatic:
        warn(
            f"This state splits its data into {len(saved)} shards, one for each worker that it was"
            f" saved with, and this loader has num_workers={options.num_workers}. It keeps that"
            " split in later epochs too, so that they give the saved run's batches, and starts at"
            " most one worker for each shard. To split anew, load no state, and call"
            " loader.set_epoch with the number of the next epoch."
        )
    return len(saved)


class _LightningHooks(Protocol):
    """What `typedmp.integrations` finds out from Lightning's loop, which tells a loader nothing."""

    def first_epoch(self) -> int | None: ...

    def skips_the_rest(self) -> bool: ...


def _lightning() -> _LightningHooks | None:
    if "lightning.pytorch" not in sys.modules and "pytorch_lightning" not in sys.modules:
        return None
    module: object = importlib.import_module("typedmp.integrations._lightning")  # a higher layer
    return cast("_LightningHooks", module)
