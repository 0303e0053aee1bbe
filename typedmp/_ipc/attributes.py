"""The one search through a user's objects. It names each find as its user would write it."""

import contextlib
import dis
import functools
import io
import itertools
import logging
import random
import reprlib
import sys
import types
from collections import OrderedDict, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sized
from typing import Any, NamedTuple, Self, cast

import numpy as np
import torch
from torch.utils.data import Dataset

GENERATORS = (np.random.Generator, np.random.RandomState, random.Random, torch.Generator)
CONTAINERS = (dict, list, tuple, set, frozenset, deque)

_BASES = frozenset[type](CONTAINERS)
_OPAQUE = (type, types.ModuleType)
_NOT_WORTH_A_LOOK = (torch.Tensor, np.ndarray, logging.Filterer)
_PLAIN = frozenset({str, bytes, int, float, bool, type(None)})
_LIBRARIES = sys.stdlib_module_names | {"torch", "numpy", "typedmp"}
_METHODS = (staticmethod, classmethod)
_SHORT = 64
_SAMPLED = 4
_SCANNED = 1024


class Variable(NamedTuple):
    """A place that holds one value. One that has gone gives None."""

    get: Callable[[], object]
    set: Callable[[object], object]
    is_table: bool = False
    """Whether the value is an object's `__dict__`."""

    @classmethod
    def fixed(cls, value: object, *, is_table: bool = False) -> Self:
        """For a value that can change only in place."""
        return cls(lambda: value, _set_nothing, is_table)


def _set_nothing(_: object) -> None:
    return


def global_generators() -> tuple[object, ...]:
    """The objects behind the random functions of torch, `random` and NumPy."""
    return torch.default_generator, vars(random).get("_inst"), vars(np.random.mtrand).get("_rand")


def attribute_paths(
    root: object,
    name: str = "",
    *,
    into: Callable[[str, object], bool] | None = None,
    exhaustive: bool = False,
) -> Iterator[tuple[str, object]]:
    """`root` and all that it holds, nearest first, each with a path such as `dataset.files[0]`.

    None of the objects' own code is run. A container of more than 64 items is taken for records,
    unless the first is or holds a dataset, a random generator, a file or something callable. Of
    records, only the first few are visited, and those among the first 1,024 of another type.

    Args:
        root: Where to start.
        name: The start of every path.
        into: Given a path and its object, whether to search inside that.
        exhaustive: Visit every record too, and the globals that functions name.
    """
    waiting, seen = deque([(name, root)]), {id(root): root}
    while waiting:
        path, holder = waiting.popleft()
        yield path, holder
        if into is not None and not into(path, holder):
            continue
        for step, value in _contents(holder, exhaustive):
            if type(value) not in _PLAIN and id(value) not in seen:
                seen[id(value)] = value  # kept, so that no other object gets its id
                waiting.append(((path + step).removeprefix("."), value))


def prefixes_inside(paths: Iterable[str]) -> tuple[str, ...]:
    """How the path of anything starts that is held by an object at one of these."""
    return tuple(path + step for path in paths for step in ".[")


def shared_names(
    root: object, packages: Collection[str] | None = None
) -> Iterator[tuple[str, object]]:
    """The class attributes and global variables that the code of `root` and its parts names.

    The code of torch, NumPy and Python is not searched. With `packages`, only theirs is.
    """
    code = (
        each if type(each) is types.FunctionType else type(each)
        for _, each in attribute_paths(root)
    )
    waiting: deque[object] = deque(code)
    seen = set[int]()
    while waiting:
        holder, held = waiting.popleft(), list[tuple[str, object]]()
        library = str(getattr(holder, "__module__", "")).partition(".")[0]
        is_library = library in _LIBRARIES and library != "__main__"
        if id(holder) in seen or is_library or (packages is not None and library not in packages):
            continue
        seen.add(id(holder))
        if isinstance(holder, type):
            held = [(f"{holder.__name__}.{name}", each) for name, each in vars(holder).items()]
            waiting += holder.__bases__
        elif type(holder) is types.FunctionType:
            names = (name for name in _globals_named(holder.__code__) if name in holder.__globals__)
            held = [(name, holder.__globals__[name]) for name in names]
        yield from held
        # A static or class method holds its function.
        parts = (
            getattr(each, "__func__", None) if type(each) in _METHODS else each for _, each in held
        )
        waiting += (each for each in parts if type(each) is types.FunctionType)


