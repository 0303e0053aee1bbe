"""Code that keeps something from call to call is refused on a resume, unless it decides nothing."""

import collections
import functools
import importlib
import io
import itertools
import operator
import random
import sys
import time

import numpy as np
import pytest
import torch
from torch.utils.data import Dataset, IterableDataset, Subset

from typedmp import DataLoader, LoaderWarning, StateError
from typedmp._loader import copy_of_item
from typedmp.pipes import IterableWrapper

ITEMS = 60
DEPENDS = "changes as items are loaded"
calls_so_far = 0


def closure_count():
    count = 0

    def number(item):
        nonlocal count
        count += 1
        return item, count

    return number


def global_count():
    global calls_so_far
    calls_so_far = 0
    return number_globally


def number_globally(item):
    global calls_so_far
    calls_so_far += 1
    return item, calls_so_far


def itertools_count():
    numbers = itertools.count()
    return lambda item: (item, next(numbers))


def cycled():
    colours = itertools.cycle("abcdefg")
    return lambda item: (item, next(colours))


def vocabulary():
    ids = {"<unk>": 0}
    return lambda item: ids.setdefault(f"word {item // 7}", len(ids))


def duplicates_marked():
    seen = set()
    return lambda item: (item, item % 25 in seen or bool(seen.add(item % 25)))


class Curriculum:
    def __init__(self):
        self.steps = 0

    def __call__(self, item):
        self.steps += 1
        return item * self.steps / ITEMS


class LateAttribute:
    def __call__(self, item):
        self.steps = getattr(self, "steps", 0) + 1
        return item, self.steps


class RunningSum:
    __slots__ = ("total",)

    def __init__(self):
        self.total = np.zeros(2)

    def __call__(self, item):
        self.total += item + 1
        return self.total.tolist()


class Difference:
    previous = None

    def __call__(self, item):
        previous, self.previous = self.previous, item
        return None if previous is None else item - previous


class ShuffledSteps:
    def __init__(self):
        self.steps = [functools.partial(operator.add, letter) for letter in "abcdefgh"]

    def __call__(self, item):
        random.shuffle(self.steps)
        return functools.reduce(lambda x, step: step(x), self.steps, str(item))


class ShuffledPool:
    def __init__(self):
        self.pool = [f"noise/{number}.wav" for number in range(24)]

    def __call__(self, item):
        random.shuffle(self.pool)
        return item, self.pool[0]


class Totals:
    calls = 0


def count_in_a_class():
    def number(item):
        Totals.calls += 1
        return item, Totals.calls

    Totals.calls = 0
    return number


class CountingLayer(torch.nn.Module):
    calls = 0

    def forward(self, item):
        self.calls += 1
        return item, self.calls


def count_in_a_librarys_chain():
    return torch.nn.Sequential(torch.nn.Identity(), CountingLayer())


REMEMBERING = [
    ShuffledSteps,
    ShuffledPool,
    count_in_a_class,
    count_in_a_librarys_chain,
    closure_count,
    global_count,
    itertools_count,
    cycled,
    vocabulary,
    duplicates_marked,
    Curriculum,
    LateAttribute,
    RunningSum,
    Difference,
]


class Logged:
    def __init__(self):
        self.calls, self.items, self.seconds = 0, [], 0.0

    def __call__(self, item):
        started = time.perf_counter()
        self.calls += 1
        self.items.append(item)
        self.seconds += time.perf_counter() - started
        return item, random.random()


class LeastRecentlyUsed:
    def __init__(self):
        self.cache, self.order = {}, collections.deque()

    def __call__(self, item):
        if item not in self.cache:
            self.cache[item] = item * item
            self.order.append(item)
            if len(self.order) > 2:
                del self.cache[self.order.popleft()]
        return self.cache[item]


class LoadedAtFirstCall:
    def __init__(self):
        self.table = {}

    def __call__(self, item):
        if not self.table:
            self.table.update((n, -n) for n in range(ITEMS))
        return self.table.get(item)


class Decoder:
    """Seeks only where it has to, in something whose place no variable restores."""

    def __init__(self):
        self.frames, self.due = np.random.PCG64(0), 0

    def __call__(self, item):
        if item != self.due:
            self.frames.state = np.random.PCG64(0).advance(item).state
        self.due = item + 1
        return self.frames.random_raw()


