"""Write the loader's constructor, for typedmp and for the stubs: `python -m tools.loader_stub`.

The type of a batch follows from the type of a sample. That takes an overload for each row of the
tables below and each kind of dataset, and a checker that finds no fitting overload prints them
all. So each checker gets a constructor on which a wrong call fails with a short message.

pyright, ty and pyrefly read both `__new__` and `__init__`. The tables are overloads of `__new__`,
which accepts any arguments. `__init__` checks them, and finds what a `collate_fn` returns.

- For pyright, `__init__` has an overload for each thing that `collate_fn` may be given.
- ty and pyrefly would print those in full, so their `__init__` is one signature. It takes a
  function of a list or of one sample, whatever `batch_size` is.
- mypy reads only one of the two methods, so all of its overloads are of `__init__`. When none
  fits, it reports against the first that would fit if type arguments were erased. Each kind of
  dataset therefore has overloads whose options also take `Nothing[Never]`, which everything fits
  once erased. The tables take `NoValue` in that place. That is the same type, so an untyped option
  does not make the call ambiguous, but it has nothing to erase.

Jedi, which completes names in Jupyter, gets a last form that follows only `collate_fn`.
tests/typing/messages.py holds the messages to their length.
"""

import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
INFERENCE = ROOT / "typedmp/_loader/inference.pyi"
INFERENCE_COPY = ROOT / "stubs/torch-stubs/utils/data/_inference.pyi"

BRANCHES = """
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
"""
ACCEPTS = "@classmethod\ndef _accepts(cls, other: Self, /) -> None: ...\n"
# Jedi solves no variable inside a union or a protocol. It alone does not know the platform.
INIT_FOR_JEDI = """\
def __init__(
    self, *args: object, collate_fn: Callable[..., _B_co], **options: object
) -> None: ...
"""


class Option(NamedTuple):
    """A parameter of the loader that has no bearing on its type arguments."""

    name: str
    type: str
    default: str


BEFORE_COLLATE_FN = [
    Option("shuffle", "bool | None", "None"),
    Option("sampler", "Iterable[object] | None", "None"),
    Option("batch_sampler", "Iterable[Iterable[object]] | None", "None"),
]
AFTER_COLLATE_FN = [
    Option("pin_memory", "bool", "False"),
    Option("drop_last", "bool", "False"),
    Option("timeout", "float", "0"),
    Option("worker_init_fn", "Callable[[int], object] | None", "None"),
    Option("multiprocessing_context", "BaseContext | str | None", "None"),
    Option("generator", "Generator | None", "None"),
]
TORCH_KEYWORDS = [
    Option("prefetch_factor", "int | None", "None"),
    Option("persistent_workers", "bool", "False"),
    Option("pin_memory_device", "str", '""'),
    Option("in_order", "bool", "True"),
]
OUR_KEYWORDS = [
    Option("seed", "int | None", "None"),
    Option("skip_errors", "int", "0"),
    Option("worker_restarts", "int", "0"),
    Option("worker_method", 'Literal["multiprocessing", "thread"]', '"multiprocessing"'),
    Option("device", "torch.device | str | None", "None"),
    Option("distributed", "Distributed", "False"),
    Option("uneven", 'Literal["pad", "drop", "keep"]', '"pad"'),
    Option("concurrency", "int", "1"),
    Option("retries", "int", "0"),
    Option("snapshot_every_n_steps", "int | None", "1"),
    Option("max_cores", "float | None", "None"),
    Option("max_memory", "int | None", "None"),
    Option("trace", "str | os.PathLike[str] | None", "None"),
    Option("strict_resume", "bool", "True"),
]


class Row(NamedTuple):
    """Samples that fit `sample` give batches of type `batch`."""

    name: str
    sample: str
    batch: str


# `Any` fits the first row that it meets, so each row that promises tensors comes after one that
# catches `Any` in that place.
UNKNOWN = Row("Unknown", "_i.NamedTupleOrAny", "Any")
TUPLES = Row("Tuples", "tuple[object, ...]", "list[Any]")
BATCHED = [
    UNKNOWN,
    Row("Numbers", "_i.Number", "Tensor"),
    Row("Text", "str", "list[str]"),
    Row("VagueTuples", "_i.TupleWithAny", "list[Any]"),
    Row("NumberTuples", "tuple[_i.Number, ...]", "list[Tensor]"),
    TUPLES,
    Row("VagueDicts", "_i.DictOf[Never]", "dict[str, Any]"),
    Row("NumberDicts", "_i.DictOf[_i.Number]", "dict[str, Tensor]"),
]
PLAIN_DICTS = Row("Dicts", "_i.DictOf[object]", "dict[str, Any]")
DICTS = Row("Dicts", "_i.DictOf[object] | _i.AnyTypedDict", "dict[str, Any]")
MAPPINGS = Row("Mappings", "Mapping[str, object]", "Mapping[str, Any]")
BATCHED_MAPPINGS = [
    DICTS,
    Row("VagueMappings", "Mapping[str, Never]", "Mapping[str, Any]"),
    Row("NumberMappings", "Mapping[str, _i.Number]", "Mapping[str, Tensor]"),
    MAPPINGS,
]
UNBATCHED = [
    UNKNOWN,
    Row("Arrays", "_i.Array", "Tensor"),
    Row("NotConverted", "_i.NotConverted", "{sample}"),
    TUPLES,
    DICTS,
    MAPPINGS,
]


