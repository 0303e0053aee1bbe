"""A stream's attributes come back in time for the loop's setup, and stay the objects they were."""

import random

import pytest
import torch
from torch.utils.data import IterableDataset

from typedmp import DataLoader
from typedmp.pipes import IterableWrapper


class Files(IterableDataset):
    def __init__(self):
        self.files, self.generator = list(range(6)), random.Random(0)

    def __iter__(self):
        self.generator.shuffle(self.files)
        yield from self.files

    def set_up(self, epoch):
        self.files = [100 * epoch + number for number in range(6)]


class Reseeded(Files):
    def set_up(self, epoch):
        self.generator.seed(epoch)


class Aliased(Files):
    def __init__(self):
        super().__init__()
        self.reader = [self.files]

    def __iter__(self):
        self.generator.shuffle(self.files)
        yield from self.reader[0]

    def set_up(self, epoch):
        pass


ALL_FILES = list(range(6))


class Copies(Aliased):
    def __init__(self):
        self.files = ALL_FILES

    def __iter__(self):
        self.files = self.files[1:] + self.files[:1]
        yield from zip(self.files, ALL_FILES, strict=True)


class Rewound(IterableDataset):
    position = 0

    def __iter__(self):
        while self.position < 6:
            self.position += 1
            yield self.position

    def set_up(self, epoch):
        self.position = 0


class Rollouts(IterableDataset):
    def __init__(self):
        self.buffer = buffer = []
        self.set_up = lambda epoch: buffer.extend(range(epoch, epoch + 6))

    def __iter__(self):
        while self.buffer:
            yield self.buffer.pop()


class Nested(Aliased):
    def __init__(self):
        self.sources = {"web": {"shards": [{"offset": 0}]}}

    def __iter__(self):
        for _ in range(6):
            self.sources["web"]["shards"][0]["offset"] += 1
            yield self.sources["web"]["shards"][0]["offset"]


class InSharedMemory(IterableDataset):
    def __init__(self):
        self.epoch = torch.zeros(()).share_memory_()

    def __iter__(self):
        return (number + 100 * self.epoch.item() for number in range(6))

    def set_up(self, epoch):
        self.epoch.fill_(epoch)


PLACES = {
    "stream": lambda stream: DataLoader(stream, None, seed=0),
    "pipe": lambda stream: DataLoader(IterableWrapper(stream), None, seed=0),
    "persistent": lambda s: DataLoader(s, None, seed=0, num_workers=1, persistent_workers=True),
}
HERE = Files, Reseeded, Aliased, Copies, Rewound, Rollouts, Nested


@pytest.mark.parametrize(
    ("kind", "place"),
    [
        *((kind, place) for kind in HERE for place in ("stream", "pipe")),
        *((kind, "persistent") for kind in (Files, Reseeded, Aliased, InSharedMemory)),
    ],
)
def test_a_loop_that_sets_each_epoch_up_resumes_exactly(kind, place):
    def train(first=0, state=None):
        loader, items = PLACES[place](stream := kind()), []
        if state is not None:
            loader.load_state_dict(state)
        for epoch in range(first, 3):
            stream.set_up(epoch)
            for item in loader:
                items.append(item)
                states.setdefault(len(items), (epoch, loader.state_dict()))
            states.setdefault(-len(items), (epoch + 1, loader.state_dict()))
        return items

    states = {}
    whole = train()
    for done in (-6, 8, -12):
        assert train(*states[done]) == whole[abs(done) :]


@pytest.mark.parametrize("kind", [Files, Rewound])
def test_the_setup_stands_where_set_epoch_drops_the_rest_of_a_loaded_epoch(kind):
    def next_epoch(loader):
        loader.set_epoch(1)
        loader.dataset.set_up(1)
        return list(loader)

    next(iter(saving := PLACES["stream"](kind())))
    (resumed := PLACES["stream"](kind())).load_state_dict(saving.state_dict())
    assert next_epoch(resumed) == next_epoch(saving)


class Draws(Files):
    def __iter__(self):
        yield from self.generator.sample(self.files, 6)


def test_batch_at_leaves_a_stream_that_the_training_process_deals_out():
    def new():
        return DataLoader(IterableWrapper(Draws()), None, seed=0, num_workers=1)

    loader, other = new(), new()
    assert [other.batch_at(0, 0), *other] == [(items := list(loader))[0], *items]
    (resumed := new()).load_state_dict(loader.state_dict())
    with pytest.raises(ValueError, match="Draws does not repeat"):
        resumed.batch_at(1, 0)
    assert list(resumed) == list(loader)
