import queue
import threading
from collections.abc import Callable, Iterable, Iterator
from logging import Logger
from multiprocessing.context import BaseContext
from multiprocessing.process import BaseProcess
from multiprocessing.queues import Queue
from multiprocessing.synchronize import Event
from typing import (
    Any,
    ClassVar,
    Generic,
    Protocol,
    Self,
    TypeAlias,
    overload,
    type_check_only,
)

from torch import Generator, Tensor
from torch._utils import ExceptionWrapper as ExceptionWrapper
from torch.distributed import ProcessGroup
from torch.utils.data import _utils as _utils
from torch.utils.data._utils.collate import (
    _Fields,
    _Number,
    _Numbers,
    _Opaque,
    _PartlyKnown,
    _Text,
    default_collate as default_collate,
    default_convert as default_convert,
)
from torch.utils.data._utils.worker import get_worker_info as get_worker_info
from torch.utils.data.datapipes.datapipe import (
    IterDataPipe as IterDataPipe,
    MapDataPipe as MapDataPipe,
)
from torch.utils.data.dataset import (
    Dataset as Dataset,
    IterableDataset as IterableDataset,
    _Indexable,
)
from torch.utils.data.sampler import (
    BatchSampler as BatchSampler,
    RandomSampler as RandomSampler,
    Sampler as Sampler,
    SequentialSampler as SequentialSampler,
)
from typing_extensions import TypeVar

__all__ = ["DataLoader", "default_collate", "default_convert", "get_worker_info"]

_T = TypeVar("_T")
_T_co = TypeVar("_T_co", covariant=True)
_B_co = TypeVar("_B_co", covariant=True, default=Any)
_Kind_co = TypeVar("_Kind_co", covariant=True)
_S = TypeVar("_S")
_B = TypeVar("_B")
_K = TypeVar("_K")
_Fetched = TypeVar("_Fetched")
_Row = TypeVar("_Row", bound=tuple[Tensor, ...])

_worker_init_fn_t: TypeAlias = Callable[[int], Any]  # noqa: PYI042 - torch's name
_collate_fn_t: TypeAlias = Callable[[list[_T]], Any]  # noqa: PYI042 - torch's name
# An index is whatever the dataset accepts.
_Indices: TypeAlias = Iterable[Any]
_IndexBatches: TypeAlias = Iterable[Iterable[Any]]
_Context: TypeAlias = str | BaseContext | None

logger: Logger

# A dataset whose sample fits both type arguments. The second picks an overload. The first is the
# class's own variable, without which mypy infers nothing for a subclass that inherits `__init__`.
# That variable must have no default, or pyright takes every dataset for the first kind.
@type_check_only
class _Source(Protocol[_T_co, _Kind_co]):
    def __getitem__(self, index: int, /) -> _Kind_co: ...
    @property  # type: ignore[misc]  # Only read here.
    def __class__(self) -> type[_Indexable[_T_co]]: ...  # type: ignore[override]  # A second look.

@type_check_only
class _BatchSource(_Source[_T_co, _Kind_co], Protocol[_T_co, _Kind_co, _B_co]):
    def __getitems__(self, indices: list[int], /) -> _B_co: ...

