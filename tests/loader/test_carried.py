"""A stream that keeps no state resumes between two epochs exactly, or is refused."""

import functools
import io
import itertools
import random
import types
import weakref

import numpy as np
import pytest
from torch.utils.data import DistributedSampler, IterableDataset

import typedmp
from typedmp import DataLoader, StateError
from typedmp.pipes import IterableWrapper


class Counting(IterableDataset):
    def __init__(self):
        self.epoch = 0

    def __iter__(self):
        yield from range(self.epoch, self.epoch + 12)
        self.epoch += 1


class Drawing(IterableDataset):
    def __init__(self):
        self.rng = np.random.default_rng(0)

    def __iter__(self):
        return iter(self.rng.permutation(12).tolist())


class DrawingFromFirstUse(IterableDataset):
    rng = None

    def __iter__(self):
        self.rng = self.rng or random.Random(0)
        return iter(self.rng.sample(range(12), 12))


class ShufflingInPlace(IterableDataset):
    def __init__(self):
        self.files = list(range(12))

    def __iter__(self):
        random.Random(0).shuffle(self.files)
        return iter(self.files)


class CountingInAHelper(IterableDataset):
    epoch = 0

    def __init__(self):
        self.helper = types.SimpleNamespace(counts={"epochs": np.int64(0)})

    def __iter__(self):
        self.epoch += 1
        self.helper.counts["epochs"] += 2
        return iter(range(self.epoch, self.epoch + 12 + self.helper.counts["epochs"]))


class LevelsOff(IterableDataset):
    """Only its first epoch changes it, and all epochs start alike."""

    def __init__(self):
        self.length = 9

    def __iter__(self):
        length, self.length = self.length, 14
        return iter(range(length))


class RotatesItsReaders(IterableDataset):
    def __init__(self):
        self.readers = [functools.partial(int, number) for number in range(12)]

    def __iter__(self):
        self.readers.append(self.readers.pop(0))
        return (read() for read in self.readers)


class Continuing(IterableDataset):
    def __init__(self):
        self.rest = None

    def __iter__(self):
        self.rest = self.rest or (number for number in itertools.count())
        return itertools.islice(self.rest, 12)


class OpensAtFirstUse(IterableDataset):
    """It also is its own iterator, and has a count that the loop sets."""

    def __init__(self):
        self.file, self.is_open, self.offset = None, False, 0

    def __iter__(self):
        self.file, self.is_open = self.file or io.StringIO(), True
        self.rest, self.given = iter(range(12)), 0
        return self

    def __next__(self):
        self.given += 1
        return next(self.rest) + self.offset


class ReadsOn(IterableDataset):
    """Each epoch takes the next lines of one open file."""

    def __init__(self):
        self.file = lines()

    def __iter__(self):
        return (int(self.file.readline()) for _ in range(12))


def lines():
    return io.TextIOWrapper(io.BufferedReader(io.BytesIO(b"\n".join(b"%d" % n for n in range(99)))))


class LoopsOn(ReadsOn):
    def __iter__(self):
        return map(int, itertools.islice(self.file, 12))


class ReadsOnFromFirstUse(IterableDataset):
    file = None

    def __iter__(self):
        self.file = self.file or lines()
        return (int(self.file.readline()) for _ in range(12))


class Rewinds(ReadsOn):
    def __iter__(self):
        self.file.seek(0)
        return map(int, self.file)


class Reopens(IterableDataset):
    def __iter__(self):
        self.file = lines()
        return map(int, self.file)


class NeverReadsItsFile(IterableDataset):
    """As when it is only there to be mapped into memory."""

    file = None

    def __iter__(self):
        self.file = self.file or lines()
        return iter(range(12))


class HoldsAnothersIterable(IterableDataset):
    def __init__(self):
        self.sampler = DistributedSampler(range(12), 1, 0)

    def __iter__(self):
        self.sampler.set_epoch(self.sampler.epoch + 1)
        return iter(self.sampler)


class Told(Counting):
    def set_epoch(self, epoch):
        self.epoch = epoch


