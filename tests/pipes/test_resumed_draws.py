"""Without `seed=`, a resume repeats the draws that decide which items come, or is refused."""

import itertools
import random

import pytest
import torch

import typedmp
from tests.effort import some
from typedmp import DataLoader, StateError
from typedmp.pipes import IterableWrapper

COUNT = 1600
PRIVATE = random.Random(0)


def scored(number):
    return number, random.random()


def cropped(number):
    return [number] * random.randint(1, 9)


def privately_cropped(number):
    return [number] * PRIVATE.randint(1, 4)


def late(number):
    return number < 200 or random.random() < 0.5


def numbers():
    return IterableWrapper(range(COUNT))


REPEATED = {
    "map, filter": lambda: (
        numbers().map(scored).filter(lambda x: x[1] < 0.5).shuffle(buffer_size=50)
    ),
    "map, buckets": lambda: (
        numbers().map(cropped).bucketbatch(2, 50, sort_key=lambda each: sorted(each, key=len))
    ),
    "map, token buckets": lambda: numbers().map(cropped).max_token_bucketize(12, buffer_size=20),
    "map, unbatch": lambda: numbers().map(cropped).unbatch(),
    "map, demux": lambda: numbers().map(scored).demux(2, lambda x: int(x[1] < 0.5))[0],
    "map, apply": lambda: numbers().map(scored).apply(lambda xs: (x for x in xs if x[1] < 0.5)),
}
REFUSED = {
    "a filter that draws late": lambda p: p.filter(late),
    "a private generator": lambda p: p.filter(lambda _: PRIVATE.random() < 0.5),
    "a flatmap that draws late": lambda p: p.flatmap(lambda n: [n] * late(n)),
    "a map that draws late": lambda p: p.map(lambda n: (n, late(n))).filter(lambda x: x[1]),
    "rows": lambda p: p.map(privately_cropped).pack(2),
    "rows of whole documents": lambda p: p.map(privately_cropped).pack(4, whole_documents=True),
    "token buckets": lambda p: p.map(privately_cropped).max_token_bucketize(5),
    "sorted buckets": lambda p: p.map(privately_cropped).bucketbatch(
        2, 9, sort_key=lambda e: sorted(e, key=len)
    ),
    "groups": lambda p: p.groupby(lambda _: PRIVATE.randrange(5), group_size=2),
}


def saved_and_rest(pipe, taken, **options):
    torch.manual_seed(taken)
    random.seed(taken)
    loader = DataLoader(pipe, None, collate_fn=lambda item: item, **options)
    running = iter(loader)
    assert len(list(itertools.islice(running, taken))) == taken
    return loader.state_dict(), list(running)


def resumed(pipe, state, **options):
    loader = DataLoader(pipe, None, collate_fn=lambda item: item, **options)
    loader.load_state_dict(state)
    return loader


@pytest.mark.filterwarnings("ignore:.*by reading its first")
@pytest.mark.parametrize("name", REPEATED)
def test_draws_of_a_map_that_later_steps_go_by_are_repeated(name):
    pipe = REPEATED[name]().header(200)
    state, rest = saved_and_rest(pipe, 125)
    assert list(resumed(pipe, state)) == rest


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("name", REFUSED)
def test_draws_that_cannot_be_repeated_are_refused_before_any_item(name, workers):
    pipe = REFUSED[name](numbers().sharding_filter() if workers else numbers())
    pipe = pipe.shuffle(buffer_size=50)
    # A worker that is not forked would import PRIVATE anew, and so repeat its draws.
    options = {"num_workers": workers, "multiprocessing_context": "fork"} if workers else {}
    for taken in some(range(650, 656 if workers == 0 else 651), 3):
        PRIVATE.seed(0)
        state, _ = saved_and_rest(pipe, taken, **options)
        PRIVATE.seed(1)
        with pytest.raises(StateError, match=r"cannot be put back.*seed="):
            next(iter(resumed(pipe, state, **options)))


@pytest.mark.parametrize(
    ("pipe", "workers"),
    [
        (numbers().filter(lambda _: PRIVATE.random() < 0.5).sharding_round_robin_dispatch(), 2),
        (numbers().demux(2, lambda _: random.SystemRandom().randrange(2))[0], 0),
    ],
    ids=["dispatch", "demux"],
)
def test_steps_that_read_ahead_are_checked_too(pipe, workers):
    state, _ = saved_and_rest(pipe.shuffle(buffer_size=50), 400, num_workers=workers)
    with pytest.raises(StateError, match=r"(filter|demux).* cannot be put back"):
        list(resumed(pipe.shuffle(buffer_size=50), state, num_workers=workers))