@dataclass(frozen=True)
class Loader:
    """A `DataLoader` class whose constructor is written here."""

    stub: Path
    kinds: list[str]
    """The kinds of dataset in inference.pyi, in the order in which they must be tried."""
    num_workers: Option
    keywords: list[Option]
    batched: list[Row]
    unbatched: list[Row]
    collated_size: str
    """What mypy and pyright take for `batch_size` beside a `collate_fn` of lists."""


TYPEDMP = Loader(
    stub=ROOT / "typedmp/_loader/loader.pyi",
    kinds=["Standard", "WithAsyncGetItem", "MapStyle"],
    num_workers=Option("num_workers", 'int | Literal["auto"]', "0"),
    keywords=TORCH_KEYWORDS + OUR_KEYWORDS,
    batched=BATCHED + BATCHED_MAPPINGS,
    unbatched=UNBATCHED,
    collated_size="int",
)
# The stubs meet code that was written without them, so they promise less and refuse less.
TORCH = Loader(
    stub=ROOT / "stubs/torch-stubs/utils/data/dataloader.pyi",
    kinds=["Standard", "MapStyle"],
    num_workers=Option("num_workers", "int", "0"),
    keywords=TORCH_KEYWORDS,
    batched=[*BATCHED, PLAIN_DICTS],
    unbatched=[],
    collated_size="int | None",
)


class Call(NamedTuple):
    """A way of calling the constructor, and the type arguments that it gives."""

    result: str
    dataset: str
    batch_size: str = "int = 1"
    collate_fn: str = "None = None"
    needs_collate_fn: bool = False
    """Whether `collate_fn` is required, and so a keyword."""


def rows_by_size(loader: Loader) -> Iterator[tuple[Row, str]]:
    """Yield each row of both tables, with its declaration of `batch_size`."""
    yield from ((row, "int = 1") for row in loader.batched)
    yield from ((row, "None") for row in loader.unbatched)


def collated_calls(loader: Loader, dataset: str, dataset_class: str = "_D_co") -> list[Call]:
    """Return the calls whose `collate_fn` takes a list of samples, or one sample."""
    result, size = f"_S_co, _B_co, {dataset_class}", f"{loader.collated_size} = 1"
    return [
        Call(result, dataset, size, "Callable[[list[_S_co]], _B_co]"),
        Call(result, dataset, "None", "Callable[[_S_co], _B_co]"),
    ]


SPECIAL_COLLATION = [
    Call(
        "_S_co, _B_co, _D_co",
        "_i.WithGetItems[_S_co, _D_co, _Fetched]",
        "int = 1",
        "Callable[[_Fetched], _B_co]",
        needs_collate_fn=True,
    ),
    # The function may know how many tensors a `TensorDataset` holds.
    Call(
        "_S_co, _B_co, _D_co",
        "_i.Tensors[_S_co, _D_co]",
        "int | None = 1",
        "Callable[[list[_Row]], _B_co]",
        needs_collate_fn=True,
    ),
]


def spell(method: str, parameters: list[str], result: str) -> str:
    """Return the text of an overload, with as many parameters on a line as fit."""
    # A no-break space keeps each parameter on one line.
    words = " ".join(f"{parameter},".replace(" ", "\xa0") for parameter in parameters)
    body = textwrap.indent(textwrap.fill(words, 88, break_long_words=False), "    ")
    return f"@overload\ndef {method}(\n{body.replace(chr(0xA0), ' ')}\n) -> {result}: ...\n"


def widen(hint: str, also: str) -> str:
    """Return a type with more members, which go before a `None`."""
    return f"{hint.removesuffix(' | None')}{also}{' | None' * hint.endswith(' | None')}"


def declare(options: list[Option], also: str = "") -> list[str]:
    """Return the declarations of parameters."""
    return [f"{name}: {widen(hint, also)} = {default}" for name, hint, default in options]


