"""Streams of other libraries that are made of shards: Hugging Face's and webdataset's.

Neither library is imported here. A program that has such a stream has imported it.
"""

import copy
import random
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any, Protocol

from typedmp._random import mix

# Any, throughout this file: the libraries' objects, which have no types.


class OwnShards(Protocol):
    """A stream of which each part can be read without reading the others."""

    @property
    def most_parts(self) -> int | None:
        """Into how many parts it can be split, if there is a limit."""
        ...

    @property
    def shuffles(self) -> bool:
        """Whether it changes its own order."""
        ...

    def part(self, index: int, count: int, key: int) -> Iterable[Any]:
        """Part `index` of `count`. `key` is the same for all parts, and seeds the shuffles."""
        ...

    def start(self) -> Iterable[Any]:
        """Items that are the same on all ranks if those have the same stream."""
        ...


def is_known_stream(stream: object) -> bool:
    return is_hugging_face(stream) or _is_webdataset(stream)


def own_shards(stream: object, *, over_ranks: bool) -> OwnShards | None:
    """How to split `stream`, if we know that. `over_ranks` says that we split it among ranks."""
    if is_hugging_face(stream):
        return _HuggingFace.of(stream, over_ranks)
    return _WebDataset.of(stream, over_ranks) if _is_webdataset(stream) else None


def is_hugging_face(stream: object) -> bool:
    return type(stream) is getattr(sys.modules.get("datasets"), "IterableDataset", None)


def _is_webdataset(stream: object) -> bool:
    pipeline = getattr(sys.modules.get("webdataset"), "DataPipeline", None)
    return pipeline is not None and getattr(type(stream), "__iter__", None) is pipeline.__iter__


def state_loses_samples(stream: object) -> bool:
    """Whether its `state_dict` leaves out a buffer, as that of a Hugging Face shuffle does."""
    return any(type(step).__name__ == "BufferShuffledExamplesIterable" for step in _steps(stream))


def _steps(stream: object) -> Iterator[object]:
    """The steps in a Hugging Face stream."""
    waiting: list[Any] = [getattr(stream, "__dict__", {}).get("_ex_iterable")]
    while waiting:
        if (step := waiting.pop()) is not None:
            yield step
            waiting += [getattr(step, "ex_iterable", None), *getattr(step, "ex_iterables", ())]


_SPLITTABLE_STEPS = {
    "SelectColumnsIterable",
    *(
        f"{name}ExamplesIterable"
        for name in (
            *("", "Arrow", "RebatchedArrow", "Formatted", "Mapped", "Filtered", "Repeat"),
            *("BufferShuffled", "InterleavedShards", "VerticallyConcatenatedMultiSources"),
        )
    ),
}
"""These give the same samples part by part. `take` or `interleave_datasets` would stop in each."""


def _is_splittable(step: object) -> bool:
    """Not if each part would number its rows from 0, or drop a short batch of its own."""
    counts = any(getattr(step, option, False) for option in ("with_indices", "drop_last_batch"))
    return type(step).__name__ in _SPLITTABLE_STEPS and not counts


@dataclass(frozen=True)
class _HuggingFace:
    """A `datasets.IterableDataset`."""

    stream: Any

    @classmethod
    def of(cls, stream: Any, over_ranks: bool) -> OwnShards | None:
        by_node = getattr(stream, "_distributed", None)
        if over_ranks and by_node is not None and by_node.world_size > 1:
            raise ValueError(
                "split_dataset_by_node has already given this rank its share of the stream, and "
                "splitting it again would lose samples. Leave out that call, or distributed=."
            )
        needs_all_samples = not all(map(_is_splittable, _steps(stream)))
        needs_whole_shards = getattr(by_node, "strategy", None) == "shards"
        if needs_all_samples or needs_whole_shards or getattr(stream, "num_shards", 0) < 2:
            return None
        return cls(stream)

    @property
    def most_parts(self) -> int:
        return int(self.stream.num_shards)

    @property
    def shuffles(self) -> bool:
        return state_loses_samples(self.stream)

    def part(self, index: int, count: int, key: int) -> Iterable[Any]:
        part: Any = self.stream.shard(count, index, contiguous=False)
        part.set_epoch(self.stream.epoch)
        samples: Iterable[Any] = part
        return samples

    def start(self) -> Iterable[Any]:
        return self.part(0, self.most_parts, 0)


