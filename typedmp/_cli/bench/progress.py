"""A progress bar on standard error, drawn only on a terminal."""

import shutil
import sys
import time
from typing import Self

_BAR_WIDTH = 24
_REDRAW_SECONDS = 0.1


class Progress:
    """Shows a known number of passes, and how far the current one has come."""

    def __init__(self, passes: int) -> None:
        self._visible = sys.stderr.isatty()
        self._passes = passes
        self._finished = -1
        self._label = ""
        self._drawn_at = 0.0
        self._drawn_width = 0

    def start_pass(self, label: str) -> None:
        self._finished += 1
        self._label, self._drawn_at = label, 0.0
        self.update(0.0)

    def update(self, fraction_of_pass: float) -> None:
        if not self._visible or time.monotonic() - self._drawn_at < _REDRAW_SECONDS:
            return
        self._drawn_at = time.monotonic()
        done = min((self._finished + fraction_of_pass) / self._passes, 1)
        self._draw(f"[{'#' * round(done * _BAR_WIDTH):{_BAR_WIDTH}}] {done:4.0%} {self._label}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._visible:
            self._draw("")

    def _draw(self, line: str) -> None:
        line = line[: shutil.get_terminal_size().columns - 1]
        print(f"\r{line:{self._drawn_width}}\r", end="", file=sys.stderr, flush=True)
        self._drawn_width = len(line)
