"""Whole programs: how they end, and what they leave."""

import contextlib
import os
import signal
import subprocess
import sys
import textwrap

import psutil
import pytest

from tests import warm
from tests.faults.support import METHODS, ROOT, eventually, is_running

ENVIRONMENT = os.environ | {"PYTHONPATH": str(ROOT)}


def run(*arguments, prefix=()):
    command = [*prefix, sys.executable if prefix else warm.python(), *map(str, arguments)]
    done = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True, timeout=280)
    assert (done.returncode, done.stderr) == (0, ""), done.stdout + done.stderr
    return done.stdout


def script(folder, source):
    (folder / "program.py").write_text(textwrap.dedent(source))
    return folder / "program.py"


def in_session(leader):
    found = []
    for each in psutil.pids():
        with contextlib.suppress(ProcessLookupError):
            found += [each] * (os.getsid(each) == leader and is_running(each))
    return found


@pytest.mark.parametrize(
    ("ending", "status", "tracebacks", "methods"),
    [
        ("exit", 0, 0, ["fork", "forkserver"]),
        ("exception", 1, 1, ["fork"]),
        ("ctrl-c", -signal.SIGINT, 1, ["fork", "spawn"]),
        ("kill", -9, 0, METHODS),
    ],
)
def test_no_worker_outlives_its_owner(tmp_path, ending, status, tracebacks, methods):
    with (
        open(tmp_path / "errors", "w") as errors,
        subprocess.Popen(
            [sys.executable, "-m", "tests.faults.owner", ending, tmp_path, *methods],
            env=ENVIRONMENT,
            stdout=subprocess.PIPE,
            stderr=errors,
            start_new_session=True,
        ) as owner,
    ):
        try:
            workers = owner.stdout.readline().split()
            assert len(workers) == 2 * len(methods)
            assert eventually(lambda: not any(is_running(int(each)) for each in workers))
            assert owner.wait(60) == status
            assert eventually(lambda: not in_session(owner.pid))
            waits = [float(line) for line in owner.stdout]
        finally:
            for each in in_session(owner.pid):
                os.kill(each, signal.SIGKILL)
    # The loaders share one wait, and after Ctrl-C there is none.
    assert sum(seconds > 0 for seconds in waits) == (ending in ("exit", "exception"))
    assert (tmp_path / "errors").read_text().count("Traceback (most") == tracebacks
    assert {path.name for path in tmp_path.glob("finalized-*")} == {
        f"finalized-{method}" for method in methods
    }


def test_the_programs_own_forks_and_signal_settings_do_no_harm(tmp_path):
    source = """
        import os, signal, socket, sys
        import pytest, typedmp
        from tests.faults.support import Items, eventually, is_running, load, pid

        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        socket.setdefaulttimeout(0.001)
        iterator = iter(load(Items(40, pid)))
        worker = next(iterator)
        if os.fork() == 0:
            with pytest.raises(RuntimeError, match="belongs to another process"):
                next(iterator)
            sys.exit()
        assert os.wait()[1] == 0
        assert len([next(iterator) for _ in range(20)]) == 20

        iterator.pause()
        os.kill(worker, signal.SIGKILL)
        eventually(lambda: not is_running(worker))
        iterator.resume()
        with pytest.raises(typedmp.WorkerDied):
            list(iterator)

        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        print(list(load(Items(3))))
    """
    assert run(script(tmp_path, source)) == "[0, 1, 2]\n"


