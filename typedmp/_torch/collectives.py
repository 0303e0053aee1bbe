"""Keeps code that runs on one rank only from starting a collective, which would never be met."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch.utils._python_dispatch import TorchDispatchMode

from typedmp._torch.groups import place_in_world


class _WithoutCollectives(TorchDispatchMode):  # type: ignore[no-untyped-call]  # torch's hook
    def __torch_dispatch__(
        self,
        func: Callable[..., object],
        types: object,
        args: Sequence[object] = (),
        kwargs: Mapping[str, object] | None = None,
    ) -> object:
        if "c10d" in getattr(func, "namespace", ""):
            raise RuntimeError(f"{func} needs the other ranks")
        return func(*args, **kwargs or {})


def without_collectives() -> contextlib.AbstractContextManager[object]:
    """For this thread. Outside a process group it does nothing, since its first use is slow."""
    mode: Any = _WithoutCollectives  # Any: torch has not annotated it
    stopping: contextlib.AbstractContextManager[object] = mode()
    return stopping if place_in_world()[1] > 1 else contextlib.nullcontext()
