from dataclasses import dataclass
from typing import Any

import torch

from typedmp import Batches, DataLoader, Dataset, collate_as


class Rows(Dataset[dict[str, Any]]):
    def __len__(self) -> int:
        return 4

    def __getitem__(self, index: int) -> dict[str, Any]:
        return {"x": torch.ones(2), "y": index}


@dataclass
class Declared:
    x: torch.Tensor


def already_typed(batches: Batches[Declared]) -> None:
    for batch in batches:
        print(batch.x)


def step(batch: dict[str, Any]) -> None:
    # wrong: batch["z"]
    print(batch["x"])


def run(loader, is_last: bool) -> None:
    for batch in loader:
        step(batch)
        # then: assert_type(batch["y"], Tensor)
    if is_last:
        for batch in DataLoader(Rows(), 4):
            step(batch)
    print(sorted(loader.state_dict())[:0])


def main() -> None:
    already_typed(DataLoader(Rows(), 2, collate_fn=collate_as(Declared)))
    run(DataLoader(Rows(), 2, num_workers=1), False)
