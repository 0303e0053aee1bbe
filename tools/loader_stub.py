"""Write the loader's constructor, for typedmp and for the stubs: `python -m tools.loader_stub`.

**To add an option,** declare it for the real loader, with a type and a default, and run this. It
copies the options to `LoaderOptions` and to the overloads. If the type needs a new import, add that
to loader.pyi and annotations.py.

**To change the type of a batch,** edit the rows below. Each is one overload, and a checker takes
the first that fits. Keep to about twenty: an editor lists them all.

For mypy and pyright, the rows are overloads of `__init__`. ty and pyrefly print every overload when
none fits. So for them the rows are overloads of `__new__`, the last of which takes anything, and
one plain `__init__` reports mistakes. tests/typing/messages.py holds the messages to their length.
"""

import ast
import inspect
import re
import textwrap
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import typedmp

ROOT = Path(__file__).parents[1]
ANNOTATIONS = ROOT / "typedmp/_loader/annotations.py"
INFERENCE = ROOT / "typedmp/_loader/inference.pyi"
STUB = ROOT / "typedmp/_loader/loader.pyi"
TORCH_INFERENCE = ROOT / "stubs/torch-stubs/utils/data/_inference.pyi"
TORCH_STUB = ROOT / "stubs/torch-stubs/utils/data/dataloader.pyi"


class Row(NamedTuple):
    """Without a `collate_fn`, a kind of dataset whose samples fit `sample` gives `batch`."""

    comment: str
    kind: str
    sample: str
    batch: str
    """`{}` stands for the type of the samples."""
    batch_size: str = "int = 1"


def batched(kind: str) -> list[Row]:
    """Return what `default_collate` makes of the samples of one kind of dataset."""
    return [
        # `Any` fits the first row that it meets, so this stands before those that promise tensors.
        Row("Too little is known of the samples.", kind, "_Vague", "Any"),
        Row("Tensors, arrays and numbers.", kind, "_Number", "Tensor"),
        Row("Tuples of them.", kind, "_Tuple", "list[Tensor]"),
        Row("Dicts of them.", kind, "_Dict", "dict[str, Tensor]"),
        Row("Text.", kind, "_Text", "list[str]"),
    ]


# inference.pyi defines the kinds, and says why `Declared` comes first.
TABLE = [
    Row("A named tuple of tensors keeps its class.", "Declared", "_Named", "{}"),
    *batched("Declared"),
    *batched("Indexed"),
    Row("Without batching, these pass as they are.", "Declared", "_Unchanged", "{}", "None"),
]

DECLARATIONS = """\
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
"""
FOR_TY = """\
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

{sizes}\
# The constructor for ty and pyrefly. The first branch is mypy's, and the last pyright's.
if MYPY and not TYPE_CHECKING_WITH_PYREFLY:
    class _Constructor(Generic[_S_co, _B_co, _D_co]): ...
elif TYPE_CHECKING_WITH_PYREFLY or not MYPY:
    class _Constructor(Generic[_S_co, _B_co, _D_co]):
        @classmethod
        def _accepts(cls, other: Self, /) -> None: ...
{methods}\
else:
    class _Constructor(Generic[_S_co, _B_co, _D_co]): ...
"""
SIZES_FOR_TY = """\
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

"""
# Jedi solves no variable inside a union or a protocol. It alone does not know the platform.
INIT_FOR_JEDI = """\
if sys.platform == "jedi":
    def __init__(
        self, *args: object, collate_fn: Callable[..., _B_co], **options: object
    ) -> None: ...
"""
# The real loader takes these more loosely than it should be given them.
NARROWER = {"batch_sampler": "Iterable[Iterable[object]] | None", "distributed": "Distributed"}


class Option(NamedTuple):
    """A parameter of the loader."""

    name: str
    type: str
    default: str
    positional: bool

    def declare(self, also: str = "") -> str:
        """Return its declaration, in which it takes the type `also` too."""
        return f"{self.name}: {widen(self.type, also)} = {self.default}"


class Loader(NamedTuple):
    """A `DataLoader` class whose constructor is written here."""

    options: list[Option]
    """The parameters after `dataset` and `batch_size`."""
    strict: bool
    """Whether a `collate_fn` of lists is refused where `batch_size` is None."""
    docstring: str


