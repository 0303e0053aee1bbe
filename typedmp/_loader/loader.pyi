# Written by tools/loader_stub.py. Edit that, or the docstrings in loader.py, and run it again.
# ruff: noqa: PYI021  (editors show these docstrings)
# fmt: off
# The overloads overlap by design: the first that fits decides.
# pyright: reportOverlappingOverload=false
# See `dataset`.
# pyright: reportIncompatibleVariableOverride=false
"""The public `DataLoader`. `LoaderCore` does the work, and loader.pyi gives the types."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import Field
from multiprocessing.context import BaseContext
from typing import (
    Any,
    ClassVar,
    Generic,
    Literal,
    Never,
    Protocol,
    TypeAlias,
    overload,
    type_check_only,
)

import numpy as np
import numpy.typing as npt
import torch
from torch import Generator, Tensor
from torch.utils.data import Dataset
from typing_extensions import TypeVar

from typedmp._data.shapes import Declared, Keyed
from typedmp._loader.core import LoaderCore

# Throughout, `Any` is what the types of the samples do not determine.
_S_co = TypeVar("_S_co", covariant=True, default=Any)
_B_co = TypeVar("_B_co", covariant=True, default=Any)
_S = TypeVar("_S")
_B = TypeVar("_B")

@type_check_only
class _NamedTuple(Protocol):
    def _asdict(self) -> dict[str, Any]: ...

@type_check_only
class _Dataclass(Protocol):
    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]

@type_check_only
class LoadedDataset(Dataset[_S_co]):
    """A loader's dataset. Like the loader, it has a length only if the one given had."""

    def __getitem__(self, index: Any) -> _S_co: ...
    def __len__(self) -> int: ...

_NumPyNumber: TypeAlias = np.number[Any] | np.bool_
_Number: TypeAlias = Tensor | npt.NDArray[Any] | _NumPyNumber | int | float
# Everything fits `_X`, and only `Any` fits `Never`.
_X: TypeAlias = object
_TupleWithAny: TypeAlias = (
    tuple[Never, *tuple[_X, ...]]
    | tuple[_X, Never, *tuple[_X, ...]]
    | tuple[_X, _X, Never, *tuple[_X, ...]]
    | tuple[_X, _X, _X, Never, *tuple[_X, ...]]
    | tuple[_X, _X, _X, _X, Never, *tuple[_X, ...]]
    | tuple[_X, _X, _X, _X, _X, Never, *tuple[_X, ...]]
    | tuple[_X, _X, _X, _X, _X, _X, Never, *tuple[_X, ...]]
    | tuple[_X, _X, _X, _X, _X, _X, _X, Never, *tuple[_X, ...]]
    | tuple[_X, _X, _X, _X, _X, _X, _X, _X, Never, *tuple[_X, ...]]
    | tuple[_X, _X, _X, _X, _X, _X, _X, _X, _X, Never, *tuple[_X, ...]]
    | tuple[_X, _X, _X, _X, _X, _X, _X, _X, _X, _X, Never, *tuple[_X, ...]]
    | tuple[_X, _X, _X, _X, _X, _X, _X, _X, _X, _X, _X, Never, *tuple[_X, ...]]
)

_Opaque = TypeVar("_Opaque", bound=_NamedTuple)
_Numeric = TypeVar("_Numeric", bound=_Number)
_Text = TypeVar("_Text", bound=str)
_VagueTuple = TypeVar("_VagueTuple", bound=_TupleWithAny)
_NumericTuple = TypeVar("_NumericTuple", bound=tuple[_Number, ...])
_Tuple = TypeVar("_Tuple", bound=tuple[object, ...])
_VagueMapping = TypeVar("_VagueMapping", bound=Mapping[str, Never])
_NumericMapping = TypeVar("_NumericMapping", bound=Mapping[str, _Number])
_Mapping = TypeVar("_Mapping", bound=Mapping[str, object])
_Array = TypeVar("_Array", bound=npt.NDArray[_NumPyNumber] | _NumPyNumber)
_Unchanged = TypeVar("_Unchanged", bound=Tensor | str | bytes | int | float | _Dataclass)

_Sampler: TypeAlias = Iterable[object] | None
_BatchSampler: TypeAlias = Iterable[Iterable[object]] | None
_WorkerInit: TypeAlias = Callable[[int], object] | None
_Context: TypeAlias = BaseContext | str | None
_WorkerMethod: TypeAlias = Literal["multiprocessing", "thread"]
_Device: TypeAlias = torch.device | str | None
_Uneven: TypeAlias = Literal["pad", "drop", "keep"]

