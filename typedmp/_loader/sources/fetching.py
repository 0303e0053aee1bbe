"""Loads one batch of a map-style dataset: fetches its samples, and collates them."""

import contextlib
import functools
import reprlib
import time
from abc import ABC
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np
import torch

from typedmp._data import default_collate, name_samples
from typedmp._engine import OnSample, Remarks, Reply, SimpleRunner
from typedmp._errors import add_note
from typedmp._loader.checkpoint import own_state
from typedmp._loader.checkpoint.shards import ShardState
from typedmp._loader.sources.base import (
    EpochSettings,
    LoaderReply,
    Replica,
    collated,
    length_or_none,
)
from typedmp._loader.sources.gather import Rows, TensorGather
from typedmp._loader.sources.retrying import with_retries
from typedmp._random import borrowed_globals, locate, mix, reseed
from typedmp._torch.loader import under_subsets

_SHOWN = 64
_INTEGERS = (int, np.integer)

Skipped: TypeAlias = list[tuple[str, BaseException]]
Fetched: TypeAlias = tuple[Sequence[object], Sequence[object]]
"""A batch's samples, and the indices of those that were not skipped."""


class IndexWork(NamedTuple):
    """One batch of a map-style dataset."""

    key: int
    """Where its epoch's randomness comes from."""
    position: int
    """The first sample's place in the epoch, over all ranks."""
    stride: int
    """The distance from one sample's place to the next's."""
    indices: object
    """Whatever the sampler gives: usually a list, or one index if there is no batching."""
    saving: bool = False
    """Whether the program saves states, so that the dataset's own is worth its cost."""
    is_part: bool = False
    """If so, the result is the samples by their places, for another task's `loaded`."""
    loaded: Mapping[int, object] | None = None


@dataclass(frozen=True, kw_only=True)
class FetchSettings(EpochSettings[IndexWork], ABC):
    """How to fetch a map-style dataset's samples."""

    skips_errors: bool
    retries: int
    concurrency: int


class IndexRunner(SimpleRunner[IndexWork, ShardState]):
    """Asks the dataset for one sample after another, or for a batch through `__getitems__`."""

    def __init__(self, replica: Replica, settings: FetchSettings) -> None:
        self._replica, self._dataset, self._settings = replica, replica.dataset, settings
        self._innermost = under_subsets(self._dataset)[0]
        self._is_plain = not (settings.seeded or settings.skips_errors or settings.retries)
        stacks = settings.batched and replica.collate_fn is default_collate
        self._gather = TensorGather.of(self._dataset) if stacks else None
        keeps_state = own_state.keeps_state(self._dataset)
        self._snapshots = own_state.Snapshots(settings.snapshot_every) if keeps_state else None
        self._batches = self._behind = 0

    def go_to(self, state: ShardState) -> None:
        """Give the dataset its own state, and replay the batches that came after that."""
        if state.own is not None and state.current is None:
            own_state.restore(self._dataset, state.own)
            for redone in (state.redo or ())[: state.behind]:
                with contextlib.suppress(Exception):  # it was raised the first time
                    self._load(IndexWork._make([*redone, False, False, None]), None)
        elif state.current is not None:
            own_state.restore(self._dataset, state.current)
        self._batches = 0 if state.from_earlier_epoch else state.batches

    def run(self, work: IndexWork, on_sample: OnSample | None, /) -> LoaderReply:
        started = time.perf_counter()
        try:
            reply = self._load(work, on_sample)
        except Exception as error:
            reply = loading_failed(error, started)
        if self._snapshots is not None:
            own = self._snapshots.take(self._dataset, None, saving=work.saving)
            self._batches += 1
            self._behind = 0 if own is not None or self._snapshots.failed else self._behind + 1
            reply.state = ShardState(self._batches, self._behind, own)
        return reply

    def _load(self, work: IndexWork, on_sample: OnSample | None) -> LoaderReply:
        started, batched = time.perf_counter(), self._settings.batched
        if self._gather is not None and (batch := self._gather(work.indices)):
            return Reply(
                "batch", lambda: batch, len(batch[0]), started, time.perf_counter() - started
            )
        skipped: Skipped = []
        locate(work.key, work.position)
        samples, indices = self._fetch(work, on_sample, skipped)
        if work.is_part:
            return _part_reply(work, samples, started, whole=not skipped)
        if skipped and not indices:
            return Reply("nothing", started=started, remarks=Remarks(skipped))
        count = len(indices) if indices.__class__ is list else length_or_none(samples) or 0
        try:
            reply = collated(self._replica, samples if batched else samples[0], count, started)
        except Exception as error:
            reply = collation_failed(error, samples, indices, started)
        if skipped:
            reply.remarks = Remarks(skipped)
        return reply

    def _fetch(self, work: IndexWork, on_sample: OnSample | None, skipped: Skipped) -> Fetched:
        indices = self._indices_of(work)
        if self._in_bulk():
            return self._fetch_all(work, indices, skipped)
        if self._is_plain and on_sample is None and indices.__class__ is list:
            return fetch_in_turn(self._dataset, indices), indices
        samples: list[object] = []
        kept: list[object] = []
        for offset, index in enumerate(indices):
            position = work.position + offset * work.stride
            if on_sample is not None:
                on_sample(index)
            try:
                if work.loaded is not None and position in work.loaded:
                    samples.append(work.loaded[position])
                else:
                    samples.append(self._fetch_one(work.key, position, index))
                kept.append(index)
            except Exception as error:
                self._skip_or_raise(error, index, skipped)
        if on_sample is not None:
            on_sample(None)
        return samples, kept

    def _indices_of(self, work: IndexWork) -> Sequence[object]:
        """They may be any iterable or, for `__getitems__`, anything. Only a list is indexed."""
        if not self._settings.batched:
            return [work.indices]
        indices = cast("Sequence[object]", work.indices)
        return indices[:] if indices.__class__ is Rows else indices

    def _in_bulk(self) -> bool:
        # A Subset always has `__getitems__`, which would hide which sample failed.
        return self._settings.batched and bool(getattr(self._innermost, "__getitems__", None))

    def _fetch_one(self, key: int, position: int, index: object) -> object:
        self._seed(key, position, index)
        if not self._settings.retries:
            return self._dataset[index]
        return self._retrying(lambda: self._dataset[index])

    def _fetch_all(self, work: IndexWork, indices: Sequence[object], skipped: Skipped) -> Fetched:
        def fetch(some: object) -> Sequence[object]:
            samples = self._retrying(functools.partial(self._call_getitems, some))
            return cast("Sequence[object]", samples)  # or whatever else `collate_fn` takes

        can_list = hasattr(indices, "__len__") and hasattr(indices, "__iter__")
        first = next(iter(indices), None) if can_list and self._settings.seeded else None
        try:
            self._seed(work.key, work.position, first)
            return fetch(indices), indices
        except Exception as error:
            if not (self._settings.skips_errors and can_list):
                blame(error, indices)
                raise
        sound: list[object] = []
        # The search must leave later draws as they were, but a thread shares the generators.
        with borrowed_globals() if self._owns_globals() else contextlib.nullcontext():
            for index in indices:
                try:
                    self._call_getitems([index])
                    sound.append(index)
                except Exception as error:
                    self._skip_or_raise(error, index, skipped)
        self._seed(work.key, work.position, None if skipped else first)
        try:
            return fetch(sound) if sound else [], sound
        except Exception as error:
            blame(error, sound)
            raise

    def _call_getitems(self, indices: object) -> object:
        return self._dataset.__getitems__(indices)

    def _owns_globals(self) -> bool:
        return not self._replica.on_thread

    def _retrying(self, call: Callable[[], object]) -> object:
        return with_retries(call, self._settings.retries, globals_too=self._owns_globals())

    def _seed(self, key: int, position: int, index: object) -> None:
        if self._settings.seeded:
            reseed(sample_key(key, position, index))

    def _skip_or_raise(self, error: Exception, index: object, skipped: Skipped) -> None:
        blame(error, [index])
        if not self._settings.skips_errors:
            raise error
        skipped.append((name_indices([index]), error))