# Forked, since some of the streams hold a file that cannot be pickled.
PERSISTENT = {"num_workers": 1, "persistent_workers": True, "multiprocessing_context": "fork"}
PLACES = {
    "in this process": lambda stream: DataLoader(stream, 4),
    "seeded": lambda stream: DataLoader(stream, 4, seed=0),
    "persistent": lambda stream: DataLoader(stream, 4, **PERSISTENT),
    "wrapped": lambda stream: DataLoader(IterableWrapper(stream).map(int), 4),
    "dealt": lambda stream: DataLoader(
        IterableWrapper(stream), 4, num_workers=2, multiprocessing_context="fork"
    ),
    "wrapped, persistent": lambda stream: DataLoader(IterableWrapper(stream), 4, **PERSISTENT),
}
RESTORED = (
    Counting,
    Drawing,
    DrawingFromFirstUse,
    ShufflingInPlace,
    CountingInAHelper,
    LevelsOff,
    ReadsOn,
)
REFUSED = {
    RotatesItsReaders: "readers",
    Continuing: "rest",
    LoopsOn: "file",
    ReadsOnFromFirstUse: "file",
    HoldsAnothersIterable: "sampler.epoch",
}


def items(loader):
    return [item for batch in loader for item in batch.tolist()]


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("kind", RESTORED)
def test_plain_data_and_generators_are_put_back(kind, place):
    with PLACES[place](kind()) as loader:
        first, second = items(loader), items(loader)
        between, batches = loader.state_dict(), iter(loader)
        head = next(batches).tolist()
        inside, third, fourth = loader.state_dict(), head + items(batches), items(loader)
    assert first != second
    with PLACES[place](kind()) as loader:
        loader.load_state_dict(between)
        assert items(loader) == third
        again = loader.state_dict()
    with PLACES[place](kind()) as loader:
        loader.load_state_dict(again)
        assert items(loader) == fourth
    with PLACES[place](kind()) as loader:
        loader.load_state_dict(inside)
        assert (head + items(loader), items(loader)) == (third, fourth)


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("kind", REFUSED)
def test_whatever_else_a_stream_carries_into_the_next_epoch_is_named(kind, place):
    with PLACES[place](kind()) as saving, PLACES[place](kind()) as resumed:
        first, state = items(saving), saving.state_dict()
        assert items(saving) != first
        resumed.load_state_dict(state)
        with pytest.raises(
            StateError, match=rf"{kind.__name__}.{REFUSED[kind]} changed.*set_epoch"
        ):
            items(resumed)


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("kind", [OpensAtFirstUse, Told, Rewinds, Reopens, NeverReadsItsFile])
def test_other_streams_resume_without_a_word(kind, place):
    def epoch(loader, stream, number):
        loader.set_epoch(number)
        stream.offset = 0 if place == "wrapped, persistent" else 100 * number
        return items(loader)

    with PLACES[place](one := kind()) as saving, PLACES[place](other := kind()) as resumed:
        epoch(saving, one, 0), epoch(saving, one, 1)
        resumed.load_state_dict(saving.state_dict())
        assert epoch(resumed, other, 2) == epoch(saving, one, 2)


EPOCH, FILES, LOG, SEEN, RNG, batch = 0, [], [], set(), random.Random(), 0


class CountsInAGlobal(IterableDataset):
    def __iter__(self):
        global EPOCH
        yield from range(EPOCH, EPOCH + 12)
        EPOCH += 1


class ShufflesAGlobal(IterableDataset):
    def __iter__(self):
        random.Random(0).shuffle(FILES)
        return iter(FILES)


class CountsInItsClass(IterableDataset):
    epoch = 0

    def __iter__(self):
        type(self).epoch += 1
        return iter(range(self.epoch, self.epoch + 12))


class FillsAGlobal(IterableDataset):
    def __iter__(self):
        return (n for n in range(12) if n not in SEEN and not SEEN.add(n))


class DrawsFromAGlobal(IterableDataset):
    batch = 12

    def __iter__(self):
        LOG.append("begun")
        return iter(RNG.sample(range(12), self.batch))


def restart_the_program():
    globals().update(EPOCH=0, FILES=list(range(12)), LOG=[], RNG=random.Random(0), batch=0)
    CountsInItsClass.epoch = 0
    SEEN.clear()


