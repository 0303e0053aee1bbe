"""What processes need to work together: shared memory, sockets, pickling, starting and stopping."""

from typedmp._ipc.memory.files import FileOffer, SharedFile, send_by
from typedmp._ipc.memory.private_folder import open_private
from typedmp._ipc.memory.regions import (
    KEY_SIZE,
    Attachment,
    Region,
    make_shared,
    map_region,
    reduce_storage,
)
from typedmp._ipc.memory.segment import Segment, Ticket, backing, discard, window_at
from typedmp._ipc.memory.usage import anonymous_bytes, unshared_anonymous_bytes
from typedmp._ipc.pickling.classes import RelativePickler, dumps
from typedmp._ipc.pickling.devices import Shipped, has_transport, ship, transports
from typedmp._ipc.pickling.errors import Failure
from typedmp._ipc.pickling.payload import Shipment
from typedmp._ipc.pickling.tensors import TensorPickler, is_shareable, reduce_by_value
from typedmp._ipc.processes.lifeline import GRACE_SECONDS, Tripwire, watch_owner
from typedmp._ipc.sockets import descriptors, lender
from typedmp._ipc.sockets.channel import Channel, handed, keep_private, socket_pair
from typedmp._ipc.sockets.descriptors import MOST_AT_ONCE, Descriptor
from typedmp._ipc.sockets.lender import Escrow

__all__ = [
    "GRACE_SECONDS",
    "KEY_SIZE",
    "MOST_AT_ONCE",
    "Attachment",
    "Channel",
    "Descriptor",
    "Escrow",
    "Failure",
    "FileOffer",
    "Region",
    "RelativePickler",
    "Segment",
    "SharedFile",
    "Shipment",
    "Shipped",
    "TensorPickler",
    "Ticket",
    "Tripwire",
    "anonymous_bytes",
    "backing",
    "descriptors",
    "discard",
    "dumps",
    "handed",
    "has_transport",
    "is_shareable",
    "keep_private",
    "lender",
    "make_shared",
    "map_region",
    "open_private",
    "reduce_by_value",
    "reduce_storage",
    "send_by",
    "ship",
    "socket_pair",
    "transports",
    "unshared_anonymous_bytes",
    "watch_owner",
    "window_at",
]
