"""Weights that are 0, functions, or shares of a size, and mixtures of many sources."""

import random
from collections import Counter
from itertools import islice

import pytest

from typedmp import DataLoader, StateError
from typedmp.pipes import IterableWrapper, IterDataPipe, SampleMultiplexer


def endless(value):
    return IterableWrapper([value]).map(lambda same: same).cycle()


def documents(token, median):
    draw = random.Random(token)
    lengths = [1 + int(median * draw.lognormvariate(0, 1)) for _ in range(200)]
    return IterableWrapper(lengths).map(lambda length: [token] * length).cycle()


class Watched(IterDataPipe):
    def __init__(self, opened, number):
        self.open, self.number = opened.append, number

    def __iter__(self):
        self.open(self.number)
        yield from [self.number] * 100


def test_a_source_of_weight_0_is_never_read_or_counted():
    opened = []
    mixture = SampleMultiplexer({IterableWrapper("abc"): 1, Watched(opened, 0).cycle(): 0})
    assert (list(mixture), len(mixture), opened) == (["a", "b", "c"], 3, [])


def test_a_source_is_opened_when_it_is_first_drawn():
    opened = []
    mixture = SampleMultiplexer({Watched(opened, n): 1 for n in range(1000)})
    assert list(dict.fromkeys(mixture.header(20))) == opened


@pytest.mark.parametrize("sources", [2, 200])
@pytest.mark.parametrize("size", [None, len])
def test_a_source_gives_nothing_while_its_weight_is_0(sources, size):
    weights = {endless("a"): lambda n: n < 333 for _ in range(sources - 1)}
    mixture = SampleMultiplexer(weights | {endless("b"): lambda n: n >= 333}, size=size)
    assert "".join(mixture.header(600)) == "a" * 333 + "b" * 267


@pytest.mark.parametrize("ranks", [1, 2, 4])
def test_a_schedule_counts_over_all_shards_and_ranks(ranks):
    early, late = (IterableWrapper([kind] * 8).map(str).cycle() for kind in "ab")
    mixture = SampleMultiplexer({early: lambda n: n < 50, late: lambda n: n >= 50})
    loaders = [
        DataLoader(mixture, None, seed=0, shards=4, distributed=(r, ranks)) for r in range(ranks)
    ]
    steps = islice(zip(*loaders, strict=True), 100 // ranks)
    assert "".join(map("".join, steps)) == "a" * 50 + "b" * 50


def test_sizes_make_the_weights_shares_of_tokens():
    weights = {documents(1, 200): 0.2, documents(2, 5): 0.5, documents(3, 30): 0.3}
    rows = SampleMultiplexer(weights, size=len).pack(100)
    tokens = Counter(token for row in rows.header(2000) for token in row.tokens.tolist())
    assert [tokens[n] / 200_000 for n in (1, 2, 3)] == pytest.approx([0.2, 0.5, 0.3], abs=0.02)


def test_a_schedule_is_given_the_size_so_far():
    weights = {
        documents(1, 20): lambda n: max(1 - n / 100_000, 0),
        documents(2, 5): lambda n: n / 100_000,
    }
    tokens = [
        token for each in SampleMultiplexer(weights, size=len).header(12_000) for token in each
    ]
    shares = [
        tokens[start : start + 20_000].count(2) / 20_000 for start in range(0, 120_000, 20_000)
    ]
    assert shares == pytest.approx([0.1, 0.3, 0.5, 0.7, 0.9, 1], abs=0.03)


def test_rare_sources_are_rare_from_the_start():
    weights = {endless("rare"): 1e-6 for _ in range(100)} | {endless("main"): 1}
    assert set(SampleMultiplexer(weights, seed=0, size=len).header(100)) == {"main"}


def test_empty_items_do_not_keep_the_turn():
    assert (
        "ab"
        in list(SampleMultiplexer({endless(""): 9, endless("ab"): 1}, size=len).header(3000))[
            -1500:
        ]
    )


@pytest.mark.parametrize("sources", [3, 40])
@pytest.mark.parametrize("size", [None, len])
def test_a_resume_is_exact(sources, size):
    def make():
        weights = {
            IterableWrapper([str(n) * (1 + i % 7) for i in range(n % 3 + 150 // sources)]): 1
            if n % 2
            else rising
            for n in range(sources)
        }
        return DataLoader(
            SampleMultiplexer(weights, size=size).shuffle(buffer_size=8), None, seed=0
        )

    def rising(count):
        return 0.1 + count / 50

    whole, saving = list(make()), make()
    for done, _ in enumerate(islice(saving, 45), 1):
        if done % 15 == 0:
            resumed = make()
            resumed.load_state_dict(saving.state_dict())
            assert list(resumed) == whole[done:]


def test_without_names_a_changed_weight_is_refused():
    def make(weight):
        return DataLoader(SampleMultiplexer({endless("a"): weight, endless("b"): 1}), None, seed=0)

    for before, after in [(1, 2), (lambda n: 1, lambda n: 2)]:
        saving, resumed = make(before), make(after)
        next(iter(saving))
        with pytest.raises(StateError, match="weight"):  # noqa: PT012
            resumed.load_state_dict(saving.state_dict())
            next(iter(resumed))


def test_an_item_that_cannot_be_measured_obeys_skip_errors():
    mixture = SampleMultiplexer({IterableWrapper(["a", None, "b"]): 1}, size=len)
    assert list(DataLoader(mixture, None, skip_errors=1)) == ["a", "b"]


@pytest.mark.parametrize(
    ("weight", "size", "error", "message"),
    [
        (0, None, ValueError, "not all 0"),
        (lambda n: 1 - n * 2, None, ValueError, r"<lambda>\(1\) is -1"),
        (lambda n: None, None, ValueError, r"<lambda>\(0\) is None"),
        (lambda n: n < 3, None, ValueError, "every weight .* is 0 at 3.*header"),
        (1, lambda item: float("nan"), ValueError, "size= must give a finite number"),
        (1, str, ValueError, "size= must give a finite number"),
        (1, 3, TypeError, "expected a function"),
    ],
)
def test_bad_weights_and_sizes_are_named(weight, size, error, message):
    with pytest.raises(error, match=message):
        list(SampleMultiplexer({endless("a"): weight}, size=size).header(9))
