"""`skip_errors`: a bounded number of bad samples is dropped, and each is logged."""

import pytest

import typedmp
from tests.faults.support import BulkItems, Items, Stream, load, outcomes, text_of

BAD = (1, 4, 5, 6, 7)


def sound(index):
    if index in BAD:
        raise OSError(f"cannot read {index}")
    return index


DATASETS = {
    "plain": Items(12, sound),
    "bulk": BulkItems(12, sound),
    "subset": typedmp.Subset(Items(20, sound), range(12)),
    "subset-of-bulk": typedmp.Subset(BulkItems(20, sound), range(12)),
}


@pytest.mark.parametrize("name", DATASETS)
@pytest.mark.parametrize("method", ["inline", "thread", "fork", "forkserver"])
def test_bad_samples_are_dropped_logged_and_counted_in_each_epoch(caplog, method, name):
    loader = load(DATASETS[name], method, batch_size=4, skip_errors=5)
    for _ in range(2):
        assert [batch.tolist() for batch in loader] == [[0, 2, 3], [8, 9, 10, 11]]
    assert caplog.messages == 2 * [
        f"skipped sample {index} ({n} of 5 allowed): OSError: cannot read {index}"
        for n, index in enumerate(BAD, 1)
    ]
    assert {record.name for record in caplog.records} == {"typedmp"}
    assert (loader.stats().skipped, loader.stats().samples) == (10, 14)


@pytest.mark.parametrize("name", DATASETS)
@pytest.mark.parametrize("method", ["inline", "fork"])
def test_the_next_bad_sample_raises(method, name):
    loader = load(DATASETS[name], method, batch_size=4, skip_errors=2)
    _, error, last = outcomes(iter(loader))
    assert (type(error), str(error), last[0]) == (OSError, "cannot read 5", 8)
    assert "skip_errors=2 are used up" in text_of(error)
    assert loader.stats().skipped == 2


def test_nothing_is_skipped_by_default():
    with pytest.raises(OSError, match="cannot read 1"):
        list(load(DATASETS["plain"]))


def test_without_batching():
    assert list(load(DATASETS["plain"], skip_errors=5)) == [0, 2, 3, 8, 9, 10, 11]


def test_the_other_samples_keep_their_seeded_draws():
    def draws(make):
        dataset = Items(12, lambda index: (make(index), typedmp.rng().random()))
        loader = load(dataset, batch_size=4, seed=0, skip_errors=5, collate_fn=list)
        return {sample for batch in loader for sample in batch}

    assert draws(sound) == {sample for sample in draws(int) if sample[0] not in BAD}


def test_a_failure_of_the_whole_batch_is_not_skipped():
    class Picky(Items):
        def __getitems__(self, indices):
            assert len(indices) == 1, "too many"
            return indices

    with pytest.raises(AssertionError, match="too many"):
        list(load(Picky(4), batch_size=2, skip_errors=9))
    with pytest.raises(ZeroDivisionError):
        list(load(Items(4), batch_size=2, skip_errors=9, collate_fn=lambda _: 1 / 0))


def test_a_stream_is_refused():
    with pytest.raises(ValueError, match="map-style"):
        load(Stream(4), skip_errors=1)
