import collections
import types
from dataclasses import dataclass

import torch
from torch.utils.data import DataLoader


class Encoding(collections.UserDict):
    def __getattr__(self, name):
        if name == "data" or name not in self.data:
            raise AttributeError(name)
        return self.data[name]

    def to(self, device):
        return Encoding(self.data)


@dataclass
class Graphs:
    nodes: torch.Tensor


def model(**fields):
    return len(fields)


def encode(samples):
    return Encoding(ids=torch.tensor(samples), words=["a"] * len(samples))


def main():
    for batch in DataLoader(range(4), 2, collate_fn=encode):
        batch = batch.to("cpu")
        print(model(**batch), batch.ids, len(batch), "ids" in batch, list(batch.keys()))
        # then: assert_type(batch["words"], list[str])
        # wrong: batch["idz"]
    for graphs in DataLoader(range(4), 2, collate_fn=lambda rows: Graphs(torch.tensor(rows))):
        # then: assert_type(graphs, Graphs)
        print(graphs.nodes)
    for row in DataLoader(range(4), 2, collate_fn=lambda rows: types.SimpleNamespace(ids=rows)):
        row.seen = True
        # then: assert_type(row.ids, list[int])
        # wrong: row.idz
        print(row.ids, row.seen)
