import re
from collections.abc import Callable, Sequence
from typing import Any, Never, Protocol, TypeAlias, TypeVar, overload, type_check_only

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

@type_check_only
class _NamedTuple(Protocol):
    def _asdict(self) -> dict[str, Any]: ...

_Numeric: TypeAlias = Tensor | NDArray[Any] | np.number[Any] | np.bool_ | float

# A type that is `Any` fits every overload, and checkers take the first. So the overloads on
# `_Opaque` and `_PartlyKnown` come before those on numbers: only `Any` fits their `Never`.
_Opaque = TypeVar("_Opaque", bound=_NamedTuple)
_PartlyKnown = TypeVar(
    "_PartlyKnown",
    bound=tuple[Never, *tuple[object, ...]]
    | tuple[object, Never, *tuple[object, ...]]
    | tuple[object, object, Never, *tuple[object, ...]]
    | tuple[object, object, object, Never, *tuple[object, ...]]
    | tuple[object, object, object, object, Never, *tuple[object, ...]]
    | tuple[object, object, object, object, object, Never, *tuple[object, ...]]
    | tuple[object, object, object, object, object, object, Never, *tuple[object, ...]]
    | tuple[object, object, object, object, object, object, object, Never, *tuple[object, ...]]
    | tuple[*tuple[object, ...], Never],
)
_Number = TypeVar("_Number", bound=_Numeric)
_Numbers = TypeVar("_Numbers", bound=tuple[_Numeric, ...])
_Fields = TypeVar("_Fields", bound=tuple[object, ...])
_Text = TypeVar("_Text", bound=str | bytes)
_K = TypeVar("_K")
_T = TypeVar("_T")

# Each function takes the samples and, by keyword, the map itself.
_CollateFunctions: TypeAlias = dict[type | tuple[type, ...], Callable[..., Any]]

default_collate_fn_map: _CollateFunctions
default_collate_err_msg_format: str
np_str_obj_array_pattern: re.Pattern[str]

@overload
def default_collate(batch: Sequence[_Opaque]) -> Any:
    """Stack samples into a batch, field by field. Numbers become tensors and tuples lists."""

@overload
def default_collate(batch: Sequence[_Number]) -> Tensor: ...
@overload
def default_collate(batch: list[_Text]) -> list[_Text]: ...
@overload
def default_collate(batch: Sequence[_PartlyKnown]) -> list[Any]: ...
@overload
def default_collate(batch: Sequence[_Numbers]) -> list[Tensor]: ...
@overload
def default_collate(batch: Sequence[_Fields]) -> list[Any]: ...

# Any: with a bound on a dict's values, pyrefly refuses this function as a `collate_fn`.
@overload
def default_collate(batch: Sequence[dict[_K, _T]]) -> dict[_K, Any]: ...
@overload
def default_collate(batch: Sequence[object]) -> Any: ...
def default_convert(data: object) -> Any:
    """Turn the NumPy values in one sample into tensors. A loader uses it when batching is off."""

def collate(batch: Sequence[Any], *, collate_fn_map: _CollateFunctions | None = None) -> Any:
    """Like `default_collate`, with your own functions for the types in `collate_fn_map`."""

def collate_tensor_fn(
    batch: Sequence[Tensor], *, collate_fn_map: _CollateFunctions | None = None
) -> Any: ...  # A tensor, of whatever class the samples' own `torch.stack` gives.
def collate_numpy_array_fn(
    batch: Sequence[NDArray[Any]], *, collate_fn_map: _CollateFunctions | None = None
) -> Any: ...
def collate_numpy_scalar_fn(
    batch: Sequence[np.generic], *, collate_fn_map: _CollateFunctions | None = None
) -> Tensor: ...
def collate_float_fn(
    batch: Sequence[float], *, collate_fn_map: _CollateFunctions | None = None
) -> Tensor: ...
def collate_int_fn(
    batch: Sequence[int], *, collate_fn_map: _CollateFunctions | None = None
) -> Tensor: ...
def collate_str_fn(batch: _T, *, collate_fn_map: _CollateFunctions | None = None) -> _T: ...
