"""The peak memory of this process and its descendants, where the system can tell it."""

import threading
from typing import Self

import psutil

_INTERVAL = 0.005


class PeakMemory:
    """Samples the total proportional set size (PSS) during a `with` block.

    PSS divides a shared page among the processes that map it, so the total counts it once.
    Sampling slows the processes down: do not time them meanwhile.
    """

    def __init__(self) -> None:
        self.bytes: int | None = None
        """The largest total seen, or None on a system that does not report PSS."""
        self._done = threading.Event()
        self._sampler = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self) -> Self:
        if _pss(psutil.Process()):
            self._sampler.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        if self._sampler.ident is not None:
            self._sampler.join()

    def _watch(self) -> None:
        root = psutil.Process()
        while True:
            # The parent is read first: after a child's exit it has that child's pages too.
            total = sum(map(_pss, [root, *root.children(recursive=True)]))
            self.bytes = max(self.bytes or 0, total)
            if self._done.wait(_INTERVAL):
                return


def _pss(process: psutil.Process) -> int:
    try:
        return getattr(process.memory_full_info(), "pss", 0)
    except psutil.Error:  # it has exited, or the system does not let us look
        return 0
