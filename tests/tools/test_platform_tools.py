"""The tools that stand in for machines that are not here."""

import subprocess
import sys
import time

import psutil
import pytest

from tests import warm
from tools.deadline import verdict
from tools.platforms import macos, portable

PROBE = """
import errno, mmap, multiprocessing, os, resource, socket

assert multiprocessing.get_start_method() == "spawn"
assert not hasattr(os, "memfd_create")
assert resource.getrlimit(resource.RLIMIT_NOFILE)[0] == 256
seen = {"__name__": "typedmp.probe"}
exec("import sys", seen)
assert (seen["sys"].platform, __import__("sys").platform) == ("unix", "linux")
ours, theirs = socket.socketpair()
ours.setblocking(False)
assert ours.send(bytes(2**20)) <= 8192
try:
    ours.send(mmap.mmap(-1, 2**31))
except OSError as error:
    print(errno.errorcode[error.errno])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the rules are imposed on Linux")
def test_the_rules_of_macos_are_in_force():
    command = [sys.executable, "-c", PROBE]
    done = subprocess.run(command, env=macos.environment(), capture_output=True, text=True)
    assert done.stdout == "EINVAL\n", done.stderr


def test_the_portable_part_names_files_that_exist():
    assert [name for name in portable.TESTS if not (portable.ROOT / name).exists()] == []


def test_a_late_command_is_ended_with_its_children():
    nap = "import time; time.sleep(600)"
    parent = f"import subprocess as s, sys; print(s.Popen([sys.executable, '-c', {nap!r}]).pid)"
    command = [sys.executable, "-u", "-c", f"{parent}; {nap}"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        child = psutil.Process(int(process.stdout.readline()))
        assert verdict(process, time.monotonic()) == "FAILED: out of time"
        assert process.stdout.read() == b"", f"{child} would hold the pipe open"


def test_the_gpu_checks_training_runs_on_any_machine():
    command = [warm.python(), "-m", "tools.gpu_check.training"]
    command += ["--seconds=0.05", "--rounds=1", "--workers=1"]
    done = subprocess.run(command, cwd=portable.ROOT, capture_output=True, text=True, timeout=280)
    assert done.returncode == 0, done.stderr
    rows = [line.split(" | ") for line in done.stdout.splitlines() if "% | " in line]
    assert [row[0].split(",")[0] for row in rows] == ["| no loader", "| torch", *["| typedmp"] * 3]
    assert rows[0][2] == "100%"
