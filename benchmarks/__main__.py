"""Every benchmark but the peers', each in a process of its own, as Markdown.

`--only` takes benchmarks, and workloads of the first two. The last five benchmarks keep their own
sizes and rounds: run `python -m benchmarks.NAME --help` to change those.
"""

import importlib.metadata
import os
import platform
import subprocess
import sys

from benchmarks.options import TRAINING, WORKLOADS, parser_for

_WITH_WORKLOADS = {"training": TRAINING, "speed": WORKLOADS}
_TABLES = "training", "speed", "advice", "memory", "startup", "shared_list", "cache", "resume"
_PLAIN_TEXT = "queues", "pipes", "packing", "pretraining", "collectives"
_MOST_MEMORY_ROUNDS = 3


def run(name: str, *arguments: str) -> bool:
    sys.stdout.flush()
    return subprocess.call([sys.executable, "-m", f"benchmarks.{name}", *arguments]) == 0


def main() -> None:
    options = parser_for(__doc__, [*_TABLES, *_PLAIN_TEXT, *TRAINING, *WORKLOADS]).parse_args()
    chosen: list[str] = options.only
    common = [f"--scale={options.scale}", *["--update-docs"] * options.update_docs]
    rounds = {
        "speed": options.rounds,
        "memory": min(options.rounds, _MOST_MEMORY_ROUNDS),
        "cache": options.rounds,
        "resume": options.rounds,
    }
    print(
        f"{platform.system()} on {platform.machine()}, {os.cpu_count()} cores,"
        f" Python {platform.python_version()}, torch {importlib.metadata.version('torch')}."
    )

    passed: dict[str, bool] = {}
    for name in _TABLES:
        arguments = [*common, f"--rounds={rounds[name]}"] if name in rounds else common
        if name in chosen:
            passed[name] = run(name, *arguments)
        elif workloads := [each for each in _WITH_WORKLOADS.get(name, ()) if each in chosen]:
            passed[name] = run(name, f"--only={','.join(workloads)}", *arguments)
    for name in _PLAIN_TEXT:
        if name in chosen:
            print(f"\n## {name.capitalize()}\n\n```text")
            passed[name] = run(name)
            print("```")
    if failed := [name for name in passed if not passed[name]]:
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
