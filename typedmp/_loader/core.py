"""The behaviour of `DataLoader`: torch's constructor in front of our engine."""

# The loader and its iterator use each other's private names, as torch's do.
# pyright: reportPrivateUsage=false

import copy
import inspect
import math
import operator
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from multiprocessing.context import BaseContext
from typing import Any, Generic, Literal, Self, cast

import torch
import torch.utils.data
from typing_extensions import TypeVar

from typedmp._data import default_collate, default_convert
from typedmp._engine import MOST_BEHIND, LoaderStats, find_budget
from typedmp._loader.addresses import lookup
from typedmp._loader.checkpoint.format import read
from typedmp._loader.checkpoint.position import Progress
from typedmp._loader.checks.accelerate import check_torchs_loader_will_do
from typedmp._loader.checks.lightning import check_lightning_has_our_callback
from typedmp._loader.iterator import LoaderIterator
from typedmp._loader.options import ADDED, AddedOptions, AutoWorkers, Options, kind_of
from typedmp._loader.sources import kinds
from typedmp._loader.start import KeptWorkers
from typedmp._loader.state import LoaderState
from typedmp._torch.loader import index_sampler_of

# Any: where the arguments do not say what a sample or a batch is.
S_co = TypeVar("S_co", covariant=True, default=Any)
B_co = TypeVar("B_co", covariant=True, default=Any)

_DEFAULTS = {name: getattr(AddedOptions, name) for name in ADDED}


def _any_override_fits(method: Callable[..., None]) -> Callable[..., None]:
    """Hide a method's parameters from checkers, since subclasses override it with narrower ones."""
    return method


