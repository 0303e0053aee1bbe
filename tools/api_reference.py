"""Adjusts what mkdocstrings reads from the source before it writes the API reference."""

import re
from typing import Any

import griffe

# The library makes these and hands them over, so their constructors are not public.
_NOT_BUILT_BY_USERS = "LoaderIterator", "PreparedLoader"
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
            cls.bases = []  # or it would show a base's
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
