# ruff: noqa: PYI002, PYI021  (mypy needs a branch, and editors show these docstrings)
# Overloads that differ only in their result bind two variables, and checkers take the first.
# mypy has a branch of its own, in which some names are declared again.
# mypy: disable-error-code="overload-cannot-match, overload-overlap, no-redef, misc"
# pyright: reportOverlappingOverload=false, reportRedeclaration=false
"""The types from which a loader's constructor is built. They exist only for checkers.

tools/loader_stub.py explains the constructor, and copies this file into the stubs for torch, so it
imports nothing from typedmp. Throughout, `Any` is what the user's annotations do not determine.
"""

from _collections_abc import dict_values
from collections.abc import Callable, Coroutine, Iterator, Sequence, Sized
from dataclasses import Field
from typing import (
    Any,
    ClassVar,
    Final,
    Generic,
    Never,
    ParamSpec,
    Protocol,
    TypeAlias,
    overload,
)

import numpy as np
import numpy.typing as npt
from torch import Tensor
from torch.utils.data.dataset import Dataset, IterableDataset
from torch.utils.data.sampler import Sampler
from typing_extensions import TypeAliasType, TypeVar

_P = ParamSpec("_P")
_S = TypeVar("_S")
_D = TypeVar("_D", default=object)
_B = TypeVar("_B", default=object)
_Again = TypeVar("_Again", default=object)
_Again_co = TypeVar("_Again_co", covariant=True, default=object)
_T_co = TypeVar("_T_co", covariant=True)
_T_contra = TypeVar("_T_contra", contravariant=True)
_S_co = TypeVar("_S_co", covariant=True)
_D_co = TypeVar("_D_co", covariant=True, default=object)
_B_co = TypeVar("_B_co", covariant=True, default=object)
_UnknownDataset = TypeVar("_UnknownDataset", bound=_NoValue)
_SizedDataset = TypeVar("_SizedDataset", bound=Sized)

# Kinds of dataset. The arguments of each are:
#   1. the sample;
#   2. the dataset's own class;
#   3. a variable that becomes `Any`, so that mypy asks for no annotation of a subclass's batch;
#   4. the sample again, for overloads that need it in two variables.
# pyrefly tries the members of a union in the order of their names, which are chosen to suit.

class _Instance(Protocol[_D_co, _B_co]):
    @property
    def __class__(self) -> type[_D_co]: ...  # type: ignore[override]  # pyright: ignore[reportIncompatibleMethodOverride]  # the point of it
    def __getattribute__(self, name: str, /) -> _B_co: ...

class MapStyle(_Instance[_D_co, _B_co], Protocol[_S_co, _D_co, _B_co, _Again_co]):
    """A map-style dataset. Its keys may have any type, since a sampler may supply them."""

    @overload
    def __getitem__(self, key: Never, /) -> _S_co: ...
    @overload
    def __getitem__(self, key: Never, /) -> _Again_co: ...

class IndexedAsync(_Instance[_D_co, _B_co], Protocol[_S_co, _D_co, _B_co, _Again_co]):
    """A map-style dataset with `async def __getitem__`."""

    @overload
    def __getitem__(self, key: Never, /) -> Coroutine[object, Never, _S_co]: ...
    @overload
    def __getitem__(self, key: Never, /) -> Coroutine[object, Never, _Again_co]: ...

class DeclaredIterable(_Instance[_D_co, _B_co], Protocol[_S_co, _D_co, _B_co, _Again_co]):
    @overload
    def __iter__(self) -> Iterator[_S_co]: ...
    @overload
    def __iter__(self) -> Iterator[_Again_co]: ...
    # Only an IterableDataset chains like this; other iterables are no datasets.
    def __add__(self, other: Never, /) -> IterableDataset[Any]: ...

class DeclaredSequence(_Instance[_D_co, _B_co], Protocol[_S_co, _D_co, _B_co, _Again_co]):
    @overload
    def __reversed__(self) -> Iterator[_S_co]: ...
    @overload
    def __reversed__(self) -> Iterator[_Again_co]: ...
    def index(self, value: Never, /) -> int: ...
    # For mypy, a dataset with `__getattr__` has every member that it does not define otherwise.
    def __getitem__(self, part: slice, /) -> Sequence[object]: ...

