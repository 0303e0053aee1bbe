"""What pipes need of torch's record of the current worker."""

import threading
from typing import Any

from torch.utils.data._utils import worker

# Any: the record is a private global, and its class differs between torch's versions.
_worker: Any = worker


def in_worker_process() -> bool:
    info = _worker.get_worker_info()
    return info is not None and getattr(info, "worker_method", None) != "thread"


class _SoleWorker:
    """While any thread is inside it, `get_worker_info()` describes worker 0 of 1."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._depth = 0
        self._real: Any = None
        self._sole: object = None

    def __enter__(self) -> None:
        with self._lock:
            self._depth += 1
            if self._depth > 1:
                return
            if self._real is not _worker._worker_info:
                real = self._real = _worker._worker_info
                self._sole = real and _worker.WorkerInfo(
                    id=0, num_workers=1, seed=real.seed - real.id, dataset=real.dataset
                )
            _worker._worker_info = self._sole

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._depth -= 1
            if self._depth == 0:
                _worker._worker_info = self._real


as_sole_worker = _SoleWorker()
