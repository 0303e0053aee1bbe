"""Four ways to load the same shuffled batches. Each gives a function that reads one epoch."""

import importlib
import logging
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from benchmarks.training.workloads import Photos
from benchmarks.workloads import TYPEDMP

ray: Any = importlib.import_module("ray")  # Any: Ray makes an actor's methods at run time

BATCH_SIZE = 64
# Ray Data alone reserves the node's CPUs, so that the others' actors can stay between its turns.
NO_RESERVATION = {"num_cpus": 0, "resources": {"loading": 0.01}}

Batch: TypeAlias = tuple[Tensor, Tensor]
Epoch: TypeAlias = Callable[[], Iterable[Batch]]


def local_workers(photos: Photos, workers: int, **options: object) -> Epoch:
    loader: Any = TYPEDMP(  # Any: it yields a `Batch`
        photos, BATCH_SIZE, shuffle=True, num_workers=workers, persistent_workers=True, **options
    )
    return lambda: loader


def ray_workers(photos: Photos, workers: int) -> Epoch:
    return local_workers(photos, workers, worker_method="ray", ray_options=NO_RESERVATION)


class _Loader:
    """All that a bare actor or one of Ray Data's tasks does."""

    def __init__(self, photos: Photos) -> None:
        self._photos = photos

    def load(self, indices: Iterable[int]) -> dict[str, NDArray[np.generic]]:
        torch.set_num_threads(1)
        images, labels = zip(*(self._photos[int(each)] for each in indices), strict=True)
        return {"images": torch.stack(images).numpy(), "labels": np.array(labels)}


def bare_actors(photos: Photos, workers: int) -> Epoch:
    """Each has two calls in hand. Batches are taken as they come, and copied to be writable."""
    kind = ray.remote(_Loader).options(**NO_RESERVATION, enable_task_events=False)
    actors = [kind.remote(photos) for _ in range(workers)]

    def epoch() -> Iterator[Batch]:
        waiting = list(torch.randperm(len(photos)).numpy().reshape(-1, BATCH_SIZE))
        running = {
            actor.load.remote(waiting.pop()): actor for actor in (actors * 2)[: len(waiting)]
        }
        while running:
            [ready], _ = ray.wait(list(running))
            actor = running.pop(ready)
            if waiting:
                running[actor.load.remote(waiting.pop())] = actor
            batch = ray.get(ready)
            yield torch.as_tensor(batch["images"].copy()), torch.as_tensor(batch["labels"].copy())

    return epoch


def _load_rows(photos: object, rows: dict[str, Iterable[int]]) -> dict[str, NDArray[np.generic]]:
    return _Loader(ray.get(photos)).load(rows["id"])


def ray_data(photos: Photos, workers: int) -> Epoch:
    """One block for each batch, on as many tasks as the node has CPUs, and in no fixed order."""
    data: Any = importlib.import_module("ray.data")  # Any: as above
    data.DataContext.get_current().enable_progress_bars = False
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    stored = ray.put(photos)

    def load(rows: dict[str, Iterable[int]]) -> dict[str, NDArray[np.generic]]:
        return _load_rows(stored, rows)

    def epoch() -> Iterator[Batch]:
        indices = data.range(len(photos), override_num_blocks=len(photos) // BATCH_SIZE)
        loaded = indices.map_batches(load, batch_size=None)
        for batch in loaded.iter_torch_batches(batch_size=BATCH_SIZE, device="cpu"):
            yield batch["images"], batch["labels"]

    return epoch


RIVALS: dict[str, Callable[[Photos, int], Epoch]] = {
    "typedmp, local workers": local_workers,
    "typedmp on Ray": ray_workers,
    "bare Ray actors": bare_actors,
    "Ray Data": ray_data,
}
