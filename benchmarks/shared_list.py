"""What a million records cost on four workers: `python -m benchmarks.shared_list`.

Each figure comes from a new process, `benchmarks.shared_list_probe`. This one does not import
torch: it would take a share of the library's pages from the figures.
"""

import subprocess
import sys
from collections.abc import Iterator

from benchmarks.options import parser_for
from benchmarks.tables import print_table

_RECORDS = 1_000_000


def probe(*arguments: object) -> list[str]:
    command = [sys.executable, "-m", "benchmarks.shared_list_probe", *map(str, arguments)]
    return subprocess.check_output(command, text=True).split()


def memory_rows(records: int) -> Iterator[list[str]]:
    for method in ("fork", "forkserver", "spawn"):
        for container in ("list", "SharedList"):
            cells = (probe(records, container, name, method) for name in ("torch", "typedmp"))
            yield [f"{container}, {method}", *(cell for pair in cells for cell in pair)]


def main() -> None:
    options = parser_for(__doc__, rounds=0).parse_args()
    records = max(round(_RECORDS * options.scale), 100)
    if sys.platform != "linux":
        print("\n## SharedList\n\nNot measured: only Linux reports PSS.")
        return
    print_table(
        "SharedList",
        f"The PSS in MiB of the training process and four persistent workers, with {records:,}"
        " records: after warming up on the first record, and after a shuffled epoch.",
        ["Records", "torch, idle", "torch, after", "typedmp, idle", "typedmp, after"],
        memory_rows(records),
        update_docs=options.update_docs,
    )
    print_table(
        "Reading a record",
        "The size of the same records, the time to build them, and the time to read one at random.",
        ["Records", "MiB", "Building, s", "Reading, µs"],
        ([container, *probe(records, container)] for container in ("list", "SharedList")),
        update_docs=options.update_docs,
    )


if __name__ == "__main__":
    main()
