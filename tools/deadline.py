"""Waiting for a command, and ending it with all its descendants if it takes too long."""

import contextlib
import subprocess
import time

import psutil


def verdict(process: subprocess.Popen[bytes], deadline: float) -> str:
    """Wait until `time.monotonic()` reaches `deadline` at most, and say how the process ended."""
    try:
        status = process.wait(max(deadline - time.monotonic(), 0))
    except subprocess.TimeoutExpired:
        return "FAILED: out of time"
    finally:
        kill_tree(process)
    return f"FAILED: exit status {status}" if status else "passed"


def kill_tree(process: subprocess.Popen[bytes]) -> None:
    if process.poll() is None:
        root = psutil.Process(process.pid)
        for each in [root, *root.children(recursive=True)]:
            with contextlib.suppress(psutil.NoSuchProcess):
                each.kill()
        process.wait()