@pytest.mark.parametrize(
    "step",
    [
        lambda pipe: pipe.pack(3),
        lambda pipe: pipe.bucketbatch(2, 9, sort_key=lambda each: sorted(each, key=len)),
        lambda pipe: pipe.groupby(len, group_size=2),
    ],
    ids=["pack", "bucketbatch", "groupby"],
)
def test_augmentation_that_moves_no_item_may_be_drawn_afresh(step):
    def noisy(number):
        return [number, *(PRIVATE.randrange(99) for _ in range(number % 3 * 3 + 2))]

    pipe = step(numbers().map(noisy)).shuffle(buffer_size=20)
    state, rest = saved_and_rest(pipe, 300)
    assert len(list(resumed(pipe, state))) == len(rest)


class Shuffling(typedmp.pipes.IterDataPipe):
    def __init__(self, source):
        self.source = source

    def __iter__(self):
        return shuffled(self.source)


def shuffled(items):
    items = list(items)
    return iter(random.sample(items, len(items)))


@pytest.mark.filterwarnings("ignore:.*by reading its first")
@pytest.mark.parametrize(
    "pipe", [numbers().apply(shuffled), Shuffling(numbers())], ids=["apply", "class"]
)
def test_a_step_that_is_replayed_must_start_as_before(pipe):
    state, _ = saved_and_rest(pipe, 3)
    with pytest.raises(StateError, match=r"cannot be put back.*seed="):
        next(iter(resumed(pipe, state)))
    state, rest = saved_and_rest(pipe, 30, seed=0)
    assert list(resumed(pipe, state, seed=0)) == rest


def test_the_way_out_starts_the_next_epoch():
    pipe = numbers().filter(late).shuffle(buffer_size=50)
    state, _ = saved_and_rest(pipe, 400)
    with pytest.warns(typedmp.LoaderWarning, match="from the start of epoch 1"):
        assert set(resumed(pipe, state, strict_resume=False)) >= set(range(200))


def test_a_seed_repeats_late_draws():
    pipe = numbers().filter(late).shuffle(buffer_size=50)
    state, rest = saved_and_rest(pipe, 400, seed=0)
    assert list(resumed(pipe, state, seed=0)) == rest


def multiples(of):
    return IterableWrapper(range(40)).filter(lambda number: number % of == 0)


def mixed(*pipes):
    return typedmp.pipes.SampleMultiplexer(dict.fromkeys(pipes, 1))


CHAINS = {
    "concat": lambda a, b, c: a.concat(b).concat(c),
    "zip": lambda a, b, c: a.zip(b).zip(c).flatmap(lambda each: [*each[0], each[1]]),
    "mixture": lambda a, b, c: mixed(mixed(a, b), c),
    "concat, zip": lambda a, b, c: a.concat(b).map(abs).zip(c).flatmap(list),
}


@pytest.mark.parametrize("name", CHAINS)
def test_filters_in_several_branches_are_told_apart(name):
    pipe = CHAINS[name](multiples(2), multiples(3), multiples(5)).shuffle(buffer_size=4)
    for taken in range(1, 16):
        state, rest = saved_and_rest(pipe, taken)
        assert list(resumed(pipe, state)) == rest


@pytest.mark.parametrize("name", CHAINS)
def test_each_branch_has_draws_of_its_own(name):
    def draws(count):
        return IterableWrapper(range(count)).map(lambda _: random.random())

    found = list(DataLoader(CHAINS[name](draws(3), draws(3), draws(6)), None, seed=0))
    assert len(set(found)) == len(found) >= 9


def test_a_map_that_decides_nothing_draws_as_in_a_plain_loop():
    pipe = numbers().map(scored).filter(lambda x: x[1] < 0.5).batch(2)
    random.seed(0)
    plain = list(pipe)
    random.seed(0)
    assert list(DataLoader(pipe, None, collate_fn=lambda item: item)) == plain


def test_a_pipe_that_must_not_be_copied_is_refused_by_torchs_workers():
    class Queue(typedmp.pipes.IterDataPipe):
        def __iter__(self):
            return iter(range(8))

        def is_replicable(self):
            return False

    loader = torch.utils.data.DataLoader(
        Queue().map(int), num_workers=2, multiprocessing_context="fork"
    )
    with pytest.raises(ValueError, match=r"not replicable.*typedmp's loader"):
        list(loader)
