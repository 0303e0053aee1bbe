"""What starting workers costs, beside torch: `python -m benchmarks.startup`.

Each run is a new process, so that no fork server is running when it begins.
"""

import multiprocessing
import subprocess
import sys
from collections.abc import Iterator

from benchmarks.options import parser_for
from benchmarks.tables import print_table

_LIBRARIES = "torch", "typedmp"
_WORKERS, _EPOCHS, _ARRAY_MIB, _BATCH_MIB = 4, 5, 256, 96


def probe(*arguments: object) -> list[float]:
    command = [sys.executable, "-m", "benchmarks.startup_probe", *map(str, arguments)]
    return list(map(float, subprocess.check_output(command).split()))


def epoch_rows(workers: int, epochs: int) -> Iterator[list[str]]:
    for method in sorted(multiprocessing.get_all_start_methods()):
        theirs, ours = (probe("epochs", name, method, workers, epochs) for name in _LIBRARIES)
        cells = sum(theirs), sum(ours), ours[0], ours[-1]
        yield [method, *(f"{cell:.2f}" for cell in cells), f"{sum(theirs) / sum(ours):.1f}"]


def array_rows(workers: int, mebibytes: int) -> Iterator[list[str]]:
    for name in _LIBRARIES:
        seconds, used = probe("array", name, workers, mebibytes)
        yield [name, f"{seconds:.1f}", f"{used:,.0f}"]


def main() -> None:
    options = parser_for(__doc__, rounds=0).parse_args()
    workers, epochs, array, batch = (
        max(round(size * options.scale), 1) for size in (_WORKERS, _EPOCHS, _ARRAY_MIB, _BATCH_MIB)
    )
    print_table(
        "Starting workers",
        f"Seconds for {epochs} epochs of almost no work on {workers} workers, which start anew for"
        " each epoch. One run of each.",
        ["Start method", "torch", "typedmp", "Its first epoch", "Its last epoch", "Times as fast"],
        epoch_rows(workers, epochs),
        update_docs=options.update_docs,
    )
    if sys.platform != "linux":
        print("\n## A large dataset under spawn\n\nNot measured: only Linux reports PSS.")
        return
    print_table(
        "A large dataset under spawn",
        f"A dataset holds a NumPy array of {array} MiB, and each of {workers} spawned workers reads"
        " all of it. The PSS is that of all processes together, at the epoch's end.",
        ["Loader", "Epoch, s", "PSS, MiB"],
        array_rows(workers, array),
        update_docs=options.update_docs,
    )
    peak, last = probe("slots", batch)
    print_table(
        "Growing batches",
        "The shared memory of one worker, whose 60 batches grow evenly from a tenth of the last.",
        ["Last batch, MiB", "Most held, MiB", "Held at the end, MiB"],
        [[str(batch), f"{peak:,.0f}", f"{last:,.0f}"]],
        update_docs=options.update_docs,
    )


if __name__ == "__main__":
    main()
