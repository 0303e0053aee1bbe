"""Where a loader's time goes."""

import math
from dataclasses import dataclass


@dataclass(slots=True)
class Counters:
    """The running totals behind `LoaderStats`."""

    batches: int = 0
    samples: int = 0
    skipped: int = 0
    restarts: int = 0
    wait_seconds: float = 0.0
    consume_seconds: float = 0.0
    fetch_seconds: float = 0.0
    collate_seconds: float = 0.0
    send_seconds: float = 0.0


@dataclass(frozen=True, kw_only=True)
class LoaderStats:
    """Totals since the loader was made. `str()` names the bottleneck and what to change."""

    batches: int
    """Batches delivered."""
    samples: int
    """Samples in those batches."""
    skipped: int
    """Samples dropped under `skip_errors`."""
    restarts: int
    """Workers replaced under `worker_restarts`."""
    wait_seconds: float
    """Time that the consumer spent inside `next()`."""
    consume_seconds: float
    """Time that the consumer spent between calls of `next()`."""
    fetch_seconds: float
    """Time in the dataset, summed over workers."""
    collate_seconds: float
    """Time in `collate_fn`, summed over workers."""
    send_seconds: float
    """Time spent packing batches for the consumer, summed over workers."""
    shared_memory_bytes: int
    """The size of the running workers' slots now."""
    workers: int
    """The loader's `num_workers`."""

    def __str__(self) -> str:
        if not self.batches:
            return "no batches yet"
        waiting = self.wait_seconds / ((self.wait_seconds + self.consume_seconds) or 1)
        done = f"{self.batches} batches, waiting {waiting:.0%} of the time"
        return f"{done}; {self._advice(waiting)}"

    def _advice(self, waiting: float) -> str:
        if waiting < 0.1:
            return "the bottleneck is the training step: nothing to change in the loader"
        working = self.fetch_seconds + self.collate_seconds + self.send_seconds
        if working < 0.25 * self.wait_seconds * max(self.workers, 1):
            keep = ", or set persistent_workers=True" if self.workers else ""
            return f"the bottleneck is overhead per batch and epoch: raise batch_size{keep}"
        seconds, stage, remedy = max(
            (self.fetch_seconds, "fetch", "make the dataset cheaper"),
            (self.collate_seconds, "collate", "use smaller dtypes or a cheaper collate_fn"),
            (self.send_seconds, "send", "return a few large tensors, not many objects"),
        )
        enough = math.ceil(working / self.consume_seconds) if self.consume_seconds else 0
        target = f" to {enough}" if self.workers < enough <= 64 else ""
        share = f"{seconds / working:.0%} of loading"
        return f"the bottleneck is {stage} ({share}): raise num_workers{target}, or {remedy}"
