# ruff: noqa: E501, PYI002, PYI008  (in the generated parts)
# Each checker has a branch of its own below, and objects to those of the others.
# mypy: disable-error-code="overload-overlap, overload-cannot-match, no-redef, assignment, override"
# pyright: reportOverlappingOverload=false, reportInconsistentConstructor=false
# pyright: reportInvalidTypeVarUse=false, reportRedeclaration=false, reportAssignmentType=false
# torch declares narrower types for the dataset and the samplers.
# pyright: reportIncompatibleVariableOverride=false, reportIncompatibleMethodOverride=false
import os
import sys
from collections.abc import Callable, Iterable, Mapping
from multiprocessing.context import BaseContext
from typing import (
    Any,
    Final,
    Generic,
    Literal,
    Never,
    Protocol,
    Self,
    TypedDict,
    Unpack,
    overload,
)

import torch
import torch.utils.data
from torch import Generator, Tensor
from typing_extensions import TypeVar

from typedmp._loader import inference as _i
from typedmp._loader.annotations import Distributed, LoaderOptions
from typedmp._loader.core import LoaderCore
from typedmp._loader.inference import NoValue as _No

# Throughout, `Any` is what the user's annotations do not determine.
_S_co = TypeVar("_S_co", covariant=True, default=Any)
_B_co = TypeVar("_B_co", covariant=True, default=Any)
_D_co = TypeVar("_D_co", covariant=True, default=Any)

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
_Dicts = TypeVar("_Dicts", bound=_i.DictOf[object] | _i.AnyTypedDict)
_VagueMappings = TypeVar("_VagueMappings", bound=Mapping[str, Never])
_NumberMappings = TypeVar("_NumberMappings", bound=Mapping[str, _i.Number])
_Mappings = TypeVar("_Mappings", bound=Mapping[str, object])
_Arrays = TypeVar("_Arrays", bound=_i.Array)
_NotConverted = TypeVar("_NotConverted", bound=_i.NotConverted)
_Loader_co = TypeVar("_Loader_co", covariant=True)
_Loader_contra = TypeVar("_Loader_contra", contravariant=True)

class _Keywords(TypedDict, total=False):
    prefetch_factor: int | _No | None
    persistent_workers: bool | _No
    pin_memory_device: str | _No
    in_order: bool | _No
    seed: int | _No | None
    skip_errors: int | _No
    worker_restarts: int | _No
    worker_method: Literal["multiprocessing", "thread"] | _No
    device: torch.device | str | _No | None
    distributed: Distributed | _No
    uneven: Literal["pad", "drop", "keep"] | _No
    concurrency: int | _No
    retries: int | _No
    snapshot_every_n_steps: int | _No | None
    max_cores: float | _No | None
    max_memory: int | _No | None
    trace: str | os.PathLike[str] | _No | None
    strict_resume: bool | _No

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

class _Changes(LoaderOptions, total=False):
    collate_fn: Callable[[Any], object] | None

