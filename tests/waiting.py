"""Events and clocks that stand in for elapsed time, which a loaded machine stretches."""

import sys
import threading
import time
import traceback

from typedmp._engine.workers.processes import ProcessExecutor


def is_waiting_for_workers(thread):
    stack = traceback.walk_stack(sys._current_frames()[thread.ident])
    return any(frame.f_code is ProcessExecutor.sleep.__code__ for frame, _ in stack)


def during_the_next_wait(action):
    """Start a thread that does `action` once this one sleeps inside `next()`, and return it."""
    caller = threading.current_thread()

    def watch():
        while not is_waiting_for_workers(caller):
            time.sleep(0.005)
        action()

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    return watcher


class StallClock:
    """Stands in for the module `time`, so that a timeout runs out only while `is_stalled()`."""

    perf_counter = staticmethod(time.perf_counter)

    def __init__(self, is_stalled):
        self._is_stalled, self._now = is_stalled, 1.0

    def monotonic(self):
        self._now += 0.01 * self._is_stalled()
        return self._now