class DataLoader(Generic[_T_co, _B_co]):
    """Reads a dataset in batches, in this process or in workers.

    The type arguments are the sample and the batch. The second exists only for checkers, so an
    annotation that gives it must be quoted: `"DataLoader[Sample, Batch]"`.
    """

    dataset: Dataset[_T_co]
    batch_size: int | None
    sampler: Sampler[Any] | Iterable[Any]
    batch_sampler: Sampler[list[Any]] | Iterable[list[Any]] | None
    num_workers: int
    collate_fn: Callable[[Any], Any]
    pin_memory: bool
    drop_last: bool
    timeout: float
    worker_init_fn: _worker_init_fn_t | None
    generator: Generator | None
    prefetch_factor: int | None
    persistent_workers: bool
    pin_memory_device: str
    in_order: bool
    _dataset_kind: int
    _iterator: _BaseDataLoaderIter | None
    _IterableDataset_len_called: int | None

    # The options are spelled out each time because ty lets misspelt ones through Unpack[TypedDict].
    # fmt: off
    # With `collate_fn`, a batch is what it returns. It is given what `__getitems__` returns,
    @overload
    def __init__(
        self: DataLoader[_S, _B],
        dataset: _BatchSource[_T_co, _S, _Fetched],
        batch_size: int | None = 1, shuffle: bool | None = None, sampler: _Indices | None = None,
        batch_sampler: _IndexBatches | None = None, num_workers: int = 0,
        *, collate_fn: Callable[[_Fetched], _B],
        pin_memory: bool = False, drop_last: bool = False, timeout: float = 0,
        worker_init_fn: _worker_init_fn_t | None = None, multiprocessing_context: _Context = None,
        generator: Generator | None = None, prefetch_factor: int | None = None,
        persistent_workers: bool = False, pin_memory_device: str = "", in_order: bool = True,
    ) -> None: ...
    # or else a list of samples,
    @overload
    def __init__(
        self: DataLoader[_S, _B],
        dataset: _Source[_T_co, _S],
        batch_size: int | None = 1, shuffle: bool | None = None, sampler: _Indices | None = None,
        batch_sampler: _IndexBatches | None = None, num_workers: int = 0,
        *, collate_fn: Callable[[list[_S]], _B],
        pin_memory: bool = False, drop_last: bool = False, timeout: float = 0,
        worker_init_fn: _worker_init_fn_t | None = None, multiprocessing_context: _Context = None,
        generator: Generator | None = None, prefetch_factor: int | None = None,
        persistent_workers: bool = False, pin_memory_device: str = "", in_order: bool = True,
    ) -> None: ...
    # whose length it may know better than TensorDataset does,
    @overload
    def __init__(
        self: DataLoader[tuple[Tensor, ...], _B],
        dataset: _Source[_T_co, tuple[Tensor, ...]],
        batch_size: int | None = 1, shuffle: bool | None = None, sampler: _Indices | None = None,
        batch_sampler: _IndexBatches | None = None, num_workers: int = 0,
        *, collate_fn: Callable[[list[_Row]], _B],
        pin_memory: bool = False, drop_last: bool = False, timeout: float = 0,
        worker_init_fn: _worker_init_fn_t | None = None, multiprocessing_context: _Context = None,
        generator: Generator | None = None, prefetch_factor: int | None = None,
        persistent_workers: bool = False, pin_memory_device: str = "", in_order: bool = True,
    ) -> None: ...
    # or, with batching off, one sample.
    @overload
    def __init__(
        self: DataLoader[_S, _B],
        dataset: _Source[_T_co, _S],
        batch_size: None, shuffle: bool | None = None, sampler: _Indices | None = None,
        batch_sampler: _IndexBatches | None = None, num_workers: int = 0,
        *, collate_fn: Callable[[_S], _B],
        pin_memory: bool = False, drop_last: bool = False, timeout: float = 0,
        worker_init_fn: _worker_init_fn_t | None = None, multiprocessing_context: _Context = None,
        generator: Generator | None = None, prefetch_factor: int | None = None,
        persistent_workers: bool = False, pin_memory_device: str = "", in_order: bool = True,
    ) -> None: ...
    # Without it, a batch is what `default_collate` makes: the rows are those of its overloads.
    @overload
    def __init__(
        self: DataLoader[_Opaque, Any],
        dataset: _Source[_T_co, _Opaque],
        batch_size: int = 1, shuffle: bool | None = None, sampler: _Indices | None = None,
        batch_sampler: _IndexBatches | None = None, num_workers: int = 0,
        collate_fn: None = None,
        pin_memory: bool = False, drop_last: bool = False, timeout: float = 0,
        worker_init_fn: _worker_init_fn_t | None = None, multiprocessing_context: _Context = None,
        generator: Generator | None = None, *, prefetch_factor: int | None = None,
        persistent_workers: bool = False, pin_memory_device: str = "", in_order: bool = True,
    ) -> None: ...
    @overload
    def __init__(
        self: DataLoader[_Number, Tensor],
        dataset: _Source[_T_co, _Number],
        batch_size: int = 1, shuffle: bool | None = None, sampler: _Indices | None = None,
        batch_sampler: _IndexBatches | None = None, num_workers: int = 0,
        collate_fn: None = None,
        pin_memory: bool = False, drop_last: bool = False, timeout: float = 0,
        worker_init_fn: _worker_init_fn_t | None = None, multiprocessing_context: _Context = None,
        generator: Generator | None = None, *, prefetch_factor: int | None = None,
        persistent_workers: bool = False, pin_memory_device: str = "", in_order: bool = True,
    ) -> None: ...
    @overload
    def __init__(
        self: DataLoader[_Text, list[_Text]],
        dataset: _Source[_T_co, _Text],
        batch_size: int = 1, shuffle: bool | None = None, sampler: _Indices | None = None,
        batch_sampler: _IndexBatches | None = None, num_workers: int = 0,
        collate_fn: None = None,
        pin_memory: bool = False, drop_last: bool = False, timeout: float = 0,
        worker_init_fn: _worker_init_fn_t | None = None, multiprocessing_context: _Context = None,
        generator: Generator | None = None, *, prefetch_factor: int | None = None,
        persistent_workers: bool = False, pin_memory_device: str = "", in_order: bool = True,
    ) -> None: ...
    @overload
    def __init__(
        self: DataLoader[_PartlyKnown, list[Any]],
        dataset: _Source[_T_co, _PartlyKnown],
        batch_size: int = 1, shuffle: bool | None = None, sampler: _Indices | None = None,
        batch_sampler: _IndexBatches | None = None, num_workers: int = 0,
        collate_fn: None = None,
        pin_memory: bool = False, drop_last: bool = False, timeout: float = 0,
        worker_init_fn: _worker_init_fn_t | None = None, multiprocessing_context: _Context = None,
        generator: Generator | None = None, *, prefetch_factor: int | None = None,
        persistent_workers: bool = False, pin_memory_device: str = "", in_order: bool = True,
    ) -> None: ...
    @overload
    def __init__(
        self: DataLoader[_Numbers, list[Tensor]],
        dataset: _Source[_T_co, _Numbers],
        batch_size: int = 1, shuffle: bool | None = None, sampler: _Indices | None = None,
        batch_sampler: _IndexBatches | None = None, num_workers: int = 0,
        collate_fn: None = None,
        pin_memory: bool = False, drop_last: bool = False, timeout: float = 0,
        worker_init_fn: _worker_init_fn_t | None = None, multiprocessing_context: _Context = None,
        generator: Generator | None = None, *, prefetch_factor: int | None = None,
        persistent_workers: bool = False, pin_memory_device: str = "", in_order: bool = True,
    ) -> None: ...
    @overload
    def __init__(
        self: DataLoader[_Fields, list[Any]],
        dataset: _Source[_T_co, _Fields],
        batch_size: int = 1, shuffle: bool | None = None, sampler: _Indices | None = None,
        batch_sampler: _IndexBatches | None = None, num_workers: int = 0,
        collate_fn: None = None,
        pin_memory: bool = False, drop_last: bool = False, timeout: float = 0,
        worker_init_fn: _worker_init_fn_t | None = None, multiprocessing_context: _Context = None,
        generator: Generator | None = None, *, prefetch_factor: int | None = None,
        persistent_workers: bool = False, pin_memory_device: str = "", in_order: bool = True,
    ) -> None: ...
    @overload
    def __init__(
        self: DataLoader[dict[_K, _Opaque], dict[_K, Any]],
        dataset: _Source[_T_co, dict[_K, _Opaque]],
        batch_size: int = 1, shuffle: bool | None = None, sampler: _Indices | None = None,
        batch_sampler: _IndexBatches | None = None, num_workers: int = 0,
        collate_fn: None = None,
        pin_memory: bool = False, drop_last: bool = False, timeout: float = 0,
        worker_init_fn: _worker_init_fn_t | None = None, multiprocessing_context: _Context = None,
        generator: Generator | None = None, *, prefetch_factor: int | None = None,
        persistent_workers: bool = False, pin_memory_device: str = "", in_order: bool = True,
    ) -> None: ...
    @overload
    def __init__(
        self: DataLoader[dict[_K, _Number], dict[_K, Tensor]],
        dataset: _Source[_T_co, dict[_K, _Number]],
        batch_size: int = 1, shuffle: bool | None = None, sampler: _Indices | None = None,
        batch_sampler: _IndexBatches | None = None, num_workers: int = 0,
        collate_fn: None = None,
        pin_memory: bool = False, drop_last: bool = False, timeout: float = 0,
        worker_init_fn: _worker_init_fn_t | None = None, multiprocessing_context: _Context = None,
        generator: Generator | None = None, *, prefetch_factor: int | None = None,
        persistent_workers: bool = False, pin_memory_device: str = "", in_order: bool = True,
    ) -> None: ...
    @overload
    def __init__(
        self: DataLoader[dict[_K, _S], dict[_K, Any]],
        dataset: _Source[_T_co, dict[_K, _S]],
        batch_size: int = 1, shuffle: bool | None = None, sampler: _Indices | None = None,
        batch_sampler: _IndexBatches | None = None, num_workers: int = 0,
        collate_fn: None = None,
        pin_memory: bool = False, drop_last: bool = False, timeout: float = 0,
        worker_init_fn: _worker_init_fn_t | None = None, multiprocessing_context: _Context = None,
        generator: Generator | None = None, *, prefetch_factor: int | None = None,
        persistent_workers: bool = False, pin_memory_device: str = "", in_order: bool = True,
    ) -> None: ...
    # Every other call, such as one that passes on an optional `collate_fn`.
    @overload
    def __init__(
        self,
        dataset: Dataset[_T_co] | _Indexable[_T_co],
        batch_size: int | None = 1, shuffle: bool | None = None, sampler: _Indices | None = None,
        batch_sampler: _IndexBatches | None = None, num_workers: int = 0,
        collate_fn: _collate_fn_t[_T_co] | None = None,
        pin_memory: bool = False, drop_last: bool = False, timeout: float = 0,
        worker_init_fn: _worker_init_fn_t | None = None, multiprocessing_context: _Context = None,
        generator: Generator | None = None, *, prefetch_factor: int | None = None,
        persistent_workers: bool = False, pin_memory_device: str = "", in_order: bool = True,
    ) -> None: ...
    # fmt: on
    @property
    def multiprocessing_context(self) -> BaseContext | None: ...
    @multiprocessing_context.setter
    def multiprocessing_context(self, multiprocessing_context: _Context) -> None: ...
    def __iter__(self) -> _BaseDataLoaderIter[_B_co]: ...
    def __len__(self) -> int: ...
    def __setattr__(self, attr: str, val: Any, /) -> None: ...
    def check_worker_number_rationality(self) -> None: ...
    def _get_iterator(self) -> _BaseDataLoaderIter[_B_co]: ...
    @property
    def _auto_collation(self) -> bool: ...
    @property
    def _index_sampler(self) -> Any: ...

