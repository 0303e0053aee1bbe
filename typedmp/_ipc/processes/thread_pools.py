"""Keeps BLAS and OpenMP to one thread in a worker. Each would otherwise take every core."""

import functools
import importlib
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Protocol

_EVERY_LIBRARY = "OMP_NUM_THREADS"
_OWN_VARIABLES = {
    "openblas": ("OPENBLAS_NUM_THREADS", "GOTO_NUM_THREADS"),
    "mkl": ("MKL_NUM_THREADS",),
    "blis": ("BLIS_NUM_THREADS",),
}


class Library(Protocol):
    """One of threadpoolctl's controllers, which export no types."""

    internal_api: str
    dynlib: object

    def set_num_threads(self, count: int, /) -> object: ...


def loaded_libraries() -> list[Library]:
    """The libraries to limit. Call it before a fork, so that each child need not search."""
    if os.environ.get(_EVERY_LIBRARY):
        return []
    importlib.import_module("threadpoolctl")
    return _search(len(sys.modules))


@functools.lru_cache(maxsize=1)
def _search(modules: int) -> list[Library]:
    """It takes milliseconds, and its result changes only when something has been imported."""
    with warnings.catch_warnings(action="ignore"):  # about libraries that the user chose
        controller = sys.modules["threadpoolctl"].ThreadpoolController()
    libraries: list[Library] = controller.lib_controllers
    return libraries


def limit_to_one_thread(libraries: Sequence[Library], *, forked: bool) -> None:
    """Limit these libraries and any loaded later, except where the environment gives a number."""
    if not os.environ.get(_EVERY_LIBRARY):
        os.environ[_EVERY_LIBRARY] = "1"
    for library in libraries:
        if not any(map(os.environ.get, _OWN_VARIABLES.get(library.internal_api, ()))):
            library.set_num_threads(1)
            # After a fork, that call makes OpenBLAS start its threads again, and they spin.
            if forked and (stop_threads := getattr(library.dynlib, "blas_thread_shutdown_", None)):
                stop_threads()
