"""Peak memory on the images workload, beside torch's: `python -m benchmarks.memory`.

This process does not import torch: it would take a share of the library's pages from the figure.
"""

import statistics
import subprocess
import sys
from collections.abc import Iterator

from benchmarks.options import parser_for
from benchmarks.tables import print_table


def peak_bytes(library: str, scale: float) -> int:
    command = [sys.executable, "-m", "benchmarks.memory_probe", library, str(scale)]
    return int(subprocess.check_output(command))


def rows(rounds: int, scale: float) -> Iterator[list[str]]:
    reference = 0.0
    for label, library, length, runs in (
        ("torch", "torch", 1, rounds),
        ("typedmp", "typedmp", 1, rounds),
        ("typedmp, an epoch ten times as long", "typedmp", 10, 1),
    ):
        peak = statistics.median(peak_bytes(library, scale * length) for _ in range(runs))
        reference = reference or peak
        yield [label, str(runs), f"{peak / 2**20:,.0f}", f"{peak / reference:.2f}"]


def main() -> None:
    options = parser_for(__doc__, rounds=3).parse_args()
    if sys.platform == "linux":
        print_table(
            "Memory",
            "The peak PSS of the training process and its two workers together, on images. Each"
            " run is a new process. Shared memory that no process has mapped is not counted.",
            ["Loader", "Runs", "Median peak, MiB", "Of torch's"],
            rows(options.rounds, options.scale),
            update_docs=options.update_docs,
        )
    else:
        print("\n## Memory\n\nNot measured: only Linux reports PSS.")


if __name__ == "__main__":
    main()
