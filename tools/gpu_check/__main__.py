"""Run tests/gpu, then train with torch's loader and with ours, all within eight minutes.

Run it from the root of a checkout. It needs torch, pytest and typedmp's dependencies, and nothing
has to be installed. Without a GPU the tests are skipped and the training runs on the CPU. Other
arguments go to the training: see `python -m tools.gpu_check.training --help`.
"""

import argparse
import contextlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch

from tools.deadline import kill_tree, verdict

ROOT = Path(__file__).resolve().parents[2]
TEST_SECONDS = 300
TOTAL_SECONDS = 460
ENVIRONMENT = os.environ | {
    "PYTHONPATH": os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")])),
    "PYTHONUNBUFFERED": "1",
    "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",  # whatever else the machine has must not interfere
}
# The project's settings name options of plugins that are not loaded here.
PYTEST = "-m", "pytest", "-q", "-rfE", "-W", "ignore::pytest.PytestConfigWarning"


def run_tests(deadline: float) -> dict[str, str]:
    """Run the files side by side, since they spend most of their time starting processes."""
    verdicts: dict[str, str] = {}
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        running: dict[Path, subprocess.Popen[bytes]] = {}
        for file in sorted((ROOT / "tests" / "gpu").glob("test_*.py")):
            command = [sys.executable, *PYTEST, "-p", "no:cacheprovider", str(file)]
            with open(folder / file.name, "wb") as log:
                running[file] = subprocess.Popen(
                    command, cwd=ROOT, env=ENVIRONMENT, stdout=log, stderr=log
                )
            stack.callback(kill_tree, running[file])
        for file, process in running.items():
            name, outcome = f"tests/gpu/{file.name}", verdict(process, deadline)
            output = (folder / file.name).read_text(errors="replace").strip()
            print(f"== {name}\n{output}", flush=True)
            # pytest's last line, so that a file of skipped tests is not reported as passed.
            verdicts[name] = output.splitlines()[-1] if outcome == "passed" else outcome
    return verdicts


def main() -> int:
    start = time.monotonic()
    parser = argparse.ArgumentParser(prog="python -m tools.gpu_check", description=__doc__)
    _, arguments = parser.parse_known_args()
    verdicts = run_tests(start + TEST_SECONDS)
    print("== training", flush=True)
    command = [sys.executable, "-m", "tools.gpu_check.training", *arguments]
    training = subprocess.Popen(command, cwd=ROOT, env=ENVIRONMENT)
    verdicts["training"] = verdict(training, start + TOTAL_SECONDS)
    print(f"== summary, after {time.monotonic() - start:.0f} s")
    print(*(f"{name}: {outcome}" for name, outcome in verdicts.items()), sep="\n")
    if not torch.accelerator.is_available():
        print("No GPU was found, so this run says nothing about one.")
    return int(any(outcome.startswith("FAILED") for outcome in verdicts.values()))


if __name__ == "__main__":
    sys.exit(main())
