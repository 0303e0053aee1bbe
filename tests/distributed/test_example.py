"""examples/ddp.py reaches the weights of a single process."""

import pytest
import torch
from torch import nn

from examples import ddp
from tests.distributed.launch import run_script
from typedmp import DataLoader


def train_alone():
    """The same training with no ranks, no process group and no DistributedDataParallel."""
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 16), nn.Tanh(), nn.Linear(16, 1))
    loader = DataLoader(ddp.make_data(480, seed=1), ddp.GLOBAL_BATCH, shuffle=True, seed=0)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
    for _ in range(ddp.EPOCHS):
        for points, values in loader:
            optimizer.zero_grad()
            nn.functional.mse_loss(model(points), values).backward()
            optimizer.step()
    points, values = ddp.make_data(101, seed=2).tensors
    return model.state_dict(), nn.functional.mse_loss(model(points), values).item()


@pytest.mark.parametrize("ranks", [2, 3])
def test_the_ranks_reach_the_weights_of_a_single_process(ranks, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    status, log = run_script(["--", "examples/ddp.py", "--save", tmp_path / "weights.pt"], ranks)
    assert status == 0, log
    weights, loss = train_alone()
    torch.testing.assert_close(torch.load(tmp_path / "weights.pt"), weights)
    assert loss < 0.5
    reported = log.rpartition("validation loss ")[2].split()[0]
    assert float(reported) == pytest.approx(loss, abs=2e-5)