class _Dataset(_Instance[_D_co, _B_co], Protocol[_S_co, _D_co, _B_co, _Again_co]):
    # The one typed member of torch's `Dataset` that mentions its samples.
    @overload
    def __add__(self, other: Never, /) -> Dataset[_S_co]: ...
    @overload
    def __add__(self, other: Never, /) -> Dataset[_Again_co]: ...

class DeclaredTensors(
    _Dataset[_S_co, _D_co, _B_co, _Again_co], Protocol[_S_co, _D_co, _B_co, _Again_co]
):
    """A `TensorDataset`, or a subclass whose samples are still tuples of tensors."""

    @property
    def tensors(self) -> tuple[Tensor, ...]: ...
    def __getitem__(self, index: int, /) -> tuple[Tensor, ...]: ...

class DeclaredSubset(
    _Dataset[_S_co, _D_co, _B_co, _Again_co], Protocol[_S_co, _D_co, _B_co, _Again_co]
):
    @property
    def dataset(self) -> object: ...
    @property
    def indices(self) -> Sequence[int]: ...
    def __getitems__(self, indices: Never, /) -> object: ...

class DeclaredConcat(
    _Dataset[_S_co, _D_co, _B_co, _Again_co], Protocol[_S_co, _D_co, _B_co, _Again_co]
):
    @property
    def cumulative_sizes(self) -> list[int]: ...
    def cumsum(self, sequence: Never, /) -> object: ...

# These fit `Indexed` too, but by a `__getitem__` that is untyped, overloaded or never called. So
# each row of the constructor tries them first.
Declared: TypeAlias = (
    DeclaredIterable[_S, _D, _B, _Again]
    | DeclaredSequence[_S, _D, _B, _Again]
    | DeclaredTensors[_S, _D, _B, _Again]
    | DeclaredSubset[_S, _D, _B, _Again]
    | DeclaredConcat[_S, _D, _B, _Again]
)

Indexed: TypeAlias = IndexedAsync[_S, _D, _B, _Again] | MapStyle[_S, _D, _B, _Again]
AnyDataset: TypeAlias = Declared[_S, _D, _B, _Again] | Indexed[_S, _D, _B, _Again]

class _By(_Instance[_D_co, object], Protocol[_T_contra, _S_co, _D_co, _Again_co]):
    @overload
    def __getitem__(self, key: _T_contra, /) -> _S_co: ...
    @overload
    def __getitem__(self, key: _T_contra, /) -> _Again_co: ...

class _ByAnyKey(MapStyle[_S_co, _D_co, _B_co, _Again_co], Protocol[_S_co, _D_co, _B_co, _Again_co]):
    def __add__(self, other: Never, /) -> Dataset[object]: ...

class WithGetItems(_Instance[_D_co, object], Protocol[_S_co, _D_co, _Again_co]):
    """A dataset with `__getitems__`, whose result goes to `collate_fn` whatever it is."""

    def __getitem__(self, key: Never, /) -> _S_co: ...
    def __getitems__(self, indices: Never, /) -> _Again_co: ...

# For the `__init__` of ty and pyrefly, where `_Again` is what else a `collate_fn` may be given.
# `_By` stands for `MapStyle`, through which ty would take a list's slices for samples too.
Loadable: TypeAlias = (
    Declared[_S, _D, object, _Again]
    | IndexedAsync[_S, _D, object, _Again]
    | _ByAnyKey[_S, _D, object, _Again]
    | _By[int, _S, _D, _Again]
    | _By[str, _S, _D, _Again]
    | _By[tuple[Any, ...], _S, _D, _Again]
    | WithGetItems[_S, _D, _Again]
    | DeclaredTensors[object]
)

# Kinds of sample.

class _NamedTuple(Protocol):
    def _asdict(self) -> dict[str, Any]: ...

