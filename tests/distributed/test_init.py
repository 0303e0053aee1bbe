"""Starting, adopting and closing a world, within this process."""

import gc
import socket
import sys
from datetime import timedelta

import psutil
import pytest
import torch
import torch.distributed as dist

from typedmp.distributed import CollectiveError, init


@pytest.fixture(autouse=True)
def no_launcher(monkeypatch):
    for name in ("RANK", "LOCAL_RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT"):
        monkeypatch.delenv(name, raising=False)
    yield
    assert not dist.is_initialized()


@pytest.fixture
def existing_group():
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    yield dist.group.WORLD
    dist.destroy_process_group()


def test_a_world_of_one_is_a_real_process_group():
    with init(device="cpu") as world:
        assert (world.rank, world.size, world.local_rank) == (0, 1, 0)
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 1))
        model(torch.ones(3, 2)).sum().backward()
        assert model.module.bias.grad.item() == 3


def test_a_closed_group_says_so():
    with init(device="cpu") as world:
        group = world.split(0)
    for each in (world, group):
        assert each.rank == 0
        with pytest.raises(RuntimeError, match="the group is closed"):
            each.barrier()


@pytest.mark.skipif(sys.platform != "linux", reason="counts descriptors and threads")
@pytest.mark.parametrize("error", [KeyError, SystemExit])
def test_nothing_outlives_the_block(error):
    def run():
        with init(device="cpu") as world:
            kept.extend([world, world.split(0), world.all_reduce(torch.ones(1), async_op=True)])
            kept[-1].wait()
            raise error

    def resources():
        with pytest.raises(error):
            run()
        gc.collect()
        return process.num_fds(), process.num_threads()

    kept, process = [], psutil.Process()
    before = resources()
    for _ in range(3):
        after = resources()
    assert after[0] <= before[0]
    assert after[1] <= before[1] + 1  # a thread that has been joined may be listed a little longer


def test_an_existing_group_is_adopted_and_left_open(existing_group):
    with init() as world:
        assert world.process_group is existing_group
        assert world.device == torch.device("cpu")
        made = world.split(0).process_group
    with pytest.raises(KeyError), init(timeout=timedelta(seconds=30)):
        raise KeyError
    dist.all_reduce(torch.ones(1))
    with pytest.raises(ValueError, match=r"[Ii]nvalid process group"):
        dist.destroy_process_group(made)


def test_the_group_may_be_destroyed_inside_the_block():
    with init(device="cpu") as world:
        world.split(0)
        dist.destroy_process_group()
    assert not dist.is_initialized()


@pytest.mark.parametrize(
    ("environment", "message"),
    [
        ({"RANK": "1", "WORLD_SIZE": "2"}, "lacks MASTER_ADDR, MASTER_PORT"),
        ({"RANK": "1"}, "lacks WORLD_SIZE"),
        ({"WORLD_SIZE": "two"}, "WORLD_SIZE must be a whole number"),
        (
            {"RANK": "2", "WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "0"},
            "RANK=2 does not fit WORLD_SIZE=2",
        ),
    ],
)
def test_a_broken_environment_is_not_a_world_of_one(monkeypatch, environment, message):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(ValueError, match=message), init(device="cpu"):
        pass


def test_a_rank_that_never_starts_is_an_error(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        store = dist.TCPStore(
            "127.0.0.1", port, 1, is_master=True, master_listen_fd=listener.detach()
        )
    launch = {"RANK": "0", "WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": store.port}
    for name, value in (launch | {"TORCHELASTIC_USE_AGENT_STORE": True}).items():
        monkeypatch.setenv(name, str(value))
    message = r"rank 0 of 2 could not join the others within 0\.5 s"
    with pytest.raises(CollectiveError, match=message), init(timeout=0.5, device="cpu"):
        pass


@pytest.mark.parametrize("timeout", [0, -1, float("inf"), float("nan"), timedelta(0)])
def test_a_timeout_must_be_positive_and_finite(timeout):
    with pytest.raises(ValueError, match="timeout must be"):
        init(timeout=timeout)
