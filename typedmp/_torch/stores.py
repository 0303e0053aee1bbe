"""A part of the ranks' key-value store that no earlier run of the job has written to.

torchrun's store outlives the ranks that it restarts, with all their keys. The number of restarts
cannot tell the runs apart, because each machine's agent counts only its own failures.
"""

import time
import uuid
from typing import Any

import torch.distributed

# Any: torch leaves its stores untyped, and some builds leave them out.
_dist: Any = torch.distributed

_LONGEST_PAUSE_SECONDS = 0.05


def unused_prefix(store: Any, rank: int, size: int) -> str:  # Any: as above
    """A new prefix for keys, the same on all `size` ranks. Each of them must make this call.

    Rank 0 makes the prefix up. Any key that the others know beforehand could hold an old one, so
    each draws a number that has never been drawn, and rank 0 answers under that number.
    """
    if rank:
        prefix: str = store.get(f"answer {store.add('asked', 1)}").decode()
        store.add(f"{prefix}/told", 1)
        return prefix
    prefix, pause = f"typedmp/{uuid.uuid4().hex}", 0.0005
    deadline = time.monotonic() + store.timeout.total_seconds()
    while (told := store.add(f"{prefix}/told", 0)) < size - 1:
        if time.monotonic() > deadline:
            raise _dist.DistStoreError(f"only {told + 1} of {size} ranks came in {store.timeout}")
        # Ranks of an earlier run may have asked too. They never say that they were told.
        if numbers := range(store.add("answered", 0) + 1, store.add("asked", 0) + 1):
            for number in numbers:
                store.set(f"answer {number}", prefix)
            store.add("answered", len(numbers))
        time.sleep(pause := min(2 * pause, _LONGEST_PAUSE_SECONDS))
    return prefix
