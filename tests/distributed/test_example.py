"""examples/ddp.py under a real torchrun: killed, preempted, and resumed on other ranks."""

import json
import shutil
import sys
import warnings

import pytest
import torch
import torch.distributed.checkpoint as dcp
from torch import nn

from tests.distributed.launch import run_script
from typedmp import DataLoader

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="sends SIGKILL and SIGTERM")

STEPS, PER_EPOCH = 30, 10
KILLED_AT, LAST_SAVED = 15, 12


@pytest.fixture(scope="module")
def ddp():
    from examples import ddp  # it takes a while, and only this file needs it

    return ddp


class Job:
    """A folder of checkpoints, and what each rank was given in the last run on it."""

    def __init__(self, folder):
        self.folder, self.batches = folder, []

    def run(self, ranks, model_ranks, signal="none", at=0):
        notes = self.folder / "notes"
        shutil.rmtree(notes, ignore_errors=True)
        notes.mkdir()
        options = "--model-ranks", model_ranks, "--checkpoints", self.folder / "run"
        module = "-m", "--", "tests.distributed.watched_example"
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("CUDA_VISIBLE_DEVICES", "")
            arguments = [*module, notes, signal, at, *options]
            status, log = run_script(arguments, ranks, preload=["examples.ddp"])
        assert "SIGKILL" in log if signal == "SIGKILL" else status == 0, log
        files = [notes / f"rank {rank}" for rank in range(ranks)]
        self.batches = [[*map(json.loads, file.read_text().splitlines())] for file in files]
        return self

    def copy(self, folder):
        shutil.copytree(self.folder / "run", folder / "run")
        return Job(folder)

    def saved_steps(self):
        return sorted(int(file.parent.name) for file in self.folder.glob("run/*/.metadata"))

    def weights(self, ddp):
        state = {"model": ddp.make_model().state_dict()}
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "torch.distributed is")
            dcp.load(state, checkpoint_id=self.folder / "run" / f"{STEPS:06}")
        return state["model"]


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return Job(tmp_path_factory.mktemp("whole")).run(4, 2)


@pytest.fixture(scope="module")
def killed(tmp_path_factory):
    return Job(tmp_path_factory.mktemp("killed")).run(4, 2, "SIGKILL", KILLED_AT)


@pytest.fixture(scope="module")
def weights_alone(ddp):
    """The same training with no ranks, no mesh and no workers."""
    model = ddp.make_model()
    optimizer = ddp.make_optimizer(model)
    loader = DataLoader(ddp.Points(), ddp.GLOBAL_BATCH, shuffle=True, seed=0)
    losses = []
    for _ in range(ddp.EPOCHS):
        for points, values in loader:
            optimizer.zero_grad()
            losses.append(nn.functional.mse_loss(model(points), values))
            losses[-1].backward()
            optimizer.step()
    assert losses[-1] < losses[0] / 3
    return model.state_dict()


def test_ranks_that_share_a_model_get_the_same_batches_and_the_others_do_not(whole):
    first, partner, second, its_partner = whole.batches
    assert len(first) == STEPS
    assert first == partner != second == its_partner


def test_the_mesh_reaches_the_weights_of_a_single_process(whole, ddp, weights_alone):
    torch.testing.assert_close(whole.weights(ddp), weights_alone)


def test_a_killed_run_resumes_to_identical_weights(whole, killed, ddp, tmp_path):
    assert killed.saved_steps()[-1] == LAST_SAVED
    resumed = killed.copy(tmp_path).run(4, 2)
    assert resumed.batches == [batches[LAST_SAVED:] for batches in whole.batches]
    torch.testing.assert_close(resumed.weights(ddp), whole.weights(ddp), rtol=0, atol=0)


def test_other_ranks_go_on_with_each_sample_once(killed, ddp, weights_alone, tmp_path):
    resumed = killed.copy(tmp_path).run(3, 1)
    before = [step for batches in killed.batches[::2] for step in batches[:LAST_SAVED]]
    after = [step for batches in resumed.batches for step in batches]
    everything = sorted(values.item() for _, values in DataLoader(ddp.Points(), None, seed=0))
    for epoch in range(ddp.EPOCHS):
        steps = [
            values for number, _, values in before + after if (number - 1) // PER_EPOCH == epoch
        ]
        assert sorted(value for values in steps for value in values) == everything
    torch.testing.assert_close(resumed.weights(ddp), weights_alone)


def test_a_preempted_run_saves_at_that_step_and_resumes(ddp, weights_alone, tmp_path):
    job = Job(tmp_path).run(2, 1, "SIGTERM", 7)
    assert job.saved_steps() == [4, 7]
    assert [len(batches) for batches in job.run(2, 1).batches] == [STEPS - 7] * 2
    torch.testing.assert_close(job.weights(ddp), weights_alone)
