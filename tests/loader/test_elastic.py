"""A state goes on under other numbers of ranks, workers and samples in a batch, or names a way."""

import itertools
import warnings

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import typedmp
from tests.loader.datasets import Augmented, Rewinding, listed
from tests.loader.test_resume import through_a_file
from typedmp.pipes import IterableWrapper

layouts = st.tuples(st.integers(1, 4), st.integers(1, 5))


def take(loader, batches=None):
    return [sample for batch in itertools.islice(loader, batches) for sample in batch]


@pytest.mark.slow
@settings(max_examples=60)
@given(st.lists(layouts, min_size=2, max_size=3), st.integers(0, 2), st.integers(41, 50))
def test_map_style_data_on_any_ranks_and_batch_size(stages, steps, length):
    def build(**options):
        options |= {"shuffle": True, "seed": 2, "collate_fn": listed, "uneven": "keep"}
        return typedmp.DataLoader(Augmented(length), **options)

    seen, state = [], None
    for stage, (ranks, size) in enumerate(stages, 1):
        loaders = [build(batch_size=size, distributed=(rank, ranks)) for rank in range(ranks)]
        for loader in loaders:
            if state:
                loader.load_state_dict(state)
            seen += take(loader, None if stage == len(stages) else min(steps, 20 // ranks // size))
        state = through_a_file(loaders[0].state_dict())
    alone = build()
    assert sorted(seen) == sorted(take(alone))
    assert sorted(sample for loader in loaders for sample in take(loader)) == sorted(take(alone))


def split_pipe(rank, ranks, workers):
    pipe = (
        IterableWrapper(range(60)).shuffle(buffer_size=7).sharding_filter().shuffle(buffer_size=3)
    )
    options = {"num_workers": workers, "worker_method": "thread"} if workers else {}
    options |= {"seed": 2, "collate_fn": listed, "uneven": "keep"}
    return typedmp.DataLoader(pipe, 2, distributed=(rank, ranks), **options)


def run_ranks(ranks, workers, states, batches):
    loaders = [split_pipe(rank, ranks, workers) for rank in range(ranks)]
    for loader in loaders if states else ():
        loader.load_state_dict(states)
    seen = [item for loader in loaders for item in take(loader, batches)]
    return seen, [through_a_file(loader.state_dict()) for loader in loaders]


@pytest.mark.parametrize(
    ("saving", "loading"),
    [((2, 2), (4, 0)), ((2, 2), (1, 3)), ((4, 0), (2, 2)), ((2, 3), (3, 1)), ((1, 2), (2, 0))],
)
def test_a_pipes_shards_are_dealt_out_among_other_ranks(saving, loading):
    first, states = run_ranks(*saving, None, 3)
    second, states = run_ranks(*loading, states, 1)
    rest, states = run_ranks(*saving, states, None)
    assert sorted(first + second + rest) == list(range(60))


def test_a_pipe_needs_every_ranks_state_to_change_the_ranks():
    _, states = run_ranks(2, 0, None, 3)
    with pytest.raises(typedmp.StateError, match="strict=False"):
        split_pipe(0, 1, 0).load_state_dict(states[0])


@pytest.mark.parametrize(("dispatched", "ranks"), [(False, 5), (True, 5)])
def test_a_pipe_with_too_few_shards_can_go_on_from_the_next_epoch(dispatched, ranks):
    def build(rank, ranks):
        numbers = IterableWrapper(range(60)).shuffle()
        pipe = numbers.sharding_round_robin_dispatch() if dispatched else numbers.sharding_filter()
        options = {"num_workers": 2, "worker_method": "thread", "uneven": "keep", "seed": 2}
        return typedmp.DataLoader(pipe, 2, collate_fn=listed, distributed=(rank, ranks), **options)

    saving = [build(rank, 2) for rank in range(2)]
    states = [take(loader, 2) and loader.state_dict() for loader in saving]
    for rank in range(ranks):
        loader, fresh = build(rank, ranks), build(rank, ranks)
        with pytest.raises(typedmp.StateError, match=r"a shard for each new rank.*strict=False"):
            loader.load_state_dict(states)
        with pytest.warns(typedmp.LoaderWarning, match="start of epoch 1"):
            loader.load_state_dict(states, strict=False)
        fresh.set_epoch(1)
        assert take(loader) == take(fresh)


@pytest.mark.parametrize("make", [Rewinding, lambda: IterableWrapper(range(23))])
def test_a_state_from_an_epochs_end_frees_the_number_of_workers_or_says_so(make):
    def build(workers):
        return typedmp.DataLoader(make(), 5, seed=0, num_workers=workers, collate_fn=len)

    first, resumed = build(1), build(3)
    list(first)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        resumed.load_state_dict(first.state_dict())
        sizes = list(resumed)
    assert sizes == list(build(3)) or any("workers" in str(each.message) for each in caught)


def grown(length, **options):
    return typedmp.DataLoader(Augmented(length), 4, True, seed=0, collate_fn=listed, **options)


def in_the_second_epoch(loader):
    list(loader)
    take(loader, 2)
    return loader.state_dict()


def test_a_state_that_cannot_fit_names_the_way_on():
    with pytest.raises(typedmp.StateError, match=r"length is 20.*strict=False"):
        grown(30).load_state_dict(in_the_second_epoch(grown(20)))


@pytest.mark.parametrize("how", ["argument", "option", "attribute"])
def test_that_way_goes_on_from_the_next_epoch(how):
    loader = grown(30, strict_resume=how != "option")
    if how == "attribute":
        loader.strict_resume = False
    arguments = {"strict": False} if how == "argument" else {}
    with pytest.warns(typedmp.LoaderWarning, match="length is 20"):
        loader.load_state_dict(in_the_second_epoch(grown(20)), **arguments)
    whole = grown(30)
    whole.set_epoch(2)
    assert [list(loader), list(loader)] == [list(whole), list(whole)]


def test_a_state_that_fits_is_exact_without_strict_too():
    first, resumed = grown(20), grown(20)
    resumed.load_state_dict(in_the_second_epoch(first), strict=False)
    whole = grown(20)
    whole.set_epoch(1)
    assert list(resumed) == list(whole)[2:]


@pytest.mark.parametrize("every", [1, 3, None])
@pytest.mark.parametrize("workers", [0, 2])
def test_snapshot_every_n_steps_leaves_the_resume_exact(workers, every):
    def build():
        options = {"num_workers": workers, "snapshot_every_n_steps": every, "seed": 0}
        return typedmp.DataLoader(Rewinding(), 2, collate_fn=listed, **options)

    first, resumed = build(), build()
    running = iter(first)
    take(running, 5)
    resumed.load_state_dict(first.state_dict())
    assert list(resumed) == list(running)