@pytest.mark.parametrize("place", ["in this process", "wrapped", "persistent"])
@pytest.mark.parametrize(
    ("kind", "name"),
    [
        (FillsAGlobal, "SEEN"),
        (CountsInAGlobal, "EPOCH"),
        (ShufflesAGlobal, "FILES"),
        (CountsInItsClass, "Class.epoch"),
    ],
)
def test_a_value_that_the_stream_shares_must_be_as_it_was(kind, name, place):
    restart_the_program()
    with PLACES[place](kind()) as saving, PLACES[place](kind()) as resumed:
        items(saving)
        resumed.load_state_dict(saving.state_dict())
        restart_the_program()
        with pytest.raises(StateError, match=f"{name} changed"):
            items(resumed)


def test_the_program_may_restore_a_global_itself():
    restart_the_program()
    saving, resumed = DataLoader(CountsInAGlobal(), 4), DataLoader(CountsInAGlobal(), 4)
    items(saving)
    resumed.load_state_dict(saving.state_dict())
    assert items(resumed) == list(range(1, 13))


def test_a_global_generator_is_put_back_and_a_log_or_a_namesake_is_no_obstacle():
    restart_the_program()
    saving, resumed = DataLoader(DrawsFromAGlobal(), 4), DataLoader(DrawsFromAGlobal(), 4)
    for _ in saving:
        globals()["batch"] += 1
    state, second = saving.state_dict(), items(saving)
    restart_the_program()
    resumed.load_state_dict(state)
    assert items(resumed) == second


@pytest.mark.parametrize("options", [{"num_workers": 1}, {"shards": 1}])
def test_copies_that_end_with_their_epoch_carry_nothing(options):
    saving, resumed = (DataLoader(Counting(), 4, **options) for _ in range(2))
    items(saving)
    resumed.load_state_dict(saving.state_dict())
    assert items(resumed) == items(saving)


def test_an_epoch_that_was_left_early_counts_too():
    saving, resumed = DataLoader(Drawing(), 4), DataLoader(Drawing(), 4)
    next(iter(saving))
    resumed.load_state_dict(saving.state_dict())
    resumed.set_epoch(1)
    assert items(resumed) == items(saving)


def test_how_far_a_worker_had_read_in_an_epoch_that_was_left_cannot_be_known():
    with PLACES["persistent"](Drawing()) as saving, PLACES["persistent"](Drawing()) as resumed:
        next(iter(saving))
        resumed.load_state_dict(saving.state_dict())
        resumed.set_epoch(1)
        with pytest.raises(StateError, match=r"Drawing\.rng changed"):
            iter(resumed)


def test_the_way_out_goes_on_with_the_same_epoch():
    saving = DataLoader(RotatesItsReaders(), 4)
    resumed = DataLoader(RotatesItsReaders(), 4, strict_resume=False)
    first = items(saving)
    resumed.load_state_dict(saving.state_dict())
    with pytest.warns(typedmp.LoaderWarning, match="start of epoch 1, since RotatesItsReaders"):
        assert items(resumed) == first


def test_no_attribute_is_asked_anything():
    class Lazy:
        def __getattribute__(self, name):
            raise RuntimeError(name)

    stream = Counting()
    stream.lazy, stream.gone = Lazy(), weakref.proxy(Counting())
    loader = DataLoader(stream, 4)
    assert items(loader) == list(range(12))
    loader.state_dict()


class Misspelt(IterableDataset):
    def __iter__(self):
        self.given = 0
        return iter(range(4))

    def state_dict(self):
        return {"given": self.gievn}

    def load_state_dict(self, state):
        self.given = state["given"]


class MisspeltSampler(Misspelt):
    def __len__(self):
        return 4


@pytest.mark.parametrize("as_sampler", [False, True])
def test_a_missing_attribute_is_an_error_once_the_owner_has_been_read(as_sampler):
    loader = (
        DataLoader(range(4), sampler=MisspeltSampler()) if as_sampler else DataLoader(Misspelt())
    )
    loader.set_epoch(3)
    loader.state_dict()  # Many make their attributes in `__iter__`.
    list(loader)
    with pytest.raises(StateError, match="gievn"):
        loader.state_dict()
