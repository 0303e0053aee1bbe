# ruff: noqa: E501, PYI002, PYI008, PYI021  (in the generated parts)
# Each checker has a branch of its own below, and objects to those of the others.
# mypy: disable-error-code="overload-overlap, overload-cannot-match, no-redef, assignment"
# mypy: disable-error-code="misc, type-var, override, import-not-found"
# pyright: reportOverlappingOverload=false, reportInconsistentConstructor=false
# pyright: reportInvalidTypeVarUse=false, reportRedeclaration=false, reportAssignmentType=false
# pyright: reportGeneralTypeIssues=false, reportMissingImports=false
# pyright: reportUnknownVariableType=false, reportUnknownParameterType=false
# pyright: reportInvalidTypeForm=false
# torch declares narrower types for the dataset and the samplers.
# pyright: reportIncompatibleVariableOverride=false, reportIncompatibleMethodOverride=false
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from multiprocessing.context import BaseContext
from types import CoroutineType
from typing import (
    Any,
    Final,
    Generic,
    Literal,
    Never,
    Protocol,
    Self,
    TypeAlias,
    TypedDict,
    Unpack,
    overload,
)

import torch
import torch.utils.data
from torch import Tensor
from typing_extensions import TypeVar

from typedmp._loader import inference as _i
from typedmp._loader.annotations import Distributed, LoaderOptions
from typedmp._loader.core import LoaderCore
from typedmp._loader.inference import Class as _Class
from typedmp._loader.inference import No as _No
from typedmp._loader.inference import Wrong as _Wrong

# Throughout, `Any` is what the user's annotations do not determine.
_S_co = TypeVar("_S_co", covariant=True, default=Any)
_B_co = TypeVar("_B_co", covariant=True, default=Any)
_D_co = TypeVar("_D_co", covariant=True, default=Any)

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
    num_workers: int | Literal["auto"] | _No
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
    seed: int | _No | None
    skip_errors: int | _No
    worker_restarts: int | _No
    worker_method: Literal["multiprocessing", "thread", "ray"] | _No
    ray_options: Mapping[str, object] | _No | None
    device: torch.device | str | _No | None
    distributed: Distributed | _No
    uneven: Literal["pad", "drop", "keep"] | _No
    shards: int | _No | None
    concurrency: int | _No
    retries: int | _No
    snapshot_every_n_steps: int | _No | None
    max_cores: float | _No | None
    max_memory: int | _No | None
    trace: str | os.PathLike[str] | _No | None
    strict_resume: bool | _No
# fmt: on
# END

class _Changes(LoaderOptions, total=False):
    collate_fn: Callable[[Any], object] | None

