"""Pipes under Accelerate on two processes, with `dispatch_batches=False`.

To record their batches and states, run this file with a release on the path, before this tree.
"""

import json
import lzma
from pathlib import Path

import torch

import typedmp
from tests.forked_ranks import on_ranks
from tests.frameworks.hugging_face_runs import accelerator
from typedmp.integrations import prepare_loader
from typedmp.pipes import IterableWrapper

RECORDED = Path(__file__).parent / "recorded" / "0.2.0-accelerate.json.xz"
ITEMS, STEPS = 16, 4
OPTIONS = {"seed": {"seed": 1}, "no seed": {}, "workers": {"seed": 1, "num_workers": 2}}


def start(name, global_seed):
    torch.manual_seed(global_seed)
    pipe = IterableWrapper(range(ITEMS)).shuffle().sharding_filter()
    host = accelerator(use_stateful_dataloader=True, dispatch_batches=False)
    return prepare_loader(host, typedmp.DataLoader(pipe, 2, **OPTIONS[name]))


def batches_and_states():
    """Of two epochs, with the state after each batch."""
    return {
        name: [(batch.tolist(), loader.state_dict()) for _ in range(2) for batch in loader]
        for name in OPTIONS
        for loader in [start(name, 0)]
    }


if __name__ == "__main__":
    RECORDED.write_bytes(lzma.compress(json.dumps(on_ranks(batches_and_states, 2)).encode()))
