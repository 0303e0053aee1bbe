"""Processes whose arguments are checked against their target and have their tensors shared."""

import io
import multiprocessing
import multiprocessing.context
import pickle
import sys
import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import Any, SupportsIndex, TypeVarTuple, overload

from typedmp._ipc import (
    LoanScope,
    Reduced,
    RegionSource,
    borrow_region,
    cpython,
    forget_inherited,
    inherit_region,
    lender,
)
from typedmp.multiprocessing._pickling import SharingPickler

Ts = TypeVarTuple("Ts")


class Process(multiprocessing.Process):
    """A process of the default start method. A tuple of `args` is checked against `target`.

    Args:
        group: Always None.
        target: The function to call in the process.
        name: A name for messages.
        args: The positional arguments of `target`.
        kwargs: Its keyword arguments.
        daemon: Whether the process is terminated when this one exits.

    Example:
        >>> import torch
        >>> import typedmp.multiprocessing as mp
        >>> counts = torch.zeros(2).share_memory_()
        >>> process = mp.Process(target=torch.Tensor.add_, args=(counts, 1))
        >>> process.start()
        >>> process.join()
        >>> counts
        tensor([1., 1.])
    """

    @overload
    def __init__(
        self,
        group: None = None,
        target: Callable[[], object] | None = None,
        name: str | None = None,
        *,
        daemon: bool | None = None,
    ) -> None: ...
    @overload
    def __init__(
        self,
        group: None = None,
        *,
        target: Callable[[*Ts], object],
        name: str | None = None,
        args: tuple[*Ts],
        daemon: bool | None = None,
    ) -> None: ...
    # Any: a list of arguments, or a mapping of them, has no type for each one.
    @overload
    def __init__(
        self,
        group: None = None,
        *,
        target: Callable[..., object],
        name: str | None = None,
        args: list[Any],
        daemon: bool | None = None,
    ) -> None: ...
    @overload
    def __init__(
        self,
        group: None = None,
        target: Callable[..., object] | None = None,
        name: str | None = None,
        args: Iterable[object] = (),
        *,
        kwargs: Mapping[str, object],
        daemon: bool | None = None,
    ) -> None: ...
    def __init__(
        self,
        group: None = None,
        target: Callable[..., object] | None = None,
        name: str | None = None,
        args: Iterable[object] = (),
        kwargs: Mapping[str, object] | None = None,
        *,
        daemon: bool | None = None,
    ) -> None:
        super().__init__(group, target, name, args, kwargs or {}, daemon=daemon)

    def start(self) -> None:
        """Start the process."""
        super().start()
        forget_inherited(cpython.launcher_of(self))

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Callable[..., object], tuple[bytes]]:
        multiprocessing.context.assert_spawning(self)
        file = io.BytesIO()
        _ProcessPickler(file, self).dump(self)
        return pickle.loads, (file.getvalue(),)


class _Start:
    """Carries regions to a process as it starts. Its loans last as long as the process object."""

    def __init__(self, process: Process) -> None:
        self._process = process
        self._borrowed: dict[bytes, object] = {}
        self._loan_scope: LoanScope | None = None

    def attach(self, source: RegionSource, /) -> object:
        if (inherited := inherit_region(source)) is not None:
            return inherited
        if source.key not in self._borrowed:
            loan_key = lender.lend(source, loan_scope=self.loan_scope())
            self._borrowed[source.key] = borrow_region(source, loan_key)
        return self._borrowed[source.key]

    def loan_scope(self) -> LoanScope:
        if self._loan_scope is None:
            self._loan_scope = _loan_scopes[self._process] = LoanScope()
        return self._loan_scope


_loan_scopes: weakref.WeakKeyDictionary[Process, LoanScope] = weakref.WeakKeyDictionary()


class _ProcessPickler(SharingPickler):
    def __init__(self, file: io.BytesIO, process: Process) -> None:
        super().__init__(file, _Start(process))
        self._process = process

    def reducer_override(self, obj: object, /) -> Reduced:
        if obj is self._process:
            return object.__reduce_ex__(obj, 5)
        return super().reducer_override(obj)


# The ignores: the standard classes differ from their own default one only in how they start.
# pyright: reportIncompatibleVariableOverride=false, reportIncompatibleMethodOverride=false


class SpawnProcess(multiprocessing.context.SpawnProcess, Process):  # type: ignore[misc]
    """A `Process` that starts as a new interpreter."""


PROCESSES: dict[str, type[Process]] = {"spawn": SpawnProcess}

if sys.platform != "win32":

    class ForkProcess(multiprocessing.context.ForkProcess, Process):  # type: ignore[misc]
        """A `Process` that starts as a copy of this one."""

    class ForkServerProcess(multiprocessing.context.ForkServerProcess, Process):  # type: ignore[misc]
        """A `Process` that starts as a copy of the fork server."""

    PROCESSES.update(fork=ForkProcess, forkserver=ForkServerProcess)