def widen(hint: str, also: str) -> str:
    """Return a type with another member, which goes before a `None`."""
    members = hint.removesuffix(" | None")
    return f"{members} | {also}{hint.removeprefix(members)}" if also else hint


def declared_types(cls: type) -> Iterator[tuple[str, ast.expr]]:
    """Yield the annotations of a class's attributes, and then of its `__init__`, as written."""
    (definition,) = ast.parse(inspect.getsource(cls)).body
    members = list(ast.iter_child_nodes(definition))
    yield from ((ast.unparse(m.target), m.annotation) for m in members if type(m) is ast.AnnAssign)
    for init in (m for m in members if type(m) is ast.FunctionDef and m.name == "__init__"):
        parameters = init.args.args + init.args.kwonlyargs
        yield from ((each.arg, each.annotation) for each in parameters if each.annotation)


def bare(hint: ast.expr) -> str:
    """Return a type's text, without the bounds that `Annotated` adds for run time."""
    match hint:
        case ast.Subscript(ast.Name("Annotated"), ast.Tuple([inner, *_])):
            return ast.unparse(inner)
        case _:
            return ast.unparse(hint)


def real_options() -> list[Option]:
    """Return the parameters of `typedmp.DataLoader` after `dataset` and `batch_size`."""
    ours = [cls for cls in typedmp.DataLoader.__mro__ if cls.__module__.startswith("typedmp.")]
    types = {name: bare(hint) for cls in ours[::-1] for name, hint in declared_types(cls)}
    types |= NARROWER
    return [
        Option(
            each.name,
            types[each.name].replace("'", '"'),
            repr(each.default).replace("'", '"'),
            each.kind is each.POSITIONAL_OR_KEYWORD,
        )
        for each in list(inspect.signature(typedmp.DataLoader.__init__).parameters.values())[3:]
    ]


def torchs(options: list[Option]) -> list[Option]:
    """Return torch's parameters, with which ours begin."""
    shared = options[: [each.name for each in options].index("in_order") + 1]
    return [each._replace(type="int") if each.name == "num_workers" else each for each in shared]


def method(name: str, result: str, *lines: Iterable[str]) -> str:
    """Return a method, with each group of parameters on as few lines as it fits."""
    # A no-break space keeps each parameter on one line.
    groups = (" ".join(f"{each},".replace(" ", "\xa0") for each in line) for line in lines)
    body = "\n".join(textwrap.fill(group, 88, break_long_words=False) for group in groups)
    body = textwrap.indent(body.replace("\xa0", " "), "    ")
    return f"def {name}(\n{body}\n) -> {result}: ...\n"


def real_parameters(loader: Loader, collate_fn: str, also: str = "") -> list[str]:
    """Return the declarations of the parameters after `batch_size`."""
    declared = [
        f"collate_fn: {collate_fn}" if each.name == "collate_fn" else each.declare(also)
        for each in loader.options
    ]
    declared.insert(sum(each.positional for each in loader.options), "*")
    return declared


