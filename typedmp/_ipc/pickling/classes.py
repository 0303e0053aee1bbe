"""Lets instances of classes that cannot be imported, such as local ones, cross as themselves.

Such a class reaches a worker by fork or by cloudpickle. It is then named by the id that it has
in the training process.
"""

import io
import pickle
import sys
import weakref
from collections.abc import Iterator

from typedmp._ipc.pickling.tensors import Reduced, TensorPickler

_original_ids: weakref.WeakKeyDictionary[type, int] = weakref.WeakKeyDictionary()
_by_original_id: weakref.WeakValueDictionary[int, type] = weakref.WeakValueDictionary()


def adopt_classes(classes: dict[int, type]) -> None:
    """Note that these copies stand for the training process's classes of those ids."""
    _by_original_id.update(classes)
    _original_ids.update({copy: number for number, copy in classes.items()})


def class_id(kind: type) -> int:
    """The number by which related processes know a class."""
    return _original_ids.get(kind, id(kind))


def has_name(definition: object) -> bool:
    """Whether this process finds a class or function under its own name."""
    found: object = sys.modules.get(getattr(definition, "__module__", None) or "")
    for part in getattr(definition, "__qualname__", "").split("."):
        found = getattr(found, part, None)
    return found is definition


class RelativePickler(TensorPickler):
    """Pickles between a training process and its workers, in either direction."""

    def reducer_override(self, obj: object, /) -> Reduced:
        if not isinstance(obj, type):
            return super().reducer_override(obj)
        if has_name(obj) or obj.__module__ == "builtins":
            return NotImplemented
        return _find, (class_id(obj), obj.__name__)


def dumps(value: object) -> bytes:
    """Pickle by value for a related process."""
    file = io.BytesIO()
    RelativePickler(file).dump(value)
    return file.getvalue()


def _find(number: int, name: str) -> type:
    found = _by_original_id.get(number)
    if found is None:
        found = next((kind for kind in _all_classes() if id(kind) == number), None)
    if found is None or found.__name__ != name:
        raise pickle.UnpicklingError(
            f"cannot unpickle a {name}: the class exists only in the process that sent it. "
            "Define it at the top level of a module."
        )
    _by_original_id[number] = found
    return found


def _all_classes() -> Iterator[type]:
    seen: set[int] = set()
    waiting: list[type] = [object]
    while waiting:
        kind = waiting.pop()
        if id(kind) not in seen:
            seen.add(id(kind))
            waiting += type.__subclasses__(kind)
            yield kind
