"""Workers on Ray: their rate on photos beside three rivals, and what a batch costs by its size.

The training process is on one node and the workers on another, which share this machine's cores.
"""

import math
import statistics
import sys
import time
from collections.abc import Iterator
from typing import Any

import psutil
import torch

from benchmarks.cluster.rivals import BATCH_SIZE, NO_RESERVATION, RIVALS
from benchmarks.options import parser_for
from benchmarks.tables import print_table
from benchmarks.training.workloads import Photos
from benchmarks.workloads import TYPEDMP
from tools import ray_sandbox
from typedmp._ipc import usable_cores

_STORE_MEGABYTES = 768
_BATCHES_OF_PHOTOS = 48
# For each size in KiB, how many batches are timed.
_SIZES = {1: 3000, 64: 2000, 1 << 10: 600, 8 << 10: 160, 38 << 10: 48}
_WORKER_SECONDS = 0.2


def rates(workers: int, rounds: int, scale: float) -> Iterator[list[str]]:
    photos = Photos(BATCH_SIZE * math.ceil(_BATCHES_OF_PHOTOS * scale))
    epochs = {name: make(photos, workers) for name, make in RIVALS.items()}
    seconds: dict[str, list[float]] = {name: [] for name in epochs}
    for _ in range(1 + rounds):  # the first starts the workers, and is left out
        for name, epoch in epochs.items():
            began, seen = time.perf_counter(), list[torch.Tensor]()
            for images, labels in epoch():
                if not torch.equal(images[:, -1, -1, -1], labels.float()):
                    sys.exit(f"{name}: a batch holds the wrong photos")
                seen.append(labels)
            seconds[name].append(time.perf_counter() - began)
            if not torch.equal(torch.cat(seen).sort().values, torch.arange(len(photos))):
                sys.exit(f"{name}: an epoch did not give each photo once")
    for name, (_, *timed) in seconds.items():
        shares = [
            bare / ours for bare, ours in zip(seconds["bare Ray actors"][1:], timed, strict=True)
        ]
        rate = len(photos) / statistics.median(timed)
        spread = f"{min(shares):.0%} to {max(shares):.0%}"
        yield [name, f"{rate:,.0f}", f"{statistics.median(shares):.0%}", spread]


class _Blank:
    """Each index is a size in KiB, and its batch costs the worker next to nothing."""

    def __getitem__(self, kibibytes: int) -> torch.Tensor:
        return torch.empty(kibibytes << 10, dtype=torch.uint8)


def costs(workers: int, store: psutil.Process, scale: float) -> Iterator[list[str]]:
    def processor_seconds() -> tuple[float, float]:
        return time.process_time(), sum(store.cpu_times()[:2])

    sizes: list[int] = []
    on_ray = {"worker_method": "ray", "ray_options": NO_RESERVATION, "persistent_workers": True}
    loader: Any = TYPEDMP(
        _Blank(), None, sampler=sizes, num_workers=workers, **on_ray
    )  # Any: tensors
    for size, batches in _SIZES.items():
        sizes[:] = [size] * 4 * workers
        sum(1 for _ in loader)  # to warm up
        sizes[:] = [size] * math.ceil(batches * scale)
        before = processor_seconds()
        if sum(len(batch) for batch in loader) != sum(sizes) << 10:
            sys.exit("a batch has the wrong size")
        own, its_store = (
            (now - then) / len(sizes) for now, then in zip(processor_seconds(), before, strict=True)
        )
        limit = 1 / (own + its_store)
        yield [
            f"{size} KiB" if size < 1 << 10 else f"{size >> 10} MiB",
            f"{own * 1000:.2f}",
            f"{its_store * 1000:.2f}",
            f"{limit:,.0f}",
            f"{limit * size / 1024:,.0f}",
            f"{limit * _WORKER_SECONDS:,.0f}",
        ]
    loader.close()


def main() -> None:
    options = parser_for(__doc__, ["photos", "costs"], rounds=3).parse_args()
    if not ray_sandbox.is_inside():
        command = [sys.executable, "-m", "benchmarks.cluster", *sys.argv[1:]]
        sys.exit(ray_sandbox.why_not() or ray_sandbox.run(command))
    cores = math.ceil(usable_cores())
    node = {"num_cpus": cores, "resources": {"loading": cores}}
    with ray_sandbox.cluster([node], _STORE_MEGABYTES) as cluster:
        if "photos" in options.only:
            print_table(
                "Photos on Ray",
                f"{cores} workers on as many cores. The median of {options.rounds} epochs.",
                ["Loader", "Photos a second", "Of the bare actors' rate", "Range"],
                rates(cores, options.rounds, options.scale),
                update_docs=options.update_docs,
            )
        if "costs" in options.only:
            store = psutil.Process(cluster.head_node.all_processes["raylet"][0].process.pid)
            print_table(
                "What a batch from Ray costs",
                "Processor time on the training machine, and what one core of it can take.",
                [
                    "A batch of",
                    "Training process, ms",
                    "Its object store, ms",
                    "Batches a second",
                    "MiB a second",
                    "Workers",
                ],
                costs(cores, store, options.scale),
                update_docs=options.update_docs,
            )


if __name__ == "__main__":
    main()
