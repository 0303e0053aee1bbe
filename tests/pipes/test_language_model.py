"""The example that goes from compressed shards to a resumed run on two ranks."""

import shutil
import subprocess

import pytest
import torch

from tests import warm
from tests.distributed.launch import ROOT, run_script

pytest.importorskip("tokenizers")
EXAMPLE = "-m", "examples.language_model"


def train(folder, steps):
    arguments = [*EXAMPLE, "train", folder, f"--steps={steps}"]
    status, log = run_script(arguments, 2)
    assert status == 0, log
    assert "LoaderWarning" not in log
    return [line for line in log.splitlines() if line.startswith("step ")]


def test_a_resumed_run_reaches_the_weights_of_an_uninterrupted_one(tmp_path):
    whole, resumed = tmp_path / "whole", tmp_path / "resumed"
    subprocess.run([warm.python(), *EXAMPLE, "prepare", whole], cwd=ROOT, check=True)
    shutil.copytree(whole, resumed)
    losses = train(whole, 40)
    assert train(resumed, 20) + train(resumed, 40) == losses
    assert len(set(losses)) == 4
    expected, found = (torch.load(each / "checkpoint-1.pt")["model"] for each in (whole, resumed))
    torch.testing.assert_close(found, expected, rtol=0, atol=0)
