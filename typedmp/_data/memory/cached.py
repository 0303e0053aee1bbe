"""`cached`: a map-style dataset whose samples are loaded once, for all workers and epochs."""

import inspect
import math
import operator
import os
import reprlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast, overload

from torch.utils.data import Dataset, IterableDataset

from typedmp._data.memory import entries
from typedmp._data.memory.random_draws import DrawCheck
from typedmp._data.memory.spot_checks import Load, SpotChecks
from typedmp._data.memory.store import SampleStore
from typedmp._data.shapes import DeclaredMap, Indexed
from typedmp._errors import add_note
from typedmp._torch.loader import loads_in_bulk, under_subsets

T = TypeVar("T")
U = TypeVar("U")
T_co = TypeVar("T_co", covariant=True)

# Any: an index is whatever the sampler yields, and only the wrapped dataset knows what it takes.
_Index: TypeAlias = Any
_LoadMany: TypeAlias = Callable[[Sequence[_Index]], list[T]]
_Folder: TypeAlias = str | os.PathLike[str] | None


@overload
def cached(
    dataset: DeclaredMap[T],
    *,
    megabytes: float | None = 4096,
    folder: _Folder = None,
    key: str | None = None,
) -> "CachedDataset[T]": ...
@overload
def cached(
    dataset: Indexed[T],
    *,
    megabytes: float | None = 4096,
    folder: _Folder = None,
    key: str | None = None,
) -> "CachedDataset[T]": ...
def cached(
    dataset: object,
    *,
    megabytes: float | None = 4096,
    folder: _Folder = None,
    key: str | None = None,
) -> "CachedDataset[object]":
    """Wrap a map-style dataset so that each sample is loaded once, for all workers and epochs.

    A sample is stored the first time that any worker loads it. From then on it is rebuilt from
    the cache, as a new object each time. Put random augmentation after the cache, with `.map`. The
    result has the dataset's attributes, such as `classes`.

    Up to eight samples are loaded an extra time, and compared. Reading a sample raises `ValueError`
    if the samples are random or follow `set_epoch`, or if `folder` holds those of another dataset.

    Args:
        dataset: A dataset with a length and integer indices, whose samples can be pickled.
        megabytes: The most MiB to store, or None for no limit. A full cache keeps what it has, and
            the other samples are loaded in every epoch. The index takes up to 24 more bytes for
            each sample of the dataset.
        folder: Where to keep the cache, so that it outlives the run and serves every rank. By
            default it is kept in shared memory.
        key: Required with `folder`. Any text that changes whenever the samples would, such as
            `"train-v2-224px"`.

    Raises:
        TypeError: `dataset` is iterable-style, has no length, or has an `async` `__getitem__`.
        ValueError: `megabytes` is negative, only one of `folder` and `key` is given, or the
            folder's cache has another key, length or format.
        PermissionError: Another user could have written to the folder.
        OSError: The folder's file system is full, or has no locks.

    Example:
        >>> from typedmp import cached
        >>> class Squares:
        ...     loads = 0
        ...     def __len__(self) -> int:
        ...         return 100
        ...     def __getitem__(self, index: int) -> int:
        ...         self.loads += 1
        ...         return index**2
        >>> squares = cached(Squares()).map(str)
        >>> epochs = [list(squares) for _ in range(10)]
        >>> squares[3], squares.loads <= 100 + 8
        ('9', True)
    """
    kind = type(dataset)
    if issubclass(kind, IterableDataset) or not hasattr(kind, "__getitem__"):
        raise TypeError(f"cached() takes a map-style dataset, which {kind.__name__} is not")
    if not hasattr(kind, "__len__"):
        raise TypeError(f"cached() needs the dataset's length, but {kind.__name__} has no __len__")
    if inspect.iscoroutinefunction(getattr(type(under_subsets(dataset)[0]), "__getitem__", None)):
        raise TypeError(f"cached() cannot wrap {kind.__name__}, whose __getitem__ is async")
    # The casts: callers may be unchecked.
    if megabytes is not None and (isinstance(cast("object", megabytes), str) or not megabytes >= 0):
        raise ValueError(f"megabytes is a number or None, and cannot be {megabytes!r}")
    if not isinstance(cast("object", key), str | None):
        raise ValueError(f"key is text, and cannot be {reprlib.repr(key)}")
    if (folder is None) != (key is None):
        raise ValueError(
            "folder and key go together. The key is any text that changes whenever the samples"
            " would, such as 'train-v2-224px': it keeps a later run from reading stale samples."
        )
    limit = math.inf if megabytes is None else megabytes * 2**20
    path = None if folder is None else Path(folder).expanduser().absolute()
    wrapped: Any = dataset  # Any: checked above
    return CachedDataset(wrapped, SampleStore(len(wrapped), limit, path, key))


