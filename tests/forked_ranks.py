"""Runs a function on several gloo ranks that are forks of this process, so nothing is imported.

Use `tests.distributed.launch` where a test needs torchrun itself.
"""

import datetime
import multiprocessing
import os
import pickle
import sys
import tempfile
import time
import traceback
from multiprocessing.connection import wait
from pathlib import Path

import torch
import torch.distributed as dist

# With a GPU, autograd starts threads and then refuses to run in a fork.
CAN_FORK = sys.platform == "linux" and not torch.cuda.device_count()
CONTEXT = multiprocessing.get_context("fork" if CAN_FORK else "spawn")


def on_ranks(function, ranks, *args, timeout=300):
    """What `function(*args)` returns on each rank of a new default process group."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        processes = [
            CONTEXT.Process(target=_run_rank, args=(folder, rank, ranks, timeout, function, args))
            for rank in range(ranks)
        ]
        for process in processes:
            process.start()
        try:
            _wait_for_all_or_a_failure(processes, timeout)
        finally:
            for process in processes:
                process.kill()
                process.join()
        errors = [f"{file.name}: {file.read_text()}" for file in sorted(folder.glob("error *"))]
        assert not errors, "\n".join(errors)
        files = [folder / f"result {rank}" for rank in range(ranks)]
        assert all(map(Path.exists, files)), f"exit codes {[p.exitcode for p in processes]}"
        return [pickle.loads(file.read_bytes()) for file in files]


def _wait_for_all_or_a_failure(processes, timeout):
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline and not any(p.exitcode for p in processes):
        running = [p.sentinel for p in processes if p.exitcode is None]
        if not running:
            return
        wait(running, 1)


def _torchruns_variables(rank, ranks):
    """Frameworks find their place by these. The ranks meet through a file, not the port."""
    numbers = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": ranks, "LOCAL_WORLD_SIZE": ranks}
    numbers |= {"GROUP_RANK": 0, "MASTER_PORT": 0, "OMP_NUM_THREADS": 1}
    others = {"MASTER_ADDR": "127.0.0.1", "TORCHELASTIC_RUN_ID": "test"}
    return {name: str(number) for name, number in numbers.items()} | others


def _run_rank(folder, rank, ranks, timeout, function, args):
    try:
        torch.set_num_threads(1)  # OpenMP's threads do not survive a fork
        os.environ.update(_torchruns_variables(rank, ranks))
        dist.init_process_group(
            "gloo",
            store=dist.FileStore(str(folder / "store"), ranks),
            rank=rank,
            world_size=ranks,
            timeout=datetime.timedelta(seconds=timeout),
        )
        (folder / f"result {rank}").write_bytes(pickle.dumps(function(*args)))
        if dist.is_initialized():
            dist.barrier()
            dist.destroy_process_group()
    except BaseException:  # pytest's own failures are not Exceptions
        (folder / f"error {rank}").write_text(traceback.format_exc())
        sys.exit(1)
