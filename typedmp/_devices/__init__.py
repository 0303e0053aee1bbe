"""Getting a batch onto an accelerator, and the one walker over a batch's structure."""

from typedmp._devices.moving import to_device
from typedmp._devices.select import check_device, present_device
from typedmp._devices.structure import map_leaves
from typedmp._devices.transfer import DeviceTransfer, make_transfer

__all__ = [
    "DeviceTransfer",
    "check_device",
    "make_transfer",
    "map_leaves",
    "present_device",
    "to_device",
]
