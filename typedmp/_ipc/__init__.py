"""What processes need to work together: shared memory, sockets, pickling, starting and stopping."""

from typedmp._ipc import cpython
from typedmp._ipc.attributes import (
    CONTAINERS,
    GENERATORS,
    Variable,
    attribute_paths,
    attributes_of,
    base_container,
    first_items,
    global_generators,
    length_of,
    prefixes_inside,
    shared_names,
    slots_of,
    variables_of,
)
from typedmp._ipc.cpython import thread_stack
from typedmp._ipc.finalizer import Finalizer
from typedmp._ipc.forks import after_fork_in_child, before_fork
from typedmp._ipc.launchers import local_ranks, other_ranks, slurm_cores_on_this_machine
from typedmp._ipc.machine import seconds_waiting_for_a_core, usable_cores, usable_memory
from typedmp._ipc.memory.files import FileOffer, SharedFile, send_by
from typedmp._ipc.memory.native import copy_memory, memory_at, release_free_heap, window_at
from typedmp._ipc.memory.passing import borrow_region, forget_inherited, inherit_region
from typedmp._ipc.memory.private_folder import open_private
from typedmp._ipc.memory.regions import (
    KEY_SIZE,
    RegionSource,
    make_shared,
    map_region,
    reduce_storage,
)
from typedmp._ipc.memory.segment import Segment, backing
from typedmp._ipc.memory.usage import anonymous_bytes, unshared_anonymous_bytes
from typedmp._ipc.pickling.classes import RelativePickler, dumps
from typedmp._ipc.pickling.devices import Exported, export, has_transport, transports
from typedmp._ipc.pickling.errors import CarriedError
from typedmp._ipc.pickling.other_machine import (
    BESIDE_FROM_BYTES,
    Parcel,
    PortablePickler,
    script_definitions,
    send_to_other_machines_by,
    stand_in_for_script,
    unpack,
)
from typedmp._ipc.pickling.payload import Payload
from typedmp._ipc.pickling.tensors import Reduced, TensorPickler, is_shareable, reduce_by_value
from typedmp._ipc.processes.lifeline import GRACE_SECONDS, exit_with
from typedmp._ipc.processes.logs import Levels, LogForwarder, handle_forwarded
from typedmp._ipc.processes.poller import Poller, Received
from typedmp._ipc.processes.stopping import (
    FINISH_SECONDS,
    Stoppable,
    await_exit,
    await_starved,
    is_leaving_for_ctrl_c,
    signal_name,
    stop_processes,
)
from typedmp._ipc.processes.worker_end import StopWorker, WorkerEnd
from typedmp._ipc.processes.worker_process import WorkerOrigin, WorkerProcess
from typedmp._ipc.sockets import lender
from typedmp._ipc.sockets.channel import Channel, Message
from typedmp._ipc.sockets.descriptors import (
    CAN_PASS_DESCRIPTORS,
    MOST_AT_ONCE,
    Descriptor,
    can_write_at_once,
    descriptor_limit,
    is_affordable,
    is_readable,
    receive_descriptors,
    send_descriptors,
)
from typedmp._ipc.sockets.lender import Claim, DescriptorSink, Lendable, LoanKey, LoanScope
from typedmp._ipc.sockets.pairs import socket_pair

__all__ = [
    "BESIDE_FROM_BYTES",
    "CAN_PASS_DESCRIPTORS",
    "CONTAINERS",
    "FINISH_SECONDS",
    "GENERATORS",
    "GRACE_SECONDS",
    "KEY_SIZE",
    "MOST_AT_ONCE",
    "CarriedError",
    "Channel",
    "Claim",
    "Descriptor",
    "DescriptorSink",
    "Exported",
    "FileOffer",
    "Finalizer",
    "Lendable",
    "Levels",
    "LoanKey",
    "LoanScope",
    "LogForwarder",
    "Message",
    "Parcel",
    "Payload",
    "Poller",
    "PortablePickler",
    "Received",
    "Reduced",
    "RegionSource",
    "RelativePickler",
    "Segment",
    "SharedFile",
    "StopWorker",
    "Stoppable",
    "TensorPickler",
    "Variable",
    "WorkerEnd",
    "WorkerOrigin",
    "WorkerProcess",
    "after_fork_in_child",
    "anonymous_bytes",
    "attribute_paths",
    "attributes_of",
    "await_exit",
    "await_starved",
    "backing",
    "base_container",
    "before_fork",
    "borrow_region",
    "can_write_at_once",
    "copy_memory",
    "cpython",
    "descriptor_limit",
    "dumps",
    "exit_with",
    "export",
    "first_items",
    "forget_inherited",
    "global_generators",
    "handle_forwarded",
    "has_transport",
    "inherit_region",
    "is_affordable",
    "is_leaving_for_ctrl_c",
    "is_readable",
    "is_shareable",
    "lender",
    "length_of",
    "local_ranks",
    "make_shared",
    "map_region",
    "memory_at",
    "open_private",
    "other_ranks",
    "prefixes_inside",
    "receive_descriptors",
    "reduce_by_value",
    "reduce_storage",
    "release_free_heap",
    "script_definitions",
    "seconds_waiting_for_a_core",
    "send_by",
    "send_descriptors",
    "send_to_other_machines_by",
    "shared_names",
    "signal_name",
    "slots_of",
    "slurm_cores_on_this_machine",
    "socket_pair",
    "stand_in_for_script",
    "stop_processes",
    "thread_stack",
    "transports",
    "unpack",
    "unshared_anonymous_bytes",
    "usable_cores",
    "usable_memory",
    "variables_of",
    "window_at",
]
