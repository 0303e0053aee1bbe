"""Getting a batch onto an accelerator, and the one walker over a batch's structure."""

from typedmp._devices.moving import to_device
from typedmp._devices.select import check_device, present_device
from typedmp._devices.structure import (
    children,
    field_names,
    map_leaves,
    rebuild_mapping,
    rebuild_sequence,
)
from typedmp._devices.transfer import DeviceTransfer, make_transfer

__all__ = [
    "DeviceTransfer",
    "check_device",
    "children",
    "field_names",
    "make_transfer",
    "map_leaves",
    "present_device",
    "rebuild_mapping",
    "rebuild_sequence",
    "to_device",
]
