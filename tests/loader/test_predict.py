"""Lightning's `predict` wraps the batch sampler in an iterator that `iter()` starts over."""

import itertools

import pytest

import typedmp


class StartsOver:
    def __iter__(self):
        self.batches = iter([[0, 1], [2, 3], [4]])
        return self

    def __next__(self):
        return next(self.batches)


@pytest.mark.parametrize("workers", [0, 2])
def test_a_batch_sampler_that_is_its_own_iterator_gives_each_batch_once(workers):
    loader = typedmp.DataLoader(range(5), batch_sampler=StartsOver(), num_workers=workers)
    assert [batch.tolist() for batch in itertools.islice(loader, 9)] == [[0, 1], [2, 3], [4]]