# The rest is private to torch, but torchdata, Lightning and others build on it.

class _DatasetKind:
    Map: ClassVar[int]
    Iterable: ClassVar[int]
    @staticmethod
    def create_fetcher(
        kind: int,
        dataset: Any,
        auto_collation: bool,
        collate_fn: Callable[[Any], Any],
        drop_last: bool,
    ) -> Any: ...

class _InfiniteConstantSampler(Sampler[Any]):
    def __iter__(self) -> Iterator[None]: ...

class _BaseDataLoaderIter(Generic[_B_co]):
    _auto_collation: bool
    _base_seed: int
    _collate_fn: Callable[[Any], Any]
    _dataset: Dataset[Any]
    _dataset_kind: int
    _drop_last: bool
    _index_sampler: Any
    _IterableDataset_len_called: int | None
    _num_workers: int
    _num_yielded: int
    _persistent_workers: bool
    _pg: ProcessGroup | None
    _pin_memory: bool
    _pin_memory_device: str | None
    _profile_name: str
    _rank: int
    _sampler_iter: Any
    _shared_seed: int | None
    _timeout: float
    _world_size: int
    def __init__(self, loader: DataLoader[Any, _B_co]) -> None: ...
    def __iter__(self) -> Self: ...
    def __next__(self) -> _B_co: ...
    def __len__(self) -> int: ...
    def __getstate__(self) -> Any: ...
    def _next_data(self) -> Any: ...
    def _next_index(self) -> Any: ...
    def _reset(self, loader: Any, first_iter: bool = False) -> None: ...

