import random
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.queues import Queue
from multiprocessing.synchronize import Event
from typing import Any

from torch import Generator
from torch._utils import ExceptionWrapper as ExceptionWrapper
from torch.utils.data.dataset import Dataset

@dataclass(frozen=True, slots=True)
class WorkerInfo:
    """Which of a loader's workers this is, and its own copy of the dataset."""

    id: int
    num_workers: int
    seed: int
    dataset: Dataset[Any]
    # torch 2.9 lacks these two.
    rng: _RNG | None = None
    worker_method: str | None = "multiprocessing"

def get_worker_info() -> WorkerInfo | None:
    """Describe the worker that calls it. Outside a worker, return None."""

# The rest is private to torch, but other loaders build on it.

_worker_info: WorkerInfo | None

class ManagerWatchdog:
    manager_pid: int
    manager_dead: bool
    def __init__(self) -> None: ...
    def is_alive(self) -> bool: ...

@dataclass(frozen=True)
class _IterableDatasetStopIteration:
    worker_id: int

@dataclass(frozen=True)
class _ResumeIteration:
    seed: int | None = None

@dataclass(frozen=True, slots=True)
class _RNG:
    random_generator: random.Random
    torch_generator: Generator
    numpy_generator: object | None = None

def _generate_state(base_seed: int, worker_id: int) -> list[int]: ...
def _worker_loop(
    dataset_kind: int,
    dataset: Any,
    index_queue: Queue[Any],
    data_queue: Queue[Any],
    done_event: Event,
    auto_collation: bool,
    collate_fn: Callable[[Any], Any],
    drop_last: bool,
    base_seed: int,
    init_fn: Callable[[int], object] | None,
    worker_id: int,
    num_workers: int,
    persistent_workers: bool,
    shared_seed: int | None,
) -> None: ...
