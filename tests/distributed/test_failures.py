"""Ranks that are late, raise or are killed, under a real torchrun."""

import os
import signal
import sys
import time
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist

from tests.distributed.launch import attempt, torchrun
from typedmp.distributed import CollectiveError, MismatchError, init

# Longer than the launcher waits: a check that uses it passes only if the error comes unprompted.
NEVER = 3600
SHORT = 3


def late_rank():
    with init(timeout=NEVER) as patient, init(timeout=SHORT) as world:
        if world.rank != 1:
            tensor = torch.ones(2)
            call = world.all_reduce if world.rank == 0 else lambda tensor: world.recv(tensor, 1)
            with pytest.raises(CollectiveError, match=f"failed on rank {world.rank} of"):
                call(tensor)
            with pytest.raises(CollectiveError, match="cannot be used after"):
                world.barrier()
        patient.barrier()
        if world.rank == 1:
            with pytest.raises(CollectiveError):
                world.all_reduce(torch.ones(2))


def raising_rank():
    with init(timeout=NEVER) as outer:
        held = []  # as a model that is wrapped in DistributedDataParallel would hold them

        def run():
            with init(timeout=NEVER) as world:
                group = world.split(0)
                held.extend([world.process_group, group.process_group])
                outer.barrier()
                if world.rank == 1:
                    world.all_reduce(torch.ones(2), async_op=True)
                    raise KeyError("only here")
                group.barrier()

        with pytest.raises(KeyError if outer.rank == 1 else CollectiveError):
            run()
        held.clear()
        outer.barrier()


def raising_rank_hangs_up_groups_that_others_made():
    def run():
        with init(timeout=NEVER) as world:
            held.append(dist.new_group(timeout=timedelta(seconds=NEVER)))
            dist.barrier(held[0])
            if world.rank == 0:
                for rank in range(1, world.size):
                    world.recv(torch.ones(1), rank)
                raise KeyError
            world.send(torch.ones(1), 0)
            dist.all_reduce(torch.ones(1), group=held[0])

    held = []
    with pytest.raises(KeyError if os.environ["RANK"] == "0" else RuntimeError):
        run()
    with init() as world:  # rank 0 still holds the group, and its process lives on
        world.barrier()


def work_left_at_the_end_is_finished():
    tensor = torch.ones(500_000, 2)[:, 0]
    with init(timeout=NEVER) as world:
        world.all_reduce(tensor, async_op=True)
        if world.rank == 0:
            world.send(torch.full((500_000,), 7), 1, async_op=True)
        elif world.rank == 1:
            time.sleep(0.2)
            assert (world.recv(torch.zeros(500_000, dtype=torch.long), 0) == 7).all()
    assert (tensor == world.size).all()


def ranks_must_agree_on_checking():
    with pytest.raises(MismatchError, match="check=True"), init(check=os.environ["RANK"] == "0"):
        pass


def killed_rank():
    with init(timeout=NEVER) as world:
        # Dying at once could cut the others off while they still finish the handshake.
        if world.rank == world.size - 1:
            for rank in range(world.rank):
                world.recv(torch.zeros(1), rank)
            os.kill(os.getpid(), signal.SIGKILL)
        world.send(torch.zeros(1), world.size - 1)
        work = world.all_reduce(torch.ones(1000), async_op=True)
        for _ in range(2):
            with pytest.raises(CollectiveError, match=r"all_reduce failed .* probably died"):
                work.wait()


SCENARIOS = [
    late_rank,
    raising_rank,
    raising_rank_hangs_up_groups_that_others_made,
    work_left_at_the_end_is_finished,
    ranks_must_agree_on_checking,
    killed_rank,
]


def run_scenarios():
    outcomes = {scenario.__name__: attempt(scenario) for scenario in SCENARIOS[:-1]}
    # The rank that is about to die has to hand in its outcomes first.
    with init() as world:
        by_rank = world.all_gather_object(outcomes)
    return [*by_rank, {"killed_rank": attempt(killed_rank)}]


@pytest.fixture(scope="module", params=[2, 3], ids="{} ranks".format)
def outcomes(request):
    if sys.platform == "win32":
        pytest.skip("needs SIGKILL")
    *survivors, _ = torchrun(run_scenarios, request.param, killed=[request.param - 1])
    return [outcome for survivor in survivors for outcome in survivor]


@pytest.mark.parametrize("name", [scenario.__name__ for scenario in SCENARIOS])
def test_scenario(outcomes, name):
    errors = [outcome[name].error for outcome in outcomes if name in outcome]
    assert errors
    assert not any(errors), "\n".join(filter(None, errors))