class DataLoader(LoaderCore[_S_co, _B_co], Generic[_S_co, _B_co]):
    """Iterate over a dataset in batches: `DataLoader[Sample, Batch]`.

    It takes the arguments of `torch.utils.data.DataLoader`, is an instance of it, and with the
    same seed yields the same batches.

    The type of a batch is what `collate_fn` returns. Without one it follows the sample: tensors,
    arrays and numbers give `Tensor`, a tuple of them `list[Tensor]`, and a mapping of them
    `Mapping[str, Tensor]`. Pass `collate_fn=collate_as(Batch)` for a type of your own.

    Args:
        dataset: Anything with `__getitem__` and `__len__`, an `IterableDataset` or a pipe.
        batch_size: Samples in a batch. With None, samples are yielded one by one.
        shuffle: Draw a new order on every pass.
        sampler: The indices to load, instead of `shuffle`.
        batch_sampler: The indices of each batch, instead of `batch_size`, `shuffle`, `sampler`
            and `drop_last`.
        num_workers: How many workers load ahead. With 0, the caller's thread loads.
        collate_fn: Makes a batch from a list of samples, or with `batch_size=None` from one.
        pin_memory: Put tensors in page-locked memory, if there is an accelerator.
        drop_last: Leave out a last batch that is short.
        timeout: Seconds to wait for a worker's batch before `WorkerTimeout`; 0 for no limit.
        worker_init_fn: Called in each worker with its id, after seeding and before loading.
        multiprocessing_context: "fork", "spawn", "forkserver" or a context.
        generator: The source of the shuffled order and of the workers' seeds.
        prefetch_factor: Batches that each worker loads ahead; 2 by default.
        persistent_workers: Keep the workers between passes.
        pin_memory_device: Deprecated by torch, and accepted for compatibility.
        in_order: With False, yield batches as they become ready.
        seed: Makes the order and the random draws a function of this seed and the position.
        skip_errors: How many samples that raise may be skipped.
        worker_restarts: How many workers that die may be replaced.
        worker_method: Whether workers are processes or threads.
        device: Move each batch's tensors to this device.
        distributed: Give each rank of the default process group its own share of the data.
        uneven: With `distributed`, what to do when the shares differ in length.
    """

    # torch declares this writable, but refuses an assignment.
    @property
    def dataset(self) -> LoadedDataset[_S_co]:  # type: ignore[override]
        """The dataset that the loader was given."""

    @overload
    def __init__(
        self: DataLoader[_S, Any],
        dataset: Declared[_S], batch_size: int | None = 1, shuffle: bool | None = None,
        sampler: _Sampler = None, batch_sampler: _BatchSampler = None, num_workers: int = 0, *,
        collate_fn: Never, pin_memory: bool = False, drop_last: bool = False, timeout: float = 0,
        worker_init_fn: _WorkerInit = None, multiprocessing_context: _Context = None,
        generator: Generator | None = None, prefetch_factor: int | None = None,
        persistent_workers: bool = False, pin_memory_device: str = "", in_order: bool = True,
        seed: int | None = None, skip_errors: int = 0, worker_restarts: int = 0,
        worker_method: _WorkerMethod = "multiprocessing", device: _Device = None,
        distributed: bool = False, uneven: _Uneven = "pad",
    ) -> None: ...
    @overload
    def __init__(
        self: DataLoader[_Opaque, Any],
        dataset: Declared[_Opaque], batch_size: int = 1, shuffle: bool | None = None,
        sampler: _Sampler = None, batch_sampler: _BatchSampler = None, num_workers: int = 0,
        collate_fn: None = None, pin_memory: bool = False, drop_last: bool = False,
        timeout: float = 0, worker_init_fn: _WorkerInit = None,
        multiprocessing_context: _Context = None, generator: Generator | None = None, *,
        prefetch_factor: int | None = None, persistent_workers: bool = False,
        pin_memory_device: str = "", in_order: bool = True, seed: int | None = None,
        skip_errors: int = 0, worker_restarts: int = 0,
        worker_method: _WorkerMethod = "multiprocessing", device: _Device = None,
        distributed: bool = False, uneven: _Uneven = "pad",
    ) -> None: ...
    @overload
    def __init__(
        self: DataLoader[_Numeric, Tensor],
        dataset: Declared[_Numeric], batch_size: int = 1, shuffle: bool | None = None,
        sampler: _Sampler = None, batch_sampler: _BatchSampler = None, num_workers: int = 0,
        collate_fn: None = None, pin_memory: bool = False, drop_last: bool = False,
        timeout: float = 0, worker_init_fn: _WorkerInit = None,
        multiprocessing_context: _Context = None, generator: Generator | None = None, *,
        prefetch_factor: int | None = None, persistent_workers: bool = False,
        pin_memory_device: str = "", in_order: bool = True, seed: int | None = None,
        skip_errors: int = 0, worker_restarts: int = 0,
        worker_method: _WorkerMethod = "multiprocessing", device: _Device = None,
        distributed: bool = False, uneven: _Uneven = "pad",
    ) -> None: ...
    @overload
    def __init__(
        self: DataLoader[_Text, list[str]],
        dataset: Declared[_Text], batch_size: int = 1, shuffle: bool | None = None,
        sampler: _Sampler = None, batch_sampler: _BatchSampler = None, num_workers: int = 0,
        collate_fn: None = None, pin_memory: bool = False, drop_last: bool = False,
        timeout: float = 0, worker_init_fn: _WorkerInit = None,
        multiprocessing_context: _Context = None, generator: Generator | None = None, *,
        prefetch_factor: int | None = None, persistent_workers: bool = False,
        pin_memory_device: str = "", in_order: bool = True, seed: int | None = None,
        skip_errors: int = 0, worker_restarts: int = 0,
        worker_method: _WorkerMethod = "multiprocessing", device: _Device = None,
        distributed: bool = False, uneven: _Uneven = "pad",
    ) -> None: ...
    @overload
    def __init__(
        self: DataLoader[_VagueTuple, list[Any]],
        dataset: Declared[_VagueTuple], batch_size: int = 1, shuffle: bool | None = None,
        sampler: _Sampler = None, batch_sampler: _BatchSampler = None, num_workers: int = 0,
        collate_fn: None = None, pin_memory: bool = False, drop_last: bool = False,
        timeout: float = 0, worker_init_fn: _WorkerInit = None,
        multiprocessing_context: _Context = None, generator: Generator | None = None, *,
        prefetch_factor: int | None = None, persistent_workers: bool = False,
        pin_memory_device: str = "", in_order: bool = True, seed: int | None = None,
        skip_errors: int = 0, worker_restarts: int = 0,
        worker_method: _WorkerMethod = "multiprocessing", device: _Device = None,
        distributed: bool = False, uneven: _Uneven = "pad",
    ) -> None: ...
    @overload
    def __init__(
        self: DataLoader[_NumericTuple, list[Tensor]],
        dataset: Declared[_NumericTuple], batch_size: int = 1, shuffle: bool | None = None,
        sampler: _Sampler = None, batch_sampler: _BatchSampler = None, num_workers: int = 0,
        collate_fn: None = None, pin_memory: bool = False, drop_last: bool = False,
        timeout: float = 0, worker_init_fn: _WorkerInit = None,
        multiprocessing_context: _Context = None, generator: Generator | None = None, *,
        prefetch_factor: int | None = None, persistent_workers: bool = False,
        pin_memory_device: str = "", in_order: bool = True, seed: int | None = None,
        skip_errors: int = 0, worker_restarts: int = 0,
        worker_method: _WorkerMethod = "multiprocessing", device: _Device = None,
        distributed: bool = False, uneven: _Uneven = "pad",
    ) -> None: ...
    @overload
    def __init__(
        self: DataLoader[_Tuple, list[Any]],
        dataset: Declared[_Tuple], batch_size: int = 1, shuffle: bool | None = None,
        sampler: _Sampler = None, batch_sampler: _BatchSampler = None, num_workers: int = 0,
        collate_fn: None = None, pin_memory: bool = False, drop_last: bool = False,
        timeout: float = 0, worker_init_fn: _WorkerInit = None,
        multiprocessing_context: _Context = None, generator: Generator | None = None, *,
        prefetch_factor: int | None = None, persistent_workers: bool = False,
        pin_memory_device: str = "", in_order: bool = True, seed: int | None = None,
        skip_errors: int = 0, worker_restarts: int = 0,
        worker_method: _WorkerMethod = "multiprocessing", device: _Device = None,
        distributed: bool = False, uneven: _Uneven = "pad",
    ) -> None: ...
    @overload
    def __init__(
        self: DataLoader[_VagueMapping, Mapping[str, Any]],
        dataset: Declared[_VagueMapping], batch_size: int = 1, shuffle: bool | None = None,
        sampler: _Sampler = None, batch_sampler: _BatchSampler = None, num_workers: int = 0,
        collate_fn: None = None, pin_memory: bool = False, drop_last: bool = False,
        timeout: float = 0, worker_init_fn: _WorkerInit = None,
        multiprocessing_context: _Context = None, generator: Generator | None = None, *,
        prefetch_factor: int | None = None, persistent_workers: bool = False,
        pin_memory_device: str = "", in_order: bool = True, seed: int | None = None,
        skip_errors: int = 0, worker_restarts: int = 0,
        worker_method: _WorkerMethod = "multiprocessing", device: _Device = None,
        distributed: bool = False, uneven: _Uneven = "pad",
    ) -> None: ...
    @overload
    def __init__(
        self: DataLoader[_NumericMapping, Mapping[str, Tensor]],
        dataset: Declared[_NumericMapping], batch_size: int = 1, shuffle: bool | None = None,
        sampler: _Sampler = None, batch_sampler: _BatchSampler = None, num_workers: int = 0,
        collate_fn: None = None, pin_memory: bool = False, drop_last: bool = False,
        timeout: float = 0, worker_init_fn: _WorkerInit = None,
        multiprocessing_context: _Context = None, generator: Generator | None = None, *,
        prefetch_factor: int | None = None, persistent_workers: bool = False,
        pin_memory_device: str = "", in_order: bool = True, seed: int | None = None,
        skip_errors: int = 0, worker_restarts: int = 0,
        worker_method: _WorkerMethod = "multiprocessing", device: _Device = None,
        distributed: bool = False, uneven: _Uneven = "pad",
    ) -> None: ...
    @overload
    def __init__(
        self: DataLoader[_Mapping, Mapping[str, Any]],
        dataset: Declared[_Mapping], batch_size: int = 1, shuffle: bool | None = None,
        sampler: _Sampler = None, batch_sampler: _BatchSampler = None, num_workers: int = 0,
        collate_fn: None = None, pin_memory: bool = False, drop_last: bool = False,
        timeout: float = 0, worker_init_fn: _WorkerInit = None,
        multiprocessing_context: _Context = None, generator: Generator | None = None, *,
        prefetch_factor: int | None = None, persistent_workers: bool = False,
        pin_memory_device: str = "", in_order: bool = True, seed: int | None = None,
        skip_errors: int = 0, worker_restarts: int = 0,
        worker_method: _WorkerMethod = "multiprocessing", device: _Device = None,
        distributed: bool = False, uneven: _Uneven = "pad",
    ) -> None: ...
    @overload
    def __init__(
        self: DataLoader[_S, Any],
        dataset: Declared[_S], batch_size: int = 1, shuffle: bool | None = None,
        sampler: _Sampler = None, batch_sampler: _BatchSampler = None, num_workers: int = 0,
        collate_fn: None = None, pin_memory: bool = False, drop_last: bool = False,
        timeout: float = 0, worker_init_fn: _WorkerInit = None,
        multiprocessing_context: _Context = None, generator: Generator | None = None, *,
        prefetch_factor: int | None = None, persistent_workers: bool = False,
        pin_memory_device: str = "", in_order: bool = True, seed: int | None = None,
        skip_errors: int = 0, worker_restarts: int = 0,
        worker_method: _WorkerMethod = "multiprocessing", device: _Device = None,
        distributed: bool = False, uneven: _Uneven = "pad",
    ) -> None: ...
    @overload
    def __init__(
        self: DataLoader[_S, _B],
        dataset: Declared[_S], batch_size: int = 1, shuffle: bool | None = None,
        sampler: _Sampler = None, batch_sampler: _BatchSampler = None, num_workers: int = 0,
        collate_fn: Callable[[list[_S]], _B] = ..., pin_memory: bool = False,
        drop_last: bool = False, timeout: float = 0, worker_init_fn: _WorkerInit = None,
        multiprocessing_context: _Context = None, generator: Generator | None = None, *,
        prefetch_factor: int | None = None, persistent_workers: bool = False,
        pin_memory_device: str = "", in_order: bool = True, seed: int | None = None,
        skip_errors: int = 0, worker_restarts: int = 0,
        worker_method: _WorkerMethod = "multiprocessing", device: _Device = None,
        distributed: bool = False, uneven: _Uneven = "pad",
    ) -> None: ...
    @overload
    def __init__(
        self: DataLoader[_Opaque, Any],
        dataset: Declared[_Opaque], batch_size: None, shuffle: bool | None = None,
        sampler: _Sampler = None, batch_sampler: None = None, num_workers: int = 0,
        collate_fn: None = None, pin_memory: bool = False, drop_last: bool = False,
        timeout: float = 0, worker_init_fn: _WorkerInit = None,
        multiprocessing_context: _Context = None, generator: Generator | None = None, *,
        prefetch_factor: int | None = None, persistent_workers: bool = False,
        pin_memory_device: str = "", in_order: bool = True, seed: int | None = None,
        skip_errors: int = 0, worker_restarts: int = 0,
        worker_method: _WorkerMethod = "multiprocessing", device: _Device = None,
        distributed: bool = False, uneven: _Uneven = "pad",
    ) -> None: ...
    @overload
    def __init__(
        self: DataLoader[_Array, Tensor],
        dataset: Declared[_Array], batch_size: None, shuffle: bool | None = None,
        sampler: _Sampler = None, batch_sampler: None = None, num_workers: int = 0,
        collate_fn: None = None, pin_memory: bool = False, drop_last: bool = False,
        timeout: float = 0, worker_init_fn: _WorkerInit = None,
        multiprocessing_context: _Context = None, generator: Generator | None = None, *,
        prefetch_factor: int | None = None, persistent_workers: bool = False,
        pin_memory_device: str = "", in_order: bool = True, seed: int | None = None,
        skip_errors: int = 0, worker_restarts: int = 0,
        worker_method: _WorkerMethod = "multiprocessing", device: _Device = None,
        distributed: bool = False, uneven: _Uneven = "pad",
    ) -> None: ...
    @overload
    def __init__(
        self: DataLoader[_Unchanged, _Unchanged],
        dataset: Declared[_Unchanged], batch_size: None, shuffle: bool | None = None,
        sampler: _Sampler = None, batch_sampler: None = None, num_workers: int = 0,
        collate_fn: None = None, pin_memory: bool = False, drop_last: bool = False,
        timeout: float = 0, worker_init_fn: _WorkerInit = None,
        multiprocessing_context: _Context = None, generator: Generator | None = None, *,
        prefetch_factor: int | None = None, persistent_workers: bool = False,
        pin_memory_device: str = "", in_order: bool = True, seed: int | None = None,
        skip_errors: int = 0, worker_restarts: int = 0,
        worker_method: _WorkerMethod = "multiprocessing", device: _Device = None,
        distributed: bool = False, uneven: _Uneven = "pad",
    ) -> None: ...
    @overload
    def __init__(
        self: DataLoader[_Tuple, list[Any]],
        dataset: Declared[_Tuple], batch_size: None, shuffle: bool | None = None,
        sampler: _Sampler = None, batch_sampler: None = None, num_workers: int = 0,
        collate_fn: None = None, pin_memory: bool = False, drop_last: bool = False,
        timeout: float = 0, worker_init_fn: _WorkerInit = None,
        multiprocessing_context: _Context = None, generator: Generator | None = None, *,
        prefetch_factor: int | None = None, persistent_workers: bool = False,
        pin_memory_device: str = "", in_order: bool = True, seed: int | None = None,
        skip_errors: int = 0, worker_restarts: int = 0,
        worker_method: _WorkerMethod = "multiprocessing", device: _Device = None,
        distributed: bool = False, uneven: _Uneven = "pad",
    ) -> None: ...
    @overload
    def __init__(
        self: DataLoader[_Mapping, Mapping[str, Any]],
        dataset: Declared[_Mapping], batch_size: None, shuffle: bool | None = None,
        sampler: _Sampler = None, batch_sampler: None = None, num_workers: int = 0,
        collate_fn: None = None, pin_memory: bool = False, drop_last: bool = False,
        timeout: float = 0, worker_init_fn: _WorkerInit = None,
        multiprocessing_context: _Context = None, generator: Generator | None = None, *,
        prefetch_factor: int | None = None, persistent_workers: bool = False,
        pin_memory_device: str = "", in_order: bool = True, seed: int | None = None,
        skip_errors: int = 0, worker_restarts: int = 0,
        worker_method: _WorkerMethod = "multiprocessing", device: _Device = None,
        distributed: bool = False, uneven: _Uneven = "pad",
    ) -> None: ...
    @overload
    def __init__(
        self: DataLoader[_S, Any],
        dataset: Declared[_S], batch_size: None, shuffle: bool | None = None,
        sampler: _Sampler = None, batch_sampler: None = None, num_workers: int = 0,
        collate_fn: None = None, pin_memory: bool = False, drop_last: bool = False,
        timeout: float = 0, worker_init_fn: _WorkerInit = None,
        multiprocessing_context: _Context = None, generator: Generator | None = None, *,
        prefetch_factor: int | None = None, persistent_workers: bool = False,
        pin_memory_device: str = "", in_order: bool = True, seed: int | None = None,
        skip_errors: int = 0, worker_restarts: int = 0,
        worker_method: _WorkerMethod = "multiprocessing", device: _Device = None,
        distributed: bool = False, uneven: _Uneven = "pad",
    ) -> None: ...
    @overload
    def __init__(
        self: DataLoader[_S, _B],
        dataset: Declared[_S], batch_size: None, shuffle: bool | None = None,
        sampler: _Sampler = None, batch_sampler: None = None, num_workers: int = 0,
        collate_fn: Callable[[_S], _B] = ..., pin_memory: bool = False, drop_last: bool = False,
        timeout: float = 0, worker_init_fn: _WorkerInit = None,
        multiprocessing_context: _Context = None, generator: Generator | None = None, *,
        prefetch_factor: int | None = None, persistent_workers: bool = False,
        pin_memory_device: str = "", in_order: bool = True, seed: int | None = None,
        skip_errors: int = 0, worker_restarts: int = 0,
        worker_method: _WorkerMethod = "multiprocessing", device: _Device = None,
        distributed: bool = False, uneven: _Uneven = "pad",
    ) -> None: ...
    @overload
    def __init__(
        self: DataLoader[_S, Any],
        dataset: Declared[_S], batch_size: int | None = 1, shuffle: bool | None = None,
        sampler: _Sampler = None, batch_sampler: _BatchSampler = None, num_workers: int = 0,
        collate_fn: None = None, pin_memory: bool = False, drop_last: bool = False,
        timeout: float = 0, worker_init_fn: _WorkerInit = None,
        multiprocessing_context: _Context = None, generator: Generator | None = None, *,
        prefetch_factor: int | None = None, persistent_workers: bool = False,
        pin_memory_device: str = "", in_order: bool = True, seed: int | None = None,
        skip_errors: int = 0, worker_restarts: int = 0,
        worker_method: _WorkerMethod = "multiprocessing", device: _Device = None,
        distributed: bool = False, uneven: _Uneven = "pad",
    ) -> None: ...
    @overload
    def __init__(
        self: DataLoader[_S, Any],
        dataset: Keyed[_S], batch_size: int | None = 1, shuffle: bool | None = None,
        sampler: _Sampler = None, batch_sampler: _BatchSampler = None, num_workers: int = 0, *,
        collate_fn: Never, pin_memory: bool = False, drop_last: bool = False, timeout: float = 0,
        worker_init_fn: _WorkerInit = None, multiprocessing_context: _Context = None,
        generator: Generator | None = None, prefetch_factor: int | None = None,
        persistent_workers: bool = False, pin_memory_device: str = "", in_order: bool = True,
        seed: int | None = None, skip_errors: int = 0, worker_restarts: int = 0,
        worker_method: _WorkerMethod = "multiprocessing", device: _Device = None,
        distributed: bool = False, uneven: _Uneven = "pad",
    ) -> None: ...
    @overload
    def __init__(
        self: DataLoader[_Opaque, Any],
        dataset: Keyed[_Opaque], batch_size: int = 1, shuffle: bool | None = None,
        sampler: _Sampler = None, batch_sampler: _BatchSampler = None, num_workers: int = 0,
        collate_fn: None = None, pin_memory: bool = False, drop_last: bool = False,
        timeout: float = 0, worker_init_fn: _WorkerInit = None,
        multiprocessing_context: _Context = None, generator: Generator | None = None, *,
        prefetch_factor: int | None = None, persistent_workers: bool = False,
        pin_memory_device: str = "", in_order: bool = True, seed: int | None = None,
        skip_errors: int = 0, worker_restarts: int = 0,
        worker_method: _WorkerMethod = "multiprocessing", device: _Device = None,
        distributed: bool = False, uneven: _Uneven = "pad",
    ) -> None: ...
    @overload
    def __init__(
        self: DataLoader[_Numeric, Tensor],
        dataset: Keyed[_Numeric], batch_size: int = 1, shuffle: bool | None = None,
        sampler: _Sampler = None, batch_sampler: _BatchSampler = None, num_workers: int = 0,
        collate_fn: None = None, pin_memory: bool = False, drop_last: bool = False,
        timeout: float = 0, worker_init_fn: _WorkerInit = None,
        multiprocessing_context: _Context = None, generator: Generator | None = None, *,
        prefetch_factor: int | None = None, persistent_workers: bool = False,
        pin_memory_device: str = "", in_order: bool = True, seed: int | None = None,
        skip_errors: int = 0, worker_restarts: int = 0,
        worker_method: _WorkerMethod = "multiprocessing", device: _Device = None,
        distributed: bool = False, uneven: _Uneven = "pad",
    ) -> None: ...
    @overload
    def __init__(
        self: DataLoader[_Text, list[str]],
        dataset: Keyed[_Text], batch_size: int = 1, shuffle: bool | None = None,
        sampler: _Sampler = None, batch_sampler: _BatchSampler = None, num_workers: int = 0,
        collate_fn: None = None, pin_memory: bool = False, drop_last: bool = False,
        timeout: float = 0, worker_init_fn: _WorkerInit = None,
        multiprocessing_context: _Context = None, generator: Generator | None = None, *,
        prefetch_factor: int | None = None, persistent_workers: bool = False,
        pin_memory_device: str = "", in_order: bool = True, seed: int | None = None,
        skip_errors: int = 0, worker_restarts: int = 0,
        worker_method: _WorkerMethod = "multiprocessing", device: _Device = None,
        distributed: bool = False, uneven: _Uneven = "pad",
    ) -> None: ...
    @overload
    def __init__(
        self: DataLoader[_VagueTuple, list[Any]],
        dataset: Keyed[_VagueTuple], batch_size: int = 1, shuffle: bool | None = None,
        sampler: _Sampler = None, batch_sampler: _BatchSampler = None, num_workers: int = 0,
        collate_fn: None = None, pin_memory: bool = False, drop_last: bool = False,
        timeout: float = 0, worker_init_fn: _WorkerInit = None,
        multiprocessing_context: _Context = None, generator: Generator | None = None, *,
        prefetch_factor: int | None = None, persistent_workers: bool = False,
        pin_memory_device: str = "", in_order: bool = True, seed: int | None = None,
        skip_errors: int = 0, worker_restarts: int = 0,
        worker_method: _WorkerMethod = "multiprocessing", device: _Device = None,
        distributed: bool = False, uneven: _Uneven = "pad",
    ) -> None: ...
    @overload
    def __init__(
        self: DataLoader[_NumericTuple, list[Tensor]],
        dataset: Keyed[_NumericTuple], batch_size: int = 1, shuffle: bool | None = None,
        sampler: _Sampler = None, batch_sampler: _BatchSampler = None, num_workers: int = 0,
        collate_fn: None = None, pin_memory: bool = False, drop_last: bool = False,
        timeout: float = 0, worker_init_fn: _WorkerInit = None,
        multiprocessing_context: _Context = None, generator: Generator | None = None, *,
        prefetch_factor: int | None = None, persistent_workers: bool = False,
        pin_memory_device: str = "", in_order: bool = True, seed: int | None = None,
        skip_errors: int = 0, worker_restarts: int = 0,
        worker_method: _WorkerMethod = "multiprocessing", device: _Device = None,
        distributed: bool = False, uneven: _Uneven = "pad",
    ) -> None: ...
    @overload
    def __init__(
        self: DataLoader[_Tuple, list[Any]],
        dataset: Keyed[_Tuple], batch_size: int = 1, shuffle: bool | None = None,
        sampler: _Sampler = None, batch_sampler: _BatchSampler = None, num_workers: int = 0,
        collate_fn: None = None, pin_memory: bool = False, drop_last: bool = False,
        timeout: float = 0, worker_init_fn: _WorkerInit = None,
        multiprocessing_context: _Context = None, generator: Generator | None = None, *,
        prefetch_factor: int | None = None, persistent_workers: bool = False,
        pin_memory_device: str = "", in_order: bool = True, seed: int | None = None,
        skip_errors: int = 0, worker_restarts: int = 0,
        worker_method: _WorkerMethod = "multiprocessing", device: _Device = None,
        distributed: bool = False, uneven: _Uneven = "pad",
    ) -> None: ...
    @overload
    def __init__(
        self: DataLoader[_VagueMapping, Mapping[str, Any]],
        dataset: Keyed[_VagueMapping], batch_size: int = 1, shuffle: bool | None = None,
        sampler: _Sampler = None, batch_sampler: _BatchSampler = None, num_workers: int = 0,
        collate_fn: None = None, pin_memory: bool = False, drop_last: bool = False,
        timeout: float = 0, worker_init_fn: _WorkerInit = None,
        multiprocessing_context: _Context = None, generator: Generator | None = None, *,
        prefetch_factor: int | None = None, persistent_workers: bool = False,
        pin_memory_device: str = "", in_order: bool = True, seed: int | None = None,
        skip_errors: int = 0, worker_restarts: int = 0,
        worker_method: _WorkerMethod = "multiprocessing", device: _Device = None,
        distributed: bool = False, uneven: _Uneven = "pad",
    ) -> None: ...
    @overload
    def __init__(
        self: DataLoader[_NumericMapping, Mapping[str, Tensor]],
        dataset: Keyed[_NumericMapping], batch_size: int = 1, shuffle: bool | None = None,
        sampler: _Sampler = None, batch_sampler: _BatchSampler = None, num_workers: int = 0,
        collate_fn: None = None, pin_memory: bool = False, drop_last: bool = False,
        timeout: float = 0, worker_init_fn: _WorkerInit = None,
        multiprocessing_context: _Context = None, generator: Generator | None = None, *,
        prefetch_factor: int | None = None, persistent_workers: bool = False,
        pin_memory_device: str = "", in_order: bool = True, seed: int | None = None,
        skip_errors: int = 0, worker_restarts: int = 0,
        worker_method: _WorkerMethod = "multiprocessing", device: _Device = None,
        distributed: bool = False, uneven: _Uneven = "pad",
    ) -> None: ...
    @overload
    def __init__(
        self: DataLoader[_Mapping, Mapping[str, Any]],
        dataset: Keyed[_Mapping], batch_size: int = 1, shuffle: bool | None = None,
        sampler: _Sampler = None, batch_sampler: _BatchSampler = None, num_workers: int = 0,
        collate_fn: None = None, pin_memory: bool = False, drop_last: bool = False,
        timeout: float = 0, worker_init_fn: _WorkerInit = None,
        multiprocessing_context: _Context = None, generator: Generator | None = None, *,
        prefetch_factor: int | None = None, persistent_workers: bool = False,
        pin_memory_device: str = "", in_order: bool = True, seed: int | None = None,
        skip_errors: int = 0, worker_restarts: int = 0,
        worker_method: _WorkerMethod = "multiprocessing", device: _Device = None,
        distributed: bool = False, uneven: _Uneven = "pad",
    ) -> None: ...
    @overload
    def __init__(
        self: DataLoader[_S, Any],
        dataset: Keyed[_S], batch_size: int = 1, shuffle: bool | None = None,
        sampler: _Sampler = None, batch_sampler: _BatchSampler = None, num_workers: int = 0,
        collate_fn: None = None, pin_memory: bool = False, drop_last: bool = False,
        timeout: float = 0, worker_init_fn: _WorkerInit = None,
        multiprocessing_context: _Context = None, generator: Generator | None = None, *,
        prefetch_factor: int | None = None, persistent_workers: bool = False,
        pin_memory_device: str = "", in_order: bool = True, seed: int | None = None,
        skip_errors: int = 0, worker_restarts: int = 0,
        worker_method: _WorkerMethod = "multiprocessing", device: _Device = None,
        distributed: bool = False, uneven: _Uneven = "pad",
    ) -> None: ...
    @overload
    def __init__(
        self: DataLoader[_S, _B],
        dataset: Keyed[_S], batch_size: int = 1, shuffle: bool | None = None,
        sampler: _Sampler = None, batch_sampler: _BatchSampler = None, num_workers: int = 0,
        collate_fn: Callable[[list[_S]], _B] = ..., pin_memory: bool = False,
        drop_last: bool = False, timeout: float = 0, worker_init_fn: _WorkerInit = None,
        multiprocessing_context: _Context = None, generator: Generator | None = None, *,
        prefetch_factor: int | None = None, persistent_workers: bool = False,
        pin_memory_device: str = "", in_order: bool = True, seed: int | None = None,
        skip_errors: int = 0, worker_restarts: int = 0,
        worker_method: _WorkerMethod = "multiprocessing", device: _Device = None,
        distributed: bool = False, uneven: _Uneven = "pad",
    ) -> None: ...
    @overload
    def __init__(
        self: DataLoader[_Opaque, Any],
        dataset: Keyed[_Opaque], batch_size: None, shuffle: bool | None = None,
        sampler: _Sampler = None, batch_sampler: None = None, num_workers: int = 0,
        collate_fn: None = None, pin_memory: bool = False, drop_last: bool = False,
        timeout: float = 0, worker_init_fn: _WorkerInit = None,
        multiprocessing_context: _Context = None, generator: Generator | None = None, *,
        prefetch_factor: int | None = None, persistent_workers: bool = False,
        pin_memory_device: str = "", in_order: bool = True, seed: int | None = None,
        skip_errors: int = 0, worker_restarts: int = 0,
        worker_method: _WorkerMethod = "multiprocessing", device: _Device = None,
        distributed: bool = False, uneven: _Uneven = "pad",
    ) -> None: ...
    @overload
    def __init__(
        self: DataLoader[_Array, Tensor],
        dataset: Keyed[_Array], batch_size: None, shuffle: bool | None = None,
        sampler: _Sampler = None, batch_sampler: None = None, num_workers: int = 0,
        collate_fn: None = None, pin_memory: bool = False, drop_last: bool = False,
        timeout: float = 0, worker_init_fn: _WorkerInit = None,
        multiprocessing_context: _Context = None, generator: Generator | None = None, *,
        prefetch_factor: int | None = None, persistent_workers: bool = False,
        pin_memory_device: str = "", in_order: bool = True, seed: int | None = None,
        skip_errors: int = 0, worker_restarts: int = 0,
        worker_method: _WorkerMethod = "multiprocessing", device: _Device = None,
        distributed: bool = False, uneven: _Uneven = "pad",
    ) -> None: ...
    @overload
    def __init__(
        self: DataLoader[_Unchanged, _Unchanged],
        dataset: Keyed[_Unchanged], batch_size: None, shuffle: bool | None = None,
        sampler: _Sampler = None, batch_sampler: None = None, num_workers: int = 0,
        collate_fn: None = None, pin_memory: bool = False, drop_last: bool = False,
        timeout: float = 0, worker_init_fn: _WorkerInit = None,
        multiprocessing_context: _Context = None, generator: Generator | None = None, *,
        prefetch_factor: int | None = None, persistent_workers: bool = False,
        pin_memory_device: str = "", in_order: bool = True, seed: int | None = None,
        skip_errors: int = 0, worker_restarts: int = 0,
        worker_method: _WorkerMethod = "multiprocessing", device: _Device = None,
        distributed: bool = False, uneven: _Uneven = "pad",
    ) -> None: ...
    @overload
    def __init__(
        self: DataLoader[_Tuple, list[Any]],
        dataset: Keyed[_Tuple], batch_size: None, shuffle: bool | None = None,
        sampler: _Sampler = None, batch_sampler: None = None, num_workers: int = 0,
        collate_fn: None = None, pin_memory: bool = False, drop_last: bool = False,
        timeout: float = 0, worker_init_fn: _WorkerInit = None,
        multiprocessing_context: _Context = None, generator: Generator | None = None, *,
        prefetch_factor: int | None = None, persistent_workers: bool = False,
        pin_memory_device: str = "", in_order: bool = True, seed: int | None = None,
        skip_errors: int = 0, worker_restarts: int = 0,
        worker_method: _WorkerMethod = "multiprocessing", device: _Device = None,
        distributed: bool = False, uneven: _Uneven = "pad",
    ) -> None: ...
    @overload
    def __init__(
        self: DataLoader[_Mapping, Mapping[str, Any]],
        dataset: Keyed[_Mapping], batch_size: None, shuffle: bool | None = None,
        sampler: _Sampler = None, batch_sampler: None = None, num_workers: int = 0,
        collate_fn: None = None, pin_memory: bool = False, drop_last: bool = False,
        timeout: float = 0, worker_init_fn: _WorkerInit = None,
        multiprocessing_context: _Context = None, generator: Generator | None = None, *,
        prefetch_factor: int | None = None, persistent_workers: bool = False,
        pin_memory_device: str = "", in_order: bool = True, seed: int | None = None,
        skip_errors: int = 0, worker_restarts: int = 0,
        worker_method: _WorkerMethod = "multiprocessing", device: _Device = None,
        distributed: bool = False, uneven: _Uneven = "pad",
    ) -> None: ...
    @overload
    def __init__(
        self: DataLoader[_S, Any],
        dataset: Keyed[_S], batch_size: None, shuffle: bool | None = None, sampler: _Sampler = None,
        batch_sampler: None = None, num_workers: int = 0, collate_fn: None = None,
        pin_memory: bool = False, drop_last: bool = False, timeout: float = 0,
        worker_init_fn: _WorkerInit = None, multiprocessing_context: _Context = None,
        generator: Generator | None = None, *, prefetch_factor: int | None = None,
        persistent_workers: bool = False, pin_memory_device: str = "", in_order: bool = True,
        seed: int | None = None, skip_errors: int = 0, worker_restarts: int = 0,
        worker_method: _WorkerMethod = "multiprocessing", device: _Device = None,
        distributed: bool = False, uneven: _Uneven = "pad",
    ) -> None: ...
    @overload
    def __init__(
        self: DataLoader[_S, _B],
        dataset: Keyed[_S], batch_size: None, shuffle: bool | None = None, sampler: _Sampler = None,
        batch_sampler: None = None, num_workers: int = 0, collate_fn: Callable[[_S], _B] = ...,
        pin_memory: bool = False, drop_last: bool = False, timeout: float = 0,
        worker_init_fn: _WorkerInit = None, multiprocessing_context: _Context = None,
        generator: Generator | None = None, *, prefetch_factor: int | None = None,
        persistent_workers: bool = False, pin_memory_device: str = "", in_order: bool = True,
        seed: int | None = None, skip_errors: int = 0, worker_restarts: int = 0,
        worker_method: _WorkerMethod = "multiprocessing", device: _Device = None,
        distributed: bool = False, uneven: _Uneven = "pad",
    ) -> None: ...
    @overload
    def __init__(
        self: DataLoader[_S, Any],
        dataset: Keyed[_S], batch_size: int | None = 1, shuffle: bool | None = None,
        sampler: _Sampler = None, batch_sampler: _BatchSampler = None, num_workers: int = 0,
        collate_fn: None = None, pin_memory: bool = False, drop_last: bool = False,
        timeout: float = 0, worker_init_fn: _WorkerInit = None,
        multiprocessing_context: _Context = None, generator: Generator | None = None, *,
        prefetch_factor: int | None = None, persistent_workers: bool = False,
        pin_memory_device: str = "", in_order: bool = True, seed: int | None = None,
        skip_errors: int = 0, worker_restarts: int = 0,
        worker_method: _WorkerMethod = "multiprocessing", device: _Device = None,
        distributed: bool = False, uneven: _Uneven = "pad",
    ) -> None: ...
