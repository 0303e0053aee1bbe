"""Loads one batch of a map-style dataset: fetches its samples, and collates them."""

import contextlib
import inspect
import time
from collections.abc import Iterable, Sequence, Sized
from functools import partial
from typing import Any, cast

import numpy as np
import torch
from torch.utils.data import ConcatDataset

from typedmp._data import default_collate, name_samples
from typedmp._engine import BeforeSample, Fetcher, FetcherWrapper, Remarks, Reply
from typedmp._errors import add_note
from typedmp._loader.checkpoint import own_state
from typedmp._loader.checkpoint.shards import ShardState
from typedmp._loader.fetchers import samples
from typedmp._loader.fetchers.gather import Rows, TensorGather
from typedmp._loader.fetchers.samples import Fetched, IndexWork, Load
from typedmp._loader.plan import EpochPlan
from typedmp._loader.workers.replica import Replica
from typedmp._random import locate, mix
from typedmp._torch.loader import is_stock, loads_in_bulk, under_subsets


class IndexFetcher(Fetcher):
    """Asks the dataset for one sample after another, or for a batch through `__getitems__`."""

    def __init__(self, replica: Replica, plan: EpochPlan) -> None:
        dataset, options = replica.dataset, plan.options
        self._dataset, self.batched = dataset, plan.batched
        self._collate_fn = replica.tried(replica.collate_fn, plan)
        self.in_bulk = plan.batched and loads_in_bulk(dataset)
        self._seeded, self._skips = plan.seed is not None, options.skip_errors > 0
        self._replica = replica
        stacks = plan.batched and replica.collate_fn is default_collate
        self._gather = TensorGather.of(dataset) if stacks else None

        def call(_: int, request: object) -> object:
            return dataset.__getitems__(request) if in_bulk else dataset[request]

        in_bulk, is_concurrent = self.in_bulk, options.concurrency > 1
        load: Load = call
        if is_concurrent or _is_async(dataset):
            load = samples.awaiting(load, replica.event_loop)
        if self._seeded or is_concurrent:
            load = samples.seeding(load, lambda index: replica.seeded_generators.of_sample(index))
        if options.retries:
            load = samples.retrying(load, options.retries)
        if plan.losses:
            tried = replica.tried(partial(_call_with, load), plan)
            load = lambda key, request: tried((key, request))  # noqa: E731  # too short for a def
        self._load, self._is_plain = load, load is call and not (self._skips or in_bulk)

    def fetch(self, work: IndexWork, before_sample: BeforeSample | None, /) -> Reply:
        started = time.perf_counter()
        try:
            if self._gather is not None and (columns := self._gather(work.indices)):
                count, seconds = len(cast("Sized", work.indices)), time.perf_counter() - started
                return Reply("batch", lambda: columns, count, started, seconds)
            locate(work.key, work.position)
            fetched = self.load_samples(work, before_sample)
        except Exception as error:
            return Reply("failed", None, 0, started, time.perf_counter() - started, error=error)
        return (
            _as_part(work, fetched, started)
            if work.is_part
            else self.collate(work, fetched, started)
        )

    def indices_of(self, work: IndexWork) -> Sequence[object]:
        """They may be any iterable or, for `__getitems__`, anything. Only a list is indexed."""
        if not self.batched:
            return [work.indices]
        indices = cast("Sequence[object]", work.indices)
        return indices[:] if indices.__class__ is Rows else indices

    def load_samples(self, work: IndexWork, before_sample: BeforeSample | None) -> Fetched:
        indices = self.indices_of(work)
        if self._is_plain and type(indices) is list:
            return samples.plainly(self._dataset, cast("list[object]", indices), before_sample)
        if self.in_bulk:
            return samples.in_bulk(
                self._load, work, indices, seeded=self._seeded, skips=self._skips
            )
        return samples.one_by_one(self._load, work, indices, before_sample, skips=self._skips)

    def collate(self, work: IndexWork, fetched: Fetched, started: float) -> Reply:
        """The reply for samples whose fetching began at `started`."""
        (data, indices, skipped), loaded = fetched, time.perf_counter()
        reply = Reply("nothing", None, 0, started, loaded - started)
        if skipped:
            reply.remarks = Remarks(skipped)
            if not indices:
                return reply
        if self._seeded and (generators := self._replica.seeded_generators.of_batches):
            generators.seed(mix(work.key, work.position))
        try:
            batch = self._collate_fn(data if self.batched else data[0])
        except Exception as error:
            if indices.__class__ is list:
                name_samples(error, data, indices)
            add_note(error, f"Raised while collating {samples.name_indices(indices)}.")
            reply.outcome, reply.error = "failed", error
            return reply
        reply.outcome, reply.batch = "batch", lambda: batch
        reply.samples = len(indices) if hasattr(indices, "__len__") else 0
        reply.collate_seconds = time.perf_counter() - loaded
        return reply