def positional(loader: Loader, call: Call, also: str = "") -> list[str]:
    """Return the parameters that the real constructor takes by position, and a `*`."""
    before = [
        f"dataset: {call.dataset}",
        f"batch_size: {call.batch_size}",
        *declare([*BEFORE_COLLATE_FN, loader.num_workers], also),
    ]
    after = declare(AFTER_COLLATE_FN, also)
    if call.needs_collate_fn:
        return [*before, "*", f"collate_fn: {call.collate_fn}", *after]
    default = "" if "=" in call.collate_fn else " = ..."
    return [*before, f"collate_fn: {call.collate_fn}{default}", *after, "*"]


def plain_init(loader: Loader, call: Call, *more: str) -> str:
    """Return an `__init__` with the real parameters, and `more`."""
    parameters = ["self", *positional(loader, call), *declare(loader.keywords), *more]
    return spell("__init__", parameters, "None")


def new(loader: Loader) -> Iterator[str]:
    """Yield the overloads of `__new__`."""
    # Any: with `object`, pyright would hold a subclass's own `__init__` against these.
    skipped = [f"{name}: Any = ..." for name, *_ in (*BEFORE_COLLATE_FN, loader.num_workers)]
    args, options = "*args: Any", "**options: Any"

    exactly = "_Exactly[_NoSubclass, DataLoader[_Free1, _Free2, _Free3]]"

    def overload(result: str, parameters: list[str], cls: str = exactly) -> str:
        return spell("__new__", [f"cls: {cls}", *parameters], f"DataLoader[{result}]")

    def inferring(call: Call, cls: str = exactly) -> str:
        start = [f"dataset: {call.dataset}", f"batch_size: {call.batch_size}", *skipped]
        return overload(call.result, [*start, f"collate_fn: {call.collate_fn}", args, options], cls)

    for kind in loader.kinds:
        dataset = f"_i.{kind}[_S, _D]"
        # Only an untyped `collate_fn` fits, which forwarded `**kwargs` may hold.
        yield overload("_S, Any, _D", [f"dataset: {dataset}", args, "collate_fn: Never", options])
        for row, size in rows_by_size(loader):
            sample = f"_{row.name}"
            result = f"{sample}, {row.batch.format(sample=sample)}, _D"
            yield inferring(Call(result, f"_i.{kind}[{sample}, _D]", size))
        yield inferring(Call("_S, Any, _D", dataset, "Any = 1"))
        # From `__init__`, ty would join what a generic function makes of a list and of a sample.
        for size, taken in (("int = 1", "list[_S]"), ("None", "_S")):
            collate_fn = f"Callable[[{taken}], _B] = ..."
            yield inferring(Call("_S, _B, _D", dataset, size, collate_fn), "_OnTy")
    # Given `Self`, pyright would take the variables' defaults and not let `__init__` solve them.
    yield overload("_S, _B, _D", [args, options], "_OnPyright")
    yield spell("__new__", ["cls", args, options], "Self")


def init_for_ty_and_pyrefly(loader: Loader) -> str:
    """Return the `__init__` for ty and pyrefly."""
    kinds = [*loader.kinds[:-1], "Indexable"]
    datasets = [f"_i.{kind}[_S_co, _D_co, object, _S]" for kind in kinds]
    datasets += ["_i.WithGetItems[_S_co, _D_co, _S]", "_i.Tensors[object]"]
    collate_fn = "Callable[[list[_S_co]], _B_co] | Callable[[_S], _B_co] | None = None"
    call = Call("", " | ".join(datasets), "int | None = 1", collate_fn)
    return plain_init(loader, call).replace("@overload", "@_i.unquoted")


def init_for_pyright(loader: Loader) -> Iterator[str]:
    """Yield the overloads of `__init__` for pyright."""
    dataset = " | ".join(f"_i.{kind}[_S_co, _D_co]" for kind in loader.kinds)
    batched, unbatched = (
        call._replace(collate_fn=f"{call.collate_fn} | None = None")
        for call in collated_calls(loader, dataset)
    )
    yield from (plain_init(loader, call) for call in (batched, unbatched, *SPECIAL_COLLATION))
    # Of the overloads that come closest, pyright reports against the last. It names an unknown
    # keyword only if that has a place for it.
    yield plain_init(loader, batched, "**unknown: _i.UnknownOption")


