"""The warm interpreter behaves as a new one does, or the tests that use it would prove nothing."""

import os
import signal
import subprocess
import sys

import psutil
import pytest

from tests import warm
from tests.faults.support import eventually, is_running

PROGRAM = """
import atexit, os, sys
atexit.register(print, "at exit")
print(__name__, sys.argv[1:], os.getcwd(), os.environ["WORD"], input(), sys.path[0] or ".")
print("to stderr", file=sys.stderr)
sys.exit(3)
"""


@pytest.mark.parametrize("start", [["program.py"], ["-u", "-m", "program"], ["-c", PROGRAM]])
def test_a_program_sees_and_leaves_what_it_would_in_a_new_interpreter(tmp_path, start):
    (tmp_path / "program.py").write_text(PROGRAM)

    def outcome(python):
        options = {"cwd": tmp_path, "env": os.environ | {"WORD": "word"}, "input": b"typed"}
        done = subprocess.run([python, *start, "a b"], capture_output=True, **options)
        return done.returncode, done.stdout, done.stderr

    assert outcome(warm.python()) == outcome(sys.executable)


def test_an_exception_fails_the_program():
    done = subprocess.run([warm.python(), "-c", "1 / 0"], capture_output=True, text=True)
    assert (done.returncode, done.stderr.splitlines()[-1][:17]) == (1, "ZeroDivisionError")


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere it is a new interpreter")
@pytest.mark.parametrize("name", ["SIGTERM", "SIGKILL"])
def test_a_signal_ends_the_program_and_the_server_is_no_child(name):
    before = psutil.Process().children()
    source = "import os, time; time.sleep(0.1); print(os.getpid()); time.sleep(600)"
    with subprocess.Popen([warm.python(), "-u", "-c", source], stdout=subprocess.PIPE) as process:
        program = int(process.stdout.readline())
        process.send_signal(signal.Signals[name])
        assert process.wait() == -signal.Signals[name]
    assert eventually(lambda: not is_running(program))
    assert set(psutil.Process().children()) <= set(before)
