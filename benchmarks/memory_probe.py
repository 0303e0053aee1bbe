"""One run for `benchmarks.memory`. Takes a library and a scale, and prints the peak in bytes."""

import sys
from functools import partial

from benchmarks.workloads import TORCH, TYPEDMP, WORKLOADS
from typedmp._cli.bench.batches import touch
from typedmp._cli.bench.memory import PeakMemory
from typedmp._cli.bench.timing import timed_run


def main() -> None:
    library, scale = sys.argv[1:]
    job = WORKLOADS["images"].job(float(scale))
    with PeakMemory() as peak:
        timed_run(partial(job.load, TORCH if library == "torch" else TYPEDMP), touch)
    if peak.bytes is None:
        sys.exit("this system's /proc does not report PSS")
    print(peak.bytes)


if __name__ == "__main__":
    main()
