"""The behaviour of `DataLoader`: torch's constructor in front of our engine."""

import copy
import operator
from collections.abc import Callable, Iterable, Mapping
from multiprocessing.context import BaseContext
from typing import Any, Generic, Literal, Self

import torch
import torch.utils.data
from typing_extensions import TypeVar

from typedmp._data import default_collate, default_convert
from typedmp._engine.iterator import LoaderIterator
from typedmp._engine.ranks import Ranks
from typedmp._engine.stats import LoaderStats
from typedmp._loader.crew import Crew
from typedmp._loader.feeds import Steps
from typedmp._loader.options import Options, is_pipe
from typedmp._loader.session import Session

# Any: where the arguments do not say what a sample or a batch is.
S_co = TypeVar("S_co", covariant=True, default=Any)
B_co = TypeVar("B_co", covariant=True, default=Any)


class LoaderCore(torch.utils.data.DataLoader[S_co], Generic[S_co, B_co]):
    """The methods of `DataLoader`, apart from the overloads that infer its types."""

    # Lightning rebuilds a loader from plain attributes that have its parameters' names.
    seed: int | None
    skip_errors: int
    worker_restarts: int
    worker_method: Literal["multiprocessing", "thread"]
    device: torch.device | str | None
    distributed: bool
    uneven: Literal["pad", "drop", "keep"]

    def __init__(
        self,
        dataset: Any,  # Any: `DataLoader` has an overload for each kind
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[object] | None = None,
        batch_sampler: Iterable[Any] | None = None,  # Any: each batch is any iterable of indices
        num_workers: int = 0,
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
        distributed: bool = False,
        uneven: Literal["pad", "drop", "keep"] = "pad",
    ) -> None:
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
            num_workers,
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
        self.seed = seed
        self.skip_errors = skip_errors
        self.worker_restarts = worker_restarts
        self.worker_method = worker_method
        self.device = device
        self.distributed = distributed
        self.uneven = uneven
        self._shuffle = shuffle
        self._session = Session()
        Options.of(self).check()

    def __iter__(self) -> LoaderIterator[B_co]:  # type: ignore[override]  # pyright: ignore[reportIncompatibleMethodOverride]  # torch declares its private iterator class
        """Start the next epoch."""
        options = Options.of(self)
        options.check()
        options.check_runnable()
        epoch, crew = self._session.start(options, self._crew())
        # Kept under torch's name, since Lightning assigns None to that to end the workers.
        vars(self)["_iterator"] = crew
        return LoaderIterator(epoch, self.__len__)

    def __len__(self) -> int:
        """The number of batches in an epoch, on this rank."""
        if not self.distributed or (ranks := Ranks.required()).size == 1:
            return super().__len__()
        options = Options.of(self)
        if options.kind != "map":
            raise TypeError("a pipe that is split over ranks has no length in advance")
        return len(Steps.of(options, ranks))

    def set_epoch(self, epoch: int) -> None:
        """Make `epoch` the number of the next pass.

        It is passed to the `set_epoch` of the sampler and the dataset, in persistent workers too.
        Without this call, passes count up from 0.
        """
        self._session.set_epoch(Options.of(self), operator.index(epoch))

    # Any: a state is plain data of mixed types, and frameworks add keys to it.
    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch delivered, as small, versioned plain data.

        It can be called at any time. It neither pauses nor starts workers.
        """
        return self._session.state(lambda: Options.of(self))

    def load_state_dict(self, state_dict: Mapping[str, object]) -> None:
        """Make the next pass continue from a saved position.

        Raises `StateError`, and changes nothing, if the state does not fit this loader.
        """
        self._session.load(Options.of(self), state_dict)

    def stats(self) -> LoaderStats:
        """Counts and times so far. Print the result to see the bottleneck."""
        return self._session.stats(self.num_workers, self._crew())

    def close(self) -> None:
        """End every running epoch and all workers. The loader can be iterated again afterwards."""
        crew, vars(self)["_iterator"] = self._crew(), None
        try:
            self._session.close()
        finally:
            if crew is not None:
                crew.executor.close()

    def __enter__(self) -> Self:
        """Use the loader in a block, at whose end it is closed."""
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_iterator": None, "_session": copy.copy(self._session)}

    def _crew(self) -> Crew | None:
        crew = vars(self).get("_iterator")
        return crew if isinstance(crew, Crew) else None
