"""Grain and SPDL on the training workloads, and a short search for the best way to run each.

Both read straight on from one epoch into the next. Their threads take either single samples,
which gives the first batch soonest, or whole batches, which costs least.
"""

import itertools
from collections.abc import Generator, Iterator
from functools import partial
from importlib import import_module
from typing import Any

import torch

import typedmp
from benchmarks.peers.configurations import run_spdl, with_one_torch_thread
from benchmarks.training.measure import Job, Load, train
from typedmp._cli.bench.timing import usable_cores

MODULES = "grain", "spdl.pipeline"
_BATCHES_AHEAD = 32


def _grain(job: Job, threads: int, by_sample: bool) -> Iterator[object]:
    grain, size = import_module("grain"), job.workload.batch_size
    collate = import_module("torch.utils.data").default_collate
    source = grain.MapDataset.source(job.dataset).shuffle(seed=0)
    source = source.repeat(None if job.workload.step_seconds else 1)
    if by_sample:
        samples = source.to_iter_dataset(grain.ReadOptions(threads, _BATCHES_AHEAD * size))
        dataset = grain.experimental.ThreadPrefetchIterDataset(
            samples.batch(size, batch_fn=collate), prefetch_buffer_size=4
        )
    else:
        ahead = 2 * max(threads, 2)
        dataset = source.batch(size, batch_fn=collate).to_iter_dataset(
            grain.ReadOptions(threads, ahead)
        )
    batches = iter(dataset)
    try:
        yield from batches
    finally:
        batches.close()


def _spdl(job: Job, threads: int, by_sample: bool) -> Iterator[object]:
    dataset, size = job.dataset, job.workload.batch_size
    collate = import_module("torch.utils.data").default_collate
    orders = (torch.randperm(len(dataset)).numpy() for _ in job.epochs())
    indices = map(int, itertools.chain.from_iterable(orders))

    def load(batch: list[int]) -> object:
        return collate([dataset[index] for index in batch])

    def stages(builder: Any) -> Any:  # Any: SPDL's PipelineBuilder
        if by_sample:
            samples = builder.pipe(dataset.__getitem__, concurrency=threads, output_order="input")
            return samples.aggregate(size).pipe(collate)
        return builder.pipe(load, concurrency=threads, output_order="input")

    source = indices if by_sample else typedmp.BatchSampler(indices, size, False)
    return run_spdl(source, stages, threads + 1)


LIBRARIES = {"Grain": _grain, "SPDL": _spdl}


def best(library: str, job: Job, trial_seconds: float) -> tuple[str, Load]:
    """The configuration that did best in a short trial, and its description."""

    def loading(threads: int, by_sample: bool) -> Load:
        def load(job: Job) -> Generator[object]:
            yield from with_one_torch_thread(partial(LIBRARIES[library], job, threads, by_sample))()

        return load

    def trial(label: str) -> float:
        seconds = trial_seconds if job.workload.step_seconds else None
        in_steps, total = train(loads[label], job, seconds)
        return in_steps / total if seconds else 1 / total

    cores = usable_cores()
    if job.workload.waits:
        choices = [(32, True), (256, True), (32, False)]
    else:
        choices = [(1, False), (cores, False), (2 * cores, False)]
    loads = {
        f"{threads} on {'samples' if by_sample else 'batches'}": loading(threads, by_sample)
        for threads, by_sample in choices
    }
    label = max(loads, key=trial)
    return label, loads[label]
