# Each checker has a branch of its own below, and objects to those of the others.
# mypy: disable-error-code="overload-overlap, overload-cannot-match, no-redef, assignment"
# mypy: disable-error-code="misc, type-var"
# pyright: reportOverlappingOverload=false, reportInconsistentConstructor=false
# pyright: reportInvalidTypeVarUse=false, reportRedeclaration=false, reportAssignmentType=false
# pyright: reportGeneralTypeIssues=false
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

import torch
from torch import Tensor
from torch._utils import ExceptionWrapper as ExceptionWrapper
from torch.distributed import ProcessGroup
from torch.utils.data import _inference as _i, _utils as _utils
from torch.utils.data._inference import Class as _Class, No as _No, Wrong as _Wrong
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

# BEGIN declarations, written by tools/loader_stub.py
# fmt: off
_S = TypeVar("_S", default=Any)
_B = TypeVar("_B", default=Any)
_D = TypeVar("_D", default=Any)
_Fetched = TypeVar("_Fetched", default=Any)
_Named = TypeVar("_Named", bound=_i.NamedTensors)
_Vague = TypeVar("_Vague", bound=_i.Vague)
_Number = TypeVar("_Number", bound=_i.Number)
_Tuple = TypeVar("_Tuple", bound=tuple[_i.Number, ...])
_Dict = TypeVar("_Dict", bound=_i.DictOf[_i.Number])
_Text = TypeVar("_Text", bound=str)
_Unchanged = TypeVar("_Unchanged", bound=_i.Unchanged)
_Tensors = TypeVar("_Tensors", bound=tuple[Tensor, ...], default=Any)
_None = TypeVar("_None", bound=None, default=None)
_Never = TypeVar("_Never", bound=Never, default=Never)
_X = TypeVar("_X")
_Y = TypeVar("_Y")
_Z = TypeVar("_Z")

# mypy takes the first name for true, and pyrefly the second. ty goes by their values, and pyright
# takes the last declaration of a name, in whichever branch it stands.
MYPY: Final = False
TYPE_CHECKING_WITH_PYREFLY: Final = False

class _Options(TypedDict, total=False):
    sampler: Iterable[object] | _No | None
    batch_sampler: Iterable[Iterable[object]] | _No | None
    num_workers: int | _No
    pin_memory: bool | _No
    drop_last: bool | _No
    timeout: float | _No
    worker_init_fn: Callable[[int], object] | _No | None
    multiprocessing_context: BaseContext | str | _No | None
    generator: torch.Generator | _No | None
    prefetch_factor: int | _No | None
    persistent_workers: bool | _No
    pin_memory_device: str | _No
    in_order: bool | _No
# fmt: on
# END

