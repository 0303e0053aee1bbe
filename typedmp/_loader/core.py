"""The behaviour of `DataLoader`: torch's constructor in front of our engine."""

# The loader and its iterator use each other's private names, as torch's do.
# pyright: reportPrivateUsage=false

import copy
import dataclasses
import functools
import math
import operator
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from multiprocessing.context import BaseContext
from typing import Any, Generic, Literal, Self

import torch
import torch.utils.data
from typing_extensions import TypeVar

from typedmp._data import default_collate, default_convert
from typedmp._engine import LoaderStats, find_budget
from typedmp._loader import attributes
from typedmp._loader.iterator import LoaderIterator
from typedmp._loader.options import OPTION_NAMES, AutoWorkers, Options
from typedmp._loader.sources import kinds
from typedmp._loader.sources.pipe import is_pipe
from typedmp._loader.start import KeptWorkers
from typedmp._loader.state import LoaderState
from typedmp._torch.loader import index_sampler_of

# Any: where the arguments do not say what a sample or a batch is.
S_co = TypeVar("S_co", covariant=True, default=Any)
B_co = TypeVar("B_co", covariant=True, default=Any)


def _any_override_fits(method: Callable[..., None]) -> Callable[..., None]:
    """Hide a method's parameters from checkers, since subclasses override it with narrower ones."""
    return method


