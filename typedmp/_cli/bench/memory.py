"""The peak memory of this process and its descendants, where /proc can tell it."""

import contextlib
import os
import threading
from pathlib import Path
from typing import Self

_PROC = Path("/proc")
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
        if _pss(os.getpid()):
            self._sampler.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        if self._sampler.ident is not None:
            self._sampler.join()

    def _watch(self) -> None:
        while True:
            self.bytes = max(self.bytes or 0, sum(map(_pss, _family(os.getpid()))))
            if self._done.wait(_INTERVAL):
                return


def _family(root: int) -> list[int]:
    """Parents come first: one that is read after its child's exit has that child's pages too."""
    children: dict[int, list[int]] = {}
    for name in filter(str.isdigit, os.listdir(_PROC)):
        with contextlib.suppress(OSError, IndexError):  # it has exited
            parent = (_PROC / name / "stat").read_bytes().rpartition(b")")[2].split()[1]
            children.setdefault(int(parent), []).append(int(name))
    family = [root]
    for pid in family:
        family += children.pop(pid, [])
    return family


def _pss(pid: int) -> int:
    try:
        lines = (_PROC / str(pid) / "smaps_rollup").read_bytes().splitlines()
    except OSError:
        return 0
    return 1024 * sum(int(line.split()[1]) for line in lines if line.startswith(b"Pss:"))