@functools.lru_cache(maxsize=4096)
def _globals_named(code: types.CodeType) -> list[str]:
    """Not `co_names`, which has the attributes too: `self.batch` does not name a global `batch`."""
    names = [each.argval for each in dis.get_instructions(code) if each.opname == "LOAD_GLOBAL"]
    inner = (each for each in code.co_consts if isinstance(each, types.CodeType))
    return names + [name for each in inner for name in _globals_named(each)]


def _contents(holder: object, exhaustive: bool) -> Iterator[tuple[str, object]]:
    kind = type(holder)  # isinstance would make a lazy proxy load what it stands for
    if issubclass(kind, _OPAQUE) or (not exhaustive and issubclass(kind, _NOT_WORTH_A_LOOK)):
        return
    if issubclass(kind, CONTAINERS):
        yield from _items(holder, exhaustive)
    if type(holder) is types.FunctionType:
        yield from _variables(holder, exhaustive)
    elif type(holder) is types.BuiltinMethodType:
        yield ".__self__", holder.__self__
    elif kind not in CONTAINERS:
        yield from attributes_of(holder)


def base_container(value: object) -> Any:  # Any: one of `CONTAINERS`, or None
    """Its methods are safe to call, while a subclass's own may load a sample."""
    return next(filter(_BASES.__contains__, type(value).__mro__), None)


def length_of(value: object) -> int | None:
    """None unless it is a container. It uses the base class's method, and not the user's."""
    base = base_container(value)
    return None if base is None else int(base.__len__(value))


def first_items(container: object, most: int | None, *, keys: bool = False) -> list[Any]:
    """Of a dictionary, the values. They are taken in one call, so no thread can add one."""
    base = base_container(container)
    iterate = base.values if hasattr(base, "values") and not keys else base.__iter__
    return list(itertools.islice(itertools.chain.from_iterable(map(iterate, [container])), most))


def _items(holder: object, exhaustive: bool) -> Iterator[tuple[str, object]]:
    found: list[object] = first_items(holder, _SCANNED)
    places: Iterable[int]
    if exhaustive or len(found) <= _SHORT or _is_a_part(found[0]):
        found = found if len(found) < _SCANNED else first_items(holder, None)
        places = range(len(found))
    else:
        usual = type(found[0])
        places = [n for n, each in enumerate(found) if n < _SAMPLED or type(each) is not usual]
    keys = first_items(holder, len(found), keys=True) if issubclass(type(holder), dict) else []
    fields: tuple[str, ...] = getattr(type(holder), "_fields", ())
    for n in places:
        if type(found[n]) not in _PLAIN:
            key = _key_repr(keys[n]) if n < len(keys) else n
            yield f".{fields[n]}" if n < len(fields) else f"[{key}]", found[n]


def _key_repr(key: object) -> str:
    return repr(key) if type(key) in _PLAIN else reprlib.repr(key)


def _is_a_part(item: object, depth: int = 2) -> bool:
    kind = type(item)
    if callable(item) or Dataset in kind.__mro__ or issubclass(kind, (io.IOBase, *GENERATORS)):
        return not issubclass(kind, type)
    if not depth or kind in _PLAIN or issubclass(kind, _NOT_WORTH_A_LOOK):
        return False
    is_short = kind in (tuple, dict) and len(cast("Sized", item)) <= _SHORT  # checked just before
    held = _items(item, False) if is_short else attributes_of(item)
    return any(_is_a_part(value, depth - 1) for _, value in held)


