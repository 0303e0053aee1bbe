"""torch's settings for a whole process or thread, which a fork copies and a new process lacks."""

import contextlib
import warnings
from collections.abc import Callable
from typing import Any

import torch

from typedmp._torch.collate import collate_map

_torch: Any = torch  # Any: most of these functions are untyped


def _flag(owner: object, name: str) -> tuple[Callable[[], object], Callable[[object], None]]:
    return lambda: getattr(owner, name), lambda value: setattr(owner, name, value)


def _matmul_precision() -> str:
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # torch 2.9 warns of it
        return torch.get_float32_matmul_precision()


def _added_collate_functions() -> dict[object, object]:
    """The entries of `default_collate_fn_map` that the program or a library has put there."""
    return {
        kind: function
        for kind, function in collate_map().items()
        if not str(getattr(function, "__module__", "")).startswith(("torch.", "typedmp."))
    }


# Any: each setting has a type of its own.
_SETTINGS: dict[str, tuple[Callable[[], object], Callable[[Any], object]]] = {
    "dtype": (_torch.get_default_dtype, _torch.set_default_dtype),
    "device": (_torch.get_default_device, _torch.set_default_device),
    "grad": (_torch.is_grad_enabled, _torch.set_grad_enabled),
    "deterministic": (_torch.get_deterministic_debug_mode, _torch.set_deterministic_debug_mode),
    "matmul": (_matmul_precision, _torch.set_float32_matmul_precision),
    "sharing": (
        _torch.multiprocessing.get_sharing_strategy,
        _torch.multiprocessing.set_sharing_strategy,
    ),
    "mkldnn": _flag(_torch.backends.mkldnn, "enabled"),
    "cudnn": _flag(_torch.backends.cudnn, "enabled"),
    "cudnn.benchmark": _flag(_torch.backends.cudnn, "benchmark"),
    "cudnn.deterministic": _flag(_torch.backends.cudnn, "deterministic"),
    "collate": (_added_collate_functions, lambda added: collate_map().update(added)),
}


def read() -> dict[str, object]:
    found: dict[str, object] = {}
    for name, (get, _) in _SETTINGS.items():
        with contextlib.suppress(RuntimeError):  # the precision was set for one backend alone
            found[name] = get()
    return found


def apply(wanted: dict[str, object]) -> None:
    now = read()
    for name, value in wanted.items():
        if now.get(name) != value:  # setting the default device, even to the CPU, slows every call
            _SETTINGS[name][1](value)