class WithOwnState(FetcherWrapper):
    """Restores a dataset that has a `state_dict`, and adds its state to each reply."""

    def __init__(self, inner: Fetcher, dataset: object, every: int | None) -> None:
        super().__init__(inner)
        self._dataset, self._snapshots = dataset, own_state.Snapshots(every)
        self._batches = self._behind = 0

    def go_to(self, state: ShardState) -> None:
        """Give the dataset its own state, and replay the batches that came after that."""
        if state.current is not None:
            own_state.restore(self._dataset, state.current)
        elif state.own is not None:
            own_state.restore(self._dataset, state.own)
            for key, position, stride, indices in (state.redo or ())[: state.behind]:
                with contextlib.suppress(Exception):  # it was raised the first time
                    self.inner.fetch(IndexWork(key, position, stride, indices), None)
        self._batches = 0 if state.from_earlier_epoch else state.batches

    def fetch(self, work: IndexWork, before_sample: BeforeSample | None, /) -> Reply:
        reply = self.inner.fetch(work, before_sample)
        own = self._snapshots.take(self._dataset, None)
        self._batches += 1
        self._behind = 0 if own is not None or self._snapshots.has_none else self._behind + 1
        reply.state = ShardState(self._batches, self._behind, own, failure=self._snapshots.failure)
        return reply


def _call_with(load: Load, arguments: tuple[int, object]) -> object:
    return load(*arguments)


def _is_async(dataset: object) -> bool:
    """Whether `dataset[index]` is a coroutine, also under torch's wrappers."""
    innermost: object = under_subsets(dataset)[0]
    if is_stock(innermost, ConcatDataset):
        return any(map(_is_async, vars(innermost)["datasets"]))
    methods = (getattr(type(innermost), name, None) for name in ("__getitem__", "__getitems__"))
    return any(map(inspect.iscoroutinefunction, methods))


def _as_part(work: IndexWork, fetched: Fetched, started: float) -> Reply:
    """Samples that might not come out of a pickle as they went in are left to be loaded again."""
    (data, _, skipped), seconds = fetched, time.perf_counter() - started
    if skipped or not _is_plain_data(data):
        return Reply("nothing", None, 0, started, seconds)
    by_place = {work.position + n * work.stride: sample for n, sample in enumerate(data)}
    return Reply("batch", lambda: by_place, len(data), started, seconds)


def _is_plain_data(value: Any) -> bool:  # Any: its structure is discovered as it is walked
    kind: type = value.__class__
    is_named_tuple = tuple in kind.__mro__ and hasattr(kind, "_fields")
    if kind in (list, tuple, dict) or is_named_tuple:
        parts: Iterable[object] = value.items() if kind is dict else value
        return all(map(_is_plain_data, parts))
    if kind is torch.Tensor:
        return bool(value.is_cpu and not value.requires_grad)
    if kind is np.ndarray:
        return not value.dtype.hasobject
    return value is None or kind in (bool, int, float, str, bytes) or issubclass(kind, np.generic)
