"""The part of a loader that each worker gets, and what torch does at a worker's start."""

import contextlib
import copy
import random
from collections.abc import Sequence
from typing import Any, Generic

import numpy as np
import torch

from typedmp._data import default_collate, stack_tensors
from typedmp._engine import OnSample, Ranks, Remarks, RunnerPlace
from typedmp._loader.checkpoint.shards import ShardState
from typedmp._loader.checks.in_workers import WorkerChecks
from typedmp._loader.sources.base import (
    EpochSettings,
    LoaderReply,
    LoaderRunner,
    LoaderSource,
    W,
    WorkerIdentity,
)
from typedmp._loader.sources.event_loop import EventLoop
from typedmp._loader.workers.relay import Change, ChangeReceiver, OwnChanges
from typedmp._loader.workers.wrappers import attributes, walk
from typedmp._random import borrowed_globals, mix, reseed
from typedmp._torch import loader as stock
from typedmp._torch.collate import replace_stock_tensor_collate


class LoaderWorkload(Generic[W]):
    """The engine's `Workload`. It makes a replica for each shard that is opened in a worker."""

    def __init__(
        self, source: LoaderSource[W], workers: int, most_workers: int, event_loop: EventLoop
    ) -> None:
        options = source.options
        # Errors of pickling name the path from these three.
        self.dataset: object = options.dataset
        self.worker_init_fn = options.worker_init_fn
        self.collate_fn = options.collate_fn
        if stock.is_stock_collate(self.collate_fn):
            self.collate_fn = default_collate
        self.placement, self.base_seed = options.placement, source.base_seed
        self.event_loop = event_loop
        self.checks: WorkerChecks | None = None
        self._keeps_workers, self._persistent = source.keeps_workers, options.persistent_workers
        self._identities, self._most_workers = source.identities(), most_workers
        # A worker has several shards if a state had more than there are workers, or if they move.
        self._shared = len(self._identities) > max(workers, 1) or source.movable
        self._copies = self._shared and not source.has_cursors
        self._ranks = Ranks.current()
        self._draws_repeat = source.repeatable and (
            options.automatic or len(self._identities) > 1 or not options.persistent_workers
        )
        self._replicas: dict[int, _Replica | Exception] = {}
        self._inherited: list[tuple[dict[str, object], dict[str, object]]] = []
        self._forked = True

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_forked": False}

    def enter_process(self) -> None:
        if self._forked:
            tables = (attributes(each) for _, each in walk(self.dataset, everything=True))
            self._inherited = [(table, table.copy()) for table in tables]
        torch.set_num_threads(1)
        replace_stock_tensor_collate(stack_tensors)
        self.checks = WorkerChecks()

    def leave_process(self) -> None:
        stock.set_worker_info(None)
        self.event_loop.close()
        if self.checks is not None:
            self.checks.close()
        # The parent's frames still hold a forked dataset, so drop what this worker has put on it.
        for table, inherited in self._inherited:
            table.clear()
            table.update(inherited)
        vars(self).clear()

    def open(
        self, settings: EpochSettings[W], shard: int, state: ShardState, place: RunnerPlace, /
    ) -> LoaderRunner[W]:
        if shard not in self._replicas:
            try:
                self._replicas[shard] = self._make_replica(shard, place.worker)
            except Exception as error:  # `worker_init_fn` is not run twice
                self._replicas[shard] = error
        if isinstance(replica := self._replicas[shard], Exception):
            raise replica
        info = replica.info if self._shared or self.placement == "inline" else None
        with contextlib.nullcontext() if info is None else stock.worker_info_as(info):
            runner = settings.open(replica, shard, state, place)
        return (
            runner if info is None and self.checks is None else _InWorker(runner, info, self.checks)
        )

    def _make_replica(self, shard: int, worker: int) -> "_Replica":
        identity = WorkerIdentity(worker, self._most_workers)
        identity = self._identities[shard] if self._identities else identity
        if self.placement == "process":
            return self._start_as_worker(identity)
        if self.placement == "inline" and identity.num_workers > 1:
            with borrowed_globals(), stock.worker_info_as(None):
                return self._start_as_worker(identity)
        if stock.is_torch_pipe(self.dataset):
            stock.shard_torch_pipe(self.dataset, self._ranks.size, self._ranks.rank)
        return _Replica(self, self.dataset)

    def _start_as_worker(self, identity: WorkerIdentity) -> "_Replica":
        replica = _Replica(self, copy.deepcopy(self.dataset) if self._copies else self.dataset)
        dataset, (number, count) = replica.dataset, identity
        if self._keeps_workers:
            replica.receiver = ChangeReceiver(dataset, persistent=self._persistent)
        seed = self.base_seed + number
        random.seed(seed)
        stock.seed_torch(seed, devices=self.placement == "process")
        np.random.seed(stock.numpy_worker_seed(self.base_seed, number))
        replica.info = stock.make_worker_info(number, count, seed, dataset)
        stock.set_worker_info(replica.info)
        if stock.is_torch_pipe(dataset):
            rank, size = self._ranks.rank, self._ranks.size
            stock.shard_torch_pipe(dataset, count * size, number * size + rank)
        checks = self.checks if number == 0 else None
        if checks is not None:
            checks.watch(dataset, forked=self._forked, draws_repeat=self._draws_repeat)
        if self.worker_init_fn is not None:
            self.worker_init_fn(number)
        if checks is not None:
            checks.after_worker_init()
            if self._keeps_workers and not self._persistent:
                checks.own_changes = OwnChanges(dataset)
        return replica


class _Replica:
    """A dataset, with what `get_worker_info()` answers while it is read."""

    def __init__(self, workload: LoaderWorkload[W], dataset: object) -> None:
        self.dataset: Any = dataset  # Any: as in `LoaderWorkload`
        self.collate_fn = workload.collate_fn
        self.event_loop = workload.event_loop
        self.on_thread = workload.placement == "thread"
        self.info: object = None
        self.receiver: ChangeReceiver | None = None
        self._checks = workload.checks
        self._base_seed = workload.base_seed if workload.placement == "process" else None

    def apply(self, changes: Sequence[Change], /) -> None:
        if changes and self.receiver is not None and self._checks is not None:
            self._checks.warnings += self.receiver.apply(changes)

    def reseed_after_resume(self, shard: int, resume_key: int, /) -> None:
        if resume_key and self._base_seed is not None:
            reseed(mix(self._base_seed, shard, resume_key))


class _InWorker(Generic[W]):
    """A runner with its own worker info, where shards share a process, and the worker's checks."""

    def __init__(self, runner: LoaderRunner[W], info: object, checks: WorkerChecks | None) -> None:
        self._runner, self._info, self._checks = runner, info, checks
        self.prepare, self.discard = runner.prepare, runner.discard
        self.pause, self.resume = runner.pause, runner.resume
        self.wait_for, self.current_state = runner.wait_for, runner.current_state

    def run(self, work: W, on_sample: OnSample | None, /) -> LoaderReply:
        if self._info is None:
            reply = self._runner.run(work, on_sample)
        else:
            with stock.worker_info_as(self._info):
                reply = self._runner.run(work, on_sample)
        if self._checks is not None and (notices := self._checks.after_batch()):
            remarks = reply.remarks or Remarks()
            reply.remarks = remarks._replace(notices=[*remarks.notices, *notices])
        return reply

    def close(self) -> None:
        with contextlib.nullcontext() if self._info is None else stock.worker_info_as(self._info):
            self._runner.close()
