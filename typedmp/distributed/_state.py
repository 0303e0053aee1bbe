"""One process group with its state: open, failed or closed, and the calls not yet waited for."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING, NoReturn, TypeVar, TypeVarTuple

import torch

from typedmp._torch import c10d
from typedmp.distributed._errors import CollectiveError
from typedmp.distributed._work import Work

if TYPE_CHECKING:
    from torch.distributed import ProcessGroup

T = TypeVar("T")
Ts = TypeVarTuple("Ts")

CPU = torch.device("cpu")


class GroupState:
    """What a `Group` knows of its process group.

    Every call to torch goes through `call`, so that each failure is reported in one way.
    """

    def __init__(self, process_group: ProcessGroup, device: torch.device, check: bool) -> None:
        self._process_group: ProcessGroup | None = process_group
        self.rank: int = process_group.rank()
        self.size: int = process_group.size()
        self.world_ranks: tuple[int, ...] = c10d.world_ranks(process_group)
        self.device = device
        self.check = check
        # gloo accepts CUDA tensors in only some calls, and copies them to the CPU anyway.
        self.backends: dict[str, str] = {
            device_type: backend
            for device_type, backend in c10d.backends(process_group).items()
            if backend != "gloo" or device_type == "cpu"
        }
        if "cpu" not in self.backends and device.type not in self.backends:
            raise ValueError(f"the process group carries only {self.backends}, not {device}")
        # The devices whose tensors the backends take as they are. NCCL serves one GPU a rank.
        self.direct_devices: set[torch.device] = {
            each for each in (CPU, device) if each.type in self.backends
        }
        # Where objects, checks, single messages and tensors of other devices travel.
        self.control_device: torch.device = CPU if "cpu" in self.backends else device
        # Checked messages so far, by sender, receiver and tag.
        self.messages: Counter[tuple[int, int, int]] = Counter()
        self.failure: str | None = None
        # torch cancels a send whose handle is dropped, so every handle is kept until its wait.
        self._pending: dict[Work[object], None] = {}

    @property
    def process_group(self) -> ProcessGroup:
        if self._process_group is None:
            raise RuntimeError("the group is closed: use it inside its `with init()` block")
        if self.failure is not None:
            raise CollectiveError(f"the group cannot be used after this error: {self.failure}")
        return self._process_group

    @property
    def usable(self) -> bool:
        return self._process_group is not None and self.failure is None

    def call(self, name: str, function: Callable[[ProcessGroup, *Ts], T], *args: *Ts) -> T:
        """Call `function` on the process group, on behalf of the method `name`."""
        process_group = self.process_group
        try:
            return function(process_group, *args)
        except RuntimeError as error:
            self._fail(name, error)

    def wait(self, name: str, handle: c10d.StartedCall | None) -> None:
        if handle is not None:
            self.call(name, lambda _: handle.wait())

    def run(
        self,
        name: str,
        result: T,
        async_op: bool,
        function: Callable[[ProcessGroup, *Ts, bool], c10d.StartedCall | None],
        *args: *Ts,
    ) -> Work[T] | T:
        """Make a call that needs nothing done afterwards, and give `result` for it."""
        handle = self.call(name, function, *args, async_op)
        return self.then(name, handle, async_op, lambda: result) if async_op else result

    def then(
        self, name: str, handle: c10d.StartedCall | None, async_op: bool, finish: Callable[[], T]
    ) -> Work[T] | T:
        """Give the result of `finish` once `handle` is done, as work if `async_op` is set."""
        if not async_op:
            return finish()

        def wait() -> T:
            self.wait(name, handle)
            return finish()

        return self.track(wait)

    def track(self, finish: Callable[[], T]) -> Work[T]:
        """Return work that is completed when the group closes, if nobody has waited by then."""

        def untrack() -> T:
            self._pending.pop(work, None)
            return finish()

        work = Work(untrack)
        self._pending[work] = None
        return work

    def finish_pending(self) -> None:
        for work in list(self._pending):
            work.wait()

    def close(self) -> None:
        """Let go of the process group: its threads and sockets last as long as it is held."""
        self._pending.clear()
        self._process_group = None

    def _fail(self, name: str, error: RuntimeError) -> NoReturn:
        if isinstance(error, torch.OutOfMemoryError | NotImplementedError):
            raise error
        self.failure = (
            f"{name} failed on rank {self.rank} of {self.size}. Another rank has probably died, "
            f"left, or not made the same call in time. torch reports: {error}"
        )
        raise CollectiveError(self.failure) from error