# Read `int | _No` and `int | _Wrong` as `int`, and `_Class[_D]` as `_D`: they differ on mypy alone.
class DataLoader(_Constructor[_S_co, _B_co, _D_co], LoaderCore[_S_co, _B_co]):
    dataset: _i.DatasetAttribute[_S_co, _D_co]

    # Any: subclasses override this with torchdata's signature, which is narrower than ours.
    def load_state_dict(self, state_dict: Any, *args: Any, **kwargs: Any) -> None: ...
    # Any: torch's loader does not know its batches.
    @classmethod
    def from_torch(
        cls, loader: torch.utils.data.DataLoader[_S], **options: Unpack[_Changes]
    ) -> DataLoader[_S, Any, Any]: ...
    @property
    def sampler(self) -> _i.LoadedSampler: ...
    @sampler.setter
    def sampler(self, value: object) -> None: ...
    # `| Any`: it is None only without batching, which a caller should not have to rule out.
    @property
    def batch_sampler(self) -> _i.LoadedSampler | Any: ...
    @batch_sampler.setter
    def batch_sampler(self, value: object) -> None: ...

    # BEGIN constructor, written by tools/loader_stub.py
    # fmt: off
    if MYPY and not TYPE_CHECKING_WITH_PYREFLY:
        # A `collate_fn` of lists.
        @overload
        def __init__(
            self: DataLoader[_S_co, _B_co, _Class[_D]], dataset: _i.Declared[_S_co, _D],
            batch_size: int | _No = 1, shuffle: bool | _No | None = None, *,
            collate_fn: Callable[[list[_S_co]], _B_co], **options: Unpack[_Options],
        ) -> None:
            """Iterate over a dataset in batches: `DataLoader[Sample, Batch]`.

            It takes the arguments of `torch.utils.data.DataLoader`, is an instance of it, and with the
            same seed yields the same batches.

            The type of a batch is what `collate_fn` returns. Without one it follows the sample: tensors,
            arrays and numbers give `Tensor`, a tuple of them `list[Tensor]`, and a dict of them
            `dict[str, Tensor]`. Pass `collate_fn=collate_as(Batch)` for a type of your own.

            Args:
                dataset: Anything with `__getitem__` and `__len__`, an `IterableDataset` or a pipe.
                batch_size: Samples in a batch. With None, samples are yielded one by one.
                shuffle: Draw a new order in every epoch.
                sampler: The indices to load, instead of `shuffle`.
                batch_sampler: The indices of each batch, instead of `batch_size`, `shuffle`, `sampler`
                    and `drop_last`.
                num_workers: How many workers load ahead. With 0, the caller's thread loads. With "auto",
                    the loader adds and retires worker processes as it runs, and draws as with `seed`.
                collate_fn: Makes a batch from a list of samples, or with `batch_size=None` from one.
                pin_memory: Put tensors in page-locked memory, if there is an accelerator.
                drop_last: Leave out a last batch that is short.
                timeout: Seconds to wait for a worker's batch before `WorkerTimeout`; 0 for no limit.
                worker_init_fn: Called in each worker with its id, after seeding and before loading.
                multiprocessing_context: "fork", "spawn", "forkserver" or a context.
                generator: The source of the shuffled order and of the workers' seeds.
                prefetch_factor: Batches that each worker loads ahead; 2 by default.
                persistent_workers: Keep the workers between epochs.
                pin_memory_device: Deprecated by torch, and accepted for compatibility.
                in_order: With False, yield batches as they become ready.
                seed: Makes the order and the random draws a function of this seed and the position.
                skip_errors: How many samples that raise may be skipped.
                worker_restarts: How many workers that die may be replaced.
                worker_method: Whether workers are processes, threads, or actors on the Ray cluster that
                    the program has joined or that `RAY_ADDRESS` names.
                ray_options: The resources and placement of each actor, as for Ray's `options()`. By
                    default, one CPU.
                device: Move each batch's tensors to this device.
                distributed: Give each rank its own share of the data. True means the default process
                    group. It also takes a group, a one-dimensional `DeviceMesh` or `(rank, size)`.
                    False says that every rank is to get the same data and draws.
                uneven: With `distributed`, what to do when the shares differ in length.
                shards: Into how many parts a pipe or an `IterableDataset` is split, over all ranks. With
                    `seed`, the batches are then the same on any workers and ranks. By default there is
                    one for each worker.
                concurrency: How many samples each worker loads at once: on threads, or on an event loop
                    if `__getitem__` is `async`.
                retries: How many more times a sample that raises is tried, before `skip_errors` applies.
                snapshot_every_n_steps: A worker calls its dataset's `state_dict` once in this many
                    batches, or with None in 100. A resume replays the batches since.
                max_cores: Under "auto", the cores to use. By default, this rank's share of the machine's.
                max_memory: Under "auto", the bytes that workers and their batches may take. By default,
                    this rank's share of half the free memory.
                trace: A file to write a timeline of the workers to, which Perfetto opens.
                strict_resume: With False, a loaded state that does not fit gives a warning and not an
                    error, and the loader goes on from the next epoch.

            Raises:
                ValueError: If an option has a bad value, or does not go with another or with the dataset.
                TypeError: If an option has the wrong type.

            Example:
                >>> import typedmp
                >>> list(typedmp.DataLoader(range(5), batch_size=2))
                [tensor([0, 1]), tensor([2, 3]), tensor([4])]
            """
        # A `collate_fn` of lists.
        @overload
        def __init__(
            self: DataLoader[_S_co, _B_co, _Class[_D]], dataset: _i.Indexed[_S_co, _D],
            batch_size: int | _No = 1, shuffle: bool | _No | None = None, *,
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
            batch_size: int | _No = 1, shuffle: bool | _No | None = None, *,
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
            num_workers: int | Literal["auto"] | _Wrong = 0, collate_fn: None = None,
            pin_memory: bool | _Wrong = False, drop_last: bool | _Wrong = False,
            timeout: float | _Wrong = 0,
            worker_init_fn: Callable[[int], object] | _Wrong | None = None,
            multiprocessing_context: BaseContext | str | _Wrong | None = None,
            generator: torch.Generator | _Wrong | None = None, *,
            prefetch_factor: int | _Wrong | None = None, persistent_workers: bool | _Wrong = False,
            pin_memory_device: str | _Wrong = "", in_order: bool | _Wrong = True,
            seed: int | _Wrong | None = None, skip_errors: int | _Wrong = 0,
            worker_restarts: int | _Wrong = 0,
            worker_method: Literal["multiprocessing", "thread", "ray"] | _Wrong = "multiprocessing",
            ray_options: Mapping[str, object] | _Wrong | None = None,
            device: torch.device | str | _Wrong | None = None,
            distributed: Distributed | _Wrong = None,
            uneven: Literal["pad", "drop", "keep"] | _Wrong = "pad",
            shards: int | _Wrong | None = None, concurrency: int | _Wrong = 1,
            retries: int | _Wrong = 0, snapshot_every_n_steps: int | _Wrong | None = 1,
            max_cores: float | _Wrong | None = None, max_memory: int | _Wrong | None = None,
            trace: str | os.PathLike[str] | _Wrong | None = None,
            strict_resume: bool | _Wrong = True, **unknown: _i.NoSuchOption[Never],
        ) -> None: ...
        # A `collate_fn` of one sample.
        @overload
        def __init__(
            self: DataLoader[_S_co, _B_co, _Class[_D]], dataset: _i.AnyDataset[_S_co, _D] | _Wrong,
            batch_size: None, shuffle: bool | _Wrong | None = None,
            sampler: Iterable[object] | _Wrong | None = None,
            batch_sampler: Iterable[Iterable[object]] | _Wrong | None = None,
            num_workers: int | Literal["auto"] | _Wrong = 0,
            collate_fn: Callable[[_S_co], _B_co] = ..., pin_memory: bool | _Wrong = False,
            drop_last: bool | _Wrong = False, timeout: float | _Wrong = 0,
            worker_init_fn: Callable[[int], object] | _Wrong | None = None,
            multiprocessing_context: BaseContext | str | _Wrong | None = None,
            generator: torch.Generator | _Wrong | None = None, *,
            prefetch_factor: int | _Wrong | None = None, persistent_workers: bool | _Wrong = False,
            pin_memory_device: str | _Wrong = "", in_order: bool | _Wrong = True,
            seed: int | _Wrong | None = None, skip_errors: int | _Wrong = 0,
            worker_restarts: int | _Wrong = 0,
            worker_method: Literal["multiprocessing", "thread", "ray"] | _Wrong = "multiprocessing",
            ray_options: Mapping[str, object] | _Wrong | None = None,
            device: torch.device | str | _Wrong | None = None,
            distributed: Distributed | _Wrong = None,
            uneven: Literal["pad", "drop", "keep"] | _Wrong = "pad",
            shards: int | _Wrong | None = None, concurrency: int | _Wrong = 1,
            retries: int | _Wrong = 0, snapshot_every_n_steps: int | _Wrong | None = 1,
            max_cores: float | _Wrong | None = None, max_memory: int | _Wrong | None = None,
            trace: str | os.PathLike[str] | _Wrong | None = None,
            strict_resume: bool | _Wrong = True, **unknown: _i.NoSuchOption[Never],
        ) -> None: ...
        # A `collate_fn` of lists.
        @overload
        def __init__(
            self: DataLoader[_S_co, _B_co, _Class[_D]], dataset: _i.AnyDataset[_S_co, _D] | _Wrong,
            batch_size: int | _Wrong = 1, shuffle: bool | _Wrong | None = None,
            sampler: Iterable[object] | _Wrong | None = None,
            batch_sampler: Iterable[Iterable[object]] | _Wrong | None = None,
            num_workers: int | Literal["auto"] | _Wrong = 0,
            collate_fn: Callable[[list[_S_co]], _B_co] = ..., pin_memory: bool | _Wrong = False,
            drop_last: bool | _Wrong = False, timeout: float | _Wrong = 0,
            worker_init_fn: Callable[[int], object] | _Wrong | None = None,
            multiprocessing_context: BaseContext | str | _Wrong | None = None,
            generator: torch.Generator | _Wrong | None = None, *,
            prefetch_factor: int | _Wrong | None = None, persistent_workers: bool | _Wrong = False,
            pin_memory_device: str | _Wrong = "", in_order: bool | _Wrong = True,
            seed: int | _Wrong | None = None, skip_errors: int | _Wrong = 0,
            worker_restarts: int | _Wrong = 0,
            worker_method: Literal["multiprocessing", "thread", "ray"] | _Wrong = "multiprocessing",
            ray_options: Mapping[str, object] | _Wrong | None = None,
            device: torch.device | str | _Wrong | None = None,
            distributed: Distributed | _Wrong = None,
            uneven: Literal["pad", "drop", "keep"] | _Wrong = "pad",
            shards: int | _Wrong | None = None, concurrency: int | _Wrong = 1,
            retries: int | _Wrong = 0, snapshot_every_n_steps: int | _Wrong | None = 1,
            max_cores: float | _Wrong | None = None, max_memory: int | _Wrong | None = None,
            trace: str | os.PathLike[str] | _Wrong | None = None,
            strict_resume: bool | _Wrong = True, **unknown: _i.NoSuchOption[Never],
        ) -> None: ...
        # The same, with a `batch_size` of `int | None`.
        @overload
        def __init__(
            self: DataLoader[_S_co, Any, _Class[_D]],
            dataset: _i.AnyDataset[_S_co, _D, _B_co] | _Wrong,
            batch_size: _i.Int[_None] | _i.Nothing[_Never] | None,
            shuffle: bool | _Wrong | None = None, sampler: Iterable[object] | _Wrong | None = None,
            batch_sampler: Iterable[Iterable[object]] | _Wrong | None = None,
            num_workers: int | Literal["auto"] | _Wrong = 0,
            collate_fn: Callable[[list[_S_co | _None]], object] | None = None,
            pin_memory: bool | _Wrong = False, drop_last: bool | _Wrong = False,
            timeout: float | _Wrong = 0,
            worker_init_fn: Callable[[int], object] | _Wrong | None = None,
            multiprocessing_context: BaseContext | str | _Wrong | None = None,
            generator: torch.Generator | _Wrong | None = None, *,
            prefetch_factor: int | _Wrong | None = None, persistent_workers: bool | _Wrong = False,
            pin_memory_device: str | _Wrong = "", in_order: bool | _Wrong = True,
            seed: int | _Wrong | None = None, skip_errors: int | _Wrong = 0,
            worker_restarts: int | _Wrong = 0,
            worker_method: Literal["multiprocessing", "thread", "ray"] | _Wrong = "multiprocessing",
            ray_options: Mapping[str, object] | _Wrong | None = None,
            device: torch.device | str | _Wrong | None = None,
            distributed: Distributed | _Wrong = None,
            uneven: Literal["pad", "drop", "keep"] | _Wrong = "pad",
            shards: int | _Wrong | None = None, concurrency: int | _Wrong = 1,
            retries: int | _Wrong = 0, snapshot_every_n_steps: int | _Wrong | None = 1,
            max_cores: float | _Wrong | None = None, max_memory: int | _Wrong | None = None,
            trace: str | os.PathLike[str] | _Wrong | None = None,
            strict_resume: bool | _Wrong = True, **unknown: _i.NoSuchOption[Never],
        ) -> None: ...
    if sys.platform == "jedi":
        def __init__(
            self, *args: object, collate_fn: Callable[..., _B_co], **options: object
        ) -> None: ...
    # fmt: on
    # END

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

