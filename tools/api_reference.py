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
        """A stub's function may have overloads alone. The best-documented one stands for it."""
        if isinstance(obj, griffe.Module | griffe.Class) and obj.name != "DataLoader":
            for name, overloads in list(obj.overloads.items()):
                if overloads and name not in obj.members:
                    obj.set_member(name, max(obj.overloads.pop(name), key=_docstring_length))

    def on_object(self, *, obj: griffe.Object, **kwargs: Any) -> None:
        if obj.docstring:  # only under the plural is a doctest shown as code
            obj.docstring.value = re.sub(r"(?m)^Example:$", "Examples:", obj.docstring.value)

    def on_class(self, *, cls: griffe.Class, **kwargs: Any) -> None:
        if cls.name in _NOT_BUILT_BY_USERS:
            cls.members.pop("__init__", None)
            cls.bases = []  # or it would show a base's
        if any(str(base).startswith(_PIPE_BASES) for base in cls.bases):
            cls.bases = []


def _docstring_length(function: griffe.Function) -> int:
    return len(function.docstring.value) if function.docstring else 0
