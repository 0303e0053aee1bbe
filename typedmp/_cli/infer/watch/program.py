"""Starts the user's program as Python itself would, and sees it to its end."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import NamedTuple

import psutil

from typedmp._cli.infer.watch import events

_POLL_SECONDS = 0.1
_SECONDS_AFTER_INTERRUPT = 5
# These remove the shared memory of processes that were killed, and then exit by themselves.
_CLEANERS = ("multiprocessing.resource_tracker", "torch_shm_manager")


class Run(NamedTuple):
    events: list[events.Event]
    failure: str | None
    """How the program went wrong, as the end of a sentence."""


def watch(command: Sequence[str], root: Path, batches: int | None) -> Run:
    """Run `python COMMAND`, and record what its code under `root` does with loaders."""
    with tempfile.TemporaryDirectory(prefix="typedmp-infer-") as scratch:
        folder = Path(scratch)
        paths = str(Path(__file__).with_name("startup")), os.environ.get("PYTHONPATH")
        variables = {
            "PYTHONPATH": os.pathsep.join(filter(None, paths)),
            events.SETTINGS: json.dumps([str(root), scratch, batches]),
            # Compiled functions do not run as Python, so they could not be watched.
            "TORCH_COMPILE_DISABLE": "1",
        }
        # What it prints goes to standard error, since the output is the patch.
        process = subprocess.Popen([sys.executable, *command], env=os.environ | variables, stdout=2)
        try:
            with _terminate_as_interrupt():
                failure = _wait(process, folder / events.END_MARK)
        except KeyboardInterrupt:
            failure = "was interrupted"
            with contextlib.suppress(subprocess.TimeoutExpired, KeyboardInterrupt):
                process.wait(_SECONDS_AFTER_INTERRUPT)  # Ctrl-C has reached it too
        finally:
            if process.poll() is None:
                _kill(process)
        return Run(list(events.read(folder)), failure)


def _wait(process: "subprocess.Popen[bytes]", mark: Path) -> str | None:
    while process.poll() is None and not mark.exists():
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(_POLL_SECONDS)
    if mark.exists() or not process.returncode:
        return None
    if process.returncode < 0:
        return f"was killed by signal {-process.returncode}"
    return f"failed with status {process.returncode}"


def _kill(process: "subprocess.Popen[bytes]") -> None:
    """Kill, so that no handler saves a model of a few steps over a trained one."""
    descendants: list[psutil.Process] = []
    with contextlib.suppress(psutil.Error):
        descendants = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    process.wait()
    for each in descendants:
        with contextlib.suppress(psutil.Error):
            if not any(name in " ".join(each.cmdline()[:5]) for name in _CLEANERS):
                each.kill()


@contextlib.contextmanager
def _terminate_as_interrupt() -> Generator[None]:
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)
