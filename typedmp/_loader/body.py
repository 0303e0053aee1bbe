"""The part of a loader that each worker gets: the dataset, and how to open a lane on it."""

import copy
import functools
import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from typedmp._data import default_collate, stack_tensors
from typedmp._engine.plan import Lane, Reply, Trace
from typedmp._engine.ranks import Ranks
from typedmp._engine.streams import DispatcherLink, PipeEpoch
from typedmp._loader import own_state, set_epoch
from typedmp._loader.hazards import GeneratorWatch
from typedmp._loader.lanes import Batching, LaneState
from typedmp._loader.map_lane import MapLane
from typedmp._loader.options import Options, stream_of
from typedmp._loader.stream_lanes import IterableLane, PipeLane
from typedmp._random import borrowed_globals, mix, reseed
from typedmp._torch import loader as stock
from typedmp._torch.collate import replace_stock_tensor_collate


@dataclass(frozen=True)
class EpochOrders:
    key: int
    """Where this epoch's randomness comes from."""
    pipe_seed: int | None
    run: PipeEpoch | None
    changes: Sequence[set_epoch.Change]


@dataclass(frozen=True)
class _Replica:
    dataset: Any  # Any: it is indexed or iterated, according to its kind
    info: object = None
    """What `get_worker_info()` answers for it, if one process stands in for several workers."""


class LoaderBody:
    def __init__(self, options: Options, base_seed: int, lanes: int, workers: int) -> None:
        self._dataset = options.dataset
        self._kind = options.kind
        self._placement = options.placement
        self._init_fn = options.worker_init_fn
        self._seeded = options.seed is not None
        self._skipping = options.skip_errors > 0
        self._repeats = lanes > 1 or not options.persistent_workers
        collate_fn = options.collate_fn
        self._batching = Batching(
            default_collate if stock.is_stock_collate(collate_fn) else collate_fn,
            options.batch_sampler is not None,
            options.batch_size or 1,
            options.drop_last,
        )
        self._base_seed = base_seed
        self._lanes, self._workers = lanes, workers
        self._ranks = Ranks.current()
        self._replicas: dict[int, _Replica] = {}
        self._watch: GeneratorWatch | None = None
        self._inherited: list[tuple[dict[str, object], dict[str, object]]] = []
        self._forked = True

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_forked": False}

    def enter_process(self, worker: int, /) -> None:
        if self._forked:
            self._inherited = [(t, t.copy()) for t in set_epoch.attribute_tables(self._dataset)]
        torch.set_num_threads(1)
        replace_stock_tensor_collate(stack_tensors)
        if self._kind == "map" and worker == 0 and self._repeats:
            self._watch = GeneratorWatch(self._dataset)
        self._become(range(worker, self._lanes, self._workers))
        if self._watch is not None:
            self._watch.forget_reseeded()

    def leave_process(self) -> None:
        stock.set_worker_info(None)
        # The owner's frames still hold a forked dataset, so drop what this worker has put on it.
        for attributes, inherited in self._inherited:
            attributes.clear()
            attributes.update(inherited)
        vars(self).clear()

    def open(
        self, epoch: Any, lane: int, link: DispatcherLink, state: Any, resumed: int, /
    ) -> Lane:
        """`epoch` is an EpochOrders and `state` a LaneState or None."""
        replica = self._replica(lane)
        if replica.info is None:
            return self._open(replica.dataset, epoch, lane, link, state or LaneState(), resumed)
        with stock.worker_info_as(replica.info):
            opened = self._open(replica.dataset, epoch, lane, link, state or LaneState(), resumed)
        return _AsWorker(opened, replica.info)

    def _replica(self, lane: int) -> _Replica:
        if self._placement == "inline" and not self._replicas:
            if self._lanes > 1:
                with borrowed_globals(), stock.worker_info_as(None):
                    self._become(range(self._lanes))
            elif stock.is_torch_pipe(self._dataset):
                stock.shard_torch_pipe(self._dataset, self._ranks.size, self._ranks.rank)
        return self._replicas.get(lane) or _Replica(self._dataset)

    def _become(self, lanes: Sequence[int]) -> None:
        """Do what torch does at the start of each of these workers.

        There are several only after a resume with fewer workers than the state has lanes.
        """
        several = len(lanes) > 1
        copies = several and self._kind != "pipe"
        datasets = [copy.deepcopy(self._dataset) if copies else self._dataset for _ in lanes]
        for lane, dataset in zip(lanes, datasets, strict=True):
            seed = self._base_seed + lane
            random.seed(seed)
            stock.seed_torch(seed, devices=self._placement == "process")
            np.random.seed(stock.numpy_worker_seed(self._base_seed, lane))
            info = stock.make_worker_info(lane, self._lanes, seed, dataset)
            stock.set_worker_info(info)
            self._replicas[lane] = _Replica(dataset, info if several else None)
            if stock.is_torch_pipe(dataset):
                rank, size = self._ranks.rank, self._ranks.size
                stock.shard_torch_pipe(dataset, self._lanes * size, lane * size + rank)
            if self._init_fn is not None:
                self._init_fn(lane)

    def _open(
        self,
        dataset: Any,
        orders: EpochOrders,
        lane: int,
        link: DispatcherLink,
        state: LaneState,
        resumed: int,
    ) -> Lane:
        if state.over and not resumed:
            state = LaneState()  # this replica has been through that epoch itself
        if self._kind == "map" and state.own is not None:
            own_state.restore(dataset, state.own)
        elif state.over and state.own is not None:
            self._open_iterable(dataset, orders, lane, state).close()
        if state.over:
            state = LaneState()
        set_epoch.apply(dataset, orders.changes)
        replays = self._kind == "iterable" and state.own is None
        if resumed and self._placement == "process" and not replays:
            reseed(mix(self._base_seed, lane, resumed))  # or the epoch's first draws would repeat
        if self._kind == "map":
            return MapLane(
                dataset,
                self._batching,
                orders.key,
                seeded=self._seeded,
                skipping=self._skipping,
                on_thread=self._placement == "thread",
                watch=self._watch,
            )
        if orders.run is None:
            return self._open_iterable(dataset, orders, lane, state)
        opener = functools.partial(stream_of(dataset).open, orders.run, lane, link, state.cursor)
        key = mix(orders.key, orders.run.rank, lane)
        return PipeLane(opener, self._batching, key, state, seeded=self._seeded)

    def _open_iterable(
        self, dataset: Any, orders: EpochOrders, lane: int, state: LaneState
    ) -> Lane:
        if orders.pipe_seed is not None:
            stock.seed_torch_pipe(dataset, orders.pipe_seed)
        key, compare = mix(orders.key, 0, lane), self._lanes > 1
        return IterableLane(
            dataset, self._batching, key, state, seeded=self._seeded, compare=compare
        )


def reseed_at(key: int, site: int, position: int) -> None:
    reseed(mix(key, site, position))


class _AsWorker:
    """A lane that takes turns with others in one process, each with its own worker info."""

    def __init__(self, lane: Lane, info: object) -> None:
        self._lane, self._info = lane, info
        self.state, self.pause, self.resume = lane.state, lane.pause, lane.resume

    def run(self, work: object, trace: Trace | None, /) -> Reply:
        with stock.worker_info_as(self._info):
            return self._lane.run(work, trace)

    def close(self) -> None:
        with stock.worker_info_as(self._info):
            self._lane.close()
