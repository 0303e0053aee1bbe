"""Runs a loader under a stand-in for training, and checks what it delivers."""

import contextlib
import gc
import itertools
import multiprocessing
import statistics
import time
from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass
from typing import TypeAlias

import torch

import typedmp
from benchmarks.race import WrongBatches
from benchmarks.training.workloads import Workload
from benchmarks.workloads import Samples
from typedmp._cli.bench.batches import tensors_in
from typedmp._cli.bench.timing import usable_cores

_ROUNDS_WITHOUT_A_STEP = 3


@dataclass(frozen=True)
class Job:
    """A workload with its data."""

    workload: Workload
    dataset: Samples

    def epochs(self) -> Iterable[int]:
        return itertools.count() if self.workload.step_seconds else [0]


Load: TypeAlias = Callable[[Job], Generator[object]]
"""Builds a loader, and yields the batches of the job's epochs, each in a new order."""


def loading_with(loader_class: Callable[..., Iterable[object]], **options: object) -> Load:
    """For a loader that takes torch's arguments."""

    def load(job: Job) -> Generator[object]:
        loader = loader_class(job.dataset, job.workload.batch_size, shuffle=True, **options)
        with loader if isinstance(loader, typedmp.DataLoader) else contextlib.nullcontext():
            for _ in job.epochs():
                yield from loader

    return load


def share(load: Load, job: Job, seconds: float) -> float:
    """The share of the time in steps or, with no step, of the rate of bare `__getitem__` calls."""
    if job.workload.step_seconds:
        in_steps, total = train(load, job, seconds)
        return in_steps / total
    rounds = range(_ROUNDS_WITHOUT_A_STEP)
    return statistics.median(_bare_seconds(job) / train(load, job, None)[1] for _ in rounds)


def train(load: Load, job: Job, seconds: float | None) -> tuple[float, float]:
    """The seconds in steps and in all, from building the loader until `seconds` or the end."""
    gc.collect()
    indices: list[int] = []
    in_steps, start = 0.0, time.perf_counter()
    now = start
    with contextlib.closing(load(job)) as batches:
        for batch in batches:
            began = time.perf_counter()
            values, labels = tensors_in(batch)
            arrived = labels.numpy()
            if (values.numpy().reshape(len(arrived), -1)[:, -1] != arrived).any():
                raise WrongBatches("a batch's samples do not match its indices")
            indices += arrived.tolist()
            time.sleep(job.workload.step_seconds)
            now = time.perf_counter()
            in_steps += now - began
            if seconds is not None and now - start > seconds:
                break
    _check_epochs(indices, len(job.dataset), whole=seconds is None)
    return in_steps, now - start


def _check_epochs(indices: list[int], length: int, *, whole: bool) -> None:
    for first in range(0, len(indices), length):
        epoch = indices[first : first + length]
        if len(set(epoch)) != len(epoch):
            raise WrongBatches("a sample came twice in an epoch")
    if not indices or (whole and len(indices) != length):
        raise WrongBatches("the epoch did not give every sample")


def _bare_seconds(job: Job) -> float:
    """How long one process for each core takes to make an epoch's samples, and to drop them."""
    cores, start = usable_cores(), time.perf_counter()
    parts = (range(core, len(job.dataset), cores) for core in range(cores))
    processes = [multiprocessing.Process(target=_fetch, args=(job.dataset, p)) for p in parts]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    if any(process.exitcode for process in processes):
        raise WrongBatches("a sample could not be made")
    return time.perf_counter() - start


def _fetch(dataset: Samples, indices: range) -> None:
    torch.set_num_threads(1)
    for index in indices:
        dataset[index]