def fetch_in_turn(dataset: Any, indices: Sequence[object]) -> list[object]:  # Any: as `Replica`
    unread = iter(indices)
    try:
        return [dataset[index] for index in unread]
    except Exception as error:
        blame(error, [indices[-1 - len(list(unread))]])
        raise


def loading_failed(error: Exception, started: float) -> LoaderReply:
    seconds = time.perf_counter() - started
    return Reply("failed", started=started, fetch_seconds=seconds, error=error)


def collation_failed(
    error: Exception, samples: Sequence[object], indices: Sequence[object], started: float
) -> LoaderReply:
    if indices.__class__ is list:
        name_samples(error, samples, indices)
    add_note(error, f"Raised while collating {name_indices(indices)}.")
    return Reply("failed", started=started, error=error)


def sample_key(key: int, position: int, index: object) -> int:
    # The index keeps apart ranks that each count positions from 0 with their own sampler.
    is_number = issubclass(type(index), _INTEGERS)
    return mix(key, position, int(cast("int", index)) if is_number else 0)


def fetches_in_bulk(dataset: object) -> bool:
    """Whether one call loads a batch, so that its samples cannot be loaded apart."""
    innermost = under_subsets(dataset)[0]
    return bool(getattr(innermost, "__getitems__", None)) or TensorGather.of(dataset) is not None


def name_indices(indices: object) -> str:
    if not (hasattr(indices, "__len__") and hasattr(indices, "__iter__")):
        return f"samples {reprlib.repr(indices)}"
    listed = list(cast("Iterable[object]", indices))  # checked just above
    shown = [str(i) if hasattr(i, "__index__") else reprlib.repr(i) for i in listed[:_SHOWN]]
    more = f" and {len(listed) - _SHOWN} more" if len(listed) > _SHOWN else ""
    return f"sample{'s' * (len(listed) != 1)} {', '.join(shown)}{more}"


def blame(error: BaseException, indices: object) -> None:
    add_note(error, f"Raised while loading {name_indices(indices)}.")


def _part_reply(
    work: IndexWork, samples: Sequence[object], started: float, *, whole: bool
) -> LoaderReply:
    """Samples that might not come out of a pickle as they went in are left to be loaded again."""
    seconds = time.perf_counter() - started
    if not (whole and _is_plain_data(samples)):
        return Reply("nothing", started=started, fetch_seconds=seconds)
    by_place = {work.position + n * work.stride: sample for n, sample in enumerate(samples)}
    return Reply("batch", lambda: by_place, len(samples), started, seconds)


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