class DataLoader(LoaderCore[_S_co, _B_co], Generic[_S_co, _B_co, _D_co]):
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
            dataset: _i.Standard[_VagueMappings, _D], batch_size: int = 1, shuffle: Any = ...,
            sampler: Any = ..., batch_sampler: Any = ..., num_workers: Any = ...,
            collate_fn: None = None, *args: Any, **options: Any,
        ) -> DataLoader[_VagueMappings, Mapping[str, Any], _D]: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_Free1, _Free2, _Free3]],
            dataset: _i.Standard[_NumberMappings, _D], batch_size: int = 1, shuffle: Any = ...,
            sampler: Any = ..., batch_sampler: Any = ..., num_workers: Any = ...,
            collate_fn: None = None, *args: Any, **options: Any,
        ) -> DataLoader[_NumberMappings, Mapping[str, Tensor], _D]: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_Free1, _Free2, _Free3]],
            dataset: _i.Standard[_Mappings, _D], batch_size: int = 1, shuffle: Any = ...,
            sampler: Any = ..., batch_sampler: Any = ..., num_workers: Any = ...,
            collate_fn: None = None, *args: Any, **options: Any,
        ) -> DataLoader[_Mappings, Mapping[str, Any], _D]: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_Free1, _Free2, _Free3]],
            dataset: _i.Standard[_Unknown, _D], batch_size: None, shuffle: Any = ...,
            sampler: Any = ..., batch_sampler: Any = ..., num_workers: Any = ...,
            collate_fn: None = None, *args: Any, **options: Any,
        ) -> DataLoader[_Unknown, Any, _D]: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_Free1, _Free2, _Free3]],
            dataset: _i.Standard[_Arrays, _D], batch_size: None, shuffle: Any = ...,
            sampler: Any = ..., batch_sampler: Any = ..., num_workers: Any = ...,
            collate_fn: None = None, *args: Any, **options: Any,
        ) -> DataLoader[_Arrays, Tensor, _D]: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_Free1, _Free2, _Free3]],
            dataset: _i.Standard[_NotConverted, _D], batch_size: None, shuffle: Any = ...,
            sampler: Any = ..., batch_sampler: Any = ..., num_workers: Any = ...,
            collate_fn: None = None, *args: Any, **options: Any,
        ) -> DataLoader[_NotConverted, _NotConverted, _D]: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_Free1, _Free2, _Free3]],
            dataset: _i.Standard[_Tuples, _D], batch_size: None, shuffle: Any = ...,
            sampler: Any = ..., batch_sampler: Any = ..., num_workers: Any = ...,
            collate_fn: None = None, *args: Any, **options: Any,
        ) -> DataLoader[_Tuples, list[Any], _D]: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_Free1, _Free2, _Free3]],
            dataset: _i.Standard[_Dicts, _D], batch_size: None, shuffle: Any = ...,
            sampler: Any = ..., batch_sampler: Any = ..., num_workers: Any = ...,
            collate_fn: None = None, *args: Any, **options: Any,
        ) -> DataLoader[_Dicts, dict[str, Any], _D]: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_Free1, _Free2, _Free3]],
            dataset: _i.Standard[_Mappings, _D], batch_size: None, shuffle: Any = ...,
            sampler: Any = ..., batch_sampler: Any = ..., num_workers: Any = ...,
            collate_fn: None = None, *args: Any, **options: Any,
        ) -> DataLoader[_Mappings, Mapping[str, Any], _D]: ...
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
            dataset: _i.WithAsyncGetItem[_S, _D], *args: Any, collate_fn: Never, **options: Any,
        ) -> DataLoader[_S, Any, _D]: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_Free1, _Free2, _Free3]],
            dataset: _i.WithAsyncGetItem[_Unknown, _D], batch_size: int = 1, shuffle: Any = ...,
            sampler: Any = ..., batch_sampler: Any = ..., num_workers: Any = ...,
            collate_fn: None = None, *args: Any, **options: Any,
        ) -> DataLoader[_Unknown, Any, _D]: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_Free1, _Free2, _Free3]],
            dataset: _i.WithAsyncGetItem[_Numbers, _D], batch_size: int = 1, shuffle: Any = ...,
            sampler: Any = ..., batch_sampler: Any = ..., num_workers: Any = ...,
            collate_fn: None = None, *args: Any, **options: Any,
        ) -> DataLoader[_Numbers, Tensor, _D]: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_Free1, _Free2, _Free3]],
            dataset: _i.WithAsyncGetItem[_Text, _D], batch_size: int = 1, shuffle: Any = ...,
            sampler: Any = ..., batch_sampler: Any = ..., num_workers: Any = ...,
            collate_fn: None = None, *args: Any, **options: Any,
        ) -> DataLoader[_Text, list[str], _D]: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_Free1, _Free2, _Free3]],
            dataset: _i.WithAsyncGetItem[_VagueTuples, _D], batch_size: int = 1, shuffle: Any = ...,
            sampler: Any = ..., batch_sampler: Any = ..., num_workers: Any = ...,
            collate_fn: None = None, *args: Any, **options: Any,
        ) -> DataLoader[_VagueTuples, list[Any], _D]: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_Free1, _Free2, _Free3]],
            dataset: _i.WithAsyncGetItem[_NumberTuples, _D], batch_size: int = 1,
            shuffle: Any = ..., sampler: Any = ..., batch_sampler: Any = ...,
            num_workers: Any = ..., collate_fn: None = None, *args: Any, **options: Any,
        ) -> DataLoader[_NumberTuples, list[Tensor], _D]: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_Free1, _Free2, _Free3]],
            dataset: _i.WithAsyncGetItem[_Tuples, _D], batch_size: int = 1, shuffle: Any = ...,
            sampler: Any = ..., batch_sampler: Any = ..., num_workers: Any = ...,
            collate_fn: None = None, *args: Any, **options: Any,
        ) -> DataLoader[_Tuples, list[Any], _D]: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_Free1, _Free2, _Free3]],
            dataset: _i.WithAsyncGetItem[_VagueDicts, _D], batch_size: int = 1, shuffle: Any = ...,
            sampler: Any = ..., batch_sampler: Any = ..., num_workers: Any = ...,
            collate_fn: None = None, *args: Any, **options: Any,
        ) -> DataLoader[_VagueDicts, dict[str, Any], _D]: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_Free1, _Free2, _Free3]],
            dataset: _i.WithAsyncGetItem[_NumberDicts, _D], batch_size: int = 1, shuffle: Any = ...,
            sampler: Any = ..., batch_sampler: Any = ..., num_workers: Any = ...,
            collate_fn: None = None, *args: Any, **options: Any,
        ) -> DataLoader[_NumberDicts, dict[str, Tensor], _D]: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_Free1, _Free2, _Free3]],
            dataset: _i.WithAsyncGetItem[_Dicts, _D], batch_size: int = 1, shuffle: Any = ...,
            sampler: Any = ..., batch_sampler: Any = ..., num_workers: Any = ...,
            collate_fn: None = None, *args: Any, **options: Any,
        ) -> DataLoader[_Dicts, dict[str, Any], _D]: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_Free1, _Free2, _Free3]],
            dataset: _i.WithAsyncGetItem[_VagueMappings, _D], batch_size: int = 1,
            shuffle: Any = ..., sampler: Any = ..., batch_sampler: Any = ...,
            num_workers: Any = ..., collate_fn: None = None, *args: Any, **options: Any,
        ) -> DataLoader[_VagueMappings, Mapping[str, Any], _D]: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_Free1, _Free2, _Free3]],
            dataset: _i.WithAsyncGetItem[_NumberMappings, _D], batch_size: int = 1,
            shuffle: Any = ..., sampler: Any = ..., batch_sampler: Any = ...,
            num_workers: Any = ..., collate_fn: None = None, *args: Any, **options: Any,
        ) -> DataLoader[_NumberMappings, Mapping[str, Tensor], _D]: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_Free1, _Free2, _Free3]],
            dataset: _i.WithAsyncGetItem[_Mappings, _D], batch_size: int = 1, shuffle: Any = ...,
            sampler: Any = ..., batch_sampler: Any = ..., num_workers: Any = ...,
            collate_fn: None = None, *args: Any, **options: Any,
        ) -> DataLoader[_Mappings, Mapping[str, Any], _D]: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_Free1, _Free2, _Free3]],
            dataset: _i.WithAsyncGetItem[_Unknown, _D], batch_size: None, shuffle: Any = ...,
            sampler: Any = ..., batch_sampler: Any = ..., num_workers: Any = ...,
            collate_fn: None = None, *args: Any, **options: Any,
        ) -> DataLoader[_Unknown, Any, _D]: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_Free1, _Free2, _Free3]],
            dataset: _i.WithAsyncGetItem[_Arrays, _D], batch_size: None, shuffle: Any = ...,
            sampler: Any = ..., batch_sampler: Any = ..., num_workers: Any = ...,
            collate_fn: None = None, *args: Any, **options: Any,
        ) -> DataLoader[_Arrays, Tensor, _D]: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_Free1, _Free2, _Free3]],
            dataset: _i.WithAsyncGetItem[_NotConverted, _D], batch_size: None, shuffle: Any = ...,
            sampler: Any = ..., batch_sampler: Any = ..., num_workers: Any = ...,
            collate_fn: None = None, *args: Any, **options: Any,
        ) -> DataLoader[_NotConverted, _NotConverted, _D]: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_Free1, _Free2, _Free3]],
            dataset: _i.WithAsyncGetItem[_Tuples, _D], batch_size: None, shuffle: Any = ...,
            sampler: Any = ..., batch_sampler: Any = ..., num_workers: Any = ...,
            collate_fn: None = None, *args: Any, **options: Any,
        ) -> DataLoader[_Tuples, list[Any], _D]: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_Free1, _Free2, _Free3]],
            dataset: _i.WithAsyncGetItem[_Dicts, _D], batch_size: None, shuffle: Any = ...,
            sampler: Any = ..., batch_sampler: Any = ..., num_workers: Any = ...,
            collate_fn: None = None, *args: Any, **options: Any,
        ) -> DataLoader[_Dicts, dict[str, Any], _D]: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_Free1, _Free2, _Free3]],
            dataset: _i.WithAsyncGetItem[_Mappings, _D], batch_size: None, shuffle: Any = ...,
            sampler: Any = ..., batch_sampler: Any = ..., num_workers: Any = ...,
            collate_fn: None = None, *args: Any, **options: Any,
        ) -> DataLoader[_Mappings, Mapping[str, Any], _D]: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_Free1, _Free2, _Free3]],
            dataset: _i.WithAsyncGetItem[_S, _D], batch_size: Any = 1, shuffle: Any = ...,
            sampler: Any = ..., batch_sampler: Any = ..., num_workers: Any = ...,
            collate_fn: None = None, *args: Any, **options: Any,
        ) -> DataLoader[_S, Any, _D]: ...
        @overload
        def __new__(
            cls: _OnTy, dataset: _i.WithAsyncGetItem[_S, _D], batch_size: int = 1,
            shuffle: Any = ..., sampler: Any = ..., batch_sampler: Any = ...,
            num_workers: Any = ..., collate_fn: Callable[[list[_S]], _B] = ..., *args: Any,
            **options: Any,
        ) -> DataLoader[_S, _B, _D]: ...
        @overload
        def __new__(
            cls: _OnTy, dataset: _i.WithAsyncGetItem[_S, _D], batch_size: None, shuffle: Any = ...,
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
            dataset: _i.MapStyle[_VagueMappings, _D], batch_size: int = 1, shuffle: Any = ...,
            sampler: Any = ..., batch_sampler: Any = ..., num_workers: Any = ...,
            collate_fn: None = None, *args: Any, **options: Any,
        ) -> DataLoader[_VagueMappings, Mapping[str, Any], _D]: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_Free1, _Free2, _Free3]],
            dataset: _i.MapStyle[_NumberMappings, _D], batch_size: int = 1, shuffle: Any = ...,
            sampler: Any = ..., batch_sampler: Any = ..., num_workers: Any = ...,
            collate_fn: None = None, *args: Any, **options: Any,
        ) -> DataLoader[_NumberMappings, Mapping[str, Tensor], _D]: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_Free1, _Free2, _Free3]],
            dataset: _i.MapStyle[_Mappings, _D], batch_size: int = 1, shuffle: Any = ...,
            sampler: Any = ..., batch_sampler: Any = ..., num_workers: Any = ...,
            collate_fn: None = None, *args: Any, **options: Any,
        ) -> DataLoader[_Mappings, Mapping[str, Any], _D]: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_Free1, _Free2, _Free3]],
            dataset: _i.MapStyle[_Unknown, _D], batch_size: None, shuffle: Any = ...,
            sampler: Any = ..., batch_sampler: Any = ..., num_workers: Any = ...,
            collate_fn: None = None, *args: Any, **options: Any,
        ) -> DataLoader[_Unknown, Any, _D]: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_Free1, _Free2, _Free3]],
            dataset: _i.MapStyle[_Arrays, _D], batch_size: None, shuffle: Any = ...,
            sampler: Any = ..., batch_sampler: Any = ..., num_workers: Any = ...,
            collate_fn: None = None, *args: Any, **options: Any,
        ) -> DataLoader[_Arrays, Tensor, _D]: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_Free1, _Free2, _Free3]],
            dataset: _i.MapStyle[_NotConverted, _D], batch_size: None, shuffle: Any = ...,
            sampler: Any = ..., batch_sampler: Any = ..., num_workers: Any = ...,
            collate_fn: None = None, *args: Any, **options: Any,
        ) -> DataLoader[_NotConverted, _NotConverted, _D]: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_Free1, _Free2, _Free3]],
            dataset: _i.MapStyle[_Tuples, _D], batch_size: None, shuffle: Any = ...,
            sampler: Any = ..., batch_sampler: Any = ..., num_workers: Any = ...,
            collate_fn: None = None, *args: Any, **options: Any,
        ) -> DataLoader[_Tuples, list[Any], _D]: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_Free1, _Free2, _Free3]],
            dataset: _i.MapStyle[_Dicts, _D], batch_size: None, shuffle: Any = ...,
            sampler: Any = ..., batch_sampler: Any = ..., num_workers: Any = ...,
            collate_fn: None = None, *args: Any, **options: Any,
        ) -> DataLoader[_Dicts, dict[str, Any], _D]: ...
        @overload
        def __new__(
            cls: _Exactly[_NoSubclass, DataLoader[_Free1, _Free2, _Free3]],
            dataset: _i.MapStyle[_Mappings, _D], batch_size: None, shuffle: Any = ...,
            sampler: Any = ..., batch_sampler: Any = ..., num_workers: Any = ...,
            collate_fn: None = None, *args: Any, **options: Any,
        ) -> DataLoader[_Mappings, Mapping[str, Any], _D]: ...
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
            num_workers: int | Literal["auto"] | _No = 0, collate_fn: None = None,
            pin_memory: bool | _No = False, drop_last: bool | _No = False, timeout: float | _No = 0,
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
            num_workers: int | Literal["auto"] | _No = 0, collate_fn: None = None,
            pin_memory: bool | _No = False, drop_last: bool | _No = False, timeout: float | _No = 0,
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
            num_workers: int | Literal["auto"] | _No = 0, collate_fn: None = None,
            pin_memory: bool | _No = False, drop_last: bool | _No = False, timeout: float | _No = 0,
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
            num_workers: int | Literal["auto"] | _No = 0, collate_fn: None = None,
            pin_memory: bool | _No = False, drop_last: bool | _No = False, timeout: float | _No = 0,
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
            num_workers: int | Literal["auto"] | _No = 0, collate_fn: None = None,
            pin_memory: bool | _No = False, drop_last: bool | _No = False, timeout: float | _No = 0,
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
            num_workers: int | Literal["auto"] | _No = 0, collate_fn: None = None,
            pin_memory: bool | _No = False, drop_last: bool | _No = False, timeout: float | _No = 0,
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
            num_workers: int | Literal["auto"] | _No = 0, collate_fn: None = None,
            pin_memory: bool | _No = False, drop_last: bool | _No = False, timeout: float | _No = 0,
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
            num_workers: int | Literal["auto"] | _No = 0, collate_fn: None = None,
            pin_memory: bool | _No = False, drop_last: bool | _No = False, timeout: float | _No = 0,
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
            num_workers: int | Literal["auto"] | _No = 0, collate_fn: None = None,
            pin_memory: bool | _No = False, drop_last: bool | _No = False, timeout: float | _No = 0,
            worker_init_fn: Callable[[int], object] | _No | None = None,
            multiprocessing_context: BaseContext | str | _No | None = None,
            generator: Generator | _No | None = None, **options: Unpack[_Keywords],
        ) -> None: ...
        @overload
        def __init__(
            self: DataLoader[_S_co, Mapping[str, Any], _D_co],
            dataset: _i.Standard[_S_co, _D_co, _B_co, _VagueMappings], batch_size: int = 1,
            shuffle: bool | _No | None = None, sampler: Iterable[object] | _No | None = None,
            batch_sampler: Iterable[Iterable[object]] | _No | None = None,
            num_workers: int | Literal["auto"] | _No = 0, collate_fn: None = None,
            pin_memory: bool | _No = False, drop_last: bool | _No = False, timeout: float | _No = 0,
            worker_init_fn: Callable[[int], object] | _No | None = None,
            multiprocessing_context: BaseContext | str | _No | None = None,
            generator: Generator | _No | None = None, **options: Unpack[_Keywords],
        ) -> None: ...
        @overload
        def __init__(
            self: DataLoader[_S_co, Mapping[str, Tensor], _D_co],
            dataset: _i.Standard[_S_co, _D_co, _B_co, _NumberMappings], batch_size: int = 1,
            shuffle: bool | _No | None = None, sampler: Iterable[object] | _No | None = None,
            batch_sampler: Iterable[Iterable[object]] | _No | None = None,
            num_workers: int | Literal["auto"] | _No = 0, collate_fn: None = None,
            pin_memory: bool | _No = False, drop_last: bool | _No = False, timeout: float | _No = 0,
            worker_init_fn: Callable[[int], object] | _No | None = None,
            multiprocessing_context: BaseContext | str | _No | None = None,
            generator: Generator | _No | None = None, **options: Unpack[_Keywords],
        ) -> None: ...
        @overload
        def __init__(
            self: DataLoader[_S_co, Mapping[str, Any], _D_co],
            dataset: _i.Standard[_S_co, _D_co, _B_co, _Mappings], batch_size: int = 1,
            shuffle: bool | _No | None = None, sampler: Iterable[object] | _No | None = None,
            batch_sampler: Iterable[Iterable[object]] | _No | None = None,
            num_workers: int | Literal["auto"] | _No = 0, collate_fn: None = None,
            pin_memory: bool | _No = False, drop_last: bool | _No = False, timeout: float | _No = 0,
            worker_init_fn: Callable[[int], object] | _No | None = None,
            multiprocessing_context: BaseContext | str | _No | None = None,
            generator: Generator | _No | None = None, **options: Unpack[_Keywords],
        ) -> None: ...
        @overload
        def __init__(
            self: DataLoader[_S_co, Any, _D_co],
            dataset: _i.Standard[_S_co, _D_co, _B_co, _Unknown], batch_size: None,
            shuffle: bool | _No | None = None, sampler: Iterable[object] | _No | None = None,
            batch_sampler: Iterable[Iterable[object]] | _No | None = None,
            num_workers: int | Literal["auto"] | _No = 0, collate_fn: None = None,
            pin_memory: bool | _No = False, drop_last: bool | _No = False, timeout: float | _No = 0,
            worker_init_fn: Callable[[int], object] | _No | None = None,
            multiprocessing_context: BaseContext | str | _No | None = None,
            generator: Generator | _No | None = None, **options: Unpack[_Keywords],
        ) -> None: ...
        @overload
        def __init__(
            self: DataLoader[_S_co, Tensor, _D_co],
            dataset: _i.Standard[_S_co, _D_co, _B_co, _Arrays], batch_size: None,
            shuffle: bool | _No | None = None, sampler: Iterable[object] | _No | None = None,
            batch_sampler: Iterable[Iterable[object]] | _No | None = None,
            num_workers: int | Literal["auto"] | _No = 0, collate_fn: None = None,
            pin_memory: bool | _No = False, drop_last: bool | _No = False, timeout: float | _No = 0,
            worker_init_fn: Callable[[int], object] | _No | None = None,
            multiprocessing_context: BaseContext | str | _No | None = None,
            generator: Generator | _No | None = None, **options: Unpack[_Keywords],
        ) -> None: ...
        @overload
        def __init__(
            self: DataLoader[_S_co, _S_co, _D_co],
            dataset: _i.Standard[_S_co, _D_co, _B_co, _NotConverted], batch_size: None,
            shuffle: bool | _No | None = None, sampler: Iterable[object] | _No | None = None,
            batch_sampler: Iterable[Iterable[object]] | _No | None = None,
            num_workers: int | Literal["auto"] | _No = 0, collate_fn: None = None,
            pin_memory: bool | _No = False, drop_last: bool | _No = False, timeout: float | _No = 0,
            worker_init_fn: Callable[[int], object] | _No | None = None,
            multiprocessing_context: BaseContext | str | _No | None = None,
            generator: Generator | _No | None = None, **options: Unpack[_Keywords],
        ) -> None: ...
        @overload
        def __init__(
            self: DataLoader[_S_co, list[Any], _D_co],
            dataset: _i.Standard[_S_co, _D_co, _B_co, _Tuples], batch_size: None,
            shuffle: bool | _No | None = None, sampler: Iterable[object] | _No | None = None,
            batch_sampler: Iterable[Iterable[object]] | _No | None = None,
            num_workers: int | Literal["auto"] | _No = 0, collate_fn: None = None,
            pin_memory: bool | _No = False, drop_last: bool | _No = False, timeout: float | _No = 0,
            worker_init_fn: Callable[[int], object] | _No | None = None,
            multiprocessing_context: BaseContext | str | _No | None = None,
            generator: Generator | _No | None = None, **options: Unpack[_Keywords],
        ) -> None: ...
        @overload
        def __init__(
            self: DataLoader[_S_co, dict[str, Any], _D_co],
            dataset: _i.Standard[_S_co, _D_co, _B_co, _Dicts], batch_size: None,
            shuffle: bool | _No | None = None, sampler: Iterable[object] | _No | None = None,
            batch_sampler: Iterable[Iterable[object]] | _No | None = None,
            num_workers: int | Literal["auto"] | _No = 0, collate_fn: None = None,
            pin_memory: bool | _No = False, drop_last: bool | _No = False, timeout: float | _No = 0,
            worker_init_fn: Callable[[int], object] | _No | None = None,
            multiprocessing_context: BaseContext | str | _No | None = None,
            generator: Generator | _No | None = None, **options: Unpack[_Keywords],
        ) -> None: ...
        @overload
        def __init__(
            self: DataLoader[_S_co, Mapping[str, Any], _D_co],
            dataset: _i.Standard[_S_co, _D_co, _B_co, _Mappings], batch_size: None,
            shuffle: bool | _No | None = None, sampler: Iterable[object] | _No | None = None,
            batch_sampler: Iterable[Iterable[object]] | _No | None = None,
            num_workers: int | Literal["auto"] | _No = 0, collate_fn: None = None,
            pin_memory: bool | _No = False, drop_last: bool | _No = False, timeout: float | _No = 0,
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
            num_workers: int | Literal["auto"] | _No = 0, collate_fn: None = None,
            pin_memory: bool | _No = False, drop_last: bool | _No = False, timeout: float | _No = 0,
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
            num_workers: int | Literal["auto"] | _i.Nothing[Never] = 0, collate_fn: None = None,
            pin_memory: bool | _i.Nothing[Never] = False,
            drop_last: bool | _i.Nothing[Never] = False, timeout: float | _i.Nothing[Never] = 0,
            worker_init_fn: Callable[[int], object] | _i.Nothing[Never] | None = None,
            multiprocessing_context: BaseContext | str | _i.Nothing[Never] | None = None,
            generator: Generator | _i.Nothing[Never] | None = None, *,
            prefetch_factor: int | _i.Nothing[Never] | None = None,
            persistent_workers: bool | _i.Nothing[Never] = False,
            pin_memory_device: str | _i.Nothing[Never] = "",
            in_order: bool | _i.Nothing[Never] = True, seed: int | _i.Nothing[Never] | None = None,
            skip_errors: int | _i.Nothing[Never] = 0, worker_restarts: int | _i.Nothing[Never] = 0,
            worker_method: Literal["multiprocessing", "thread"] | _i.Nothing[Never] = "multiprocessing",
            device: torch.device | str | _i.Nothing[Never] | None = None,
            distributed: Distributed | _i.Nothing[Never] = False,
            uneven: Literal["pad", "drop", "keep"] | _i.Nothing[Never] = "pad",
            concurrency: int | _i.Nothing[Never] = 1, retries: int | _i.Nothing[Never] = 0,
            snapshot_every_n_steps: int | _i.Nothing[Never] | None = 1,
            max_cores: float | _i.Nothing[Never] | None = None,
            max_memory: int | _i.Nothing[Never] | None = None,
            trace: str | os.PathLike[str] | _i.Nothing[Never] | None = None,
            strict_resume: bool | _i.Nothing[Never] = True, **unknown: _i.NoSuchOption[Never],
        ) -> None: ...
        @overload
        def __init__(
            self: DataLoader[_S_co, _B_co, Any], dataset: _i.Standard[_S_co, _D, Any, _S],
            batch_size: None, shuffle: bool | _i.Nothing[Never] | None = None,
            sampler: Iterable[object] | _i.Nothing[Never] | None = None,
            batch_sampler: Iterable[Iterable[object]] | _i.Nothing[Never] | None = None,
            num_workers: int | Literal["auto"] | _i.Nothing[Never] = 0,
            collate_fn: Callable[[_S_co], _B_co] = ...,
            pin_memory: bool | _i.Nothing[Never] = False,
            drop_last: bool | _i.Nothing[Never] = False, timeout: float | _i.Nothing[Never] = 0,
            worker_init_fn: Callable[[int], object] | _i.Nothing[Never] | None = None,
            multiprocessing_context: BaseContext | str | _i.Nothing[Never] | None = None,
            generator: Generator | _i.Nothing[Never] | None = None, *,
            prefetch_factor: int | _i.Nothing[Never] | None = None,
            persistent_workers: bool | _i.Nothing[Never] = False,
            pin_memory_device: str | _i.Nothing[Never] = "",
            in_order: bool | _i.Nothing[Never] = True, seed: int | _i.Nothing[Never] | None = None,
            skip_errors: int | _i.Nothing[Never] = 0, worker_restarts: int | _i.Nothing[Never] = 0,
            worker_method: Literal["multiprocessing", "thread"] | _i.Nothing[Never] = "multiprocessing",
            device: torch.device | str | _i.Nothing[Never] | None = None,
            distributed: Distributed | _i.Nothing[Never] = False,
            uneven: Literal["pad", "drop", "keep"] | _i.Nothing[Never] = "pad",
            concurrency: int | _i.Nothing[Never] = 1, retries: int | _i.Nothing[Never] = 0,
            snapshot_every_n_steps: int | _i.Nothing[Never] | None = 1,
            max_cores: float | _i.Nothing[Never] | None = None,
            max_memory: int | _i.Nothing[Never] | None = None,
            trace: str | os.PathLike[str] | _i.Nothing[Never] | None = None,
            strict_resume: bool | _i.Nothing[Never] = True, **unknown: _i.NoSuchOption[Never],
        ) -> None: ...
        @overload
        def __init__(
            self: DataLoader[_S_co, _B_co, Any], dataset: _i.Standard[_S_co, _D, Any, _S],
            batch_size: int | _i.Nothing[Never] = 1,
            shuffle: bool | _i.Nothing[Never] | None = None,
            sampler: Iterable[object] | _i.Nothing[Never] | None = None,
            batch_sampler: Iterable[Iterable[object]] | _i.Nothing[Never] | None = None,
            num_workers: int | Literal["auto"] | _i.Nothing[Never] = 0,
            collate_fn: Callable[[list[_S_co]], _B_co] = ...,
            pin_memory: bool | _i.Nothing[Never] = False,
            drop_last: bool | _i.Nothing[Never] = False, timeout: float | _i.Nothing[Never] = 0,
            worker_init_fn: Callable[[int], object] | _i.Nothing[Never] | None = None,
            multiprocessing_context: BaseContext | str | _i.Nothing[Never] | None = None,
            generator: Generator | _i.Nothing[Never] | None = None, *,
            prefetch_factor: int | _i.Nothing[Never] | None = None,
            persistent_workers: bool | _i.Nothing[Never] = False,
            pin_memory_device: str | _i.Nothing[Never] = "",
            in_order: bool | _i.Nothing[Never] = True, seed: int | _i.Nothing[Never] | None = None,
            skip_errors: int | _i.Nothing[Never] = 0, worker_restarts: int | _i.Nothing[Never] = 0,
            worker_method: Literal["multiprocessing", "thread"] | _i.Nothing[Never] = "multiprocessing",
            device: torch.device | str | _i.Nothing[Never] | None = None,
            distributed: Distributed | _i.Nothing[Never] = False,
            uneven: Literal["pad", "drop", "keep"] | _i.Nothing[Never] = "pad",
            concurrency: int | _i.Nothing[Never] = 1, retries: int | _i.Nothing[Never] = 0,
            snapshot_every_n_steps: int | _i.Nothing[Never] | None = 1,
            max_cores: float | _i.Nothing[Never] | None = None,
            max_memory: int | _i.Nothing[Never] | None = None,
            trace: str | os.PathLike[str] | _i.Nothing[Never] | None = None,
            strict_resume: bool | _i.Nothing[Never] = True, **unknown: _i.NoSuchOption[Never],
        ) -> None: ...
        @overload
        def __init__(
            self: DataLoader[_S_co, Any, _D_co],
            dataset: _i.WithAsyncGetItem[_S_co, _D_co, _B_co, _Unknown], batch_size: int = 1,
            shuffle: bool | _No | None = None, sampler: Iterable[object] | _No | None = None,
            batch_sampler: Iterable[Iterable[object]] | _No | None = None,
            num_workers: int | Literal["auto"] | _No = 0, collate_fn: None = None,
            pin_memory: bool | _No = False, drop_last: bool | _No = False, timeout: float | _No = 0,
            worker_init_fn: Callable[[int], object] | _No | None = None,
            multiprocessing_context: BaseContext | str | _No | None = None,
            generator: Generator | _No | None = None, **options: Unpack[_Keywords],
        ) -> None: ...
        @overload
        def __init__(
            self: DataLoader[_S_co, Tensor, _D_co],
            dataset: _i.WithAsyncGetItem[_S_co, _D_co, _B_co, _Numbers], batch_size: int = 1,
            shuffle: bool | _No | None = None, sampler: Iterable[object] | _No | None = None,
            batch_sampler: Iterable[Iterable[object]] | _No | None = None,
            num_workers: int | Literal["auto"] | _No = 0, collate_fn: None = None,
            pin_memory: bool | _No = False, drop_last: bool | _No = False, timeout: float | _No = 0,
            worker_init_fn: Callable[[int], object] | _No | None = None,
            multiprocessing_context: BaseContext | str | _No | None = None,
            generator: Generator | _No | None = None, **options: Unpack[_Keywords],
        ) -> None: ...
        @overload
        def __init__(
            self: DataLoader[_S_co, list[str], _D_co],
            dataset: _i.WithAsyncGetItem[_S_co, _D_co, _B_co, _Text], batch_size: int = 1,
            shuffle: bool | _No | None = None, sampler: Iterable[object] | _No | None = None,
            batch_sampler: Iterable[Iterable[object]] | _No | None = None,
            num_workers: int | Literal["auto"] | _No = 0, collate_fn: None = None,
            pin_memory: bool | _No = False, drop_last: bool | _No = False, timeout: float | _No = 0,
            worker_init_fn: Callable[[int], object] | _No | None = None,
            multiprocessing_context: BaseContext | str | _No | None = None,
            generator: Generator | _No | None = None, **options: Unpack[_Keywords],
        ) -> None: ...
        @overload
        def __init__(
            self: DataLoader[_S_co, list[Any], _D_co],
            dataset: _i.WithAsyncGetItem[_S_co, _D_co, _B_co, _VagueTuples], batch_size: int = 1,
            shuffle: bool | _No | None = None, sampler: Iterable[object] | _No | None = None,
            batch_sampler: Iterable[Iterable[object]] | _No | None = None,
            num_workers: int | Literal["auto"] | _No = 0, collate_fn: None = None,
            pin_memory: bool | _No = False, drop_last: bool | _No = False, timeout: float | _No = 0,
            worker_init_fn: Callable[[int], object] | _No | None = None,
            multiprocessing_context: BaseContext | str | _No | None = None,
            generator: Generator | _No | None = None, **options: Unpack[_Keywords],
        ) -> None: ...
        @overload
        def __init__(
            self: DataLoader[_S_co, list[Tensor], _D_co],
            dataset: _i.WithAsyncGetItem[_S_co, _D_co, _B_co, _NumberTuples], batch_size: int = 1,
            shuffle: bool | _No | None = None, sampler: Iterable[object] | _No | None = None,
            batch_sampler: Iterable[Iterable[object]] | _No | None = None,
            num_workers: int | Literal["auto"] | _No = 0, collate_fn: None = None,
            pin_memory: bool | _No = False, drop_last: bool | _No = False, timeout: float | _No = 0,
            worker_init_fn: Callable[[int], object] | _No | None = None,
            multiprocessing_context: BaseContext | str | _No | None = None,
            generator: Generator | _No | None = None, **options: Unpack[_Keywords],
        ) -> None: ...
        @overload
        def __init__(
            self: DataLoader[_S_co, list[Any], _D_co],
            dataset: _i.WithAsyncGetItem[_S_co, _D_co, _B_co, _Tuples], batch_size: int = 1,
            shuffle: bool | _No | None = None, sampler: Iterable[object] | _No | None = None,
            batch_sampler: Iterable[Iterable[object]] | _No | None = None,
            num_workers: int | Literal["auto"] | _No = 0, collate_fn: None = None,
            pin_memory: bool | _No = False, drop_last: bool | _No = False, timeout: float | _No = 0,
            worker_init_fn: Callable[[int], object] | _No | None = None,
            multiprocessing_context: BaseContext | str | _No | None = None,
            generator: Generator | _No | None = None, **options: Unpack[_Keywords],
        ) -> None: ...
        @overload
        def __init__(
            self: DataLoader[_S_co, dict[str, Any], _D_co],
            dataset: _i.WithAsyncGetItem[_S_co, _D_co, _B_co, _VagueDicts], batch_size: int = 1,
            shuffle: bool | _No | None = None, sampler: Iterable[object] | _No | None = None,
            batch_sampler: Iterable[Iterable[object]] | _No | None = None,
            num_workers: int | Literal["auto"] | _No = 0, collate_fn: None = None,
            pin_memory: bool | _No = False, drop_last: bool | _No = False, timeout: float | _No = 0,
            worker_init_fn: Callable[[int], object] | _No | None = None,
            multiprocessing_context: BaseContext | str | _No | None = None,
            generator: Generator | _No | None = None, **options: Unpack[_Keywords],
        ) -> None: ...
        @overload
        def __init__(
            self: DataLoader[_S_co, dict[str, Tensor], _D_co],
            dataset: _i.WithAsyncGetItem[_S_co, _D_co, _B_co, _NumberDicts], batch_size: int = 1,
            shuffle: bool | _No | None = None, sampler: Iterable[object] | _No | None = None,
            batch_sampler: Iterable[Iterable[object]] | _No | None = None,
            num_workers: int | Literal["auto"] | _No = 0, collate_fn: None = None,
            pin_memory: bool | _No = False, drop_last: bool | _No = False, timeout: float | _No = 0,
            worker_init_fn: Callable[[int], object] | _No | None = None,
            multiprocessing_context: BaseContext | str | _No | None = None,
            generator: Generator | _No | None = None, **options: Unpack[_Keywords],
        ) -> None: ...
        @overload
        def __init__(
            self: DataLoader[_S_co, dict[str, Any], _D_co],
            dataset: _i.WithAsyncGetItem[_S_co, _D_co, _B_co, _Dicts], batch_size: int = 1,
            shuffle: bool | _No | None = None, sampler: Iterable[object] | _No | None = None,
            batch_sampler: Iterable[Iterable[object]] | _No | None = None,
            num_workers: int | Literal["auto"] | _No = 0, collate_fn: None = None,
            pin_memory: bool | _No = False, drop_last: bool | _No = False, timeout: float | _No = 0,
            worker_init_fn: Callable[[int], object] | _No | None = None,
            multiprocessing_context: BaseContext | str | _No | None = None,
            generator: Generator | _No | None = None, **options: Unpack[_Keywords],
        ) -> None: ...
        @overload
        def __init__(
            self: DataLoader[_S_co, Mapping[str, Any], _D_co],
            dataset: _i.WithAsyncGetItem[_S_co, _D_co, _B_co, _VagueMappings], batch_size: int = 1,
            shuffle: bool | _No | None = None, sampler: Iterable[object] | _No | None = None,
            batch_sampler: Iterable[Iterable[object]] | _No | None = None,
            num_workers: int | Literal["auto"] | _No = 0, collate_fn: None = None,
            pin_memory: bool | _No = False, drop_last: bool | _No = False, timeout: float | _No = 0,
            worker_init_fn: Callable[[int], object] | _No | None = None,
            multiprocessing_context: BaseContext | str | _No | None = None,
            generator: Generator | _No | None = None, **options: Unpack[_Keywords],
        ) -> None: ...
        @overload
        def __init__(
            self: DataLoader[_S_co, Mapping[str, Tensor], _D_co],
            dataset: _i.WithAsyncGetItem[_S_co, _D_co, _B_co, _NumberMappings], batch_size: int = 1,
            shuffle: bool | _No | None = None, sampler: Iterable[object] | _No | None = None,
            batch_sampler: Iterable[Iterable[object]] | _No | None = None,
            num_workers: int | Literal["auto"] | _No = 0, collate_fn: None = None,
            pin_memory: bool | _No = False, drop_last: bool | _No = False, timeout: float | _No = 0,
            worker_init_fn: Callable[[int], object] | _No | None = None,
            multiprocessing_context: BaseContext | str | _No | None = None,
            generator: Generator | _No | None = None, **options: Unpack[_Keywords],
        ) -> None: ...
        @overload
        def __init__(
            self: DataLoader[_S_co, Mapping[str, Any], _D_co],
            dataset: _i.WithAsyncGetItem[_S_co, _D_co, _B_co, _Mappings], batch_size: int = 1,
            shuffle: bool | _No | None = None, sampler: Iterable[object] | _No | None = None,
            batch_sampler: Iterable[Iterable[object]] | _No | None = None,
            num_workers: int | Literal["auto"] | _No = 0, collate_fn: None = None,
            pin_memory: bool | _No = False, drop_last: bool | _No = False, timeout: float | _No = 0,
            worker_init_fn: Callable[[int], object] | _No | None = None,
            multiprocessing_context: BaseContext | str | _No | None = None,
            generator: Generator | _No | None = None, **options: Unpack[_Keywords],
        ) -> None: ...
        @overload
        def __init__(
            self: DataLoader[_S_co, Any, _D_co],
            dataset: _i.WithAsyncGetItem[_S_co, _D_co, _B_co, _Unknown], batch_size: None,
            shuffle: bool | _No | None = None, sampler: Iterable[object] | _No | None = None,
            batch_sampler: Iterable[Iterable[object]] | _No | None = None,
            num_workers: int | Literal["auto"] | _No = 0, collate_fn: None = None,
            pin_memory: bool | _No = False, drop_last: bool | _No = False, timeout: float | _No = 0,
            worker_init_fn: Callable[[int], object] | _No | None = None,
            multiprocessing_context: BaseContext | str | _No | None = None,
            generator: Generator | _No | None = None, **options: Unpack[_Keywords],
        ) -> None: ...
        @overload
        def __init__(
            self: DataLoader[_S_co, Tensor, _D_co],
            dataset: _i.WithAsyncGetItem[_S_co, _D_co, _B_co, _Arrays], batch_size: None,
            shuffle: bool | _No | None = None, sampler: Iterable[object] | _No | None = None,
            batch_sampler: Iterable[Iterable[object]] | _No | None = None,
            num_workers: int | Literal["auto"] | _No = 0, collate_fn: None = None,
            pin_memory: bool | _No = False, drop_last: bool | _No = False, timeout: float | _No = 0,
            worker_init_fn: Callable[[int], object] | _No | None = None,
            multiprocessing_context: BaseContext | str | _No | None = None,
            generator: Generator | _No | None = None, **options: Unpack[_Keywords],
        ) -> None: ...
        @overload
        def __init__(
            self: DataLoader[_S_co, _S_co, _D_co],
            dataset: _i.WithAsyncGetItem[_S_co, _D_co, _B_co, _NotConverted], batch_size: None,
            shuffle: bool | _No | None = None, sampler: Iterable[object] | _No | None = None,
            batch_sampler: Iterable[Iterable[object]] | _No | None = None,
            num_workers: int | Literal["auto"] | _No = 0, collate_fn: None = None,
            pin_memory: bool | _No = False, drop_last: bool | _No = False, timeout: float | _No = 0,
            worker_init_fn: Callable[[int], object] | _No | None = None,
            multiprocessing_context: BaseContext | str | _No | None = None,
            generator: Generator | _No | None = None, **options: Unpack[_Keywords],
        ) -> None: ...
        @overload
        def __init__(
            self: DataLoader[_S_co, list[Any], _D_co],
            dataset: _i.WithAsyncGetItem[_S_co, _D_co, _B_co, _Tuples], batch_size: None,
            shuffle: bool | _No | None = None, sampler: Iterable[object] | _No | None = None,
            batch_sampler: Iterable[Iterable[object]] | _No | None = None,
            num_workers: int | Literal["auto"] | _No = 0, collate_fn: None = None,
            pin_memory: bool | _No = False, drop_last: bool | _No = False, timeout: float | _No = 0,
            worker_init_fn: Callable[[int], object] | _No | None = None,
            multiprocessing_context: BaseContext | str | _No | None = None,
            generator: Generator | _No | None = None, **options: Unpack[_Keywords],
        ) -> None: ...
        @overload
        def __init__(
            self: DataLoader[_S_co, dict[str, Any], _D_co],
            dataset: _i.WithAsyncGetItem[_S_co, _D_co, _B_co, _Dicts], batch_size: None,
            shuffle: bool | _No | None = None, sampler: Iterable[object] | _No | None = None,
            batch_sampler: Iterable[Iterable[object]] | _No | None = None,
            num_workers: int | Literal["auto"] | _No = 0, collate_fn: None = None,
            pin_memory: bool | _No = False, drop_last: bool | _No = False, timeout: float | _No = 0,
            worker_init_fn: Callable[[int], object] | _No | None = None,
            multiprocessing_context: BaseContext | str | _No | None = None,
            generator: Generator | _No | None = None, **options: Unpack[_Keywords],
        ) -> None: ...
        @overload
        def __init__(
            self: DataLoader[_S_co, Mapping[str, Any], _D_co],
            dataset: _i.WithAsyncGetItem[_S_co, _D_co, _B_co, _Mappings], batch_size: None,
            shuffle: bool | _No | None = None, sampler: Iterable[object] | _No | None = None,
            batch_sampler: Iterable[Iterable[object]] | _No | None = None,
            num_workers: int | Literal["auto"] | _No = 0, collate_fn: None = None,
            pin_memory: bool | _No = False, drop_last: bool | _No = False, timeout: float | _No = 0,
            worker_init_fn: Callable[[int], object] | _No | None = None,
            multiprocessing_context: BaseContext | str | _No | None = None,
            generator: Generator | _No | None = None, **options: Unpack[_Keywords],
        ) -> None: ...
        @overload
        def __init__(
            self: DataLoader[_S_co, Any, _D_co],
            dataset: _i.WithAsyncGetItem[_S_co, _D_co, _B_co, _S], batch_size: int = 1,
            shuffle: bool | _No | None = None, sampler: Iterable[object] | _No | None = None,
            batch_sampler: Iterable[Iterable[object]] | _No | None = None,
            num_workers: int | Literal["auto"] | _No = 0, collate_fn: None = None,
            pin_memory: bool | _No = False, drop_last: bool | _No = False, timeout: float | _No = 0,
            worker_init_fn: Callable[[int], object] | _No | None = None,
            multiprocessing_context: BaseContext | str | _No | None = None,
            generator: Generator | _No | None = None, **options: Unpack[_Keywords],
        ) -> None: ...
        @overload
        def __init__(
            self: DataLoader[_S_co, Any, Any], dataset: _i.WithAsyncGetItem[_S_co, _D, _B_co, _S],
            batch_size: int | _i.Nothing[Never] | None = 1,
            shuffle: bool | _i.Nothing[Never] | None = None,
            sampler: Iterable[object] | _i.Nothing[Never] | None = None,
            batch_sampler: Iterable[Iterable[object]] | _i.Nothing[Never] | None = None,
            num_workers: int | Literal["auto"] | _i.Nothing[Never] = 0, collate_fn: None = None,
            pin_memory: bool | _i.Nothing[Never] = False,
            drop_last: bool | _i.Nothing[Never] = False, timeout: float | _i.Nothing[Never] = 0,
            worker_init_fn: Callable[[int], object] | _i.Nothing[Never] | None = None,
            multiprocessing_context: BaseContext | str | _i.Nothing[Never] | None = None,
            generator: Generator | _i.Nothing[Never] | None = None, *,
            prefetch_factor: int | _i.Nothing[Never] | None = None,
            persistent_workers: bool | _i.Nothing[Never] = False,
            pin_memory_device: str | _i.Nothing[Never] = "",
            in_order: bool | _i.Nothing[Never] = True, seed: int | _i.Nothing[Never] | None = None,
            skip_errors: int | _i.Nothing[Never] = 0, worker_restarts: int | _i.Nothing[Never] = 0,
            worker_method: Literal["multiprocessing", "thread"] | _i.Nothing[Never] = "multiprocessing",
            device: torch.device | str | _i.Nothing[Never] | None = None,
            distributed: Distributed | _i.Nothing[Never] = False,
            uneven: Literal["pad", "drop", "keep"] | _i.Nothing[Never] = "pad",
            concurrency: int | _i.Nothing[Never] = 1, retries: int | _i.Nothing[Never] = 0,
            snapshot_every_n_steps: int | _i.Nothing[Never] | None = 1,
            max_cores: float | _i.Nothing[Never] | None = None,
            max_memory: int | _i.Nothing[Never] | None = None,
            trace: str | os.PathLike[str] | _i.Nothing[Never] | None = None,
            strict_resume: bool | _i.Nothing[Never] = True, **unknown: _i.NoSuchOption[Never],
        ) -> None: ...
        @overload
        def __init__(
            self: DataLoader[_S_co, _B_co, Any], dataset: _i.WithAsyncGetItem[_S_co, _D, Any, _S],
            batch_size: None, shuffle: bool | _i.Nothing[Never] | None = None,
            sampler: Iterable[object] | _i.Nothing[Never] | None = None,
            batch_sampler: Iterable[Iterable[object]] | _i.Nothing[Never] | None = None,
            num_workers: int | Literal["auto"] | _i.Nothing[Never] = 0,
            collate_fn: Callable[[_S_co], _B_co] = ...,
            pin_memory: bool | _i.Nothing[Never] = False,
            drop_last: bool | _i.Nothing[Never] = False, timeout: float | _i.Nothing[Never] = 0,
            worker_init_fn: Callable[[int], object] | _i.Nothing[Never] | None = None,
            multiprocessing_context: BaseContext | str | _i.Nothing[Never] | None = None,
            generator: Generator | _i.Nothing[Never] | None = None, *,
            prefetch_factor: int | _i.Nothing[Never] | None = None,
            persistent_workers: bool | _i.Nothing[Never] = False,
            pin_memory_device: str | _i.Nothing[Never] = "",
            in_order: bool | _i.Nothing[Never] = True, seed: int | _i.Nothing[Never] | None = None,
            skip_errors: int | _i.Nothing[Never] = 0, worker_restarts: int | _i.Nothing[Never] = 0,
            worker_method: Literal["multiprocessing", "thread"] | _i.Nothing[Never] = "multiprocessing",
            device: torch.device | str | _i.Nothing[Never] | None = None,
            distributed: Distributed | _i.Nothing[Never] = False,
            uneven: Literal["pad", "drop", "keep"] | _i.Nothing[Never] = "pad",
            concurrency: int | _i.Nothing[Never] = 1, retries: int | _i.Nothing[Never] = 0,
            snapshot_every_n_steps: int | _i.Nothing[Never] | None = 1,
            max_cores: float | _i.Nothing[Never] | None = None,
            max_memory: int | _i.Nothing[Never] | None = None,
            trace: str | os.PathLike[str] | _i.Nothing[Never] | None = None,
            strict_resume: bool | _i.Nothing[Never] = True, **unknown: _i.NoSuchOption[Never],
        ) -> None: ...
        @overload
        def __init__(
            self: DataLoader[_S_co, _B_co, Any], dataset: _i.WithAsyncGetItem[_S_co, _D, Any, _S],
            batch_size: int | _i.Nothing[Never] = 1,
            shuffle: bool | _i.Nothing[Never] | None = None,
            sampler: Iterable[object] | _i.Nothing[Never] | None = None,
            batch_sampler: Iterable[Iterable[object]] | _i.Nothing[Never] | None = None,
            num_workers: int | Literal["auto"] | _i.Nothing[Never] = 0,
            collate_fn: Callable[[list[_S_co]], _B_co] = ...,
            pin_memory: bool | _i.Nothing[Never] = False,
            drop_last: bool | _i.Nothing[Never] = False, timeout: float | _i.Nothing[Never] = 0,
            worker_init_fn: Callable[[int], object] | _i.Nothing[Never] | None = None,
            multiprocessing_context: BaseContext | str | _i.Nothing[Never] | None = None,
            generator: Generator | _i.Nothing[Never] | None = None, *,
            prefetch_factor: int | _i.Nothing[Never] | None = None,
            persistent_workers: bool | _i.Nothing[Never] = False,
            pin_memory_device: str | _i.Nothing[Never] = "",
            in_order: bool | _i.Nothing[Never] = True, seed: int | _i.Nothing[Never] | None = None,
            skip_errors: int | _i.Nothing[Never] = 0, worker_restarts: int | _i.Nothing[Never] = 0,
            worker_method: Literal["multiprocessing", "thread"] | _i.Nothing[Never] = "multiprocessing",
            device: torch.device | str | _i.Nothing[Never] | None = None,
            distributed: Distributed | _i.Nothing[Never] = False,
            uneven: Literal["pad", "drop", "keep"] | _i.Nothing[Never] = "pad",
            concurrency: int | _i.Nothing[Never] = 1, retries: int | _i.Nothing[Never] = 0,
            snapshot_every_n_steps: int | _i.Nothing[Never] | None = 1,
            max_cores: float | _i.Nothing[Never] | None = None,
            max_memory: int | _i.Nothing[Never] | None = None,
            trace: str | os.PathLike[str] | _i.Nothing[Never] | None = None,
            strict_resume: bool | _i.Nothing[Never] = True, **unknown: _i.NoSuchOption[Never],
        ) -> None: ...
        @overload
        def __init__(
            self: DataLoader[_S_co, Any, _D_co],
            dataset: _i.MapStyle[_S_co, _D_co, _B_co, _Unknown], batch_size: int = 1,
            shuffle: bool | _No | None = None, sampler: Iterable[object] | _No | None = None,
            batch_sampler: Iterable[Iterable[object]] | _No | None = None,
            num_workers: int | Literal["auto"] | _No = 0, collate_fn: None = None,
            pin_memory: bool | _No = False, drop_last: bool | _No = False, timeout: float | _No = 0,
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
            num_workers: int | Literal["auto"] | _No = 0, collate_fn: None = None,
            pin_memory: bool | _No = False, drop_last: bool | _No = False, timeout: float | _No = 0,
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
            num_workers: int | Literal["auto"] | _No = 0, collate_fn: None = None,
            pin_memory: bool | _No = False, drop_last: bool | _No = False, timeout: float | _No = 0,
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
            num_workers: int | Literal["auto"] | _No = 0, collate_fn: None = None,
            pin_memory: bool | _No = False, drop_last: bool | _No = False, timeout: float | _No = 0,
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
            num_workers: int | Literal["auto"] | _No = 0, collate_fn: None = None,
            pin_memory: bool | _No = False, drop_last: bool | _No = False, timeout: float | _No = 0,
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
            num_workers: int | Literal["auto"] | _No = 0, collate_fn: None = None,
            pin_memory: bool | _No = False, drop_last: bool | _No = False, timeout: float | _No = 0,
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
            num_workers: int | Literal["auto"] | _No = 0, collate_fn: None = None,
            pin_memory: bool | _No = False, drop_last: bool | _No = False, timeout: float | _No = 0,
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
            num_workers: int | Literal["auto"] | _No = 0, collate_fn: None = None,
            pin_memory: bool | _No = False, drop_last: bool | _No = False, timeout: float | _No = 0,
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
            num_workers: int | Literal["auto"] | _No = 0, collate_fn: None = None,
            pin_memory: bool | _No = False, drop_last: bool | _No = False, timeout: float | _No = 0,
            worker_init_fn: Callable[[int], object] | _No | None = None,
            multiprocessing_context: BaseContext | str | _No | None = None,
            generator: Generator | _No | None = None, **options: Unpack[_Keywords],
        ) -> None: ...
        @overload
        def __init__(
            self: DataLoader[_S_co, Mapping[str, Any], _D_co],
            dataset: _i.MapStyle[_S_co, _D_co, _B_co, _VagueMappings], batch_size: int = 1,
            shuffle: bool | _No | None = None, sampler: Iterable[object] | _No | None = None,
            batch_sampler: Iterable[Iterable[object]] | _No | None = None,
            num_workers: int | Literal["auto"] | _No = 0, collate_fn: None = None,
            pin_memory: bool | _No = False, drop_last: bool | _No = False, timeout: float | _No = 0,
            worker_init_fn: Callable[[int], object] | _No | None = None,
            multiprocessing_context: BaseContext | str | _No | None = None,
            generator: Generator | _No | None = None, **options: Unpack[_Keywords],
        ) -> None: ...
        @overload
        def __init__(
            self: DataLoader[_S_co, Mapping[str, Tensor], _D_co],
            dataset: _i.MapStyle[_S_co, _D_co, _B_co, _NumberMappings], batch_size: int = 1,
            shuffle: bool | _No | None = None, sampler: Iterable[object] | _No | None = None,
            batch_sampler: Iterable[Iterable[object]] | _No | None = None,
            num_workers: int | Literal["auto"] | _No = 0, collate_fn: None = None,
            pin_memory: bool | _No = False, drop_last: bool | _No = False, timeout: float | _No = 0,
            worker_init_fn: Callable[[int], object] | _No | None = None,
            multiprocessing_context: BaseContext | str | _No | None = None,
            generator: Generator | _No | None = None, **options: Unpack[_Keywords],
        ) -> None: ...
        @overload
        def __init__(
            self: DataLoader[_S_co, Mapping[str, Any], _D_co],
            dataset: _i.MapStyle[_S_co, _D_co, _B_co, _Mappings], batch_size: int = 1,
            shuffle: bool | _No | None = None, sampler: Iterable[object] | _No | None = None,
            batch_sampler: Iterable[Iterable[object]] | _No | None = None,
            num_workers: int | Literal["auto"] | _No = 0, collate_fn: None = None,
            pin_memory: bool | _No = False, drop_last: bool | _No = False, timeout: float | _No = 0,
            worker_init_fn: Callable[[int], object] | _No | None = None,
            multiprocessing_context: BaseContext | str | _No | None = None,
            generator: Generator | _No | None = None, **options: Unpack[_Keywords],
        ) -> None: ...
        @overload
        def __init__(
            self: DataLoader[_S_co, Any, _D_co],
            dataset: _i.MapStyle[_S_co, _D_co, _B_co, _Unknown], batch_size: None,
            shuffle: bool | _No | None = None, sampler: Iterable[object] | _No | None = None,
            batch_sampler: Iterable[Iterable[object]] | _No | None = None,
            num_workers: int | Literal["auto"] | _No = 0, collate_fn: None = None,
            pin_memory: bool | _No = False, drop_last: bool | _No = False, timeout: float | _No = 0,
            worker_init_fn: Callable[[int], object] | _No | None = None,
            multiprocessing_context: BaseContext | str | _No | None = None,
            generator: Generator | _No | None = None, **options: Unpack[_Keywords],
        ) -> None: ...
        @overload
        def __init__(
            self: DataLoader[_S_co, Tensor, _D_co],
            dataset: _i.MapStyle[_S_co, _D_co, _B_co, _Arrays], batch_size: None,
            shuffle: bool | _No | None = None, sampler: Iterable[object] | _No | None = None,
            batch_sampler: Iterable[Iterable[object]] | _No | None = None,
            num_workers: int | Literal["auto"] | _No = 0, collate_fn: None = None,
            pin_memory: bool | _No = False, drop_last: bool | _No = False, timeout: float | _No = 0,
            worker_init_fn: Callable[[int], object] | _No | None = None,
            multiprocessing_context: BaseContext | str | _No | None = None,
            generator: Generator | _No | None = None, **options: Unpack[_Keywords],
        ) -> None: ...
        @overload
        def __init__(
            self: DataLoader[_S_co, _S_co, _D_co],
            dataset: _i.MapStyle[_S_co, _D_co, _B_co, _NotConverted], batch_size: None,
            shuffle: bool | _No | None = None, sampler: Iterable[object] | _No | None = None,
            batch_sampler: Iterable[Iterable[object]] | _No | None = None,
            num_workers: int | Literal["auto"] | _No = 0, collate_fn: None = None,
            pin_memory: bool | _No = False, drop_last: bool | _No = False, timeout: float | _No = 0,
            worker_init_fn: Callable[[int], object] | _No | None = None,
            multiprocessing_context: BaseContext | str | _No | None = None,
            generator: Generator | _No | None = None, **options: Unpack[_Keywords],
        ) -> None: ...
        @overload
        def __init__(
            self: DataLoader[_S_co, list[Any], _D_co],
            dataset: _i.MapStyle[_S_co, _D_co, _B_co, _Tuples], batch_size: None,
            shuffle: bool | _No | None = None, sampler: Iterable[object] | _No | None = None,
            batch_sampler: Iterable[Iterable[object]] | _No | None = None,
            num_workers: int | Literal["auto"] | _No = 0, collate_fn: None = None,
            pin_memory: bool | _No = False, drop_last: bool | _No = False, timeout: float | _No = 0,
            worker_init_fn: Callable[[int], object] | _No | None = None,
            multiprocessing_context: BaseContext | str | _No | None = None,
            generator: Generator | _No | None = None, **options: Unpack[_Keywords],
        ) -> None: ...
        @overload
        def __init__(
            self: DataLoader[_S_co, dict[str, Any], _D_co],
            dataset: _i.MapStyle[_S_co, _D_co, _B_co, _Dicts], batch_size: None,
            shuffle: bool | _No | None = None, sampler: Iterable[object] | _No | None = None,
            batch_sampler: Iterable[Iterable[object]] | _No | None = None,
            num_workers: int | Literal["auto"] | _No = 0, collate_fn: None = None,
            pin_memory: bool | _No = False, drop_last: bool | _No = False, timeout: float | _No = 0,
            worker_init_fn: Callable[[int], object] | _No | None = None,
            multiprocessing_context: BaseContext | str | _No | None = None,
            generator: Generator | _No | None = None, **options: Unpack[_Keywords],
        ) -> None: ...
        @overload
        def __init__(
            self: DataLoader[_S_co, Mapping[str, Any], _D_co],
            dataset: _i.MapStyle[_S_co, _D_co, _B_co, _Mappings], batch_size: None,
            shuffle: bool | _No | None = None, sampler: Iterable[object] | _No | None = None,
            batch_sampler: Iterable[Iterable[object]] | _No | None = None,
            num_workers: int | Literal["auto"] | _No = 0, collate_fn: None = None,
            pin_memory: bool | _No = False, drop_last: bool | _No = False, timeout: float | _No = 0,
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
            num_workers: int | Literal["auto"] | _No = 0, collate_fn: None = None,
            pin_memory: bool | _No = False, drop_last: bool | _No = False, timeout: float | _No = 0,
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
            num_workers: int | Literal["auto"] | _i.Nothing[Never] = 0, collate_fn: None = None,
            pin_memory: bool | _i.Nothing[Never] = False,
            drop_last: bool | _i.Nothing[Never] = False, timeout: float | _i.Nothing[Never] = 0,
            worker_init_fn: Callable[[int], object] | _i.Nothing[Never] | None = None,
            multiprocessing_context: BaseContext | str | _i.Nothing[Never] | None = None,
            generator: Generator | _i.Nothing[Never] | None = None, *,
            prefetch_factor: int | _i.Nothing[Never] | None = None,
            persistent_workers: bool | _i.Nothing[Never] = False,
            pin_memory_device: str | _i.Nothing[Never] = "",
            in_order: bool | _i.Nothing[Never] = True, seed: int | _i.Nothing[Never] | None = None,
            skip_errors: int | _i.Nothing[Never] = 0, worker_restarts: int | _i.Nothing[Never] = 0,
            worker_method: Literal["multiprocessing", "thread"] | _i.Nothing[Never] = "multiprocessing",
            device: torch.device | str | _i.Nothing[Never] | None = None,
            distributed: Distributed | _i.Nothing[Never] = False,
            uneven: Literal["pad", "drop", "keep"] | _i.Nothing[Never] = "pad",
            concurrency: int | _i.Nothing[Never] = 1, retries: int | _i.Nothing[Never] = 0,
            snapshot_every_n_steps: int | _i.Nothing[Never] | None = 1,
            max_cores: float | _i.Nothing[Never] | None = None,
            max_memory: int | _i.Nothing[Never] | None = None,
            trace: str | os.PathLike[str] | _i.Nothing[Never] | None = None,
            strict_resume: bool | _i.Nothing[Never] = True, **unknown: _i.NoSuchOption[Never],
        ) -> None: ...
        @overload
        def __init__(
            self: DataLoader[_S_co, _B_co, Any], dataset: _i.MapStyle[_S_co, _D, Any, _S],
            batch_size: None, shuffle: bool | _i.Nothing[Never] | None = None,
            sampler: Iterable[object] | _i.Nothing[Never] | None = None,
            batch_sampler: Iterable[Iterable[object]] | _i.Nothing[Never] | None = None,
            num_workers: int | Literal["auto"] | _i.Nothing[Never] = 0,
            collate_fn: Callable[[_S_co], _B_co] = ...,
            pin_memory: bool | _i.Nothing[Never] = False,
            drop_last: bool | _i.Nothing[Never] = False, timeout: float | _i.Nothing[Never] = 0,
            worker_init_fn: Callable[[int], object] | _i.Nothing[Never] | None = None,
            multiprocessing_context: BaseContext | str | _i.Nothing[Never] | None = None,
            generator: Generator | _i.Nothing[Never] | None = None, *,
            prefetch_factor: int | _i.Nothing[Never] | None = None,
            persistent_workers: bool | _i.Nothing[Never] = False,
            pin_memory_device: str | _i.Nothing[Never] = "",
            in_order: bool | _i.Nothing[Never] = True, seed: int | _i.Nothing[Never] | None = None,
            skip_errors: int | _i.Nothing[Never] = 0, worker_restarts: int | _i.Nothing[Never] = 0,
            worker_method: Literal["multiprocessing", "thread"] | _i.Nothing[Never] = "multiprocessing",
            device: torch.device | str | _i.Nothing[Never] | None = None,
            distributed: Distributed | _i.Nothing[Never] = False,
            uneven: Literal["pad", "drop", "keep"] | _i.Nothing[Never] = "pad",
            concurrency: int | _i.Nothing[Never] = 1, retries: int | _i.Nothing[Never] = 0,
            snapshot_every_n_steps: int | _i.Nothing[Never] | None = 1,
            max_cores: float | _i.Nothing[Never] | None = None,
            max_memory: int | _i.Nothing[Never] | None = None,
            trace: str | os.PathLike[str] | _i.Nothing[Never] | None = None,
            strict_resume: bool | _i.Nothing[Never] = True, **unknown: _i.NoSuchOption[Never],
        ) -> None: ...
        @overload
        def __init__(
            self: DataLoader[_S_co, _B_co, Any], dataset: _i.MapStyle[_S_co, _D, Any, _S],
            batch_size: int | _i.Nothing[Never] = 1,
            shuffle: bool | _i.Nothing[Never] | None = None,
            sampler: Iterable[object] | _i.Nothing[Never] | None = None,
            batch_sampler: Iterable[Iterable[object]] | _i.Nothing[Never] | None = None,
            num_workers: int | Literal["auto"] | _i.Nothing[Never] = 0,
            collate_fn: Callable[[list[_S_co]], _B_co] = ...,
            pin_memory: bool | _i.Nothing[Never] = False,
            drop_last: bool | _i.Nothing[Never] = False, timeout: float | _i.Nothing[Never] = 0,
            worker_init_fn: Callable[[int], object] | _i.Nothing[Never] | None = None,
            multiprocessing_context: BaseContext | str | _i.Nothing[Never] | None = None,
            generator: Generator | _i.Nothing[Never] | None = None, *,
            prefetch_factor: int | _i.Nothing[Never] | None = None,
            persistent_workers: bool | _i.Nothing[Never] = False,
            pin_memory_device: str | _i.Nothing[Never] = "",
            in_order: bool | _i.Nothing[Never] = True, seed: int | _i.Nothing[Never] | None = None,
            skip_errors: int | _i.Nothing[Never] = 0, worker_restarts: int | _i.Nothing[Never] = 0,
            worker_method: Literal["multiprocessing", "thread"] | _i.Nothing[Never] = "multiprocessing",
            device: torch.device | str | _i.Nothing[Never] | None = None,
            distributed: Distributed | _i.Nothing[Never] = False,
            uneven: Literal["pad", "drop", "keep"] | _i.Nothing[Never] = "pad",
            concurrency: int | _i.Nothing[Never] = 1, retries: int | _i.Nothing[Never] = 0,
            snapshot_every_n_steps: int | _i.Nothing[Never] | None = 1,
            max_cores: float | _i.Nothing[Never] | None = None,
            max_memory: int | _i.Nothing[Never] | None = None,
            trace: str | os.PathLike[str] | _i.Nothing[Never] | None = None,
            strict_resume: bool | _i.Nothing[Never] = True, **unknown: _i.NoSuchOption[Never],
        ) -> None: ...
        @overload
        def __init__(
            self: DataLoader[_S_co, _B_co, Any], dataset: _i.WithGetItems[_S_co, _D_co, _Fetched],
            batch_size: int = 1, shuffle: bool | _No | None = None,
            sampler: Iterable[object] | _No | None = None,
            batch_sampler: Iterable[Iterable[object]] | _No | None = None,
            num_workers: int | Literal["auto"] | _No = 0, *,
            collate_fn: Callable[[_Fetched], _B_co], pin_memory: bool | _No = False,
            drop_last: bool | _No = False, timeout: float | _No = 0,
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
            num_workers: int | Literal["auto"] | _No = 0, *,
            collate_fn: Callable[[list[_Row]], _B_co], pin_memory: bool | _No = False,
            drop_last: bool | _No = False, timeout: float | _No = 0,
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
            dataset: _i.Standard[_S_co, _D_co, object, _S] | _i.WithAsyncGetItem[_S_co, _D_co, object, _S] | _i.Indexable[_S_co, _D_co, object, _S] | _i.WithGetItems[_S_co, _D_co, _S] | _i.Tensors[object],
            batch_size: int | None = 1, shuffle: bool | None = None,
            sampler: Iterable[object] | None = None,
            batch_sampler: Iterable[Iterable[object]] | None = None,
            num_workers: int | Literal["auto"] = 0,
            collate_fn: Callable[[list[_S_co]], _B_co] | Callable[[_S], _B_co] | None = None,
            pin_memory: bool = False, drop_last: bool = False, timeout: float = 0,
            worker_init_fn: Callable[[int], object] | None = None,
            multiprocessing_context: BaseContext | str | None = None,
            generator: Generator | None = None, *, prefetch_factor: int | None = None,
            persistent_workers: bool = False, pin_memory_device: str = "", in_order: bool = True,
            seed: int | None = None, skip_errors: int = 0, worker_restarts: int = 0,
            worker_method: Literal["multiprocessing", "thread"] = "multiprocessing",
            device: torch.device | str | None = None, distributed: Distributed = False,
            uneven: Literal["pad", "drop", "keep"] = "pad", concurrency: int = 1, retries: int = 0,
            snapshot_every_n_steps: int | None = 1, max_cores: float | None = None,
            max_memory: int | None = None, trace: str | os.PathLike[str] | None = None,
            strict_resume: bool = True,
        ) -> None: ...
    else:
        @overload
        def __init__(
            self,
            dataset: _i.Standard[_S_co, _D_co] | _i.WithAsyncGetItem[_S_co, _D_co] | _i.MapStyle[_S_co, _D_co],
            batch_size: int = 1, shuffle: bool | None = None,
            sampler: Iterable[object] | None = None,
            batch_sampler: Iterable[Iterable[object]] | None = None,
            num_workers: int | Literal["auto"] = 0,
            collate_fn: Callable[[list[_S_co]], _B_co] | None = None, pin_memory: bool = False,
            drop_last: bool = False, timeout: float = 0,
            worker_init_fn: Callable[[int], object] | None = None,
            multiprocessing_context: BaseContext | str | None = None,
            generator: Generator | None = None, *, prefetch_factor: int | None = None,
            persistent_workers: bool = False, pin_memory_device: str = "", in_order: bool = True,
            seed: int | None = None, skip_errors: int = 0, worker_restarts: int = 0,
            worker_method: Literal["multiprocessing", "thread"] = "multiprocessing",
            device: torch.device | str | None = None, distributed: Distributed = False,
            uneven: Literal["pad", "drop", "keep"] = "pad", concurrency: int = 1, retries: int = 0,
            snapshot_every_n_steps: int | None = 1, max_cores: float | None = None,
            max_memory: int | None = None, trace: str | os.PathLike[str] | None = None,
            strict_resume: bool = True,
        ) -> None: ...
        @overload
        def __init__(
            self,
            dataset: _i.Standard[_S_co, _D_co] | _i.WithAsyncGetItem[_S_co, _D_co] | _i.MapStyle[_S_co, _D_co],
            batch_size: None, shuffle: bool | None = None, sampler: Iterable[object] | None = None,
            batch_sampler: Iterable[Iterable[object]] | None = None,
            num_workers: int | Literal["auto"] = 0,
            collate_fn: Callable[[_S_co], _B_co] | None = None, pin_memory: bool = False,
            drop_last: bool = False, timeout: float = 0,
            worker_init_fn: Callable[[int], object] | None = None,
            multiprocessing_context: BaseContext | str | None = None,
            generator: Generator | None = None, *, prefetch_factor: int | None = None,
            persistent_workers: bool = False, pin_memory_device: str = "", in_order: bool = True,
            seed: int | None = None, skip_errors: int = 0, worker_restarts: int = 0,
            worker_method: Literal["multiprocessing", "thread"] = "multiprocessing",
            device: torch.device | str | None = None, distributed: Distributed = False,
            uneven: Literal["pad", "drop", "keep"] = "pad", concurrency: int = 1, retries: int = 0,
            snapshot_every_n_steps: int | None = 1, max_cores: float | None = None,
            max_memory: int | None = None, trace: str | os.PathLike[str] | None = None,
            strict_resume: bool = True,
        ) -> None: ...
        @overload
        def __init__(
            self, dataset: _i.WithGetItems[_S_co, _D_co, _Fetched], batch_size: int = 1,
            shuffle: bool | None = None, sampler: Iterable[object] | None = None,
            batch_sampler: Iterable[Iterable[object]] | None = None,
            num_workers: int | Literal["auto"] = 0, *, collate_fn: Callable[[_Fetched], _B_co],
            pin_memory: bool = False, drop_last: bool = False, timeout: float = 0,
            worker_init_fn: Callable[[int], object] | None = None,
            multiprocessing_context: BaseContext | str | None = None,
            generator: Generator | None = None, prefetch_factor: int | None = None,
            persistent_workers: bool = False, pin_memory_device: str = "", in_order: bool = True,
            seed: int | None = None, skip_errors: int = 0, worker_restarts: int = 0,
            worker_method: Literal["multiprocessing", "thread"] = "multiprocessing",
            device: torch.device | str | None = None, distributed: Distributed = False,
            uneven: Literal["pad", "drop", "keep"] = "pad", concurrency: int = 1, retries: int = 0,
            snapshot_every_n_steps: int | None = 1, max_cores: float | None = None,
            max_memory: int | None = None, trace: str | os.PathLike[str] | None = None,
            strict_resume: bool = True,
        ) -> None: ...
        @overload
        def __init__(
            self, dataset: _i.Tensors[_S_co, _D_co], batch_size: int | None = 1,
            shuffle: bool | None = None, sampler: Iterable[object] | None = None,
            batch_sampler: Iterable[Iterable[object]] | None = None,
            num_workers: int | Literal["auto"] = 0, *, collate_fn: Callable[[list[_Row]], _B_co],
            pin_memory: bool = False, drop_last: bool = False, timeout: float = 0,
            worker_init_fn: Callable[[int], object] | None = None,
            multiprocessing_context: BaseContext | str | None = None,
            generator: Generator | None = None, prefetch_factor: int | None = None,
            persistent_workers: bool = False, pin_memory_device: str = "", in_order: bool = True,
            seed: int | None = None, skip_errors: int = 0, worker_restarts: int = 0,
            worker_method: Literal["multiprocessing", "thread"] = "multiprocessing",
            device: torch.device | str | None = None, distributed: Distributed = False,
            uneven: Literal["pad", "drop", "keep"] = "pad", concurrency: int = 1, retries: int = 0,
            snapshot_every_n_steps: int | None = 1, max_cores: float | None = None,
            max_memory: int | None = None, trace: str | os.PathLike[str] | None = None,
            strict_resume: bool = True,
        ) -> None: ...
        @overload
        def __init__(
            self,
            dataset: _i.Standard[_S_co, _D_co] | _i.WithAsyncGetItem[_S_co, _D_co] | _i.MapStyle[_S_co, _D_co],
            batch_size: int = 1, shuffle: bool | None = None,
            sampler: Iterable[object] | None = None,
            batch_sampler: Iterable[Iterable[object]] | None = None,
            num_workers: int | Literal["auto"] = 0,
            collate_fn: Callable[[list[_S_co]], _B_co] | None = None, pin_memory: bool = False,
            drop_last: bool = False, timeout: float = 0,
            worker_init_fn: Callable[[int], object] | None = None,
            multiprocessing_context: BaseContext | str | None = None,
            generator: Generator | None = None, *, prefetch_factor: int | None = None,
            persistent_workers: bool = False, pin_memory_device: str = "", in_order: bool = True,
            seed: int | None = None, skip_errors: int = 0, worker_restarts: int = 0,
            worker_method: Literal["multiprocessing", "thread"] = "multiprocessing",
            device: torch.device | str | None = None, distributed: Distributed = False,
            uneven: Literal["pad", "drop", "keep"] = "pad", concurrency: int = 1, retries: int = 0,
            snapshot_every_n_steps: int | None = 1, max_cores: float | None = None,
            max_memory: int | None = None, trace: str | os.PathLike[str] | None = None,
            strict_resume: bool = True, **unknown: _i.UnknownOption,
        ) -> None: ...
    if sys.platform == "jedi":
        def __init__(
            self, *args: object, collate_fn: Callable[..., _B_co], **options: object
        ) -> None: ...
    # fmt: on
    # END