class NamedTensors(_NamedTuple, Protocol):
    def __iter__(self) -> Iterator[Tensor]: ...

class _Dataclass(Protocol):
    __dataclass_fields__: ClassVar[dict[str, Field[Any]]]

class DictOf(Protocol[_T_co]):
    """`dict[str, T]`, but covariant."""

    def values(self) -> dict_values[str, _T_co]: ...
    def popitem(self) -> object: ...

Number: TypeAlias = Tensor | npt.NDArray[Any] | np.number[Any] | np.bool_ | int | float
Unchanged: TypeAlias = Tensor | str | bytes | int | float | _Dataclass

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
    | tuple[*tuple[_X, ...], Never]
)
# Samples that hold `Any`, and named tuples, whose fields change their types in a batch.
Vague: TypeAlias = _NamedTuple | _TupleWithAny | DictOf[Never]

# A loader's attributes.

class LoadedDataset(Dataset[_S_co]):
    """A dataset whose class is unknown or declares no length. It may have any attribute."""

    def __getitem__(self, index: Any) -> _S_co: ...
    def __len__(self) -> int: ...
    def __getattr__(self, name: str) -> Any: ...

class DatasetAttribute(Generic[_S_co, _D_co]):
    """`loader.dataset`: the class that was given if it has a length, or else `LoadedDataset`."""

    @overload
    def __get__(
        self: DatasetAttribute[_S, _UnknownDataset], loader: object, cls: object = None, /
    ) -> LoadedDataset[_S]: ...
    @overload
    def __get__(
        self: DatasetAttribute[_S, _SizedDataset], loader: object, cls: object = None, /
    ) -> _SizedDataset: ...
    @overload
    def __get__(
        self: DatasetAttribute[_S, _D], loader: object, cls: object = None, /
    ) -> LoadedDataset[_S]: ...
    def __set__(self, loader: object, dataset: object, /) -> None: ...

class LoadedSampler(Sampler[Any]):
    """A loader's sampler. It may have any attribute, as its class is not followed."""

    def set_epoch(self, epoch: int) -> None: ...
    def __len__(self) -> int: ...
    def __getattr__(self, name: str) -> Any: ...

# For particular checkers.

def unquoted(function: Callable[_P, None]) -> Callable[_P, None]:
    """Keep ty from quoting the source of a long signature under each error."""

class Nothing(Protocol[_T_co]):
    """No value fits `Nothing[Never]`, yet every value fits it once its argument is erased."""

    @property
    def __class__(self) -> type[_T_co]: ...  # type: ignore[override]  # pyright: ignore[reportIncompatibleMethodOverride]  # the point of it

class Int(Protocol[_T_co]):
    """An `int`, which makes the argument `Any`."""

    def bit_length(self) -> int: ...
    def __getattribute__(self, name: str, /) -> _T_co: ...

class NoSuchOption(Nothing[_T_co], Protocol[_T_co]): ...

class _NoValue(Nothing[Never], Protocol):
    """The same type as `Nothing[Never]`, with no argument to erase."""

# mypy takes the first name for true, and pyrefly the second.
MYPY: Final = False
TYPE_CHECKING_WITH_PYREFLY: Final = False

if MYPY and not TYPE_CHECKING_WITH_PYREFLY:
    # When no overload fits, mypy prints them all, unless one would fit with its type arguments
    # erased. Then it reports against that one. So the last overloads' options also take this.
    Wrong: TypeAlias = Nothing[Never]
    # The other overloads' take this. If the types differed, an untyped option would be ambiguous.
    No: TypeAlias = _NoValue
    # mypy fixes a variable's type where it is first assigned. So that the variable takes a loader
    # over another dataset, mypy is not told the dataset's class where there is a `collate_fn`.
    _Forgotten = TypeAliasType("_Forgotten", Any, type_params=(_S,))
    Class: TypeAlias = _Forgotten[_S]
else:
    Wrong: TypeAlias = Never
    No: TypeAlias = Never
    _Kept = TypeAliasType("_Kept", _S, type_params=(_S,))
    Class: TypeAlias = _Kept[_S]
