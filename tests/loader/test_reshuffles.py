"""An order that each epoch makes from the last one's resumes exactly, or is refused."""

import collections
import gc
import io
import itertools
import queue
import random
import threading

import numpy as np
import pytest
import torch
from torch.utils.data import Dataset, DistributedSampler, IterableDataset

from tests.forked_ranks import on_ranks
from typedmp import DataLoader, LoaderWarning, StateError
from typedmp.pipes import IterableWrapper

SIZE = 120


class Order:
    def __init__(self):
        self.order, self.lock = list(range(SIZE)), threading.Lock()

    def __len__(self):
        return SIZE

    def __iter__(self):
        return iter(self.order)


class InSetEpoch(Order):
    def set_epoch(self, epoch):
        random.Random(epoch).shuffle(self.order)


class Reindexed(Order):
    def set_epoch(self, epoch):
        self.epoch = epoch
        self.order = np.asarray(self.order)[np.random.default_rng(epoch).permutation(SIZE)]


class ByKeptGenerator(Order):
    def __init__(self):
        super().__init__()
        self.rng = np.random.default_rng(0)

    def set_epoch(self, epoch):
        self.order = self.rng.permutation(SIZE).tolist()


class Told(Order):
    epoch = 0

    def set_epoch(self, epoch):
        self.epoch = epoch


class InIter(Told):
    def __iter__(self):
        random.Random(self.epoch).shuffle(self.order)
        yield from self.order


class DrawsInIter(Told):
    def __init__(self):
        super().__init__()
        self.rng = random.Random(0)

    def __iter__(self):
        yield from self.rng.sample(self.order, SIZE)


class InBuckets(Told):
    def __init__(self):
        self.buckets = [list(range(start, start + 6)) for start in range(0, SIZE, 6)]

    def __iter__(self):
        for bucket in self.buckets:
            random.shuffle(bucket)
        return itertools.chain(*self.buckets)


class Afresh(Told):
    """Nothing carries over, although its attributes change."""

    def __iter__(self):
        self.order = random.Random(self.epoch).sample(range(SIZE), SIZE)
        yield from self.order


class ResetInSetEpoch(Order):
    def set_epoch(self, epoch):
        self.order[:], self.rng = range(SIZE), random.Random(epoch)

    def __iter__(self):
        self.rng.shuffle(self.order)
        yield from self.order


class ReseededInSetEpoch(Order):
    def __init__(self):
        super().__init__()
        self.generator = torch.Generator()

    def set_epoch(self, epoch):
        self.generator.manual_seed(epoch)

    def __iter__(self):
        yield from torch.randperm(SIZE, generator=self.generator).tolist()


class ByTheProgramsDraws(Order):
    def set_epoch(self, epoch):
        random.shuffle(self.order)


class OnlyWhenNew(Told):
    def set_epoch(self, epoch):
        if epoch != self.epoch:
            random.Random(epoch).shuffle(self.order)
        self.epoch = epoch


class InManyArrays(Told):
    def __init__(self):
        self.buckets = {f"size {n}": np.arange(n * 6, n * 6 + 6) for n in range(20)}

    def __iter__(self):
        for bucket in self.buckets.values():
            np.random.default_rng(self.epoch).shuffle(bucket)
        return iter(np.concatenate(list(self.buckets.values())).tolist())


class WithStatistics(Afresh):
    def __init__(self):
        super().__init__()
        self.seen = np.zeros(SIZE)

    def __iter__(self):
        for index in super().__iter__():
            self.seen[index] += index
            yield index


IN_SET_EPOCH = [InSetEpoch, Reindexed, OnlyWhenNew, ByTheProgramsDraws]
RESUMABLE = [DrawsInIter, Afresh, ResetInSetEpoch, ReseededInSetEpoch, WithStatistics]


def as_sampler(kind, **options):
    return DataLoader(range(SIZE), 10, sampler=(told := kind()), seed=0, **options), told


def as_stream(kind, **options):
    told = type(kind.__name__, (kind, IterableDataset), {})()
    return DataLoader(told, 10, seed=0, **options), told


def as_wrapped(kind, **options):
    return DataLoader(IterableWrapper(told := kind()), 10, seed=0, **options), told


def as_dataset(kind, **options):
    methods = {"__getitem__": lambda self, index: self.order[index]}
    told = type(kind.__name__, (kind, Dataset), methods)()
    return DataLoader(told, 10, seed=0, **options), told


def train(loader, told, epochs, offset=0):
    """Each batch, and the state after it or, as `None`, after each epoch."""
    for epoch in epochs:
        told.set_epoch(epoch + offset)
        yield from ((batch.tolist(), loader.state_dict()) for batch in loader)
        yield None, loader.state_dict()


