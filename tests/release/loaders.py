"""A loader of every kind that the first release had.

Never change one: the recorded states stand for checkpoints that people have saved with them.
"""

import random
from functools import partial

import numpy as np
import torch
from torch.utils import data
from torch.utils.data.datapipes import iter as torch_pipes

import typedmp
from typedmp import pipes

ROWS = range(19)


def with_draws(item):
    ours = int(typedmp.rng().bit_generator.random_raw() % 1000)
    return (
        item,
        random.getrandbits(9),
        int(np.random.randint(999)),
        int(torch.randint(99, ())),
        ours,
    )


def my_rows():
    worker = data.get_worker_info()
    return list(ROWS[worker.id :: worker.num_workers] if worker else ROWS)


class Augmented:
    def __len__(self):
        return len(ROWS)

    def __getitem__(self, index):
        return with_draws(index)


class ReadInBulk(Augmented):
    def __getitems__(self, indices):
        return [with_draws(index) for index in indices]


class Damaged(Augmented):
    def __getitem__(self, index):
        return 100 // (index % 7), index


class ByEpoch(Augmented):
    epoch = 0

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __getitem__(self, index):
        return index, self.epoch


class CountsReads(Augmented):
    reads = 0

    def __getitem__(self, index):
        self.reads += 1
        return index, self.reads

    def state_dict(self):
        return {"reads": np.int32(self.reads)}

    def load_state_dict(self, state):
        self.reads = int(state["reads"])


class KeepsPlace:
    """Has a new order in each epoch, and a state with each type that a state may hold."""

    place = epochs = 0

    def __iter__(self):
        rows = my_rows()
        random.Random(self.epochs).shuffle(rows)
        while self.place < len(rows):
            self.place += 1
            yield rows[self.place - 1]
        self.place, self.epochs = 0, self.epochs + 1

    def state_dict(self):
        others = b"\xff", {1}, frozenset([2]), range(1, 9, 2), {3: None}, 0.5
        return {"place": torch.tensor(self.place), "epochs": np.array([self.epochs]), "x": others}

    def load_state_dict(self, state):
        assert state["x"] == self.state_dict()["x"]
        self.place, self.epochs = state["place"].item(), state["epochs"].item()


class Cursor:
    def __init__(self, rows):
        self.rows = rows

    def __iter__(self):
        return self

    def __next__(self):
        if not self.rows:
            raise StopIteration
        return self.rows.pop()

    def state_dict(self):
        return {"rows": list(self.rows)}

    def load_state_dict(self, state):
        self.rows = list(state["rows"])


class HasCursor:
    def __iter__(self):
        return Cursor(my_rows())


class BatchesWithCursor:
    def __iter__(self):
        return Cursor([[row, 18 - row] for row in range(6)])


class Reshuffled:
    """Has no state, and takes its order from a global generator."""

    def __iter__(self):
        return iter(np.random.permutation(my_rows()).tolist())


def as_stream(kind):
    return type(f"{kind.__name__}Stream", (kind, data.IterableDataset), {"__module__": __name__})


KeepsPlaceStream, HasCursorStream, ReshuffledStream = map(
    as_stream, [KeepsPlace, HasCursor, Reshuffled]
)


class AugmentedStream(data.IterableDataset):
    def __iter__(self):
        return map(with_draws, my_rows())


def loader(dataset, batch_size=4, **options):
    return typedmp.DataLoader(dataset, batch_size, **{"collate_fn": repr} | options)


def generator():
    return torch.Generator().manual_seed(11)


def sampled(sampler, **options):
    return loader(ROWS, sampler=sampler, **options)


