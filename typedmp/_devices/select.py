"""Which devices this machine has, and which is current. Nothing here initialises one."""

import warnings

import torch


def check_device(device: torch.device | str | None) -> None:
    """Raise unless `device` is None or one that this machine has."""
    if device is not None:
        present_device(device)


def present_device(device: torch.device | str | int) -> torch.device:
    """Return `device` as a `torch.device`, or raise if this machine lacks it."""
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


def with_index(device: torch.device) -> torch.device:
    """Turn "cuda" into the calling thread's current GPU, such as "cuda:1"."""
    if device.type in ("cpu", "meta", "mps") or ":" in str(device):
        return device
    module = getattr(torch, device.type)
    # Asking for the current device would initialise CUDA, and workers forked afterwards would
    # inherit that. Choosing a device initialises it too, so until then the first one is current.
    untouched = hasattr(module, "is_initialized") and not module.is_initialized()
    return torch.device(device.type, 0 if untouched else module.current_device())


def pinning_device(pin_memory_device: str) -> torch.device | None:
    """Return the accelerator to pin for, or warn and return None if memory cannot be pinned.

    The warnings have torch's wording, because programs filter them by it.
    """
    if pin_memory_device:
        _warn(
            "pin_memory_device is deprecated, the current accelerator will be used as the device,"
            f"ignore pin_memory_device='{pin_memory_device}'."
        )
    accelerator = torch.accelerator.current_accelerator(check_available=True)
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


def _warn(message: str) -> None:
    warnings.warn(message, UserWarning, stacklevel=2)
