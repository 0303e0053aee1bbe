"""A loader over time: which epoch comes next, which are running, and where it would resume."""

import dataclasses
import weakref
from collections.abc import Callable
from typing import Any

from typedmp._engine.epoch import Epoch
from typedmp._engine.ranks import Ranks
from typedmp._engine.stats import LoaderStats
from typedmp._loader import checkpoint, lightning, positions
from typedmp._loader.checkpoint import Position
from typedmp._loader.crew import Crew
from typedmp._loader.launch import History, Launch, epoch_listeners, sampler_listeners
from typedmp._loader.options import Options
from typedmp._loader.recorder import Recorder
from typedmp._torch.loader import draw_seed


class Session:
    def __init__(self, history: History | None = None, loaded: Position | None = None) -> None:
        self._history = history or History()
        self._loaded = loaded
        self._last: Launch | None = None
        self._moved_on = False
        self._recorder: Recorder | None = None
        self._epochs: weakref.WeakSet[Epoch] = weakref.WeakSet()
        self._ranks_have_met = self._set_up_by_lightning = False

    def __reduce__(self) -> tuple[object, ...]:
        """A copy of a loader starts at the same epoch, with workers and statistics of its own."""
        kept = self._history
        history = History(kept.epoch, None, kept.shared_seed, kept.lanes)
        return Session, (history, self._loaded)

    def start(self, options: Options, crew: Crew | None) -> tuple[Epoch, Crew | None]:
        """Start the next epoch, on the persistent workers if there are any."""
        history, last = self._history, self._last
        if last is not None and self._set_up_by_lightning and not last.epoch.steps:
            last.epoch.close()  # it calls `iter()` twice on a loader that it has reloaded
        self._take_back_untouched()
        if last is not None and options.persistent_workers:
            last.epoch.supersede()
        number = lightning.first_epoch() if last is None and self._loaded is None else None
        self._set_up_by_lightning = bool(number)
        if number:
            history.epoch = number
            for sampler in sampler_listeners(options):  # Lightning tells them only after `iter()`
                sampler.set_epoch(number)
        if crew is not None and (self._loaded is not None or not crew.executor.usable):
            crew.executor.close()
            crew = None
        if options.distributed:
            self._meet_ranks(options)
        history.left_over = positions.left_over(last) if last and last.tracks_lanes else ()
        launch = Launch(options, history, crew, self._loaded)
        crew, launch.crew = launch.crew, None  # the loader alone keeps persistent workers alive
        self._last, self._loaded, self._recorder, self._moved_on = launch, None, None, False
        history.epoch, history.announced, history.skip = launch.number + 1, None, 0
        self._epochs.add(launch.epoch)
        return launch.epoch, crew

    def set_epoch(self, options: Options, epoch: int) -> None:
        self._take_back_untouched()
        for listener in epoch_listeners(options):
            listener.set_epoch(epoch)
        if self._loaded is not None and self._loaded["epoch"] != epoch:
            self._loaded = positions.at_start_of(epoch, self._loaded)
        self._history.epoch = self._history.announced = epoch
        self._moved_on = True

    def skip(self, batches: int) -> None:
        """Make the next pass over a map-style dataset leave out its first batches, unloaded."""
        self._history.skip = batches

    def state(self, options: Callable[[], Options]) -> dict[str, Any]:
        last, history = self._last, self._history
        if self._loaded is not None:
            position = checkpoint.copy_position(self._loaded)
        elif last is None or last.epoch.finished or (self._moved_on and not last.epoch.executor):
            position = positions.between(options(), last, history)
        else:
            self._recorder = self._recorder or Recorder(last, history)
            return self._recorder.state()
        return checkpoint.write(positions.signature(options()), position)

    def load(self, options: Options, state: object) -> None:
        position = checkpoint.read(state, positions.signature(options))
        if position["running"] and lightning.skips_the_rest():
            position = positions.after_the_epoch(position, options)
        positions.check_rank(position)
        if self._last is not None and options.persistent_workers:
            self._last.epoch.supersede()
        history = self._history
        self._loaded, self._last = position, None
        history.epoch, history.shared_seed = position["epoch"], position["shared_seed"]
        history.lanes = len(position["lanes"]) if position["lanes"] else None

    def stats(self, workers: int, crew: Crew | None) -> LoaderStats:
        running = {epoch.executor for epoch in list(self._epochs)} | {crew and crew.executor}
        shared = sum(executor.shared_bytes for executor in running if executor)
        totals = dataclasses.asdict(self._history.counters)
        return LoaderStats(**totals, shared_memory_bytes=shared, workers=workers)

    def close(self) -> None:
        for epoch in list(self._epochs):
            epoch.close(workers_too=True)

    def _take_back_untouched(self) -> None:
        """An iterator dropped unread uses up no epoch and no loaded state: frameworks make some."""
        last = self._last
        if last and not last.epoch.executor and not last.epoch.steps and not self._moved_on:
            self._history.epoch, self._loaded, self._moved_on = last.number, last.saved, True

    def _meet_ranks(self, options: Options) -> None:
        if self._ranks_have_met:
            return
        history, ranks = self._history, Ranks.required()
        if options.seed is None and history.shared_seed is None:
            history.shared_seed = draw_seed(options.generator)
        ours = {**positions.signature(options), "uneven": options.uneven, "epoch": history.epoch}
        everyone = ranks.gather((ours, history.shared_seed))
        first, history.shared_seed = everyone[0]
        for rank, (theirs, _) in enumerate(everyone):
            for name, value in first.items():
                if theirs.get(name) != value:
                    raise ValueError(
                        f"distributed=True needs the same loader on every rank, but its {name} is"
                        f" {value!r} on rank 0 and {theirs.get(name)!r} on rank {rank}"
                    )
        self._ranks_have_met = True
