from itertools import chain, islice

import numpy as np
import pytest
import torch

from typedmp import BudgetBatchSampler, DataLoader, StateError


def log_normal(count, sigma=1.0):
    lengths = np.random.default_rng(count).lognormal(5, sigma, count)
    return lengths.astype(int).clip(1, 4096)


def loader_of(lengths, **options):
    sampler = BudgetBatchSampler(lengths, 4096)
    return DataLoader(range(len(lengths)), batch_sampler=sampler, collate_fn=list, **options)


@pytest.mark.parametrize("sigma", [0.3, 1.0, 2.0])
@pytest.mark.parametrize("count", [1, 50, 1000, 30_000])
def test_each_sample_comes_once_within_the_budget_and_with_little_padding(count, sigma):
    lengths = log_normal(count, sigma)
    sampler = BudgetBatchSampler(lengths, 4096)
    for key in range(3):
        batches = sampler.indices(key, 0, count)
        sizes = [len(batch) * lengths[batch].max() for batch in batches]
        assert len(batches) == len(sampler)
        assert sorted(chain(*batches)) == list(range(count))
        assert max(sizes) <= 4096
        assert lengths.sum() > 0.9 * sum(sizes)
        assert count < 30_000 or sum(sizes) > 0.85 * 4096 * len(batches)


def test_epochs_have_other_batches_in_no_order_of_length():
    lengths = log_normal(20_000)
    loader = loader_of(lengths, seed=0)
    first, second = list(loader), list(loader)
    assert len(first) == len(second) == len(loader)
    kept = set(map(frozenset, first)) & set(map(frozenset, second))
    assert sum(len(batch) > 1 for batch in kept) < 0.05 * len(first)
    assert abs(np.corrcoef(range(len(first)), [len(batch) for batch in first])[0, 1]) < 0.1


def test_the_order_follows_the_seed():
    lengths = log_normal(500)
    assert list(loader_of(lengths, seed=1)) == list(loader_of(lengths, seed=1, num_workers=2))
    assert list(loader_of(lengths, seed=1)) != list(loader_of(lengths, seed=2))
    orders = []
    for _ in range(2):
        torch.manual_seed(3)
        orders.append(list(BudgetBatchSampler(lengths, 4096)))
    assert orders[0] == orders[1]


def test_the_order_for_a_key_never_changes():
    sampler = BudgetBatchSampler([9, 10, 3, 10, 3, 9, 3, 20, 0, 3], 20)
    assert sampler.indices(7, 0, 10) == [[2, 6, 9, 4], [8], [7], [5, 1], [3, 0]]


@pytest.mark.parametrize("seed", [None, 0])
def test_it_resumes(seed):
    lengths = log_normal(2000)
    saving, resumed = loader_of(lengths, seed=seed), loader_of(lengths, seed=seed)
    batches = iter(saving)
    list(islice(batches, 17))
    resumed.load_state_dict(saving.state_dict())
    assert list(resumed) == list(batches)


def test_a_batch_is_found_by_its_address():
    loader = loader_of(log_normal(2000), seed=0)
    epochs = [list(loader), list(loader)]
    assert loader.batch_at(0, 9) == loader.samples_at(0, 9) == epochs[0][9]
    assert loader.batch_at(1, len(loader) - 1) == epochs[1][-1]


def test_ranks_take_the_batches_in_turn():
    lengths = log_normal(2000)
    whole = list(loader_of(lengths, seed=0))
    for rank in range(3):
        loader = loader_of(lengths, seed=0, distributed=(rank, 3), uneven="keep")
        assert list(loader) == whole[rank::3]
        assert len(loader) == len(whole[rank::3])


@pytest.mark.parametrize("kind", [list, tuple, np.array, torch.tensor, np.uint8])
def test_lengths_come_in_any_container(kind):
    assert sorted(map(sorted, BudgetBatchSampler(kind([200, 0, 200]), 400))) == [[0, 2], [1]]
    assert list(BudgetBatchSampler(kind([]), 4)) == []


@pytest.mark.parametrize(
    ("lengths", "budget", "error", "message"),
    [
        ([3, 9, 12], 8, ValueError, r"sample 1 has length 9.*budget of 8.*to 12.*2 of 3"),
        ([3, -1], 8, ValueError, "sample 1 has the negative length -1"),
        ([[1, 2]], 8, ValueError, "one number for each sample"),
        (iter([1]), 8, ValueError, "not a list_iterator"),
        ([1.5], 8, TypeError, "must be integers"),
        ([1], 0, ValueError, "at least 1"),
        ([1], 8.0, TypeError, "integer"),
    ],
)
def test_bad_arguments_are_refused(lengths, budget, error, message):
    with pytest.raises(error, match=message):
        BudgetBatchSampler(lengths, budget)


def test_a_state_is_refused_once_the_lengths_have_changed():
    lengths = log_normal(200)
    saving, resumed = (
        DataLoader(range(200), batch_sampler=BudgetBatchSampler(each, 4096), seed=0)
        for each in (lengths, lengths[::-1])
    )
    next(iter(saving))
    with pytest.raises(StateError, match="lengths and budget"):
        resumed.load_state_dict(saving.state_dict())
