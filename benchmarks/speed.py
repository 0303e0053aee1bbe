"""Our loader beside torch's on eight workloads: `python -m benchmarks.speed`."""

import statistics
import time
from functools import partial

import numpy as np

from benchmarks.options import parser_for
from benchmarks.race import race, ratios
from benchmarks.tables import print_table
from benchmarks.workloads import TORCH, TYPEDMP, WORKLOADS, Job
from typedmp._cli.bench.batches import tensors_in


def copy_seconds(job: Job) -> float:
    """How long one core takes to copy the job's bytes, a batch at a time, between warm buffers."""
    batch = next(job.load(TORCH, num_workers=0))
    source = np.ones(sum(tensor.nbytes for tensor in tensors_in(batch)), np.uint8)
    target = source.copy()
    start = time.perf_counter()
    for _ in range(job.batches):
        np.copyto(target, source)
    return time.perf_counter() - start


def row(name: str, rounds: int, scale: float) -> list[str]:
    job = WORKLOADS[name].job(scale)
    contenders = {"torch": partial(job.load, TORCH), "typedmp": partial(job.load, TYPEDMP)}
    theirs, ours = race(contenders, rounds).values()
    speedups = ratios(theirs, ours)
    limit = min(copy_seconds(job) for _ in range(rounds))
    return [
        name,
        f"{job.batches:,} x {job.workload.batch_size}",
        str(job.workload.workers),
        *(f"{statistics.median(seconds) * 1000:,.0f}" for seconds in (theirs, ours)),
        f"{statistics.median(speedups):.2f}",
        f"{min(speedups):.2f} to {max(speedups):.2f}",
        f"{limit * 1000:,.1f}",
    ]


def main() -> None:
    options = parser_for(__doc__, WORKLOADS).parse_args()
    print_table(
        "Speed",
        f"Medians of {options.rounds} rounds in which the loaders take turns. A time covers"
        " building the loader, reading a value from each page of every batch, and shutdown. The"
        " batches are checked against torch's. The limit is one core copying the same bytes.",
        [
            "Workload",
            "Batches",
            "Workers",
            "torch, ms",
            "typedmp, ms",
            "Speed-up",
            "Range",
            "Copy, ms",
        ],
        (row(name, options.rounds, options.scale) for name in options.only),
        update_docs=options.update_docs,
    )


if __name__ == "__main__":
    main()
