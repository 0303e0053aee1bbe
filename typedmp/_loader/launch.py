"""Turns a loader's options, and perhaps a saved position, into one running epoch."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from typedmp._engine.epoch import Epoch
from typedmp._engine.plan import Plan, Reply
from typedmp._engine.ranks import Ranks
from typedmp._engine.stats import Counters
from typedmp._engine.streams import PipeEpoch
from typedmp._engine.warn import warn
from typedmp._loader import draws
from typedmp._loader.body import EpochOrders, reseed_at
from typedmp._loader.checkpoint import Position
from typedmp._loader.crew import Crew
from typedmp._loader.feeds import IndexFeed, Steps, StreamFeed
from typedmp._loader.hazards import Warner
from typedmp._loader.lanes import LaneState
from typedmp._loader.options import Options, stream_of
from typedmp._loader.own_state import keeps_state
from typedmp._loader.set_epoch import listeners
from typedmp._random import mix
from typedmp._torch.loader import draw_seed, is_torch_iter_pipe

_ORDER, _SAMPLES, _WORKERS, _PIPE = range(4)
"""What a key derived from the seed is for."""


@dataclass
class History:
    """What one epoch of a loader leaves to the next."""

    epoch: int = 0
    """The number of the next epoch."""
    announced: int | None = None
    """The argument of a `set_epoch` that the workers have not heard of."""
    shared_seed: int | None = None
    """Stands in for `seed` in the order that the ranks share."""
    lanes: int | None = None
    """From a loaded state: a stream's batches depend on it, so it outlasts that epoch."""
    left_over: Sequence[LaneState | None] = ()
    skip: int = 0
    """How many batches the next epoch leaves out at its start."""
    counters: Counters = field(default_factory=Counters)
    warner: Warner = field(default_factory=Warner)


def make_feed(options: Options, order_key: int | None) -> IndexFeed | StreamFeed:
    if options.kind == "map":
        ranks = Ranks.required() if options.distributed else Ranks()
        return IndexFeed(options, Steps.of(options, ranks), order_key)
    if options.seed is not None or options.distributed:
        return StreamFeed({})
    if options.kind == "iterable" and options.placement == "inline":
        return StreamFeed(draws.GLOBALS)
    return StreamFeed(draws.TORCH_GLOBAL if options.generator is None else {})


def generators_of(options: Options, feed: IndexFeed | StreamFeed) -> draws.Generators:
    """Those whose state decides the order of later epochs."""
    if options.generator is None:
        return feed.generators()
    return {**feed.generators(), "loader": options.generator}


def sampler_listeners(options: Options) -> list[Any]:  # Any: objects with `set_epoch`
    return [each for each in options.samplers() if callable(getattr(each, "set_epoch", None))]


def epoch_listeners(options: Options) -> list[Any]:
    return [*sampler_listeners(options), *listeners(options.dataset, nested=False)]