# Read `int | _No` and `int | _Wrong` as `int`, and `_Class[_D]` as `_D`: they differ on mypy alone.
class DataLoader(_Constructor[_S_co, _B_co, _D_co]):
    """Reads a dataset in batches, in this process or in workers.

    The type arguments are the sample, the batch and the dataset's class. torch takes only the
    first, so an annotation that gives more must be quoted: `"DataLoader[Sample, Batch]"`.

    Args:
        dataset: Anything with `__getitem__` and `__len__`, or an `IterableDataset`.
        batch_size: How many samples make a batch. None turns batching off.
        shuffle: Whether each epoch has a new order.
        sampler: Gives the indices, in place of `shuffle`.
        batch_sampler: Gives each batch's indices, in place of the last three and `drop_last`.
        num_workers: How many processes load ahead. With 0, this one loads.
        collate_fn: Turns a list of samples into a batch; without batching, one sample.
        pin_memory: Whether tensors arrive in page-locked memory.
        drop_last: Whether a last batch that is short is left out.
        timeout: The longest wait for a worker's batch, in seconds. 0 sets no limit.
        worker_init_fn: Each worker calls it with its id before it loads.
        multiprocessing_context: How workers start: a context, or the name of one.
        generator: Draws the shuffled order and the workers' seeds.
        prefetch_factor: How many batches each worker loads ahead. None means 2.
        persistent_workers: Whether the workers outlive an epoch.
        pin_memory_device: Deprecated. The current accelerator is used.
        in_order: With False, a batch is yielded as soon as it is ready.
    """

    dataset: _i.DatasetAttribute[_S_co, _D_co]
    batch_size: int | None
    num_workers: int
    collate_fn: Callable[[Any], Any]
    pin_memory: bool
    drop_last: bool
    timeout: float
    worker_init_fn: _worker_init_fn_t | None
    generator: torch.Generator | None
    prefetch_factor: int | None
    persistent_workers: bool
    pin_memory_device: str
    in_order: bool
    _dataset_kind: int
    _iterator: _BaseDataLoaderIter | None
    _IterableDataset_len_called: int | None

    @property
    def sampler(self) -> _i.LoadedSampler:
        """What gives the indices of the samples."""
    @sampler.setter
    def sampler(self, value: object) -> None: ...
    # `| Any`: it is None only without batching, which a caller should not have to rule out.
    @property
    def batch_sampler(self) -> _i.LoadedSampler | Any:
        """What gives the indices of each batch. It is None without batching."""
    @batch_sampler.setter
    def batch_sampler(self, value: object) -> None: ...

    # BEGIN constructor, written by tools/loader_stub.py
    # fmt: off
    if MYPY and not TYPE_CHECKING_WITH_PYREFLY:
        # A `collate_fn` of lists.
        @overload
        def __init__(
            self: DataLoader[_S_co, _B_co, _Class[_D]], dataset: _i.Declared[_S_co, _D],
            batch_size: int | _No | None = 1, shuffle: bool | _No | None = None, *,
            collate_fn: Callable[[list[_S_co]], _B_co], **options: Unpack[_Options],
        ) -> None:
            """Reads a dataset in batches, in this process or in workers.

            The type arguments are the sample, the batch and the dataset's class. torch takes only the
            first, so an annotation that gives more must be quoted: `"DataLoader[Sample, Batch]"`.

            Args:
                dataset: Anything with `__getitem__` and `__len__`, or an `IterableDataset`.
                batch_size: How many samples make a batch. None turns batching off.
                shuffle: Whether each epoch has a new order.
                sampler: Gives the indices, in place of `shuffle`.
                batch_sampler: Gives each batch's indices, in place of the last three and `drop_last`.
                num_workers: How many processes load ahead. With 0, this one loads.
                collate_fn: Turns a list of samples into a batch; without batching, one sample.
                pin_memory: Whether tensors arrive in page-locked memory.
                drop_last: Whether a last batch that is short is left out.
                timeout: The longest wait for a worker's batch, in seconds. 0 sets no limit.
                worker_init_fn: Each worker calls it with its id before it loads.
                multiprocessing_context: How workers start: a context, or the name of one.
                generator: Draws the shuffled order and the workers' seeds.
                prefetch_factor: How many batches each worker loads ahead. None means 2.
                persistent_workers: Whether the workers outlive an epoch.
                pin_memory_device: Deprecated. The current accelerator is used.
                in_order: With False, a batch is yielded as soon as it is ready.
            """
        # A `collate_fn` of lists.
        @overload
        def __init__(
            self: DataLoader[_S_co, _B_co, _Class[_D]], dataset: _i.Indexed[_S_co, _D],
            batch_size: int | _No | None = 1, shuffle: bool | _No | None = None, *,
            collate_fn: Callable[[list[_S_co]], _B_co], **options: Unpack[_Options],
        ) -> None: ...
        # A `collate_fn` of one sample.
        @overload
        def __init__(
            self: DataLoader[_S_co, _B_co, _Class[_D]], dataset: _i.AnyDataset[_S_co, _D],
            batch_size: None, shuffle: bool | _No | None = None, *,
            collate_fn: Callable[[_S_co], _B_co], **options: Unpack[_Options],
        ) -> None: ...
        # A `collate_fn` of what `__getitems__` returns.
        @overload
        def __init__(
            self: DataLoader[_S_co, _B_co, _Class[_D]],
            dataset: _i.WithGetItems[_S_co, _D, _Fetched],
            batch_size: int | _No | None = 1, shuffle: bool | _No | None = None, *,
            collate_fn: Callable[[_Fetched], _B_co], **options: Unpack[_Options],
        ) -> None: ...
        # A `collate_fn` that knows how many tensors a `TensorDataset` holds.
        @overload
        def __init__(
            self: DataLoader[_S_co, _B_co, _Class[_D]], dataset: _i.DeclaredTensors[_S_co, _D],
            batch_size: int | _No | None = 1, shuffle: bool | _No | None = None, *,
            collate_fn: Callable[[list[_Tensors]], _B_co], **options: Unpack[_Options],
        ) -> None: ...
        # A named tuple of tensors keeps its class.
        @overload
        def __init__(
            self: DataLoader[_S_co, _S_co, _D_co],
            dataset: _i.Declared[_S_co, _D_co, _B_co, _Named],
            batch_size: int | _No = 1, shuffle: bool | _No | None = None, *,
            collate_fn: None = None, **options: Unpack[_Options],
        ) -> None: ...
        # Too little is known of the samples.
        @overload
        def __init__(
            self: DataLoader[_S_co, Any, _D_co], dataset: _i.Declared[_S_co, _D_co, _B_co, _Vague],
            batch_size: int | _No = 1, shuffle: bool | _No | None = None, *,
            collate_fn: None = None, **options: Unpack[_Options],
        ) -> None: ...
        # Tensors, arrays and numbers.
        @overload
        def __init__(
            self: DataLoader[_S_co, Tensor, _D_co],
            dataset: _i.Declared[_S_co, _D_co, _B_co, _Number],
            batch_size: int | _No = 1, shuffle: bool | _No | None = None, *,
            collate_fn: None = None, **options: Unpack[_Options],
        ) -> None: ...
        # Tuples of them.
        @overload
        def __init__(
            self: DataLoader[_S_co, list[Tensor], _D_co],
            dataset: _i.Declared[_S_co, _D_co, _B_co, _Tuple],
            batch_size: int | _No = 1, shuffle: bool | _No | None = None, *,
            collate_fn: None = None, **options: Unpack[_Options],
        ) -> None: ...
        # Dicts of them.
        @overload
        def __init__(
            self: DataLoader[_S_co, dict[str, Tensor], _D_co],
            dataset: _i.Declared[_S_co, _D_co, _B_co, _Dict],
            batch_size: int | _No = 1, shuffle: bool | _No | None = None, *,
            collate_fn: None = None, **options: Unpack[_Options],
        ) -> None: ...
        # Text.
        @overload
        def __init__(
            self: DataLoader[_S_co, list[str], _D_co],
            dataset: _i.Declared[_S_co, _D_co, _B_co, _Text],
            batch_size: int | _No = 1, shuffle: bool | _No | None = None, *,
            collate_fn: None = None, **options: Unpack[_Options],
        ) -> None: ...
        # Too little is known of the samples.
        @overload
        def __init__(
            self: DataLoader[_S_co, Any, _D_co], dataset: _i.Indexed[_S_co, _D_co, _B_co, _Vague],
            batch_size: int | _No = 1, shuffle: bool | _No | None = None, *,
            collate_fn: None = None, **options: Unpack[_Options],
        ) -> None: ...
        # Tensors, arrays and numbers.
        @overload
        def __init__(
            self: DataLoader[_S_co, Tensor, _D_co],
            dataset: _i.Indexed[_S_co, _D_co, _B_co, _Number],
            batch_size: int | _No = 1, shuffle: bool | _No | None = None, *,
            collate_fn: None = None, **options: Unpack[_Options],
        ) -> None: ...
        # Tuples of them.
        @overload
        def __init__(
            self: DataLoader[_S_co, list[Tensor], _D_co],
            dataset: _i.Indexed[_S_co, _D_co, _B_co, _Tuple],
            batch_size: int | _No = 1, shuffle: bool | _No | None = None, *,
            collate_fn: None = None, **options: Unpack[_Options],
        ) -> None: ...
        # Dicts of them.
        @overload
        def __init__(
            self: DataLoader[_S_co, dict[str, Tensor], _D_co],
            dataset: _i.Indexed[_S_co, _D_co, _B_co, _Dict],
            batch_size: int | _No = 1, shuffle: bool | _No | None = None, *,
            collate_fn: None = None, **options: Unpack[_Options],
        ) -> None: ...
        # Text.
        @overload
        def __init__(
            self: DataLoader[_S_co, list[str], _D_co],
            dataset: _i.Indexed[_S_co, _D_co, _B_co, _Text],
            batch_size: int | _No = 1, shuffle: bool | _No | None = None, *,
            collate_fn: None = None, **options: Unpack[_Options],
        ) -> None: ...
        # Without batching, these pass as they are.
        @overload
        def __init__(
            self: DataLoader[_S_co, _S_co, _D_co],
            dataset: _i.Declared[_S_co, _D_co, _B_co, _Unchanged],
            batch_size: None, shuffle: bool | _No | None = None, *,
            collate_fn: None = None, **options: Unpack[_Options],
        ) -> None: ...
        # The rest take every parameter as the real loader does, and report mistakes.
        @overload
        def __init__(
            self: DataLoader[_S_co, Any, _D_co],
            dataset: _i.AnyDataset[_S_co, _D_co, _B_co] | _Wrong,
            batch_size: int | _Wrong | None = 1, shuffle: bool | _Wrong | None = None,
            sampler: Iterable[object] | _Wrong | None = None,
            batch_sampler: Iterable[Iterable[object]] | _Wrong | None = None,
            num_workers: int | _Wrong = 0, collate_fn: None = None,
            pin_memory: bool | _Wrong = False, drop_last: bool | _Wrong = False,
            timeout: float | _Wrong = 0,
            worker_init_fn: Callable[[int], object] | _Wrong | None = None,
            multiprocessing_context: BaseContext | str | _Wrong | None = None,
            generator: torch.Generator | _Wrong | None = None, *,
            prefetch_factor: int | _Wrong | None = None, persistent_workers: bool | _Wrong = False,
            pin_memory_device: str | _Wrong = "", in_order: bool | _Wrong = True,
            **unknown: _i.NoSuchOption[Never],
        ) -> None: ...
        # A `collate_fn` of one sample.
        @overload
        def __init__(
            self: DataLoader[_S_co, _B_co, _Class[_D]], dataset: _i.AnyDataset[_S_co, _D] | _Wrong,
            batch_size: None, shuffle: bool | _Wrong | None = None,
            sampler: Iterable[object] | _Wrong | None = None,
            batch_sampler: Iterable[Iterable[object]] | _Wrong | None = None,
            num_workers: int | _Wrong = 0, collate_fn: Callable[[_S_co], _B_co] = ...,
            pin_memory: bool | _Wrong = False, drop_last: bool | _Wrong = False,
            timeout: float | _Wrong = 0,
            worker_init_fn: Callable[[int], object] | _Wrong | None = None,
            multiprocessing_context: BaseContext | str | _Wrong | None = None,
            generator: torch.Generator | _Wrong | None = None, *,
            prefetch_factor: int | _Wrong | None = None, persistent_workers: bool | _Wrong = False,
            pin_memory_device: str | _Wrong = "", in_order: bool | _Wrong = True,
            **unknown: _i.NoSuchOption[Never],
        ) -> None: ...
        # A `collate_fn` of lists.
        @overload
        def __init__(
            self: DataLoader[_S_co, _B_co, _Class[_D]], dataset: _i.AnyDataset[_S_co, _D] | _Wrong,
            batch_size: int | _Wrong | None = 1, shuffle: bool | _Wrong | None = None,
            sampler: Iterable[object] | _Wrong | None = None,
            batch_sampler: Iterable[Iterable[object]] | _Wrong | None = None,
            num_workers: int | _Wrong = 0, collate_fn: Callable[[list[_S_co]], _B_co] = ...,
            pin_memory: bool | _Wrong = False, drop_last: bool | _Wrong = False,
            timeout: float | _Wrong = 0,
            worker_init_fn: Callable[[int], object] | _Wrong | None = None,
            multiprocessing_context: BaseContext | str | _Wrong | None = None,
            generator: torch.Generator | _Wrong | None = None, *,
            prefetch_factor: int | _Wrong | None = None, persistent_workers: bool | _Wrong = False,
            pin_memory_device: str | _Wrong = "", in_order: bool | _Wrong = True,
            **unknown: _i.NoSuchOption[Never],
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

# BEGIN for_ty, written by tools/loader_stub.py
# fmt: off
# Only the class `DataLoader` itself fits. A subclass must not come out of `__new__` as its base.
class _NoSubclass(Protocol):
    def _accepts(self, other: DataLoader[Any, Any, Any], /) -> None: ...

# pyrefly would solve the class's variables as `Any` from that, so it gets free ones to match. ty
# must not see those. So `_Exactly[A, B]` stands for `B` on pyrefly, and for `A` on ty.
_A_co = TypeVar("_A_co", covariant=True)
_B_contra = TypeVar("_B_contra", contravariant=True)
if TYPE_CHECKING_WITH_PYREFLY:
    class _Exactly(Protocol[_A_co, _B_contra]):
        def _accepts(self, other: _B_contra, /) -> None: ...
else:
    from typing import Annotated as _Exactly

# The constructor for ty and pyrefly. The first branch is mypy's, and the last pyright's.
if MYPY and not TYPE_CHECKING_WITH_PYREFLY:
    class _Constructor(Generic[_S_co, _B_co, _D_co]): ...
elif TYPE_CHECKING_WITH_PYREFLY or not MYPY:
    class _Constructor(Generic[_S_co, _B_co, _D_co]):
        @classmethod
        def _accepts(cls, other: Self, /) -> None: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_X, _Y, _Z]],
            dataset: _i.Declared[_S, _D], batch_size: int = 1, shuffle: Any = None, *,
            collate_fn: Callable[[list[_S]], _B], **options: Any,
        ) -> DataLoader[_S, _B, _D]: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_X, _Y, _Z]],
            dataset: _i.Indexed[_S, _D], batch_size: int = 1, shuffle: Any = None, *,
            collate_fn: Callable[[list[_S]], _B], **options: Any,
        ) -> DataLoader[_S, _B, _D]: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_X, _Y, _Z]],
            dataset: _i.Declared[_S, _D], batch_size: Any = 1, shuffle: Any = None, *,
            collate_fn: Callable[[Any], _B], **options: Any,
        ) -> DataLoader[_S, _B, _D]: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_X, _Y, _Z]],
            dataset: _i.Indexed[_S, _D], batch_size: Any = 1, shuffle: Any = None, *,
            collate_fn: Callable[[Any], _B], **options: Any,
        ) -> DataLoader[_S, _B, _D]: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_X, _Y, _Z]],
            dataset: object, batch_size: Any = 1, shuffle: Any = None, *,
            collate_fn: Callable[[Any], _B], **options: Any,
        ) -> DataLoader[_S, _B, _D]: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_X, _Y, _Z]],
            dataset: _i.Declared[_Named, _D], batch_size: int = 1, shuffle: Any = None, *,
            collate_fn: None = None, **options: Any,
        ) -> DataLoader[_Named, _Named, _D]: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_X, _Y, _Z]],
            dataset: _i.Declared[_Vague, _D], batch_size: int = 1, shuffle: Any = None, *,
            collate_fn: None = None, **options: Any,
        ) -> DataLoader[_Vague, Any, _D]: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_X, _Y, _Z]],
            dataset: _i.Declared[_Number, _D], batch_size: int = 1, shuffle: Any = None, *,
            collate_fn: None = None, **options: Any,
        ) -> DataLoader[_Number, Tensor, _D]: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_X, _Y, _Z]],
            dataset: _i.Declared[_Tuple, _D], batch_size: int = 1, shuffle: Any = None, *,
            collate_fn: None = None, **options: Any,
        ) -> DataLoader[_Tuple, list[Tensor], _D]: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_X, _Y, _Z]],
            dataset: _i.Declared[_Dict, _D], batch_size: int = 1, shuffle: Any = None, *,
            collate_fn: None = None, **options: Any,
        ) -> DataLoader[_Dict, dict[str, Tensor], _D]: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_X, _Y, _Z]],
            dataset: _i.Declared[_Text, _D], batch_size: int = 1, shuffle: Any = None, *,
            collate_fn: None = None, **options: Any,
        ) -> DataLoader[_Text, list[str], _D]: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_X, _Y, _Z]],
            dataset: _i.Indexed[_Vague, _D], batch_size: int = 1, shuffle: Any = None, *,
            collate_fn: None = None, **options: Any,
        ) -> DataLoader[_Vague, Any, _D]: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_X, _Y, _Z]],
            dataset: _i.Indexed[_Number, _D], batch_size: int = 1, shuffle: Any = None, *,
            collate_fn: None = None, **options: Any,
        ) -> DataLoader[_Number, Tensor, _D]: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_X, _Y, _Z]],
            dataset: _i.Indexed[_Tuple, _D], batch_size: int = 1, shuffle: Any = None, *,
            collate_fn: None = None, **options: Any,
        ) -> DataLoader[_Tuple, list[Tensor], _D]: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_X, _Y, _Z]],
            dataset: _i.Indexed[_Dict, _D], batch_size: int = 1, shuffle: Any = None, *,
            collate_fn: None = None, **options: Any,
        ) -> DataLoader[_Dict, dict[str, Tensor], _D]: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_X, _Y, _Z]],
            dataset: _i.Indexed[_Text, _D], batch_size: int = 1, shuffle: Any = None, *,
            collate_fn: None = None, **options: Any,
        ) -> DataLoader[_Text, list[str], _D]: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_X, _Y, _Z]],
            dataset: _i.Declared[_Unchanged, _D], batch_size: None, shuffle: Any = None, *,
            collate_fn: None = None, **options: Any,
        ) -> DataLoader[_Unchanged, _Unchanged, _D]: ...
        @overload
        def __new__(
            cls: type[DataLoader[_S, _B, _D]],
            dataset: _i.AnyDataset[_S, _D], batch_size: int = 1, shuffle: Any = None, *,
            collate_fn: Callable[[list[_S]], _B], **options: Any,
        ) -> Self: ...
        @overload
        def __new__(
            cls, *args: Any, batch_size: Any = ..., shuffle: Any = ..., sampler: Any = ...,
            batch_sampler: Any = ..., num_workers: Any = ..., collate_fn: Any = ...,
            pin_memory: Any = ..., drop_last: Any = ..., timeout: Any = ...,
            worker_init_fn: Any = ..., multiprocessing_context: Any = ..., generator: Any = ...,
            prefetch_factor: Any = ..., persistent_workers: Any = ..., pin_memory_device: Any = ...,
            in_order: Any = ..., **options: Any,
        ) -> Self: ...
        @_i.unquoted
        def __init__(
            self, dataset: _i.Loadable[_S_co, _D_co, _Fetched], batch_size: int | None = 1,
            shuffle: bool | None = None, sampler: Iterable[object] | None = None,
            batch_sampler: Iterable[Iterable[object]] | None = None, num_workers: int = 0,
            collate_fn: Callable[[list[_S_co]], object] | Callable[[_Fetched], object] | None = None,
            pin_memory: bool = False, drop_last: bool = False, timeout: float = 0,
            worker_init_fn: Callable[[int], object] | None = None,
            multiprocessing_context: BaseContext | str | None = None,
            generator: torch.Generator | None = None, *, prefetch_factor: int | None = None,
            persistent_workers: bool = False, pin_memory_device: str = "", in_order: bool = True,
        ) -> None: ...
else:
    class _Constructor(Generic[_S_co, _B_co, _D_co]): ...
# fmt: on
# END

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
def _share_dist_seed(generator: torch.Generator | None, pg: ProcessGroup | None) -> int: ...
def _sharding_worker_init_fn(
    worker_init_fn: _worker_init_fn_t | None, world_size: int, rank_id: int, worker_id: int
) -> None: ...
