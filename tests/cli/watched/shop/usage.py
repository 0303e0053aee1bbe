"""What a dict allows and a TypedDict does not."""

from __future__ import annotations

import itertools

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