def check_resumes(new, offset=0, places=((4, 0), (12, 1), (30, 2), (37, 2), (38, 3))):
    run = list(train(*new(), range(4), offset))
    for place, epoch in places:
        loader, told = new()
        loader.load_state_dict(run[place][1])
        resumed = [batch for batch, _ in train(loader, told, range(epoch, 4), offset)]
        assert resumed == [batch for batch, _ in run[place + 1 :]], place


@pytest.mark.parametrize("offset", [0, 1])
@pytest.mark.parametrize("kind", RESUMABLE)
def test_a_sampler_whose_order_follows_the_number_or_a_generator_resumes_exactly(kind, offset):
    check_resumes(lambda: as_sampler(kind), offset)


def test_a_set_epoch_that_draws_from_the_samplers_generator_resumes_between_epochs():
    check_resumes(lambda: as_sampler(ByKeptGenerator), places=[(4, 0), (12, 1), (38, 3)])


@pytest.mark.parametrize("place", [as_stream, as_wrapped])
@pytest.mark.parametrize("kind", [*RESUMABLE, InIter])
def test_what_reading_leaves_in_a_stream_is_put_back(kind, place):
    check_resumes(lambda: place(kind))


@pytest.mark.parametrize("kind", [InIter, DrawsInIter, Afresh])
def test_a_stream_in_a_persistent_worker_resumes_exactly(kind):
    check_resumes(lambda: as_stream(kind, num_workers=1, persistent_workers=True))


@pytest.mark.parametrize(
    ("place", "kind"),
    [
        *itertools.product([as_sampler, as_stream, as_wrapped, as_dataset], IN_SET_EPOCH),
        *itertools.product([as_sampler], [InIter, InBuckets, InManyArrays]),
        (as_dataset, ByKeptGenerator),
    ],
)
def test_one_that_reshuffles_its_last_order_is_refused_and_left_as_it_was(place, kind):
    *_, (_, state) = train(*place(kind), range(3))
    loader, told = place(kind)
    with pytest.raises(StateError, match=f"{kind.__name__} makes each epoch's order from"):
        loader.load_state_dict(state)
    for name in vars(told).keys() & {"order", "buckets"}:
        assert repr(vars(told)[name]) == repr(vars(kind())[name])
    with pytest.warns(LoaderWarning, match="start of epoch 3"):
        loader.load_state_dict(state, strict=False)
    assert len(list(loader)) == 12


@pytest.mark.parametrize("place", [as_sampler, as_stream, as_dataset])
@pytest.mark.parametrize("kind", [InSetEpoch, Reindexed])
def test_the_earlier_calls_of_set_epoch_are_a_way_out(place, kind):
    run = list(train(*place(kind), range(3)))
    loader, told = place(kind)
    told.set_epoch(0), told.set_epoch(1)
    loader.load_state_dict(run[25][1])
    assert [batch for batch, _ in train(loader, told, [2])] == [batch for batch, _ in run[26:]]


@pytest.mark.parametrize("place", [as_sampler, as_stream, as_dataset])
@pytest.mark.parametrize("kind", [InSetEpoch, Reindexed, ByKeptGenerator])
def test_an_address_is_refused_where_set_epoch_reshuffles(place, kind):
    loader, told = place(kind)
    del told.lock
    with pytest.raises(ValueError, match=r"cannot be known.* from the last one"):
        loader.batch_at(2, 1)


@pytest.mark.parametrize("kind", [ResetInSetEpoch, ReseededInSetEpoch, Afresh])
def test_set_epoch_may_come_before_the_state(kind):
    run = list(train(*as_sampler(kind), range(3)))
    loader, told = as_sampler(kind)
    told.set_epoch(2)
    loader.load_state_dict(run[25][1])
    assert [batch.tolist() for batch in loader] == [batch for batch, _ in run[26:38]]


class Drawing:
    def __init__(self, shuffled):
        self.shuffled = shuffled

    def __iter__(self):
        return iter(self.shuffled(list(range(SIZE))))


