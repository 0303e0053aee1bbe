"""Tells batches and loaders from a program's other values, and writes down what it finds.

Batches are known by their outline and not by identity, because frameworks rebuild a batch to move
it to a device. Values are `Any` here because they are whatever the user's code made.
"""

import collections
import contextlib
import inspect
import itertools
import os
import pickle
import sys
import time
import weakref
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from torch import Tensor
from torch.utils.data import DataLoader

from typedmp._cli.infer.sketch import Kind
from typedmp._cli.infer.sketching import class_of, full_name, sketch
from typedmp._cli.infer.watch.events import Event, Line, Sketched, Value

_MOST_PARTS = 512
_MOST_OUTLINES = 256
_RECENT_BATCHES = 4
_VAGUE = "~"


class Log:
    """This process's file of events. Each is written once, and at once, in case of a crash."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._written: set[Event] = set()
        self._files: dict[int, Path] = {}

    def add(self, event: Event) -> None:
        if event not in self._written:
            self._written.add(event)
            process = os.getpid()
            name = f"{time.time_ns()}-{process}.events"
            path = self._files.setdefault(process, Path(self._folder, name))
            # The folder is gone if this process has outlived the program.
            with contextlib.suppress(FileNotFoundError), path.open("ab", 0) as file:
                file.write(pickle.dumps(event))


class Values:
    """The loaders and the outlines of batches that have been seen."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._loaders: dict[int, tuple[weakref.ref[Any], str]] = {}
        self._numbers = itertools.count()
        self._outlines: set[str] = set()
        self._dicts: dict[int, tuple[frozenset[object], str]] = {}
        self._classes: set[type] = {dict, list, tuple}
        self._recent: collections.deque[int] = collections.deque(maxlen=_RECENT_BATCHES)

    def source_of(self, loader: Any) -> str:
        """Name a loader. A copy, such as Accelerate and Lightning make, gets the same name."""
        if id(loader) not in self._loaders:
            key = id(loader)
            known = [(ref(), source) for ref, source in list(self._loaders.values())]
            alike = (source for other, source in known if _recipe(other) == _recipe(loader))
            source = next(alike, f"{os.getpid()}-{next(self._numbers)}")
            self._loaders[key] = weakref.ref(loader, lambda _: self._loaders.pop(key)), source
        return self._loaders[id(loader)][1]

    def add_batch(self, batch: object, *, is_early: bool) -> str:
        """Return a batch's outline. It is sketched if it is among the first, or of a new kind."""
        self._recent.append(id(batch))
        return self._add(batch, always=is_early)

    def describe(self, name: str, value: Any, *, from_batch: bool = False) -> Value:
        """Describe a variable's value. `from_batch` says that it is known to come from one."""
        kind = class_of(value)
        origin = full_name(kind)
        if is_loader(value):
            return Value(origin, source=self.source_of(value))
        if from_batch:
            return Value(origin, self._note(value, self._add(value, always=False)))
        try:
            found = _outline(value) if kind in self._classes else ""
        except AttributeError:  # its `__init__` has not finished
            return Value(origin)
        # Any tensor, or list of them, may look like a batch of that kind.
        is_sure = not found.startswith(_VAGUE) or id(value) in self._recent or "batch" in name
        if is_sure and found in self._outlines:
            return Value(origin, self._note(value, found))
        keys, earlier = self._dicts.get(id(value), (None, None))
        has_grown = keys is not None and kind is dict and keys.issubset(value)
        return Value(origin, earlier if has_grown else None)

    def _note(self, batch: Any, outline: str) -> str:
        """Remember a dict, so that it is still known after the program has added to it."""
        if class_of(batch) is dict and batch:
            self._dicts[id(batch)] = frozenset(batch), outline
            if len(self._dicts) > _RECENT_BATCHES:
                del self._dicts[next(iter(self._dicts))]
        return outline

    def _add(self, value: Any, *, always: bool) -> str:
        found = _outline(value)
        if always or (found not in self._outlines and len(self._outlines) < _MOST_OUTLINES):
            self._outlines.add(found)
            self._classes.add(origin := class_of(value))
            seen = sketch(value)
            is_record = seen.kind not in (Kind.PLAIN, Kind.LIST, Kind.TUPLE)
            members = frozenset(dir(value) if is_record else ())
            methods = frozenset(n for n in members if callable(getattr(origin, n, None)))
            declared = _declaration(origin, set(seen.fields)) if is_record else None
            self._log.add(Sketched(found, seen, members, methods, declared))
        return found


def is_loader(value: object) -> bool:
    return issubclass(type(value), DataLoader)


def start_of(function: Any) -> Line | None:
    """Where a function, a partial one or a callable object's `__call__` is defined."""
    function = getattr(function, "func", function)
    if not inspect.isroutine(function):
        function = inspect.getattr_static(function, "__call__", None)
    code = getattr(function and inspect.unwrap(function), "__code__", None)
    return code and Line(os.path.realpath(code.co_filename), code.co_firstlineno)


def _recipe(loader: Any) -> tuple[object, ...]:
    parts = (getattr(loader, name, loader) for name in ("dataset", "collate_fn"))
    return tuple(map(id, parts))


def _outline(value: Any) -> str:
    origin = class_of(value)
    if _is_mapping(origin):
        keys: Iterable[object] = value.keys()
        first = itertools.islice(keys, _MOST_PARTS)
        fields = (f"{key!r}:{_part(value[key])}" for key in first if type(key) is str)
        return f"{full_name(origin)}{sorted(fields)}"
    if origin in (list, tuple):
        runs = [part for part, _ in itertools.groupby(map(_part, value[:_MOST_PARTS]))]
        # Where items differ, their positions matter.
        is_mixed = len({part.partition("/")[0] for part in runs}) > 1
        length = len(value) if is_mixed or origin is tuple else ""
        return f"{_VAGUE * (len(runs) < 2)}{origin.__name__}{length}{runs}"
    is_vague = origin.__module__ in ("builtins", "numpy") or issubclass(origin, Tensor)
    return _VAGUE * is_vague + _part(value)


def _is_mapping(origin: type) -> bool:
    return issubclass(origin, Mapping)


def _part(value: object) -> str:
    if isinstance(value, Tensor):
        return f"Tensor/{value.dim()}"
    return full_name(type(value))


def _declaration(origin: type, fields: set[str]) -> tuple[str, str, str] | None:
    module = sys.modules.get(origin.__module__)
    file = getattr(module, "__file__", None)
    if file is None or getattr(module, origin.__qualname__, None) is not origin:
        return None
    if hasattr(origin, "keys") or hasattr(origin, "__getattr__"):
        return None
    if not any(hasattr(origin, mark) for mark in ("_fields", "__dataclass_fields__")):
        members = (member for base in origin.__mro__ for member in vars(base).values())
        codes = (member.__code__ for member in members if inspect.isfunction(member))
        if not fields <= {name for code in codes for name in code.co_names}:
            return None  # some were set by `setattr`, or from outside
    return os.path.realpath(file), origin.__module__, origin.__qualname__
