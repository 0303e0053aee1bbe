"""Shards that repeat a step agree on its results all through the epoch, or the loader raises."""

import dataclasses
import itertools
import random

import pytest

from tests.forked_ranks import on_ranks
from tests.pipes.support import Doubled, numbers
from typedmp import DataLoader
from typedmp.pipes import FileLister, IterableWrapper, IterDataPipe, SampleMultiplexer

pytestmark = pytest.mark.filterwarnings("ignore::typedmp.LoaderWarning")

COUNT, LATE = 450, 350


def shared(n):
    return n * 7919 % 13


def private(n):
    """From a late item on, each call draws from a generator that no loader can reach."""
    return shared(n) if n < LATE else random.SystemRandom().randrange(13)


def by(draw, items):
    return sorted(items, key=lambda n: (n // 20, draw(n)))


def documents(draw):
    return numbers(COUNT).map(lambda n: [n] * (draw(n) + 1))


PIPES = {
    "filter": lambda draw: numbers(COUNT).filter(lambda n: draw(n) < 6),
    "filter, header": lambda draw: numbers(9999).filter(lambda n: draw(n) < 6).header(200),
    "map, drop_none": lambda draw: numbers(COUNT).map(lambda n: draw(n) % 2 or None).drop_none(),
    "how many a flatmap gives": lambda draw: numbers(COUNT).flatmap(lambda n: [n] * draw(n)),
    "a flatmap's order": lambda draw: numbers(1).flatmap(lambda _: by(draw, range(COUNT))),
    "short flatmaps' order": lambda draw: (
        numbers(COUNT).batch(3).flatmap(lambda ns: [("file", n) for n in by(draw, ns)])
    ),
    "a numbered order": lambda draw: numbers(1).flatmap(
        lambda _: enumerate(by(draw, range(COUNT)))
    ),
    "a named order": lambda draw: numbers(COUNT).apply(
        lambda items: ({"id": f"#{i}", "x": str(n)} for i, n in enumerate(by(draw, items)))
    ),
    "apply": lambda draw: numbers(COUNT).apply(lambda items: by(draw, items)),
    "unbatch": lambda draw: documents(draw).unbatch(),
    "pack": lambda draw: documents(draw).pack(16).map(lambda row: row.tokens.tolist()),
    "token buckets": lambda draw: documents(draw).max_token_bucketize(30),
    "buckets": lambda draw: numbers(COUNT).bucketbatch(2, 5, sort_key=lambda ns: by(draw, ns)),
    "groupby": lambda draw: numbers(COUNT).groupby(draw, group_size=3),
    "demux": lambda draw: numbers(COUNT).demux(2, lambda n: draw(n) % 2)[0],
    "sized mixture": lambda draw: SampleMultiplexer(
        {documents(draw): 1, numbers(9999).map(lambda n: [n] * 7): 1}, size=len
    ).header(2 * COUNT),
    "a later lap": lambda draw: (numbers(COUNT).batch(45).cycle(2).unbatch().enumerate()).filter(
        lambda x: draw(x[0] // 2) < 6
    ),
}


def load(pipe, **options):
    return DataLoader(pipe.batch(2), None, **{"shards": 3, "collate_fn": repr, **options})


@pytest.mark.parametrize("name", PIPES)
def test_a_late_difference_is_refused_and_agreement_passes(name):
    with pytest.raises(ValueError, match=r"results differ.*typedmp\.rng"):
        list(load(PIPES[name](private)))
    pipe = PIPES[name](shared)
    assert sorted(load(pipe, seed=0)) == sorted(load(pipe, seed=0, shards=1))


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("resumes", [False, True])
def test_no_item_comes_twice_before_the_refusal(workers, resumes):
    def make():
        return load(PIPES["filter"](private), collate_fn=list, num_workers=workers, seed=0)

    loader, found = make(), []
    if resumes:
        found = list(itertools.chain(*itertools.islice(loader, 20)))
        state, loader = loader.state_dict(), make()
        loader.load_state_dict(state)
    with pytest.raises(ValueError, match="results differ"):
        found.extend(itertools.chain.from_iterable(loader))
    assert found == sorted(set(found))
    assert found[-1] > LATE - 30


def test_a_file_that_changes_between_two_shards_readings_is_refused(tmp_path):
    (file := tmp_path / "a").write_text("1\n2\n3\n4\n")
    running = iter(DataLoader(FileLister(file).open_files().readlines(), None, shards=2))
    next(running)
    (tmp_path / "b").write_text("0\n1\n2\n3\n4\n")
    (tmp_path / "b").replace(file)
    with pytest.raises(ValueError, match="results differ"):
        next(running)


def noise():
    return random.SystemRandom().random()


Pair = dataclasses.make_dataclass("Pair", ["number", "noise"])
AUGMENTED = {
    "beside a number": lambda: numbers(1).flatmap(lambda _: ((n, noise()) for n in range(40))),
    "a flag": lambda: numbers(2).flatmap(lambda _: ((n, noise() < 0.5) for n in range(20))),
    "in an apply": lambda: numbers(40).apply(lambda ns: ({"n": n, "x": noise()} for n in ns)),
    "in a dataclass": lambda: numbers(1).flatmap(lambda _: (Pair(n, noise()) for n in range(40))),
    "nested": lambda: numbers(1).flatmap(lambda _: ({"a": [n, noise()]} for n in range(40))),
    "the order of keys": lambda: numbers(1).flatmap(
        lambda _: (dict(sorted([("a", n), ("b", -n)], key=lambda _: noise())) for n in range(40))
    ),
    "before a filter": lambda: numbers(40).map(lambda _: noise()).filter(bool),
    "before a flatmap": lambda: numbers(20).map(lambda _: noise()).flatmap(lambda x: [x, -x]),
    "one for each input": lambda: numbers(40).flatmap(lambda _: [noise()]),
}


@pytest.mark.parametrize("name", AUGMENTED)
def test_private_augmentation_that_decides_nothing_is_let_through(name):
    assert len(list(load(AUGMENTED[name]()))) == 20


class Sampled(IterDataPipe):
    def __init__(self, draw):
        self.draw = draw

    def __iter__(self):
        return (n for n in range(2 * COUNT) if self.draw(n) < 6)


ON_RANKS = {
    "filter": PIPES["filter"],
    "filter, header": PIPES["filter, header"],
    "a flatmap's order": PIPES["a flatmap's order"],
    "a numbered order": PIPES["a numbered order"],
    "dealt filter": lambda draw: IterableWrapper(iter(range(COUNT))).filter(lambda n: draw(n) < 6),
    "subclass": Sampled,
}


def refusals_on_a_rank():
    found = {}
    for name, draw in itertools.product(ON_RANKS, (shared, private)):
        loader = load(ON_RANKS[name](draw), shards=None, distributed=True, uneven="keep", seed=0)
        try:
            list(loader)
        except ValueError as error:
            found[name, draw.__name__] = "results differ" in str(error)
    return found


def test_ranks_of_one_shard_each_are_compared():
    first, second = on_ranks(refusals_on_a_rank, 2)
    assert first | second == {(name, "private"): True for name in ON_RANKS}


@pytest.mark.parametrize(
    ("read", "workers"), [(Doubled, 0), (lambda pipe: numbers(1).flatmap(lambda _: pipe), 1)]
)
def test_a_prefetch_inside_code_that_has_its_own_draws_does_not_hang(read, workers):
    pipe = read(numbers(9).filter(bool).prefetch(2))
    options = {"num_workers": workers, "multiprocessing_context": "fork" if workers else None}
    assert len(list(DataLoader(pipe, None, shards=2 - workers, **options))) == 8