class LoaderCore(torch.utils.data.DataLoader[S_co], Generic[S_co, B_co]):
    """The methods of `DataLoader`, apart from the overloads that infer its types."""

    prefetch_factor: int | None
    # Lightning rebuilds a loader from plain attributes that have its parameters' names.
    seed: int | None
    skip_errors: int
    worker_restarts: int
    worker_method: Literal["multiprocessing", "thread"]
    device: torch.device | str | None
    distributed: object
    uneven: Literal["pad", "drop", "keep"]
    concurrency: int
    retries: int
    snapshot_every_n_steps: int | None
    max_cores: float | None
    max_memory: int | None
    trace: str | os.PathLike[str] | None
    strict_resume: bool

    def __init__(
        self,
        dataset: Any,  # Any: `DataLoader` has an overload for each kind
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[object] | None = None,
        batch_sampler: Iterable[Any] | None = None,  # Any: each batch is any iterable of indices
        num_workers: int | Literal["auto"] = 0,
        collate_fn: Callable[[Any], object] | None = None,  # Any: as for `dataset`
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], object] | None = None,
        multiprocessing_context: BaseContext | str | None = None,
        generator: torch.Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
        seed: int | None = None,
        skip_errors: int = 0,
        worker_restarts: int = 0,
        worker_method: Literal["multiprocessing", "thread"] = "multiprocessing",
        device: torch.device | str | None = None,
        distributed: object = False,
        uneven: Literal["pad", "drop", "keep"] = "pad",
        concurrency: int = 1,
        retries: int = 0,
        snapshot_every_n_steps: int | None = 1,
        max_cores: float | None = None,
        max_memory: int | None = None,
        trace: str | os.PathLike[str] | None = None,
        strict_resume: bool = True,
    ) -> None:
        given = {name: value for name, value in locals().items() if name in OPTION_NAMES}
        batched = batch_size is not None or batch_sampler is not None
        if collate_fn is None:
            collate_fn = default_collate if batched else default_convert
        stock: Any = super()  # Any: torch types these parameters more narrowly than it uses them
        stock.__init__(
            dataset,
            batch_size,
            None if is_pipe(dataset) else shuffle,
            sampler,
            batch_sampler,
            _worker_count(num_workers, max_cores),
            collate_fn,
            pin_memory,
            drop_last,
            timeout,
            worker_init_fn,
            multiprocessing_context,
            generator,
            prefetch_factor=prefetch_factor,
            persistent_workers=persistent_workers,
            pin_memory_device=pin_memory_device,
            in_order=in_order,
        )
        taken = vars(self).get("_typedmp_taken_names")  # `__init__` may be called twice
        if taken is None:
            taken = frozenset(name for name in given if attributes.has_own(self, LoaderCore, name))
        vars(self).update({name: value for name, value in given.items() if name not in taken})
        # These two are replaced and never changed, since a copy of the loader shares them.
        self._typedmp_taken_names: frozenset[str] = taken
        self._typedmp_options: Mapping[str, object] = {
            **given,
            "pipe_shuffle": shuffle,
            "default_prefetch": prefetch_factor is None,
        }
        self._typedmp_state = LoaderState()
        kinds.check(Options.of(self))

    def __setattr__(self, attr: str, val: object) -> None:
        own = vars(self)
        if attr == "num_workers" and "_typedmp_options" in own:
            val = _worker_count(val, self._typedmp_options["max_cores"])
            if self.prefetch_factor is None and isinstance(val, AutoWorkers):
                self.prefetch_factor = 2
        elif attr == "prefetch_factor" and "_typedmp_options" in own:
            own["_typedmp_options"] = {**self._typedmp_options, "default_prefetch": False}
        elif attr in OPTION_NAMES and attr not in own.get("_typedmp_taken_names", OPTION_NAMES):
            if attributes.is_set_by_subclass(self, LoaderCore):
                own["_typedmp_taken_names"] = self._typedmp_taken_names | {attr}
            else:
                own["_typedmp_options"] = {**self._typedmp_options, attr: val}
        super().__setattr__(attr, val)  # pyright: ignore[reportUnknownMemberType]  # torch leaves it untyped

    def __iter__(self) -> LoaderIterator[B_co]:
        """Start the next epoch."""
        stock: Any = super()  # Any: a subclass's `_get_iterator` may return any iterator
        if getattr(self._get_iterator, "__func__", None) is not _OUR_GET_ITERATOR:
            wrapped: LoaderIterator[B_co] = stock.__iter__()
            return wrapped
        # The workers are kept under torch's name, since Lightning assigns None to that to end them.
        # The program gets an iterator of its own, so that dropping it ends the epoch.
        keeper = self._start_epoch(self._kept_workers())
        iterator = keeper._hand_over()
        vars(self)["_iterator"] = keeper if keeper._kept else None
        return iterator

    def __len__(self) -> int:
        """The number of batches in an epoch, on this rank."""
        if not self._typedmp_options["distributed"] and not is_pipe(self.dataset):
            return super().__len__()
        return kinds.batch_count(self._options_of_an_epoch(), self._typedmp_state.shards)

    def set_epoch(self, epoch: int) -> None:
        """Choose the number of the next epoch. Without this call, epochs count up from 0.

        Args:
            epoch: It is also passed to the `set_epoch` of the sampler and the dataset, in
                persistent workers too.
        """
        self._typedmp_state.set_epoch(Options.of(self), operator.index(epoch))

    # Any: a state is plain data of mixed types, and frameworks add keys to it.
    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch delivered, as small, versioned plain data.

        It can be called at any time. It neither pauses nor starts workers.
        """
        return self._typedmp_state.save(lambda: Options.of(self))

    @_any_override_fits
    def load_state_dict(
        self,
        state_dict: Mapping[str, object] | Sequence[Mapping[str, object]],
        *,
        strict: bool | None = None,
    ) -> None:
        """Make the next epoch continue from a saved position.

        Args:
            state_dict: A result of `state_dict()`. To resume a split pipe on another number of
                ranks, a list of every rank's.
            strict: With False, a state that does not fit gives a warning, and the loader goes on
                from the start of the next epoch. By default it is the loader's `strict_resume`.

        Raises:
            StateError: If the state is damaged, is from a newer typedmp, or does not fit this
                loader. The loader is left as it was.
        """
        options = Options.of(self)
        strict = options.strict_resume if strict is None else strict
        self._typedmp_state.load(options, state_dict, strict=strict)

    def stats(self) -> LoaderStats:
        """Counts and times so far. Print the result to see the bottleneck."""
        return self._typedmp_state.stats(Options.of(self), self._kept_workers())

    def close(self) -> None:
        """End every running epoch and all workers. The loader can be iterated again afterwards."""
        kept, vars(self)["_iterator"] = self._kept_workers(), None
        try:
            self._typedmp_state.close()
        finally:
            if kept is not None:
                kept.pool.close()

    def __enter__(self) -> Self:
        """Use the loader in a block, at whose end it is closed."""
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_iterator": None, "_typedmp_state": copy.copy(self._typedmp_state)}

    def check_worker_number_rationality(self) -> None:
        """Warn, as torch does, of more workers than cores."""
        if not isinstance(self.num_workers, AutoWorkers):
            super().check_worker_number_rationality()

    def _get_iterator(self) -> LoaderIterator[B_co]:
        """As in torch: an iterator with new workers of its own."""
        return self._start_epoch(None)

    def _start_epoch(self, kept: KeptWorkers | None) -> LoaderIterator[B_co]:
        options, state = self._options_of_an_epoch(), self._typedmp_state
        kinds.check(options)
        options.check_runnable()
        epoch, kept = state.start(options, kept)
        length = functools.partial(kinds.batch_count, options, state.shards)
        return LoaderIterator(epoch, length, options, kept)

    def _options_of_an_epoch(self) -> Options:
        index_sampler, batched = index_sampler_of(self)
        return dataclasses.replace(Options.of(self), index_sampler=index_sampler, batched=batched)

    def _kept_workers(self) -> KeptWorkers | None:
        keeper: object = vars(self).get("_iterator")
        return keeper._kept if isinstance(keeper, LoaderIterator) else None


_OUR_GET_ITERATOR = vars(LoaderCore)["_get_iterator"]


def _worker_count(given: object, max_cores: object) -> object:
    """`given`, with "auto" as the number of cores that the loader may use."""
    if not isinstance(given, str):
        return given
    if given != "auto":
        raise ValueError(f'num_workers must be a number or "auto", not {given!r}')
    # A bad `max_cores` is refused with the other options.
    cores = max_cores if isinstance(max_cores, int | float) and 0 < max_cores < math.inf else None
    return AutoWorkers(math.ceil(find_budget(cores, None).cores))


def state_of(loader: LoaderCore[object, object]) -> LoaderState:
    state: LoaderState = vars(loader)["_typedmp_state"]
    return state
