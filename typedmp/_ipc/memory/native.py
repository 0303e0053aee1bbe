"""Raw addresses and the system calls that map them. All use of ctypes is here."""

import ctypes
import functools
import mmap
import os
import sys
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

Mapping: TypeAlias = tuple[int, mmap.mmap]
"""An address, and the object that keeps it mapped. No Python code runs when that object dies, so a
Ctrl-C can neither leak the mapping nor be lost."""

# One type for every length: ctypes is slow to make a new one.
_BYTES = ctypes.c_char * (1 << 48)

# These have the same value wherever they are used, and Python does not export them.
_MAP_FIXED = 0x10
_MADV_POPULATE_WRITE = 23
_MFD_CLOEXEC = 1
_VM_INHERIT_COPY = 1

_CANNOT_MAP = "cannot map {} bytes of shared memory"

copy_memory: Callable[[int, int | bytes, int], object] = ctypes.memmove
"""`copy_memory(to_address, from_address_or_bytes, nbytes)`."""


def memory_at(address: int, nbytes: int) -> memoryview:
    """The bytes at `address`. The caller keeps them valid."""
    return memoryview(_BYTES.from_address(address)).cast("B")[:nbytes]


def window_at(address: int, nbytes: int, *, owner: object) -> memoryview:
    """The bytes at `address`. They, and any tensor or array on them, keep `owner` alive."""
    window = memory_at(address, nbytes)
    vars(window.obj)["owner"] = owner
    return window


def _address_of(mapping: mmap.mmap) -> int:
    return np.frombuffer(mapping, np.uint8).ctypes.data


if sys.platform == "win32":

    def map_memory(source: int | str, size: int, *, copy_on_write: bool) -> Mapping:
        """Map the memory of that name, which Windows creates if there is none."""
        access = mmap.ACCESS_COPY if copy_on_write else mmap.ACCESS_WRITE
        mapping = mmap.mmap(-1, size, tagname=str(source), access=access)
        return _address_of(mapping), mapping

else:

    def map_memory(
        source: int | str, size: int, *, copy_on_write: bool, offset: int = 0
    ) -> Mapping:
        """Map the file behind a descriptor.

        Python's mmap would keep a descriptor open for each mapping of a file. So it only reserves
        the addresses, and the file is laid over them.
        """
        try:
            reserved = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE, prot=mmap.PROT_READ)
        except OSError as error:
            raise OSError(error.errno, f"{_CANNOT_MAP.format(size)}: {error.strerror}") from None
        sharing = mmap.MAP_PRIVATE if copy_on_write else mmap.MAP_SHARED
        _map_over(address := _address_of(reserved), size, sharing, int(source), offset)
        return address, reserved

    def _map_over(address: int, size: int, sharing: int, descriptor: int, offset: int) -> None:
        access = mmap.PROT_READ | mmap.PROT_WRITE
        mapped: int = libc().mmap(address, size, access, sharing | _MAP_FIXED, descriptor, offset)
        _checked(mapped, _CANNOT_MAP.format(size))

    def _checked(result: int, failure: str) -> int:
        if result == -1:
            code = ctypes.get_errno()
            raise OSError(code, f"{failure}: {os.strerror(code)}")
        return result

    @functools.cache
    def libc() -> ctypes.CDLL:
        """The C library, with the types of the calls that take pointers."""
        library = ctypes.CDLL(None, use_errno=True)
        pointer, size, number = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
        library.mmap.restype = ctypes.c_ssize_t
        library.mmap.argtypes = (pointer, size, number, number, number, ctypes.c_int64)
        library.madvise.argtypes = (pointer, size, number)
        return library

    def open_memfd() -> int:
        """A new nameless file in memory, on Linux. conda's Python lacks `os.memfd_create`."""
        return _checked(libc().memfd_create(b"typedmp", _MFD_CLOEXEC), "cannot create a memfd")


def make_copy_on_write(address: int, size: int, descriptor: int) -> None:
    """Turn a shared mapping into one that a fork copies, in one step and at the same address."""
    if sys.platform == "darwin":  # it refuses private mappings of POSIX shared memory
        arguments = ctypes.c_void_p(address), ctypes.c_size_t(size), _VM_INHERIT_COPY
        _checked(libc().minherit(*arguments), "cannot make shared memory private")
    elif sys.platform != "win32":
        _map_over(address, size, mmap.MAP_PRIVATE, descriptor, 0)


def prefault(address: int, nbytes: int) -> None:
    """Map these bytes' pages in one call, which is far cheaper than one fault for each."""
    if sys.platform == "linux":
        # Kernels before 5.14 refuse the advice, and then fault the pages in as usual.
        libc().madvise(address, nbytes, _MADV_POPULATE_WRITE)


def release_free_heap() -> None:
    """Give the pages that `malloc` holds in reserve back to the system. Only glibc can."""
    if sys.platform == "linux" and hasattr(libc(), "malloc_trim"):
        libc().malloc_trim(ctypes.c_size_t(0))
