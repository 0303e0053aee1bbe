"""Workers that raise, hang or die, and a training process that is interrupted or killed."""

import _thread
import signal
import subprocess
import sys
import threading

import pytest

import typedmp
from tests import warm
from tests.platforms.datasets import (
    PATIENCE,
    DiesOnArrival,
    Troubled,
    crash,
    hang,
    has_ended,
    missing_file,
)
from tests.waiting import during_the_next_wait


def load(dataset, **options):
    return typedmp.DataLoader(dataset, batch_size=None, num_workers=1, **options)


def test_an_error_keeps_its_type_and_the_epoch_goes_on():
    batches = iter(load(Troubled(missing_file)))
    (_, worker), _ = next(batches), next(batches)
    with pytest.raises(FileNotFoundError) as caught:
        next(batches)
    assert caught.value.filename == "2.bin"
    assert [index for index, _ in batches] == [3, 4, 5]
    assert has_ended(worker)


def test_a_death_is_reported_with_its_exit_code():
    with pytest.raises(typedmp.WorkerDied, match="7"):
        list(load(Troubled(crash)))


def test_a_dead_worker_is_replaced(tmp_path):
    with pytest.warns(typedmp.LoaderWarning):
        samples = list(load(Troubled(crash, tmp_path / "done"), worker_restarts=1))
    assert [index for index, _ in samples] == list(range(6))


def test_a_worker_that_dies_while_it_starts_is_noticed():
    with pytest.raises(typedmp.WorkerDied):
        list(load(DiesOnArrival(), multiprocessing_context="spawn", timeout=PATIENCE))


@pytest.mark.usefixtures("impatient")
def test_ctrl_c_interrupts_a_wait_and_closing_ends_a_hung_worker():
    with load(Troubled(hang)) as loader:
        batches = iter(loader)
        (_, worker), _ = next(batches), next(batches)
        ctrl_c = during_the_next_wait(press_ctrl_c)
        with pytest.raises(KeyboardInterrupt):
            next(batches)
        ctrl_c.join()
    assert has_ended(worker)


def press_ctrl_c():
    if sys.platform == "win32":
        _thread.interrupt_main()  # as there, it sets a flag and wakes no call that is waiting
    else:
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)


UNGUARDED = """
import typedmp
list(typedmp.DataLoader(range(4), num_workers=1, multiprocessing_context="spawn"))
"""


def test_a_missing_main_guard_is_an_error(tmp_path):
    (tmp_path / "program.py").write_text(UNGUARDED)
    command = [warm.python(), tmp_path / "program.py"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert done.returncode == 1
    assert "WorkerDied" in done.stderr
    assert "__main__" in done.stderr


KILLED = """
import os
import typedmp
from tests.platforms.datasets import Troubled, hang

batches = iter(typedmp.DataLoader(Troubled(hang), batch_size=None, num_workers=1))
print(next(batches)[1], flush=True)
next(batches)
os._exit(0)
"""


def test_a_busy_worker_ends_with_the_training_process(tmp_path):
    with open(tmp_path / "output", "w") as output:
        subprocess.run([warm.python(), "-c", KILLED], stdout=output, timeout=PATIENCE, check=True)
    assert has_ended(int((tmp_path / "output").read_text()))
