"""Train on a mesh of ranks, survive being killed, and go on with another number of ranks.

    torchrun --nproc-per-node 4 examples/ddp.py --model-ranks 2 --checkpoints run
    torchrun --nproc-per-node 2 examples/ddp.py --model-ranks 2 --checkpoints run
    python examples/ddp.py

The mesh has two dimensions. Ranks along "model" each hold a slice of the layers, so they need the
same batches. Ranks along "data" split the samples, and that dimension is what the loader is given.

Kill the first command at any moment and run either one again: it goes on from the last checkpoint,
and each epoch still has each sample once. On SIGTERM, which schedulers send before they take a
machine away, it saves at the end of the current step and exits.
"""

# torch.distributed.checkpoint has no `__all__`, and leaves the type of its paths open.
# mypy: disable-error-code="attr-defined"
# pyright: reportPrivateImportUsage=false, reportUnknownMemberType=false

import argparse
import signal
import threading
from pathlib import Path
from typing import Any

import torch
import torch.distributed.checkpoint as dcp
from torch import Tensor, nn
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.tensor import DTensor
from torch.distributed.tensor.parallel import (
    ColwiseParallel,
    ParallelStyle,
    RowwiseParallel,
    parallelize_module,
)

from typedmp import DataLoader, Dataset, rng
from typedmp.distributed import ReduceOp, World, init

SAMPLES = 240
GLOBAL_BATCH = 24
EPOCHS = 3
SAVE_EVERY = 4


class Points(Dataset[tuple[Tensor, Tensor]]):
    """Points around zero, with noise as an augmentation, and the value of a curved function."""

    def __init__(self) -> None:
        self.points = torch.randn(SAMPLES, 4, generator=torch.Generator().manual_seed(1))

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        point = self.points[index]
        return point + rng().normal(scale=0.05), point[:1] * 2 - point[1:2].abs()


def make_model() -> nn.Module:
    torch.default_generator.manual_seed(0)
    return nn.Sequential(nn.Linear(4, 16), nn.Tanh(), nn.Linear(16, 1))


def make_optimizer(model: nn.Module) -> torch.optim.Optimizer:
    return torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.5)


class Run:
    """Everything that a checkpoint holds, and the training step that changes it."""

    def __init__(self, world: World, mesh: DeviceMesh) -> None:
        self.data_ranks = world.adopt(mesh["data"].get_group())
        slices: dict[str, ParallelStyle] = {"0": ColwiseParallel(), "2": RowwiseParallel()}
        self.model = parallelize_module(make_model().to(world.device), mesh["model"], slices)
        self.optimizer = make_optimizer(self.model)
        self.loader = DataLoader(
            Points(),
            batch_size=GLOBAL_BATCH // self.data_ranks.size,
            shuffle=True,
            seed=0,
            distributed=mesh["data"],
            device=world.device,
            num_workers=1,
            persistent_workers=True,
            worker_restarts=1,  # a scheduler's SIGTERM reaches the worker too
        )
        self.progress = {"epoch": 0, "step": 0}

    def step(self, points: Tensor, values: Tensor) -> float:
        """Update the weights by the mean gradient of all ranks' batches, and return the loss."""
        self.optimizer.zero_grad()
        loss = nn.functional.mse_loss(self.model(points), values)
        torch.autograd.backward(loss)
        with torch.no_grad():
            for parameter in self.model.parameters():
                assert isinstance(parameter.grad, DTensor)
                self.data_ranks.all_reduce(parameter.grad.to_local(), ReduceOp.AVG)
        self.optimizer.step()
        self.progress["step"] += 1
        return loss.item()

    def save(self, folder: Path) -> None:
        dcp.save(self._state(), checkpoint_id=folder / f"{self.progress['step']:06}")

    def load_latest(self, folder: Path) -> None:
        # The file .metadata is written last, so a save that was cut short has none.
        if complete := sorted(folder.glob("*/.metadata")):
            state = self._state()
            dcp.load(state, checkpoint_id=complete[-1].parent)
            set_state_dict(
                self.model,
                self.optimizer,
                model_state_dict=state["model"],
                optim_state_dict=state["optimizer"],
            )

    def _state(self) -> dict[str, Any]:  # Any: torch.distributed.checkpoint takes mixed values
        model, optimizer = get_state_dict(self.model, self.optimizer)
        # The loader goes in as it is: its state_dict and load_state_dict are called for us.
        mine = {"loader": self.loader, "progress": self.progress}
        return {"model": model, "optimizer": optimizer, **mine}


def train(world: World, run: Run, folder: Path | None) -> None:
    preempted = threading.Event()
    # The handler may run in the middle of a step, so it only sets a flag.
    signal.signal(signal.SIGTERM, lambda number, frame: preempted.set())
    for epoch in range(run.progress["epoch"], EPOCHS):
        run.progress["epoch"] = epoch
        for points, values in run.loader:
            loss, step = run.step(points, values), run.progress["step"]
            # The signal reaches the ranks at different moments, so they agree on the last step.
            flag = torch.tensor(preempted.is_set(), device=world.device)
            stop = bool(world.all_reduce(flag, ReduceOp.MAX))
            if world.rank == 0:
                print(f"epoch {epoch}, step {step}: loss {loss:.4f}", flush=True)
            if folder and (stop or step % SAVE_EVERY == 0):
                run.save(folder)
            if stop:
                return
    if folder:
        run.save(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description="Train a small model on a mesh of ranks.")
    parser.add_argument("--model-ranks", type=int, default=1, help="ranks that share one model")
    parser.add_argument("--checkpoints", type=Path, help="a folder to save in and resume from")
    options = parser.parse_args()
    with init(timeout=120) as world:
        if options.model_ranks < 1 or world.size % options.model_ranks:
            parser.error(f"--model-ranks must divide the number of ranks, {world.size}")
        shape = world.size // options.model_ranks, options.model_ranks
        if GLOBAL_BATCH % shape[0]:
            parser.error(f"the number of ranks that split the data must divide {GLOBAL_BATCH}")
        run = Run(
            world, init_device_mesh(world.device.type, shape, mesh_dim_names=("data", "model"))
        )
        with run.loader:
            if options.checkpoints:
                run.load_latest(options.checkpoints)
            train(world, run, options.checkpoints)


if __name__ == "__main__":
    main()
