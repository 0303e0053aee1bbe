"""What a dict allows and a TypedDict does not."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import torch
from torch.utils.data import DataLoader

cast = "a name that the patch must not take"
Batch = "nor this"


def model(**fields):
    return len(fields)


def exact(batch: dict[str, torch.Tensor]):
    return batch["tokens"]


def collate(samples):
    return {"tokens": torch.stack(samples), "mask": torch.ones(len(samples))}


def forever(loader):
    while True:
        yield from loader


def again(loader) -> Iterator[dict]:
    for batch in loader:
        print(len(batch))
        yield batch


def once(loader) -> Iterator[dict]:
    yield from loader


def by_hand(loader):
    batches = iter(loader)
    print(sum(map(len, next(batches).values())))
    while (batch := next(batches, None)) is not None:
        # wrong: batch["token"]
        del batch["mask"]


class Tracker:
    def __init__(self, loader):
        self.loader = loader
        self.last = None
        self.total = 0
        self.history = []

    def run(self):
        for batch in self.loader:
            self.last = batch["tokens"].sum()
            self.total += self.last.item() / 2
            self.history.append(self.total)


def changes(loader, key: str, rarely: bool):
    kept = []
    for batch in itertools.islice(forever(loader), 3):
        batch = {name: value.to("cpu") for name, value in batch.items()}
        batch["tokens"] = batch["tokens"].to("cpu")
        batch["extra"] = "text"
        for name in batch:
            print(f"{batch[name]!r}", batch[key], batch["extra"], batch.get("weights"))
        if "labels" in batch:
            print(batch["labels"])
        if rarely:
            batch.update(more=1)
            print(batch["more"])
        # then: assert_type(batch["tokens"], Tensor)
        # wrong: batch["token"]
        exact(batch)
        kept.append(batch)
        print(model(**batch), {**batch, "other": 1}, batch.pop("mask").sum())
    print([each[key].shape for each in kept])


def main():
    loader = DataLoader(list(torch.ones(4, 3)), 2, collate_fn=collate)
    changes(loader, "tokens", False)
    first = next(iter(loader))
    # wrong: first["token"]
    print(first["tokens"], cast, Batch)
    rows = list(torch.ones(4, 3))
    by_hand(DataLoader(rows, 2, collate_fn=collate))
    print(len(list(again(DataLoader(rows, 2, collate_fn=collate)))))
    print(len(list(once(DataLoader(rows, 2, collate_fn=collate)))))
    Tracker(DataLoader(rows, 2, collate_fn=collate)).run()