@pytest.mark.parametrize("seeds", ["at first", "after loading", "by the epoch", "alike"])
@pytest.mark.parametrize("library", ["torch", "generator", "random", "numpy"])
def test_a_generator_is_restored_unless_the_loop_has_seeded_it_since(library, seeds):
    def run(epochs, state=None):
        generator = torch.Generator()
        seed, options = {
            "torch": (torch.manual_seed, {"shuffle": True}),
            "generator": (generator.manual_seed, {"shuffle": True, "generator": generator}),
            "random": (random.seed, {"sampler": Drawing(lambda x: random.sample(x, SIZE))}),
            "numpy": (np.random.seed, {"sampler": Drawing(np.random.permutation)}),
        }[library]
        seed(1234)
        loader = DataLoader(range(SIZE), SIZE, **options)
        if state is not None:
            loader.load_state_dict(state)
            _ = torch.rand(3), random.random(), np.random.rand()  # as in making a model
        if seeds == "after loading":
            seed(1234)
        for epoch in epochs:
            if seeds in ("by the epoch", "alike"):
                seed(epoch if seeds == "by the epoch" else 7)
            yield [batch.tolist() for batch in loader], loader.state_dict()

    orders, states = zip(*run(range(4)), strict=True)
    for done in (2,) if seeds == "alike" else (1, 2):  # One epoch does not show that it repeats.
        assert tuple(order for order, _ in run(range(done, 4), states[done - 1])) == orders[done:]


def test_a_jump_from_within_an_epoch_is_refused():
    _, state = list(train(*as_sampler(InSetEpoch), range(2)))[20]
    loader, _ = as_sampler(InSetEpoch)
    loader.load_state_dict(state)
    loader.set_epoch(2)
    with pytest.raises(StateError, match="makes each epoch's order"):
        iter(loader)


def test_one_that_starts_afresh_is_told_nothing_more():
    class Logging(Afresh):
        def __init__(self):
            super().__init__()
            self.numbers = []

        def set_epoch(self, epoch):
            self.numbers.append(epoch)
            super().set_epoch(epoch)

    *_, (_, state) = train(*as_sampler(Logging), range(3))
    loader, told = as_sampler(Logging)
    loader.load_state_dict(state)
    assert told.numbers == [2]


def test_an_address_after_a_state_from_between_epochs_follows_the_loops_numbers():
    def new():
        sampler = DistributedSampler(range(SIZE), 1, 0)
        return DataLoader(range(SIZE), 10, sampler=sampler, seed=0), sampler

    for offset in (0, 1):
        run = list(train(*new(), range(3), offset))
        loader, _ = new()
        loader.load_state_dict(run[25][1])
        assert loader.samples_at(1, 2) == run[15][0]
        if offset:
            with pytest.raises(ValueError, match="not told the loader's epoch numbers"):
                loader.samples_at(2, 2)
        else:
            assert loader.samples_at(2, 2) == run[28][0]


def test_saving_does_not_use_up_the_draws_of_a_sampler_that_counts_by_drawing():
    class Counting(DrawsInIter):
        def __len__(self):
            return sum(1 for _ in self)

    loader, told = as_sampler(Counting)
    told.set_epoch(0)
    assert next(train(*as_sampler(Counting), [0]))[0] == next(iter(loader)).tolist()
    before = told.rng.getstate()
    loader.state_dict()
    assert told.rng.getstate() == before


class FromTheFirstRank(Order):
    def set_epoch(self, epoch):
        order = torch.randperm(SIZE, generator=torch.Generator().manual_seed(epoch))
        torch.distributed.broadcast(order, 0)
        self.order = order.tolist()


def load_on_the_second_rank_alone():
    *_, (_, state) = train(*as_sampler(FromTheFirstRank, distributed=False), range(2))
    if torch.distributed.get_rank():
        as_sampler(FromTheFirstRank, distributed=False)[0].load_state_dict(state)
    torch.distributed.all_reduce(ranks := torch.ones(()))
    return ranks.item()


def test_the_copy_starts_no_collective():
    assert on_ranks(load_on_the_second_rank_alone, 2, timeout=60) == [2, 2]


def test_the_copy_shares_a_mapped_file_and_no_epoch_that_workers_read(tmp_path):
    class Tokens(Order):
        def __init__(self):
            super().__init__()
            self.tokens = np.memmap(tmp_path / "tokens", mode="w+", shape=200_000)
            self.shared = torch.zeros(()).share_memory_()

        def set_epoch(self, epoch):
            mapped.put(self.tokens.ctypes.data)
            self.shared += epoch - self.shared
            self.order = random.Random(epoch).sample(range(SIZE), SIZE)

    mapped = queue.SimpleQueue()  # A set would be put back after the copy's call.
    *_, (_, state) = train(*as_dataset(Tokens), range(2))
    loader, told = as_dataset(Tokens)
    mapped = queue.SimpleQueue()
    loader.load_state_dict(state)
    addresses = {mapped.get() for _ in range(mapped.qsize())}
    assert (addresses, told.shared.item()) == ({told.tokens.ctypes.data}, 0)


class InDefaultBuckets(Told):
    def __init__(self):
        self.buckets = collections.defaultdict(list)
        for index in range(SIZE):
            self.buckets[index % 5].append(index)

    def __iter__(self):
        return itertools.chain(*self.buckets.values())

    def set_epoch(self, epoch):
        for bucket in self.buckets.values():
            random.Random(epoch).shuffle(bucket)


