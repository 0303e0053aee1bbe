"""Writes the Python source that the command prints.

Text from the user's data gets into it in two ways only: as a name that `is_safe_name` has passed,
or through `repr`, which escapes quotes, line breaks and invisible characters.
"""

import builtins
import keyword
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum

from typedmp._cli.infer.sketch import Sketch, final

_JAXTYPING_DTYPES = {
    name.lower(): name
    for name in (
        *("Bool", "Int8", "Int16", "Int32", "Int64", "UInt8", "UInt16", "UInt32", "UInt64"),
        *("BFloat16", "Float16", "Float32", "Float64", "Complex64", "Complex128"),
    )
}
# In the order of the import statements, in groups.
_SOURCES: tuple[dict[str, tuple[str, ...]], ...] = (
    {
        "collections.abc": ("Callable", "Sequence"),
        "dataclasses": ("dataclass",),
        "datetime": ("date", "datetime"),
        "pathlib": ("Path",),
        "pkgutil": ("resolve_name",),
        "typing": ("Annotated", "Any", "NamedTuple", "NotRequired", "Protocol", "TypedDict"),
    },
    {
        "numpy": ("np",),
        "jaxtyping": tuple(sorted([*_JAXTYPING_DTYPES.values(), "Float", "Shaped"])),
        "PIL.Image": ("Image",),
        "torch": ("Tensor",),
    },
    {"typedmp": ("Pad", "collate_as")},
)
_IMPORTABLE = {name for group in _SOURCES for names in group.values() for name in names}
IMPORTS = {
    **{name: module for group in _SOURCES for module, names in group.items() for name in names},
    **dict.fromkeys(("Iterable", "Iterator", "Mapping"), "collections.abc"),
    **dict.fromkeys(
        ("Literal", "Self", "TypeAlias", "TYPE_CHECKING", "cast", "overload"), "typing"
    ),
    **dict.fromkeys(("Batches", "DataLoader"), "typedmp"),
}
"""The module of each name that a patch may use."""
# A dataclass would take `type.mro` for the field's default.
_RESERVED = {"mro", "self", "cls"}
_BUILTIN_TYPES = {
    *("bool", "int", "float", "complex", "str", "bytes", "object", "list", "tuple", "dict", "set")
}
TUPLE_METHODS = {"count", "index"}
_WORD = re.compile(r"\w+")


class Style(StrEnum):
    """The kinds of class that can be written."""

    DATACLASS = "dataclass"
    NAMED_TUPLE = "namedtuple"
    TYPED_DICT = "typeddict"
    PROTOCOL = "protocol"


@dataclass(frozen=True)
class Annotation:
    """A field's type, with a remark for the reader."""

    hint: str
    comment: str = ""


def is_safe_name(name: str) -> bool:
    """Whether `name` means itself when it is written as a class or a field."""
    return (
        name.isidentifier()
        and name.isprintable()
        and unicodedata.normalize("NFKC", name) == name  # as Python does to source
        and not (keyword.iskeyword(name) or name.startswith("_") or name in _RESERVED)
    )


def is_free_class_name(name: str) -> bool:
    taken = name in _IMPORTABLE or hasattr(builtins, name) or name == "collate_fn"
    return is_safe_name(name) and not taken


