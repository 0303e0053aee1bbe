"""Train a classifier on handwritten digits, time its loading, and let mypy catch a typo.

    python examples/demo.py

It needs scikit-learn, which ships the digits (by E. Alpaydin and C. Kaynak, from the UCI Machine
Learning Repository), and mypy.
"""

import importlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from typedmp import DataLoader, Dataset, collate_as, random_split

EPOCHS = 15
BATCH_SIZE = 32
WORKERS = 2

MISSPELT_PROGRAM = """\
from demo import Batch, Digits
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


def epoch_seconds(loader: Iterable[object]) -> float:
    start = time.perf_counter()
    for _ in loader:
        pass
    return time.perf_counter() - start


def show_loading_time(dataset: Dataset[tuple[Tensor, int]]) -> None:
    """Give both loaders the same arguments, and let them take turns."""
    theirs = torch.utils.data.DataLoader(dataset, BATCH_SIZE, shuffle=True, num_workers=WORKERS)
    ours = DataLoader(dataset, BATCH_SIZE, shuffle=True, num_workers=WORKERS)
    rounds = [(epoch_seconds(theirs), epoch_seconds(ours)) for _ in range(5)]
    their_time, our_time = (statistics.median(times) for times in zip(*rounds, strict=True))
    print(f"\nLoading one epoch, with the start of {WORKERS} workers (median of {len(rounds)}):")
    print(f"  torch    {their_time * 1000:6.0f} ms")
    print(f"  typedmp  {our_time * 1000:6.0f} ms, {their_time / our_time:.1f} times as fast")


def show_mypy_on_typo() -> None:
    print(f"\nA program with a misspelt field:\n\n{MISSPELT_PROGRAM.format(module='...')}")
    print("Running mypy --strict (the first time, it has to read torch)...", flush=True)
    examples = Path(__file__).resolve().parent
    mypy = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent"]
    mypy += ["--cache-dir", str(examples.parent / ".mypy_cache" / "demo"), "program.py"]
    environment = {**os.environ, "MYPYPATH": str(examples)}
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
    torch.default_generator.manual_seed(0)
    torch.set_num_threads(1)  # the model is too small for more
    training, held_out = random_split(Digits(), [0.8, 0.2])
    print(f"Training on {len(training):,} digits with {WORKERS} workers...", flush=True)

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

    show_loading_time(training)
    show_mypy_on_typo()


if __name__ == "__main__":
    main()