def test_what_is_defined_under_a_main_guard_reaches_spawned_workers_and_comes_back(tmp_path):
    source = """
        from typing import NamedTuple
        import typedmp
        from tests.patience import AMPLE, set_patience

        set_patience(AMPLE)

        class Top(NamedTuple):
            value: int

        def scale(value):
            return 0

        if __name__ == "__main__":
            class Guarded(NamedTuple):
                top: Top

            class Refusal(Exception):
                pass

            def scale(value):
                return 10 * value

            def adder(amount):
                return lambda value: value + amount

            class Data(typedmp.Dataset):
                def __init__(self, *steps):
                    self.steps = steps

                def __len__(self):
                    return 3

                def __getitem__(self, index):
                    if index == 2:
                        raise Refusal(index)
                    for step in self.steps:
                        index = step(index)
                    return Guarded(Top(index))

            loader = typedmp.DataLoader(
                Data(scale, adder(1)), 2, num_workers=1, multiprocessing_context="spawn",
                collate_fn=lambda samples: samples[::-1], worker_init_fn=lambda _: None,
            )
            try:
                for batch in loader:
                    assert {(type(each), type(each.top)) for each in batch} == {(Guarded, Top)}
                    print([each.top.value for each in batch])
            except Refusal as error:
                print(error.args)
    """
    assert run(script(tmp_path, source)) == "[11, 1]\n(2,)\n"


def test_a_tiny_dev_shm_and_a_full_temporary_folder_do_not_stop_a_run(tmp_path):
    mount = 'mount -t tmpfs -o size=1m tmpfs /dev/shm && exec "$@"'
    prefix = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c", mount, "sh"]
    try:
        subprocess.run([*prefix, "true"], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("needs unshare, for a /dev/shm of its own")
    source = """
        import os, tempfile, torch, typedmp
        from tests.patience import AMPLE, set_patience

        if __name__ == "__main__":
            set_patience(AMPLE)
            tempfile.tempdir = "/dev/shm"
            rows = torch.arange(4.0)[:, None].repeat(1, 1 << 20)
            for method, backing in [("fork", "memfd"), ("fork", "file"), ("spawn", "memfd")]:
                os.environ["TYPEDMP_SHARED_MEMORY"] = backing
                data = typedmp.TensorDataset(rows)
                loader = typedmp.DataLoader(data, 2, num_workers=1, multiprocessing_context=method)
                assert torch.equal(torch.cat([batch for (batch,) in loader]), rows)
            print(os.listdir("/dev/shm"))
    """
    assert run(script(tmp_path, source), prefix=prefix) == "[]\n"


def test_a_stop_that_lands_in_a_finalizer_is_silent(tmp_path):
    source = """
        import pathlib
        from tests.faults.support import Items, eventually, load, nap
        from tests.patience import set_patience

        set_patience(0.3)
        marker = pathlib.Path(__file__).with_name("finalizing")

        class Slow:
            def __del__(self):
                marker.touch()
                nap()

        iterator = iter(load(Items(1, lambda _: bool(Slow()))))
        print(eventually(marker.exists))
    """
    assert run(script(tmp_path, source)) == "True\n"


def test_iterators_that_outlive_the_program_end_in_silence(tmp_path):
    source = """
        import os, threading, typedmp
        from typedmp.pipes import IterableWrapper

        class Stream(typedmp.IterableDataset):
            def __iter__(self):
                try:
                    yield from range(99)
                finally:
                    print("closed")

        def stuck(item):
            entered.set()
            threading.Event().wait()

        numbers, entered = IterableWrapper(range(99)), threading.Event()
        loaders = [typedmp.DataLoader(Stream(), shards=2), typedmp.DataLoader(numbers.prefetch(2))]
        iterators = list(map(iter, loaders))
        assert [next(each).item() for each in iterators] == [0, 0]
        os.keep = lambda: iterators  # as a library that is emptied late may hold them
        in_use = iter(typedmp.DataLoader(numbers.map(stuck)))
        threading.Thread(target=next, args=[in_use], daemon=True).start()
        entered.wait()
    """
    command = [sys.executable, script(tmp_path, source)]
    done = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True, timeout=280)
    assert (done.returncode, done.stdout, done.stderr) == (0, "closed\n", "")


def test_a_short_chaos_run():
    assert "40 rounds held" in run("-m", "tests.faults.soak", "--rounds", 40)
