"""How much of a batch's time was spent computing."""

from collections.abc import Callable

_WORTH_MEASURING_SECONDS = 0.001


class CpuTimer:
    """Reading the clock is a system call, so very short batches count as all computing."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self.always = False
        self._clock = clock
        self._reading: float | None = None
        self._measures = True

    def start(self, *, since_last: bool = False) -> None:
        """With `since_last`, what the clock counted between two batches goes to the second."""
        if self._measures and not (since_last and self._reading is not None):
            self._reading = self._clock()

    def stop(self, seconds: float) -> float:
        """The processor time of a batch that took this long."""
        before, self._measures = self._reading, self.always or seconds > _WORTH_MEASURING_SECONDS
        if before is None:
            return seconds
        now = self._clock()
        self._reading = now if self._measures else None
        return now - before
