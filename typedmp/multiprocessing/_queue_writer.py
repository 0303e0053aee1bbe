"""Writing a queue's messages in order, without ever blocking the caller."""

import multiprocessing.util
import threading
from collections import deque
from multiprocessing.synchronize import Lock

from typedmp.multiprocessing._connection import Connection, try_write, write
from typedmp.multiprocessing._wire import Outgoing

_LINGER_SECONDS = 1.0
# After a process has joined its children, as in the standard library.
_EXIT_PRIORITY = -5


class QueueWriter:
    """One process's side of a queue. It has a thread only while the pipe is, or just was, full."""

    def __init__(self, writer: Connection, lock: Lock) -> None:
        self.flush_at_exit = True
        self._writer = writer
        self._lock = lock
        self._changed = threading.Condition()
        self._backlog: deque[Outgoing] = deque()
        self._feeding = False
        self._closing = False

    def write_soon(self, message: Outgoing) -> None:
        with self._changed:
            if not self._backlog and self._lock.acquire(False):
                try:
                    if try_write(self._writer, message):
                        return
                finally:
                    self._lock.release()
            if not self._feeding:
                self._start_feeder()
            self._backlog.append(message)
            self._changed.notify_all()

    def close(self) -> None:
        """Close the pipe once the backlog has been written."""
        with self._changed:
            self._closing = True
            if not self._backlog:
                self._writer.close()
            self._changed.notify_all()

    def flush(self) -> None:
        if self.flush_at_exit:
            with self._changed:
                self._changed.wait_for(lambda: not self._backlog)

    def _start_feeder(self) -> None:
        at_exit = multiprocessing.util.Finalize(None, self.flush, exitpriority=_EXIT_PRIORITY)
        name = "typedmp-queue-feeder"
        threading.Thread(target=self._feed, args=(at_exit,), name=name, daemon=True).start()
        self._feeding = True

    def _feed(self, at_exit: "multiprocessing.util.Finalize[None]") -> None:
        try:
            while self._write_next():
                pass
        except BaseException as error:
            with self._changed:
                self._backlog.clear()
                self._stop_feeding()
            if not isinstance(error, BrokenPipeError):  # which means that no reader is left
                raise
        finally:
            at_exit.cancel()

    def _write_next(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._backlog or self._closing, _LINGER_SECONDS)
            if not self._backlog:
                self._stop_feeding()
                return False
        with self._lock:
            write(self._writer, self._backlog[0])
        with self._changed:
            # Only now, so that an empty backlog means that nothing can be overtaken.
            self._backlog.popleft()
            if not self._backlog:
                self._changed.notify_all()
        return True

    def _stop_feeding(self) -> None:
        self._feeding = False
        if self._closing:
            self._writer.close()
        self._changed.notify_all()