class _DatasetWrapper(Dataset[T_co], ABC):
    """A dataset with one sample for each of the dataset inside it."""

    dataset: Any
    """The wrapped dataset. `Any`, so that its own attributes can be reached."""

    def __len__(self) -> int:
        return len(self.dataset)

    @abstractmethod
    def __getitem__(self, index: _Index) -> T_co: ...

    def __iter__(self) -> Iterator[T_co]:
        return map(self.__getitem__, range(len(self)))

    def __getattr__(self, name: str) -> Any:  # Any: the wrapped dataset's type is not kept
        # A forwarded special method, such as `__getitems__`, would go around this wrapper.
        if name.startswith("_") or name == "dataset":
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return getattr(self.dataset, name)

    def map(self, fn: Callable[[T_co], U]) -> "MappedDataset[U]":
        """Return a dataset that calls `fn` on a sample each time that it is read.

        What `fn` returns is not cached, so this is the place for random augmentation.

        Args:
            fn: Takes one sample, which it may change in place.

        Raises:
            TypeError: `fn` cannot be called.

        Example:
            >>> from typedmp import cached
            >>> list(cached(["a", "bc"]).map(len))
            [1, 2]
        """
        if not callable(cast("object", fn)):  # callers may be unchecked
            raise TypeError(f"map takes a function, not {reprlib.repr(fn)}")
        return MappedDataset(self, fn)

    @property
    def __getitems__(self) -> _LoadMany[T_co] | None:
        return self._load_many if loads_in_bulk(self.dataset) else None

    @abstractmethod
    def _load_many(self, indices: Sequence[_Index]) -> list[T_co]: ...


class MappedDataset(_DatasetWrapper[T_co]):
    """What `.map(fn)` returns: a dataset whose samples have gone through `fn`."""

    def __init__(self, dataset: _DatasetWrapper[T], fn: Callable[[T], T_co]) -> None:
        self.dataset = dataset
        self.fn: Callable[[Any], T_co] = fn  # Any: `T`, which the class does not keep

    def __getitem__(self, index: _Index) -> T_co:
        return self.fn(self.dataset[index])

    def _load_many(self, indices: Sequence[_Index]) -> list[T_co]:
        return [self.fn(sample) for sample in self.dataset.__getitems__(indices)]


