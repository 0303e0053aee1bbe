"""Ends a child process when the process that started it has died, whatever the child is doing."""

import contextlib
import multiprocessing
import os
import select
import signal
import socket
import sys
import threading
import time
from multiprocessing.connection import wait

if sys.platform == "linux":
    import fcntl

GRACE_SECONDS = 0.6
"""How long a child may take to exit in order before it is killed."""


def exit_with(pid: int) -> None:
    """Exit this process soon after that one, which may not be its parent, has ended."""
    threading.Thread(target=_watch, args=(pid,), name="typedmp-lifeline", daemon=True).start()


def _watch(pid: int) -> None:
    try:
        _wait_for_exit(pid)
    except ProcessLookupError:
        pass
    except OSError:
        # Second best, since that process's other forked children keep this pipe open.
        parent = multiprocessing.parent_process()
        if parent is None:
            return
        wait([parent.sentinel])
    time.sleep(GRACE_SECONDS)
    os._exit(1)


def _wait_for_exit(pid: int) -> None:
    if sys.platform == "linux":
        if not hasattr(os, "pidfd_open"):
            raise OSError("this Python was built without pidfd_open")
        wait([os.pidfd_open(pid)])
    elif sys.platform == "darwin":
        its_exit = select.kevent(pid, select.KQ_FILTER_PROC, fflags=select.KQ_NOTE_EXIT)
        for event in select.kqueue().control([its_exit], 1):
            if event.flags & select.KQ_EV_ERROR:
                raise OSError(event.data, os.strerror(event.data))
    else:
        raise OSError("only the multiprocessing sentinel is available")


class Tripwire:
    """While armed, has Linux kill a process as soon as a socket's other end closes.

    The thread of `exit_with` needs the GIL, which code that is stuck in C may never give up.
    Nothing may be written to the socket, in either direction: that would trip it too.
    """

    def __init__(self, end: socket.socket | None, pid: int) -> None:
        descriptor = -1 if end is None else end.fileno()
        self._descriptor, self._pid = descriptor, pid
        self._works = False
        if sys.platform == "linux":
            with contextlib.suppress(OSError):  # some sandboxes have no such signals
                fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGKILL)
                flags = fcntl.fcntl(descriptor, fcntl.F_GETFL)
                fcntl.fcntl(descriptor, fcntl.F_SETFL, flags | os.O_ASYNC)
                self._hang_up = select.poll()
                self._hang_up.register(descriptor, select.POLLIN)
                self._works = True

    def arm(self) -> bool:
        """False if it is too late, because the other end has closed already."""
        if sys.platform == "linux" and self._works:
            fcntl.fcntl(self._descriptor, fcntl.F_SETOWN, self._pid)
            return not self._hang_up.poll(0)
        return True

    def disarm(self) -> None:
        """Let the process notice the closed socket by itself, and exit in order."""
        if sys.platform == "linux" and self._works:
            fcntl.fcntl(self._descriptor, fcntl.F_SETOWN, 0)