class Module:
    """Collects classes, innermost first, and works out the imports that they need."""

    def __init__(self, name: str, *, jaxtyping: bool) -> None:
        self.name = name
        self._jaxtyping = jaxtyping
        self._blocks: list[str] = []
        self._words: set[str] = set()
        self._classes = {name}
        self._axes: dict[tuple[int, ...], str] = {}

    def can_be_attribute(self, name: str) -> bool:
        """Whether any kind of class can have this field, whatever its other fields' types."""
        hides_a_type = name in _IMPORTABLE | _BUILTIN_TYPES or name.startswith(self.name)
        return is_safe_name(name) and not hides_a_type

    def nested_name(self, outer: str, field: str) -> str:
        """Make up a name for the class of a field."""
        base = outer + "".join(part.capitalize() for part in re.findall(r"[A-Za-z0-9]+", field))
        name, number = base, 1
        while name in self._classes or not is_free_class_name(name):
            number += 1
            name = f"{base}_{number}"
        self._classes.add(name)
        return name

    def tensor(self, seen: Sequence[Sketch], batch_sizes: Sequence[int] | None) -> Annotation:
        """Annotate tensors of one rank: whole batches of `batch_sizes`, or else single samples."""
        axes = ["batch"] if batch_sizes is None else []
        for sizes in zip(*(each.shape or () for each in seen), strict=True):
            if batch_sizes is not None and list(sizes) == list(batch_sizes):
                axes.append("batch")
            elif len(set(sizes)) == 1:
                axes.append(str(sizes[0]))
            else:
                # Axes share a name if they were equal in every sample.
                number = len(self._axes) + 1
                axes.append(self._axes.setdefault(sizes, f"n{number}" if number > 1 else "n"))
        dtypes = {each.dtype for each in seen if each.dtype is not None}
        names = " or ".join(sorted(dtypes))
        if not self._jaxtyping:
            return Annotation("Tensor", f"{names}, shape ({', '.join(axes)})")
        exact = _JAXTYPING_DTYPES.get(next(iter(dtypes))) if len(dtypes) == 1 else None
        loose = (
            "Float" if all(dtype.startswith(("float", "bfloat")) for dtype in dtypes) else "Shaped"
        )
        return Annotation(f'{exact or loose}[Tensor, "{" ".join(axes)}"]', "" if exact else names)

    def add_class(
        self, name: str, style: Style, fields: dict[str, Annotation], notes: Iterable[str] = ()
    ) -> None:
        def use(word: str) -> str:
            self._words.add(word)
            return word

        self._words.update(word for each in fields.values() for word in _words_of(final(each.hint)))
        self._blocks.append(class_source(name, style, fields, notes, use))

    def add_code(self, code: str, *, uses: str) -> None:
        """Write statements that need the names in `uses`."""
        self._words.update(_words_of(uses))
        self._blocks.append(code)

    def source(self, heading: str) -> str:
        groups = ("\n".join(self._imports(group)) for group in _SOURCES)
        head = "\n\n".join([f"# {heading}", *filter(None, groups)])
        return "\n\n\n".join([head, *self._blocks]) + "\n"

    def _imports(self, group: dict[str, tuple[str, ...]]) -> Iterable[str]:
        for module, names in group.items():
            if used := ", ".join(name for name in names if name in self._words):
                yield "import numpy as np" if used == "np" else f"from {module} import {used}"


_MAKERS = {
    Style.DATACLASS: "dataclass",
    Style.NAMED_TUPLE: "NamedTuple",
    Style.TYPED_DICT: "TypedDict",
    Style.PROTOCOL: "Protocol",
}


def class_source(
    name: str,
    style: Style,
    fields: dict[str, Annotation],
    notes: Iterable[str],
    spell: Callable[[str], str],
    *,
    quoted: bool = False,
) -> str:
    """Write a class. It becomes a TypedDict of quoted keys if a name cannot be a field."""
    hints = {field: final(each.hint) for field, each in fields.items()}
    words = {word for hint in hints.values() for word in _words_of(hint)}
    if style is Style.NAMED_TUPLE and TUPLE_METHODS & set(fields):
        style = Style.DATACLASS
    # A field named `list` or `Tensor` would hide that type from the other fields.
    quoted = quoted or not all(map(is_safe_name, fields)) or not words.isdisjoint(fields)
    remarks = {field: f"  # {each.comment}" * bool(each.comment) for field, each in fields.items()}
    lines = [f"# {note}" for note in notes]
    if "" in remarks:  # a CSV file's unnamed column, say
        remarks[""] = f"  # pyright: ignore[reportGeneralTypeIssues]  # empty key{remarks['']}"
    if quoted:
        lines += [f"{name} = {spell('TypedDict')}(", f'    "{name}",', "    {"]
        lines += [f"        {field!r}: {hints[field]},{remarks[field]}" for field in fields]
        lines += ["    },", ")"]
    else:
        maker = spell(_MAKERS[style])
        is_decorated = style is Style.DATACLASS
        lines += [f"@{maker}", f"class {name}:"] if is_decorated else [f"class {name}({maker}):"]
        lines += [f"    {field}: {hints[field]}{remarks[field]}" for field in fields]
    return "\n".join(lines)


def _words_of(hint: str) -> list[str]:
    """The names that an annotation uses, without the axes in its strings."""
    return _WORD.findall(re.sub(r'"[^"]*"', "", hint))


def class_remark(seen: Sequence[Sketch]) -> str:
    """Name the classes of values that could only be annotated as `object`."""
    unknown = {each.origin for each in seen if each.hint == "object"}
    names = sorted(map(repr, unknown))
    return f"seen: {', '.join(names[:3])}" if names else ""