# A function of lists is refused if `batch_size` is None, but not if it is `int | None`. So `_Size`
# is None in the first case alone, and then no such function fits `_OfLists`.
if TYPE_CHECKING_WITH_PYREFLY:
    from typing import Annotated as _Both
    _Size = TypeVar("_Size", None, int | None)
    class _OfLists(Protocol[_B_contra, _A_co]):
        def __call__(self, samples: list[_B_contra], /) -> object: ...
        def __sizeof__(self) -> _A_co: ...  # an int, for any function
    # A class, so that it is tried second: pyrefly reports the overloads that fail to fit it.
    class _OfOne(Protocol[_B_contra]):
        def __call__(self, fetched: _B_contra, /) -> object: ...
    # pyrefly does not take a class such as `list` for either.
    _OfOthers: TypeAlias = _OfOne[_X] | type
else:
    from ty_extensions import Intersection as _Both
    from ty_extensions import Not
    _Size = TypeVar("_Size", None, Any)
    # Beside `_Size`, ty takes an `async` dataset's coroutines for samples too.
    _Pending: TypeAlias = CoroutineType[object, Never, object]
    _OfLists: TypeAlias = Callable[[list[_Both[_X, Not[_Pending]] | _Size]], object]
    _OfOthers: TypeAlias = Callable[[_X], object]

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
            in_order: Any = ..., seed: Any = ..., skip_errors: Any = ...,
            worker_restarts: Any = ..., worker_method: Any = ..., ray_options: Any = ...,
            device: Any = ..., distributed: Any = ..., uneven: Any = ..., shards: Any = ...,
            concurrency: Any = ..., retries: Any = ..., snapshot_every_n_steps: Any = ...,
            max_cores: Any = ..., max_memory: Any = ..., trace: Any = ..., strict_resume: Any = ...,
            **options: Any,
        ) -> Self: ...
        @_i.unquoted
        def __init__(
            self, dataset: _i.Loadable[_S_co, _D_co, _Fetched],
            batch_size: _Both[_Size, int | None] = 1, shuffle: bool | None = None,
            sampler: Iterable[object] | None = None,
            batch_sampler: Iterable[Iterable[object]] | None = None,
            num_workers: int | Literal["auto"] = 0,
            collate_fn: _OfLists[_S_co, _Size] | _OfOthers[_Fetched] | None = None,
            pin_memory: bool = False, drop_last: bool = False, timeout: float = 0,
            worker_init_fn: Callable[[int], object] | None = None,
            multiprocessing_context: BaseContext | str | None = None,
            generator: torch.Generator | None = None, *, prefetch_factor: int | None = None,
            persistent_workers: bool = False, pin_memory_device: str = "", in_order: bool = True,
            seed: int | None = None, skip_errors: int = 0, worker_restarts: int = 0,
            worker_method: Literal["multiprocessing", "thread", "ray"] = "multiprocessing",
            ray_options: Mapping[str, object] | None = None,
            device: torch.device | str | None = None, distributed: Distributed = None,
            uneven: Literal["pad", "drop", "keep"] = "pad", shards: int | None = None,
            concurrency: int = 1, retries: int = 0, snapshot_every_n_steps: int | None = 1,
            max_cores: float | None = None, max_memory: int | None = None,
            trace: str | os.PathLike[str] | None = None, strict_resume: bool = True,
        ) -> None: ...
else:
    class _Constructor(Generic[_S_co, _B_co, _D_co]): ...
# fmt: on
# END