class ByLastUse:
    """Two containers and a count, which have to stay in step."""

    def __init__(self):
        self.shards, self.last_use, self.clock = {}, {}, 0

    def __call__(self, item):
        self.clock += 1
        if (name := f"shard {item % 5}") not in self.shards:
            if len(self.shards) == 3:
                oldest = min(self.last_use, key=self.last_use.get)
                self.shards.pop(oldest).close(), self.last_use.pop(oldest)
            self.shards[name] = io.StringIO(name)
        self.last_use[name] = self.clock
        return self.shards[name].getvalue()


class ForwardOnly:
    def __init__(self):
        self.frames, self.due = iter(range(ITEMS)), 0

    def __call__(self, item):
        if item < self.due:
            self.frames, self.due = iter(range(ITEMS)), 0
        frame = next(itertools.islice(self.frames, item - self.due, None))
        self.due = item + 1
        return frame


class Exits:
    def __init__(self):
        self.calls = 0

    def __call__(self, item):
        self.calls += 1
        return item if self.calls < 1000 else sys.exit("too many")


FORGETFUL = [Logged, LeastRecentlyUsed, LoadedAtFirstCall, Decoder, ByLastUse, ForwardOnly, Exits]


class Calling(Dataset):
    def __init__(self, function):
        self.function = function

    def __len__(self):
        return ITEMS

    def __getitem__(self, index):
        return self.function(index)


def collating(function):
    return lambda items: list(map(function, items))


def numbers():
    return IterableWrapper(range(ITEMS))


PLACES = {
    "map": lambda f: (numbers().map(f), list),
    "map before a shuffle": lambda f: (numbers().map(f).shuffle(buffer_size=4), list),
    "map before a dispatch": lambda f: (numbers().map(f).sharding_round_robin_dispatch(), list),
    "flatmap": lambda f: (numbers().flatmap(lambda item: (f(item) for _ in "1")), list),
    "dataset": lambda f: (Subset(Calling(f), range(ITEMS)), list),
    "collate_fn": lambda f: (range(ITEMS), collating(f)),
    "collate_fn of a pipe": lambda f: (numbers(), collating(f)),
}


def loader_of(function, place="map", state=None, **options):
    dataset, collate_fn = PLACES[place](function)
    loader = DataLoader(dataset, 4, collate_fn=collate_fn, **{"seed": 0, **options})
    if state is not None:
        loader.load_state_dict(state)
    return loader


def saved_and_rest(loader, batches=9):
    running = iter(loader)
    assert len(list(itertools.islice(running, batches))) == batches
    return loader.state_dict(), list(running)


@pytest.mark.filterwarnings("ignore:.*resumes by reading")
@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("make", REMEMBERING)
def test_a_resume_that_lacks_what_decides_the_items_is_refused_before_its_first_batch(make, place):
    state, rest = saved_and_rest(loader_of(make(), place))
    if place == "flatmap" and make in (vocabulary, duplicates_marked):  # It is replayed.
        assert list(loader_of(make(), place, state)) == rest
        return
    with pytest.raises(StateError, match=DEPENDS):
        next(iter(loader_of(make(), place, state)))


@pytest.mark.filterwarnings("ignore:.*resumes by reading")
@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("make", FORGETFUL)
def test_logs_and_caches_resume_exactly(make, place):
    state, rest = saved_and_rest(loader_of(make(), place))
    assert list(loader_of(make(), place, state)) == rest


@pytest.mark.parametrize("place", ["map", "map before a dispatch", "dataset", "collate_fn"])
def test_what_workers_keep_is_refused_too(place):
    state, _ = saved_and_rest(loader_of(Curriculum(), place, num_workers=2))
    with pytest.raises(StateError, match=f"steps of .* {DEPENDS}"):
        list(loader_of(Curriculum(), place, state, num_workers=2, skip_errors=5))
    state, rest = saved_and_rest(loader_of(Logged(), place, num_workers=2))
    assert list(loader_of(Logged(), place, state, num_workers=2)) == rest


@pytest.mark.parametrize("place", ["map", "dataset", "collate_fn"])
def test_a_log_shows_nothing_of_the_trial(place):
    state, rest = saved_and_rest(loader_of(Logged(), place))
    assert list(loader_of(function := Logged(), place, state)) == rest
    assert (function.items, function.calls) == (list(range(36, ITEMS)), ITEMS - 36)


