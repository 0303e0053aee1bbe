"""A training program that ends badly: `python -m tests.faults.owner ENDING FOLDER METHODS...`.

Under each start method it has one idle worker and one that is stuck in C with the GIL.
It prints its workers' ids, and then the seconds that it allows each loader's workers to finish.
"""

import multiprocessing
import os
import signal
import sys
import time
from pathlib import Path

import torch

from tests.faults.support import MIB, Items, eventually, hang_in_c, load, nap
from tests.patience import AMPLE, set_patience
from tests.waiting import during_the_next_wait
from typedmp._engine.workers import processes
from typedmp._ipc.processes import lifeline


class Farewell:
    def __init__(self, path):
        self.path = path

    def __del__(self):
        self.path.touch()


class Mixed(Items):
    def __init__(self, folder, method):
        self.count, self.folder, self.method = 4, folder, method

    def __getitem__(self, index):
        if index == 0:
            lifeline.GRACE_SECONDS = AMPLE  # for the finalizer, on a loaded machine
            self.handle = Farewell(self.folder / f"finalized-{self.method}")
        if index == 3:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            (self.folder / f"stuck-{self.method}").touch()
            hang_in_c()
        return torch.zeros(MIB), os.getpid()


class SlowToLoad(Items):
    def __reduce__(self):
        return hang_in_c, ()


def start(folder, methods):
    iterators = [iter(load(Mixed(folder, method), method)) for method in methods]
    workers = [next(each)[1] for each in iterators for _ in range(3)]
    assert eventually(lambda: len(list(folder.glob("stuck-*"))) == len(methods))
    return iterators, workers


def report_waits(await_exit):
    def reporting(workers, seconds, give_up):
        print(seconds, flush=True)
        return await_exit(workers, seconds, give_up)

    return reporting


def main(ending, folder, *methods):
    global iterators
    set_patience(2)
    processes.GRACE_SECONDS = 2
    processes.await_exit = report_waits(processes.await_exit)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    multiprocessing.set_forkserver_preload(["typedmp", "psutil"])
    iterators, workers = start(Path(folder), methods)
    if ending == "kill":
        iterators.append(iter(load(SlowToLoad(1), "spawn", num_workers=1)))
        time.sleep(0.5)  # for the idle workers to be idle
    print(*set(workers), flush=True)
    if ending == "exception":
        raise ZeroDivisionError("in the training step")
    if ending == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    if ending == "ctrl-c":
        during_the_next_wait(lambda: os.killpg(os.getpid(), signal.SIGINT))
        next(iterators[0])
        nap()


if __name__ == "__main__":
    main(*sys.argv[1:])
