"""`DataLoader2`: torchdata's interface in front of `typedmp.DataLoader`."""

from collections.abc import Mapping
from typing import Any, Generic, Self, TypeVar

from typedmp._engine import LoadablePipe, LoaderStats, PipeEpoch
from typedmp._loader import LoaderCore, LoaderIterator, read_state
from typedmp._random import mix, reseed
from typedmp._torch.pipes import in_worker_process
from typedmp.pipes import _arguments as check
from typedmp.pipes._functions.calls import unchanged
from typedmp.pipes._graph import Node
from typedmp.pipes._graph.running import LoadableGraph
from typedmp.pipes._graph.steps.markers import Local
from typedmp.pipes._map_pipe import MapDataPipe
from typedmp.pipes._methods.base import node_of
from typedmp.pipes._pipe import Built, IterDataPipe
from typedmp.pipes._services import (
    DistributedReadingService,
    InitFn,
    InProcessReadingService,
    LocalService,
    MultiProcessingReadingService,
    ResetFn,
    SequentialReadingService,
    WorkerInfo,
)

T_co = TypeVar("T_co", covariant=True)


class DataLoader2(Generic[T_co]):
    """Gives a pipe's items as they are, each once, from wherever its reading service runs it.

    Args:
        datapipe: The pipe. It does its own shuffling, batching and collating.
        reading_service: How to run it. By default it runs in the caller's thread.
        seed: As `seed()`, before the first epoch. Without one, each epoch seeds the workers from
            torch's generator, so `torch.manual_seed` repeats it.

    Example:
        >>> from typedmp.pipes import DataLoader2, IterableWrapper
        >>> with DataLoader2(IterableWrapper(range(5)).batch(2)) as loader:
        ...     list(loader)
        [[0, 1], [2, 3], [4]]
    """

    def __init__(
        self,
        datapipe: IterDataPipe[T_co] | MapDataPipe[T_co],
        *,
        reading_service: (
            LocalService | DistributedReadingService | SequentialReadingService | None
        ) = None,
        seed: int | None = None,
    ) -> None:
        pipe = datapipe.to_iter_datapipe() if isinstance(datapipe, MapDataPipe) else datapipe
        self.datapipe: IterDataPipe[T_co] = pipe
        if not isinstance(reading_service, SequentialReadingService):
            reading_service = SequentialReadingService(*filter(None, [reading_service]))
        self._services = reading_service.reading_services
        self._loader = self._make_loader(seed)
        self._is_shut_down = self._resumes = False

    def __iter__(self) -> LoaderIterator[T_co]:
        """Start the next epoch."""
        if self._is_shut_down:
            raise RuntimeError("this DataLoader2 has been shut down: make a new one")
        self._resumes = False
        return self._loader.__iter__()

    def seed(self, seed: int) -> None:
        """Make the order and the random draws of the next epochs a function of `seed`."""
        loader, seed = self._loader, check.count("seed", seed, 0)
        if self._resumes and seed == loader.seed:
            return  # The program repeats the call that it made before the state was saved.
        if loader.seed is None:
            loader.close()  # Running workers do not reseed.
        if self._resumes:
            loader.set_epoch(1)  # Leaves the saved place, even if that was in epoch 0.
        loader.seed, self._resumes = seed, False
        loader.set_epoch(0)

    # Any: a state is plain data of mixed types.
    def state_dict(self) -> dict[str, Any]:
        """The position after the last item delivered, as small, versioned plain data."""
        return self._loader.state_dict()

    def load_state_dict(self, state_dict: Mapping[str, object]) -> None:
        """Make the next epoch continue from a saved position, or raise `StateError`.

        A loader that has no seed takes the one in the state.
        """
        loader, before = self._loader, self._loader.seed
        loader.seed = _saved_seed(state_dict) if before is None else before
        try:
            loader.load_state_dict(state_dict)
        except BaseException:
            loader.seed = before
            raise
        self._resumes = True

    def stats(self) -> LoaderStats:
        """Counts and times so far, with each step's time. Print it to see the bottleneck.

        Each of the pipe's items counts as one batch. A step's time leaves out that of earlier
        steps, and a fast step's is estimated from a sample of its items.
        """
        return self._loader.stats()

    def shutdown(self) -> None:
        """End the workers and every thread, from any state. It may be called again.

        A thread that is inside your function gets a second, and is then left to end by itself.
        """
        self._is_shut_down = True
        self._loader.close()

    def __enter__(self) -> Self:
        """Use the loader in a block, at whose end it is shut down."""
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()

    def _make_loader(self, seed: int | None) -> LoaderCore[object, T_co]:
        options: dict[str, Any] = {"distributed": False}
        pipe: IterDataPipe[object] = self.datapipe
        for service in self._services:
            if isinstance(service, DistributedReadingService):
                options.update(distributed=True, uneven=service.uneven)
            elif isinstance(service, InProcessReadingService):
                pipe = _Served(pipe, service.init_fn, service.reset_fn, service.prefetch_cnt)
            else:
                pipe = _Served(pipe, service.worker_init_fn, service.worker_reset_fn, 0)
                options.update(_worker_options(service))
        pins = LoadableGraph(node_of(pipe)).pins_memory()
        return LoaderCore(pipe, None, collate_fn=unchanged, pin_memory=pins, seed=seed, **options)


def _saved_seed(state: object) -> int | None:
    seed = read_state(state)[0].signature.get("seed")
    return seed if isinstance(seed, int) else None


def _worker_options(service: MultiProcessingReadingService) -> dict[str, object]:
    if not (workers := service.num_workers):
        return {}
    ahead = service.worker_prefetch_cnt
    if workers != "auto":
        ahead += -(-service.main_prefetch_cnt // workers)
    return {
        "num_workers": workers,
        "multiprocessing_context": service.multiprocessing_context,
        "prefetch_factor": max(ahead, 1),
        "persistent_workers": True,
        "timeout": service.timeout,
        "worker_restarts": service.worker_restarts,
        "worker_method": service.worker_method,
    }


class _Served(Built[object]):
    """A pipe with a service's functions, which run where its shards do."""

    def __init__(
        self, pipe: IterDataPipe[object], init: InitFn | None, reset: ResetFn | None, ahead: int
    ) -> None:
        super().__init__(node_of(pipe))
        self._init, self._reset, self._ahead = init, reset, ahead
        self._initialised: dict[int, IterDataPipe[object]] = {}

    def __typedmp_stream__(self) -> LoadablePipe:
        return LoadableGraph(self._node, self._prepare)

    def _prepare(self, epoch: PipeEpoch, shard: int) -> Node:
        info = WorkerInfo(epoch.shards, shard)
        if epoch.reseed is None and in_worker_process():
            # The workers last, so only this lets `torch.manual_seed` repeat an epoch's draws.
            reseed(mix(epoch.seed, epoch.number_of(shard)))
        if shard not in self._initialised:
            pipe: IterDataPipe[object] = Built(Local(self._node))
            self._initialised[shard] = _returned(self._init(pipe, info)) if self._init else pipe
        pipe = self._initialised[shard]
        if self._reset:
            pipe = _returned(self._reset(pipe, info, mix(epoch.seed, epoch.rank, shard) >> 32))
        return node_of(pipe.prefetch(self._ahead) if self._ahead else pipe)


def _returned(pipe: Any) -> IterDataPipe[object]:
    if not issubclass(pipe.__class__, IterDataPipe):
        raise TypeError(f"an init or reset function must return the pipe, not {pipe!r}")
    checked: IterDataPipe[object] = pipe
    return checked
