"""Runs a command where Ray can reach nothing but this machine, and starts clusters there.

    python -m tools.ray_sandbox COMMAND...

Left to itself, a head node asks three clouds' metadata addresses where it runs, even with usage
statistics off. So the tests and benchmarks start Ray only in a network namespace with no interface
but loopback. That needs Linux, `unshare` and `ip`.
"""

import contextlib
import importlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Generator, Mapping, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
_MARK = "TYPEDMP_RAY_SANDBOX"
_ENTER = (
    *("unshare", "--map-root-user", "--net", "--uts"),
    *("sh", "-c", 'hostname localhost && ip link set lo up && exec "$@"', "sh"),
)


def why_not() -> str | None:
    """Why there can be no sandbox on this machine, or None if there can."""
    if sys.platform != "linux" or shutil.which("unshare") is None:
        return "Ray is started only in a network namespace, which needs Linux and unshare"
    tried = subprocess.run([*_ENTER, "true"], capture_output=True, text=True, env=_environment())
    return f"no network namespace for Ray: {tried.stderr.strip()}" if tried.returncode else None


def is_inside() -> bool:
    return _MARK in os.environ


def run(command: Sequence[str], timeout: float | None = None) -> int:
    """Run it in a sandbox, and return its exit code. What it leaves in its process group ends."""
    # A short path, since Ray's sockets lie beneath it.
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as home:
        # With this file, the head does not ask which cloud it is in.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        settings = {
            _MARK: "1",
            "HOME": home,
            "RAY_TMPDIR": home,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # nodes then use 127.0.0.1
            "RAY_worker_niceness": "0",  # or actors would starve on a busy machine
        }
        process = subprocess.Popen(
            [*_ENTER, *command], env=_environment() | settings, cwd=ROOT, start_new_session=True
        )
        try:
            return process.wait(timeout)
        finally:
            if sys.platform == "linux":
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
            process.wait()


@contextlib.contextmanager
def cluster(
    nodes: Sequence[Mapping[str, object]], store_megabytes: int, **settings: object
) -> Generator[Any]:  # Any: Ray leaves most of its `Cluster` untyped
    """Join a new cluster of these nodes, and a head with no CPUs for the training process."""
    if not is_inside():
        raise RuntimeError("start Ray only under `python -m tools.ray_sandbox`")
    ray: Any = importlib.import_module("ray")  # Any: as above
    started = importlib.import_module("ray.cluster_utils").Cluster()
    store = {"object_store_memory": store_megabytes << 20}
    try:
        started.add_node(num_cpus=0, include_dashboard=False, _system_config=settings, **store)
        for node in nodes:
            started.add_node(**node, **store)
        ray.init(address=started.address, logging_level="ERROR")
        yield started
    finally:
        ray.shutdown()
        started.shutdown()


def _environment() -> dict[str, str]:
    kept = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    paths = filter(None, [str(ROOT), os.environ.get("PYTHONPATH")])
    programs = os.environ.get("PATH", os.defpath), "/usr/sbin", "/sbin"  # where `ip` lies
    return kept | {"PYTHONPATH": os.pathsep.join(paths), "PATH": os.pathsep.join(programs)}


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that `run` cleans up
    sys.exit(why_not() or run(sys.argv[1:]))