def init_overloads(loader: Loader) -> Iterator[str]:
    """Yield the constructor for mypy and pyright.

    It uses the class's own variables, since mypy solves no others for a subclass.
    """

    def overload(comment: str, result: str, dataset: str, *lines: list[str]) -> str:
        start = [f"self: DataLoader[_S_co, {result}]", f"dataset: _i.{dataset}"]
        return f"# {comment}\n@overload\n{method('__init__', 'None', start, *lines)}"

    def by_keyword(comment: str, result: str, dataset: str, size: str, collate_fn: str) -> str:
        size = size.replace(" =", " | _No =").replace("| None | _No", "| _No | None")
        first = [f"batch_size: {size}", "shuffle: bool | _No | None = None", "*"]
        rest = [f"collate_fn: {collate_fn}", "**options: Unpack[_Options]"]
        return overload(comment, result, dataset, first, rest)

    def in_full(comment: str, result: str, dataset: str, size: str, collate_fn: str) -> str:
        size = size.replace("int", "int | _Wrong")
        rest = [*real_parameters(loader, collate_fn, "_Wrong"), "**unknown: _i.NoSuchOption[Never]"]
        return overload(comment, result, f"{dataset} | _Wrong", [f"batch_size: {size}", *rest])

    size, collated = "int = 1" if loader.strict else "int | None = 1", "_B_co, _Class[_D]"
    of_lists, of_one = "Callable[[list[_S_co]], _B_co]", "Callable[[_S_co], _B_co]"
    # These come first, since an untyped `collate_fn`, or `**kwargs`, fits the table's None too.
    for comment, dataset, batch_size, collate_fn in [
        ("of lists", "Declared[_S_co, _D]", size, of_lists),
        ("of lists", "Indexed[_S_co, _D]", size, of_lists),
        ("of one sample", "AnyDataset[_S_co, _D]", "None", of_one),
        (
            "of what `__getitems__` returns",
            "WithGetItems[_S_co, _D, _Fetched]",
            size,
            "Callable[[_Fetched], _B_co]",
        ),
        (
            "that knows how many tensors a `TensorDataset` holds",
            "DeclaredTensors[_S_co, _D]",
            "int | None = 1",
            "Callable[[list[_Tensors]], _B_co]",
        ),
    ]:
        yield by_keyword(f"A `collate_fn` {comment}.", collated, dataset, batch_size, collate_fn)
    for row in TABLE:
        # The row's variable is not in the result, or an expected type would decide the row.
        result = f"{row.batch.format('_S_co')}, _D_co"
        dataset = f"{row.kind}[_S_co, _D_co, _B_co, {row.sample}]"
        yield by_keyword(row.comment, result, dataset, row.batch_size, "None = None")
    yield in_full(
        "The rest take every parameter as the real loader does, and report mistakes.",
        *("Any, _D_co", "AnyDataset[_S_co, _D_co, _B_co]", "int | None = 1", "None = None"),
    )
    for comment, batch_size, collate_fn in [
        ("one sample", "None", of_one),
        ("lists", size, of_lists),
    ]:
        call = ("AnyDataset[_S_co, _D]", batch_size, f"{collate_fn} = ...")
        yield in_full(f"A `collate_fn` of {comment}.", collated, *call)
    if loader.strict:
        # An `int` among the sizes makes `_None` `Any`. None alone leaves it None, which a function
        # of lists does not take. `_Never` keeps mypy from trying this for an untyped size.
        yield in_full(
            "The same, with a `batch_size` of `int | None`.",
            "Any, _Class[_D]",
            "AnyDataset[_S_co, _D, _B_co]",
            "_i.Int[_None] | _i.Nothing[_Never] | None",
            "Callable[[list[_S_co | _None]], object] | None = None",
        )


def new_overloads(loader: Loader) -> Iterator[str]:
    """Yield the overloads of `__new__` for ty and pyrefly.

    Parameters that do not decide the type are `Any`, or an untyped argument would fit two rows.
    """
    itself = "cls: _Exactly[_NoSubclass, DataLoader[_X, _Y, _Z]]"

    def overload(result: str, dataset: str, size: str, collate_fn: str, cls: str = itself) -> str:
        start = [f"dataset: {dataset}", f"batch_size: {size}", "shuffle: Any = None", "*"]
        rest = [f"collate_fn: {collate_fn}", "**options: Any"]
        return f"@overload\n{method('__new__', result, [cls], start, rest)}"

    collated, of_lists = "DataLoader[_S, _B, _D]", "Callable[[list[_S]], _B]"
    datasets = ["_i.Declared[_S, _D]", "_i.Indexed[_S, _D]"]
    yield from (overload(collated, dataset, "int = 1", of_lists) for dataset in datasets)
    for dataset in (*datasets, "object"):
        yield overload(collated, dataset, "Any = 1", "Callable[[Any], _B]")
    for _, kind, sample, batch, size in TABLE:
        result = f"DataLoader[{sample}, {batch.format(sample)}, _D]"
        yield overload(result, f"_i.{kind}[{sample}, _D]", size, "None = None")
    subclass = f"cls: type[{collated}]"
    yield overload("Self", "_i.AnyDataset[_S, _D]", "int = 1", of_lists, subclass)
    # pyrefly completes only the keywords that are spelt out here.
    names = ["batch_size", *(each.name for each in loader.options)]
    anything = ["cls", "*args: Any", *(f"{name}: Any = ..." for name in names), "**options: Any"]
    yield f"@overload\n{method('__new__', 'Self', anything)}"