class _SingleProcessDataLoaderIter(_BaseDataLoaderIter[_B_co]):
    _dataset_fetcher: Any

class _MultiProcessingDataLoaderIter(_BaseDataLoaderIter[_B_co]):
    _data_queue: Queue[Any] | queue.Queue[Any]
    _in_order: bool
    _index_queues: list[Queue[Any]]
    _pin_memory_thread: threading.Thread
    _pin_memory_thread_done_event: threading.Event
    _prefetch_factor: int
    _rcvd_idx: int
    _send_idx: int
    _shutdown: bool
    _task_info: dict[int, tuple[Any, ...]]
    _tasks_outstanding: int
    _worker_init_fn: _worker_init_fn_t | None
    _worker_pids_set: bool
    _worker_queue_idx_cycle: Iterator[int]
    _worker_result_queue: Queue[Any]
    _workers: list[BaseProcess]
    _workers_done_event: Event
    _workers_num_tasks: list[int]
    _workers_status: list[bool]
    def __del__(self) -> None: ...
    def _get_data(self) -> tuple[Any, Any]: ...
    def _mark_worker_as_unavailable(self, worker_id: int, shutdown: bool = False) -> None: ...
    def _process_data(self, data: Any, worker_idx: int) -> Any: ...
    def _shutdown_workers(self) -> None: ...
    def _try_get_data(self, timeout: float = 5.0) -> tuple[bool, Any]: ...
    def _try_put_index(self) -> None: ...

def _get_distributed_settings() -> tuple[int, int]: ...
def _share_dist_seed(generator: Generator | None, pg: ProcessGroup | None) -> int: ...
def _sharding_worker_init_fn(
    worker_init_fn: _worker_init_fn_t | None, world_size: int, rank_id: int, worker_id: int
) -> None: ...
