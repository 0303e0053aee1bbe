"""Makes a Linux process keep the rules of macOS. Python imports this at start-up.

It cannot supply the calls that only macOS has, such as kqueue. So typedmp is told that the platform
is neither Linux nor macOS, and takes the branches that macOS shares with every other Unix.
"""

import builtins
import errno
import multiprocessing.context
import os
import socket
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

OUR_MODULES = "typedmp.", "tests."
DESCRIPTORS = 256
SOCKET_BUFFER_BYTES = 8192
MOST_BYTES_IN_A_SEND = 2**31 - 1
MOST_BYTES_IN_A_SOCKET_PATH = 103
MISSING_FROM_OS = "memfd_create", "pidfd_open", "posix_fallocate", "sched_getaffinity", "eventfd"


class OtherUnix(ModuleType):
    """What `import sys` gives typedmp and its tests. torch and the rest must still see Linux."""

    platform = "unix"

    def __getattr__(self, name: str) -> object:
        return getattr(sys, name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(sys, name, value)


replace: Callable[[object, str, object], None] = setattr


def hide_linux_from_typedmp() -> None:
    real_import, other_unix = builtins.__import__, OtherUnix("sys")

    # Any: the arguments are passed on as they came.
    def import_module(name: str, globals: Any = None, *more: Any, **options: Any) -> ModuleType:
        if name == "sys" and globals and globals.get("__name__", "").startswith(OUR_MODULES):
            return other_unix
        return real_import(name, globals, *more, **options)

    replace(builtins, "__import__", import_module)


def guard(method: str, check: Callable[..., None]) -> None:
    """Have `check` see the arguments of a socket method first."""
    real = getattr(socket.socket, method)

    def guarded(self: socket.socket, *arguments: object) -> object:
        check(self, *arguments)
        return real(self, *arguments)

    replace(socket.socket, method, guarded)


def refuse(code: int) -> OSError:
    return OSError(code, f"{os.strerror(code)} (a rule of macOS)")


def check_send(_: socket.socket, data: bytes, *__: object) -> None:
    if memoryview(data).nbytes > MOST_BYTES_IN_A_SEND:
        raise refuse(errno.EINVAL)


def check_sendmsg(_: socket.socket, buffers: list[bytes], *__: object) -> None:
    if sum(memoryview(data).nbytes for data in buffers) > MOST_BYTES_IN_A_SEND:
        raise refuse(errno.EINVAL)


def check_address(_: socket.socket, address: object) -> None:
    if isinstance(address, str | bytes):
        path = os.fsencode(address)
        if path.startswith(b"\0"):  # Linux's abstract addresses
            raise refuse(errno.ENOENT)
        if len(path) > MOST_BYTES_IN_A_SOCKET_PATH:
            raise OSError("AF_UNIX path too long")


def restrict_sockets() -> None:
    real_init = socket.socket.__init__

    def init(self: socket.socket, *arguments: Any, **options: Any) -> None:
        real_init(self, *arguments, **options)
        if self.family.name != "AF_UNIX":
            return
        if self.type == socket.SOCK_SEQPACKET:
            self.close()
            raise refuse(errno.EPROTONOSUPPORT)
        # Linux doubles what it is asked for.
        self.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SOCKET_BUFFER_BYTES // 2)

    replace(socket.socket, "__init__", init)
    guard("send", check_send)
    guard("sendall", check_send)
    guard("sendmsg", check_sendmsg)
    guard("bind", check_address)


def default_to_spawn() -> None:
    # Not `set_start_method`, which would make a program's own call of it an error.
    default = vars(multiprocessing.context)["_default_context"]
    replace(default, "_default_context", multiprocessing.get_context("spawn"))
    replace(multiprocessing, "get_all_start_methods", lambda: ["spawn", "fork", "forkserver"])


if sys.platform == "linux":
    import resource

    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (DESCRIPTORS, hard_limit))
    for missing in MISSING_FROM_OS:
        if hasattr(os, missing):
            delattr(os, missing)
    hide_linux_from_typedmp()
    restrict_sockets()
    default_to_spawn()
