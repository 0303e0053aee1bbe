"""A fork server for workers that has imported torch, so that each worker need not.

It is a second instance of the standard library's server. The program's own stays as it is.
"""

import functools
import importlib.machinery
import io
import os
import site
import sys
from multiprocessing import forkserver, reduction, spawn, util
from multiprocessing.context import set_spawning_popen
from multiprocessing.process import BaseProcess

from typedmp._ipc import cpython
from typedmp._ipc.forks import after_fork_in_child
from typedmp._ipc.processes.environment import Environment

_PRELOADED = ("numpy", "torch", "typedmp", "threadpoolctl")

if sys.platform == "win32":

    def use_our_fork_server(process: BaseProcess) -> None:
        pass

else:
    from multiprocessing import popen_forkserver
    from multiprocessing.context import ForkServerProcess

    def use_our_fork_server(process: BaseProcess) -> None:
        """Have a process come from our server, if it would come from the standard one."""
        if cpython.starts_like(process, ForkServerProcess):
            cpython.set_launcher(process, _Launcher)

    @functools.cache
    def our_fork_server() -> forkserver.ForkServer:
        """The server. It starts when it is first asked for a process, and ends with the program."""
        after_fork_in_child(our_fork_server.cache_clear)  # only its parent can watch over it
        server = forkserver.ForkServer()
        ours = _PRELOADED if all(map(_server_finds_the_same, _PRELOADED)) else ()
        # The program's come first, as its main module may set variables that torch reads.
        server.set_forkserver_preload([*cpython.fork_server_preload(), *ours])
        return server

    class _Launcher(popen_forkserver.Popen):
        """Asks our server for a process, and sends that process what it is to run."""

        _fds: list[int]

        def _launch(self, process_obj: BaseProcess) -> None:
            orders = io.BytesIO()
            set_spawning_popen(self)
            try:
                # The server's variables are old, and the child is about to import the main script.
                preparation = spawn.get_preparation_data(process_obj.name)
                for part in ({**preparation, "environment": Environment()}, process_obj):
                    reduction.dump(part, orders)
            finally:
                set_spawning_popen(None)
            self.sentinel, pipe = our_fork_server().connect_to_new_process(self._fds)
            # The pipe stays open: its end is how the child's `parent_process()` sees ours.
            self.finalizer = util.Finalize(self, _close, (pipe, self.sentinel))
            with open(pipe, "wb", closefd=False) as file:
                file.write(orders.getbuffer())
            self.pid = forkserver.read_signed(self.sentinel)


def _close(*descriptors: int) -> None:
    for descriptor in descriptors:
        os.close(descriptor)


def _server_finds_the_same(package: str) -> bool:
    """An older Python's server ignores this process's `sys.path`, and may find another copy."""
    ours = getattr(sys.modules.get(package), "__spec__", None)
    if ours is None or sys.version_info >= (3, 13, 1):
        return True
    folders = [os.getcwd(), *os.environ.get("PYTHONPATH", "").split(os.pathsep)]
    folders += [site.getusersitepackages(), *site.getsitepackages()]
    theirs = importlib.machinery.PathFinder.find_spec(package, folders)
    if theirs is None or theirs.origin is None:
        return True
    return bool(os.path.realpath(theirs.origin) == os.path.realpath(ours.origin))