class CachedDataset(_DatasetWrapper[T_co]):
    """What `cached` returns."""

    def __init__(self, dataset: Indexed[T_co], store: SampleStore) -> None:
        self.dataset = dataset
        self._store = store
        self._checks = SpotChecks(dataset, store)

    def __repr__(self) -> str:
        store = self._store
        return (
            f"<cached {type(self.dataset).__name__}: {store.used_bytes() / 2**20:,.1f} of"
            f" {round(store.limit / 2**20, 1):,.12g} MiB used in {store.folder or 'memory'}>"
        )

    def __getitem__(self, index: _Index) -> T_co:
        position = self._position(index) if self._checks.are_over else None
        if position is not None and (entry := self._store.get(position)) is not None:
            return self._decode(position, entry)
        return self._read([index], self._load_each)[0]

    def _load_many(self, indices: Sequence[_Index]) -> list[T_co]:
        return self._read(indices, self._load_together)

    def _load_each(self, indices: Sequence[_Index]) -> list[T_co]:
        return [self.dataset[index] for index in indices]

    def _load_together(self, indices: Sequence[_Index]) -> list[T_co]:
        loaded = self.dataset.__getitems__(list(indices))
        if not issubclass(loaded.__class__, list) or len(loaded) != len(indices):
            raise TypeError(
                f"cached() needs {type(self.dataset).__name__}.__getitems__ to return a list"
                " with one sample for each index"
            )
        return cast("list[T_co]", loaded)  # checked just above

    def _read(self, indices: Sequence[_Index], load: _LoadMany[T_co]) -> list[T_co]:
        try:
            return self._read_checked(indices, load)
        finally:
            self._checks.after_load()

    def _read_checked(self, indices: Sequence[_Index], load: _LoadMany[T_co]) -> list[T_co]:
        def load_one(position: int) -> T_co:
            return load([position])[0]

        if not self._checks.may_use_store(load_one):
            return load(indices)
        samples = self._stored(dict(enumerate(indices)))
        if samples:
            self._checks.before_hit(load_one)
        if len(samples) < len(indices):
            missing = {place: i for place, i in enumerate(indices) if place not in samples}
            draws = None if self._store.is_full() else self._checks.watch_draws()
            loaded = load(list(missing.values()))
            if draws is not None:
                self._keep(list(missing.values()), loaded, draws, load_one)
            # Give the cache's copy even now: a change to the dataset's own would fail a spot check.
            samples |= dict(zip(missing, loaded, strict=True)) | self._stored(missing)
        return [samples[place] for place in range(len(indices))]

    def _stored(self, indices: Mapping[int, _Index]) -> dict[int, T_co]:
        """Return the samples that the cache has, under the same keys as their indices."""
        samples: dict[int, T_co] = {}
        for place, index in indices.items():
            position = self._position(index)
            if position is not None and (entry := self._store.get(position)) is not None:
                samples[place] = self._decode(position, entry)
        return samples

    def _position(self, index: _Index) -> int | None:
        """Return the index as a row of the cache, if it is one."""
        dimensions: int = getattr(index, "ndim", 0)
        if dimensions or not hasattr(index, "__index__"):
            return None
        position = operator.index(index)
        if position < 0:
            position += len(self)
        return position if 0 <= position < self._store.length else None

    def _decode(self, position: int, entry: memoryview) -> T_co:
        try:
            return cast("T_co", entries.decode(entry))  # it was made from one
        except Exception as error:
            if (folder := self._store.folder) is not None:
                advice = "If its classes have changed, delete the folder or use another."
                add_note(error, f"Sample {position} in the cache {folder} does not load. {advice}")
            raise

    def _keep(
        self, indices: Sequence[_Index], samples: Sequence[object], draws: DrawCheck, load: Load
    ) -> None:
        name, is_checked = type(self.dataset).__name__, False
        for index, sample in zip(indices, samples, strict=True):
            if (position := self._position(index)) is None:
                self._checks.warn(
                    "indices",
                    f"cached() stores only the samples 0 to {self._store.length - 1} of {name}, so"
                    f" the index {reprlib.repr(index)} and others like it are loaded every time.",
                )
                continue
            try:
                parts = entries.encode(sample, portable=self._store.folder is not None)
            except Exception as error:
                add_note(error, f"cached() cannot store sample {position} of {name}.")
                raise
            # The samples were loaded together, so the first one answers for all.
            if not (is_checked or self._checks.may_keep(position, parts, draws, load)):
                return
            is_checked = True
            try:
                self._store.add(position, parts)
            except OSError as error:
                self._checks.warn(
                    "writes",
                    f"cached() could not store a sample of {name} ({error}). It keeps what it has,"
                    " and loads the rest in every epoch. Free some space, or lower megabytes.",
                )