def _variables(function: types.FunctionType, with_globals: bool) -> Iterator[tuple[str, object]]:
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # not assigned yet
            yield f".<variable {name}>", cell.cell_contents
    defaults = dict(enumerate(function.__defaults__ or ())) | (function.__kwdefaults__ or {})
    yield from ((f".<default {name}>", value) for name, value in defaults.items())
    for name in _globals_named(function.__code__) if with_globals else ():
        if name in function.__globals__:
            yield f".<global {name}>", function.__globals__[name]


def attributes_of(holder: object) -> Iterator[tuple[str, object]]:
    with contextlib.suppress(Exception):  # it has no table, or one that refuses to be read
        table: dict[str, object] = object.__getattribute__(holder, "__dict__")
        yield from [(f".{name}", value) for name, value in list(table.items())]
    yield from slots_of(holder)


def variables_of(holder: Any) -> Iterator[tuple[str, Variable]]:  # Any: any object at all
    """Where it holds values that can be replaced, each with its step as in `attribute_paths`.

    An object's whole table of attributes comes too, since a call may add one.
    """
    kind = type(cast("object", holder))  # so that checkers narrow nothing by it
    bases: list[Any] = [each for each in (OrderedDict, dict, list) if each in kind.__mro__]
    for base in bases[:1]:
        for key in list(base.keys(holder) if hasattr(base, "keys") else range(len(holder))):
            yield f"[{_key_repr(key)}]", _entry(base, holder, key)
    if issubclass(kind, type):
        own: Mapping[str, object] = vars(cast("type", holder))  # checked just above
        for name in (each for each in list(own) if not each.startswith("__")):
            get = functools.partial(own.get, name)
            yield f".{name}", Variable(get, functools.partial(type.__setattr__, holder, name))
    elif not issubclass(kind, (*CONTAINERS, types.MethodType)):
        yield from _named_variables(holder) if kind is types.FunctionType else ()
        with contextlib.suppress(Exception):  # it has no table, or one that refuses to be read
            table: dict[str, object] = object.__getattribute__(holder, "__dict__")
            yield from [(f".{name}", _entry(dict, table, name)) for name in table]
            yield ".__dict__", Variable.fixed(table, is_table=True)
        for name, member in _slots(kind.__mro__) if kind is not types.FunctionType else ():
            yield f".{name}", _described(member, holder)


def _named_variables(function: types.FunctionType) -> Iterator[tuple[str, Variable]]:
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        yield f".<variable {name}>", _described(vars(types.CellType)["cell_contents"], cell)
    for name in filter(function.__globals__.__contains__, _globals_named(function.__code__)):
        yield f".<global {name}>", _entry(dict, function.__globals__, name)


def _entry(base: Any, container: object, key: object) -> Variable:  # Any: its class's own methods
    def get() -> object:
        return base.__getitem__(container, key) if key in range(base.__len__(container)) else None

    def set_(value: object) -> None:
        with contextlib.suppress(IndexError):
            base.__setitem__(container, key, value)

    # `__getitem__` would add the key to a defaultdict.
    is_keyed = hasattr(base, "get")
    return Variable(functools.partial(base.get, container, key) if is_keyed else get, set_)


def _described(descriptor: Any, holder: object) -> Variable:  # Any: a slot's, or a cell's
    def get() -> object:
        try:
            return descriptor.__get__(holder)
        except (AttributeError, ValueError):  # not assigned yet
            return None

    return Variable(get, functools.partial(descriptor.__set__, holder))


def slots_of(holder: object) -> Iterator[tuple[str, object]]:
    for name, member in _slots(type(holder).__mro__):
        with contextlib.suppress(AttributeError):  # an empty slot
            yield f".{name}", member.__get__(holder)


@functools.lru_cache(maxsize=256)
def _slots(classes: tuple[type, ...]) -> list[tuple[str, types.MemberDescriptorType]]:
    # A tensor has none, and a forked worker would copy the pages of its thousand methods.
    bases = (base for base in classes if base not in torch.Tensor.__mro__)
    # `__vectorcalloffset__` and its like are the interpreter's pointers.
    members = (e for base in bases for e in vars(base).items() if not e[0].endswith("offset__"))
    return [(name, each) for name, each in members if type(each) is types.MemberDescriptorType]
