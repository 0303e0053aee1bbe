"""Which devices exist, and which backend serves each."""

import warnings

import torch

from typedmp._devices.backend import Backend, BlockingBackend
from typedmp._devices.cuda import CudaBackend


def present_device(device: torch.device | str) -> torch.device:
    """`device` as a `torch.device`. Raises if this machine lacks it; initialises nothing."""
    try:
        parsed = torch.device(device)
    except RuntimeError as error:
        raise ValueError(f"device={device!r} does not name a device: {error}") from None
    except TypeError:
        raise TypeError(f"device must be a torch.device or a string, not {device!r}") from None
    if parsed.type in ("cpu", "meta"):
        return parsed
    module = getattr(torch, parsed.type, None)
    count: int = module.device_count() if module and hasattr(module, "device_count") else 0
    if count <= (parsed.index or 0):
        raise RuntimeError(
            f"device {str(parsed)!r} is not available: torch {torch.__version__} "
            f"finds {count or 'no'} {parsed.type} device{'' if count == 1 else 's'} here"
        )
    return parsed


def pinning_device(pin_memory_device: str) -> torch.device | None:
    """The accelerator to pin for, or None, with torch's warning, if memory cannot be pinned."""
    if pin_memory_device:
        _warn(
            "pin_memory_device is deprecated, the current accelerator will be used as the device,"
            f"ignore pin_memory_device='{pin_memory_device}'."
        )
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    # torch's wording, which programs filter by.
    if accelerator is None:
        _warn(
            "'pin_memory' argument is set as true but no accelerator is found, "
            "then device pinned memory won't be used."
        )
    elif accelerator.type == "mps":
        _warn(
            "'pin_memory' argument is set as true but not supported on MPS now, "
            "device pinned memory won't be used."
        )
        return None
    return accelerator


def backend_for(device: torch.device) -> Backend:
    return CudaBackend(device) if device.type == "cuda" else BlockingBackend(device)


def _warn(message: str) -> None:
    warnings.warn(message, UserWarning, stacklevel=2)
