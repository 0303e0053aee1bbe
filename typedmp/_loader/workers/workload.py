"""The part of a loader that each worker gets, and what torch does at a worker's start."""

import contextlib
import copy
import random
from typing import Any

import numpy as np
import torch

from typedmp._data import default_collate, stack_tensors
from typedmp._engine import BeforeSample, Fetcher, FetcherWrapper, Ranks, Reply, ShardPlace
from typedmp._loader.checks.in_workers import WorkerChecks
from typedmp._loader.fetchers.event_loop import EventLoop
from typedmp._loader.fetchers.opening import open_fetcher
from typedmp._loader.options import Options, Placement
from typedmp._loader.plan import EpochPlan
from typedmp._loader.workers.changes import ChangeReceiver
from typedmp._loader.workers.replica import Orders, Replica
from typedmp._loader.workers.wrappers import attributes, datasets_in
from typedmp._random import borrowed_globals
from typedmp._torch import loader as stock
from typedmp._torch import settings
from typedmp._torch.collate import replace_stock_tensor_collate


class LoaderWorkload:
    """The engine's `Workload`. It makes a replica for each shard that is opened in a worker."""

    def __init__(
        self, options: Options, event_loop: EventLoop, *, most_workers: int, shares: bool
    ) -> None:
        """`shares` says that one worker may hold several shards."""
        # Errors of pickling name the path from these three.
        self.dataset: object = options.dataset
        self.worker_init_fn = options.worker_init_fn
        self.collate_fn = options.collate_fn
        if stock.is_stock_collate(self.collate_fn):
            self.collate_fn = default_collate
        self._placement: Placement = options.placement
        self._persistent, self._stands_in = options.keeps_workers, options.stands_in_for_workers
        self._event_loop, self._most_workers, self._shares = event_loop, most_workers, shares
        self._ranks = Ranks.current()
        self._checks: WorkerChecks | None = None
        self._replicas: dict[int, Replica | Exception] = {}
        self._inherited: list[tuple[dict[str, object], dict[str, object]]] = []
        self._torch_settings: dict[str, object] | None = None
        """Only a worker that is not forked has to be sent these."""

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_torch_settings": settings.read()}

    def enter_process(self) -> None:
        if self._torch_settings is not None:
            settings.apply(self._torch_settings)
        else:
            tables = map(attributes, datasets_in(self.dataset).values())
            self._inherited = [(table, table.copy()) for table in tables]
        torch.set_num_threads(1)
        replace_stock_tensor_collate(stack_tensors)
        self._checks = WorkerChecks()

    def leave_process(self) -> None:
        stock.set_worker_info(None)
        self._event_loop.close()
        if self._checks is not None:
            self._checks.close()
        # The parent's frames still hold a forked dataset, so drop what this worker has put on it.
        for table, inherited in self._inherited:
            table.clear()
            table.update(inherited)
        vars(self).clear()

    def open(self, orders: Orders, place: ShardPlace, /) -> Fetcher:
        if place.shard not in self._replicas:
            try:
                self._replicas[place.shard] = self._make_replica(orders.plan, place)
            except Exception as error:  # `worker_init_fn` is not run twice
                self._replicas[place.shard] = error
        if isinstance(replica := self._replicas[place.shard], Exception):
            raise replica
        if not self._shares or replica.info is None:
            fetcher = open_fetcher(replica, orders, place)
        else:
            with stock.worker_info_as(replica.info):
                fetcher = _AsWorker(open_fetcher(replica, orders, place), replica.info)
        return fetcher if self._checks is None else self._checks.around(fetcher, replica.warnings)

    def _make_replica(self, plan: EpochPlan, place: ShardPlace) -> Replica:
        shard, dataset = plan.shards[place.shard], self.dataset
        number, count = (place.worker, self._most_workers) if plan.any_worker else shard[2:]
        # With no workers, a loaded state may still have several shards.
        is_split = count > 1 or plan.options.shards is not None
        acts_as_worker = self._placement == "process" or (self._placement == "inline" and is_split)
        acts_as_worker |= self._stands_in
        # A pipe has cursors, and a stand-in loads one batch of a map-style dataset.
        needs_copy = plan.kind == "iterable" or (plan.kind == "map" and not self._stands_in)
        if acts_as_worker and self._shares and needs_copy:
            dataset = copy.deepcopy(dataset)
        replica = Replica(dataset, self.collate_fn, self._event_loop, self._placement, plan)
        replica.is_persistent = self._persistent and self._placement == "process"
        if acts_as_worker:
            with contextlib.ExitStack() as scope:
                if self._placement == "inline":
                    scope.enter_context(borrowed_globals())
                    scope.enter_context(stock.worker_info_as(None))
                self._start_as_worker(replica, plan, place, number, count)
        elif stock.is_torch_pipe(dataset):
            stock.shard_torch_pipe(dataset, self._ranks.size, self._ranks.rank)
        return replica

    def _start_as_worker(
        self, replica: Replica, plan: EpochPlan, place: ShardPlace, number: int, count: int
    ) -> None:
        dataset, base_seed, init = replica.dataset, plan.base_seed or 0, self.worker_init_fn
        others = (each for each in self._replicas.values() if isinstance(each, Replica))
        if self._persistent and not any(each.dataset is dataset for each in others):
            replica.receiver = ChangeReceiver(dataset)
        random.seed(seed := base_seed + number)
        stock.seed_torch(seed, devices=self._placement == "process")
        np.random.seed(stock.numpy_worker_seed(base_seed, number))
        replica.number, replica.info = number, stock.make_worker_info(number, count, seed, dataset)
        stock.set_worker_info(replica.info)
        if stock.is_torch_pipe(dataset):
            rank, size = self._ranks.rank, self._ranks.size
            stock.shard_torch_pipe(dataset, count * size, number * size + rank)
        if self._checks is not None and number == 0 and self._torch_settings is None:
            self._checks.watch_forked(dataset)
        replica.initialise(init, plan, place)


class _AsWorker(FetcherWrapper):
    """Gives a shard its own `get_worker_info()`, where several share a process."""

    def __init__(self, inner: Fetcher, info: object) -> None:
        super().__init__(inner)
        self._info = info

    def fetch(self, work: Any, before_sample: BeforeSample | None, /) -> Reply:  # Any: the inner's
        with stock.worker_info_as(self._info):
            return self.inner.fetch(work, before_sample)

    def close(self, patience: float, /) -> None:
        with stock.worker_info_as(self._info):
            self.inner.close(patience)