class LoaderCore(torch.utils.data.DataLoader[S_co], AddedOptions, Generic[S_co, B_co]):
    """The methods of `DataLoader`, apart from the overloads that infer its types."""

    prefetch_factor: int | None
    _typedmp_on_cluster = False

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
        **added: object,
    ) -> None:
        for name in added.keys() - _DEFAULTS.keys():
            raise TypeError(f"DataLoader.__init__() got an unexpected keyword argument {name!r}")
        given = _DEFAULTS | added
        batched = batch_size is not None or batch_sampler is not None
        if collate_fn is None:
            collate_fn = default_collate if batched else default_convert
        self._typedmp_on_cluster = given["worker_method"] == "ray"  # torch's constructor asks
        stock: Any = super()  # Any: torch types these parameters more narrowly than it uses them
        stock.__init__(
            dataset,
            batch_size,
            None if kind_of(dataset) == "pipe" else shuffle,
            sampler,
            batch_sampler,
            _worker_count(num_workers, given["max_cores"]),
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
        # Lightning rebuilds a loader from plain attributes that have its parameters' names. But a
        # subclass that was written for torch's loader may have taken such a name for itself.
        is_first_call = "_typedmp_options" not in vars(self)
        taken = [name for name in given if _subclass_has(self, name, is_first_call)]
        vars(self).update({name: value for name, value in given.items() if name not in taken})
        # Replaced and never changed, since a copy of the loader shares it.
        self._typedmp_options: Mapping[str, object] = {
            **given,
            "pipe_shuffle": shuffle,
            "host_rank": None,
            "reads_stream_whole": False,
            "loop_thread": threading.get_ident(),
        }
        self._typedmp_state = LoaderState()
        kinds.check(Options.of(self))

    def __setattr__(self, attr: str, val: object) -> None:
        if attr == "progress" and _subclasses_of(self):  # one for torch's loader may use the name
            vars(self)[attr] = val
            return
        if "_typedmp_options" in vars(self):
            if attr == "num_workers":
                val = _worker_count(val, self._typedmp_options["max_cores"])
                if self.prefetch_factor is None and isinstance(val, AutoWorkers):
                    self.prefetch_factor = 2
            elif attr in ADDED and not _subclasses_of(self):
                set_options(self, **{attr: val})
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
        if self._typedmp_state.last is None:  # Lightning asks first, and hides an error of `iter()`
            check_lightning_has_our_callback()
        if not self._typedmp_options["distributed"] and kind_of(self.dataset) != "pipe":
            return super().__len__()
        return self._typedmp_state.length(self._options_of_an_epoch())()

    def set_epoch(self, epoch: int) -> None:
        """Choose the number of the next epoch. Without this call, epochs count up from 0.

        Args:
            epoch: It is also passed to the `set_epoch` of the sampler and the dataset, in
                persistent workers too.
        """
        self._typedmp_state.set_epoch(Options.of(self), operator.index(epoch))

    @property
    def progress(self) -> Progress:
        """The epoch and step of the batch last delivered, and the samples so far in that epoch."""
        found: Progress = (
            vars(self)["progress"] if "progress" in vars(self) else self._typedmp_state.progress()
        )
        return found

    # Any: a sampler may give indices of any type.
    def samples_at(self, epoch: int, step: int) -> list[Any]:
        """The indices of one batch of a map-style dataset. Nothing is loaded.

        Args:
            epoch: Its epoch, as in `progress`.
            step: Its step in that epoch, as in `progress`.

        Raises:
            ValueError: If the loader has no `seed`, or the batch cannot be known.
            IndexError: If the epoch has no such step.
        """
        options = self._options_of_an_epoch()
        epoch, step = lookup.checked_address(options, epoch, step)
        return lookup.samples_at(options, self._typedmp_state.visit(options, epoch), step)

    def batch_at(self, epoch: int, step: int) -> B_co:
        """Load one batch again in this process, with its random draws. No loop is disturbed.

        A map-style dataset loads only that batch. A stream is read from the epoch's start, or from
        a loaded state before that step. A step that failed or was skipped keeps its number, and
        with `in_order=False` a batch has the number that it would have had in order.

        `set_epoch` and `worker_init_fn` run on copies of the sampler and the dataset. A loader
        that has not run the epoch assumes that your loop gave `set_epoch` the epoch's number. If
        it gave another, call `loader.set_epoch(epoch)` and then the sampler's with that one.

        Args:
            epoch: Its epoch, as in `progress`.
            step: Its step in that epoch, as in `progress`.

        Raises:
            ValueError: If the loader has no `seed`, or the batch cannot be known.
            IndexError: If the epoch has no such step.
        """
        options = self._options_of_an_epoch()
        epoch, step = lookup.checked_address(options, epoch, step)
        batch = lookup.batch_at(options, self._typedmp_state.visit(options, epoch), step)
        return cast("B_co", batch)  # the loader's overloads vouch for it

    # Any: a state is plain data of mixed types, and frameworks add keys to it.
    def state_dict(self, *, behind: int = 0) -> dict[str, Any]:
        """The position after the last batch delivered, as small, versioned plain data.

        It can be called at any time. It neither pauses nor starts workers.

        Args:
            behind: Give the state as it was this many batches ago, up to 8, for a loop that has
                taken batches ahead.

        Raises:
            StateError: If the `state_dict` of the dataset or the sampler has failed, or has given
                what cannot be stored. The loader goes on working.
        """
        if not 0 <= operator.index(behind) <= MOST_BEHIND:
            raise ValueError(f"behind must be from 0 to {MOST_BEHIND}, not {behind}")
        return self._typedmp_state.save(lambda: Options.of(self), behind)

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
        if read(state_dict)[0].signature.get("kind of dataset") == "iterable":
            set_options(self, reads_stream_whole=not self._typedmp_options["distributed"])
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
        if not (isinstance(self.num_workers, AutoWorkers) or self._typedmp_on_cluster):
            super().check_worker_number_rationality()

    @property
    def _is_accelerate_prepared(self) -> bool:
        """Accelerate reads this just before it replaces a loader with torch's."""
        if vars(self).get("_is_accelerate_prepared"):
            return True
        check_torchs_loader_will_do(Options.of(self))
        return False

    @_is_accelerate_prepared.setter
    def _is_accelerate_prepared(self, value: bool) -> None:
        """Programs set this, to have Accelerate leave a loader as it is."""
        vars(self)["_is_accelerate_prepared"] = value

    def _get_iterator(self) -> LoaderIterator[B_co]:
        """As in torch: an iterator with new workers of its own."""
        return self._start_epoch(None)

    def _start_epoch(self, kept: KeptWorkers | None) -> LoaderIterator[B_co]:
        options, state = self._options_of_an_epoch(), self._typedmp_state
        kinds.check(options)
        options.check_runnable()
        epoch, kept = state.start(options, kept)
        return LoaderIterator(epoch, state.length(options), options, kept)

    def _options_of_an_epoch(self) -> Options:
        index_sampler, batched = index_sampler_of(self)
        return Options.of(self, index_sampler=index_sampler, batched=batched)

    def _kept_workers(self) -> KeptWorkers | None:
        keeper: object = vars(self).get("_iterator")
        return keeper._kept if isinstance(keeper, LoaderIterator) else None


_OUR_GET_ITERATOR = vars(LoaderCore)["_get_iterator"]


def _list_added_options(constructor: Callable[..., None]) -> None:
    """Name them in its signature, from which Lightning learns how to rebuild a loader."""
    signature = inspect.signature(constructor)
    *torchs, _ = signature.parameters.values()
    kind = inspect.Parameter.KEYWORD_ONLY
    ours = (inspect.Parameter(name, kind, default=value) for name, value in _DEFAULTS.items())
    vars(constructor)["__signature__"] = signature.replace(parameters=[*torchs, *ours])


_list_added_options(vars(LoaderCore)["__init__"])


def _subclasses_of(loader: object) -> list[type]:
    """The classes that a program or a library has put on top of ours."""
    added = (kind for kind in type(loader).__mro__ if kind not in LoaderCore.__mro__)
    return [kind for kind in added if not kind.__module__.startswith("typedmp.")]


def _subclass_has(loader: object, name: str, on_the_instance: bool) -> bool:
    in_a_class = any(name in vars(kind) for kind in _subclasses_of(loader))
    return in_a_class or (on_the_instance and name in vars(loader))


def _worker_count(given: object, max_cores: object) -> object:
    """`given`, with "auto" as the number of cores that the loader may use."""
    if not isinstance(given, str):
        return given
    if given != "auto":
        raise ValueError(f'num_workers must be a number or "auto", not {given!r}')
    # A bad `max_cores` is refused with the other options.
    cores = max_cores if isinstance(max_cores, int | float) and 0 < max_cores < math.inf else None
    return AutoWorkers(math.ceil(find_budget(cores, None).cores))


def set_options(loader: object, **values: object) -> None:
    """Change options, whatever a subclass has done with the attributes of their names."""
    vars(loader)["_typedmp_options"] = {**vars(loader)["_typedmp_options"], **values}


def state_of(loader: LoaderCore[object, object]) -> LoaderState:
    state: LoaderState = vars(loader)["_typedmp_state"]
    return state
