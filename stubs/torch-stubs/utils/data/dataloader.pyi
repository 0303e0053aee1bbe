# Each checker has a branch of its own below, and objects to those of the others.
# mypy: disable-error-code="overload-overlap, overload-cannot-match, no-redef, assignment"
# pyright: reportOverlappingOverload=false, reportInconsistentConstructor=false
# pyright: reportInvalidTypeVarUse=false, reportRedeclaration=false, reportAssignmentType=false
import queue
import sys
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
    Final,
    Generic,
    Never,
    Protocol,
    Self,
    TypeAlias,
    TypedDict,
    Unpack,
    overload,
)

from torch import Generator, Tensor
from torch._utils import ExceptionWrapper as ExceptionWrapper
from torch.distributed import ProcessGroup
from torch.utils.data import _inference as _i, _utils as _utils
from torch.utils.data._inference import NoValue as _No
from torch.utils.data._utils.collate import (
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
_S_co = TypeVar("_S_co", covariant=True)
_B_co = TypeVar("_B_co", covariant=True, default=Any)
_D_co = TypeVar("_D_co", covariant=True, default=Any)

_worker_init_fn_t: TypeAlias = Callable[[int], Any]  # noqa: PYI042 - torch's name
_collate_fn_t: TypeAlias = Callable[[list[_T]], Any]  # noqa: PYI042, PYI047 - torch's name
_Context: TypeAlias = str | BaseContext | None

logger: Logger

# BEGIN written by tools/loader_stub.py
# fmt: off
_S = TypeVar("_S")
_B = TypeVar("_B")
_D = TypeVar("_D")
_Fetched = TypeVar("_Fetched")
_Free1 = TypeVar("_Free1")
_Free2 = TypeVar("_Free2")
_Free3 = TypeVar("_Free3")
_Row = TypeVar("_Row", bound=tuple[Tensor, ...])
_Unknown = TypeVar("_Unknown", bound=_i.NamedTupleOrAny)
_Numbers = TypeVar("_Numbers", bound=_i.Number)
_Text = TypeVar("_Text", bound=str)
_VagueTuples = TypeVar("_VagueTuples", bound=_i.TupleWithAny)
_NumberTuples = TypeVar("_NumberTuples", bound=tuple[_i.Number, ...])
_Tuples = TypeVar("_Tuples", bound=tuple[object, ...])
_VagueDicts = TypeVar("_VagueDicts", bound=_i.DictOf[Never])
_NumberDicts = TypeVar("_NumberDicts", bound=_i.DictOf[_i.Number])
_Dicts = TypeVar("_Dicts", bound=_i.DictOf[object])
_Loader_co = TypeVar("_Loader_co", covariant=True)
_Loader_contra = TypeVar("_Loader_contra", contravariant=True)

class _Keywords(TypedDict, total=False):
    prefetch_factor: int | _No | None
    persistent_workers: bool | _No
    pin_memory_device: str | _No
    in_order: bool | _No

# mypy takes the first name for true, and pyrefly the second. ty goes by their values, and pyright
# takes the last declaration of a name, in whichever branch it stands.
MYPY: Final = False
TYPE_CHECKING_WITH_PYREFLY: Final = False

# Only the class `DataLoader` itself fits. A subclass must not come out of `__new__` as its base.
class _NoSubclass(Protocol):
    def _accepts(self, other: DataLoader[Any, Any, Any], /) -> None: ...

# pyrefly would solve the class's variables as `Any` from that, so it gets free ones to match. ty
# must not see those. So `_Exactly[A, B]` stands for `B` on pyrefly, and for `A` on the others.
if TYPE_CHECKING_WITH_PYREFLY:
    class _Exactly(Protocol[_Loader_co, _Loader_contra]):
        def _accepts(self, other: _Loader_contra, /) -> None: ...
else:
    from typing import Annotated as _Exactly

# The same on one checker. On the others, nothing fits.
if TYPE_CHECKING_WITH_PYREFLY or not MYPY:
    class _OnPyright: ...
else:
    class _OnPyright(_NoSubclass, Protocol): ...
if not TYPE_CHECKING_WITH_PYREFLY:
    class _OnTy(_NoSubclass, Protocol): ...
else:
    class _OnTy: ...
# fmt: on
# END

class DataLoader(Generic[_S_co, _B_co, _D_co]):
    """Reads a dataset in batches, in this process or in workers.

    The type arguments are the sample, the batch and the dataset's class. torch takes only the
    first, so an annotation that gives more must be quoted: `"DataLoader[Sample, Batch]"`.
    """

    dataset: _i.DatasetAttribute[_S_co, _D_co]
    batch_size: int | None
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

    @property
    def sampler(self) -> _i.LoadedSampler: ...
    @sampler.setter
    def sampler(self, value: object) -> None: ...
    # `| Any`: it is None only without batching, which a caller should not have to rule out.
    @property
    def batch_sampler(self) -> _i.LoadedSampler | Any: ...
    @batch_sampler.setter
    def batch_sampler(self, value: object) -> None: ...

    # BEGIN written by tools/loader_stub.py
    # fmt: off
    if not MYPY:
        @classmethod
        def _accepts(cls, other: Self, /) -> None: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_Free1, _Free2, _Free3]],
            dataset: _i.Standard[_S, _D], *args: Any, collate_fn: Never, **options: Any,
        ) -> DataLoader[_S, Any, _D]: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_Free1, _Free2, _Free3]],
            dataset: _i.Standard[_Unknown, _D], batch_size: int = 1, shuffle: Any = ...,
            sampler: Any = ..., batch_sampler: Any = ..., num_workers: Any = ...,
            collate_fn: None = None, *args: Any, **options: Any,
        ) -> DataLoader[_Unknown, Any, _D]: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_Free1, _Free2, _Free3]],
            dataset: _i.Standard[_Numbers, _D], batch_size: int = 1, shuffle: Any = ...,
            sampler: Any = ..., batch_sampler: Any = ..., num_workers: Any = ...,
            collate_fn: None = None, *args: Any, **options: Any,
        ) -> DataLoader[_Numbers, Tensor, _D]: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_Free1, _Free2, _Free3]],
            dataset: _i.Standard[_Text, _D], batch_size: int = 1, shuffle: Any = ...,
            sampler: Any = ..., batch_sampler: Any = ..., num_workers: Any = ...,
            collate_fn: None = None, *args: Any, **options: Any,
        ) -> DataLoader[_Text, list[str], _D]: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_Free1, _Free2, _Free3]],
            dataset: _i.Standard[_VagueTuples, _D], batch_size: int = 1, shuffle: Any = ...,
            sampler: Any = ..., batch_sampler: Any = ..., num_workers: Any = ...,
            collate_fn: None = None, *args: Any, **options: Any,
        ) -> DataLoader[_VagueTuples, list[Any], _D]: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_Free1, _Free2, _Free3]],
            dataset: _i.Standard[_NumberTuples, _D], batch_size: int = 1, shuffle: Any = ...,
            sampler: Any = ..., batch_sampler: Any = ..., num_workers: Any = ...,
            collate_fn: None = None, *args: Any, **options: Any,
        ) -> DataLoader[_NumberTuples, list[Tensor], _D]: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_Free1, _Free2, _Free3]],
            dataset: _i.Standard[_Tuples, _D], batch_size: int = 1, shuffle: Any = ...,
            sampler: Any = ..., batch_sampler: Any = ..., num_workers: Any = ...,
            collate_fn: None = None, *args: Any, **options: Any,
        ) -> DataLoader[_Tuples, list[Any], _D]: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_Free1, _Free2, _Free3]],
            dataset: _i.Standard[_VagueDicts, _D], batch_size: int = 1, shuffle: Any = ...,
            sampler: Any = ..., batch_sampler: Any = ..., num_workers: Any = ...,
            collate_fn: None = None, *args: Any, **options: Any,
        ) -> DataLoader[_VagueDicts, dict[str, Any], _D]: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_Free1, _Free2, _Free3]],
            dataset: _i.Standard[_NumberDicts, _D], batch_size: int = 1, shuffle: Any = ...,
            sampler: Any = ..., batch_sampler: Any = ..., num_workers: Any = ...,
            collate_fn: None = None, *args: Any, **options: Any,
        ) -> DataLoader[_NumberDicts, dict[str, Tensor], _D]: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_Free1, _Free2, _Free3]],
            dataset: _i.Standard[_Dicts, _D], batch_size: int = 1, shuffle: Any = ...,
            sampler: Any = ..., batch_sampler: Any = ..., num_workers: Any = ...,
            collate_fn: None = None, *args: Any, **options: Any,
        ) -> DataLoader[_Dicts, dict[str, Any], _D]: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_Free1, _Free2, _Free3]],
            dataset: _i.Standard[_S, _D], batch_size: Any = 1, shuffle: Any = ...,
            sampler: Any = ..., batch_sampler: Any = ..., num_workers: Any = ...,
            collate_fn: None = None, *args: Any, **options: Any,
        ) -> DataLoader[_S, Any, _D]: ...
        @overload
        def __new__(
            cls: _OnTy, dataset: _i.Standard[_S, _D], batch_size: int = 1, shuffle: Any = ...,
            sampler: Any = ..., batch_sampler: Any = ..., num_workers: Any = ...,
            collate_fn: Callable[[list[_S]], _B] = ..., *args: Any, **options: Any,
        ) -> DataLoader[_S, _B, _D]: ...
        @overload
        def __new__(
            cls: _OnTy, dataset: _i.Standard[_S, _D], batch_size: None, shuffle: Any = ...,
            sampler: Any = ..., batch_sampler: Any = ..., num_workers: Any = ...,
            collate_fn: Callable[[_S], _B] = ..., *args: Any, **options: Any,
        ) -> DataLoader[_S, _B, _D]: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_Free1, _Free2, _Free3]],
            dataset: _i.MapStyle[_S, _D], *args: Any, collate_fn: Never, **options: Any,
        ) -> DataLoader[_S, Any, _D]: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_Free1, _Free2, _Free3]],
            dataset: _i.MapStyle[_Unknown, _D], batch_size: int = 1, shuffle: Any = ...,
            sampler: Any = ..., batch_sampler: Any = ..., num_workers: Any = ...,
            collate_fn: None = None, *args: Any, **options: Any,
        ) -> DataLoader[_Unknown, Any, _D]: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_Free1, _Free2, _Free3]],
            dataset: _i.MapStyle[_Numbers, _D], batch_size: int = 1, shuffle: Any = ...,
            sampler: Any = ..., batch_sampler: Any = ..., num_workers: Any = ...,
            collate_fn: None = None, *args: Any, **options: Any,
        ) -> DataLoader[_Numbers, Tensor, _D]: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_Free1, _Free2, _Free3]],
            dataset: _i.MapStyle[_Text, _D], batch_size: int = 1, shuffle: Any = ...,
            sampler: Any = ..., batch_sampler: Any = ..., num_workers: Any = ...,
            collate_fn: None = None, *args: Any, **options: Any,
        ) -> DataLoader[_Text, list[str], _D]: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_Free1, _Free2, _Free3]],
            dataset: _i.MapStyle[_VagueTuples, _D], batch_size: int = 1, shuffle: Any = ...,
            sampler: Any = ..., batch_sampler: Any = ..., num_workers: Any = ...,
            collate_fn: None = None, *args: Any, **options: Any,
        ) -> DataLoader[_VagueTuples, list[Any], _D]: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_Free1, _Free2, _Free3]],
            dataset: _i.MapStyle[_NumberTuples, _D], batch_size: int = 1, shuffle: Any = ...,
            sampler: Any = ..., batch_sampler: Any = ..., num_workers: Any = ...,
            collate_fn: None = None, *args: Any, **options: Any,
        ) -> DataLoader[_NumberTuples, list[Tensor], _D]: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_Free1, _Free2, _Free3]],
            dataset: _i.MapStyle[_Tuples, _D], batch_size: int = 1, shuffle: Any = ...,
            sampler: Any = ..., batch_sampler: Any = ..., num_workers: Any = ...,
            collate_fn: None = None, *args: Any, **options: Any,
        ) -> DataLoader[_Tuples, list[Any], _D]: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_Free1, _Free2, _Free3]],
            dataset: _i.MapStyle[_VagueDicts, _D], batch_size: int = 1, shuffle: Any = ...,
            sampler: Any = ..., batch_sampler: Any = ..., num_workers: Any = ...,
            collate_fn: None = None, *args: Any, **options: Any,
        ) -> DataLoader[_VagueDicts, dict[str, Any], _D]: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_Free1, _Free2, _Free3]],
            dataset: _i.MapStyle[_NumberDicts, _D], batch_size: int = 1, shuffle: Any = ...,
            sampler: Any = ..., batch_sampler: Any = ..., num_workers: Any = ...,
            collate_fn: None = None, *args: Any, **options: Any,
        ) -> DataLoader[_NumberDicts, dict[str, Tensor], _D]: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_Free1, _Free2, _Free3]],
            dataset: _i.MapStyle[_Dicts, _D], batch_size: int = 1, shuffle: Any = ...,
            sampler: Any = ..., batch_sampler: Any = ..., num_workers: Any = ...,
            collate_fn: None = None, *args: Any, **options: Any,
        ) -> DataLoader[_Dicts, dict[str, Any], _D]: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_Free1, _Free2, _Free3]],
            dataset: _i.MapStyle[_S, _D], batch_size: Any = 1, shuffle: Any = ...,
            sampler: Any = ..., batch_sampler: Any = ..., num_workers: Any = ...,
            collate_fn: None = None, *args: Any, **options: Any,
        ) -> DataLoader[_S, Any, _D]: ...
        @overload
        def __new__(
            cls: _OnTy, dataset: _i.MapStyle[_S, _D], batch_size: int = 1, shuffle: Any = ...,
            sampler: Any = ..., batch_sampler: Any = ..., num_workers: Any = ...,
            collate_fn: Callable[[list[_S]], _B] = ..., *args: Any, **options: Any,
        ) -> DataLoader[_S, _B, _D]: ...
        @overload
        def __new__(
            cls: _OnTy, dataset: _i.MapStyle[_S, _D], batch_size: None, shuffle: Any = ...,
            sampler: Any = ..., batch_sampler: Any = ..., num_workers: Any = ...,
            collate_fn: Callable[[_S], _B] = ..., *args: Any, **options: Any,
        ) -> DataLoader[_S, _B, _D]: ...
        @overload
        def __new__(
            cls: _OnPyright, *args: Any, **options: Any,
        ) -> DataLoader[_S, _B, _D]: ...
        @overload
        def __new__(
            cls, *args: Any, **options: Any,
        ) -> Self: ...
    if MYPY and not TYPE_CHECKING_WITH_PYREFLY:
        @overload
        def __init__(
            self: DataLoader[_S_co, Any, _D_co],
            dataset: _i.Standard[_S_co, _D_co, _B_co, _Unknown], batch_size: int = 1,
            shuffle: bool | _No | None = None, sampler: Iterable[object] | _No | None = None,
            batch_sampler: Iterable[Iterable[object]] | _No | None = None,
            num_workers: int | _No = 0, collate_fn: None = None, pin_memory: bool | _No = False,
            drop_last: bool | _No = False, timeout: float | _No = 0,
            worker_init_fn: Callable[[int], object] | _No | None = None,
            multiprocessing_context: BaseContext | str | _No | None = None,
            generator: Generator | _No | None = None, **options: Unpack[_Keywords],
        ) -> None: ...
        @overload
        def __init__(
            self: DataLoader[_S_co, Tensor, _D_co],
            dataset: _i.Standard[_S_co, _D_co, _B_co, _Numbers], batch_size: int = 1,
            shuffle: bool | _No | None = None, sampler: Iterable[object] | _No | None = None,
            batch_sampler: Iterable[Iterable[object]] | _No | None = None,
            num_workers: int | _No = 0, collate_fn: None = None, pin_memory: bool | _No = False,
            drop_last: bool | _No = False, timeout: float | _No = 0,
            worker_init_fn: Callable[[int], object] | _No | None = None,
            multiprocessing_context: BaseContext | str | _No | None = None,
            generator: Generator | _No | None = None, **options: Unpack[_Keywords],
        ) -> None: ...
        @overload
        def __init__(
            self: DataLoader[_S_co, list[str], _D_co],
            dataset: _i.Standard[_S_co, _D_co, _B_co, _Text], batch_size: int = 1,
            shuffle: bool | _No | None = None, sampler: Iterable[object] | _No | None = None,
            batch_sampler: Iterable[Iterable[object]] | _No | None = None,
            num_workers: int | _No = 0, collate_fn: None = None, pin_memory: bool | _No = False,
            drop_last: bool | _No = False, timeout: float | _No = 0,
            worker_init_fn: Callable[[int], object] | _No | None = None,
            multiprocessing_context: BaseContext | str | _No | None = None,
            generator: Generator | _No | None = None, **options: Unpack[_Keywords],
        ) -> None: ...
        @overload
        def __init__(
            self: DataLoader[_S_co, list[Any], _D_co],
            dataset: _i.Standard[_S_co, _D_co, _B_co, _VagueTuples], batch_size: int = 1,
            shuffle: bool | _No | None = None, sampler: Iterable[object] | _No | None = None,
            batch_sampler: Iterable[Iterable[object]] | _No | None = None,
            num_workers: int | _No = 0, collate_fn: None = None, pin_memory: bool | _No = False,
            drop_last: bool | _No = False, timeout: float | _No = 0,
            worker_init_fn: Callable[[int], object] | _No | None = None,
            multiprocessing_context: BaseContext | str | _No | None = None,
            generator: Generator | _No | None = None, **options: Unpack[_Keywords],
        ) -> None: ...
        @overload
        def __init__(
            self: DataLoader[_S_co, list[Tensor], _D_co],
            dataset: _i.Standard[_S_co, _D_co, _B_co, _NumberTuples], batch_size: int = 1,
            shuffle: bool | _No | None = None, sampler: Iterable[object] | _No | None = None,
            batch_sampler: Iterable[Iterable[object]] | _No | None = None,
            num_workers: int | _No = 0, collate_fn: None = None, pin_memory: bool | _No = False,
            drop_last: bool | _No = False, timeout: float | _No = 0,
            worker_init_fn: Callable[[int], object] | _No | None = None,
            multiprocessing_context: BaseContext | str | _No | None = None,
            generator: Generator | _No | None = None, **options: Unpack[_Keywords],
        ) -> None: ...
        @overload
        def __init__(
            self: DataLoader[_S_co, list[Any], _D_co],
            dataset: _i.Standard[_S_co, _D_co, _B_co, _Tuples], batch_size: int = 1,
            shuffle: bool | _No | None = None, sampler: Iterable[object] | _No | None = None,
            batch_sampler: Iterable[Iterable[object]] | _No | None = None,
            num_workers: int | _No = 0, collate_fn: None = None, pin_memory: bool | _No = False,
            drop_last: bool | _No = False, timeout: float | _No = 0,
            worker_init_fn: Callable[[int], object] | _No | None = None,
            multiprocessing_context: BaseContext | str | _No | None = None,
            generator: Generator | _No | None = None, **options: Unpack[_Keywords],
        ) -> None: ...
        @overload
        def __init__(
            self: DataLoader[_S_co, dict[str, Any], _D_co],
            dataset: _i.Standard[_S_co, _D_co, _B_co, _VagueDicts], batch_size: int = 1,
            shuffle: bool | _No | None = None, sampler: Iterable[object] | _No | None = None,
            batch_sampler: Iterable[Iterable[object]] | _No | None = None,
            num_workers: int | _No = 0, collate_fn: None = None, pin_memory: bool | _No = False,
            drop_last: bool | _No = False, timeout: float | _No = 0,
            worker_init_fn: Callable[[int], object] | _No | None = None,
            multiprocessing_context: BaseContext | str | _No | None = None,
            generator: Generator | _No | None = None, **options: Unpack[_Keywords],
        ) -> None: ...
        @overload
        def __init__(
            self: DataLoader[_S_co, dict[str, Tensor], _D_co],
            dataset: _i.Standard[_S_co, _D_co, _B_co, _NumberDicts], batch_size: int = 1,
            shuffle: bool | _No | None = None, sampler: Iterable[object] | _No | None = None,
            batch_sampler: Iterable[Iterable[object]] | _No | None = None,
            num_workers: int | _No = 0, collate_fn: None = None, pin_memory: bool | _No = False,
            drop_last: bool | _No = False, timeout: float | _No = 0,
            worker_init_fn: Callable[[int], object] | _No | None = None,
            multiprocessing_context: BaseContext | str | _No | None = None,
            generator: Generator | _No | None = None, **options: Unpack[_Keywords],
        ) -> None: ...
        @overload
        def __init__(
            self: DataLoader[_S_co, dict[str, Any], _D_co],
            dataset: _i.Standard[_S_co, _D_co, _B_co, _Dicts], batch_size: int = 1,
            shuffle: bool | _No | None = None, sampler: Iterable[object] | _No | None = None,
            batch_sampler: Iterable[Iterable[object]] | _No | None = None,
            num_workers: int | _No = 0, collate_fn: None = None, pin_memory: bool | _No = False,
            drop_last: bool | _No = False, timeout: float | _No = 0,
            worker_init_fn: Callable[[int], object] | _No | None = None,
            multiprocessing_context: BaseContext | str | _No | None = None,
            generator: Generator | _No | None = None, **options: Unpack[_Keywords],
        ) -> None: ...
        @overload
        def __init__(
            self: DataLoader[_S_co, Any, _D_co], dataset: _i.Standard[_S_co, _D_co, _B_co, _S],
            batch_size: int = 1, shuffle: bool | _No | None = None,
            sampler: Iterable[object] | _No | None = None,
            batch_sampler: Iterable[Iterable[object]] | _No | None = None,
            num_workers: int | _No = 0, collate_fn: None = None, pin_memory: bool | _No = False,
            drop_last: bool | _No = False, timeout: float | _No = 0,
            worker_init_fn: Callable[[int], object] | _No | None = None,
            multiprocessing_context: BaseContext | str | _No | None = None,
            generator: Generator | _No | None = None, **options: Unpack[_Keywords],
        ) -> None: ...
        @overload
        def __init__(
            self: DataLoader[_S_co, Any, Any], dataset: _i.Standard[_S_co, _D, _B_co, _S],
            batch_size: int | _i.Nothing[Never] | None = 1,
            shuffle: bool | _i.Nothing[Never] | None = None,
            sampler: Iterable[object] | _i.Nothing[Never] | None = None,
            batch_sampler: Iterable[Iterable[object]] | _i.Nothing[Never] | None = None,
            num_workers: int | _i.Nothing[Never] = 0, collate_fn: None = None,
            pin_memory: bool | _i.Nothing[Never] = False,
            drop_last: bool | _i.Nothing[Never] = False, timeout: float | _i.Nothing[Never] = 0,
            worker_init_fn: Callable[[int], object] | _i.Nothing[Never] | None = None,
            multiprocessing_context: BaseContext | str | _i.Nothing[Never] | None = None,
            generator: Generator | _i.Nothing[Never] | None = None, *,
            prefetch_factor: int | _i.Nothing[Never] | None = None,
            persistent_workers: bool | _i.Nothing[Never] = False,
            pin_memory_device: str | _i.Nothing[Never] = "",
            in_order: bool | _i.Nothing[Never] = True, **unknown: _i.NoSuchOption[Never],
        ) -> None: ...
        @overload
        def __init__(
            self: DataLoader[_S_co, _B_co, Any], dataset: _i.Standard[_S_co, _D, Any, _S],
            batch_size: None, shuffle: bool | _i.Nothing[Never] | None = None,
            sampler: Iterable[object] | _i.Nothing[Never] | None = None,
            batch_sampler: Iterable[Iterable[object]] | _i.Nothing[Never] | None = None,
            num_workers: int | _i.Nothing[Never] = 0, collate_fn: Callable[[_S_co], _B_co] = ...,
            pin_memory: bool | _i.Nothing[Never] = False,
            drop_last: bool | _i.Nothing[Never] = False, timeout: float | _i.Nothing[Never] = 0,
            worker_init_fn: Callable[[int], object] | _i.Nothing[Never] | None = None,
            multiprocessing_context: BaseContext | str | _i.Nothing[Never] | None = None,
            generator: Generator | _i.Nothing[Never] | None = None, *,
            prefetch_factor: int | _i.Nothing[Never] | None = None,
            persistent_workers: bool | _i.Nothing[Never] = False,
            pin_memory_device: str | _i.Nothing[Never] = "",
            in_order: bool | _i.Nothing[Never] = True, **unknown: _i.NoSuchOption[Never],
        ) -> None: ...
        @overload
        def __init__(
            self: DataLoader[_S_co, _B_co, Any], dataset: _i.Standard[_S_co, _D, Any, _S],
            batch_size: int | _i.Nothing[Never] | None = 1,
            shuffle: bool | _i.Nothing[Never] | None = None,
            sampler: Iterable[object] | _i.Nothing[Never] | None = None,
            batch_sampler: Iterable[Iterable[object]] | _i.Nothing[Never] | None = None,
            num_workers: int | _i.Nothing[Never] = 0,
            collate_fn: Callable[[list[_S_co]], _B_co] = ...,
            pin_memory: bool | _i.Nothing[Never] = False,
            drop_last: bool | _i.Nothing[Never] = False, timeout: float | _i.Nothing[Never] = 0,
            worker_init_fn: Callable[[int], object] | _i.Nothing[Never] | None = None,
            multiprocessing_context: BaseContext | str | _i.Nothing[Never] | None = None,
            generator: Generator | _i.Nothing[Never] | None = None, *,
            prefetch_factor: int | _i.Nothing[Never] | None = None,
            persistent_workers: bool | _i.Nothing[Never] = False,
            pin_memory_device: str | _i.Nothing[Never] = "",
            in_order: bool | _i.Nothing[Never] = True, **unknown: _i.NoSuchOption[Never],
        ) -> None: ...
        @overload
        def __init__(
            self: DataLoader[_S_co, Any, _D_co],
            dataset: _i.MapStyle[_S_co, _D_co, _B_co, _Unknown], batch_size: int = 1,
            shuffle: bool | _No | None = None, sampler: Iterable[object] | _No | None = None,
            batch_sampler: Iterable[Iterable[object]] | _No | None = None,
            num_workers: int | _No = 0, collate_fn: None = None, pin_memory: bool | _No = False,
            drop_last: bool | _No = False, timeout: float | _No = 0,
            worker_init_fn: Callable[[int], object] | _No | None = None,
            multiprocessing_context: BaseContext | str | _No | None = None,
            generator: Generator | _No | None = None, **options: Unpack[_Keywords],
        ) -> None: ...
        @overload
        def __init__(
            self: DataLoader[_S_co, Tensor, _D_co],
            dataset: _i.MapStyle[_S_co, _D_co, _B_co, _Numbers], batch_size: int = 1,
            shuffle: bool | _No | None = None, sampler: Iterable[object] | _No | None = None,
            batch_sampler: Iterable[Iterable[object]] | _No | None = None,
            num_workers: int | _No = 0, collate_fn: None = None, pin_memory: bool | _No = False,
            drop_last: bool | _No = False, timeout: float | _No = 0,
            worker_init_fn: Callable[[int], object] | _No | None = None,
            multiprocessing_context: BaseContext | str | _No | None = None,
            generator: Generator | _No | None = None, **options: Unpack[_Keywords],
        ) -> None: ...
        @overload
        def __init__(
            self: DataLoader[_S_co, list[str], _D_co],
            dataset: _i.MapStyle[_S_co, _D_co, _B_co, _Text], batch_size: int = 1,
            shuffle: bool | _No | None = None, sampler: Iterable[object] | _No | None = None,
            batch_sampler: Iterable[Iterable[object]] | _No | None = None,
            num_workers: int | _No = 0, collate_fn: None = None, pin_memory: bool | _No = False,
            drop_last: bool | _No = False, timeout: float | _No = 0,
            worker_init_fn: Callable[[int], object] | _No | None = None,
            multiprocessing_context: BaseContext | str | _No | None = None,
            generator: Generator | _No | None = None, **options: Unpack[_Keywords],
        ) -> None: ...
        @overload
        def __init__(
            self: DataLoader[_S_co, list[Any], _D_co],
            dataset: _i.MapStyle[_S_co, _D_co, _B_co, _VagueTuples], batch_size: int = 1,
            shuffle: bool | _No | None = None, sampler: Iterable[object] | _No | None = None,
            batch_sampler: Iterable[Iterable[object]] | _No | None = None,
            num_workers: int | _No = 0, collate_fn: None = None, pin_memory: bool | _No = False,
            drop_last: bool | _No = False, timeout: float | _No = 0,
            worker_init_fn: Callable[[int], object] | _No | None = None,
            multiprocessing_context: BaseContext | str | _No | None = None,
            generator: Generator | _No | None = None, **options: Unpack[_Keywords],
        ) -> None: ...
        @overload
        def __init__(
            self: DataLoader[_S_co, list[Tensor], _D_co],
            dataset: _i.MapStyle[_S_co, _D_co, _B_co, _NumberTuples], batch_size: int = 1,
            shuffle: bool | _No | None = None, sampler: Iterable[object] | _No | None = None,
            batch_sampler: Iterable[Iterable[object]] | _No | None = None,
            num_workers: int | _No = 0, collate_fn: None = None, pin_memory: bool | _No = False,
            drop_last: bool | _No = False, timeout: float | _No = 0,
            worker_init_fn: Callable[[int], object] | _No | None = None,
            multiprocessing_context: BaseContext | str | _No | None = None,
            generator: Generator | _No | None = None, **options: Unpack[_Keywords],
        ) -> None: ...
        @overload
        def __init__(
            self: DataLoader[_S_co, list[Any], _D_co],
            dataset: _i.MapStyle[_S_co, _D_co, _B_co, _Tuples], batch_size: int = 1,
            shuffle: bool | _No | None = None, sampler: Iterable[object] | _No | None = None,
            batch_sampler: Iterable[Iterable[object]] | _No | None = None,
            num_workers: int | _No = 0, collate_fn: None = None, pin_memory: bool | _No = False,
            drop_last: bool | _No = False, timeout: float | _No = 0,
            worker_init_fn: Callable[[int], object] | _No | None = None,
            multiprocessing_context: BaseContext | str | _No | None = None,
            generator: Generator | _No | None = None, **options: Unpack[_Keywords],
        ) -> None: ...
        @overload
        def __init__(
            self: DataLoader[_S_co, dict[str, Any], _D_co],
            dataset: _i.MapStyle[_S_co, _D_co, _B_co, _VagueDicts], batch_size: int = 1,
            shuffle: bool | _No | None = None, sampler: Iterable[object] | _No | None = None,
            batch_sampler: Iterable[Iterable[object]] | _No | None = None,
            num_workers: int | _No = 0, collate_fn: None = None, pin_memory: bool | _No = False,
            drop_last: bool | _No = False, timeout: float | _No = 0,
            worker_init_fn: Callable[[int], object] | _No | None = None,
            multiprocessing_context: BaseContext | str | _No | None = None,
            generator: Generator | _No | None = None, **options: Unpack[_Keywords],
        ) -> None: ...
        @overload
        def __init__(
            self: DataLoader[_S_co, dict[str, Tensor], _D_co],
            dataset: _i.MapStyle[_S_co, _D_co, _B_co, _NumberDicts], batch_size: int = 1,
            shuffle: bool | _No | None = None, sampler: Iterable[object] | _No | None = None,
            batch_sampler: Iterable[Iterable[object]] | _No | None = None,
            num_workers: int | _No = 0, collate_fn: None = None, pin_memory: bool | _No = False,
            drop_last: bool | _No = False, timeout: float | _No = 0,
            worker_init_fn: Callable[[int], object] | _No | None = None,
            multiprocessing_context: BaseContext | str | _No | None = None,
            generator: Generator | _No | None = None, **options: Unpack[_Keywords],
        ) -> None: ...
        @overload
        def __init__(
            self: DataLoader[_S_co, dict[str, Any], _D_co],
            dataset: _i.MapStyle[_S_co, _D_co, _B_co, _Dicts], batch_size: int = 1,
            shuffle: bool | _No | None = None, sampler: Iterable[object] | _No | None = None,
            batch_sampler: Iterable[Iterable[object]] | _No | None = None,
            num_workers: int | _No = 0, collate_fn: None = None, pin_memory: bool | _No = False,
            drop_last: bool | _No = False, timeout: float | _No = 0,
            worker_init_fn: Callable[[int], object] | _No | None = None,
            multiprocessing_context: BaseContext | str | _No | None = None,
            generator: Generator | _No | None = None, **options: Unpack[_Keywords],
        ) -> None: ...
        @overload
        def __init__(
            self: DataLoader[_S_co, Any, _D_co], dataset: _i.MapStyle[_S_co, _D_co, _B_co, _S],
            batch_size: int = 1, shuffle: bool | _No | None = None,
            sampler: Iterable[object] | _No | None = None,
            batch_sampler: Iterable[Iterable[object]] | _No | None = None,
            num_workers: int | _No = 0, collate_fn: None = None, pin_memory: bool | _No = False,
            drop_last: bool | _No = False, timeout: float | _No = 0,
            worker_init_fn: Callable[[int], object] | _No | None = None,
            multiprocessing_context: BaseContext | str | _No | None = None,
            generator: Generator | _No | None = None, **options: Unpack[_Keywords],
        ) -> None: ...
        @overload
        def __init__(
            self: DataLoader[_S_co, Any, Any], dataset: _i.MapStyle[_S_co, _D, _B_co, _S],
            batch_size: int | _i.Nothing[Never] | None = 1,
            shuffle: bool | _i.Nothing[Never] | None = None,
            sampler: Iterable[object] | _i.Nothing[Never] | None = None,
            batch_sampler: Iterable[Iterable[object]] | _i.Nothing[Never] | None = None,
            num_workers: int | _i.Nothing[Never] = 0, collate_fn: None = None,
            pin_memory: bool | _i.Nothing[Never] = False,
            drop_last: bool | _i.Nothing[Never] = False, timeout: float | _i.Nothing[Never] = 0,
            worker_init_fn: Callable[[int], object] | _i.Nothing[Never] | None = None,
            multiprocessing_context: BaseContext | str | _i.Nothing[Never] | None = None,
            generator: Generator | _i.Nothing[Never] | None = None, *,
            prefetch_factor: int | _i.Nothing[Never] | None = None,
            persistent_workers: bool | _i.Nothing[Never] = False,
            pin_memory_device: str | _i.Nothing[Never] = "",
            in_order: bool | _i.Nothing[Never] = True, **unknown: _i.NoSuchOption[Never],
        ) -> None: ...
        @overload
        def __init__(
            self: DataLoader[_S_co, _B_co, Any], dataset: _i.MapStyle[_S_co, _D, Any, _S],
            batch_size: None, shuffle: bool | _i.Nothing[Never] | None = None,
            sampler: Iterable[object] | _i.Nothing[Never] | None = None,
            batch_sampler: Iterable[Iterable[object]] | _i.Nothing[Never] | None = None,
            num_workers: int | _i.Nothing[Never] = 0, collate_fn: Callable[[_S_co], _B_co] = ...,
            pin_memory: bool | _i.Nothing[Never] = False,
            drop_last: bool | _i.Nothing[Never] = False, timeout: float | _i.Nothing[Never] = 0,
            worker_init_fn: Callable[[int], object] | _i.Nothing[Never] | None = None,
            multiprocessing_context: BaseContext | str | _i.Nothing[Never] | None = None,
            generator: Generator | _i.Nothing[Never] | None = None, *,
            prefetch_factor: int | _i.Nothing[Never] | None = None,
            persistent_workers: bool | _i.Nothing[Never] = False,
            pin_memory_device: str | _i.Nothing[Never] = "",
            in_order: bool | _i.Nothing[Never] = True, **unknown: _i.NoSuchOption[Never],
        ) -> None: ...
        @overload
        def __init__(
            self: DataLoader[_S_co, _B_co, Any], dataset: _i.MapStyle[_S_co, _D, Any, _S],
            batch_size: int | _i.Nothing[Never] | None = 1,
            shuffle: bool | _i.Nothing[Never] | None = None,
            sampler: Iterable[object] | _i.Nothing[Never] | None = None,
            batch_sampler: Iterable[Iterable[object]] | _i.Nothing[Never] | None = None,
            num_workers: int | _i.Nothing[Never] = 0,
            collate_fn: Callable[[list[_S_co]], _B_co] = ...,
            pin_memory: bool | _i.Nothing[Never] = False,
            drop_last: bool | _i.Nothing[Never] = False, timeout: float | _i.Nothing[Never] = 0,
            worker_init_fn: Callable[[int], object] | _i.Nothing[Never] | None = None,
            multiprocessing_context: BaseContext | str | _i.Nothing[Never] | None = None,
            generator: Generator | _i.Nothing[Never] | None = None, *,
            prefetch_factor: int | _i.Nothing[Never] | None = None,
            persistent_workers: bool | _i.Nothing[Never] = False,
            pin_memory_device: str | _i.Nothing[Never] = "",
            in_order: bool | _i.Nothing[Never] = True, **unknown: _i.NoSuchOption[Never],
        ) -> None: ...
        @overload
        def __init__(
            self: DataLoader[_S_co, _B_co, Any], dataset: _i.WithGetItems[_S_co, _D_co, _Fetched],
            batch_size: int = 1, shuffle: bool | _No | None = None,
            sampler: Iterable[object] | _No | None = None,
            batch_sampler: Iterable[Iterable[object]] | _No | None = None,
            num_workers: int | _No = 0, *, collate_fn: Callable[[_Fetched], _B_co],
            pin_memory: bool | _No = False, drop_last: bool | _No = False, timeout: float | _No = 0,
            worker_init_fn: Callable[[int], object] | _No | None = None,
            multiprocessing_context: BaseContext | str | _No | None = None,
            generator: Generator | _No | None = None, **options: Unpack[_Keywords],
        ) -> None: ...
        @overload
        def __init__(
            self: DataLoader[_S_co, _B_co, Any], dataset: _i.Tensors[_S_co, _D_co],
            batch_size: int | None = 1, shuffle: bool | _No | None = None,
            sampler: Iterable[object] | _No | None = None,
            batch_sampler: Iterable[Iterable[object]] | _No | None = None,
            num_workers: int | _No = 0, *, collate_fn: Callable[[list[_Row]], _B_co],
            pin_memory: bool | _No = False, drop_last: bool | _No = False, timeout: float | _No = 0,
            worker_init_fn: Callable[[int], object] | _No | None = None,
            multiprocessing_context: BaseContext | str | _No | None = None,
            generator: Generator | _No | None = None, **options: Unpack[_Keywords],
        ) -> None: ...
        @overload
        def __init__(
            self, *args: _i.ADatasetAndEachOptionOnce[Never] | None,
            **options: _i.ADatasetAndEachOptionOnce[Never] | None,
        ) -> None: ...
    elif TYPE_CHECKING_WITH_PYREFLY or not MYPY:
        @_i.unquoted
        def __init__(
            self,
            dataset: _i.Standard[_S_co, _D_co, object, _S] | _i.Indexable[_S_co, _D_co, object, _S] | _i.WithGetItems[_S_co, _D_co, _S] | _i.Tensors[object],
            batch_size: int | None = 1, shuffle: bool | None = None,
            sampler: Iterable[object] | None = None,
            batch_sampler: Iterable[Iterable[object]] | None = None, num_workers: int = 0,
            collate_fn: Callable[[list[_S_co]], _B_co] | Callable[[_S], _B_co] | None = None,
            pin_memory: bool = False, drop_last: bool = False, timeout: float = 0,
            worker_init_fn: Callable[[int], object] | None = None,
            multiprocessing_context: BaseContext | str | None = None,
            generator: Generator | None = None, *, prefetch_factor: int | None = None,
            persistent_workers: bool = False, pin_memory_device: str = "", in_order: bool = True,
        ) -> None: ...
    else:
        @overload
        def __init__(
            self, dataset: _i.Standard[_S_co, _D_co] | _i.MapStyle[_S_co, _D_co],
            batch_size: int | None = 1, shuffle: bool | None = None,
            sampler: Iterable[object] | None = None,
            batch_sampler: Iterable[Iterable[object]] | None = None, num_workers: int = 0,
            collate_fn: Callable[[list[_S_co]], _B_co] | None = None, pin_memory: bool = False,
            drop_last: bool = False, timeout: float = 0,
            worker_init_fn: Callable[[int], object] | None = None,
            multiprocessing_context: BaseContext | str | None = None,
            generator: Generator | None = None, *, prefetch_factor: int | None = None,
            persistent_workers: bool = False, pin_memory_device: str = "", in_order: bool = True,
        ) -> None: ...
        @overload
        def __init__(
            self, dataset: _i.Standard[_S_co, _D_co] | _i.MapStyle[_S_co, _D_co], batch_size: None,
            shuffle: bool | None = None, sampler: Iterable[object] | None = None,
            batch_sampler: Iterable[Iterable[object]] | None = None, num_workers: int = 0,
            collate_fn: Callable[[_S_co], _B_co] | None = None, pin_memory: bool = False,
            drop_last: bool = False, timeout: float = 0,
            worker_init_fn: Callable[[int], object] | None = None,
            multiprocessing_context: BaseContext | str | None = None,
            generator: Generator | None = None, *, prefetch_factor: int | None = None,
            persistent_workers: bool = False, pin_memory_device: str = "", in_order: bool = True,
        ) -> None: ...
        @overload
        def __init__(
            self, dataset: _i.WithGetItems[_S_co, _D_co, _Fetched], batch_size: int = 1,
            shuffle: bool | None = None, sampler: Iterable[object] | None = None,
            batch_sampler: Iterable[Iterable[object]] | None = None, num_workers: int = 0, *,
            collate_fn: Callable[[_Fetched], _B_co], pin_memory: bool = False,
            drop_last: bool = False, timeout: float = 0,
            worker_init_fn: Callable[[int], object] | None = None,
            multiprocessing_context: BaseContext | str | None = None,
            generator: Generator | None = None, prefetch_factor: int | None = None,
            persistent_workers: bool = False, pin_memory_device: str = "", in_order: bool = True,
        ) -> None: ...
        @overload
        def __init__(
            self, dataset: _i.Tensors[_S_co, _D_co], batch_size: int | None = 1,
            shuffle: bool | None = None, sampler: Iterable[object] | None = None,
            batch_sampler: Iterable[Iterable[object]] | None = None, num_workers: int = 0, *,
            collate_fn: Callable[[list[_Row]], _B_co], pin_memory: bool = False,
            drop_last: bool = False, timeout: float = 0,
            worker_init_fn: Callable[[int], object] | None = None,
            multiprocessing_context: BaseContext | str | None = None,
            generator: Generator | None = None, prefetch_factor: int | None = None,
            persistent_workers: bool = False, pin_memory_device: str = "", in_order: bool = True,
        ) -> None: ...
        @overload
        def __init__(
            self, dataset: _i.Standard[_S_co, _D_co] | _i.MapStyle[_S_co, _D_co],
            batch_size: int | None = 1, shuffle: bool | None = None,
            sampler: Iterable[object] | None = None,
            batch_sampler: Iterable[Iterable[object]] | None = None, num_workers: int = 0,
            collate_fn: Callable[[list[_S_co]], _B_co] | None = None, pin_memory: bool = False,
            drop_last: bool = False, timeout: float = 0,
            worker_init_fn: Callable[[int], object] | None = None,
            multiprocessing_context: BaseContext | str | None = None,
            generator: Generator | None = None, *, prefetch_factor: int | None = None,
            persistent_workers: bool = False, pin_memory_device: str = "", in_order: bool = True,
            **unknown: _i.UnknownOption,
        ) -> None: ...
    if sys.platform == "jedi":
        def __init__(
            self, *args: object, collate_fn: Callable[..., _B_co], **options: object
        ) -> None: ...
    # fmt: on
    # END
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
    _num_yielded: Any  # An int, which typedmp's iterator makes a property.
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
