"""Decides when a pool of fixed size sends several small batches in one message.

Where batches and steps both take a millisecond or so, much of the time goes into waking processes.
Bundles divide that cost, but need more batches in flight than `prefetch_factor` gives.
"""

from collections.abc import Callable

from typedmp._engine.stats import Meter

BUNDLE = 16
"""Batches in one message. Each worker then has two bundles in hand."""

_BATCHES_TO_JUDGE_BY = 24
_SHORT_SECONDS = 0.002
_SMALL_BYTES = 256 << 10


class BundlingTest:
    """Looks at each run of batches of one epoch, to see whether bundles pay."""

    def __init__(self, meter: Meter, is_allowed: Callable[[], bool]) -> None:
        self._meter, self._is_allowed = meter, is_allowed
        self._before = self._sums()

    def is_worthwhile(self) -> bool | None:
        """None until the next run of batches has been delivered."""
        if self._meter.totals.batches - self._before[0] < _BATCHES_TO_JUDGE_BY:
            return None
        before, self._before = self._before, self._sums()
        batches, loading, step, nbytes = (a - b for a, b in zip(self._before, before, strict=True))
        is_short = max(loading, step) < _SHORT_SECONDS * batches
        return is_short and nbytes < _SMALL_BYTES * batches and self._is_allowed()

    def _sums(self) -> tuple[int, float, float, int]:
        totals = self._meter.totals
        loading = totals.fetch_seconds + totals.collate_seconds + totals.send_seconds
        return totals.batches, loading, totals.consume_seconds, totals.nbytes
