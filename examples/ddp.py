"""Train with DistributedDataParallel, and reach the weights that one process reaches.

    torchrun --nproc-per-node 2 examples/ddp.py
    python examples/ddp.py

The loader gives each rank its share of one shuffled order, and reshuffles on every epoch. Together
the ranks' batches hold the samples of a single process's batch, so the gradients are the same.
"""

import argparse

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from typedmp import DataLoader, TensorDataset
from typedmp.distributed import World, init

GLOBAL_BATCH = 24
EPOCHS = 5


def make_data(length: int, seed: int) -> TensorDataset:
    """Points around zero, each with the value of a curved function of it."""
    points = torch.randn(length, 4, generator=torch.Generator().manual_seed(seed))
    return TensorDataset(points, points[:, :1] * 2 - points[:, 1:2].abs())


def train(world: World, model: nn.Module) -> None:
    loader = DataLoader(
        make_data(480, seed=1),
        batch_size=GLOBAL_BATCH // world.size,
        shuffle=True,
        seed=0,
        distributed=True,
        device=world.device,
    )
    parallel = DistributedDataParallel(model, process_group=world.process_group)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
    for epoch in range(EPOCHS):
        for points, values in loader:
            optimizer.zero_grad()
            torch.autograd.backward(nn.functional.mse_loss(parallel(points), values))
            optimizer.step()  # pyright: ignore[reportUnknownMemberType]  # untyped in torch
        loss = evaluate(world, model)
        if world.rank == 0:
            print(f"epoch {epoch}: validation loss {loss:.5f}")


def evaluate(world: World, model: nn.Module) -> float:
    """Return the mean loss. With uneven="keep", each sample counts once on any number of ranks."""
    data = make_data(101, seed=2)
    loader = DataLoader(data, batch_size=32, distributed=True, uneven="keep", device=world.device)
    total = torch.zeros((), device=world.device)
    with torch.no_grad():
        for points, values in loader:
            errors: Tensor = model(points) - values
            total += errors.square().sum()
    return float(world.all_reduce(total)) / len(data)


def main() -> None:
    parser = argparse.ArgumentParser(description="Train a small model on every rank.")
    parser.add_argument("--save", help="a file for the trained weights")
    options = parser.parse_args()
    with init(timeout=120) as world:
        if GLOBAL_BATCH % world.size:
            parser.error(f"the number of ranks must divide {GLOBAL_BATCH}")
        torch.default_generator.manual_seed(0)
        model = nn.Sequential(nn.Linear(4, 16), nn.Tanh(), nn.Linear(16, 1)).to(world.device)
        train(world, model)
        if world.rank == 0 and options.save:
            torch.save(model.state_dict(), options.save)


if __name__ == "__main__":
    main()