def init_for_mypy(loader: Loader) -> Iterator[str]:
    """Yield the overloads of `__init__` for mypy."""
    also = " | _i.Nothing[Never]"

    def strict(call: Call) -> str:
        parameters = positional(loader, call, " | _No")
        if parameters[-1] == "*":
            parameters.pop()
        parameters.append("**options: Unpack[_Keywords]")
        return spell("__init__", [f"self: DataLoader[{call.result}]", *parameters], "None")

    def reporting(call: Call) -> str:
        parameters = [*positional(loader, call, also), *declare(loader.keywords, also)]
        unknown = "**unknown: _i.NoSuchOption[Never]"
        return spell("__init__", [f"self: DataLoader[{call.result}]", *parameters, unknown], "None")

    for kind in loader.kinds:
        for row, size in rows_by_size(loader):
            # The row's variable is not in the result, or an expected type would decide the row.
            dataset = f"_i.{kind}[_S_co, _D_co, _B_co, _{row.name}]"
            yield strict(Call(f"_S_co, {row.batch.format(sample='_S_co')}, _D_co", dataset, size))
        size = f"int{also} | None = 1"
        yield strict(Call("_S_co, Any, _D_co", f"_i.{kind}[_S_co, _D_co, _B_co, _S]"))
        # These leave the dataset's class open. mypy fixes a variable's type when it is first
        # assigned, and would refuse a second loader over a dataset of another class.
        yield reporting(Call("_S_co, Any, Any", f"_i.{kind}[_S_co, _D, _B_co, _S]", size))
        batched, unbatched = collated_calls(loader, f"_i.{kind}[_S_co, _D, Any, _S]", "Any")
        yield reporting(unbatched)
        yield reporting(batched._replace(batch_size=f"{widen(loader.collated_size, also)} = 1"))
    for call in SPECIAL_COLLATION:
        yield strict(call._replace(result="_S_co, _B_co, Any"))
    misfit = "_i.ADatasetAndEachOptionOnce[Never] | None"
    yield spell("__init__", ["self", f"*args: {misfit}", f"**options: {misfit}"], "None")


def variable(name: str, bound: str | None = None) -> str:
    """Return the declaration of a type variable."""
    return f'{name} = TypeVar("{name}"{f", bound={bound}" if bound else ""})\n'


def declarations(loader: Loader) -> str:
    """Return the names that the constructor needs beside those of inference.pyi."""
    rows = {row.name: row.sample for row in loader.batched + loader.unbatched}
    lines = [
        variable(name) for name in ("_S", "_B", "_D", "_Fetched", "_Free1", "_Free2", "_Free3")
    ]
    lines += [variable("_Row", "tuple[Tensor, ...]")]
    lines += [variable(f"_{name}", sample) for name, sample in rows.items()]
    lines += ['_Loader_co = TypeVar("_Loader_co", covariant=True)\n']
    lines += ['_Loader_contra = TypeVar("_Loader_contra", contravariant=True)\n']
    lines += ["\nclass _Keywords(TypedDict, total=False):\n"]
    lines += [f"    {option.name}: {widen(option.type, ' | _No')}\n" for option in loader.keywords]
    return "".join(lines) + BRANCHES


def constructor(loader: Loader) -> str:
    """Return the constructor, with a branch for each form of it."""
    branches = {
        "if not MYPY:\n": [ACCEPTS, *new(loader)],
        "if MYPY and not TYPE_CHECKING_WITH_PYREFLY:\n": init_for_mypy(loader),
        "elif TYPE_CHECKING_WITH_PYREFLY or not MYPY:\n": [init_for_ty_and_pyrefly(loader)],
        "else:\n": init_for_pyright(loader),
        'if sys.platform == "jedi":\n': [INIT_FOR_JEDI],
    }
    return "".join(head + textwrap.indent("".join(body), "    ") for head, body in branches.items())


def fill(stub: Path, parts: list[str]) -> str:
    """Return the text of a stub, with `parts` between its `# BEGIN` and `# END` lines."""
    remaining = iter(parts)

    def replace(marks: re.Match[str]) -> str:
        part = textwrap.indent(f"# fmt: off\n{next(remaining)}# fmt: on\n", marks["indent"])
        return marks["begin"] + part + marks["end"]

    marked = r"^(?P<begin>(?P<indent> *)# BEGIN .*?\n).*?^(?P<end> *# END\n)"
    return re.sub(marked, replace, stub.read_text(), flags=re.DOTALL | re.MULTILINE)


def files() -> dict[Path, str]:
    """Return the text of each file that this script keeps."""
    note = f"# A copy of {INFERENCE.relative_to(ROOT).as_posix()}.\n"
    texts = {INFERENCE_COPY: note + INFERENCE.read_text().partition("\n")[2]}
    for loader in (TYPEDMP, TORCH):
        texts[loader.stub] = fill(loader.stub, [declarations(loader), constructor(loader)])
    return texts


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text)
