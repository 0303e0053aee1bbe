"""The end of a split pipe's epoch: its length, and the batches that are made of leftovers."""

import pytest

from typedmp import DataLoader
from typedmp.pipes import IterableWrapper


@pytest.mark.parametrize("drop_last", [False, True])
def test_a_ranks_length_counts_the_whole_groups_that_it_gets(drop_last):
    for count in range(6, 14):
        pipe = IterableWrapper(range(count)).batch(3, drop_last=drop_last)
        for rank in range(2):
            loader = DataLoader(pipe, None, distributed=(rank, 2), uneven="keep")
            assert len(loader) == len(list(pipe)[rank::2]) == len(list(loader))


@pytest.mark.parametrize("count", range(8, 17))
def test_drop_last_drops_less_than_a_batch(count):
    loader = DataLoader(IterableWrapper(range(count)), 4, shards=2, drop_last=True)
    assert [len(batch) for batch in loader] == [4] * (count // 4)


def test_a_resume_after_every_batch_gives_each_leftover_once():
    def build():
        return DataLoader(IterableWrapper(range(35)), 4, shards=5, collate_fn=list)

    loader, batches = build(), []
    while batch := next(iter(loader), None):
        batches.append(batch)
        assert len(batches) <= 9
        state, loader = loader.state_dict(), build()
        loader.load_state_dict(state)
    assert batches == list(build())