_WORKER_STAGES = {"split_by_worker", "check_empty", "non_empty"}
_RANK_STAGES = {"split_by_node", "single_node_only"}
_SHUFFLES = {"_shuffle", "detshuffle"}
_OPENERS = {"StreamingOpen", "FileCache", "url_opener", "tarfile_samples"}
_SAMPLE_MAKERS = {"group_by_keys", "tarfile_samples"}


def _name(stage: Any) -> str:
    """The name of one of webdataset's own stages, or nothing for one of the user's."""
    inner = getattr(stage, "f", stage)
    named: Any = inner if hasattr(inner, "__name__") else inner.__class__
    return named.__name__ if str(named.__module__).startswith("webdataset") else ""


@dataclass(frozen=True)
class _WebDataset:
    """A `webdataset.DataPipeline`: a list of tar files, and the stages that follow it."""

    stream: Any
    stages: list[Any]
    """Without those that split it in the ways that we take over."""
    most_parts = None

    @classmethod
    def of(cls, stream: Any, over_ranks: bool) -> OwnShards | None:
        ours = _WORKER_STAGES | _RANK_STAGES if over_ranks else _WORKER_STAGES
        stages = [stage for stage in stream.pipeline if _name(stage) not in ours]
        first, *names = map(_name, stages or [None])
        opener = next((name for name in names if name not in _SHUFFLES | _RANK_STAGES), None)
        is_known = first in ("SimpleShardList", "ResampledShards") and opener in _OPENERS
        is_sliced = any(getattr(stage, "f", None) is islice for stage in stages)  # in each part
        can_split = is_known and _SAMPLE_MAKERS & set(names) and not is_sliced
        return cls(stream, stages) if can_split else None

    @property
    def shuffles(self) -> bool:
        return bool(_SHUFFLES & set(map(_name, self.stages)))

    def part(self, index: int, count: int, key: int) -> Iterable[Any]:
        part = copy.copy(self.stream)
        files, *stages = self.stages
        if part.nsamples > 0:
            if not (share := len(range(index, part.nsamples, count))):
                return ()
            part.nsamples = share
        # webdataset's split by node, which the user may have left in, comes before ours.
        by_node = [stage for stage in stages if _name(stage) in _RANK_STAGES]
        stages = [stage for stage in stages if _name(stage) not in _RANK_STAGES]
        if _name(files) == "ResampledShards":
            head = [_resampled(files, index, count, key), *by_node]
            if files.nshards <= index:
                return ()
        else:
            urls = [{"url": url} for url in files.urls]
            for stage in by_node:
                urls = list(stage(iter(urls)))
            if files.seed is not None or self.shuffles:
                random.Random(key).shuffle(urls)
            head = [urls]
            if len(urls) >= count:
                head = [urls[index::count]]
            elif count > 1:
                # Each part reads every file, and keeps its own samples before they are decoded.
                names = list(map(_name, stages))
                made = next(at for at, name in enumerate(names) if name in _SAMPLE_MAKERS) + 1
                reading = [stage for stage in stages[:made] if _name(stage) not in _SHUFFLES]
                stages = [*reading, partial(_every_nth, index, count), *stages[made:]]
        seeded = [_seeded(stage, mix(key, index, at)) for at, stage in enumerate(stages)]
        part.pipeline = [*head, *seeded]
        samples: Iterable[Any] = part
        return samples

    def start(self) -> Iterable[Any]:
        urls: list[str] = self.stages[0].urls
        return [len(urls), *urls]


def _every_nth(index: int, count: int, samples: Iterable[Any]) -> Iterator[Any]:
    return islice(samples, index, None, count)


def _resampled(files: Any, index: int, count: int, key: int) -> Any:
    """Files that are drawn with replacement need no split, only other draws in each part."""
    drawn = copy.copy(files)
    drawn.deterministic, drawn.epoch = True, -1
    drawn.worker_seed = partial(_seed_of_part, files.worker_seed, mix(key, index))
    drawn.nshards = len(range(index, files.nshards, count))
    return drawn


def _seed_of_part(worker_seed: Any, key: int) -> int:
    return mix(key, worker_seed())


def _seeded(stage: Any, key: int) -> Any:
    """A shuffle that `key` decides. webdataset's own seed comes from a clock, or a count."""
    if _name(stage) not in _SHUFFLES:
        return stage
    seeded = copy.copy(stage)
    if _name(stage) == "detshuffle":
        seeded.seed, seeded.epoch = key, -1
    else:
        seeded.kw = {**stage.kw, "seed": None, "rng": random.Random(key)}
    return seeded