def plain_init(loader: Loader) -> str:
    """Return the `__init__` for ty and pyrefly."""
    size, functions = "int | None", "Callable[[list[_S_co]], object] | Callable[[_Fetched], object]"
    if loader.strict:
        size, functions = "_Both[_Size, int | None]", "_OfLists[_S_co, _Size] | _OfOthers[_Fetched]"
    collate_fn = f"{functions} | None = None"
    start = ["self", "dataset: _i.Loadable[_S_co, _D_co, _Fetched]", f"batch_size: {size} = 1"]
    return (
        f"@_i.unquoted\n{method('__init__', 'None', start + real_parameters(loader, collate_fn))}"
    )


def keys(options: Iterable[Option], also: str = "") -> str:
    """Return the body of a `TypedDict` of options."""
    kept = (each for each in options if each.name != "collate_fn")
    return "".join(f"{each.name}: {widen(each.type, also)}\n" for each in kept)


def fill(path: Path, **parts: str) -> str:
    """Return the text of a file, with each part between its `# BEGIN name` and `# END` lines."""

    def replace(marks: re.Match[str]) -> str:
        part = textwrap.indent(f"# fmt: off\n{parts[marks['name']]}# fmt: on\n", marks["indent"])
        return marks["begin"] + part + marks["end"]

    marked = r"^(?P<begin>(?P<indent> *)# BEGIN (?P<name>\w+).*?\n).*?^(?P<end> *# END\n)"
    return re.sub(marked, replace, path.read_text(), flags=re.DOTALL | re.MULTILINE)


def stub(path: Path, loader: Loader) -> str:
    """Return the text of a stub that has a loader in it."""
    options = textwrap.indent(keys(loader.options[1:], "_No"), "    ")
    first, *rest = init_overloads(loader)
    # Without this, pyright searches the source of every overload for a docstring, once for each
    # signature that it shows. That took two thirds of its time.
    docstring = textwrap.indent(f'"""{loader.docstring}\n"""\n', "    ")
    first = first.removesuffix(" ...\n") + "\n" + docstring
    for_mypy = textwrap.indent("".join([first, *rest]), "    ")
    for_ty = textwrap.indent("".join([*new_overloads(loader), plain_init(loader)]), " " * 8)
    return fill(
        path,
        declarations=f"{DECLARATIONS}\nclass _Options(TypedDict, total=False):\n{options}",
        constructor=f"if MYPY and not TYPE_CHECKING_WITH_PYREFLY:\n{for_mypy}{INIT_FOR_JEDI}",
        for_ty=FOR_TY.format(methods=for_ty, sizes=SIZES_FOR_TY if loader.strict else ""),
    )


def docstring_in(path: Path) -> str:
    """Return the docstring of the class `DataLoader` in a file."""
    classes = (each for each in ast.parse(path.read_text()).body if type(each) is ast.ClassDef)
    return next(ast.get_docstring(each) or "" for each in classes if each.name == "DataLoader")


def files() -> dict[Path, str]:
    """Return the text of each file that this script keeps."""
    options = real_options()
    # The stubs meet code that was written without them, so they refuse less.
    theirs = Loader(torchs(options), strict=False, docstring=docstring_in(TORCH_STUB))
    ours = Loader(options, strict=True, docstring=docstring_in(STUB.with_suffix(".py")))
    note = f"# A copy of {INFERENCE.relative_to(ROOT).as_posix()}.\n"
    # Under a framework, that says which processes share the data.
    added = [each for each in options[len(theirs.options) :] if each.name != "distributed"]
    return {
        ANNOTATIONS: fill(ANNOTATIONS, options=keys(options), added=keys(added)),
        STUB: stub(STUB, ours),
        TORCH_STUB: stub(TORCH_STUB, theirs),
        TORCH_INFERENCE: note + INFERENCE.read_text().partition("\n")[2],
    }


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text)
