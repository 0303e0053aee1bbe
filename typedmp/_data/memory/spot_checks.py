"""Finds out, by loading a few samples again, whether a cache would give what its dataset gives.

The checks run where samples are loaded anyway, which is usually in a worker. A load in the training
process could open a file there that the dataset means each worker to open for itself.
"""

import contextlib
import warnings
from collections.abc import Callable
from numbers import Integral
from typing import TypeAlias

from torch import Tensor

from typedmp._data.comparing import differ
from typedmp._data.memory import entries
from typedmp._data.memory.random_draws import DrawCheck
from typedmp._data.memory.store import SampleStore
from typedmp._errors import LoaderWarning
from typedmp._ipc import attribute_paths
from typedmp._random import kept_generators

Load: TypeAlias = Callable[[int], object]

_LOADS_OF_A_CHECK = 3
_MOVE_RANDOM_STEPS = "Move random steps after the cache: cached(dataset).map(augment)."
_MOVE_EPOCH_STEPS = "Cache only what is the same in every epoch, and put set_epoch on a wrapper."


class SpotChecks:
    """The checks of one cache. Each raises `ValueError` if the cache would give wrong samples."""

    def __init__(self, dataset: object, store: SampleStore) -> None:
        self._name = type(dataset).__name__
        self._store = store
        self.are_over = False
        """Whether a stored sample can be given with no further check."""
        self._generators = kept_generators(dataset, "dataset")
        self._with_set_epoch = [
            each for _, each in attribute_paths(dataset) if hasattr(type(each), "set_epoch")
        ]
        self._assigned: dict[tuple[int, str], object] = {}
        """What has been assigned to those between two loads, as `set_epoch` does."""
        self.after_load()

    def after_load(self) -> None:
        """What a dataset assigns while it loads, such as a file that it opens, starts no check."""
        self._attributes = [_attributes(each).copy() for each in self._with_set_epoch]

    def may_use_store(self, load: Load) -> bool:
        """Compare what is stored with the dataset: at the first use, and after each `set_epoch`."""
        epochs: list[object] = [*map(_epochs_of, self._with_set_epoch), *self._assignments()]
        usable = self._store.verdicts.once(f"epochs {epochs}", lambda: self._compare_stored(load))
        if not usable and any(epochs):
            self.warn(
                "epochs",
                f"{self._name} keeps something that set_epoch gives it. Its samples have not"
                " changed so far, but cached() cannot know that they never will, and loads them"
                f" anew from now on. {_MOVE_EPOCH_STEPS}",
            )
        return usable or not any(epochs)

    def before_hit(self, load: Load) -> None:
        """The first sample that is asked for again usually marks the second epoch."""
        self._store.verdicts.once("first hit", lambda: self._compare_stored(load, again=False))
        self.are_over = not self._with_set_epoch

    def watch_draws(self) -> DrawCheck:
        return DrawCheck(self._generators)

    def may_keep(self, position: int, parts: entries.Parts, draws: DrawCheck, load: Load) -> bool:
        """Whether a sample that has just been loaded would be the same the next time."""
        verdicts = self._store.verdicts
        if not (used := " and ".join(draws.used())):
            verdicts.once("first load", lambda: self._repeat(position, parts, load))
            return True
        if verdicts.once(used, lambda: self._is_seeded(position, parts, used, load)):
            draws.put_back()  # later draws must not depend on whether the sample was in the cache
            return True
        self.warn(
            "draws",
            f"A sample of {self._name} drew random numbers from {used}. cached() does not store"
            f" such samples, so they are loaded in every epoch. {_MOVE_RANDOM_STEPS}",
        )
        return False

    def warn(self, topic: str, text: str) -> None:
        """Give a warning once, among all the cache's processes."""
        if self._store.verdicts.is_first(f"warning of {topic}"):
            warnings.warn(text, LoaderWarning, stacklevel=2)

    def _assignments(self) -> list[object]:
        for number, (dataset, before) in enumerate(
            zip(self._with_set_epoch, self._attributes, strict=True)
        ):
            for name, value in _attributes(dataset).items():
                if value is not before.get(name) and "epoch" not in name:
                    is_plain = type(value) in (bool, int, float, str)
                    self._assigned[number, name] = value if is_plain else id(value)
        return [*sorted(self._assigned.items())]

    def _repeat(self, position: int, parts: entries.Parts, load: Load) -> bool:
        """A generator that `__getitem__` makes for itself shows only in the samples."""
        entry = b"".join(parts)
        for _ in range(1 if self._with_set_epoch else _LOADS_OF_A_CHECK):
            if self._store.verdicts.take_load() and self._loads_otherwise(position, entry, load):
                raise ValueError(self._is_random(position, "is random"))
        return True

    def _is_seeded(self, position: int, parts: entries.Parts, used: str, load: Load) -> bool:
        """Whether the dataset seeds the generators that it draws from, as by the sample's index."""
        entry, draws = b"".join(parts), self.watch_draws()
        try:
            while self._store.verdicts.take_load():
                if self._loads_otherwise(position, entry, load):
                    raise ValueError(self._is_random(position, f"draws random numbers from {used}"))
                if not draws.used():  # both loads have left each generator in the same state
                    return True
        finally:
            draws.put_back()
        return False

    def _is_random(self, position: int, cause: str) -> str:
        return (
            f"Sample {position} of {self._name} {cause}: two loads of it differ, and cached() would"
            f" repeat the first in every epoch. {_MOVE_RANDOM_STEPS}"
        )

    def _compare_stored(self, load: Load, *, again: bool = True) -> bool:
        """Return False if there are samples to compare, but no extra load is left."""
        store = self._store
        positions = store.some_positions(_LOADS_OF_A_CHECK)
        if positions and not store.verdicts.is_first("comparison"):
            positions = positions[:1] if again else []
        draws = self.watch_draws()
        try:
            for number, position in enumerate(positions):
                if not store.verdicts.take_load():
                    return number > 0
                entry = store.get(position)
                if entry is not None and self._loads_otherwise(position, bytes(entry), load):
                    raise ValueError(self._is_stale(position))
        finally:
            draws.put_back()
        return True

    def _is_stale(self, position: int) -> str:
        folder = self._store.folder
        causes = [f"The dataset has changed, or its samples are random. {_MOVE_RANDOM_STEPS}"]
        if self._with_set_epoch:
            causes.insert(0, f"Its samples follow set_epoch. {_MOVE_EPOCH_STEPS}")
        if folder is not None:
            way_out = "Use another folder, or delete its typedmp-cache.* files."
            causes.insert(0, f"{folder} holds another dataset's samples, or older ones. {way_out}")
        problem = f"Sample {position} of {self._name} is not the one that cached() has stored. "
        return problem + "\nOr: ".join(causes)

    def _loads_otherwise(self, position: int, entry: bytes, load: Load) -> bool:
        """A sample that fails to load, or differs from its own copy, cannot be compared."""
        with contextlib.suppress(Exception):
            # Both go through the cache's pickle, which may leave parts of an object out.
            parts = entries.encode(load(position), portable=self._store.folder is not None)
            if (fresh := b"".join(parts)) != entry:
                old, copy, new = (
                    entries.decode(memoryview(bytearray(each))) for each in (entry, entry, fresh)
                )
                return differ(old, new) and not differ(old, copy)
        return False


def _attributes(dataset: object) -> dict[str, object]:
    return getattr(dataset, "__dict__", {})


def _epochs_of(dataset: object) -> list[int]:
    """The numbers that a dataset keeps under names such as `epoch` and `_current_epoch`."""
    attributes = _attributes(dataset)
    # To reach persistent workers, the number may lie in a tensor or a `multiprocessing.Value`.
    kept = (getattr(each, "value", each) for name, each in attributes.items() if "epoch" in name)
    numbers = (each.sum().item() if isinstance(each, Tensor) else each for each in kept)
    return [int(each) for each in numbers if isinstance(each, Integral)]
