"""A loader over time: which epoch comes next, which are running, and where it would resume."""

import weakref
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from typedmp._engine import (
    Epoch,
    LoaderSetup,
    LoaderStats,
    Ranks,
    TraceFile,
    WorkerPool,
    find_budget,
)
from typedmp._loader import epoch_numbers, seeds
from typedmp._loader.addresses.visits import Visit, visit_to_come
from typedmp._loader.checkpoint import rewinding
from typedmp._loader.checkpoint.capturing import position_between, position_during, progress_of
from typedmp._loader.checkpoint.format import Saved, Signature, write
from typedmp._loader.checkpoint.loading import (
    lasting,
    next_epoch_instead,
    start_from,
    with_streams_put_back,
)
from typedmp._loader.checkpoint.position import Position, Progress
from typedmp._loader.checks.repeated_epoch import RepeatedEpochs
from typedmp._loader.checks.replay import ReplayDiffers
from typedmp._loader.options import Options
from typedmp._loader.several_iterators import EarlierIterators, was_only_looked_at
from typedmp._loader.sources import kinds
from typedmp._loader.sources.steps import Steps
from typedmp._loader.start import Equipment, KeptWorkers, Start, StartedEpoch, start_epoch
from typedmp._torch.loader import draw_seed


class LoaderState:
    """All that one epoch of a loader leaves to the next."""

    def __init__(self, start: Start | None = None) -> None:
        self.next: Start = start or Start()
        self.last: StartedEpoch | None = None
        self._earlier = EarlierIterators()
        self.before_looks: tuple[StartedEpoch | None, Start] | None = None
        """For a framework: `last` and `next`, had only the framework iterated."""
        self.equipment = Equipment()
        self._epochs: weakref.WeakSet[Epoch] = weakref.WeakSet()
        self._signature: Signature | None = None
        """The running epoch's, which is not worked out again for each state."""
        self._repeated = RepeatedEpochs()
        self._visits: dict[int, Visit] = {}
        self._told: int | None = None
        """The last number that `set_epoch` was given."""
        self._numbers_when_told: tuple[int | None, ...] = ()
        self._ranks_have_met = False
        """Whether the ranks have compared their loaders, and agreed on the seeds."""

    def __reduce__(self) -> tuple[object, ...]:
        """A copy of a loader starts where this one will. Its workers and statistics are its own."""
        return LoaderState, (replace(self.next, announced=False, skip=0, attributes={}),)

    def start(self, options: Options, kept: KeptWorkers | None) -> tuple[Epoch, KeptWorkers | None]:
        """Start the next epoch, on the workers that were kept if they still fit."""
        last = self.last
        self._take_back_untouched()
        for epoch in list(self._epochs):
            if kept is not None and epoch.workers is kept.pool:
                epoch.supersede()
        while last is not None and last.source.after_the_epoch:
            last.source.after_the_epoch.pop()()
        self._leave_finished_epoch(options)
        self.next = replace(with_streams_put_back(self.next, options), attributes={})
        current = self._current()
        progress = self.next.position.progress if current is None else progress_of(current)
        position = replace(self._with_agreed_seeds(options), progress=progress)
        self.next = start = replace(self.next, position=position)
        self._check_shuffle(options)
        self._open_trace(options)
        is_needed = options.seed is not None and not start.loaded
        marks = epoch_numbers.marks(options) if is_needed else ()
        earlier = [] if last is None else rewinding.retire(last)
        try:
            self.last, kept = start_epoch(options, start, self.equipment, last, kept)
        except ReplayDiffers as error:
            if start.strict:
                raise
            self.next = Start(next_epoch_instead(position, options, error.cause))
            return self.start(options, kept)
        self.last.epoch.earlier = earlier
        self._earlier.add(last)
        self._visits[position.epoch] = Visit(start, self.last.set_epochs, marks)
        self.next = _following(start, options)
        self._signature = None
        self._epochs.add(self.last.epoch)
        return self.last.epoch, kept

    def set_epoch(self, options: Options, epoch: int) -> None:
        self._take_back_untouched()
        self._take_back_look_at_loaded(epoch)
        epoch_numbers.tell(epoch_numbers.listeners(options), epoch)
        self._numbers_when_told = epoch_numbers.read(options)
        start, self._told = replace(self.next, chosen=True, announced=True), epoch
        if start.position.epoch != epoch:
            position = lasting(start.position, options).at_start_of(epoch)
            start = replace(start, position=position, peers=())
        self.next = start = with_streams_put_back(start, options)
        self.before_looks = self.before_looks and (self.before_looks[0], start)

    @property
    def began_from_a_state(self) -> bool:
        return self.last is not None and self.last.start.loaded

    def stream_attributes(self) -> object:
        """Stands for what a resumed stream carries on, to tell whether a hook has changed that."""
        last = self.last
        return last and last.start.loaded and last.source.attributes_now(last.start.position)

    def start_again(self, options: Options, epoch: int, *, whole_epoch: bool) -> None:
        """Take back an `iter()` that a framework made before it knew where to start.

        The next is that `epoch`, unless a state or `set_epoch` has said otherwise. With
        `whole_epoch`, a state from within an epoch leads to the one after it.
        """
        start = self.next
        if self.last is not None:
            self.last.epoch.close()
            is_saved = start.position.epoch == self.last.start.position.next_epoch
            start = start if start.announced and not is_saved else self.last.start
        position = start.position
        if not position.follows_an_epoch:
            self.last = None  # so that nothing carries over from what it has read
        if not (start.loaded or start.announced):
            position = replace(position, epoch=epoch)
        elif position.running and whole_epoch:
            position = position.after_its_epoch(persistent=options.persistent_workers, samplers=0)
        self.next = with_streams_put_back(replace(start, position=position, chosen=True), options)

    def note_training_step(self) -> None:
        """For a framework, which knows that the last batch is for training."""
        if (trained := self._earlier.note_training_step(self.last)) is not None:
            is_next_right = trained is self.last or self.next.announced
            following = _following(trained.start, trained.source.options)
            self.before_looks = trained, self.next if is_next_right else following

    def expect_looks(self) -> None:
        self.before_looks = self.last, self.next

    def take_back_looks(self) -> bool:
        """Returns whether there were any."""
        if self.before_looks is None or self.before_looks[0] is self.last:
            return False
        self.last, self.next = self.before_looks
        self._earlier.clear()
        return True

    def forget_looks(self) -> None:
        """Take back the iterators that were made after the one that a state began."""
        if (resumed := self._earlier.resumed()) is not None:
            self.last, self.next = resumed, _following(resumed.start, resumed.source.options)
            self._earlier.clear()

    def share_a_seed(self, options: Options) -> None:
        """Have all ranks shuffle alike, where a framework deals one order out among them."""
        position = self.next.position
        if options.seed is None and position.shared_seed is None and not position.running:
            seed = Ranks.current().gather(draw_seed(options.generator))[0]
            drawn = seed if options.automatic else None
            position = replace(position, shared_seed=seed, drawn_seed=drawn)
            self.next = replace(self.next, position=position)

    def real_samples(self) -> slice:
        """Those of the last batch that are not padding."""
        last = self._current()
        if last is None or last.epoch.gave_padding:
            return slice(0)
        _, task = last.epoch.last_delivery() or (None, None)
        return slice(None) if task is None else last.source.real_samples(task)

    def skip_next(self, batches: int) -> None:
        """Make the next epoch of a map-style dataset leave out its first batches, unloaded."""
        self.next = replace(self.next, skip=batches)

    def length(self, options: Options) -> Callable[[], int]:
        """Works out the number of batches in a whole epoch, on this rank."""
        position = lasting(self.next.position, options).afresh(0)
        return lambda: kinds.source_class(options).length(options, position)

    def progress(self) -> Progress:
        last = self._current()
        position = self.next.position if last is None else last.start.position
        found = position.progress if last is None else progress_of(last)
        return found or Progress(position.epoch, -1, 0)

    def visit(self, options: Options, epoch: int) -> Visit:
        """What is known of an epoch that may have been run, or may be yet to come."""
        position = self.next.position
        if self.next.loaded and position.epoch == epoch and position.running:
            visit = Visit(self.next, position.set_epochs)
        else:
            beginning = Start(lasting(position, options).afresh(epoch))
            told = self._numbers_when_told if self._told == epoch else None
            visits = self._visits
            visit = visits.get(epoch) or visit_to_come(options, beginning, self.next, visits, told)
        is_first = epoch == 0 and not self._visits
        changed = position.changed if self.last is None else self.last.source.changed.lasting()
        return visit._replace(is_told=self._told == epoch, is_first=is_first, changed=[*changed])

    def save(
        self, options_now: Callable[[], Options], behind: int = 0, *, in_this_epoch: bool = False
    ) -> dict[str, object]:
        last, start = self._current(must_be_clear=True), self.next
        if behind:
            started, position = rewinding.position_behind(last, behind, in_this_epoch=in_this_epoch)
            if started is last and last is not self.last:
                position = replace(position, next_epoch=start.position.epoch)
            signature = kinds.signature(options := started.source.options)
        elif not start.loaded and last is not None and self._is_running(last):
            options = last.source.options
            signature = self._signature = self._signature or kinds.signature(options)
            position = position_during(last, start)
        else:
            signature = kinds.signature(options := options_now())
            position = start.position if start.loaded else position_between(options, last, start)
            if not position.running:  # `set_epoch` may have been called since a load
                position = replace(position, set_epochs=epoch_numbers.read(options))
        saved = Saved(signature, position)
        by_rank = {each.rank: Saved(signature, each) for each in start.peers}
        rank_keys = kinds.source_class(options).rank_keys(options)
        return write(saved, rank_keys, {**by_rank, position.rank: saved})

    def load(self, options: Options, state: object, *, strict: bool) -> None:
        start = start_from(state, options, strict=strict, has_run=self.last is not None)
        if self.last is not None and options.persistent_workers:
            self.last.epoch.supersede()
        self.next = with_streams_put_back(start, options)
        self.last, self._earlier, self.before_looks = None, EarlierIterators(), None
        samplers = len(epoch_numbers.sampler_listeners(options)) if strict else 0
        self._repeated.note_load(self.next.position, samplers)
        self._ranks_have_met = False  # they may have loaded different seeds

    def stats(self, options: Options, kept: KeptWorkers | None) -> LoaderStats:
        running = {epoch.workers for epoch in list(self._epochs)} | {kept and kept.pool}
        pools = [each for each in running if isinstance(each, WorkerPool)]
        workers, prefetch = int(options.num_workers), options.prefetch_factor or 0
        source = self.last and self.last.source
        if options.automatic and (source is None or source.can_be_tuned):
            decision = self.equipment.monitor(options).decision
            workers = max((pool.size for pool in pools), default=decision.workers)
            prefetch = -(-decision.read_ahead // max(workers, 1))
        elif options.automatic and source is not None:
            workers = max((pool.size for pool in pools), default=min(workers, len(source.states)))
        setup = LoaderSetup(
            concurrency=options.concurrency,
            worker_method=options.worker_method,
            persistent_workers=options.keeps_workers,
            automatic=options.automatic,
            useful_workers=source.useful_workers if source else None,
            cores=find_budget(options.max_cores, options.max_memory, options.on_cluster).cores,
            prefetch=prefetch,
            idle_cores=self.equipment.meter.idle_cores(),
        )
        shared = sum(pool.executor.shared_bytes for pool in pools)
        return self.equipment.meter.stats(shared_memory_bytes=shared, workers=workers, _setup=setup)

    def close(self) -> None:
        try:
            for epoch in list(self._epochs):
                epoch.close(workers_too=True)
        finally:
            self.equipment.event_loop.close()

    def _current(self, *, must_be_clear: bool = False) -> StartedEpoch | None:
        return self._earlier.the_loops(self.last, must_be_clear=must_be_clear)

    def _is_running(self, last: StartedEpoch) -> bool:
        return not (last.epoch.finished or (self.next.chosen and last.epoch.workers is None))

    def _with_agreed_seeds(self, options: Options) -> Position:
        seeds.check_ranks_are_known(options)
        before = self.next.position
        meets = bool(options.distributed) and not self._ranks_have_met
        if meets:
            shuffles = kinds.source_class(options).has_random_order(options)
            seeds.check_ranks_can_agree(options, before, shuffles=shuffles)
        position = seeds.with_seeds(options, before)
        if options.distributed and (meets or position != before):
            position = seeds.meet_ranks(options, position, kinds.signature(options))
            self._ranks_have_met = True
        return position

    def _leave_finished_epoch(self, options: Options) -> None:
        """Skip the empty rest of a loaded epoch, if the loop has told a sampler of the next."""
        position = self.next.position
        if not (self.next.loaded and position.running and position.order):
            return
        samplers = len(epoch_numbers.sampler_listeners(options))
        pairs = zip(position.set_epochs[:samplers], epoch_numbers.read(options), strict=False)
        has_moved_on = any(then is not None and now == then + 1 for then, now in pairs)
        if has_moved_on and Steps.of(options).is_at_its_end(position.order):
            after = position.after_its_epoch(
                persistent=options.persistent_workers, samplers=samplers
            )
            self.next = replace(self.next, position=after, peers=())

    def _take_back_untouched(self) -> None:
        """An iterator dropped unread uses up no epoch and no loaded state: frameworks make some."""
        last = self.last
        if last and last.epoch.workers is None and not (last.epoch.asked or self.next.chosen):
            self.next = replace(last.start, chosen=True, announced=False, skip=self.next.skip)

    def _take_back_look_at_loaded(self, epoch: int) -> None:
        """`set_epoch` with the saved number keeps a loaded position, also after a look at it."""
        if (last := self.last) is None or not was_only_looked_at(last):
            return
        if last.start.loaded and last.start.position.running and last.start.position.epoch == epoch:
            self.next = last.start

    def _check_shuffle(self, options: Options) -> None:
        whole = self.last is not None and self.last.epoch.finished and not self.next.announced
        loaded = self.next.loaded and not (self.next.position.running or self.next.announced)
        warner = self.equipment.warner
        self._repeated.check(options, warner, follows_a_whole_epoch=whole, follows_a_load=loaded)

    def _open_trace(self, options: Options) -> None:
        meter = self.equipment.meter
        path = None if options.trace is None else Path(options.trace).absolute()
        if path != (meter.trace and meter.trace.path):
            meter.trace = None if path is None else TraceFile.create(path)


def _following(start: Start, options: Options) -> Start:
    chosen = start.position.next_epoch
    number = start.position.epoch + 1 if chosen is None else chosen
    position = lasting(start.position, options).afresh(number)
    return Start(position, chosen=chosen is not None, announced=chosen is not None)
