"""`shards=`: one sequence of batches on any workers and ranks, and each item once at its end."""

import itertools
import json
import random
from collections import Counter

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import typedmp
from tests.effort import examples
from tests.pipes import test_chains as chains
from tests.pipes.support import numbers
from typedmp import DataLoader
from typedmp.pipes import (
    DataLoader2,
    FileLister,
    IterableWrapper,
    MultiProcessingReadingService,
)

pytestmark = pytest.mark.filterwarnings("ignore::typedmp.LoaderWarning")


def drawing(samples):
    return [*samples], random.getrandbits(20)


def on_ranks(make, ranks, workers=0, shards=6, size=2, **options):
    options = {"seed": 3, "uneven": "keep", "collate_fn": drawing, "shards": shards, **options}
    options["multiprocessing_context"] = "fork" if workers else None
    return [
        DataLoader(make(), size, num_workers=workers, distributed=(rank, ranks), **options)
        for rank in range(ranks)
    ]


def in_turn(loaders, steps=None):
    columns = [list(itertools.islice(loader, steps)) for loader in loaders]
    return [batch for step in itertools.zip_longest(*columns) for batch in step if batch]


def items(batches):
    return Counter(item for samples, _ in batches for item in samples)


@examples(18)
@given(
    st.tuples(st.sampled_from(list(chains.SOURCES)), st.sampled_from([2, 7, 90])),
    chains.steps(chains.STEPS),
    st.sampled_from([1, 2, 3, 6]),
    st.sampled_from([0, 0, 0, 1, 2]),
)
@chains.unless_a_mix_is_starved()
def test_random_pipes_give_one_sequence_on_any_workers_and_ranks(source, names, ranks, workers):
    def make():
        return chains.build(source, names)

    expected = in_turn(on_ranks(make, 1))
    found = in_turn(on_ranks(make, ranks, workers if ranks < 6 else 0))
    assert items(found) == items(expected)
    # The sequence holds for as long as every shard has a full batch.
    shortest = min(len(list(loader)) for loader in on_ranks(make, 6, drop_last=True))
    assert found[: 6 * shortest] == expected[: 6 * shortest]


ENDLESS = {
    "files": lambda: numbers(5).shuffle().flatmap(lambda n: [n] * (n + 2)).cycle(),
    "a generator": lambda: IterableWrapper(n for n in itertools.count()),
}


@pytest.mark.parametrize("name", ENDLESS)
def test_a_run_that_was_saved_on_four_ranks_goes_on_with_its_sequence_on_three(name):
    def make():
        return ENDLESS[name]().map(lambda n: (n, random.getrandbits(20))).shuffle(buffer_size=4)

    found, states = [], None
    for ranks, steps in (4, 5), (3, 7), (2, 9):
        loaders = on_ranks(make, ranks, shards=12)
        for loader in loaders if states else ():
            loader.load_state_dict(states)
        found += in_turn(loaders, steps)
        states = json.loads(json.dumps([loader.state_dict() for loader in loaders]))
    assert found == in_turn(on_ranks(make, 1, shards=12), 59)


def test_numbers_that_do_not_fit_are_refused():
    with pytest.raises(ValueError, match="shards=6 cannot be divided evenly among 4"):
        iter(on_ranks(numbers, 4)[0])
    with pytest.raises(ValueError, match="shards is for a pipe"):
        DataLoader(range(4), shards=2)


class ByWorker(typedmp.IterableDataset):
    def __iter__(self):
        info = typedmp.get_worker_info()
        return ((info.id, info.num_workers, random.random()) for _ in range(4))


@pytest.mark.parametrize("shards", [1, 3])
def test_an_iterable_dataset_is_told_its_shard(shards):
    def load(workers):
        options = {"collate_fn": list, "seed": 0, "shards": shards}
        return list(DataLoader(ByWorker(), 2, num_workers=workers, **options))

    assert [batch[0][:2] for batch in load(0)] == [(n, shards) for n in range(shards)] * 2
    assert load(0) == load(2) == load("auto")
    assert typedmp.get_worker_info() is None


def test_auto_has_eight_shards_on_any_machine():
    pipe = numbers(100).map(int).shuffle()
    expected = list(DataLoader(pipe, 4, seed=0, shards=8, collate_fn=list))
    for cores in 1, 9:
        options = {"num_workers": "auto", "max_cores": cores, "collate_fn": list}
        assert list(DataLoader(pipe, 4, seed=0, **options)) == expected


