"""Adjusts what mkdocstrings reads from the source before it writes the API reference."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import griffe

Piece = str | griffe.Expr

# The library makes these and hands them over, so their constructors are not public.
_NOT_BUILT_BY_USERS = (
    *("LoaderIterator", "LoaderStats", "PreparedLoader", "_TorchLoader", "Connection", "Context"),
    *("CpuHandle", "CudaHandle", "CustomHandle", "MpsHandle", "Shared", "_TensorHandle"),
    *("Communicator", "Group", "Work", "World"),
)
# Their many methods are shown once, and not again under each kind of pipe.
_PIPE_BASES = "IterDataPipe[", "MapDataPipe["


class ApiReference(griffe.Extension):
    """Named in mkdocs.yml. griffe passes each hook further arguments, which are not needed."""

    def on_members(self, *, obj: griffe.Object, **kwargs: Any) -> None:
        """A stub's function may have overloads alone, and would then be left out."""
        if isinstance(obj, griffe.Module | griffe.Class) and obj.name != "DataLoader":
            for name, overloads in list(obj.overloads.items()):
                if overloads and name not in obj.members:
                    obj.set_member(name, _one_signature(obj.overloads.pop(name)))

    def on_package(self, *, pkg: griffe.Module, **kwargs: Any) -> None:
        self._spell = _PublicSpelling(pkg)

    def on_function(self, *, func: griffe.Function, **kwargs: Any) -> None:
        func.returns = self._spell(func.returns)
        for each in func.parameters:
            each.annotation, each.default = self._spell(each.annotation), self._spell(each.default)

    def on_attribute(self, *, attr: griffe.Attribute, **kwargs: Any) -> None:
        if attr.parent is not None and attr.parent.is_class:
            attr.annotation = self._spell(attr.annotation)
            if isinstance(attr.value, griffe.ExprCall):  # how it is made is not public
                attr.value = None

    def on_object(self, *, obj: griffe.Object, **kwargs: Any) -> None:
        if obj.docstring:  # only under the plural is a doctest shown as code
            obj.docstring.value = re.sub(r"(?m)^Example:$", "Examples:", obj.docstring.value)

    def on_class(self, *, cls: griffe.Class, **kwargs: Any) -> None:
        for name, method in cls.functions.items() if cls.name == "DataLoader" else ():
            if not (method.docstring or method.is_alias):  # the stub's, hiding the base class's
                cls.members.pop(name)
        if cls.name == "LoaderCore":
            _list_added_options(cls)
        if cls.name in _NOT_BUILT_BY_USERS:
            cls.members.pop("__init__", None)
            if cls.docstring:
                cls.docstring.value = re.sub(r"(?m)^Args:\n( .*\n)+", "", cls.docstring.value)
        if any(str(base).startswith(_PIPE_BASES) for base in cls.bases):
            cls.bases = []


def _list_added_options(loader: griffe.Class) -> None:
    """Show the attributes of `AddedOptions` in place of the constructor's `**added`."""
    constructor, kind = loader.functions["__init__"], griffe.ParameterKind.keyword_only
    declared = loader.modules_collection["typedmp._loader.options.AddedOptions"].attributes
    added = (
        griffe.Parameter(name, annotation=_bare(each.annotation), kind=kind, default=each.value)
        for name, each in declared.items()
    )
    torchs = (each for each in constructor.parameters if each.name != "added")
    constructor.parameters = griffe.Parameters(*torchs, *added)


def _bare(annotation: griffe.Expr) -> str:
    return re.sub(r"^Annotated\[(.*), AtLeast\(\d+\)\]$", r"\1", str(annotation))


def _one_signature(overloads: list[griffe.Function]) -> griffe.Function:
    """The documented overload, but with `*args` and `**kwargs` if the overloads take both."""
    chosen = next((each for each in overloads if each.docstring), overloads[0])
    every = (parameter for each in overloads for parameter in each.parameters)
    by_kind = {parameter.kind: parameter for parameter in every}
    variadic = griffe.ParameterKind.var_positional, griffe.ParameterKind.var_keyword
    if all(kind in by_kind for kind in variadic):
        first = chosen.parameters[0]
        chosen.parameters = griffe.Parameters(first, *(by_kind[kind] for kind in variadic))
    return chosen


@dataclass
class _Spelling(griffe.Expr):
    """Text, and names that the site turns into links."""

    pieces: list[Piece]

    def iterate(self, *, flat: bool = True) -> Iterator[Piece]:
        for piece in self.pieces:
            yield from piece.iterate() if flat and not isinstance(piece, str) else [piece]


class _PublicSpelling:
    """Writes out private aliases and constants, and drops private modules and underscores."""

    def __init__(self, package: griffe.Module) -> None:
        self._package = package
        paths = (f"{module.path}.{name}" for module, name in _exports(package))
        self._exported = {found.path for found in map(self._find, paths) if found is not None}

    def __call__(self, written: Piece | None) -> Piece | None:
        return _Spelling([*self._pieces(written)]) if isinstance(written, griffe.Expr) else written

    def _find(self, path: str) -> griffe.Object | None:
        """The definition, if it is typedmp's own."""
        try:
            found = self._package.modules_collection[path]
            target: griffe.Object = found.final_target if found.is_alias else found
        except (KeyError, griffe.AliasResolutionError):
            return None
        return target

    def _pieces(self, written: Piece, *, is_subscripted: bool = False) -> Iterator[Piece]:
        if isinstance(written, str):
            yield written
        elif isinstance(written, griffe.ExprName | griffe.ExprAttribute):
            yield from self._name(written, is_subscripted)
        else:
            generic = written.left if isinstance(written, griffe.ExprSubscript) else None
            for part in written.iterate(flat=False):
                yield from self._pieces(part, is_subscripted=part is generic)

    def _name(
        self, written: griffe.ExprName | griffe.ExprAttribute, is_subscripted: bool
    ) -> Iterator[Piece]:
        last = written.last if isinstance(written, griffe.ExprAttribute) else written
        target = self._find(written.canonical_path)
        if target is not None and target.path in self._exported:
            yield last
        elif target is None or (target.parent is not None and target.parent.is_class):
            yield str(written)  # another library's, or an enum's member
        elif not is_subscripted and (meaning := _meaning(target)) is not None:
            yield from self._pieces(meaning)
        else:  # a type variable, a protocol or a generic alias
            yield target.name.lstrip("_")


def _meaning(target: griffe.Object) -> Piece | None:
    """What an alias or a constant stands for. A type variable, which is a call, has none."""
    if not isinstance(target, griffe.Attribute) or isinstance(target.value, griffe.ExprCall):
        return None
    if re.search(rf"\b{target.name}\b", str(target.value)):  # it refers to itself
        return None
    if isinstance(target.value, str) and str(target.annotation) == "TypeAlias":  # it is quoted
        return griffe.get_expression(
            ast.parse(target.value, mode="eval").body, target.module, parse_strings=True
        )
    return target.value


def _exports(module: griffe.Module) -> Iterator[tuple[griffe.Module, str]]:
    yield from ((module, str(name)) for name in module.exports or ())
    for name, member in module.members.items():
        if isinstance(member, griffe.Module) and not name.startswith("_"):
            yield from _exports(member)
