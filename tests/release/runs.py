"""Runs a loader as a list of events: each batch, and None at the end of each epoch."""

import contextlib
import json
import lzma
import random
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import torch

from tests.release.loaders import WITH_SET_EPOCH

RECORDED = Path(__file__).parent / "recorded"
EPOCHS = 2


@cache
def recorded_runs(name="0.1.0"):
    """For each loader, its `events`, and its `states` by the number of events before them."""
    return json.loads(lzma.decompress((RECORDED / f"{name}-runs.json.xz").read_bytes()))


def seed_everything(seed):
    random.seed(seed), np.random.seed(seed), torch.manual_seed(seed)


def events_of(name, loader, epochs, after_each=lambda: None):
    events = []
    with loader:
        for epoch in epochs:
            if name.startswith(tuple(WITH_SET_EPOCH)):
                loader.set_epoch(epoch)
            for batch in loader:
                events.append(batch)
                after_each()
            events.append(None)
            after_each()
    return events


@contextlib.contextmanager
def advice_ignored():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        yield


def fresh_run(name, build):
    seed_everything(0)
    with advice_ignored():
        return events_of(name, build(), range(EPOCHS))


def resumed_run(name, build, state, events_before):
    seed_everything(1)
    with advice_ignored():
        loader = build()
        loader.load_state_dict(state)
        return events_of(name, loader, range(events_before.count(None), EPOCHS))
