"""Reading services: the settings that say how a `DataLoader2` runs."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from multiprocessing.context import BaseContext
from typing import Any, Literal, TypeAlias

from typedmp.pipes import _arguments as check
from typedmp.pipes._pipe import IterDataPipe


@dataclass(frozen=True)
class WorkerInfo:
    """What an init or reset function is told of its worker.

    Example:
        >>> from typedmp.pipes import DataLoader2, InProcessReadingService, IterableWrapper
        >>> def tag(pipe, info):
        ...     return pipe.map(lambda item: (info.worker_id, item))
        >>> service = InProcessReadingService(init_fn=tag)
        >>> list(DataLoader2(IterableWrapper("ab"), reading_service=service))
        [(0, 'a'), (0, 'b')]
    """

    num_workers: int
    """How many workers share this rank's data."""
    worker_id: int
    """This worker's number, from 0."""


# Any: a service is made apart from the pipe that it will run.
InitFn: TypeAlias = Callable[[IterDataPipe[Any], WorkerInfo], IterDataPipe[Any]]
ResetFn: TypeAlias = Callable[[IterDataPipe[Any], WorkerInfo, int], IterDataPipe[Any]]


@dataclass(frozen=True)
class InProcessReadingService:
    """Runs the pipe in the training process.

    Example:
        >>> from typedmp.pipes import DataLoader2, InProcessReadingService, IterableWrapper
        >>> service = InProcessReadingService(prefetch_cnt=2)
        >>> list(DataLoader2(IterableWrapper(range(3)), reading_service=service))
        [0, 1, 2]
    """

    prefetch_cnt: int = 0
    """How many items a thread reads ahead."""
    init_fn: InitFn | None = None
    """Called once with the pipe and a `WorkerInfo`. Returns the pipe to run."""
    reset_fn: ResetFn | None = None
    """Called before each epoch with the pipe, a `WorkerInfo` and a seed. Returns the pipe."""

    def __post_init__(self) -> None:
        check.count("prefetch_cnt", self.prefetch_cnt, 0)


@dataclass(frozen=True)
class MultiProcessingReadingService:
    """Runs the pipe in workers that last until `shutdown()`, and takes from them in turn.

    Example:
        >>> from typedmp.pipes import DataLoader2, IterableWrapper, MultiProcessingReadingService
        >>> service = MultiProcessingReadingService(num_workers=2)
        >>> with DataLoader2(IterableWrapper(range(4)), reading_service=service) as loader:
        ...     list(loader)
        [0, 1, 2, 3]
    """

    num_workers: int | Literal["auto"] = 0
    """With 0, the pipe runs in the training process. "auto" is as for `typedmp.DataLoader`."""
    multiprocessing_context: BaseContext | str | None = None
    """How workers start: "fork", "spawn", "forkserver" or a context."""
    worker_prefetch_cnt: int = 10
    """How many items each worker may make ahead."""
    main_prefetch_cnt: int = 10
    """How many more, from all workers together, may wait. It is not used with "auto"."""
    worker_init_fn: InitFn | None = None
    """Called once in each worker with the pipe and a `WorkerInfo`. Returns the pipe to run."""
    worker_reset_fn: ResetFn | None = None
    """Called in each worker before each epoch, with a seed as well. Returns the pipe to run."""
    _: KW_ONLY
    timeout: float = 0
    """Seconds to wait for an item before `WorkerTimeout`; 0 for no limit."""
    worker_restarts: int = 0
    """How many workers that die may be replaced."""
    worker_method: Literal["multiprocessing", "thread", "ray"] = "multiprocessing"
    """Whether workers are processes, threads or Ray's actors, as for `typedmp.DataLoader`."""

    def __post_init__(self) -> None:
        if self.num_workers != "auto":
            check.count('num_workers, unless it is "auto",', self.num_workers, 0)
        for name in ("worker_prefetch_cnt", "main_prefetch_cnt"):
            check.count(name, getattr(self, name), 0)


@dataclass(frozen=True, kw_only=True)
class DistributedReadingService:
    """Splits the pipe over the ranks of the default process group, with one shuffle seed.

    Without a process group there is one rank.

    Example:
        >>> from typedmp.pipes import DataLoader2, DistributedReadingService, IterableWrapper
        >>> service = DistributedReadingService(uneven="keep")
        >>> list(DataLoader2(IterableWrapper(range(3)), reading_service=service))
        [0, 1, 2]
    """

    uneven: Literal["pad", "drop", "keep"] = "drop"
    """When a rank runs out: repeat items on it, end all ranks, or let the others go on."""


LocalService: TypeAlias = InProcessReadingService | MultiProcessingReadingService


class SequentialReadingService:
    """Splits over ranks, and then runs each rank's part as a second service says.

    Args:
        *reading_services: A `DistributedReadingService`, and an in-process or multiprocessing one.

    Raises:
        ValueError: There are two services of one kind, or one that is not typedmp's.

    Example:
        >>> from typedmp import pipes
        >>> service = pipes.SequentialReadingService(
        ...     pipes.DistributedReadingService(), pipes.InProcessReadingService()
        ... )
        >>> list(pipes.DataLoader2(pipes.IterableWrapper(range(3)), reading_service=service))
        [0, 1, 2]
    """

    def __init__(self, *reading_services: DistributedReadingService | LocalService) -> None:
        kinds = [type(service) for service in reading_services]
        spread = kinds.count(DistributedReadingService)
        local = kinds.count(InProcessReadingService) + kinds.count(MultiProcessingReadingService)
        if spread > 1 or local > 1 or spread + local != len(kinds):
            raise ValueError(
                "SequentialReadingService takes one DistributedReadingService and one in-process "
                f"or multiprocessing service, not {[kind.__name__ for kind in kinds]}"
            )
        self.reading_services: tuple[DistributedReadingService | LocalService, ...] = (
            reading_services
        )
