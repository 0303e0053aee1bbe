"""The ways of running each library that the search tries.

All deliver the same torch batches in the same order. The peers are imported by name, so that this
file is type-checked where they are not installed.
"""

from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Any

import torch

import typedmp
from benchmarks.race import Build
from benchmarks.workloads import TORCH, TYPEDMP, Job

MODULES = "torchdata.stateful_dataloader", "grain", "spdl.pipeline", "spdl.dataloader"
_PROCESSES = 2
THREADS = 1, 2, 4
_BUFFER = 8


@dataclass(frozen=True)
class Configuration:
    label: str
    build: Build


def two_workers(job: Job, loader_class: Callable[..., Iterable[object]]) -> Configuration:
    """What a user gets from `num_workers=2` alone."""
    return Configuration(_count(_PROCESSES, "process"), partial(job.load, loader_class))


def _torch_like(job: Job, loader_class: Callable[..., Iterable[object]]) -> Iterator[Configuration]:
    yield two_workers(job, loader_class)
    deeper = partial(job.load, loader_class, prefetch_factor=_BUFFER // _PROCESSES)
    yield Configuration(f"{_count(_PROCESSES, 'process')}, deeper prefetch", deeper)
    yield from _in_this_process("no workers", partial(job.load, loader_class, num_workers=0))


def _stateful(job: Job) -> Iterator[Configuration]:
    loader_class = import_module("torchdata.stateful_dataloader").StatefulDataLoader
    # No other loader is asked for its state, so this one takes no snapshots.
    return _torch_like(job, partial(loader_class, snapshot_every_n_steps=None))


def _typedmp(job: Job) -> Iterator[Configuration]:
    yield two_workers(job, TYPEDMP)
    yield from _in_this_process("no workers", partial(job.load, TYPEDMP, num_workers=0))
    yield from _in_this_process("2 threads", partial(job.load, TYPEDMP, worker_method="thread"))


def _grain(job: Job) -> Iterator[Configuration]:
    own_batching = "collate_fn" not in job.workload.arguments
    for threads in (0, *THREADS):
        label = _count(threads, "thread") if threads else "no workers"
        yield from _in_this_process(label, partial(_load_grain, job, threads, 0, False))
        if own_batching:  # NumPy does this, so torch's threads play no part
            build = partial(_load_grain, job, threads, 0, True)
            yield Configuration(f"{label}, Grain's batching", with_one_torch_thread(build))
    build = partial(_load_grain, job, 0, _PROCESSES, own_batching)
    yield Configuration(_count(_PROCESSES, "process"), build)


def _load_grain(job: Job, threads: int, processes: int, own_batching: bool) -> Iterator[object]:
    grain = import_module("grain")
    source = grain.MapDataset.source(job.dataset)
    # Batching first gives each thread whole batches, which is much faster than single samples.
    batched = source.batch(
        job.workload.batch_size, batch_fn=None if own_batching else _collate(job)
    )
    reading = grain.ReadOptions(num_threads=threads, prefetch_buffer_size=_BUFFER if threads else 0)
    dataset = batched.to_iter_dataset(reading)
    if processes:
        workers = grain.MultiprocessingOptions(processes, per_worker_buffer_size=2)
        dataset = dataset.mp_prefetch(workers, worker_init_fn=_start_grain_worker)
    batches = iter(dataset)
    try:
        yield from map(_as_tensors, batches) if own_batching else batches
    finally:
        batches.close()


def _start_grain_worker(_index: int, _count: int) -> None:
    torch.set_num_threads(1)  # as torch's workers do


def _as_tensors(batch: Any) -> object:  # Any: a dict or a tuple of arrays
    if batch.__class__ is dict:
        return {name: torch.as_tensor(part) for name, part in batch.items()}
    return [torch.as_tensor(part) for part in batch]


def _spdl(job: Job) -> Iterator[Configuration]:
    for threads in THREADS:
        yield from _in_this_process(_count(threads, "thread"), partial(_load_spdl, job, threads))
    yield Configuration(_count(_PROCESSES, "process"), partial(_load_spdl_processes, job))


def _load_spdl(job: Job, threads: int) -> Iterator[object]:
    dataset, collate = job.dataset, _collate(job)

    def load(indices: list[int]) -> object:
        return collate([dataset[index] for index in indices])

    def stages(builder: Any) -> Any:  # Any: SPDL's PipelineBuilder
        return builder.pipe(load, concurrency=threads, output_order="input")

    index_batches = typedmp.BatchSampler(range(len(dataset)), job.workload.batch_size, False)
    return run_spdl(index_batches, stages, threads)


def run_spdl(
    source: Iterable[object], stages: Callable[[Any], Any], threads: int
) -> Iterator[object]:
    """What a pipeline of SPDL's makes of `source`. `stages` adds to its builder."""
    stopping = False

    async def items() -> AsyncIterator[object]:  # so that it needs no thread
        for item in source:
            if stopping:
                return
            yield item

    builder = stages(import_module("spdl.pipeline").PipelineBuilder().add_source(items()))
    pipeline = builder.add_sink(_BUFFER).build(
        num_threads=threads, max_failures=0, use_thread_output_queue=True
    )
    with pipeline.auto_stop():
        batches = iter(pipeline)
        try:
            for batch in batches:  # noqa: UP028  (`yield from` would close the iterator)
                yield batch
        finally:
            stopping = True
            deque(batches, maxlen=0)  # SPDL waits three seconds to stop a pipeline that is full


def _load_spdl_processes(job: Job) -> Iterator[object]:
    make = import_module("spdl.dataloader").get_pytorch_dataloader
    loader = make(job.dataset, **job.arguments(in_order=True))
    try:
        # Its workers are forked, and would hang if they used the pool of threads that they inherit.
        yield from with_one_torch_thread(lambda: loader)()
    finally:
        loader._shmem.unlink()  # the dataset's copy, which SPDL leaves behind


def _in_this_process(label: str, build: Build) -> Iterator[Configuration]:
    """torch's own threads speed up large copies, but can also compete with a loader's."""
    yield Configuration(label, build)
    yield Configuration(f"{label}, torch on 1 thread", with_one_torch_thread(build))


def with_one_torch_thread(build: Build) -> Build:
    def load() -> Iterator[object]:
        before = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            yield from build()
        finally:
            torch.set_num_threads(before)

    return load


def _collate(job: Job) -> Callable[[list[object]], object]:
    collate: Callable[[list[object]], object] = job.workload.arguments.get(
        "collate_fn", import_module("torch.utils.data").default_collate
    )
    return collate


def _count(number: int, noun: str) -> str:
    plural = "es" if noun.endswith("s") else "s"
    return f"{number} {noun}{plural if number > 1 else ''}"


LIBRARIES: dict[str, Callable[[Job], Iterable[Configuration]]] = {
    "torch": lambda job: _torch_like(job, TORCH),
    "StatefulDataLoader": _stateful,
    "Grain": _grain,
    "SPDL": _spdl,
    "typedmp": _typedmp,
}
