"""Train a small convolutional network with torch's loader and with ours, and print a table.

The busy share is the time that a run's steps take on a batch that is already on the device, divided
by the time that they took with the loader. Each step reads its loss, as a loop that logs it does.
The loaders take turns, and each figure is the median of the rounds that follow one to warm up.
"""

import argparse
import itertools
import os
import platform
import statistics
import sys
import time
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.utils.data
from torch import Tensor, nn

import typedmp

CLASSES = 10
BATCHES_PER_EPOCH = 100


class Pictures(torch.utils.data.Dataset[tuple[Tensor, int]]):
    """Crops, flips and scales a stored picture. The corners hold the label, to show corruption."""

    def __init__(self, count: int, side: int) -> None:
        self.count, self.side = count, side
        self.stored = torch.randint(256, (16, 3, side + 16, side + 16), dtype=torch.uint8)

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        start, label = index % 16, index % CLASSES
        crop = self.stored[start, :, start : start + self.side, start : start + self.side]
        picture = crop.flip(2).float().div_(255)
        picture[0, 0, 0] = picture[-1, -1, -1] = label
        return picture, label


class Learner:
    """The network and its optimizer."""

    def __init__(self, device: torch.device, width: int) -> None:
        layers: list[nn.Module] = []
        for before, after in itertools.pairwise([3, width, 2 * width, 4 * width]):
            layers += [nn.Conv2d(before, after, 3, 2, 1), nn.BatchNorm2d(after), nn.ReLU()]
            layers += [nn.Conv2d(after, after, 3, 1, 1), nn.ReLU()]
        layers += [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(4 * width, CLASSES)]
        self.device = device
        self.network = nn.Sequential(*layers).to(device)
        # Any: torch leaves `step` and `backward` partly untyped.
        self.optimizer: Any = torch.optim.SGD(self.network.parameters(), lr=0.001)

    def step(self, batch: Sequence[Tensor]) -> None:
        ahead = self.device.type == "cuda"
        pictures, labels = (tensor.to(self.device, non_blocking=ahead) for tensor in batch)
        intact = ((pictures[:, 0, 0, 0] == labels) & (pictures[:, -1, -1, -1] == labels)).all()
        loss: Any = nn.functional.cross_entropy(self.network(pictures), labels)
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        loss.item()
        if not intact:
            raise RuntimeError("a batch's pictures do not match its labels")


@dataclass(frozen=True)
class Timing:
    """One round's seconds for each step: in all, and inside `next()`."""

    total: float
    in_next: float


def train(learner: Learner, batches: Iterator[Sequence[Tensor]], seconds: float) -> Timing:
    steps, in_next = 0, 0.0
    start = now = time.perf_counter()
    while now - start < seconds:
        batch = next(batches)
        in_next += time.perf_counter() - now
        learner.step(batch)
        del batch
        steps, now = steps + 1, time.perf_counter()
    return Timing((now - start) / steps, in_next / steps)


def make_loaders(
    data: Pictures, batch_size: int, workers: int, device: torch.device
) -> dict[str, Iterable[Sequence[Tensor]]]:
    # Any: the two classes take these options under different types.
    options: dict[str, Any] = {"batch_size": batch_size, "shuffle": True, "num_workers": workers}
    options["persistent_workers"] = True
    automatic: dict[str, Any] = options | {"num_workers": "auto"}
    return {
        "torch, `pin_memory=True`": torch.utils.data.DataLoader(data, pin_memory=True, **options),
        "typedmp, `pin_memory=True`": typedmp.DataLoader(data, pin_memory=True, **options),
        "typedmp, `device=`": typedmp.DataLoader(data, device=device, **options),
        'typedmp, `device=`, `num_workers="auto"`': typedmp.DataLoader(
            data, device=device, **automatic
        ),
    }


def epochs_of(loader: Iterable[Sequence[Tensor]]) -> Iterator[Sequence[Tensor]]:
    while True:
        yield from loader


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.gpu_check.training", description=__doc__)
    parser.add_argument("--seconds", type=float, default=5, help="of each loader in each round")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--workers", type=int, default=min(os.cpu_count() or 1, 8))
    options = parser.parse_args(argv)
    if min(options.seconds, options.rounds, options.workers) <= 0:
        parser.error("--seconds, --rounds and --workers must be above 0")
    warnings.filterwarnings("ignore", "'pin_memory' argument is set as true")

    device = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
    batch_size, side, width = (16, 64, 8) if device.type == "cpu" else (128, 128, 64)
    data = Pictures(batch_size * BATCHES_PER_EPOCH, side)
    learner = Learner(device, width)
    pictures, labels = zip(*(data[index] for index in range(batch_size)), strict=True)
    resident = torch.stack(pictures).to(device), torch.tensor(labels, device=device)
    loaders = make_loaders(data, batch_size, options.workers, device)

    sources = {"no loader": itertools.repeat(resident)} | {
        name: epochs_of(loader) for name, loader in loaders.items()
    }
    rounds = [
        {name: train(learner, batches, options.seconds) for name, batches in sources.items()}
        for _ in range(1 + options.rounds)
    ][1:]

    name = torch.cuda.get_device_name() if device.type == "cuda" else device.type
    print(
        f"{name}, {os.cpu_count()} cores, {platform.system()}, Python {platform.python_version()},"
        f" torch {torch.__version__}. Batches of {batch_size} x 3 x {side} x {side} floats,"
        f" {options.workers} persistent workers,"
        f" {options.rounds} rounds of {options.seconds:g} s.\n"
    )
    print("| Loader | Step, ms | Busy share | In `next()`, ms a batch |\n|---|---|---|---|")
    for name in sources:
        step = statistics.median(each[name].total for each in rounds)
        busy = statistics.median(each["no loader"].total / each[name].total for each in rounds)
        in_next = statistics.median(each[name].in_next for each in rounds)
        print(f"| {name} | {step * 1000:.1f} | {busy:.0%} | {in_next * 1000:.2f} |")
    sys.stdout.flush()


if __name__ == "__main__":
    main()
