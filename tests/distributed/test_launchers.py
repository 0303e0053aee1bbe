"""Restarts by torchrun, and what srun and mpirun leave in the environment."""

import os
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import pytest
import torch
import torch.distributed as dist

from tests import warm
from tests.distributed.launch import ROOT
from tests.forked_ranks import on_ranks
from typedmp import DataLoader
from typedmp._engine.tuning import budget
from typedmp._torch import c10d
from typedmp._torch.stores import unused_prefix
from typedmp.distributed import init


@pytest.fixture
def environment(monkeypatch):
    for name in list(os.environ):
        if name.startswith(("SLURM_", "OMPI_", "TORCHELASTIC_")) or "WORLD_SIZE" in name:
            monkeypatch.delenv(name)

    def put(text):
        for setting in text.split():
            monkeypatch.setenv(*setting.split("="))

    return put


def epoch():
    return [batch.tolist() for batch in DataLoader(range(4), 2, distributed=True)]


def train_until_the_second_run(folder):
    with init(device="cpu", timeout=100) as world:
        batches, has_failed = epoch(), (folder / "failed").exists()
        world.barrier()
        if has_failed:
            count = os.environ["TORCHELASTIC_RESTART_COUNT"]
            (folder / f"rank {world.rank}").write_text(f"{count} {batches}")
        elif world.rank:
            while not (folder / "failed").exists():
                time.sleep(0.01)
            os._exit(1)
        else:
            (folder / "failed").touch()
            time.sleep(100)  # its agent restarts it for the other's sake, and does not count that


@pytest.mark.skipif(sys.platform == "win32", reason="torchrun's rendezvous needs libuv")
def test_two_machines_meet_again_after_one_has_failed(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    python = warm.python()
    command = [
        *(python, "-m", "torch.distributed.run", "--nnodes=2", "--max-restarts=1"),
        *("--rdzv-backend=c10d", f"--rdzv-endpoint=127.0.0.1:{port}", "--local-addr=127.0.0.1"),
        *("-m", __name__, tmp_path),
    ]
    variables = os.environ | {"PYTHON_EXEC": python, "PYTHONPATH": str(ROOT)}
    agents = [subprocess.Popen(command, cwd=ROOT, env=variables) for _ in range(2)]
    try:
        assert [agent.wait(120) for agent in agents] == [0, 0]
    finally:
        for agent in agents:
            agent.terminate()
            agent.wait()
    results = [(tmp_path / f"rank {rank}").read_text().split(" ", 1) for rank in range(2)]
    assert sorted(count for count, _ in results) == ["0", "1"]
    assert [batches for _, batches in results] == ["[[0, 2]]", "[[1, 3]]"]


def load_with_a_restart_count_of_ones_own():
    os.environ["TORCHELASTIC_RESTART_COUNT"] = str(dist.get_rank())
    return epoch()


def test_a_loader_in_torchs_own_group_ignores_the_restart_count():
    assert on_ranks(load_with_a_restart_count_of_ones_own, 2, timeout=60) == [[[0, 2]], [[1, 3]]]


def test_ranks_agree_on_new_keys_whatever_an_earlier_run_has_left():
    store, seen = dist.HashStore(), set()
    store.set_timeout(timedelta(seconds=60))
    for size in (3, 1, 5, 2):
        store.add("asked", 2)  # by ranks that then died
        with ThreadPoolExecutor(size) as pool:
            [prefix] = set(pool.map(unused_prefix, [store] * size, range(size), [size] * size))
        assert prefix not in seen
        seen.add(prefix)
    store.set_timeout(timedelta(seconds=0.05))
    for rank in range(2):
        with pytest.raises(RuntimeError):
            unused_prefix(store, rank, 2)


@pytest.mark.parametrize("setting", ["SLURM_STEP_NUM_TASKS", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE"])
def test_a_task_among_others_is_not_a_world_of_one(environment, setting):
    environment(f"{setting}=8")
    with pytest.raises(RuntimeError, match=f"{setting}=8"):
        epoch()
    with pytest.raises(ValueError, match=f"{setting}=8.*lacks RANK"), init(device="cpu"):
        pass


@pytest.mark.parametrize(
    "settings", ["SLURM_NTASKS=8 SLURM_PROCID=0", "SLURM_STEP_NUM_TASKS=8 WORLD_SIZE=1"]
)
def test_a_batch_script_or_a_task_that_says_so_works_alone(environment, settings):
    environment(settings)
    assert epoch() == [[0, 1], [2, 3]]
    with init(device="cpu") as world:
        assert world.size == 1


@pytest.mark.parametrize(
    ("usable", "settings"),
    [
        (8, "SLURM_NTASKS_PER_NODE=8 SLURM_CPUS_ON_NODE=64"),
        (8, "SLURM_NTASKS_PER_NODE=8 SLURM_CPUS_PER_TASK=8"),
        (8, "SLURM_NTASKS_PER_NODE=8 SLURM_CPUS_ON_NODE=128"),
        (64, "SLURM_NTASKS_PER_NODE=8 SLURM_CPUS_ON_NODE=64"),
        (8, "SLURM_STEP_TASKS_PER_NODE=2(x2),8,3 SLURM_NODEID=2 SLURM_CPUS_ON_NODE=64"),
        (64, "LOCAL_WORLD_SIZE=8 TORCHELASTIC_RUN_ID=a SLURM_CPUS_ON_NODE=128"),
        (64, "LOCAL_WORLD_SIZE=8 SLURM_NTASKS_PER_NODE=1 SLURM_CPUS_PER_TASK=64"),
    ],
)
def test_each_of_eight_ranks_under_slurm_gets_eight_cores(
    environment, monkeypatch, usable, settings
):
    environment(settings)
    monkeypatch.setattr(budget, "usable_cores", lambda: usable)
    monkeypatch.setattr(budget, "usable_memory", lambda: 1600)
    found = budget.find_budget(None, None)
    assert (found.cores, found.memory) == (8, 100)


def abort_under_another_default_device():
    group = dist.new_group(timeout=timedelta(seconds=100))
    dist.barrier()
    if dist.get_rank():
        with torch.device("meta"):
            c10d._close_connections(group)
    else:
        with pytest.raises(RuntimeError, match=r"closed|reset"):
            dist.barrier(group)


def test_an_abort_reaches_the_others_under_any_default_device():
    on_ranks(abort_under_another_default_device, 2)


if __name__ == "__main__":
    train_until_the_second_run(Path(sys.argv[1]))
