# ruff: noqa: PYI002
# The overloads overlap by design, and a variable may stand once where it only has to fit.
# mypy: disable-error-code="overload-overlap, no-redef"
# pyright: reportOverlappingOverload=false, reportInvalidTypeVarUse=false, reportRedeclaration=false
from collections.abc import Callable
from typing import (
    Any,
    Concatenate,
    Final,
    Generic,
    Literal,
    Never,
    ParamSpec,
    Protocol,
    TypeAlias,
    TypeVar,
    TypeVarTuple,
    overload,
    type_check_only,
)

from typing_extensions import TypeAliasType

from typedmp.multiprocessing._ranks import ProcessContext

_P = ParamSpec("_P")
_T = TypeVar("_T")
_T_co = TypeVar("_T_co", covariant=True)
_Ts = TypeVarTuple("_Ts")
_A = TypeVar("_A")
_B = TypeVar("_B")
_C = TypeVar("_C")

# mypy takes the first name for true, and pyrefly the second. ty goes by their values, and pyright
# takes the last declaration of a name, in whichever branch it stands.
MYPY: Final = False
TYPE_CHECKING_WITH_PYREFLY: Final = False

# ty and pyrefly fit `*_Ts` to only one way of calling a function that has default values. For
# them, such a function has an overload of its own, which checks the types of the first three
# `args` and not their number.
if MYPY and not TYPE_CHECKING_WITH_PYREFLY:
    @type_check_only
    class _Takes(Generic[*_Ts]): ...

elif TYPE_CHECKING_WITH_PYREFLY or not MYPY:
    @type_check_only
    class _Takes(Protocol[*_Ts]):
        @overload
        def __call__(self, rank: int, /, *args: *_Ts) -> object: ...
        @overload
        def __call__(self, rank: int, /, *args: *tuple[*_Ts, Never]) -> object: ...

else:
    @type_check_only
    class _Takes(Generic[*_Ts]): ...

# No value fits with `Never`. mypy erases that to find the overload that it reports against.
@type_check_only
class _NoSuchOption(Protocol[_T_co]):
    @property  # type: ignore[misc]  # only read here
    def __class__(self) -> type[_T_co]: ...  # type: ignore[override]  # pyright: ignore[reportIncompatibleMethodOverride]  # the point of it

_N: TypeAlias = Never
_HasDefaults = TypeAliasType(
    "_HasDefaults",
    _Takes[()]
    | _Takes[_A]
    | _Takes[_A, _B]
    | _Takes[_A, _B, _C]
    | _Takes[_A, _B, _C, _N]
    | _Takes[_A, _B, _C, _N, _N]
    | _Takes[_A, _B, _C, _N, _N, _N]
    | _Takes[_A, _B, _C, _N, _N, _N, _N]
    | _Takes[_A, _B, _C, _N, _N, _N, _N, _N]
    | _Takes[_A, _B, _C, _N, _N, _N, _N, _N, _N]
    | _Takes[_A, _B, _C, _N, _N, _N, _N, _N, _N, _N]
    | _Takes[_A, _B, _C, _N, _N, _N, _N, _N, _N, _N, _N]
    | _Takes[_A, _B, _C, _N, _N, _N, _N, _N, _N, _N, _N, _N],
    type_params=(_A, _B, _C),
)
_Args = TypeAliasType(
    "_Args",
    tuple[_A] | tuple[_A, _B] | tuple[_A, _B, _C, *tuple[object, ...]],
    type_params=(_A, _B, _C),
)

def launch(
    fn: Callable[Concatenate[int, _P], _T], nprocs: int, *, start_method: str = "spawn"
) -> Callable[_P, list[_T]]: ...

# ty prints every overload when none fits, so they are few. `**unknown` makes mypy and pyright
# name a misspelt keyword. `Any` is the result where an overload does not follow `join`.
# fmt: off
@overload
def spawn(fn: Callable[[int, *_Ts], object], args: tuple[*_Ts], nprocs: int = 1,
    join: Literal[True] = True, daemon: bool = False, start_method: str = "spawn",
) -> None: ...
@overload
def spawn(
    fn: Callable[[int], object], args: tuple[()] = (), nprocs: int = 1, join: Literal[True] = True,
    daemon: bool = False, start_method: str = "spawn",
) -> None: ...
@overload
def spawn(
    fn: Callable[[int, *_Ts], object], args: tuple[*_Ts] = ..., nprocs: int = 1, *,
    join: Literal[False], daemon: bool = False, start_method: str = "spawn",
) -> ProcessContext: ...
if MYPY or TYPE_CHECKING_WITH_PYREFLY:  # the others try True and False in turn
    @overload
    def spawn(
        fn: Callable[[int], object], args: tuple[()] = (), nprocs: int = 1,
        join: bool = True, daemon: bool = False, start_method: str = "spawn",
    ) -> ProcessContext | None: ...
@overload
def spawn(
    fn: Callable[[int, *_Ts], object], args: tuple[*_Ts], nprocs: int = 1, join: bool = True,
    daemon: bool = False, start_method: str = "spawn", **unknown: _NoSuchOption[Never],
) -> ProcessContext | None: ...
@overload
def spawn(
    fn: _HasDefaults[_A, _B, _C], args: _Args[_A, _B, _C], nprocs: int = 1, join: bool = True,
    daemon: bool = False, start_method: str = "spawn", **unknown: Never,
) -> Any: ...
# fmt: on
