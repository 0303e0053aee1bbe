"""Write typedmp/_loader/loader.pyi from the table below: `python -m tools.loader_stub`.

The type of a batch follows from the type of a sample, which takes one overload of `__init__` for
each row of the table and each way of reading a dataset's samples. All of them spell out every
parameter, so that each checker rejects a misspelt keyword and accepts arguments by position.
"""

import ast
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

SOURCE = Path(__file__).parents[1] / "typedmp" / "_loader" / "loader.py"
STUB = SOURCE.with_suffix(".pyi")

# How many leading fields of a tuple are checked for `Any`.
GUARDED_FIELDS = 12

PARAMETERS = {
    "batch_size": "int = 1",
    "shuffle": "bool | None = None",
    "sampler": "_Sampler = None",
    "batch_sampler": "_BatchSampler = None",
    "num_workers": "int = 0",
    "collate_fn": "None = None",
    "pin_memory": "bool = False",
    "drop_last": "bool = False",
    "timeout": "float = 0",
    "worker_init_fn": "_WorkerInit = None",
    "multiprocessing_context": "_Context = None",
    "generator": "Generator | None = None",
    "*": "",
    "prefetch_factor": "int | None = None",
    "persistent_workers": "bool = False",
    "pin_memory_device": 'str = ""',
    "in_order": "bool = True",
    "seed": "int | None = None",
    "skip_errors": "int = 0",
    "worker_restarts": "int = 0",
    "worker_method": '_WorkerMethod = "multiprocessing"',
    "device": "_Device = None",
    "distributed": "bool = False",
    "uneven": '_Uneven = "pad"',
}


class Row(NamedTuple):
    """Samples of type `sample` give batches of type `batch`."""

    sample: str
    batch: str


# `Any` fits the first row that it meets, so each row that promises tensors comes after one that
# catches `Any` in that place.
BATCHED = [
    Row("_Opaque", "Any"),
    Row("_Numeric", "Tensor"),
    Row("_Text", "list[str]"),
    Row("_VagueTuple", "list[Any]"),
    Row("_NumericTuple", "list[Tensor]"),
    Row("_Tuple", "list[Any]"),
    Row("_VagueMapping", "Mapping[str, Any]"),
    Row("_NumericMapping", "Mapping[str, Tensor]"),
    Row("_Mapping", "Mapping[str, Any]"),
    Row("_S", "Any"),
]
UNBATCHED = [
    Row("_Opaque", "Any"),
    Row("_Array", "Tensor"),
    Row("_Unchanged", "_Unchanged"),
    Row("_Tuple", "list[Any]"),
    Row("_Mapping", "Mapping[str, Any]"),
    Row("_S", "Any"),
]
DATASETS = ["Declared", "Keyed"]

HEADER = '''\
# Written by tools/loader_stub.py. Edit that, or the docstrings in loader.py, and run it again.
# ruff: noqa: PYI021  (editors show these docstrings)
# fmt: off
# The overloads overlap by design: the first that fits decides.
# pyright: reportOverlappingOverload=false
# See `dataset`.
# pyright: reportIncompatibleVariableOverride=false
"""{module_doc}"""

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
{guards}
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
    """{class_doc}
    """

    # torch declares this writable, but refuses an assignment.
    @property
    def dataset(self) -> LoadedDataset[_S_co]:  # type: ignore[override]
        """The dataset that the loader was given."""
'''


def overload(row: Row, dataset: str, **changes: str) -> str:
    """Return one overload, with `changes` to the usual parameters."""
    return spell(row, {"dataset": f"{dataset}[{row.sample}]", **PARAMETERS, **changes})


def forwarding_overload(dataset: str) -> str:
    """Return an overload that only an untyped `collate_fn` fits, as `**kwargs` may hold."""
    names = [name for name in PARAMETERS if name != "*"]
    names.insert(names.index("collate_fn"), "*")
    declarations = {name: PARAMETERS[name] for name in names}
    changes = {"batch_size": "int | None = 1", "collate_fn": "Never"}
    return spell(Row("_S", "Any"), {"dataset": f"{dataset}[_S]", **declarations, **changes})


def spell(row: Row, declarations: dict[str, str]) -> str:
    """Return the text of an overload."""
    # A no-break space keeps each parameter on one line.
    words = [
        (f"{name}: {declaration}," if declaration else f"{name},").replace(" ", "\xa0")
        for name, declaration in declarations.items()
    ]
    indent = " " * 8
    body = textwrap.fill(" ".join(words), 100, initial_indent=indent, subsequent_indent=indent)
    return (
        "    @overload\n"
        "    def __init__(\n"
        f"{indent}self: DataLoader[{row.sample}, {row.batch}],\n"
        f"{body.replace(chr(0xA0), ' ')}\n"
        "    ) -> None: ...\n"
    )


def overloads() -> Iterator[str]:
    """Yield the overloads in the order in which a checker must try them."""
    unbatched = {"batch_size": "None", "batch_sampler": "None = None"}
    collated = Row("_S", "_B")
    for dataset in DATASETS:
        yield forwarding_overload(dataset)
        yield from (overload(row, dataset) for row in BATCHED)
        yield overload(collated, dataset, collate_fn="Callable[[list[_S]], _B] = ...")
        yield from (overload(row, dataset, **unbatched) for row in UNBATCHED)
        yield overload(collated, dataset, collate_fn="Callable[[_S], _B] = ...", **unbatched)
        # Left to split the union, ty and pyrefly would keep just one of the two results.
        yield overload(Row("_S", "Any"), dataset, batch_size="int | None = 1")


def render() -> str:
    """Return the text of the stub."""
    module = ast.parse(SOURCE.read_text())
    loader = next(node for node in module.body if isinstance(node, ast.ClassDef))
    guards = [
        f"tuple[{'_X, ' * position}Never, *tuple[_X, ...]]" for position in range(GUARDED_FIELDS)
    ]
    header = HEADER.format(
        module_doc=ast.get_docstring(module),
        class_doc=textwrap.indent(ast.get_docstring(loader) or "", " " * 4).lstrip(),
        guards="    " + "\n    | ".join(guards),
    )
    return header + "\n" + "".join(overloads())


if __name__ == "__main__":
    STUB.write_text(render())