# Each takes the workers' options, and `seed`.
EITHER_WAY = {
    "in order": partial(loader, ROWS),
    "shuffled": partial(loader, ROWS, shuffle=True),
    "drop_last": partial(loader, ROWS, shuffle=True, drop_last=True),
    "unbatched": partial(loader, range(6), None, shuffle=True),
    "list as sampler": partial(sampled, list(ROWS[::-1])),
    "list as batch sampler": partial(loader, ROWS, 1, batch_sampler=[[4, 2], [7], [1, 1], [9]]),
    "replacement": lambda **o: sampled(data.RandomSampler(ROWS, True, 22, generator()), **o),
    "subset": lambda **o: sampled(data.SubsetRandomSampler(ROWS[3:]), **o),
    "weighted": lambda **o: sampled(data.WeightedRandomSampler(range(1, 20), 15), **o),
    "sampler with state": lambda **o: sampled(KeepsPlace(), **o),
    "sampler with cursor": lambda **o: sampled(HasCursor(), **o),
    "sampler without state": lambda **o: sampled(Reshuffled(), **o),
    "batch sampler with cursor": lambda **o: loader(
        ROWS, 1, batch_sampler=BatchesWithCursor(), **o
    ),
    "dataset with state": lambda **o: loader(CountsReads(), shuffle=True, **o),
    "skip_errors": lambda **o: loader(Damaged(), shuffle=True, skip_errors=50, **o),
    "stream with state": lambda **o: loader(KeepsPlaceStream(), **o),
    "stream with cursor": lambda **o: loader(HasCursorStream(), **o),
    "stream without state": lambda **o: loader(ReshuffledStream(), **o),
    "torch's pipe": lambda **o: loader(
        torch_pipes.IterableWrapper(ROWS).shuffle().sharding_filter(), **o
    ),
    "pipe": lambda **o: loader(pipes.IterableWrapper(ROWS).shuffle(buffer_size=6), **o),
}
SEEDED = {
    "augmented": partial(loader, Augmented(), shuffle=True),
    "read in bulk": partial(loader, ReadInBulk(), shuffle=True),
    "augmented stream": lambda **o: loader(AugmentedStream(), **o),
}
# These are told each epoch's number.
WITH_SET_EPOCH = {
    "DistributedSampler": lambda **o: sampled(data.DistributedSampler(ROWS, 1, 0, seed=2), **o),
    "dataset with set_epoch": lambda **o: loader(ByEpoch(), shuffle=True, **o),
}
WORKERS = {
    "no workers": {},
    "workers": {"num_workers": 2},
    "persistent": {"num_workers": 2, "persistent_workers": True},
}


def on_threads(dataset, **options):
    return loader(dataset, num_workers=2, worker_method="thread", shuffle=True, **options)


def loader2(service=None, **options):
    pipe = pipes.IterableWrapper(ROWS).shuffle(buffer_size=5).sharding_filter().batch(3).map(repr)
    return pipes.DataLoader2(pipe, reading_service=service, **options)


def with_reset_seed(pipe, worker, seed):
    return pipe.map(lambda item: f"{item} {worker.worker_id} {seed % 1000}")


LOADERS = {
    f"{name}, {workers}, seed={seed}": partial(build, seed=seed, **WORKERS[workers])
    for builders, settings in [
        (
            EITHER_WAY | WITH_SET_EPOCH,
            [("no workers", None), ("no workers", 5), ("workers", None), ("persistent", 5)],
        ),
        (SEEDED, [("no workers", 5), ("workers", 5)]),
    ]
    for name, build in builders.items()
    for workers, seed in settings
} | {
    "generator": lambda: loader(ROWS, shuffle=True, generator=generator()),
    "generator, workers": lambda: loader(ROWS, shuffle=True, generator=generator(), num_workers=2),
    "shuffled, persistent": partial(loader, ROWS, shuffle=True, **WORKERS["persistent"]),
    "stream with state, persistent": lambda: loader(KeepsPlaceStream(), **WORKERS["persistent"]),
    "threads": partial(on_threads, ROWS),
    "threads, seeded": partial(on_threads, ROWS, seed=5),
    "threads, pipe": partial(on_threads, pipes.IterableWrapper(ROWS), seed=5),
    # With one worker, nothing can overtake.
    "in_order=False": partial(loader, ROWS, shuffle=True, seed=5, num_workers=1, in_order=False),
    "DataLoader2": loader2,
    "DataLoader2, seeded": partial(loader2, seed=5),
    "DataLoader2, in process": partial(
        loader2, pipes.InProcessReadingService(2, reset_fn=with_reset_seed), seed=5
    ),
    "DataLoader2, workers": partial(
        loader2, pipes.MultiProcessingReadingService(2, worker_reset_fn=with_reset_seed), seed=5
    ),
}


def split(dataset, **options):
    return partial(loader, dataset, 2, distributed=True, **options)


SPLIT_PIPE = pipes.IterableWrapper(ROWS).shuffle(buffer_size=5).sharding_filter()
ON_TWO_RANKS = {
    "ranks, shuffled": split(ROWS, shuffle=True),
    "ranks, augmented": split(Augmented(), shuffle=True, seed=5),
    "ranks, drop": split(ROWS, shuffle=True, seed=5, uneven="drop"),
    "ranks, keep": split(ROWS, shuffle=True, seed=5, uneven="keep"),
    "ranks, dataset with state": lambda: split(CountsReads(), shuffle=True, seed=5)(),
    "ranks, pipe": split(SPLIT_PIPE.map(with_draws), seed=5),
    "ranks, pipe, unseeded": split(SPLIT_PIPE, uneven="drop"),
    "ranks, pipe, persistent": split(SPLIT_PIPE, seed=5, **WORKERS["persistent"]),
    "ranks, fullsync": split(SPLIT_PIPE.fullsync(), seed=5, uneven="keep"),
    "ranks, DataLoader2": partial(loader2, pipes.DistributedReadingService(), seed=5),
}
