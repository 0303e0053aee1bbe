"""Datasets and samplers of the kinds that people write, for the tests of seeds and resuming."""

import random

import numpy as np
import torch
from torch.utils import data

import typedmp


def draws():
    return random.random(), np.random.random(), torch.rand(()).item(), typedmp.rng().random()


def listed(samples):
    return samples


class Augmented(data.Dataset):
    def __init__(self, length=23):
        self.length = length
        self.loads = 0

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        self.loads += 1
        return index, *draws()


class Stream(data.IterableDataset):
    """Shuffles with a global generator, and keeps no state."""

    def __init__(self, length=23):
        self.length = length
        self.loads = 0

    def share(self):
        info = data.get_worker_info()
        return list(range(info.id, self.length, info.num_workers) if info else range(self.length))

    def __iter__(self):
        share = self.share()
        random.shuffle(share)
        for index in share:
            self.loads += 1
            yield index, *draws()


class Rewinding(Stream):
    """Keeps its place, and starts over with a new order when it reaches its end."""

    place = passes = 0

    def __iter__(self):
        share = self.share()
        random.Random(self.passes).shuffle(share)
        while self.place < len(share):
            self.place += 1
            self.loads += 1
            yield share[self.place - 1], *draws()
        self.place, self.passes = 0, self.passes + 1

    def state_dict(self):
        return {"place": np.int64(self.place), "passes": (self.passes,)}

    def load_state_dict(self, state):
        self.place, (self.passes,) = int(state["place"]), state["passes"]


class Cursor:
    def __init__(self, items):
        self.items, self.place = items, 0

    def __iter__(self):
        return self

    def __next__(self):
        if self.place == len(self.items):
            raise StopIteration
        self.place += 1
        return self.items[self.place - 1]

    def state_dict(self):
        return {"items": self.items, "place": self.place}

    def load_state_dict(self, state):
        self.items, self.place = state["items"], state["place"]


class CursorStream(Stream):
    """Its iterator keeps the state."""

    def __iter__(self):
        return Cursor([(index,) for index in self.share()])


class CursorSampler(data.Sampler):
    def __init__(self, length):
        self.length = length

    def __iter__(self):
        return Cursor(torch.randperm(self.length).tolist())


class RewindingSampler(Rewinding):
    def __iter__(self):
        share = self.share()
        random.Random(self.passes).shuffle(share)
        while self.place < len(share):
            self.place += 1
            yield share[self.place - 1]
        self.place, self.passes = 0, self.passes + 1


class DrawingSampler(data.Sampler):
    """Draws each index from NumPy's global generator, and keeps no state."""

    def __init__(self, length):
        self.length = length

    def __iter__(self):
        return (np.random.randint(self.length) for _ in range(self.length))


class Counting(Augmented):
    """A map-style dataset whose samples depend on how many came before."""

    def __getitem__(self, index):
        self.loads += 1
        return ((index, self.loads),)

    def state_dict(self):
        return {"loads": self.loads}

    def load_state_dict(self, state):
        self.loads = state["loads"]