@pytest.mark.parametrize("drop_last", [False, True])
@pytest.mark.parametrize("workers", [0, 2])
def test_leftovers_are_gathered_into_full_batches_and_resume(workers, drop_last):
    def make():
        return on_ranks(lambda: numbers(47), 1, workers, size=5, drop_last=drop_last)[0]

    loader, batches, states = make(), [], []
    for batch in loader:
        batches.append(batch)
        states.append(loader.state_dict())
    assert [len(samples) for samples, _ in batches] == [5] * 9 + [2] * (not drop_last)
    assert len(loader) == len(batches)
    assert set(items(batches).values()) == {1}
    for done in 6, 7, 9:
        resumed = make()
        resumed.load_state_dict(states[done - 1])
        assert list(resumed) == batches[done:]


def test_leftovers_that_are_half_delivered_resume_on_other_ranks():
    [saving] = on_ranks(lambda: numbers(47), 1, size=5)
    first = in_turn([saving], 7)
    loaders = on_ranks(lambda: numbers(47), 6, size=5)
    for loader in loaders:
        loader.load_state_dict(saving.state_dict())
    assert items(first + in_turn(loaders)) == Counter(range(47))


@pytest.mark.parametrize(("uneven", "length"), [("pad", 3), ("drop", 2)])
def test_ranks_that_cannot_talk_end_together_if_they_know_the_lengths(uneven, length):
    def make(pipe):
        return on_ranks(lambda: pipe, 2, shards=4, uneven=uneven)

    for loader, resumed in zip(make(numbers(9)), make(numbers(9)), strict=True):
        running = iter(loader)
        first = list(itertools.islice(running, 2))
        resumed.load_state_dict(loader.state_dict())
        assert list(resumed) == (rest := list(running))
        assert len(first + rest) == len(loader) == length
    assert len(in_turn(make(numbers(9).cycle()), 5)) == 10
    with pytest.raises(ValueError, match="cannot talk"):
        iter(make(numbers(9).filter(bool))[0])


def test_a_state_is_refused_once_its_files_have_changed(tmp_path):
    for name in "abc":
        (tmp_path / name).write_text("1\n2\n")

    def make(**options):
        return DataLoader(FileLister(tmp_path).open_files().readlines(), **options)

    saving, late = make(), make()
    next(iter(saving))
    late.load_state_dict(state := saving.state_dict())
    (tmp_path / "a").rename(tmp_path / "d")
    for refused in lambda: iter(late), lambda: make().load_state_dict(state):
        with pytest.raises(typedmp.StateError, match="files have changed"):
            refused()
    (lenient := make(strict_resume=False)).load_state_dict(state)
    assert len(list(lenient)) == 6


class Epochs(typedmp.IterableDataset):
    epoch = 0

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __iter__(self):
        return iter([self.epoch] * 2)


@pytest.mark.parametrize("workers", [0, 1, 2])
def test_set_epoch_reaches_a_wrapped_stream(workers):
    pipe = IterableWrapper(Epochs()).map(abs)
    with DataLoader(pipe, None, num_workers=workers, persistent_workers=workers > 0) as loader:
        for epoch in 3, 7:
            loader.set_epoch(epoch)
            assert list(loader) == [epoch] * 2


def test_manual_seed_repeats_a_dataloader2():
    pipe = numbers(9).shuffle().map(lambda n: (n, random.random()))
    with DataLoader2(pipe, reading_service=MultiProcessingReadingService(2)) as loader:
        runs = [torch.manual_seed(7) and [list(loader), list(loader)] for _ in range(2)]
    assert runs[0] == runs[1]
    assert runs[0][0] != runs[0][1]


def test_gathered_batches_have_an_address_and_a_state_from_before_them():
    def make():
        return on_ranks(lambda: numbers(47).shuffle(), 1, size=5)[0]

    loader = make()
    batches = list(itertools.islice(running := iter(loader), 9))
    assert [make().batch_at(0, step) for step in range(9)] == batches
    states = [loader.state_dict(behind=behind) for behind in range(5)]
    batches += running
    for behind, state in enumerate(states):
        (resumed := make()).load_state_dict(state)
        assert list(resumed) == batches[9 - behind :]