@pytest.mark.parametrize("place", ["map", "dataset", "collate_fn"])
def test_a_count_that_the_program_restores_resumes_exactly(place):
    state, rest = saved_and_rest(loader_of(Curriculum(), place))
    function = Curriculum()
    function.steps = 36
    assert list(loader_of(function, place, state)) == rest


def test_a_restored_count_is_refused_where_a_buffer_is_filled_again():
    loader = loader_of(function := Curriculum(), "map before a shuffle")
    assert len(list(itertools.islice(loader, 9))) == 9
    with pytest.raises(StateError, match=DEPENDS):
        list(loader_of(function, "map before a shuffle", loader.state_dict()))


@pytest.mark.parametrize("at_last_batch", [False, True])
@pytest.mark.parametrize(
    ("options", "lasts"),
    [
        ({}, True),
        ({"num_workers": 1}, False),
        ({"num_workers": 1, "persistent_workers": True}, True),
    ],
)
def test_between_epochs_only_copies_that_last_have_lost_anything(options, lasts, at_last_batch):
    loader = loader_of(closure_count(), **options)
    state, _ = saved_and_rest(loader, ITEMS // 4)
    resumed = loader_of(
        closure_count(), "map", state if at_last_batch else loader.state_dict(), **options
    )
    assert not at_last_batch or list(resumed) == []
    if lasts:
        with pytest.raises(StateError, match=DEPENDS):
            list(resumed)
    else:
        assert list(resumed) == list(loader)


def test_a_dictionary_that_the_loop_clears_for_each_epoch_is_filled_again():
    def new(seen):
        first_of_each = numbers().filter(lambda item: seen.setdefault(item // 2, item) == item)
        return DataLoader(first_of_each, 2, collate_fn=list, seed=0)

    loader = new(seen := {})
    assert len(list(loader)) == 15
    seen.clear()
    state, rest = saved_and_rest(loader)
    (resumed := new({})).load_state_dict(state)
    with pytest.warns(LoaderWarning, match="reading its first"):
        assert list(resumed) == rest


@pytest.mark.parametrize("wrap", [list, lambda outputs: outputs])
def test_what_a_flatmap_carries_into_the_next_epoch_is_missed(wrap):
    def new():
        carried = []

        def pack(item):
            carried.extend([item, item])
            if len(carried) >= 27:
                yield [carried.pop(0) for _ in range(27)]

        return DataLoader(numbers().flatmap(lambda item: wrap(pack(item))), None, seed=0)

    loader = new()
    assert len(list(loader)) == 4
    (resumed := new()).load_state_dict(loader.state_dict())
    with pytest.raises(StateError, match=f"carried.* {DEPENDS}"):
        next(iter(resumed))


@pytest.mark.parametrize("place", ["map", "dataset"])
def test_without_strict_resume_the_next_epoch_starts(place):
    state, _ = saved_and_rest(loader_of(closure_count(), place))
    resumed = loader_of(closure_count(), place, state, strict_resume=False)
    with pytest.warns(LoaderWarning, match=f"start of epoch 1, since .*count.* {DEPENDS}"):
        assert [item for batch in resumed for item, _ in batch] == list(range(ITEMS))


def test_chance_beside_a_cache_is_not_taken_for_memory():
    def make():
        cache = {}
        return lambda item: (cache.setdefault(item, 1), random.SystemRandom().random())

    state, rest = saved_and_rest(loader_of(make()))
    assert len(list(loader_of(make(), "map", state))) == len(rest)


class Mixing(Dataset):
    def __init__(self):
        self.recent = []

    def __len__(self):
        return ITEMS

    def __getitem__(self, index):
        self.recent = [*self.recent[-3:], index]
        return sum(self.recent)


class SavedMixing(Mixing):
    def state_dict(self):
        return dict(vars(self))

    def load_state_dict(self, state):
        vars(self).update(state)


def test_a_state_dict_is_the_way_out():
    def new(dataset, state=None):
        loader = DataLoader(dataset, 2, collate_fn=list, seed=0)
        if state is not None:
            loader.load_state_dict(state)
        return loader

    state, _ = saved_and_rest(new(Mixing()), 13)
    with pytest.raises(StateError, match=r"recent of .* state_dict"):
        list(new(Mixing(), state))
    state, rest = saved_and_rest(new(SavedMixing()), 13)
    assert list(new(SavedMixing(), state)) == rest


@pytest.mark.parametrize("place", ["map", "dataset", "collate_fn"])
@pytest.mark.parametrize("make", REMEMBERING)
def test_batch_at_refuses_what_remembers_and_leaves_the_loop_as_it_was(make, place):
    expected = list(loader_of(make(), place))
    running = iter(loader := loader_of(make(), place))
    batches = list(itertools.islice(running, 9))
    for step in (2, 12):
        with pytest.raises(ValueError, match=f"cannot be known.*{DEPENDS}"):
            loader.batch_at(0, step)
    assert batches + list(running) == expected


@pytest.mark.parametrize("place", ["map", "dataset", "collate_fn"])
@pytest.mark.parametrize("make", FORGETFUL)
def test_batch_at_passes_logs_and_caches(make, place):
    expected = list(loader_of(make(), place))
    assert loader_of(make(), place).batch_at(0, 5) == expected[5]
    running = iter(loader := loader_of(make(), place))
    batches = list(itertools.islice(running, 9))
    assert [loader.batch_at(0, step) for step in (2, 12)] == [expected[2], expected[12]]
    assert batches + list(running) == expected


def test_an_address_past_the_end_uses_up_no_quota():
    def new():
        taken = [0]

        def has_room(_):
            taken[0] += 1
            return taken[0] <= 40

        return DataLoader(numbers().filter(has_room), 4, collate_fn=list, seed=0)

    running = iter(loader := new())
    batches = list(itertools.islice(running, 8))
    with pytest.raises((IndexError, ValueError)):
        loader.batch_at(0, 50)
    assert batches + list(running) == list(new())


def test_batch_at_logs_one_reading():
    loader_of(function := Logged(), "dataset").batch_at(0, 5)
    assert function.items == [20, 21, 22, 23]


@pytest.mark.parametrize("make", [closure_count, duplicates_marked, Curriculum])
def test_a_new_loader_gives_a_pipes_first_epoch_from_what_starts_empty(make):
    expected, loader = list(loader_of(make())), loader_of(make())
    assert [loader.batch_at(0, step) for step in (13, 2)] == [expected[13], expected[2]]
    assert list(loader) == expected


seen_by_streams = set()


class Unique(IterableDataset):
    def __iter__(self):
        for item in range(ITEMS):
            if item // 2 not in seen_by_streams:
                seen_by_streams.add(item // 2)
                yield item


class ToldUnique(Unique):
    def set_epoch(self, epoch):
        self.epoch = epoch


@pytest.mark.parametrize("kind", [Unique, ToldUnique])
def test_batch_at_leaves_a_streams_global_set_as_it_was(kind):
    seen_by_streams.clear()
    running = iter(loader := DataLoader(kind(), None, seed=0))
    items = list(itertools.islice(running, 5))
    with pytest.raises(ValueError, match="cannot be known"):
        loader.batch_at(0, 2)
    assert items + list(running) == list(range(0, ITEMS, 2))


class LateNoise:
    rng = None

    def __call__(self, item):
        self.rng = self.rng or np.random.default_rng()
        return item, self.rng.random(), torch.rand(()).item()

    def twice(self, item):
        yield from (self(item), self(item))


@pytest.mark.parametrize("place", ["map", "dataset", "collate_fn"])
def test_a_late_generator_is_not_taken_for_memory(place):
    state, rest = saved_and_rest(loader_of(LateNoise(), place))
    assert list(loader_of(LateNoise(), place, state)) == rest
    assert loader_of(LateNoise(), place).batch_at(0, 9) == rest[0]


@pytest.mark.parametrize("place", ["map", "dataset", "collate_fn"])
def test_a_new_loader_with_workers_refuses_the_address_too(place):
    with pytest.raises(ValueError, match="cannot be known"):
        loader_of(Curriculum(), place, num_workers=2).batch_at(0, 5)


@pytest.mark.filterwarnings("ignore:.*resumes by reading")
def test_what_a_replay_to_the_epochs_end_has_filled_again_is_not_lost():
    def new():
        seen = {}
        pipe = IterableWrapper(range(6)).filter(
            lambda item: item % 3 not in seen and not seen.setdefault(item % 3)
        )
        return DataLoader(pipe, None, num_workers=1, persistent_workers=True, seed=0)

    state, _ = saved_and_rest(loader := new(), 3)
    (resumed := new()).load_state_dict(state)
    assert [list(resumed), list(resumed)] == [[], list(loader)]


@pytest.mark.parametrize("step", ["map", "flatmap"])
def test_a_generator_that_the_first_call_makes_follows_the_seed(step):
    def new(**options):
        pipe = numbers().map(LateNoise()) if step == "map" else numbers().flatmap(LateNoise().twice)
        return DataLoader(pipe, 4, collate_fn=list, seed=0, shards=2, **options)

    expected = list(new())
    state, rest = saved_and_rest(new(num_workers=2))
    (resumed := new()).load_state_dict(state)
    assert list(resumed) == rest == expected[9:]
    assert new().batch_at(0, 3) == expected[3]


class Reshuffle:
    def __init__(self):
        self.rng = random.Random(0)

    def __call__(self, items):
        return self.rng.sample(listed := list(items), len(listed))


@pytest.mark.filterwarnings("ignore:.*resumes by reading")
@pytest.mark.parametrize("options", [{}, {"num_workers": 1, "persistent_workers": True}])
def test_the_generator_of_apply_goes_on_where_the_last_epoch_left_it(options):
    def new(state=None):
        loader = DataLoader(numbers().apply(Reshuffle()), 4, collate_fn=list, seed=0, **options)
        if state is not None:
            loader.load_state_dict(state)
        return loader

    first, between = list(loader := new()), loader.state_dict()
    with pytest.raises(ValueError, match=r"cannot be known.*generator"):
        loader.batch_at(0, 1)
    running = iter(loader)
    begun, within = list(itertools.islice(running, 5)), loader.state_dict()
    rest = list(running)
    assert (list(new(between)), list(new(within))) == (begun + rest, rest)
    assert new().batch_at(0, 1) == first[1]


def test_chance_beside_a_count_is_not_taken_for_memory():
    def new():
        calls = [0]

        def augment(item):
            calls[0] += 1
            return item, np.random.default_rng().random()

        return augment

    state, rest = saved_and_rest(loader_of(new(), "dataset"))
    assert len(list(loader_of(new(), "dataset", state))) == len(rest)


def test_the_copy_of_an_item_has_a_slices_own_numbers_and_the_same_sentinel():
    class Graph:
        def __call__(self):
            return self

    graph, padding = Graph(), object()
    graph.nodes = torch.arange(10_000)[5:8]
    copied, same = copy_of_item((graph, padding))
    assert (copied.nodes.tolist(), copied.nodes.untyped_storage().nbytes()) == ([5, 6, 7], 24)
    assert same is padding


def test_a_new_loader_gives_the_address_of_a_dataset_with_a_set_as_its_cache():
    class Verified(Dataset):
        def __init__(self):
            self.verified = set()

        def __len__(self):
            return ITEMS

        def __getitem__(self, index):
            self.verified.add(index)
            return index

    assert DataLoader(Verified(), 20, seed=0).batch_at(0, 1).tolist() == list(range(20, 40))


@pytest.fixture
def warm_up(tmp_path, monkeypatch):
    """A class from another file of the project."""
    (tmp_path / "warm_up.py").write_text(
        "class WarmUp:\n"
        "    calls = 0\n"
        "    def __call__(self, item):\n"
        "        self.calls += 1\n"
        "        return item * self.calls\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    yield importlib.import_module("warm_up").WarmUp
    del sys.modules["warm_up"]


def test_a_transform_from_another_file_of_the_project_is_watched(warm_up):
    state, _ = saved_and_rest(loader_of(warm_up(), "dataset"))
    with pytest.raises(StateError, match=DEPENDS):
        next(iter(loader_of(warm_up(), "dataset", state)))


def test_a_streams_count_in_another_file_of_the_project_is_put_back(warm_up):
    class Stream(IterableDataset):
        def __init__(self):
            self.warm_up = warm_up()
            self.warm_up.calls = 0

        def __iter__(self):
            return map(self.warm_up, range(8))

    list(loader := DataLoader(Stream(), None))
    (resumed := DataLoader(Stream(), None)).load_state_dict(loader.state_dict())
    assert list(resumed) == list(loader) == [n * (n + 9) for n in range(8)]


def test_a_large_cache_in_another_file_of_the_project_does_not_stop_a_resume(warm_up):
    class Stream(IterableDataset):
        def __init__(self):
            self.tokenizer = warm_up()
            self.tokenizer.cache = {"<start>": "<start>"}

        def __iter__(self):
            return (len(self.tokenizer.cache.setdefault(n, "x" * 50 * n)) for n in range(100))

    items = list(loader := DataLoader(Stream(), None))
    (resumed := DataLoader(Stream(), None)).load_state_dict(loader.state_dict())
    assert list(resumed) == items


def test_a_resume_leaves_a_config_from_another_file_that_a_stream_holds(warm_up):
    class Stream(IterableDataset):
        def __init__(self):
            self.config = warm_up()
            self.config.calls = 0

        def __iter__(self):
            return iter(range(8))

    for _ in (loader := DataLoader(Stream(), None)):
        loader.dataset.config.calls += 1
    (resumed := DataLoader(Stream(), None)).load_state_dict(loader.state_dict())
    resumed.dataset.config.calls = 100
    assert (list(resumed), resumed.dataset.config.calls) == (list(range(8)), 100)


class LabelsAtFirstCall:
    def __init__(self, names=("cat", "dog", "fox", "owl")):
        self.names, self.labels = names, None

    def __call__(self, item):
        if self.labels is None:
            self.labels = {name: number for number, name in enumerate(self.names)}
        return self.labels["dog" if item % 3 else "owl"]


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("place", ["map", "dataset", "collate_fn"])
def test_labels_that_the_first_call_numbers_resume_if_they_are_numbered_alike(place, workers):
    def new(state=None, *names):
        return loader_of(LabelsAtFirstCall(*names), place, state, num_workers=workers)

    state, rest = saved_and_rest(new())
    assert list(new(state)) == rest
    with pytest.raises(StateError, match=DEPENDS):
        next(iter(new(state, ("owl", "fox", "dog", "cat"))))


def test_a_caches_list_of_paths_is_not_taken_for_the_datasets_files():
    class Clips(Dataset):
        def __init__(self):
            self.cached = ["clips/0.wav", "clips/1.wav"]

        def __len__(self):
            return ITEMS

        def __getitem__(self, index):
            self.cached[:] = [*self.cached[-9:], f"clips/{index}.wav"]
            return index

    list(loader := DataLoader(Clips(), 4, collate_fn=list, seed=0))
    state, rest = saved_and_rest(loader)
    (resumed := DataLoader(Clips(), 4, collate_fn=list, seed=0)).load_state_dict(state)
    assert list(resumed) == rest


class Schedule:
    epoch = 0


class Scheduled(Dataset):
    stage = 0

    def __init__(self):
        self.order = list(range(24))

    def __len__(self):
        return 24

    def set_epoch(self, epoch):
        Schedule.epoch = type(self).stage = epoch
        self.order = random.Random(epoch).sample(range(24), 24)

    def __getitem__(self, index):
        return self.order[index], Schedule.epoch, self.stage


def test_set_epoch_on_a_copy_leaves_what_the_loop_shares_with_it():
    def run(look):
        loader, batches = DataLoader(Scheduled(), 4, collate_fn=list, seed=0), []
        for epoch in range(3):
            loader.dataset.set_epoch(epoch)
            for batch in loader:
                batches.append(batch)
                if look and len(batches) == 15:
                    assert loader.batch_at(1, 0) == batches[6]
                    assert loader.samples_at(0, 1) == [4, 5, 6, 7]
        return batches

    assert run(look=True) == run(look=False)


def test_a_rehearsal_of_set_epoch_leaves_the_loops_own_number():
    loader = DataLoader(Scheduled(), 4, collate_fn=list, seed=0)
    loader.dataset.set_epoch(1)
    list(loader)
    (resumed := DataLoader(Scheduled(), 4, collate_fn=list, seed=0)).load_state_dict(
        loader.state_dict()
    )
    resumed.dataset.set_epoch(2)
    assert {sample[1:] for batch in resumed for sample in batch} == {(2, 2)}


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_a_tensor_that_set_epoch_only_reads_is_not_written_to(dtype):
    class Weighted(Scheduled):
        def set_epoch(self, epoch):
            self.weight = weights[epoch].item()

    with torch.inference_mode():
        weights = torch.tensor([1, 2, torch.nan], dtype=dtype)
    assert DataLoader(Weighted(), 4, seed=0).batch_at(1, 1)[0].tolist() == [4, 5, 6, 7]
