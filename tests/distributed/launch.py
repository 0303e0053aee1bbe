"""Runs test code under a real torchrun on the loopback interface.

`torchrun(function, 2)` returns what `function` returned on each rank. torchrun and its ranks are
forks of a warm interpreter. In a run with many checks, `attempt` keeps their outcomes apart.
"""

import faulthandler
import os
import pickle
import signal
import subprocess
import sys
import tempfile
import traceback
import warnings
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests import warm

ROOT = Path(__file__).parents[2]


@dataclass
class Outcome:
    """What a call returned on one rank, or the traceback of what it raised."""

    value: object = None
    error: str | None = None

    def unwrap(self):
        assert self.error is None, self.error
        return self.value


def attempt(function, *args):
    """Calls `function(*args)` and returns its `Outcome`."""
    try:
        return Outcome(function(*args))
    except BaseException:  # pytest's own failures are not Exceptions
        return Outcome(error=traceback.format_exc())


def run_script(arguments, ranks, *, timeout=240, preload=()):
    """Runs `torchrun ARGUMENTS...` from the repository's root, and returns its status and log."""
    if sys.platform == "win32":
        pytest.skip("torchrun's rendezvous needs libuv, which torch's Windows build lacks")
    python = warm.python(*preload)
    command = [
        *(python, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"),
        *("--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"),
        *map(str, arguments),
    ]
    environment = os.environ | {
        "NCCL_SOCKET_IFNAME": "lo",
        "OMP_NUM_THREADS": "1",
        "PYTHON_EXEC": python,  # what torchrun starts its ranks with
        "PYTHONPATH": os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")])),
    }
    with tempfile.TemporaryFile("w+") as log:
        agent = subprocess.Popen(command, cwd=ROOT, env=environment, stdout=log, stderr=log)
        try:
            agent.wait(timeout)
        except subprocess.TimeoutExpired:
            pass
        finally:
            agent.terminate()  # torchrun then ends its ranks
            agent.wait()
        log.seek(0)
        return agent.returncode, log.read()


def torchrun(function, ranks, *args, killed=(), timeout=240, preload=()):
    """Calls the module-level `function(*args)` on each of `ranks` ranks; returns their results.

    The function sets up the process group itself. The ranks in `killed` are expected to die by
    their own hand, and their result is None; the others are given time to notice. `preload` names
    slow modules that the ranks import.
    """
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "call").write_bytes(pickle.dumps((function, args, bool(killed), timeout)))
        module = "tests.distributed.launch"
        status, log = run_script(
            ["-m", module, folder], ranks, timeout=timeout + 30, preload=preload
        )
        results = []
        for rank in range(ranks):
            file = folder / str(rank)
            if rank in killed:
                assert not file.exists(), f"rank {rank} should have died\n{log}"
                results.append(None)
            else:
                assert file.exists(), f"rank {rank} gave no result\n{log}"
                results.append(Outcome(*pickle.loads(file.read_bytes())))
        errors = [f"rank {r}: {o.error}" for r, o in enumerate(results) if o and o.error]
        assert not errors, "\n".join([*errors, log])
        assert killed or status == 0, log
        return [outcome and outcome.value for outcome in results]


def _run_rank(folder):
    function, args, outlive_others, timeout = pickle.loads((folder / "call").read_bytes())
    faulthandler.enable()
    faulthandler.dump_traceback_later(timeout, exit=True)
    if outlive_others:
        # torchrun ends the other ranks as soon as one has died.
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))
    warnings.simplefilter("error")
    warnings.filterwarnings("ignore", "This DataLoader will create")
    warnings.filterwarnings("ignore", "This process .* is multi-threaded")
    outcome = attempt(function, *args)
    (folder / os.environ["RANK"]).write_bytes(pickle.dumps((outcome.value, outcome.error)))


if __name__ == "__main__":
    _run_rank(Path(sys.argv[1]))
