"""Warns when a forked worker ends up with its own copy of the dataset's Python objects.

A forked worker shares the training process's memory until it writes to a page, and merely reading
an object writes to its reference count.
"""

import contextlib
import itertools
import mmap
from collections.abc import Iterable
from typing import Any, cast

import numpy as np

from typedmp._ipc import (
    anonymous_bytes,
    attribute_paths,
    release_free_heap,
    unshared_anonymous_bytes,
)

# Any worker copies some of the interpreter's pages, and a smaller dataset does no harm.
_WORTH_A_WARNING = 32 << 20
_MOST_OBJECTS = 300
_FEWEST_ITEMS = 1000
_MEASURED_ITEMS = 32
_MEASURED_DEPTH = 5
_BUILT_IN: tuple[type, ...] = (list, tuple, dict, set, frozenset, str, bytes, np.ndarray, type)


class CopiedMemoryCheck:
    """Made in a forked worker as it starts, and asked after each batch."""

    def __init__(self, dataset: object) -> None:
        self._batches = self._inherited = 0
        self._suspect = "", 0
        with contextlib.suppress(Exception):  # an object that resists a look must not stop a run
            held = itertools.islice(attribute_paths(dataset, "dataset"), _MOST_OBJECTS)
            sizes = ((path, _estimated_size(value)) for path, value in held)
            self._suspect = max(sizes, key=lambda found: found[1], default=self._suspect)
            if self._suspect[1] >= _WORTH_A_WARNING:
                # Or else allocating from the heap that the parent had freed would count as copying.
                release_free_heap()
                self._inherited = anonymous_bytes()
        self._done = not self._inherited

    def after_batch(self) -> str | None:
        """Return the warning's text, at most once."""
        self._batches += 1
        if self._done or self._batches & (self._batches - 1):  # look ever more rarely
            return None
        try:
            return self._look()
        except Exception:  # not every system tells
            self._done = True
            return None

    def _look(self) -> str | None:
        path, size = self._suspect
        # A new page adds to both figures, and a copied one to the first alone.
        copied = unshared_anonymous_bytes() - (anonymous_bytes() - self._inherited)
        if copied < _WORTH_A_WARNING:
            return None
        self._done = True
        return (
            f"{path} holds about {size >> 20:,} MiB of Python objects, and each worker copies"
            f" those that it reads: one has copied {copied >> 20:,} MiB so far. Keep the records in"
            " a typedmp.SharedList, which lies in memory once."
        )


# Any, below: the methods of a built-in base are called unbound, on objects of any class.


def _estimated_size(value: object) -> int:
    """Estimate from a few items how many bytes of objects a large container holds."""
    base = _built_in_base(value)
    methods = cast("Any", base)
    if base is np.ndarray:
        array = methods.view(value, np.ndarray)
        count = array.size if array.dtype.kind == "O" else 0
        items = array.flat[:: count // _MEASURED_ITEMS + 1] if count else ()
    elif base in (list, tuple):
        count = methods.__len__(value)
        items = methods.__getitem__(value, slice(None, None, count // _MEASURED_ITEMS + 1))
    elif base in (dict, set, frozenset):
        count = methods.__len__(value)
        every = methods.items(value) if base is dict else methods.__iter__(value)
        items = itertools.islice(every, _MEASURED_ITEMS)
    else:
        return 0
    if count < _FEWEST_ITEMS:
        return 0
    seen: set[int] = set()
    sizes = [_size(item, seen, _MEASURED_DEPTH) for item in list[object](items)]
    return int(sum(sizes) * count // len(sizes))


def _size(value: object, seen: set[int], depth: int) -> int:
    if id(value) in seen:
        return 0
    seen.add(id(value))
    base = _built_in_base(value)
    methods = cast("Any", base)
    parts: Iterable[object] = ()
    if base is dict:
        parts = methods.values(value)
    elif base in (list, tuple, set, frozenset):
        parts = methods.__iter__(value)
    elif base is object:
        with contextlib.suppress(AttributeError):
            parts = [object.__getattribute__(value, "__dict__")]
    inner = sum(_size(part, seen, depth - 1) for part in itertools.islice(parts, 256 * depth))
    # Only the page with the reference count is copied, however large the string or array.
    return min(int(methods.__sizeof__(value)), mmap.PAGESIZE) + inner


def _built_in_base(value: object) -> type:
    """The class whose methods are safe to call: a subclass's own may load a sample."""
    return next((base for base in _BUILT_IN if issubclass(type(value), base)), object)
