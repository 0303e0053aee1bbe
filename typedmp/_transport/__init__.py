"""A batch's way from a worker to the training process, through recycled shared memory."""

from typedmp._transport.arena import OWN_SLOT_BYTES, reserve, use_arena
from typedmp._transport.reader import Delivery, Packed, accept
from typedmp._transport.recycling import Recycler
from typedmp._transport.slots import SlotMap, SlotPool
from typedmp._transport.writer import Packer

__all__ = [
    "OWN_SLOT_BYTES",
    "Delivery",
    "Packed",
    "Packer",
    "Recycler",
    "SlotMap",
    "SlotPool",
    "accept",
    "reserve",
    "use_arena",
]
