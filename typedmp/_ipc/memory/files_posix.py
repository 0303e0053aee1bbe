"""The system calls behind `SharedFile` on Linux and macOS."""

# ruff: noqa: E402  (the assertion comes first, so that checkers for other platforms stop at it)

import sys

assert sys.platform != "win32"

import contextlib
import fcntl
import mmap
import os
import weakref
from collections.abc import Callable, Generator
from functools import partial
from multiprocessing import reduction
from typing import Any

import numpy as np

from typedmp._ipc.memory.native import map_memory, window_at
from typedmp._ipc.memory.regions import KEY_SIZE, RegionSource
from typedmp._ipc.memory.segment import open_nameless
from typedmp._ipc.sockets import lender
from typedmp._ipc.sockets.descriptors import Descriptor

# Below this size, copying is quicker than changing the page tables.
_MAPPED_FROM_BYTES = 256 << 10
# Linux allows a process 65,530 mappings, and the rest of the program needs some.
_MOST_MAPPINGS = 8192
_NO_REGION = bytes(KEY_SIZE)

create = open_nameless
read = os.pread
write = os.pwrite

# No WeakSet, whose callback is Python code, in which a Ctrl-C would be dropped.
_mappings: set[weakref.ref[mmap.mmap]] = set()


def private_copy(descriptor: int, offset: int, size: int) -> memoryview:
    if size >= _MAPPED_FROM_BYTES and len(_mappings) < _MOST_MAPPINGS:
        before = offset % mmap.PAGESIZE
        with contextlib.suppress(OSError):  # not every file system can be mapped
            address, mapping = map_memory(
                descriptor, before + size, copy_on_write=True, offset=offset - before
            )
            _mappings.add(weakref.ref(mapping, _mappings.discard))
            return window_at(address + before, size, owner=mapping)
    copy = np.empty(size, np.uint8).data
    done = 0
    while done < size:
        count = os.preadv(descriptor, [copy[done : done + (1 << 30)]], offset + done)
        if not count:
            raise EOFError("the file was cut short while it was in use")
        done += count
    return copy


@contextlib.contextmanager
def locked(descriptor: int) -> Generator[None]:
    # Not flock, whose lock all processes that inherited the descriptor would hold together.
    try:
        fcntl.lockf(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        fcntl.lockf(descriptor, fcntl.LOCK_UN)


def send(descriptor: int) -> Callable[[], int]:
    return partial(_detach, reduction.DupFd(descriptor))


def _detach(duplicate: Any) -> int:  # Any: each start method has its own class
    descriptor: int = duplicate.detach()
    os.set_inheritable(descriptor, False)
    return descriptor


def offer(descriptor: int) -> Callable[[], int]:
    # DupFd serves only processes with this one's authkey, which torchrun's ranks do not have.
    return partial(_fetch, lender.lend(RegionSource(_NO_REGION, 0, Descriptor(os.dup(descriptor)))))


def _fetch(loan_key: lender.LoanKey) -> int:
    fetched = lender.fetch(loan_key, _NO_REGION, 0)
    return os.dup(fetched.descriptor.number)
