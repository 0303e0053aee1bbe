import itertools
import tracemalloc
from collections import Counter

import numpy as np
import pytest
import torch

from typedmp import DataLoader, LargeRandomSampler, LargeWeightedSampler


def assert_fits(counts, expected):
    """Pearson's statistic lies within five standard deviations of its mean."""
    counts = np.asarray(counts).ravel()
    freedom = counts.size - 1
    assert ((counts - expected) ** 2 / expected).sum() < freedom + 5 * (2 * freedom) ** 0.5


@pytest.mark.parametrize("length", [0, 1, 2, 7, 1024, 1025, 1026, 4096, 4097, 10_007, 65_537])
def test_an_epoch_has_every_index_once(length):
    assert sorted(LargeRandomSampler(range(length))) == list(range(length))


@pytest.mark.parametrize(
    "sampler",
    [
        LargeRandomSampler(range(300)),
        LargeRandomSampler(range(5003)),
        LargeWeightedSampler([1, 2, 3], 5003),
    ],
)
def test_any_part_of_an_order_is_that_part_of_the_whole(sampler):
    whole = sampler.indices(9, 0, 10**12)
    assert len(whole) == len(sampler)
    assert {type(index) for index in whole} == {int}
    for start, count in [(0, 1), (17, 200), (len(whole) - 3, 10), (len(whole) + 5, 2), (4, 0)]:
        assert sampler.indices(9, start, count) == whole[start : start + count]
    assert sampler.indices(10, 0, len(whole)) != whole
    with pytest.raises(ValueError, match="negative"):
        sampler.indices(9, -1, 1)


def test_the_orders_never_change():
    # Saved states rely on these. Never regenerate them.
    key = 2**64 - 59
    assert LargeRandomSampler(range(8)).indices(key, 0, 8) == [3, 0, 5, 2, 6, 4, 1, 7]
    assert LargeRandomSampler(range(1024)).indices(key, 0, 4) == [458, 71, 865, 847]
    assert LargeRandomSampler(range(1025)).indices(key, 0, 4) == [458, 131, 349, 213]
    assert LargeRandomSampler(range(10**10)).indices(key, 10**10 - 3, 3) == [
        898136465,
        3485153532,
        2806732360,
    ]
    assert LargeWeightedSampler(range(1000), 10**10).indices(key, 10**9, 4) == [497, 667, 905, 726]


@pytest.mark.parametrize("length", [10**10, 2**63 - 1])
def test_a_huge_epoch_needs_no_memory(length):
    tracemalloc.start()
    try:
        first = list(itertools.islice(LargeRandomSampler(range(length)), 10_000))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 2 << 20
    assert len(set(first)) == len(first)
    assert_fits(np.bincount([index * 20 // length for index in first]), 500)


def test_every_order_of_a_few_is_as_likely():
    sampler = LargeRandomSampler(range(4))
    orders = Counter(tuple(sampler.indices(key, 0, 4)) for key in range(2400))
    assert len(orders) == 24
    assert_fits(list(orders.values()), 100)


@pytest.mark.parametrize("gap", [1, 2, 316, 317])
def test_an_index_says_nothing_of_its_neighbour_or_its_place(gap):
    order = np.array(LargeRandomSampler(range(100_000)).indices(gap, 0, 100_000))
    for one, other in [(order[:-gap], order[gap:]), (np.arange(100_000), order)]:
        for cells in (one // 5000 * 20 + other // 5000, one % 20 * 20 + other % 20):
            assert_fits(np.bincount(cells), len(one) / 400)


@pytest.mark.parametrize("loader", [DataLoader, torch.utils.data.DataLoader])
def test_without_a_seed_the_order_follows_torchs_generator(loader):
    def two_epochs():
        torch.manual_seed(3)
        batches = loader(range(50), batch_size=50, sampler=LargeRandomSampler(range(50)))
        return [batch.tolist() for _ in range(2) for batch in batches]

    first, second = two_epochs()
    assert first != second
    assert two_epochs() == [first, second]


@pytest.mark.parametrize("scale", [1, 2.0**1021, 2.0**-1070])
def test_draws_are_in_proportion_to_the_weights(scale):
    weights = np.array([0, 1, 0, 2, 3, 4, 0], dtype=float)
    drawn = LargeWeightedSampler(weights * scale, 50_000).indices(1, 0, 50_000)
    counts = np.bincount(drawn, minlength=7)
    assert not counts[weights == 0].any()
    assert_fits(counts[weights > 0], weights[weights > 0] * 5000)


def test_rows_beyond_torchs_limit_are_drawn_as_often_as_the_rest():
    rows = 2**24 + 2**21
    drawn = np.array(LargeWeightedSampler(torch.ones(rows), 90_000).indices(1, 0, 90_000))
    assert_fits(np.bincount(drawn >> 21), 10_000)
    assert_fits(np.bincount(drawn[drawn >= 2**24] % 8), (drawn >= 2**24).sum() / 8)


@pytest.mark.parametrize("weights", [np.array([1.0, 3.0]), torch.tensor([1.0, 3.0]).double()])
def test_the_callers_weights_are_left_alone(weights):
    LargeWeightedSampler(weights, 1)
    assert weights.tolist() == [1, 3]


@pytest.mark.parametrize(
    ("weights", "count", "message"),
    [
        ([1, -1], 1, r"\[1\] is -1"),
        ([1, 1, float("nan")], 1, r"\[2\] is nan"),
        ([float("inf")], 1, r"\[0\] is inf"),
        ([0, 0], 1, "above 0"),
        ([], 1, "above 0"),
        ([[1]], 1, "one dimension"),
        ([1], 0, "num_samples"),
    ],
)
def test_bad_weights_are_refused(weights, count, message):
    with pytest.raises(ValueError, match=message):
        LargeWeightedSampler(weights, count)


@pytest.mark.parametrize(
    "sampler", [LargeRandomSampler(range(10**10)), LargeWeightedSampler([1, 2, 3], 10**10)]
)
def test_a_huge_seeded_epoch_resumes(sampler):
    first, second = (DataLoader(range(10**10), 8, sampler=sampler, seed=5) for _ in range(2))
    batches = iter(first)
    next(batches)
    second.load_state_dict(first.state_dict())
    assert next(iter(second)).tolist() == next(batches).tolist()