class Launch:
    """Draws from the generators exactly when torch's loader would."""

    def __init__(
        self, options: Options, history: History, crew: Crew | None, saved: Position | None
    ) -> None:
        self.options = options
        self.number = history.epoch
        self.saved = saved
        self.ranks = Ranks.current()
        self._history = history
        self._running = saved if saved is not None and saved["running"] else None
        self._same_rank = saved is None or Ranks(saved["rank"], saved["ranks"]) == self.ranks
        order_seed = history.shared_seed if options.seed is None else options.seed
        self._order_key = None if order_seed is None else mix(order_seed, _ORDER, self.number)
        self.feed = make_feed(options, self._order_key)
        generators = generators_of(options, self.feed)
        if saved is not None:
            self._wind_to(saved)
            draws.load(generators, saved["generators"])
        self.set_epochs = [_epoch_of(each) for each in epoch_listeners(options)]
        known_seed = crew.base_seed if crew else saved["base_seed"] if saved else None
        self.base_seed, self.pipe_seed = self._draw_seeds(known_seed)
        for _ in range(history.skip):
            self.feed.next_work()
        self.tracks_lanes = options.kind != "map" or keeps_state(options.dataset)
        lanes = crew.lanes if crew else history.lanes or options.num_workers or 1
        lane_states = self._lane_states(lanes)
        crew = crew or Crew(options, self.base_seed, lanes)
        try:
            plan = self._plan(crew, lane_states)
        except BaseException:
            crew.executor.close()
            raise
        self.epoch = Epoch(plan, crew.executor, crew.tail, keep_workers=options.persistent_workers)
        self.crew = crew if options.persistent_workers else None
        if self._running is not None and options.placement == "inline":
            draws.load(generators, self._running["generators"])  # a replay has just drawn from them

    def _wind_to(self, saved: Position) -> None:
        epochs = zip(epoch_listeners(self.options), saved["set_epochs"], strict=False)
        for listener, epoch in epochs:
            if epoch is not None and _epoch_of(listener) != epoch:
                listener.set_epoch(epoch)
        if isinstance(self.feed, IndexFeed) and saved["order"] is not None:
            if saved["running"]:
                self.feed.resume(saved["order"], same_ranks=self._same_rank)
            elif self._same_rank:
                self.feed.carry_over(saved["order"])

    def _draw_seeds(self, base_seed: int | None) -> tuple[int, int | None]:
        """The seed of the workers, given if they are running, and that of a pipe's shuffles."""
        options = self.options
        if self._running is not None and base_seed is not None:
            return base_seed, self._running["pipe_seed"]
        torch_pipe = is_torch_iter_pipe(options.dataset)
        indices = self.feed if isinstance(self.feed, IndexFeed) else None
        pipe_seed = self._order_key if torch_pipe or options.kind == "pipe" else None
        if options.seed is not None:
            since = 0 if options.persistent_workers else self.number
            base_seed = mix(options.seed, _WORKERS, since) >> 2
        elif torch_pipe:
            pipe_seed = self.ranks.gather(draw_seed(options.generator))[0]
        elif options.kind == "pipe" and pipe_seed is None:
            pipe_seed = draw_seed(options.generator)
        starts_workers = base_seed is None and options.num_workers > 0
        if indices is not None:
            indices.rehearse() if starts_workers else indices.open()
        if base_seed is None:
            base_seed = draw_seed(options.generator)
            if options.distributed and self.ranks.size > 1:
                base_seed = mix(base_seed, self.ranks.rank) >> 2  # ranks are often seeded alike
        if starts_workers and indices is not None:
            indices.open()
        if starts_workers and torch_pipe:
            draw_seed(options.generator)  # torch draws a second, and does not use it
        return base_seed, pipe_seed

    def _lane_states(self, lanes: int) -> Sequence[LaneState | None]:
        saved = self.saved["lanes"] if self.saved else None
        if saved is None:
            left_over = self._history.left_over
            return left_over if len(left_over) == lanes else [None] * lanes
        states = [each and LaneState.load(each, trust_own=self._same_rank) for each in saved]
        replayed = (s for s in states if s and s.behind and s.own is None and not s.over)
        if self.options.kind == "iterable" and any(replayed):
            warn(
                f"{type(self.options.dataset).__name__} has no usable state_dict, so the loader"
                " resumes by replay: it reads the stream again up to the saved batch. That is"
                " exact only if the stream repeats."
            )
        return states

    def _plan(self, crew: Crew, lane_states: Sequence[LaneState | None]) -> Plan:
        options, history, running = self.options, self._history, self._running
        seed = self.base_seed if options.seed is None else options.seed
        key = mix(seed, _SAMPLES, self.number)
        run = self._pass(key, crew.lanes) if options.kind == "pipe" else None
        changes = crew.relay.changes(history.announced) if crew.relay else []
        history.warner.new_epoch()
        return Plan(
            feed=self.feed,
            epoch=EpochOrders(key, self.pipe_seed, run, changes),
            lane_states=lane_states,
            counters=history.counters,
            on_notice=history.warner,
            first_lane=running["next_lane"] if running and self.tracks_lanes else 0,
            resumed=0 if self.saved is None else _salt(self.saved),
            dispatcher=None if run is None else stream_of(options.dataset).dispatcher(run),
            prefetch=options.prefetch_factor or 1 if options.num_workers else 1,
            in_order=options.in_order,
            timeout=options.timeout,
            restarts=options.worker_restarts,
            skip_errors=options.skip_errors,
            already_skipped=running["skipped"] if running else 0,
            reported_length=options.reported_length,
            agree=self._agreement(),
        )

    def _pass(self, key: int, lanes: int) -> PipeEpoch:
        options = self.options
        ranks = self.ranks if options.distributed else Ranks()
        reseed = None if options.seed is None else functools.partial(reseed_at, mix(key, _PIPE))
        seed = (self.pipe_seed or 0) >> 1
        return PipeEpoch(seed, lanes, ranks.rank, ranks.size, options.pipe_shuffle, reseed)

    def _agreement(self) -> Callable[[Reply], Reply] | None:
        """Ranks have to agree at every step unless the sampler alone settles their lengths."""
        options = self.options
        if self.ranks.size == 1:
            return None
        if options.kind == "pipe" and stream_of(options.dataset).stops_with_shortest_rank():
            return self.ranks.stop_together
        if options.distributed and (options.kind == "pipe" or options.skip_errors):
            return {"pad": self.ranks.pad, "drop": self.ranks.stop_together}.get(options.uneven)
        return None


def _epoch_of(listener: object) -> int | None:
    epoch = getattr(listener, "epoch", None)
    return epoch if type(epoch) is int else None


def _salt(saved: Position) -> int:
    done = [lane["batches"] for lane in saved["lanes"] or () if lane]
    return mix(saved["epoch"], saved["order"]["origin"] if saved["order"] else 0, *done) or 1
