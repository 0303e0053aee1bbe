"""See how busy each loader keeps training, train a classifier, and let mypy catch a typo.

    python -m examples.demo

It needs scikit-learn, which ships the digits (by E. Alpaydin and C. Kaynak, from the UCI Machine
Learning Repository), and mypy.
"""

import argparse
import importlib
import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from benchmarks.training.measure import Job, loading_with, share
from benchmarks.training.workloads import WORKLOADS
from benchmarks.workloads import TORCH, TYPEDMP
from typedmp import DataLoader, Dataset, collate_as, random_split

EPOCHS = 15
BATCH_SIZE = 32
WORKERS = 2
SLOW_DATA = {
    "remote": "each sample takes 20 ms to arrive",
    "epochs": "an epoch has only twelve batches",
}

MISSPELT_PROGRAM = """\
from examples.demo import Batch, Digits
from typedmp import collate_as
from {module} import DataLoader

for batch in DataLoader(Digits(), batch_size=32, collate_fn=collate_as(Batch)):
    print(batch.lable)
"""


@dataclass
class Batch:
    image: Tensor
    label: Tensor


class Digits(Dataset[tuple[Tensor, int]]):
    """1,797 scans of 8 x 8 pixels, and the digit that each shows."""

    def __init__(self) -> None:
        digits = importlib.import_module("sklearn.datasets").load_digits()  # it ships no types
        self.images = torch.tensor(digits.images / 16, dtype=torch.float32)
        self.labels: list[int] = digits.target.tolist()

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        return self.images[index], self.labels[index]


def train(loader: Iterable[Batch]) -> nn.Module:
    model = nn.Sequential(nn.Flatten(), nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 10))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.005)
    for _ in range(EPOCHS):
        for batch in loader:
            optimizer.zero_grad()
            torch.autograd.backward(nn.functional.cross_entropy(model(batch.image), batch.label))
            optimizer.step()  # pyright: ignore[reportUnknownMemberType]  # untyped in torch
    return model


def accuracy(model: nn.Module, loader: Iterable[Batch]) -> float:
    with torch.no_grad():
        right = [model(batch.image).argmax(1) == batch.label for batch in loader]
    return float(torch.cat(right).float().mean())


def show_busy_shares(seconds: float) -> None:
    warnings.filterwarnings("ignore", "This DataLoader will create")
    loads = {
        "torch, num_workers=4": loading_with(TORCH, num_workers=4),
        'typedmp, num_workers="auto"': loading_with(TYPEDMP, num_workers="auto"),
    }
    print(f"The share of {seconds:g} seconds that goes to training steps (a sleep stands in).")
    for name, description in SLOW_DATA.items():
        print(f"\nWhen {description}:", flush=True)
        job = Job(WORKLOADS[name], WORKLOADS[name].make(seconds))
        for label, load in loads.items():
            busy = share(load, job, seconds)
            print(f"  {label:28}{busy:5.0%} {'#' * round(40 * busy)}", flush=True)


def show_mypy_on_typo() -> None:
    print(f"\nA program with a misspelt field:\n\n{MISSPELT_PROGRAM.format(module='typedmp')}")
    print("Running mypy --strict (the first time, it has to read torch)...", flush=True)
    root = Path(__file__).resolve().parents[1]
    mypy = [sys.executable, "-m", "mypy", "--strict", "program.py"]
    mypy += ["--config-file", str(root / "mypy.ini")]  # it passes over much of torch
    cache = str(root / ".mypy_cache" / "demo")
    environment = {"MYPY_CACHE_DIR": cache, **os.environ, "MYPYPATH": str(root)}
    for module in ("torch.utils.data", "typedmp"):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "program.py").write_text(MISSPELT_PROGRAM.format(module=module))
            checked = subprocess.run(
                mypy, cwd=folder, env=environment, capture_output=True, text=True
            )
        if checked.returncode not in (0, 1) or not checked.stdout:
            sys.exit(f"mypy did not run: {checked.stderr or checked.stdout}")
        print(f"\nfrom {module} import DataLoader")
        for line in checked.stdout.splitlines():
            print(f"  {line}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=8, help="of each timed run; default: 8")
    show_busy_shares(parser.parse_args().seconds)

    torch.default_generator.manual_seed(0)
    torch.set_num_threads(1)  # the model is too small for more
    training, held_out = random_split(Digits(), [0.8, 0.2])
    print(f"\nTraining on {len(training):,} digits with {WORKERS} workers...", flush=True)

    # Checkers infer DataLoader[tuple[Tensor, int], Batch].
    with DataLoader(
        training,
        batch_size=BATCH_SIZE,
        shuffle=True,
        num_workers=WORKERS,
        persistent_workers=True,
        collate_fn=collate_as(Batch),
    ) as loader:
        model = train(loader)
    score = accuracy(model, DataLoader(held_out, BATCH_SIZE, collate_fn=collate_as(Batch)))
    print(f"Accuracy on {len(held_out)} held-out digits: {score:.1%}")

    show_mypy_on_typo()


if __name__ == "__main__":
    main()
