"""Every benchmark but the peers', each in a process of its own, as Markdown.

`--only` takes benchmarks, and workloads of the speed benchmark. The last three benchmarks keep
their own sizes and rounds: run `python -m benchmarks.NAME --help` to change those.
"""

import importlib.metadata
import os
import platform
import subprocess
import sys

from benchmarks.options import WORKLOADS, parser_for

_TABLES = "speed", "memory", "resume"
_PLAIN_TEXT = "queues", "pipes", "collectives"
_MOST_MEMORY_ROUNDS = 3


def run(name: str, *arguments: str) -> bool:
    sys.stdout.flush()
    return subprocess.call([sys.executable, "-m", f"benchmarks.{name}", *arguments]) == 0


def main() -> None:
    options = parser_for(__doc__, [*_TABLES, *_PLAIN_TEXT, *WORKLOADS]).parse_args()
    chosen: list[str] = options.only
    workloads = WORKLOADS if "speed" in chosen else [name for name in WORKLOADS if name in chosen]
    rounds, scale = f"--rounds={options.rounds}", f"--scale={options.scale}"
    print(
        f"{platform.system()} on {platform.machine()}, {os.cpu_count()} cores,"
        f" Python {platform.python_version()}, torch {importlib.metadata.version('torch')}."
    )

    passed: dict[str, bool] = {}
    if workloads:
        passed["speed"] = run("speed", f"--only={','.join(workloads)}", rounds, scale)
    if "memory" in chosen:
        passed["memory"] = run(
            "memory", f"--rounds={min(options.rounds, _MOST_MEMORY_ROUNDS)}", scale
        )
    if "resume" in chosen:
        passed["resume"] = run("resume", rounds, scale)
    for name in _PLAIN_TEXT:
        if name in chosen:
            print(f"\n## {name.capitalize()}\n\n```text")
            passed[name] = run(name)
            print("```")
    if failed := [name for name in passed if not passed[name]]:
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