def test_the_buckets_of_a_defaultdict_are_tried_on_a_copy():
    *_, (_, state) = train(*as_sampler(InDefaultBuckets), range(2))
    loader, told = as_sampler(InDefaultBuckets)
    with pytest.raises(StateError, match="makes each epoch's order"):
        loader.load_state_dict(state)
    assert told.buckets == InDefaultBuckets().buckets


def test_the_copy_reaches_no_transform_set_or_file_of_the_original():
    class Transform:
        def __call__(self, item):
            return item

    class Curriculum(ReseededInSetEpoch):
        def __init__(self):
            super().__init__()
            self.transform, self.stages, self.file = Transform(), set(), io.StringIO()

        def set_epoch(self, epoch):
            super().set_epoch(epoch)
            self.stages.add(epoch)
            self.transform.stage = epoch
            self.file.write("told")

    for _, state in list(train(*as_sampler(Curriculum), range(2)))[20::5]:
        loader, told = as_sampler(Curriculum)
        loader.load_state_dict(state)
        assert (told.stages, vars(told.transform), told.file.getvalue()) == (set(), {}, "")


def test_no_copy_is_made_of_what_cleans_up_after_itself():
    class Staged(ResetInSetEpoch):
        def __del__(self):
            deleted.append(self.folder)

    deleted = []
    first, told = as_dataset(Staged)
    told.folder = "first"
    told.order.reverse()
    state = (list(first), first.state_dict())[1]
    second, other = as_dataset(Staged)
    other.folder = "second"
    second.load_state_dict(state)
    gc.collect()
    assert deleted == []


def test_a_samplers_length_may_follow_its_epoch():
    class Growing(Told):
        def __len__(self):
            return 30 * (self.epoch + 1)

        def __iter__(self):
            return iter(range(len(self)))

    check_resumes(lambda: as_sampler(Growing), places=[(5, 1), (10, 2)])


def test_a_sampler_that_is_told_after_iter_resumes_with_that_number():
    def new():
        sampler = DistributedSampler(range(SIZE), 1, 0)
        return DataLoader(range(SIZE), 10, sampler=sampler), sampler

    (loader, sampler), resumed = new(), new()[0]
    running = iter(loader)
    sampler.set_epoch(7)
    next(running)
    resumed.load_state_dict(loader.state_dict())
    assert [each.tolist() for each in resumed] == [each.tolist() for each in running]


@pytest.mark.parametrize("seeds_each_epoch", [False, True])
def test_torchs_new_seed_stands_only_if_the_saved_run_had_one_for_each_epoch(seeds_each_epoch):
    def run(epochs, state=None):
        loader = DataLoader(range(SIZE), SIZE, shuffle=True)
        if state is not None:
            loader.load_state_dict(state)
        for epoch in epochs:
            if seeds_each_epoch or epoch == epochs[0]:
                torch.manual_seed(epoch)
                torch.rand(3)
            yield next(iter(list(loader))).tolist(), loader.state_dict()

    orders, states = zip(*run(range(4)), strict=True)
    assert tuple(order for order, _ in run(range(2, 4), states[1])) == orders[2:]


@pytest.mark.parametrize("kind", [np.array, lambda order: {n: [n, -n] for n in order}])
def test_a_large_table_is_not_shuffled_through_the_copy(kind):
    class Large(DrawsInIter):
        def __init__(self):
            super().__init__()
            self.table = kind(range(110_000))

        def set_epoch(self, epoch):
            for part in self.table.values() if type(self.table) is dict else [self.table]:
                part[:] = part[::-1]

    *_, (_, state) = train(*as_sampler(Large), range(2))
    loader, told = as_sampler(Large)
    loader.load_state_dict(state)
    assert repr(told.table[1]) == repr(Large().table[1])


def test_the_earlier_calls_are_a_way_out_for_one_that_also_draws_as_it_is_read():
    class Both(DrawsInIter):
        set_epoch = InSetEpoch.set_epoch

    run = list(train(*as_sampler(Both), range(3)))
    loader, told = as_sampler(Both)
    told.set_epoch(0), told.set_epoch(1)
    loader.load_state_dict(run[25][1])
    assert [batch for batch, _ in train(loader, told, [2])] == [batch for batch, _ in run[26:]]


def test_an_order_that_the_saved_number_brings_back_resumes():
    class EverySecond(Told):
        def set_epoch(self, epoch):
            self.epoch = epoch
            if epoch % 2 == 0:
                self.order = random.Random(epoch).sample(range(SIZE), SIZE)

    check_resumes(lambda: as_sampler(EverySecond), places=[(38, 3)])
