"""Gets the samples of one batch from a map-style dataset.

A *load* is one call of the dataset: for a sample or, through `__getitems__`, for a batch. Awaiting,
seeding and retrying each wrap a load, and know nothing of each other.
"""

import contextlib
import inspect
import reprlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np

from typedmp._engine import BeforeSample
from typedmp._errors import add_note
from typedmp._loader.fetchers.event_loop import EventLoop
from typedmp._loader.fetchers.retrying import with_retries
from typedmp._random import KeyedGenerators, borrowed_globals, mix, owns_globals, reseed

_SHOWN = 64
_INTEGERS = (int, np.integer)

Load: TypeAlias = Callable[[int, object], object]
"""Given a key for its random draws and an index, or a list of them, returns the result."""

Skipped: TypeAlias = Sequence[tuple[str, BaseException]]
Fetched: TypeAlias = tuple[Sequence[object], Sequence[object], Skipped]
"""A batch's samples, the indices of those, and the samples that were left out."""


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
    is_part: bool = False
    """If so, the result is the samples by their places, for another task's `loaded`."""
    loaded: Mapping[int, object] | None = None

    def part(self, offset: int, indices: list[object]) -> "IndexWork":
        """Some of its samples, from that one on, with the keys that they have in the whole."""
        return IndexWork(self.key, self.position + offset * self.stride, self.stride, indices)

    def key_of(self, offset: int, index: object) -> int:
        number = int(cast("int", index)) if issubclass(type(index), _INTEGERS) else 0
        return mix(self.key, self.position + offset * self.stride, number)


def awaiting(load: Load, loop: EventLoop) -> Load:
    def call(key: int, request: object) -> object:
        result = load(key, request)
        return loop.run(result) if inspect.isawaitable(result) else result

    return call


def seeding(load: Load, kept: Callable[[object], KeyedGenerators]) -> Load:
    def call(key: int, request: object) -> object:
        reseed(key)
        kept(request).seed(key)
        return load(key, request)

    return call


def retrying(load: Load, retries: int) -> Load:
    return lambda key, request: with_retries(lambda: load(key, request), retries)


def plainly(
    dataset: Any,  # Any: anything with `__getitem__`
    indices: list[object],
    before_sample: BeforeSample | None,
) -> Fetched:
    """As `one_by_one`, for a load that nothing wraps. Keys would cost more than a cheap sample."""
    unread = iter(indices)
    try:
        if before_sample is None:
            return [dataset[index] for index in unread], indices, ()
        samples = [before_sample(index) or dataset[index] for index in unread]
    except Exception as error:
        _blame(error, [indices[-1 - len(list(unread))]])
        raise
    before_sample(None)
    return samples, indices, ()


def one_by_one(
    load: Load,
    work: IndexWork,
    indices: Iterable[object],
    before_sample: BeforeSample | None,
    *,
    skips: bool,
) -> Fetched:
    samples, kept, skipped = list[object](), list[object](), list[tuple[str, BaseException]]()
    for offset, index in enumerate(indices):
        if before_sample is not None:
            before_sample(index)
        try:
            if work.loaded and (position := work.position + offset * work.stride) in work.loaded:
                samples.append(work.loaded[position])
            else:
                samples.append(load(work.key_of(offset, index), index))
            kept.append(index)
        except Exception as error:
            _blame(error, [index])
            if not skips:
                raise
            skipped.append((name_indices([index]), error))
    if before_sample is not None:
        before_sample(None)
    return samples, kept, skipped


def in_bulk(
    load: Load, work: IndexWork, indices: Sequence[object], *, seeded: bool, skips: bool
) -> Fetched:
    """With `skips`, a batch that fails is searched for its bad samples, and loaded without them."""

    def load_all(some: Sequence[object], first: object) -> Sequence[object]:
        try:
            # Or whatever else `collate_fn` takes.
            return cast("Sequence[object]", load(work.key_of(0, first), some))
        except Exception as error:
            _blame(error, some)
            raise

    first = next(iter(indices), None) if seeded and _can_list(indices) else None
    with contextlib.suppress(*[Exception] if skips and _can_list(indices) else []):
        return load_all(indices, first), indices, ()
    # The search must leave later draws as they were.
    with borrowed_globals() if owns_globals() else contextlib.nullcontext():
        singly: Load = lambda key, index: load(key, [index])  # noqa: E731  # too short for a def
        _, sound, skipped = one_by_one(singly, work, indices, None, skips=True)
    return load_all(sound, None if skipped else first) if sound else [], sound, skipped


def name_indices(indices: object) -> str:
    if not _can_list(indices):
        return f"samples {reprlib.repr(indices)}"
    listed = list(cast("Iterable[object]", indices))  # checked just above
    shown = [str(i) if hasattr(i, "__index__") else reprlib.repr(i) for i in listed[:_SHOWN]]
    more = f" and {len(listed) - _SHOWN} more" if len(listed) > _SHOWN else ""
    return f"sample{'s' * (len(listed) != 1)} {', '.join(shown)}{more}"


def _can_list(indices: object) -> bool:
    return hasattr(indices, "__len__") and hasattr(indices, "__iter__")


def _blame(error: BaseException, indices: object) -> None:
    add_note(error, f"Raised while loading {name_indices(indices)}.")
